package sparkjob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// requestTime bounds the requests that must be made even after an interrupt.
	requestTime = 20 * time.Second
	// stopTime is how long to wait for the job's pods to go. A driver has 30 s of grace by default.
	stopTime = time.Minute
)

// despite returns a context that outlives an interrupt.
func despite(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), limit)
}

// stop ends the job, and waits until its pods are gone. It returns either the driver, if
// that has ended by itself, or an error that says what became of the job.
func (r *Run) stop(ctx context.Context) (*corev1.Pod, error) {
	if !r.hadDriver && !slices.Contains(r.mayExist, client.Object(r.Submitter.Pod)) {
		return nil, errors.Join(errors.New("the job was not started"), r.withRemedy(r.removeAll(ctx)))
	}
	waiting, cancel := despite(ctx, stopTime)
	defer cancel()
	var (
		left      jobPods
		deleteErr error
	)
	err := r.poll(waiting, r.selector(), func(ctx context.Context, pods jobPods) (bool, error) {
		if left = pods; pods.hasResult() {
			return true, nil
		}
		if len(pods.all) > 0 {
			r.tell("stopping the job")
		}
		if deleteErr = r.deletePods(ctx, pods); deleteErr != nil {
			return false, r.unlessPassing(ctx, deleteErr)
		}
		// On a dead node spark-submit never goes. Without its rights it can start no driver.
		r.removeSubmitter(ctx)
		return len(pods.all) == 0, nil
	})
	if left.hasResult() {
		return left.driver, nil
	}
	return nil, errors.Join(r.fate(left, err, deleteErr), r.withRemedy(r.removeAll(ctx)))
}

// fate says what a stop has done. It takes the pods that were last seen, and why the wait for them failed, if it did.
func (r *Run) fate(left jobPods, waitErr, deleteErr error) error {
	allTold := len(left.all) > 0 && !slices.ContainsFunc(left.all, isLive)
	switch {
	case waitErr != nil && allTold:
		return fmt.Errorf("the job was told to stop, but these pods are still terminating: %s", strings.Join(left.names(), ", "))
	case waitErr != nil:
		return r.withRemedy(fmt.Errorf("the job could not be stopped, and may still run: %w", cmp.Or(deleteErr, waitErr)))
	case r.hadDriver:
		return errors.New("the job is stopped: its driver and executors are gone")
	}
	return errors.New("the job is stopped, and no driver was started")
}

// deletePods starts with the driver: a run that finds that being deleted knows that the job is over.
func (r *Run) deletePods(ctx context.Context, pods jobPods) error {
	if driver := pods.driver; isLive(driver) {
		// It may have ended since it was read, and its result would then be lost.
		if err := r.delete(ctx, driver, client.Preconditions{ResourceVersion: &driver.ResourceVersion}); err != nil {
			return err
		}
	}
	var errs []error
	for _, pod := range pods.all {
		if isLive(pod) && pod != pods.driver {
			errs = append(errs, r.delete(ctx, pod))
		}
	}
	return errors.Join(errs...)
}

// removeSubmitter deletes what only spark-submit needs. The driver and the executors take credentials
// from the Secret, and the NetworkPolicy guards them. What it cannot delete is left to removeAll.
func (r *Run) removeSubmitter(ctx context.Context) {
	s := r.Submitter
	for _, obj := range []client.Object{s.Pod, s.RoleBinding, s.Role, s.ServiceAccount} {
		if i := slices.Index(r.mayExist, obj); i >= 0 && r.delete(ctx, obj) == nil {
			r.mayExist = slices.Delete(r.mayExist, i, i+1)
		}
	}
}

// removeAll deletes what is left of the submitter's objects.
func (r *Run) removeAll(ctx context.Context) error {
	ctx, cancel := despite(ctx, requestTime)
	defer cancel()
	var errs []error
	for _, obj := range slices.Backward(r.mayExist) {
		errs = append(errs, r.delete(ctx, obj))
	}
	return errors.Join(errs...)
}

// withRemedy returns nil for nil.
func (r *Run) withRemedy(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\nremove what is left of the job: kubectl delete pods,secrets,rolebindings,roles,serviceaccounts,networkpolicies --namespace %s --selector %s",
		err, r.Submitter.Pod.Namespace, r.selector())
}

func (r *Run) delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	// spark-submit has nothing to save. A driver gets its time.
	if pod, isPod := obj.(*corev1.Pod); isPod && pod.Name == r.Submitter.Pod.Name {
		opts = append(opts, client.GracePeriodSeconds(1))
	}
	return client.IgnoreNotFound(r.Objects.Delete(ctx, obj, opts...))
}
