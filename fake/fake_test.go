package fake_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/warmup"
)

func Example() {
	k := fake.New(fake.Options{})
	k.AddNode("gpu-1", nil)
	k.SetOutcome(fake.Outcome{Node: "gpu-1", Step: "Check/gpu", Result: fake.Fail, Message: "GPU has fallen off the bus"})

	// An engine would make this call.
	key := paddock.TaskKey{Owner: "uid", Node: "gpu-1", Step: "Check/gpu"}
	if err := k.Checker().Start(context.Background(), check.Request{TaskRequest: paddock.TaskRequest{Key: key}}); err != nil {
		panic(err)
	}
	for k.Step() {
		task := k.Node("gpu-1").Tasks[0]
		fmt.Printf("%s %q\n", task.State, task.Message)
	}
	// Output:
	// Running ""
	// Failed "GPU has fallen off the bus"
}

var owner = paddock.Owner{Manager: "test", Name: "etl", UID: "etl-uid"}

func oneNode() *fake.Kubernetes {
	k := fake.New(fake.Options{})
	k.AddNode("n1", nil)
	return k
}

func settle(k *fake.Kubernetes) {
	for changed := true; changed; {
		changed = k.Step()
	}
}

func addPod(t *testing.T, k *fake.Kubernetes, p fake.Pod) isolation.Pod {
	t.Helper()
	_, err := k.AddPod(p)
	require.NoError(t, err)
	pods := k.Pods()
	return pods[len(pods)-1]
}

func TestEvictionHonoursBudgetsAndGracePeriods(t *testing.T) {
	k := oneNode()
	a := addPod(t, k, fake.Pod{Namespace: "jobs", Name: "a"})
	b := addPod(t, k, fake.Pod{Namespace: "jobs", Name: "b", Stuck: true})
	k.SetDisruptionBudget("jobs", 1)

	require.NoError(t, k.Drainer().Evict(t.Context(), a))
	var refused *paddock.RefusedError
	require.ErrorAs(t, k.Drainer().Evict(t.Context(), b), &refused)
	require.NoError(t, k.Drainer().Delete(t.Context(), b))
	assert.Equal(t, k.Now().Add(30*time.Second), k.Pods()[0].StopBy)

	k.SetNodeDown("n1", true)
	assert.False(t, k.Step(), "pods on a dead node stay")
	k.SetNodeDown("n1", false)
	settle(k)
	require.Len(t, k.Pods(), 1)
	assert.True(t, k.FinishPod("jobs", "b"))

	successor := addPod(t, k, fake.Pod{Namespace: "jobs", Name: "a"})
	require.NoError(t, k.Drainer().Delete(t.Context(), a))
	assert.Equal(t, []isolation.Pod{successor}, k.Pods())
}

func TestTaintsStopTheSchedulerAndOnlyTheGuardStopsABinding(t *testing.T) {
	k := oneNode()
	k.EditNode("n1", func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: paddock.ClusterKey, Value: "etl", Effect: corev1.TaintEffectNoSchedule}}
	})
	_, err := k.AddPod(fake.Pod{Namespace: "web", Name: "plain"})
	require.Error(t, err)
	addPod(t, k, fake.Pod{Namespace: "etl", Name: "job", Placement: paddock.Placement{
		Tolerations: []corev1.Toleration{{Key: paddock.ClusterKey, Value: "etl"}},
	}})
	assert.True(t, addPod(t, k, fake.Pod{Namespace: "web", Name: "bound", Node: "n1"}).ForeignTo("etl"))

	require.NoError(t, k.Guard().Set(t.Context(), isolation.Guarded{Owner: owner, Namespace: "etl", Nodes: []string{"n1"}}))
	_, err = k.AddPod(fake.Pod{Namespace: "web", Name: "late", Node: "n1"})
	require.ErrorContains(t, err, "reserved")
	k.AddNamespace("web", true)
	assert.True(t, addPod(t, k, fake.Pod{Namespace: "web", Name: "late", Node: "n1"}).Exempt)
}

