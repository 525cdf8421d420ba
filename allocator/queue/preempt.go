package queue

// This file says who may be pre-empted, and when.
//
// A holder consents if it is preemptible and either has a lower priority in the waiter's
// queue, or borrows while the waiter would not, or went ahead of the waiter on that condition.
// A waiter that would borrow takes nothing back from a queue that could reclaim it. So
// none of these holds in reverse once the waiter has started, and pre-emption cannot loop.

import (
	"cmp"
	"slices"
)

// victim is a holder, and the nodes that it is to give up.
type victim struct {
	*holder
	nodes []int
	whole bool
}

// preemptible returns the holders that could be given notice, the first to go first.
func (b *board) preemptible() (holders []*holder) {
	for _, h := range b.holders {
		if t := h.ticket; t != nil && t.Terms.Preemptible && t.Notice == nil && t.Ended == "" {
			holders = append(holders, h)
		}
	}
	slices.SortFunc(holders, func(a, b *holder) int {
		return cmp.Or(cmp.Compare(a.ticket.Terms.Priority, b.ticket.Terms.Priority), b.started.Compare(a.started), cmp.Compare(a.ticket.Owner.UID, b.ticket.Owner.UID))
	})
	return holders
}

// takeableIn is how soon pre-emption could free a holder's nodes.
func (b *board) takeableIn(h *holder) wait {
	terms := &h.ticket.Terms
	return later(h.started.Add(terms.After.Duration), b.Now).Sub(b.Now) + b.lead(terms)
}

// mustFree returns how many nodes of its own queue a waiter has yet to pre-empt to be within its quota.
func (d *decider) mustFree(w *waiter) int {
	over := d.overQuota(w)
	switch {
	case over <= 0:
		return over
	case w.earmarked:
		return over - d.going[w.limits.Name]
	}
	return over - d.yielded(w)
}

// yielded counts the nodes of its own queue that a waiter could have pre-empted, and that are already under notice.
// So it keeps its reservation when a victim ends by itself.
func (d *decider) yielded(w *waiter) (nodes int) {
	for _, priority := range d.yielding[w.limits.Name] {
		if priority < w.Terms.Priority {
			nodes++
		}
	}
	return nodes
}

// canMakeRoom reports whether a waiter that is over its quota, and cannot borrow, outranks the holders of enough of it.
func (d *decider) canMakeRoom(w *waiter) bool {
	if w.limits == nil || w.withinGuarantee || w.limit() > w.limits.guaranteed() {
		return false
	}
	outranked := d.yielded(w)
	for _, h := range d.victims {
		terms := &h.ticket.Terms
		if terms.Priority >= w.Terms.Priority {
			break // The victims are in order of priority.
		}
		if terms.Queue == w.limits.Name {
			outranked += len(h.staying) + len(h.draining)
		}
	}
	return d.used[w.limits.Name]-outranked+w.need <= w.limit()
}

// borrowed returns by how many nodes a queue is above its guarantee, not counting those under notice.
func (d *decider) borrowed(queue string) int {
	l := d.limits[queue]
	if l == nil {
		return 0
	}
	return max(d.held[queue]-d.going[queue], l.guaranteed()) - l.guaranteed()
}

// borrowedAfter returns how many nodes a queue still borrows once the durations that end within a wait are over.
func (d *decider) borrowedAfter(queue string, in wait) int {
	borrowed := d.borrowed(queue)
	for _, end := range d.endsIn[queue] {
		if end <= in {
			borrowed--
		}
	}
	return max(borrowed, 0)
}

// candidate is a holder that consents to a waiter.
type candidate struct {
	*holder
	queue string
	// takeable are its nodes, those that the waiter could use first. There are useful of these.
	takeable []int
	useful   int
	// borrower says that it consents only for as long as its queue borrows.
	borrower bool
}

