// Package kubeengine builds a [lifecycle.Engine] for real Kubernetes, with all
// its adapters, their cache, the pool pass, metrics and Events.
//
// Under controller-runtime, add the [Engine] to the manager, watch its
// [Engine.Source], and call [Engine.Reconcile] from your reconciler. A plain
// service runs [Engine.Start] itself and subscribes with [Engine.Notify].
//
// Several programs, each a manager, can share a pool. One of them may publish the pool's settings: it
// then schedules for all, and the others follow its [Options]. Where none does, any of them
// schedules while it holds the pool's Lease. The replicas of one manager take turns on a Lease of their own.
//
// [Engine.Live] and [Engine.Ready] are for health probes. [Decode] and [Informers]
// keep your own informers going past a bad object and a restore of etcd.
//
// The rights that it needs are in [Rules], and in this package's markers for controller-gen.
package kubeengine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine/internal/settings"
)

var errReadOnly = errors.New("this engine is read-only; it can only plan and list")

// Engine reconciles clusters on one Kubernetes cluster. Its methods wait until
// [Engine.Start] has read the pool's settings and filled the cache.
type Engine struct {
	config *rest.Config
	// opts are as they were given, but that Start fixes the namespace.
	opts Options
	// lastFollowed is the latest publication that a session has followed. Only Start touches it.
	lastFollowed *settings.Publication
	// first is the session that New has built. It is the right one where nothing is published and the tickets have their resource.
	first    atomic.Pointer[session]
	sessions sessions
	wakes    wakes
	observer *observer
	health   health
}

// New returns an engine without making a request.
func New(config *rest.Config, opts Options) (*Engine, error) {
	e := &Engine{
		config: config, opts: opts, observer: newObserver(&opts),
		sessions: sessions{changed: make(chan struct{})}, wakes: wakes{owners: map[types.UID]paddock.Owner{}},
	}
	s, err := e.newSession(&findings{tickets: settings.InResource})
	if err != nil {
		return nil, err
	}
	e.first.Store(s)
	if s.private {
		e.sessions.begin(s)
	}
	if opts.Metrics != nil {
		if err := opts.Metrics.Register(e.observer.metrics); err != nil {
			return nil, fmt.Errorf("register the metrics of manager %q: %w", opts.Lifecycle.Manager, err)
		}
	}
	return e, nil
}

// Start runs the engine until ctx ends, and then gives up its Leases and returns nil.
// It fails at once if it may not list something, or if a custom resource
// definition is missing. As a manager's Runnable it runs only on that manager's leader.
func (e *Engine) Start(ctx context.Context) (err error) {
	s := e.first.Swap(nil)
	if s == nil {
		return errors.New("the engine was already started")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer func() { e.sessions.stop(cmp.Or(err, errStopped)) }()
	if !e.opts.OwnerKind.Empty() && !e.opts.ReadOnly {
		e.observer.sendEvents(ctx, s.api())
	}
	if s.private {
		return e.run(ctx, s)
	}
	for err == nil {
		if s, err = e.nextSession(ctx, s); s != nil {
			err = e.run(ctx, s)
		}
		if ctx.Err() != nil {
			return nil
		}
	}
	return err
}

// nextSession reads the pool's settings, for as long as it takes the API server to answer, and begins a session for them.
func (e *Engine) nextSession(ctx context.Context, last *session) (*session, error) {
	e.sessions.postpone(errors.New("the pool's settings are not read yet"))
	found, err := find(ctx, last.api(), &e.opts)
	for retry := time.Duration(0); err != nil; found, err = find(ctx, last.api(), &e.opts) {
		if ctx.Err() != nil || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return nil, err
		}
		e.sessions.postpone(err)
		retry = last.backOff(ctx, retry, err, "Could not start; trying again")
		pause(ctx, 0, min(retry, maxRest), nil)
	}
	s := last
	if last.life.Err() != nil || found.outdate(last.found) {
		if s, err = e.newSession(found); err != nil {
			return nil, err
		}
	}
	e.lastFollowed = cmp.Or(found.followed, e.lastFollowed)
	e.opts.Namespace = s.opts.Namespace // What the engine makes there would be lost to it in another.
	if refusal := s.resolved.Refusal; refusal != nil {
		e.opts.Log.Error(refusal, "Claiming no nodes")
	}
	e.sessions.begin(s)
	return s, nil
}

// WaitForSync waits until the cache is filled, or returns why it is not.
func (e *Engine) WaitForSync(ctx context.Context) error {
	return e.sessions.use(ctx, func(ctx context.Context, s *session) error { return s.client.WaitForSync(ctx) })
}

// Resolved returns the options that are in force, which change when the pool's settings do.
func (e *Engine) Resolved(ctx context.Context) (Resolved, error) {
	return ask(ctx, e, func(_ context.Context, s *session) (Resolved, error) { return s.resolved, nil })
}

