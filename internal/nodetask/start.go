package nodetask

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/apierr"
	"github.com/paddock/paddock/internal/limits"
	"github.com/paddock/paddock/internal/podspec"
)

// Template is an adapter's part of a helper pod.
type Template struct {
	// Pod has the containers and volumes.
	Pod *corev1.Pod
	// Least, if set, gives each container the first one's resources, fitted to the
	// namespace. It has the lowest limits with which they work well.
	Least corev1.ResourceList
	// DespitePressure runs the pod even on a node that is short of disk, memory or PIDs.
	DespitePressure bool
}

// containersIn describes the template's containers as a pod that was built from it has them.
func (t Template) containersIn(pod *corev1.Pod) limits.Containers {
	described := limits.Containers{Count: len(t.Pod.Spec.Containers), Least: t.Least}
	if c := podspec.Container(pod, t.Pod.Spec.Containers[0].Name); c != nil {
		described.Resources = c.Resources
	}
	return described
}

// Start creates the task's pod from a template, which it does not change.
func (r *Runner) Start(ctx context.Context, req paddock.TaskRequest, template Template) error {
	if err := r.id.check(req); err != nil {
		return err
	}
	first := r.id.podName(req.Key)
	have, name := r.pods.locate(first)
	if have != nil {
		return r.adopt(have, req)
	}
	if err := r.withdrawLastAttempt(ctx, req.Key); err != nil {
		return err
	}
	template.Pod = template.Pod.DeepCopy()
	r.addPullSecrets(ctx, req, template.Pod)
	err := r.admit(r.newProposal(req, name, template), func(pod *corev1.Pod) error {
		_, err := r.pods.viewOf(pod).Create(ctx, pod)
		return err
	})
	if !apierrors.IsAlreadyExists(err) {
		return apierr.Classify("create pod "+name.String(), err)
	}

	if r.pods.named(name) == nil {
		if err := r.pods.fetch(ctx, name); err != nil {
			return err
		}
	}
	switch have, next := r.pods.locate(first); {
	case have != nil:
		return r.adopt(have, req)
	case next != name: // The pod that has the name is gone but for a finalizer.
		return r.Start(ctx, req, template)
	}
	return apierr.Classify("create pod "+name.String(), err)
}

// adopt returns nil if the pod that has a task's name is that task.
func (r *Runner) adopt(pod *corev1.Pod, req paddock.TaskRequest) error {
	if r.taskOf(pod) != nil && pod.Labels[ManagerLabel] == req.Owner.Manager {
		return nil
	}
	return &paddock.RefusedError{Reason: "NameTaken", Message: fmt.Sprintf(
		"pod %s exists without the labels and annotations that Paddock gives it; delete it", client.ObjectKeyFromObject(pod))}
}

func (r *Runner) lastAttempt(key paddock.TaskKey) *corev1.Pod {
	key.Attempt--
	return r.Pod(key)
}

// withdrawLastAttempt deletes a pod that was reported as aborted although it
// could yet start, so that it never runs beside the next attempt.
func (r *Runner) withdrawLastAttempt(ctx context.Context, key paddock.TaskKey) error {
	pod := r.lastAttempt(key)
	t := r.taskOf(pod)
	if t == nil {
		return nil
	}
	if cannotPull(t) {
		abortIfSecretsChanged(t, pod, r.workspaceOf(ctx, key.Owner))
	}
	if t.Reason != reasonUnschedulable && t.Reason != reasonSecretsChanged {
		return nil
	}
	name := client.ObjectKeyFromObject(pod)
	if err := r.delete(ctx, pod); err != nil {
		return err
	}
	if stopping := r.lastAttempt(key); stopping != nil {
		return fmt.Errorf("pod %s of the last attempt must stop first: %w", name, paddock.ErrConflict)
	}
	return nil
}
