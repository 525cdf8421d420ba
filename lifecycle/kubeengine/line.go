package kubeengine

// This file gives an engine its own pool's part of a queue that several pools share.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/lease"
)

// line is a [queue.Backend] that marks each ticket with its pool, and hides those of other
// pools. The engine never sees the mark. A ticket from a release that set none is in every pool.
type line struct {
	queue.Backend
	pool string

	// hasWaiters is as of the last read of all tickets. unattended, if it is set, tells them that nobody schedules.
	hasWaiters atomic.Bool
	unattended atomic.Pointer[string]
	// listeners are all added before the session runs.
	listeners []func(paddock.Event)
}

// Tickets implements [queue.Backend]. An owner finds its own in any pool, and so can always release.
func (l *line) Tickets(ctx context.Context, q queue.Query) ([]queue.Ticket, error) {
	all, err := l.Backend.Tickets(ctx, q)
	ours := make([]queue.Ticket, 0, len(all))
	for i := range all {
		if pool := all[i].Pool; q.Owner != "" || pool == "" || pool == l.pool {
			ours = append(ours, all[i])
			ours[len(ours)-1].Pool = ""
		}
	}
	if q.Owner == "" {
		l.hasWaiters.Store(slices.ContainsFunc(ours, waits))
	}
	return ours, err
}

func waits(t queue.Ticket) bool { return t.Request.Count > 0 && !t.Grant.Pending() }

// Put implements [queue.Backend].
func (l *line) Put(ctx context.Context, t queue.Ticket) error {
	t.Pool = l.pool
	return l.Backend.Put(ctx, t)
}

// adopt moves an owner's ticket to this pool, as after a change of the selector. It keeps its place.
func (l *line) adopt(ctx context.Context, owner types.UID) error {
	tickets, _ := l.Backend.Tickets(ctx, queue.Query{Owner: owner}) // The pass reads it too, and reports that error.
	if owner == "" || len(tickets) == 0 || tickets[0].Pool == l.pool {
		return nil
	}
	// After a conflict, the other write wakes the cluster.
	if err := l.Put(ctx, tickets[0]); err != nil && !errors.Is(err, paddock.ErrConflict) {
		return fmt.Errorf("move the ticket to this pool: %w", err)
	}
	return nil
}

// Decide implements [queue.Backend]. While nobody schedules, no waiter has anything else to know.
func (l *line) Decide(ctx context.Context, pool queue.Pool) (queue.Decision, error) {
	decision, err := l.Backend.Decide(ctx, pool)
	why := l.unattended.Load()
	if why == nil {
		return decision, err
	}
	standings := map[types.UID]queue.Standing{}
	for i := range pool.Tickets {
		if t := &pool.Tickets[i]; waits(*t) {
			position := max(decision.Standings[t.Owner.UID].Position, 1)
			standings[t.Owner.UID] = queue.Standing{Reason: queue.WaitingForNodes, Position: position, Message: *why}
		}
	}
	return queue.Decision{Standings: standings, Bookings: decision.Bookings}, err
}

// Notify implements [paddock.Notifier].
func (l *line) Notify(fn func(paddock.Event)) {
	l.listeners = append(l.listeners, fn)
	if n, ok := l.Backend.(paddock.Notifier); ok {
		n.Notify(fn)
	}
}

// askAfterPublisher is how often a follower that has waiters reads the publisher's Lease.
const askAfterPublisher = 2 * time.Second

// watchPublisher keeps the line told of whether the manager that schedules the pool is running, until ctx ends.
func (s *session) watchPublisher(ctx context.Context) {
	p := s.found.followed
	if p == nil || p.Lease == "" || s.line == nil {
		return
	}
	why := fmt.Sprintf("nobody schedules the pool, since manager %q is not running; start it or, %s", p.Manager, howToWithdraw(p))
	for ; ctx.Err() == nil; pause(ctx, 0, askAfterPublisher, nil) {
		var unattended *string
		if s.line.hasWaiters.Load() {
			// Any other error, such as a missing right, says nothing of the publisher.
			held, err := s.api().CoordinationV1().Leases(p.ConfigMap.Namespace).Get(ctx, p.Lease, metav1.GetOptions{})
			if apierrors.IsNotFound(err) || err == nil && lease.Holder(held) == "" {
				unattended = &why
			}
		}
		if s.line.unattended.Swap(unattended) != unattended {
			for _, fn := range s.line.listeners {
				fn(paddock.Event{Pool: true, All: true})
			}
		}
	}
}
