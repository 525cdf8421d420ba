package kubeengine

// This file has an engine's two Leases: its manager's, which says which replica acts, and its pool's, which says which manager schedules.

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/lease"
	"github.com/paddock/paddock/lifecycle/internal/pace"
)

// ErrNotLeader means that another replica holds the manager's Lease, and that the pass has done
// nothing. It comes wrapped. The engine wakes the cluster once this replica's turn has come.
var ErrNotLeader = errors.New("another replica of this manager is acting")

func leaseName(opts *Options) string {
	const prefix = "paddock-manager-"
	switch manager := opts.Lifecycle.Manager; {
	case opts.Lease != "":
		return opts.Lease
	case len(validation.IsDNS1123Subdomain(prefix+manager)) > 0:
		return prefix + digest.Of(manager)
	default:
		return prefix + manager
	}
}

func (s *session) candidate(name string) lease.Candidate {
	return lease.Candidate{Client: s.api().CoordinationV1(), Lease: types.NamespacedName{Namespace: s.opts.Namespace, Name: name}, Log: s.opts.Log}
}

func (s *session) takesTurns() bool { return !s.private && !s.opts.ReadOnly && !s.opts.NoLease }

// takeTurn calls lead once this replica is the one to act, unless the session ends first.
func (s *session) takeTurn(lead func(context.Context)) {
	if !s.takesTurns() {
		lead(s.life)
		return
	}
	candidate := s.candidate(leaseName(s.opts))
	candidate.Waiting = func(holder string) {
		s.turn.giveWay(fmt.Errorf("%w: %s holds Lease %s", ErrNotLeader, holder, candidate.Lease))
	}
	candidate.Run(s.life, func(ctx context.Context) {
		close(s.turn.ours)
		lead(ctx)
	})
}

// turn says whether this replica acts. Once it does, it does so for the rest of its session.
type turn struct {
	// ours is closed when it begins to act, and theirs once it has found that another does.
	ours, theirs chan struct{}
	notLeader    atomic.Pointer[error]
}

func (t *turn) init(ours bool) {
	t.ours, t.theirs = make(chan struct{}), make(chan struct{})
	if ours {
		close(t.ours)
	}
}

func (t *turn) giveWay(notLeader error) {
	if t.notLeader.Swap(&notLeader) == nil {
		close(t.theirs)
	}
}

// check waits for the first look at the Lease. It returns nil if this replica acts, and [ErrNotLeader] if another does.
func (t *turn) check(ctx context.Context) error {
	select {
	case <-t.ours:
	case <-t.theirs:
	case <-ctx.Done():
		return fmt.Errorf("wait for the cache and the manager's Lease: %w", context.Cause(ctx))
	}
	select {
	case <-t.ours:
		return nil
	default:
		return *t.notLeader.Load()
	}
}

// awaitTurn returns nil once this replica acts.
func awaitTurn(ctx context.Context, s *session) error {
	select {
	case <-s.turn.ours:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// campaign makes this engine the pool's scheduler whenever it may be, until ctx ends.
func (s *session) campaign(ctx context.Context) {
	switch {
	case s.private || s.found.followed != nil || s.resolved.Refusal != nil:
	case s.opts.Publish:
		// Nobody else may schedule, so the manager's Lease serves as the pool's.
		s.schedule(ctx)
	default:
		// An engine that began before the Ticket resource was defined cannot schedule for those that use it.
		name := "paddock-pool-" + digest.Of(s.pool, string(s.found.tickets))
		for ctx.Err() == nil {
			s.candidate(name).Run(ctx, s.schedule)
		}
	}
}

// schedule holds a term until ctx ends. The pool pass runs the scheduler, so this does only for an engine that has none.
func (s *session) schedule(ctx context.Context) {
	s.term.begin()
	defer s.term.end()
	if !s.opts.ManualPool {
		<-ctx.Done()
	}
	for retry := time.Duration(0); ctx.Err() == nil; {
		again, err := s.engine.Schedule(ctx)
		retry = s.backOff(ctx, retry, err, "Could not schedule; trying again")
		pause(ctx, minRest, pace.Sooner(again, retry), s.poolWoken)
	}
}

// term is the pool's Lease as the lifecycle engine sees it. The zero value is not held.
type term struct {
	current, latest atomic.Int64
	// listeners are all added before the session runs.
	listeners []func(paddock.Event)
}

// Term implements [queue.Lease].
func (t *term) Term(context.Context) (int64, error) { return t.current.Load(), nil }

// Notify implements [paddock.Notifier].
func (t *term) Notify(fn func(paddock.Event)) { t.listeners = append(t.listeners, fn) }

func (t *term) begin() {
	t.current.Store(t.latest.Add(1))
	for _, fn := range t.listeners {
		fn(paddock.Event{Pool: true})
	}
}

func (t *term) end() { t.current.Store(0) }
