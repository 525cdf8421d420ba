package kubecache

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// ClaimPrefix starts the name of each PersistentVolumeClaim that leads to a cache.
const ClaimPrefix = "paddock-"

// AwaitsMounts reports whether the kubelet may still be mounting a pod's volumes.
// It makes the sandbox only afterwards.
func AwaitsMounts(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending && !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReadyToStartContainers && c.Status == corev1.ConditionTrue
	})
}

// Uncreated returns the name and state of each container that waits because it could not be created.
func Uncreated(pod *corev1.Pod) (waiting []corev1.ContainerStatus) {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			if c := &statuses[i]; c.State.Waiting != nil && strings.HasPrefix(c.State.Waiting.Reason, "CreateContainer") {
				waiting = append(waiting, corev1.ContainerStatus{Name: c.Name, State: c.State})
			}
		}
	}
	return waiting
}

func cacheVolumes(pod *corev1.Pod) []corev1.Volume {
	var kept []corev1.Volume
	for _, v := range pod.Spec.Volumes {
		if claim := v.PersistentVolumeClaim; claim != nil && strings.HasPrefix(claim.ClaimName, ClaimPrefix) {
			kept = append(kept, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}})
		}
	}
	return kept
}
