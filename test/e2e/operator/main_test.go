//go:build e2e

package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Nodes: 3, NodeGrace: 20 * time.Second, Build: []string{labtest.OperatorPackage, "./examples/paddockctl"}})
}

const (
	// tenant enforces Pod Security "restricted".
	tenant = "tenant"
	// outsider is no cluster's namespace.
	outsider = "outsider"
	// taskLabel is on every helper pod.
	taskLabel = "paddock.dev/task"
	// quiet is how long a test watches for something that must not happen.
	quiet = 2 * time.Second
)

// start runs the operator over the whole pool. When the test ends it deletes
// all clusters, and requires that nothing of them is left.
func start(t *testing.T, flags ...string) *labtest.Process {
	t.Helper()
	labtest.AddToPool(t)
	labtest.RestrictedNamespace(t, tenant)
	labtest.Namespace(t, outsider)
	before, audit := poolMarks(t), labtest.StartAudit(t, labtest.OperatorUser)
	operator := labtest.StartOperator(t, flags...)
	t.Cleanup(func() {
		if t.Failed() {
			labtest.Dump(t)
		}
		if operator.Exited() {
			defer labtest.StartOperator(t, flags...).Kill()
		}
		for _, name := range clusterNames(t) {
			labtest.DeleteCluster(t, name)
		}
		labtest.Eventually(t, "nothing is left", func() error { return leftovers(t, before) })
		for _, r := range audit.Requests(t) {
			// One test's quota refuses pods.
			require.False(t, r.Denied && r.Resource != "pods", "the operator lacks the right to %v", r)
		}
	})
	return operator
}

func clusterNames(t *testing.T) (names []string) {
	for _, item := range append(listResources(t, "VirtualCluster"), listResources(t, "TenantCluster")...) {
		names = append(names, path.Join(item.GetNamespace(), item.GetName()))
	}
	return names
}

func listResources(t *testing.T, kind string) []unstructured.Unstructured {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(labtest.Resource(kind+"List", "").GroupVersionKind())
	require.NoError(t, labtest.Client(t).List(context.Background(), list))
	return list.Items
}

// marks are the parts of a Node that Paddock may write.
type marks struct {
	Labels, Annotations map[string]string
	Taints              []corev1.Taint
	Unschedulable       bool
}

func poolMarks(t *testing.T) map[string]marks {
	all := map[string]marks{}
	for _, node := range labtest.Nodes(t) {
		delete(node.Annotations, "node.alpha.kubernetes.io/ttl") // Kubernetes adds it when it likes
		all[node.Name] = marks{node.Labels, node.Annotations, node.Spec.Taints, node.Spec.Unschedulable}
	}
	return all
}

func marksDiffer(t *testing.T, want map[string]marks) error {
	if diff := cmp.Diff(want, poolMarks(t), cmpopts.EquateEmpty()); diff != "" {
		return fmt.Errorf("the nodes differ (-want +got):\n%s", diff)
	}
	return nil
}

// leftovers names what is left of clusters that are gone.
func leftovers(t *testing.T, before map[string]marks) error {
	errs := []error{marksDiffer(t, before)}
	dirs, err := filepath.Glob(labtest.VarLib("node-*", "paddock", "*"))
	require.NoError(t, err)
	for _, dir := range dirs {
		errs = append(errs, fmt.Errorf("directory %s", dir))
	}
	for _, ticket := range listResources(t, "Ticket") {
		errs = append(errs, fmt.Errorf("Ticket %s", ticket.GetName()))
	}
	for kind, namespace := range map[string]string{"Pod": "", "PersistentVolume": "", "PersistentVolumeClaim": "", "ServiceAccount": tenant} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind + "List"))
		require.NoError(t, labtest.Client(t).List(context.Background(), list, client.InNamespace(namespace)))
		for _, item := range list.Items {
			if item.GetName() != "default" {
				errs = append(errs, fmt.Errorf("%s %s/%s", kind, item.GetNamespace(), item.GetName()))
			}
		}
	}
	return errors.Join(errs...)
}

func helperPods(t *testing.T) []corev1.Pod {
	var list corev1.PodList
	require.NoError(t, labtest.Client(t).List(t.Context(), &list, client.HasLabels{taskLabel}))
	return list.Items
}

// settle waits until a cluster is Ready and has cleared its helper pods away, but for the pulls, which hold their images.
func settle(t *testing.T, name string) lifecycle.Status {
	t.Helper()
	labtest.WaitPhase(t, name, lifecycle.PhaseReady)
	labtest.Eventually(t, "the helper pods are gone", func() error {
		return same(0, len(slices.DeleteFunc(helperPods(t), func(pod corev1.Pod) bool { return pod.Labels[taskLabel] == "pull" })))
	})
	return labtest.WaitPhase(t, name, lifecycle.PhaseReady)
}

