package health

// This file says which checks a claimed node is due: when it is claimed, while it stays, and after it has left.

import (
	"cmp"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// AdoptPasses lets earlier passes stand for a new claim: those that are still valid, and those that the pool
// has made on this boot since the cluster asked to have checks tested. It voids those of a standby claim that have lapsed.
func (e *Exam) AdoptPasses(tested []string, since time.Time) {
	for _, k := range e.panel.Checks {
		if k.Refused != nil || !k.gates() {
			continue
		}
		x, boot := e.state(k), bootFingerprint(e.d.Node, k)
		valid := k.ValidFor != nil && x.last.Boot == boot && !e.d.Reached(x.last.At.Add(k.ValidFor.Duration))
		askedFor := slices.Contains(tested, k.Name) && x.last.Fingerprint == boot && !x.last.At.Before(since)
		if x.last.Verdict == string(check.Pass) && (valid || askedFor) {
			e.d.SetStep(k.Step, allocator.Step{Fingerprint: x.fingerprint, Done: true})
		} else if k.ValidFor != nil {
			delete(e.d.Edit().Steps, k.Step)
		}
	}
}

// Track finds where a staying node stands with each check that applies, or of which it has a result.
func (e *Exam) Track() {
	for _, k := range e.panel.Checks {
		if k.Refused == nil && (k.Applies || e.panel.ResultOf(e.d.Record, k.Name) != nil) {
			e.tracked = append(e.tracked, e.track(k))
		}
	}
}

// RunWhileHeld runs those of the tracked checks that are due, says which hold the node back, and reports whether none does.
func (e *Exam) RunWhileHeld() (passed bool) {
	d, open := e.d, e.d.Record.State == allocator.Open
	passed = true
	for _, x := range e.tracked {
		needsEmpty := x.Group != nil || open && x.OnlyWhenEmpty
		busy, next := needsEmpty && !d.Node.Empty(), schedule{}
		if !busy {
			next = x.whileHeld(d)
		}
		e.run(x, next)
		switch proof := d.Record.Steps[x.Step]; {
		case x.holdsBack(d.Record) && open && x.Group != nil:
			d.Report(x.Step, reason.Untested, "the node was open before this check applied to it")
		case x.holdsBack(d.Record):
			e.explainGate(x, busy)
			passed = false
		case x.failed():
			d.Report(x.Step, reason.CheckFailed, x.last.Failure)
		case proof.Reason == reason.Untested:
			d.Report(x.Step, reason.Untested, proof.Message)
		}
	}
	if broken := e.panel.Checks.Broken(); broken != nil && !open {
		d.WaitAt(broken.Step)
		d.Report(broken.Step, reason.InvalidCheck, "no node opens until this required check is mended: "+broken.Refused.Error())
		d.Notes.Failing, passed = true, false
	}
	return passed
}

func (e *Exam) explainGate(x *state, busy bool) {
	d := e.d
	d.WaitAt(x.Step)
	switch t := cmp.Or(x.task, e.order(x.Check).task); {
	case x.lastWas(check.Fail), x.Condition != nil:
		d.Stall(x.Step, reason.CheckFailed, x.last.Message)
		d.Notes.Failing = d.Notes.Failing || !x.Reactions.Quarantine
	case x.awaitsPartners() && t == nil && !busy:
		d.Report(x.Step, reason.NoPartner, "too few nodes have no workload to form a group with; it waits for one of the cluster's to empty, or for an idle one")
	case x.lastWas(check.Inconclusive):
		d.Stall(x.Step, reason.CheckInconclusive, x.last.Message)
	case t != nil && t.Reason != "":
		d.Stall(x.Step, t.Reason, t.Message)
	case t != nil:
		task.ReportSlowStart(d, t)
	case busy:
		d.Report(x.Step, reason.NodeBusy, "the check runs only on an empty node")
	case x.referred(d.Pass):
		d.Report(x.Step, reason.NoPartner, "too few of the cluster's nodes are free to test it with, so it is left to the pool")
	}
}

// ranAfterRelease reports whether the check has had its run on a node that left. Any verdict will do,
// since reacting is the pool's business. A run with none is repeated once: the node may have been down.
func (x *state) ranAfterRelease() bool {
	return x.current() && (!x.lastWas(check.Inconclusive) || x.last.Streak > 1)
}

// heldUntil is how long a node that failed after its release stays fenced, so that the pool can take it from there.
func (x *state) heldUntil() time.Time {
	if !x.failed() || !x.Reactions.Quarantine {
		return time.Time{}
	}
	return x.last.At.Add(2 * base.AskAgain)
}

// RunAfterRelease runs the AfterRelease checks on a clean node, and returns one that it still waits for, or nil.
// That goes by the stored record, so that a verdict is stored before the node moves on.
func (e *Exam) RunAfterRelease() (awaited *Check) {
	d := e.d
	for _, k := range e.panel.Checks {
		if !k.runsAfterRelease() {
			continue
		}
		x := e.track(k)
		if !x.ranAfterRelease() || !d.Reached(x.heldUntil()) {
			awaited = cmp.Or(awaited, k)
		}
		if x.ranAfterRelease() {
			d.WakeAt(x.heldUntil())
		} else if d.Node.Up() {
			e.run(x, atOnce)
			d.WaitAt(k.Step)
		}
	}
	return awaited
}

// Unchecked names the AfterRelease checks that a claimed node has yet to run.
func (e *Exam) Unchecked() (names []string) {
	for _, k := range e.panel.Checks {
		if !k.runsAt(check.AfterRelease) || k.Refused != nil && !k.Required {
			continue
		}
		if e.d.Record.State != allocator.Wiping || !e.state(k).ranAfterRelease() {
			names = append(names, k.Name)
		}
	}
	return names
}

// OweAll has a quarantined node owe every AfterRelease check, since an older version noted none as owed.
func (e *Exam) OweAll() {
	r := e.d.Edit()
	for _, k := range e.panel.Checks {
		if k.runsAt(check.AfterRelease) && !slices.Contains(r.Unchecked, k.Name) {
			r.Unchecked = append(slices.Clip(r.Unchecked), k.Name)
		}
	}
}

// CatchUp runs the AfterRelease checks that a node missed on its way into quarantine.
func (e *Exam) CatchUp() {
	d := e.d
	var left []string
	for _, name := range d.Record.Unchecked {
		k := e.panel.Checks.Find(name)
		if k == nil {
			continue
		}
		if k.Refused != nil {
			d.Report(k.Step, reason.InvalidCheck, "the node stays quarantined until this check is mended: "+k.Refused.Error())
			left = append(left, name)
			continue
		}
		if x := e.track(k); !x.ranAfterRelease() {
			left = append(left, name)
			if d.Node.Up() {
				e.run(x, atOnce)
			}
		}
	}
	if len(left) < len(d.Record.Unchecked) {
		d.Edit().Unchecked = left
		d.Note(step.Quarantine, "checked")
	}
}
