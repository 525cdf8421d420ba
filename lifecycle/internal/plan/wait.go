package plan

// This file says why a cluster does not get the nodes that it wants.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// Wait says why a cluster does not get nodes.
type Wait struct {
	queue.Standing
	Shortfall
	// InLine says that only a change of its ticket or its standing can help it.
	InLine bool
}

// Shortfall is a lifecycle.Shortfall.
type Shortfall struct {
	Needed, Matching                                                                int
	Free, Reserved, Held, Quarantined, Cordoned, Tainted, NotReady, Occupied, Other int
}

// explainWait tells the plan why the cluster has no grant.
func (c *cluster) explainWait(p *ClusterPlan, ms *members) {
	v := c.seen.Standing
	w := &Wait{Standing: *v, InLine: !c.Nodes.byName()}
	w.Reason = cmp.Or(w.Reason, queue.WaitingForNodes)
	p.Wait = w
	remark := c.takeCensus(&w.Shortfall, ms)
	found := c.largestDomain(c.free(ms))
	if len(found) >= w.Needed {
		w.Free, w.Reserved = 0, w.Free
	}
	switch {
	case c.grant().Is(queue.Lapsed):
	case v.Reason == queue.OverQuota:
		p.Report("", step.Queue, reason.OverQuota, v.Message)
	case v.Reason == queue.Unsatisfiable && v.Message != "":
		p.Report("", step.Queue, reason.QueueRefused, v.Message)
	case len(found) >= w.Needed:
		p.Report("", step.Claim, reason.NotEnoughNodes, withDetail(fmt.Sprintf("the cluster needs %d more, and it is not its turn; %s", w.Needed, w.Shortfall), v.Message))
	case c.Nodes.byName():
		c.explainNames(p, ms)
	case ms.lacking() == 0 && ms.growth.nodes == 0:
		p.Report("", step.Claim, reason.NoReplacement, c.where(ms.domain, found)+" has no free node to replace a stuck one")
	default:
		p.Report("", step.Claim, reason.NotEnoughNodes, withDetail(fmt.Sprintf("short by %d: the cluster needs %d more, and %s has %d free that match; %s%s",
			w.Needed-len(found), w.Needed, c.where(ms.domain, found), len(found), w.Shortfall, remark), v.Message))
	}
}

// free returns the nodes of the pool that the cluster asks for and could claim.
func (c *cluster) free(ms *members) []*Node {
	return slices.DeleteFunc(slices.Clone(c.seen.Pool.Nodes), func(n *Node) bool {
		if !n.Record.Takeable() || !c.asksFor(n, ms) {
			return true
		}
		why, _ := c.unavailable(n)
		return why != ""
	})
}

// largestDomain returns as many of the nodes as the cluster could have together.
func (c *cluster) largestDomain(nodes []*Node) []*Node {
	if c.Nodes.TopologyKey == "" {
		return nodes
	}
	d := commonestDomain(nodes, c.Nodes.TopologyKey)
	return slices.DeleteFunc(nodes, func(n *Node) bool { return d.key == "" || !d.contains(n) })
}

func withDetail(message, detail string) string {
	if detail == "" {
		return message
	}
	return message + "; " + detail
}

// takeCensus counts the nodes that the cluster asks for by what has become of them. It describes one that a taint or a pod rules out.
func (c *cluster) takeCensus(s *Shortfall, ms *members) (remark string) {
	if s.Needed = ms.lacking(); s.Needed == 0 {
		s.Needed = ms.wanted()
	}
	for _, n := range c.seen.Pool.Nodes {
		r := &n.Record
		if !c.asksFor(n, ms) || r.Owner.UID == c.Owner.UID && Find(ms.fit, n.String()) != nil {
			continue
		}
		s.Matching++
		if r.Owner.UID != "" && !r.Takeable() {
			s.Held++
			continue
		}
		switch why, message := c.unavailable(n); why {
		case "":
			s.Free++
		case reason.NodeTaken:
			s.Held++
		case reason.NodeQuarantined:
			s.Quarantined++
		case reason.NodeCordoned:
			s.Cordoned++
		case reason.NodeNotReady, reason.NodeMissing, reason.NodeTerminating:
			s.NotReady++
		case reason.NodeTainted:
			s.Tainted++
			remark = cmp.Or(remark, fmt.Sprintf("; node %q %s", n.Name, message))
		case reason.ForeignPods:
			s.Occupied++
			remark = cmp.Or(remark, fmt.Sprintf("; node %q %s", n.Name, message))
		default:
			s.Other++
		}
	}
	return remark
}

