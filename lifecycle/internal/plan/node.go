package plan

// This file decides a node's next move. Its record's state says which part applies:
//
//	Idle         claim, by a cluster; else restIdle, by the pool
//	Preparing    stay, which prepares it and, unless it is on standby, opens it; or leave, which closes it
//	Open         stay, which keeps it up; or leave, which closes it
//	Draining     stay, which takes it back; or leave, which waits for its jobs
//	Wiping       leave, which cleans and checks it and lets it go
//	Unfencing    release, once the fence is off
//	Quarantined  recover, by the pool
//	Retiring     see machines.go: the provisioner deletes it, or it is idle again
//
// members.go has decided beforehand whether a held node stays or leaves. A few changes of state are
// made elsewhere. A lost or outdated cache closes a node (versions.go, switch.go). A leaving one that is
// stuck goes to quarantine (drain.go), as does an idle one that cannot be purged, fails a check or is
// named by an administrator (purge.go, pool.go, admin.go). A repair may retire one (repair.go).
//
// A move (move.go) edits a draft of the record: m.enter changes its state, and m.store has it written
// after planning, so a record changes at most once in a pass. m.waitAt names the step for the status.
// A room counts how many more tasks may start in this pass.

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// role is what its cluster has decided about a node.
type role struct {
	// stays says that the cluster keeps it.
	stays bool
	// proven says that an earlier pass found every step done in this very record.
	proven bool
	// groups has what each group check asks of it.
	groups []groupOrder
}

// claim takes a node that is idle or on standby. One that needs no work opens in the same write,
// unless it is for standby or a guard has yet to cover it.
func (c *cluster) claim(n *Node) move {
	m := newMove(&c.Setting, n)
	c.draftClaim(&m)
	m.record.Claimed = c.Now
	m.record.EarlierPods = unplacedPods(n, c.Namespace)
	c.noteTerms(&m)
	m.save.Claim.Queue = m.record.Queue
	if r := m.record; r.Standby || !c.prepared(n, r) {
		m.store(VerbClaim, step.Claim, "")
		return m
	}
	m.enter(allocator.Open)
	m.store(VerbClaim, step.Claim, "open")
	return m
}

// next returns the move of a node that the cluster holds.
func (c *cluster) next(n *Node, r role, room *room) move {
	m := newMove(&c.Setting, n)
	m.groups, m.proven = r.groups, r.proven
	m.closeIfRestarted(len(c.Steps) > 0)
	m.noteSightings()
	c.noteStopping(&m)
	if r.stays {
		c.stay(&m, room)
	} else {
		c.leave(&m)
	}
	return m
}

// closeIfRestarted leaves a rebooted or re-created node open only if there is nothing to do again.
func (m *move) closeIfRestarted(hasSteps bool) {
	if m.node.missing() || !m.node.restarted() {
		return
	}
	m.noteRestart()
	m.store(VerbRecord, step.Node, "restarted")
	if m.record.State == allocator.Open && (hasSteps || m.Checks.gate()) {
		m.enter(allocator.Preparing)
		m.store(VerbClose, step.Node, "restarted")
	}
}

// stay moves a node that the cluster keeps towards Open, and keeps it there.
func (c *cluster) stay(m *move, room *room) {
	n := m.node
	var space [4]progress // Most clusters have no more steps, and so this pass allocates none.
	work := c.followSpec(m, space[:0])
	checks := c.trackChecks(m)
	c.holdImages(m, room)
	if why, message := c.unusable(n); why != "" {
		m.stall(step.Node, why, "the node "+message)
	}
	switch {
	case n.missing():
		return
	case m.record.State == allocator.Draining && (m.record.Standby || !c.prepared(n, m.record)):
		m.enter(allocator.Preparing)
		m.store(VerbClaim, step.Claim, "wanted again")
	case !n.fenced():
		m.refence()
		return
	case m.record.State == allocator.Open:
		c.keepOpen(m, work, checks, room)
	default:
		c.prepare(m, work, checks, room)
	}
	if n.Record.Prepared && m.at != "" { // Only a standby node has that flag.
		m.edit().Prepared = false
		m.store(VerbRecord, m.at, "no longer prepared")
	}
	m.secureProof(work, room.crowded)
}

