package kubecache

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TaskLabel marks a helper pod, with any value.
//
// Of any pod, [Cache.Pods] keeps the name, namespace, UID, resourceVersion,
// deletion time, grace periods, controller, mirror annotation, node and phase. Of a
// helper pod it also keeps the other metadata, the containers' names and
// images, the active deadline, and the whole status.
const TaskLabel = "paddock.dev/task"

func trimPod(in *corev1.Pod) *corev1.Pod {
	out := &corev1.Pod{Spec: corev1.PodSpec{
		NodeName: intern(in.Spec.NodeName), TerminationGracePeriodSeconds: in.Spec.TerminationGracePeriodSeconds,
	}}
	if _, helper := in.Labels[TaskLabel]; helper {
		out.ObjectMeta, out.Status = in.ObjectMeta, in.Status
		out.ManagedFields = nil
		out.Labels = internMap(in.Labels)
		out.Spec.ActiveDeadlineSeconds = in.Spec.ActiveDeadlineSeconds
		out.Spec.InitContainers = trimContainers(in.Spec.InitContainers)
		out.Spec.Containers = trimContainers(in.Spec.Containers)
		return out
	}
	out.ObjectMeta = metav1.ObjectMeta{
		Name: in.Name, Namespace: intern(in.Namespace), UID: in.UID, ResourceVersion: in.ResourceVersion,
		DeletionTimestamp: in.DeletionTimestamp, DeletionGracePeriodSeconds: in.DeletionGracePeriodSeconds,
	}
	if controller := metav1.GetControllerOf(in); controller != nil {
		controller.APIVersion, controller.Kind = intern(controller.APIVersion), intern(controller.Kind)
		out.OwnerReferences = []metav1.OwnerReference{*controller}
	}
	if mirror, ok := in.Annotations[corev1.MirrorPodAnnotationKey]; ok {
		out.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: mirror}
	}
	out.Status.Phase = intern(in.Status.Phase)
	return out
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
