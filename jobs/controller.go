package jobs

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/workload"
)

// These markers grant all that is needed but the rights on your own kinds and on configured ones.

// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=jobset.x-k8s.io,resources=jobsets,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=ray.io,resources=rayjobs;rayclusters,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=kubeflow.org,resources=pytorchjobs;mpijobs,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=trainer.kubeflow.org,resources=trainjobs,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=trainer.kubeflow.org,resources=trainingruntimes;clustertrainingruntimes,verbs=get
// +kubebuilder:rbac:groups=sparkoperator.k8s.io,resources=sparkapplications,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=apiextensions.k8s.io,resources=customresourcedefinitions,verbs=list;watch
// +kubebuilder:rbac:groups=apps,resources=daemonsets,verbs=list;watch
// +kubebuilder:rbac:groups=paddock.dev,resources=queues,verbs=get;list;watch
// +kubebuilder:rbac:groups="",resources=limitranges,verbs=list;watch
// +kubebuilder:rbac:groups="",resources=serviceaccounts,verbs=get
// +kubebuilder:rbac:groups="",resources=events,verbs=create;patch

// Engine is the part of a [kubeengine.Engine] that the controller uses.
type Engine interface {
	AwaitTurn(ctx context.Context) error
	Nodes(ctx context.Context) ([]allocator.Node, error)
	Resolved(ctx context.Context) (kubeengine.Resolved, error)
}

// Options configure a [Controller]. Engine and ClusterKind are required.
type Options struct {
	// Engine says what the pool has, and which replica acts.
	Engine Engine
	// ClusterKind is a namespaced kind whose spec inlines a lifecycle.Spec, and whose status a lifecycle.Status. Its
	// clusters must set NeedsQueue, or a label could ask for any queue. The controller gets, lists, watches, creates, patches and deletes them.
	ClusterKind schema.GroupKind
	// TemplateKind is a namespaced kind whose spec is a part of that one's. The controller gets, lists and watches it.
	// Without one, jobs have no templates.
	TemplateKind schema.GroupKind
	// Kinds are the built-in ones by default.
	Kinds workload.Kinds

	// Extend adds your own fields to a cluster that is about to be stored, and gets a copy of the job. An error is shown to the job's user.
	Extend func(job *workload.Workload, cluster *unstructured.Unstructured) error
	// BeforeStart edits a job in the write that resumes it, for what cannot wait until its pods
	// are created. Each later start begins from the job as it was before. An error is shown to the job's user.
	BeforeStart func(job *workload.Workload, cluster *unstructured.Unstructured) error
}

const (
	// workers is how many jobs are looked after at once.
	workers = 8
	// tryAgain is how soon a job that is held up is looked at again. No event tells of a change in the pool or in a runtime.
	tryAgain = 30 * time.Second
)

// Controller keeps each labelled job and its cluster in step.
type Controller struct {
	opts   Options
	client client.Client
	// cached may lag behind [Controller.fresh].
	cached getter
	// versionsOf overrules the client's mapper, which remembers versions that are no longer served.
	versionsOf func(schema.GroupKind) []string
	// builtIn caches DaemonSets and LimitRanges, from the first job that is sized.
	builtIn client.Reader
	news    *reporter
	clock   clock.PassiveClock
}

// Add makes a manager run a controller. Serve its [Controller.Webhook] too.
func Add(mgr manager.Manager, opts Options) (*Controller, error) {
	if opts.Engine == nil || opts.ClusterKind.Empty() {
		return nil, errors.New("the controller of jobs needs an Engine and a ClusterKind")
	}
	// This client has no cache, and needs nothing of the manager's scheme.
	api, err := client.New(mgr.GetConfig(), client.Options{HTTPClient: mgr.GetHTTPClient(), Mapper: mgr.GetRESTMapper()})
	if err != nil {
		return nil, err
	}
	c := newController(api, opts, clock.RealClock{})
	w, err := newWatches(mgr, &c.opts, c.fresh)
	if err != nil {
		return nil, err
	}
	c.cached, c.versionsOf, c.builtIn = w.get, w.versionsOf, w.builtIn

	loop, err := controller.NewTyped("paddock-jobs", mgr, controller.TypedOptions[pair]{
		Reconciler:              reconcile.TypedFunc[pair](c.reconcile),
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[pair](50*time.Millisecond, tryAgain),
		// The priority queue of controller-runtime v0.23 can deadlock on shutdown.
		UsePriorityQueue: ptr.To(false),
	})
	if err != nil {
		return nil, err
	}
	return c, loop.Watch(source.TypedFunc[pair](w.start))
}

func newController(api client.Client, opts Options, clock clock.PassiveClock) *Controller {
	return &Controller{opts: opts, client: api, news: newReporter(api, clock), clock: clock}
}

// open returns nil unless the object is of a known kind.
func (c *Controller) open(ctx context.Context, obj *unstructured.Unstructured) *workload.Workload {
	w, _ := c.opts.Kinds.Open(obj, func(kind schema.GroupVersionKind, name string) (*unstructured.Unstructured, error) {
		named := &unstructured.Unstructured{}
		named.SetGroupVersionKind(kind)
		// The client drops the namespace for a kind that has none.
		return named, c.client.Get(ctx, client.ObjectKey{Namespace: obj.GetNamespace(), Name: name}, named)
	})
	return w
}
