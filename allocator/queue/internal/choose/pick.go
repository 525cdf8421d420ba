package choose

// This file picks nodes in the order of the wishes, within caps and in segments.

import (
	"cmp"
	"maps"
	"slices"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
)

// Segments asks for whole groups of Size nodes, each within one of the Domains.
type Segments struct {
	Domains *nodeset.Domains
	Size    int
	// Lacking has, by domain, the nodes that make whole the groups which are there already. They come first.
	Lacking map[int]int
}

// picker has what stays the same throughout one choice.
type picker struct {
	segments *Segments
	// wishes has them all, in order.
	vital, weighty, wishes []nodeset.Set
}

// pick returns the best of the nodes that the demands allow, up to count.
func (p picker) pick(nodes nodeset.Set, count int, caps []nodeset.Cap) []int {
	picked := p.pickGreedily(nodes, count, caps)
	orderMatters := len(caps) > 1 || len(caps) == 1 && p.segments != nil
	if len(picked) == count || !orderMatters {
		return picked
	}
	// A node may have used up a cap that another needed more, so those that are in the fewest caps get a try first.
	var uncapped []nodeset.Set
	for _, c := range caps {
		uncapped = append(uncapped, nodes.Without(c.Nodes))
	}
	p.wishes = AsManyAs(uncapped)
	if more := p.pickGreedily(nodes, count, caps); len(more) > len(picked) {
		return more
	}
	return picked
}

func (p picker) pickGreedily(nodes nodeset.Set, count int, caps []nodeset.Cap) []int {
	if p.segments == nil {
		return p.pickSingly(nodes, count, caps)
	}
	var picked []int
	take := func(group []int) {
		picked, caps, nodes = append(picked, group...), spend(caps, group), without(nodes, group)
	}
	domains, size := p.segments.Domains, p.segments.Size
	leavesGap := false
	for _, domain := range slices.Sorted(maps.Keys(p.segments.Lacking)) {
		lack := min(p.segments.Lacking[domain], count-len(picked))
		group := p.pickSingly(domains.Within(domain, nodes), lack, caps)
		take(group)
		leavesGap = leavesGap || len(group) < lack
	}
	if leavesGap {
		return picked
	}
	for _, domain := range p.segmentDomains(nodes, caps) {
		for len(picked) < count {
			group := p.pickSingly(domains.Within(domain, nodes), size, caps)
			if len(group) < size {
				break
			}
			take(group[:min(size, count-len(picked))])
		}
	}
	return picked
}

// segmentDomains returns those that have a whole segment, the best first and then the smallest.
func (p picker) segmentDomains(nodes nodeset.Set, caps []nodeset.Cap) []int {
	domains, size := p.segments.Domains, p.segments.Size
	large := smallestFirst(domains.Counts(nodes), size)
	if len(p.wishes) == 0 {
		return large
	}
	missed := make(map[int][]int, len(large))
	for _, domain := range large {
		missed[domain] = misses(p.pickSingly(domains.Within(domain, nodes), size, caps), p.wishes)
	}
	slices.SortStableFunc(large, func(a, b int) int { return slices.Compare(missed[a], missed[b]) })
	return large
}

func (p picker) pickSingly(nodes nodeset.Set, count int, caps []nodeset.Cap) (picked []int) {
	if count == 0 {
		return nil
	}
	caps = slices.Clone(caps)
	inOrder(nodes, p.wishes, func(node int) bool {
		if slices.ContainsFunc(caps, func(c nodeset.Cap) bool { return c.Most <= 0 && c.Nodes.Has(node) }) {
			return true
		}
		charge(caps, node)
		picked = append(picked, node)
		return len(picked) < count
	})
	return picked
}

func charge(caps []nodeset.Cap, node int) {
	for i := range caps {
		if caps[i].Nodes.Has(node) {
			caps[i].Most--
		}
	}
}

// spend returns what is left of the caps once the nodes are taken.
func spend(caps []nodeset.Cap, nodes []int) []nodeset.Cap {
	left := slices.Clone(caps)
	for _, node := range nodes {
		charge(left, node)
	}
	return left
}

func without(nodes nodeset.Set, taken []int) nodeset.Set {
	rest := slices.Clone(nodes)
	for _, node := range taken {
		rest.Remove(node)
	}
	return rest
}

// inOrder visits the nodes, the best first, for as long as visit returns true.
func inOrder(nodes nodeset.Set, wishes []nodeset.Set, visit func(node int) bool) (more bool) {
	for i, wish := range wishes {
		if divides(wish, nodes) {
			return inOrder(nodes.And(wish), wishes[i+1:], visit) && inOrder(nodes.Without(wish), wishes[i+1:], visit)
		}
	}
	for node := range nodes.All() {
		if !visit(node) {
			return false
		}
	}
	return true
}

// misses counts, for each wish, the nodes that do not meet it.
func misses(nodes []int, wishes []nodeset.Set) []int {
	missed := make([]int, len(wishes))
	for i, wish := range wishes {
		for _, node := range nodes {
			if !wish.Has(node) {
				missed[i]++
			}
		}
	}
	return missed
}

// smallestFirst returns the domains that have at least so many nodes, by their counts.
func smallestFirst(counts []int, least int) (domains []int) {
	for domain, count := range counts {
		if count >= least {
			domains = append(domains, domain)
		}
	}
	slices.SortStableFunc(domains, func(a, b int) int { return cmp.Compare(counts[a], counts[b]) })
	return domains
}
