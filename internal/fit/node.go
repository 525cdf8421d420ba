package fit

// This file has the rules that a node answers by itself.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/paddock/paddock/internal/taints"
	"github.com/paddock/paddock/isolation"
)

// Node is a node, and the pods that are counted on it.
type Node struct {
	Name   string
	Labels map[string]string
	// Taints has that of a cordon too.
	Taints []corev1.Taint
	// Allocatable is nil if it is not known, and then counts as enough.
	Allocatable corev1.ResourceList

	// Unborn says that the node has yet to be made. It may get more labels than it has, so it counts
	// as a domain of its own for a topology key that it lacks.
	Unborn bool
	// Like names another node whose devices this one has too. Those of an unborn node that is like none count as enough.
	Like string

	pods []*Pod
	// used is in thousandths.
	used map[corev1.ResourceName]int64
}

func (n *Node) take(pod *Pod) {
	if n.used == nil {
		n.used = map[corev1.ResourceName]int64{}
	}
	for name, quantity := range pod.Requests {
		n.used[name] += quantity.MilliValue()
	}
	n.pods = append(n.pods, pod)
}

// Free returns what the node's pods leave of it, or nil if that is not known.
func (n *Node) Free() corev1.ResourceList {
	if n.Allocatable == nil {
		return nil
	}
	free := corev1.ResourceList{}
	for name, has := range n.Allocatable {
		used := *resource.NewMilliQuantity(n.used[name], has.Format)
		if name == corev1.ResourcePods {
			used.Set(int64(len(n.pods)))
		}
		has = has.DeepCopy()
		has.Sub(used)
		free[name] = has
	}
	return free
}

// domain returns the node's value of a topology key.
func (n *Node) domain(key string) (value string, has bool) {
	if value, has = n.Labels[key]; !has && n.Unborn {
		return n.Name, true
	}
	return value, has
}

// object returns what Kubernetes' libraries read of a node.
func (n *Node) object() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}}
}

// selectedBy takes a nil selector for one of all nodes.
func (n *Node) selectedBy(selector *corev1.NodeSelector) bool {
	if selector == nil {
		return true
	}
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(selector).Match(n.object()) // A term that is not valid matches nothing.
	return matches
}

// Vacate gives a new node the pods that it would have once its present users had left: those that
// stay whoever has it, and one of each other DaemonSet that would land on it. It returns the node.
func (s *Snapshot) Vacate(n *Node) *Node {
	residents := s.residents[n.Name]
	for _, pod := range residents {
		n.take(pod.PlacedPod)
	}
	for _, set := range s.daemonSets {
		isThere := slices.ContainsFunc(residents, func(pod isolation.Neighbour) bool {
			return pod.Namespace == set.Namespace && pod.DaemonSet == set.Name
		})
		if !isThere && lands(set, n) {
			n.take(set)
		}
	}
	return n
}

// lands reports whether a DaemonSet's pod would come to run on a node.
func lands(pod *Pod, n *Node) bool {
	if _, known := n.Labels[corev1.LabelOSStable]; n.Unborn && !known {
		// Nearly every DaemonSet asks for this label, and hardly any description of a machine has it.
		linux := *n
		linux.Labels = map[string]string{corev1.LabelOSStable: string(corev1.Linux)}
		maps.Copy(linux.Labels, n.Labels)
		n = &linux
	}
	return taintRule(pod)(n) == "" && roomRule(pod)(n) == "" && selectorRule(pod)(n) == ""
}

func selectorRule(pod *Pod) rule {
	required := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: corev1.PodSpec{
		NodeSelector: pod.NodeSelector,
		Affinity:     &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: pod.Affinity}},
	}})
	return func(n *Node) string {
		if matches, _ := required.Match(n.object()); !matches { // A term that is not valid matches nothing.
			return "its node selector or node affinity does not match"
		}
		return ""
	}
}

func taintRule(pod *Pod) rule {
	return func(n *Node) string {
		for i := range n.Taints {
			if taint := &n.Taints[i]; !taints.Passes(taint, pod.Tolerations) {
				return "it does not tolerate the taint " + taint.ToString()
			}
		}
		return ""
	}
}

func roomRule(pod *Pod) rule {
	names := slices.Sorted(maps.Keys(pod.Requests))
	return func(n *Node) string {
		if n.Allocatable == nil {
			return ""
		}
		if most, limited := n.Allocatable[corev1.ResourcePods]; limited && int64(len(n.pods)) >= most.Value() {
			return "the node may have no more pods"
		}
		for _, name := range names {
			asked, has := pod.Requests[name], n.Allocatable[name]
			switch {
			case asked.IsZero():
			case asked.Cmp(has) > 0:
				return fmt.Sprintf("it asks for %s of %s, which is more than the node has", &asked, name)
			case asked.MilliValue() > has.MilliValue()-n.used[name]:
				return fmt.Sprintf("it asks for %s of %s, which is more than DaemonSets and other pods leave", &asked, name)
			}
		}
		return ""
	}
}

func portRule(pod *Pod) rule {
	return func(n *Node) string {
		for _, wanted := range pod.HostPorts {
			for _, other := range n.pods {
				if slices.ContainsFunc(other.HostPorts, func(held corev1.ContainerPort) bool { return collide(wanted, held) }) {
					return fmt.Sprintf("its host port %d is taken", wanted.HostPort)
				}
			}
		}
		return ""
	}
}

func collide(a, b corev1.ContainerPort) bool {
	if a.HostPort != b.HostPort || cmp.Or(a.Protocol, corev1.ProtocolTCP) != cmp.Or(b.Protocol, corev1.ProtocolTCP) {
		return false
	}
	const everyAddress = "0.0.0.0"
	first, second := cmp.Or(a.HostIP, everyAddress), cmp.Or(b.HostIP, everyAddress)
	return first == second || first == everyAddress || second == everyAddress
}
