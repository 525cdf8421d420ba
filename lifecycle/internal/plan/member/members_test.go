package member_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

func TestWhichNodesGoWhenAClusterShrinks(t *testing.T) {
	table{
		"of equal nodes, the last by name": {
			Given:  func(w *world) { w.Open("a", "b") },
			Writes: lines{"close b Drain > Draining"},
		},
		"after an edit, as the cache shows them": {
			Given:  func(w *world) { w.Open("a", "b"); w.Generation++ },
			Writes: lines{"close b Drain > Draining"},
			Then:   func(t *testing.T, w *world) { assert.Empty(t, w.Needs) },
		},
		"with no edit to explain it, only after an uncached read": {
			Given:  func(w *world) { w.Open("a", "b") },
			Writes: lines{"close b Drain > Draining"},
			Then:   func(t *testing.T, w *world) { assert.Equal(t, []plan.Need{plan.NeedFresh}, w.Needs) },
		},
		"an empty node before a busy one": {
			Given:  func(w *world) { w.Open("a", "b"); w.Runs("b", "team/job") },
			Writes: lines{"close a Drain > Draining"},
		},
		"a node that is still closed before an open one": {
			Given:  func(w *world) { w.Holds(allocator.Preparing, "a"); w.Open("b") },
			Writes: lines{"close a Drain > Draining"},
		},
		"a node that is not ready before one that is, even with a job on it": {
			Given:  func(w *world) { w.Open("a", "b"); w.Runs("a", "team/job"); w.Node("a").Ready = false },
			Writes: lines{"close a Drain > Draining"},
		},
		"a node that is draining already, so that no second one is closed": {
			Given:    func(w *world) { w.Holds(allocator.Draining, "a"); w.Runs("a", "team/job"); w.Open("b") },
			Problems: lines{"a Drain PodsRunning"},
		},
	}.OfCluster(t)
}

func TestWhichNodesStillFitTheSpec(t *testing.T) {
	table{
		"a cluster that has its nodes writes nothing and is settled": {
			Given: func(w *world) { w.Wants(2); w.Open("a", "b"); w.Idle("c") },
			Then: func(t *testing.T, w *world) {
				assert.True(t, w.Plan.Settled)
				assert.Empty(t, w.Needs, "it does not even read the pool")
			},
		},
		"a node stays when its labels change": {
			Given: func(w *world) { w.Selects("gpu", "h100"); w.Open("a"); w.Label("gpu", "a100", "a") },
		},
		"a new selector keeps the nodes that match and replaces the others": {
			Given: func(w *world) {
				w.Wants(2)
				w.Open("a", "b")
				w.Idle("c", "d")
				w.Label("gpu", "h100", "b", "d")
				w.Selects("gpu", "h100")
			},
			Writes: lines{"claim d Claim (open) > Open", "close a Drain > Draining", "record b Claim (matches the new selector)"},
		},
		"a node that is no longer named is replaced by the one that is": {
			Given:  func(w *world) { w.Open("a"); w.Idle("b", "c"); w.WantsNamed("c") },
			Writes: lines{"claim c Claim (open) > Open", "close a Drain > Draining"},
		},
		"a new topology key keeps the domain that has most of the nodes": {
			Given: func(w *world) {
				w.Wants(3)
				w.Open("a", "b", "c")
				w.Idle("d", "e")
				w.Label("rack", "1", "a", "d")
				w.Label("rack", "2", "b", "c", "e")
				w.Nodes.TopologyKey, w.Nodes.SelectorHash = "rack", "by rack"
			},
			Writes: lines{
				"claim e Claim (open) > Open", "close a Drain > Draining",
				"record b Claim (matches the new selector)", "record c Claim (matches the new selector)",
			},
		},
		"draining nodes do not pull the cluster back to their domain": {
			Given: func(w *world) {
				w.Holds(allocator.Draining, "a", "b")
				w.Nodes.TopologyKey, w.Nodes.SelectorHash = "rack", "by rack"
				w.Open("c")
				w.Label("rack", "1", "a", "b")
				w.Label("rack", "2", "c")
			},
			Writes: lines{"release a Release > Idle [if empty]", "release b Release > Idle [if empty]"},
		},
		"a draining node is taken back before an idle one is claimed": {
			Given:  func(w *world) { w.Idle("a"); w.Holds(allocator.Draining, "b") },
			Writes: lines{"open b Open > Open"},
		},
		"a node that is being wiped is not": {
			Given:  func(w *world) { w.Idle("a"); w.Holds(allocator.Wiping, "b") },
			Writes: lines{"claim a Claim (open) > Open", "release b Release > Idle [if empty]"},
		},
	}.OfCluster(t)
}

