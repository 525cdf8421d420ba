package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
)

const rungTimeout = 3 * time.Minute

// needsRepair quarantines a node for a check whose ladder is a reset, a reboot and a replacement.
func needsRepair(w *world) {
	setAsideForRepair(w)
	w.recheck("a")
}

// setAsideForRepair stops short of the run that confirms the fault.
func setAsideForRepair(w *world) {
	w.idle("a")
	w.failsCheck("a")
	tools := &check.Pod{Image: "tools:1"}
	w.gpuCheck().Repair = []check.Rung{
		{Pod: tools, Timeout: lasting(rungTimeout)},
		{Pod: tools, Reboots: true, Timeout: lasting(rungTimeout)},
		{Replace: true},
	}
	w.poolPass()
}

// recheck lets the check that follows a rung run, and stores its verdict.
func (w *world) recheck(faulty ...string) {
	w.faulty = faulty
	w.after(time.Second)
	w.settlePool()
	w.finishTasks()
	w.poolPass()
	w.tasks = nil
}

func (w *world) reset() { w.settlePool(); w.finish("a", "Repair/gpu"); w.settlePool() }

func (w *world) reboot() { w.settlePool(); w.node("a").BootID = "boot-2"; w.settlePool() }

func TestAFaultIsConfirmedBeforeItsRepair(t *testing.T) {
	aside := lines{"a Quarantine CheckFailed"}
	runs := lines{"start a Check/gpu"}
	table{
		"by a run in quarantine": {writes: runs, problems: aside},
		"which does not count for long": {
			given:  func(w *world) { w.recheck("a"); w.after(time.Minute) },
			writes: runs, problems: aside,
		},
		"nor after a reboot": {
			given:  func(w *world) { w.recheck("a"); w.node("a").BootID = "boot-2" },
			writes: runs, problems: aside,
		},
	}.ofPool(t, setAsideForRepair)
}

func TestARung(t *testing.T) {
	aside := lines{"a Quarantine CheckFailed"}
	underWay := lines{"a Repair/gpu Repairing", "a Quarantine CheckFailed"}
	table{
		"is in the record before its task starts": {
			writes: lines{"repair a Repair/gpu (rung 1 (pod)) [if empty, record first]"}, problems: aside,
		},
		"waits for the node to be empty": {
			given:    func(w *world) { w.runs("a", "web/shop"); w.settlePool() },
			problems: lines{"a Repair/gpu PodsRunning", "a Quarantine CheckFailed"}, wake: 10 * time.Second,
		},
		"does not start on a node that an administrator has set aside": {
			given:    func(w *world) { w.setAside("a") },
			problems: lines{"a Quarantine ByAdministrator"}, wake: 10 * time.Second,
		},
		"is never started twice, even if its task was lost": {
			given:    func(w *world) { w.poolPass(); w.tasks = nil },
			problems: underWay, wake: rungTimeout,
		},
		"and then times out": {
			given:  func(w *world) { w.poolPass(); w.tasks = nil; w.after(rungTimeout) },
			writes: lines{"record a Repair/gpu (rung 1 (pod): timed out)"}, problems: aside,
		},
		"ends with its task": {
			given:  func(w *world) { w.poolPass(); w.fail("a", "Repair/gpu") },
			writes: lines{"record a Repair/gpu (rung 1 (pod): exit 1)"}, problems: aside,
		},
		"or with a refusal": {
			given:    func(w *world) { w.poolPass(); w.refuseLastStart(&paddock.RefusedError{Message: "denied"}) },
			problems: aside, wake: time.Millisecond,
			then: func(t *testing.T, w *world) {
				assert.Equal(t, lines{"rung 1 (pod): refused: denied"}, w.record("a").Repairs[0].Tried)
			},
		},
		"keeps the node even if its check is deleted": {
			given:    func(w *world) { w.poolPass(); w.Checks = nil; w.settlePool() },
			problems: underWay, wake: stuckTimeout,
		},
		"is followed by the check": {
			given:  func(w *world) { w.reset(); w.after(time.Second) },
			writes: lines{"start a Check/gpu"}, problems: aside,
		},
	}.ofPool(t, needsRepair)
}

func TestTheLadder(t *testing.T) {
	aside := lines{"a Quarantine CheckFailed"}
	reboots := lines{"repair a Repair/gpu (rung 2 (reboot)) [if empty, record first]"}
	cured := func(w *world) { w.recheck(); w.settlePool() }
	bothFailed := func(w *world) { w.recheck("a"); w.reboot(); w.recheck("a") }
	table{
		"ends with a pass": {
			given: cured,
			then:  func(t *testing.T, w *world) { assert.Equal(t, "a=Idle", w.states()) },
		},
		"goes on after a fail": {
			given:  func(w *world) { w.recheck("a") },
			writes: reboots, problems: aside,
		},
		"or after a relapse within a day": {
			given:  func(w *world) { cured(w); w.after(23 * time.Hour); w.failsCheck("a"); w.poolPass(); w.recheck("a") },
			writes: reboots, problems: aside,
		},
		"is forgotten after that": {
			given:  func(w *world) { cured(w); w.after(24 * time.Hour) },
			writes: lines{"record a Node (drop old verdicts)"},
			then:   func(t *testing.T, w *world) { assert.Zero(t, *w.record("a")) },
		},
		"but not just because its check is deleted": {
			given: func(w *world) { cured(w); w.Checks = nil },
			then:  func(t *testing.T, w *world) { assert.Len(t, w.record("a").Repairs, 1) },
		},
		"a reboot is not over when its task is": {
			given:    func(w *world) { w.recheck("a"); w.poolPass(); w.finishTasks() },
			problems: lines{"a Repair/gpu Repairing", "a Quarantine CheckFailed"}, wake: rungTimeout,
		},
		"but when the node is ready on a new boot": {
			given:  func(w *world) { w.recheck("a"); w.poolPass(); w.node("a").BootID = "boot-2" },
			writes: lines{"record a Repair/gpu (rung 2 (reboot): the node rebooted)"}, problems: aside,
		},
		"a machine of the provisioner's is replaced": {
			given:  func(w *world) { bothFailed(w); w.provisions(); w.bought(1, "a") },
			writes: lines{"repair a Repair/gpu (rung 3 (replace)) > Retiring [if empty]"}, problems: aside,
			then: func(t *testing.T, w *world) {
				w.settlePool()
				assert.True(t, w.poolSeen.Machines.All[0].Deleting)
				assert.Len(t, w.poolSeen.Machines.Failures.Machines, 1, "it counts as one that failed")
			},
		},
		"with no pod tried on it if it stays down": {
			given:  func(w *world) { w.provisions(); w.bought(1, "a"); w.node("a").Ready = false; w.after(stuckTimeout) },
			writes: lines{"record a Repair/gpu (rung 2 (reboot): skipped, the node is down)"}, problems: aside,
		},
		"any other stays in quarantine, which says what was tried": {
			given:    func(w *world) { bothFailed(w); w.settlePool() },
			problems: lines{"a Quarantine RepairFailed"}, wake: 16 * time.Second,
			says: "tried rung 1 (pod): done; rung 2 (reboot): the node rebooted; rung 3 (replace): skipped",
		},
	}.ofPool(t, needsRepair, (*world).reset)
}
