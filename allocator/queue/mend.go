package queue

// This file watches the grants that have been made. Records outrank grants, and an earlier grant outranks a later one.

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/allocator/queue/internal/choose"
	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
	"github.com/paddock/paddock/internal/compare"
)

// mendGrants leaves only pending grants whose nodes can be had, no node in two of them, and no quota passed by one.
func (s *snapshot) mendGrants() {
	var pending []*cluster
	for _, c := range s.clusters {
		switch {
		case !c.Grant.Pending():
		case c.Grant.Is(Offered) && !s.Now.Before(c.Grant.At.Add(AcceptWithin)):
			s.takeBack(c)
			c.Lapse(s.Now)
		case c.Grant.Is(Offered) && !s.isAdmitted(c):
			s.takeBack(c)
		default:
			pending = append(pending, c)
		}
	}
	slices.SortStableFunc(pending, func(a, b *cluster) int { return a.Grant.At.Compare(b.Grant.At) })

	// unspoken nodes are in no grant so far, and free ones in none at all.
	unspoken, free := s.takeable, s.takeable.Without(s.withheld)
	for _, c := range pending {
		free = free.Without(s.index.Named(c.Grant.Nodes...))
	}
	for _, c := range pending {
		nodes := s.mendNodes(c, unspoken, free)
		unspoken, free = unspoken.Without(nodes), free.Without(nodes)
	}
	s.mendQuotas()

	for _, c := range pending {
		if c.Grant.Pending() {
			s.withheld = s.withheld.Without(s.index.Named(c.Grant.Nodes...))
		}
	}
}

// mendNodes puts free nodes in the place of those that a grant can no longer have, or takes it back. It returns those that it is left with.
func (s *snapshot) mendNodes(c *cluster, unspoken, free nodeset.Set) nodeset.Set {
	named := s.index.Named(c.Grant.Nodes...)
	claimed := named.Where(func(node int) bool {
		r := &s.Nodes[node].Record
		return r.Owner.UID == c.Owner.UID && isStaying(r) && r.Standby == c.Request.Standby
	})
	if claimed.Count() == len(c.Grant.Nodes) {
		return claimed
	}
	kept := s.claimable(c, named.And(unspoken))
	need := choose.Need{Least: 1, Nodes: s.claimable(c, free), Domains: s.reachOf(c).domains}
	if fixed := slices.Concat(slices.Collect(claimed.All()), slices.Collect(kept.All())); len(fixed) > 0 {
		domain := need.Domains.Domain(fixed[0])
		kept, need.Nodes = need.Domains.Within(domain, kept), need.Domains.Within(domain, need.Nodes)
	}
	kept = kept.Or(claimed)
	if need.Most = len(c.Grant.Nodes) - kept.Count(); need.Most == 0 {
		return kept
	}
	need.Least = max(c.Request.least()-kept.Count(), 1)
	// The grant was counted with the types that it had. One in segments is made anew, since any other node would break a group.
	for _, q := range c.payer().Types {
		need.Caps = append(need.Caps, nodeset.Cap{Nodes: q.Nodes, Most: named.Without(kept).Shared(q.Nodes)})
	}
	if c.Request.Segment == nil {
		need.Nodes = need.Nodes.Without(s.barred(c, s.end(c, c.duration())))
		kept = kept.Or(s.setOf(s.best(c, need, nil)))
	}
	if kept.Count() < max(c.Request.least(), 1) {
		s.takeBack(c)
		return s.setOf(nil)
	}
	grant := *c.Grant
	grant.Nodes = s.names(kept)
	s.withhold(c, named.Without(kept), len(c.Grant.Nodes)-len(grant.Nodes))
	s.edit(c).Grant = &grant
	return kept
}

// mendQuotas takes back the latest grants of a queue for as long as they pass its quota, as those of two schedulers can.
func (s *snapshot) mendQuotas() {
	granted := map[*rules][]*cluster{}
	for _, c := range s.clusters {
		if isLimited := c.queue.guaranteed < timeline.Unlimited || len(c.queue.Types) > 0; isLimited && c.hasGrant() {
			granted[c.queue] = append(granted[c.queue], c)
		}
	}
	for queue, clusters := range granted {
		slices.SortStableFunc(clusters, compareGrants)
		for _, c := range slices.Backward(clusters) {
			allowed := max(c.limit(), queue.limitFor(&c.Terms))
			if allowed == timeline.Unlimited || s.useAsOf(queue, c.Grant.At) <= allowed {
				break
			}
			s.takeBack(c)
		}
		s.mendTypeQuotas(queue, clusters)
	}
}

// compareGrants puts the earlier first. Within one decision, those with the lower limit count as earlier.
func compareGrants(a, b *cluster) int {
	return cmp.Or(a.Grant.At.Compare(b.Grant.At), cmp.Compare(a.limit(), b.limit()), compare.TrueFirst(!a.Terms.Preemptible, !b.Terms.Preemptible))
}

func (c *cluster) limit() int { return ptr.Deref(c.Grant.Limit, timeline.Unlimited) }

// hasGrant reports whether the last nodes that a cluster was given are known, and count.
func (c *cluster) hasGrant() bool {
	return !c.Request.Standby && (c.Grant.Pending() || c.Grant.Is(Claimed))
}

// useAsOf returns how much of a queue's quota is in use by what was granted up to the time of its latest grant.
// A later claim whose grant is no longer known had a limit of its own, and is no fault of that one.
func (s *snapshot) useAsOf(queue *rules, at time.Time) (use int) {
	for _, c := range s.clusters {
		if c.queue != queue {
			continue
		}
		earlier := 0
		for _, node := range c.held {
			n := s.Nodes[node]
			if !c.isGranted(n) && n.Record.Claimed.Before(at) {
				earlier++
			}
		}
		switch {
		case !c.hasGrant():
			use += earlier
		case c.Grant.Pending() && !c.Request.Replacement:
			use += max(c.size(), earlier) + len(c.Grant.Nodes)
		default:
			use += max(c.size(), earlier)
		}
	}
	for node := range s.ticketless.All() {
		if r := &s.Nodes[node].Record; s.rulesOf(r.Queue) == queue && r.Claimed.Before(at) {
			use++
		}
	}
	return use
}

// takeBack removes a grant. The cluster then gives back by itself what it holds beyond its size.
func (s *snapshot) takeBack(c *cluster) {
	grant := c.Grant
	s.withhold(c, s.index.Named(grant.Nodes...), len(grant.Nodes))
	t := s.edit(c)
	t.Grant, c.takenBack = nil, true
	if grant.Is(Claimed) {
		t.Size = max(t.Size-len(grant.Nodes), 0)
	}
}

// withhold keeps nodes that a grant loses, and so much of its quota, from others until that has been stored.
func (s *snapshot) withhold(c *cluster, nodes nodeset.Set, quota int) {
	for node := range nodes.All() {
		switch {
		case s.holders[node] == c && isStaying(&s.Nodes[node].Record):
			s.withheld.Add(node)
			quota-- // Its record counts.
		case s.takeable.Has(node):
			s.withheld.Add(node)
		}
	}
	if c.charged() != "" {
		c.withheld += max(quota, 0)
	}
	s.again(retry)
}
