package usage

// This file finds out from the records who has held what since the ledger's last change.

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
)

// maxSkew is how far ahead of the clock a stored time is believed.
const maxSkew = day

// Counts reports whether a record is of a node that is being used: from its claim to its release, unless it is on standby.
func Counts(r *allocator.Record) bool { return r.Owner.UID != "" && !r.Standby }

// Count returns the ledger as of pool.Now, if what is held has changed or a day has ended. Otherwise it returns
// the ledger as it is. It reads the pool's Now, Nodes, Tickets and Policy, and changes none of its inputs.
//
// A node counts from the claim in its record. A release leaves no trace, so the node counts until the first Count
// that does not see it. Nodes of a cluster that has no ticket are another pool's.
func (l Ledger) Count(pool queue.Pool) (counted Ledger, changed bool) {
	c := l.takeCensus(pool)
	dayEnded := !l.Due().IsZero() && !c.now.Before(l.Due())
	if !dayEnded && len(c.claims) == 0 && c.since.Equal(l.At) && slices.Equal(c.held, l.Held) {
		return l, false
	}
	return l.advance(c, pool.Policy.HalfLife), true
}

// UpTo is [Ledger.Count] for a report: it counts up to pool.Now even if nothing has changed.
func (l Ledger) UpTo(pool queue.Pool) Ledger {
	return l.advance(l.takeCensus(pool), pool.Policy.HalfLife)
}

// Overlooked returns for how long [Ledger.Count] would charge nodes that the ledger lacks though their claims
// are older than it, or zero if there are none. A cache that has missed a release shows such nodes too.
func (l Ledger) Overlooked(pool queue.Pool) time.Duration {
	c := l.takeCensus(pool)
	if len(c.overlooked(l.Held)) == 0 {
		return 0
	}
	return c.now.Sub(c.since)
}

// census is what is held now, as against a ledger.
type census struct {
	// since and now bound the time that has yet to be counted.
	since, now time.Time
	held       []Holding
	// claims are the nodes that were claimed in that time, and older counts the others.
	claims []span
	older  map[Account]int
}

// span is the use of some nodes from a time until now.
type span struct {
	Holding
	from time.Time
}

func (l Ledger) takeCensus(pool queue.Pool) *census {
	c := &census{since: l.At, now: pool.Now.UTC(), older: map[Account]int{}}
	switch {
	case l.At.After(c.now.Add(maxSkew)):
		c.since = c.now // A clock was badly wrong, and waiting for it would stop the count for good.
	case l.At.After(c.now):
		c.now = l.At // That time has been counted.
	}
	tickets := make(map[types.UID]*queue.Ticket, len(pool.Tickets))
	for i := range pool.Tickets {
		tickets[pool.Tickets[i].Owner.UID] = &pool.Tickets[i]
	}
	held := map[Account]int{}
	for _, n := range pool.Nodes {
		if !Counts(&n.Record) {
			continue
		}
		ticket := tickets[n.Record.Owner.UID]
		if ticket == nil {
			continue
		}
		account := Account{
			Queue: cmp.Or(ticket.Terms.Queue, queue.Default), Namespace: cmp.Or(ticket.Namespace, n.Record.Namespace), Type: n.Labels[pool.Policy.TypeLabel],
		}
		switch claimed := n.Record.Claimed; {
		case !claimed.After(c.since), claimed.After(c.now.Add(maxSkew)):
			c.older[account]++
		case claimed.After(c.now):
			continue // Its manager's clock is ahead. A later count finds the claim, and must not find it held already.
		default:
			c.claims = append(c.claims, span{Holding{account, 1}, claimed})
		}
		held[account]++
	}
	for _, account := range slices.SortedFunc(maps.Keys(held), Account.compare) {
		c.held = append(c.held, Holding{account, held[account]})
	}
	return c
}

// spans returns all the use that has yet to be counted, given what was held before.
func (c *census) spans(before []Holding) []span {
	spans := slices.Clone(c.claims)
	if c.since.IsZero() {
		return spans // Nobody knows since when the older ones have been held.
	}
	for _, h := range slices.Concat(before, c.overlooked(before)) {
		spans = append(spans, span{h, c.since})
	}
	return spans
}

// overlooked returns the older claims that the ledger lacks. They have been held all along: a cache had not shown them, or their
// release did not happen. But if a namespace has no more nodes than before, they have only changed their type or queue, and are counted.
func (c *census) overlooked(before []Holding) (lacking []Holding) {
	was, more := map[Account]int{}, map[string]int{}
	for _, h := range before {
		was[h.Account] = h.Nodes
		more[h.Namespace] -= h.Nodes
	}
	for account, nodes := range c.older {
		more[account.Namespace] += nodes
	}
	for _, h := range c.held {
		if nodes := min(c.older[h.Account]-was[h.Account], more[h.Namespace]); nodes > 0 {
			lacking = append(lacking, Holding{h.Account, nodes})
			more[h.Namespace] -= nodes
		}
	}
	return lacking
}
