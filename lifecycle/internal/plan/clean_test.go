package plan_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/warmup"
)

const cacheRoot = "/var/cache"

// warms adds a warm-up with these inputs, the steps around it, and the volume that pods mount. The namespace's UID is "team" too.
func (w *world) warms(inputs string, keep time.Duration) {
	w.CacheRoot, w.Tenant = cacheRoot, cmp.Or(w.Tenant, "team")
	shown := warmup.Volume{Namespace: "team", Name: "model", Path: warmup.CurrentLink(string(w.Tenant), "model")}
	filling := warmup.Volume{Namespace: "team", Name: "model", Path: warmup.FillingLink(string(w.Tenant), "model")}
	w.Caches = []plan.Cache{{Name: "model", Inputs: inputs, Contents: "contents", Keep: keep, Shown: shown, Filling: filling}}
	if len(w.seen.Volumes) == 0 {
		w.call(plan.EnsureVolume{Volume: shown})
	}
	runner := plan.Runner{Kind: plan.CacheWarmer}
	w.Steps = []plan.Step{
		{Name: "CacheDirs", Inputs: inputs, Stage: 1, Timeout: stepTimeout, Runner: runner},
		{Name: "Warmup/model", Inputs: inputs, Stage: 2, Timeout: stepTimeout, Runner: runner, Namespace: "team", Fills: &w.Caches[0]},
		{Name: "ShowCaches", Inputs: inputs, Stage: 3, Timeout: stepTimeout, Runner: runner},
	}
}

func TestWhatIsOwedIsRecordedFirst(t *testing.T) {
	table{
		"a version, in the claim": {
			given:  func(w *world) { w.idle("a"); w.warms("1", 0) },
			writes: lines{"claim a Claim > Preparing"},
			then:   func(t *testing.T, w *world) { assert.Len(t, w.record("a").Kept, 1) },
		},
		"a version that an edit adds, before its directory is made": {
			given:  func(w *world) { w.open("a"); w.warms("1", 0) },
			writes: lines{"record a CacheDirs (cache model gets a new version)"},
		},
		"and then the site, in one write for all nodes": {
			given:  func(w *world) { w.wants(2); w.open("a", "b"); w.warms("1", 0); w.clusterPass() },
			writes: lines{"ensure Volume (model for its warm-up)", "ensure CacheDirs (sites)"},
			then:   func(t *testing.T, w *world) { assert.Len(t, w.Sites, 2) },
		},
		"an undo that an edit adds, before its step starts": {
			given:  func(w *world) { w.open("a"); w.customStep("fabric", 1, "p1") },
			writes: lines{"record a Step/fabric (to be undone on release)"},
		},
	}.ofCluster(t)
}

func TestCleaningANodeThatLeaves(t *testing.T) {
	failTwice := func(w *world, step string) {
		for range 2 {
			w.fail("a", step)
			w.settle()
			w.after(time.Minute)
			w.settle()
		}
	}
	table{
		"the wipe comes first, then the undos in reverse, and then the release": {
			given: func(w *world) { w.started = w.started[len(w.started)-1:]; w.complete() },
			then: func(t *testing.T, w *world) {
				assert.Equal(t, lines{"Wipe on a", "Undo/sysctl on a", "Undo/fabric on a"}, w.runsSoFar())
				assert.Equal(t, map[string]string{"input": "p1"}, w.started[2].Work.Custom.Inputs)
				assert.Zero(t, *w.record("a"))
			},
		},
		"the site goes before the record says that the wipe is done": {
			given:  func(w *world) { w.finish("a", "Wipe") },
			writes: lines{"remove Wipe (sites)"},
		},
		"each debt is struck before the next is paid": {
			given:  func(w *world) { w.finish("a", "Wipe"); w.clusterPass() },
			writes: lines{"record a Wipe (done)"},
		},
		"a wipe that fails is tried again, on an empty node": {
			given:  func(w *world) { w.fail("a", "Wipe"); w.settle(); w.after(2 * time.Second) },
			writes: lines{"start a Wipe [if empty]"}, problems: lines{"a Wipe Error"}, failing: true,
		},
		"after three failures the node is quarantined with all that it owes": {
			given:    func(w *world) { failTwice(w, "Wipe"); w.fail("a", "Wipe") },
			writes:   lines{"quarantine a Quarantine (WipeFailed: Error: exit 1) > Quarantined"},
			problems: lines{"a Wipe Error"}, failing: true,
			then: func(t *testing.T, w *world) {
				assert.True(t, w.record("a").Kept[0].Doomed)
				assert.Len(t, w.record("a").Undo, 2)
			},
		},
		"an undo that times out once is enough for that": {
			given:    func(w *world) { w.finish("a", "Wipe"); w.settle(); w.after(time.Minute) },
			writes:   lines{"quarantine a Quarantine (UndoFailed: Timeout: task did not finish within 1m0s) > Quarantined"},
			problems: lines{"a Undo/sysctl Timeout"}, failing: true,
		},
	}.ofCluster(t, func(w *world) {
		w.idle("a")
		w.warms("1", 0)
		w.customStep("fabric", 4, "p1")
		w.customStep("sysctl", 5, "on")
		w.complete()
		w.releases()
		w.settle()
	})
}

