package health_test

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
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

const checkTimeout = 5 * time.Minute

// requires adds a required check named gpu that runs as a pod at these moments, and returns it for changes.
func requires(w *world, when ...check.When) *health.Check {
	k := &health.Check{Step: "Check/gpu", Inputs: "diag:1", Applies: true, Known: plantest.Noon}
	k.Name = "gpu"
	k.Spec = check.Spec{Pod: &check.Pod{Image: "diag:1"}, Required: true, When: when, Timeout: plantest.Lasting(checkTimeout), RecoverAfter: 1}
	w.Checks = health.Checks{k}
	return k
}

func gpuCheck(w *world) *health.Check { return w.Checks[0] }

func TestACheckBeforeANodeOpens(t *testing.T) {
	failed := lines{"a Check/gpu CheckFailed"}
	inconclusive := lines{"a Check/gpu CheckInconclusive"}
	noVerdict := lines{"record a Check/gpu (Inconclusive)"}
	failOnce := func(w *world) { w.Settle(); w.Fail("a", "Check/gpu"); w.Settle() }
	table{
		"runs before the tenant's steps": {
			Given:  plantest.Pulls,
			Writes: lines{"start a Check/gpu"},
		},
		"and after the platform's early ones": {
			Given:  func(w *world) { plantest.CustomStep(w, "fabric", -1, "p1"); w.ClusterPass() },
			Writes: lines{"start a Step/fabric [if unchanged]"},
		},
		"does not run for a cluster that it does not apply to": {
			Given:  func(w *world) { gpuCheck(w).Required, gpuCheck(w).Applies = false, false },
			Writes: lines{"open a Open > Open"},
		},
		"opens the node in the write that stores its pass": {
			Given:  func(w *world) { w.Settle(); w.FinishTasks() },
			Writes: lines{"open a Open > Open"},
			Then:   func(t *testing.T, w *world) { assert.Equal(t, "Pass", w.Record("a").Checks[0].Verdict) },
		},
		"keeps it closed after a fail": {
			Given:  func(w *world) { w.Settle(); w.Fail("a", "Check/gpu") },
			Writes: lines{"record a Check/gpu (Fail)"}, Problems: failed, Says: "exit 1", Failing: true,
		},
		"backs off": {
			Given: failOnce, Problems: failed, Failing: true, Wake: 2 * time.Second,
		},
		"and runs again": {
			Given:  func(w *world) { failOnce(w); w.After(2 * time.Second) },
			Writes: lines{"start a Check/gpu"}, Problems: failed, Failing: true,
		},
		"has no verdict if it times out": {
			Given:  func(w *world) { w.Settle(); w.After(checkTimeout) },
			Writes: noVerdict, Problems: inconclusive, Says: "did not finish within 5m0s",
		},
		"or is cancelled": {
			Given:  func(w *world) { w.Settle(); w.Task("a", "Check/gpu").State = paddock.TaskStopping },
			Writes: noVerdict, Problems: inconclusive,
		},
		"or its backend cannot be read": {
			Given: func(w *world) {
				w.Unobserved = map[base.Runner]error{{Kind: base.Checker, Name: check.BackendPod}: errors.New("no answer")}
			},
			Writes: noVerdict, Problems: inconclusive, Says: "no answer",
		},
		"or refuses it": {
			Given:    func(w *world) { w.Settle(); w.RefuseLastStart(&paddock.RefusedError{Message: "denied"}) },
			Problems: inconclusive, Says: "denied", Wake: 2 * time.Second,
		},
		"opens no node while its definition is refused": {
			Given:    func(w *world) { gpuCheck(w).Refused = errors.New("no image") },
			Problems: lines{"a Check/gpu InvalidCheck"}, Failing: true,
		},
		"runs again after a reboot": {
			Given:  func(w *world) { w.Complete(); w.Node("a").BootID = "boot-2"; w.ClusterPass() },
			Writes: lines{"start a Check/gpu"},
			Then:   func(t *testing.T, w *world) { assert.Equal(t, "a=Preparing", w.States()) },
		},
	}.OfCluster(t, func(w *world) { requires(w, check.BeforeOpen); w.Holds(allocator.Preparing, "a") })
}

