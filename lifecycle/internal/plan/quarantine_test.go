package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan"
)

// setAside gives the administrator's word to quarantine a node.
func (w *world) setAside(name string) {
	r, err := plan.Quarantine(w.node(name).Node, "fan rattles", w.Now)
	require.NoError(w.t, err)
	*w.record(name) = r
}

func (w *world) overrule(name string) {
	r, err := plan.Overrule(w.node(name).Node, false)
	require.NoError(w.t, err)
	*w.record(name) = r
}

func TestAQuarantinedNode(t *testing.T) {
	aside := lines{"a Quarantine WipeFailed"}
	unwiped := func(w *world) { w.record("a").Namespace, w.record("a").Unwiped = "team", train.UID }
	table{
		"returns once it owes nothing": {
			writes: lines{"release a Release > Idle"}, problems: aside,
		},
		"but not while it is down": {
			given:    func(w *world) { w.node("a").Ready = false },
			problems: aside,
		},
		"waits for its last tenant's pods, and evicts none": {
			given:    func(w *world) { unwiped(w); w.runs("a", "team/job") },
			problems: lines{"a Drain PodsRunning", "a Quarantine WipeFailed"},
		},
		"is wiped by the pool": {
			given:  unwiped,
			writes: lines{"start a Wipe [if empty]"}, problems: aside,
		},
		"is noted as clean only if it is still empty": {
			given:  func(w *world) { unwiped(w); w.settlePool(); w.finishTasks() },
			writes: lines{"record a Quarantine (empty and wiped) [if empty]"}, problems: aside,
		},
		"gets its fence back first": {
			given:  func(w *world) { unwiped(w); w.node("a").Fence.Damaged = true },
			writes: lines{"fence a Fence"}, problems: aside,
		},
		"is left to its own manager": {
			given: func(w *world) { w.record("a").Owner.Manager = "second" },
		},
		"is forgotten with its Node if it owes nothing": {
			given:  func(w *world) { w.deleteNode("a") },
			writes: lines{"release a Release > Idle [if gone]"}, problems: aside,
		},
		"is remembered without its Node if it does": {
			given:    func(w *world) { unwiped(w); w.deleteNode("a") },
			problems: aside,
		},
		"until an administrator waives its wipe, which covers its kept caches": {
			given: func(w *world) {
				unwiped(w)
				r := w.record("a")
				r.Kept = []allocator.Kept{keptFor("team", 0)}
				r.Kept[0].Doomed = true
				w.deleteNode("a")
				w.overrule("a")
			},
			writes: lines{"release a Release > Idle [if gone]"}, problems: aside,
			then: func(t *testing.T, w *world) { assert.Zero(t, *w.record("a")) },
		},
		"but never an undo": {
			given: func(w *world) {
				w.record("a").Undo = []allocator.Undo{{Step: "fabric", Cluster: train}}
				w.deleteNode("a")
				w.overrule("a")
			},
			problems: aside,
		},
	}.ofPool(t, func(w *world) { w.quarantined("a") })
}

func TestAnAdministratorsQuarantine(t *testing.T) {
	table{
		"closes a claimed node, which is replaced": {
			given:    func(w *world) { w.open("a"); w.idle("b"); w.setAside("a") },
			writes:   lines{"claim b Claim (open) > Open", "close a Drain > Draining"},
			problems: lines{"a Quarantine ByAdministrator"}, says: "fan rattles",
		},
		"takes that node once it has drained": {
			given:  func(w *world) { w.holds(allocator.Draining, "a"); w.setAside("a"); w.releases() },
			writes: lines{"quarantine a Quarantine (ByAdministrator: fan rattles) > Quarantined [if empty]"},
		},
	}.ofCluster(t)
	aside := lines{"a Quarantine ByAdministrator"}
	table{
		"has an idle node fenced by any manager": {
			writes: lines{"fence a Fence"}, problems: aside,
		},
		"lasts, and spends no budget": {
			given:    func(w *world) { w.settlePool(); w.after(1000 * time.Hour) },
			problems: aside,
			then:     func(t *testing.T, w *world) { assert.Zero(t, w.poolPlan.Budget.Used) },
		},
		"ends when it is lifted": {
			given:  func(w *world) { w.settlePool(); w.overrule("a") },
			writes: lines{"release a Release > Idle"}, problems: aside,
		},
	}.ofPool(t, func(w *world) { w.idle("a"); w.setAside("a") })
}

func TestAnAdministratorsWordThatWouldNotHelpIsRefused(t *testing.T) {
	w := newWorld(t)
	w.idle("idle", "outside", "retiring")
	w.node("outside").InPool, w.record("retiring").State = false, allocator.Retiring
	w.quarantined("unwiped").Message = "the wipe failed"

	_, err := plan.Quarantine(w.node("outside").Node, "", noon)
	assert.EqualError(t, err, `node "outside" is not in the pool`)
	_, err = plan.Quarantine(w.node("retiring").Node, "", noon)
	assert.EqualError(t, err, `node "retiring" is being retired`)
	_, err = plan.Overrule(w.node("idle").Node, false)
	assert.EqualError(t, err, `node "idle" is not quarantined`)
	_, err = plan.Overrule(w.node("unwiped").Node, false)
	assert.ErrorContains(t, err, "because the wipe failed; it returns by itself")
}

func TestThePoolTidiesUp(t *testing.T) {
	// leftBehind is a task of the cluster's on a node that it no longer holds.
	leftBehind := func(w *world) {
		w.pulls()
		w.settle()
		w.node("a").Record, w.node("a").Fence = allocator.Record{}, isolation.FenceState{}
	}
	table{
		"an idle node needs nothing": {},
		"a cluster's task on its own node is its own business": {
			given: func(w *world) { w.pulls(); w.settle(); w.after(time.Hour) },
		},
		"a cluster has a minute to remove one that it left behind": {
			given: leftBehind, wake: time.Minute,
		},
		"after which the pool does": {
			given:  func(w *world) { leftBehind(w); w.after(time.Minute) },
			writes: lines{"remove a PrePull [if unchanged]"},
		},
		"marks that no record accounts for are named, and left": {
			given:    func(w *world) { w.node("a").Fence.Damaged = true },
			problems: lines{"a Fence NodeMarked"},
		},
		"so is a record that cannot be read": {
			given:    func(w *world) { w.node("a").Unreadable = "version 9" },
			problems: lines{"a Claim UnreadableRecord"},
		},
	}.ofPool(t, func(w *world) { w.idle("a") })
}
