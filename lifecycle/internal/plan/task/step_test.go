package task_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

func TestAStepThatIsRunning(t *testing.T) {
	pull := func(w *world) *base.Task { return w.Task("a", "PrePull") }
	table{
		"is watched until its timeout": {
			Wake: plantest.StepTimeout,
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, plantest.Noon.Add(30*time.Second), w.Plan.AwaitedUntil(plantest.Noon))
				assert.Zero(t, w.Plan.AwaitedUntil(plantest.Noon.Add(time.Minute)))
			},
		},
		"has its proof stored in the write that opens the node": {
			Given:  func(w *world) { w.After(time.Minute); w.Finish("a", "PrePull") },
			Writes: lines{"open a Open > Open"},
			Then: func(t *testing.T, w *world) {
				assert.True(t, w.Record("a").Steps["PrePull"].Done)
				assert.Equal(t, []base.Run{{Step: "PrePull", State: paddock.TaskDone, Took: time.Minute}}, w.Plan.Writes[0].Runs)
			},
		},
		"has its task removed only after that": {
			Given:  func(w *world) { w.Finish("a", "PrePull"); w.ClusterPass() },
			Writes: lines{"remove a PrePull [tidies]"},
		},
		"says what holds it up": {
			Given:    func(w *world) { pull(w).Reason, pull(w).Message = "ErrImagePull", "not found" },
			Problems: lines{"a PrePull ErrImagePull"}, Says: "not found", Failing: true, Wake: plantest.StepTimeout,
		},
		"may be slow to start": {
			Given: func(w *world) { pull(w).Message = "pulling" },
			Wake:  30 * time.Second,
		},
		"and is then named": {
			Given:    func(w *world) { pull(w).Message = "pulling"; w.After(30 * time.Second) },
			Problems: lines{"a PrePull NotStarted"}, Wake: 30 * time.Second,
		},
		"fails at its timeout": {
			Given:  func(w *world) { w.After(plantest.StepTimeout) },
			Writes: lines{"record a PrePull (failed: Timeout)"}, Problems: lines{"a PrePull Timeout"}, Failing: true,
		},
		"is stopped before its next attempt": {
			Given:  func(w *world) { w.After(plantest.StepTimeout); w.ClusterPass(); w.After(time.Minute) },
			Writes: lines{"remove a PrePull"}, Problems: lines{"a PrePull Timeout"}, Failing: true,
		},
		"is named if it does not stop": {
			Given:    func(w *world) { pull(w).State = paddock.TaskStopping; w.After(30 * time.Second) },
			Problems: lines{"a PrePull StuckTerminating"},
		},
		"is put out of reach by new inputs, even if the old ones come back": {
			Given: func(w *world) {
				w.Finish("a", "PrePull")
				w.Steps[0].Inputs = "app:2"
				w.ClusterPass()
				w.Steps[0].Inputs = "app:1"
			},
			Writes: lines{"record a PrePull (to run again)"},
		},
		"is removed once the spec drops it": {
			Given:  func(w *world) { w.Steps = nil; w.ClusterPass() },
			Writes: lines{"remove a PrePull"},
		},
	}.OfCluster(t, func(w *world) { w.Idle("a"); plantest.Pulls(w); w.Settle() })
}

func TestAStepThatFails(t *testing.T) {
	failed := lines{"a PrePull Error"}
	failOnce := func(w *world) { w.Fail("a", "PrePull"); w.ClusterPass() }
	table{
		"keeps the tenant's output out of the record": {
			Given:  func(w *world) { w.Fail("a", "PrePull") },
			Writes: lines{"record a PrePull (failed: Error)"}, Problems: failed, Says: "exit 1", Failing: true,
			Then: func(t *testing.T, w *world) { assert.Empty(t, w.Record("a").Steps["PrePull"].Message) },
		},
		"backs off, and keeps its task for the logs": {
			Given:    failOnce,
			Problems: failed, Says: "exit 1", Failing: true, Wake: 2 * time.Second,
		},
		"is tried again under a new key": {
			Given:  func(w *world) { failOnce(w); w.After(2 * time.Second) },
			Writes: lines{"start a PrePull"}, Problems: failed, Failing: true,
			Then: func(t *testing.T, w *world) { assert.Len(t, w.Tasks, 2) },
		},
		"backs off twice as long the next time, and drops the older task": {
			Given:  func(w *world) { failOnce(w); w.After(2 * time.Second); w.ClusterPass(); failOnce(w) },
			Writes: lines{"remove a PrePull"}, Problems: failed, Failing: true, Wake: 4 * time.Second,
		},
		"is no cause for alarm if it was aborted once": {
			Given:  func(w *world) { w.End(w.Task("a", "PrePull"), paddock.TaskAborted, "Deleted", "gone") },
			Writes: lines{"record a PrePull (failed: Deleted)"}, Problems: lines{"a PrePull Deleted"}, Says: "attempt 1: gone",
		},
		"backs off after a refusal too": {
			Given:    func(w *world) { w.RefuseLastStart(&paddock.RefusedError{Message: "denied by policy"}) },
			Problems: lines{"a PrePull Refused"}, Says: "denied by policy", Failing: true, Wake: 2 * time.Second,
		},
		"has not failed if the tenant's quota refused it": {
			Given:  func(w *world) { w.RefuseLastStart(&paddock.RefusedError{Quota: true}) },
			Writes: lines{"start a PrePull"},
		},
	}.OfCluster(t, func(w *world) { w.Idle("a"); plantest.Pulls(w); w.Settle() })
}

