package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan"
)

func TestWhichNodesGoWhenAClusterShrinks(t *testing.T) {
	table{
		"of equal nodes, the last by name": {
			given:  func(w *world) { w.open("a", "b") },
			writes: lines{"close b Drain > Draining"},
		},
		"after an edit, as the cache shows them": {
			given:  func(w *world) { w.open("a", "b"); w.Generation++ },
			writes: lines{"close b Drain > Draining"},
			then:   func(t *testing.T, w *world) { assert.Empty(t, w.needs) },
		},
		"with no edit to explain it, only after an uncached read": {
			given:  func(w *world) { w.open("a", "b") },
			writes: lines{"close b Drain > Draining"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, []plan.Need{plan.NeedFresh}, w.needs) },
		},
		"an empty node before a busy one": {
			given:  func(w *world) { w.open("a", "b"); w.runs("b", "team/job") },
			writes: lines{"close a Drain > Draining"},
		},
		"a node that is still closed before an open one": {
			given:  func(w *world) { w.holds(allocator.Preparing, "a"); w.open("b") },
			writes: lines{"close a Drain > Draining"},
		},
		"a node that is not ready before one that is, even with a job on it": {
			given:  func(w *world) { w.open("a", "b"); w.runs("a", "team/job"); w.node("a").Ready = false },
			writes: lines{"close a Drain > Draining"},
		},
		"a node that is draining already, so that no second one is closed": {
			given:    func(w *world) { w.holds(allocator.Draining, "a"); w.runs("a", "team/job"); w.open("b") },
			problems: lines{"a Drain PodsRunning"},
		},
	}.ofCluster(t)
}

func TestWhichNodesStillFitTheSpec(t *testing.T) {
	table{
		"a cluster that has its nodes writes nothing and is settled": {
			given: func(w *world) { w.wants(2); w.open("a", "b"); w.idle("c") },
			then: func(t *testing.T, w *world) {
				assert.True(t, w.plan.Settled)
				assert.Empty(t, w.needs, "it does not even read the pool")
			},
		},
		"a node stays when its labels change": {
			given: func(w *world) { w.selects("gpu", "h100"); w.open("a"); w.label("gpu", "a100", "a") },
		},
		"a new selector keeps the nodes that match and replaces the others": {
			given: func(w *world) {
				w.wants(2)
				w.open("a", "b")
				w.idle("c", "d")
				w.label("gpu", "h100", "b", "d")
				w.selects("gpu", "h100")
			},
			writes: lines{"claim d Claim (open) > Open", "close a Drain > Draining", "record b Claim (matches the new selector)"},
		},
		"a node that is no longer named is replaced by the one that is": {
			given:  func(w *world) { w.open("a"); w.idle("b", "c"); w.wantsNamed("c") },
			writes: lines{"claim c Claim (open) > Open", "close a Drain > Draining"},
		},
		"a new topology key keeps the domain that has most of the nodes": {
			given: func(w *world) {
				w.wants(3)
				w.open("a", "b", "c")
				w.idle("d", "e")
				w.label("rack", "1", "a", "d")
				w.label("rack", "2", "b", "c", "e")
				w.Nodes.TopologyKey, w.Nodes.SelectorHash = "rack", "by rack"
			},
			writes: lines{
				"claim e Claim (open) > Open", "close a Drain > Draining",
				"record b Claim (matches the new selector)", "record c Claim (matches the new selector)",
			},
		},
		"draining nodes do not pull the cluster back to their domain": {
			given: func(w *world) {
				w.holds(allocator.Draining, "a", "b")
				w.Nodes.TopologyKey, w.Nodes.SelectorHash = "rack", "by rack"
				w.open("c")
				w.label("rack", "1", "a", "b")
				w.label("rack", "2", "c")
			},
			writes: lines{"release a Release > Idle [if empty]", "release b Release > Idle [if empty]"},
		},
		"a draining node is taken back before an idle one is claimed": {
			given:  func(w *world) { w.idle("a"); w.holds(allocator.Draining, "b") },
			writes: lines{"open b Open > Open"},
		},
		"a node that is being wiped is not": {
			given:  func(w *world) { w.idle("a"); w.holds(allocator.Wiping, "b") },
			writes: lines{"claim a Claim (open) > Open", "release b Release > Idle [if empty]"},
		},
	}.ofCluster(t)
}

