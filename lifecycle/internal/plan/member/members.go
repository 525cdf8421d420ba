package member

// This file decides which of its nodes a cluster keeps.

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
)

// Members are the held nodes that the spec can use.
type Members struct {
	c *Cluster
	// fit are sorted by name.
	fit []*base.Node
	// overdue holds those of them that are due for replacement.
	overdue sets.Set[*base.Node]
	domain  domain
	// excess are held beyond what the ticket allows, and go. Overstays says that others are too, and stay for their jobs.
	excess    []*base.Node
	Overstays bool
	// Count is how many nodes the cluster must have now, and Growth what it would take beyond that.
	Count  int
	Growth size.Growth
}

// Lacking is how many nodes it needs, all or none.
func (ms *Members) Lacking() int { return max(ms.Count-len(ms.fit), 0) }

// Wanted adds those that it would take singly: replacements for stuck nodes, and growth.
func (ms *Members) Wanted() int {
	return max(ms.Count-len(ms.fit)+len(ms.overdue), 0) + ms.Growth.Nodes
}

// domain is the value of the topology key on which a cluster's nodes agree. The zero domain is any.
type domain struct{ key, value string }

func (d domain) contains(n *base.Node) bool {
	value, labelled := n.Labels[d.key]
	return d.key == "" || labelled && value == d.value
}

// Members sorts out the held nodes that the spec can use.
func (c *Cluster) Members() *Members {
	ms := &Members{c: c, Count: c.Spec.Count, fit: base.Without(c.Held, func(n *base.Node) bool { return !c.fits(n) }), overdue: sets.New[*base.Node]()}
	if key := c.Spec.TopologyKey; key != "" {
		ms.domain = commonestDomain(ms.fit, key)
		ms.fit = slices.DeleteFunc(ms.fit, func(n *base.Node) bool {
			return !c.choseIt(n) && (ms.domain.key == "" || !ms.domain.contains(n))
		})
	}
	for _, n := range ms.fit {
		if c.Judge.Overdue(n) {
			ms.overdue.Insert(n)
		}
	}
	ms.keepSegments()
	ms.keepWithinTicket()
	if c.Scaler != nil {
		ms.fit, ms.Count, ms.Growth = c.Scaler.Scale(ms.fit, ms.market)
	}
	maps.DeleteFunc(ms.overdue, func(n *base.Node, _ sets.Empty) bool { return !ms.has(n.String()) })
	return ms
}

func (ms *Members) has(name string) bool { return base.Find(ms.fit, name) != nil }

// Sound returns the members that are not due for replacement.
func (ms *Members) Sound() []*base.Node { return base.Without(ms.fit, ms.overdue.Has) }

// keepWithinTicket drops the nodes that no grant accounts for, such as those of one that was taken back. It ends no job for that.
func (ms *Members) keepWithinTicket() {
	c, t := ms.c, ms.c.Ticket
	if t == nil || c.Standby {
		return
	}
	allowed := t.Size
	if c.Outranked {
		allowed = 0
	}
	if len(ms.fit) <= allowed {
		return
	}
	ranked := ms.ranked(base.Without(ms.fit, c.ClaimedByGrant))
	for _, n := range ranked[min(allowed, len(ranked)):] {
		// While a grant is being claimed, the cluster counts on all that it had when it asked.
		isNeeded := n.HasJobs() || t.Grant.Is(queue.Accepted)
		if isNeeded && base.Staying(&n.Record) && !ms.overdue.Has(n) {
			ms.Overstays = true
		} else {
			ms.excess = append(ms.excess, n)
		}
	}
	ms.fit = slices.DeleteFunc(ms.fit, sets.New(ms.excess...).Has)
}

// Staying returns the members that the cluster keeps. Those of a grant all stay until it is complete.
func (ms *Members) Staying() []*base.Node {
	if len(ms.fit) <= ms.Count {
		return ms.fit
	}
	var granted, others []*base.Node
	for _, n := range ms.fit {
		if ms.c.ClaimedByGrant(n) {
			granted = append(granted, n)
		} else {
			others = append(others, n)
		}
	}
	return append(granted, ms.ranked(others)[:min(ms.Count, len(others))]...)
}

func (c *Cluster) fits(n *base.Node) bool {
	switch r := &n.Record; {
	case r.State == allocator.Wiping, r.State == allocator.Unfencing, health.Condemned(r), c.Judge.NoticeFor(n) != nil:
		return false
	}
	return c.IsAskedFor(n)
}

