package lifecycle

// This file runs the scheduler for the whole pool, and stores what it decides.
//
// A round runs at the start of each pass over the pool, and in a cluster's pass while that waits. An engine
// has one at a time. Only the holder of the pool's lease writes; any other engine learns how its waiters stand.

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/compare"
	"github.com/paddock/paddock/lifecycle/internal/line"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/wake"
)

// wipeAllowance is how long the scheduler reckons for wiping a node once its pods have gone.
const wipeAllowance = 30 * time.Second

// scheduler is what one round tells the next.
type scheduler struct {
	mu sync.Mutex
	// term is that of the lease under which every write of a ticket is known to the cache. It is 0 if one may not be.
	term  int64
	retry pace.Retry
	// gathers is until when rounds store nothing, in Unix milliseconds. It is not under mu.
	gathers atomic.Int64
}

// gatherFor is how long the scheduler waits for more of the clusters that were in line before they had tickets.
const gatherFor = 2 * time.Second

// noteUnticketed holds the scheduler back if a cluster was waiting with no ticket, as after an upgrade. Others
// like it are about to store theirs, and whichever did so first would otherwise get the nodes or the promise.
func (e *Engine) noteUnticketed(p *pass) {
	if _, inMemory := e.backends.Queue.(*line.Memory); inMemory || p.dry || p.seen.Ticket != nil || p.want.Mode != plan.Active {
		return
	}
	if p.seen.Hints.WasWaiting {
		e.scheduler.gathers.Store(p.now.Add(gatherFor).UnixMilli())
	}
}

// round is one run of the scheduler.
type round struct {
	// tickets are sorted, and as they were before it.
	tickets   []queue.Ticket
	standings map[types.UID]queue.Standing
	// changed are the tickets that it has decided to store, and done what has come of that.
	changed  []queue.Ticket
	done     []outcome
	calendar calendar
	// leads says that this engine held the lease.
	leads bool
	// again is when time alone calls for another round, or zero.
	again time.Time
	// usage is what it has counted.
	usage tally
}

// Schedule runs the scheduler once, for a program that holds the pool's lease and does not call [Engine.ReconcilePool].
// Call it whenever the pool is woken, and after the time that it returns, which is zero for never.
func (e *Engine) Schedule(ctx context.Context) (again time.Duration, err error) {
	r, err := e.schedule(ctx)
	if err != nil {
		return 0, err
	}
	e.keepLedger(ctx, r)
	return e.until(r.again), nil
}

// schedule runs a round.
func (e *Engine) schedule(ctx context.Context) (*round, error) {
	s := &e.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()

	// 1. Decide. A new holder of the lease must see all that the last one granted.
	term, err := e.term(ctx)
	if err != nil {
		return nil, err
	}
	r, err := e.decideRound(ctx, freshness{tickets: term != 0 && term != s.term}, nil)
	if err == nil && term != 0 && r.takesNodesAway() {
		r, err = e.decideRound(ctx, freshness{tickets: true, nodes: true}, nil)
	}
	if err != nil {
		return nil, err
	}
	if until := time.UnixMilli(s.gathers.Load()); e.now().Before(until) {
		term = 0
		r.runAgainAt(until)
	}
	s.term, r.leads = term, term != 0

	// 2. Store the grants and notices.
	if term != 0 {
		e.callRoll(r)
		e.store(ctx, r)
	} else {
		r.awaitLeader()
	}

	// 3. Tell the other waiters.
	news, again := e.told.Review(r.standings, e.now())
	r.runAgainAt(again)
	for _, owner := range news {
		e.router.Dispatch(paddock.Event{Owner: owner})
	}
	return r, nil
}

// freshness says what a round reads uncached.
type freshness struct{ tickets, nodes bool }

// takesNodesAway reports whether the round would cost a cluster nodes. That must not rest on a cache, which may not show who has what.
func (r *round) takesNodesAway() bool {
	return slices.ContainsFunc(r.changed, func(t queue.Ticket) bool {
		i, _ := slices.BinarySearchFunc(r.tickets, t, compareTickets)
		switch was := &r.tickets[i]; {
		case t.Notice != nil && was.Notice == nil, t.Size < was.Size:
			return true
		case was.Grant.Is(queue.Accepted):
			return t.Grant == nil || !slices.Equal(t.Grant.Nodes, was.Grant.Nodes)
		}
		return false
	})
}

func compareTickets(a, b queue.Ticket) int { return wake.CompareOwners(a.Owner, b.Owner) }

