package member

// This file says why a cluster does not get the nodes that it wants.

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// Wait says why a cluster does not get nodes.
type Wait struct {
	queue.Standing
	base.Shortfall
	// InLine says that only a change of its ticket or its standing can help it.
	InLine bool
}

// Explain says why the scheduler has given the request no grant.
func (ms *Members) Explain(v *queue.Standing, tested []string) (*Wait, base.Notes) {
	c, p := ms.c, base.Notes{}
	w := &Wait{Standing: *v, InLine: !c.Spec.ByName()}
	w.Reason = cmp.Or(w.Reason, queue.WaitingForNodes)
	remark := ms.takeCensus(&w.Shortfall)
	found := c.largestDomain(ms.free())
	if len(found) >= w.Needed {
		w.Free, w.Reserved = 0, w.Free
	}
	switch {
	case c.Grant().Is(queue.Lapsed):
	case v.Due:
		p.Report("", step.Queue, reason.NotEnoughNodes, "its nodes are free, and it waits for a grant from the manager that schedules the pool")
	case v.Reason == queue.OverQuota:
		p.Report("", step.Queue, reason.OverQuota, v.Message)
	case v.Reason == queue.Unsatisfiable && v.Message != "":
		p.Report("", step.Queue, reason.QueueRefused, v.Message)
	case len(found) >= w.Needed && len(tested) > 0:
		p.Report("", step.CheckPrefix+tested[0], reason.NoPartner, "a node joins only after it has passed this group check, and too few of the "+
			"cluster's own have no workload to run it with; it waits for one to empty, or for the pool to test it with other idle nodes")
	case len(found) >= w.Needed && c.Spec.Segment != nil:
		p.Report("", step.Claim, reason.NotEnoughNodes, base.WithDetail(fmt.Sprintf("the cluster needs %d more, which must leave it whole groups of %d with one value of %s; %s",
			w.Needed, c.Spec.Segment.Size, c.Spec.Segment.Key, w.Shortfall), v.Message))
	case len(found) >= w.Needed:
		p.Report("", step.Claim, reason.NotEnoughNodes, base.WithDetail(fmt.Sprintf("the cluster needs %d more, and it is not its turn; %s", w.Needed, w.Shortfall), v.Message))
	case c.Spec.ByName():
		ms.explainNames(&p)
	case ms.Lacking() == 0 && ms.Growth.Nodes == 0:
		p.Report("", step.Claim, reason.NoReplacement, c.where(ms.domain, found)+" has no free node to replace a stuck one")
	default:
		p.Report("", step.Claim, reason.NotEnoughNodes, base.WithDetail(fmt.Sprintf("short by %d: the cluster needs %d more, and %s has %d free that match; %s%s",
			w.Needed-len(found), w.Needed, c.where(ms.domain, found), len(found), w.Shortfall, remark), v.Message))
	}
	return w, p
}

// free returns the nodes of the pool that the cluster asks for and could claim.
func (ms *Members) free() []*base.Node {
	return base.Without(ms.c.Pool.Nodes, func(n *base.Node) bool {
		if !n.Record.Takeable() || !ms.asksFor(n) {
			return true
		}
		why, _ := ms.c.Judge.Unavailable(n)
		return why != ""
	})
}

// largestDomain returns as many of the nodes as the cluster could have together.
func (c *Cluster) largestDomain(nodes []*base.Node) []*base.Node {
	if c.Spec.TopologyKey == "" {
		return nodes
	}
	d := commonestDomain(nodes, c.Spec.TopologyKey)
	return slices.DeleteFunc(nodes, func(n *base.Node) bool { return d.key == "" || !d.contains(n) })
}

// takeCensus counts the nodes that the cluster asks for by what has become of them. It describes one that a taint or a pod rules out.
func (ms *Members) takeCensus(s *base.Shortfall) (remark string) {
	c := ms.c
	if s.Needed = ms.Lacking(); s.Needed == 0 {
		s.Needed = ms.Wanted()
	}
	for _, n := range c.Pool.Nodes {
		r := &n.Record
		if !ms.asksFor(n) || r.Owner.UID == c.Owner && ms.has(n.String()) {
			continue
		}
		s.Matching++
		if r.Owner.UID != "" && !r.Takeable() {
			s.Held++
			continue
		}
		switch why, message := c.Judge.Unavailable(n); why {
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

func (c *Cluster) where(d domain, found []*base.Node) string {
	switch key := c.Spec.TopologyKey; {
	case d.key != "":
		return fmt.Sprintf("its domain, %s=%s,", key, d.value)
	case key != "" && len(found) > 0:
		return fmt.Sprintf("the largest domain, %s=%s,", key, found[0].Labels[key])
	}
	return "the pool"
}

func (ms *Members) explainNames(p *base.Notes) {
	c := ms.c
	for _, name := range c.Spec.Names {
		if ms.has(name) {
			continue
		}
		n := base.Find(c.Pool.Nodes, name)
		if n == nil {
			p.Report(name, step.Claim, reason.NodeNotFound, fmt.Sprintf("there is no node %q; add it or choose another", name))
		} else if why, message := c.Judge.Unavailable(n); why != "" {
			p.Report(name, step.Claim, why, fmt.Sprintf("node %q %s", name, message))
		}
	}
}

// asksFor reports whether a node of the pool is of the kind that the cluster wants, whatever state it is in.
func (ms *Members) asksFor(n *base.Node) bool {
	spec := ms.c.Spec
	switch {
	case spec.ByName():
		return spec.names(n)
	case !n.InPool, !spec.Selector.Matches(labels.Set(n.Labels)), !ms.domain.contains(n):
		return false
	}
	// Growth is asked for last.
	return ms.Lacking() > 0 || len(ms.overdue) > 0 || ms.Growth.Suits(n)
}

// market returns what a cluster that keeps these nodes could grow by, or nil if the pool has not been observed.
func (ms *Members) market(kept []*base.Node) *size.Market {
	pool, key := ms.c.Pool, ms.c.Spec.TopologyKey
	if pool == nil {
		return nil
	}
	couldHave := func(n *base.Node) bool {
		_, inDomain := n.Labels[key]
		return ms.asksFor(n) && (inDomain || key == "")
	}
	m := &size.Market{Free: ms.free(), Bought: pool.Bought, All: pool.Nodes}
	free := sets.New(m.Free...)
	for _, n := range pool.Nodes {
		if isOwn := base.Find(kept, n.String()) != nil; !isOwn && !free.Has(n) && !n.Missing() && couldHave(n) {
			m.Taken = append(m.Taken, n)
		}
	}
	if shape := (&base.Node{Node: pool.Obtainable}); shape.Node != nil && couldHave(shape) {
		m.Machine = shape
	}
	return m
}
