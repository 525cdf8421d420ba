//go:build e2e

package tasks

import (
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/test/labtest"
)

// stubborn fails when it is told to stop, which must never count against the node.
const stubborn = "trap 'exit 1' TERM; sleep 86400 & wait"

func podRunning(script string) *check.Pod {
	return &check.Pod{Image: labtest.Busybox(), Command: []string{"sh", "-c", script}}
}

func (f *fixture) check(node, script string, edits ...func(*check.Pod)) run {
	f.Helper()
	pod := podRunning(script)
	for _, edit := range edits {
		edit(pod)
	}
	r := check.Request{TaskRequest: f.request(node, "", "Check/gpu"), Check: check.Definition{Name: "gpu", Spec: check.Spec{Pod: pod}}}
	return f.started(f.checker, r.Key, f.checker.Start(f.Context(), r))
}

func (r run) running() run {
	labtest.WaitPod(r, r.pod(), corev1.PodRunning)
	return r
}

func needs(name corev1.ResourceName, amount resource.Quantity) func(*check.Pod) {
	return func(p *check.Pod) {
		p.Resources = &corev1.ResourceRequirements{Limits: corev1.ResourceList{name: amount}}
	}
}

func TestACheckPassesOrFailsByItsExitCode(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	require.NoError(t, os.MkdirAll(labtest.VarLib(idle, "sensors", "hot"), 0o755))
	pass := f.check(idle, `[ -d /s/hot ] && ! touch /s/new && touch /w/new`, func(p *check.Pod) {
		p.HostMounts = []check.HostMount{{HostPath: "/var/lib/sensors", MountPath: "/s"}, {HostPath: "/var/lib/sensors", MountPath: "/w", Writable: true}}
	})
	fail, silent := f.check(claimed, `echo "$NODE_NAME is too hot"; exit 2`), f.check(idle, "exit 3")
	pass.ends(paddock.TaskDone)
	assert.Equal(t, "node-1 is too hot", fail.ends(paddock.TaskFailed).Message)
	assert.Equal(t, "exit code 3, and no output", silent.ends(paddock.TaskFailed).Message)
}

func TestACheckThatCannotStartIsInconclusive(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	noCommand := f.check(idle, "", func(p *check.Pod) { p.Command = []string{"/missing"} })
	noImage := f.check(idle, "", func(p *check.Pod) { p.Image = labtest.Registry() + "/UPPER" })
	assert.Equal(t, "StartError", noCommand.ends(paddock.TaskAborted).Reason)
	assert.Equal(t, "InvalidImageName", noImage.ends(paddock.TaskAborted).Reason)
}

func TestACheckOnANodeThatLostItsGPUIsInconclusive(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	labtest.Kubectl(t, "patch", "node", idle, "--subresource=status", "-p",
		`{"status": {"capacity": {"example.com/gpu": "0"}, "allocatable": {"example.com/gpu": "0"}}, "metadata": {"labels": {"gpu": "lost"}}}`)
	awaitAdmission(t, idle, func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"gpu": "lost"} })
	task := f.check(idle, "exit 1", needs("example.com/gpu", resource.MustParse("1"))).ends(paddock.TaskAborted)
	assert.Equal(t, "OutOfResource", task.Reason)
	assert.Contains(t, task.Message, "example.com/gpu")
}

func TestACheckThatIsDeletedOrEvictedIsInconclusiveUntilItIsRemoved(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	deleted, evicted := f.check(idle, "sleep 86400"), f.check(idle, "sleep 86400")
	require.NoError(t, labtest.Client(t).SubResource("eviction").Create(t.Context(), evicted.running().pod(), &policyv1.Eviction{}))
	require.NoError(t, labtest.Client(t).Delete(t.Context(), deleted.running().pod()))
	assert.Equal(t, "EvictionByEvictionAPI", evicted.ends(paddock.TaskAborted).Reason)
	assert.Equal(t, "Deleted", deleted.ends(paddock.TaskAborted).Reason)

	require.NoError(t, f.checker.Remove(t.Context(), deleted.key))
	assert.Equal(t, paddock.TaskStopping, deleted.now().State)
	restarted := f.restarted()
	assert.Contains(t, []paddock.TaskState{paddock.TaskStopping, ""}, run{restarted, restarted.checker, deleted.key}.now().State)
}

// neverFails watches every state of a check, and waits until it has ended or is gone.
func (r run) neverFails(disturb func()) {
	r.Helper()
	var failed atomic.Bool
	r.checker.Notify(func(paddock.Event) {
		tasks, _ := r.checker.Observe(r.Context(), r.owner)
		if len(tasks) > 0 && tasks[0].State == paddock.TaskFailed {
			failed.Store(true)
		}
	})
	disturb()
	r.await("has ended", func(t paddock.Task) bool { return t.State != paddock.TaskRunning })
	r.remove()
	assert.False(r, failed.Load())
}

