package cache

// This file takes over the caches of a record of version 1 or 2. Those were filled in place, where their volume leads: under the
// owner's UID with no entry in the record, or under the tenant's with one. Each becomes a version that lies where its link would.

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/step"
)

func (f follower) adoptReleased() {
	s, d := f.set, f.d
	if len(s.Caches) == 0 || d.Node.Record.Owner.UID != s.Owner {
		return
	}
	_, hasShown := d.Record.Steps[step.ShowCaches]
	if hasShown || slices.ContainsFunc(d.Record.Kept, func(k allocator.Kept) bool { return inUse(k) && k.Contents != "" }) {
		return
	}
	allInPlace := true
	for i := range s.Caches {
		c := &s.Caches[i]
		f.adopt(c)
		at := s.current(d.Record, c)
		if at < 0 || d.Record.Kept[at].BootID != d.Node.Boot() || d.Record.Kept[at].Path != c.Shown.Link() {
			allInPlace = false
		}
	}
	if allInPlace {
		g := s.showing(d.Node, d.Record)
		d.SetStep(g.Name, allocator.Step{Fingerprint: g.Key.Fingerprint, Done: true, DoneAt: d.Record.Steps[step.CacheDirs].DoneAt})
		d.Note(g.Name, "as they lie")
	}
}

// adopt marks a cache as filled if the step that filled it in place has finished.
func (f follower) adopt(c *Cache) {
	s, d := f.set, f.d
	at := slices.IndexFunc(d.Record.Kept, func(k allocator.Kept) bool { return inUse(k) && k.Name == c.Name && k.Inputs == c.Inputs })
	inputs := c.Inputs
	switch {
	case at >= 0 && filled(d.Record.Kept[at]):
		return
	case at >= 0:
		inputs = digest.Of(inputs, d.Record.Kept[at].Path)
	case d.Record.Unwiped != s.Owner, c.Shown.Path != "":
		return
	}
	finished := d.Record.Steps[step.CacheDirs].Done
	if !c.Scratch {
		g := (&task.Step{Name: step.WarmupPrefix + c.Name, Inputs: inputs, Namespace: s.Namespace}).In(d)
		finished = g.Done()
	}
	if !finished {
		return
	}
	if at < 0 {
		at = len(d.Record.Kept)
		add(d, allocator.Kept{Root: s.Root, Path: c.Shown.Link(), Namespace: s.Namespace, Name: c.Name, Inputs: c.Inputs})
	}
	edit(d, at).BootID = d.Node.Boot()
	d.Note(step.CacheDirs, "cache "+c.Name+" is taken over")
}