// IsAskedFor reports whether a held node is of the kind that the spec wants.
func (c *Cluster) IsAskedFor(n *base.Node) bool {
	switch {
	case n.Record.Standby != c.Standby:
		return false
	case c.Spec.ByName():
		return c.Spec.names(n)
	}
	return c.choseIt(n) || c.Spec.Selector.Matches(labels.Set(n.Labels))
}

// HasOddSurplus reports whether the cluster has too many nodes, with no edit or replacement to explain it.
// Another pass may have known of a grant or a loss that the caches have yet to show.
func (ms *Members) HasOddSurplus() bool {
	if slices.ContainsFunc(ms.excess, func(n *base.Node) bool { return base.Staying(&n.Record) && n.Record.StuckSince.IsZero() }) {
		return true
	}
	if len(ms.fit) <= ms.Count || ms.c.Grant().Is(queue.Accepted) {
		return false
	}
	kept := base.Without(ms.fit, func(n *base.Node) bool { return n.Record.State == allocator.Draining })
	return len(kept) > ms.Count && slices.ContainsFunc(kept, func(n *base.Node) bool { return n.Record.Generation == ms.c.Generation })
}

// choseIt reports whether the spec's selector is the one that chose the node.
// Such a node stays whatever becomes of its labels, as a pod stays on its node.
func (c *Cluster) choseIt(n *base.Node) bool { return n.Record.Selector == c.Spec.SelectorHash }

// commonestDomain returns the domain that has most of the nodes, or the zero domain if none has any.
func commonestDomain(nodes []*base.Node, key string) domain {
	votes := map[string]int{}
	for _, n := range nodes {
		value, labelled := n.Labels[key]
		switch {
		case !labelled:
		case n.Record.State == allocator.Draining:
			votes[value]++ // Nodes that are leaving must not pull the cluster back to their domain.
		default:
			votes[value] += len(nodes) + 1
		}
	}
	var best domain
	for _, value := range slices.Sorted(maps.Keys(votes)) {
		if best.key == "" || votes[value] > votes[best.value] {
			best = domain{key, value}
		}
	}
	return best
}

// ranked returns the nodes with those last that are the least loss.
func (ms *Members) ranked(nodes []*base.Node) []*base.Node {
	// A node goes before another if it is the first of the two for which one of these holds.
	reasonsToGo := []func(*base.Node) bool{
		ms.overdue.Has,
		func(n *base.Node) bool { return n.Record.State == allocator.Draining },
		func(n *base.Node) bool {
			return n.Record.State != allocator.Open && !n.Record.Prepared || !ms.c.Judge.Usable(n)
		},
		func(n *base.Node) bool { return !n.HasJobs() },
	}
	cost := make(map[*base.Node]int, len(nodes))
	for _, n := range nodes {
		for _, holds := range reasonsToGo {
			cost[n] *= 2
			if holds(n) {
				cost[n]++
			}
		}
	}
	ranked := slices.Clone(nodes)
	slices.SortStableFunc(ranked, func(a, b *base.Node) int { return cmp.Or(cost[a]-cost[b], a.Record.Claimed.Compare(b.Record.Claimed)) })
	return ranked
}

// Request returns what the cluster lacks: first the nodes that it cannot do without, then replacements, then growth.
func (ms *Members) Request() queue.Request {
	if ms.Wanted() == 0 {
		return queue.Request{}
	}
	c := ms.c
	r := queue.Request{Standby: c.Standby, Selector: c.Spec.LabelSelector, TopologyKey: c.Spec.TopologyKey, Tolerations: c.Spec.Tolerations}
	r.Segment = ms.segmentRequest()
	if ms.domain.key != "" {
		r.Domain = &ms.domain.value
	}
	for _, name := range c.Spec.Names {
		if !ms.has(name) {
			r.Names = append(r.Names, name)
		}
	}
	switch {
	case c.Standby:
		r.Count = ms.Wanted()
	case ms.Lacking() > 0:
		r.Count, r.Extra = ms.Lacking(), len(ms.overdue)
	case r.Segment != nil && r.Segment.Lacking == nil:
		r.Count = ms.Wanted() // Whole groups are stuck.
	case ms.Wanted() > ms.Growth.Nodes:
		r.Count, r.Extra = 1, ms.Wanted()-ms.Growth.Nodes-1
	default:
		r.Count, r.Extra = 1, ms.Growth.Nodes-1
		ms.Growth.Narrow(&r)
	}
	return r
}
