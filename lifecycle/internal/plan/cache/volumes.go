package cache

// This file says which volumes a cluster's caches need.

import (
	"slices"

	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/warmup"
)

// LacksVolume reports whether some cache has no claim for pods to mount. No node opens before it has.
func (s *Set) LacksVolume() bool {
	return slices.ContainsFunc(s.Caches, func(c Cache) bool { return c.Shown.State == "" })
}

// Mountable reports whether pods can mount every cache.
func (s *Set) Mountable() bool {
	return !slices.ContainsFunc(s.Caches, func(c Cache) bool { return c.Shown.State != warmup.VolumeReady })
}

// LieUnderOwner reports whether a cache lies under the cluster's own UID, which a node must then be wiped of.
func (s *Set) LieUnderOwner() bool {
	return slices.ContainsFunc(s.Caches, func(c Cache) bool { return c.Shown.Path == "" })
}

// ReplacesVolumeOf reports whether a step's volume is to be made again. A pod, even a
// finished one, keeps a deleted claim from going and coming back, so its tasks must go.
func (s *Set) ReplacesVolumeOf(of *task.Step) bool {
	if of.Fills == "" {
		return false
	}
	state := s.named(of.Fills).Filling.State
	return state == warmup.VolumeBroken || state == warmup.VolumeRemoved
}

// WantedVolumes returns those that a cluster with these nodes should have. A new claim for pods waits
// while it would give them a leftover. A warm-up has its own only from when a node first has to run it.
func (s *Set) WantedVolumes(held []*base.Node) (wanted []warmup.Volume) {
	for i := range s.Caches {
		c := &s.Caches[i]
		// A Node that is gone can neither follow nor hold up the others. It is closed when it comes back.
		showsLeftover := func(n *base.Node) bool { return !n.Missing() && s.mayShowOld(n, &n.Record, leftoverOf(c.Name)) }
		if c.Shown.State != "" || !slices.ContainsFunc(held, showsLeftover) {
			wanted = append(wanted, c.Shown)
		}
		if c.Scratch {
			continue
		}
		if c.Filling.State != "" || slices.ContainsFunc(held, func(n *base.Node) bool { return s.hasToFill(&n.Record, c) }) {
			wanted = append(wanted, c.Filling)
		}
	}
	return wanted
}

// Standing returns the volumes that have not been removed.
func Standing(volumes []warmup.Volume) []warmup.Volume {
	return base.Without(volumes, func(v warmup.Volume) bool { return v.State == warmup.VolumeRemoved })
}
