package plan

// This file decides which of its nodes a cluster keeps.

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/step"
)

// members are the held nodes that the spec can use.
type members struct {
	// fit are sorted by name.
	fit []*Node
	// overdue holds those of them that are due for replacement.
	overdue map[*Node]bool
	domain  domain
	// excess are held beyond what the ticket allows, and go. overstays says that others are too, and stay for their jobs.
	excess    []*Node
	overstays bool
	// count is how many nodes the cluster must have now, and growth what it would take beyond that.
	count  int
	growth growth
}

// lacking is how many nodes it needs, all or none.
func (ms *members) lacking() int { return max(ms.count-len(ms.fit), 0) }

// wanted adds those that it would take singly: replacements for stuck nodes, and growth.
func (ms *members) wanted() int {
	return max(ms.count-len(ms.fit)+len(ms.overdue), 0) + ms.growth.nodes
}

// domain is the value of the topology key on which a cluster's nodes agree. The zero domain is any.
type domain struct{ key, value string }

func (d domain) contains(n *Node) bool {
	value, labelled := n.Labels[d.key]
	return d.key == "" || labelled && value == d.value
}

// members sorts out the held nodes that the spec can use.
func (c *cluster) members() members {
	ms := members{count: c.Nodes.Count, fit: make([]*Node, 0, len(c.held))}
	for _, n := range c.held {
		if c.fits(n) {
			ms.fit = append(ms.fit, n)
		}
	}
	if key := c.Nodes.TopologyKey; key != "" {
		ms.domain = commonestDomain(ms.fit, key)
		ms.fit = slices.DeleteFunc(ms.fit, func(n *Node) bool {
			return !c.choseIt(n) && (ms.domain.key == "" || !ms.domain.contains(n))
		})
	}
	for _, n := range ms.fit {
		if c.overdue(n) {
			if ms.overdue == nil {
				ms.overdue = map[*Node]bool{}
			}
			ms.overdue[n] = true
		}
	}
	c.keepWithinTicket(&ms)
	if c.Nodes.Max > 0 {
		ms = c.autoscale(ms)
	}
	maps.DeleteFunc(ms.overdue, func(n *Node, _ bool) bool { return Find(ms.fit, n.String()) != n })
	return ms
}

// keepWithinTicket drops the nodes that no grant accounts for, such as those of one that was taken back. It ends no job for that.
func (c *cluster) keepWithinTicket(ms *members) {
	t := c.seen.Ticket
	if t == nil || c.Standby {
		return
	}
	size := t.Size
	if c.outranked() {
		size = 0
	}
	if len(ms.fit) <= size {
		return
	}
	ranked := c.ranked(slices.DeleteFunc(slices.Clone(ms.fit), c.claimedByGrant), ms)
	for _, n := range ranked[min(size, len(ranked)):] {
		// While a grant is being claimed, the cluster counts on all that it had when it asked.
		isNeeded := n.hasJobs() || t.Grant.Is(queue.Accepted)
		if isNeeded && isStaying(&n.Record) && !ms.overdue[n] {
			ms.overstays = true
		} else {
			ms.excess = append(ms.excess, n)
		}
	}
	goes := membership(ms.excess, len(ms.fit))
	ms.fit = slices.DeleteFunc(ms.fit, goes)
}

// outranked reports whether an older cluster took the same label at the same time.
func (c *cluster) outranked() bool {
	if c.rival == nil || c.rival.Unreadable != "" {
		return false
	}
	other := c.rival.Record.Owner
	return cmp.Or(other.Created.Compare(c.Owner.Created), cmp.Compare(other.UID, c.Owner.UID)) < 0
}

// allocation says which nodes stay and which are claimed.
type allocation struct {
	staying, claims []*Node
	// short says that the cluster lacks nodes, before the claims.
	short bool
}

// staying returns the members that the cluster keeps. Those of a grant all stay until it is complete.
func (c *cluster) staying(ms *members) []*Node {
	if len(ms.fit) <= ms.count {
		return ms.fit
	}
	var granted, others []*Node
	for _, n := range ms.fit {
		if c.claimedByGrant(n) {
			granted = append(granted, n)
		} else {
			others = append(others, n)
		}
	}
	return append(granted, c.ranked(others, ms)[:min(ms.count, len(others))]...)
}

func (c *cluster) fits(n *Node) bool {
	r := &n.Record
	isGoing := r.State == allocator.Wiping || r.State == allocator.Unfencing || quarantineCause(r) != nil || c.noticeFor(n) != nil
	return !isGoing && c.isAskedFor(n)
}

// isAskedFor reports whether a held node is of the kind that the spec wants.
func (c *cluster) isAskedFor(n *Node) bool {
	switch {
	case n.Record.Standby != c.Standby:
		return false
	case c.Nodes.byName():
		_, named := slices.BinarySearch(c.Nodes.Names, n.Name)
		return named
	}
	return c.choseIt(n) || c.Nodes.Selector.Matches(labels.Set(n.Labels))
}

