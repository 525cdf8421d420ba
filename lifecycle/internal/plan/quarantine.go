package plan

// This file takes a node into quarantine, and finishes the cleaning that its cluster gave up on.

import (
	"slices"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// quarantine sets a node aside. All that it still owes stays in its record.
func (m *move) quarantine(why, message string) {
	was := *m.record
	var unchecked []string
	if was.Owner.UID != "" {
		unchecked = m.unchecked()
	}
	r := m.edit()
	*r = was.Unclaimed()
	m.enter(allocator.Quarantined)
	r.Owner = paddock.Owner{Manager: m.Owner.Manager}
	// A new claim, so that no task of the cluster's passes for one of the pool's.
	r.Claim = digest.Of(was.Claim, m.Now.String())
	r.Reason, r.Message = why, text.Head(message, maxStoredMessage)
	r.Namespace, r.Claimed, r.EarlierPods = was.Namespace, was.Claimed, was.EarlierPods
	r.Stopping = was.Stopping
	r.Unwiped, r.Undo, r.Unchecked = was.Unwiped, was.Undo, unchecked
	if !m.node.has(workload) {
		r.EmptySince = m.Now
	}
	m.doomCaches(func(allocator.Kept) bool { return m.CacheRoot != "" || was.Owner.UID != "" })
	m.waitAt(step.Quarantine)
	m.store(VerbQuarantine, step.Quarantine, why+": "+r.Message)
}

func (m *move) quarantineFor(failed *allocator.CheckResult) {
	if byAdministrator(*failed) {
		m.quarantine(reason.ByAdministrator, failed.Failure)
		return
	}
	m.quarantine(reason.CheckFailed, "check "+failed.Check+" failed: "+failed.Failure)
}

// finishCleaning waits for the last tenant's pods on a quarantined node, and pays what it owes.
func (m *move) finishCleaning() {
	pods := allOf(&m.node.Record)
	if m.node.has(pods.Counts) {
		m.stall(step.Drain, reason.PodsRunning, waitingFor(m.node.podsThat(pods.Counts)))
	}
	if !m.node.Ready {
		m.keepDebt()
		return
	}
	if outcome := m.clean(); !outcome.done {
		return
	}
	r := m.edit()
	r.Namespace, r.Steps = "", nil
	for _, k := range m.Checks {
		// An older version noted no checks as owed.
		if k.runsAt(check.AfterRelease) && !slices.Contains(r.Unchecked, k.Name) {
			r.Unchecked = append(slices.Clip(r.Unchecked), k.Name)
		}
	}
	m.store(VerbRecord, step.Quarantine, "empty and wiped")
	m.save.IfEmpty = &pods
}

// dropMissing forgets a machine whose Node is gone, once it owes nothing.
func (m *move) dropMissing() {
	r := m.record
	owes := r.Namespace != "" || needsCleaning(r) || len(r.Unchecked) > 0 || quarantineCause(r) != nil
	if r.State == allocator.Idle || r.State == allocator.Quarantined && owes {
		return
	}
	m.release()
	m.save.IfGone = m.node.Name // A Node that the cache has missed would keep its fence.
}
