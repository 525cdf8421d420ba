package plan

// This file has the steps that give a node its versions: the directories, a warm-up for each, and the one that shows them.
//
// Their work depends on the node's record, and the proof that a version is filled is the version's entry there.
// Only one of their tasks runs on a node at a time, so that no link is moved under another.

import (
	"slices"
	"strings"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

func (c *cluster) stepNamed(name string) *Step {
	for i := range c.Steps {
		if c.Steps[i].Name == name {
			return &c.Steps[i]
		}
	}
	return nil
}

// stepFilling returns nil for a scratch directory.
func (c *cluster) stepFilling(cache *Cache) *Step { return c.stepNamed(step.WarmupPrefix + cache.Name) }

// progressOn finds where a node with record r stands with one of the spec's steps.
func (c *cluster) progressOn(n *Node, r *allocator.Record, s *Step) progress {
	switch {
	case s.Fills != nil:
		return c.fillingProgress(n, r, s)
	case s.Name == step.CacheDirs:
		return c.dirsProgress(n, r, s)
	case s.Name == step.ShowCaches:
		return c.showProgress(n, r, s)
	}
	return c.progressOf(n, r, s)
}

// withoutTask is the progress of a step that has nothing to do, or that cannot begin.
func withoutTask(r *allocator.Record, s *Step, done bool) progress {
	return progress{Step: s, stored: allocator.Step{Fingerprint: r.Steps[s.Name].Fingerprint, Done: done}, blocked: !done}
}

func (c *cluster) fillingProgress(n *Node, r *allocator.Record, s *Step) progress {
	i := c.current(r, s.Fills)
	if i < 0 || filled(r.Kept[i]) {
		return withoutTask(r, s, i >= 0)
	}
	return c.progressOf(n, r, s)
}

func (c *cluster) dirsProgress(n *Node, r *allocator.Record, s *Step) progress {
	// The inputs cover the filled versions too, so that they stay the same while one warm-up after another ends.
	var all, toMake []warmup.Dir
	for i := range c.Caches {
		cache := &c.Caches[i]
		at := c.current(r, cache)
		if at < 0 {
			continue
		}
		dir := warmup.Dir{Path: r.Kept[at].Path, Scratch: cache.Scratch, User: cache.User, Size: cache.Size}
		if !cache.Scratch {
			dir.Link = cache.Filling.Link()
		}
		all = append(all, dir)
		if !filled(r.Kept[at]) {
			toMake = append(toMake, dir)
		}
	}
	if len(toMake) == 0 {
		return withoutTask(r, s, true)
	}
	request := &warmup.Request{Dirs: toMake, Keep: accountedFor(r)}
	for _, k := range r.Kept {
		if unused(k) {
			request.Spare = append(request.Spare, k.Path)
		}
	}
	return c.progressOf(n, r, s.doing(request, digest.JSON(all)))
}

func (c *cluster) showProgress(n *Node, r *allocator.Record, s *Step) progress {
	request := &warmup.Request{}
	var inputs []string
	for i := range c.Caches {
		cache := &c.Caches[i]
		at := c.current(r, cache)
		if at < 0 {
			return withoutTask(r, s, false)
		}
		k := r.Kept[at]
		dir := warmup.Dir{Path: k.Path, Link: cache.Shown.Link(), Scratch: cache.Scratch, Rebooted: filled(k) && k.BootID != n.boot()}
		request.Show, inputs = append(request.Show, dir), append(inputs, dir.Link+" "+dir.Path)
	}
	slices.Sort(inputs)
	return c.progressOf(n, r, s.doing(request, digest.Of(inputs...)))
}

// doing returns a copy of the step with the work for one node.
func (s Step) doing(request *warmup.Request, inputs string) *Step {
	s.Work, s.Inputs = Work{Cache: request}, inputs
	return &s
}

// showing finds where a node stands with showing its caches. With none, that is done.
func (c *cluster) showing(n *Node, r *allocator.Record) progress {
	s := c.stepNamed(step.ShowCaches)
	if s == nil {
		return progress{stored: allocator.Step{Done: true}}
	}
	return c.progressOn(n, r, s)
}

// mayStartCacheStep reports whether a step of the caches may start. If it waits for a write, it has that made.
func (c *cluster) mayStartCacheStep(m *move, g *progress, work []progress, room *room) bool {
	if g.Fills != nil {
		return g.Fills.Filling.State == warmup.VolumeReady
	}
	// The directories are made only for versions that the record calls unfilled. And once a pod can
	// get a version, the record must call it filled, or it could be deleted under that pod.
	_, hasShownBefore := m.record.Steps[step.ShowCaches]
	onlyOpensAfterwards := g.Name == step.ShowCaches && !hasShownBefore && m.record.State != allocator.Open && !m.node.hasJobs()
	unrecorded := slices.ContainsFunc(work, func(w progress) bool { return w.Runner.Kind == CacheWarmer && w.done() && !w.recorded() })
	if unrecorded && !onlyOpensAfterwards {
		m.recordDone(work)
		return false
	}
	if m.node.Starting || m.otherCacheTask(g.Name, false) != nil {
		return false
	}
	if g.Name == step.CacheDirs {
		return m.siteIsNoted()
	}
	return !room.switchWaits && (m.record.State == allocator.Open || !c.lacksVolume())
}

// otherCacheTask returns a task of the caches, of another step than this, that may still be running.
// With besideWarmups it overlooks those warm-ups that the node still needs.
func (m *move) otherCacheTask(name string, besideWarmups bool) *Task {
	for i := range m.node.Tasks {
		t := &m.node.Tasks[i]
		switch {
		case t.Runner.Kind != CacheWarmer || t.Key.Step == name:
		case besideWarmups && strings.HasPrefix(t.Key.Step, step.WarmupPrefix) && m.keeps(t):
		case m.mayBeRunning(t):
			return t
		}
	}
	return nil
}

// makeRoom dooms the least recently used version if the directories would fit without some, and has them tried again.
func (c *cluster) makeRoom(m *move) {
	if !m.node.hasFailed(step.CacheDirs, warmup.ReasonMakingRoom) || len(c.Caches) == 0 {
		return
	}
	dirs := c.progressOn(m.node, m.record, c.stepNamed(step.CacheDirs))
	spare := slices.DeleteFunc(slices.Clone(m.record.Kept), func(k allocator.Kept) bool { return !unused(k) })
	if dirs.task == nil || dirs.task.Reason != warmup.ReasonMakingRoom || len(spare) == 0 {
		return
	}
	oldest := slices.MinFunc(spare, func(a, b allocator.Kept) int {
		return a.Until.Add(-a.For.Duration).Compare(b.Until.Add(-b.For.Duration))
	})
	m.doomCaches(func(k allocator.Kept) bool { return k.Path == oldest.Path })
	m.runAgain(dirs.Step)
}

// reportUnknownContents names the ConfigMaps and Secrets for want of which no version can be filled.
func (c *cluster) reportUnknownContents(p *ClusterPlan) {
	for i := range c.Caches {
		if unknown := c.Caches[i].Unknown; unknown != nil && c.seen.Workspace.Current {
			p.Problems = append(p.Problems, *unknown)
			p.LookAgainAt(c.Now.Add(AskAgain)) // A right that is granted sends no event.
		}
	}
}
