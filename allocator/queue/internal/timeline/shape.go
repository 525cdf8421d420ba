package timeline

// This file answers for requests that not just any of their nodes will do for: those with quotas by type, and those in segments.

import (
	"slices"
	"sort"

	"github.com/paddock/paddock/allocator/queue/internal/choose"
	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
)

// Quota limits how many of some Nodes an Account may hold.
type Quota struct {
	Account string
	Nodes   nodeset.Set
	Limit   int
}

// share is the part of a promise that is of one type.
type share struct {
	Quota
	count int
}

// IsShaped reports whether it takes more than a count to tell if some nodes answer a request.
func (r *Request) IsShaped() bool { return len(r.Types) > 0 || r.Segments != nil }

func (r *Request) need(nodes nodeset.Set, caps []nodeset.Cap) *choose.Need {
	return &choose.Need{Least: r.Count, Most: r.Count, Nodes: nodes, Domains: r.Domains, Segments: r.Segments, Caps: caps}
}

// caps returns how many nodes of each type with a quota the request may have.
func (r *Request) caps(room func(Quota) int) (caps []nodeset.Cap) {
	for _, q := range r.Types {
		caps = append(caps, nodeset.Cap{Nodes: q.Nodes, Most: max(room(q), 0)})
	}
	return caps
}

func wholeLimit(q Quota) int { return q.Limit }

// Narrow returns those of some nodes that could answer the request if nothing were held, or nil if they are too few.
func (r *Request) Narrow(nodes nodeset.Set) nodeset.Set {
	for _, q := range r.Types {
		if q.Limit <= 0 {
			nodes = nodes.Without(q.Nodes)
		}
	}
	caps := r.caps(wholeLimit)
	if nodes = r.Domains.Holding(r.Count, nodes); nodes == nil || r.Segments == nil && r.isAmple(caps) {
		return nodes
	}
	enough := nodes.None()
	for domain, count := range r.need(nodes, caps).Counts() {
		if count == r.Count {
			enough = enough.Or(r.Domains.Within(domain, nodes))
		}
	}
	if enough.Count() == 0 {
		return nil
	}
	return enough
}

// Available returns, for each of a request's domains, how many nodes it could be promised for a time.
func (t *Timeline) Available(r Request, at Time) []int {
	free := t.FreeBy(at, r.Nodes)
	if !r.IsShaped() {
		return r.Domains.Counts(free)
	}
	return r.need(free, t.TypeRoom(r, at)).Counts()
}

// TypeRoom returns how many nodes of each type a request could be promised for a time, beside the promises that there are.
func (t *Timeline) TypeRoom(r Request, at Time) []nodeset.Cap {
	return r.caps(func(q Quota) int {
		room := q.Limit - t.Use(q.Account, at) - t.promised(q.Account)
		return min(room, t.spare(q.Account, anyPromise))
	})
}

// HasTypeQuota reports whether the quotas of a request's types have room for it now, whatever is promised.
func (t *Timeline) HasTypeQuota(r Request) bool {
	return r.fitsIn(r.caps(func(q Quota) int { return q.Limit - t.Use(q.Account, Now) }))
}

// fitsIn reports whether the request could be answered within the caps if all its nodes were free.
func (r *Request) fitsIn(caps []nodeset.Cap) bool {
	return r.isAmple(caps) || slices.Contains(r.need(r.Nodes, caps).Counts(), r.Count)
}

func (r *Request) isAmple(caps []nodeset.Cap) bool {
	return !slices.ContainsFunc(caps, func(c nodeset.Cap) bool { return c.Most < r.Count })
}

// typeQuotaAt returns the earliest time that a request can be promised the quotas of its types.
func (t *Timeline) typeQuotaAt(r Request) Time {
	return firstOf(Now, func() []Time { return t.quotaChanges(r) }, func(at Time) bool { return r.fitsIn(t.TypeRoom(r, at)) })
}

// shapedEarliest is [Timeline.Earliest], given that for the count alone.
func (t *Timeline) shapedEarliest(r Request, from Time, domain int) (Time, int) {
	domainAt := func(at Time) int {
		return slices.IndexFunc(t.Available(r, at), func(count int) bool { return count >= r.Count })
	}
	at := firstOf(from, func() []Time { return t.Changes(r) }, func(at Time) bool { return domainAt(at) >= 0 })
	if at == Unknown || r.Domains == nil {
		return at, domain
	}
	return at, domainAt(at)
}

// firstOf returns a time, or else the first of some later ones, from which on a condition holds.
func firstOf(from Time, later func() []Time, holds func(Time) bool) Time {
	if from == Unknown || holds(from) {
		return from
	}
	times := slices.DeleteFunc(later(), func(at Time) bool { return at <= from || at == Unknown })
	slices.Sort(times)
	if i := sort.Search(len(times), func(i int) bool { return holds(times[i]) }); i < len(times) {
		return times[i]
	}
	return Unknown
}

// Pick returns the nodes that a shaped request would best have at a time: those that are free by then, and of these
// the ones that keep the least from others meanwhile. It counts on quota that is not known to come free only if it must.
func (t *Timeline) Pick(r Request, at Time) []int {
	unlimited := r.Nodes
	for _, q := range r.Types {
		unlimited = unlimited.Without(q.Nodes)
	}
	need := r.need(r.Nodes, t.TypeRoom(r, at))
	need.Vital = []nodeset.Set{t.FreeBy(at, r.Nodes), unlimited, r.Nodes.Without(t.free)}
	if picked := need.Best(); picked != nil {
		return picked
	}
	need.Caps = r.caps(wholeLimit)
	return need.Best()
}

// NewPromise returns one that is not yet in force. For a shaped request it settles how many nodes of each type it is for, and which segments.
func (t *Timeline) NewPromise(r Request, at Time) *Promise {
	p := &Promise{Request: r, At: at}
	if !r.IsShaped() {
		return p
	}
	picked := nodeset.New(len(t.holds), t.Pick(r, at)...)
	for _, q := range r.Types {
		if count := picked.Shared(q.Nodes); count > 0 {
			p.shares = append(p.shares, share{q, count})
		} else {
			p.Nodes = p.Nodes.Without(q.Nodes)
		}
	}
	if r.Segments != nil {
		p.Nodes = picked
	}
	return p
}