// prepare takes a closed node through each stage in turn, and opens it after the last.
func (c *cluster) prepare(m *move, work []progress, checks []checkState, room *room) {
	n := m.node
	if !c.guarded(n, m.record) {
		m.waitAt(step.Guard)
		return
	}
	if c.hasForeignPods(n, m.record) {
		c.clearForeignPods(m)
		return
	}
	if early := stepsBeforeChecks(work); !allDone(early) || c.hasLeftovers(m.record) {
		c.runSteps(m, early, room)
		m.followStarted(work[len(early):])
		return
	}
	c.runChecks(m, checks)
	if c.Checks.broken() != nil || anyGates(m.record, checks) || c.awaitsLinks(m) {
		return
	}
	c.runSteps(m, work, room)
	if !allDone(work) || !c.usable(n) {
		return
	}
	switch r := m.record; {
	case m.inGroupRun():
		m.waitAt(step.Open)
	case r.Standby:
		m.recordDone(work)
		if recipe := c.recipe(); !r.Prepared || r.Recipe != recipe {
			m.waitAt(step.Open)
			m.edit().Prepared = true
			m.record.Recipe = recipe
			m.store(VerbRecord, step.Open, "on standby")
		}
	default:
		m.waitAt(step.Open)
		m.recordDone(work)
		m.enter(allocator.Open)
		m.store(VerbOpen, step.Open, "")
	}
}

// keepOpen does the work that an edit or a schedule asks of an open node. The tenant
// is using the node, so no part of it waits for another, and the node stays open.
func (c *cluster) keepOpen(m *move, work []progress, checks []checkState, room *room) {
	switch n := m.node; {
	case c.hasForeignPods(n, m.record):
		c.clearForeignPods(m)
	case !c.guarded(n, m.record):
		m.waitAt(step.Guard)
	default:
		m.ready = c.usable(n)
	}
	c.runChecks(m, checks)
	c.runSteps(m, work, room)
	if allDone(work) {
		m.recordDone(work)
	}
}

// leave moves a node that the cluster gives up towards the pool.
func (c *cluster) leave(m *move) {
	switch n, state := m.node, m.record.State; {
	case n.missing():
		m.letGoOfMissing()
	case state == allocator.Preparing || state == allocator.Open:
		m.close()
	case !n.fenced():
		m.refence()
	case state == allocator.Unfencing:
		m.release()
	case state == allocator.Draining:
		c.leaveDraining(m)
	default:
		c.leaveWiping(m)
	}
}

// close comes first: only then does an empty node stay empty.
func (m *move) close() {
	m.waitAt(step.Drain)
	m.enter(allocator.Draining)
	m.record.Prepared = false
	m.store(VerbClose, step.Drain, "")
}

// leaveDraining waits for the tenant's jobs. After them the cluster's label goes, and there is
// no way back. A node with nothing to wait for, clean or check goes back in that same write.
func (c *cluster) leaveDraining(m *move) {
	jobs := jobsOf(&m.node.Record)
	if m.node.has(jobs.Counts) {
		c.drain(m, jobs)
		m.giveUpIfStuck(jobs)
		return
	}
	m.letGoOfCaches(c.DeleteNamespace && c.Mode == Release && c.seen.Workspace.OwnsNamespace)
	if pods := allOf(&m.node.Record); c.hasNothingLeft(m, pods) {
		m.finish()
		m.save.IfEmpty = &pods
		return
	}
	m.waitAt(step.Wipe)
	m.enter(allocator.Wiping)
	m.record.Steps = nil
	m.store(VerbWipe, step.Wipe, "")
	m.save.IfEmpty = &jobs
}

// hasNothingLeft reports whether a drained node can skip Wiping. A guarded one cannot, since the guard lets go of it there.
func (c *cluster) hasNothingLeft(m *move, pods Pods) bool {
	n := m.node
	busy := n.has(pods.Counts) || n.Starting || slices.ContainsFunc(n.Tasks, func(t Task) bool { return t.Active() })
	return !busy && !needsCleaning(m.record) && len(m.unchecked()) == 0 && !c.seen.Guarding
}

// leaveWiping waits for all that is left of the tenant, then cleans the node and checks it.
func (c *cluster) leaveWiping(m *move) {
	pods := allOf(&m.node.Record)
	if m.node.has(pods.Counts) {
		c.drain(m, pods)
	}
	outcome := m.clean()
	if outcome.failure != nil {
		m.quarantine(outcome.failure.Reason, outcome.failure.Message)
		return
	}
	if !outcome.done {
		m.giveUpIfStuck(pods)
		return
	}
	if broken := m.Checks.brokenAfterRelease(); broken != nil && quarantineCause(m.record) == nil {
		m.quarantine(reason.InvalidCheck, "the required check "+broken.Name+" is refused, and cannot run")
		return
	}
	m.checkAfterRelease()
	if waiting := m.awaitedAfterRelease(); waiting != nil {
		m.waitAt(waiting.Step)
		m.giveUpIfDown(waiting.Step)
		return
	}
	m.finish()
	m.save.IfEmpty = &pods
}

