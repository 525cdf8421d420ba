package debt_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
	"github.com/paddock/paddock/warmup"
)

func TestWhatIsOwedIsRecordedFirst(t *testing.T) {
	table{
		"a version, in the claim": {
			Given:  func(w *world) { w.Idle("a"); plantest.Warms(w, "1", 0) },
			Writes: lines{"claim a Claim > Preparing"},
			Then:   func(t *testing.T, w *world) { assert.Len(t, w.Record("a").Kept, 1) },
		},
		"a version that an edit adds, before its directory is made": {
			Given:  func(w *world) { w.Open("a"); plantest.Warms(w, "1", 0) },
			Writes: lines{"record a CacheDirs (cache model gets a new version)"},
		},
		"and then the site, in one write for all nodes": {
			Given:  func(w *world) { w.Wants(2); w.Open("a", "b"); plantest.Warms(w, "1", 0); w.ClusterPass() },
			Writes: lines{"ensure Volume (model for its warm-up)", "ensure CacheDirs (sites) [if unchanged]"},
			Then:   func(t *testing.T, w *world) { assert.Len(t, w.Sites, 2) },
		},
		"an undo that an edit adds, before its step starts": {
			Given:  func(w *world) { w.Open("a"); plantest.CustomStep(w, "fabric", 1, "p1") },
			Writes: lines{"record a Step/fabric (to be undone on release)"},
		},
	}.OfCluster(t)
}

func TestCleaningANodeThatLeaves(t *testing.T) {
	failTwice := func(w *world, step string) {
		for range 2 {
			w.Fail("a", step)
			w.Settle()
			w.After(time.Minute)
			w.Settle()
		}
	}
	table{
		"the wipe comes first, then the undos in reverse, and then the release": {
			Given: func(w *world) { w.Started = w.Started[len(w.Started)-1:]; w.Complete() },
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, lines{"Wipe on a", "Undo/sysctl on a", "Undo/fabric on a"}, w.RunsSoFar())
				assert.Equal(t, map[string]string{"input": "p1"}, w.Started[2].Work.Custom.Inputs)
				assert.Zero(t, *w.Record("a"))
			},
		},
		"the site goes before the record says that the wipe is done": {
			Given:  func(w *world) { w.Finish("a", "Wipe") },
			Writes: lines{"remove Wipe (sites)"},
		},
		"each debt is struck before the next is paid": {
			Given:  func(w *world) { w.Finish("a", "Wipe"); w.ClusterPass() },
			Writes: lines{"record a Wipe (done)"},
		},
		"a wipe that fails is tried again, on an empty node": {
			Given:  func(w *world) { w.Fail("a", "Wipe"); w.Settle(); w.After(2 * time.Second) },
			Writes: lines{"start a Wipe [if empty]"}, Problems: lines{"a Wipe Error"}, Failing: true,
		},
		"after three failures the node is quarantined with all that it owes": {
			Given:    func(w *world) { failTwice(w, "Wipe"); w.Fail("a", "Wipe") },
			Writes:   lines{"quarantine a Quarantine (WipeFailed: Error: exit 1) > Quarantined"},
			Problems: lines{"a Wipe Error"}, Failing: true,
			Then: func(t *testing.T, w *world) {
				assert.True(t, w.Record("a").Kept[0].Doomed)
				assert.Len(t, w.Record("a").Undo, 2)
			},
		},
		"an undo that times out once is enough for that": {
			Given:    func(w *world) { w.Finish("a", "Wipe"); w.Settle(); w.After(time.Minute) },
			Writes:   lines{"quarantine a Quarantine (UndoFailed: Timeout: task did not finish within 1m0s) > Quarantined"},
			Problems: lines{"a Undo/sysctl Timeout"}, Failing: true,
		},
	}.OfCluster(t, func(w *world) {
		w.Idle("a")
		plantest.Warms(w, "1", 0)
		plantest.CustomStep(w, "fabric", 4, "p1")
		plantest.CustomStep(w, "sysctl", 5, "on")
		w.Complete()
		w.Releases()
		w.Settle()
	})
}

