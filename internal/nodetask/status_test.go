package nodetask

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
)

func TestAPodsStatusGivesItsTasksState(t *testing.T) {
	main := func(state string) string { return `containerStatuses: [{name: paddock-task, state: {` + state + `}}]` }
	failed := main(`terminated: {exitCode: 2, reason: Error, message: "too hot\n"}`)
	const waits = "the pod waits for its image, volumes or network"
	const target = `conditions: [{type: DisruptionTarget, status: "True", reason: PreemptionByScheduler, message: pre-empted}]`
	for _, c := range []struct {
		name, status    string
		state           paddock.TaskState
		reason, message string
	}{
		{"not yet seen by the kubelet", "", paddock.TaskRunning, "", waits},
		{"starting", main("waiting: {reason: ContainerCreating}"), paddock.TaskRunning, "", waits},
		{"running", main("running: {}"), paddock.TaskRunning, "", ""},
		{"done before the phase says so", "phase: Running, " + main("terminated: {exitCode: 0}"), paddock.TaskDone, "", ""},
		{"failed", "phase: Failed, " + failed, paddock.TaskFailed, "Error", "too hot"},
		{"failed, or perhaps being evicted", "phase: Running, " + failed, paddock.TaskRunning, "", ""},
		{"failed beside a sidecar", `phase: Running, containerStatuses: [{name: proxy, state: {running: {}}},
			{name: paddock-task, state: {terminated: {exitCode: 1, reason: Error}}}]`, paddock.TaskFailed, "Error", "exit code 1, and no output"},
		{"done beside a sidecar that failed", `phase: Failed, containerStatuses: [{name: proxy, state: {terminated: {exitCode: 1}}},
			{name: paddock-task, state: {terminated: {exitCode: 0}}}]`, paddock.TaskDone, "", ""},
		{"evicted by the kubelet", "phase: Failed, reason: Evicted, message: low on memory, " + failed, paddock.TaskAborted, "Evicted", "low on memory"},
		{"evicted, and polite about it", "phase: Failed, reason: Evicted, message: m, " + main("terminated: {exitCode: 0}"), paddock.TaskAborted, "Evicted", "m"},
		{"pre-empted", "phase: Failed, " + target + ", " + failed, paddock.TaskAborted, "PreemptionByScheduler", "pre-empted"},
		{"only marked for pre-emption", "phase: Running, " + target + ", " + main("running: {}"), paddock.TaskRunning, "", ""},
		{"rejected", "phase: Failed, reason: OutOfexample.com/gpu, message: none left", paddock.TaskAborted, "OutOfResource", "none left"},
		{"no such command", "phase: Failed, " + main("terminated: {exitCode: 128, reason: StartError, message: m}"), paddock.TaskAborted, "StartError", "m"},
		{"no such command, on CRI-O", main("waiting: {reason: CreateContainerError, message: no executable}"), paddock.TaskAborted, "CreateContainerError", "no executable"},
		{"rebooted", "phase: Failed, " + main("terminated: {exitCode: 255, reason: Unknown, message: m}"), paddock.TaskAborted, "Unknown", "m"},
		{"over its limit", "phase: Failed, " + main("terminated: {exitCode: 137, reason: OOMKilled}"),
			paddock.TaskAborted, "OOMKilled", "out of memory; raise the memory limit in resources"},
		{"a Secret is missing", main("waiting: {reason: CreateContainerConfigError, message: m}"), paddock.TaskRunning, "CreateContainerConfigError", "m"},
		{"between pulls", main(`waiting: {reason: ImagePullBackOff, message: 'Back-off pulling image "a:1": ErrImagePull: not found'}`),
			paddock.TaskRunning, "ErrImagePull", "not found"},
		{"its own first container failed", `phase: Failed, initContainerStatuses: [{name: paddock-init, state: {terminated: {exitCode: 1, reason: Error, message: m}}}]`,
			paddock.TaskFailed, "Error", "m"},
		{"an injected container failed", `phase: Failed, initContainerStatuses: [{name: mesh, state: {terminated: {exitCode: 1, reason: Error, message: m}}}]`,
			paddock.TaskAborted, "InitContainerFailed", `init container "mesh" ended with exit code 1: m`},
		{"an injected container waits", `initContainerStatuses: [{name: mesh, state: {waiting: {reason: ErrImagePull, message: m}}}]`, paddock.TaskRunning, "ErrImagePull", "m"},
		{"ended without its container", "phase: Succeeded", paddock.TaskAborted, "NoResult", "the pod ended before its containers had run"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := Kind{Judge: ByExit}.task(paddock.TaskKey{}, parse(t, "status: {"+c.status+"}"))
			assert.Equal(t, paddock.Task{State: c.state, Reason: c.reason, Message: c.message}, got)
		})
	}
}

func TestADeletedPodShowsWhoDeletedItAndWhen(t *testing.T) {
	const created = `creationTimestamp: "2030-01-01T00:00:00Z", `
	const byOthers = `metadata: {` + created + `deletionTimestamp: "2030-01-01T00:01:10Z", deletionGracePeriodSeconds: 10}`
	const removed = `metadata: {` + created + `deletionTimestamp: "2030-01-01T00:01:05Z", deletionGracePeriodSeconds: 5}`
	for _, c := range []struct {
		pod   string
		abort bool
		want  paddock.TaskState
	}{
		{byOthers, true, paddock.TaskAborted},
		{byOthers, false, paddock.TaskStopping},
		{removed, true, paddock.TaskStopping},
	} {
		got := Kind{Judge: ByExit, AbortOnDeletion: c.abort}.task(paddock.TaskKey{}, parse(t, c.pod))
		assert.Equal(t, c.want, got.State)
		assert.Equal(t, time.Minute, got.Since.Sub(got.Started))
	}
}
