package plan

// This file follows the versions of caches on a node.
//
// A version is in the record before its directory exists, and stays there until that is gone:
//
//	filling -> filled -> kept, with an expiry, once the node leaves -> filled again, for the same tenant
//	                  -> hidden, once it is replaced or damaged, until the pods that may read it have ended
//	from any of them  -> doomed -> purged, and struck from the record
//
// One attempt of a warm-up fills it, and no other ever writes to it. It is doomed before its purge starts, so
// nobody takes up one that is half deleted. A node that has a doomed version, or another tenant's, does not open.

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

func inUse(k allocator.Kept) bool  { return !k.Doomed && k.Until.IsZero() }
func unused(k allocator.Kept) bool { return !k.Doomed && !k.Until.IsZero() }
func hidden(k allocator.Kept) bool { return !k.Doomed && !k.Hidden.IsZero() }
func filled(k allocator.Kept) bool { return k.BootID != "" }

func hasDoomed(r *allocator.Record) bool {
	return slices.ContainsFunc(r.Kept, func(k allocator.Kept) bool { return k.Doomed })
}

// editKept returns the draft's list, which may then be changed in place.
func (m *move) editKept() []allocator.Kept {
	r := m.edit()
	r.Kept = slices.Clone(r.Kept)
	return r.Kept
}

func (m *move) addKept(k allocator.Kept) {
	r := m.edit()
	r.Kept = append(slices.Clip(r.Kept), k)
}

// doomCaches dooms those that match, and has the draft stored if there are any.
func (m *move) doomCaches(matches func(allocator.Kept) bool) {
	for i, k := range m.record.Kept {
		if !k.Doomed && matches(k) {
			m.editKept()[i].Doomed = true
			m.store(VerbRecord, step.Purge, "cache "+k.Name+" is to go")
		}
	}
}

// dueToGo reports whether a version that no cluster uses has expired, or takes room that the node needs.
func (m *move) dueToGo(k allocator.Kept) bool {
	if !unused(k) {
		return false
	}
	pressed := slices.ContainsFunc(m.node.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeDiskPressure })
	return pressed || m.reached(k.Until)
}

func (m *move) wakeAtExpiry() {
	for _, k := range m.record.Kept {
		if unused(k) {
			m.wakeAt(k.Until)
		}
	}
}

// tenants reports whether a version is of the cluster's tenant, where this program can use it.
func (c *cluster) tenants(k allocator.Kept) bool {
	tenant := warmup.TenantOf(k.Path)
	return k.Root == c.CacheRoot && (tenant == string(c.Tenant) || tenant == string(c.Owner.UID))
}

func (c *cluster) hasOthersData(r *allocator.Record) bool {
	return slices.ContainsFunc(r.Kept, func(k allocator.Kept) bool { return !c.tenants(k) })
}

// isVersionOf reports whether a version is the one that a cache asks for.
func (c *cluster) isVersionOf(cache *Cache, k allocator.Kept) bool {
	switch {
	case k.Name != cache.Name || k.Inputs != cache.Inputs:
		return false
	case k.Doomed || hidden(k) || !c.tenants(k):
		return false
	case cache.Unknown != nil:
		// A node keeps what it has, and takes up nothing.
		return inUse(k) && filled(k)
	}
	return k.Contents == cache.Contents || k.Contents == ""
}

// current returns the index of the version that a record has in use for a cache, or -1.
func (c *cluster) current(r *allocator.Record, cache *Cache) int {
	return slices.IndexFunc(r.Kept, func(k allocator.Kept) bool { return inUse(k) && c.isVersionOf(cache, k) })
}

func (c *cluster) cacheNamed(name string) *Cache {
	for i := range c.Caches {
		if c.Caches[i].Name == name {
			return &c.Caches[i]
		}
	}
	return nil
}

func (c *cluster) wants(k allocator.Kept) bool {
	cache := c.cacheNamed(k.Name)
	return cache != nil && c.isVersionOf(cache, k)
}

// takeOverCaches deals with the versions that another cluster had in use on standby.
func (c *cluster) takeOverCaches(m *move) {
	was := &m.node.Record
	if was.Owner.UID == c.Owner.UID {
		return
	}
	for i, k := range m.record.Kept {
		switch {
		case !inUse(k), c.wants(k) && filled(k):
		case !filled(k) || !was.Steps[step.ShowCaches].Done:
			// That cluster's task may still be filling or showing it. With no attempt named, the purge waits for any.
			m.editKept()[i].Doomed = true
			m.record.Kept[i].BootID, m.record.Kept[i].Attempt = "", ""
		default:
			m.letGoOfCache(i)
		}
	}
}

