package choose

// This file packs a choice into the fewest domains, level by level.

import (
	"slices"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
)

// choose returns up to count of the nodes. They are packed, unless that would cost a node or a vital wish.
func (p picker) choose(nodes nodeset.Set, levels []*nodeset.Domains, count int, caps []nodeset.Cap) []int {
	loose := p.pick(nodes, count, caps)
	fillsGaps := p.segments != nil && len(p.segments.Lacking) > 0
	if len(levels) == 0 || len(loose) == 0 || fillsGaps {
		return loose
	}
	missed := misses(loose, p.vital)
	for i, wish := range p.vital {
		if missed[i] == 0 {
			nodes = nodes.And(wish)
		}
	}
	for _, c := range caps {
		if c.Most <= 0 {
			nodes = nodes.Without(c.Nodes)
		}
	}
	packed := p.pack(nodes, levels, len(loose), caps)
	if len(packed) < len(loose) || slices.Compare(misses(packed, p.vital), missed) > 0 {
		return loose
	}
	return packed
}

// pack takes whole domains of the first level, the largest first, until one can hold the rest.
func (p picker) pack(nodes nodeset.Set, levels []*nodeset.Domains, count int, caps []nodeset.Cap) (picked []int) {
	if len(levels) == 0 {
		return p.pick(nodes, count, caps)
	}
	level, narrower := levels[0], levels[1:]
	within := func(nodes nodeset.Set, count int) []int { return p.pack(nodes, narrower, count, caps) }
	for _, largest := range slices.Backward(smallestFirst(level.Counts(nodes), 1)) {
		rest := count - len(picked)
		if last := p.inBestDomain(nodes, level, narrower, rest, within); last != nil {
			return append(picked, last...)
		}
		all := within(level.Within(largest, nodes), rest)
		picked, caps, nodes = append(picked, all...), spend(caps, all), nodes.Without(level.Members[largest])
	}
	return picked
}

// inBestDomain returns count nodes of the one domain that has the best, or nil if none has enough. Of equals it takes the smallest.
func (p picker) inBestDomain(nodes nodeset.Set, domains *nodeset.Domains, levels []*nodeset.Domains, count int, choose func(nodeset.Set, int) []int) (best []int) {
	var fewest []int
	for _, domain := range smallestFirst(domains.Counts(nodes), count) {
		picked := choose(domains.Within(domain, nodes), count)
		if len(picked) < count {
			continue
		}
		flaws := slices.Concat(misses(picked, p.vital), extraDomains(picked, levels), misses(picked, p.weighty))
		if best == nil || slices.Compare(flaws, fewest) < 0 {
			best, fewest = picked, flaws
		}
		if len(fewest) == 0 || slices.Max(fewest) == 0 {
			break
		}
	}
	return best
}

// extraDomains counts, for each level, the domains beyond the first that the nodes are in.
func extraDomains(nodes []int, levels []*nodeset.Domains) []int {
	extra, domains := make([]int, len(levels)), make([]int, len(nodes))
	for i, level := range levels {
		for j, node := range nodes {
			domains[j] = level.Domain(node)
		}
		slices.Sort(domains)
		extra[i] = len(slices.Compact(domains)) - 1
	}
	return extra
}
