package nodetask

// Kubernetes refuses a pod that has both a node and a scheduling gate. Where
// admission adds a gate, a helper pod is therefore left to the scheduler.
// So is one whose devices only the scheduler can give it.

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/internal/podspec"
)

const reasonUnschedulable = "Unschedulable"

func refusedForGate(refusal string) bool {
	return strings.Contains(refusal, "spec.nodeName") && strings.Contains(refusal, "schedulingGates")
}

// needsScheduler reports whether a pod that is put straight on its node would go without devices that it asks for.
// Only the scheduler allocates claims, and the kubelet overlooks a request for an extended resource that its node
// has never had. allocatable is nil if it is not known.
func needsScheduler(pod *corev1.Pod, allocatable corev1.ResourceList) bool {
	if len(pod.Spec.ResourceClaims) > 0 {
		return true
	}
	for _, c := range podspec.Containers(pod) {
		// An extended resource has a domain, and always a limit.
		for name, amount := range c.Resources.Limits {
			_, advertised := allocatable[name]
			if allocatable != nil && !advertised && !amount.IsZero() && strings.Contains(string(name), "/") {
				return true
			}
		}
	}
	return false
}

// allocatable returns what a node has, or nil if no adapter on this connection watches nodes.
func (r *Runner) allocatable(node string) corev1.ResourceList {
	if nodes := kubecache.Existing[*kubecache.Node](r.cache, kubecache.Scope{}); nodes != nil {
		if n := nodes.Peek(kubecache.Key{Name: node}); n != nil {
			return n.Allocatable
		}
	}
	return nil
}

func viaScheduler(pod *corev1.Pod) bool {
	_, marked := pod.Labels[scheduledLabel]
	return marked
}

// leaveToScheduler pins a pod to its node by affinity. Its selector and its other
// affinity stay, and both the scheduler and the kubelet check them.
func leaveToScheduler(pod *corev1.Pod) {
	spec := &pod.Spec
	node := spec.NodeName
	spec.NodeName = ""
	set(&pod.Labels, scheduledLabel, "true")
	set(&pod.Annotations, nodeAnnotation, node)

	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	if spec.Affinity.NodeAffinity == nil {
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil || len(required.NodeSelectorTerms) == 0 {
		required = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}}
		spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = required
	}
	// Any one term admits a node, so each must name it.
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		term.MatchFields = append(term.MatchFields, corev1.NodeSelectorRequirement{
			Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node},
		})
	}
}

// unbound judges a pod that the scheduler has yet to bind. Where the kubelet
// would have rejected the pod, the scheduler finds it unschedulable.
func unbound(pod *corev1.Pod) Outcome {
	if len(pod.Spec.SchedulingGates) > 0 {
		var gates []string
		for _, gate := range pod.Spec.SchedulingGates {
			gates = append(gates, gate.Name)
		}
		return Outcome{State: paddock.TaskRunning, Message: "the pod waits at the scheduling gate " + strings.Join(gates, ", ")}
	}
	for _, c := range pod.Status.Conditions {
		// A pod with a nominated node only waits for others to make room.
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable && pod.Status.NominatedNodeName == "" {
			return Outcome{State: paddock.TaskAborted, Reason: reasonUnschedulable, Message: c.Message, Since: c.LastTransitionTime.Time}
		}
	}
	return Outcome{State: paddock.TaskRunning, Message: "the pod waits for the scheduler"}
}
