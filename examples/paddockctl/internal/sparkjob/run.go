package sparkjob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/spark"
)

var errDriverDeleted = errors.New("the driver's pod was deleted before the job had ended")

// Run is one run of a job. All of its fields but ID are required.
type Run struct {
	// Submitter has the [Name] for the ID.
	Submitter spark.Submitter
	// ID makes this run attach to the job of an earlier one that had the same, if there is one.
	ID string
	// Keep leaves the driver's pod also after a success.
	Keep    bool
	Objects client.Client
	// Pods are those of the job's namespace.
	Pods corev1client.PodInterface
	// Out gets the driver's log, and Err that of a spark-submit that has failed.
	Out, Err io.Writer
	// Tell gets what the run is doing or waiting for, and Started is called once the driver runs.
	Tell    func(string)
	Started func()

	// mayExist are the submitter's objects that may have been made, and have not been deleted.
	mayExist  []client.Object
	hadDriver bool
	log       logCopier
	lastTold  string
}

// Do starts the job and follows it to its end. The status is that of the driver's container, or
// 1 if there is none; there is an error unless it is 0. If ctx ends first, the job is stopped.
// Only the pod of a driver that has ended can remain, with what that owns, and a receipt.
func (r *Run) Do(ctx context.Context) (status int, err error) {
	r.log = logCopier{out: r.Out}
	driver, err := r.follow(ctx)
	if errors.Is(err, errHasReceipt) {
		r.tellLeftovers(r.removeAll(ctx))
		return 0, nil
	}
	if err != nil {
		if ctx.Err() != nil {
			err = nil // The caller knows why.
		}
		var fate error
		if driver, fate = r.stop(ctx); fate != nil {
			return 1, errors.Join(err, fate)
		}
		r.tell("the job had already ended, so nothing was stopped; its log may be cut short")
	}
	return r.finish(ctx, driver)
}

// finish returns the result of a driver that has ended, and cleans up.
func (r *Run) finish(ctx context.Context, driver *corev1.Pod) (status int, err error) {
	ctx, cancel := despite(ctx, requestTime)
	defer cancel()
	status, err = resultOf(driver)
	keep := r.Keep || err != nil
	if err == nil && r.ID != "" {
		if failure := r.writeReceipt(ctx, driver); failure != nil {
			r.tell(failure.Error())
			keep = true // It is the only proof of the success.
		}
	}
	r.tellLeftovers(r.removeAll(ctx))
	if keep {
		r.tell(fmt.Sprintf("the driver's pod stays: kubectl delete pod --namespace %s %s", driver.Namespace, driver.Name))
	} else {
		// Spark makes the driver's pod the owner of all that it creates.
		r.tellLeftovers(r.delete(ctx, driver, client.Preconditions{UID: &driver.UID}))
	}
	return status, err
}

// follow returns the driver once it has ended.
func (r *Run) follow(ctx context.Context) (*corev1.Pod, error) {
	if err := r.start(ctx); err != nil {
		return nil, err
	}
	if err := r.poll(ctx, r.withoutExecutors(), r.submitted); err != nil {
		return nil, err
	}
	// The job may outlive this program, and should then leave no rights behind.
	r.removeSubmitter(ctx)

	var driver *corev1.Pod
	err := r.poll(ctx, r.withoutExecutors(), func(ctx context.Context, pods jobPods) (bool, error) {
		if driver = pods.driver; !isLive(driver) {
			return false, r.whyGone(ctx, errDriverDeleted)
		}
		if !hasStarted(driver) {
			r.tellDelay(driver)
			return hasEnded(driver), nil
		}
		r.Started()
		// The pod was read first, so a copy after its end misses nothing.
		if err := r.log.copy(ctx, r.Pods, driver.Name, sparkContainer(driver)); err != nil && ctx.Err() == nil {
			r.tell("cannot read the driver's log: " + err.Error())
		}
		return hasEnded(driver), ctx.Err()
	})
	return driver, err
}

