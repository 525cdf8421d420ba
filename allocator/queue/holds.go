package queue

// This file enters in the timeline what is held, and until when.

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
)

func (r *round) drawTimeline() {
	r.timeline, r.noticed, r.earmarked = timeline.New(len(r.Nodes)), r.setOf(nil), r.setOf(nil)
	for node, n := range r.Nodes {
		switch record := &n.Record; {
		case r.takeable.Has(node):
			r.timeline.Hold(node, timeline.Payer{}, timeline.Now)
		case !isHeld(record):
			// The pool is working on it, or it is on standby and in the midst of a step.
			r.timeline.Hold(node, timeline.Payer{}, r.due(record.Since.Add(r.Margin)))
		case r.ticketless.Has(node):
			r.timeline.Hold(node, r.rulesOf(record.Queue).payer(), r.leaves(node))
		}
	}
	for _, c := range r.clusters {
		r.enter(c)
	}
	for node := range r.withheld.All() {
		r.timeline.Move(node, timeline.Soon)
	}
}

// leaves returns when a held node is idle if it is on its way out, and has no pods to wait for.
func (s *snapshot) leaves(node int) timeline.Time {
	n := s.Nodes[node]
	if isStaying(&n.Record) || n.Record.State == allocator.Draining && n.Pods > 0 {
		return timeline.Unknown
	}
	return s.due(n.Record.Since.Add(s.Margin))
}

// enter holds a cluster's nodes and quota. That is the larger of its size and the nodes that it has, and then those of its grant.
func (r *round) enter(c *cluster) {
	end := r.end(c, c.duration())
	if c.Notice != nil && len(c.Notice.Nodes) == 0 {
		end = r.due(c.Notice.Until.Add(r.Margin))
	}

	// unfilled is the part of its size that it keeps no node for. That quota stays its own when a node goes.
	unfilled := c.size()
	var leaving []int
	for _, node := range c.held {
		switch n := r.Nodes[node]; {
		case c.Notice.Covers(n.Name):
			r.noticed.Add(node)
			r.timeline.Hold(node, c.queue.payer(), min(r.due(c.Notice.Until.Add(r.Margin)), r.leaves(node)))
			unfilled--
		case c.isGranted(n):
		case isStaying(&n.Record):
			r.timeline.Hold(node, c.queue.payer(), end)
			unfilled--
		default:
			leaving = append(leaving, node)
		}
	}
	if c.Request.Count == 0 {
		unfilled -= len(leaving) // It asks for no others, so their quota goes with them.
	}
	for i, node := range leaving {
		payer := c.queue.payer()
		if c.Request.Count > 0 && i < unfilled {
			payer.Queue = ""
		}
		r.timeline.Hold(node, payer, min(end, r.leaves(node)))
	}
	// One that keeps no node and asks for none is about to give up its size. To count on its end would put off a head, and let others pass that.
	unfilledUntil := end
	if c.Request.Count == 0 && !slices.ContainsFunc(c.held, func(node int) bool { return isStaying(&r.Nodes[node].Record) }) {
		unfilledUntil = timeline.Soon
	}
	r.keepVacant(c, c.queue.Name, unfilled, unfilledUntil)
	if c.Notice == nil {
		r.keepLostTypes(c, unfilledUntil)
	}
	r.timeline.Charge(c.queue.Name, c.withheld, timeline.Soon)

	if c.Request.Standby && c.Grant.Pending() {
		// Anybody may take them once the grant is claimed. That is soon, unless its manager has stopped.
		end = timeline.Soon
		if !r.Now.Before(c.Grant.At.Add(AcceptWithin)) {
			end = timeline.Unknown
		}
	}
	for _, node := range r.granted(c) {
		r.timeline.Hold(node, c.payer(), end)
	}
}

// vacancy is quota that a cluster keeps for a time without nodes. Unless it asks for any, it is about to give that up,
// as when it is being released. So a vacancy keeps others within the limit, but makes no borrowers of them.
type vacancy struct {
	account string
	count   int
	until   timeline.Time
}

// keepVacant charges an account for nodes that a cluster lacks.
func (r *round) keepVacant(c *cluster, account string, count int, until timeline.Time) {
	if count <= 0 {
		return
	}
	r.timeline.Charge(account, count, until)
	if c.Request.Count == 0 {
		r.vacancies = append(r.vacancies, vacancy{account, count, until})
	}
}

// granted returns the nodes of a cluster's pending grant, whether or not it has claimed them.
func (s *snapshot) granted(c *cluster) []int {
	if !c.Grant.Pending() {
		return nil
	}
	return slices.Collect(s.index.Named(c.Grant.Nodes...).All())
}

// isGranted reports whether a cluster's pending grant has a node.
func (c *cluster) isGranted(n Node) bool { return c.Grant.Pending() && c.Grant.Has(n.Name) }

// charged returns the queue whose quota a cluster's request needs, or "" if it needs none.
func (c *cluster) charged() string {
	if c.Request.Standby || c.Request.Replacement {
		return ""
	}
	return c.queue.Name
}

// Covers reports whether a notice, which may be nil, is for the node of that name.
func (n *Notice) Covers(node string) bool {
	if n == nil {
		return false
	}
	_, listed := slices.BinarySearch(n.Nodes, node)
	return listed || len(n.Nodes) == 0
}