func TestNoWipeStartsUnderAWarmup(t *testing.T) {
	table{
		"the warm-up is stopped first": {
			Writes: lines{"remove a Warmup/model"},
		},
		"and waited for": {
			Given: func(w *world) { w.Task("a", "Warmup/model").State = paddock.TaskStopping },
			Wake:  30 * time.Second,
		},
		"as is a start that has not returned": {
			Given: func(w *world) { w.Tasks, w.Node("a").Starting = nil, true },
		},
	}.OfCluster(t, func(w *world) {
		w.Idle("a")
		plantest.Warms(w, "1", 0)
		w.Settle()
		w.After(time.Minute)
		w.FinishTasks()
		w.Settle()
		w.Releases()
		w.ClusterPass()
		w.ClusterPass()
	})
}

func TestUndoingAStepOnANodeThatStays(t *testing.T) {
	edit := func(w *world, input string) { w.Steps = nil; plantest.CustomStep(w, "fabric", 1, input) }
	table{
		"the record says so first": {
			Given:  func(w *world) { w.Steps = nil },
			Writes: lines{"record a Step/fabric (no longer wanted)"},
			Then:   func(t *testing.T, w *world) { assert.True(t, w.Record("a").Undo[0].Begun) },
		},
		"old inputs are undone before new ones are applied": {
			Given: func(w *world) { edit(w, "p2"); w.Complete() },
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, lines{"Step/fabric on a", "Undo/fabric on a", "Step/fabric on a"}, w.RunsSoFar())
				assert.Equal(t, "p1", w.Started[1].Work.Custom.Inputs["input"])
				assert.Equal(t, []allocator.Undo{*w.Steps[0].Undo}, w.Record("a").Undo)
				assert.Equal(t, "a=Open", w.States())
			},
		},
		"an undo that has begun finishes even if the old inputs come back": {
			Given: func(w *world) { edit(w, "p2"); w.ClusterPass(); edit(w, "p1"); w.Complete() },
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, lines{"Step/fabric on a", "Undo/fabric on a", "Step/fabric on a"}, w.RunsSoFar())
			},
		},
	}.OfCluster(t, func(w *world) { w.Idle("a"); plantest.CustomStep(w, "fabric", 1, "p1"); w.Complete() })
}

func TestVolumes(t *testing.T) {
	volume := func(w *world) *warmup.Volume { return &w.Seen.Volumes[1] }
	loses := func(w *world, name string, at time.Time) {
		w.Node("a").Losses = []warmup.Loss{{Node: "a", Name: name, Path: warmup.CurrentLink("team", name), At: at}}
	}
	table{
		"a warm-up waits until its volume is bound": {
			Given:    func(w *world) { volume(w).State = warmup.VolumeBinding; w.Finish("a", "CacheDirs") },
			Problems: lines{"Volume VolumeBinding"}, Wake: 15 * time.Second,
		},
		"a broken one is made again, and the task that holds it goes": {
			Given:  func(w *world) { w.Finish("a", "CacheDirs"); w.Settle(); volume(w).State = warmup.VolumeBroken },
			Writes: lines{"ensure Volume (model for its warm-up)", "remove a Warmup/model"}, Wake: 15 * time.Second,
		},
		"an old one goes before one of the same name is made": {
			Given:  func(w *world) { volume(w).Path = "old" },
			Writes: lines{"remove Volume (model)"}, Wake: plantest.StepTimeout,
		},
		"a node whose cache has gone closes, and looks at it again": {
			Given:  func(w *world) { w.Complete(); w.After(time.Hour); loses(w, "model", w.Now) },
			Writes: lines{"close a ShowCaches (its cache is gone) > Preparing"},
			Then:   func(t *testing.T, w *world) { assert.False(t, w.Record("a").Steps["ShowCaches"].Done) },
		},
		"a loss from before the caches were shown is no news": {
			Given: func(w *world) { w.Complete(); loses(w, "model", plantest.Noon.Add(-time.Second)) },
		},
		"nor is the loss of a cache that the spec no longer has": {
			Given: func(w *world) { w.Complete(); w.After(time.Hour); loses(w, "older", w.Now) },
		},
	}.OfCluster(t, func(w *world) { w.Idle("a"); plantest.Warms(w, "1", 0); w.Settle() })
}
