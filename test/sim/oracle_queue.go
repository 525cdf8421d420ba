package sim

// This file judges tickets, quotas, pre-emption and estimates.

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

// ticketed reports whether something was true of a cluster's ticket at any moment from since on.
func (o *oracle) ticketed(since moment, owner types.UID, holds func(*queue.Ticket) bool) bool {
	return slices.ContainsFunc(o.history[since:], func(s *world.State) bool {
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

// isBlanked reports whether a write empties the ticket of a released cluster that has held no node, which is as good as removing it.
func (o *oracle) isBlanked(p *pass, t *queue.Ticket) bool {
	isBlank := reflect.DeepEqual(*t, queue.Ticket{Owner: t.Owner, Version: t.Version, Generation: t.Generation})
	return isBlank && p.cluster != nil && p.cluster.Spec.DesiredState == lifecycle.Released && !o.heldThroughout(p.fresh, p.key)
}

// judgeTicket makes sure that a cluster gets no notice and no end but those that its specs have agreed to.
func (o *oracle) judgeTicket(p *pass, is *queue.Ticket) {
	c, was, now := o.sim.byUID(is.Owner.UID), o.truth().Ticket(is.Owner.UID), o.truth().Now
	o.reviewPromises(is)
	o.judgeGrant(p, &was, is)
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
	if is.Notice.For == "" {
		o.judgeClearing(p, is)
	}
	o.notices++
	pair := [2]types.UID{is.Owner.UID, is.Notice.For}
	if o.preempted[pair]++; o.preempted[pair] > len(o.truth().Machines) {
		o.broken(noLoop, p, "pre-empted %s for %s %d times with no change from outside", is.Owner, is.Notice.For, o.preempted[pair])
	}
}

// judgeGrant follows a grant from the offer on.
func (o *oracle) judgeGrant(p *pass, was, is *queue.Ticket) {
	owner := is.Owner.UID
	switch g := is.Grant; {
	case g.Is(queue.Offered) && !was.Grant.Is(queue.Offered):
		o.judgeTypes(p, is)
		o.judgeReserved(p, is)
		if !is.Request.Replacement {
			o.allowed[owner] = o.allowance(p, is)
		}
		for _, node := range g.Nodes {
			pod, occupied := o.always(p.cached, node, func(pod isolation.Pod) bool {
				isOwn := pod.Namespace == is.Namespace && pod.Cluster != ""
				return !isOwn && !pod.Exempt && !pod.Static && !pod.DaemonSet && !pod.Helper
			})
			if occupied && o.sim.options.foreign == isolation.Wait {
				o.broken(usableFree, p, "granted %s, which has the pod %s", node, pod.Name)
			}
		}
	case g.Is(queue.Accepted) && !is.Request.Standby:
		o.firstClaim[owner] = cmp.Or(o.firstClaim[owner], g.At)
	case g.Is(queue.Claimed) && !was.Grant.Is(queue.Claimed) && p.cluster != nil:
		held := holds(o.truth(), owner)
		if fit := fitFor(&p.cluster.Spec, held); min(len(fit), is.Size) >= wanted(&p.cluster.Spec) {
			for _, m := range fit {
				o.claimOn(m).complete = true
			}
		}
	case g == nil && was.Grant.Is(queue.Claimed) && is.Size < was.Size:
		o.judgeTakeBack(p, was)
	}
}

// judgeTakeBack allows a complete grant to be taken back only if two schedulers can have passed its quota.
func (o *oracle) judgeTakeBack(p *pass, was *queue.Ticket) {
	if !o.twins && !o.sim.options.noLease && !o.stripped {
		o.broken(keeps, p, "took back the complete grant of %s", was.Owner)
	}
	for _, m := range holds(o.truth(), was.Owner.UID) {
		o.claimOn(m).complete = false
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
	return r.Owner.UID != "" && !r.Standby
}

// queueOf returns the name of a ticket's queue.
func queueOf(t *queue.Ticket) string { return cmp.Or(t.Terms.Queue, queue.Default) }

// allowance returns the most that the queue of a new grant can have been seen to allow.
func (o *oracle) allowance(p *pass, t *queue.Ticket) (most int) {
	borrows := t.Terms.Preemptible
	for _, s := range o.history[p.cached:] {
		i := slices.IndexFunc(s.Queues, func(l queue.Limits) bool { return l.Name == queueOf(t) })
		switch {
		case i < 0 && queueOf(t) == queue.Default:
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
		if o.keepsPartOfAGrant(c, m) {
			o.broken(granted, c.Owner, "keeps %s of a grant that has been taken back", m.Name)
		}
		// A claim that is closed and has never opened may yet be given up, unless nothing is left to do.
		if claim := o.claimOn(m); claim.opened && !isLost(r) {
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

// keepsPartOfAGrant reports whether a cluster that is free to act waits, has been granted nothing, and yet keeps an empty node.
func (o *oracle) keepsPartOfAGrant(c *cluster, m *world.Machine) bool {
	t, state := o.truth().Ticket(c.Owner.UID), m.Record.State
	acts := !c.Spec.Paused && !refused(&c.Spec) && !o.twins && !o.stripped
	waits := t.Request.Count > 0 && t.Grant == nil && t.Size == 0
	return acts && waits && len(m.Pods) == 0 && (state == allocator.Preparing || state == allocator.Open)
}

// isLost reports whether a node is one that its replacement is not counted with.
func isLost(r *allocator.Record) bool {
	return !r.StuckSince.IsZero() || slices.ContainsFunc(r.Checks, func(c allocator.CheckResult) bool { return c.Reaction.Quarantine })
}

// estimateSlack allows for the back-off after a fault, and for a status that is cut to seconds.
const estimateSlack = 10 * time.Second

// notePromise takes the estimate of the cluster at the head of the line as a promise, if nothing in the world can break it.
func (o *oracle) notePromise(p *pass, status *lifecycle.Status) {
	q, t := status.Queue, o.truth().Ticket(p.key)
	isHead := q != nil && q.Position == 1 && !t.Promised.IsZero() && t.Started.IsZero()
	if _, has := o.promised[p.key]; isHead && !has && !o.disturbed && q.EstimatedStart != nil {
		o.promised[p.key] = q.EstimatedStart.Time
		for _, other := range o.truth().Tickets {
			o.reviewPromises(&other)
		}
	}
}

// reviewPromises voids those to clusters that a ticket may rightly go ahead of.
func (o *oracle) reviewPromises(t *queue.Ticket) {
	for owner := range o.promised {
		if head := o.truth().Ticket(owner); o.voids(t, &head) {
			delete(o.promised, owner)
		}
	}
}

// voids has the conditions that docs/waiting.md puts on a promise.
func (o *oracle) voids(t, head *queue.Ticket) bool {
	switch {
	case t.Owner.UID == head.Owner.UID:
		return t.Request.Count != head.Request.Count // A promise is for one size.
	case t.Request.Count == 0:
		return false
	}
	return t.Request.Replacement || t.Terms.Priority > head.Terms.Priority || (o.wouldBorrow(head) || o.mayBorrowAType(head)) && !o.surelyBorrows(t)
}

// wouldBorrow reports whether a request would take its queue past its guarantee.
func (o *oracle) wouldBorrow(t *queue.Ticket) bool {
	truth := o.truth()
	i := slices.IndexFunc(truth.Queues, func(l queue.Limits) bool { return l.Name == queueOf(t) })
	if i < 0 {
		return len(truth.Queues) > 0
	}
	guaranteed := truth.Queues[i].Guaranteed
	return t.Terms.Preemptible && guaranteed != nil && used(truth, queueOf(t))+t.Request.Count > int(*guaranteed)
}

// surelyBorrows reports whether a request would borrow even if its queue held nothing else.
func (o *oracle) surelyBorrows(t *queue.Ticket) bool {
	queues := o.truth().Queues
	i := slices.IndexFunc(queues, func(l queue.Limits) bool { return l.Name == queueOf(t) })
	if i < 0 {
		return len(queues) > 0
	}
	l := queues[i]
	lends := l.Guaranteed != nil && (l.Max == nil || *l.Guaranteed < *l.Max)
	return lends && t.Terms.Preemptible && t.Request.Count > int(*l.Guaranteed)
}

// used counts the nodes that a queue's clusters hold, have been granted, or have lost and may replace.
func used(truth *world.State, name string) (nodes int) {
	for i := range truth.Tickets {
		t := &truth.Tickets[i]
		if queueOf(t) != name {
			continue
		}
		held := slices.DeleteFunc(holds(truth, t.Owner.UID), func(m *world.Machine) bool { return m.Record.Standby })
		size := t.Size
		if t.Grant.Pending() && !t.Request.Standby && !t.Request.Replacement {
			size += len(t.Grant.Nodes)
		}
		nodes += max(len(held), size)
	}
	return nodes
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
