package kubeengine

import (
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
)

func TestEachQueueIsChargedForTheTimeThatItHeldNodes(t *testing.T) {
	w, start := newWatchedObserver(""), time.Now()
	see := func(after time.Duration, queues map[string]lifecycle.QueueUsage) {
		w.metrics.pool(&lifecycle.PoolResult{Queues: queues}, start.Add(after))
	}
	see(0, map[string]lifecycle.QueueUsage{"a": {Nodes: 4}, "b": {Waiters: 2}})
	see(10*time.Second, map[string]lifecycle.QueueUsage{"a": {Nodes: 1}, "b": {Nodes: 3, Waiters: 1}})
	see(15*time.Second, map[string]lifecycle.QueueUsage{"b": {Nodes: 3, Waiters: 1}})

	assert.Equal(t, map[string]float64{
		"paddock_queue_node_seconds_total a": 45,
		"paddock_queue_node_seconds_total b": 15,
		"paddock_queue_nodes b":              3,
		"paddock_queue_waiters b":            1,
	}, w.values(t))
}

func TestOnlyClaimsThatSucceededCountAsWaitsHitsAndMisses(t *testing.T) {
	w := newWatchedObserver("")
	for _, a := range []lifecycle.Action{
		{Verb: lifecycle.VerbClaim, Claim: &lifecycle.ClaimStats{Queue: "a", Waited: ptr.To(time.Minute), Hits: 2}},
		{Verb: lifecycle.VerbClaim, Claim: &lifecycle.ClaimStats{Queue: "a", Hits: 1, Misses: 1}},
		{Verb: lifecycle.VerbClaim, Claim: &lifecycle.ClaimStats{Queue: "a", Waited: ptr.To(time.Hour), Hits: 9}, Err: paddock.ErrConflict},
	} {
		w.metrics.action(&a)
	}
	values := w.values(t)
	assert.InDelta(t, 60, values["paddock_queue_wait_seconds a"], 0)
	assert.InDelta(t, 3, values["paddock_kept_caches_total hit"], 0)
	assert.InDelta(t, 1, values["paddock_kept_caches_total miss"], 0)
}

func TestARepairAndItsFailureAreEachToldOnce(t *testing.T) {
	w := newWatchedObserver("")
	w.poolPass(&lifecycle.PoolResult{Actions: []lifecycle.Action{{Verb: lifecycle.VerbRepair, Node: "n1", Step: "Repair/gpu", Detail: "rung 1"}}}, time.Now())
	failed := lifecycle.PoolResult{Problems: []lifecycle.Problem{{Node: "n1", Reason: reason.RepairFailed, Message: "tried a reboot"}}}
	w.poolPass(&failed, time.Now())
	w.poolPass(&failed, time.Now())

	assert.Equal(t, []string{"Normal Repairing Repair/gpu: rung 1", "Warning RepairFailed tried a reboot"}, w.pass(lifecycle.Result{}))
	assert.InDelta(t, 1, w.values(t)["paddock_repairs_total gpu"], 0)
}

func TestOnlyANodeWhoseMachineWasGivenBackIsToldThatItIsRetired(t *testing.T) {
	w := newWatchedObserver("")
	w.recorder.IncludeObject = true
	w.poolPass(&lifecycle.PoolResult{Actions: []lifecycle.Action{
		{Verb: lifecycle.VerbRetire, Node: "n1", Detail: "given-back"},
		{Verb: lifecycle.VerbRetire, Node: "n2", Detail: "still-there", Err: paddock.ErrConflict},
		{Verb: lifecycle.VerbRetire, Detail: "never-joined"},
		{Verb: lifecycle.VerbBuy, Detail: "new"},
	}}, time.Now())

	assert.Equal(t, []string{"Normal Retired retire n1 (given-back) involvedObject{kind=Node,apiVersion=v1}"}, w.pass(lifecycle.Result{}))
}

