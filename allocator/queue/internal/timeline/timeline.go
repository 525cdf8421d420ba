// Package timeline says, for any time from now on, which nodes and how much quota are free.
//
// It has two kinds of entry. A hold keeps a node, or a share of a queue's quota, from now until
// some time; so as time goes on, more is free and never less. A [Promise] keeps nodes and quota for
// a request that starts later. Whatever starts now must leave every promise what it needs.
package timeline

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
)

// Time counts from the moment of the decision.
type Time = time.Duration

const (
	// Now is the time of what is free.
	Now Time = 0
	// Soon is that of what is not free, and is about to be. Nothing that takes an action is sooner.
	Soon Time = 1
	// Unknown is later than any other time.
	Unknown Time = math.MaxInt64
)

// Timeline is the future of one pool.
type Timeline struct {
	holds []hold
	// moments has the nodes by the time at which they are free, the soonest first. It leaves out the Unknown.
	moments []*moment
	free    nodeset.Set
	usage   map[string]*usage
	// swept has the nodes of the first moments, as the last FreeBy left them. The next one most often goes on from there.
	swept struct {
		moments int
		nodes   nodeset.Set
	}

	promises []*Promise

	// undo has what the holds were before the changes of a Try. It is nil outside one.
	undo []change
}

// hold says until when a node is not free, and against whose quota it counts until then.
type hold struct {
	until Time
	accounts
	// place is the node's index in its moment.
	place int
}

// Payer is whom nodes count against: a Queue, unless that is empty, and the one of its Types that a node is of.
type Payer struct {
	Queue string
	Types []Quota
}

// accounts are those of one node. Either may be nil.
type accounts struct{ ofQueue, ofType *usage }

func (a accounts) add(count int, until Time) {
	a.ofQueue.add(count, until)
	a.ofType.add(count, until)
}

type moment struct {
	at    Time
	nodes []int
}

type change struct {
	node int
	was  hold
}

// New returns a timeline in which no node is ever known to be free, and no quota is used.
func New(nodes int) *Timeline {
	t := &Timeline{holds: make([]hold, nodes), free: nodeset.New(nodes), usage: map[string]*usage{}}
	t.swept.nodes = nodeset.New(nodes)
	for i := range t.holds {
		t.holds[i].until = Unknown
	}
	return t
}

// Hold says when a node is free, in place of what was said before. Until then it counts against the payer.
func (t *Timeline) Hold(node int, payer Payer, until Time) {
	a := accounts{ofQueue: t.usageOf(payer.Queue)}
	for _, q := range payer.Types {
		if q.Nodes.Has(node) {
			a.ofType = t.usageOf(q.Account)
		}
	}
	t.set(node, a, until)
}

// Move changes when a node is free, and leaves it with its payer.
func (t *Timeline) Move(node int, until Time) { t.set(node, t.holds[node].accounts, until) }

// Follow gives a node to a payer after its holder, whose quota stays in use for as long as it would have. It is not rolled back.
func (t *Timeline) Follow(node int, payer Payer, until Time) {
	was := t.holds[node]
	t.Hold(node, payer, until)
	was.add(1, was.until)
}

// Charge uses some of an account's quota, without any node. It is not rolled back.
func (t *Timeline) Charge(account string, count int, until Time) {
	t.usageOf(account).add(count, until)
}

// Try runs a function that holds and moves nodes, and rolls that back unless it returns true. Tries do not nest.
func (t *Timeline) Try(changes func() (keep bool)) (kept bool) {
	t.undo = []change{}
	kept = changes()
	undo := t.undo
	t.undo = nil
	if !kept {
		for _, c := range slices.Backward(undo) {
			t.set(c.node, c.was.accounts, c.was.until)
		}
	}
	return kept
}

// FreeAt returns when a node is free.
func (t *Timeline) FreeAt(node int) Time { return t.holds[node].until }

// FreeBy returns those of the nodes that are known to be free by a time.
func (t *Timeline) FreeBy(at Time, nodes nodeset.Set) nodeset.Set {
	if at == Now {
		return nodes.And(t.free)
	}
	swept := &t.swept
	if swept.moments == 0 || t.moments[swept.moments-1].at > at {
		swept.moments = 0
		clear(swept.nodes)
	}
	for ; swept.moments < len(t.moments) && t.moments[swept.moments].at <= at; swept.moments++ {
		for _, node := range t.moments[swept.moments].nodes {
			swept.nodes.Add(node)
		}
	}
	return nodes.And(swept.nodes)
}

// CountFree returns how many of the nodes are free now.
func (t *Timeline) CountFree(nodes nodeset.Set) int { return nodes.Shared(t.free) }

// Use returns how much an account, such as a queue, holds at a time.
func (t *Timeline) Use(account string, at Time) int { return t.usage[account].at(at) }

// Next returns the first time after another at which a node or some quota comes free.
func (t *Timeline) Next(after Time) Time {
	next := Unknown
	if i, _ := t.find(after + 1); i < len(t.moments) {
		next = t.moments[i].at
	}
	for _, u := range t.usage {
		if i := slices.IndexFunc(u.steps, func(s step) bool { return s.until > after }); i >= 0 {
			next = min(next, u.steps[i].until)
		}
	}
	return next
}

// Changes returns the times at which some of a request's nodes or quota come free, in no order.
func (t *Timeline) Changes(r Request) (times []Time) {
	for _, m := range t.moments {
		if slices.ContainsFunc(m.nodes, r.Nodes.Has) {
			times = append(times, m.at)
		}
	}
	return append(times, t.quotaChanges(r)...)
}

func (t *Timeline) quotaChanges(r Request) (times []Time) {
	times = t.usage[r.Queue].appendTimes(times)
	for _, q := range r.Types {
		times = t.usage[q.Account].appendTimes(times)
	}
	return times
}

func (t *Timeline) usageOf(account string) *usage {
	if account == "" {
		return nil
	}
	if t.usage[account] == nil {
		t.usage[account] = &usage{}
	}
	return t.usage[account]
}

// set is the only writer of a hold, and keeps the moments, the free nodes and the usage true to it.
func (t *Timeline) set(node int, a accounts, until Time) {
	was := t.holds[node]
	if t.undo != nil {
		t.undo = append(t.undo, change{node, was})
	}
	t.swept.moments = 0
	was.add(-1, was.until)
	a.add(1, until)
	t.unlist(was)
	t.holds[node] = hold{until: until, accounts: a, place: t.list(node, until)}
	if until == Now {
		t.free.Add(node)
	} else {
		t.free.Remove(node)
	}
}

func (t *Timeline) find(at Time) (index int, exists bool) {
	return slices.BinarySearchFunc(t.moments, at, func(m *moment, at Time) int { return cmp.Compare(m.at, at) })
}

func (t *Timeline) list(node int, at Time) (place int) {
	if at == Unknown {
		return 0
	}
	i, exists := t.find(at)
	if !exists {
		t.moments = slices.Insert(t.moments, i, &moment{at: at})
	}
	t.moments[i].nodes = append(t.moments[i].nodes, node)
	return len(t.moments[i].nodes) - 1
}

func (t *Timeline) unlist(h hold) {
	if h.until == Unknown {
		return
	}
	i, _ := t.find(h.until)
	m := t.moments[i]
	last := m.nodes[len(m.nodes)-1]
	m.nodes[h.place], t.holds[last].place = last, h.place
	if m.nodes = m.nodes[:len(m.nodes)-1]; len(m.nodes) == 0 {
		t.moments = slices.Delete(t.moments, i, i+1)
	}
}
