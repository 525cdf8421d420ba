package service

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"

	"github.com/paddock/paddock/internal/specstore"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

const (
	workers = 8
	// lookOnEvery is for a replica that waits for its turn. Its engine wakes no cluster.
	lookOnEvery = 500 * time.Millisecond
)

// pass is one look at a cluster.
type pass struct {
	// entry is nil if the cluster does not exist, or could not be read.
	entry  *specstore.Entry
	result lifecycle.Result
	err    error
}

// loop runs a pass over a cluster whenever one is due, and never two at once over the same.
type loop struct {
	engine *kubeengine.Engine
	store  *store
	log    logr.Logger
	queue  workqueue.TypedRateLimitingInterface[string]
	// onDemand takes up a cluster only when somebody waits for it, and keeps it until it is gone.
	onDemand bool

	mu sync.Mutex
	// statuses holds each cluster that was taken up, as of its last pass.
	statuses map[string]lifecycle.Cluster
	watchers map[string][]chan pass
}

func newLoop(engine *kubeengine.Engine, store *store, log logr.Logger, onDemand bool) *loop {
	backOff := workqueue.NewTypedItemExponentialFailureRateLimiter[string](50*time.Millisecond, 30*time.Second)
	return &loop{
		engine: engine, store: store, log: log, queue: workqueue.NewTypedRateLimitingQueue(backOff), onDemand: onDemand,
		statuses: map[string]lifecycle.Cluster{}, watchers: map[string][]chan pass{},
	}
}

func (l *loop) wake(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, known := l.statuses[name]; known || !l.onDemand || len(l.watchers[name]) > 0 {
		l.queue.Add(name)
	}
}

// watch delivers the latest of the cluster's passes that begin after this call.
func (l *loop) watch(name string) (passes <-chan pass, stop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	latest := make(chan pass, 1)
	l.watchers[name] = append(l.watchers[name], latest)
	l.queue.Add(name)
	return latest, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.watchers[name] = slices.DeleteFunc(l.watchers[name], func(c chan pass) bool { return c == latest })
		if len(l.watchers[name]) == 0 {
			delete(l.watchers, name)
		}
	}
}

func (l *loop) run(ctx context.Context) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for name, closed := l.queue.Get(); !closed; name, closed = l.queue.Get() {
				if ctx.Err() == nil {
					l.work(ctx, name)
				}
				l.queue.Done(name)
			}
		})
	}
	<-ctx.Done()
	l.queue.ShutDown()
	running.Wait()
}

func (l *loop) work(ctx context.Context, name string) {
	switch p := l.passAndTell(ctx, name); {
	case ctx.Err() != nil:
	case p.err != nil:
		l.log.Error(p.err, "A pass failed and will be repeated", "cluster", name)
		l.queue.AddRateLimited(name)
	default:
		l.queue.Forget(name)
		if p.result.RequeueAfter > 0 {
			l.queue.AddAfter(name, p.result.RequeueAfter)
		}
	}
}

func (l *loop) passAndTell(ctx context.Context, name string) pass {
	l.mu.Lock()
	watchers := slices.Clone(l.watchers[name])
	l.mu.Unlock()
	p := l.pass(ctx, name)
	if ctx.Err() != nil {
		return p
	}
	for _, latest := range watchers {
		select {
		case <-latest:
		default:
		}
		latest <- p
	}
	return p
}

// pass reads the spec afresh, so that a lagging watch never claims nodes for a
// cluster that another process has released.
func (l *loop) pass(ctx context.Context, name string) pass {
	entry, err := l.store.Get(ctx, name)
	if err != nil {
		return pass{err: err}
	}
	l.mu.Lock()
	last, known := l.statuses[name]
	vanished := known && last.Owner.UID != entry.UID()
	if vanished {
		delete(l.statuses, name)
	}
	l.mu.Unlock()
	if vanished {
		l.engine.Forget(last.Owner.UID)
	}
	if entry == nil {
		return pass{}
	}

	if err := l.store.noteSite(ctx, entry); err != nil {
		return pass{err: err}
	}
	cluster := l.cluster(entry)
	l.remember(cluster) // before the engine can wake it
	result, err := l.engine.Reconcile(ctx, cluster)
	if errors.Is(err, kubeengine.ErrNotLeader) {
		return l.lookOn(ctx, entry, cluster)
	}
	if err != nil {
		return pass{err: err}
	}
	cluster.Status = *result.Status.DeepCopy()
	l.remember(cluster)
	if entry.Releasing && result.Released {
		return pass{entry, result, l.store.Delete(ctx, entry)}
	}
	return pass{entry, result, l.publish(ctx, entry, &result.Status)}
}

// lookOn tells those who wait here how far the replica whose turn it is has got.
func (l *loop) lookOn(ctx context.Context, entry *specstore.Entry, cluster lifecycle.Cluster) pass {
	l.mu.Lock()
	awaited := len(l.watchers[cluster.Owner.Name]) > 0
	l.mu.Unlock()
	if !awaited {
		return pass{entry: entry}
	}
	result, err := l.engine.Plan(ctx, cluster)
	if err != nil {
		return pass{err: err}
	}
	cluster.Status = *result.Status.DeepCopy()
	l.remember(cluster)
	result.Actions, result.RequeueAfter = nil, lookOnEvery
	return pass{entry: entry, result: result}
}

// publish stores the placement for other programs, which cannot see the status. It
// changes only once the nodes are prepared for it, and goes when they take no more pods.
func (l *loop) publish(ctx context.Context, entry *specstore.Entry, status *lifecycle.Status) error {
	served := entry.Served
	switch status.Phase {
	case lifecycle.PhaseReady:
		served = specstore.Served{Namespace: status.Namespace, Placement: status.Placement}
	case lifecycle.PhaseStandby, lifecycle.PhaseReleasing, lifecycle.PhaseReleased:
		served = specstore.Served{}
	}
	// An entry that is being released says so itself.
	if entry.Releasing || equality.Semantic.DeepEqual(served, entry.Served) {
		return nil
	}
	entry.Served = served
	return l.store.Put(ctx, entry)
}

func (l *loop) remember(cluster lifecycle.Cluster) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.statuses[cluster.Owner.Name] = cluster
}

// cluster joins an entry with its last status, which is kept only in memory.
func (l *loop) cluster(entry *specstore.Entry) lifecycle.Cluster {
	l.mu.Lock()
	defer l.mu.Unlock()
	cluster := entry.Cluster()
	if last := l.statuses[entry.Owner.Name]; last.Owner.UID == entry.Owner.UID {
		cluster.Status = *last.Status.DeepCopy()
	}
	return cluster
}
