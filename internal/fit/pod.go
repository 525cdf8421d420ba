package fit

// This file reads what the scheduler goes by from a pod.

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/internal/podspec"
	"github.com/paddock/paddock/isolation"
)

// Pod is what a pod asks of a node.
type Pod = isolation.PlacedPod

// PodOf describes a pod that the API server has stored. The result shares its maps and slices.
func PodOf(in *corev1.Pod) *Pod {
	spec := &in.Spec
	pod := &Pod{
		Name: in.Name, Namespace: in.Namespace, Labels: in.Labels, Node: spec.NodeName,
		// The status counts too: a pod that is being made smaller in place still has what it had.
		Requests:  resource.PodRequests(in, resource.PodResourcesOptions{UseStatusResources: true}),
		HostPorts: hostPorts(spec), VolumeClaims: volumeClaims(in), DeviceClaims: deviceClaims(in),
	}
	affinity := ptr.Deref(spec.Affinity, corev1.Affinity{})
	if affinity.PodAntiAffinity != nil {
		pod.PodAntiAffinity = affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if pod.Node != "" {
		return pod
	}

	pod.NodeSelector, pod.Tolerations = spec.NodeSelector, spec.Tolerations
	if affinity.NodeAffinity != nil {
		pod.Affinity = affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if affinity.PodAffinity != nil {
		pod.PodAffinity = affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	for _, constraint := range spec.TopologySpreadConstraints {
		if constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			pod.Spread = append(pod.Spread, constraint)
		}
	}
	for _, gate := range spec.SchedulingGates {
		pod.Gates = append(pod.Gates, gate.Name)
	}
	// A pod with a nominated node only waits for those that it has pre-empted to go.
	for _, c := range in.Status.Conditions {
		refused := c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable
		if refused && in.Status.NominatedNodeName == "" {
			pod.Unschedulable, pod.Refusal = true, c.Message
		}
	}
	return pod
}

// PodFrom describes the pod that a template would become, with the defaults that the API server gives only to pods.
func PodFrom(namespace, name string, template *corev1.PodTemplateSpec) *Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = namespace, name
	for _, c := range podspec.Containers(pod) {
		// A limit stands in for a request that is left out.
		requests := corev1.ResourceList{}
		maps.Copy(requests, c.Resources.Limits)
		maps.Copy(requests, c.Resources.Requests)
		c.Resources.Requests = requests
		if pod.Spec.HostNetwork {
			for i := range c.Ports {
				c.Ports[i].HostPort = c.Ports[i].ContainerPort
			}
		}
	}
	return PodOf(pod)
}

// hostPorts leaves out those of init containers that end before the pod runs.
func hostPorts(spec *corev1.PodSpec) (ports []corev1.ContainerPort) {
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool {
		return ptr.Deref(c.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways
	})
	for _, c := range slices.Concat(sidecars, spec.Containers) {
		for _, port := range c.Ports {
			if port.HostPort > 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

func volumeClaims(pod *corev1.Pod) (names []string) {
	for i := range pod.Spec.Volumes {
		switch v := &pod.Spec.Volumes[i]; {
		case v.PersistentVolumeClaim != nil:
			names = append(names, v.PersistentVolumeClaim.ClaimName)
		case v.Ephemeral != nil:
			names = append(names, ephemeral.VolumeClaimName(pod, v))
		}
	}
	return names
}

func deviceClaims(pod *corev1.Pod) (names []string) {
	for i := range pod.Spec.ResourceClaims {
		switch name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i]); {
		case err != nil:
			names = append(names, "")
		case name != nil: // It is nil where the claim turned out not to be needed.
			names = append(names, *name)
		}
	}
	return names
}
