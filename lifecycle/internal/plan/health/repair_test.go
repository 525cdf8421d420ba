package health_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

const rungTimeout = 3 * time.Minute

// needsRepair quarantines a node for a check whose ladder is a reset, a reboot and a replacement.
func needsRepair(w *world) {
	setAsideForRepair(w)
	recheck(w, "a")
}

// setAsideForRepair stops short of the run that confirms the fault.
func setAsideForRepair(w *world) {
	w.Idle("a")
	failsCheck(w, "a")
	tools := &check.Pod{Image: "tools:1"}
	gpuCheck(w).Repair = []check.Rung{
		{Pod: tools, Timeout: plantest.Lasting(rungTimeout)},
		{Pod: tools, Reboots: true, Timeout: plantest.Lasting(rungTimeout)},
		{Replace: true},
	}
	w.PoolPass()
}

// recheck lets the check that follows a rung run, and stores its verdict.
func recheck(w *world, faulty ...string) {
	w.Faulty = faulty
	w.After(time.Second)
	w.SettlePool()
	w.FinishTasks()
	w.PoolPass()
	w.Tasks = nil
}

func reset(w *world) { w.SettlePool(); w.Finish("a", "Repair/gpu"); w.SettlePool() }

func reboot(w *world) { w.SettlePool(); w.Node("a").BootID = "boot-2"; w.SettlePool() }

func TestAFaultIsConfirmedBeforeItsRepair(t *testing.T) {
	aside := lines{"a Quarantine CheckFailed"}
	runs := lines{"start a Check/gpu"}
	table{
		"by a run in quarantine": {Writes: runs, Problems: aside},
		"which does not count for long": {
			Given:  func(w *world) { recheck(w, "a"); w.After(time.Minute) },
			Writes: runs, Problems: aside,
		},
		"nor after a reboot": {
			Given:  func(w *world) { recheck(w, "a"); w.Node("a").BootID = "boot-2" },
			Writes: runs, Problems: aside,
		},
	}.OfPool(t, setAsideForRepair)
}

func TestARung(t *testing.T) {
	aside := lines{"a Quarantine CheckFailed"}
	underWay := lines{"a Repair/gpu Repairing", "a Quarantine CheckFailed"}
	table{
		"is in the record before its task starts": {
			Writes: lines{"repair a Repair/gpu (rung 1 (pod)) [if empty, record first]"}, Problems: aside,
		},
		"waits for the node to be empty": {
			Given:    func(w *world) { w.Runs("a", "web/shop"); w.SettlePool() },
			Problems: lines{"a Repair/gpu PodsRunning", "a Quarantine CheckFailed"}, Wake: 10 * time.Second,
		},
		"does not start on a node that an administrator has set aside": {
			Given:    func(w *world) { plantest.SetAside(w, "a") },
			Problems: lines{"a Quarantine ByAdministrator"}, Wake: 10 * time.Second,
		},
		"is never started twice, even if its task was lost": {
			Given:    func(w *world) { w.PoolPass(); w.Tasks = nil },
			Problems: underWay, Wake: rungTimeout,
		},
		"and then times out": {
			Given:  func(w *world) { w.PoolPass(); w.Tasks = nil; w.After(rungTimeout) },
			Writes: lines{"record a Repair/gpu (rung 1 (pod): timed out)"}, Problems: aside,
		},
		"ends with its task": {
			Given:  func(w *world) { w.PoolPass(); w.Fail("a", "Repair/gpu") },
			Writes: lines{"record a Repair/gpu (rung 1 (pod): exit 1)"}, Problems: aside,
		},
		"or with a refusal": {
			Given:    func(w *world) { w.PoolPass(); w.RefuseLastStart(&paddock.RefusedError{Message: "denied"}) },
			Problems: aside, Wake: time.Millisecond,
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, lines{"rung 1 (pod): refused: denied"}, w.Record("a").Repairs[0].Tried)
			},
		},
		"keeps the node even if its check is deleted": {
			Given:    func(w *world) { w.PoolPass(); w.Checks = nil; w.SettlePool() },
			Problems: underWay, Wake: plantest.StuckTimeout,
		},
		"is followed by the check": {
			Given:  func(w *world) { reset(w); w.After(time.Second) },
			Writes: lines{"start a Check/gpu"}, Problems: aside,
		},
	}.OfPool(t, needsRepair)
}

func TestTheLadder(t *testing.T) {
	aside := lines{"a Quarantine CheckFailed"}
	reboots := lines{"repair a Repair/gpu (rung 2 (reboot)) [if empty, record first]"}
	cured := func(w *world) { recheck(w); w.SettlePool() }
	bothFailed := func(w *world) { recheck(w, "a"); reboot(w); recheck(w, "a") }
	table{
		"ends with a pass": {
			Given: cured,
			Then:  func(t *testing.T, w *world) { assert.Equal(t, "a=Idle", w.States()) },
		},
		"goes on after a fail": {
			Given:  func(w *world) { recheck(w, "a") },
			Writes: reboots, Problems: aside,
		},
		"or after a relapse within a day": {
			Given:  func(w *world) { cured(w); w.After(23 * time.Hour); failsCheck(w, "a"); w.PoolPass(); recheck(w, "a") },
			Writes: reboots, Problems: aside,
		},
		"is forgotten after that": {
			Given:  func(w *world) { cured(w); w.After(24 * time.Hour) },
			Writes: lines{"record a Node (drop old verdicts)"},
			Then:   func(t *testing.T, w *world) { assert.Zero(t, *w.Record("a")) },
		},
		"but not just because its check is deleted": {
			Given: func(w *world) { cured(w); w.Checks = nil },
			Then:  func(t *testing.T, w *world) { assert.Len(t, w.Record("a").Repairs, 1) },
		},
		"a reboot is not over when its task is": {
			Given:    func(w *world) { recheck(w, "a"); w.PoolPass(); w.FinishTasks() },
			Problems: lines{"a Repair/gpu Repairing", "a Quarantine CheckFailed"}, Wake: rungTimeout,
		},
		"but when the node is ready on a new boot": {
			Given:  func(w *world) { recheck(w, "a"); w.PoolPass(); w.Node("a").BootID = "boot-2" },
			Writes: lines{"record a Repair/gpu (rung 2 (reboot): the node rebooted)"}, Problems: aside,
		},
		"a machine of the provisioner's is replaced": {
			Given:  func(w *world) { bothFailed(w); plantest.Provisions(w); plantest.Bought(w, 1, "a") },
			Writes: lines{"repair a Repair/gpu (rung 3 (replace)) > Retiring [if empty]"}, Problems: aside,
			Then: func(t *testing.T, w *world) {
				w.SettlePool()
				assert.True(t, w.PoolSeen.Machines.All[0].Deleting)
				assert.Len(t, w.PoolSeen.Machines.Failures.Machines, 1, "it counts as one that failed")
			},
		},
		"with no pod tried on it if it stays down": {
			Given: func(w *world) {
				plantest.Provisions(w)
				plantest.Bought(w, 1, "a")
				w.Node("a").Ready = false
				w.After(plantest.StuckTimeout)
			},
			Writes: lines{"record a Repair/gpu (rung 2 (reboot): skipped, the node is down)"}, Problems: aside,
		},
		"any other stays in quarantine, which says what was tried": {
			Given:    func(w *world) { bothFailed(w); w.SettlePool() },
			Problems: lines{"a Quarantine RepairFailed"}, Wake: 16 * time.Second,
			Says: "tried rung 1 (pod): done; rung 2 (reboot): the node rebooted; rung 3 (replace): skipped",
		},
	}.OfPool(t, needsRepair, reset)
}
