package queues

// This file works out what each Queue and TenantQueue should say.

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator/queue"
	queuev1alpha1 "github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/lifecycle"
)

// maxLine bounds both the queue's waiters and the namespace's own in a TenantQueue.
const maxLine = 20

// standing is how one queue stands.
type standing struct {
	held []usage.Holding
	used []usage.Total
	// line is in the scheduler's order.
	line  []waiter
	share float64
}

type waiter struct {
	*queue.Ticket
	queue.Standing
}

// standings returns those of the queues that have any, by name.
func standings(pool *lifecycle.PoolResult, used []usage.Total) map[string]standing {
	all := map[string]standing{}
	edit := func(name string, change func(*standing)) {
		s := all[name]
		change(&s)
		all[name] = s
	}
	for _, h := range pool.Usage.Held {
		edit(h.Queue, func(s *standing) { s.held = append(s.held, h) })
	}
	for _, t := range used {
		edit(t.Queue, func(s *standing) { s.used = append(s.used, t) })
	}
	for name, share := range pool.Usage.Shares() {
		edit(name, func(s *standing) { s.share = share })
	}
	for _, w := range waiters(pool.Line) {
		edit(cmp.Or(w.Terms.Queue, queue.Default), func(s *standing) { s.line = append(s.line, w) })
	}
	return all
}

func waiters(line lifecycle.Line) (all []waiter) {
	for i := range line.Tickets {
		t := &line.Tickets[i]
		if s, waits := line.Standings[t.Owner.UID]; waits && t.Request.Count > 0 && !t.Request.Standby {
			all = append(all, waiter{t, s})
		}
	}
	place := func(w waiter) int { return cmp.Or(w.Position, math.MaxInt) }
	slices.SortStableFunc(all, func(a, b waiter) int { return cmp.Compare(place(a), place(b)) })
	return all
}

func (s standing) status() queuev1alpha1.QueueStatus {
	status := queuev1alpha1.QueueStatus{Waiting: int32(len(s.line))}
	if s.share > 0 {
		status.RecentShare = fmt.Sprintf("%.0f%%", 100*s.share)
	}
	for _, h := range s.held {
		status.Nodes += int32(h.Nodes)
		if h.Type == "" {
			continue
		}
		if status.Types == nil {
			status.Types = map[string]queuev1alpha1.TypeStatus{}
		}
		status.Types[h.Type] = queuev1alpha1.TypeStatus{Nodes: status.Types[h.Type].Nodes + int32(h.Nodes)}
	}
	return status
}

// seenFrom returns what a namespace may know.
func (s standing) seenFrom(namespace string, limits queuev1alpha1.QueueSpec) v1alpha1.TenantQueueStatus {
	limits.Namespaces = nil
	return v1alpha1.TenantQueueStatus{QueueStatus: s.status(), Limits: limits, Own: s.usageOf(namespace), Line: s.lineFor(namespace)}
}

func (s standing) usageOf(namespace string) (own v1alpha1.NamespaceUsage) {
	for _, h := range s.held {
		if h.Namespace == namespace {
			own.Nodes += int32(h.Nodes)
		}
	}
	hours := func(seconds float64) string { return fmt.Sprintf("%.1f", seconds/3600) }
	sum, byType := 0.0, map[string]string{}
	for _, t := range s.used {
		if t.Namespace == namespace {
			sum, byType[t.Type] = sum+t.NodeSeconds, hours(t.NodeSeconds)
		}
	}
	delete(byType, "")
	own.NodeHours, own.NodeHoursByType = hours(sum), byType
	return own
}

func (s standing) lineFor(namespace string) (line []v1alpha1.Waiter) {
	own := 0
	for i, w := range s.line {
		entry := v1alpha1.Waiter{Position: int32(w.Position), Nodes: int32(w.Request.Count)}
		if w.Owner.Namespace == namespace && own < maxLine {
			entry.Cluster = w.Owner.Name
			own++
		}
		if !w.Estimate.IsZero() {
			entry.EstimatedStart = &metav1.Time{Time: w.Estimate.Round(time.Minute)}
		}
		if i < maxLine || entry.Cluster != "" {
			line = append(line, entry)
		}
	}
	return line
}
