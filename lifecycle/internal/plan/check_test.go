package plan_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan"
)

const checkTimeout = 5 * time.Minute

// requires adds a required check named gpu that runs as a pod at these moments, and returns it for changes.
func (w *world) requires(when ...check.When) *plan.Check {
	k := &plan.Check{Step: "Check/gpu", Inputs: "diag:1", Applies: true, Known: noon}
	k.Name = "gpu"
	k.Spec = check.Spec{Pod: &check.Pod{Image: "diag:1"}, Required: true, When: when, Timeout: lasting(checkTimeout), RecoverAfter: 1}
	w.Checks = plan.Checks{k}
	return k
}

func (w *world) gpuCheck() *plan.Check { return w.Checks[0] }

func TestACheckBeforeANodeOpens(t *testing.T) {
	failed := lines{"a Check/gpu CheckFailed"}
	inconclusive := lines{"a Check/gpu CheckInconclusive"}
	noVerdict := lines{"record a Check/gpu (Inconclusive)"}
	failOnce := func(w *world) { w.settle(); w.fail("a", "Check/gpu"); w.settle() }
	table{
		"runs before the tenant's steps": {
			given:  (*world).pulls,
			writes: lines{"start a Check/gpu"},
		},
		"and after the platform's early ones": {
			given:  func(w *world) { w.customStep("fabric", -1, "p1"); w.clusterPass() },
			writes: lines{"start a Step/fabric [if unchanged]"},
		},
		"does not run for a cluster that it does not apply to": {
			given:  func(w *world) { w.gpuCheck().Required, w.gpuCheck().Applies = false, false },
			writes: lines{"open a Open > Open"},
		},
		"opens the node in the write that stores its pass": {
			given:  func(w *world) { w.settle(); w.finishTasks() },
			writes: lines{"open a Open > Open"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, "Pass", w.record("a").Checks[0].Verdict) },
		},
		"keeps it closed after a fail": {
			given:  func(w *world) { w.settle(); w.fail("a", "Check/gpu") },
			writes: lines{"record a Check/gpu (Fail)"}, problems: failed, says: "exit 1", failing: true,
		},
		"backs off": {
			given: failOnce, problems: failed, failing: true, wake: 2 * time.Second,
		},
		"and runs again": {
			given:  func(w *world) { failOnce(w); w.after(2 * time.Second) },
			writes: lines{"start a Check/gpu"}, problems: failed, failing: true,
		},
		"has no verdict if it times out": {
			given:  func(w *world) { w.settle(); w.after(checkTimeout) },
			writes: noVerdict, problems: inconclusive, says: "did not finish within 5m0s",
		},
		"or is cancelled": {
			given:  func(w *world) { w.settle(); w.task("a", "Check/gpu").State = paddock.TaskStopping },
			writes: noVerdict, problems: inconclusive,
		},
		"or its backend cannot be read": {
			given: func(w *world) {
				w.Unobserved = map[plan.Runner]error{{Kind: plan.Checker, Name: check.BackendPod}: errors.New("no answer")}
			},
			writes: noVerdict, problems: inconclusive, says: "no answer",
		},
		"or refuses it": {
			given:    func(w *world) { w.settle(); w.refuseLastStart(&paddock.RefusedError{Message: "denied"}) },
			problems: inconclusive, says: "denied", wake: 2 * time.Second,
		},
		"opens no node while its definition is refused": {
			given:    func(w *world) { w.gpuCheck().Refused = errors.New("no image") },
			problems: lines{"a Check/gpu InvalidCheck"}, failing: true,
		},
		"runs again after a reboot": {
			given:  func(w *world) { w.complete(); w.node("a").BootID = "boot-2"; w.clusterPass() },
			writes: lines{"start a Check/gpu"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, "a=Preparing", w.states()) },
		},
	}.ofCluster(t, func(w *world) { w.requires(check.BeforeOpen); w.holds(allocator.Preparing, "a") })
}

