package cache

// This file brings a claim's versions in line with the spec, and a node from a damaged version to a whole one.

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// follower edits one node's versions.
type follower struct {
	set *Set
	d   *base.Draft
}

// Follow brings a claim's versions in line with the spec. It returns how many
// it has taken up ready for use, and how many that are to be kept it has to fill.
func (s *Set) Follow(d *base.Draft) (hits, misses int) {
	if k, found := s.unaccounted(d); found {
		add(d, k)
		hide(d, len(d.Record.Kept)-1)
	}
	if len(d.Record.Kept)+len(s.Caches) == 0 {
		return 0, 0
	}
	f := follower{s, d}
	f.adoptReleased()
	f.heedLosses()
	f.heedDamage()
	Doom(d, f.isOfNoUse)
	if d.Record.State == allocator.Open && s.hasOthersData(d.Record) {
		d.Enter(allocator.Preparing, base.VerbClose, step.Purge, "its caches are of another tenant")
	}
	for i := range s.Caches {
		c := &s.Caches[i]
		if ready := f.takeUp(c); ready {
			hits++
		} else if c.Keep > 0 {
			misses++
		}
	}
	f.hideReplaced()
	doomUnread(d)
	f.makeRoom()
	WakeAtExpiry(d)
	return hits, misses
}

// NothingToFollow reports whether a node whose record proves every step has no other version, and none that is reported lost.
func (s *Set) NothingToFollow(n *base.Node) bool {
	return len(s.Caches) > 0 && len(n.Record.Kept) == len(s.Caches) && len(n.Losses) == 0
}

// TakeOver deals with the versions that another cluster had in use on standby.
func (s *Set) TakeOver(d *base.Draft) {
	was := &d.Node.Record
	if was.Owner.UID == s.Owner {
		return
	}
	for i, k := range d.Record.Kept {
		switch {
		case !inUse(k), s.wants(k) && filled(k):
		case !filled(k), !was.Steps[step.ShowCaches].Done:
			// That cluster's task may still be filling or showing it. With no attempt named, the purge waits for any.
			version := edit(d, i)
			version.Doomed, version.BootID, version.Attempt = true, "", ""
		default:
			letGo(d, i)
		}
	}
}

// isOfNoUse reports whether a version can go without a thought for readers.
func (f follower) isOfNoUse(k allocator.Kept) bool {
	c := f.set.named(k.Name)
	switch {
	case hidden(k):
		return false
	case !f.set.tenants(k), DueToGo(f.d, k):
		return true
	case !filled(k):
		return !f.set.wants(k) || k.Attempt != f.attemptFor(c)
	case c == nil, inUse(k), f.set.wants(k):
		return false
	}
	return k.Path == c.Shown.Link() // It lies where the link to the wanted one has to.
}

// takeUp gives a cache a version in use, if it can have one, and reports whether that is filled.
func (f follower) takeUp(c *Cache) (ready bool) {
	i := f.set.current(f.d.Record, c)
	if i < 0 {
		i = slices.IndexFunc(f.d.Record.Kept, func(k allocator.Kept) bool { return f.set.isVersionOf(c, k) })
	}
	if i < 0 {
		if c.Unknown == nil {
			f.begin(c)
		}
		return false
	}
	k, keep := f.d.Record.Kept[i], c.Keep
	if warmup.TenantOf(k.Path) == string(f.set.Owner) {
		keep = 0 // No later cluster would find it there.
	}
	learnsContents := k.Contents == "" && c.Unknown == nil
	if unused(k) || k.For.Duration != keep || learnsContents {
		version := edit(f.d, i)
		version.Until, version.For.Duration = time.Time{}, keep
		if learnsContents {
			version.Contents = c.Contents
		}
		f.d.Note(step.CacheDirs, "cache "+c.Name+" is in use")
	}
	return filled(k)
}

// begin lists a new version, with a directory that no other has had.
func (f follower) begin(c *Cache) {
	s, d := f.set, f.d
	if fills := s.stepFilling(c); fills != nil {
		switch g := fills.In(d); {
		case g.Done(), g.Task != nil: // That attempt was for another directory.
			fills.RunAgain(d)
		case g.Stored.Fingerprint == "", g.Outdated:
			d.SetStep(g.Name, allocator.Step{Fingerprint: g.Key.Fingerprint, Attempt: g.Key.Attempt})
		}
	}
	k := allocator.Kept{
		Root: s.Root, Path: string(s.Tenant) + "/" + c.Name + "-" + digest.Of(s.Nonce, d.Node.ID),
		Namespace: s.Namespace, Name: c.Name, Inputs: c.Inputs, Contents: c.Contents, Attempt: f.attemptFor(c),
	}
	k.For.Duration = c.Keep
	add(d, k)
	d.Note(step.CacheDirs, "cache "+c.Name+" gets a new version")
}

