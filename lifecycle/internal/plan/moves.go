package plan

// This file has each node of a cluster make its move, and takes the moves into the plan.

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/node"
	"github.com/paddock/paddock/lifecycle/internal/plan/share"
)

// planClaims claims the granted nodes, and no others.
func (c *cluster) planClaims(p *ClusterPlan) {
	p.Merge(&c.unclaimable)
	coming := c.workspace.coming
	if len(coming) == 0 || !c.workspace.exists() {
		return
	}
	moves := make([]base.Move, len(coming))
	for i, n := range coming {
		moves[i] = c.nodes.Claim(n, i == len(coming)-1)
	}
	// A node that waits for nothing but the guard is claimed after it, and so opens in the same write.
	onlyUnguarded := func(m base.Move) bool {
		return !c.nodes.Guard.Covers(m.Node, m.Record) && c.nodes.PreparedButForGuard(m.Node, m.Record)
	}
	if !c.seen.LookAhead && c.workspace.guardChange() != nil && slices.ContainsFunc(moves, onlyUnguarded) {
		return
	}
	for i := range moves {
		p.Writes = append(p.Writes, moves[i].Writes...)
		p.Claims = append(p.Claims, moves[i].Node.Name)
	}
}

// roster gives each held node its role. short says that the cluster lacks nodes, before its claims.
func (c *cluster) roster(staying []*base.Node, claims []string, short bool) *node.Roster {
	roster := &node.Roster{Held: c.held, Staying: staying, Quota: c.seen.Hints.Quota, Proven: c.seen.Hints.Proven}
	if len(staying) == len(c.held) {
		roster.Role = func(*base.Node) node.Role { return node.Stays }
		return roster
	}
	stays, claimed := sets.New(staying...), sets.New(claims...)
	roster.Role = func(n *base.Node) node.Role {
		switch r := &n.Record; {
		case stays.Has(n):
			return node.Stays
		case r.Standby && claimed.Has(n.Name):
			return node.TakenOver
		case r.Standby && !c.Standby && short && r.Takeable():
			return node.Lingers
		}
		return node.Leaves
	}
	return roster
}

// planGroups plans the group checks of a cluster that is to have so many nodes.
func (c *cluster) planGroups(roster *node.Roster, count int) health.Groups {
	return c.nodes.Health.Groups(health.Roll{
		Size: count, Most: max(c.Nodes.Count, c.Nodes.Max), Claiming: c.members.Grant().Is(queue.Accepted),
		Standing: func(n *base.Node) health.Standing {
			if role := roster.Role(n); role == node.Leaves || role == node.TakenOver {
				return health.Absent
			}
			standing := c.nodes.Standing(n)
			if standing == health.Present && c.members.ClaimedByGrant(n) {
				return health.Coming // Its grant is not complete yet.
			}
			return standing
		},
	})
}

// planNodes takes in each held node's move, and removes the cluster's tasks from other nodes.
func (c *cluster) planNodes(p *ClusterPlan, roster *node.Roster) {
	p.Nodes = make([]NodeState, 0, len(c.held))
	roster.Shares = c.shares(roster)
	summary := c.nodes.Round(roster, func(m base.Move, role node.Role) {
		c.add(p, m, role == node.Stays)
		closes := m.Record.State == allocator.Draining && m.Node.Record.State != allocator.Draining
		if closes && role == node.Leaves && !m.Record.StuckSince.IsZero() {
			p.Replaced = append(p.Replaced, m.Node.Name)
		}
	})
	for i := range c.seen.Strays {
		// A pull may hold the images of a standby node that another cluster has taken over. The pool can tell.
		t := &c.seen.Strays[i]
		mayHoldImages := c.Standby && node.IsFinishedPull(t)
		if t.Removable() && !mayHoldImages && !roster.Shares.Keeps(t) {
			p.Writes = append(p.Writes, t.Removal(summary.Crowded))
		}
	}
	if roster.Shares.NeedsPool {
		p.Need = NeedPool
	}
	p.Problems = append(p.Problems, roster.Shares.Problems()...)
	p.Merge(&summary.Notes)
	p.Proven, p.TenantTasks = summary.Proven, summary.TenantTasks
}

func (c *cluster) shares(roster *node.Roster) *share.Round {
	staying := roster.Staying
	if len(staying) < len(roster.Held) { // One that lingers goes on being prepared too.
		staying = base.Without(roster.Held, func(n *base.Node) bool { return roster.Role(n) != node.Stays && roster.Role(n) != node.Lingers })
	}
	scene := share.Scene{Pass: &c.Pass, Caches: c.nodes.Caches, Staying: staying, Strays: c.seen.Strays, Usable: c.nodes.Usable}
	if c.seen.Pool != nil {
		scene.Pool, scene.HasPool = c.seen.Pool.Nodes, true
	}
	return share.NewRound(scene)
}

func (c *cluster) add(p *ClusterPlan, m base.Move, stays bool) {
	p.add(&m, stays)
	c.sites.Add(&m, c.nodes.NoticeFor(m.Node) != nil)
}