func TestStepsInStages(t *testing.T) {
	table{
		"a later one waits for an earlier one": {Wake: plantest.StepTimeout},
		"and starts with no write in between": {
			Given:  func(w *world) { w.Finish("a", "PrePull") },
			Writes: lines{"start a Step/fabric [if unchanged]"},
		},
		"a quick one's proof may rest on its task for a while": {
			Given: func(w *world) { w.Finish("a", "PrePull"); w.ClusterPass() },
			Wake:  15 * time.Second,
		},
		"and for longer on the node that waits for a slot": {
			Given: func(w *world) {
				w.Idle("b")
				w.Nodes.Count, w.Steps[1].Parallelism = 2, 1
				w.Settle()
				w.Finish("a", "PrePull")
				w.Finish("b", "PrePull")
				w.Settle()
				w.After(20 * time.Second)
			},
			Writes: lines{"record a PrePull (done)"}, Wake: 40 * time.Second,
		},
		"a long one's is recorded as soon as the next has started": {
			Given:  func(w *world) { w.After(time.Minute); w.Finish("a", "PrePull"); w.ClusterPass() },
			Writes: lines{"record a PrePull (done)"}, Wake: plantest.StepTimeout,
		},
		"one whose task was lost is recorded before all else": {
			Given:  func(w *world) { w.Finish("a", "PrePull"); w.Task("a", "PrePull").Lost = true },
			Writes: lines{"record a PrePull (done)"},
			Then:   func(t *testing.T, w *world) { assert.Len(t, w.Plan.Lost, 1) },
		},
		"an edit runs only its own step again, and the node stays open": {
			Given:  func(w *world) { w.Complete(); w.Steps[0].Inputs = "app:2"; w.ClusterPass() },
			Writes: lines{"start a PrePull"},
			Then:   func(t *testing.T, w *world) { assert.True(t, w.Plan.Nodes[0].Ready) },
		},
		"one that the spec has dropped is forgotten": {
			Given:  func(w *world) { w.Complete(); w.Steps = w.Steps[1:] },
			Writes: lines{"record a PrePull (no longer wanted)"},
		},
	}.OfCluster(t, func(w *world) { w.Idle("a"); plantest.Pulls(w); plantest.CustomStep(w, "fabric", 2, "p1"); w.Settle() })
}

func TestAStepOnManyNodes(t *testing.T) {
	full := &paddock.RefusedError{Reason: "QuotaExceeded", Quota: true}
	table{
		"starts on all at once": {
			Writes: lines{"start a PrePull", "start b PrePull", "start c PrePull"},
		},
		"or on as many as its parallelism allows": {
			Given:  func(w *world) { w.Steps[0].Parallelism = 2 },
			Writes: lines{"start a PrePull", "start b PrePull"},
		},
		"of which a task that is held up takes none": {
			Given:    func(w *world) { w.Steps[0].Parallelism = 1; w.Settle(); w.Task("a", "PrePull").Reason = "ErrImagePull" },
			Writes:   lines{"start b PrePull"},
			Problems: lines{"a PrePull ErrImagePull"}, Failing: true, Wake: plantest.StepTimeout,
		},
		"takes turns under the tenant's quota": {
			Given:    func(w *world) { w.Seen.Hints.Quota.Note(pace.Turn{Started: 1, Refusal: full}, plantest.Noon) },
			Writes:   lines{"start a PrePull"},
			Problems: lines{"b PrePull QuotaExceeded", "c PrePull QuotaExceeded"}, Wake: 2 * time.Second,
		},
		"names a node that has pulled other content under the same tag": {
			Given: func(w *world) {
				w.Settle()
				for node, digest := range map[string]string{"a": "sha256:1", "b": "sha256:1", "c": "sha256:2"} {
					w.Task(node, "PrePull").Digests = map[string]string{"app:1": digest}
				}
				w.Complete()
			},
			Problems: lines{"c PrePull DigestMismatch"}, Says: "app:1 is sha256:2 here and sha256:1 on a",
		},
	}.OfCluster(t, func(w *world) { w.Wants(3); w.Holds(allocator.Preparing, "a", "b", "c"); plantest.Pulls(w) })
}
