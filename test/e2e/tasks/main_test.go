//go:build e2e

// Package tasks tests the adapters that run pods, on real kubelets and without the engine.
package tasks

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"path"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check/kubecheck"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/prepull/kubepull"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/warmup/kubewarm"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for kubelets, so more of them than cores can run at once.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	labtest.Main(m, labtest.Options{Nodes: 5, Simulated: 1, SmallDiskMiB: 256, Build: []string{labtest.AgentPackage}})
}

const (
	// claimed belongs to every owner named "etl", and idle to none. Tests share them.
	claimed, idle = "node-1", "node-2"
	// spare is for tests that change a node, which do not run in parallel.
	spare = "node-3"
	// fragile is relabelled, stopped and rebooted, and small has a small disk. Each is one test's alone.
	fragile   = "node-4"
	small     = "node-5"
	simulated = "sim-00001"
	tenant    = "tenant"
)

// fixture is a new owner, and adapters with a cache of their own and the operator's rights.
type fixture struct {
	*testing.T
	site
	owner paddock.Owner
	// account is the workspace's, once the test has made one.
	account string
	// path is that of the cache "models"'s volume.
	path      string
	requests  *requestLog
	images    *kubepull.Warmer
	caches    *kubewarm.Warmer
	volumes   *kubewarm.Volumes
	checker   *kubecheck.Checker
	repairer  *kubecheck.Repairer
	reporter  *kubecheck.Reporter
	workspace *kubeisolation.Workspace
}

// site says where a fixture's pods run.
type site struct {
	// own is Paddock's namespace, and tenant the owner's.
	own, tenant string
	mutate      func(*corev1.Pod)
	// root is the cache root under /var/lib. Each fixture has its own, because a task sweeps away all that it does not know.
	root string
}

func setUp(t *testing.T) *fixture { return setUpWith(t, nil) }

func setUpWith(t *testing.T, mutate func(*corev1.Pod)) *fixture {
	t.Helper()
	labtest.RestrictedNamespace(t, tenant)
	return setUpAt(t, site{own: kube.DefaultNamespace, tenant: tenant, mutate: mutate})
}

// newSite makes namespaces whose policies no other test meets.
func newSite(t *testing.T) site {
	t.Helper()
	s := site{own: "own-" + rand.String(8), tenant: "tenant-" + rand.String(8)}
	labtest.Namespace(t, s.own)
	// The lab's guard knows only the default as Paddock's own namespace.
	labtest.Kubectl(t, "label", "namespace", s.own, paddock.ExemptLabel+"=true")
	labtest.RestrictedNamespace(t, s.tenant)
	labtest.Kubectl(t, "-n", s.own, "create", "role", "sites", "--resource=configmaps", "--verb=list,watch")
	labtest.Kubectl(t, "-n", s.own, "create", "rolebinding", "sites", "--role=sites", "--user="+labtest.OperatorUser)
	return s
}

func setUpAt(t *testing.T, s site) *fixture {
	t.Helper()
	s.root = cmp.Or(s.root, "caches-"+rand.String(8))
	f := &fixture{T: t, site: s, owner: paddock.Owner{Manager: "tests", Name: "etl", UID: uuid.NewUUID()}, requests: &requestLog{}}
	label(t, claimed, f.owner.Label())
	connect(t, s.own, f.requests, func(c *kube.Client) error {
		warm := kubewarm.Options{CacheRoot: "/var/lib/" + s.root, HelperImage: labtest.Busybox(), MutatePod: s.mutate}
		var errs [7]error
		f.images, errs[0] = kubepull.New(c, kubepull.Options{MutatePod: s.mutate})
		f.caches, errs[1] = kubewarm.New(c, warm)
		f.volumes, errs[2] = kubewarm.NewVolumes(c, warm)
		f.checker, errs[3] = kubecheck.New(c, kubecheck.Options{MutatePod: s.mutate})
		f.reporter, errs[4] = kubecheck.NewReporter(c)
		f.workspace, errs[5] = kubeisolation.NewWorkspace(c)
		f.repairer, errs[6] = kubecheck.NewRepairer(c, kubecheck.Options{HelperImage: labtest.Busybox(), MutatePod: s.mutate})
		return errors.Join(errs[:]...)
	})
	return f
}

// restarted returns the same owner's adapters as a new process would have them.
func (f *fixture) restarted() *fixture {
	next := setUpAt(f.T, f.site)
	next.owner, next.account = f.owner, f.account
	return next
}

// connect runs a client with the operator's rights until the test ends. build adds its adapters.
func connect(t *testing.T, own string, log *requestLog, build func(*kube.Client) error) {
	t.Helper()
	config := labtest.InstallOperator(t)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return logged{log, next} })
	c, err := kube.New(config, kube.Options{Namespace: own})
	require.NoError(t, err)
	require.NoError(t, build(c))

	stopped := make(chan error)
	go func() { stopped <- c.Start(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	require.NoError(t, c.WaitForSync(t.Context()))
	log.take()
}

// requestLog has a line such as "POST pods" for each request other than a watch.
type requestLog struct {
	mu    sync.Mutex
	lines []string
}

// take returns the lines since its last call.
func (l *requestLog) take() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.lines
	l.lines = nil
	return taken
}

type logged struct {
	log  *requestLog
	next http.RoundTripper
}

func (l logged) RoundTrip(r *http.Request) (*http.Response, error) {
	if !r.URL.Query().Has("watch") {
		l.log.mu.Lock()
		l.log.lines = append(l.log.lines, r.Method+" "+path.Base(r.URL.Path))
		l.log.mu.Unlock()
	}
	return l.next.RoundTrip(r)
}

// ensureWorkspace does what the engine would, and makes the fixture's pods use the account.
func (f *fixture) ensureWorkspace(pullSecrets ...string) {
	f.Helper()
	want := isolation.Tenancy{Owner: f.owner, Namespace: f.tenant, PullSecrets: pullSecrets}
	require.NoError(f, f.workspace.Ensure(f.Context(), want))
	state, err := f.workspace.Observe(f.Context(), want)
	require.NoError(f, err)
	f.account = state.ServiceAccount
}

// labelling makes parallel tests take turns, since each would replace the mark that another waits for.
var labelling = keymutex.NewHashed(64)

// label gives a node to the owners with this label value, or to none, and waits
// until its kubelet knows.
func label(t *testing.T, node, value string) {
	t.Helper()
	labelling.LockKey(node)
	defer func() { assert.NoError(t, labelling.UnlockKey(node)) }()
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
	return paddock.TaskRequest{Owner: f.owner, Node: refOf(f.T, node), ServiceAccount: f.account, Key: paddock.TaskKey{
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
		pod.Namespace = r.own
	}
	return pod
}

// stored reads the task's pod from the server.
func (r run) stored() *corev1.Pod {
	r.Helper()
	pod := r.pod()
	require.NoError(r, labtest.Client(r).Get(r.Context(), client.ObjectKeyFromObject(pod), pod))
	return pod
}

func refusal(t *testing.T, err error) *paddock.RefusedError {
	t.Helper()
	var refused *paddock.RefusedError
	require.ErrorAs(t, err, &refused)
	return refused
}
