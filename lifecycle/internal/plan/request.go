package plan

// This file says which nodes a cluster asks the scheduler for, and has its ticket kept.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/ticket"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// request returns what the cluster lacks: first the nodes that it cannot do without, then replacements, then growth.
func (c *cluster) request(ms *members) queue.Request {
	if ms.wanted() == 0 {
		return queue.Request{}
	}
	r := queue.Request{
		Standby: c.Standby, Selector: c.Nodes.LabelSelector, TopologyKey: c.Nodes.TopologyKey, Tolerations: c.Nodes.Tolerations,
		Clears:  queue.Clears{Pods: c.ForeignPods != isolation.Wait, Caches: c.CacheRoot != "", Steps: slices.Sorted(maps.Keys(c.UndoTimeouts))},
		Prefers: queue.Prefers{Recipe: c.recipe(), Images: c.Nodes.Images, Not: c.replaced()},
	}
	for i := range c.Caches {
		r.Prefers.Caches = append(r.Prefers.Caches, c.Caches[i].Inputs)
	}
	if ms.domain.key != "" {
		r.Domain = &ms.domain.value
	}
	for _, name := range c.Nodes.Names {
		if Find(ms.fit, name) == nil {
			r.Names = append(r.Names, name)
		}
	}
	switch {
	case c.Standby:
		r.Count = ms.wanted()
	case ms.lacking() > 0:
		r.Count, r.Extra = ms.lacking(), len(ms.overdue)
	case ms.wanted() > ms.growth.nodes:
		r.Count, r.Extra = 1, ms.wanted()-ms.growth.nodes-1
	default:
		r.Count, r.Extra = 1, ms.growth.nodes-1
		ms.growth.narrow(&r)
	}
	return r
}

// replaced adds the nodes that this engine has seen the cluster give up to those that its request names, which another replica may have.
func (c *cluster) replaced() (names []string) {
	if t := c.seen.Ticket; t != nil {
		names = slices.Clip(t.Request.Prefers.Not)
	}
	for _, name := range c.seen.Hints.Replaced {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// recipe is the same for two clusters of a tenant if a node that is prepared for one is prepared for the other.
// It leaves out the steps for caches, which differ until the namespace exists.
func (c *cluster) recipe() string {
	var inputs []string
	for i := range c.Steps {
		if s := &c.Steps[i]; s.Runner.Kind != CacheWarmer {
			inputs = append(inputs, s.Name, s.Inputs)
		}
	}
	for i := range c.Caches {
		inputs = append(inputs, c.Caches[i].Name, c.Caches[i].Inputs)
	}
	return digest.Of(inputs...)
}

// ticketSpec returns what an active cluster's ticket is to follow.
func (c *cluster) ticketSpec(ms *members) *ticket.Spec {
	return &ticket.Spec{
		Namespace: c.Namespace, Terms: c.Terms, Standby: c.Standby, PrepareDeadline: c.PrepareDeadline,
		Count: ms.count, MinReady: c.Nodes.MinReady, Autoscales: c.Nodes.Max > 0, Request: c.request(ms),
		CanClaim: c.hasWorkspace() && !c.awaitsVolumes(), Blocked: c.rival != nil || c.seen.Workspace.Refused != nil,
	}
}

// holding counts the cluster's nodes for its ticket.
func (c *cluster) holding(nodes []NodeState) (h ticket.Holding) {
	if g := c.grant(); g.Pending() {
		h.Unclaimed = len(g.Nodes)
	}
	for i := range nodes {
		n, r := &nodes[i], &nodes[i].Record
		if c.claimedByGrant(n.Node) {
			h.Unclaimed--
		}
		if r.Standby {
			continue
		}
		h.All++
		stays := n.Stays || c.Mode == Hold
		switch {
		case c.noticeFor(n.Node) != nil:
			h.Noticed++
		case c.isLost(n.Node):
			h.Lost++
		case !isStaying(r) && c.Mode == Active && !c.isAskedFor(n.Node) && !n.hasJobs():
			h.Dropped++
		}
		if stays {
			h.Kept++
		}
		// A cluster that was running before it had a ticket has met its deadline.
		if n.Ready || c.seen.Ticket == nil && r.State == allocator.Open {
			h.Ready++
		}
		if claimed := cmp.Or(r.Claimed, c.Now); (stays || n.hasJobs()) && (h.Since.IsZero() || claimed.Before(h.Since)) {
			h.Since = claimed
		}
	}
	return h
}

// isLost reports whether a node's replacement needs no quota of its own. A working node with
// a job on it counts for as long as that runs, or else a broken step would be a way to get more.
func (c *cluster) isLost(n *Node) bool {
	isStuck := c.overdue(n) || !n.Record.StuckSince.IsZero() && !isStaying(&n.Record)
	return quarantineCause(&n.Record) != nil || isStuck && (!c.usable(n) || !n.hasJobs())
}

// planTicket plans the write of the cluster's next ticket. spec is nil unless the cluster is active.
func (c *cluster) planTicket(p *ClusterPlan, spec *ticket.Spec) {
	stored := c.seen.Ticket
	next := ticket.Next(&ticket.Cluster{
		Now: c.Now, Owner: c.Owner, Generation: c.Generation, Stored: stored, Spec: spec, Paused: c.Paused, Holds: c.holding(p.Nodes),
	})
	t := &next.Ticket
	p.Ticket = t
	if len(p.Claims) == 0 { // Otherwise another pass follows at once.
		p.LookAgainAt(next.Again)
	}
	for _, problem := range next.Problems {
		p.Report("", step.Queue, problem.Reason, problem.Message)
	}
	for i := range p.Nodes {
		n := &p.Nodes[i]
		n.Assigned = (n.Record.Standby || !t.Started.IsZero()) && !(t.Grant.Pending() && t.Grant.Has(n.Name))
	}
	if t.Notice != nil && (stored == nil || stored.Notice == nil) {
		// From this write on it is the notice that ends the node's jobs, not the scale-in policy.
		p.Writes = slices.DeleteFunc(p.Writes, func(w Write) bool {
			evict, evicts := w.Call.(Evict)
			return evicts && w.Step == step.Drain && t.Notice.Covers(evict.Pod.Node)
		})
	}
	if next.Changed {
		p.Writes = append(p.Writes, TicketWrite(t))
	}
	if standing := c.seen.Standing; t.Extension != nil && standing != nil && standing.Denial != "" {
		p.Report("", step.Queue, reason.ExtensionRefused, fmt.Sprintf("the duration stays at %s: %s", t.Terms.Duration.Duration, standing.Denial))
	}
	p.Waiting = p.Waiting || t.Extension != nil
}

// TicketWrite returns the write that stores a ticket.
func TicketWrite(t *queue.Ticket) Write {
	return Write{Verb: VerbEnsure, Step: step.Queue, Detail: ticket.Describe(t), Call: PutTicket{*t}, Agreed: true}
}

// noticeFor returns the stored notice under which a held node is, or nil.
func (c *cluster) noticeFor(n *Node) *queue.Notice {
	if t := c.seen.Ticket; t != nil && !n.Record.Standby && t.Notice.Covers(n.Name) {
		return t.Notice
	}
	return nil
}
