// Package queues shows how each queue stands: to administrators in the Queue's status,
// and to each namespace that it lists in a TenantQueue. Nothing that it writes decides anything.
package queues

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	queuev1alpha1 "github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// +kubebuilder:rbac:groups=paddock.dev,resources=queues/status,verbs=update
// +kubebuilder:rbac:groups=paddock.dev,resources=tenantqueues,verbs=list;watch;create;update;delete

const (
	// rest is the least time between two writes of one object, and writesPerSecond bounds those of all.
	rest            = time.Second
	writesPerSecond = 10
	// retryAfter is the pause before a TenantQueue is tried again in a namespace that did not take it.
	retryAfter = 30 * time.Second
	// window is how far back a TenantQueue's usage goes.
	window = 30 * 24 * time.Hour
)

// History is [kubeengine.Engine.Usage].
type History func(ctx context.Context, since time.Time) ([]usage.Day, error)

// Reporter is a manager's Runnable.
type Reporter struct {
	history History
	reader  client.Reader
	client  client.Client
	passes  chan *lifecycle.PoolResult
	limiter *rate.Limiter

	// written has what this process last knew each object to say, by its UID. The operators of two pools share the
	// Queues, and would never rest if each corrected the other. So an object is written only for this pool's news.
	written map[types.UID]v1alpha1.TenantQueueStatus
	// refused has when to try again in a namespace that does not exist, or is going.
	refused map[string]time.Time
	// earlier are the days before today. They no longer change.
	earlier []usage.Day
	today   time.Time
}

// Add gives a manager a reporter, which waits for calls of [Reporter.OnPool]. It returns nil if TenantQueue is not defined.
func Add(mgr ctrl.Manager, reader client.Reader, history History) (*Reporter, error) {
	kind := v1alpha1.GroupVersion.WithKind("TenantQueue")
	if _, err := mgr.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version); meta.IsNoMatchError(err) {
		mgr.GetLogger().Info("Queues get no status, since TenantQueue is not defined; apply examples/operator/config/crd")
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r := &Reporter{
		history: history, reader: reader, client: mgr.GetClient(), passes: make(chan *lifecycle.PoolResult, 1),
		limiter: rate.NewLimiter(writesPerSecond, writesPerSecond), refused: map[string]time.Time{},
	}
	return r, mgr.Add(r)
}

// OnPool takes the result of each pool pass, one at a time, and does not block. An edit of a Queue causes such a pass.
func (r *Reporter) OnPool(pool lifecycle.PoolResult) {
	select {
	case <-r.passes:
	default:
	}
	r.passes <- &pool
}

// Start reports until ctx ends. What fails is tried again after the next pass, of which there is one even at rest.
func (r *Reporter) Start(ctx context.Context) error {
	turns := rate.NewLimiter(rate.Every(rest), 1)
	for turns.Wait(ctx) == nil {
		select {
		case <-ctx.Done():
		case pool := <-r.passes:
			if err := r.report(ctx, pool); err != nil && ctx.Err() == nil {
				ctrl.Log.Error(err, "Could not show how the queues stand; trying again")
			}
		}
	}
	return nil
}

func (r *Reporter) report(ctx context.Context, pool *lifecycle.PoolResult) error {
	queues, err := r.list(ctx, "Queue")
	if err != nil {
		return err
	}
	views, err := r.list(ctx, "TenantQueue")
	if err != nil || len(queues)+len(views) == 0 {
		return err
	}
	used, err := r.used(ctx, pool.Usage)
	errs, all := []error{err}, standings(pool, used)

	known := r.written
	r.written = map[types.UID]v1alpha1.TenantQueueStatus{}
	for _, obj := range queues {
		var q queuev1alpha1.Queue
		kubeengine.Decode(obj, &q) // The scheduler tells its waiters of any fault.
		errs = append(errs, r.update(ctx, obj, v1alpha1.TenantQueueStatus{QueueStatus: all[q.Name].status()}, known))
		for _, namespace := range q.Spec.Namespaces {
			key, status := types.NamespacedName{Namespace: namespace, Name: q.Name}, all[q.Name].seenFrom(namespace, q.Spec)
			if view := views[key]; view != nil {
				errs = append(errs, r.update(ctx, view, status, known))
			} else {
				errs = append(errs, r.create(ctx, &q, namespace, status))
			}
			delete(views, key)
		}
	}
	for _, view := range views {
		errs = append(errs, client.IgnoreNotFound(r.client.Delete(ctx, view)))
	}
	return errors.Join(errs...)
}

