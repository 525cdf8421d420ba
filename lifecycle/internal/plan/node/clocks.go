package node

// This file times how long a node has been stuck.

import (
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/step"
)

// Clocks says when a cluster gives up a node that it could keep.
type Clocks struct {
	// ReplaceAfter is how long a node may be stuck, or zero for ever.
	ReplaceAfter time.Duration
	// With Autoscales, the nodes beyond Count may be empty for IdleAfter.
	Count      int
	Autoscales bool
	IdleAfter  time.Duration
}

// replaceAt is when a stuck node is due for replacement, or zero if it is not stuck.
func (k *Clocks) replaceAt(r *allocator.Record) time.Time {
	if k.ReplaceAfter == 0 || r.StuckSince.IsZero() {
		return time.Time{}
	}
	return r.StuckSince.Add(k.ReplaceAfter)
}

// Overdue reports whether a node has been stuck for long enough, and has not recovered since the last pass.
func (c *Cluster) Overdue(n *base.Node) bool {
	at := c.Clocks.replaceAt(&n.Record)
	return !at.IsZero() && c.Reached(at) && !c.Prepared(n, &n.Record)
}

// clockStuck starts and stops the clock for replacing a staying node. It runs while that is stalled by its own fault.
func (k *Clocks) clockStuck(d *base.Draft, isNodesFault func(step string) bool) {
	stuck := k.ReplaceAfter > 0 && d.Stalled && isNodesFault(d.At)
	switch running := !d.Record.StuckSince.IsZero(); {
	case stuck && !running:
		d.Edit().StuckSince = d.Now
		d.Note(d.At, "stuck")
	case !stuck && running && d.At != step.Fence:
		d.Edit().StuckSince = time.Time{}
		d.Note(step.Node, "no longer stuck")
	default:
		d.WakeAt(k.replaceAt(d.Record))
	}
}

// blame says whose fault a stall is, and remembers that for each step.
type blame struct {
	c     *Cluster
	peers []*base.Node
	known map[string]bool
}

// isTheNodes reports whether another node would get past a step. It would if some peer
// has. With no peer to ask, it would unless the step blames the spec.
func (b *blame) isTheNodes(name string) bool {
	if is, known := b.known[name]; known {
		return is
	}
	s := b.c.Steps.Named(name)
	alone := b.c.Clocks.Count == 1 && (s == nil || !s.BlamesSpec)
	is := name == step.Node || alone || slices.ContainsFunc(b.peers, func(n *base.Node) bool { return b.isPast(n, name) })
	if b.known == nil {
		b.known = map[string]bool{}
	}
	b.known[name] = is
	return is
}

func (b *blame) isPast(n *base.Node, name string) bool {
	c, r := b.c, &n.Record
	switch s, k := c.Steps.Named(name), c.Panel.Checks.OfStep(name); {
	case n.Missing(), !n.Fenced():
		return false
	case s != nil:
		return c.hasDone(n, r, s)
	case k != nil:
		return c.Panel.HasPassed(n, r, k)
	}
	return name == step.Clear && !c.Pods.hasForeign(n, r)
}