// String returns a line such as "12 match: 9 held, 2 quarantined, 1 cordoned".
func (s Shortfall) String() string {
	var parts []string
	for _, part := range []struct {
		count int
		what  string
	}{
		{s.Free, "free"}, {s.Reserved, "reserved"}, {s.Held, "held"}, {s.Quarantined, "quarantined"},
		{s.Cordoned, "cordoned"}, {s.Tainted, "tainted"}, {s.NotReady, "not ready"}, {s.Occupied, "occupied"}, {s.Other, "otherwise unavailable"},
	} {
		if part.count > 0 {
			parts = append(parts, fmt.Sprint(part.count, " ", part.what))
		}
	}
	if len(parts) == 0 {
		return "no other node matches"
	}
	return fmt.Sprintf("%d match: %s", s.Matching, strings.Join(parts, ", "))
}

func (c *cluster) where(d domain, found []*Node) string {
	switch key := c.Nodes.TopologyKey; {
	case d.key != "":
		return fmt.Sprintf("its domain, %s=%s,", key, d.value)
	case key != "" && len(found) > 0:
		return fmt.Sprintf("the largest domain, %s=%s,", key, found[0].Labels[key])
	}
	return "the pool"
}

func (c *cluster) explainNames(p *ClusterPlan, ms *members) {
	for _, name := range c.Nodes.Names {
		if Find(ms.fit, name) != nil {
			continue
		}
		n := Find(c.seen.Pool.Nodes, name)
		if n == nil {
			p.Report(name, step.Claim, reason.NodeNotFound, fmt.Sprintf("there is no node %q; add it or choose another", name))
		} else if why, message := c.unavailable(n); why != "" {
			p.Report(name, step.Claim, why, fmt.Sprintf("node %q %s", name, message))
		}
	}
}

// asksFor reports whether a node of the pool is of the kind that the cluster wants, whatever state it is in.
func (c *cluster) asksFor(n *Node, ms *members) bool {
	if c.Nodes.byName() {
		_, named := slices.BinarySearch(c.Nodes.Names, n.Name)
		return named
	}
	return n.InPool && c.Nodes.Selector.Matches(labels.Set(n.Labels)) && ms.domain.contains(n) && ms.growth.suits(n, ms)
}

// unavailable says why a node cannot be claimed, in a reason and in words that follow its name.
func (c *cluster) unavailable(n *Node) (why, message string) {
	r := &n.Record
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
	case !r.Takeable(), r.Standby && c.Standby:
		return reason.NodeTaken, fmt.Sprintf("is claimed by cluster %q; release it there or choose another", r.Owner.String())
	case !n.InPool:
		return reason.NotInPool, "is not in the pool; an administrator can add it"
	case !c.usable(n):
		return c.unusable(n)
	case n.isMarked():
		return reason.NodeMarked, "has Paddock's label, taints or annotations but no claim; an administrator can remove them"
	case slices.ContainsFunc(r.Undo, func(u allocator.Undo) bool { return c.UndoTimeouts[u.Step] == 0 }), len(r.Kept) > 0 && c.CacheRoot == "":
		return reason.NoBackend, "holds work of another program, which this one has no backend to clear away"
	case c.ForeignPods == isolation.Wait && n.has(workload) && n.ToSchedule().Tenant != c.Namespace:
		return reason.ForeignPods, "is occupied, " + waitingFor(n.podsThat(workload))
	}
	return "", ""
}
