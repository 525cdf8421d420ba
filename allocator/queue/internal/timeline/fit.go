package timeline

// This file says when a request fits, and what it may have without delaying a promise.

import (
	"math"
	"slices"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
)

// Unlimited is the limit of a queue that has none.
const Unlimited = math.MaxInt32

// Request needs Count of the Nodes, all in one of the Domains.
type Request struct {
	Count   int
	Nodes   nodeset.Set
	Domains *nodeset.Domains
	// Queue may hold no more than Limit with them. It is empty if they need no quota.
	Queue string
	Limit int
}

// Promise keeps what a request needs, for a time.
//
// It names no nodes in particular, only those that are free by then: others may have any of these, while enough are left.
// No node is in two promises.
type Promise struct {
	Request
	// At is when. If it is Unknown, the time may come at any moment, and so nothing ends before it.
	At Time
	// Firm keeps its quota from now on, and not only from At, even from those that pass it.
	Firm bool
	// Whole says that it has no nodes to spare, however many are free by then.
	Whole bool
}

// Stay is how long nodes that are taken now are kept from those that have a promise.
type Stay struct {
	Until Time
	// Passes are the promises for which the nodes can be taken back in time.
	Passes []*Promise
}

// delays reports whether what is taken for a stay is lost to the promise.
func (s Stay) delays(p *Promise) bool {
	endsInTime := p.At != Unknown && s.Until <= p.At
	return !endsInTime && !slices.Contains(s.Passes, p)
}

// Promise puts a promise in force. Its nodes must be of one domain and in no other promise. With none, it keeps only quota.
func (t *Timeline) Promise(p *Promise) {
	p.Nodes = t.FreeBy(p.At, p.Nodes)
	t.promises = append(t.promises, p)
}

// Withdraw ends a promise, if it is in force.
func (t *Timeline) Withdraw(p *Promise) {
	t.promises = slices.DeleteFunc(t.promises, func(other *Promise) bool { return other == p })
}

// spareNodes returns how many of a promise's nodes it can do without.
func (p *Promise) spareNodes() int {
	if p.Whole {
		return 0
	}
	return max(p.Nodes.Count()-p.Count, 0)
}

// spareQuota returns how much of its queue's quota a promise can do without. It can be negative.
func (t *Timeline) spareQuota(p *Promise) int {
	at := p.At
	if p.Firm || at == Unknown {
		at = Now
	}
	return p.Limit - t.Use(p.Queue, at) - t.promised(p.Queue)
}

// promised returns how much of a queue's quota is promised.
func (t *Timeline) promised(queue string) (count int) {
	for _, p := range t.promises {
		if p.Queue == queue {
			count += p.Count
		}
	}
	return count
}

// Room returns how much quota a request can have now for a stay, without delaying a promise. It can be negative.
func (t *Timeline) Room(r Request, stay Stay) int {
	if r.Queue == "" {
		return Unlimited
	}
	room := r.Limit - t.Use(r.Queue, Now)
	for _, p := range t.promises {
		if p.Queue == r.Queue && (p.Firm || stay.delays(p)) {
			room = min(room, t.spareQuota(p))
		}
	}
	return room
}

// Caps returns how many of which nodes can be taken now for a stay, without delaying a promise. No node is in two caps.
func (t *Timeline) Caps(stay Stay) (caps []nodeset.Cap) {
	for _, p := range t.promises {
		if stay.delays(p) {
			caps = append(caps, nodeset.Cap{Nodes: p.Nodes, Most: p.spareNodes()})
		}
	}
	return caps
}

// Take holds nodes for a stay. The promises that it outlasts can count on them no more.
func (t *Timeline) Take(nodes []int, queue string, stay Stay) {
	for _, node := range nodes {
		t.Hold(node, queue, stay.Until)
	}
	for _, p := range t.promises {
		if stay.delays(p) {
			p.Nodes = p.Nodes.Without(nodeset.New(len(t.holds), nodes...))
		}
	}
}

// Prolong keeps a queue's nodes until a later time, unless that would delay a promise.
func (t *Timeline) Prolong(nodes []int, queue string, until Time) (done bool) {
	stay, set := Stay{Until: until}, nodeset.New(len(t.holds), nodes...)
	for _, c := range t.Caps(stay) {
		if c.Nodes.Shared(set) > c.Most {
			return false
		}
	}
	done = t.Try(func() bool {
		for _, node := range nodes {
			t.Hold(node, queue, until)
		}
		return !slices.ContainsFunc(t.promises, func(p *Promise) bool {
			return p.Queue == queue && stay.delays(p) && t.spareQuota(p) < 0
		})
	})
	if done {
		t.Take(nodes, queue, stay)
	}
	return done
}

// QuotaLack returns how much more quota must be free at a time, for a request to be promised that time.
func (t *Timeline) QuotaLack(r Request, at Time) int {
	if r.Queue == "" {
		return 0
	}
	return max(t.Use(r.Queue, at)+t.promised(r.Queue)+r.Count-r.Limit, 0)
}

// QuotaAt returns the earliest time that a request can be promised its quota, beside the promises that there are.
func (t *Timeline) QuotaAt(r Request) Time {
	if r.Queue == "" {
		return Now
	}
	for _, p := range t.promises {
		if p.Queue == r.Queue && t.spareQuota(p) < r.Count {
			return Unknown
		}
	}
	return t.usageOf(r.Queue).downTo(r.Limit - r.Count - t.promised(r.Queue))
}

// Earliest returns when a request has both its nodes and its quota, and in which domain. If the time of
// its nodes is Unknown, the domain is the one that is known to come closest. The request has nodes, and none of a promise's.
func (t *Timeline) Earliest(r Request) (at Time, domain int) {
	for node := range r.Nodes.All() {
		domain = r.Domains.Domain(node)
		break
	}
	counts := make([]int, r.Domains.Len())
	for _, m := range t.moments {
		for _, node := range m.nodes {
			if !r.Nodes.Has(node) {
				continue
			}
			here := r.Domains.Domain(node)
			if counts[here]++; counts[here] > counts[domain] {
				domain = here
			}
			if counts[here] == r.Count {
				return max(m.at, t.QuotaAt(r)), here
			}
		}
	}
	return Unknown, domain
}

// LeastIdle returns, of the domains in which a request has its nodes by a time, the one that keeps the fewest idle until then.
func (t *Timeline) LeastIdle(r Request, at Time) (best int) {
	free := t.FreeBy(at, r.Nodes)
	coming, most := r.Domains.Counts(free.Without(t.free)), -1
	for domain, count := range r.Domains.Counts(free) {
		if count >= r.Count && coming[domain] > most {
			best, most = domain, coming[domain]
		}
	}
	return best
}

// Soonest returns up to count of the nodes that are free at a known time, the soonest first.
func (t *Timeline) Soonest(nodes nodeset.Set, count int) []int {
	soonest := make([]int, 0, count)
	for _, m := range t.moments {
		for _, node := range m.nodes {
			if !nodes.Has(node) {
				continue
			}
			if soonest = append(soonest, node); len(soonest) == count {
				return soonest
			}
		}
	}
	return soonest
}
