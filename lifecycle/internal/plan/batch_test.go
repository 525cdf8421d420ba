package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan"
)

// restOn has the claims of some nodes name another as their sealer.
func (w *world) restOn(sealer string, names ...string) {
	ref := paddock.NodeRef{ID: sealer, Name: sealer, UID: types.UID(sealer + "-uid")}
	for _, name := range names {
		r := w.record(name)
		r.Sealed, r.Sealer = false, ref
	}
}

func TestClaimingABatch(t *testing.T) {
	table{
		"the last claim seals it, and the others name that one": {
			given:  func(w *world) { w.wants(3); w.idle("a", "b", "c", "d") },
			writes: lines{"claim a Claim (open) > Open", "claim b Claim (open) > Open", "claim c Claim (open) > Open [seals]"},
			then: func(t *testing.T, w *world) {
				assert.Equal(t, "c", w.record("a").Sealer.Name)
				assert.False(t, w.record("a").Sealed)
				assert.True(t, w.record("c").Sealed)
				assert.Empty(t, w.clusterPass().writes, "a complete batch costs one write for each node")
			},
		},
		"with too few nodes none is claimed": {
			given:    func(w *world) { w.wants(3); w.idle("a", "b") },
			problems: lines{"Claim NotEnoughNodes"}, says: "short by 1",
		},
		"a cluster that grows starts a new batch": {
			given:  func(w *world) { w.wants(2); w.open("a"); w.idle("b") },
			writes: lines{"claim b Claim (open) > Open [seals]"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, 2, w.record("b").Batch) },
		},
		"a cluster that cannot grow keeps what it has": {
			given:    func(w *world) { w.wants(3); w.open("a"); w.idle("b") },
			problems: lines{"Claim NotEnoughNodes"},
		},
		"a cluster that has given way waits before it claims again": {
			given: func(w *world) { w.idle("a"); w.seen.Hints.ClaimAfter = noon.Add(time.Second) },
			wake:  time.Second,
		},
		"a node that this engine is claiming for another is left alone": {
			given:  func(w *world) { w.idle("a", "b"); w.reserved = map[string]types.UID{"a": other.UID} },
			writes: lines{"claim b Claim (open) > Open [seals]"},
		},
	}.ofCluster(t)
}

func TestHalfABatch(t *testing.T) {
	// Another cluster has won the node that was to seal it.
	half := func(w *world) {
		w.wants(2)
		w.holds(allocator.Open, "a")
		w.restOn("b", "a")
		w.heldBy(other, allocator.Open, "b")
	}
	short := lines{"Claim NotEnoughNodes"}
	table{
		"goes back if the rest cannot be had": {
			writes: lines{"close a Drain > Draining"}, problems: short,
			then: func(t *testing.T, w *world) {
				assert.True(t, w.plan.GaveBack)
				assert.False(t, w.plan.Nodes[0].Assigned)
			},
		},
		"is completed if it can be": {
			given:  func(w *world) { w.idle("c") },
			writes: lines{"claim c Claim (open) > Open [seals]"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, 1, w.record("c").Batch) },
		},
		"does not take back a draining node before the rest can be claimed": {
			given: func(w *world) {
				w.idle("c")
				w.Queued, w.record("a").State = true, allocator.Draining
				w.node("a").Fence.Fence = w.record("a").Fence()
			},
			writes: lines{"release a Release > Idle [if empty]", "ensure Queue (ask for 1) [agreed]"},
		},
		"keeps a node that has a job": {
			given:    func(w *world) { w.runs("a", "team/job") },
			problems: short,
		},
		"is final if it is all that the cluster now wants": {
			given:  func(w *world) { w.wants(1) },
			writes: lines{"record a Claim (sealed)"},
		},
		"is final if its sealer's Node is gone": {
			given:  func(w *world) { w.seen.GoneSealers = map[paddock.NodeRef]bool{w.record("a").Sealer: true} },
			writes: lines{"record a Claim (sealed)"}, problems: short,
		},
		"is final if the status has listed it": {
			given:  func(w *world) { w.seen.Hints.Assigned = []string{"a"} },
			writes: lines{"record a Claim (sealed)"}, problems: short,
		},
		"is final if a later batch is sealed": {
			given:  func(w *world) { w.wants(3); w.open("c"); w.record("c").Batch = 2 },
			writes: lines{"record a Claim (sealed)"}, problems: short,
		},
		"is final if an older version opened it and named no sealer": {
			given:    func(w *world) { w.record("a").Sealer = paddock.NodeRef{} },
			problems: short,
		},
	}.ofCluster(t, half)
}

