// Package conformance holds what the exported conformance suites share.
package conformance

import (
	"crypto/rand"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// patience is how long a backend has to show a change. It allows for real kubelets on a busy machine.
const patience = 2 * time.Minute

// Eventually fails the test unless the assertions come to hold.
func Eventually(t *testing.T, assertions func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, assertions, patience, 10*time.Millisecond)
}

// Name returns a DNS label that no other test has used.
func Name() string { return "conformance-" + strings.ToLower(rand.Text()[:10]) }

// Owner returns an owner that no other test has used.
func Owner() paddock.Owner {
	return paddock.Owner{Manager: "conformance", Name: Name(), UID: types.UID(Name())}
}

// Watch subscribes to a backend that is a [paddock.Notifier], and returns a function
// that waits for a matching event. Any other backend must be a [paddock.Poller].
func Watch(t *testing.T, backend any) (await func(match func(paddock.Event) bool)) {
	t.Helper()
	notifier, ok := backend.(paddock.Notifier)
	if !ok {
		poller, ok := backend.(paddock.Poller)
		require.True(t, ok, "%T must be a paddock.Notifier or a paddock.Poller, or the engine never learns of its changes", backend)
		require.Positive(t, poller.PollInterval())
		return func(func(paddock.Event) bool) {}
	}
	var mu sync.Mutex
	var events []paddock.Event
	notifier.Notify(func(e paddock.Event) {
		mu.Lock()
		defer mu.Unlock()
		events = append(events, e)
	})
	return func(match func(paddock.Event) bool) {
		t.Helper()
		Eventually(t, func(c *assert.CollectT) {
			mu.Lock()
			defer mu.Unlock()
			for _, e := range events {
				if e.All || match(e) {
					return
				}
			}
			c.Errorf("none of the %d events so far reports the change", len(events))
		})
	}
}

// Race runs attempt n times at once, and returns the index of the one that must
// win while all others get [paddock.ErrConflict].
func Race(t *testing.T, n int, attempt func(i int) error) int {
	t.Helper()
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { errs[i] = attempt(i) })
	}
	wg.Wait()
	var winners []int
	for i, err := range errs {
		if err == nil {
			winners = append(winners, i)
		} else {
			require.ErrorIs(t, err, paddock.ErrConflict)
		}
	}
	require.Len(t, winners, 1)
	return winners[0]
}

// The annotations that keep autoscalers off a node.
const (
	ClusterAutoscaler = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	Karpenter         = "karpenter.sh/do-not-disrupt"
)

// Fences returns the fences of a node's whole life, ending with none.
func Fences(cluster string) []paddock.Fence {
	return []paddock.Fence{
		{Cluster: cluster, Closed: paddock.ClosedPreparing},
		{Cluster: cluster},
		{Cluster: cluster, Closed: paddock.ClosedDraining},
		{Closed: paddock.ClosedDraining},
		{Closed: paddock.ClosedQuarantined},
		{Closed: paddock.ClosedRetiring},
		{Closed: paddock.ClosedIdle},
		{},
	}
}

// AssertFence asserts that a Node has exactly the marks of a fence.
func AssertFence(t *testing.T, node *corev1.Node, want paddock.Fence) {
	t.Helper()
	label, labelled := node.Labels[paddock.ClusterKey]
	assert.Equal(t, want.Cluster, label, "owner label")
	assert.Equal(t, want.Cluster != "", labelled, "owner label")

	var wantTaints, taints []string
	if want.Cluster != "" {
		wantTaints = append(wantTaints, paddock.ClusterKey+"="+want.Cluster+":NoSchedule")
	}
	if want.Closed != "" {
		wantTaints = append(wantTaints, paddock.ClosedTaint+"="+string(want.Closed)+":NoSchedule")
	}
	for _, taint := range node.Spec.Taints {
		if taint.Key == paddock.ClusterKey || taint.Key == paddock.ClosedTaint {
			taints = append(taints, taint.ToString())
		}
	}
	assert.ElementsMatch(t, wantTaints, taints)
	for _, key := range []string{ClusterAutoscaler, Karpenter} {
		assert.Equal(t, want.BlocksAutoscalers(), node.Annotations[key] == "true", "annotation %s under %+v", key, want)
	}
}

var outsideTaint = corev1.Taint{Key: "example.com/maintenance", Value: "soon", Effect: corev1.TaintEffectNoSchedule}

// Meddle makes another controller's changes to a Node, and takes one autoscaler annotation for its own.
func Meddle(node *corev1.Node) {
	if node.Labels == nil {
		node.Labels = map[string]string{}
	}
	if node.Annotations == nil {
		node.Annotations = map[string]string{}
	}
	node.Labels["example.com/rack"] = "r7"
	node.Annotations[Karpenter] = "true"
	node.Spec.Taints = append(node.Spec.Taints, outsideTaint)
}

// AssertMeddled asserts that what [Meddle] did is still there.
func AssertMeddled(t *testing.T, node *corev1.Node) {
	t.Helper()
	assert.Equal(t, "r7", node.Labels["example.com/rack"])
	assert.Equal(t, "true", node.Annotations[Karpenter])
	assert.Contains(t, node.Spec.Taints, outsideTaint)
}

// Tampering returns, by name, ways to damage the fence of a claimed node.
func Tampering() map[string]func(*corev1.Node) {
	return map[string]func(*corev1.Node){
		"label removed":      func(n *corev1.Node) { delete(n.Labels, paddock.ClusterKey) },
		"label changed":      func(n *corev1.Node) { n.Labels[paddock.ClusterKey] = "other" },
		"taints removed":     func(n *corev1.Node) { n.Spec.Taints = nil },
		"annotation removed": func(n *corev1.Node) { delete(n.Annotations, ClusterAutoscaler) },
	}
}