func TestAPassThatIsValidForAWhile(t *testing.T) {
	passedInAnEarlierClaim := func(w *world) {
		requires(w, check.BeforeOpen).ValidFor = plantest.Lasting(time.Hour)
		w.Idle("a")
		w.Complete()
		w.Wants(0)
		w.Complete()
		w.Wants(1)
	}
	closed := lines{"claim a Claim > Preparing"}
	table{
		"stands for the next claim":       {Writes: lines{"claim a Claim (open) > Open"}},
		"but not once it has lapsed":      {Given: func(w *world) { w.After(time.Hour) }, Writes: closed},
		"nor after a reboot":              {Given: func(w *world) { w.Node("a").BootID = "boot-2" }, Writes: closed},
		"nor after an edit of the check":  {Given: func(w *world) { gpuCheck(w).Inputs = "diag:2" }, Writes: closed},
		"is renewed in time on a standby": {Given: func(w *world) { w.Standby = true; w.Complete() }, Wake: 54 * time.Minute},
	}.OfCluster(t, passedInAnEarlierClaim)
	table{
		"stays in an idle node's record": {},
		"until it has lapsed": {
			Given:  func(w *world) { w.After(time.Hour) },
			Writes: lines{"record a Node (drop old verdicts)"},
			Then:   func(t *testing.T, w *world) { assert.Zero(t, *w.Record("a")) },
		},
	}.OfPool(t, passedInAnEarlierClaim)
}

func TestACheckOnASchedule(t *testing.T) {
	hourly := func(w *world) { requires(w).Every = plantest.Lasting(time.Hour) }
	firstRun := time.Duration(digest.Fraction("a", "gpu") * float64(time.Hour)).Truncate(time.Millisecond)
	starts := lines{"start a Check/gpu"}
	table{
		"waits for the node's own place in the interval": {Wake: firstRun},
		"runs on an open node":                           {Given: func(w *world) { w.After(firstRun) }, Writes: starts},
		"once in each interval":                          {Given: func(w *world) { w.After(firstRun); w.Complete() }, Wake: time.Hour},
		"not beside a job if it needs the node empty": {
			Given: func(w *world) { w.After(firstRun); gpuCheck(w).OnlyWhenEmpty = true; w.Runs("a", "team/job") },
		},
		"names a node that fails, and leaves it open": {
			Given:    func(w *world) { w.After(firstRun); w.Faulty = []string{"a"}; w.Complete() },
			Problems: lines{"a Check/gpu CheckFailed"}, Wake: time.Hour,
			Then: func(t *testing.T, w *world) { assert.True(t, w.Plan.Nodes[0].Ready) },
		},
	}.OfCluster(t, hourly, func(w *world) { w.Open("a") })
	table{
		"runs on an idle node":       {Writes: starts},
		"only if it is required":     {Given: func(w *world) { gpuCheck(w).Required = false }},
		"and the node is up":         {Given: func(w *world) { w.Node("a").Ready = false }},
		"and the node is the pool's": {Given: func(w *world) { w.Node("a").InPool = false }},
	}.OfPool(t, hourly, func(w *world) { w.Idle("a"); w.After(time.Hour) })
}

func TestAtMostAHundredChecksRunOnIdleNodes(t *testing.T) {
	w := plantest.NewWorld(t)
	requires(w).Every = plantest.Lasting(time.Hour)
	for i := range 110 {
		w.Idle(fmt.Sprint("node-", i))
	}
	w.After(time.Hour)
	w.SettlePool()
	assert.Len(t, w.Tasks, 100)
}

