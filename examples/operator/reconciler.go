package main

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/examples/internal/standalone"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// +kubebuilder:rbac:groups=paddock.dev,resources=virtualclusters,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=paddock.dev,resources=virtualclusters/status,verbs=update

const (
	// workers is how many clusters are reconciled at once.
	workers = 8
	// maxRetry is the longest pause after a pass that failed. The default would outlast an outage by minutes.
	maxRetry = 30 * time.Second
)

// reconciler hands each VirtualCluster and TenantCluster to the engine, and keeps its finalizer and status.
type reconciler struct {
	client           client.Client
	reader, uncached client.Reader
	engine           *kubeengine.Engine
	spark            *standalone.Runner
	// servesTeams is false where the TenantCluster CRD is not installed.
	servesTeams bool
}

func (r *reconciler) register(mgr ctrl.Manager) (err error) {
	forget := predicate.Funcs{DeleteFunc: func(e event.DeleteEvent) bool {
		r.engine.Forget(e.Object.GetUID())
		return true
	}}
	b := ctrl.NewControllerManagedBy(mgr).
		For(newObject(kindCluster), builder.WithPredicates(forget)).
		WatchesRawSource(r.engine.Source()).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, maxRetry),
			// The priority queue of controller-runtime v0.23 can deadlock on shutdown, which delays the next leader.
			UsePriorityQueue: ptr.To(false),
		})
	if r.servesTeams {
		b.Watches(newObject(kindTenant), &handler.EnqueueRequestForObject{}, builder.WithPredicates(forget))
	}
	if r.spark, err = standalone.New(mgr, b); err != nil {
		return err
	}
	return b.Complete(r.engine.Monitor(r))
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if !r.serves(req.Namespace) {
		return ctrl.Result{}, nil
	}
	obj := newCluster(req.Namespace)
	if err := r.reader.Get(ctx, req.NamespacedName, obj); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	deleting, held := obj.GetDeletionTimestamp() != nil, controllerutil.ContainsFinalizer(obj, v1alpha1.Finalizer)
	if !deleting && !held {
		return ctrl.Result{}, r.editFinalizer(ctx, obj, controllerutil.AddFinalizer)
	}

	var vc v1alpha1.VirtualCluster // A TenantCluster has the same fields.
	faults := kubeengine.Decode(obj, &vc)
	cluster := vc.Cluster()
	if obj.GetKind() == kindTenant {
		cluster = (*v1alpha1.TenantCluster)(&vc).Cluster()
	}
	cluster.Faults = append(faults, cluster.Faults...)
	result, err := r.engine.Reconcile(ctx, cluster)
	if err != nil {
		return ctrl.Result{}, err
	}
	r.spark.Reconcile(ctx, &vc, &result)
	if deleting && held && result.Released {
		return ctrl.Result{}, r.editFinalizer(ctx, obj, controllerutil.RemoveFinalizer)
	}
	if result.SaveStatus {
		vc.Status = v1alpha1.VirtualClusterStatus{Status: result.Status, Selector: place.Selector(vc.Name)}
		if err := ignoreStale(saveStatus(ctx, r.client, obj, &vc.Status)); err != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{RequeueAfter: result.RequeueAfter}, nil
}

// serves reports whether the operator manages the clusters in this namespace, or in none.
func (r *reconciler) serves(namespace string) bool { return namespace == "" || r.servesTeams }

// editFinalizer patches, which leaves the spec as it is stored.
func (r *reconciler) editFinalizer(ctx context.Context, obj *unstructured.Unstructured, edit func(client.Object, string) bool) error {
	patch := client.MergeFromWithOptions(obj.DeepCopy(), client.MergeFromWithOptimisticLock{})
	edit(obj, v1alpha1.Finalizer)
	return ignoreStale(r.client.Patch(ctx, obj, patch))
}

// ignoreStale drops the error of a write from an outdated copy: the watch is about to start another pass.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

func (r *reconciler) ownerExists(ctx context.Context, owner paddock.Owner, fresh bool) (bool, error) {
	if !r.serves(owner.Namespace) {
		return true, nil // What a team holds stays as it is until its kind is defined again.
	}
	reader := r.reader
	if fresh {
		reader = r.uncached
	}
	obj := newCluster(owner.Namespace)
	err := reader.Get(ctx, client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}, obj)
	return err == nil && obj.GetUID() == owner.UID, client.IgnoreNotFound(err)
}