func TestAPreemptedCheckNeverFails(t *testing.T) {
	f := setUp(t)
	memory := labtest.Node(t, spare).Status.Allocatable.Memory()
	most := *resource.NewQuantity(memory.Value()/4*3, resource.BinarySI)
	labtest.Apply(t, `{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}`)
	urgent := labtest.NewPod(tenant, "urgent", "true")
	urgent.Spec.PriorityClassName, urgent.Spec.NodeSelector = "urgent", map[string]string{corev1.LabelHostname: spare}
	urgent.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: most}
	f.check(spare, stubborn, needs(corev1.ResourceMemory, most)).running().neverFails(func() { labtest.Create(t, urgent) })
}

func TestHelperPodsRunOnATaintedNodeAndDoNotStopItsDrain(t *testing.T) {
	f := setUp(t)
	label(t, spare, f.owner.Label())
	labtest.Kubectl(t, "taint", "node", spare, "example.com/gpu=yes:NoExecute", "example.com/team=ml:NoSchedule")
	t.Cleanup(func() {
		labtest.Kubectl(t, "taint", "node", spare, "example.com/gpu-", "example.com/team-")
		labtest.Kubectl(t, "uncordon", spare)
	})
	pull, running := f.pull(f.pullRequest(spare, labtest.Busybox())), f.check(spare, stubborn)
	f.dirs(spare, f.dir("models", 1000)).ends(paddock.TaskDone)
	f.warm(spare, script(1000, "true")).ends(paddock.TaskDone)
	pull.ends(paddock.TaskDone)
	running.running().neverFails(func() { labtest.Kubectl(t, "drain", spare, "--pod-selector=paddock.dev/task") })
}

func TestACheckThatARebootCutsShortNeverFails(t *testing.T) {
	setUp(t).check(spare, stubborn).running().neverFails(func() { labtest.Reboot(t, spare) })
}

func TestStepsEndDespiteASidecar(t *testing.T) {
	t.Parallel()
	f := setUpWith(t, func(pod *corev1.Pod) {
		sidecar := labtest.NewPod("", "", labtest.Forever).Spec.Containers[0]
		pod.Spec.Containers = append([]corev1.Container{sidecar}, pod.Spec.Containers...)
	})
	pull, fail := f.pull(f.pullRequest(claimed, labtest.Busybox())), f.check(idle, "exit 1")
	f.dirs(claimed, f.dir("models", 1000)).ends(paddock.TaskDone)
	f.warm(claimed, script(1000, "true")).ends(paddock.TaskDone)
	pull.ends(paddock.TaskDone)
	fail.ends(paddock.TaskFailed)
	pull.running().remove()
}

func TestAConditionTouchesNoOtherAndNoSuccessorOfItsNode(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	const name = "sim-reported"
	const manifest = `{apiVersion: v1, kind: Node, metadata: {name: ` + name + `, labels: {lab/simulated: "true"}}}`
	labtest.Apply(t, manifest)
	labtest.WaitNodeReady(t, name, true)
	var events atomic.Int32
	f.reporter.Notify(func(e paddock.Event) {
		assert.Equal(t, paddock.Event{Pool: true}, e)
		events.Add(1)
	})
	observed := func() []check.Condition {
		all, err := f.reporter.Observe(t.Context())
		require.NoError(t, err)
		return all
	}
	shown := func() string {
		return labtest.Kubectl(t, "get", "node", name, "-o", `jsonpath={range .status.conditions[*]}{.type}={.status}({.message}) {end}`)
	}
	gpu := check.Condition{Node: refOf(t, name), Check: "gpu", Message: "first"}
	disk := check.Condition{Node: gpu.Node, Check: "disk", Message: `"full" $patch`}
	require.NoError(t, f.reporter.Set(t.Context(), gpu))
	require.NoError(t, f.reporter.Set(t.Context(), disk))
	gpu.Message = "second"
	require.NoError(t, f.reporter.Set(t.Context(), gpu))
	assert.ElementsMatch(t, []check.Condition{gpu, disk}, observed())

	for range 2 {
		require.NoError(t, f.reporter.Remove(t.Context(), disk))
	}
	assert.Equal(t, []check.Condition{gpu}, observed())
	assert.ElementsMatch(t, []string{"Ready=True()", "paddock.dev/gpu=False(second)"}, strings.Fields(shown()))
	labtest.Eventually(t, "each change was announced once", func() error { return unless(events.Load() == 4, events.Load()) })

	labtest.Kubectl(t, "delete", "node", name)
	assert.ErrorIs(t, f.reporter.Set(t.Context(), gpu), paddock.ErrGone)
	labtest.Apply(t, manifest)
	labtest.WaitNodeReady(t, name, true)
	assert.ErrorIs(t, f.reporter.Set(t.Context(), gpu), paddock.ErrGone)
	assert.Equal(t, "Ready=True()", shown())

	successor := check.Condition{Node: refOf(t, name), Check: "gpu", Message: "third"}
	require.NoError(t, f.reporter.Set(t.Context(), successor))
	require.NoError(t, f.reporter.Remove(t.Context(), gpu))
	assert.Equal(t, []check.Condition{successor}, observed())
}
