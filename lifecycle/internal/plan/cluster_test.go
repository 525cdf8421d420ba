package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
	"github.com/paddock/paddock/warmup"
)

func TestTheWorkspace(t *testing.T) {
	table{
		"is made before any claim": {
			Given:  func(w *world) { w.Idle("a") },
			Writes: lines{"ensure Workspace (team)"},
		},
		"is not made for a cluster that has to wait": {
			Problems: lines{"Claim NotEnoughNodes"},
		},
		"is taken for made in a dry run": {
			Given:  func(w *world) { w.Idle("a"); w.Seen.LookAhead = true },
			Writes: lines{"ensure Workspace (team)", "claim a Claim (open) > Open"},
		},
		"keeps the cluster from claiming if it is refused": {
			Given: func(w *world) {
				w.Idle("a")
				w.Seen.Workspace.Refused = &paddock.RefusedError{Reason: "NamespaceTaken"}
			},
			Problems: lines{"Workspace NamespaceTaken"}, Failing: true, Wake: base.AskAgain,
		},
	}.OfCluster(t, func(w *world) { w.Seen.Workspace.Current = false })
}

func TestTheGuard(t *testing.T) {
	table{
		"keeps a claim closed until it covers the node": {
			Given:  func(w *world) { w.Wants(2); w.Holds(allocator.Preparing, "b", "c") },
			Writes: lines{"ensure Guard"},
		},
		"and only then lets it open": {
			Given:  func(w *world) { w.Holds(allocator.Preparing, "b"); w.ClusterPass() },
			Writes: lines{"open b Open > Open"},
		},
		"does not hold up a claim that has work to do": {
			Given:  func(w *world) { plantest.Pulls(w) },
			Writes: lines{"ensure Guard", "claim a Claim > Preparing"},
		},
		"is put back if it goes, and the node is not ready until then": {
			Given:  func(w *world) { w.Settle(); w.Seen.Guard = nil },
			Writes: lines{"ensure Guard"},
			Then:   func(t *testing.T, w *world) { assert.False(t, w.Plan.Nodes[0].Ready) },
		},
		"makes a node that leaves pass through Wiping": {
			Given:  func(w *world) { w.Settle(); w.Releases(); w.ClusterPass() },
			Writes: lines{"wipe a Wipe > Wiping [if empty]"},
		},
		"and lets go of it there": {
			Given:  func(w *world) { w.Settle(); w.Releases(); w.ClusterPass(); w.ClusterPass() },
			Writes: lines{"remove Guard", "release a Release > Idle [if empty]"},
		},
	}.OfCluster(t, func(w *world) { w.Idle("a"); w.Seen.Guarding = true })
}

func TestRecordsThatCannotBeFollowed(t *testing.T) {
	labelled := func(w *world) { w.Idle("a", "b"); w.Label(paddock.ClusterKey, plantest.Train.Label(), "b") }
	table{
		"a pass with an older spec than a claim's writes nothing": {
			Given:    func(w *world) { w.Open("a", "b"); w.Record("a").Generation = 2 },
			Problems: lines{"Spec OutdatedSpec"},
			Then:     func(t *testing.T, w *world) { assert.True(t, w.Plan.Outdated) },
		},
		"a record that was removed is restored before any other claim": {
			Given:  func(w *world) { labelled(w); w.Seen.Caching = true },
			Writes: lines{"claim b Claim (its record was removed) > Preparing [if unchanged]"},
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, plantest.Train.UID, w.Record("b").Unwiped, "nothing says what the node holds")
			},
		},
		"and before a release": {
			Given:  func(w *world) { labelled(w); w.Releases() },
			Writes: lines{"claim b Claim (its record was removed) > Preparing [if unchanged]"},
		},
		"an unreadable record with the cluster's label stops its claims": {
			Given:    func(w *world) { labelled(w); w.Node("b").Unreadable = "version 9" },
			Problems: lines{"b Claim UnreadableRecord"},
		},
		"and its teardown, since the node may be its own": {
			Given: func(w *world) {
				labelled(w)
				w.Node("b").Unreadable = "version 9"
				w.Releases()
				w.Seen.Workspace.Leftovers = true
			},
			Problems: lines{"b Claim UnreadableRecord"},
			Then:     func(t *testing.T, w *world) { assert.False(t, w.Plan.Released) },
		},
	}.OfCluster(t)
}