func TestASealerLeavesLast(t *testing.T) {
	restsOnB := func(w *world) {
		w.open("a")
		w.holds(allocator.Draining, "b")
		w.restOn("b", "a")
	}
	table{
		"the claim that rests on it is sealed first": {
			writes: lines{"record a Claim (sealed)"},
		},
		"and then it goes": {
			given:  func(w *world) { w.clusterPass() },
			writes: lines{"release b Release > Idle [if empty]"},
		},
		"any other write seals that claim too": {
			given:  func(w *world) { w.releases() },
			writes: lines{"close a Drain > Draining"},
			then:   func(t *testing.T, w *world) { assert.True(t, w.record("a").Sealed) },
		},
	}.ofCluster(t, restsOnB)
}

func TestABatchInAQueueWithALimit(t *testing.T) {
	claimed := func(w *world) {
		w.wants(2)
		w.idle("a", "b")
		w.Queued, w.queues = true, []queue.Limits{{Name: queue.Default, Max: ptr.To[int32](2)}}
		w.clusterPass() // This stores the ticket.
		w.clusterPass()
	}
	// racer is a claim that another manager made at about the same time, and has yet to count.
	racer := func(w *world, after time.Duration) {
		w.heldBy(other, allocator.Preparing, "c")
		r := w.record("c")
		r.Queue, r.Limit, r.Sealed, r.Claimed = queue.Default, 2, false, noon.Add(after)
	}
	givesWay := lines{"close a Drain > Draining", "close b Drain > Draining"}
	table{
		"opens only after an uncached count": {
			given:  func(w *world) { assert.Equal(w.t, "a=Preparing b=Preparing", w.states()) },
			writes: lines{"open a Open > Open", "open b Open > Open"},
			then: func(t *testing.T, w *world) {
				assert.Contains(t, w.needs, plan.NeedRecount)
				assert.True(t, w.record("a").Sealed)
			},
		},
		"gives way to an earlier claim": {
			given:  func(w *world) { racer(w, -time.Second) },
			writes: givesWay,
		},
		"waits for a later claim to give way": {
			given: func(w *world) { racer(w, time.Second) },
			wake:  time.Second,
		},
		"but not for long": {
			given:  func(w *world) { racer(w, time.Second); w.after(30 * time.Second) },
			writes: givesWay,
		},
		"does not count another queue's nodes": {
			given:  func(w *world) { racer(w, -time.Second); w.record("c").Queue = "elsewhere" },
			writes: lines{"open a Open > Open", "open b Open > Open"},
		},
	}.ofCluster(t, claimed)
}

func TestTwoClustersOfOneName(t *testing.T) {
	namesake := func(created time.Time) paddock.Owner {
		return paddock.Owner{Manager: "second", Name: train.Name, UID: "namesake-uid", Created: created}
	}
	table{
		"the newcomer claims nothing": {
			given:    func(w *world) { w.idle("a"); w.heldBy(namesake(other.Created), allocator.Open, "b") },
			problems: lines{"b Claim NameInUse"}, says: `manager "second"`,
		},
		"if both have claimed, the younger gives up its nodes": {
			given:  func(w *world) { w.open("a"); w.heldBy(namesake(other.Created), allocator.Open, "b") },
			writes: lines{"close a Drain > Draining"}, problems: lines{"b Claim NameInUse"},
		},
		"and the older keeps its own": {
			given:    func(w *world) { w.open("a"); w.heldBy(namesake(noon), allocator.Open, "b") },
			problems: lines{"b Claim NameInUse"},
		},
	}.ofCluster(t)
}
