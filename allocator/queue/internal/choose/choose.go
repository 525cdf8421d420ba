// Package choose picks the best of the nodes that a request could have.
//
// What is best is the caller's to say, as a list of wishes. A wish is the set of the nodes that meet it.
// One node is better than another if it meets the first wish on which they differ, or else comes first in the pool.
//
// Domains, caps and segments are demands. Wishes and packing only choose among the ways to meet those, so they delay nobody.
package choose

import (
	"slices"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
)

// Need says what to choose.
type Need struct {
	// From Least to Most of the Nodes are wanted, all in one of the Domains.
	Least, Most int
	Nodes       nodeset.Set
	Domains     *nodeset.Domains
	// Caps are never passed.
	Caps []nodeset.Cap
	// Segments is nil if the nodes need not come in groups.
	Segments *Segments
	// Levels are what to pack the nodes into, the widest first. Every node is in a domain of each.
	Levels []*nodeset.Domains
	// Vital wishes count for more than packing, and Weighty ones for more than a tight fit. Slight ones only count within a domain.
	Vital, Weighty, Slight []nodeset.Set
}

// Possible reports whether there can be a choice, at a glance. It spares the caller the wishes where there is none.
func (n *Need) Possible() bool {
	count := n.Nodes.Count()
	// Caps may overlap, so only the tightest is sure to count.
	for _, c := range n.Caps {
		if count-c.Nodes.Shared(n.Nodes)+c.Most < n.Least {
			return false
		}
	}
	return count >= n.Least && slices.Max(n.Domains.Counts(n.Nodes)) >= n.Least
}

// Best returns the chosen nodes, or nil if there are too few. Of the domains that do equally
// well it takes the smallest, which leaves the large ones for large requests.
func (n *Need) Best() []int {
	p := picker{segments: n.Segments, vital: n.telling(n.Vital), weighty: n.telling(n.Weighty)}
	p.wishes = slices.Concat(p.vital, p.weighty, n.telling(n.Slight))
	choose := func(nodes nodeset.Set, count int) []int { return p.choose(nodes, n.Levels, count, n.Caps) }
	if n.Domains == nil {
		return atLeast(n.Least, choose(n.Nodes, n.Most))
	}
	picked := p.inBestDomain(n.Nodes, n.Domains, n.Levels, n.Least, choose)
	if picked == nil || n.Most == n.Least {
		return picked
	}
	return choose(n.Domains.Within(n.Domains.Domain(picked[0]), n.Nodes), n.Most)
}

// Counts returns for each of the Domains how many nodes could be chosen there, up to Most. No node may be in two caps.
func (n *Need) Counts() []int {
	counts := n.Domains.Counts(n.Nodes)
	for _, c := range n.Caps {
		if c.Most >= n.Most || n.Segments != nil {
			continue
		}
		for domain, capped := range n.Domains.Counts(n.Nodes.And(c.Nodes)) {
			counts[domain] -= max(capped-c.Most, 0)
		}
	}
	for domain, count := range counts {
		if n.Segments != nil && count > 0 {
			count = len(picker{segments: n.Segments}.pick(n.Domains.Within(domain, n.Nodes), n.Most, n.Caps))
		}
		counts[domain] = min(count, n.Most)
	}
	return counts
}

func atLeast(least int, picked []int) []int {
	if len(picked) < least {
		return nil
	}
	return picked
}

// telling returns the wishes that some of the nodes meet, and some do not.
func (n *Need) telling(wishes []nodeset.Set) []nodeset.Set {
	return slices.DeleteFunc(slices.Clone(wishes), func(wish nodeset.Set) bool { return !divides(wish, n.Nodes) })
}

func divides(wish, nodes nodeset.Set) bool {
	meet := wish.Shared(nodes)
	return meet > 0 && meet < nodes.Count()
}

// AsManyAs returns the wishes that prefer a node the more of these it meets, whichever they are.
func AsManyAs(wishes []nodeset.Set) []nodeset.Set {
	// atLeast[i] has the nodes that meet more than i.
	var atLeast []nodeset.Set
	for _, wish := range wishes {
		atLeast = append(atLeast, wish.None())
		for i := len(atLeast) - 1; i > 0; i-- {
			atLeast[i] = atLeast[i].Or(atLeast[i-1].And(wish))
		}
		atLeast[0] = atLeast[0].Or(wish)
	}
	return atLeast
}
