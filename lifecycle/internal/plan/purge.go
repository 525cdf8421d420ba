package plan

// This file deletes the caches that are doomed.

import (
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// wipes reports whether a node has left its tenant, so that its purge goes by the name of a wipe.
func wipes(r *allocator.Record) bool {
	return r.State == allocator.Wiping || r.State == allocator.Quarantined
}

// purge describes the deletion of all doomed versions, and of whatever else the record does not account for.
func (m *move) purge() *debt {
	name, wiping := step.Purge, wipes(m.record)
	request := &warmup.Request{Label: m.record.Fence().Cluster, Keep: accountedFor(m.record)}
	for _, k := range m.record.Kept {
		if k.Doomed {
			request.Purge = append(request.Purge, warmup.Location{Root: k.Root, Path: k.Path})
		}
	}
	if wiping {
		name = step.Wipe
	}
	if wiping && m.record.Unwiped != "" {
		request.Purge = append(request.Purge, warmup.Location{Root: m.CacheRoot, Path: string(m.record.Unwiped)})
	}
	settle := func(r *allocator.Record) {
		r.Kept = slices.DeleteFunc(slices.Clone(r.Kept), func(k allocator.Kept) bool { return k.Doomed })
		if wiping {
			r.Unwiped = ""
		}
	}
	return &debt{failure: reason.WipeFailed, settle: settle, Step: Step{
		Name: name, Inputs: digest.Of(digest.JSON(request.Purge), request.Label), Timeout: m.StuckTimeout,
		Runner: Runner{Kind: CacheWarmer}, Work: Work{Cache: request},
	}}
}

// runPurge takes the purge one move further on a node that is not leaving, and returns where it stands.
func (m *move) runPurge() (_ progress, settled bool) {
	d := m.purge()
	g := m.progressOf(m.node, m.record, &d.Step)
	m.track(&g, true)
	if g.done() {
		if m.awaitsForgetting(&g) {
			return g, false
		}
		d.settle(m.edit())
		m.runAgain(&d.Step) // The same caches may be doomed again.
		m.store(VerbRecord, d.Name, "done")
		return g, true
	}
	m.follow(&g)
	if awaited := m.awaited(&g); m.has(awaited) {
		m.awaitPods(awaited)
	} else if other := m.otherCacheTask(g.Name, true); other != nil {
		m.reportSlowStop(g.Name, other)
	} else if m.due(&g) && m.node.up() && !m.node.Starting {
		m.start(g, awaited)
	}
	return g, false
}

// awaited returns the pods that a purge must not start under, or nil for none.
func (m *move) awaited(purge *progress) *Pods {
	if purge.Work.Cache == nil || purge.task != nil {
		return nil
	}
	// Data that no record knew of may be read by pods that no drain has waited for.
	for _, k := range m.record.Kept {
		if readers := readersOf(k); k.Doomed && k.Namespace == "" && m.has(readers) {
			return readers
		}
	}
	// An unfinished version that names no attempt was another cluster's, whose tasks only show as pods.
	if slices.ContainsFunc(m.record.Kept, func(k allocator.Kept) bool { return k.Doomed && !filled(k) && k.Attempt == "" }) {
		return anyHelper()
	}
	return nil
}

func (m *move) has(pods *Pods) bool { return pods != nil && m.node.has(pods.Counts) }

func (m *move) awaitPods(pods *Pods) {
	m.stall(step.Purge, reason.PodsRunning, waitingFor(m.node.podsThat(pods.Counts)))
	m.wakeAt(m.Now.Add(AskAgain / 5)) // The end of a pod in Paddock's own namespace sends no event.
}

// purgeWhileHeld deletes the doomed caches of a node that stays. On an open node with no other work, that holds nothing up.
func (m *move) purgeWhileHeld() {
	idle := m.at == "" && m.record.State == allocator.Open
	m.waitAt(step.Purge)
	m.runPurge()
	if idle && !m.stalled {
		m.at = ""
	}
}

// expireIdleCaches deletes an idle node's caches that are due. While it does, the record
// names this manager, which keeps clusters and other managers away.
func (m *move) expireIdleCaches() {
	if m.hasUnaccountedData() {
		m.doomUnaccountedData()
	}
	r := m.record
	if len(r.Kept) == 0 || m.CacheRoot == "" {
		return
	}
	m.noteSite()
	if other := r.Owner.Manager; other != "" && other != m.Owner.Manager {
		if abandoned := r.Since.Add(3 * m.StuckTimeout); !m.reached(abandoned) {
			m.wakeAt(abandoned)
			return
		}
	}
	m.doomCaches(func(k allocator.Kept) bool { return m.dueToGo(k) || !m.node.InPool })
	m.wakeAtExpiry()
	if !hasDoomed(m.record) {
		return
	}
	if r.Owner.Manager != m.Owner.Manager {
		r = m.edit()
		r.Owner.Manager, r.Since, r.Claim, r.Steps = m.Owner.Manager, m.Now, digest.Of(m.Now.String()), nil
		m.store(VerbRecord, step.Purge, "")
		return
	}
	switch g, settled := m.runPurge(); {
	case settled:
		r = m.edit()
		r.Owner, r.Since, r.Claim, r.Steps = paddock.Owner{}, time.Time{}, "", nil
	case g.stored.Failures >= cleanAttempts:
		m.quarantine(reason.WipeFailed, g.stored.Reason+": "+g.stored.Message)
	}
}

// doomUnaccountedData waits for the pods that may be reading it, and leaves the node free to be claimed meanwhile.
func (m *move) doomUnaccountedData() {
	k := m.unaccountedData()
	k.Hidden, k.Doomed = m.Now, true
	if readers := readersOf(k); !m.has(readers) {
		m.addKept(k)
		m.store(VerbRecord, step.Purge, "it has caches that its record does not know of")
		// A cache of Nodes may not yet show the label of a cluster that is about to restore its record.
		m.save.IfEmpty, m.save.IfUnchanged = readers, m.node.Node
	}
}

// expireQuarantinedCaches dooms the caches that are due on a node that an administrator set
// aside while it was idle. The node becomes this manager's, so that no two delete them at once.
func (m *move) expireQuarantinedCaches() {
	if m.record.Owner.Manager == "" {
		r := m.edit()
		r.Owner.Manager, r.Claim = m.Owner.Manager, digest.Of(m.Now.String())
	}
	m.doomCaches(m.dueToGo)
}
