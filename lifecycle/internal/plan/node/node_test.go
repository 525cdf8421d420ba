package node_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

func TestTheNextMoveOfANodeThatStays(t *testing.T) {
	table{
		"idle with nothing to do: it opens in the write that claims it": {
			Given:  func(w *world) { w.Idle("a") },
			Writes: lines{"claim a Claim (open) > Open"},
		},
		"idle with steps to run: it is claimed closed": {
			Given:  func(w *world) { w.Idle("a"); plantest.Pulls(w) },
			Writes: lines{"claim a Claim > Preparing"},
		},
		"preparing with nothing left: it opens": {
			Given:  func(w *world) { w.Holds(allocator.Preparing, "a") },
			Writes: lines{"open a Open > Open"},
		},
		"preparing and cordoned: it stays closed, and starts nothing": {
			Given:    func(w *world) { w.Holds(allocator.Preparing, "a"); plantest.Pulls(w); w.Node("a").Cordoned = true },
			Problems: lines{"a Node NodeCordoned"},
		},
		"open and not ready: it stays open, and does not count": {
			Given:    func(w *world) { w.Open("a"); w.Node("a").Ready = false },
			Problems: lines{"a Node NodeNotReady"},
			Then:     func(t *testing.T, w *world) { assert.False(t, w.Plan.Nodes[0].Ready) },
		},
		"open and rebooted with no steps: it stays open": {
			Given:  func(w *world) { w.Open("a"); w.Node("a").BootID = "boot-2" },
			Writes: lines{"record a Node (restarted)"},
		},
		"open and rebooted with steps: it closes to run them again": {
			Given:  func(w *world) { w.Idle("a"); plantest.Pulls(w); w.Complete(); w.Node("a").BootID = "boot-2" },
			Writes: lines{"close a Node (restarted) > Preparing"},
			Then:   func(t *testing.T, w *world) { assert.False(t, w.Record("a").Steps["PrePull"].Done) },
		},
		"open with a damaged fence: the fence comes before any step": {
			Given:  func(w *world) { w.Open("a"); plantest.Pulls(w); w.Node("a").Fence.Damaged = true },
			Writes: lines{"fence a Fence"},
		},
		"draining and not prepared: it is prepared again": {
			Given:  func(w *world) { w.Holds(allocator.Draining, "a"); plantest.Pulls(w) },
			Writes: lines{"claim a Claim (wanted again) > Preparing"},
		},
		"with its Node deleted: it is kept, and named": {
			Given:    func(w *world) { w.Open("a"); w.DeleteNode("a") },
			Problems: lines{"a Node NodeMissing"},
		},
	}.OfCluster(t)
}

func TestTheNextMoveOfANodeThatLeaves(t *testing.T) {
	owesAWipe := func(w *world) { w.Record("a").Unwiped = plantest.Train.UID }
	table{
		"open: it closes first, even if it is empty": {
			Given:  func(w *world) { w.Open("a") },
			Writes: lines{"close a Drain > Draining"},
		},
		"draining with a job: it waits with no deadline": {
			Given:    func(w *world) { w.Holds(allocator.Draining, "a"); w.Runs("a", "team/job"); w.After(1000 * time.Hour) },
			Problems: lines{"a Drain PodsRunning"}, Says: "team/job",
		},
		"draining, empty and clean: it is released with no trace": {
			Given:  func(w *world) { w.Holds(allocator.Draining, "a") },
			Writes: lines{"release a Release > Idle [if empty]"},
			Then:   func(t *testing.T, w *world) { assert.Zero(t, *w.Record("a")) },
		},
		"draining, empty and unwiped: it goes on to be wiped": {
			Given:  func(w *world) { w.Holds(allocator.Draining, "a"); owesAWipe(w) },
			Writes: lines{"wipe a Wipe > Wiping [if empty]"},
		},
		"draining with only the tenant's daemon: it loses the label that holds that pod": {
			Given:  func(w *world) { w.Holds(allocator.Draining, "a"); w.Runs("a", "team/agent").DaemonSet = true },
			Writes: lines{"wipe a Wipe > Wiping [if empty]"},
		},
		"wiping with that daemon: the wipe waits for it": {
			Given: func(w *world) {
				w.Holds(allocator.Wiping, "a")
				owesAWipe(w)
				w.Runs("a", "team/agent").DaemonSet = true
			},
			Problems: lines{"a Drain PodsRunning"},
		},
		"draining with a damaged fence: the fence comes first": {
			Given:  func(w *world) { w.Holds(allocator.Draining, "a"); w.Node("a").Fence.Damaged = true },
			Writes: lines{"fence a Fence"},
		},
		"with its Node deleted and nothing owed: it is released": {
			Given:  func(w *world) { w.Open("a"); w.DeleteNode("a") },
			Writes: lines{"release a Release > Idle [if gone]"},
		},
		"with its Node deleted before the wipe: it is quarantined": {
			Given:  func(w *world) { w.Open("a"); owesAWipe(w); w.DeleteNode("a") },
			Writes: lines{"quarantine a Quarantine (NodeMissing: the Node was deleted before it was wiped) > Quarantined [if gone]"},
			Then:   func(t *testing.T, w *world) { assert.Equal(t, plantest.Train.UID, w.Record("a").Unwiped) },
		},
	}.OfCluster(t, (*world).Releases)
}

