package queue

// This file applies a queue's limits for node types. Each limit is a quota of its own on the timeline, beside the queue's.

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
)

// typeRules are a queue's quotas for the types that it lists. The three slices are in step, in the order of the names.
type typeRules struct {
	names           []string
	guaranteed, max []timeline.Quota
	// lends says that some type may be borrowed.
	lends bool
}

func (s *snapshot) readTypes(l *Limits) (types typeRules) {
	for _, name := range slices.Sorted(maps.Keys(l.Types)) {
		limits := l.Types[name]
		most := ptr.Deref(limits.Max, timeline.Unlimited)
		guaranteed := min(ptr.Deref(limits.Guaranteed, most), most)
		// No queue's name has a slash.
		account, nodes := l.Name+"/"+name, s.index.WithValue(s.Policy.TypeLabel, name)
		types.names = append(types.names, name)
		types.max = append(types.max, timeline.Quota{Account: account, Nodes: nodes, Limit: int(most)})
		types.guaranteed = append(types.guaranteed, timeline.Quota{Account: account, Nodes: nodes, Limit: int(guaranteed)})
		types.lends = types.lends || guaranteed < most
	}
	return types
}

// limitsFor returns the quotas that bind a cluster with these terms.
func (t *typeRules) limitsFor(terms *Terms) []timeline.Quota {
	if terms.Preemptible {
		return t.max
	}
	return t.guaranteed
}

// payer returns whom the queue's nodes count against.
func (q *rules) payer() timeline.Payer { return timeline.Payer{Queue: q.Name, Types: q.types.max} }

// payer returns whom the nodes of a cluster's request count against. A replacement is counted in the queue already, but may be of another type.
func (c *cluster) payer() timeline.Payer {
	if c.Request.Standby {
		return timeline.Payer{}
	}
	return timeline.Payer{Queue: c.charged(), Types: c.queue.types.max}
}

// limitedTo returns a waiter's need within some quotas of types, on those of its open nodes that can answer it. These are nil if none can.
func (w *waiter) limitedTo(quotas []timeline.Quota) timeline.Request {
	need := w.need
	need.Types, need.Nodes = nil, w.open
	for _, q := range quotas {
		if q.Nodes.Shared(w.open) > 0 {
			need.Types = append(need.Types, q)
		}
	}
	if slices.ContainsFunc(need.Types, func(q timeline.Quota) bool { return q.Limit < need.Count }) {
		need.Nodes = need.Narrow(w.open)
	}
	return need
}

// typeLimits returns the quotas that a waiter must keep to. A replacement has room for each node that it has lost.
func (r *round) typeLimits(w *waiter) []timeline.Quota {
	quotas := w.queue.types.limitsFor(&w.Terms)
	switch {
	case w.Request.Standby:
		return nil
	case !w.Request.Replacement:
		return quotas
	}
	quotas = slices.Clone(quotas)
	lost := r.lostTypes(w.cluster)
	for i, q := range quotas {
		quotas[i].Limit = min(max(q.Limit, r.timeline.Use(q.Account, timeline.Now))+lost[w.queue.types.names[i]], timeline.Unlimited)
	}
	return quotas
}

// countTypes counts nodes by their types. It returns nil if none has one.
func (s *snapshot) countTypes(nodes nodeset.Set) (counts map[string]int) {
	for node := range nodes.All() {
		if name := s.Nodes[node].Labels[s.Policy.TypeLabel]; name != "" {
			if counts == nil {
				counts = map[string]int{}
			}
			counts[name]++
		}
	}
	return counts
}

// sound returns the nodes that a cluster keeps and would not replace, with those of its pending grant.
func (s *snapshot) sound(c *cluster) nodeset.Set {
	kept := s.setOf(c.held).Where(func(node int) bool { return !s.isLeaving(node) && !s.isLost(node) })
	return kept.Or(s.setOf(s.granted(c)))
}

