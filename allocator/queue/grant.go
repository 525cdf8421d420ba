package queue

// This file gives out nodes and time, where that delays no promise.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/paddock/paddock/allocator/queue/internal/choose"
	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
)

// lookAhead is for how many later waiters a grant tries to leave the nodes that they need.
const lookAhead = 8

// grant gives a waiter nodes for a stay, if it can have them now.
func (r *round) grant(w *waiter, stay timeline.Stay, later []*waiter) (granted bool) {
	if w.takenBack || r.timeline.CountFree(w.need.Nodes) < w.need.Count {
		return false
	}
	most := min(w.need.Count+w.Request.Extra, r.timeline.Room(w.need, stay))
	if r.Admissions != nil {
		most = min(most, r.Admissions[w.Owner.UID].Nodes)
	}
	if most < w.need.Count {
		return false
	}
	free := r.timeline.FreeBy(timeline.Now, w.need.Nodes).Without(r.barred(w.cluster, stay.Until))
	need := choose.Need{Least: w.need.Count, Most: most, Nodes: r.claimable(w.cluster, free), Domains: w.need.Domains, Caps: r.timeline.Caps(w.need, stay)}
	if !need.Possible() {
		return false
	}
	var wanted []nodeset.Set
	for _, head := range r.heads {
		wanted = append(wanted, head.promise.Nodes)
	}
	for _, other := range later[:min(len(later), lookAhead)] {
		wanted = append(wanted, other.need.Nodes)
	}
	nodes := r.best(w.cluster, need, wanted)
	if nodes != nil {
		r.offer(w, nodes, stay)
	}
	return nodes != nil
}

// offer stores a grant.
func (r *round) offer(w *waiter, nodes []int, stay timeline.Stay) {
	grant := &Grant{State: Offered, At: r.Now, Nodes: r.names(r.setOf(nodes)), Passing: len(stay.Passes) > 0}
	if w.Terms.Duration.Duration == 0 && !w.Request.Standby {
		grant.Duration.Duration = w.duration()
	}
	if limit := w.need.Limit; w.need.Queue != "" && limit < timeline.Unlimited {
		grant.Limit = &limit
	}
	grant.TypeLimits, grant.Types = w.grantedTypeLimits(r.setOf(nodes)), r.typesWith(w.cluster, r.setOf(nodes))
	r.edit(w.cluster).Grant = grant
	r.timeline.Take(nodes, w.payer(), stay)
}

// backfill starts the waiters that delay no promise, the shortest first.
func (r *round) backfill() {
	behind := slices.DeleteFunc(slices.Clone(r.line), func(w *waiter) bool { return w.leads })
	r.displaced = slices.DeleteFunc(slices.Clone(behind), func(w *waiter) bool { return !w.isPromised() })
	slices.SortStableFunc(behind, func(a, b *waiter) int { return cmp.Compare(a.until, b.until) })
	for i, w := range behind {
		r.aheadOfPromise(w, func() bool { return r.fill(w, behind[i+1:]) })
	}
	for _, w := range r.line {
		if w.waits() && !w.borrows && w.mayBorrowTypes() && !w.preempts && !w.heir && !w.awaitsBookings {
			r.aheadOfPromise(w, func() bool { return r.borrowTypes(w) })
		}
	}
	r.line = slices.DeleteFunc(r.line, func(w *waiter) bool { return !w.waits() })
}

// aheadOfPromise tries for a grant, for which a waiter may use what is promised to itself.
func (r *round) aheadOfPromise(w *waiter, grant func() bool) {
	r.timeline.Withdraw(w.promise)
	if granted := grant(); !granted && w.promise != nil {
		r.timeline.Promise(w.promise)
	}
}

// fill grants a waiter nodes that it would have left in time or that are to spare, or else those that can be taken back from it in time.
func (r *round) fill(w *waiter, later []*waiter) (granted bool) {
	stay := timeline.Stay{Until: w.until}
	if r.grant(w, stay, later) {
		return true
	}
	stay.Passes = r.passable(w)
	return len(stay.Passes) > 0 && r.grant(w, stay, later)
}

// extend answers the holders that ask for more time.
func (r *round) extend() {
	for _, c := range r.clusters {
		if c.Extension == nil || c.Ended != "" {
			continue
		}
		q := c.queue
		asked := cmp.Or(c.Extension.Duration, q.MaxDuration)
		isLonger := asked == 0 || asked > c.Terms.Duration.Duration
		switch {
		case q.missing:
			r.denials[c.Owner.UID] = fmt.Sprintf("there is no queue %q", q.Name)
		case q.Fault != "":
			r.denials[c.Owner.UID] = fmt.Sprintf("queue %q is not valid: %s", q.Name, q.Fault)
		case q.MaxDuration > 0 && asked > q.MaxDuration:
			r.denials[c.Owner.UID] = fmt.Sprintf("%s is above the limit of queue %q, which is %s", asked, q.Name, q.MaxDuration)
		case isLonger && r.barred(c, r.end(c, asked)).Shared(r.setOf(r.keeps(c))) > 0:
			r.denials[c.Owner.UID] = r.blameBooking(c, r.setOf(r.keeps(c)), r.end(c, asked))
		case isLonger && !r.timeline.Prolong(r.keeps(c), q.payer(), r.end(c, asked)):
			r.denials[c.Owner.UID] = "a cluster that is waiting has been promised its nodes"
		default:
			t := r.edit(c)
			t.AskedDuration, t.Extension = *t.Extension, nil
			if isLonger {
				t.Terms.Duration.Duration = asked
			}
		}
	}
}

// giveSpares fills standby clusters from the idle nodes that no waiter could use. Those that get none join the others that are aside.
func (r *round) giveSpares(standby []*waiter) {
	r.spare = r.timeline.FreeBy(timeline.Now, r.idle)
	for _, w := range r.line {
		if w.leads || r.timeline.QuotaAt(w.need) == timeline.Now {
			r.spare = r.spare.Without(w.need.Nodes)
		}
	}
	for _, w := range standby {
		need := choose.Need{Most: w.need.Count, Nodes: r.claimable(w.cluster, r.spare.And(w.open)), Domains: w.need.Domains}
		need.Least = min(slices.Max(need.Domains.Counts(need.Nodes)), need.Most)
		if w.Request.Segment != nil {
			need.Least = min(need.Least, 1) // It takes as many whole groups as there are.
		}
		var nodes []int
		if need.Least > 0 && !w.takenBack {
			nodes = r.best(w.cluster, need, nil)
		}
		if nodes == nil {
			r.aside = append(r.aside, w)
			continue
		}
		r.offer(w, nodes, timeline.Stay{Until: timeline.Soon})
		r.spare = r.spare.Without(r.setOf(nodes))
	}
}
