package sparkjob

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// sparkContainer names the container that runs Spark. A template may have renamed it, and added others.
func sparkContainer(pod *corev1.Pod) string {
	i := slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == "SPARK_DRIVER_BIND_ADDRESS" })
	})
	return pod.Spec.Containers[max(i, 0)].Name
}

func stateOf(pod *corev1.Pod) corev1.ContainerState {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == sparkContainer(pod) {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

func hasStarted(pod *corev1.Pod) bool {
	state := stateOf(pod)
	return state.Running != nil || state.Terminated != nil
}

// hasEnded does not wait for sidecars, which may keep the pod running for ever.
func hasEnded(pod *corev1.Pod) bool {
	return stateOf(pod).Terminated != nil || pod.Status.Phase == corev1.PodFailed
}

// resultOf returns the exit status of a pod that has ended, and an error unless that is 0.
func resultOf(pod *corev1.Pod) (int, error) {
	end := stateOf(pod).Terminated
	switch {
	case end == nil:
		return 1, fmt.Errorf("pod %s failed before Spark ran: %s", pod.Name, sentence(pod.Status.Reason, pod.Status.Message, failedInit(pod)))
	case end.ExitCode == 0:
		return 0, nil
	}
	status := int(end.ExitCode)
	if status < 0 || status > 255 {
		status = 1 // A process could not pass it on.
	}
	return status, fmt.Errorf("pod %s exited with status %d: %s", pod.Name, end.ExitCode, sentence(end.Reason, pod.Status.Reason, pod.Status.Message))
}

func failedInit(pod *corev1.Pod) string {
	for _, status := range pod.Status.InitContainerStatuses {
		if end := status.State.Terminated; end != nil && end.ExitCode != 0 {
			return fmt.Sprintf("init container %q exited with status %d", status.Name, end.ExitCode)
		}
	}
	return ""
}

// delayOf says what keeps a pod from starting. It is empty while the pod is simply on its way.
func delayOf(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return sentence(c.Reason, c.Message)
		}
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := status.State.Waiting; waiting != nil && waiting.Message != "" {
			return sentence(waiting.Reason, waiting.Message)
		}
	}
	return ""
}

func sentence(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}
