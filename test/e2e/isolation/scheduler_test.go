//go:build e2e

package isolation_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/test/labtest"
)

const (
	burstPods  = 800
	burstNodes = 8
	// headStart is how many pods are bound before the taints are sent.
	headStart = 150
)

func TestABurstOfBindingsPassesATaint(t *testing.T) {
	for _, code := range lateBindings(t, nil) {
		require.Equal(t, http.StatusCreated, code)
	}
}

func TestABurstOfBindingsStopsAtTheGuard(t *testing.T) {
	g, _ := startGuard(t)
	// As in any pool that has had a cluster, the server has the policy loaded.
	setGuard(t, g, newOwner("", "earlier"), "earlier", unique("node"))
	for _, code := range lateBindings(t, g) {
		require.Equal(t, http.StatusForbidden, code)
	}
}

// lateBindings repeats a burst in which a busy machine left no binding in flight.
func lateBindings(t *testing.T, guard isolation.Guard) []int {
	t.Helper()
	for range 4 {
		if codes := burst(t, guard); len(codes) > 0 {
			return codes
		}
	}
	t.Fatal("each time, the scheduler had sent every binding before the fence was written")
	return nil
}

// burst fences nodes while the scheduler binds an outsider's pods to them: first
// the taints and then the guard, as an engine does. It returns the server's
// answers to the bindings that arrived after that.
func burst(t *testing.T, guard isolation.Guard) (codes []int) {
	t.Helper()
	outsider, tenant, owner := newNamespace(t, "crowd"), newNamespace(t, "tenant"), newOwner("", unique("etl"))
	nodes := make([]string, burstNodes)
	for i := range nodes {
		nodes[i] = newNode(t, nil)
	}
	slices.Sort(nodes)
	startBurst(t, outsider, nodes)
	taintVersion := patchAll(t, nodes, fmt.Sprintf(
		`{"metadata": {"labels": {%[1]q: %[2]q}}, "spec": {"taints": [{"key": %[1]q, "value": %[2]q, "effect": "NoSchedule"}]}}`,
		paddock.ClusterKey, owner.Label()))
	tainted := time.Now()
	if guard != nil {
		setGuard(t, guard, owner, tenant, nodes...)
	}
	fenced := time.Now()

	// The scheduler sends its bindings in order, so this one follows all that were in flight.
	marker := placed(tenant, owner)
	marker.Spec.PriorityClassName = "system-cluster-critical"
	require.NotEmpty(t, schedule(t, marker))

	bound, err := labtest.Clientset(t).CoreV1().Pods(outsider).List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
	require.NoError(t, err)
	through, refused, last := 0, 0, time.Duration(0)
	for _, pod := range bound.Items {
		// One etcd numbers all writes, and with no kubelet a pod's last is its binding.
		if version(t, &pod) > taintVersion {
			through++
		}
	}
	for _, b := range bindingsIn(t, outsider) {
		if b.RequestReceivedTimestamp.After(fenced) {
			codes = append(codes, b.ResponseStatus.Code)
		}
		if b.ResponseStatus.Code == http.StatusCreated {
			last = max(last, b.StageTimestamp.Sub(tainted))
		} else {
			refused++
		}
	}
	t.Logf("of %d pending pods, %d were bound before the taint and %d after it, the last %v later; %d bindings were refused",
		burstPods, len(bound.Items)-through, through, last.Round(10*time.Millisecond), refused)
	return codes
}

// startBurst leaves pods pending, offers them the nodes, and returns when the first are bound.
func startBurst(t *testing.T, namespace string, nodes []string) {
	t.Helper()
	pods := labtest.Clientset(t).CoreV1().Pods(namespace)
	var creating errgroup.Group
	creating.SetLimit(16)
	for i := range burstPods {
		pod := newPod(namespace, fmt.Sprint("pod-", i), "")
		pod.Spec.NodeSelector = map[string]string{"crowd": namespace}
		creating.Go(func() error {
			_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(t, creating.Wait())

	// The server ends a watch that falls behind, as one may in a burst.
	pending, err := pods.List(t.Context(), metav1.ListOptions{Limit: 1})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), labtest.Patience)
	defer cancel()
	bound, err := watchtools.NewRetryWatcherWithContext(ctx, pending.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
			opts.FieldSelector = "spec.nodeName!="
			return pods.Watch(ctx, opts)
		},
	})
	require.NoError(t, err)
	defer bound.Stop()
	patchAll(t, nodes, fmt.Sprintf(`{"metadata": {"labels": {"crowd": %q}}}`, namespace))
	for range headStart {
		require.Equal(t, watch.Added, (<-bound.ResultChan()).Type)
	}
}

// patchAll patches nodes side by side, and returns the version of the last write.
func patchAll(t *testing.T, nodes []string, merge string) (last uint64) {
	t.Helper()
	c, patched := labtest.Client(t), make([]corev1.Node, len(nodes))
	var group errgroup.Group
	for i, name := range nodes {
		patched[i].Name = name
		group.Go(func() error {
			return c.Patch(t.Context(), &patched[i], client.RawPatch(types.MergePatchType, []byte(merge)))
		})
	}
	require.NoError(t, group.Wait())
	for i := range patched {
		last = max(last, version(t, &patched[i]))
	}
	return last
}

func version(t *testing.T, obj metav1.Object) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(obj.GetResourceVersion(), 10, 64)
	require.NoError(t, err)
	return n
}

type auditedBinding struct {
	RequestReceivedTimestamp, StageTimestamp time.Time
	ResponseStatus                           struct{ Code int }
}

// bindingsIn reads a namespace's bindings from the audit log, with when they arrived.
func bindingsIn(t *testing.T, namespace string) (found []auditedBinding) {
	t.Helper()
	log, err := os.ReadFile(filepath.Join(labtest.Dir(), "log", "audit.jsonl"))
	require.NoError(t, err)
	for line := range strings.Lines(string(log)) {
		if strings.HasSuffix(line, "\n") && strings.Contains(line, `"subresource":"binding"`) && strings.Contains(line, namespace) {
			var b auditedBinding
			assert.NoError(t, json.Unmarshal([]byte(line), &b))
			found = append(found, b)
		}
	}
	return found
}
