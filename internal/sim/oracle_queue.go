package sim

// This file judges tickets, quotas, pre-emption and estimates.

import (
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/lifecycle"
)

// ticketed reports whether something was true of a cluster's ticket at any moment from since on.
func (o *oracle) ticketed(since moment, owner types.UID, holds func(*queue.Ticket) bool) bool {
	return o.sim.options.queue && slices.ContainsFunc(o.history[since:], func(s *world.State) bool {
		t := s.Ticket(owner)
		return holds(&t)
	})
}

// sawEnd reports whether the pass can have seen its cluster as ended.
func (o *oracle) sawEnd(p *pass) bool {
	return o.ticketed(p.cached, p.key, func(t *queue.Ticket) bool { return t.Ended != "" })
}

// underNotice reports whether the pass can have seen a notice for the node. With over, only one that has run out counts.
func (o *oracle) underNotice(p *pass, node string, over bool) bool {
	owner := p.key
	if owner == pool {
		owner = o.history[p.fresh].Machine(node).Record.Owner.UID // An orphan's terms bind it too.
	}
	return o.ticketed(p.cached, owner, func(t *queue.Ticket) bool {
		return t.Notice.Covers(node) && (!over || !o.truth().Now.Before(t.Notice.Until))
	})
}

// agreedBefore reports whether a paused cluster's call only keeps its ticket, or what that says.
func (o *oracle) agreedBefore(p *pass, call world.Call) bool {
	hasNotice := o.ticketed(p.cached, p.key, func(t *queue.Ticket) bool { return t.Notice != nil })
	return call.Kind == world.Tickets || (call.Kind == world.Guards || call.Method == "ChangeSites") && hasNotice || call.Node != "" && o.underNotice(p, call.Node, false)
}

// asked reports whether any spec that a cluster has had matches.
func (c *cluster) asked(matches func(*lifecycle.Spec) bool) bool {
	return slices.ContainsFunc(c.specs, func(spec lifecycle.Spec) bool { return matches(&spec) })
}

// judgeTicket makes sure that a cluster gets no notice and no end but those that its specs have agreed to.
func (o *oracle) judgeTicket(p *pass, is *queue.Ticket) {
	c, was, now := o.sim.byUID(is.Owner.UID), o.truth().Ticket(is.Owner.UID), o.truth().Now
	o.reviewPromises(is)
	if was.Ended == queue.DurationOver && is.Ended != was.Ended {
		o.broken(unasked, p, "revived %s, whose duration was over", is.Owner)
	}
	if is.Ended == queue.DurationOver && was.Ended == "" && now.Before(o.firstClaim[c.Owner.UID].Add(o.shortestDuration(c))) {
		o.broken(unasked, p, "ended %s before its duration was over", is.Owner)
	}
	if is.Notice == nil || was.Notice != nil || is.Ended != "" {
		return
	}
	began := o.history[p.fresh].Now
	consented := c.asked(func(spec *lifecycle.Spec) bool {
		consent := spec.Preemptible
		return consent != nil && !now.Before(o.firstClaim[c.Owner.UID].Add(durationOf(consent.After, 0))) &&
			!is.Notice.Until.Before(began.Add(durationOf(consent.Notice, 30*time.Second)))
	})
	if !consented {
		o.broken(unasked, p, "gave %s a notice until %s that it never agreed to", is.Owner, is.Notice.Until)
	}
	o.notices++
	pair := [2]types.UID{is.Owner.UID, is.Notice.For}
	if o.preempted[pair]++; o.preempted[pair] > len(o.truth().Machines) {
		o.broken(noLoop, p, "was pre-empted for %s %d times with no change from outside", is.Notice.For, o.preempted[pair])
	}
}

// shortestDuration returns the least that any spec of the cluster, or any queue, has given.
func (o *oracle) shortestDuration(c *cluster) time.Duration {
	shortest := 100 * 24 * time.Hour
	for i := range c.specs {
		shortest = min(shortest, durationOf(c.specs[i].Duration, shortest))
	}
	for _, s := range o.history {
		for _, l := range s.Queues {
			if l.MaxDuration > 0 {
				shortest = min(shortest, l.MaxDuration)
			}
		}
	}
	return shortest
}

