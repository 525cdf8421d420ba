package plan

// This file says which checks a node is due at each point of its life.

import (
	"cmp"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// trackChecks returns where a staying node stands with each check that applies, or of which it has a result.
func (c *cluster) trackChecks(m *move) (states []checkState) {
	if m.node.missing() {
		return nil
	}
	for _, k := range c.Checks {
		if k.Refused == nil && (k.Applies || c.ResultOf(m.record, k.Name) != nil) {
			states = append(states, m.trackCheck(k))
		}
	}
	return states
}

// holdsBack reports whether a node with record r has yet to pass the check in this claim
// and boot. A node that is still closed also has to make up for a later fail.
func (x *checkState) holdsBack(r *allocator.Record) bool {
	passed := r.Steps[x.Step].Fingerprint == x.fingerprint
	if x.Condition != nil {
		passed = r.State == allocator.Open || !x.faulty
	}
	failedSince := r.State != allocator.Open && x.last.Failure != ""
	return x.gates() && (!passed || failedSince)
}

func anyGates(r *allocator.Record, states []checkState) bool {
	return slices.ContainsFunc(states, func(x checkState) bool { return x.holdsBack(r) })
}

func (c *cluster) hasPassed(n *Node, r *allocator.Record, k *Check) bool {
	x := c.stateOf(n, r, k)
	return k.Refused != nil || !x.holdsBack(r)
}

// runChecks runs the checks that a staying node is due, and says which hold it back.
func (c *cluster) runChecks(m *move, states []checkState) {
	open := m.record.State == allocator.Open
	for i := range states {
		x := &states[i]
		busy := open && x.OnlyWhenEmpty && m.node.has(workload)
		m.runCheck(x, m.nextRunWhileHeld(x, busy))
		switch proof := m.record.Steps[x.Step]; {
		case x.holdsBack(m.record) && open && x.Group != nil:
			m.report(x.Step, reason.Untested, "the node was open before this check applied to it, and a group run would disturb its jobs")
		case x.holdsBack(m.record):
			m.explainGate(x, busy)
		case x.last.Failure != "":
			m.report(x.Step, reason.CheckFailed, x.last.Failure)
		case proof.Reason == reason.Untested:
			m.report(x.Step, reason.Untested, proof.Message)
		}
	}
	if broken := c.Checks.broken(); broken != nil && !open {
		m.waitAt(broken.Step)
		m.report(broken.Step, reason.InvalidCheck, "no node opens until this required check is mended: "+broken.Refused.Error())
		m.Failing = true
	}
}

func (m *move) nextRunWhileHeld(x *checkState, busy bool) schedule {
	switch gating := x.holdsBack(m.record); {
	case busy, gating && m.node.Cordoned:
		return schedule{}
	case gating && x.current() && !x.lastWas(check.Pass):
		return schedule{wanted: true, at: x.last.At.Add(pace.Backoff(x.last.Streak))}
	case gating:
		return atOnce
	case m.record.Prepared && x.Group != nil:
		return schedule{} // Like an open node, it must be free for use at any time, and a group run would hold it.
	case m.record.Prepared && x.gates() && x.ValidFor != nil && x.Every == nil && x.Condition == nil:
		// Shortly before the pass lapses, so that the node can be taken over at any time.
		return schedule{wanted: true, at: x.last.At.Add(x.ValidFor.Duration * 9 / 10)}
	case m.record.State == allocator.Open, m.record.Prepared:
		return m.repeat(x, x.Applies)
	}
	return schedule{}
}

func (m *move) explainGate(x *checkState, busy bool) {
	m.waitAt(x.Step)
	switch t := cmp.Or(x.task, m.groupOrder(x.Check).task); {
	case x.lastWas(check.Fail), x.Condition != nil:
		m.stall(x.Step, reason.CheckFailed, x.last.Message)
		m.Failing = m.Failing || !x.Reactions.Quarantine
	case x.lastWas(check.Inconclusive):
		m.stall(x.Step, reason.CheckInconclusive, x.last.Message)
	case t != nil && t.Reason != "":
		m.stall(x.Step, t.Reason, t.Message)
	case t != nil:
		m.reportSlowStart(t)
	case busy:
		m.report(x.Step, reason.NodeBusy, "the check runs only on an empty node")
	}
}

// ranAfterRelease reports whether the check has had its run on a node that left. Any verdict will do,
// since reacting is the pool's business. A run with none is repeated once: the node may have been down.
func (x *checkState) ranAfterRelease() bool {
	return x.current() && (!x.lastWas(check.Inconclusive) || x.last.Streak > 1)
}

// heldUntil is how long a node that failed after its release stays fenced, so that the pool can take it from there.
func (x *checkState) heldUntil() time.Time {
	if x.last.Failure == "" || !x.Reactions.Quarantine {
		return time.Time{}
	}
	return x.last.At.Add(2 * AskAgain)
}

// checkAfterRelease runs the AfterRelease checks on a clean node, unless it is bound for quarantine anyway.
func (m *move) checkAfterRelease() {
	if quarantineCause(m.record) != nil {
		return
	}
	for _, k := range m.Checks {
		if k.Refused != nil || !k.runsAt(check.AfterRelease) {
			continue
		}
		x := m.trackCheck(k)
		if x.ranAfterRelease() {
			m.wakeAt(x.heldUntil())
		} else if m.node.up() {
			m.runCheck(&x, atOnce)
			m.waitAt(k.Step)
		}
	}
}

// awaitedAfterRelease returns an AfterRelease check that the node still waits for, or nil.
// It goes by the stored record, so that a verdict is stored before the node moves on.
func (m *move) awaitedAfterRelease() *Check {
	if quarantineCause(m.record) != nil {
		return nil
	}
	return m.Checks.first(func(k *Check) bool {
		if k.Refused != nil || !k.runsAt(check.AfterRelease) {
			return false
		}
		x := m.stateOf(m.node, &m.node.Record, k)
		return !x.ranAfterRelease() || !m.reached(x.heldUntil())
	})
}

// unchecked names the AfterRelease checks that a claimed node has yet to run.
func (m *move) unchecked() (names []string) {
	for _, k := range m.Checks {
		if !k.runsAt(check.AfterRelease) || k.Refused != nil && !k.Required {
			continue
		}
		if x := m.stateOf(m.node, m.record, k); m.record.State != allocator.Wiping || !x.ranAfterRelease() {
			names = append(names, k.Name)
		}
	}
	return names
}

// catchUpOnChecks runs the AfterRelease checks that a node missed on its way into quarantine.
func (m *move) catchUpOnChecks() {
	var left []string
	for _, name := range m.record.Unchecked {
		k := m.Checks.Find(name)
		if k == nil {
			continue
		}
		if k.Refused != nil {
			m.report(k.Step, reason.InvalidCheck, "the node stays quarantined until this check is mended: "+k.Refused.Error())
			left = append(left, name)
			continue
		}
		if x := m.trackCheck(k); !x.ranAfterRelease() {
			left = append(left, name)
			if m.node.up() {
				m.runCheck(&x, atOnce)
			}
		}
	}
	if len(left) < len(m.record.Unchecked) {
		m.edit().Unchecked = left
		m.store(VerbRecord, step.Quarantine, "checked")
	}
}

// recheck runs the checks that a node with no cluster is due.
func (m *move) recheck(room *room) {
	for _, k := range m.Checks {
		scheduled := k.WatchesIdle() && m.record.State == allocator.Idle
		if k.Refused != nil || !scheduled && m.ResultOf(m.record, k.Name) == nil && m.groupOrder(k).check == nil {
			continue
		}
		x := m.trackCheck(k)
		next := m.repeatUnclaimed(&x, scheduled)
		if k.OnlyWhenEmpty && m.node.has(workload) || room.checks <= len(m.calls) {
			next = schedule{}
		}
		m.runCheck(&x, next)
	}
}

// repeatUnclaimed is repeat, except that a check runs as soon as it can before a repair and after one.
func (m *move) repeatUnclaimed(x *checkState, scheduled bool) schedule {
	if m.predatesRepair(x) || m.awaitsConfirmation(x) {
		return schedule{wanted: true, at: m.settledAt(x.Check)}
	}
	return m.repeat(x, scheduled)
}

// worthKeeping reports whether an idle node's record needs a result.
func (s *Setting) worthKeeping(c allocator.CheckResult) bool {
	if c.Manager != s.Owner.Manager || reacted(c) {
		return true
	}
	k := s.Checks.Find(c.Check)
	if k == nil {
		return false
	}
	stillValid := k.ValidFor != nil && c.Boot != "" && !s.reached(c.At.Add(k.ValidFor.Duration))
	return c.Failure != "" || k.Required && k.Every != nil || stillValid
}

// obsolete reports whether an idle node's result is of no more use, as when the node has left the pool.
func (m *move) obsolete(c allocator.CheckResult) bool {
	leftPool := !m.node.InPool && c.Manager == m.Owner.Manager && !reacted(c)
	return leftPool || !m.worthKeeping(c)
}

// trimResults drops what an idle node's record does not need, which is usually everything.
func (m *move) trimResults() {
	r := m.edit()
	r.Checks = slices.DeleteFunc(r.Checks, func(c allocator.CheckResult) bool { return !m.worthKeeping(c) })
	r.Repairs = slices.DeleteFunc(slices.Clone(r.Repairs), m.forgiven)
	if len(r.Checks)+len(r.Repairs)+len(r.Links) == 0 {
		r.NodeUID, r.BootID = "", ""
	}
}

// dropOldVerdicts keeps an idle node's record to what is still of use.
func (m *move) dropOldVerdicts() {
	r := m.record
	if !slices.ContainsFunc(r.Checks, m.obsolete) && !slices.ContainsFunc(r.Repairs, m.forgiven) && !slices.ContainsFunc(r.Trials, m.abandonedTrial) {
		return
	}
	r = m.edit()
	r.Checks = slices.DeleteFunc(r.Checks, m.obsolete)
	r.Trials = slices.DeleteFunc(slices.Clone(r.Trials), m.abandonedTrial)
	m.trimResults()
	m.store(VerbRecord, step.Node, "drop old verdicts")
}

// adoptPasses lets the passes that are still valid stand for a new claim, and voids those of a standby claim that are not.
func (m *move) adoptPasses() {
	for _, k := range m.Checks {
		if k.Refused != nil || !k.gates() || k.ValidFor == nil {
			continue
		}
		x := m.stateOf(m.node, m.record, k)
		if x.last.Verdict == string(check.Pass) && x.last.Boot == bootFingerprint(m.node, k) && !m.reached(x.last.At.Add(k.ValidFor.Duration)) {
			m.setStep(k.Step, allocator.Step{Fingerprint: x.fingerprint, Done: true})
		} else {
			delete(m.edit().Steps, k.Step)
		}
	}
}
