package plan

// This file takes a cluster from one version of a cache to the next, and a node from a damaged version to a whole one.
//
// No node shows a new version until every open node that could follow has filled it. A version
// that pods may have got is deleted only after an uncached read has found none of them left.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// mayShowOld reports whether an open node's links may lead to one of its versions that match, and that the spec does not ask for.
func (c *cluster) mayShowOld(n *Node, r *allocator.Record, matches func(allocator.Kept) bool) bool {
	old := func(k allocator.Kept) bool {
		return filled(k) && !c.wants(k) && c.cacheNamed(k.Name) != nil && matches(k)
	}
	if r.State != allocator.Open || !slices.ContainsFunc(r.Kept, old) {
		return false
	}
	shown := c.showing(n, r)
	return !shown.done()
}

// holdsUpSwitch reports whether a node has yet to fill a version that is to replace one which its pods get.
func (c *cluster) holdsUpSwitch(n *Node) bool {
	r := &n.Record
	return c.mayShowOld(n, r, inUse) && c.usable(n) && slices.ContainsFunc(c.Caches, func(cache Cache) bool {
		i := c.current(r, &cache)
		return i < 0 || !filled(r.Kept[i])
	})
}

// closeIfLeftBehind closes a node that cannot follow a switch, so that the others need not wait for it.
func (c *cluster) closeIfLeftBehind(m *move) {
	if c.usable(m.node) {
		return
	}
	holdsUpClaim := slices.ContainsFunc(c.Caches, func(cache Cache) bool {
		return cache.Shown.State == "" && c.mayShowOld(m.node, m.record, leftoverOf(cache.Name))
	})
	if holdsUpClaim || c.mayShowOld(m.node, m.record, inUse) {
		m.enter(allocator.Preparing)
		m.store(VerbClose, step.ShowCaches, "it cannot get the new version")
	}
}

// wouldExposeLeftover reports whether a new claim for a cache would give pods a version that was never shown to them.
// A link outlasts its cluster, and the removal of its warm-up.
func (c *cluster) wouldExposeLeftover(cache *Cache) bool {
	return slices.ContainsFunc(c.held, func(n *Node) bool { return c.mayShowOld(n, &n.Record, leftoverOf(cache.Name)) })
}

func leftoverOf(name string) func(allocator.Kept) bool {
	return func(k allocator.Kept) bool { return k.Name == name && (!inUse(k) || hidden(k)) }
}

// hideReplaced hides the versions that no new pod can get any more.
func (c *cluster) hideReplaced(m *move) {
	for i, k := range m.record.Kept {
		if !inUse(k) || hidden(k) || !filled(k) {
			continue
		}
		cache := c.cacheNamed(k.Name)
		if cache == nil {
			if !slices.ContainsFunc(c.standingVolumes(), func(v warmup.Volume) bool { return v.Name == k.Name }) {
				m.hide(i)
			}
		} else if c.current(m.record, cache) != i {
			if shown := c.showing(m.node, m.record); shown.recorded() {
				m.hide(i)
			}
		}
	}
}

// hide notes who may be reading a version.
func (m *move) hide(i int) {
	k := &m.editKept()[i]
	k.Hidden = m.Now
	for j := range m.node.Pods {
		if p := &m.node.Pods[j]; mayMount(p, k) {
			k.Readers = append(k.Readers, p.UID)
		}
	}
	m.store(VerbRecord, step.ShowCaches, "cache "+k.Name+" has an old version")
}

// doomUnread dooms the hidden versions whose readers have ended.
func (m *move) doomUnread() {
	if m.node.Record.Owner.UID != m.Owner.UID {
		return // A claim must not fail for the sake of this.
	}
	var unread []allocator.Kept
	m.doomCaches(func(k allocator.Kept) bool {
		if !hidden(k) || m.node.has(readersOf(k).Counts) {
			return false
		}
		unread = append(unread, k)
		return true
	})
	if len(unread) > 0 {
		m.save.IfEmpty = readersOf(unread...)
	}
}

// awaitReaders says which pods keep another tenant's data on a node.
func (c *cluster) awaitReaders(m *move) {
	for _, k := range m.record.Kept {
		if readers := readersOf(k); hidden(k) && !c.tenants(k) && m.has(readers) {
			m.awaitPods(readers)
		}
	}
}

// heedLosses has a node look at its caches again if a pod cannot mount one, and closes it meanwhile.
func (c *cluster) heedLosses(m *move) {
	for _, loss := range m.node.Losses {
		switch cache := c.cacheNamed(loss.Name); {
		case cache == nil || m.save != nil:
		case loss.Path == cache.Shown.Path:
			c.lookAgain(m, loss)
		case loss.Path == cache.Filling.Path && !cache.Scratch:
			g := c.progressOn(m.node, m.record, c.stepFilling(cache))
			if g.task != nil && g.task.State == paddock.TaskRunning && loss.At.After(g.task.Started) {
				m.runAgain(g.Step)
				m.store(VerbRecord, g.Name, "its directory is gone")
			}
		}
	}
}

// lookAgain takes news from before the caches were last shown for no news.
func (c *cluster) lookAgain(m *move, loss warmup.Loss) {
	g := c.showing(m.node, m.record)
	shownAt := cmp.Or(g.stored.DoneAt, m.record.Since)
	if g.task != nil {
		shownAt = g.task.Since
	}
	if g.done() && loss.At.After(shownAt) {
		m.runAgain(g.Step)
		m.enter(allocator.Preparing)
		m.store(VerbClose, g.Name, "its cache is gone")
	}
}

// heedDamage gives up the versions that were found damaged, and closes the node until it has new ones.
func (c *cluster) heedDamage(m *move) {
	if !m.node.hasFailed(step.ShowCaches, warmup.ReasonDamaged) {
		return
	}
	g := c.showing(m.node, m.record)
	if g.task == nil || g.task.Reason != warmup.ReasonDamaged {
		return
	}
	named := strings.Fields(g.task.Message)
	for i, k := range m.record.Kept {
		if !slices.Contains(named, k.Path) || k.Doomed {
			continue
		}
		m.hide(i)
		if m.record.State == allocator.Open {
			m.enter(allocator.Preparing)
			m.store(VerbClose, g.Name, "cache "+k.Name+" is damaged")
		}
	}
}
