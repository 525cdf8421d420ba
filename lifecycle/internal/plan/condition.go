package plan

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
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// condition returns the node's condition of that type. The status of a missing one is empty.
func (n *Node) condition(kind string) allocator.Condition {
	if i := slices.IndexFunc(n.Conditions, func(c allocator.Condition) bool { return c.Type == kind }); i >= 0 {
		return n.Conditions[i]
	}
	return allocator.Condition{Type: kind}
}

// readsFaulty reports whether the check looks for a condition that the node has, for however short a time.
func (k *Check) readsFaulty(n *Node) bool {
	return k.Condition != nil && n.condition(k.Condition.Type).Status == k.Condition.Status
}

// readsHealthy reports whether the check looks for a condition of which the node has the opposite.
func (k *Check) readsHealthy(n *Node) bool {
	if k.Condition == nil || k.readsFaulty(n) {
		return false
	}
	status := n.condition(k.Condition.Type).Status
	return status == corev1.ConditionTrue || status == corev1.ConditionFalse
}

// sights reports whether a sighting is of the check's condition.
func (k *Check) sights(s allocator.Sighting) bool {
	return k.Condition != nil && s.Type == k.Condition.Type && s.Status == k.Condition.Status
}

// faultSince returns when a condition that reads faulty began. The Node's own time for it can only
// make that earlier: some agents renew it with every report, leave it out, or have a clock that is ahead.
func (s *Setting) faultSince(n *Node, r *allocator.Record, k *Check) time.Time {
	since := s.Now
	if stated := n.condition(k.Condition.Type).Since; !stated.IsZero() && stated.Before(since) {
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
func (s *Setting) faultCounts(n *Node, r *allocator.Record, k *Check) time.Time {
	return s.faultSince(n, r, k).Add(k.Condition.For.Duration)
}

// noteSightings keeps in the record since when each fault has been there, for as long as it is.
func (m *move) noteSightings() {
	if m.node.missing() {
		return
	}
	if slices.ContainsFunc(m.record.Sightings, m.sightingIsOver) {
		r := m.edit()
		r.Sightings = slices.DeleteFunc(slices.Clone(r.Sightings), m.sightingIsOver)
		m.storeAlong(step.Node, "a condition has ended")
	}
	for _, k := range m.Checks {
		if !m.timesFault(k) || slices.ContainsFunc(m.record.Sightings, k.sights) {
			continue
		}
		r := m.edit()
		r.Sightings = append(slices.Clip(r.Sightings), allocator.Sighting{
			Manager: m.Owner.Manager, Type: k.Condition.Type, Status: k.Condition.Status, Since: m.faultSince(m.node, r, k),
		})
		m.storeAlong(k.Step, "its condition has begun")
	}
}

// timesFault reports whether the node has a check's fault, and it matters for how long.
func (m *move) timesFault(k *Check) bool {
	if k.Refused != nil || !k.readsFaulty(m.node) || k.Condition.For.Duration == 0 || m.leftPool() {
		return false
	}
	return k.Applies || m.ResultOf(m.record, k.Name) != nil
}

// sightingIsOver reports whether the condition has ended, or the manager that noted it has no more use for it.
func (m *move) sightingIsOver(s allocator.Sighting) bool {
	switch {
	case m.node.condition(s.Type).Status != s.Status:
		return true
	case s.Manager != m.Owner.Manager:
		return false
	}
	return m.leftPool() || m.Checks.first(func(k *Check) bool { return k.sights(s) }) == nil
}

// leftPool reports whether the node is idle, and no longer the pool's.
func (m *move) leftPool() bool { return m.record.State == allocator.Idle && !m.node.InPool }

// readCondition stores a verdict when the reading changes, so a healthy node costs
// no write. Otherwise it repeats one only towards a recovery, or after a repair.
func (m *move) readCondition(x *checkState, next schedule) {
	due := next.wanted && m.reached(next.at)
	switch {
	case x.faulty:
		failedAlready := x.last.Verdict == string(check.Fail) && x.last.Failure != ""
		if !failedAlready || due && m.predatesRepair(x) {
			m.conclude(x, check.Fail, "", m.describeCondition(x.Check))
			return
		}
	case x.readsHealthy(m.node):
		isNews := x.last.Failure != "" || x.last.Verdict == string(check.Inconclusive)
		if isNews || due && x.last.Reaction.Quarantine {
			m.conclude(x, check.Pass, "", "")
			return
		}
	default:
		m.awaitClearReading(x)
		return
	}
	if next.wanted && x.last.Reaction.Quarantine {
		m.wakeAt(next.at)
	}
}

// awaitClearReading deals with a fault that has yet to last, and with a reading that says nothing. Either breaks a run of passes.
func (m *move) awaitClearReading(x *checkState) {
	if x.readsFaulty(m.node) {
		m.wakeAt(m.faultCounts(m.node, m.record, x.Check))
	}
	if x.last.Failure == "" && !x.last.Reaction.Quarantine {
		return
	}
	message := m.describeCondition(x.Check) + ", and only a healthy reading is a recovery"
	if x.last.Verdict != string(check.Inconclusive) {
		m.conclude(x, check.Inconclusive, "", message)
	}
	if m.record.State == allocator.Quarantined {
		m.report(x.Step, reason.CheckInconclusive, message)
	}
}

func (m *move) describeCondition(k *Check) string {
	c := m.node.condition(k.Condition.Type)
	if c.Status == "" {
		return "the condition " + c.Type + " is missing"
	}
	return withDetail("the condition "+c.Type+" is "+string(c.Status), c.Message)
}