func TestMachinesAreCountedAsJoiningOrJoinedUntilTheyAreGone(t *testing.T) {
	w := newWatchedObserver("")
	see := func(machines, joining int) map[string]float64 {
		w.poolPass(&lifecycle.PoolResult{Machines: machines, Joining: joining}, time.Now())
		values := w.values(t)
		maps.DeleteFunc(values, func(series string, _ float64) bool { return !strings.HasPrefix(series, "paddock_machines ") })
		return values
	}
	assert.Equal(t, map[string]float64{"paddock_machines joining": 2, "paddock_machines joined": 3}, see(5, 2))
	assert.Equal(t, map[string]float64{"paddock_machines joined": 5}, see(5, 0))
	assert.Empty(t, see(0, 0))
}

func TestAReplicaThatNoLongerActsReportsNoStateOfThePool(t *testing.T) {
	w := newWatchedObserver("")
	w.metrics.pool(&lifecycle.PoolResult{
		Nodes: map[allocator.State]int{allocator.Open: 1}, Machines: 2, BuyingStopped: true, Orphans: []paddock.Owner{{}},
		Queues: map[string]lifecycle.QueueUsage{"a": {Nodes: 4, Waiters: 1}},
	}, time.Now())
	w.pass(lifecycle.Result{Status: lifecycle.Status{Phase: lifecycle.PhaseFailed}})
	w.standDown()

	values := w.values(t)
	maps.DeleteFunc(values, func(series string, _ float64) bool { return strings.HasPrefix(series, "paddock_pass_duration") })
	assert.Empty(t, values)
}

func TestAStopInBuyingShowsUntilItEnds(t *testing.T) {
	w := newWatchedObserver("")
	w.poolPass(&lifecycle.PoolResult{BuyingStopped: true}, time.Now())
	assert.InDelta(t, 1, w.values(t)["paddock_buying_stopped"], 0)
	w.poolPass(&lifecycle.PoolResult{}, time.Now())
	assert.Zero(t, w.values(t)["paddock_buying_stopped"])
}

func TestAClusterCountsAsTroubledWhileItHasFailedOrANodeIsHeldUp(t *testing.T) {
	at := func(step, why string) lifecycle.Result {
		return lifecycle.Result{
			Nodes:  []lifecycle.NodeStatus{{Name: "n1", Step: step}},
			Status: lifecycle.Status{Phase: lifecycle.PhaseScaling, Problems: []lifecycle.Problem{{Node: "n1", Step: step, Reason: why}}},
		}
	}
	warned := at("Check/links", reason.Untested)
	warned.Nodes[0].Step = ""
	waiting := inPhase(lifecycle.PhasePending)
	waiting.Status.Problems = []lifecycle.Problem{{Step: "Claim", Reason: reason.NotEnoughNodes}}

	w := newWatchedObserver(lifecycle.PhaseFailed)
	counts := func() [2]float64 {
		values := w.values(t)
		return [2]float64{values["paddock_troubled_clusters failed"], values["paddock_troubled_clusters stalled"]}
	}
	for i, tc := range []struct {
		result lifecycle.Result
		want   [2]float64
	}{
		{inPhase(lifecycle.PhaseFailed), [2]float64{1, 0}},
		{inPhase(lifecycle.PhaseFailed), [2]float64{1, 0}},
		{at("PrePull", "ErrImagePull"), [2]float64{0, 1}},
		{at("Drain", reason.PodsRunning), [2]float64{}},
		{warned, [2]float64{}},
		{waiting, [2]float64{}},
		{at("Node", reason.NodeNotReady), [2]float64{0, 1}},
	} {
		w.pass(tc.result)
		assert.Equal(t, tc.want, counts(), "pass %d", i)
	}
	w.forget(w.cluster.Owner.UID)
	assert.Zero(t, counts())
}

func TestAnEventNamesTheKindOfItsOwner(t *testing.T) {
	opts := Options{OwnerKind: schema.GroupVersionKind{Kind: "Wide"}}
	assert.Equal(t, "Wide", newObserver(&opts).reference(paddock.Owner{Namespace: "team"}).Kind)
	opts.NamespacedOwnerKind = schema.GroupVersionKind{Kind: "Narrow"}
	assert.Equal(t, "Narrow", newObserver(&opts).reference(paddock.Owner{Namespace: "team"}).Kind)
	assert.Equal(t, "Wide", newObserver(&opts).reference(paddock.Owner{}).Kind)
}
