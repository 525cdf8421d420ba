package queue

// This file walks the line, and says who is a head.
//
// A waiter heads a line for nodes if it has its quota, and enough of the nodes that it could use are wanted by nobody
// ahead of it. So heads are promised disjoint nodes, and one that starts early cannot delay another.
//
// The first of a queue to be left waiting is promised its quota in any case. While it lacks that, it is
// promised nodes only if nobody else is waiting for them, and only if the time is known.

import (
	"slices"
	"time"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
)

// ahead is what the waiters so far lay claim to.
type ahead struct {
	// nodes are those that they could use now, and reserved those that they could once a reservation is over.
	// Only others who must wait for that too are behind them for the latter. The reservation's own teams are not.
	nodes, reserved nodeset.Set
	// promised has the queues in which one of them has a promise.
	promised map[*rules]bool
	// full has, by queue, the nodes for which one of them lacks quota: those of some types, or all.
	full map[*rules]nodeset.Set
}

// lacksQuotaFor reports whether one of them waits for quota that a waiter could use.
func (a *ahead) lacksQuotaFor(w *waiter) bool {
	return w.need.Queue != "" && a.full[w.queue].Shared(w.need.Nodes) > 0
}

// claim notes the nodes that a waiter wants.
func (a *ahead) claim(w *waiter) {
	wanted := w.need.Nodes
	if wanted.Shared(w.barred) > 0 {
		a.reserved.AddAll(wanted.And(w.barred))
		wanted = wanted.Without(w.barred)
	}
	a.nodes.AddAll(wanted)
}

// rest returns a waiter's need, with only the nodes that nobody ahead wants. Those are nil if they are too few.
func (a *ahead) rest(w *waiter) timeline.Request {
	need, wanted := w.need, a.nodes
	if need.Nodes.Shared(w.barred) > 0 {
		wanted = wanted.Or(a.reserved.And(w.barred))
	}
	switch shared := need.Nodes.Shared(wanted); {
	case shared == 0:
	case need.Nodes.Count()-shared < need.Count:
		need.Nodes = nil
	default:
		need.Nodes = need.Narrow(need.Nodes.Without(wanted))
	}
	return need
}

// serve grants the requests whose turn it is, and makes the promises. It leaves the others in line.
func (r *round) serve() {
	a := &ahead{nodes: r.setOf(nil), reserved: r.setOf(nil), promised: map[*rules]bool{}, full: map[*rules]nodeset.Set{}}
	rest := slices.DeleteFunc(r.line, func(w *waiter) bool { return !w.waits() })
	r.line = nil
	for len(rest) > 0 {
		w := rest[0]
		rest = rest[1:]
		if w.leads {
			r.line = append(r.line, w)
			a.claim(w)
			continue
		}
		need := a.rest(w)
		hasTurn := w.isPromised() || need.Nodes != nil && !a.lacksQuotaFor(w)
		if hasTurn && r.grant(w, timeline.Stay{Until: w.until}, rest) {
			nowBorrows := func(other *waiter) bool { return other.queue == w.queue && !other.borrows && r.wouldBorrow(other) }
			if slices.ContainsFunc(rest, nowBorrows) {
				r.sort(rest)
			}
			continue
		}
		r.line = append(r.line, w)
		hasQuota := r.timeline.QuotaAt(w.need) == timeline.Now
		if hasTurn && need.Nodes != nil && (hasQuota || w.isPromised() || !a.promised[w.queue]) {
			if isBarred := r.head(w, need, hasQuota); isBarred {
				r.setPromised(w, false)
				continue
			}
		}
		r.keepPlace(w, hasQuota, a)
	}

	// Those that only lack quota head a line from the next round on, if nobody else wants their nodes.
	for _, w := range r.heads {
		if need := a.rest(w); !w.leads && w.promise.At != timeline.Unknown && need.Nodes != nil && r.hasTypesFor(w, need) {
			r.setPromised(w, true)
			r.stayBehind(w)
			a.claim(w)
		}
	}
}

// hasTypesFor reports whether a waiter with a promise of quota would get that at a known time even with only some of its nodes.
func (r *round) hasTypesFor(w *waiter, need timeline.Request) bool {
	if len(need.Types) == 0 {
		return true
	}
	r.timeline.Withdraw(w.promise)
	defer r.timeline.Promise(w.promise)
	return r.timeline.QuotaAt(need) != timeline.Unknown
}