// hasOddSurplus reports whether the cluster has too many nodes, with no edit or replacement to explain it.
// Another pass may have known of a grant or a loss that the caches have yet to show.
func (c *cluster) hasOddSurplus(ms *members) bool {
	if slices.ContainsFunc(ms.excess, func(n *Node) bool { return isStaying(&n.Record) && n.Record.StuckSince.IsZero() }) {
		return true
	}
	if len(ms.fit) <= ms.count || c.grant().Is(queue.Accepted) {
		return false
	}
	kept := slices.DeleteFunc(slices.Clone(ms.fit), func(n *Node) bool { return n.Record.State == allocator.Draining })
	return len(kept) > ms.count && slices.ContainsFunc(kept, func(n *Node) bool { return n.Record.Generation == c.Generation })
}

// choseIt reports whether the spec's selector is the one that chose the node.
// Such a node stays whatever becomes of its labels, as a pod stays on its node.
func (c *cluster) choseIt(n *Node) bool { return n.Record.Selector == c.Nodes.SelectorHash }

// commonestDomain returns the domain that has most of the nodes, or the zero domain if none has any.
func commonestDomain(nodes []*Node, key string) domain {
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
func (c *cluster) ranked(nodes []*Node, ms *members) []*Node {
	// A node goes before another if it is the first of the two for which one of these holds.
	reasonsToGo := []func(*Node) bool{
		func(n *Node) bool { return ms.overdue[n] },
		func(n *Node) bool { return n.Record.State == allocator.Draining },
		func(n *Node) bool { return n.Record.State != allocator.Open && !n.Record.Prepared || !c.usable(n) },
		func(n *Node) bool { return !n.hasJobs() },
	}
	cost := make(map[*Node]int, len(nodes))
	for _, n := range nodes {
		for _, holds := range reasonsToGo {
			cost[n] *= 2
			if holds(n) {
				cost[n]++
			}
		}
	}
	ranked := slices.Clone(nodes)
	slices.SortStableFunc(ranked, func(a, b *Node) int { return cmp.Or(cost[a]-cost[b], a.Record.Claimed.Compare(b.Record.Claimed)) })
	return ranked
}

// replaceAt is when a stuck node is due for replacement, or zero if it is not stuck.
func (c *cluster) replaceAt(r *allocator.Record) time.Time {
	if c.Nodes.ReplaceAfter == 0 || r.StuckSince.IsZero() {
		return time.Time{}
	}
	return r.StuckSince.Add(c.Nodes.ReplaceAfter)
}

// overdue reports whether the node has been stuck for long enough, and has not recovered since the last pass.
func (c *cluster) overdue(n *Node) bool {
	at := c.replaceAt(&n.Record)
	return !at.IsZero() && c.reached(at) && !c.prepared(n, &n.Record)
}

// clockStuck starts and stops the clock for replacing each staying node.
func (c *cluster) clockStuck(staying []*move) {
	nodesFault := map[string]bool{}
	for _, m := range staying {
		stuck := false
		if c.Nodes.ReplaceAfter > 0 && m.stalled {
			if _, known := nodesFault[m.at]; !known {
				nodesFault[m.at] = c.anotherNodeWouldHelp(m.at, staying)
			}
			stuck = nodesFault[m.at]
		}
		switch running := !m.record.StuckSince.IsZero(); {
		case stuck && !running:
			m.edit().StuckSince = c.Now
			m.store(VerbRecord, m.at, "stuck")
		case !stuck && running && m.at != step.Fence:
			m.edit().StuckSince = time.Time{}
			m.store(VerbRecord, step.Node, "no longer stuck")
		default:
			m.wakeAt(c.replaceAt(m.record))
		}
	}
}

// anotherNodeWouldHelp reports whether a stall at a step is the node's fault. It is if some
// peer has passed the step. With no peer to ask, it is unless the step blames the spec.
func (c *cluster) anotherNodeWouldHelp(name string, peers []*move) bool {
	blamesSpec := slices.ContainsFunc(c.Steps, func(s Step) bool { return s.Name == name && s.BlamesSpec })
	return name == step.Node || c.Nodes.Count == 1 && !blamesSpec ||
		slices.ContainsFunc(peers, func(m *move) bool { return c.isPast(m, name) })
}

func (c *cluster) isPast(m *move, name string) bool {
	n, r := m.node, m.record
	if n.missing() || !n.fenced() {
		return false
	}
	if i := slices.IndexFunc(c.Steps, func(s Step) bool { return s.Name == name }); i >= 0 {
		return c.hasDone(n, r, &c.Steps[i])
	}
	if k := c.Checks.first(func(k *Check) bool { return k.Step == name }); k != nil {
		return c.hasPassed(n, r, k)
	}
	return name == step.Clear && !c.hasForeignPods(n, r)
}
