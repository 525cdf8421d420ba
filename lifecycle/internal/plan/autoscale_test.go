package plan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
)

func cpus(count int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(count, resource.DecimalSI)}
}

// pending adds a pod that the scheduler has found no room for.
func (w *world) pending(cpu int64) *isolation.PlacedPod {
	name := fmt.Sprint("pod-", len(w.seen.Placed))
	w.seen.Placed = append(w.seen.Placed, isolation.PlacedPod{
		Name: name, Unschedulable: true, Requests: cpus(cpu), Tolerations: []corev1.Toleration{{Key: paddock.ClusterKey, Value: train.Label()}},
	})
	return &w.seen.Placed[len(w.seen.Placed)-1]
}

var withUnboundClaim = &isolation.Surroundings{VolumeClaims: []*corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}}

func TestGrowingForPods(t *testing.T) {
	// The cluster has one busy node, and may have three. Each node has four CPUs.
	busy := func(w *world) {
		w.Nodes.Max, w.Nodes.IdleAfter = 3, 10*time.Minute
		w.open("a")
		w.runs("a", "team/job")
		w.idle("b", "c", "d")
		for _, n := range w.nodes {
			n.Allocatable = cpus(4)
		}
		w.after(time.Hour)
	}
	one := lines{"claim b Claim (open) > Open"}
	two := lines{"claim b Claim (open) > Open", "claim c Claim (open) > Open"}
	unfit := lines{"Autoscale PodDoesNotFit"}
	nameHosts := func(w *world) {
		for _, n := range w.nodes {
			w.label(corev1.LabelHostname, n.Name, n.Name)
		}
	}
	snubbed := func(w *world) { w.settle(); w.after(10 * time.Minute); w.settle() }
	withAgent := &isolation.Surroundings{DaemonSets: []*isolation.PlacedPod{{Name: "agent", Requests: cpus(1)}}}
	// The agent lands on real nodes, by a label that the description of a machine lacks.
	boughtInVain := func(w *world) {
		w.pending(4)
		w.label("arch", "arm", "a", "b", "c", "d")
		agent := &isolation.PlacedPod{Name: "agent", Requests: cpus(1), NodeSelector: map[string]string{"arch": "arm"}}
		w.seen.Surroundings = &isolation.Surroundings{DaemonSets: []*isolation.PlacedPod{agent}}
		w.obtainable, w.boughtNodes = &allocator.Node{InPool: true, Allocatable: cpus(4)}, map[string]bool{"d": true}
	}
	table{
		"no pod, no growth": {},
		"a pod that the scheduler has yet to look at adds nothing": {
			given: func(w *world) { w.pending(4).Unschedulable = false },
		},
		"pods that fit one node add one": {
			given:  func(w *world) { w.pending(2); w.pending(2) },
			writes: one,
		},
		"pods that need two add two": {
			given:  func(w *world) { w.pending(3); w.pending(3) },
			writes: two,
		},
		"never more than max": {
			given:  func(w *world) { w.pending(4); w.pending(4); w.pending(4) },
			writes: two,
		},
		"as many as can be had": {
			given:  func(w *world) { w.pending(4); w.pending(4); w.node("c").Ready, w.node("d").Ready = false, false },
			writes: one,
		},
		"a node that has just opened is counted on": {
			given:  func(w *world) { w.pending(4); w.clusterPass() },
			writes: lines{"record b Autoscale (empty)"}, wake: 30 * time.Second,
		},
		"a pod that stays off it is named, and adds no other": {
			given:    func(w *world) { w.pending(4); w.settle(); w.after(time.Minute) },
			problems: unfit, wake: 9 * time.Minute,
		},
		"that node goes back, and none is taken in its place": {
			given:    func(w *world) { w.pending(4).Refusal = "too many volumes"; snubbed(w) },
			problems: unfit, says: "too many volumes",
			then: func(t *testing.T, w *world) { assert.Len(t, w.plan.Nodes, 1) },
		},
		"nor for another pod like it": {
			given:    func(w *world) { w.pending(4); snubbed(w); w.pending(4); w.after(time.Hour) },
			problems: unfit,
		},
		"until the first has gone": {
			given:  func(w *world) { w.pending(4); snubbed(w); w.pending(4); w.seen.Placed = w.seen.Placed[1:] },
			writes: one,
		},
		"a pod that may be one of a gang keeps its node while the others wait for theirs": {
			given: func(w *world) {
				w.pending(4)
				w.pending(4)
				w.node("c").Ready, w.node("d").Ready = false, false
				snubbed(w)
				w.node("c").Ready = true
			},
			writes: lines{"claim c Claim (open) > Open"},
		},
		"once a real machine has not fitted a pod, no other is asked for": {
			given:    boughtInVain,
			problems: unfit, says: "a machine that was bought did not fit it",
		},
		"nor after that machine has gone": {
			given:    func(w *world) { boughtInVain(w); w.clusterPass(); w.boughtNodes = nil },
			problems: unfit, says: "a machine that was bought did not fit it",
		},
		"pods that keep apart get a node each, at once": {
			given: func(w *world) {
				for range 2 {
					pod := w.pending(1)
					pod.PodAntiAffinity = []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{}}}
				}
				nameHosts(w)
			},
			writes: two,
		},
		"a DaemonSet's share is not the pod's": {
			given: func(w *world) {
				w.pending(4)
				w.seen.Surroundings = withAgent
				w.node("d").Allocatable = cpus(8)
			},
			writes: lines{"claim d Claim (open) > Open"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, []string{"d"}, w.plan.Ticket.Request.Names) },
		},
		"nor on a machine that could be bought": {
			given: func(w *world) {
				w.pending(4)
				w.seen.Surroundings, w.obtainable = withAgent, &allocator.Node{InPool: true, Allocatable: cpus(4)}
			},
			problems: unfit, says: "DaemonSets",
		},
		"a request that a machine would serve rules out the nodes that would not": {
			given: func(w *world) {
				w.pending(4)
				w.seen.Surroundings, w.obtainable = withAgent, &allocator.Node{InPool: true, Allocatable: cpus(8)}
				nameHosts(w)
			},
			problems: lines{"Claim NotEnoughNodes"},
			then: func(t *testing.T, w *world) {
				assert.Equal(t, "kubernetes.io/hostname notin (b,c,d)", metav1.FormatLabelSelector(w.plan.Ticket.Request.Selector))
			},
		},
		"a pod whose claim is not bound adds nothing": {
			given:    func(w *world) { w.pending(1).VolumeClaims = []string{"data"}; w.seen.Surroundings = withUnboundClaim },
			problems: unfit, says: `"data" is not bound`,
		},
		"a pod that no node would fit is named, and holds no other up": {
			given:  func(w *world) { w.pending(64); w.pending(4) },
			writes: one, problems: unfit, says: "pod-0",
		},
		"a pod that only a machine to be bought would fit is waited for": {
			given: func(w *world) {
				w.pending(64)
				w.obtainable = &allocator.Node{InPool: true, Allocatable: cpus(64)}
			},
			problems: lines{"Claim NotEnoughNodes"},
			then:     func(t *testing.T, w *world) { assert.Equal(t, cpus(64), w.plan.Ticket.Request.Fits) },
		},
		"the node is one that is large enough": {
			given:  func(w *world) { w.pending(8); w.node("d").Allocatable = cpus(8) },
			writes: lines{"claim d Claim (open) > Open"},
		},
		"that the pod's selector matches": {
			given: func(w *world) {
				w.pending(1).NodeSelector = map[string]string{"gpu": "h100", paddock.ClusterKey: train.Label()}
				w.label("gpu", "h100", "c")
			},
			writes: lines{"claim c Claim (open) > Open"},
		},
		"that its affinity matches": {
			given: func(w *world) {
				w.pending(1).Affinity = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
					MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "gpu", Operator: corev1.NodeSelectorOpExists}},
				}}}
				w.label("gpu", "h100", "d")
			},
			writes: lines{"claim d Claim (open) > Open"},
			then: func(t *testing.T, w *world) {
				assert.Equal(t, "gpu", metav1.FormatLabelSelector(w.plan.Ticket.Request.Selector))
			},
		},
		"a pod that only the cluster's own busy node fits asks for none": {
			given: func(w *world) {
				w.pending(4)
				w.seen.Surroundings = withAgent
				w.node("a").Allocatable = cpus(8)
			},
			problems: unfit, says: "DaemonSets",
			then: func(t *testing.T, w *world) { assert.Zero(t, w.plan.Ticket.Request.Count) },
		},
		"and whose taints it tolerates": {
			given: func(w *world) {
				w.pending(8)
				w.node("d").Allocatable = cpus(8)
				w.taint("d", "spot")
			},
			problems: unfit,
		},
	}.ofCluster(t, busy)
}