func (d *decider) candidates(w *waiter, head bool) (all []candidate) {
	for _, h := range d.victims {
		c := candidate{holder: h, queue: h.ticket.Terms.Queue, takeable: h.staying}
		if len(h.draining) > 0 {
			c.takeable = slices.Concat(h.draining, h.staying)
		}
		priority := h.ticket.Terms.Priority
		outranked := c.queue == w.limits.Name && priority < w.Terms.Priority
		sheltered := w.yieldsTo(c.queue) && d.borrowed(c.queue) == 0
		passed := head && !sheltered && (w.Request.Replacement || priority <= w.Terms.Priority) && slices.ContainsFunc(c.takeable, func(i int) bool {
			r := &d.nodes[i].Record
			return r.Passing && !r.Claimed.Before(w.Arrived)
		})
		c.borrower = !outranked && !passed
		reclaims := c.queue != w.limits.Name && w.withinGuarantee && d.borrowed(c.queue) > 0
		if h.ticket.Owner.UID == w.Owner.UID || len(c.takeable) == 0 || c.borrower && !reclaims {
			continue
		}
		all = append(all, c)
	}
	return all
}

// inTheWay returns the candidates that hold nodes of a domain, or quota that the waiter needs.
func (d *decider) inTheWay(w *waiter, domain set, all []candidate) (some []candidate) {
	needsQuota := d.mustFree(w) > 0
	for _, c := range all {
		switch {
		case slices.ContainsFunc(c.takeable, domain.has):
			c.takeable = slices.Clone(c.takeable)
			slices.SortStableFunc(c.takeable, func(a, b int) int { return first(domain.has(a), domain.has(b)) })
			some = append(some, c)
		case needsQuota && c.queue == w.limits.Name:
			some = append(some, c)
		}
	}
	return some
}

// preempt returns how soon a waiter could start by pre-empting, and whom. It returns
// nobody unless the whole request would then fit, by latest and sooner than it would anyway.
func (d *decider) preempt(w *waiter, domain set, all []candidate, anyway, latest wait) (wait, []victim) {
	candidates := d.inTheWay(w, domain, all)
	if len(candidates) == 0 {
		return unknown, nil
	}
	soonest := slices.Clone(d.freeIn)
	var times []wait
	for _, c := range candidates {
		in := d.takeableIn(c.holder)
		times = append(times, in)
		for _, i := range c.takeable {
			soonest[i] = min(soonest[i], in)
		}
	}
	for i := range domain.all() {
		times = append(times, d.freeIn[i]) // A node that comes free may make do with victims that were too few before.
	}
	// No victims can do better than the first of these times. The others allow for what limits each.
	least := nth(soonest, domain, w.need)
	times = append(slices.DeleteFunc(times, func(in wait) bool { return in < least }), least)
	slices.Sort(times)
	for _, in := range slices.Compact(times) {
		if in >= anyway || in > latest {
			break
		}
		if victims := d.victimsBy(w, domain, candidates, in); victims != nil {
			return in, victims
		}
	}
	return unknown, nil
}

// giveNotice tells a reservation's victims, no sooner than is needed to keep it.
func (d *decider) giveNotice(w *waiter, r *reservation) {
	if len(r.victims) == 0 {
		return
	}
	soon := d.free.or(d.leaving)
	if d.mustFree(w) <= 0 && slices.ContainsFunc(w.domains, func(domain set) bool { return domain.shared(soon) >= w.need }) {
		d.decideAgainIn(leavingFor)
		return
	}
	var lead wait
	for _, v := range r.victims {
		lead = max(lead, d.lead(&v.ticket.Terms))
	}
	for _, v := range r.victims {
		terms := &v.ticket.Terms
		d.victims = slices.DeleteFunc(d.victims, func(h *holder) bool { return h == v.holder })
		d.going[terms.Queue] += len(v.nodes)
		if due := max(r.in-lead, d.takeableIn(v.holder)-d.lead(terms)); due > 0 {
			d.decideAgainIn(due)
			continue
		}
		notice := &Notice{Until: d.Now.Add(terms.Notice.Duration), For: w.Owner.UID}
		if !v.whole {
			notice.Nodes = slices.Sorted(slices.Values(d.names(v.nodes)))
		}
		d.decision.Verdicts[v.ticket.Owner.UID] = Verdict{Terms: *terms, Notice: notice}
	}
}