// sortedTickets returns a copy. Tickets are large, so it moves each only once.
func sortedTickets(tickets []queue.Ticket) []queue.Ticket {
	order := make([]*queue.Ticket, len(tickets))
	for i := range tickets {
		order[i] = &tickets[i]
	}
	slices.SortFunc(order, func(a, b *queue.Ticket) int { return wake.CompareOwners(a.Owner, b.Owner) })
	sorted := make([]queue.Ticket, len(order))
	for i, t := range order {
		sorted[i] = *t
	}
	return sorted
}

// decideRound reads and decides, and writes nothing. unstored, if it is not nil, takes the place of its owner's ticket.
func (e *Engine) decideRound(ctx context.Context, fresh freshness, unstored *queue.Ticket) (*round, error) {
	// The tickets are read before the nodes, so that the nodes of a complete grant are seen to be claimed.
	tickets, err := e.readTickets(ctx, queue.Query{Fresh: fresh.tickets})
	if err != nil {
		return nil, err
	}
	if unstored != nil {
		others := slices.DeleteFunc(slices.Clone(tickets), func(t queue.Ticket) bool { return t.Owner.UID == unstored.Owner.UID })
		tickets = slices.Concat(others, []queue.Ticket{*unstored})
	}
	tickets = sortedTickets(tickets)
	calendar, err := e.readCalendar(ctx)
	if err != nil {
		return nil, err
	}
	if len(tickets) == 0 && len(calendar.entries) == 0 {
		return &round{usage: e.countForRound(ctx, queue.Pool{Now: e.now(), Policy: e.opts.Sharing})}, nil
	}
	pool, err := e.observeForRound(ctx, tickets, fresh.nodes)
	if err != nil {
		return nil, err
	}
	counted := e.countForRound(ctx, pool)
	pool.Reservations, pool.Recent = calendar.inForce, counted.Recent()
	decision, err := e.askQueue(ctx, pool)
	calendar.book(e.opts.Manager, &pool, decision.Bookings)
	r := &round{tickets: tickets, standings: decision.Standings, changed: decision.Changed, again: decision.Again, calendar: calendar, usage: counted}
	r.runAgainAt(calendar.next)
	return r, err
}

func (e *Engine) term(ctx context.Context) (int64, error) {
	if e.backends.Lease == nil {
		return 1, nil
	}
	term, err := e.backends.Lease.Term(ctx)
	if err != nil {
		return 0, fmt.Errorf("read the pool's lease: %w", err)
	}
	return term, nil
}

// observeForRound reads the nodes. Pods matter only on those that could be had, and only while somebody asks for nodes or may get notice.
func (e *Engine) observeForRound(ctx context.Context, tickets []queue.Ticket, fresh bool) (queue.Pool, error) {
	if err := e.settleDoubts(ctx); err != nil {
		return queue.Pool{}, err
	}
	list, err := e.list(ctx, allocator.Query{Fresh: fresh})
	if err != nil {
		return queue.Pool{}, err
	}
	isAsked, consents := false, map[types.UID]bool{}
	for i := range tickets {
		t := &tickets[i]
		isAsked = isAsked || t.Request.Count > 0
		consents[t.Owner.UID] = t.Terms.Preemptible
	}
	nodes := sortedNodes(list)
	offered := sets.New[string]()
	for _, n := range nodes {
		if mayComeFree := n.Record.Takeable() || n.Record.State == allocator.Draining; isAsked && mayComeFree {
			offered.Insert(n.Name)
		}
	}
	e.router.WatchOffered(offered) // Before their pods are read, so that no change in between is missed.
	err = e.observeNodes(ctx, slices.DeleteFunc(slices.Clone(nodes), func(n *base.Node) bool {
		return !offered.Has(n.Name) && !consents[n.Record.Owner.UID]
	}))
	return e.queuePool(e.now(), nodes, tickets), err
}

