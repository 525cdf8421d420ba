package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
)

func TestTheNextMoveOfANodeThatStays(t *testing.T) {
	table{
		"idle with nothing to do: it opens in the write that claims it": {
			given:  func(w *world) { w.idle("a") },
			writes: lines{"claim a Claim (open) > Open"},
		},
		"idle with steps to run: it is claimed closed": {
			given:  func(w *world) { w.idle("a"); w.pulls() },
			writes: lines{"claim a Claim > Preparing"},
		},
		"preparing with nothing left: it opens": {
			given:  func(w *world) { w.holds(allocator.Preparing, "a") },
			writes: lines{"open a Open > Open"},
		},
		"preparing and cordoned: it stays closed, and starts nothing": {
			given:    func(w *world) { w.holds(allocator.Preparing, "a"); w.pulls(); w.node("a").Cordoned = true },
			problems: lines{"a Node NodeCordoned"},
		},
		"open and not ready: it stays open, and does not count": {
			given:    func(w *world) { w.open("a"); w.node("a").Ready = false },
			problems: lines{"a Node NodeNotReady"},
			then:     func(t *testing.T, w *world) { assert.False(t, w.plan.Nodes[0].Ready) },
		},
		"open and rebooted with no steps: it stays open": {
			given:  func(w *world) { w.open("a"); w.node("a").BootID = "boot-2" },
			writes: lines{"record a Node (restarted)"},
		},
		"open and rebooted with steps: it closes to run them again": {
			given:  func(w *world) { w.idle("a"); w.pulls(); w.complete(); w.node("a").BootID = "boot-2" },
			writes: lines{"close a Node (restarted) > Preparing"},
			then:   func(t *testing.T, w *world) { assert.False(t, w.record("a").Steps["PrePull"].Done) },
		},
		"open with a damaged fence: the fence comes before any step": {
			given:  func(w *world) { w.open("a"); w.pulls(); w.node("a").Fence.Damaged = true },
			writes: lines{"fence a Fence"},
		},
		"draining and not prepared: it is prepared again": {
			given:  func(w *world) { w.holds(allocator.Draining, "a"); w.pulls() },
			writes: lines{"claim a Claim (wanted again) > Preparing"},
		},
		"with its Node deleted: it is kept, and named": {
			given:    func(w *world) { w.open("a"); w.deleteNode("a") },
			problems: lines{"a Node NodeMissing"},
		},
	}.ofCluster(t)
}

func TestTheNextMoveOfANodeThatLeaves(t *testing.T) {
	owesAWipe := func(w *world) { w.record("a").Unwiped = train.UID }
	table{
		"open: it closes first, even if it is empty": {
			given:  func(w *world) { w.open("a") },
			writes: lines{"close a Drain > Draining"},
		},
		"draining with a job: it waits with no deadline": {
			given:    func(w *world) { w.holds(allocator.Draining, "a"); w.runs("a", "team/job"); w.after(1000 * time.Hour) },
			problems: lines{"a Drain PodsRunning"}, says: "team/job",
		},
		"draining, empty and clean: it is released with no trace": {
			given:  func(w *world) { w.holds(allocator.Draining, "a") },
			writes: lines{"release a Release > Idle [if empty]"},
			then:   func(t *testing.T, w *world) { assert.Zero(t, *w.record("a")) },
		},
		"draining, empty and unwiped: it goes on to be wiped": {
			given:  func(w *world) { w.holds(allocator.Draining, "a"); owesAWipe(w) },
			writes: lines{"wipe a Wipe > Wiping [if empty]"},
		},
		"draining with only the tenant's daemon: it loses the label that holds that pod": {
			given:  func(w *world) { w.holds(allocator.Draining, "a"); w.runs("a", "team/agent").DaemonSet = true },
			writes: lines{"wipe a Wipe > Wiping [if empty]"},
		},
		"wiping with that daemon: the wipe waits for it": {
			given: func(w *world) {
				w.holds(allocator.Wiping, "a")
				owesAWipe(w)
				w.runs("a", "team/agent").DaemonSet = true
			},
			problems: lines{"a Drain PodsRunning"},
		},
		"draining with a damaged fence: the fence comes first": {
			given:  func(w *world) { w.holds(allocator.Draining, "a"); w.node("a").Fence.Damaged = true },
			writes: lines{"fence a Fence"},
		},
		"with its Node deleted and nothing owed: it is released": {
			given:  func(w *world) { w.open("a"); w.deleteNode("a") },
			writes: lines{"release a Release > Idle [if gone]"},
		},
		"with its Node deleted before the wipe: it is quarantined": {
			given:  func(w *world) { w.open("a"); owesAWipe(w); w.deleteNode("a") },
			writes: lines{"quarantine a Quarantine (NodeMissing: the Node was deleted before it was wiped) > Quarantined [if gone]"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, train.UID, w.record("a").Unwiped) },
		},
	}.ofCluster(t, (*world).releases)
}

