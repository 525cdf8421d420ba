package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/warmup"
)

func TestTheWorkspace(t *testing.T) {
	table{
		"is made before any claim": {
			given:  func(w *world) { w.idle("a") },
			writes: lines{"ensure Workspace (team)"},
		},
		"is not made for a cluster that has to wait": {
			problems: lines{"Claim NotEnoughNodes"},
		},
		"is taken for made in a dry run": {
			given:  func(w *world) { w.idle("a"); w.seen.LookAhead = true },
			writes: lines{"ensure Workspace (team)", "claim a Claim (open) > Open"},
		},
		"keeps the cluster from claiming if it is refused": {
			given: func(w *world) {
				w.idle("a")
				w.seen.Workspace.Refused = &paddock.RefusedError{Reason: "NamespaceTaken"}
			},
			problems: lines{"Workspace NamespaceTaken"}, failing: true, wake: plan.AskAgain,
		},
	}.ofCluster(t, func(w *world) { w.seen.Workspace.Current = false })
}

func TestTheGuard(t *testing.T) {
	table{
		"keeps a claim closed until it covers the node": {
			given:  func(w *world) { w.wants(2); w.holds(allocator.Preparing, "b", "c") },
			writes: lines{"ensure Guard"},
		},
		"and only then lets it open": {
			given:  func(w *world) { w.holds(allocator.Preparing, "b"); w.clusterPass() },
			writes: lines{"open b Open > Open"},
		},
		"does not hold up a claim that has work to do": {
			given:  func(w *world) { w.pulls() },
			writes: lines{"ensure Guard", "claim a Claim > Preparing"},
		},
		"is put back if it goes, and the node is not ready until then": {
			given:  func(w *world) { w.settle(); w.seen.Guard = nil },
			writes: lines{"ensure Guard"},
			then:   func(t *testing.T, w *world) { assert.False(t, w.plan.Nodes[0].Ready) },
		},
		"makes a node that leaves pass through Wiping": {
			given:  func(w *world) { w.settle(); w.releases(); w.clusterPass() },
			writes: lines{"wipe a Wipe > Wiping [if empty]"},
		},
		"and lets go of it there": {
			given:  func(w *world) { w.settle(); w.releases(); w.clusterPass(); w.clusterPass() },
			writes: lines{"remove Guard", "release a Release > Idle [if empty]"},
		},
	}.ofCluster(t, func(w *world) { w.idle("a"); w.seen.Guarding = true })
}

func TestRecordsThatCannotBeFollowed(t *testing.T) {
	labelled := func(w *world) { w.idle("a", "b"); w.label(paddock.ClusterKey, train.Label(), "b") }
	table{
		"a pass with an older spec than a claim's writes nothing": {
			given:    func(w *world) { w.open("a", "b"); w.record("a").Generation = 2 },
			problems: lines{"Spec OutdatedSpec"},
			then:     func(t *testing.T, w *world) { assert.True(t, w.plan.Outdated) },
		},
		"a record that was removed is restored before any other claim": {
			given:  func(w *world) { labelled(w); w.seen.Caching = true },
			writes: lines{"claim b Claim (its record was removed) > Preparing [if unchanged]"},
			then: func(t *testing.T, w *world) {
				assert.Equal(t, train.UID, w.record("b").Unwiped, "nothing says what the node holds")
			},
		},
		"and before a release": {
			given:  func(w *world) { labelled(w); w.releases() },
			writes: lines{"claim b Claim (its record was removed) > Preparing [if unchanged]"},
		},
		"an unreadable record with the cluster's label stops its claims": {
			given:    func(w *world) { labelled(w); w.node("b").Unreadable = "version 9" },
			problems: lines{"b Claim UnreadableRecord"},
		},
		"and its teardown, since the node may be its own": {
			given: func(w *world) {
				labelled(w)
				w.node("b").Unreadable = "version 9"
				w.releases()
				w.seen.Workspace.Leftovers = true
			},
			problems: lines{"b Claim UnreadableRecord"},
			then:     func(t *testing.T, w *world) { assert.False(t, w.plan.Released) },
		},
	}.ofCluster(t)
}

