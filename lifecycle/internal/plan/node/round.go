package node

// This file gives each node that a cluster holds its move.

import (
	"slices"

	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/share"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// Role is what its cluster has decided about a held node.
type Role int

// The roles.
const (
	// Leaves is a node that the cluster gives up.
	Leaves Role = iota
	// Stays is one of its members.
	Stays
	// Lingers is a node that is still on standby for a cluster that has turned active, and may yet be needed.
	Lingers
	// TakenOver is such a node that this pass claims. The claim is its write.
	TakenOver
)

// Roster is who has which role, and what else the moves of a cluster's nodes share.
type Roster struct {
	// Held are sorted. Staying are those whose role is [Stays].
	Held, Staying []*base.Node
	Role          func(*base.Node) Role
	Groups        health.Groups
	Shares        *share.Round
	// Quota and Proven are from earlier passes.
	Quota  pace.Quota
	Proven Proven
}

// Summary is what only a look at all of the moves can tell.
type Summary struct {
	base.Notes
	// Proven is for the next pass.
	Proven Proven
	// TenantTasks counts the tasks in the tenant's namespace, finished or not. Crowded says that its quota is in the way.
	TenantTasks int
	Crowded     bool
}

// Round hands the move of each held node to a function, in their order.
func (c *Cluster) Round(roster *Roster, moved func(base.Move, Role)) Summary {
	room := newRoom(c.Steps, roster.Held, roster.Quota, c.Now)
	room.shares = roster.Shares
	room.switchWaits = len(c.Caches.Caches) > 0 && slices.ContainsFunc(roster.Staying, func(n *base.Node) bool {
		return c.Caches.HoldsUpSwitch(n) && c.Usable(n)
	})
	before, after := roster.Proven, Proven{steps: inputsOf(c.Steps), records: make([]recordVersion, len(roster.Held))}
	if !slices.Equal(before.steps, after.steps) {
		before = Proven{}
	}
	pulled := digests{step: c.Steps.Named(step.PrePull)}
	blame := blame{c: c, peers: roster.Staying}
	surplus := c.Clocks.Autoscales && len(roster.Staying) > c.Clocks.Count

	// The nodes use one draft and one stay in turn, so that a node at rest costs no allocation.
	d, s := &base.Draft{Pass: c.Pass}, &stay{}
	for i, n := range roster.Held {
		role, proven := roster.Role(n), false
		d.Reuse(n)
		d.Hurry = room.crowded
		switch {
		case role == TakenOver:
			d.KeepAll()
		case role == Leaves:
			c.leave(d)
			c.reportCondemned(d)
		case c.TenantUnknown:
			c.hold(d)
		default:
			*s = stay{c: c, room: &room, d: d, exam: roster.Groups.Exam(c.Panel, d), work: s.work[:0]}
			proven = s.move(before.has(i, n))
		}
		room.take(d)
		if role == Stays {
			c.Clocks.clockStuck(d, blame.isTheNodes)
			size.ClockEmpty(d, surplus, c.Clocks.IdleAfter)
			pulled.compare(d)
		}
		if proven && !d.Edited() {
			after.records[i] = versionOf(n)
		}
		moved(c.sign(d), role)
	}
	c.Taints.Report(&pulled.Notes, roster.Staying)
	return Summary{Notes: pulled.Notes, Proven: after, TenantTasks: room.existing, Crowded: room.crowded}
}

// reportCondemned says why a node goes that the cluster would have kept. One that asks by name says so as it waits.
func (c *Cluster) reportCondemned(d *base.Draft) {
	cause := health.QuarantineCause(d.Record)
	if cause == nil || !c.Active || c.ByName {
		return
	}
	why := reason.CheckFailed
	if health.ByAdministrator(*cause) {
		why = reason.ByAdministrator
	}
	d.Report(step.Quarantine, why, cause.Check+": "+cause.Failure)
}
