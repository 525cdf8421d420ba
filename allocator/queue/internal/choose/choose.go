// Package choose picks the best of the nodes that a request could have.
//
// What is best is the caller's to say, as a list of wishes. A wish is the set of the nodes that meet it.
// One node is better than another if it meets the first wish on which they differ, or else comes first in the pool.
package choose

import (
	"cmp"
	"slices"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
)

// Need says what to choose.
type Need struct {
	// From Least to Most of the Nodes are wanted, all in one of the Domains.
	Least, Most int
	Nodes       nodeset.Set
	Domains     *nodeset.Domains
	// Caps are never passed. No node is in two.
	Caps []nodeset.Cap
	// Weighty wishes come first, and also count in the choice of a domain. Slight ones only count within it.
	Weighty, Slight []nodeset.Set
}

// Possible reports whether there can be a choice, at a glance. It spares the caller the wishes where there is none.
func (n *Need) Possible() bool {
	count := n.Nodes.Count()
	for _, c := range n.Caps {
		count -= max(c.Nodes.Shared(n.Nodes)-c.Most, 0)
	}
	return count >= n.Least
}

// Best returns the chosen nodes, the best first, or nil if there are too few. Of the domains that
// meet the weighty wishes equally well it takes the smallest, which leaves the large ones for large requests.
func (n *Need) Best() []int {
	weighty := n.telling(n.Weighty)
	var best nodeset.Set
	var fewest []int
	for _, domain := range n.domainsBySize() {
		nodes := n.Domains.Within(domain, n.Nodes)
		picked := n.pick(nodes, weighty, n.Least)
		if len(picked) < n.Least {
			continue
		}
		if missed := misses(picked, weighty); best == nil || slices.Compare(missed, fewest) < 0 {
			best, fewest = nodes, missed
		}
		if len(fewest) == 0 || slices.Max(fewest) == 0 {
			break
		}
	}
	if best == nil {
		return nil
	}
	return n.pick(best, slices.Concat(weighty, n.telling(n.Slight)), n.Most)
}

// telling returns the wishes that some of the nodes meet, and some do not.
func (n *Need) telling(wishes []nodeset.Set) []nodeset.Set {
	all := n.Nodes.Count()
	return slices.DeleteFunc(slices.Clone(wishes), func(wish nodeset.Set) bool {
		meet := wish.Shared(n.Nodes)
		return meet == 0 || meet == all
	})
}

// domainsBySize returns those that have enough nodes, the smallest first.
func (n *Need) domainsBySize() (domains []int) {
	counts := n.Domains.Counts(n.Nodes)
	for domain, count := range counts {
		if count >= n.Least {
			domains = append(domains, domain)
		}
	}
	slices.SortStableFunc(domains, func(a, b int) int { return cmp.Compare(counts[a], counts[b]) })
	return domains
}

// pick returns the best of the nodes that the caps allow, up to count.
func (n *Need) pick(nodes nodeset.Set, wishes []nodeset.Set, count int) (picked []int) {
	caps := slices.Clone(n.Caps)
	inOrder(nodes, wishes, func(node int) bool {
		if i := slices.IndexFunc(caps, func(c nodeset.Cap) bool { return c.Nodes.Has(node) }); i >= 0 {
			if caps[i].Most == 0 {
				return true
			}
			caps[i].Most--
		}
		picked = append(picked, node)
		return len(picked) < count
	})
	return picked
}

// inOrder visits the nodes, the best first, for as long as visit returns true.
func inOrder(nodes nodeset.Set, wishes []nodeset.Set, visit func(node int) bool) (more bool) {
	if len(wishes) > 0 && nodes.Count() > 1 {
		return inOrder(nodes.And(wishes[0]), wishes[1:], visit) && inOrder(nodes.Without(wishes[0]), wishes[1:], visit)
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