func TestNoWipeStartsUnderAWarmup(t *testing.T) {
	table{
		"the warm-up is stopped first": {
			writes: lines{"remove a Warmup/model"},
		},
		"and waited for": {
			given: func(w *world) { w.task("a", "Warmup/model").State = paddock.TaskStopping },
			wake:  30 * time.Second,
		},
		"as is a start that has not returned": {
			given: func(w *world) { w.tasks, w.node("a").Starting = nil, true },
		},
	}.ofCluster(t, func(w *world) {
		w.idle("a")
		w.warms("1", 0)
		w.settle()
		w.after(time.Minute)
		w.finishTasks()
		w.settle()
		w.releases()
		w.clusterPass()
		w.clusterPass()
	})
}

func TestUndoingAStepOnANodeThatStays(t *testing.T) {
	edit := func(w *world, input string) { w.Steps = nil; w.customStep("fabric", 1, input) }
	table{
		"the record says so first": {
			given:  func(w *world) { w.Steps = nil },
			writes: lines{"record a Step/fabric (no longer wanted)"},
			then:   func(t *testing.T, w *world) { assert.True(t, w.record("a").Undo[0].Begun) },
		},
		"old inputs are undone before new ones are applied": {
			given: func(w *world) { edit(w, "p2"); w.complete() },
			then: func(t *testing.T, w *world) {
				assert.Equal(t, lines{"Step/fabric on a", "Undo/fabric on a", "Step/fabric on a"}, w.runsSoFar())
				assert.Equal(t, "p1", w.started[1].Work.Custom.Inputs["input"])
				assert.Equal(t, []allocator.Undo{*w.Steps[0].Undo}, w.record("a").Undo)
				assert.Equal(t, "a=Open", w.states())
			},
		},
		"an undo that has begun finishes even if the old inputs come back": {
			given: func(w *world) { edit(w, "p2"); w.clusterPass(); edit(w, "p1"); w.complete() },
			then: func(t *testing.T, w *world) {
				assert.Equal(t, lines{"Step/fabric on a", "Undo/fabric on a", "Step/fabric on a"}, w.runsSoFar())
			},
		},
	}.ofCluster(t, func(w *world) { w.idle("a"); w.customStep("fabric", 1, "p1"); w.complete() })
}

func TestVolumes(t *testing.T) {
	volume := func(w *world) *warmup.Volume { return &w.seen.Volumes[1] }
	loses := func(w *world, name string, at time.Time) {
		w.node("a").Losses = []warmup.Loss{{Node: "a", Name: name, Path: warmup.CurrentLink("team", name), At: at}}
	}
	table{
		"a warm-up waits until its volume is bound": {
			given:    func(w *world) { volume(w).State = warmup.VolumeBinding; w.finish("a", "CacheDirs") },
			problems: lines{"Volume VolumeBinding"}, wake: 15 * time.Second,
		},
		"a broken one is made again, and the task that holds it goes": {
			given:  func(w *world) { w.finish("a", "CacheDirs"); w.settle(); volume(w).State = warmup.VolumeBroken },
			writes: lines{"ensure Volume (model for its warm-up)", "remove a Warmup/model"}, wake: 15 * time.Second,
		},
		"an old one goes before one of the same name is made": {
			given:  func(w *world) { volume(w).Path = "old" },
			writes: lines{"remove Volume (model)"}, wake: stepTimeout,
		},
		"a node whose cache has gone closes, and looks at it again": {
			given:  func(w *world) { w.complete(); w.after(time.Hour); loses(w, "model", w.Now) },
			writes: lines{"close a ShowCaches (its cache is gone) > Preparing"},
			then:   func(t *testing.T, w *world) { assert.False(t, w.record("a").Steps["ShowCaches"].Done) },
		},
		"a loss from before the caches were shown is no news": {
			given: func(w *world) { w.complete(); loses(w, "model", noon.Add(-time.Second)) },
		},
		"nor is the loss of a cache that the spec no longer has": {
			given: func(w *world) { w.complete(); w.after(time.Hour); loses(w, "older", w.Now) },
		},
	}.ofCluster(t, func(w *world) { w.idle("a"); w.warms("1", 0); w.settle() })
}
