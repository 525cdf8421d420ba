package plan

// This file plans a pass over one cluster: by its mode, first the members, then each node, then what is left.

import (
	"fmt"
	"slices"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/member"
	"github.com/paddock/paddock/lifecycle/internal/plan/node"
	"github.com/paddock/paddock/lifecycle/internal/plan/ticket"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// cluster is all that is known when a pass is planned.
type cluster struct {
	*Want
	seen *Observation
	// held are the cluster's nodes, sorted. lost have its label, and somebody has removed their record.
	held, lost []*base.Node
	// rival is a node that has the cluster's label but is not known to be its own, or nil.
	rival *base.Node
	// unclaimable says why its grant cannot be claimed, if that is so.
	unclaimable base.Notes

	// These are what the packages below get to know of it.
	nodes     *node.Cluster
	members   *member.Cluster
	workspace *workspace
	// sites collects what the moves ask of the list of sites.
	sites *cache.SiteChanges
}

// Cluster plans a pass over one cluster.
func Cluster(want *Want, seen *Observation) *ClusterPlan {
	c := newCluster(want, seen)
	p := &ClusterPlan{Count: want.Nodes.Count, Ticket: seen.Ticket}
	c.reportObstacles(p)
	switch {
	case c.outdated():
		p.Outdated = true
		p.Report("", step.Spec, reason.OutdatedSpec, fmt.Sprintf("generation %d is older than that of a claim", c.Generation))
		c.describe(p)
		return p
	case !seen.DoubtedUntil.IsZero():
		p.Outdated = true
		p.Report("", step.Spec, reason.OutdatedSpec, "its ticket was removed, as when a cluster is deleted; if it still exists, it asks again shortly")
		p.LookAgainAt(seen.DoubtedUntil)
		return p
	case seen.Ticket == nil && len(c.held) > 0 && !seen.Fresh:
		p.Need = NeedFresh // Its ticket is about to be made from the nodes that it holds.
	case c.Mode == Active:
		c.planActive(p)
	case c.Mode == Hold:
		c.planHold(p)
	default:
		c.planRelease(p)
	}
	p.Writes = append(p.Writes, c.sites.Writes()...)
	return p
}

func (c *cluster) outdated() bool {
	newerTicket := c.seen.Ticket != nil && c.seen.Ticket.Generation > c.Generation
	return newerTicket || slices.ContainsFunc(c.held, func(n *base.Node) bool { return n.Record.Generation > c.Generation })
}

func (c *cluster) reportObstacles(p *ClusterPlan) {
	for _, n := range c.seen.Nodes {
		if n.Unreadable != "" {
			p.Report(n.String(), step.Claim, reason.UnreadableRecord, n.Unreadable)
		}
	}
	p.Problems = append(p.Problems, c.Refusals...)
	if !c.Reached(c.Expires) {
		p.LookAgainAt(c.Expires)
	}
}

func (c *cluster) planActive(p *ClusterPlan) {
	if c.mustRestore() {
		c.workspace.plan(p, true)
		c.workspace.planVolumes(p)
		c.planRestore(p)
		return
	}

	// 1. Sort out the nodes that it has.
	ms := c.members.Members()
	if ms.Growth.NeedsPool {
		p.Need = NeedPool
		return
	}
	if !c.seen.Fresh && ms.HasOddSurplus() {
		p.Need = NeedFresh
		return
	}

	// 2. Claim what it has been granted.
	isGranted := c.members.Grant().Pending() || c.members.Grant().Is(queue.Lapsed)
	c.workspace.plan(p, isGranted || c.Nodes.Count == 0 || len(c.held) > 0 || c.workspace.expectsPods())
	c.workspace.planVolumes(p)
	c.workspace.planGuard(p)
	c.planClaims(p)
	staying := ms.Staying()
	p.Count = max(ms.Count, min(len(staying)+len(p.Claims), ms.Count+ms.Growth.Nodes))

	// 3. Give each node its move.
	c.reportRival(p)
	c.workspace.reportUnknownContents(p)
	roster := c.roster(staying, p.Claims, ms.Lacking() > 0)
	roster.Groups = c.planGroups(roster, p.Count)
	c.planNodes(p, roster)
	p.Merge(&ms.Growth.Notes)
	p.Merge(&roster.Groups.Notes)
	p.Lessons, p.Overstays = ms.Growth.Lessons, ms.Overstays

	// 4. Keep the ticket, and ask for more.
	spec := c.ticketSpec(ms)
	if c.planTicket(p, spec); p.Need == NeedFresh {
		return
	}
	c.planWait(p, ms, spec)

	hasItsNodes := ms.Lacking() == 0 && len(c.held) == ms.Count && ms.Growth.Nodes == 0
	p.Settled = hasItsNodes && c.workspace.complete() && !p.Failing && !slices.ContainsFunc(p.Nodes, NodeState.hasWorkLeft)
	p.TaintsNoted = !slices.ContainsFunc(staying, c.nodes.Taints.HasToAdopt)
}

// planWait has the scheduler answer a ticket that waits for it, and says why the cluster still does.
func (c *cluster) planWait(p *ClusterPlan, ms *member.Members, spec *ticket.Spec) {
	p.Waiting = p.Waiting || ms.Growth.HasUnfit || ms.Wanted() > len(p.Claims)
	p.HeldBack = c.Paused && spec.Request.Count > 0
	switch {
	case !ticket.Waits(p.Ticket):
	case !c.seen.LookAhead && !ticket.Waits(c.seen.Ticket):
		// The scheduler hears of it only once it is stored.
	case c.seen.Standing == nil:
		p.Need = NeedStanding
	case p.Ticket.Request.Count == 0 || p.Ticket.Grant.Pending():
	case c.seen.Pool == nil:
		p.Need = NeedPool
	default:
		var why base.Notes
		p.Wait, why = ms.Explain(c.seen.Standing, p.Ticket.Request.Tested)
		p.Problems = append(why.Problems, p.Problems...) // The summary shows the first.
	}
}

func (c *cluster) reportRival(p *ClusterPlan) {
	if c.rival == nil || c.rival.Unreadable != "" {
		return
	}
	other := c.rival.Record.Owner
	p.Waiting = true
	p.Report(c.rival.String(), step.Claim, reason.NameInUse, fmt.Sprintf(
		"another cluster named %q (manager %q, UID %s) still holds nodes; release it first", other.String(), other.Manager, other.UID))
}

func (c *cluster) planRelease(p *ClusterPlan) {
	p.Waiting = c.rival != nil
	if c.mustRestore() {
		c.planRestore(p)
		return
	}
	c.workspace.planGuard(p)
	c.planNodes(p, c.roster(nil, nil, false))
	mayBeOwn := c.rival != nil && c.rival.Unreadable != ""
	if len(c.held) > 0 || len(p.Writes) > 0 || mayBeOwn {
		c.planHoldersTicket(p)
		return
	}
	if !c.seen.Fresh {
		// A cache that has not yet shown a claim must not cost a running job its namespace.
		p.Need = NeedFresh
		return
	}
	switch stored := c.seen.Ticket; {
	case c.Cause == NotPreparedInTime:
		c.planHoldersTicket(p)
		return // It keeps its workspace, for the edit that lets it try again.
	case c.Cause == DurationOver:
		c.planHoldersTicket(p) // It needs its ticket to stay ended.
	case c.Paused && stored != nil && stored.Request.Count > 0:
		c.planHoldersTicket(p) // A pause puts off the removal, but must not keep it in line.
	case stored != nil && c.Cause == AskedToRelease:
		c.planBlankTicket(p)
	case stored != nil:
		p.Ticket = nil
		p.call(base.VerbRemove, step.Queue, "ticket", base.RemoveTicket{Ticket: *stored})
	}
	c.workspace.planTeardown(p)
	p.Released = len(p.Writes) == 0 && !c.seen.Hints.Unanswered
}

func (c *cluster) planHold(p *ClusterPlan) {
	p.Failing = true
	// A guard must not go on reserving a name whose Node went, since another cluster may claim it.
	c.workspace.planGuard(p)
	for _, n := range c.held {
		c.add(p, c.nodes.Hold(n), c.nodes.NoticeFor(n) == nil)
	}
	c.planHoldersTicket(p)
}

// planHoldersTicket keeps the ticket of a cluster that asks for nothing. Its terms still bind it.
// One that has none gets it only with a spec to take them from.
func (c *cluster) planHoldersTicket(p *ClusterPlan) {
	if c.seen.Ticket != nil {
		c.planTicket(p, nil)
	}
}

// mustRestore reports whether lost records must be restored before anything else is decided.
func (c *cluster) mustRestore() bool { return c.rival == nil && len(c.lost) > 0 }

func (c *cluster) planRestore(p *ClusterPlan) {
	for _, n := range c.lost {
		p.Writes = append(p.Writes, c.nodes.Restore(n, c.seen.Caching).Writes...)
	}
	p.Waiting = true
	c.describe(p)
}

// describe lists the held nodes for a plan that makes no move for them.
func (c *cluster) describe(p *ClusterPlan) {
	for _, n := range c.held {
		p.Nodes = append(p.Nodes, NodeState{Node: n, Assigned: true})
	}
}
