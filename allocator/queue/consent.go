package queue

// This file says who gives way to whom.
//
// A preemptible holder gives way to a head only if it would be behind that head once it waits
// again. So no victim wins its nodes back, and pre-emption cannot loop.

import (
	"cmp"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
	"github.com/paddock/paddock/internal/compare"
)

// claimTime is allowed for a grant to be claimed, before which it gets no notice. Without
// it, one cluster after another could pass a head at the last moment, and each delay it a little.
const claimTime = 2 * time.Second

// candidate is a holder that gives way to a head.
type candidate struct {
	*cluster
	// nodes are those that it can lose, and at is how soon they could be idle.
	nodes []int
	at    timeline.Time
	start time.Time
	// borrower says that it gives way only for as long as its queue is beyond the guarantee, and only with the nodes that this is for.
	borrower  bool
	guarantee timeline.Quota
}

// candidates returns the holders that give way to a head, and have nodes or quota that it
// needs: the lowest priority first, and then the one that has run least.
func (r *round) candidates(head *waiter, need timeline.Request) (all []*candidate) {
	if r.Admissions != nil {
		return nil
	}
	for _, c := range r.clusters {
		if !c.Terms.Preemptible || c.Notice != nil || r.isOver(c) || c == head.cluster {
			continue
		}
		if len(c.held) == 0 && !c.Grant.Pending() {
			continue
		}
		guarantee, borrows := r.borrowedQuota(c, need.Nodes)
		outranked := c.queue == head.queue && c.Terms.Priority < head.priority
		passed := !head.behind && r.hasPassed(c, head)
		reclaimed := c.queue != head.queue && !head.borrows

		always := outranked || passed && head.staysAheadOf(c, false)
		asBorrower := reclaimed || passed && head.staysAheadOf(c, true)
		if givesWay := always || asBorrower && borrows; !givesWay {
			continue
		}
		if always {
			guarantee.Account, guarantee.Nodes = c.queue.Name, r.index.All()
		}
		if nodes := r.keeps(c); c.queue.Name == need.Queue || slices.ContainsFunc(nodes, need.Nodes.Has) {
			all = append(all, &candidate{cluster: c, nodes: nodes, at: r.takeableAt(c), borrower: !always, guarantee: guarantee, start: r.start(c)})
		}
	}
	slices.SortFunc(all, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(a.Terms.Priority, b.Terms.Priority), b.start.Compare(a.start), cmp.Compare(a.Owner.UID, b.Owner.UID))
	})
	return all
}

// isOver reports whether a cluster's duration has passed, even if it has yet to note that. A notice would only put its end off.
func (s *snapshot) isOver(c *cluster) bool {
	return c.Ended == DurationOver || !c.End().IsZero() && !c.End().After(s.Now)
}

// staysAheadOf reports whether a head would be ahead of a cluster in the line.
func (w *waiter) staysAheadOf(c *cluster, borrows bool) bool {
	switch {
	case w.Request.Replacement:
		return true
	case w.borrows != borrows:
		return borrows
	}
	return c.Terms.Priority <= w.priority
}

// hasPassed reports whether a holder got nodes while a head was waiting, on condition that it gives them back.
func (s *snapshot) hasPassed(c *cluster, head *waiter) bool {
	if c.Grant.Pending() && c.Grant.Passing && !c.Grant.At.Before(head.Arrived) {
		return true
	}
	return slices.ContainsFunc(c.held, func(node int) bool {
		r := &s.Nodes[node].Record
		return r.Passing && !r.Claimed.Before(head.Arrived)
	})
}

// passable returns the promises whose heads could take nodes back from a waiter in time.
func (r *round) passable(w *waiter) (promises []*timeline.Promise) {
	if !w.Terms.Preemptible || r.Admissions != nil {
		return nil
	}
	// Whether it borrows by then depends on the others of its queue, unless it does so all by itself.
	surelyBorrows := w.Size+w.need.Count > w.queue.guaranteed
	back := max(r.safeFor(w.cluster), claimTime) + r.lead(w.cluster)
	// A former head has no promise to pass. If it leads again it takes the nodes back at once, and the two could go on so for ever.
	for _, other := range r.displaced {
		if other != w && other.waits() && other.need.Nodes.Shared(w.need.Nodes) > 0 && other.staysAheadOf(w.cluster, surelyBorrows) {
			return nil
		}
	}
	for _, head := range r.heads {
		inTime := back <= head.promise.At
		givesWay := head.staysAheadOf(w.cluster, surelyBorrows)
		// What is being freed for a head is lent to nobody, or a victim could start again only to be ended again.
		if head != w && inTime && givesWay && !head.heir && !head.behind {
			promises = append(promises, head.promise)
		}
	}
	return promises
}

// takeableAt returns how soon pre-emption could make a cluster's nodes idle.
func (s *snapshot) takeableAt(c *cluster) timeline.Time {
	return max(s.safeFor(c)+s.lead(c), timeline.Soon)
}

// safeFor returns how long it is until a cluster may be given notice.
func (s *snapshot) safeFor(c *cluster) timeline.Time {
	return max(s.start(c).Add(c.Terms.After.Duration).Sub(s.Now), 0)
}

// keeps returns the nodes that a cluster has or is granted, and may keep until its end.
func (r *round) keeps(c *cluster) (nodes []int) {
	nodes = make([]int, 0, len(c.held))
	if !c.Request.Standby {
		nodes = append(nodes, r.granted(c)...)
	}
	for _, node := range c.held {
		record := &r.Nodes[node].Record
		mayStay := isStaying(record) || record.State == allocator.Draining
		if mayStay && !c.isGranted(r.Nodes[node]) {
			nodes = append(nodes, node)
		}
	}
	return slices.DeleteFunc(nodes, r.noticed.Has)
}

// isLeaving reports whether a node is held, and on its way out.
func (s *snapshot) isLeaving(node int) bool {
	r := &s.Nodes[node].Record
	return isHeld(r) && !isStaying(r)
}

// sortByLoss puts first the nodes that their holder would miss least: those that are leaving, the emptiest, and the newest.
func (s *snapshot) sortByLoss(nodes []int) {
	slices.SortFunc(nodes, func(i, j int) int {
		a, b := s.Nodes[i], s.Nodes[j]
		return cmp.Or(compare.TrueFirst(s.isLeaving(i), s.isLeaving(j)), cmp.Compare(a.Pods, b.Pods), b.Record.Claimed.Compare(a.Record.Claimed), cmp.Compare(i, j))
	})
}

// canSpare returns how many of the first of some nodes a cluster can lose and go on, if it has all. It needs none that are leaving.
func (s *snapshot) canSpare(c *cluster, some, all []int) int {
	surplus := 0
	if c.Terms.MinNodes > 0 {
		surplus = -c.Terms.MinNodes
		for _, node := range all {
			if !s.isLeaving(node) {
				surplus++
			}
		}
	}
	for i, node := range some {
		if s.isLeaving(node) {
			continue
		}
		if surplus--; surplus < 0 {
			return i
		}
	}
	return len(some)
}
