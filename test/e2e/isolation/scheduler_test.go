//go:build e2e

package isolation_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/test/labtest"
)

const (
	burstPods  = 800
	burstNodes = 8
	// headStart is how many pods at least are bound before the nodes are fenced.
	headStart = 100
)

func TestTheGuardStopsABurstOfBindingsThatATaintLetsThrough(t *testing.T) {
	g, _ := startGuard(t)
	// As in any pool that has had a cluster, the server has the policy loaded.
	setGuard(t, g, newOwner("", "earlier"), "earlier", unique("node"))

	through, refused := burst(t, nil)
	assert.Positive(t, through, "the scheduler had no backlog, so this run shows nothing")
	assert.Zero(t, refused)
	through, refused = burst(t, g)
	assert.Greater(t, refused, through)
}

// burst fences nodes while the scheduler binds an outsider's pods to them. It
// returns how many bindings went through after the last taint, and how many
// were refused. As with an engine, the guard follows the taints.
func burst(t *testing.T, guard isolation.Guard) (through, refused int) {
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
	bound := func(limit int64) []corev1.Pod {
		list, err := pods.List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!=", Limit: limit})
		require.NoError(t, err)
		return list.Items
	}

	audit := labtest.StartAudit(t, "admin")
	patchAll(t, nodes, fmt.Sprintf(`{"metadata": {"labels": {"crowd": %q}}}`, outsider))
	labtest.Eventually(t, "the burst is under way", func() error {
		if n := len(bound(headStart)); n < headStart {
			return fmt.Errorf("%d pods are bound", n)
		}
		return nil
	})
	tainted := patchAll(t, nodes, fmt.Sprintf(
		`{"metadata": {"labels": {%[1]q: %[2]q}}, "spec": {"taints": [{"key": %[1]q, "value": %[2]q, "effect": "NoSchedule"}]}}`,
		paddock.ClusterKey, owner.Label()))
	fenced := time.Now()
	if guard != nil {
		setGuard(t, guard, owner, tenant, nodes...)
	}

	// The scheduler sends its bindings in order, so this one follows all that were in flight.
	marker := placed(tenant, owner)
	marker.Spec.PriorityClassName = "system-cluster-critical"
	require.NotEmpty(t, schedule(t, marker))

	all := bound(0)
	for _, pod := range all {
		// One etcd numbers all writes, and with no kubelet a pod's last is its binding.
		if version(t, &pod) > tainted {
			through++
		}
	}
	var late time.Duration
	for _, r := range audit.Requests(t) {
		switch {
		case r.Resource != "pods/binding" || r.Namespace != outsider:
		case r.Code == http.StatusForbidden:
			refused++
		case r.Code == http.StatusCreated:
			late = max(late, r.Time.Sub(fenced))
		}
	}
	t.Logf("guard %v: of %d pending pods, %d were bound before the taint and %d after it, the last %v later; %d bindings were refused",
		guard != nil, burstPods, len(all)-through, through, late.Round(10*time.Millisecond), refused)
	return through, refused
}

// patchAll patches nodes side by side, and returns the version of the last write.
func patchAll(t *testing.T, nodes []string, merge string) (last uint64) {
	t.Helper()
	patched := make([]corev1.Node, len(nodes))
	var group errgroup.Group
	for i, name := range nodes {
		patched[i].Name = name
		group.Go(func() error {
			return labtest.Client(t).Patch(t.Context(), &patched[i], client.RawPatch(types.MergePatchType, []byte(merge)))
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