// ask is [sessions.use] for a function with a result.
func ask[T any](ctx context.Context, e *Engine, fn func(context.Context, *session) (T, error)) (result T, err error) {
	err = e.sessions.use(ctx, func(ctx context.Context, s *session) (err error) {
		result, err = fn(ctx, s)
		return err
	})
	return result, err
}

// Reconcile is [lifecycle.Engine.Reconcile]. A pass is cancelled after five minutes.
// On a replica that waits for its turn it fails with [ErrNotLeader].
func (e *Engine) Reconcile(ctx context.Context, c lifecycle.Cluster) (lifecycle.Result, error) {
	if e.opts.ReadOnly {
		return lifecycle.Result{}, errReadOnly
	}
	return ask(ctx, e, func(ctx context.Context, s *session) (result lifecycle.Result, err error) {
		e.wakes.remember(c.Owner)
		if err := s.turn.check(ctx); err != nil {
			return result, err
		}
		began := e.observer.now()
		err = e.health.clusters.run(ctx, subject{string(c.Owner.UID), c.Owner.String()}, func(ctx context.Context) (err error) {
			result, err = s.reconcile(ctx, c)
			return err
		})
		if err == nil {
			e.observer.clusterPass(&c, &result, began)
		}
		if c.Deleting && result.Released {
			e.wakes.forget(c.Owner.UID)
		}
		return result, err
	})
}

// ReconcilePool is [lifecycle.Engine.ReconcilePool], for an engine with [Options.ManualPool].
func (e *Engine) ReconcilePool(ctx context.Context) (lifecycle.PoolResult, error) {
	switch {
	case e.opts.ReadOnly:
		return lifecycle.PoolResult{}, errReadOnly
	case !e.opts.ManualPool:
		return lifecycle.PoolResult{}, errors.New("this engine runs the pool pass by itself; set Options.ManualPool to run it yourself")
	}
	return ask(ctx, e, func(ctx context.Context, s *session) (lifecycle.PoolResult, error) {
		if err := s.turn.check(ctx); err != nil {
			return lifecycle.PoolResult{}, err
		}
		refused, err := s.closePool(ctx)
		if err != nil {
			return lifecycle.PoolResult{}, fmt.Errorf("guard the idle nodes: %w", err)
		}
		return s.poolPass(ctx, refused)
	})
}

// Plan is [lifecycle.Engine.Plan].
func (e *Engine) Plan(ctx context.Context, c lifecycle.Cluster) (lifecycle.Result, error) {
	return ask(ctx, e, func(ctx context.Context, s *session) (lifecycle.Result, error) {
		return s.engine.Plan(ctx, s.checks.bind(c))
	})
}

// Nodes is [lifecycle.Engine.Nodes].
func (e *Engine) Nodes(ctx context.Context) ([]allocator.Node, error) {
	return ask(ctx, e, func(ctx context.Context, s *session) ([]allocator.Node, error) { return s.engine.Nodes(ctx) })
}

// Line is [lifecycle.Engine.Line].
func (e *Engine) Line(ctx context.Context) (lifecycle.Line, error) {
	return ask(ctx, e, func(ctx context.Context, s *session) (lifecycle.Line, error) { return s.engine.Line(ctx) })
}

// ExpireCaches is [lifecycle.Engine.ExpireCaches].
func (e *Engine) ExpireCaches(ctx context.Context, node string) error {
	return e.edit(ctx, func(ctx context.Context, s *session) error { return s.engine.ExpireCaches(ctx, node) })
}

// Quarantine is [lifecycle.Engine.Quarantine].
func (e *Engine) Quarantine(ctx context.Context, node, reason string) error {
	return e.edit(ctx, func(ctx context.Context, s *session) error { return s.engine.Quarantine(ctx, node, reason) })
}

// Unquarantine is [lifecycle.Engine.Unquarantine].
func (e *Engine) Unquarantine(ctx context.Context, node string) error {
	return e.edit(ctx, func(ctx context.Context, s *session) error { return s.engine.Unquarantine(ctx, node) })
}

// edit makes an administrator's write, which any replica may.
func (e *Engine) edit(ctx context.Context, write func(context.Context, *session) error) error {
	if e.opts.ReadOnly {
		return errReadOnly
	}
	return e.sessions.use(ctx, write)
}

// Forget is [lifecycle.Engine.Forget].
func (e *Engine) Forget(owner types.UID) {
	if s := e.sessions.latest(); s != nil {
		s.engine.Forget(owner)
	}
	e.wakes.forget(owner)
	e.observer.forget(owner)
	e.health.clusters.forget(string(owner))
}

// Notify is [lifecycle.Engine.Notify].
func (e *Engine) Notify(cluster func(paddock.Owner), pool func()) { e.wakes.subscribe(cluster, pool) }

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
