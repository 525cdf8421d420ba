package plan

// This file decides which nodes a cluster claims of those that it is granted.

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// offer is what a cluster can have now.
type offer struct {
	// granted says that it is its turn, and that the nodes are there.
	granted bool
	// claims are those nodes, once all else is ready for them.
	claims []*Node
	// final says that no more is to be expected from this try.
	final bool
}

// offer chooses among the nodes that the queue grants, or tells the plan why the cluster waits.
func (c *cluster) offer(p *ClusterPlan, ms *members) offer {
	if ms.wanted() == 0 {
		return offer{final: true}
	}
	p.Waiting = true
	if p.Ticket.Request.Count == 0 {
		return offer{final: c.hasWorkspace()}
	}
	v := &c.seen.Pool.Verdict
	granted := map[string]bool{}
	for _, name := range slices.Concat(v.Nodes, v.Alternatives) {
		granted[name] = true
	}
	count := min(ms.wanted(), len(v.Nodes))
	chosen := c.choose(ms, count, func(n *Node) bool { return granted[n.Name] })
	if len(chosen) == 0 || len(chosen) < ms.lacking() && !c.Standby {
		c.explainWait(p, ms)
		return offer{final: true}
	}
	switch retreat := c.seen.Hints.ClaimAfter; {
	case !c.hasWorkspace() || c.awaitsVolumes() || !c.requestIsStored(p.Ticket):
		return offer{granted: true}
	case !c.reached(retreat):
		p.LookAgainAt(retreat)
		return offer{granted: true, final: true}
	}
	p.Waiting = len(chosen) < ms.wanted()
	return offer{granted: true, claims: chosen, final: true}
}

// asksFor reports whether a node of the pool is of the kind that the cluster wants, whatever state it is in.
func (c *cluster) asksFor(n *Node, ms *members) bool {
	if c.Nodes.byName() {
		_, named := slices.BinarySearch(c.Nodes.Names, n.Name)
		return named
	}
	return n.InPool && c.Nodes.Selector.Matches(labels.Set(n.Labels)) && ms.domain.contains(n) && ms.growth.suits(n, ms)
}

// choose returns the best count of the allowed nodes that the cluster could claim.
func (c *cluster) choose(ms *members, count int, allowed func(*Node) bool) (chosen []*Node) {
	if count == 0 {
		return nil
	}
	var candidates []allocator.Candidate
	observed := map[*allocator.Node]*Node{}
	for _, n := range c.seen.Pool.Nodes {
		if !n.Record.Takeable() || !allowed(n) || !c.asksFor(n, ms) {
			continue
		}
		if why, _ := c.unavailable(n); why == "" {
			observed[n.Node] = n
			candidates = append(candidates, c.candidate(n))
		}
	}
	for _, best := range allocator.Choose(candidates, allocator.Need{Count: count, Images: c.Nodes.Images, TopologyKey: c.Nodes.TopologyKey}) {
		chosen = append(chosen, observed[best])
	}
	if c.Nodes.byName() {
		slices.SortFunc(chosen, func(a, b *Node) int { return strings.Compare(a.Name, b.Name) })
	}
	return chosen
}

func (c *cluster) candidate(n *Node) allocator.Candidate {
	candidate := allocator.Candidate{
		Node:     n.Node,
		Reserved: c.seen.Pool.Reserved[n.Name] != "" || n.Record.Earmark == c.Owner.UID,
		Tainted:  c.untoleratedTaint(n) != nil,
		BadLink:  c.bringsDoubt(n),
		Warmth:   c.warmth(n),
		Pods:     len(n.podsThat(workload)),
		Replaced: slices.Index(c.seen.Hints.Replaced, n.Name) + 1,
	}
	if n.Record.Standby {
		candidate.Displaces = !c.standsByFor(n)
		candidate.Warmth += len(c.Caches) + 1
	}
	return candidate
}

// standsByFor reports whether a standby node is the cluster's own, or has been prepared for its tenant with just its steps.
func (c *cluster) standsByFor(n *Node) bool {
	r := &n.Record
	if r.Owner.UID == c.Owner.UID {
		return true
	}
	if r.Namespace != c.Namespace || !r.Prepared {
		return false
	}
	for name := range r.Steps {
		if c.stepNamed(name) == nil && !strings.HasPrefix(name, step.CheckPrefix) {
			return false
		}
	}
	hasOtherCaches := slices.ContainsFunc(r.Kept, func(k allocator.Kept) bool { return inUse(k) && !c.wants(k) })
	return !hasOtherCaches && !slices.ContainsFunc(c.Steps, func(s Step) bool { return !c.hasDone(n, r, &s) })
}

// unavailable says why a node cannot be claimed, in a reason and in words that follow its name.
func (c *cluster) unavailable(n *Node) (why, message string) {
	r, reserver := &n.Record, c.seen.Pool.Reserved[n.Name]
	own := r.Owner.UID == c.Owner.UID
	switch {
	case n.Unreadable != "":
		return reason.UnreadableRecord, "is left alone: " + n.Unreadable
	case r.State == allocator.Quarantined:
		return reason.NodeQuarantined, "is quarantined: " + r.Message
	case quarantineCause(r) != nil && (own || r.Owner.UID == ""):
		return reason.NodeQuarantined, "is on its way to quarantine: " + quarantineCause(r).Failure
	case !r.Takeable() && (own || r.Owner.UID == ""):
		return reason.NodeLeaving, "is being released, and is claimed again after that"
	case !r.Takeable(), r.Standby && (c.Standby || c.borrowing):
		return reason.NodeTaken, fmt.Sprintf("is claimed by cluster %q; release it there or choose another", r.Owner.String())
	case reserver != "" && reserver != c.Owner.UID:
		return reason.NodeTaken, "is being claimed by another cluster"
	case !n.InPool:
		return reason.NotInPool, "is not in the pool; an administrator can add it"
	case !c.usable(n):
		return c.unusable(n)
	}
	return c.Obstacle(n)
}

// Obstacle says what keeps this program from taking a node that its record offers, as unavailable does.
func (s *Setting) Obstacle(n *Node) (why, message string) {
	r := &n.Record
	cannotUndo := slices.ContainsFunc(r.Undo, func(u allocator.Undo) bool { return s.UndoTimeouts[u.Step] == 0 })
	switch {
	case n.missing() || !r.Standby && n.marked():
		return reason.NodeMarked, "has Paddock's label, taints or annotations but no claim; an administrator can remove them"
	case cannotUndo || len(r.Kept) > 0 && s.CacheRoot == "":
		return reason.NoBackend, "holds work of another program, which this one has no backend to clear away"
	}
	return "", ""
}
