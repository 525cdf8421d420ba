package plan

// This file plans a pass over one cluster: by its mode, first the members, then each node, then what is left.

import (
	"fmt"
	"slices"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/ticket"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// cluster is all that is known when a pass is planned. Nothing changes it.
type cluster struct {
	*Want
	seen *Observation
	// held are the cluster's nodes, sorted. lost have its label, and somebody has removed their record.
	held, lost []*Node
	// rival is a node that has the cluster's label but is not known to be its own, or nil.
	rival *Node
	// doubts has the links that are in doubt, by the name of either end.
	doubts map[string][]doubt
	// coming are the granted nodes that it can claim now.
	coming []*Node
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
	case seen.Ticket == nil && len(c.held) > 0 && !seen.Fresh:
		p.Need = NeedFresh // Its ticket is about to be made from the nodes that it holds.
	case c.Mode == Active:
		c.planActive(p)
	case c.Mode == Hold:
		c.planHold(p)
	default:
		c.planRelease(p)
	}
	p.Writes = p.sites.appendWrite(p.Writes)
	return p
}

// newCluster sorts the nodes that have the cluster's label by who holds them.
func newCluster(want *Want, seen *Observation) *cluster {
	c := &cluster{Want: want, seen: seen, held: make([]*Node, 0, len(seen.Nodes))}
	for _, n := range seen.Nodes {
		switch owner := &n.Record.Owner; {
		case owner.UID == c.Owner.UID:
			c.held = append(c.held, n)
		case n.Unreadable != "":
			c.rival = n
		case owner.UID != "" && owner.Label() == c.Owner.Label():
			if c.rival == nil {
				c.rival = n
			}
		case lostRecord(n, c.Owner):
			c.lost = append(c.lost, n)
		}
	}
	c.doubts, c.coming = c.doubtsByNode(), c.claimable()
	return c
}

func (c *cluster) outdated() bool {
	newerTicket := c.seen.Ticket != nil && c.seen.Ticket.Generation > c.Generation
	return newerTicket || slices.ContainsFunc(c.held, func(n *Node) bool { return n.Record.Generation > c.Generation })
}

func (c *cluster) reportObstacles(p *ClusterPlan) {
	for _, n := range c.seen.Nodes {
		if n.Unreadable != "" {
			p.Report(n.String(), step.Claim, reason.UnreadableRecord, n.Unreadable)
		}
	}
	p.Problems = append(p.Problems, c.Refusals...)
	if !c.reached(c.Expires) {
		p.LookAgainAt(c.Expires)
	}
}

func (c *cluster) planActive(p *ClusterPlan) {
	if c.mustRestore() {
		c.planWorkspace(p, true)
		c.planVolumes(p)
		c.planRestore(p)
		return
	}

	// 1. Sort out the nodes that it has.
	ms := c.members()
	if ms.growth.needsPool {
		p.Need = NeedPool
		return
	}
	if !c.seen.Fresh && c.hasOddSurplus(&ms) {
		p.Need = NeedFresh
		return
	}

	// 2. Claim what it has been granted.
	isGranted := c.grant().Pending() || c.grant().Is(queue.Lapsed)
	c.planWorkspace(p, isGranted || c.Nodes.Count == 0 || len(c.held) > 0)
	c.planVolumes(p)
	c.planGuard(p)
	a := allocation{staying: c.staying(&ms), claims: c.planClaims(p), short: ms.lacking() > 0}
	p.Count = max(ms.count, min(len(a.staying)+len(a.claims), ms.count+ms.growth.nodes))

	// 3. Give each node its move.
	groups := c.planGroups(a)
	c.reportRival(p)
	c.reportUnknownContents(p)
	c.planNodes(p, a, groups)
	p.merge(&ms.growth.Notes)
	p.merge(&groups.Notes)
	p.Snubs, p.Misfits, p.Overstays = ms.growth.snubs, ms.growth.misfits, ms.overstays

	// 4. Keep the ticket, and ask for more.
	spec := c.ticketSpec(&ms)
	c.planTicket(p, spec)
	c.planWait(p, &ms, spec)

	complete := !a.short && len(c.held) == ms.count && ms.growth.nodes == 0 && c.hasAllBesidesNodes()
	p.Settled = complete && !p.Failing && !slices.ContainsFunc(p.Nodes, func(n NodeState) bool { return !n.Ready && !n.Record.Prepared || n.At != "" })
	p.TaintsNoted = !slices.ContainsFunc(a.staying, func(n *Node) bool { return c.adopts(&n.Record) && len(repellingTaints(n)) > 0 })
}

// planWait has the scheduler answer a ticket that waits for it, and says why the cluster still does.
func (c *cluster) planWait(p *ClusterPlan, ms *members, spec *ticket.Spec) {
	p.Waiting = p.Waiting || ms.growth.hasUnfit || ms.wanted() > len(p.Claims)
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
		others := p.Problems
		p.Problems = nil
		c.explainWait(p, ms)
		p.Problems = append(p.Problems, others...) // The summary shows the first.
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
	c.planGuard(p)
	c.planNodes(p, allocation{}, groupPlan{})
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
	case stored != nil:
		p.Ticket = nil
		p.call(VerbRemove, step.Queue, "ticket", RemoveTicket{*stored})
	}
	c.planTeardown(p)
	p.Released = len(p.Writes) == 0 && !c.seen.Hints.Unanswered
}

func (c *cluster) planHold(p *ClusterPlan) {
	p.Failing = true
	// A guard must not go on reserving a name whose Node went, since another cluster may claim it.
	c.planGuard(p)
	for _, n := range c.held {
		if c.noticeFor(n) == nil {
			m := c.hold(n)
			c.add(p, &m, true, false)
			continue
		}
		m := c.next(n, role{}, nil)
		c.stamp(&m)
		c.add(p, &m, false, false)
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
		m := c.restore(n)
		p.Writes = m.appendWrites(p.Writes, false)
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