func TestReplacingAStuckNode(t *testing.T) {
	stuck := func(w *world) {
		w.Open("a")
		w.Node("a").Ready, w.Nodes.ReplaceAfter = false, 5*time.Minute
	}
	table{
		"the clock starts in the record": {
			Writes: lines{"record a Node (stuck)"}, Problems: lines{"a Node NodeNotReady"},
		},
		"no clock starts without replaceAfter": {
			Given:    func(w *world) { w.Nodes.ReplaceAfter = 0 },
			Problems: lines{"a Node NodeNotReady"},
		},
		"the node stays until its time is up": {
			Given:    func(w *world) { w.Idle("b"); w.Settle(); w.After(time.Minute) },
			Problems: lines{"a Node NodeNotReady"}, Wake: 4 * time.Minute,
		},
		"it then closes once its replacement is claimed": {
			Given:  func(w *world) { w.Idle("b"); w.Settle(); w.After(5 * time.Minute); w.ClusterPass() },
			Writes: lines{"close a Drain > Draining"},
			Then:   func(t *testing.T, w *world) { assert.Equal(t, []string{"a"}, w.Plan.Replaced) },
		},
		"it stays if there is no replacement": {
			Given:    func(w *world) { w.Settle(); w.After(5 * time.Minute) },
			Problems: lines{"Claim NoReplacement", "a Node NodeNotReady"},
		},
		"it stays if it recovers at the last moment": {
			Given:  func(w *world) { w.Idle("b"); w.Settle(); w.After(5 * time.Minute); w.Node("a").Ready = true },
			Writes: lines{"record a Node (no longer stuck)"},
		},
	}.OfCluster(t, stuck)
}

func TestWhoseFaultAStalledStepIs(t *testing.T) {
	stalledOnA := func(w *world) {
		w.Wants(2)
		w.Holds(allocator.Preparing, "a", "b")
		w.Nodes.ReplaceAfter = 5 * time.Minute
		plantest.Pulls(w)
		w.Settle()
		w.Task("a", "PrePull").Reason = "ErrImagePull"
	}
	table{
		"the spec's while no peer has passed it": {
			Problems: lines{"a PrePull ErrImagePull"}, Failing: true, Wake: plantest.StepTimeout,
		},
		"the node's once a peer has": {
			Given:    func(w *world) { w.Finish("b", "PrePull") },
			Writes:   lines{"record a PrePull (stuck)", "open b Open > Open"},
			Problems: lines{"a PrePull ErrImagePull"}, Failing: true, Wake: plantest.StepTimeout,
		},
	}.OfCluster(t, stalledOnA)
}

func TestOthersTaints(t *testing.T) {
	tolerates := func(w *world, key string) {
		w.Nodes.Tolerations = []corev1.Toleration{{Key: key, Operator: corev1.TolerationOpExists}}
	}
	table{
		"a node with no taint is claimed first": {
			Given:  func(w *world) { w.Idle("a", "b"); w.Taint("a", "spot") },
			Writes: lines{"claim b Claim (open) > Open"},
		},
		"a taint that was there at the claim only gets a warning": {
			Given:    func(w *world) { w.Idle("a"); w.Taint("a", "spot"); w.Settle() },
			Problems: lines{"a Node TaintNotTolerated"}, Says: "spot:NoSchedule",
		},
		"a taint that arrives later makes the node unusable": {
			Given:    func(w *world) { w.Open("a"); w.Taint("a", "spot") },
			Problems: lines{"a Node NodeTainted"},
		},
		"a taint that went and came back has arrived later": {
			Given: func(w *world) {
				w.Idle("a")
				w.Taint("a", "spot")
				w.Settle()
				w.Node("a").Taints = nil
				w.Settle()
				w.Taint("a", "spot")
			},
			Problems: lines{"a Node NodeTainted"},
		},
		"a taint that is tolerated makes no difference": {
			Given: func(w *world) { w.Open("a"); w.Taint("a", "spot"); tolerates(w, "spot") },
		},
		"a cluster that lists tolerations claims no node with another taint": {
			Given:    func(w *world) { w.Idle("a"); w.Taint("a", "spot"); tolerates(w, "gpu") },
			Problems: lines{"Claim NotEnoughNodes"}, Says: `1 tainted; node "a" has the taint spot:NoSchedule`,
		},
		"a claim of an older version adopts the taints that it finds": {
			Given:    func(w *world) { w.Open("a"); w.Taint("a", "spot"); w.Record("a").Taints = nil },
			Writes:   lines{"record a Node (adopt its taints)"},
			Problems: lines{"a Node TaintNotTolerated"},
		},
	}.OfCluster(t)
}
