package timeline

// This file says when a request fits, and what it may have without delaying a promise.

import (
	"math"
	"slices"

	"github.com/paddock/paddock/allocator/queue/internal/choose"
	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
)

// Unlimited is the limit of a queue that has none.
const Unlimited = math.MaxInt32

// Request needs Count of the Nodes, all in one of the Domains.
type Request struct {
	Count   int
	Nodes   nodeset.Set
	Domains *nodeset.Domains
	// Segments is nil if they need not come in groups.
	Segments *choose.Segments
	// The payer's queue may hold no more than Limit with them, and each of its types no more than its own.
	Payer
	Limit int
}

// Within returns the request for the nodes of one of its domains.
func (r Request) Within(domain int) Request {
	r.Nodes = r.Domains.Within(domain, r.Nodes)
	return r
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
	// shares are its nodes of the types that have quotas.
	shares []share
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

// appendCaps adds how many of its nodes a promise can do without: of each type that it has a share of, and of the rest.
func (p *Promise) appendCaps(caps []nodeset.Cap) []nodeset.Cap {
	if p.Whole {
		return append(caps, nodeset.Cap{Nodes: p.Nodes})
	}
	spare := func(nodes nodeset.Set, needed int) nodeset.Cap {
		return nodeset.Cap{Nodes: nodes, Most: max(nodes.Count()-needed, 0)}
	}
	rest, needed := p.Nodes, p.Count
	for _, s := range p.shares {
		caps = append(caps, spare(rest.And(s.Nodes), s.count))
		rest, needed = rest.Without(s.Nodes), needed-s.count
	}
	return append(caps, spare(rest, needed))
}

// of returns how much of an account's quota a promise is for, and the limit that it keeps to there.
func (p *Promise) of(account string) (count, limit int) {
	if account == p.Queue {
		return p.Count, p.Limit
	}
	for _, s := range p.shares {
		if s.Account == account {
			return s.count, s.Limit
		}
	}
	return 0, Unlimited
}

// spare returns how much of an account's quota the promises that count can all do without. It can be negative.
func (t *Timeline) spare(account string, counts func(*Promise) bool) int {
	spare := Unlimited
	for _, p := range t.promises {
		count, limit := p.of(account)
		if count == 0 || !counts(p) {
			continue
		}
		at := p.At
		if p.Firm || at == Unknown {
			at = Now
		}
		spare = min(spare, limit-t.Use(account, at)-t.promised(account))
	}
	return spare
}

// promised returns how much of an account's quota is promised.
func (t *Timeline) promised(account string) (total int) {
	for _, p := range t.promises {
		count, _ := p.of(account)
		total += count
	}
	return total
}

// Room returns how much of its queue's quota a request can have now for a stay, without delaying a promise. It can be negative.
func (t *Timeline) Room(r Request, stay Stay) int {
	if r.Queue == "" {
		return Unlimited
	}
	return t.room(r.Queue, r.Limit, stay)
}

// HasRoom reports whether all of a request's quotas have room for it now, for a stay that delays no promise.
func (t *Timeline) HasRoom(r Request, stay Stay) bool {
	return t.Room(r, stay) >= r.Count && r.fitsIn(t.typeCaps(r, stay))
}

func (t *Timeline) typeCaps(r Request, stay Stay) []nodeset.Cap {
	return r.caps(func(q Quota) int { return t.room(q.Account, q.Limit, stay) })
}

func (t *Timeline) room(account string, limit int, stay Stay) int {
	return min(limit-t.Use(account, Now), t.spare(account, func(p *Promise) bool { return p.Firm || stay.delays(p) }))
}

// Caps returns how many of which nodes a request can have now for a stay, within the quotas of its types and without delaying a promise.
func (t *Timeline) Caps(r Request, stay Stay) []nodeset.Cap {
	caps := t.typeCaps(r, stay)
	for _, p := range t.promises {
		if stay.delays(p) && p.Nodes.Shared(r.Nodes) > 0 {
			caps = p.appendCaps(caps)
		}
	}
	return caps
}

// Take holds nodes for a stay. The promises that it outlasts can count on them no more.
func (t *Timeline) Take(nodes []int, payer Payer, stay Stay) {
	for _, node := range nodes {
		t.Hold(node, payer, stay.Until)
	}
	for _, p := range t.promises {
		if stay.delays(p) {
			p.Nodes = p.Nodes.Without(nodeset.New(len(t.holds), nodes...))
		}
	}
}

// Prolong keeps a payer's nodes until a later time, unless that would delay a promise.
func (t *Timeline) Prolong(nodes []int, payer Payer, until Time) (done bool) {
	stay, set := Stay{Until: until}, nodeset.New(len(t.holds), nodes...)
	for _, c := range t.Caps(Request{Nodes: set}, stay) {
		if c.Nodes.Shared(set) > c.Most {
			return false
		}
	}
	done = t.Try(func() bool {
		for _, node := range nodes {
			t.Hold(node, payer, until)
		}
		isShort := func(q Quota) bool { return q.Nodes.Shared(set) > 0 && t.spare(q.Account, stay.delays) < 0 }
		return t.spare(payer.Queue, stay.delays) >= 0 && !slices.ContainsFunc(payer.Types, isShort)
	})
	if done {
		t.Take(nodes, payer, stay)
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
	switch {
	case r.Queue == "":
		return t.typeQuotaAt(r)
	case t.spare(r.Queue, anyPromise) < r.Count:
		return Unknown
	}
	return max(t.usageOf(r.Queue).downTo(r.Limit-r.Count-t.promised(r.Queue)), t.typeQuotaAt(r))
}

func anyPromise(*Promise) bool { return true }

// Earliest returns when a request has both its nodes and its quota, and in which domain. If the time of
// its nodes is Unknown, the domain is the one that is known to come closest. The request has nodes, and none of a promise's.
func (t *Timeline) Earliest(r Request) (at Time, domain int) {
	if at, domain = t.earliestByCount(r); r.IsShaped() {
		return t.shapedEarliest(r, at, domain)
	}
	return at, domain
}

func (t *Timeline) earliestByCount(r Request) (at Time, domain int) {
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
	coming, most := r.Domains.Counts(t.FreeBy(at, r.Nodes).Without(t.free)), -1
	for domain, count := range t.Available(r, at) {
		if count >= r.Count && coming[domain] > most {
			best, most = domain, coming[domain]
		}
	}
	return best
}

// Soonest returns the nodes that a request should get at a time, as far as they are known to come free.
func (t *Timeline) Soonest(r Request, at Time) []int {
	if r.IsShaped() {
		return slices.DeleteFunc(t.Pick(r, at), func(node int) bool { return t.holds[node].until == Unknown })
	}
	nodes, count := r.Nodes, r.Count
	soonest := make([]int, 0, count)
	if count == 0 {
		return soonest
	}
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