func TestCacheTasksChangeTheDiskUnderTheLabelRule(t *testing.T) {
	k, attempt := oneNode(), 0
	run := func(r warmup.Request) paddock.Task {
		attempt++
		r.TaskRequest = paddock.TaskRequest{Owner: owner, Key: paddock.TaskKey{Owner: owner.UID, Node: "n1", Attempt: attempt}}
		require.NoError(t, k.Caches().Start(t.Context(), r))
		settle(k)
		return k.Node("n1").Tasks[attempt-1]
	}
	dirs := warmup.Request{Dirs: []warmup.Dir{{Path: "etl-uid/models", Link: "etl-uid/models.filling"}}}
	wipe := warmup.Request{Purge: []warmup.Location{{Path: "etl-uid"}}}
	require.NoError(t, k.Volumes().Ensure(t.Context(), warmup.Volume{Owner: owner, Name: "models"}))
	volumes, err := k.Volumes().List(t.Context(), owner)
	require.NoError(t, err)

	assert.Equal(t, paddock.TaskAborted, run(dirs).State)
	k.EditNode("n1", func(n *corev1.Node) { n.Labels[paddock.ClusterKey] = owner.Label() })
	assert.Contains(t, run(warmup.Request{Run: &warmup.Spec{Name: "models"}, ClaimName: volumes[0].ClaimName}).Message, "FailedMount")
	assert.Equal(t, paddock.TaskDone, run(dirs).State)
	assert.Equal(t, paddock.TaskAborted, run(wipe).State)
	assert.Equal(t, map[string]bool{"etl-uid/models": true}, k.Node("n1").Caches)

	old := k.Node("n1").UID
	k.AddNode("n1", nil)
	assert.NotEqual(t, old, k.Node("n1").UID)
	assert.Len(t, k.Node("n1").Caches, 1, "the disk outlives the Node")
	assert.Equal(t, paddock.TaskDone, run(wipe).State)
	assert.Empty(t, k.Node("n1").Caches)
}

func TestOnlyAnOwnedNamespaceIsDeleted(t *testing.T) {
	k := oneNode()
	k.AddNamespace("theirs", false)
	for _, namespace := range []string{"theirs", "ours"} {
		require.NoError(t, k.Workspace().Ensure(t.Context(), isolation.Tenancy{Owner: owner, Namespace: namespace}))
		addPod(t, k, fake.Pod{Namespace: namespace, Name: "job"})
		require.NoError(t, k.Workspace().Remove(t.Context(), owner, isolation.DeleteNamespace))
		settle(k)
	}
	assert.Equal(t, []string{"theirs"}, k.Namespaces())
	assert.Len(t, k.Pods(), 1)
}

func TestInjectedFaultsHitOnlyWhatTheySelect(t *testing.T) {
	k, broken := oneNode(), errors.New("broken")
	quarantine := func() error {
		nodes, err := k.Store().List(t.Context(), allocator.Query{})
		require.NoError(t, err)
		_, err = k.Store().Update(t.Context(), allocator.Change{From: nodes[0], Record: allocator.Record{State: allocator.Quarantined}})
		return err
	}
	k.Inject(fake.Fault{Node: "n2"})
	remove := k.Inject(fake.Fault{Call: "Store.Update", Err: broken})
	require.ErrorIs(t, quarantine(), broken)
	require.ErrorIs(t, quarantine(), broken)
	assert.Zero(t, k.Node("n1").Record)
	remove()

	k.Inject(fake.Fault{Node: "n1", LostReply: true, Times: 1})
	require.Error(t, quarantine())
	assert.Equal(t, allocator.Quarantined, k.Node("n1").Record.State)
	require.NoError(t, quarantine())
	assert.Equal(t, 4, k.Writes())
}

func TestAnUnknownNodeIsAMistake(t *testing.T) {
	assert.PanicsWithValue(t, `fake: there is no node "n2"; add it with AddNode`, func() { oneNode().RebootNode("n2") })
}

func TestAFaultInAnUnknownCallIsAMistake(t *testing.T) {
	for _, call := range []string{"Store.Set", "NodeStore.Update", "Store", "Checker.Drain"} {
		assert.Panics(t, func() { oneNode().Inject(fake.Fault{Call: call}) }, call)
	}
	assert.NotPanics(t, func() { oneNode().Inject(fake.Fault{Call: "DrainingChecker.Drain"}) })
}