// letGoOfMissing deals with a machine whose Node was deleted. What it still owes waits in quarantine.
func (m *move) letGoOfMissing() {
	m.waitAt(step.Release)
	switch r := m.record; {
	case r.State == allocator.Unfencing:
		m.release()
	case needsCleaning(r):
		m.quarantine(reason.NodeMissing, "the Node was deleted before it was wiped")
	case quarantineCause(r) == nil && len(m.unchecked()) > 0:
		m.quarantine(reason.NodeMissing, "the Node was deleted before it was checked")
	default:
		m.finish()
	}
	m.save.IfGone = m.node.Name // A Node that the cache has missed would keep its fence, and maybe a job.
}

// finish lets go of a node that is empty and clean: into quarantine if a check wants it there.
func (m *move) finish() {
	if failed := quarantineCause(m.record); failed != nil {
		m.edit().Namespace = ""
		m.quarantineFor(failed)
		return
	}
	m.release()
}

// release returns a node to the pool. Where the fence is kept apart it goes
// first, so that a node never has marks that no record accounts for.
func (m *move) release() {
	m.waitAt(step.Release)
	m.edit().ClosedBy = m.closedBy()
	if n := m.node; !n.HoldsFence && !n.missing() && m.record.State != allocator.Unfencing {
		m.enter(allocator.Unfencing)
		m.store(VerbFence, step.Release, "remove")
		return
	}
	r := m.edit()
	*r = r.Unclaimed()
	r.BootID = ""
	m.trimResults()
	m.store(VerbRelease, step.Release, "")
}

// hold returns the move of a node for which there is no spec to follow, or whose tenant's namespace is gone.
// Its record stands and nothing starts. An open node may be closed, which ends no job.
func (c *cluster) hold(n *Node) move {
	m := newMove(&c.Setting, n)
	m.closeIfRestarted(len(n.Record.Steps) > 0 || needsCleaning(&n.Record) || len(n.Tasks) > 0)
	c.noteStopping(&m)
	if m.record.State == allocator.Open && quarantineCause(m.record) != nil {
		m.close()
	}
	if m.record.State == allocator.Open && c.TenantUnknown && len(n.Record.Kept) > 0 {
		m.enter(allocator.Preparing)
		m.store(VerbClose, step.Purge, "its namespace is gone")
	}
	if !n.missing() && !n.fenced() {
		m.refence()
	}
	m.keepAllTasks()
	m.ready = m.record.State == allocator.Open && n.fenced() && c.usable(n)
	return m
}

// nextUnclaimed adds to the move of a node that no cluster holds.
func (o *pool) nextUnclaimed(m *move, room *room) {
	switch n, state := m.node, m.record.State; {
	case n.missing():
		m.dropMissing()
	case state == allocator.Idle && n.marked():
		m.report(step.Fence, reason.NodeMarked, "the node has Paddock's label, taints or annotations but no claim")
	case state == allocator.Idle:
		o.restIdle(m, room)
	case !n.fenced():
		m.refence()
	case state == allocator.Unfencing:
		m.release()
	case state == allocator.Retiring:
		o.keepRetiring(m)
	default:
		o.recover(m, room)
	}
}

// restIdle keeps up an idle node: it runs the scheduled checks, deletes the caches that are due,
// and quarantines or retires the node if that is called for.
func (o *pool) restIdle(m *move, room *room) {
	if failed := quarantineCause(m.record); failed != nil {
		m.quarantineFor(failed)
		return
	}
	if m.keepIdleFence() {
		m.keepAllTasks()
		return
	}
	m.noteSightings()
	o.noteStoppingWhileIdle(m)
	if m.node.InPool {
		m.recheck(room)
	}
	o.reviewLinks(m)
	m.dropOldVerdicts()
	m.expireIdleCaches()
	if m.record.State == allocator.Idle {
		o.retireIfIdle(m)
	}
}

// recover brings a quarantined node back. It has no spec to follow, so it evicts nothing and tries for ever.
func (o *pool) recover(m *move, room *room) {
	m.wakeAtExpiry()
	m.noteSightings()
	m.noteStoppingInQuarantine()
	switch r := m.record; {
	case m.CacheRoot != "" && slices.ContainsFunc(r.Kept, m.dueToGo):
		m.expireQuarantinedCaches()
	case r.Namespace != "" || needsCleaning(r): // The namespace stays while its pods may remain.
		m.finishCleaning()
	case m.rungUnderWay() != nil:
		m.followRung()
	case quarantineCause(r) != nil:
		o.repairOrRecheck(m, room)
	case len(r.Unchecked) > 0:
		m.catchUpOnChecks()
	case m.node.up():
		m.release()
	}
}
