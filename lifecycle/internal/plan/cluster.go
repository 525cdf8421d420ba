package plan

// This file plans a pass over one cluster: by its mode, first the members, then each node, then what is left.

import (
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator/queue"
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
	// borrowing marks the view of a cluster that its borrowed partners get.
	borrowing bool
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
	case c.Mode == Active:
		c.planActive(p)
	case c.Mode == Hold:
		c.planHold(p)
	default:
		c.planRelease(p)
	}
	if p.Need == 0 {
		p.Writes = p.sites.appendWrite(p.Writes)
		c.planTicket(p)
	}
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
	c.doubts = c.doubtsByNode()
	return c
}

func (c *cluster) outdated() bool {
	newerTicket := c.Queued && c.seen.Ticket != nil && c.seen.Ticket.Generation > c.Generation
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

	// 1. Sort out the nodes that it has, and ask for more.
	ms, b := c.members(), c.batches()
	if ms.growth.needsPool {
		p.Need = NeedPool
		return
	}
	if !c.seen.Fresh && c.hasOddSurplus(&ms) {
		p.Need = NeedFresh
		return
	}
	p.Ticket = c.ticket(c.request(&ms, b), &ms, b)
	if c.needsVerdict(p.Ticket) {
		p.Need = NeedVerdict
		return
	}
	ms = c.heedVerdict(ms, p.Ticket)
	offer := c.offer(p, &ms)

	// 2. Decide which stay and which come.
	a := c.allocate(ms, b, offer.claims, offer.final)
	if claim := a.awaitsCount(); claim != nil {
		if c.seen.Recount == nil {
			p.Need = NeedRecount
			return
		}
		var again time.Time
		a, again = c.recount(a, claim)
		p.LookAgainAt(again)
	}
	groups := c.planGroups(a)
	if groups.needsPool {
		p.Need = NeedVerdict
		return
	}
	p.Count, p.Short = max(ms.count, len(a.staying)+len(a.claims)), a.short

	// 3. Plan the writes.
	c.planWorkspace(p, offer.granted || c.Nodes.Count == 0 || len(c.held) > 0 || !p.Ticket.PassedOver.IsZero())
	c.planVolumes(p)
	c.planClaims(p, a, groups.borrow)
	c.reportRival(p)
	c.reportUnknownContents(p)
	c.planGuard(p)
	c.planNodes(p, a, groups)
	p.merge(&ms.growth.Notes)
	p.Waiting = p.Waiting || ms.growth.hasUnfit
	p.Snubs, p.Misfits = ms.growth.snubs, ms.growth.misfits
	p.merge(&groups.Notes)

	complete := !a.short && len(c.held) == ms.count && ms.growth.nodes == 0 && c.hasAllBesidesNodes()
	p.Settled = complete && !p.Failing && !slices.ContainsFunc(p.Nodes, func(n NodeState) bool { return !n.Ready && !n.Record.Prepared || n.At != "" })
	p.TaintsNoted = !slices.ContainsFunc(a.staying, func(n *Node) bool { return c.adopts(&n.Record) && len(repellingTaints(n)) > 0 })
}

func (c *cluster) planClaims(p *ClusterPlan, a allocation, borrow []*Node) {
	moves := c.claimAll(a)
	if len(moves) > 0 && !c.Standby {
		waited := c.Now.Sub(p.Ticket.Arrived)
		moves[max(a.batchSize-1, 0)].save.Claim.Waited = &waited
	}
	for _, n := range borrow {
		m := c.asBorrower().claim(n, restoredBatch)
		m.record.Sealed, m.save.Detail, m.save.Claim = true, "as a partner", nil
		moves = append(moves, m)
	}
	for i := range moves {
		p.Writes = moves[i].appendWrites(p.Writes, false)
		p.Claims = append(p.Claims, moves[i].node.Name)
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
	if c.askAsHolder(p); p.Need != 0 {
		return
	}
	c.planGuard(p)
	c.planNodes(p, allocation{batches: c.batches()}, groupPlan{})
	mayBeOwn := c.rival != nil && c.rival.Unreadable != ""
	if len(c.held) > 0 || len(p.Writes) > 0 || mayBeOwn {
		return
	}
	if !c.seen.Fresh {
		// A cache that has not yet shown a claim must not cost a running job its namespace.
		p.Need = NeedFresh
		return
	}
	if c.Cause == NotPreparedInTime {
		return // It keeps its workspace, for the edit that lets it try again.
	}
	if c.ticketIsSpent() {
		p.Ticket = nil
	}
	c.planTeardown(p)
	ticketLeft := c.Queued && p.Ticket == nil && c.seen.Ticket != nil
	p.Released = len(p.Writes) == 0 && !ticketLeft && !c.seen.Hints.Unanswered
}

func (c *cluster) planHold(p *ClusterPlan) {
	if c.askAsHolder(p); p.Need != 0 {
		return
	}
	p.Failing = true
	// A guard must not go on reserving a name whose Node went, since another cluster may claim it.
	c.planGuard(p)
	b := c.batches()
	for _, n := range c.held {
		if c.noticeFor(n) == nil {
			m := c.hold(n)
			c.add(p, &m, true, b, false)
			continue
		}
		m := c.next(n, role{}, nil)
		c.stamp(&m)
		c.add(p, &m, false, b, false)
	}
}

// askAsHolder sets the ticket of a cluster that asks for nothing. Its terms still bind it.
func (c *cluster) askAsHolder(p *ClusterPlan) {
	if c.seen.Ticket == nil {
		return
	}
	p.Ticket = c.ticket(queue.Request{}, nil, c.batches())
	if c.needsVerdict(p.Ticket) {
		p.Need = NeedVerdict
	}
}

// mustRestore reports whether lost records must be restored before anything else is decided.
func (c *cluster) mustRestore() bool { return c.rival == nil && len(c.lost) > 0 }

func (c *cluster) planRestore(p *ClusterPlan) {
	for _, n := range c.lost {
		m := c.restore(n)
		p.Writes = m.appendWrites(p.Writes, false)
	}
	p.Short, p.Waiting = true, true
	c.describe(p)
}

// describe lists the held nodes for a plan that makes no move for them.
func (c *cluster) describe(p *ClusterPlan) {
	b := c.batches()
	for _, n := range c.held {
		p.Nodes = append(p.Nodes, NodeState{Node: n, Assigned: b.assigned(&n.Record)})
	}
}
