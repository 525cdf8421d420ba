package node_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

func TestAQuarantinedNode(t *testing.T) {
	aside := lines{"a Quarantine WipeFailed"}
	unwiped := func(w *world) { w.Record("a").Namespace, w.Record("a").Unwiped = "team", plantest.Train.UID }
	table{
		"returns once it owes nothing": {
			Writes: lines{"release a Release > Idle"}, Problems: aside,
		},
		"but not while it is down": {
			Given:    func(w *world) { w.Node("a").Ready = false },
			Problems: aside,
		},
		"waits for its last tenant's pods, and evicts none": {
			Given:    func(w *world) { unwiped(w); w.Runs("a", "team/job") },
			Problems: lines{"a Drain PodsRunning", "a Quarantine WipeFailed"},
		},
		"is wiped by the pool": {
			Given:  unwiped,
			Writes: lines{"start a Wipe [if empty]"}, Problems: aside,
		},
		"is noted as clean only if it is still empty": {
			Given:  func(w *world) { unwiped(w); w.SettlePool(); w.FinishTasks() },
			Writes: lines{"record a Quarantine (empty and wiped) [if empty]"}, Problems: aside,
		},
		"gets its fence back first": {
			Given:  func(w *world) { unwiped(w); w.Node("a").Fence.Damaged = true },
			Writes: lines{"fence a Fence"}, Problems: aside,
		},
		"is left to its own manager": {
			Given: func(w *world) { w.Record("a").Owner.Manager = "second" },
		},
		"is forgotten with its Node if it owes nothing": {
			Given:  func(w *world) { w.DeleteNode("a") },
			Writes: lines{"release a Release > Idle [if gone]"}, Problems: aside,
		},
		"is remembered without its Node if it does": {
			Given:    func(w *world) { unwiped(w); w.DeleteNode("a") },
			Problems: aside,
		},
		"until an administrator waives its wipe, which covers its kept caches": {
			Given: func(w *world) {
				unwiped(w)
				r := w.Record("a")
				r.Kept = []allocator.Kept{plantest.KeptFor("team", 0)}
				r.Kept[0].Doomed = true
				w.DeleteNode("a")
				plantest.Overrule(w, "a")
			},
			Writes: lines{"release a Release > Idle [if gone]"}, Problems: aside,
			Then: func(t *testing.T, w *world) { assert.Zero(t, *w.Record("a")) },
		},
		"but never an undo": {
			Given: func(w *world) {
				w.Record("a").Undo = []allocator.Undo{{Step: "fabric", Cluster: plantest.Train}}
				w.DeleteNode("a")
				plantest.Overrule(w, "a")
			},
			Problems: aside,
		},
	}.OfPool(t, func(w *world) { w.Quarantined("a") })
}

func TestAnAdministratorsQuarantine(t *testing.T) {
	table{
		"closes a claimed node, which is replaced": {
			Given:    func(w *world) { w.Open("a"); w.Idle("b"); plantest.SetAside(w, "a") },
			Writes:   lines{"claim b Claim (open) > Open", "close a Drain > Draining"},
			Problems: lines{"a Quarantine ByAdministrator"}, Says: "fan rattles",
		},
		"takes that node once it has drained": {
			Given:  func(w *world) { w.Holds(allocator.Draining, "a"); plantest.SetAside(w, "a"); w.Releases() },
			Writes: lines{"quarantine a Quarantine (ByAdministrator: fan rattles) > Quarantined [if empty]"},
		},
	}.OfCluster(t)
	aside := lines{"a Quarantine ByAdministrator"}
	table{
		"has an idle node fenced by any manager": {
			Writes: lines{"fence a Fence"}, Problems: aside,
		},
		"lasts, and spends no budget": {
			Given:    func(w *world) { w.SettlePool(); w.After(1000 * time.Hour) },
			Problems: aside,
			Then:     func(t *testing.T, w *world) { assert.Zero(t, w.PoolPlan.Budget.Used) },
		},
		"ends when it is lifted": {
			Given:  func(w *world) { w.SettlePool(); plantest.Overrule(w, "a") },
			Writes: lines{"release a Release > Idle"}, Problems: aside,
		},
	}.OfPool(t, func(w *world) { w.Idle("a"); plantest.SetAside(w, "a") })
}

func TestAnAdministratorsWordThatWouldNotHelpIsRefused(t *testing.T) {
	w := plantest.NewWorld(t)
	w.Idle("idle", "outside", "retiring")
	w.Node("outside").InPool, w.Record("retiring").State = false, allocator.Retiring
	w.Quarantined("unwiped").Message = "the wipe failed"

	_, err := health.Quarantine(w.Node("outside").Node, "", plantest.Noon)
	assert.EqualError(t, err, `node "outside" is not in the pool`)
	_, err = health.Quarantine(w.Node("retiring").Node, "", plantest.Noon)
	assert.EqualError(t, err, `node "retiring" is being retired`)
	_, err = health.Overrule(w.Node("idle").Node, false)
	assert.EqualError(t, err, `node "idle" is not quarantined`)
	_, err = health.Overrule(w.Node("unwiped").Node, false)
	assert.ErrorContains(t, err, "because the wipe failed; it returns by itself")
}

func TestThePoolTidiesUp(t *testing.T) {
	// leftBehind is a task of the cluster's on a node that it no longer holds.
	leftBehind := func(w *world) {
		plantest.Pulls(w)
		w.Settle()
		w.Node("a").Record, w.Node("a").Fence = allocator.Record{}, isolation.FenceState{}
	}
	table{
		"an idle node needs nothing": {},
		"a cluster's task on its own node is its own business": {
			Given: func(w *world) { plantest.Pulls(w); w.Settle(); w.After(time.Hour) },
		},
		"a cluster has a minute to remove one that it left behind": {
			Given: leftBehind, Wake: time.Minute,
		},
		"after which the pool does": {
			Given:  func(w *world) { leftBehind(w); w.After(time.Minute) },
			Writes: lines{"remove a PrePull [if unchanged]"},
		},
		"marks that no record accounts for are named, and left": {
			Given:    func(w *world) { w.Node("a").Fence.Damaged = true },
			Problems: lines{"a Fence NodeMarked"},
		},
		"so is a record that cannot be read": {
			Given:    func(w *world) { w.Node("a").Unreadable = "version 9" },
			Problems: lines{"a Claim UnreadableRecord"},
		},
	}.OfPool(t, func(w *world) { w.Idle("a") })
}