func TestAPassThatIsValidForAWhile(t *testing.T) {
	passedInAnEarlierClaim := func(w *world) {
		w.requires(check.BeforeOpen).ValidFor = lasting(time.Hour)
		w.idle("a")
		w.complete()
		w.wants(0)
		w.complete()
		w.wants(1)
	}
	closed := lines{"claim a Claim > Preparing"}
	table{
		"stands for the next claim":       {writes: lines{"claim a Claim (open) > Open"}},
		"but not once it has lapsed":      {given: func(w *world) { w.after(time.Hour) }, writes: closed},
		"nor after a reboot":              {given: func(w *world) { w.node("a").BootID = "boot-2" }, writes: closed},
		"nor after an edit of the check":  {given: func(w *world) { w.gpuCheck().Inputs = "diag:2" }, writes: closed},
		"is renewed in time on a standby": {given: func(w *world) { w.Standby = true; w.complete() }, wake: 54 * time.Minute},
	}.ofCluster(t, passedInAnEarlierClaim)
	table{
		"stays in an idle node's record": {},
		"until it has lapsed": {
			given:  func(w *world) { w.after(time.Hour) },
			writes: lines{"record a Node (drop old verdicts)"},
			then:   func(t *testing.T, w *world) { assert.Zero(t, *w.record("a")) },
		},
	}.ofPool(t, passedInAnEarlierClaim)
}

func TestACheckOnASchedule(t *testing.T) {
	hourly := func(w *world) { w.requires().Every = lasting(time.Hour) }
	firstRun := time.Duration(digest.Fraction("a", "gpu") * float64(time.Hour)).Truncate(time.Millisecond)
	starts := lines{"start a Check/gpu"}
	table{
		"waits for the node's own place in the interval": {wake: firstRun},
		"runs on an open node":                           {given: func(w *world) { w.after(firstRun) }, writes: starts},
		"once in each interval":                          {given: func(w *world) { w.after(firstRun); w.complete() }, wake: time.Hour},
		"not beside a job if it needs the node empty": {
			given: func(w *world) { w.after(firstRun); w.gpuCheck().OnlyWhenEmpty = true; w.runs("a", "team/job") },
		},
		"names a node that fails, and leaves it open": {
			given:    func(w *world) { w.after(firstRun); w.faulty = []string{"a"}; w.complete() },
			problems: lines{"a Check/gpu CheckFailed"}, wake: time.Hour,
			then: func(t *testing.T, w *world) { assert.True(t, w.plan.Nodes[0].Ready) },
		},
	}.ofCluster(t, hourly, func(w *world) { w.open("a") })
	table{
		"runs on an idle node":       {writes: starts},
		"only if it is required":     {given: func(w *world) { w.gpuCheck().Required = false }},
		"and the node is up":         {given: func(w *world) { w.node("a").Ready = false }},
		"and the node is the pool's": {given: func(w *world) { w.node("a").InPool = false }},
	}.ofPool(t, hourly, func(w *world) { w.idle("a"); w.after(time.Hour) })
}

func TestAtMostAHundredChecksRunOnIdleNodes(t *testing.T) {
	w := newWorld(t)
	w.requires().Every = lasting(time.Hour)
	for i := range 110 {
		w.idle(fmt.Sprint("node-", i))
	}
	w.after(time.Hour)
	w.settlePool()
	assert.Len(t, w.tasks, 100)
}

