package size_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

func cpus(count int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(count, resource.DecimalSI)}
}

// pending adds a pod that the scheduler has found no room for.
func pending(w *world, cpu int64) *isolation.PlacedPod {
	name := fmt.Sprint("pod-", len(w.Seen.Placed))
	w.Seen.Placed = append(w.Seen.Placed, isolation.PlacedPod{
		Name: name, Unschedulable: true, Requests: cpus(cpu), Tolerations: []corev1.Toleration{{Key: paddock.ClusterKey, Value: plantest.Train.Label()}},
	})
	return &w.Seen.Placed[len(w.Seen.Placed)-1]
}

var withUnboundClaim = &isolation.Surroundings{VolumeClaims: []*corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}}

func TestGrowingForPods(t *testing.T) {
	// The cluster has one busy node, and may have three. Each node has four CPUs.
	busy := func(w *world) {
		w.Nodes.Max, w.Nodes.IdleAfter = 3, 10*time.Minute
		w.Open("a")
		w.Runs("a", "team/job")
		w.Idle("b", "c", "d")
		for _, n := range w.All {
			n.Allocatable = cpus(4)
		}
		w.After(time.Hour)
	}
	one := lines{"claim b Claim (open) > Open"}
	two := lines{"claim b Claim (open) > Open", "claim c Claim (open) > Open"}
	unfit := lines{"Autoscale PodDoesNotFit"}
	nameHosts := func(w *world) {
		for _, n := range w.All {
			w.Label(corev1.LabelHostname, n.Name, n.Name)
		}
	}
	snubbed := func(w *world) { w.Settle(); w.After(10 * time.Minute); w.Settle() }
	withAgent := &isolation.Surroundings{DaemonSets: []*isolation.PlacedPod{{Name: "agent", Requests: cpus(1)}}}
	// The agent lands on real nodes, by a label that the description of a machine lacks.
	boughtInVain := func(w *world) {
		pending(w, 4)
		w.Label("arch", "arm", "a", "b", "c", "d")
		agent := &isolation.PlacedPod{Name: "agent", Requests: cpus(1), NodeSelector: map[string]string{"arch": "arm"}}
		w.Seen.Surroundings = &isolation.Surroundings{DaemonSets: []*isolation.PlacedPod{agent}}
		w.Obtainable, w.BoughtNodes = &allocator.Node{InPool: true, Allocatable: cpus(4)}, sets.New("d")
	}
	table{
		"no pod, no growth": {},
		"a pod that the scheduler has yet to look at adds nothing": {
			Given: func(w *world) { pending(w, 4).Unschedulable = false },
		},
		"pods that fit one node add one": {
			Given:  func(w *world) { pending(w, 2); pending(w, 2) },
			Writes: one,
		},
		"pods that need two add two": {
			Given:  func(w *world) { pending(w, 3); pending(w, 3) },
			Writes: two,
		},
		"never more than max": {
			Given:  func(w *world) { pending(w, 4); pending(w, 4); pending(w, 4) },
			Writes: two,
		},
		"as many as can be had": {
			Given:  func(w *world) { pending(w, 4); pending(w, 4); w.Node("c").Ready, w.Node("d").Ready = false, false },
			Writes: one,
		},
		"a node that has just opened is counted on": {
			Given:  func(w *world) { pending(w, 4); w.ClusterPass() },
			Writes: lines{"record b Autoscale (empty)"}, Wake: 30 * time.Second,
		},
		"a pod that stays off it is named, and adds no other": {
			Given:    func(w *world) { pending(w, 4); w.Settle(); w.After(time.Minute) },
			Problems: unfit, Wake: 9 * time.Minute,
		},
		"that node goes back, and none is taken in its place": {
			Given:    func(w *world) { pending(w, 4).Refusal = "too many volumes"; snubbed(w) },
			Problems: unfit, Says: "too many volumes",
			Then: func(t *testing.T, w *world) { assert.Len(t, w.Plan.Nodes, 1) },
		},
		"nor for another pod like it": {
			Given:    func(w *world) { pending(w, 4); snubbed(w); pending(w, 4); w.After(time.Hour) },
			Problems: unfit,
		},
		"until the first has gone": {
			Given:  func(w *world) { pending(w, 4); snubbed(w); pending(w, 4); w.Seen.Placed = w.Seen.Placed[1:] },
			Writes: one,
		},
		"a pod that may be one of a gang keeps its node while the others wait for theirs": {
			Given: func(w *world) {
				pending(w, 4)
				pending(w, 4)
				w.Node("c").Ready, w.Node("d").Ready = false, false
				snubbed(w)
				w.Node("c").Ready = true
			},
			Writes: lines{"claim c Claim (open) > Open"},
		},
		"once a real machine has not fitted a pod, no other is asked for": {
			Given:    boughtInVain,
			Problems: unfit, Says: "a machine that was bought did not fit it",
		},
		"nor after that machine has gone": {
			Given:    func(w *world) { boughtInVain(w); w.ClusterPass(); w.BoughtNodes = nil },
			Problems: unfit, Says: "a machine that was bought did not fit it",
		},
		"pods that keep apart get a node each, at once": {
			Given: func(w *world) {
				for range 2 {
					pod := pending(w, 1)
					pod.PodAntiAffinity = []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{}}}
				}
				nameHosts(w)
			},
			Writes: two,
		},
		"a DaemonSet's share is not the pod's": {
			Given: func(w *world) {
				pending(w, 4)
				w.Seen.Surroundings = withAgent
				w.Node("d").Allocatable = cpus(8)
			},
			Writes: lines{"claim d Claim (open) > Open"},
			Then:   func(t *testing.T, w *world) { assert.Equal(t, []string{"d"}, w.Plan.Ticket.Request.Names) },
		},
		"nor on a machine that could be bought": {
			Given: func(w *world) {
				pending(w, 4)
				w.Seen.Surroundings, w.Obtainable = withAgent, &allocator.Node{InPool: true, Allocatable: cpus(4)}
			},
			Problems: unfit, Says: "DaemonSets",
		},
		"a request that a machine would serve rules out the nodes that would not": {
			Given: func(w *world) {
				pending(w, 4)
				w.Seen.Surroundings, w.Obtainable = withAgent, &allocator.Node{InPool: true, Allocatable: cpus(8)}
				nameHosts(w)
			},
			Problems: lines{"Claim NotEnoughNodes"},
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, "kubernetes.io/hostname notin (b,c,d)", metav1.FormatLabelSelector(w.Plan.Ticket.Request.Selector))
			},
		},
		"a pod whose claim is not bound adds nothing": {
			Given:    func(w *world) { pending(w, 1).VolumeClaims = []string{"data"}; w.Seen.Surroundings = withUnboundClaim },
			Problems: unfit, Says: `"data" is not bound`,
		},
		"a pod that no node would fit is named, and holds no other up": {
			Given:  func(w *world) { pending(w, 64); pending(w, 4) },
			Writes: one, Problems: unfit, Says: "pod-0",
		},
		"a pod that only a machine to be bought would fit is waited for": {
			Given: func(w *world) {
				pending(w, 64)
				w.Obtainable = &allocator.Node{InPool: true, Allocatable: cpus(64)}
			},
			Problems: lines{"Claim NotEnoughNodes"},
			Then:     func(t *testing.T, w *world) { assert.Equal(t, cpus(64), w.Plan.Ticket.Request.Fits) },
		},
		"the node is one that is large enough": {
			Given:  func(w *world) { pending(w, 8); w.Node("d").Allocatable = cpus(8) },
			Writes: lines{"claim d Claim (open) > Open"},
		},
		"that the pod's selector matches": {
			Given: func(w *world) {
				pending(w, 1).NodeSelector = map[string]string{"gpu": "h100", paddock.ClusterKey: plantest.Train.Label()}
				w.Label("gpu", "h100", "c")
			},
			Writes: lines{"claim c Claim (open) > Open"},
		},
		"that its affinity matches": {
			Given: func(w *world) {
				pending(w, 1).Affinity = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
					MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "gpu", Operator: corev1.NodeSelectorOpExists}},
				}}}
				w.Label("gpu", "h100", "d")
			},
			Writes: lines{"claim d Claim (open) > Open"},
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, "gpu", metav1.FormatLabelSelector(w.Plan.Ticket.Request.Selector))
			},
		},
		"a pod that only the cluster's own busy node fits asks for none": {
			Given: func(w *world) {
				pending(w, 4)
				w.Seen.Surroundings = withAgent
				w.Node("a").Allocatable = cpus(8)
			},
			Problems: unfit, Says: "DaemonSets",
			Then: func(t *testing.T, w *world) { assert.Zero(t, w.Plan.Ticket.Request.Count) },
		},
		"and whose taints it tolerates": {
			Given: func(w *world) {
				pending(w, 8)
				w.Node("d").Allocatable = cpus(8)
				w.Taint("d", "spot")
			},
			Problems: unfit,
		},
	}.OfCluster(t, busy)
}

