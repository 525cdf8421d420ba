package needs

// This file shows package fit the pool's nodes as a cluster would get them, and a workload's pods.

import (
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/internal/podspec"
	"github.com/paddock/paddock/internal/taints"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/workload"
)

// Pool is where a workload could run. Nothing in it is changed.
type Pool struct {
	// Nodes count if they are InPool, whoever holds them and however well they are now.
	Nodes      []allocator.Node
	DaemonSets []appsv1.DaemonSet
	// LimitRanges are those of the workload's namespace, which give containers the requests that they leave out.
	LimitRanges []corev1.LimitRange
	// TypeLabel is the label whose value is a node's type. The default is node.kubernetes.io/instance-type.
	TypeLabel string
	// MostOfType is how many nodes of a type the workload's queue allows. A type that is not listed has no limit of its own.
	MostOfType map[string]int
	// Tolerations are those that the platform gives every cluster.
	Tolerations []corev1.Toleration
}

// vacant returns the nodes that a cluster may have, each with only its DaemonSets' pods.
func (p Pool) vacant(within lifecycle.Nodes) (nodes []*fit.Node, err error) {
	selector := labels.Everything()
	if within.Selector != nil {
		if selector, err = metav1.LabelSelectorAsSelector(within.Selector); err != nil {
			return nil, fmt.Errorf("nodes.selector: %w", err)
		}
	}
	var around isolation.Surroundings
	for i := range p.DaemonSets {
		set := &p.DaemonSets[i]
		around.DaemonSets = append(around.DaemonSets, fit.PodFrom(set.Namespace, set.Name, &set.Spec.Template))
	}
	snapshot := fit.New(&around)
	for i := range p.Nodes {
		n := &p.Nodes[i]
		isNamed := len(within.Names) == 0 || slices.Contains(within.Names, n.Name)
		if n.InPool && isNamed && selector.Matches(labels.Set(n.Labels)) {
			lasting := slices.DeleteFunc(slices.Clone(n.Taints), func(t corev1.Taint) bool { return isPassing(t.Key) })
			nodes = append(nodes, snapshot.Vacate(&fit.Node{Name: n.Name, Labels: n.Labels, Taints: lasting, Allocatable: n.Allocatable}))
		}
	}
	return nodes, nil
}

// isPassing reports whether a taint with this key goes by itself: a fence opens, and a node that is unwell recovers or is replaced.
func isPassing(key string) bool {
	isFence := key == paddock.ClusterKey || key == paddock.ClosedTaint
	return isFence || taints.Bars(&corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}, nil)
}

// group is a set of pods as package fit takes it.
type group struct {
	*workload.PodSet
	pod *fit.Pod
}

// groups returns the sets that have pods, with what admission and a cluster's placement add. It keeps only what one node answers
// by itself. Claims may be applied together with the workload, and what spans nodes depends on which ones the cluster gets.
func (n Needs) groups(pool Pool, tolerations []corev1.Toleration) (groups []group) {
	for i := range n.Pods {
		set := &n.Pods[i]
		if set.Count == 0 {
			continue
		}
		template := set.Template.DeepCopy()
		template.Spec.NodeName = ""
		for _, c := range podspec.Containers(&corev1.Pod{Spec: template.Spec}) {
			c.Resources.Requests = pool.requestsOf(c.Resources)
		}
		whole := fit.PodFrom("", set.Name, template)
		groups = append(groups, group{set, &fit.Pod{
			Name: set.Name, Labels: whole.Labels, Requests: whole.Requests, HostPorts: whole.HostPorts,
			NodeSelector: fixedSelector(&template.Spec), Affinity: whole.Affinity,
			Tolerations:     slices.Concat(whole.Tolerations, tolerations),
			PodAntiAffinity: byHost(whole.PodAntiAffinity),
		}})
	}
	return groups
}

// requestsOf returns what a container will ask for. Its own limit stands in for a request before any default does.
func (p Pool) requestsOf(own corev1.ResourceRequirements) corev1.ResourceList {
	requests := corev1.ResourceList{}
	for _, limits := range slices.Backward(p.LimitRanges) {
		for _, item := range limits.Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				maps.Copy(requests, item.DefaultRequest)
			}
		}
	}
	maps.Copy(requests, own.Limits)
	maps.Copy(requests, own.Requests)
	return requests
}

// fixedSelector leaves out what a workflow fills in as it runs, and the label that a node gets only with its cluster.
func fixedSelector(pod *corev1.PodSpec) map[string]string {
	selector := maps.Clone(pod.NodeSelector)
	maps.DeleteFunc(selector, func(_, value string) bool { return value != "" && !workload.IsFixed(value) })
	delete(selector, paddock.ClusterKey)
	return selector
}

// byHost returns the terms that keep pods off each other's nodes. A workload's pods share a namespace, so none is named.
func byHost(terms []corev1.PodAffinityTerm) (kept []corev1.PodAffinityTerm) {
	for _, term := range terms {
		if term.TopologyKey == corev1.LabelHostname {
			term.Namespaces, term.NamespaceSelector = nil, nil
			kept = append(kept, term)
		}
	}
	return kept
}

// Misfits says which pods would fit none of the pool's nodes that a cluster may have, even with no other
// pod there than the DaemonSets', and why. If there is no such node it cannot tell, and returns nothing.
func (n Needs) Misfits(pool Pool, within lifecycle.Nodes) []Misfit {
	nodes, _ := pool.vacant(within) // The engine names a selector that is not valid.
	return misfits(n.groups(pool, slices.Concat(pool.Tolerations, within.Tolerations)), nodes)
}

// Misfit is some pods that no node could hold.
type Misfit struct {
	// Pods is the name of their set.
	Pods  string
	Cause string
}

func misfits(groups []group, nodes []*fit.Node) (found []Misfit) {
	for _, g := range groups {
		if filter := fit.New(nil).Filter(g.pod); len(nodes) > 0 && !slices.ContainsFunc(nodes, filter.Fits) {
			found = append(found, Misfit{g.Name, filter.Explain(nodes)})
		}
	}
	return found
}

// holding returns the nodes that would take any one of the pods.
func holding(groups []group, nodes []*fit.Node) []*fit.Node {
	nodes = slices.Clone(nodes)
	for _, g := range groups {
		filter := fit.New(nil).Filter(g.pod)
		nodes = slices.DeleteFunc(nodes, func(n *fit.Node) bool { return !filter.Fits(n) })
	}
	return nodes
}
