package queue

// This file is fair share. It gives each waiter a rank, of which the lower goes first.
//
// A rank is recent use, as a share of what holding the whole pool for ever would give, less a credit for the time
// waited. Both are as of stored times, so time alone changes no order. The credit has no bound, so nobody starves.

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// creditPerHalfLife is what waiting makes up for. With a half-life of a week, that is 2% of the pool for each day.
	creditPerHalfLife = 0.14
	// advance is the part of a half-life, six hours in a week, for which a team is charged for the nodes that it holds and
	// for those of its waiters that are ahead. So teams take turns even before either has any use to show.
	advance = 1.0 / 28
)

// team is a queue, or with a namespace that namespace's part of it.
type team struct{ queue, namespace string }

// ranker has what each team has used, in node-seconds.
type ranker struct {
	ofQueue     map[string]float64
	ofNamespace map[team]float64
	halfLife    time.Duration
	// whole is the use of a team that has always held the whole pool.
	whole float64
	// epoch is the earliest arrival.
	epoch time.Time
}

// rank sets the ranks of the waiters. Queues are compared with each other, and then the namespaces of each.
func (s *snapshot) rank(waiters []*waiter) {
	if s.Policy.HalfLife <= 0 || s.Admissions != nil || len(waiters) < 2 {
		return
	}
	k := s.newRanker()
	byQueue := map[*rules][]*waiter{}
	for _, w := range slices.SortedFunc(slices.Values(waiters), compareArrivals) {
		k.epoch = cmp.Or(k.epoch, w.Arrived)
		byQueue[w.queue] = append(byQueue[w.queue], w)
	}
	for queue, own := range byQueue {
		k.rankQueue(queue, own)
	}
}

func (s *snapshot) newRanker() *ranker {
	k := &ranker{ofQueue: map[string]float64{}, ofNamespace: map[team]float64{}, halfLife: s.Policy.HalfLife}
	k.whole = float64(max(s.inPool.Count(), 1)) * k.halfLife.Seconds() / math.Ln2
	add := func(t team, nodeSeconds float64) {
		k.ofQueue[t.queue] += nodeSeconds
		k.ofNamespace[t] += nodeSeconds
	}
	for _, use := range s.Recent {
		add(team{cmp.Or(use.Queue, Default), use.Namespace}, use.NodeSeconds)
	}
	for _, c := range s.clusters {
		nodes := c.size()
		if c.Grant.Pending() && c.charged() != "" {
			nodes += len(c.Grant.Nodes)
		}
		if nodes > 0 {
			add(c.team(), k.inAdvance(nodes))
		}
	}
	return k
}

func (c *cluster) team() team { return team{c.queue.Name, c.Namespace} }

// rankQueue ranks the waiters of one queue, which are in the order of their arrival.
//
// The queue has one place in the line for each of them, dated by that one's arrival. Its namespaces then compete for those places.
func (k *ranker) rankQueue(queue *rules, waiters []*waiter) {
	arrivals := make([]time.Time, len(waiters))
	for i, w := range waiters {
		arrivals[i] = w.Arrived
		w.rank = k.rankOf(k.ofNamespace[w.team()], w.Arrived)
		k.ofNamespace[w.team()] += k.inAdvance(w.Request.Count)
	}
	slices.SortStableFunc(waiters, func(a, b *waiter) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.rank, b.rank))
	})
	use := k.ofQueue[queue.Name]
	for i, w := range waiters {
		w.rank = k.rankOf(use/queue.weight, arrivals[i])
		use += k.inAdvance(w.Request.Count)
	}
}

func (k *ranker) rankOf(use float64, arrived time.Time) float64 {
	return use/k.whole + creditPerHalfLife*arrived.Sub(k.epoch).Seconds()/k.halfLife.Seconds()
}

func (k *ranker) inAdvance(nodes int) float64 { return float64(nodes) * advance * k.halfLife.Seconds() }