func TestAFenceThatIsKeptApartFromTheRecord(t *testing.T) {
	hasEpoch := func(want int64) func(*testing.T, *world) {
		return func(t *testing.T, w *world) { assert.Equal(t, want, w.record("a").Epoch) }
	}
	table{
		"follows the record, under a new epoch": {
			writes: lines{"claim a Claim (open) > Open [then the fence]"}, then: hasEpoch(1),
		},
		"is set alone if it never arrived": {
			given:  func(w *world) { w.settle(); w.node("a").Fence = isolation.FenceState{} },
			writes: lines{"fence a Fence [only the fence]"}, then: hasEpoch(1),
		},
		"gets an epoch above any that the node has seen if it was changed": {
			given:  func(w *world) { w.settle(); w.node("a").Fence.Epoch = 7 },
			writes: lines{"fence a Fence [then the fence]"}, then: hasEpoch(8),
		},
		"comes off before the record goes": {
			given:  func(w *world) { w.settle(); w.releases(); w.clusterPass() },
			writes: lines{"fence a Release (remove) > Unfencing [if empty, then the fence]"},
		},
		"leaves its epoch in the idle record": {
			given:  func(w *world) { w.settle(); w.releases(); w.clusterPass(); w.clusterPass() },
			writes: lines{"release a Release > Idle"}, then: hasEpoch(3),
		},
	}.ofCluster(t, func(w *world) { w.idle("a"); w.node("a").HoldsFence = false })
}

func TestStandby(t *testing.T) {
	prepared := func(w *world) { w.idle("b"); w.complete(); w.idle("a") }
	successor := func(w *world) { w.Owner, w.Standby, w.seen.Ticket = owner("next", noon), false, nil }
	table{
		"takes as many nodes as it can get": {
			given:  func(w *world) { w.wants(3); w.idle("a") },
			writes: lines{"claim a Claim > Preparing"},
		},
		"prepares them and leaves them closed": {
			given:  func(w *world) { w.idle("a"); w.settle(); w.finishTasks() },
			writes: lines{"record a PrePull (done)"},
			then:   func(t *testing.T, w *world) { assert.True(t, w.record("a").Prepared) },
		},
		"opens each in one write when it turns active": {
			given:  func(w *world) { prepared(w); w.Standby = false },
			writes: lines{"claim b Claim (open) > Open"},
		},
		"gives them in one write to the same tenant with the same steps": {
			given:  func(w *world) { prepared(w); successor(w) },
			writes: lines{"claim b Claim (open) > Open"},
		},
		"is another tenant's last choice": {
			given:  func(w *world) { prepared(w); successor(w); w.Namespace = "rivals" },
			writes: lines{"claim a Claim > Preparing"},
		},
		"which takes over none of its proofs": {
			given:  func(w *world) { prepared(w); successor(w); w.Namespace, w.node("a").Ready = "rivals", false },
			writes: lines{"claim b Claim"},
			then:   func(t *testing.T, w *world) { assert.Empty(t, w.record("b").Steps) },
		},
		"drains a node that was open": {
			given:  func(w *world) { w.open("a") },
			writes: lines{"close a Drain > Draining"}, problems: lines{"Claim NotEnoughNodes"},
		},
	}.ofCluster(t, func(w *world) { w.Standby = true; w.pulls() })
}