// head promises a waiter the earliest time that it can have on some nodes, unless it must wait for quota first.
// It reports whether reservations leave it too few to be promised anything. It then holds up nobody.
func (r *round) head(w *waiter, need timeline.Request, hasQuota bool) (isBarred bool) {
	need.Nodes = need.Nodes.Without(r.earmarked)
	p, open := r.planAroundBookings(w, need, timeline.Unknown)
	if open.Nodes == nil {
		if hasQuota && w.canOutwaitBookings() && need.Narrow(need.Nodes) != nil {
			r.promiseAfterBookings(w, need)
		}
		return !w.leads
	}
	need = open
	if !hasQuota && len(p.victims) == 0 {
		if keepsPromise := w.isPromised() && r.getsQuota(w, need); !keepsPromise {
			return false
		}
	}
	r.setPromised(w, true)
	if w.borrows {
		r.stayBehind(w)
	}
	r.follow(w, need, p)
	return false
}

// planAroundBookings returns a plan, and the need without the nodes that would be barred at its time. These are nil if too few are left.
func (r *round) planAroundBookings(w *waiter, need timeline.Request, before timeline.Time) (plan, timeline.Request) {
	for {
		p, until := r.plan(w, need, before), w.until
		if p.at != timeline.Unknown {
			until = w.endIfStarted(p.at)
		}
		barred := r.barred(w.cluster, until)
		if need.Nodes.Shared(barred) == 0 {
			return p, need
		}
		w.standing.Message = r.blameBooking(w.cluster, need.Nodes, until)
		if need.Nodes = need.Narrow(need.Nodes.Without(barred)); need.Nodes == nil {
			return p, need
		}
		w.standing.Message = ""
	}
}

// stayBehind makes a waiter's promise later than those of the heads whose nodes it could use. So it does not overtake them once it would not borrow, or has its quota.
func (r *round) stayBehind(w *waiter) {
	for _, head := range r.heads {
		if head.leads && !head.behind && head.need.Nodes.Shared(w.need.Nodes) > 0 && !head.Promised.Before(w.Promised) {
			r.edit(w.cluster).Promised = head.Promised.Add(time.Nanosecond)
		}
	}
}

// follow makes a waiter a head for the nodes of a plan.
func (r *round) follow(w *waiter, need timeline.Request, p plan) {
	w.leads, w.preempts = true, len(p.victims) > 0
	r.preempt(w, p)
	r.promise(w, r.timeline.NewPromise(need.Within(p.domain), p.at))
}

// keepPlace keeps those behind a waiter from getting ahead of it for good.
func (r *round) keepPlace(w *waiter, hasQuota bool, a *ahead) {
	if w.leads || hasQuota {
		a.claim(w)
	}
	if !w.leads && (!hasQuota || w.borrows) {
		// Otherwise it would void others' promises once it came within its quota, or its guarantee.
		r.setPromised(w, false)
	}
	if w.need.Queue == "" {
		return
	}
	if isLimited := w.need.Limit < timeline.Unlimited || len(w.need.Types) > 0; isLimited && !w.leads && !a.promised[w.queue] {
		r.promiseQuota(w)
	}
	a.promised[w.queue] = a.promised[w.queue] || w.promise != nil
	if !hasQuota {
		full := r.lacksQuotaOn(w)
		if earlier := a.full[w.queue]; earlier != nil {
			full = full.Or(earlier)
		}
		a.full[w.queue] = full
	}
}

// lacksQuotaOn returns the nodes that would take from the quota which a waiter lacks.
func (r *round) lacksQuotaOn(w *waiter) nodeset.Set {
	untyped := w.need
	if untyped.Types = nil; r.timeline.QuotaAt(untyped) != timeline.Now {
		return r.index.All()
	}
	nodes := r.setOf(nil)
	for _, q := range w.need.Types {
		nodes = nodes.Or(q.Nodes)
	}
	return nodes
}

// promiseQuota keeps a waiter's quota for when that is free, and the heads that it is behind have started.
func (r *round) promiseQuota(w *waiter) {
	at := r.timeline.QuotaAt(w.need)
	for _, head := range r.heads {
		if head.leads && head.promise.At != timeline.Unknown && head.need.Nodes.Shared(w.need.Nodes) > 0 {
			at = max(at, head.promise.At)
		}
	}
	p := r.timeline.NewPromise(w.need, at)
	p.Nodes = p.Nodes.None()
	r.promise(w, p)
}

func (r *round) promise(w *waiter, p *timeline.Promise) {
	if w.promise == nil {
		r.heads = append(r.heads, w)
	}
	w.promise, p.Whole = p, len(w.Request.Tested) > 0 // A test takes a group.
	if w.leads && w.mayBorrow() && !w.borrows {
		// If those behind it used up the guarantee, even for a while, it would lose its place as a borrower.
		w.promise.Limit, w.promise.Firm = w.queue.guaranteed, true
	}
	r.timeline.Promise(w.promise)
}
