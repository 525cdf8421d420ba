package cache

// This file says which versions a cluster wants, and where a node stands with the steps that give it those:
// the directories, a warm-up for each, and the one that shows them.
//
// Their work depends on the node's record, and the proof that a version is filled is the version's entry there.

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// Cache is that of a warm-up, or a scratch directory.
type Cache struct {
	Name string
	// Inputs is a hash of the warm-up, and Contents one of what it reads. Together they name the version that is wanted.
	Inputs, Contents string
	// Unknown, if set, says why there is no Contents.
	Unknown *base.Problem
	Scratch bool
	// User and Size are as in a [warmup.Dir].
	User, Size int64
	// Keep is how long it stays after a release.
	Keep time.Duration
	// Shown is the volume that pods mount, and Filling the warm-up's. One that does not exist has no State.
	Shown, Filling warmup.Volume
}

// Set is the caches of one cluster.
type Set struct {
	Disks
	Caches []Cache
	// Steps are all of the cluster's, those of its caches among them.
	Steps task.Steps
	// Owner is the cluster, and Tenant the UID of its Namespace.
	Owner, Tenant types.UID
	Namespace     string
	// Volumes are those that the cluster has, wanted or not.
	Volumes []warmup.Volume
	// Nonce makes the directories of this pass differ from all others.
	Nonce string
}

func (s *Set) named(name string) *Cache {
	for i := range s.Caches {
		if s.Caches[i].Name == name {
			return &s.Caches[i]
		}
	}
	return nil
}

// stepFilling returns nil for a scratch directory.
func (s *Set) stepFilling(c *Cache) *task.Step { return s.Steps.Named(step.WarmupPrefix + c.Name) }

// tenants reports whether a version is of the cluster's tenant, where this program can use it.
func (s *Set) tenants(k allocator.Kept) bool {
	tenant := warmup.TenantOf(k.Path)
	return k.Root == s.Root && (tenant == string(s.Tenant) || tenant == string(s.Owner))
}

func (s *Set) hasOthersData(r *allocator.Record) bool {
	return slices.ContainsFunc(r.Kept, func(k allocator.Kept) bool { return !s.tenants(k) })
}

// HasLeftovers reports whether a record has a doomed version, or another tenant's. Such a node does not open.
func (s *Set) HasLeftovers(r *allocator.Record) bool { return HasDoomed(r) || s.hasOthersData(r) }

// isVersionOf reports whether a version is the one that a cache asks for.
func (s *Set) isVersionOf(c *Cache, k allocator.Kept) bool {
	switch {
	case k.Name != c.Name, k.Inputs != c.Inputs:
		return false
	case k.Doomed, hidden(k), !s.tenants(k):
		return false
	case c.Unknown != nil:
		// A node keeps what it has, and takes up nothing.
		return inUse(k) && filled(k)
	}
	return k.Contents == c.Contents || k.Contents == ""
}

func (s *Set) wants(k allocator.Kept) bool {
	c := s.named(k.Name)
	return c != nil && s.isVersionOf(c, k)
}

// current returns the index of the version that a record has in use for a cache, or -1.
func (s *Set) current(r *allocator.Record, c *Cache) int {
	return slices.IndexFunc(r.Kept, func(k allocator.Kept) bool { return inUse(k) && s.isVersionOf(c, k) })
}

// Progress finds where a node with record r stands with any of the cluster's steps.
func (s *Set) Progress(n *base.Node, r *allocator.Record, of *task.Step) task.Progress {
	switch {
	case of.Fills != "":
		if i := s.current(r, s.named(of.Fills)); i < 0 || filled(r.Kept[i]) {
			return withoutTask(r, of, i >= 0)
		}
	case of.Name == step.CacheDirs:
		return s.dirsProgress(n, r, of)
	case of.Name == step.ShowCaches:
		return s.showProgress(n, r, of)
	}
	return of.On(s.Owner, n, r)
}

// withoutTask is the progress of a step that has nothing to do, or that cannot begin.
func withoutTask(r *allocator.Record, of *task.Step, done bool) task.Progress {
	return task.Progress{Step: of, Stored: allocator.Step{Fingerprint: r.Steps[of.Name].Fingerprint, Done: done}, Blocked: !done}
}

