package queue

// This file finds the nodes that a request could use.

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue/internal/choose"
	"github.com/paddock/paddock/allocator/queue/internal/match"
	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
)

// passed is the verdict of a check that a node has passed.
const passed = "Pass"

// reach has the nodes that a request could use, whoever holds them. Each set is part of the one before.
type reach struct {
	domains  *nodeset.Domains
	segments *choose.Segments
	// matching nodes are of the kind that it asks for, and not its own already.
	matching nodeset.Set
	// well ones are healthy, and have no taint that bars it.
	well nodeset.Set
	// clear ones hold nothing that its manager cannot clear away.
	clear nodeset.Set
	// usable ones are in a domain that has enough of them. It is nil if none has.
	usable nodeset.Set
}

func (s *snapshot) reachOf(c *cluster) *reach {
	if c.reach != nil {
		return c.reach
	}
	request := &c.Request
	matching := s.inPool.And(request.matching(s.index))
	for key, value := range s.Admissions[c.Owner.UID].Labels {
		matching = matching.And(s.index.WithValue(key, value))
	}
	for _, node := range c.held {
		if isStaying(&s.Nodes[node].Record) {
			matching.Remove(node)
		}
	}
	r := &reach{matching: matching, segments: s.segmentsOf(request.Segment)}
	if request.TopologyKey != "" && request.Domain == nil {
		r.domains = s.index.Domains(request.TopologyKey)
	}
	r.well = r.matching.And(s.healthy).Without(s.index.Barred(c.tolerations()))
	if r.clear = r.well; r.well.Shared(s.littered) > 0 {
		isBeyondIt := func(node int) bool { return !request.Clears.suffice(s.Nodes[node], c.Namespace) }
		r.clear = r.well.Without(r.well.And(s.littered).Where(isBeyondIt))
	}
	r.usable = r.answering(request.least(), r.clear)
	c.reach = r
	return r
}

// answering returns those of some nodes that could answer a request for so many, whatever its quota, or nil if they are too few.
func (r *reach) answering(count int, nodes nodeset.Set) nodeset.Set {
	return (&timeline.Request{Count: count, Domains: r.domains, Segments: r.segments}).Narrow(nodes)
}

func (s *snapshot) segmentsOf(segment *Segment) *choose.Segments {
	if segment == nil {
		return nil
	}
	// A level has a last domain of the nodes that lack the label. No request matches those, so a group that is lacking there stays so.
	segments := &choose.Segments{Domains: s.index.Level(segment.Key), Size: max(segment.Size, 1), Lacking: map[int]int{}}
	for value, count := range segment.Lacking {
		domain, exists := s.index.Domain(segment.Key, value)
		if !exists {
			domain = segments.Domains.Len() - 1
		}
		segments.Lacking[domain] += count
	}
	return segments
}

// matching returns the nodes that are of the kind that a request asks for.
func (r *Request) matching(index *match.Index) nodeset.Set {
	matching := index.Selected(r.Selector)
	if len(r.Fits) > 0 {
		matching = matching.And(index.Fitting(r.Fits))
	}
	if len(r.Names) > 0 {
		matching = matching.And(index.Named(r.Names...))
	}
	if r.Segment != nil {
		matching = matching.And(index.WithLabel(r.Segment.Key))
	}
	switch {
	case r.Domain != nil:
		return matching.And(index.WithValue(r.TopologyKey, *r.Domain))
	case r.TopologyKey != "":
		return matching.And(index.WithLabel(r.TopologyKey))
	}
	return matching
}

// Suits returns those of the nodes that are in the pool, can take work and are
// of the kind that the ticket asks for, whatever their records say.
func (t *Ticket) Suits(nodes []*allocator.Node) (suitable []*allocator.Node) {
	index := match.New(nodes)
	for node := range t.Request.matching(index).Without(index.Barred(t.tolerations())).All() {
		if n := nodes[node]; n.InPool && n.Unusable() == "" {
			suitable = append(suitable, n)
		}
	}
	return suitable
}

// least returns the fewest nodes that answer a request.
func (r *Request) least() int {
	if r.Standby {
		return 1
	}
	return r.Count
}

func (t *Ticket) tolerations() []corev1.Toleration {
	return slices.Concat(t.Request.Tolerations, t.Tolerations)
}

// suffice reports whether all that is on a takeable node can be cleared away.
func (c *Clears) suffice(n Node, tenant string) bool {
	isOccupied := n.Pods > 0 && (n.Tenant == "" || n.Tenant != tenant)
	switch {
	case n.Marked, isOccupied && !c.Pods, len(n.Record.Kept) > 0 && !c.Caches:
		return false
	}
	return !slices.ContainsFunc(n.Record.Undo, func(u allocator.Undo) bool { return !slices.Contains(c.Steps, u.Step) })
}

// claimable returns those of the takeable nodes that a cluster could claim this moment.
//
// One that only lacks a test is still usable. It is about to have one, so it is kept for a head, and nobody is pre-empted in its place.
func (s *snapshot) claimable(c *cluster, nodes nodeset.Set) nodeset.Set {
	nodes = nodes.And(s.reachOf(c).clear)
	if c.Request.Standby {
		nodes = nodes.Without(s.standby)
	}
	for _, check := range c.Request.Tested {
		nodes = nodes.Where(func(node int) bool {
			// The pool tests only idle nodes. The cluster keeps any other closed until it has passed.
			return !s.idle.Has(node) || c.hasTested(&s.Nodes[node].Record, check)
		})
	}
	return nodes
}

func (c *cluster) hasTested(r *allocator.Record, check string) bool {
	return slices.ContainsFunc(r.Checks, func(result allocator.CheckResult) bool {
		isOfCheck := result.Manager == c.Owner.Manager && result.Check == check
		return isOfCheck && result.Verdict == passed && !result.At.Before(c.Arrived)
	})
}
