package queue

// This file puts the waiters in order.

import (
	"cmp"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
	"github.com/paddock/paddock/internal/compare"
)

// waiter is a cluster that needs nodes, for the length of a round.
type waiter struct {
	*cluster
	// open are the usable nodes that no reservation bars to it now, if those are enough.
	// Otherwise they are all the usable ones, or nil if it has no end.
	open nodeset.Set
	// barred are the nodes that reservations bar to it now. The set is shared.
	barred nodeset.Set
	// need is its request, as the timeline is asked about it. That is widest, unless it could borrow types and need not.
	need, widest timeline.Request
	// until is when nodes that it got now would be idle again.
	until timeline.Time
	// borrows says that it would take its queue beyond a guarantee.
	borrows bool
	// priority is zero where another system has weighed it already.
	priority int32
	// rank is its place by fair share.
	rank float64

	// promise is set for a head. It has no nodes if it is only for quota.
	promise *timeline.Promise
	// leads says that it is a head for nodes, and preempts that its promise has victims.
	leads, preempts bool
	// awaitsBookings says that it leads for some of its nodes, and the others are reserved.
	awaitsBookings bool
	// behind says that it pre-empts from behind another head, or has tried to.
	behind   bool
	standing Standing
}

// formLine sorts the waiters into the line and those that are aside, and returns those that ask for standby nodes.
func (r *round) formLine() (standby []*waiter) {
	for _, c := range r.clusters {
		if !c.waits() {
			continue
		}
		switch w := r.newWaiter(c); {
		case !r.canStart(w):
			r.aside = append(r.aside, w)
			r.setPromised(w, false)
		case c.Request.Standby:
			standby = append(standby, w)
		default:
			r.line = append(r.line, w)
		}
	}
	r.rank(slices.DeleteFunc(slices.Concat(r.line, r.aside), func(w *waiter) bool { return w.standing.Reason == Unsatisfiable }))
	r.sort(r.line)
	slices.SortFunc(standby, compareWaiters)
	return standby
}

func (r *round) newWaiter(c *cluster) *waiter {
	reach := r.reachOf(c)
	w := &waiter{cluster: c, until: r.end(c, c.duration()), standing: Standing{Reason: WaitingForNodes}}
	w.need = timeline.Request{
		Count: c.Request.Count, Domains: reach.domains, Segments: reach.segments,
		Payer: timeline.Payer{Queue: c.charged()}, Limit: c.queue.limitFor(&c.Terms),
	}
	if c.Request.Standby {
		w.until = timeline.Soon // Anybody may take its nodes.
	}
	r.watchBookings(w)
	w.open, w.barred = reach.usable, r.barred(c, w.until)
	if w.open.Shared(w.barred) > 0 {
		w.open = reach.answering(c.Request.least(), w.open.Without(w.barred))
	}
	if w.open != nil {
		w.need = w.limitedTo(r.typeLimits(w))
	}
	if w.need.Nodes == nil && reach.usable != nil && w.canOutwaitBookings() {
		w.open = reach.usable
		w.need = w.limitedTo(r.typeLimits(w))
	}
	w.widest = w.need
	if r.Admissions == nil {
		w.priority = c.Terms.Priority
	}
	return w
}

// canOutwaitBookings reports whether a waiter could fit between two reservations.
func (w *waiter) canOutwaitBookings() bool {
	return w.until != timeline.Unknown && w.Started.IsZero() && !w.Request.Standby
}

// canStart reports whether the end of other clusters is all that a waiter needs. If not, it blocks nobody, and its standing says why.
func (r *round) canStart(w *waiter) bool {
	if !r.isAdmitted(w.cluster) {
		admission := r.Admissions[w.Owner.UID]
		w.standing = Standing{Reason: cmp.Or(admission.Reason, OverQuota), Message: admission.Message}
		return false
	}
	if objection := w.queue.objection(w.Ticket); objection != "" && r.Admissions == nil {
		w.standing = Standing{Reason: Unsatisfiable, Message: objection}
		return false
	}
	if w.reach.usable == nil && w.reach.answering(w.Request.least(), w.reach.matching) == nil {
		w.standing.Reason = Unsatisfiable
		return false
	}
	if objection := r.typeObjection(w); objection != "" {
		w.standing = Standing{Reason: Unsatisfiable, Message: objection}
		return false
	}
	if w.need.Nodes == nil && w.reach.usable != nil {
		w.standing.Message = r.blameBooking(w.cluster, w.reach.usable, w.until)
	}
	return w.need.Nodes != nil
}

// sort works out which of the waiters would borrow, and puts them in order.
func (r *round) sort(waiters []*waiter) {
	// A head that would borrow may pre-empt in its own queue. Its victims
	// must stay behind it, or they would come back within the guarantee and win their nodes again.
	urgent := map[*rules]int32{}
	for _, w := range waiters {
		if highest, has := urgent[w.queue]; w.isPromised() && r.wouldBorrow(w) && (!has || w.priority > highest) {
			urgent[w.queue] = w.priority
		}
	}
	for _, w := range waiters {
		highest, has := urgent[w.queue]
		givesWay := has && w.Terms.Preemptible && w.priority < highest
		w.borrows, w.need = givesWay || r.wouldBorrow(w), w.widest
		if !w.borrows && w.mayBorrowTypes() {
			w.need = w.limitedTo(w.queue.types.guaranteed)
		}
	}
	slices.SortFunc(waiters, compareWaiters)
}

// wouldBorrow is false for a waiter that may not borrow, however full its queue is: that one waits for quota.
func (r *round) wouldBorrow(w *waiter) bool {
	if !w.mayBorrow() {
		return false
	}
	use := r.timeline.Use(w.queue.Name, timeline.Now)
	if w.need.Queue != "" {
		use += w.need.Count
	}
	if use > w.queue.guaranteed || !w.mayBorrowTypes() {
		return use > w.queue.guaranteed
	}
	within := w.limitedTo(w.queue.types.guaranteed)
	return within.Nodes == nil || !r.timeline.HasTypeQuota(within)
}

func (w *waiter) mayBorrow() bool { return w.need.Limit > w.queue.guaranteed || w.mayBorrowTypes() }

func (c *cluster) isPromised() bool { return c.heir || !c.Promised.IsZero() }

// setPromised stores whether a waiter heads a line for nodes, if that is news.
func (r *round) setPromised(w *waiter, promised bool) {
	switch {
	case promised && w.Promised.IsZero():
		r.edit(w.cluster).Promised = r.Now
	case !promised && (!w.Promised.IsZero() || len(w.Earmarked) > 0):
		t := r.edit(w.cluster)
		t.Promised, t.Earmarked = time.Time{}, nil
	}
}

// compareWaiters is the order of the line.
func compareWaiters(a, b *waiter) int {
	if by := cmp.Or(
		compare.TrueFirst(a.Request.Replacement, b.Request.Replacement),
		compare.TrueFirst(!a.borrows, !b.borrows),
		cmp.Compare(b.priority, a.priority),
		compare.TrueFirst(a.isPromised(), b.isPromised()),
	); by != 0 {
		return by
	}
	if by := cmp.Or(a.Promised.Compare(b.Promised), cmp.Compare(a.rank, b.rank)); by != 0 {
		return by
	}
	return compareArrivals(a, b)
}

func compareArrivals(a, b *waiter) int {
	if by := a.Arrived.Compare(b.Arrived); by != 0 {
		return by
	}
	return cmp.Or(cmp.Compare(a.Owner.Namespace, b.Owner.Namespace), cmp.Compare(a.Owner.Name, b.Owner.Name), cmp.Compare(a.Owner.UID, b.Owner.UID))
}
