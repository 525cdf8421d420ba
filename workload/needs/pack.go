package needs

// This file counts the nodes that some pods need, where all nodes are alike. Each node is then filled by
// itself, and a filling that repeats is tried once, so the work does not grow with the number of pods.

import (
	"cmp"
	"math"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/internal/fit"
)

// mostPods is the most that a node is taken to hold, whatever it says. A kubelet's default is 110.
const mostPods = 1024

// nodesFor returns how many nodes hold all the pods that can run at the same time. Each pod must fit a node by itself.
func nodesFor(groups []group, room corev1.ResourceList) (most int) {
	groups = slices.Clone(groups)
	slices.SortStableFunc(groups, func(a, b group) int { return cmp.Compare(share(b, room), share(a, room)) })
	seen := map[string]bool{}
	for _, g := range groups {
		if seen[g.Stage] {
			continue
		}
		seen[g.Stage] = true
		beside := slices.DeleteFunc(slices.Clone(groups), func(other group) bool {
			return slices.Contains(g.After, other.Stage) || slices.Contains(other.After, g.Stage)
		})
		most = max(most, fewest(beside, room))
	}
	return most
}

// share returns how much of a node one pod takes, by the resource of which it takes most.
func share(g group, room corev1.ResourceList) (most float64) {
	for name, asked := range g.pod.Requests {
		if has := room[name]; has.Sign() > 0 {
			most = max(most, asked.AsApproximateFloat64()/has.AsApproximateFloat64())
		}
	}
	return most
}

// fewest returns the better of two packings, given the largest pods first. Each is exact for pods of one size.
func fewest(groups []group, room corev1.ResourceList) int {
	nodes := filled(groups, room)
	if len(groups) == 1 || nodes > mostNodes {
		return nodes
	}
	// The search returns only a number for which dealing has worked, or else nodes.
	return sort.Search(nodes, func(n int) bool { return n > 0 && canDeal(groups, room, n) })
}

// filled returns how many nodes it takes to give each node as much as fits before going on to the next.
func filled(groups []group, room corev1.ResourceList) (nodes int) {
	left := make([]int, len(groups))
	for i, g := range groups {
		left[i] = g.Count
	}
	for slices.Max(left) > 0 {
		taken := fill(groups, room, left)
		if slices.Max(taken) == 0 {
			return math.MaxInt32
		}
		repeats := math.MaxInt
		for i, n := range taken {
			if n > 0 {
				repeats = min(repeats, left[i]/n)
			}
		}
		for i, n := range taken {
			left[i] -= n * repeats
		}
		nodes += repeats
	}
	return nodes
}

// canDeal reports whether the pods fit when they are dealt to the nodes in turn, like cards.
func canDeal(groups []group, room corev1.ResourceList, nodes int) bool {
	var previous []int
	for node := range nodes {
		hand, next := make([]int, len(groups)), 0
		for i, g := range groups {
			hand[i] = g.Count / nodes
			if turn := (node - next + nodes) % nodes; turn < g.Count%nodes {
				hand[i]++
			}
			next = (next + g.Count) % nodes
		}
		if !slices.Equal(hand, previous) && !slices.Equal(hand, fill(groups, room, hand)) {
			return false
		}
		previous = hand
	}
	return true
}

// fill puts on one node as many of the wanted pods of each group as fit, and returns how many that is.
func fill(groups []group, room corev1.ResourceList, wanted []int) []int {
	snapshot := fit.New(nil)
	node := []*fit.Node{{Name: "node", Labels: map[string]string{corev1.LabelHostname: "node"}, Allocatable: room}}
	taken, all := make([]int, len(groups)), 0
	for i, g := range groups {
		// The nodes that this one stands for have passed the pod's selectors.
		pod := *g.pod
		pod.NodeSelector, pod.Affinity = nil, nil
		for taken[i] < wanted[i] && all < mostPods && snapshot.Place(&pod, node) != nil {
			taken[i]++
			all++
		}
	}
	return taken
}
