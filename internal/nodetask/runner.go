// Package nodetask runs one pod on one node, and reads it back as a
// [paddock.Task]. The pod is the only record: its name comes from the task's
// key, and its marks give the key back.
package nodetask

import (
	"context"
	"errors"
	"iter"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/apierr"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/kube"
)

// slowStart is how old a pod that has not started is before its Events are read.
const slowStart = 20 * time.Second

// Kind is a family of tasks. A [Runner] sees only its own.
type Kind struct {
	// Name is part of each pod's name and labels.
	Name string
	// Judge reads a pod that is not being deleted.
	Judge func(*corev1.Pod) Outcome
	// AbortOnDeletion reports a pod that somebody else deletes as aborted until
	// it is removed. Otherwise it is stopping, and its key can start again.
	AbortOnDeletion bool
}

// Runner starts, observes and removes the tasks of one [Kind].
type Runner struct {
	kind     Kind
	id       identity
	mutate   func(*corev1.Pod)
	cache    *kubecache.Cache
	pods     podSet
	warnings *Warnings
	needs    *needsMemory

	mu sync.Mutex
	// read has what each pod in the view says, or nil for a pod that is no task.
	// A pod changes a few times but is observed on every pass.
	read map[*corev1.Pod]*paddock.Task
}

// New returns a runner. mutate, which may be nil, adjusts each pod before it is created.
func New(c *kube.Client, kind Kind, mutate func(*corev1.Pod)) (*Runner, error) {
	cache, err := CacheOf(c)
	if err != nil {
		return nil, err
	}
	pods, err := watchPods(cache, kind.Name)
	if err != nil {
		return nil, err
	}
	r := &Runner{
		kind: kind, id: identity{kind: kind.Name, trusted: cache.Namespace()}, mutate: mutate,
		cache: cache, pods: pods, warnings: WarningsOf(cache), read: map[*corev1.Pod]*paddock.Task{},
		needs: kubecache.Shared(cache, func() *needsMemory { return &needsMemory{byNamespace: map[string]learned{}} }),
	}
	pods.onChange(func(before, _ *corev1.Pod) {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.read, before)
	})
	return r, nil
}

// CacheOf returns the cache behind a constructor's argument.
func CacheOf(c *kube.Client) (*kubecache.Cache, error) {
	if c == nil {
		return nil, errors.New("the client is nil; make one with kube.New")
	}
	return kubecache.Of(c), nil
}

// IndexValues files an object under its owner, and under its manager alone.
func IndexValues(manager string, owner types.UID) []string {
	if owner == "" {
		return nil
	}
	return []string{IndexValue(paddock.Owner{Manager: manager}), IndexValue(paddock.Owner{Manager: manager, UID: owner})}
}

// IndexValue finds what [IndexValues] filed.
func IndexValue(owner paddock.Owner) string { return owner.Manager + "/" + string(owner.UID) }

// Observe returns the owner's tasks, or all of the manager's for an owner with no UID.
func (r *Runner) Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error) {
	pods, err := r.pods.ownedBy(ctx, owner)
	if err != nil || len(pods) == 0 {
		return nil, err
	}
	tasks := make([]paddock.Task, 0, len(pods))
	for _, t := range r.tasksOf(ctx, pods) {
		tasks = append(tasks, t)
	}
	return tasks, nil
}

// tasksOf yields the pods that are tasks, each with all that is known of it.
func (r *Runner) tasksOf(ctx context.Context, pods []*corev1.Pod) iter.Seq2[*corev1.Pod, paddock.Task] {
	return func(yield func(*corev1.Pod, paddock.Task) bool) {
		workspaces := map[types.UID]*corev1.ServiceAccount{}
		for _, pod := range pods {
			known := r.remembered(pod)
			if known == nil {
				continue
			}
			t := *known
			t.Digests = maps.Clone(t.Digests)
			switch {
			case cannotPull(&t):
				if _, known := workspaces[t.Key.Owner]; !known {
					workspaces[t.Key.Owner] = r.workspaceOf(ctx, t.Key.Owner)
				}
				abortIfSecretsChanged(&t, pod, workspaces[t.Key.Owner])
			case waitsForKubelet(&t, pod):
				if warnings := r.warnings.About(ctx, pod); len(warnings) > 0 {
					last := warnings[len(warnings)-1]
					t.Message += "; its last warning is " + last.Reason + ": " + last.Message
				}
			}
			if !yield(pod, t) {
				return
			}
		}
	}
}

// waitsForKubelet reports whether a pod is slow to start, and its status does not say why.
func waitsForKubelet(t *paddock.Task, pod *corev1.Pod) bool {
	return t.State == paddock.TaskRunning && t.Reason == "" && t.Message != "" && pod.Spec.NodeName != "" && time.Since(t.Started) >= slowStart
}

func (r *Runner) remembered(pod *corev1.Pod) *paddock.Task {
	r.mu.Lock()
	defer r.mu.Unlock()
	t, known := r.read[pod]
	if !known {
		t = r.taskOf(pod)
		// The change that replaced a pod may already have cleared its entry.
		if r.pods.viewOf(pod).Peek(client.ObjectKeyFromObject(pod)) == pod {
			r.read[pod] = t
		}
	}
	return t
}

// Pod returns a task's as the cache keeps it, or nil. The caller does not change it.
func (r *Runner) Pod(key paddock.TaskKey) *corev1.Pod {
	pod, _ := r.pods.locate(r.id.podName(key))
	return pod
}

// Remove deletes the task's pod, with some grace.
func (r *Runner) Remove(ctx context.Context, key paddock.TaskKey) error {
	pod, name := r.pods.locate(r.id.podName(key))
	if pod == nil {
		// The views may not show it yet.
		pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
	}
	return r.delete(ctx, pod)
}

func (r *Runner) delete(ctx context.Context, pod *corev1.Pod) error {
	name := client.ObjectKeyFromObject(pod)
	err := r.pods.viewOf(pod).Delete(ctx, name, pod.UID, client.GracePeriodSeconds(removeGraceSeconds))
	return apierr.Classify("delete pod "+name.String(), err)
}

// Notify calls fn for each change that Observe would show.
func (r *Runner) Notify(fn func(paddock.Event)) {
	r.pods.onChange(func(before, after *corev1.Pod) {
		was, is := r.taskOf(before), r.taskOf(after)
		switch {
		case was != nil && is != nil && same(was, is) && before.Labels[ManagerLabel] == after.Labels[ManagerLabel]:
		case is != nil:
			fn(paddock.Event{Owner: is.Key.Owner, Node: is.Key.Node})
		case was != nil:
			fn(paddock.Event{Owner: was.Key.Owner, Node: was.Key.Node})
		}
	})
}

func (r *Runner) taskOf(pod *corev1.Pod) *paddock.Task {
	if pod == nil {
		return nil
	}
	key, ok := r.id.keyOf(pod)
	if !ok {
		return nil
	}
	t := r.kind.task(key, pod)
	return &t
}

// same compares two states of one pod's name, which fixes the key and the ID.
func same(a, b *paddock.Task) bool {
	return a.State == b.State && a.Reason == b.Reason && a.Message == b.Message &&
		a.Started.Equal(b.Started) && a.Since.Equal(b.Since) && maps.Equal(a.Digests, b.Digests)
}
