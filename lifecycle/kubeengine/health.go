package kubeengine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const (
	// watchTolerance is how long a watch may be broken before that counts. An API server restarts in less.
	watchTolerance = 20 * time.Second
	// failureTolerance is how long passes may fail before that counts.
	failureTolerance = time.Minute
	// slowPass is how long a pass may run before it counts as hanging.
	slowPass = 2 * time.Minute
	// passLimit ends a pass by its context. Whatever waits for the API server then returns.
	passLimit = 5 * time.Minute
	// deadPass is so far past the limit that only a restart will end the pass.
	deadPass = passLimit + time.Minute
)

// Live is a check for a liveness probe. It fails only for what a restart mends: a
// pass that goes on long after it was cancelled. No outage of the API server fails it.
func (e *Engine) Live(*http.Request) error {
	var errs []error
	for _, passes := range e.health.all() {
		errs = append(errs, passes.hanging(deadPass))
	}
	return errors.Join(errs...)
}

// Ready is a check for a readiness probe. It fails, and says why, while the engine
// cannot reconcile: its cache is not filled, a watch has been broken for 20 seconds,
// a pass has run for two minutes, or passes have only failed for one.
//
// An engine that is not started is ready, and so is a replica that waits for its
// turn, which would otherwise hold up a rolling update. Neither check makes a request.
func (e *Engine) Ready(*http.Request) error {
	errs := []error{e.sessions.health()}
	// One cluster's trouble is not the program's, unless it is the only one.
	quorum := min(2, max(1, e.observer.known()))
	for _, passes := range e.health.all() {
		errs = append(errs, passes.hanging(slowPass), passes.failing(quorum))
	}
	return errors.Join(errs...)
}

// Monitor returns r with its passes counted in [Engine.Live] and [Engine.Ready],
// which then also know of what it does around the engine, such as saving the
// status. Like the engine's own, each pass is cancelled after five minutes.
// On a replica that waits for its turn, r is not called until that has come.
func (e *Engine) Monitor(r reconcile.Reconciler) reconcile.Reconciler {
	passes := e.health.add()
	return reconcile.Func(func(ctx context.Context, req reconcile.Request) (result reconcile.Result, err error) {
		if err := e.sessions.use(ctx, awaitTurn); err != nil && ctx.Err() != nil {
			return result, nil // The program is shutting down. Any other error comes again from the engine's own methods.
		}
		name := strings.TrimPrefix(req.String(), "/")
		err = passes.run(ctx, subject{name, name}, func(ctx context.Context) error {
			if result, err = r.Reconcile(ctx, req); errors.Is(err, ErrNotLeader) {
				return nil // The turn was lost meanwhile. The engine wakes the cluster at the next.
			}
			return err
		})
		return result, err
	})
}

// health has a log for each kind of pass, since one kind's success says nothing of another.
type health struct {
	// onPool has the calls of Options.OnPool, guard the upkeep of the guard, and publish that of the pool's settings.
	clusters, pool, onPool, guard, publish passLog

	mu        sync.Mutex
	monitored []*passLog
}

func (h *health) add() *passLog {
	h.mu.Lock()
	defer h.mu.Unlock()
	passes := &passLog{}
	h.monitored = append(h.monitored, passes)
	return passes
}

func (h *health) all() []*passLog {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Concat([]*passLog{&h.clusters, &h.pool, &h.onPool, &h.guard, &h.publish}, h.monitored)
}

// subject is what a pass is over.
type subject struct{ id, name string }

// No cluster has the pool's ID.
var thePool = subject{"the pool", "the pool"}

var errPanic = errors.New("it panicked")

// passLog knows which passes are running, and which have failed since the last one that succeeded.
type passLog struct {
	mu      sync.Mutex
	running map[*runningPass]bool
	// failed has the IDs of the subjects of those that failed.
	failed       map[string]bool
	failingSince time.Time
	lastError    error
}

type runningPass struct {
	subject subject
	began   time.Time
}

func (l *passLog) run(ctx context.Context, over subject, pass func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	p := l.begin(over)
	err := errPanic // unless it returns
	defer func() { l.end(p, err) }()
	err = pass(ctx)
	return err
}

func (l *passLog) begin(over subject) *runningPass {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.running == nil {
		l.running, l.failed = map[*runningPass]bool{}, map[string]bool{}
	}
	p := &runningPass{over, time.Now()}
	l.running[p] = true
	return p
}

func (l *passLog) end(p *runningPass, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.running, p)
	if err == nil {
		clear(l.failed)
		return
	}
	if len(l.failed) == 0 {
		l.failingSince = time.Now()
	}
	l.failed[p.subject.id] = true
	l.lastError = fmt.Errorf("the last, over %s: %w", p.subject.name, err)
}

// forget drops the failures of a subject that will have no more passes.
func (l *passLog) forget(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.failed, id)
}

func (l *passLog) hanging(limit time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for p := range l.running {
		if took := time.Since(p.began); took > limit {
			return fmt.Errorf("a pass over %s has run for %v", p.subject.name, took.Round(time.Second))
		}
	}
	return nil
}

// failing needs the pool, or quorum clusters, to have failed.
func (l *passLog) failing(quorum int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	widespread := l.failed[thePool.id] || len(l.failed) >= quorum
	if lasted := time.Since(l.failingSince); widespread && lasted > failureTolerance {
		return fmt.Errorf("every pass has failed for %v; %w", lasted.Round(time.Second), l.lastError)
	}
	return nil
}