// lostTypes counts by type the nodes that a cluster has lost, and may replace.
func (s *snapshot) lostTypes(c *cluster) map[string]int {
	sound := s.sound(c)
	if c.Grant == nil || c.Grant.Types == nil {
		return s.countTypes(s.setOf(c.held).Without(sound).Where(func(node int) bool { return !s.isLeaving(node) }))
	}
	room := c.size() - sound.Count()
	if c.Grant.Pending() && !c.Request.Replacement {
		room += len(c.Grant.Nodes)
	}
	lost, has := map[string]int{}, s.countTypes(sound)
	for _, name := range slices.Sorted(maps.Keys(c.Grant.Types)) {
		lost[name] = max(min(c.Grant.Types[name]-has[name], room), 0)
		room -= lost[name]
	}
	return lost
}

// keepLostTypes charges a cluster's queue for the lost nodes that it no longer holds, so that their replacements find room.
func (r *round) keepLostTypes(c *cluster, until timeline.Time) {
	if len(c.queue.Types) == 0 || len(c.held) >= c.size() && !slices.ContainsFunc(c.held, r.isLeaving) {
		return
	}
	// A lost node that stays is charged already, and a sound one that leaves will not be replaced.
	needsNoRoom := func(node int) bool { return r.isLost(node) != r.isLeaving(node) }
	lost, covered := r.lostTypes(c), r.countTypes(r.setOf(c.held).Where(needsNoRoom))
	for i, name := range c.queue.types.names {
		r.keepVacant(c, c.queue.types.max[i].Account, lost[name]-covered[name], until)
	}
}

// typesWith returns the [Grant.Types] for a grant of some nodes.
func (s *snapshot) typesWith(c *cluster, nodes nodeset.Set) map[string]int {
	types := s.countTypes(s.sound(c).Or(nodes))
	if types == nil || c.Request.Standby {
		return nil
	}
	granted := s.countTypes(nodes)
	for name, lost := range s.lostTypes(c) {
		if lost > granted[name] {
			types[name] += lost - granted[name]
		}
	}
	return types
}

// isLost reports whether a held node is one that its cluster would replace.
func (s *snapshot) isLost(node int) bool {
	n := s.Nodes[node]
	return !isHealthy(n) || !n.Record.StuckSince.IsZero()
}

// typeObjection says why a queue's types will never admit a request for which there are enough nodes, or returns "".
func (r *round) typeObjection(w *waiter) string {
	quotas := slices.Clone(r.typeLimits(w))
	if hasKnownWay := len(w.held) == 0 && w.need.Nodes != nil; hasKnownWay || len(quotas) == 0 {
		return ""
	}
	// What the cluster keeps never makes room for it.
	kept := r.setOf(w.held).Where(func(node int) bool { return isStaying(&r.Nodes[node].Record) })
	for i := range quotas {
		quotas[i].Limit -= kept.Shared(quotas[i].Nodes)
	}
	need := w.need
	if need.Types = quotas; need.Narrow(w.reach.matching) != nil {
		return ""
	}
	return fmt.Sprintf("the cluster needs %d more, and queue %q has a %s", need.Count, w.queue.Name, w.describeTypes(w.reach.matching))
}

// describeTypes returns a waiter's limits for the types of some nodes, as in "limit of 2 for type h100".
func (w *waiter) describeTypes(nodes nodeset.Set) string {
	var limits []string
	types, remark := &w.queue.types, ""
	for i, q := range types.limitsFor(&w.Terms) {
		if q.Nodes.Shared(nodes) == 0 || q.Limit == timeline.Unlimited {
			continue
		}
		kind := "limit"
		if q.Limit < types.max[i].Limit {
			kind, remark = "guarantee", "; only a preemptible cluster may borrow"
		}
		limits = append(limits, fmt.Sprintf("%s of %d for type %s", kind, q.Limit, types.names[i]))
	}
	return strings.Join(limits, " and ") + remark
}