func TestARefusedSpec(t *testing.T) {
	refused := lines{"Spec InvalidSpec"}
	table{
		"keeps every node as it is": {
			given:    func(w *world) { w.open("a"); w.holds(allocator.Draining, "b"); w.isRefused() },
			problems: refused, failing: true,
			then: func(t *testing.T, w *world) { assert.True(t, w.plan.Nodes[0].Ready) },
		},
		"leaves tasks running": {
			given:    func(w *world) { w.idle("a"); w.pulls(); w.settle(); w.isRefused() },
			problems: refused, failing: true,
		},
		"still mends a fence": {
			given:  func(w *world) { w.open("a"); w.node("a").Fence.Damaged = true; w.isRefused() },
			writes: lines{"fence a Fence"}, problems: refused, failing: true,
		},
		"still closes a node that has lost its preparation": {
			given:  func(w *world) { w.idle("a"); w.pulls(); w.complete(); w.node("a").BootID = "boot-2"; w.isRefused() },
			writes: lines{"close a Node (restarted) > Preparing"}, problems: refused, failing: true,
		},
		"still closes a node that is bound for quarantine": {
			given:  func(w *world) { w.open("a"); w.setAside("a"); w.isRefused() },
			writes: lines{"close a Drain > Draining"}, problems: refused, failing: true,
		},
		"still ends with its TTL": {
			given:    func(w *world) { w.isRefused(); w.Expires = noon.Add(time.Hour) },
			problems: refused, failing: true, wake: time.Hour,
		},
	}.ofCluster(t)
}

func TestTeardown(t *testing.T) {
	released := func(want bool) func(*testing.T, *world) {
		return func(t *testing.T, w *world) { assert.Equal(t, want, w.plan.Released) }
	}
	leaves := func(want isolation.NamespaceFate) func(*testing.T, *world) {
		return func(t *testing.T, w *world) {
			assert.Equal(t, plan.RemoveWorkspace{Owner: train, Fate: want}, w.plan.Writes[0].Call)
		}
	}
	table{
		"waits for the nodes": {
			given:    func(w *world) { w.holds(allocator.Draining, "a"); w.runs("a", "team/job") },
			problems: lines{"a Drain PodsRunning"}, then: released(false),
		},
		"follows an uncached read": {
			writes: lines{"remove Workspace"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, []plan.Need{plan.NeedFresh}, w.needs) },
		},
		"removes volumes before the workspace": {
			given:  func(w *world) { w.seen.Volumes = []warmup.Volume{{Name: "model", State: warmup.VolumeReady}} },
			writes: lines{"remove Volume (model)"},
		},
		"keeps the namespace of a cluster that is released": {
			writes: lines{"remove Workspace"}, then: leaves(isolation.KeepNamespace),
		},
		"disowns that of one that is deleted": {
			given:  func(w *world) { w.Cause = plan.Deleted },
			writes: lines{"remove Workspace"}, then: leaves(isolation.DisownNamespace),
		},
		"deletes it if the spec says so": {
			given:  func(w *world) { w.DeleteNamespace = true },
			writes: lines{"remove Workspace (with its namespace)"}, then: leaves(isolation.DeleteNamespace),
		},
		"is over once nothing is left": {
			given: func(w *world) { w.seen.Workspace.Leftovers = false },
			then:  released(true),
		},
		"but not while an earlier call may still make something": {
			given: func(w *world) { w.seen.Workspace.Leftovers, w.seen.Hints.Unanswered = false, true },
			then:  released(false),
		},
	}.ofCluster(t, func(w *world) {
		w.releases()
		w.seen.Workspace.Leftovers, w.seen.Workspace.OwnsNamespace = true, true
	})
}