// list reads unstructured objects, since one that does not fit its Go type would stop a typed informer.
func (r *Reporter) list(ctx context.Context, kind string) (map[types.NamespacedName]*unstructured.Unstructured, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
	err := r.reader.List(ctx, list)
	objects := map[types.NamespacedName]*unstructured.Unstructured{}
	for i := range list.Items {
		objects[client.ObjectKeyFromObject(&list.Items[i])] = &list.Items[i]
	}
	return objects, err
}

// used returns the totals of the window. It reads the earlier days once a day. If it cannot, it has only today's.
func (r *Reporter) used(ctx context.Context, ledger usage.Ledger) (_ []usage.Total, err error) {
	now := time.Now()
	today := usage.DateOf(now)
	if !today.Equal(r.today) {
		if r.earlier, err = r.history(ctx, now.Add(-window)); err == nil {
			r.today = today
		}
	}
	earlier := slices.DeleteFunc(slices.Clone(r.earlier), func(d usage.Day) bool { return !d.Date.Before(today) })
	return usage.Sum(append(earlier, ledger.Report(nil, today)...)), err
}

// update stores a TenantQueue's status, or the part of it that a Queue has.
func (r *Reporter) update(ctx context.Context, obj *unstructured.Unstructured, status v1alpha1.TenantQueueStatus, known map[types.UID]v1alpha1.TenantQueueStatus) error {
	last, isKnown := known[obj.GetUID()]
	if !isKnown {
		var stored v1alpha1.TenantQueue
		kubeengine.Decode(obj, &stored)
		last = stored.Status
	}
	if !equality.Semantic.DeepEqual(last, status) || obj.Object["status"] == nil {
		err := r.write(ctx, obj, &status)
		if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return fmt.Errorf("write the status of %s %s: %w", obj.GetKind(), client.ObjectKeyFromObject(obj), err)
		}
	}
	r.written[obj.GetUID()] = status
	return nil
}

func (r *Reporter) write(ctx context.Context, obj *unstructured.Unstructured, status *v1alpha1.TenantQueueStatus) (err error) {
	if err := r.limiter.Wait(ctx); err != nil {
		return err
	}
	if obj.GetNamespace() == "" {
		if obj.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&status.QueueStatus); err != nil {
			return err
		}
		return r.client.Status().Update(ctx, obj)
	}
	if obj.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(status); err != nil {
		return err
	}
	return r.client.Update(ctx, obj)
}

// create makes a TenantQueue that goes with its Queue, even if no operator runs by then.
func (r *Reporter) create(ctx context.Context, q *queuev1alpha1.Queue, namespace string, status v1alpha1.TenantQueueStatus) error {
	if time.Now().Before(r.refused[namespace]) {
		return nil
	}
	if err := r.limiter.Wait(ctx); err != nil {
		return err
	}
	owner := metav1.OwnerReference{APIVersion: queuev1alpha1.GroupVersion.String(), Kind: "Queue", Name: q.Name, UID: q.UID}
	err := r.client.Create(ctx, &v1alpha1.TenantQueue{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: q.Name, OwnerReferences: []metav1.OwnerReference{owner}}, Status: status,
	})
	if apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		r.refused[namespace] = time.Now().Add(retryAfter)
		return nil
	}
	return client.IgnoreAlreadyExists(err)
}