// borrowTypes lets a waiter that is in line within its guarantees have idle nodes of a type beyond them, rather than wait for others.
//
// It leaves alone the nodes of a waiter that may have pre-empted it, and would have to do so again: one that
// has headed a line and now has no promise to protect it, or one that is behind it only until it borrows.
func (r *round) borrowTypes(w *waiter) (granted bool) {
	within := w.need
	w.need = w.widest
	for _, other := range r.line {
		if r.timeline.CountFree(w.need.Nodes) < w.need.Count {
			break // It can have none, whatever the others want.
		}
		if other == w || !other.waits() {
			continue
		}
		wouldReclaim := other.queue != w.queue && !other.borrows && compareWaiters(w, other) < 0
		if wouldReclaim || slices.Contains(r.displaced, other) {
			w.need.Nodes = w.need.Nodes.Without(other.need.Nodes)
		}
	}
	granted = r.fill(w, nil)
	w.need = within
	return granted
}

func (w *waiter) mayBorrowTypes() bool {
	return w.Terms.Preemptible && w.queue.types.lends && w.charged() != "" && len(w.widest.Types) > 0
}

// borrowedQuota returns a guarantee that a holder's queue is beyond: its own, or else that of a type of which the holder has some of the nodes.
func (r *round) borrowedQuota(c *cluster, nodes nodeset.Set) (guarantee timeline.Quota, borrows bool) {
	whole := timeline.Quota{Account: c.queue.Name, Nodes: r.index.All(), Limit: c.queue.guaranteed}
	if r.timeline.Use(whole.Account, timeline.Now) > whole.Limit {
		return whole, true
	}
	for _, q := range c.queue.types.guaranteed {
		isWanted := func(node int) bool { return q.Nodes.Has(node) && nodes.Has(node) }
		if r.timeline.Use(q.Account, timeline.Now) > q.Limit && slices.ContainsFunc(r.keeps(c), isWanted) {
			return q, true
		}
	}
	return whole, false
}

// grantedTypeLimits returns the limits under which a waiter is granted some nodes, for the types that these are of.
func (w *waiter) grantedTypeLimits(nodes nodeset.Set) (limits map[string]int) {
	for i, q := range w.queue.types.limitsFor(&w.Terms) {
		if w.need.Queue == "" || q.Limit == timeline.Unlimited || q.Nodes.Shared(nodes) == 0 {
			continue
		}
		if limits == nil {
			limits = map[string]int{}
		}
		limits[w.queue.types.names[i]] = q.Limit
	}
	return limits
}

// mendTypeQuotas is [snapshot.mendQuotas] for each type. The clusters are those of the queue that have grants, the earliest first.
func (s *snapshot) mendTypeQuotas(queue *rules, clusters []*cluster) {
	for i, name := range queue.types.names {
		for _, c := range slices.Backward(clusters) {
			if c.takenBack {
				continue
			}
			limit, isLimited := c.Grant.TypeLimits[name]
			if !isLimited {
				continue
			}
			quota := queue.types.limitsFor(&c.Terms)[i]
			if s.typeUseAsOf(queue, name, quota.Nodes, c) <= max(limit, quota.Limit) {
				break
			}
			s.takeBack(c)
		}
	}
}

// typeUseAsOf counts the nodes of a type that a queue has from one cluster's grant, and from the grants and claims that came no later.
// Against a complete grant only nodes count that were granted as that type, so that no change of a label ends a job.
func (s *snapshot) typeUseAsOf(queue *rules, name string, ofType nodeset.Set, latest *cluster) (use int) {
	at := latest.Grant.At
	for _, c := range s.clusters {
		if c.queue != queue {
			continue
		}
		nodes := s.setOf(c.held).Where(func(node int) bool { return s.Nodes[node].Record.Claimed.Before(at) })
		if c.hasGrant() && !c.Request.Replacement && compareGrants(c, latest) <= 0 {
			nodes = nodes.Or(s.index.Named(c.Grant.Nodes...).Where(func(node int) bool { return c.Grant.Pending() || s.holders[node] == c }))
		}
		counts := func(node int) bool { return s.holders[node] != c || !s.isLeaving(node) && !s.isLost(node) }
		count := nodes.And(ofType).Where(counts).Count()
		if latest.Grant.Is(Claimed) {
			count = min(count, ptr.Deref(c.Grant, Grant{}).Types[name])
		}
		use += count
	}
	return use
}
