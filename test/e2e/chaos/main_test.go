//go:build e2e

// Package chaos_test runs the example operator while it is killed, doubled, cut
// off and raced, and checks throughout that no node changes hands unreleased.
package chaos_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

const simulatedNodes = 50

var seed = flag.Uint64("seed", 1, "seeds the choice of kills and of cluster sizes")

var realNodes = []string{"node-1", "node-2"}

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Nodes: len(realNodes), Simulated: simulatedNodes, Build: []string{labtest.OperatorPackage, "./examples/paddockctl"}})
}

func sim(i int) string { return fmt.Sprintf("sim-%05d", i) }

// simulated is the nodes field of a spec for count simulated nodes.
func simulated(count int) string {
	return fmt.Sprintf(`nodes: {count: %d, selector: {matchLabels: {lab/simulated: "true"}}}`, count)
}

// steps are the fields of a spec with a pull and a warm-up, which leaves the file "warm" in its cache.
func steps() string {
	return fmt.Sprintf(`prePull: {images: [%[1]q]}, warmups: [{name: data, image: %[1]q, command: [touch, /cache/warm], mountPath: /cache, runAsUser: 1000}]`,
		labtest.Busybox())
}

// marks is what Paddock may change on a Node.
type marks struct {
	Labels, Annotations map[string]string
	Taints              []corev1.Taint
}

// pool is the lab's nodes for the length of one test.
type pool struct {
	*ledger
	before map[string]marks
}

var poolOnce sync.Once

// newPool watches the nodes until the test ends.
func newPool(t *testing.T) *pool {
	t.Helper()
	labtest.InstallOperator(t)
	poolOnce.Do(func() { labtest.AddToPool(t) })
	p := &pool{ledger: startLedger(t), before: nodeMarks(t)}
	require.NoError(t, leftovers(t), "an earlier test has spoilt the lab")
	t.Cleanup(func() {
		claims, faults := p.close(t)
		t.Logf("the watch saw %d claims", claims)
		require.Empty(t, faults)
		require.Positive(t, claims)
	})
	return p
}

func nodeMarks(t *testing.T) map[string]marks {
	t.Helper()
	all := map[string]marks{}
	for _, node := range labtest.Nodes(t) {
		// The epoch of a fence that is kept apart from its record stays for good.
		delete(node.Annotations, "paddock.dev/epoch")
		all[node.Name] = marks{node.Labels, node.Annotations, node.Spec.Taints}
	}
	return all
}

// requireClean waits until all is as it was before the test.
func (p *pool) requireClean(t *testing.T) {
	t.Helper()
	labtest.Eventually(t, "nothing is left", func() error {
		if diff := cmp.Diff(p.before, nodeMarks(t), cmpopts.EquateEmpty()); diff != "" {
			return errors.New(diff)
		}
		return leftovers(t)
	})
}

func leftovers(t *testing.T) error {
	t.Helper()
	var found []string
	for kind, label := range map[string]client.HasLabels{
		"Pod": {"paddock.dev/task"}, "PersistentVolume": nil, "PersistentVolumeClaim": nil,
		"ServiceAccount": {"paddock.dev/workspace"}, "Namespace": {"paddock.dev/workspace"}, "ConfigMap": {"paddock.dev/guard"},
	} {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": kind + "List"}}
		require.NoError(t, labtest.Client(t).List(context.Background(), list, label))
		for _, item := range list.Items {
			found = append(found, kind+" "+item.GetName())
		}
	}
	for _, node := range realNodes {
		for _, owner := range caches(t, node) {
			found = append(found, "the cache "+owner+" on "+node)
		}
	}
	if len(found) > 0 {
		return errors.New("left over: " + strings.Join(found, ", "))
	}
	return nil
}

// caches returns the UIDs of the namespaces that have a directory on a real node.
func caches(t *testing.T, node string) []string {
	t.Helper()
	entries, err := os.ReadDir(labtest.VarLib(node, "paddock"))
	if !errors.Is(err, os.ErrNotExist) {
		require.NoError(t, err)
	}
	var owners []string
	for _, entry := range entries {
		owners = append(owners, entry.Name())
	}
	return owners
}

func record(t *testing.T, node string) allocator.Record {
	t.Helper()
	r, err := allocator.Decode(labtest.Node(t, node).Annotations[paddock.ClaimAnnotation])
	require.NoError(t, err)
	return r
}

// inState returns a check that a node's record has a state.
func inState(t *testing.T, node string, want allocator.State) func() error {
	return func() error {
		if r := record(t, node); r.State != want {
			return fmt.Errorf("the record of %s is %+v", node, r)
		}
		return nil
	}
}

// holdings returns the nodes of each cluster, by their records.
func holdings(t *testing.T) map[string][]string {
	t.Helper()
	held := map[string][]string{}
	for _, node := range labtest.Nodes(t) {
		r, err := allocator.Decode(node.Annotations[paddock.ClaimAnnotation])
		require.NoError(t, err)
		if r.Owner.UID != "" {
			held[r.Owner.Name] = append(held[r.Owner.Name], node.Name)
		}
	}
	return held
}

// statuses returns each cluster's status, which is zero unless it is about the latest spec.
func statuses(t *testing.T) map[string]lifecycle.Status {
	t.Helper()
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(labtest.Resource("VirtualClusterList", "").GroupVersionKind())
	require.NoError(t, labtest.Client(t).List(t.Context(), list))
	all := map[string]lifecycle.Status{}
	for _, item := range list.Items {
		var status lifecycle.Status
		if fields, ok := item.Object["status"].(map[string]any); ok {
			require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status))
		}
		if status.ObservedGeneration != item.GetGeneration() {
			status = lifecycle.Status{}
		}
		all[item.GetName()] = status
	}
	return all
}

// startDeleting deletes a cluster without waiting for it to go.
func startDeleting(t *testing.T, name string) {
	t.Helper()
	require.NoError(t, labtest.Client(t).Delete(t.Context(), labtest.Resource("VirtualCluster", name)))
}

// newJob returns a pod for the named node that runs, on a simulated one too, until it is deleted.
func newJob(namespace, node string) *corev1.Pod {
	pod := labtest.NewPod(namespace, "job", labtest.Forever)
	pod.Spec.NodeName, pod.Spec.RestartPolicy = node, corev1.RestartPolicyAlways
	return pod
}

func requireUntouched(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
	require.Nil(t, pod.DeletionTimestamp)
}
