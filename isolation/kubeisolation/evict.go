package kubeisolation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/isolation"
)

// anyGrace is no bound on a grace period.
const anyGrace = time.Duration(math.MaxInt64)

// Evict implements [isolation.Drainer]. A server that is only too busy gives an
// ordinary error, not a refusal.
func (d *Drainer) Evict(ctx context.Context, pod isolation.Pod) error {
	return d.EvictWithin(ctx, pod, anyGrace)
}

// EvictWithin implements [isolation.GraceLimiter].
func (d *Drainer) EvictWithin(ctx context.Context, pod isolation.Pod, grace time.Duration) error {
	key := kubecache.Key{Namespace: pod.Namespace, Name: pod.Name}
	have, err := d.find(ctx, pod)
	if have == nil {
		return err
	}
	// client-go would wait out a budget's Retry-After ten times.
	err = d.rest.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}, GracePeriodSeconds: gracePeriod(have, grace)},
		}).Do(ctx).Error()
	refused := budgetRefusal(pod, err)
	if err != nil && refused == nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return writeError("evict", "pod", key, err)
	}

	// The reply does not hold the pod, which later reads must show as it now is.
	// Nor does it say whose pod it speaks of: budgets are checked before the UID.
	now, fetchErr := d.pods.Fetch(ctx, key)
	switch {
	case fetchErr == nil && (now == nil || now.UID != pod.UID):
		return nil
	case refused != nil:
		return refused
	case err != nil:
		return writeError("evict", "pod", key, err)
	}
	return fetchErr
}

// Delete implements [isolation.Drainer].
func (d *Drainer) Delete(ctx context.Context, pod isolation.Pod) error {
	return d.DeleteWithin(ctx, pod, anyGrace)
}

// DeleteWithin implements [isolation.GraceLimiter]. The kubelet of Kubernetes 1.34 does not
// shorten a grace period that has begun, so such a pod is listed past its StopBy.
func (d *Drainer) DeleteWithin(ctx context.Context, pod isolation.Pod, grace time.Duration) error {
	key := kubecache.Key{Namespace: pod.Namespace, Name: pod.Name}
	have, err := d.find(ctx, pod)
	if have == nil {
		return err
	}
	return writeError("delete", "pod", key, d.pods.Delete(ctx, key, pod.UID, &client.DeleteOptions{GracePeriodSeconds: gracePeriod(have, grace)}))
}

// Abandon implements [isolation.Drainer]. A Job's podFailurePolicy can tell the failure by its condition DisruptionTarget.
func (d *Drainer) Abandon(ctx context.Context, pod isolation.Pod) error {
	have, err := d.find(ctx, pod)
	if have == nil || finished(have) {
		return err
	}
	patch, err := json.Marshal(corev1apply.Pod(pod.Name, pod.Namespace).WithResourceVersion(have.ResourceVersion).WithStatus(
		corev1apply.PodStatus().WithPhase(corev1.PodFailed).WithConditions(corev1apply.PodCondition().
			WithType(corev1.DisruptionTarget).WithStatus(corev1.ConditionTrue).WithLastTransitionTime(metav1.Now()).
			WithReason(kubecache.AbandonedReason).WithMessage("node " + pod.Node + " cannot be reached, and has left the pod's cluster"))))
	if err != nil {
		return err
	}
	key := kubecache.Key{Namespace: pod.Namespace, Name: pod.Name}
	_, err = d.pods.Patch(ctx, key, types.StrategicMergePatchType, patch, "status")
	return writeError("abandon", "pod", key, client.IgnoreNotFound(err))
}

// find returns nil for a pod that is gone or was replaced. Evicting that would
// use up the replacement's budget before the server came to compare UIDs.
func (d *Drainer) find(ctx context.Context, pod isolation.Pod) (*corev1.Pod, error) {
	if pod.Namespace == "" || pod.Name == "" || pod.UID == "" {
		return nil, fmt.Errorf("pod %q needs a namespace, a name and a UID; pass one that Pods returned", pod)
	}
	key := kubecache.Key{Namespace: pod.Namespace, Name: pod.Name}
	have, err := d.pods.Get(ctx, key)
	if err == nil && (have == nil || have.UID != pod.UID) {
		have, err = d.pods.Fetch(ctx, key)
	}
	if err != nil || have == nil || have.UID != pod.UID {
		return nil, err
	}
	return have, nil
}

// gracePeriod returns the seconds to ask for, or nil to leave a pod its own. They are never zero:
// the pod would then vanish while its containers still run, and its node would look empty.
func gracePeriod(pod *corev1.Pod, most time.Duration) *int64 {
	own := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	seconds := max(min(own, int64(most/time.Second)), 1)
	// Whoever deleted it may have given it more than its own.
	givenMore := most != anyGrace && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > seconds
	if seconds == own && !givenMore {
		return nil
	}
	return &seconds
}

// budgetRefusal returns nil unless err is a disruption budget's answer.
func budgetRefusal(pod isolation.Pod, err error) *paddock.RefusedError {
	if cause, ok := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); ok {
		return &paddock.RefusedError{Reason: "DisruptionBudget", Message: fmt.Sprintf("pod %q cannot be evicted yet: %s", pod, cause.Message)}
	}
	var status apierrors.APIStatus
	if errors.As(err, &status) && status.Status().Code == http.StatusInternalServerError &&
		strings.Contains(status.Status().Message, "more than one PodDisruptionBudget") {
		return &paddock.RefusedError{Reason: "DisruptionBudget", Message: fmt.Sprintf(
			"pod %q cannot be evicted until only one budget selects it: %s", pod, status.Status().Message)}
	}
	return nil
}
