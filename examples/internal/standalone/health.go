package standalone

import (
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/internal/text"
)

// health says how objects that need no write are doing. A worker that runs is
// of no use until it has registered, which only the master can tell.
func (o observed) health(want desired) step {
	starting := func(format string, args ...any) step {
		return step{reason: reasonStarting, message: fmt.Sprintf(format, args...)}
	}
	for _, set := range o.sets {
		if set.Status.ObservedGeneration != set.Generation {
			return starting("StatefulSet %s has yet to follow its edit", set.Name)
		}
	}
	for i := range o.pods {
		if trouble := troubleOf(&o.pods[i]); trouble != "" {
			return starting("pod %s %s", o.pods[i].Name, trouble)
		}
	}
	pod := o.runningMaster()
	if pod == nil || len(o.pods) != 1+want.workers {
		return starting("%d pods exist in place of %d; if that lasts, see the events of the StatefulSets", len(o.pods), 1+want.workers)
	}
	a, err := o.ask(pod)
	if err != nil {
		return step{reason: reasonMaster, message: fmt.Sprintf("pod %s does not answer: %v", pod.Name, err)}
	}
	for i, pod := range o.pods {
		if pod.Labels[roleLabel] == worker && !a.knows(&o.pods[i]) {
			return starting("pod %s has not registered with the master", pod.Name)
		}
	}
	return step{reason: reasonRunning, message: fmt.Sprintf("%s has the current conf; workers: %d", want.url, want.workers)}
}

// troubleOf is empty for a pod that is ready.
func troubleOf(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue {
			return ""
		}
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return "has no node: " + c.Message
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		for _, state := range []corev1.ContainerState{c.State, c.LastTerminationState} {
			if ended := state.Terminated; ended != nil {
				return fmt.Sprintf("ended with code %d: %s", ended.ExitCode, causeIn(ended.Message))
			}
		}
		if waiting := c.State.Waiting; waiting != nil && waiting.Message != "" {
			return "waits: " + waiting.Message
		}
	}
	return "is not ready"
}

// causeIn picks from the end of a Java log the last exception, without its stack.
func causeIn(log string) string {
	if lines := exceptionLine.FindAllString(log, -1); len(lines) > 0 {
		return lines[len(lines)-1]
	}
	return text.Tail(log, 300)
}

var exceptionLine = regexp.MustCompile(`(?m)^\S.*(Exception|Error)\b.*$`)