func TestACheckAfterRelease(t *testing.T) {
	released := lines{"release a Release > Idle [if empty]"}
	abort := func(w *world) {
		w.settle()
		w.end(w.task("a", "Check/gpu"), paddock.TaskAborted, "Evicted", "low on memory")
		w.clusterPass()
	}
	table{
		"runs once the node is clean": {writes: lines{"start a Check/gpu"}},
		"has its verdict stored before the node moves on": {
			given:  func(w *world) { w.settle(); w.finishTasks() },
			writes: lines{"record a Check/gpu (Pass)"},
		},
		"leaves nothing in the record after a pass": {
			given:  func(w *world) { w.settle(); w.finishTasks(); w.clusterPass() },
			writes: released,
			then:   func(t *testing.T, w *world) { assert.Zero(t, *w.record("a")) },
		},
		"is repeated if it gave no verdict": {
			given:  func(w *world) { abort(w); w.clusterPass() },
			writes: lines{"start a Check/gpu"},
		},
		"but only once": {
			given:  func(w *world) { abort(w); abort(w) },
			writes: released,
		},
		"keeps a node that failed fenced, for the pool to take": {
			given: func(w *world) { w.gpuCheck().Reactions.Quarantine, w.faulty = true, []string{"a"}; w.complete() },
			wake:  2 * plan.AskAgain,
		},
		"waits for a node that is down": {
			given:    func(w *world) { w.node("a").Ready = false },
			problems: lines{"a Check/gpu NodeNotReady"}, wake: stuckTimeout,
		},
		"and is then owed in quarantine": {
			given:  func(w *world) { w.node("a").Ready = false; w.after(stuckTimeout) },
			writes: lines{"quarantine a Quarantine (NodeNotReady: the node could not run its checks) > Quarantined"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, []string{"gpu"}, w.record("a").Unchecked) },
		},
		"quarantines the node if its definition is refused": {
			given:  func(w *world) { w.gpuCheck().Refused = errors.New("no image") },
			writes: lines{"quarantine a Quarantine (InvalidCheck: the required check gpu is refused, and cannot run) > Quarantined"},
		},
	}.ofCluster(t, func(w *world) { w.requires(check.AfterRelease); w.holds(allocator.Wiping, "a"); w.releases() })
	aside := lines{"a Quarantine WipeFailed"}
	table{
		"is caught up on in quarantine": {writes: lines{"start a Check/gpu"}, problems: aside},
		"after which the node returns": {
			given: (*world).completePool,
			then:  func(t *testing.T, w *world) { assert.Equal(t, "a=Idle", w.states()) },
		},
		"keeps it there while it is refused": {
			given:    func(w *world) { w.gpuCheck().Refused = errors.New("no image") },
			problems: lines{"a Check/gpu InvalidCheck", "a Quarantine WipeFailed"},
		},
		"is no longer owed once it is deleted": {
			given:  func(w *world) { w.Checks = nil },
			writes: lines{"record a Quarantine (checked)"}, problems: aside,
		},
	}.ofPool(t, func(w *world) { w.requires(check.AfterRelease); w.quarantined("a").Unchecked = []string{"gpu"} })
}

func TestACheckThatReadsACondition(t *testing.T) {
	watches := func(w *world) {
		k := w.requires(check.BeforeOpen)
		k.Pod, k.Condition = nil, &check.NodeCondition{Type: "GpuXid", Status: corev1.ConditionTrue, For: lasting(2 * time.Minute)}
		w.idle("a")
	}
	faulty := func(w *world, lasted time.Duration) {
		w.node("a").Conditions = []allocator.Condition{{Type: "GpuXid", Status: corev1.ConditionTrue, Since: noon.Add(-lasted), Message: "Xid 79"}}
	}
	table{
		"costs a healthy node no write": {writes: lines{"claim a Claim (open) > Open"}},
		"keeps a faulty one closed": {
			given:  func(w *world) { faulty(w, time.Hour); w.clusterPass() },
			writes: lines{"record a Check/gpu (Fail)"}, problems: lines{"a Check/gpu CheckFailed"},
			says: "the condition GpuXid is True; Xid 79", failing: true,
		},
	}.ofCluster(t, watches)
	table{
		"notes since when the condition is there": {
			given:  func(w *world) { faulty(w, time.Minute) },
			writes: lines{"record a Check/gpu (its condition has begun)"}, wake: time.Minute,
		},
		"waits until it has lasted": {given: func(w *world) { faulty(w, time.Minute); w.settlePool() }, wake: time.Minute},
		"then fails, even if its time was renewed": {
			given:  func(w *world) { faulty(w, time.Minute); w.settlePool(); w.after(time.Minute); faulty(w, -time.Minute) },
			writes: lines{"record a Check/gpu (Fail)"},
		},
		"once": {given: func(w *world) { faulty(w, time.Hour); w.settlePool(); w.after(time.Hour) }},
		"has no verdict when it has gone": {
			given:  func(w *world) { faulty(w, time.Hour); w.settlePool(); w.node("a").Conditions = nil },
			writes: lines{"record a Check/gpu (Inconclusive)"},
		},
		"and passes when it reads healthy": {
			given: func(w *world) {
				faulty(w, time.Hour)
				w.settlePool()
				w.node("a").Conditions[0].Status = corev1.ConditionFalse
			},
			writes: lines{"record a Check/gpu (Pass)"},
		},
	}.ofPool(t, watches)
}
