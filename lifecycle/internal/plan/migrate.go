package plan

// This file takes over the caches of a record of version 1 or 2. Those were filled in place, where their volume leads: under the
// owner's UID with no entry in the record, or under the tenant's with one. Each becomes a version that lies where its link would.

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/step"
)

func (c *cluster) adoptReleasedCaches(m *move) {
	_, hasShown := m.record.Steps[step.ShowCaches]
	hasVersions := slices.ContainsFunc(m.record.Kept, func(k allocator.Kept) bool { return inUse(k) && k.Contents != "" })
	if hasShown || hasVersions || len(c.Caches) == 0 || m.node.Record.Owner.UID != c.Owner.UID {
		return
	}
	allInPlace := true
	for i := range c.Caches {
		cache := &c.Caches[i]
		c.adopt(m, cache)
		at := c.current(m.record, cache)
		allInPlace = allInPlace && at >= 0 && m.record.Kept[at].BootID == m.node.boot() && m.record.Kept[at].Path == cache.Shown.Link()
	}
	if allInPlace {
		g := c.showing(m.node, m.record)
		m.setStep(g.Name, allocator.Step{Fingerprint: g.key.Fingerprint, Done: true, DoneAt: m.record.Steps[step.CacheDirs].DoneAt})
		m.store(VerbRecord, g.Name, "as they lie")
	}
}

// adopt marks a cache as filled if the step that filled it in place has finished.
func (c *cluster) adopt(m *move, cache *Cache) {
	at := slices.IndexFunc(m.record.Kept, func(k allocator.Kept) bool { return inUse(k) && k.Name == cache.Name && k.Inputs == cache.Inputs })
	inputs := cache.Inputs
	switch {
	case at >= 0 && filled(m.record.Kept[at]):
		return
	case at >= 0:
		inputs = digest.Of(inputs, m.record.Kept[at].Path)
	case m.record.Unwiped != c.Owner.UID || cache.Shown.Path != "":
		return
	}
	finished := m.record.Steps[step.CacheDirs].Done
	if !cache.Scratch {
		g := c.progressOf(m.node, m.record, &Step{Name: step.WarmupPrefix + cache.Name, Inputs: inputs, Namespace: c.Namespace})
		finished = g.done()
	}
	if !finished {
		return
	}
	if at < 0 {
		at = len(m.record.Kept)
		m.addKept(allocator.Kept{Root: c.CacheRoot, Path: cache.Shown.Link(), Namespace: c.Namespace, Name: cache.Name, Inputs: cache.Inputs})
	}
	m.editKept()[at].BootID = m.node.boot()
	m.store(VerbRecord, step.CacheDirs, "cache "+cache.Name+" is taken over")
}
