package queue

// This file lets a waiter that is behind a head pre-empt, on nodes that no promise counts on.
//
// Without that, a head with a long wait would suspend every other queue's guarantee and priorities. Once those nodes
// came free they would be the head's to take, so they are written in the waiter's ticket, and are no part of any other promise.

import (
	"github.com/paddock/paddock/allocator/queue/internal/choose"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
)

// preemptBehind tries that for the first waiter of each queue that is no head.
func (r *round) preemptBehind() {
	tried := map[*rules]bool{}
	for _, w := range r.line {
		if w.leads && !w.behind || tried[w.queue] {
			continue
		}
		tried[w.queue] = true
		if w.behind {
			continue
		}
		r.timeline.Withdraw(w.promise)
		w.behind = true
		if !r.earmark(w) && w.promise != nil {
			r.timeline.Promise(w.promise)
		}
	}
}

// earmark makes a waiter a head on the nodes of its victims, if it has any and needs them.
func (r *round) earmark(w *waiter) (leads bool) {
	// Waiting gets it the nodes that are promised to nobody ahead, and moves it up in line once such a head has started.
	need, byWaiting, before := w.need, w.need, timeline.Unknown
	for _, head := range r.heads {
		need.Nodes = need.Nodes.Without(head.promise.Nodes)
		if compareWaiters(head, w) < 0 && head.promise.Nodes.Shared(w.need.Nodes) > 0 {
			byWaiting.Nodes, before = byWaiting.Nodes.Without(head.promise.Nodes), min(before, head.promise.At)
		}
	}
	if need.Nodes.Count() < need.Count {
		return false
	}
	anyway, _ := r.timeline.Earliest(byWaiting)
	p, need := r.planAroundBookings(w, need, min(before, anyway))
	if need.Nodes == nil || len(p.victims) == 0 || r.fitsBeside(w, p.at) {
		return false
	}
	r.follow(w, need, p)
	if w.heir {
		r.setPromised(w, true)
		r.edit(w.cluster).Earmarked = r.names(w.promise.Nodes)
	}
	return true
}

// fitsBeside reports whether by a time a waiter can start on what the heads leave over.
func (r *round) fitsBeside(w *waiter, at timeline.Time) bool {
	beside := choose.Need{
		Least: w.need.Count, Most: w.need.Count, Nodes: r.timeline.FreeBy(at, w.need.Nodes), Domains: w.need.Domains,
		Segments: w.need.Segments, Caps: r.timeline.Caps(w.need, timeline.Stay{Until: w.endIfStarted(at)}),
	}
	return r.timeline.QuotaLack(w.need, at) == 0 && beside.Best() != nil
}

// keepEarmarks grants or promises each waiter the nodes that are earmarked for it, before any other is served.
func (r *round) keepEarmarks() {
	for _, w := range r.line {
		if len(w.Earmarked) == 0 {
			continue
		}
		usable := w.need.Nodes
		w.need.Nodes = usable.And(r.index.Named(w.Earmarked...)).Without(r.earmarked)
		if w.Promised.IsZero() || !r.keepEarmark(w) {
			r.setPromised(w, false)
		}
		w.need.Nodes = usable
	}
}

// keepEarmark returns false if the nodes will no longer do.
func (r *round) keepEarmark(w *waiter) (kept bool) {
	if r.grant(w, timeline.Stay{Until: w.until}, nil) {
		r.edit(w.cluster).Earmarked = nil
		return true
	}
	w.behind = true
	p, need := r.planAroundBookings(w, w.need, timeline.Unknown)
	if need.Nodes == nil || p.at == timeline.Unknown {
		w.behind = false
		return false
	}
	r.follow(w, need, p)
	r.earmarked = r.earmarked.Or(w.promise.Nodes)
	return true
}