// followCaches brings a claim's versions in line with the spec. It returns
// how many it has taken up ready for use, and how many that are to be kept it has to fill.
func (c *cluster) followCaches(m *move) (hits, misses int) {
	if m.hasUnaccountedData() {
		m.addKept(m.unaccountedData())
		m.hide(len(m.record.Kept) - 1)
	}
	if len(m.record.Kept)+len(c.Caches) == 0 {
		return 0, 0
	}
	c.adoptReleasedCaches(m)
	c.heedLosses(m)
	c.heedDamage(m)
	m.doomCaches(func(k allocator.Kept) bool { return c.isOfNoUse(m, k) })
	if m.record.State == allocator.Open && c.hasOthersData(m.record) {
		m.enter(allocator.Preparing)
		m.store(VerbClose, step.Purge, "its caches are of another tenant")
	}
	for i := range c.Caches {
		cache := &c.Caches[i]
		if ready := c.takeUp(m, cache); ready {
			hits++
		} else if cache.Keep > 0 {
			misses++
		}
	}
	c.hideReplaced(m)
	m.doomUnread()
	c.makeRoom(m)
	m.wakeAtExpiry()
	return hits, misses
}

// isOfNoUse reports whether a version can go without a thought for readers.
func (c *cluster) isOfNoUse(m *move, k allocator.Kept) bool {
	cache := c.cacheNamed(k.Name)
	switch {
	case hidden(k):
		return false
	case !c.tenants(k), m.dueToGo(k):
		return true
	case !filled(k):
		return !c.wants(k) || k.Attempt != c.attemptFor(m, cache)
	}
	inTheWayOfTheLink := cache != nil && k.Path == cache.Shown.Link() && !c.wants(k)
	return unused(k) && inTheWayOfTheLink
}

// takeUp gives a cache a version in use, if it can have one, and reports whether that is filled.
func (c *cluster) takeUp(m *move, cache *Cache) (ready bool) {
	i := c.current(m.record, cache)
	if i < 0 {
		i = slices.IndexFunc(m.record.Kept, func(k allocator.Kept) bool { return c.isVersionOf(cache, k) })
	}
	if i < 0 {
		if cache.Unknown == nil {
			c.beginVersion(m, cache)
		}
		return false
	}
	k := m.record.Kept[i]
	keep := cache.Keep
	if warmup.TenantOf(k.Path) == string(c.Owner.UID) {
		keep = 0 // No later cluster would find it there.
	}
	learnsContents := k.Contents == "" && cache.Unknown == nil
	if unused(k) || k.For.Duration != keep || learnsContents {
		draft := &m.editKept()[i]
		draft.Until, draft.For.Duration = time.Time{}, keep
		if learnsContents {
			draft.Contents = cache.Contents
		}
		m.store(VerbRecord, step.CacheDirs, "cache "+cache.Name+" is in use")
	}
	return filled(k)
}

// beginVersion lists a new version, with a directory that no other has had.
func (c *cluster) beginVersion(m *move, cache *Cache) {
	if fills := c.stepFilling(cache); fills != nil {
		switch g := c.progressOf(m.node, m.record, fills); {
		case g.done() || g.task != nil: // That attempt was for another directory.
			m.runAgain(fills)
		case g.stored.Fingerprint == "" || g.outdated:
			m.setStep(g.Name, allocator.Step{Fingerprint: g.key.Fingerprint, Attempt: g.key.Attempt})
		}
	}
	k := allocator.Kept{
		Root: c.CacheRoot, Path: string(c.Tenant) + "/" + cache.Name + "-" + digest.Of(c.seen.Nonce, m.node.ID),
		Namespace: c.Namespace, Name: cache.Name, Inputs: cache.Inputs, Contents: cache.Contents, Attempt: c.attemptFor(m, cache),
	}
	k.For.Duration = cache.Keep
	m.addKept(k)
	m.store(VerbRecord, step.CacheDirs, "cache "+cache.Name+" gets a new version")
}

// attemptFor identifies the one attempt that may fill a new version of a cache now.
func (c *cluster) attemptFor(m *move, cache *Cache) string {
	if cache.Scratch {
		return m.record.Claim
	}
	return c.progressOf(m.node, m.record, c.stepFilling(cache)).key.Hash()
}

// noteFilled marks the versions that a finished step has completed.
func (m *move) noteFilled(g *progress) {
	for i, k := range m.record.Kept {
		byWarmup := g.Fills != nil && k.Attempt == g.key.Hash()
		isScratch := g.Name == step.CacheDirs && slices.ContainsFunc(g.Work.Cache.Dirs, func(d warmup.Dir) bool { return d.Scratch && d.Path == k.Path })
		if byWarmup || isScratch {
			m.editKept()[i].BootID, m.record.Kept[i].Attempt = m.node.boot(), ""
		}
	}
}

// letGoOfCaches deals with those of a claim that ends.
func (m *move) letGoOfCaches(keepNone bool) {
	for i, k := range m.record.Kept {
		if keepNone {
			m.editKept()[i].Doomed = true
		} else if inUse(k) {
			m.letGoOfCache(i)
		}
	}
}

// letGoOfCache starts the clock for a version that is whole and to be kept, and dooms any other.
func (m *move) letGoOfCache(i int) {
	if k := &m.editKept()[i]; filled(*k) && !hidden(*k) && k.For.Duration > 0 {
		k.Until = m.Now.Add(k.For.Duration)
	} else {
		k.Doomed = true
	}
}