// attemptFor identifies the one attempt that may fill a new version of a cache now.
func (f follower) attemptFor(c *Cache) string {
	if c.Scratch {
		return f.d.Record.Claim
	}
	g := f.set.stepFilling(c).In(f.d)
	return g.AttemptID()
}

// hideReplaced hides the versions that no new pod can get any more.
func (f follower) hideReplaced() {
	s, d := f.set, f.d
	for i, k := range d.Record.Kept {
		switch c := s.named(k.Name); {
		case !inUse(k), hidden(k), !filled(k):
		case c == nil:
			if !slices.ContainsFunc(Standing(s.Volumes), func(v warmup.Volume) bool { return v.Name == k.Name }) {
				hide(d, i)
			}
		case s.current(d.Record, c) != i && s.showing(d.Node, d.Record).Recorded():
			hide(d, i)
		}
	}
}

// heedLosses has a node look at its caches again if a pod cannot mount one, and closes it meanwhile.
func (f follower) heedLosses() {
	s, d := f.set, f.d
	for _, loss := range d.Node.Losses {
		switch c := s.named(loss.Name); {
		case c == nil, d.Save != nil:
		case loss.Path == c.Shown.Path:
			f.lookAgain(loss)
		case loss.Path == c.Filling.Path && !c.Scratch:
			g := s.Progress(d.Node, d.Record, s.stepFilling(c))
			if g.Task != nil && g.Task.State == paddock.TaskRunning && loss.At.After(g.Task.Started) {
				g.RunAgain(d)
				d.Note(g.Name, "its directory is gone")
			}
		}
	}
}

// lookAgain takes news from before the caches were last shown for no news.
func (f follower) lookAgain(loss warmup.Loss) {
	g := f.set.showing(f.d.Node, f.d.Record)
	shownAt := cmp.Or(g.Stored.DoneAt, f.d.Record.Since)
	if g.Task != nil {
		shownAt = g.Task.Since
	}
	if g.Done() && loss.At.After(shownAt) {
		g.RunAgain(f.d)
		f.d.Enter(allocator.Preparing, base.VerbClose, g.Name, "its cache is gone")
	}
}

// failedFor returns where the node stands with a step whose attempt that counts has ended for this reason, or nil.
func (f follower) failedFor(name, why string) *task.Progress {
	of := f.set.Steps.Named(name)
	if of == nil || f.d.Node.FirstTask(func(t *base.Task) bool { return t.Reason == why }) == nil {
		return nil // As nearly always, and this costs no hash.
	}
	if g := f.set.Progress(f.d.Node, f.d.Record, of); g.Task != nil && g.Task.Reason == why {
		return &g
	}
	return nil
}

// heedDamage gives up the versions that were found damaged, and closes the node until it has new ones.
func (f follower) heedDamage() {
	g := f.failedFor(step.ShowCaches, warmup.ReasonDamaged)
	if g == nil {
		return
	}
	named := strings.Fields(g.Task.Message)
	for i, k := range f.d.Record.Kept {
		if !slices.Contains(named, k.Path) || k.Doomed {
			continue
		}
		hide(f.d, i)
		if f.d.Record.State == allocator.Open {
			f.d.Enter(allocator.Preparing, base.VerbClose, g.Name, "cache "+k.Name+" is damaged")
		}
	}
}

// makeRoom dooms the least recently used version if the directories would fit without some, and has them tried again.
func (f follower) makeRoom() {
	dirs := f.failedFor(step.CacheDirs, warmup.ReasonMakingRoom)
	if dirs == nil {
		return
	}
	spare := base.Without(f.d.Record.Kept, func(k allocator.Kept) bool { return !unused(k) })
	if len(spare) == 0 {
		return
	}
	oldest := slices.MinFunc(spare, func(a, b allocator.Kept) int {
		return a.Until.Add(-a.For.Duration).Compare(b.Until.Add(-b.For.Duration))
	})
	Doom(f.d, func(k allocator.Kept) bool { return k.Path == oldest.Path })
	dirs.RunAgain(f.d)
}
