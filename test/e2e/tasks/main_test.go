//go:build e2e

// Package tasks tests the adapters that run pods, on real kubelets and without the engine.
package tasks

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check/kubecheck"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/prepull/kubepull"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/warmup/kubewarm"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for kubelets, so more of them than cores can run at once.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	labtest.Main(m, labtest.Options{Nodes: 3, Simulated: 1})
}

const (
	// claimed belongs to every owner named "etl", and idle to none. Tests share them.
	claimed, idle = "node-1", "node-2"
	// spare is for tests that change a node, which do not run in parallel.
	spare     = "node-3"
	simulated = "sim-00001"
	tenant    = "tenant"
)

// fixture is a new owner, and adapters with a cache of their own.
type fixture struct {
	*testing.T
	owner    paddock.Owner
	images   *kubepull.Warmer
	caches   *kubewarm.Warmer
	volumes  *kubewarm.Volumes
	checker  *kubecheck.Checker
	reporter *kubecheck.Reporter
}

func setUp(t *testing.T) *fixture { return setUpWith(t, nil) }

func setUpWith(t *testing.T, mutate func(*corev1.Pod)) *fixture {
	t.Helper()
	labtest.Namespace(t, kube.DefaultNamespace)
	labtest.RestrictedNamespace(t, tenant)
	f := &fixture{T: t, owner: paddock.Owner{Manager: "tests", Name: "etl", UID: uuid.NewUUID()}}
	label(t, claimed, f.owner.Label())

	c, err := kube.New(labtest.Config(t), kube.Options{})
	require.NoError(t, err)
	warm := kubewarm.Options{HelperImage: labtest.Busybox(), MutatePod: mutate}
	var errs [5]error
	f.images, errs[0] = kubepull.New(c, kubepull.Options{MutatePod: mutate})
	f.caches, errs[1] = kubewarm.New(c, warm)
	f.volumes, errs[2] = kubewarm.NewVolumes(c, warm)
	f.checker, errs[3] = kubecheck.New(c, kubecheck.Options{MutatePod: mutate})
	f.reporter, errs[4] = kubecheck.NewReporter(c)
	require.NoError(t, errors.Join(errs[:]...))

	stopped := make(chan error)
	go func() { stopped <- c.Start(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	require.NoError(t, c.WaitForSync(t.Context()))
	return f
}

// label gives a node to the owners with this label value, or to none, and waits
// until its kubelet knows.
func label(t *testing.T, node, value string) {
	t.Helper()
	if labtest.Node(t, node).Labels[paddock.ClusterKey] == value {
		return
	}
	owner, mark := "null", rand.String(8)
	if value != "" {
		owner = fmt.Sprintf("%q", value)
	}
	labtest.PatchNode(t, node, fmt.Sprintf(`{"metadata": {"labels": {%q: %s, "example.com/mark": %q}}}`, paddock.ClusterKey, owner, mark))
	awaitAdmission(t, node, func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"example.com/mark": mark} })
}

// awaitAdmission waits until a node's kubelet accepts such a pod.
func awaitAdmission(t *testing.T, node string, shape func(*corev1.Pod)) {
	t.Helper()
	labtest.Eventually(t, node+" admits a probe", func() error {
		probe := placeholder(node)
		shape(probe)
		require.NoError(t, labtest.Client(t).Create(t.Context(), probe))
		admitted := isAdmitted(t, probe)
		require.NoError(t, labtest.Client(t).Delete(t.Context(), probe, client.GracePeriodSeconds(0)))
		if !admitted {
			return errors.New(probe.Status.Message)
		}
		return nil
	})
}

// placeholder takes a place on a node, and costs little because it never gets its volume.
func placeholder(node string) *corev1.Pod {
	pod := labtest.NewPod("default", "placeholder-"+rand.String(8), "true")
	pod.Spec.NodeName, pod.Spec.AutomountServiceAccountToken = node, new(bool)
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "none", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "none"}}}}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "none", MountPath: "/none"}}
	return pod
}

func isAdmitted(t *testing.T, pod *corev1.Pod) bool {
	t.Helper()
	labtest.Eventually(t, "the kubelet has seen "+pod.Name, func() error {
		require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		return unless(pod.Status.StartTime != nil, pod.Status)
	})
	return pod.Status.Phase != corev1.PodFailed
}

func unless(ok bool, seen any) error {
	if ok {
		return nil
	}
	return fmt.Errorf("saw %+v", seen)
}

func refOf(t *testing.T, node string) paddock.NodeRef {
	return paddock.NodeRef{ID: node, Name: node, UID: labtest.Node(t, node).UID}
}

// request has a key that no other has.
func (f *fixture) request(node, namespace, step string) paddock.TaskRequest {
	return paddock.TaskRequest{Owner: f.owner, Node: refOf(f.T, node), Key: paddock.TaskKey{
		Owner: f.owner.UID, Node: node, Namespace: namespace, Step: step, Fingerprint: rand.String(16), Attempt: 1,
	}}
}

type backend interface {
	Observe(context.Context, paddock.Owner) ([]paddock.Task, error)
	Remove(context.Context, paddock.TaskKey) error
}

// run is a task that was started.
type run struct {
	*fixture
	backend backend
	key     paddock.TaskKey
}

func (f *fixture) started(b backend, key paddock.TaskKey, err error) run {
	f.Helper()
	require.NoError(f, err)
	return run{f, b, key}
}

// now returns the zero task if it is not listed.
func (r run) now() paddock.Task {
	r.Helper()
	tasks, err := r.backend.Observe(r.Context(), r.owner)
	require.NoError(r, err)
	for _, task := range tasks {
		if task.Key == r.key {
			return task
		}
	}
	return paddock.Task{}
}

func (r run) await(what string, ok func(paddock.Task) bool) (task paddock.Task) {
	r.Helper()
	labtest.Eventually(r, r.key.Step+" "+what, func() error {
		task = r.now()
		return unless(ok(task), task)
	})
	return task
}

// ends waits for the task's first state after running, which must be want.
func (r run) ends(want paddock.TaskState) paddock.Task {
	r.Helper()
	task := r.await("has ended", func(t paddock.Task) bool { return t.State != paddock.TaskRunning })
	require.Equal(r, want, task.State, "%s: %s", task.Reason, task.Message)
	return task
}

func (r run) remove() {
	r.Helper()
	require.NoError(r, r.backend.Remove(r.Context(), r.key))
	r.await("is gone", func(t paddock.Task) bool { return t.State == "" })
}

func (r run) pod() *corev1.Pod {
	pod := &corev1.Pod{}
	pod.Namespace, pod.Name = r.key.Namespace, r.now().ID
	if pod.Namespace == "" {
		pod.Namespace = kube.DefaultNamespace
	}
	return pod
}

func refusal(t *testing.T, err error) *paddock.RefusedError {
	t.Helper()
	var refused *paddock.RefusedError
	require.ErrorAs(t, err, &refused)
	return refused
}
