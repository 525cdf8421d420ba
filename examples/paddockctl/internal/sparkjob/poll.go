package sparkjob

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/paddock/paddock/spark"
)

const pollInterval = 500 * time.Millisecond

// jobPods are a job's pods at one moment.
type jobPods struct {
	all []*corev1.Pod
	// submitter and driver are among those, or nil.
	submitter, driver *corev1.Pod
}

// isLive reports whether a pod exists and is not being deleted.
func isLive(pod *corev1.Pod) bool { return pod != nil && pod.DeletionTimestamp == nil }

// hasResult reports whether the driver has ended by itself. One that is deleted may exit with any status, even 0.
func (p jobPods) hasResult() bool { return isLive(p.driver) && hasEnded(p.driver) }

func (p jobPods) names() (names []string) {
	for _, pod := range p.all {
		names = append(names, pod.Name)
	}
	return names
}

// selector matches all that the job has.
func (r *Run) selector() string { return spark.SubmitterLabel + "=" + r.Submitter.Pod.Name }

// withoutExecutors is the selector for following a job, which may have thousands.
func (r *Run) withoutExecutors() string { return r.selector() + ",spark-role!=executor" }

// poll shows the selected pods to done until that says so or fails. It outlasts an outage of the API server.
func (r *Run) poll(ctx context.Context, selector string, done func(context.Context, jobPods) (bool, error)) error {
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		list, err := r.Pods.List(ctx, metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return false, r.unlessPassing(ctx, err)
		}
		var pods jobPods
		for i := range list.Items {
			pod := &list.Items[i]
			pods.all = append(pods.all, pod)
			if pod.Name == r.Submitter.Pod.Name {
				pods.submitter = pod
			} else if pod.Labels["spark-role"] == "driver" {
				pods.driver, r.hadDriver = pod, true
			}
		}
		return done(ctx, pods)
	})
}

// unlessPassing returns err, or nil if the next try may go better.
func (r *Run) unlessPassing(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || apierrors.IsForbidden(err) || errors.Is(err, errHasReceipt) {
		return err
	}
	r.tell("trying again: " + err.Error())
	return nil
}