func record(t *testing.T, node string) allocator.Record {
	t.Helper()
	text, found := labtest.Node(t, node).Annotations[paddock.ClaimAnnotation]
	if !found {
		return allocator.Record{}
	}
	r, err := allocator.Decode(text)
	require.NoError(t, err)
	return r
}

func waitState(t *testing.T, node string, want allocator.State) {
	t.Helper()
	labtest.Eventually(t, node+" is "+want.String(), func() error { return same(want, record(t, node).State) })
}

// fence reads a node's taints. Cluster is empty unless its label agrees with them.
func fence(t *testing.T, name string) (f paddock.Fence) {
	node := labtest.Node(t, name)
	for _, taint := range node.Spec.Taints {
		switch {
		case taint.Key == paddock.ClusterKey && taint.Value == node.Labels[paddock.ClusterKey]:
			f.Cluster = taint.Value
		case taint.Key == paddock.ClosedTaint:
			f.Closed = paddock.Closed(taint.Value)
		}
	}
	return f
}

func same[T comparable](want, got T) error {
	if want != got {
		return fmt.Errorf("got %+v, want %+v", got, want)
	}
	return nil
}

// warmup returns a warm-up named "data", which adds a line to the file "runs" and goes on with a script.
func warmup(script string) string {
	return fmt.Sprintf(`{"name": "data", "image": %q, "mountPath": "/cache", "runAsUser": 1000, "command": ["sh", "-ec", %q]}`,
		labtest.Busybox(), "id -u >>/cache/runs; "+script)
}

// cached returns a file of the only cache named "data" on a node, or "".
func cached(t *testing.T, node, file string) string {
	dir := labtest.Cache(t, node, "data")
	if dir == "" {
		return ""
	}
	text, _ := os.ReadFile(filepath.Join(dir, file)) // a wipe may have been faster
	return string(text)
}

// runs returns how often a [warmup] has started on a node since its last wipe.
func runs(t *testing.T, node string) int { return strings.Count(cached(t, node, "runs"), "\n") }

// podOn returns a pod that the scheduler may put only on one node.
func podOn(node, namespace, name, script string) *corev1.Pod {
	pod := labtest.NewPod(namespace, name, script)
	pod.Labels = map[string]string{"job": name}
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	return pod
}

// runJob starts a tenant's pod that runs until it is deleted.
func runJob(t *testing.T, s lifecycle.Status, node, name string) *corev1.Pod {
	t.Helper()
	pod := podOn(node, s.Namespace, name, labtest.Forever)
	s.Placement.Apply(&pod.Spec)
	labtest.Create(t, pod)
	labtest.WaitPod(t, pod, corev1.PodRunning)
	return pod
}

func requireUntouched(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	labtest.Consistently(t, quiet, pod.Name+" runs", func() error {
		var now corev1.Pod
		if err := labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(pod), &now); err != nil {
			return err
		}
		return errors.Join(same(pod.UID, now.UID), same(corev1.PodRunning, now.Status.Phase), same(nil, now.DeletionTimestamp))
	})
}

// requireEnded requires that a pod was deleted and has already stopped. The
// kubelet reports its last phase a moment before it removes the object.
func requireEnded(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	err := labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(pod), pod)
	require.NoError(t, client.IgnoreNotFound(err))
	if err == nil {
		require.NotNil(t, pod.DeletionTimestamp)
		require.Contains(t, []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed}, pod.Status.Phase)
	}
}

func requireUnschedulable(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	labtest.Create(t, pod)
	labtest.Eventually(t, "the scheduler has seen "+pod.Name, func() error {
		require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		return same(true, len(pod.Status.Conditions) > 0)
	})
	require.Empty(t, pod.Spec.NodeName)
	require.Contains(t, pod.Status.Conditions[0].Message, "untolerated taint")
	remove(t, pod)
}

// remove deletes an object and waits until it is gone.
func remove(t *testing.T, obj client.Object) {
	t.Helper()
	require.NoError(t, labtest.Client(t).Delete(t.Context(), obj))
	labtest.WaitGone(t, obj)
}

// beginDeletion deletes a cluster without waiting for it.
func beginDeletion(t *testing.T, name string) client.Object {
	t.Helper()
	obj := labtest.Cluster(name)
	require.NoError(t, labtest.Client(t).Delete(t.Context(), obj))
	return obj
}