// countsAgainstQuota reports whether a record is a claim for a tenant's use.
func countsAgainstQuota(r *allocator.Record) bool {
	return r.Owner.UID != "" && !r.Standby && !r.Partner
}

// allowance returns the most that the queue of a new claim can have been seen to allow.
func (o *oracle) allowance(p *pass, r *allocator.Record) (most int) {
	borrows := o.sim.byUID(p.key).asked(func(spec *lifecycle.Spec) bool { return spec.Preemptible != nil })
	for _, s := range o.history[p.cached:] {
		i := slices.IndexFunc(s.Queues, func(l queue.Limits) bool { return l.Name == r.Queue })
		switch {
		case i < 0 && r.Queue == "":
			return math.MaxInt
		case i < 0:
		case s.Queues[i].Guaranteed != nil && !borrows:
			most = max(most, int(*s.Queues[i].Guaranteed))
		case s.Queues[i].Max != nil:
			most = max(most, int(*s.Queues[i].Max))
		default:
			return math.MaxInt
		}
	}
	return most
}

// judgeRest is for a world at rest. No queue then holds more than the claims in it were allowed, and no end is overdue.
func (o *oracle) judgeRest() {
	truth := o.truth()
	held, allowed := map[string]int{}, map[string]int{}
	for _, m := range truth.Machines {
		r := &m.Record
		c := o.sim.byUID(r.Owner.UID)
		if !countsAgainstQuota(r) || c.gone {
			continue
		}
		if t := truth.Ticket(r.Owner.UID); r.State == allocator.Open && m.Node.UID != "" && !t.End().IsZero() && t.End().Before(truth.Now) {
			o.broken(takeEffect, c.Owner, "still has %s open after its duration", m.Name)
		}
		// A claim that is closed and has never opened may yet be given up, unless nothing is left to do.
		if claim := o.claimOn(m); claim.opened && r.Queue != "" {
			held[r.Queue]++
			allowed[r.Queue] = max(allowed[r.Queue], claim.allowance)
		}
	}
	for name, count := range held {
		if count > allowed[name] && !o.stripped {
			o.sim.failf("%s: queue %s holds %d nodes, where %d were allowed", withinQuota, name, count, allowed[name])
		}
	}
}

// estimateSlack allows for the back-off after a fault, and for a status that is cut to seconds.
const estimateSlack = 10 * time.Second

// notePromise takes the estimate of the cluster at the head of the line as a promise, if nothing in the world can break it.
func (o *oracle) notePromise(p *pass, status *lifecycle.Status) {
	q, t := status.Queue, o.truth().Ticket(p.key)
	isHead := q != nil && q.Position == 1 && t.Terms.Queue != "" && t.Started.IsZero()
	if _, has := o.promised[p.key]; isHead && !has && !o.disturbed && q.EstimatedStart != nil {
		o.promised[p.key] = q.EstimatedStart.Time
		// One that is only held back by its quota may come first again.
		for _, other := range o.truth().Tickets {
			o.reviewPromises(&other)
		}
	}
}

// reviewPromises voids those to clusters that a ticket may rightly go ahead of.
func (o *oracle) reviewPromises(t *queue.Ticket) {
	for owner := range o.promised {
		head := o.truth().Ticket(owner)
		borrows := head.Terms.Preemptible
		older := t.Arrived.Before(head.Arrived) || t.Arrived.Equal(head.Arrived) && t.Owner.String() < head.Owner.String()
		outranks := t.Request.Replacement || t.Terms.Priority > head.Terms.Priority || borrows || older
		if owner == t.Owner.UID && t.Request.Count != head.Request.Count || owner != t.Owner.UID && t.Request.Count > 0 && outranks {
			delete(o.promised, owner)
		}
	}
}

// judgePromises follows the clock.
func (o *oracle) judgePromises() {
	for owner, by := range o.promised {
		if c := o.sim.byUID(owner); o.disturbed || c.Deleting || c.gone {
			delete(o.promised, owner)
		} else if o.truth().Now.After(by.Add(estimateSlack)) {
			o.broken(onTime, c.Owner, "was to start by %s", by)
		}
	}
}