func TestReplacingAStuckNode(t *testing.T) {
	stuck := func(w *world) {
		w.open("a")
		w.node("a").Ready, w.Nodes.ReplaceAfter = false, 5*time.Minute
	}
	table{
		"the clock starts in the record": {
			writes: lines{"record a Node (stuck)"}, problems: lines{"a Node NodeNotReady"},
		},
		"no clock starts without replaceAfter": {
			given:    func(w *world) { w.Nodes.ReplaceAfter = 0 },
			problems: lines{"a Node NodeNotReady"},
		},
		"the node stays until its time is up": {
			given:    func(w *world) { w.idle("b"); w.settle(); w.after(time.Minute) },
			problems: lines{"a Node NodeNotReady"}, wake: 4 * time.Minute,
		},
		"it then closes once its replacement is claimed": {
			given:  func(w *world) { w.idle("b"); w.settle(); w.after(5 * time.Minute); w.clusterPass() },
			writes: lines{"close a Drain > Draining"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, []string{"a"}, w.plan.Replaced) },
		},
		"it stays if there is no replacement": {
			given:    func(w *world) { w.settle(); w.after(5 * time.Minute) },
			problems: lines{"Claim NoReplacement", "a Node NodeNotReady"},
		},
		"it stays if it recovers at the last moment": {
			given:  func(w *world) { w.idle("b"); w.settle(); w.after(5 * time.Minute); w.node("a").Ready = true },
			writes: lines{"record a Node (no longer stuck)"},
		},
	}.ofCluster(t, stuck)
}

func TestWhoseFaultAStalledStepIs(t *testing.T) {
	stalledOnA := func(w *world) {
		w.wants(2)
		w.holds(allocator.Preparing, "a", "b")
		w.Nodes.ReplaceAfter = 5 * time.Minute
		w.pulls()
		w.settle()
		w.task("a", "PrePull").Reason = "ErrImagePull"
	}
	table{
		"the spec's while no peer has passed it": {
			problems: lines{"a PrePull ErrImagePull"}, failing: true, wake: stepTimeout,
		},
		"the node's once a peer has": {
			given:    func(w *world) { w.finish("b", "PrePull") },
			writes:   lines{"record a PrePull (stuck)", "open b Open > Open"},
			problems: lines{"a PrePull ErrImagePull"}, failing: true, wake: stepTimeout,
		},
	}.ofCluster(t, stalledOnA)
}

func TestOthersTaints(t *testing.T) {
	tolerates := func(w *world, key string) {
		w.Nodes.Tolerations = []corev1.Toleration{{Key: key, Operator: corev1.TolerationOpExists}}
	}
	table{
		"a node with no taint is claimed first": {
			given:  func(w *world) { w.idle("a", "b"); w.taint("a", "spot") },
			writes: lines{"claim b Claim (open) > Open"},
		},
		"a taint that was there at the claim only gets a warning": {
			given:    func(w *world) { w.idle("a"); w.taint("a", "spot"); w.settle() },
			problems: lines{"a Node TaintNotTolerated"}, says: "spot:NoSchedule",
		},
		"a taint that arrives later makes the node unusable": {
			given:    func(w *world) { w.open("a"); w.taint("a", "spot") },
			problems: lines{"a Node NodeTainted"},
		},
		"a taint that went and came back has arrived later": {
			given: func(w *world) {
				w.idle("a")
				w.taint("a", "spot")
				w.settle()
				w.node("a").Taints = nil
				w.settle()
				w.taint("a", "spot")
			},
			problems: lines{"a Node NodeTainted"},
		},
		"a taint that is tolerated makes no difference": {
			given: func(w *world) { w.open("a"); w.taint("a", "spot"); tolerates(w, "spot") },
		},
		"a cluster that lists tolerations claims no node with another taint": {
			given:    func(w *world) { w.idle("a"); w.taint("a", "spot"); tolerates(w, "gpu") },
			problems: lines{"Claim NotEnoughNodes"}, says: `1 tainted; node "a" has the taint spot:NoSchedule`,
		},
		"a claim of an older version adopts the taints that it finds": {
			given:    func(w *world) { w.open("a"); w.taint("a", "spot"); w.record("a").Taints = nil },
			writes:   lines{"record a Node (adopt its taints)"},
			problems: lines{"a Node TaintNotTolerated"},
		},
	}.ofCluster(t)
}
