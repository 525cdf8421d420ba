package cache

// This file keeps the list of the nodes on which caches may lie, which outlasts a Node and its record.

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// maxGoneSites is how many Nodes the list remembers after they have gone. Most machines that go never come back.
const maxGoneSites = 2000

// Disks is where caches lie, whoever's they are.
type Disks struct {
	// Root is where this program keeps caches. It is empty if it has no backend for them.
	Root string
	// Sites are the nodes on which caches may lie.
	Sites warmup.Sites
}

// unaccounted returns an entry that stands for all the data of a listed node whose record knows of none.
func (s *Disks) unaccounted(d *base.Draft) (_ allocator.Kept, found bool) {
	site, listed := s.Sites[d.Node.Name]
	if !listed || len(d.Record.Kept) > 0 || d.Record.Unwiped != "" {
		return allocator.Kept{}, false
	}
	return allocator.Kept{Root: s.Root, Path: site.Tenant, Name: "(unknown)"}, true
}

// DoomUnaccounted dooms such data on an idle node. It waits for the pods that
// may be reading it, and leaves the node free to be claimed meanwhile.
func (s *Disks) DoomUnaccounted(d *base.Draft) {
	k, found := s.unaccounted(d)
	if !found {
		return
	}
	k.Hidden, k.Doomed = d.Now, true
	if readers := base.ReadersOf(k); !d.Node.Has(readers.Counts) {
		add(d, k)
		d.Note(step.Purge, "it has caches that its record does not know of")
		// A cache of Nodes may not yet show the label of a cluster that is about to restore its record.
		d.Save.IfEmpty, d.Save.IfUnchanged = readers, d.Node.Node
	}
}

// Wipes reports whether a node has left its tenant, so that nothing under that one's UID is to stay.
func Wipes(r *allocator.Record) bool {
	return r.State == allocator.Wiping || r.State == allocator.Quarantined
}

// AccountedFor returns the paths that a sweep must leave.
func AccountedFor(r *allocator.Record) (paths []string) {
	for _, k := range r.Kept {
		if !k.Doomed {
			paths = append(paths, k.Path)
		}
	}
	if r.Unwiped != "" && !Wipes(r) {
		paths = append(paths, string(r.Unwiped))
	}
	return paths
}

// isNoted reports whether this very claim has listed the node. A stale read cannot show that wrongly.
func (s *Disks) isNoted(d *base.Draft) bool {
	return d.Record.Claim != "" && s.Sites[d.Node.Name].Claim == d.Record.Claim
}

// NoteSite has a node listed that has versions, or is about to.
func (s *Disks) NoteSite(d *base.Draft) {
	r := d.Record
	i := slices.IndexFunc(r.Kept, func(k allocator.Kept) bool { return !k.Doomed && !hidden(k) })
	if i < 0 || s.Root == "" || s.isNoted(d) {
		return
	}
	tenant := warmup.TenantOf(r.Kept[i].Path)
	if site, listed := s.Sites[d.Node.Name]; listed {
		makesDirs := slices.ContainsFunc(r.Kept, func(k allocator.Kept) bool { return !k.Doomed && k.Attempt != "" })
		// The list names the former tenant for as long as that one's data may remain.
		namesFormer := site.Tenant != tenant && site.Tenant != string(r.Unwiped)
		hasItsData := func(k allocator.Kept) bool { return warmup.TenantOf(k.Path) == site.Tenant && (k.Doomed || hidden(k)) }
		if !makesDirs || namesFormer && slices.ContainsFunc(r.Kept, hasItsData) {
			return
		}
	}
	d.Site.Note = &warmup.Site{Tenant: tenant, Claim: cmp.Or(r.Claim, "none"), Noted: d.Now.Truncate(time.Second)}
}

// SiteChanges collects what the moves of one pass ask of the list, so that it takes one write.
type SiteChanges struct {
	sites  warmup.Sites
	change warmup.SiteChange
	agreed bool
	// noted is one of the nodes that are to be listed.
	noted *allocator.Node
}

// Changes returns an empty collection.
func (s *Disks) Changes() *SiteChanges { return &SiteChanges{sites: s.Sites} }

// Add takes a move's part. With agreed, a pause does not hold back the end of the node's wipe.
func (c *SiteChanges) Add(m *base.Move, agreed bool) {
	switch name := m.Node.Name; {
	case m.Site.Forget:
		put(&c.change.Forget, name, c.sites[name])
		c.agreed = c.agreed || agreed
	case m.Site.Note != nil:
		put(&c.change.Note, name, *m.Site.Note)
		c.noted = m.Node.Node
	}
}

func put(sites *warmup.Sites, name string, site warmup.Site) {
	if *sites == nil {
		*sites = warmup.Sites{}
	}
	(*sites)[name] = site
}

// ForgetLongGone strikes off the oldest of the nodes that no longer exist, if there are too many.
func (c *SiteChanges) ForgetLongGone(nodes []*base.Node) {
	if len(c.sites) <= maxGoneSites {
		return
	}
	gone := slices.DeleteFunc(slices.Collect(maps.Keys(c.sites)), func(name string) bool {
		n := base.Find(nodes, name)
		return n != nil && !n.Missing()
	})
	slices.SortFunc(gone, func(a, b string) int {
		return cmp.Or(c.sites[b].Noted.Compare(c.sites[a].Noted), strings.Compare(a, b))
	})
	for _, name := range gone[min(maxGoneSites, len(gone)):] {
		put(&c.change.Forget, name, c.sites[name])
	}
}

// Writes returns the one write, or none.
func (c *SiteChanges) Writes() []base.Write {
	w := base.Write{Detail: "sites", Call: base.ChangeSites{SiteChange: c.change}, Agreed: c.agreed}
	switch {
	case len(c.change.Note) > 0:
		// One node stands for all. From a cache that has stalled, it would list nodes again and again that have long been wiped.
		w.Verb, w.Step, w.IfUnchanged = base.VerbEnsure, step.CacheDirs, c.noted
	case len(c.change.Forget) > 0:
		w.Verb, w.Step = base.VerbRemove, step.Wipe
	default:
		return nil
	}
	return []base.Write{w}
}
