package sparkjob

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/spark"
)

// A job with an ID always has one of three things by which a later run finds it: the pod of
// spark-submit, the driver's pod, or the receipt of its success. Each exists before the one
// before it is deleted, so a run may be killed at any point.
const (
	namePrefix = "spark-submit-"

	// receiptLabel is on each receipt, and idAnnotation tells people whose it is.
	receiptLabel = "paddock.dev/spark-receipt"
	idAnnotation = "paddock.dev/spark-id"

	// A receipt has the end of the driver's log.
	receiptLog      = "log"
	receiptLogLines = 200
	receiptLogBytes = 32 << 10

	keyDriverName = "spark.kubernetes.driver.pod.name"
)

// errHasReceipt says that the job has succeeded, and that its driver is gone.
var errHasReceipt = errors.New("the job has already succeeded")

// Name returns the name of a job's submitter. The ID is any text, or empty for a job that no later run is to find.
// Receipts are stored under this name, so it never changes.
func Name(cluster, id string) string {
	if id == "" {
		return namePrefix + rand.String(8)
	}
	return namePrefix + digest.Of(cluster, id)
}

// FixDriverName names the driver's pod after the submitter, unless the conf names it. The API
// server then refuses a second driver, however two runs with one ID overlap.
func FixDriverName(conf spark.Conf, submitter string) {
	if conf[keyDriverName] == "" {
		conf[keyDriverName] = submitter + "-driver"
	}
}

// attach reports whether an earlier run has started the job. If that run was stopping it, attach finishes that first.
func (r *Run) attach(ctx context.Context) (found bool, err error) {
	for _, obj := range r.Submitter.Objects() {
		r.mayExist = append(r.mayExist, obj)
	}
	err = r.poll(ctx, r.selector(), func(ctx context.Context, pods jobPods) (bool, error) {
		found = isLive(pods.driver) || pods.driver == nil && isLive(pods.submitter)
		if found {
			r.tell(fmt.Sprintf("attaching to the job with the ID %q, which keeps the arguments of its first run", r.ID))
			return true, nil
		}
		if err := r.checkReceipt(ctx); err != nil {
			return false, r.unlessPassing(ctx, err)
		}
		if len(pods.all) == 0 {
			return true, nil
		}
		r.tell("waiting for the pods of a stopped run with this ID to go")
		return false, r.unlessPassing(ctx, r.deletePods(ctx, pods))
	})
	r.hadDriver = r.hadDriver && found
	return found, err
}

// checkReceipt returns errHasReceipt if there is one, after it has shown what this run has not seen of the log.
func (r *Run) checkReceipt(ctx context.Context) error {
	receipt := r.receipt()
	if err := r.Objects.Get(ctx, client.ObjectKeyFromObject(receipt), receipt); err != nil {
		return client.IgnoreNotFound(err)
	}
	r.tell(fmt.Sprintf("the job with the ID %q has already succeeded, and its log ends as follows; to run it again: kubectl delete secret --namespace %s %s",
		r.ID, receipt.Namespace, receipt.Name))
	if err := r.log.copyFrom(bytes.NewReader(receipt.Data[receiptLog])); err != nil {
		r.tell("cannot show the log: " + err.Error())
	}
	return errHasReceipt
}

// writeReceipt stands in for the driver's pod, which would hold its name and the cluster's claims.
func (r *Run) writeReceipt(ctx context.Context, driver *corev1.Pod) error {
	opts := &corev1.PodLogOptions{Container: sparkContainer(driver), Timestamps: true, TailLines: ptr.To[int64](receiptLogLines)}
	log, err := r.Pods.GetLogs(driver.Name, opts).DoRaw(ctx)
	if err != nil {
		log = nil // The success counts without it.
	}
	for len(log) > receiptLogBytes {
		_, log, _ = bytes.Cut(log, []byte("\n"))
	}
	receipt := r.receipt()
	receipt.Data = map[string][]byte{receiptLog: log}
	if err := r.Objects.Create(ctx, receipt); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("record the job's success: %w", err)
	}
	return nil
}

func (r *Run) receipt() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: r.Submitter.Pod.Namespace, Name: r.Submitter.Pod.Name + "-receipt",
		Labels: map[string]string{receiptLabel: "true"}, Annotations: map[string]string{idAnnotation: r.ID},
	}}
}
