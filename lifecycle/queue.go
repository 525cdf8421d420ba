package lifecycle

// This file asks the queue, and passes its decisions on to the clusters that they concern.

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/line"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/wake"
)

// wipeAllowance is how long the queue reckons for wiping a node once its pods have gone.
const wipeAllowance = 30 * time.Second

func (e *Engine) readTickets(ctx context.Context, owner types.UID) ([]queue.Ticket, error) {
	tickets, err := e.backends.Queue.Tickets(ctx, owner)
	if err != nil {
		return nil, fmt.Errorf("read tickets: %w", err)
	}
	return tickets, nil
}

// queuePool returns what a decision is about. A node that this engine is claiming for a
// cluster other than asker shows as claimed, and one that it could not take as cordoned.
func (e *Engine) queuePool(s *plan.Setting, nodes []*plan.Node, tickets []queue.Ticket, asker types.UID) queue.Pool {
	pool := queue.Pool{Now: s.Now, Tickets: tickets, Margin: e.opts.MaxGrace + wipeAllowance, For: asker, Nodes: make([]*allocator.Node, len(nodes))}
	reserved := e.reservations.All()
	requests := map[types.UID]*queue.Ticket{}
	for i := range tickets {
		requests[tickets[i].Owner.UID] = &tickets[i]
	}
	for i, n := range nodes {
		pool.Nodes[i] = n.Node
		if !n.Record.Takeable() {
			continue
		}
		if owner := reserved[n.Name]; owner != "" && owner != asker {
			claimed := *n.Node
			claimed.Record = allocator.Record{State: allocator.Preparing, Owner: paddock.Owner{UID: owner}, Partner: true}
			if t := requests[owner]; t != nil && t.Request.Count > 0 && !t.Request.Standby {
				claimed.Record = allocator.Record{State: allocator.Preparing, Owner: t.Owner, Batch: t.Request.Batch, Queue: t.Terms.Queue}
			}
			pool.Nodes[i] = &claimed
		} else if why, _ := s.Obstacle(n); why != "" {
			blocked := *n.Node
			blocked.Cordoned = true
			pool.Nodes[i] = &blocked
		}
	}
	return pool
}

func (e *Engine) askQueue(ctx context.Context, pool queue.Pool) (queue.Decision, error) {
	decision, err := e.backends.Queue.Decide(ctx, pool)
	if err != nil {
		return decision, fmt.Errorf("ask the queue: %w", err)
	}
	return decision, nil
}

// observeVerdict asks the queue about the ticket that the plan is about to store.
func (e *Engine) observeVerdict(ctx context.Context, p *pass) error {
	tickets, err := e.readTickets(ctx, "")
	if err != nil {
		return err
	}
	tickets = slices.DeleteFunc(slices.Clone(tickets), func(t queue.Ticket) bool { return t.Owner.UID == p.Owner.UID })
	choice := p.seen.Pool
	decision, err := e.askQueue(ctx, e.queuePool(&p.want.Setting, choice.Nodes, append(tickets, *p.plan.Ticket), p.Owner.UID))
	if err != nil {
		return err
	}
	choice.Verdict, choice.Spare, choice.Decided = decision.Verdicts[p.Owner.UID], decision.Spare, true
	p.decision = &decision
	return nil
}

// announce wakes the clusters, other than except, that a decision has news for.
// It returns when time alone will make it news for another, or zero. The pool's pass keeps that time for all.
func (e *Engine) announce(decision *queue.Decision, now time.Time, except types.UID) time.Time {
	owners, again := e.told.Review(decision, now)
	for _, owner := range owners {
		if owner != except {
			e.router.Dispatch(paddock.Event{Owner: owner})
		}
	}
	return again
}

// keepTicket stores the planned ticket of an engine that has no queue. With one, that is a write of the plan.
func (e *Engine) keepTicket(ctx context.Context, p *pass) {
	old, now := p.seen.Ticket, p.plan.Ticket
	switch {
	case e.queued || old == nil && now == nil:
		return
	case now == nil:
		_ = e.backends.Queue.Remove(ctx, *old)
	case old == nil || !plan.SameTicket(old, now):
		_ = e.backends.Queue.Put(ctx, *now) // After a conflict, the next pass stores it.
	}
	if old != nil && old.Request.Count > 0 && (now == nil || now.Request.Count == 0) {
		e.router.Dispatch(paddock.Event{Pool: true}) // What it was promised is free for others.
	}
}

// noteWaiting tells the router and the line how a pass has left its cluster. status is the one that stands after it.
func (e *Engine) noteWaiting(p *pass, status *Status) {
	uid, wait := p.Owner.UID, p.plan.Wait
	switch {
	case wait != nil:
		told := line.Standing{Reason: p.seen.Pool.Verdict.Reason, Message: wait.Message, Granted: len(p.seen.Pool.Verdict.Nodes) > 0}
		if q := status.Queue; q != nil {
			told.Position, told.Estimate = int(q.Position), timeOf(q.EstimatedStart)
		}
		e.told.Set(uid, told)
	default:
		e.told.Forget(uid)
	}
	switch {
	case wait != nil && wait.InLine && !p.Spec.Paused:
		e.router.End(uid, wake.InLine)
	case p.plan.Waiting:
		e.router.End(uid, wake.ForPool)
	default:
		e.router.End(uid, wake.ForNothing)
	}
}