func TestARefusedSpec(t *testing.T) {
	refused := lines{"Spec InvalidSpec"}
	table{
		"keeps every node as it is": {
			Given:    func(w *world) { w.Open("a"); w.Holds(allocator.Draining, "b"); w.IsRefused() },
			Problems: refused, Failing: true,
			Then: func(t *testing.T, w *world) { assert.True(t, w.Plan.Nodes[0].Ready) },
		},
		"leaves tasks running": {
			Given:    func(w *world) { w.Idle("a"); plantest.Pulls(w); w.Settle(); w.IsRefused() },
			Problems: refused, Failing: true,
		},
		"still mends a fence": {
			Given:  func(w *world) { w.Open("a"); w.Node("a").Fence.Damaged = true; w.IsRefused() },
			Writes: lines{"fence a Fence"}, Problems: refused, Failing: true,
		},
		"still closes a node that has lost its preparation": {
			Given: func(w *world) {
				w.Idle("a")
				plantest.Pulls(w)
				w.Complete()
				w.Node("a").BootID = "boot-2"
				w.IsRefused()
			},
			Writes: lines{"close a Node (restarted) > Preparing"}, Problems: refused, Failing: true,
		},
		"still closes a node that is bound for quarantine": {
			Given:  func(w *world) { w.Open("a"); plantest.SetAside(w, "a"); w.IsRefused() },
			Writes: lines{"close a Drain > Draining"}, Problems: refused, Failing: true,
		},
		"still ends with its TTL": {
			Given:    func(w *world) { w.IsRefused(); w.Expires = plantest.Noon.Add(time.Hour) },
			Problems: refused, Failing: true, Wake: time.Hour,
		},
	}.OfCluster(t)
}

func TestTeardown(t *testing.T) {
	released := func(want bool) func(*testing.T, *world) {
		return func(t *testing.T, w *world) { assert.Equal(t, want, w.Plan.Released) }
	}
	leaves := func(want isolation.NamespaceFate) func(*testing.T, *world) {
		return func(t *testing.T, w *world) {
			assert.Equal(t, base.RemoveWorkspace{Owner: plantest.Train, Fate: want}, w.Plan.Writes[0].Call)
		}
	}
	table{
		"waits for the nodes": {
			Given:    func(w *world) { w.Holds(allocator.Draining, "a"); w.Runs("a", "team/job") },
			Problems: lines{"a Drain PodsRunning"}, Then: released(false),
		},
		"follows an uncached read": {
			Writes: lines{"remove Workspace"},
			Then:   func(t *testing.T, w *world) { assert.Equal(t, []plan.Need{plan.NeedFresh}, w.Needs) },
		},
		"removes volumes before the workspace": {
			Given:  func(w *world) { w.Seen.Volumes = []warmup.Volume{{Name: "model", State: warmup.VolumeReady}} },
			Writes: lines{"remove Volume (model)"},
		},
		"keeps the namespace of a cluster that is released": {
			Writes: lines{"remove Workspace"}, Then: leaves(isolation.KeepNamespace),
		},
		"disowns that of one that is deleted": {
			Given:  func(w *world) { w.Cause = plan.Deleted },
			Writes: lines{"remove Workspace"}, Then: leaves(isolation.DisownNamespace),
		},
		"deletes it if the spec says so": {
			Given:  func(w *world) { w.DeleteNamespace = true },
			Writes: lines{"remove Workspace (with its namespace)"}, Then: leaves(isolation.DeleteNamespace),
		},
		"is over once nothing is left": {
			Given: func(w *world) { w.Seen.Workspace.Leftovers = false },
			Then:  released(true),
		},
		"but not while an earlier call may still make something": {
			Given: func(w *world) { w.Seen.Workspace.Leftovers, w.Seen.Hints.Unanswered = false, true },
			Then:  released(false),
		},
	}.OfCluster(t, func(w *world) {
		w.Releases()
		w.Seen.Workspace.Leftovers, w.Seen.Workspace.OwnsNamespace = true, true
	})
}
