package health

// This file takes a check's verdict from a condition that another tool has set on the Node.
//
// A condition reads as faulty, as healthy, or as neither: it is Unknown or missing, as when its
// agent has died. Neither is no fault on a node that was well, and no recovery on one that was not.

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// conditionOf returns the node's condition of that type. The status of a missing one is empty.
func conditionOf(n *base.Node, kind string) allocator.Condition {
	if i := slices.IndexFunc(n.Conditions, func(c allocator.Condition) bool { return c.Type == kind }); i >= 0 {
		return n.Conditions[i]
	}
	return allocator.Condition{Type: kind}
}

// readsFaulty reports whether the check looks for a condition that the node has, for however short a time.
func (k *Check) readsFaulty(n *base.Node) bool {
	return k.Condition != nil && conditionOf(n, k.Condition.Type).Status == k.Condition.Status
}

// readsHealthy reports whether the check looks for a condition of which the node has the opposite.
func (k *Check) readsHealthy(n *base.Node) bool {
	if k.Condition == nil || k.readsFaulty(n) {
		return false
	}
	status := conditionOf(n, k.Condition.Type).Status
	return status == corev1.ConditionTrue || status == corev1.ConditionFalse
}

// sights reports whether a sighting is of the check's condition.
func (k *Check) sights(s allocator.Sighting) bool {
	return k.Condition != nil && s.Type == k.Condition.Type && s.Status == k.Condition.Status
}

// faultSince returns when a condition that reads faulty began. The Node's own time for it can only
// make that earlier: some agents renew it with every report, leave it out, or have a clock that is ahead.
func (p *Panel) faultSince(n *base.Node, r *allocator.Record, k *Check) time.Time {
	since := p.Now
	if stated := conditionOf(n, k.Condition.Type).Since; !stated.IsZero() && stated.Before(since) {
		since = stated
	}
	for _, sighting := range r.Sightings {
		if k.sights(sighting) && sighting.Since.Before(since) {
			since = sighting.Since
		}
	}
	return since
}

// faultCounts returns when a condition that reads faulty has lasted long enough.
func (p *Panel) faultCounts(n *base.Node, r *allocator.Record, k *Check) time.Time {
	return p.faultSince(n, r, k).Add(k.Condition.For.Duration)
}

// NoteSightings keeps in the record since when each fault has been there, for as long as it is.
func (p *Panel) NoteSightings(d *base.Draft) {
	if d.Node.Missing() {
		return
	}
	if over := func(s allocator.Sighting) bool { return p.sightingIsOver(d, s) }; slices.ContainsFunc(d.Record.Sightings, over) {
		r := d.Edit()
		r.Sightings = base.Without(r.Sightings, over)
		d.NoteAlong(step.Node, "a condition has ended")
	}
	for _, k := range p.Checks {
		if !p.timesFault(d, k) || slices.ContainsFunc(d.Record.Sightings, k.sights) {
			continue
		}
		r := d.Edit()
		r.Sightings = append(slices.Clip(r.Sightings), allocator.Sighting{
			Manager: d.Owner.Manager, Type: k.Condition.Type, Status: k.Condition.Status, Since: p.faultSince(d.Node, r, k),
		})
		d.NoteAlong(k.Step, "its condition has begun")
	}
}

// timesFault reports whether the node has a check's fault, and it matters for how long.
func (p *Panel) timesFault(d *base.Draft, k *Check) bool {
	switch {
	case k.Refused != nil, !k.readsFaulty(d.Node), k.Condition.For.Duration == 0, leftPool(d):
		return false
	}
	return k.Applies || p.ResultOf(d.Record, k.Name) != nil
}

// sightingIsOver reports whether the condition has ended, or the manager that noted it has no more use for it.
func (p *Panel) sightingIsOver(d *base.Draft, s allocator.Sighting) bool {
	switch {
	case conditionOf(d.Node, s.Type).Status != s.Status:
		return true
	case s.Manager != d.Owner.Manager:
		return false
	}
	return leftPool(d) || p.Checks.first(func(k *Check) bool { return k.sights(s) }) == nil
}

// leftPool reports whether the node is idle, and no longer the pool's.
func leftPool(d *base.Draft) bool { return d.Record.State == allocator.Idle && !d.Node.InPool }

// readCondition stores a verdict when the reading changes, so a healthy node costs
// no write. Otherwise it repeats one only towards a recovery, or after a repair.
func (e *Exam) readCondition(x *state, next schedule) {
	d, due := e.d, next.due(e.d.Pass)
	switch {
	case x.faulty:
		failedAlready := x.last.Verdict == string(check.Fail) && x.failed()
		if !failedAlready || due && e.panel.Ladder(d).predatesRepair(x) {
			e.conclude(x, check.Fail, "", describeCondition(d.Node, x.Check))
			return
		}
	case x.readsHealthy(d.Node):
		isNews := x.failed() || x.last.Verdict == string(check.Inconclusive)
		if isNews || due && x.last.Reaction.Quarantine {
			e.conclude(x, check.Pass, "", "")
			return
		}
	default:
		e.awaitClearReading(x)
		return
	}
	if next.wanted && x.last.Reaction.Quarantine {
		d.WakeAt(next.at)
	}
}

// awaitClearReading deals with a fault that has yet to last, and with a reading that says nothing. Either breaks a run of passes.
func (e *Exam) awaitClearReading(x *state) {
	d := e.d
	if x.readsFaulty(d.Node) {
		d.WakeAt(e.panel.faultCounts(d.Node, d.Record, x.Check))
	}
	if !x.failed() && !x.last.Reaction.Quarantine {
		return
	}
	message := describeCondition(d.Node, x.Check) + ", and only a healthy reading is a recovery"
	if x.last.Verdict != string(check.Inconclusive) {
		e.conclude(x, check.Inconclusive, "", message)
	}
	if d.Record.State == allocator.Quarantined {
		d.Report(x.Step, reason.CheckInconclusive, message)
	}
}

func describeCondition(n *base.Node, k *Check) string {
	c := conditionOf(n, k.Condition.Type)
	if c.Status == "" {
		return "the condition " + c.Type + " is missing"
	}
	return base.WithDetail("the condition "+c.Type+" is "+string(c.Status), c.Message)
}
