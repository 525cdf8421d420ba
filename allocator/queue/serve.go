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
	// nodes are those that they could use.
	nodes nodeset.Set
	// promised has the queues in which one of them has a promise, and full those in which one lacks quota.
	promised, full map[*rules]bool
}

// rest returns a waiter's need, with only the nodes that nobody ahead wants. Those are nil if they are too few.
func (a *ahead) rest(w *waiter) timeline.Request {
	need := w.need
	if need.Nodes.Shared(a.nodes) > 0 {
		need.Nodes = need.Domains.Holding(need.Count, need.Nodes.Without(a.nodes))
	}
	return need
}

// serve grants the requests whose turn it is, and makes the promises. It leaves the others in line.
func (r *round) serve() {
	a := &ahead{nodes: r.setOf(nil), promised: map[*rules]bool{}, full: map[*rules]bool{}}
	rest := slices.DeleteFunc(r.line, func(w *waiter) bool { return !w.waits() })
	r.line = nil
	for len(rest) > 0 {
		w := rest[0]
		rest = rest[1:]
		if w.leads {
			r.line, a.nodes = append(r.line, w), a.nodes.Or(w.need.Nodes)
			continue
		}
		need := a.rest(w)
		hasTurn := w.isPromised() || need.Nodes != nil && (!a.full[w.queue] || need.Queue == "")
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
			r.head(w, need, hasQuota)
		}
		r.keepPlace(w, hasQuota, a)
	}

	// Those that only lack quota head a line from the next round on, if nobody else wants their nodes.
	for _, w := range r.heads {
		if need := a.rest(w); !w.leads && w.promise.At != timeline.Unknown && need.Nodes != nil {
			r.setPromised(w, true)
			a.nodes = a.nodes.Or(w.need.Nodes)
		}
	}
}

// head promises a waiter the earliest time that it can have on some nodes, unless it must wait for quota first.
func (r *round) head(w *waiter, need timeline.Request, hasQuota bool) {
	need.Nodes = need.Nodes.Without(r.earmarked)
	p := r.plan(w, need, timeline.Unknown)
	if !hasQuota && len(p.victims) == 0 {
		if keepsPromise := w.isPromised() && r.getsQuota(w, need); !keepsPromise {
			return
		}
	}
	r.setPromised(w, true)
	if w.borrows {
		r.stayBehind(w)
	}
	r.follow(w, need, p)
}

// stayBehind makes a borrower's promise later than those of the heads whose nodes it could use. So it does not overtake them once it would not borrow.
func (r *round) stayBehind(w *waiter) {
	for _, head := range r.heads {
		if !head.behind && head.need.Nodes.Shared(w.need.Nodes) > 0 && !head.Promised.Before(w.Promised) {
			r.edit(w.cluster).Promised = head.Promised.Add(time.Nanosecond)
		}
	}
}

// follow makes a waiter a head for the nodes of a plan.
func (r *round) follow(w *waiter, need timeline.Request, p plan) {
	w.leads, w.preempts = true, len(p.victims) > 0
	r.preempt(w, p)
	need.Nodes = need.Domains.Within(p.domain, need.Nodes)
	r.promise(w, need, p.at)
}

// keepPlace keeps those behind a waiter from getting ahead of it for good.
func (r *round) keepPlace(w *waiter, hasQuota bool, a *ahead) {
	if w.leads || hasQuota {
		a.nodes = a.nodes.Or(w.need.Nodes)
	}
	if !w.leads && (!hasQuota || w.borrows) {
		// Otherwise it would void others' promises once it came within its quota, or its guarantee.
		r.setPromised(w, false)
	}
	if w.need.Queue == "" {
		return
	}
	if isLimited := w.need.Limit < timeline.Unlimited; isLimited && !w.leads && !a.promised[w.queue] {
		r.promiseQuota(w)
	}
	a.promised[w.queue] = a.promised[w.queue] || w.promise != nil
	a.full[w.queue] = a.full[w.queue] || !hasQuota
}

// promiseQuota keeps a waiter's quota for when that is free, and the heads that it is behind have started.
func (r *round) promiseQuota(w *waiter) {
	at := r.timeline.QuotaAt(w.need)
	for _, head := range r.heads {
		if head.leads && head.promise.At != timeline.Unknown && head.need.Nodes.Shared(w.need.Nodes) > 0 {
			at = max(at, head.promise.At)
		}
	}
	need := w.need
	need.Nodes = need.Nodes.None()
	r.promise(w, need, at)
}

func (r *round) promise(w *waiter, need timeline.Request, at timeline.Time) {
	if w.promise == nil {
		r.heads = append(r.heads, w)
	}
	w.promise = &timeline.Promise{Request: need, At: at, Whole: len(w.Request.Tested) > 0} // A test takes a group.
	if w.leads && w.mayBorrow() && !w.borrows {
		// If those behind it used up the guarantee, even for a while, it would lose its place as a borrower.
		w.promise.Limit, w.promise.Firm = w.queue.guaranteed, true
	}
	r.timeline.Promise(w.promise)
}
