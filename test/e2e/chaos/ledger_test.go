//go:build e2e

package chaos_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/test/labtest"
)

// ledger sees every version of every Node, and judges each change.
type ledger struct {
	mu     sync.Mutex
	nodes  map[string]*corev1.Node
	claims int
	faults []string
	stop   func()
}

func startLedger(t *testing.T) *ledger {
	t.Helper()
	nodes := labtest.Clientset(t).CoreV1().Nodes()
	list, err := nodes.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	l := &ledger{nodes: map[string]*corev1.Node{}}
	for i, node := range list.Items {
		l.nodes[node.Name] = &list.Items[i]
	}
	// Unlike an informer, this watch fails rather than skip a version.
	events, err := watchtools.NewRetryWatcherWithContext(context.Background(), list.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: nodes.Watch})
	require.NoError(t, err)
	var watching sync.WaitGroup
	watching.Go(func() {
		for event := range events.ResultChan() {
			l.see(event)
		}
	})
	l.stop = func() {
		events.Stop()
		watching.Wait()
	}
	return l
}

func (l *ledger) see(event watch.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	after, ok := event.Object.(*corev1.Node)
	if !ok || event.Type != watch.Modified {
		l.faults = append(l.faults, fmt.Sprintf("the watch got %s %v", event.Type, event.Object))
		return
	}
	before := l.nodes[after.Name]
	l.nodes[after.Name] = after
	if before.Labels[paddock.ClusterKey] == "" && after.Labels[paddock.ClusterKey] != "" {
		l.claims++
	}
	if fault := judge(before, after); fault != "" {
		l.faults = append(l.faults, fmt.Sprintf("%s %s, from %s to %s", after.Name, fault,
			before.Annotations[paddock.ClaimAnnotation], after.Annotations[paddock.ClaimAnnotation]))
	}
}

// judge says what is wrong with one write to a Node, if anything.
func judge(before, after *corev1.Node) string {
	was, _ := allocator.Decode(before.Annotations[paddock.ClaimAnnotation])
	is, err := allocator.Decode(after.Annotations[paddock.ClaimAnnotation])
	from, to := before.Labels[paddock.ClusterKey], after.Labels[paddock.ClusterKey]
	switch {
	case err != nil:
		return "got an unreadable record"
	case from != "" && to != "" && from != to:
		return "was relabelled from " + from + " to " + to
	case is.Owner.UID != "" && is.Owner.UID != was.Owner.UID && was.State != allocator.Idle:
		return "passed to a new owner without a release"
	case was.State == allocator.Open && (is.State == allocator.Idle || is.State == allocator.Wiping):
		return "was given up without being closed first"
	case was.State == allocator.Wiping && is.State != allocator.Wiping && is.Owner.UID != "":
		return "came back from its wipe without a release"
	case is.Fence() != was.Fence() && is.Fence() != fenceOf(after):
		return fmt.Sprintf("has the fence %+v", fenceOf(after))
	}
	return ""
}

func fenceOf(node *corev1.Node) (f paddock.Fence) {
	for _, taint := range node.Spec.Taints {
		switch taint.Key {
		case paddock.ClusterKey:
			f.Cluster = taint.Value
		case paddock.ClosedTaint:
			f.Closed = paddock.Closed(taint.Value)
		}
	}
	return f
}

// close waits until the watch has seen all writes so far, and ends it.
func (l *ledger) close(t *testing.T) (claims int, faults []string) {
	t.Helper()
	defer l.stop()
	labtest.Eventually(t, "the watch has caught up", func() error {
		nodes := labtest.Nodes(t)
		l.mu.Lock()
		defer l.mu.Unlock()
		claims, faults = l.claims, l.faults
		for _, node := range nodes {
			if seen := l.nodes[node.Name].ResourceVersion; seen != node.ResourceVersion && len(faults) == 0 {
				return fmt.Errorf("it has version %s of %s, not %s", seen, node.Name, node.ResourceVersion)
			}
		}
		return nil
	})
	return claims, faults
}

func TestTheWatchCatchesANodeThatChangesHands(t *testing.T) {
	l := startLedger(t)
	for _, name := range []string{"a", "b"} {
		text, err := allocator.Encode(allocator.Record{State: allocator.Open, Owner: owner("test", name), Namespace: name, Claim: name})
		require.NoError(t, err)
		labtest.PatchNode(t, sim(1), fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, paddock.ClaimAnnotation, text))
	}
	labtest.PatchNode(t, sim(1), fmt.Sprintf(`{"metadata": {"annotations": {%q: null}}}`, paddock.ClaimAnnotation))
	labtest.Eventually(t, "the watch has judged three writes", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.faults) < 3 {
			return fmt.Errorf("its faults are %q", l.faults)
		}
		return nil
	})
	_, faults := l.close(t)
	for i, want := range []string{"has the fence", "passed to a new owner", "without being closed"} {
		assert.Contains(t, faults[i], want)
	}
}
