package cache

// This file takes a cluster from one version of a cache to the next.

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/step"
)

// mayShowOld reports whether an open node's links may lead to one of its versions that match, and that the spec does not ask for.
func (s *Set) mayShowOld(n *base.Node, r *allocator.Record, matches func(allocator.Kept) bool) bool {
	old := func(k allocator.Kept) bool {
		c := s.named(k.Name)
		return c != nil && filled(k) && !s.isVersionOf(c, k) && matches(k)
	}
	return r.State == allocator.Open && slices.ContainsFunc(r.Kept, old) && !s.showing(n, r).Done()
}

// HoldsUpSwitch reports whether a node has yet to fill a version that is to replace one which its pods get.
func (s *Set) HoldsUpSwitch(n *base.Node) bool {
	r := &n.Record
	return s.mayShowOld(n, r, inUse) && slices.ContainsFunc(s.Caches, func(c Cache) bool {
		return s.current(r, &c) < 0 || s.hasToFill(r, &c)
	})
}

// LeaveBehind closes a node that can do no work if it would have to follow a switch, so that the others need not wait for it.
func (s *Set) LeaveBehind(d *base.Draft) {
	holdsUpClaim := slices.ContainsFunc(s.Caches, func(c Cache) bool {
		return c.Shown.State == "" && s.mayShowOld(d.Node, d.Record, leftoverOf(c.Name))
	})
	if holdsUpClaim || s.mayShowOld(d.Node, d.Record, inUse) {
		d.Enter(allocator.Preparing, base.VerbClose, step.ShowCaches, "it cannot get the new version")
	}
}

// leftoverOf matches the versions of a cache that were never shown to the cluster's pods.
// A link outlasts its cluster, and the removal of its warm-up.
func leftoverOf(name string) func(allocator.Kept) bool {
	return func(k allocator.Kept) bool { return k.Name == name && (!inUse(k) || hidden(k)) }
}

// AwaitReaders says which pods keep another tenant's data on a node.
func (s *Set) AwaitReaders(d *base.Draft) {
	for _, k := range d.Record.Kept {
		if hidden(k) && !s.tenants(k) && d.Node.Has(base.ReadersOf(k).Counts) {
			AwaitPods(d, base.ReadersOf(k))
		}
	}
}
