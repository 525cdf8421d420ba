package kubecache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
)

// TaskLabel marks a helper pod, with any value.
//
// Of any pod, [Cache.Pods] keeps the name, namespace, UID, resourceVersion,
// creation, start and deletion times, grace periods, controller, mirror annotation,
// node, phase, and what [ClusterOf] needs. It keeps the [Uncreated] containers and, while it has
// any or its volumes are not mounted, the volumes that name a cache's claim. Of a helper pod it always keeps those, and also the other
// metadata, the containers' names and images, the active deadline, and the whole status.
const TaskLabel = "paddock.dev/task"

func trimPod(in *corev1.Pod) *corev1.Pod {
	out := &corev1.Pod{Spec: corev1.PodSpec{
		NodeName: intern(in.Spec.NodeName), TerminationGracePeriodSeconds: in.Spec.TerminationGracePeriodSeconds,
	}}
	if cluster := ClusterOf(in); cluster != "" {
		// Of the three ways to name a cluster, this one takes the least memory.
		out.Spec.Tolerations = []corev1.Toleration{{Key: paddock.ClusterKey, Value: intern(cluster)}}
	}
	if _, helper := in.Labels[TaskLabel]; helper {
		out.ObjectMeta, out.Status = in.ObjectMeta, in.Status
		out.ManagedFields = nil
		out.Labels = internMap(in.Labels)
		out.Spec.ActiveDeadlineSeconds = in.Spec.ActiveDeadlineSeconds
		out.Spec.InitContainers = trimContainers(in.Spec.InitContainers)
		out.Spec.Containers = trimContainers(in.Spec.Containers)
		out.Spec.Volumes = cacheVolumes(in)
		return out
	}
	out.ObjectMeta = metav1.ObjectMeta{
		Name: in.Name, Namespace: intern(in.Namespace), UID: in.UID, ResourceVersion: in.ResourceVersion,
		CreationTimestamp: in.CreationTimestamp, DeletionTimestamp: in.DeletionTimestamp, DeletionGracePeriodSeconds: in.DeletionGracePeriodSeconds,
	}
	if controller := metav1.GetControllerOf(in); controller != nil {
		controller.APIVersion, controller.Kind = intern(controller.APIVersion), intern(controller.Kind)
		out.OwnerReferences = []metav1.OwnerReference{*controller}
	}
	if mirror, ok := in.Annotations[corev1.MirrorPodAnnotationKey]; ok {
		out.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: mirror}
	}
	out.Status.ContainerStatuses = Uncreated(in)
	if AwaitsMounts(in) || len(out.Status.ContainerStatuses) > 0 {
		out.Spec.Volumes = cacheVolumes(in)
	}
	if WasAbandoned(in) {
		out.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Reason: AbandonedReason}}
	}
	out.Status.Phase, out.Status.StartTime = intern(in.Status.Phase), in.Status.StartTime
	return out
}

// AbandonedReason is that of the condition DisruptionTarget on a pod that Paddock has marked as failed.
const AbandonedReason = "PaddockNodeUnreachable"

// WasAbandoned reports whether a pod has that condition.
func WasAbandoned(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason == AbandonedReason
	})
}

// ClusterOf returns the value of [paddock.ClusterKey] that a pod names: in its node
// selector, or else in its required node affinity, or else in a toleration.
func ClusterOf(pod *corev1.Pod) string {
	if cluster := pod.Spec.NodeSelector[paddock.ClusterKey]; cluster != "" {
		return cluster
	}
	for _, term := range RequiredTerms(pod.Spec.Affinity) {
		for _, r := range term.MatchExpressions {
			if r.Key == paddock.ClusterKey && r.Operator == corev1.NodeSelectorOpIn && len(r.Values) > 0 {
				return r.Values[0]
			}
		}
	}
	for _, t := range pod.Spec.Tolerations {
		if t.Key == paddock.ClusterKey && t.Value != "" {
			return t.Value
		}
	}
	return ""
}

// RequiredTerms returns those of the required node affinity, if there is one.
func RequiredTerms(affinity *corev1.Affinity) []corev1.NodeSelectorTerm {
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

func trimContainers(in []corev1.Container) []corev1.Container {
	if len(in) == 0 {
		return nil
	}
	out := make([]corev1.Container, len(in))
	for i := range in {
		out[i].Name, out[i].Image = intern(in[i].Name), intern(in[i].Image)
	}
	return out
}
