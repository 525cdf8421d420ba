//go:build e2e

package isolation_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/test/labtest"
)

const (
	burstPods  = 800
	burstNodes = 8
	// headStart is how many pods are bound before the nodes are fenced.
	headStart = 150
)

func TestTheGuardStopsABurstOfBindingsThatATaintLetsThrough(t *testing.T) {
	g, _ := startGuard(t)
	// As in any pool that has had a cluster, the server has the policy loaded.
	setGuard(t, g, newOwner("", "earlier"), "earlier", unique("node"))

	unguarded := burst(t, nil)
	guarded := burst(t, g)
	assert.Greater(t, unguarded, burstPods/8, "the scheduler had no backlog, so this run shows nothing")
	assert.Less(t, guarded, unguarded/4)
}

// burst fences nodes while the scheduler binds an outsider's pods to them, and
// returns how many were bound after the last taint. As with an engine, the
// guard follows the taints.
func burst(t *testing.T, guard isolation.Guard) int {
	t.Helper()
	outsider, tenant, owner := newNamespace(t, "crowd"), newNamespace(t, "tenant"), newOwner("", unique("etl"))
	nodes := make([]string, burstNodes)
	for i := range nodes {
		nodes[i] = newNode(t, nil)
	}
	slices.Sort(nodes)
	pods := labtest.Clientset(t).CoreV1().Pods(outsider)
	var creating errgroup.Group
	creating.SetLimit(16)
	for i := range burstPods {
		pod := newPod(outsider, fmt.Sprint("pod-", i), "")
		pod.Spec.NodeSelector = map[string]string{"crowd": outsider}
		creating.Go(func() error {
			_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(t, creating.Wait())
	bound := func() []corev1.Pod {
		list, err := pods.List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
		require.NoError(t, err)
		return list.Items
	}

	for _, node := range nodes {
		labtest.PatchNode(t, node, fmt.Sprintf(`{"metadata": {"labels": {"crowd": %q}}}`, outsider))
	}
	labtest.Eventually(t, "the burst is under way", func() error {
		if n := len(bound()); n < headStart {
			return fmt.Errorf("%d pods are bound", n)
		}
		return nil
	})
	var last *corev1.Node
	for _, node := range nodes {
		last = &corev1.Node{ObjectMeta: named("", node)}
		patch(t, last, fmt.Sprintf(`{"metadata": {"labels": {%[1]q: %[2]q}}, "spec": {"taints": [{"key": %[1]q, "value": %[2]q, "effect": "NoSchedule"}]}}`,
			paddock.ClusterKey, owner.Label()))
	}
	fenced := time.Now()
	if guard != nil {
		setGuard(t, guard, owner, tenant, nodes...)
	}

	// The scheduler sends its bindings in order, so this one follows all that were in flight.
	marker := placed(tenant, owner)
	marker.Spec.PriorityClassName = "system-cluster-critical"
	require.NotEmpty(t, schedule(t, marker))

	all, through := bound(), 0
	for _, pod := range all {
		// One etcd numbers all writes, and with no kubelet a pod's last is its binding.
		if version(t, &pod) > version(t, last) {
			through++
		}
	}
	t.Logf("guard %-5v: of %d pending pods, %d were bound before the taint and %d after it; bindings kept coming for %v",
		guard != nil, burstPods, len(all)-through, through, time.Since(fenced).Round(time.Second))
	return through
}

func version(t *testing.T, obj metav1.Object) uint64 {
	t.Helper()
	n, err := strconv.ParseUint(obj.GetResourceVersion(), 10, 64)
	require.NoError(t, err)
	return n
}