func (e *Engine) queuePool(now time.Time, nodes []*base.Node, tickets []queue.Ticket) queue.Pool {
	pool := queue.Pool{Now: now, Tickets: tickets, Policy: e.opts.Sharing, Margin: e.opts.MaxGrace + wipeAllowance, Nodes: make([]queue.Node, len(nodes))}
	for i, n := range nodes {
		pool.Nodes[i] = n.ToSchedule()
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

// callRoll adds its changes to a round that has no others. Any that has is followed by another.
func (e *Engine) callRoll(r *round) {
	if len(r.changed) == 0 {
		var again time.Time
		r.changed, again = line.CallRoll(r.tickets, r.standings, e.router.Runs, e.now())
		r.runAgainAt(again)
	}
}

// store writes the tickets, and then the statuses of reservations, that a round has changed.
func (e *Engine) store(ctx context.Context, r *round) {
	writes := make([]outcome, len(r.changed))
	for i := range r.changed {
		w := plan.TicketWrite(&r.changed[i])
		w.Detail += " for " + r.changed[i].Owner.String()
		writes[i].Write = &w
	}
	for i := range r.calendar.reports {
		writes = append(writes, outcome{Write: &r.calendar.reports[i]})
	}
	r.done = e.writeAll(ctx, writes, e.now().Add(passTime))
	failed := 0
	for _, o := range r.done {
		if o.err != nil {
			failed++
			e.scheduler.term = 0
		}
	}
	e.scheduler.retry.Note(len(writes), len(r.done), failed)
	if failed > 0 || len(r.done) < len(writes) {
		r.runAgainAt(e.now().Add(e.scheduler.retry.Pause()))
	}
}

// awaitLeader gives a standing to those that would have been granted nodes if this engine held the lease.
func (r *round) awaitLeader() {
	for i := range r.changed {
		if t := &r.changed[i]; t.Grant.Is(queue.Offered) {
			if r.standings == nil {
				r.standings = map[types.UID]queue.Standing{}
			}
			r.standings[t.Owner.UID] = queue.Standing{Reason: queue.WaitingForNodes, Position: 1, Due: true}
		}
	}
}

func (r *round) runAgainAt(t time.Time) { r.again = compare.Earlier(r.again, t) }

func (r *round) standingOf(owner types.UID) *queue.Standing {
	standing := r.standings[owner]
	return &standing
}

// actions returns the writes of a round, which may be nil.
func (r *round) actions() []Action {
	if r == nil {
		return nil
	}
	return actionsOf(r.done)
}

// problems returns the errors of those writes.
func (r *round) problems() []Problem { return errorsOf(r.actions()).Problems }

// scheduleFor runs a round for a cluster that waits, and reports whether that has changed the cluster's ticket.
func (e *Engine) scheduleFor(ctx context.Context, p *pass) (changed bool, err error) {
	if p.dry {
		p.round, err = e.decideRound(ctx, freshness{}, p.plan.Ticket)
	} else {
		p.round, err = e.schedule(ctx)
	}
	if err != nil {
		return false, err
	}
	i := slices.IndexFunc(p.round.changed, func(t queue.Ticket) bool { return t.Owner.UID == p.Owner.UID })
	if i >= 0 && p.dry {
		p.assumed = &p.round.changed[i]
		if grant := p.assumed.Grant; grant.Is(queue.Offered) {
			grant.State, p.assumed.Generation = queue.Accepted, p.Generation
		}
	}
	return i >= 0, nil
}

// readTicket returns the cluster's own, or nil.
func (e *Engine) readTicket(ctx context.Context, p *pass, fresh bool) (*queue.Ticket, error) {
	if p.assumed != nil {
		return p.assumed, nil
	}
	tickets, err := e.readTickets(ctx, queue.Query{Owner: p.Owner.UID, Fresh: fresh})
	if len(tickets) == 0 {
		return nil, err
	}
	own := tickets[0]
	return &own, nil
}

func (e *Engine) readTickets(ctx context.Context, q queue.Query) ([]queue.Ticket, error) {
	tickets, err := e.backends.Queue.Tickets(ctx, q)
	if err != nil {
		return nil, fmt.Errorf("read tickets: %w", err)
	}
	return tickets, nil
}

// noteWaiting tells the router and the line how a pass has left its cluster. status is the one that stands after it.
func (e *Engine) noteWaiting(p *pass, status *Status) {
	uid, wait := p.Owner.UID, p.plan.Wait
	if p.seen.Standing == nil {
		e.told.Forget(uid)
	} else {
		told := *p.seen.Standing
		if q := status.Queue; q != nil {
			told.Position, told.Estimate = int(q.Position), timeOf(q.EstimatedStart)
		}
		e.told.Set(uid, told, p.now)
	}
	waiting := wake.ForNothing
	switch {
	case wait != nil && wait.InLine:
		waiting = wake.InLine
	case p.plan.Waiting:
		waiting = wake.ForPool
	}
	e.router.End(uid, waiting, p.position())
}
