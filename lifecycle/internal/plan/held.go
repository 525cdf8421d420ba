package plan

// This file gives each node that a cluster holds its move, and takes the moves into the plan.

import (
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// planNodes makes each held node's move, and then adds what only a look at all of them can tell.
func (c *cluster) planNodes(p *ClusterPlan, a allocation, groups groupPlan) {
	stays := membership(a.staying, len(c.held))
	room, proven := c.room(a.staying), c.provenBefore()
	moves := make([]move, len(c.held))
	staying := make([]*move, 0, len(a.staying))
	for i, n := range c.held {
		r := role{stays: stays(n), groups: groups.orders[n]}
		switch {
		case c.TenantUnknown && (r.stays || c.mayTakeOver(n, a)):
			moves[i] = c.hold(n)
		default:
			r.stays = r.stays || c.mayTakeOver(n, a)
			r.proven = proven.has(i, n)
			moves[i] = c.next(n, r, room)
		}
		room.take(&moves[i])
		if stays(n) {
			staying = append(staying, &moves[i])
		}
	}
	p.Proven = c.provenBy(moves)
	c.clockStuck(staying)
	c.clockEmpty(staying)

	takenOver := map[string]bool{}
	for _, n := range a.claims {
		takenOver[n.Name] = n.Record.Standby
	}
	p.Nodes = make([]NodeState, 0, len(moves))
	for i := range moves {
		m := &moves[i]
		if m.record.Standby && takenOver[m.node.Name] {
			*m = newMove(&c.Setting, m.node) // The claim is its write.
			m.keepAllTasks()
		}
		c.stamp(m)
		if !stays(m.node) {
			c.noteLeaving(p, m)
		}
		c.add(p, m, stays(m.node), room.crowded)
	}
	for i := range c.seen.Strays {
		// A pull may hold the images of a standby node that another cluster has taken over. The pool can tell.
		if t := &c.seen.Strays[i]; removable(t) && (!isFinishedPull(t) || !c.Standby) {
			p.Writes = append(p.Writes, removal(t, room.crowded))
		}
	}
	for i := range c.Steps {
		if s := &c.Steps[i]; len(s.Images) > 0 {
			compareDigests(&p.Notes, s, staying)
		}
	}
	c.reportTaints(&p.Notes, staying)
	p.TenantTasks = room.existing
}

// mayTakeOver reports whether a node is still on standby for a cluster that has turned active, and may yet be needed.
func (c *cluster) mayTakeOver(n *Node, a allocation) bool {
	return c.Mode == Active && !c.Standby && n.Record.Standby && n.Record.Takeable() && a.short
}

// stamp notes in a claim's next record which spec wrote it, which stops every pass with an older one.
func (c *cluster) stamp(m *move) {
	if m.save != nil && m.record.Owner.UID != "" {
		m.record.Generation = c.Generation
	}
}

// membership returns a test for being one of some nodes, out of total.
func membership(some []*Node, total int) func(*Node) bool {
	if len(some) == total {
		return func(*Node) bool { return true }
	}
	set := make(map[*Node]bool, len(some))
	for _, n := range some {
		set[n] = true
	}
	return func(n *Node) bool { return set[n] }
}

// noteLeaving tells the plan why a node goes, where later passes or people need to know.
func (c *cluster) noteLeaving(p *ClusterPlan, m *move) {
	if failed := quarantineCause(m.record); failed != nil && c.Mode == Active && !c.Nodes.byName() {
		why := reason.CheckFailed
		if byAdministrator(*failed) {
			why = reason.ByAdministrator
		}
		m.report(step.Quarantine, why, failed.Check+": "+failed.Failure)
	}
	if m.save == nil {
		return
	}
	if m.record.State == allocator.Draining && m.node.Record.State != allocator.Draining && !m.record.StuckSince.IsZero() {
		p.Replaced = append(p.Replaced, m.node.Name)
	}
}

// add takes a held node's move into the plan.
func (c *cluster) add(p *ClusterPlan, m *move, stays bool, hurry bool) {
	before := len(p.Writes)
	p.Writes = m.appendWrites(p.Writes, hurry)
	for i := before; i < len(p.Writes); i++ {
		p.Writes[i].Agreed = c.noticeFor(m.node) != nil
	}
	p.sites.add(m, c.noticeFor(m.node) != nil)
	p.Lost = m.appendLost(p.Lost)
	p.merge(&m.Notes)
	p.Nodes = append(p.Nodes, NodeState{Node: m.node, At: m.at, Ready: m.ready, Stays: stays, Assigned: true})
}