func TestACheckAfterRelease(t *testing.T) {
	released := lines{"release a Release > Idle [if empty]"}
	abort := func(w *world) {
		w.Settle()
		w.End(w.Task("a", "Check/gpu"), paddock.TaskAborted, "Evicted", "low on memory")
		w.ClusterPass()
	}
	table{
		"runs once the node is clean": {Writes: lines{"start a Check/gpu"}},
		"has its verdict stored before the node moves on": {
			Given:  func(w *world) { w.Settle(); w.FinishTasks() },
			Writes: lines{"record a Check/gpu (Pass)"},
		},
		"leaves nothing in the record after a pass": {
			Given:  func(w *world) { w.Settle(); w.FinishTasks(); w.ClusterPass() },
			Writes: released,
			Then:   func(t *testing.T, w *world) { assert.Zero(t, *w.Record("a")) },
		},
		"is repeated if it gave no verdict": {
			Given:  func(w *world) { abort(w); w.ClusterPass() },
			Writes: lines{"start a Check/gpu"},
		},
		"but only once": {
			Given:  func(w *world) { abort(w); abort(w) },
			Writes: released,
		},
		"keeps a node that failed fenced, for the pool to take": {
			Given: func(w *world) { gpuCheck(w).Reactions.Quarantine, w.Faulty = true, []string{"a"}; w.Complete() },
			Wake:  2 * base.AskAgain,
		},
		"waits for a node that is down": {
			Given:    func(w *world) { w.Node("a").Ready = false },
			Problems: lines{"a Check/gpu NodeNotReady"}, Wake: plantest.StuckTimeout,
		},
		"and is then owed in quarantine": {
			Given:  func(w *world) { w.Node("a").Ready = false; w.After(plantest.StuckTimeout) },
			Writes: lines{"quarantine a Quarantine (NodeNotReady: the node could not run its checks) > Quarantined"},
			Then:   func(t *testing.T, w *world) { assert.Equal(t, []string{"gpu"}, w.Record("a").Unchecked) },
		},
		"quarantines the node if its definition is refused": {
			Given:  func(w *world) { gpuCheck(w).Refused = errors.New("no image") },
			Writes: lines{"quarantine a Quarantine (InvalidCheck: the required check gpu is refused, and cannot run) > Quarantined"},
		},
	}.OfCluster(t, func(w *world) { requires(w, check.AfterRelease); w.Holds(allocator.Wiping, "a"); w.Releases() })
	aside := lines{"a Quarantine WipeFailed"}
	table{
		"is caught up on in quarantine": {Writes: lines{"start a Check/gpu"}, Problems: aside},
		"after which the node returns": {
			Given: (*world).CompletePool,
			Then:  func(t *testing.T, w *world) { assert.Equal(t, "a=Idle", w.States()) },
		},
		"keeps it there while it is refused": {
			Given:    func(w *world) { gpuCheck(w).Refused = errors.New("no image") },
			Problems: lines{"a Check/gpu InvalidCheck", "a Quarantine WipeFailed"},
		},
		"is no longer owed once it is deleted": {
			Given:  func(w *world) { w.Checks = nil },
			Writes: lines{"record a Quarantine (checked)"}, Problems: aside,
		},
	}.OfPool(t, func(w *world) { requires(w, check.AfterRelease); w.Quarantined("a").Unchecked = []string{"gpu"} })
}

func TestACheckThatReadsACondition(t *testing.T) {
	watches := func(w *world) {
		k := requires(w, check.BeforeOpen)
		k.Pod, k.Condition = nil, &check.NodeCondition{Type: "GpuXid", Status: corev1.ConditionTrue, For: plantest.Lasting(2 * time.Minute)}
		w.Idle("a")
	}
	faulty := func(w *world, lasted time.Duration) {
		w.Node("a").Conditions = []allocator.Condition{{Type: "GpuXid", Status: corev1.ConditionTrue, Since: plantest.Noon.Add(-lasted), Message: "Xid 79"}}
	}
	table{
		"costs a healthy node no write": {Writes: lines{"claim a Claim (open) > Open"}},
		"keeps a faulty one closed": {
			Given:  func(w *world) { faulty(w, time.Hour); w.ClusterPass() },
			Writes: lines{"record a Check/gpu (Fail)"}, Problems: lines{"a Check/gpu CheckFailed"},
			Says: "the condition GpuXid is True; Xid 79", Failing: true,
		},
	}.OfCluster(t, watches)
	table{
		"notes since when the condition is there": {
			Given:  func(w *world) { faulty(w, time.Minute) },
			Writes: lines{"record a Check/gpu (its condition has begun)"}, Wake: time.Minute,
		},
		"waits until it has lasted": {Given: func(w *world) { faulty(w, time.Minute); w.SettlePool() }, Wake: time.Minute},
		"then fails, even if its time was renewed": {
			Given:  func(w *world) { faulty(w, time.Minute); w.SettlePool(); w.After(time.Minute); faulty(w, -time.Minute) },
			Writes: lines{"record a Check/gpu (Fail)"},
		},
		"once": {Given: func(w *world) { faulty(w, time.Hour); w.SettlePool(); w.After(time.Hour) }},
		"has no verdict when it has gone": {
			Given:  func(w *world) { faulty(w, time.Hour); w.SettlePool(); w.Node("a").Conditions = nil },
			Writes: lines{"record a Check/gpu (Inconclusive)"},
		},
		"and passes when it reads healthy": {
			Given: func(w *world) {
				faulty(w, time.Hour)
				w.SettlePool()
				w.Node("a").Conditions[0].Status = corev1.ConditionFalse
			},
			Writes: lines{"record a Check/gpu (Pass)"},
		},
	}.OfPool(t, watches)
}
