package health

// This file says who runs with whom in a cohort.

import (
	"cmp"
	"slices"

	"github.com/paddock/paddock/internal/compare"
)

// startUntested fills groups within each domain, and then from what the domains have left over.
func (c *cohort) startUntested() {
	untested := c.free(func(e *entrant) bool { return e.open() && !e.suspect() })
	slices.SortStableFunc(untested, func(a, b *entrant) int { return cmp.Compare(a.domain, b.domain) })
	var leftOver []*entrant
	for len(untested) > 0 {
		if len(untested) >= c.size && !crosses(untested[:c.size]) {
			c.start(untested[:c.size], c.size)
			c.firstRound, untested = true, untested[c.size:]
		} else {
			leftOver, untested = append(leftOver, untested[0]), untested[1:]
		}
	}
	for ; len(leftOver) >= c.size; leftOver = leftOver[c.size:] {
		c.start(leftOver[:c.size], c.size)
		c.firstRound = true
	}
}

// startWithPartners runs each suspect, and each node that was left over, with good partners.
// A suspect's run leaves out at least one of those that could yet be blamed instead.
func (c *cohort) startWithPartners() {
	for _, e := range c.free((*entrant).open) {
		if e.busy {
			continue
		}
		// Those that were left over are too few for a group, so they share one. A suspect is tested alone.
		tested := []*entrant{e}
		if !e.suspect() {
			tested = c.free(func(o *entrant) bool { return o.open() && !o.suspect() })
		}
		partners := c.free(func(p *entrant) bool { return p.good() && !e.inEveryFailure(p) })
		if again := c.free(func(p *entrant) bool { return p.good() && e.inEveryFailure(p) }); len(again) > 0 {
			// One of those is better than a partner with which it is known to fail.
			sound := slices.DeleteFunc(slices.Clone(partners), func(p *entrant) bool { return brokenBetween(p, e) })
			lacking := max(c.size-len(tested)-len(sound), 0)
			slices.SortStableFunc(again, func(a, b *entrant) int { return compare.TrueFirst(!brokenBetween(a, e), !brokenBetween(b, e)) })
			partners = append(partners, again[:min(lacking, len(again), len(e.trial.Common)-1)]...)
		}
		if len(tested)+len(partners) < c.size {
			continue
		}
		// Across domains if it can be, or a fault that shows only there would be cleared.
		slices.SortStableFunc(partners, func(a, b *entrant) int {
			return cmp.Or(
				compare.TrueFirst(!brokenBetween(a, e), !brokenBetween(b, e)),
				compare.TrueFirst(a.domain != e.domain, b.domain != e.domain),
				compare.TrueFirst(a.trial.Crossed, b.trial.Crossed),
			)
		})
		c.start(append(tested, trusting(partners, c.size-len(tested))...), len(tested))
	}
}

// trusting returns the first so many partners, but for those in doubt with one another while there are others.
// A run that fails on their link would count against the node that is being tested.
func trusting(partners []*entrant, count int) []*entrant {
	var chosen, doubted []*entrant
	for _, p := range partners {
		switch {
		case len(chosen) == count:
			return chosen
		case slices.ContainsFunc(chosen, func(other *entrant) bool { return inDoubt(p, other) }):
			doubted = append(doubted, p)
		default:
			chosen = append(chosen, p)
		}
	}
	return append(chosen, doubted...)[:count]
}

// startShuffles runs suspects with each other in new combinations, while too few nodes are known to be good.
func (c *cohort) startShuffles() {
	good := 0
	for _, e := range c.entrants {
		if e.good() {
			good++
		}
	}
	if good >= c.size {
		return
	}
	left := c.free(func(e *entrant) bool { return e.open() && len(e.trial.Tried) < maxShuffles })
	for len(left) > 1 {
		group := []*entrant{left[0]}
		for _, e := range left[1:] {
			// The second member is what makes the combination new.
			isNew := len(group) > 1 || !e.hasTried(left[0])
			if isNew && len(group) < c.size {
				group = append(group, e)
			}
		}
		tested, partners := len(group), c.free((*entrant).good)
		if tested > 1 && tested+len(partners) >= c.size {
			c.start(append(group, partners[:c.size-tested]...), tested)
		}
		left = slices.DeleteFunc(left[1:], func(e *entrant) bool { return e.busy })
	}
}

// startAcross deals the nodes that have passed only within their domain into groups that span several.
func (c *cohort) startAcross() {
	local := c.free(func(e *entrant) bool { return !e.helper && e.trial.Passed && !e.trial.Crossed })
	slices.SortStableFunc(local, func(a, b *entrant) int { return cmp.Compare(a.domain, b.domain) })
	groups := len(local) / c.size
	for i := range groups {
		var members []*entrant
		for rank := range c.size {
			members = append(members, local[i+rank*groups+rank*(len(local)%c.size)/(c.size-1)])
		}
		if crosses(members) {
			c.start(members, c.size)
		}
	}
}

// startPairs runs the two nodes of a link together again, unless one is a suspect. A link
// that is broken gets one run for each verdict, so that the verdicts are reached.
func (c *cohort) startPairs() {
	for _, e := range c.entrants {
		if e.helper || e.suspect() || e.trial.Aborted {
			continue
		}
		for _, link := range e.links {
			if peer := c.entrant(link.Peer); peer != nil && (!Broken(link) || link.Trial != e.trial.Fingerprint) {
				c.startPair(e, peer)
			}
		}
	}
}

// startPair tests a node with its peer, if both are free. The rest of the group are good nodes, if possible such as neither doubts.
func (c *cohort) startPair(e, peer *entrant) {
	if e.busy || peer.busy {
		return
	}
	if !peer.good() {
		// Where there is no group to be had, only their link keeps two such nodes closed.
		if len(c.entrants) < c.size && e.needsNoGroup() && peer.needsNoGroup() && !peer.suspect() {
			c.start([]*entrant{e, peer}, 2)
		}
		return
	}
	others := c.free(func(o *entrant) bool { return o.good() && o != e && o != peer })
	trusted := func(o *entrant) bool { return !inDoubt(o, e) && !inDoubt(o, peer) }
	slices.SortStableFunc(others, func(a, b *entrant) int { return compare.TrueFirst(trusted(a), trusted(b)) })
	// Once the rest of a cluster is busy, there is nobody to fill the group with.
	size := min(c.size, len(c.entrants))
	if members := append([]*entrant{e, peer}, others...); len(members) >= size {
		c.start(members[:size], 1)
	}
}