func (s *Set) dirsProgress(n *base.Node, r *allocator.Record, of *task.Step) task.Progress {
	if !slices.ContainsFunc(s.Caches, func(c Cache) bool { return s.hasToFill(r, &c) }) {
		return withoutTask(r, of, true)
	}
	// The inputs cover the filled versions too, so that they stay the same while one warm-up after another ends.
	var all []warmup.Dir
	request := &warmup.Request{Keep: AccountedFor(r)}
	for i := range s.Caches {
		c := &s.Caches[i]
		at := s.current(r, c)
		if at < 0 {
			continue
		}
		dir := warmup.Dir{Path: r.Kept[at].Path, Scratch: c.Scratch, User: c.User, Size: c.Size}
		if !c.Scratch {
			dir.Link = c.Filling.Link()
		}
		all = append(all, dir)
		if !filled(r.Kept[at]) {
			request.Dirs = append(request.Dirs, dir)
		}
	}
	for _, k := range r.Kept {
		if unused(k) {
			request.Spare = append(request.Spare, k.Path)
		}
	}
	return doing(*of, request, digest.JSON(all)).On(s.Owner, n, r)
}

func (s *Set) hasToFill(r *allocator.Record, c *Cache) bool {
	i := s.current(r, c)
	return i >= 0 && !filled(r.Kept[i])
}

func (s *Set) showProgress(n *base.Node, r *allocator.Record, of *task.Step) task.Progress {
	request := &warmup.Request{}
	var inputs []string
	for i := range s.Caches {
		c := &s.Caches[i]
		at := s.current(r, c)
		if at < 0 {
			return withoutTask(r, of, false)
		}
		k := r.Kept[at]
		dir := warmup.Dir{Path: k.Path, Link: c.Shown.Link(), Scratch: c.Scratch, Rebooted: filled(k) && k.BootID != n.Boot()}
		request.Show, inputs = append(request.Show, dir), append(inputs, dir.Link+" "+dir.Path)
	}
	slices.Sort(inputs)
	return doing(*of, request, digest.Of(inputs...)).On(s.Owner, n, r)
}

// doing returns a copy of a step with the work for one node.
func doing(of task.Step, request *warmup.Request, inputs string) *task.Step {
	of.Work, of.Inputs = base.Work{Cache: request}, inputs
	return &of
}

// showing finds where a node stands with showing its caches. With none, that is done.
func (s *Set) showing(n *base.Node, r *allocator.Record) *task.Progress {
	g := task.Progress{Stored: allocator.Step{Done: true}}
	if show := s.Steps.Named(step.ShowCaches); show != nil {
		g = s.showProgress(n, r, show)
	}
	return &g
}

// MustRecordFirst reports whether a step has to wait until the record says what those before it have done.
// Directories are made only for versions that the record calls unfilled. And once a pod can
// get a version, the record must call it filled, or it could be deleted under that pod.
func MustRecordFirst(d *base.Draft, g *task.Progress, work task.Work) bool {
	if g.Runner.Kind != base.CacheWarmer || g.Fills != "" {
		return false
	}
	_, hasShownBefore := d.Record.Steps[step.ShowCaches]
	couldBeRead := hasShownBefore || d.Record.State == allocator.Open || d.Node.HasJobs()
	if g.Name == step.ShowCaches && !couldBeRead {
		return false // The write that opens the node comes soon enough.
	}
	return work.Any(func(w *task.Progress) bool { return w.Runner.Kind == base.CacheWarmer && w.Unrecorded() })
}

// MayStart reports whether the caches let any of the cluster's steps start. switchWaits says that some node [Set.HoldsUpSwitch].
func (s *Set) MayStart(d *base.Draft, g *task.Progress, switchWaits bool) bool {
	switch {
	case g.Runner.Kind != base.CacheWarmer:
		return true
	case g.Fills != "":
		return s.named(g.Fills).Filling.State == warmup.VolumeReady
	case d.Node.Starting:
		return false
	}
	switch other := OtherTask(d, g.Name, false); {
	case other != nil:
		task.ReportSlowStop(d, g.Name, other)
		return false
	case g.Name == step.CacheDirs:
		return s.isNoted(d)
	case switchWaits:
		return false
	}
	return d.Record.State == allocator.Open || !s.LacksVolume()
}

// NoteFilled marks the versions that a finished step has completed.
func NoteFilled(d *base.Draft, g *task.Progress) {
	for i, k := range d.Record.Kept {
		byWarmup := g.Fills != "" && k.Attempt == g.AttemptID()
		isScratch := g.Name == step.CacheDirs && slices.ContainsFunc(g.Work.Cache.Dirs, func(dir warmup.Dir) bool { return dir.Scratch && dir.Path == k.Path })
		if byWarmup || isScratch {
			version := edit(d, i)
			version.BootID, version.Attempt = d.Node.Boot(), ""
		}
	}
}