func TestGivingUpEmptyNodes(t *testing.T) {
	grown := func(w *world) {
		w.Nodes.Max, w.Nodes.IdleAfter = 3, 10*time.Minute
		w.Open("a", "b")
		w.Runs("a", "team/job")
	}
	idledOut := func(w *world) { w.Settle(); w.After(10 * time.Minute) }
	table{
		"the clock starts in the record": {
			Writes: lines{"record b Autoscale (empty)"},
		},
		"and runs for idleAfter": {
			Given: func(w *world) { w.Settle() },
			Wake:  10 * time.Minute,
		},
		"a job stops it": {
			Given:  func(w *world) { idledOut(w); w.Runs("b", "team/next") },
			Writes: lines{"record b Autoscale (in use)"},
		},
		"otherwise the node closes": {
			Given:  idledOut,
			Writes: lines{"close b Drain > Draining"},
		},
		"unless a waiting pod would fit it": {
			Given: func(w *world) { idledOut(w); pending(w, 1) },
			Wake:  30 * time.Second,
		},
		"and does not stay off it": {
			Given:  func(w *world) { idledOut(w); pending(w, 1); w.ClusterPass(); w.After(30 * time.Second) },
			Writes: lines{"close b Drain > Draining"}, Problems: lines{"Autoscale PodDoesNotFit"},
		},
		"a pod whose claim is not bound keeps no node": {
			Given: func(w *world) {
				idledOut(w)
				pending(w, 1).VolumeClaims = []string{"data"}
				w.Seen.Surroundings = withUnboundClaim
			},
			Writes: lines{"close b Drain > Draining"}, Problems: lines{"Autoscale PodDoesNotFit"},
		},
		"a job that lands as it closes takes it back": {
			Given:  func(w *world) { idledOut(w); w.ClusterPass(); w.Runs("b", "team/next"); w.ScaleIn = isolation.Force },
			Writes: lines{"open b Open > Open"},
		},
		"the cluster keeps its least number": {
			Given:  func(w *world) { w.Node("a").Pods = nil; idledOut(w) },
			Writes: lines{"record a Autoscale (in use)", "close b Drain > Draining"},
		},
	}.OfCluster(t, grown)
}
