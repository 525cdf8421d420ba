// Package kubeengine builds a [lifecycle.Engine] for real Kubernetes, with all
// its adapters, their cache, the pool pass, metrics and Events.
//
// Under controller-runtime, add the [Engine] to the manager, watch its
// [Engine.Source], and call [Engine.Reconcile] from your reconciler. A plain
// service runs [Engine.Start] itself and subscribes with [Engine.Notify].
//
// [Engine.Live] and [Engine.Ready] are for health probes. [Decode] and [Informers]
// keep your own informers going past a bad object and a restore of etcd.
//
// The rights that it needs are in [Rules], and in this package's markers for controller-gen.
package kubeengine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
)

var errReadOnly = errors.New("this engine is read-only; it can only plan and list")

// Engine reconciles clusters on one Kubernetes cluster. Its methods wait until
// [Engine.Start] has filled the cache.
type Engine struct {
	engine   *lifecycle.Engine
	client   *kube.Client
	opts     Options
	fences   fences
	observer *observer
	health   health
}

// New returns an engine without making a request.
func New(config *rest.Config, opts Options) (*Engine, error) {
	e := &Engine{opts: opts}
	var err error
	connection := kube.Options{Namespace: opts.Namespace, ExemptNamespaces: strings.Join(opts.ExemptNamespaces, ","), Log: opts.Log}
	if e.client, err = kube.New(config, connection); err != nil {
		return nil, err
	}
	b, err := backends(e.client, &opts)
	if err != nil {
		return nil, err
	}
	if e.engine, err = lifecycle.New(b, opts.Lifecycle); err != nil {
		return nil, err
	}
	if e.fences, err = newFences(&b); err != nil {
		return nil, err
	}
	e.observer = newObserver(&opts)
	if opts.Metrics != nil {
		if err := opts.Metrics.Register(e.observer.metrics); err != nil {
			return nil, fmt.Errorf("register the metrics of manager %q: %w", opts.Lifecycle.Manager, err)
		}
	}
	return e, nil
}

// Start runs the cache and the pool pass until ctx ends, and then returns nil.
// It fails at once if it may not list something, or if a custom resource
// definition is missing. As a manager's Runnable it runs only on the leader.
func (e *Engine) Start(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !e.opts.OwnerKind.Empty() && !e.opts.ReadOnly {
		e.observer.sendEvents(ctx, kubecache.Of(e.client).Clientset())
	}
	var running sync.WaitGroup
	running.Go(func() {
		if e.opts.ReadOnly || e.client.WaitForSync(ctx) != nil {
			return
		}
		running.Go(func() { e.takeOver(ctx) })
		if !e.opts.ManualPool {
			e.tendPool(ctx)
		}
	})
	err := e.client.Start(ctx)
	cancel()
	running.Wait()
	return err
}

// WaitForSync waits until the cache is filled, or returns why it is not.
func (e *Engine) WaitForSync(ctx context.Context) error { return e.client.WaitForSync(ctx) }

// Reconcile is [lifecycle.Engine.Reconcile]. A pass is cancelled after five minutes.
func (e *Engine) Reconcile(ctx context.Context, c lifecycle.Cluster) (lifecycle.Result, error) {
	if e.opts.ReadOnly {
		return lifecycle.Result{}, errReadOnly
	}
	began := e.observer.now()
	var result lifecycle.Result
	err := e.health.clusters.run(ctx, subject{string(c.Owner.UID), c.Owner.String()}, func(ctx context.Context) (err error) {
		result, err = e.engine.Reconcile(ctx, c)
		return err
	})
	if err == nil {
		e.observer.clusterPass(&c, &result, began)
	}
	return result, err
}

// ReconcilePool is [lifecycle.Engine.ReconcilePool], for an engine with [Options.ManualPool].
func (e *Engine) ReconcilePool(ctx context.Context) (lifecycle.PoolResult, error) {
	switch {
	case e.opts.ReadOnly:
		return lifecycle.PoolResult{}, errReadOnly
	case !e.opts.ManualPool:
		return lifecycle.PoolResult{}, errors.New("this engine runs the pool pass by itself; set Options.ManualPool to run it yourself")
	}
	refused, err := e.closePool(ctx)
	if err != nil {
		return lifecycle.PoolResult{}, fmt.Errorf("guard the idle nodes: %w", err)
	}
	return e.poolPass(ctx, refused)
}

// Plan is [lifecycle.Engine.Plan].
func (e *Engine) Plan(ctx context.Context, c lifecycle.Cluster) (lifecycle.Result, error) {
	return e.engine.Plan(ctx, c)
}

// Nodes is [lifecycle.Engine.Nodes].
func (e *Engine) Nodes(ctx context.Context) ([]allocator.Node, error) { return e.engine.Nodes(ctx) }

// Line is [lifecycle.Engine.Line].
func (e *Engine) Line(ctx context.Context) (lifecycle.Line, error) { return e.engine.Line(ctx) }

// ExpireCaches is [lifecycle.Engine.ExpireCaches].
func (e *Engine) ExpireCaches(ctx context.Context, node string) error {
	if e.opts.ReadOnly {
		return errReadOnly
	}
	return e.engine.ExpireCaches(ctx, node)
}

// Quarantine is [lifecycle.Engine.Quarantine].
func (e *Engine) Quarantine(ctx context.Context, node, reason string) error {
	if e.opts.ReadOnly {
		return errReadOnly
	}
	return e.engine.Quarantine(ctx, node, reason)
}

// Unquarantine is [lifecycle.Engine.Unquarantine].
func (e *Engine) Unquarantine(ctx context.Context, node string) error {
	if e.opts.ReadOnly {
		return errReadOnly
	}
	return e.engine.Unquarantine(ctx, node)
}

// Forget is [lifecycle.Engine.Forget].
func (e *Engine) Forget(owner types.UID) {
	e.engine.Forget(owner)
	e.observer.forget(owner)
	e.health.clusters.forget(string(owner))
}

// Notify is [lifecycle.Engine.Notify].
func (e *Engine) Notify(cluster func(paddock.Owner), pool func()) { e.engine.Notify(cluster, pool) }

// Source wakes a controller, with the owner's namespace and name, when a
// cluster needs another pass. Pass it to the builder's WatchesRawSource.
func (e *Engine) Source() source.Source {
	return source.Func(func(_ context.Context, requests workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		e.Notify(func(owner paddock.Owner) {
			requests.Add(reconcile.Request{NamespacedName: types.NamespacedName{Namespace: owner.Namespace, Name: owner.Name}})
		}, nil)
		return nil
	})
}
