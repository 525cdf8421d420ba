package plan

// This file says which nodes a cluster asks the scheduler for, and has its ticket kept.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/compare"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/member"
	"github.com/paddock/paddock/lifecycle/internal/plan/ticket"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// request returns what the cluster lacks, with what it can clear away, what it prefers, and what it needs tested.
func (c *cluster) request(ms *member.Members) queue.Request {
	r := ms.Request()
	if r.Count == 0 {
		return r
	}
	r.Clears = queue.Clears{Pods: c.ForeignPods != isolation.Wait, Caches: c.CacheRoot != "", Steps: slices.Sorted(maps.Keys(c.UndoTimeouts))}
	r.Prefers = queue.Prefers{Recipe: c.nodes.Recipe, Images: c.Nodes.Images, Not: c.replaced()}
	for i := range c.Caches {
		r.Prefers.Caches = append(r.Prefers.Caches, c.Caches[i].Inputs)
	}
	if !c.Standby {
		r.Tested = c.nodes.Health.Tested(ms.Sound(), r.Count)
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
func (w *Want) recipe() string {
	var inputs []string
	for i := range w.Steps {
		if s := &w.Steps[i]; s.Runner.Kind != base.CacheWarmer {
			inputs = append(inputs, s.Name, s.Inputs)
		}
	}
	for i := range w.Caches {
		inputs = append(inputs, w.Caches[i].Name, w.Caches[i].Inputs)
	}
	return digest.Of(inputs...)
}

// ticketSpec returns what an active cluster's ticket is to follow.
func (c *cluster) ticketSpec(ms *member.Members) *ticket.Spec {
	return &ticket.Spec{
		Namespace: c.Namespace, Terms: c.Terms, Standby: c.Standby, PrepareDeadline: c.PrepareDeadline,
		Count: ms.Count, MinReady: c.Nodes.MinReady, Autoscales: c.Nodes.Max > 0, Request: c.request(ms),
		Misfits: ms.Growth.Misfits, Hopeless: ms.Growth.Hopeless,
		CanClaim: c.workspace.takesClaims(), Blocked: c.rival != nil || c.seen.Workspace.Refused != nil,
	}
}

// holding counts the cluster's nodes for its ticket.
func (c *cluster) holding(nodes []NodeState) (h ticket.Holding) {
	if g := c.members.Grant(); g.Pending() {
		h.Unclaimed = len(g.Nodes)
	}
	for i := range nodes {
		n, r := &nodes[i], &nodes[i].Record
		if c.members.ClaimedByGrant(n.Node) {
			h.Unclaimed--
		}
		if r.Standby {
			continue
		}
		h.All++
		stays := n.Stays || c.Mode == Hold
		switch {
		case c.nodes.NoticeFor(n.Node) != nil:
			h.Noticed++
		case c.Mode == Active && !c.members.IsAskedFor(n.Node):
			if !base.Staying(r) && !n.HasJobs() {
				h.Dropped++
			}
		case c.isLost(n.Node):
			h.Lost++
		}
		if stays {
			h.Kept++
		}
		// A cluster that was running before it had a ticket has met its deadline.
		if n.Ready || c.seen.Ticket == nil && r.State == allocator.Open {
			h.Ready++
		}
		if stays || n.HasJobs() {
			h.Since = compare.Earlier(h.Since, cmp.Or(r.Claimed, c.Now))
		}
	}
	return h
}

// isLost reports whether a node's replacement needs no quota of its own. A working node with
// a job on it counts for as long as that runs, or else a broken step or an edit would be a way to get more.
func (c *cluster) isLost(n *base.Node) bool {
	isStuck := c.nodes.Overdue(n) || !n.Record.StuckSince.IsZero() && !base.Staying(&n.Record)
	return health.Condemned(&n.Record) || isStuck && (c.nodes.Taints.WentBad(n) || !n.HasJobs())
}

// planTicket plans the write of the cluster's next ticket. spec is nil unless the cluster is active.
func (c *cluster) planTicket(p *ClusterPlan, spec *ticket.Spec) {
	stored, holds := c.seen.Ticket, c.holding(p.Nodes)
	next := ticket.Next(&ticket.Cluster{
		Now: c.Now, Owner: c.Owner, Generation: c.Generation, Stored: stored, Spec: spec, Paused: c.Paused, Holds: holds,
		WasWaiting: c.seen.Hints.WasWaiting,
	})
	t := &next.Ticket
	p.Ticket = t
	// The size may be that of claims which a cache has yet to show, and only a grant would raise it again.
	mayLackClaims := holds.Dropped > 0 || holds.Kept == 0 && c.Mode != Release
	if mayLackClaims && stored != nil && t.Size < stored.Size && !c.seen.Fresh {
		p.Need = NeedFresh
		return
	}
	if len(p.Claims) == 0 { // Otherwise another pass follows at once.
		p.LookAgainAt(next.Again)
	}
	for _, problem := range next.Problems {
		p.Report("", step.Queue, problem.Reason, problem.Message)
	}
	for i := range p.Nodes {
		n := &p.Nodes[i]
		isPending := t.Grant.Pending() && t.Grant.Has(n.Name)
		n.Assigned = (n.Record.Standby || !t.Started.IsZero()) && !isPending
	}
	if t.Notice != nil && (stored == nil || stored.Notice == nil) {
		// From this write on it is the notice that ends the node's jobs, not the scale-in policy.
		p.Writes = slices.DeleteFunc(p.Writes, func(w base.Write) bool {
			evict, evicts := w.Call.(base.Evict)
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

// planBlankTicket leaves a released cluster a ticket with only its generation, which keeps a replica with an older spec from asking for nodes.
func (c *cluster) planBlankTicket(p *ClusterPlan) {
	stored := c.seen.Ticket
	p.Ticket = &queue.Ticket{Owner: stored.Owner, Version: stored.Version, Pool: stored.Pool, Generation: c.Generation}
	if !ticket.Same(stored, p.Ticket) {
		p.Writes = append(p.Writes, TicketWrite(p.Ticket))
	}
}

// TicketWrite returns the write that stores a ticket.
func TicketWrite(t *queue.Ticket) base.Write {
	return base.Write{Verb: base.VerbEnsure, Step: step.Queue, Detail: ticket.Describe(t), Call: base.PutTicket{Ticket: *t}, Agreed: true}
}