func TestGivingUpEmptyNodes(t *testing.T) {
	grown := func(w *world) {
		w.Nodes.Max, w.Nodes.IdleAfter = 3, 10*time.Minute
		w.open("a", "b")
		w.runs("a", "team/job")
	}
	idledOut := func(w *world) { w.settle(); w.after(10 * time.Minute) }
	table{
		"the clock starts in the record": {
			writes: lines{"record b Autoscale (empty)"},
		},
		"and runs for idleAfter": {
			given: func(w *world) { w.settle() },
			wake:  10 * time.Minute,
		},
		"a job stops it": {
			given:  func(w *world) { idledOut(w); w.runs("b", "team/next") },
			writes: lines{"record b Autoscale (in use)"},
		},
		"otherwise the node closes": {
			given:  idledOut,
			writes: lines{"close b Drain > Draining"},
		},
		"unless a waiting pod would fit it": {
			given: func(w *world) { idledOut(w); w.pending(1) },
			wake:  30 * time.Second,
		},
		"and does not stay off it": {
			given:  func(w *world) { idledOut(w); w.pending(1); w.clusterPass(); w.after(30 * time.Second) },
			writes: lines{"close b Drain > Draining"}, problems: lines{"Autoscale PodDoesNotFit"},
		},
		"a pod whose claim is not bound keeps no node": {
			given: func(w *world) {
				idledOut(w)
				w.pending(1).VolumeClaims = []string{"data"}
				w.seen.Surroundings = withUnboundClaim
			},
			writes: lines{"close b Drain > Draining"}, problems: lines{"Autoscale PodDoesNotFit"},
		},
		"a job that lands as it closes takes it back": {
			given:  func(w *world) { idledOut(w); w.clusterPass(); w.runs("b", "team/next"); w.ScaleIn = isolation.Force },
			writes: lines{"open b Open > Open"},
		},
		"the cluster keeps its least number": {
			given:  func(w *world) { w.node("a").Pods = nil; idledOut(w) },
			writes: lines{"record a Autoscale (in use)", "close b Drain > Draining"},
		},
	}.ofCluster(t, grown)
}