// whyGone returns the cause, unless another run with the same ID has removed the pods after their success.
// It returns nil if that cannot be told yet.
func (r *Run) whyGone(ctx context.Context, cause error) error {
	if r.ID == "" {
		return cause
	}
	if err := r.checkReceipt(ctx); err != nil {
		return r.unlessPassing(ctx, err)
	}
	return cause
}

func (r *Run) start(ctx context.Context) error {
	if r.ID != "" {
		if found, err := r.attach(ctx); found || err != nil {
			return err
		}
	}
	pod := r.Submitter.Pod
	// The label tells this job's pods from any others, whatever the conf names them.
	label := ".label." + r.selector()
	container := &pod.Spec.Containers[0]
	container.Args = slices.Insert(container.Args, 0, "--conf", "spark.kubernetes.driver"+label, "--conf", "spark.kubernetes.executor"+label)

	r.tell(fmt.Sprintf("submitting from pod %s/%s", pod.Namespace, pod.Name))
	for _, obj := range r.Submitter.Objects() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		kind := obj.GetObjectKind().GroupVersionKind().Kind
		if err := r.create(ctx, obj); err != nil {
			return fmt.Errorf("create the submitter's %s: %w", kind, err)
		}
	}
	return nil
}

// create is not cut short by an interrupt, or the object could appear after the job's have been removed.
func (r *Run) create(ctx context.Context, obj client.Object) error {
	ctx, cancel := despite(ctx, requestTime)
	defer cancel()
	err := r.Objects.Create(ctx, obj)
	// Without an answer from the server, the object may have been made.
	refused := apierrors.ReasonForError(err) != metav1.StatusReasonUnknown && !apierrors.IsTimeout(err)
	if !refused && !slices.Contains(r.mayExist, obj) {
		r.mayExist = append(r.mayExist, obj)
	}
	if r.ID == "" || !apierrors.IsAlreadyExists(err) {
		return err
	}
	// A run that was killed has left it. These two depend on that run's arguments.
	if obj == client.Object(r.Submitter.Secret) || obj == client.Object(r.Submitter.Role) {
		return r.Objects.Update(ctx, obj)
	}
	return nil
}

// submitted waits for the end of spark-submit, which goes on making the driver's objects after its pod.
func (r *Run) submitted(ctx context.Context, pods jobPods) (bool, error) {
	submitter, driver := pods.submitter, pods.driver
	var failure error
	switch {
	case driver != nil && hasStarted(driver), driver != nil && !isLive(submitter):
		// It has all its objects, or another run with this ID has seen spark-submit succeed.
	case !isLive(submitter):
		return false, r.whyGone(ctx, errors.New("the pod of spark-submit was deleted before it had started the driver"))
	case !hasEnded(submitter):
		r.tellDelay(submitter)
		return false, nil
	default:
		_, failure = resultOf(submitter)
	}
	switch {
	case failure != nil:
		log := logCopier{out: r.Err}
		return false, errors.Join(errors.New("spark-submit started no driver"), failure, log.copy(ctx, r.Pods, submitter.Name, sparkContainer(submitter)))
	case driver == nil:
		return false, r.whyGone(ctx, errDriverDeleted)
	}
	r.tell("the driver is pod " + driver.Name)
	return true, nil
}

func (r *Run) tellDelay(pod *corev1.Pod) {
	if cause := delayOf(pod); cause != "" {
		r.tell(fmt.Sprintf("pod %s waits: %s", pod.Name, cause))
	}
}

// tellLeftovers takes the error of a clean-up, which changes nothing about the job's result.
func (r *Run) tellLeftovers(err error) {
	if err != nil {
		r.tell(r.withRemedy(err).Error())
	}
}

// tell does not repeat itself.
func (r *Run) tell(message string) {
	if message != r.lastTold {
		r.lastTold = message
		r.Tell(message)
	}
}
