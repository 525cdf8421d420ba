package queue

// This file says what makes one node better for a cluster than another.

import (
	"maps"
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue/internal/choose"
	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
)

// best returns the nodes that suit a cluster best, or nil if there are too few.
// Where it costs the cluster no work, it leaves others the nodes that they want.
func (s *snapshot) best(c *cluster, need choose.Need, wantedByOthers []nodeset.Set) []int {
	nodes, prefers := need.Nodes, &c.Request.Prefers
	wishes := &need.Vital
	wish := func(met ...nodeset.Set) { *wishes = append(*wishes, met...) }
	avoid := func(bad nodeset.Set) { wish(nodes.Without(bad)) }
	need.Levels, need.Segments = s.levelsFor(c), s.reachOf(c).segments

	avoid(s.obtainable)
	avoid(s.index.Repelling(c.tolerations()))
	avoid(s.doubtful(c))
	for _, name := range slices.Backward(prefers.Not) {
		avoid(s.index.Named(name))
	}
	avoid(s.failed)
	wish(s.reservedFor(c))
	wish(s.near(slices.DeleteFunc(slices.Clone(c.held), s.isLeaving), need.Levels)...)

	// Work that is done already, and work that others' caches would make. Packing comes before these.
	wishes = &need.Weighty
	littered := nodes.And(s.littered)
	keeping := func(matches func(allocator.Kept) bool) nodeset.Set {
		return littered.Where(func(node int) bool { return slices.ContainsFunc(s.Nodes[node].Record.Kept, matches) })
	}
	avoid(nodes.And(s.standby).Where(func(node int) bool { return !c.isPreparedOn(&s.Nodes[node].Record) }))
	wish(s.standby)
	avoid(keeping(func(k allocator.Kept) bool { return k.Namespace != c.Namespace }))
	var caches, images []nodeset.Set
	for _, inputs := range prefers.Caches {
		caches = append(caches, keeping(func(k allocator.Kept) bool { return k.Inputs == inputs && c.canTakeUp(k) }))
	}
	wish(choose.AsManyAs(caches)...)

	for _, wanted := range wantedByOthers {
		avoid(wanted)
	}
	for _, image := range prefers.Images {
		images = append(images, s.index.WithImage(image))
	}
	need.Slight = slices.Concat(s.emptier(nodes), choose.AsManyAs(images))
	return need.Best()
}

// poolLevels returns what nodes are packed into, the widest first.
func (s *snapshot) poolLevels() []*nodeset.Domains {
	if s.levelKeys == nil {
		s.levelKeys = slices.DeleteFunc(append([]string{s.Policy.TypeLabel}, s.Policy.Topology...), func(key string) bool {
			return key == "" || s.index.WithLabel(key).Count() == 0
		})
		for _, key := range s.levelKeys {
			s.levels = append(s.levels, s.index.Level(key))
		}
	}
	return s.levels
}

// levelsFor returns those of a cluster. Nothing is narrower than its segments.
func (s *snapshot) levelsFor(c *cluster) []*nodeset.Domains {
	wider, segment := s.poolLevels(), c.Request.Segment
	if segment == nil {
		return wider
	}
	if i := slices.Index(s.levelKeys, segment.Key); i >= 0 {
		wider = wider[:i]
	}
	return append(slices.Clip(wider), s.reachOf(c).segments.Domains)
}

// near returns, for each level, the nodes of the domains that some nodes are in.
func (s *snapshot) near(nodes []int, levels []*nodeset.Domains) (wishes []nodeset.Set) {
	if len(nodes) == 0 {
		return nil
	}
	for _, level := range levels {
		near := s.setOf(nil)
		for _, node := range nodes {
			if !near.Has(node) {
				near = near.Or(level.Members[level.Domain(node)])
			}
		}
		wishes = append(wishes, near)
	}
	return wishes
}

// isPreparedOn reports whether a standby node is the cluster's own, or has been prepared for its tenant with just its steps.
func (c *cluster) isPreparedOn(r *allocator.Record) bool {
	if r.Owner.UID == c.Owner.UID {
		return true
	}
	return r.Prepared && r.Namespace == c.Namespace && r.Recipe == c.Request.Prefers.Recipe
}

// canTakeUp reports whether a version of a cache is whole, and of the cluster's tenant.
func (c *cluster) canTakeUp(k allocator.Kept) bool {
	if k.Doomed || !k.Hidden.IsZero() {
		return false
	}
	return k.Namespace == c.Namespace && k.BootID != ""
}

// doubtful returns the nodes that could give a cluster both ends of a link that is in doubt.
// Of two takeable ones it has only one, so that the other is as good as any.
func (s *snapshot) doubtful(c *cluster) nodeset.Set {
	has := func(node int) bool {
		return s.holders[node] == c || c.isGranted(s.Nodes[node])
	}
	doubtful := s.setOf(nil)
	for node := range s.linked.All() {
		for _, link := range s.Nodes[node].Record.Links {
			switch peer, exists := s.index.Find(link.Peer); {
			case !exists, link.Manager != c.Owner.Manager:
			case has(node):
				doubtful.Add(peer)
			case has(peer), s.takeable.Has(peer) && !doubtful.Has(peer):
				doubtful.Add(node)
			}
		}
	}
	return doubtful
}

// emptier returns the wishes that prefer a node the fewer pods it has.
func (s *snapshot) emptier(nodes nodeset.Set) (wishes []nodeset.Set) {
	byPods := map[int][]int{}
	for node := range nodes.And(s.littered).All() {
		if pods := s.Nodes[node].Pods; pods > 0 {
			byPods[pods] = append(byPods[pods], node)
		}
	}
	for _, pods := range slices.Backward(slices.Sorted(maps.Keys(byPods))) {
		wishes = append(wishes, nodes.Without(s.setOf(byPods[pods])))
	}
	return wishes
}

// bestToBook returns up to so many more nodes for a reservation by count. They are packed as its team's cluster
// would be. If any type will do, it takes the commonest, since others can have no scarce one in its place.
func (s *snapshot) bestToBook(nodes, booked nodeset.Set, count int) []int {
	if nodes.Count() == 0 {
		return nil
	}
	need := choose.Need{Most: count, Nodes: nodes, Levels: s.poolLevels()}
	need.Vital = s.near(slices.Collect(booked.All()), need.Levels)
	if hasTypes := len(s.levelKeys) > 0 && s.levelKeys[0] == s.Policy.TypeLabel; hasTypes {
		onOffer := slices.DeleteFunc(slices.Clone(need.Levels[0].Members), func(ofType nodeset.Set) bool { return ofType.Shared(nodes) == 0 })
		commonest := slices.MaxFunc(onOffer, func(a, b nodeset.Set) int { return a.Count() - b.Count() })
		need.Weighty = []nodeset.Set{commonest}
	}
	return need.Best()
}
