package plan

// This file keeps the list of the nodes on which caches may lie, which outlasts a Node and its record.
//
// A node is listed after its record has a version and before that has a directory. It is struck off after its last
// version is deleted and before the record says so. So a listed node whose record knows of no cache has lost that record.

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// maxGoneSites is how many Nodes the list remembers after they have gone. Most machines that go never come back.
const maxGoneSites = 2000

func (m *move) hasUnaccountedData() bool {
	_, listed := m.Sites[m.node.Name]
	return listed && len(m.record.Kept) == 0 && m.record.Unwiped == ""
}

// unaccountedData returns an entry that stands for all of it.
func (m *move) unaccountedData() allocator.Kept {
	return allocator.Kept{Root: m.CacheRoot, Path: m.Sites[m.node.Name].Tenant, Name: "(unknown)"}
}

// accountedFor returns the paths that a sweep must leave.
func accountedFor(r *allocator.Record) (paths []string) {
	for _, k := range r.Kept {
		if !k.Doomed {
			paths = append(paths, k.Path)
		}
	}
	if r.Unwiped != "" && !wipes(r) {
		paths = append(paths, string(r.Unwiped))
	}
	return paths
}

// siteIsNoted reports whether this very claim has listed the node. A stale read cannot show that wrongly.
func (m *move) siteIsNoted() bool { return m.Sites[m.node.Name].Claim == m.record.Claim }

// noteSite has a node listed that has versions, or is about to.
func (m *move) noteSite() {
	i := slices.IndexFunc(m.record.Kept, func(k allocator.Kept) bool { return !k.Doomed && !hidden(k) })
	if i < 0 || m.CacheRoot == "" || m.siteIsNoted() && m.record.Claim != "" {
		return
	}
	tenant := warmup.TenantOf(m.record.Kept[i].Path)
	if site, listed := m.Sites[m.node.Name]; listed {
		makesDirs := slices.ContainsFunc(m.record.Kept, func(k allocator.Kept) bool { return !k.Doomed && k.Attempt != "" })
		// The list names the former tenant for as long as that one's data may remain.
		hasFormersData := site.Tenant != tenant && slices.ContainsFunc(m.record.Kept, func(k allocator.Kept) bool {
			return warmup.TenantOf(k.Path) == site.Tenant && (k.Doomed || hidden(k)) && site.Tenant != string(m.record.Unwiped)
		})
		if !makesDirs || hasFormersData {
			return
		}
	}
	m.site = &warmup.Site{Tenant: tenant, Claim: cmp.Or(m.record.Claim, "none"), Noted: m.Now.Truncate(time.Second)}
}

// awaitsForgetting has a node struck off whose last version a purge has deleted, and reports whether that has yet to happen.
func (m *move) awaitsForgetting(purge *progress) bool {
	_, listed := m.Sites[m.node.Name]
	if !listed || purge.Work.Cache == nil || len(purge.Work.Cache.Keep) > 0 {
		return false
	}
	m.waitAt(purge.Name)
	m.forgetsSite = true
	return true
}

// siteChange collects what the moves of one pass ask of the list, so that it takes one write.
type siteChange struct {
	warmup.SiteChange
	agreed bool
}

// add takes a move's part, if that rests on a record that is stored.
func (c *siteChange) add(m *move, agreed bool) {
	switch name := m.node.Name; {
	case m.save != nil:
	case m.forgetsSite:
		c.forget(name, m.Sites[name])
		c.agreed = c.agreed || agreed
	case m.site != nil:
		if c.Note == nil {
			c.Note = warmup.Sites{}
		}
		c.Note[name] = *m.site
	}
}

func (c *siteChange) forget(name string, site warmup.Site) {
	if c.Forget == nil {
		c.Forget = warmup.Sites{}
	}
	c.Forget[name] = site
}

// forgetLongGone strikes off the oldest of the nodes that no longer exist, if there are too many.
func (c *siteChange) forgetLongGone(sites warmup.Sites, nodes []*Node) {
	if len(sites) <= maxGoneSites {
		return
	}
	gone := slices.DeleteFunc(slices.Collect(maps.Keys(sites)), func(name string) bool {
		n := Find(nodes, name)
		return n != nil && !n.missing()
	})
	slices.SortFunc(gone, func(a, b string) int { return cmp.Or(sites[b].Noted.Compare(sites[a].Noted), strings.Compare(a, b)) })
	for _, name := range gone[min(maxGoneSites, len(gone)):] {
		c.forget(name, sites[name])
	}
}

func (c *siteChange) appendWrite(writes []Write) []Write {
	w := Write{Call: ChangeSites{c.SiteChange}, Agreed: c.agreed}
	switch {
	case len(c.Note) > 0:
		w.Verb, w.Step, w.Detail = VerbEnsure, step.CacheDirs, "sites"
	case len(c.Forget) > 0:
		w.Verb, w.Step, w.Detail = VerbRemove, step.Wipe, "sites"
	default:
		return writes
	}
	return append(writes, w)
}