func TestAFenceThatIsKeptApartFromTheRecord(t *testing.T) {
	hasEpoch := func(want int64) func(*testing.T, *world) {
		return func(t *testing.T, w *world) { assert.Equal(t, want, w.Record("a").Epoch) }
	}
	table{
		"follows the record, under a new epoch": {
			Writes: lines{"claim a Claim (open) > Open [then the fence]"}, Then: hasEpoch(1),
		},
		"is set alone if it never arrived": {
			Given:  func(w *world) { w.Settle(); w.Node("a").Fence = isolation.FenceState{} },
			Writes: lines{"fence a Fence [only the fence]"}, Then: hasEpoch(1),
		},
		"gets an epoch above any that the node has seen if it was changed": {
			Given:  func(w *world) { w.Settle(); w.Node("a").Fence.Epoch = 7 },
			Writes: lines{"fence a Fence [then the fence]"}, Then: hasEpoch(8),
		},
		"comes off before the record goes": {
			Given:  func(w *world) { w.Settle(); w.Releases(); w.ClusterPass() },
			Writes: lines{"fence a Release (remove) > Unfencing [if empty, then the fence]"},
		},
		"leaves its epoch in the idle record": {
			Given:  func(w *world) { w.Settle(); w.Releases(); w.ClusterPass(); w.ClusterPass() },
			Writes: lines{"release a Release > Idle"}, Then: hasEpoch(3),
		},
	}.OfCluster(t, func(w *world) { w.Idle("a"); w.Node("a").HoldsFence = false })
}

func TestStandby(t *testing.T) {
	prepared := func(w *world) { w.Idle("b"); w.Complete(); w.Idle("a") }
	successor := func(w *world) { w.Owner, w.Standby, w.Seen.Ticket = plantest.Owner("next", plantest.Noon), false, nil }
	table{
		"takes as many nodes as it can get": {
			Given:  func(w *world) { w.Wants(3); w.Idle("a") },
			Writes: lines{"claim a Claim > Preparing"},
		},
		"prepares them and leaves them closed": {
			Given:  func(w *world) { w.Idle("a"); w.Settle(); w.FinishTasks() },
			Writes: lines{"record a PrePull (done)"},
			Then:   func(t *testing.T, w *world) { assert.True(t, w.Record("a").Prepared) },
		},
		"opens each in one write when it turns active": {
			Given:  func(w *world) { prepared(w); w.Standby = false },
			Writes: lines{"claim b Claim (open) > Open"},
		},
		"gives them in one write to the same tenant with the same steps": {
			Given:  func(w *world) { prepared(w); successor(w) },
			Writes: lines{"claim b Claim (open) > Open"},
		},
		"is another tenant's last choice": {
			Given:  func(w *world) { prepared(w); successor(w); w.Namespace = "rivals" },
			Writes: lines{"claim a Claim > Preparing"},
		},
		"which takes over none of its proofs": {
			Given:  func(w *world) { prepared(w); successor(w); w.Namespace, w.Node("a").Ready = "rivals", false },
			Writes: lines{"claim b Claim"},
			Then:   func(t *testing.T, w *world) { assert.Empty(t, w.Record("b").Steps) },
		},
		"drains a node that was open": {
			Given:  func(w *world) { w.Open("a") },
			Writes: lines{"close a Drain > Draining"}, Problems: lines{"Claim NotEnoughNodes"},
		},
	}.OfCluster(t, func(w *world) { w.Standby = true; plantest.Pulls(w) })
}
