package node

// This file has the changes of state that a cluster and the pool both make.

import (
	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/debt"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// Manager is what this program brings to a node's life, with or without a cluster.
type Manager struct {
	*base.Pass
	// Exclusive says that the pool's idle nodes are to be closed.
	Exclusive bool
	Panel     *health.Panel
	Payer     debt.Payer
}

// fenced gives a node the fence of its stored record. Until it has it, its tasks are left alone.
func fenced(d *base.Draft) verdict {
	if d.Node.Fenced() {
		return pass
	}
	refence(d)
	return stop
}

func refence(d *base.Draft) {
	n := d.Node
	d.WaitAt(step.Fence)
	d.KeepAll()
	epochNeverArrived := !n.HoldsFence && n.Record.NodeUID == n.UID && n.Fence.Epoch < n.Record.Epoch
	if d.Save == nil && epochNeverArrived {
		d.Call(base.Write{Verb: base.VerbFence, Step: step.Fence, Change: &base.Change{From: n, Record: n.Record, Fence: true}})
	} else {
		d.Store(base.VerbFence, step.Fence, "")
	}
}

// closeIfRestarted leaves a rebooted or re-created node open only if there is nothing to do again.
func (m *Manager) closeIfRestarted(d *base.Draft, hasSteps bool) {
	if d.Node.Missing() || !d.Node.Restarted() {
		return
	}
	health.NoteRestart(d)
	d.Note(step.Node, "restarted")
	if d.Record.State == allocator.Open && (hasSteps || m.Panel.Checks.Gate()) {
		d.Enter(allocator.Preparing, base.VerbClose, step.Node, "restarted")
	}
}

// finish lets go of a node that is empty and clean: into quarantine if a check wants it there.
func (m *Manager) finish(d *base.Draft) {
	if health.Condemned(d.Record) {
		d.Edit().Namespace = ""
		m.condemn(d)
	} else {
		m.release(d)
	}
}

// release returns a node to the pool. Where the fence is kept apart it goes
// first, so that a node never has marks that no record accounts for.
func (m *Manager) release(d *base.Draft) {
	d.WaitAt(step.Release)
	r := d.Edit()
	r.ClosedBy = m.closedBy(d)
	if n := d.Node; !n.HoldsFence && !n.Missing() && r.State != allocator.Unfencing {
		d.Enter(allocator.Unfencing, base.VerbFence, step.Release, "remove")
		return
	}
	*r = r.Unclaimed()
	r.BootID = ""
	m.Panel.Trim(d)
	d.Store(base.VerbRelease, step.Release, "")
}

// closedBy returns the manager that is to keep the node closed while it is idle, or "" for none.
//
// The record names that manager, and the idle fence follows from the record like any other. So every
// manager's release ends in it, with no gap and no write of its own. Only the one that is named takes
// the name away, so that managers which differ in the option or in their pools do not undo each other's work.
func (m *Manager) closedBy(d *base.Draft) string {
	switch manager := d.Record.ClosedBy; {
	case manager != "" && manager != m.Owner.Manager:
		return manager
	case m.Exclusive && d.Node.InPool:
		return m.Owner.Manager
	}
	return ""
}

// quarantine sets a node aside. All that it still owes stays in its record.
func (m *Manager) quarantine(d *base.Draft, why, message string) {
	was := *d.Record
	wasClaimed := was.Owner.UID != ""
	var unchecked []string
	if wasClaimed {
		unchecked = m.Panel.Exam(d).Unchecked()
	}
	r := d.Edit()
	*r = was.Unclaimed()
	r.Owner = paddock.Owner{Manager: m.Owner.Manager}
	// A new claim, so that no task of the cluster's passes for one of the pool's.
	r.Claim = digest.Of(was.Claim, m.Now.String())
	r.Reason, r.Message = why, text.Head(message, base.MaxStoredMessage)
	r.Namespace, r.Claimed, r.EarlierPods, r.Stopping = was.Namespace, was.Claimed, was.EarlierPods, was.Stopping
	r.Unwiped, r.Undo, r.Unchecked = was.Unwiped, was.Undo, unchecked
	if d.Node.Empty() {
		r.EmptySince = m.Now
	}
	cache.Doom(d, func(allocator.Kept) bool { return m.Payer.Root != "" || wasClaimed })
	d.WaitAt(step.Quarantine)
	d.Enter(allocator.Quarantined, base.VerbQuarantine, step.Quarantine, why+": "+r.Message)
}

// condemn quarantines a node that is [health.Condemned].
func (m *Manager) condemn(d *base.Draft) {
	if cause := health.QuarantineCause(d.Record); health.ByAdministrator(*cause) {
		m.quarantine(d, reason.ByAdministrator, cause.Failure)
	} else {
		m.quarantine(d, reason.CheckFailed, "check "+cause.Check+" failed: "+cause.Failure)
	}
}
