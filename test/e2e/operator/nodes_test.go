//go:build e2e

package operator

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/test/labtest"
)

func TestANodeIsPreparedAgainAfterMaintenance(t *testing.T) {
	start(t)
	labtest.ApplyCluster(t, "etl", `{namespace: tenant, nodes: {names: [node-1, node-2], minReady: 1}, warmups: [`+warmup("")+`]}`)
	settle(t, "etl")

	labtest.Kubectl(t, "drain", "node-1")
	t.Cleanup(func() { labtest.PatchNode(t, "node-1", `{"spec": {"unschedulable": null}}`) })
	s := labtest.WaitCluster(t, "etl", "misses the node", func(s lifecycle.Status) bool { return s.ReadyNodes == 1 })
	assert.Len(t, s.AssignedNodes, 2)
	assert.True(t, meta.IsStatusConditionTrue(s.Conditions, lifecycle.ConditionAvailable))
	assert.False(t, meta.IsStatusConditionTrue(s.Conditions, lifecycle.ConditionReady))

	version, look := labtest.Cache(t, "node-1", "data"), record(t, "node-1").Steps[step.ShowCaches]
	labtest.Reboot(t, "node-1")
	labtest.Kubectl(t, "uncordon", "node-1")
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	assert.NotEqual(t, look.Fingerprint, record(t, "node-1").Steps[step.ShowCaches].Fingerprint, "its cache is looked at again")
	assert.Equal(t, version, labtest.Cache(t, "node-1", "data"))
	assert.Equal(t, 1, runs(t, "node-1"))
}

func TestAnUnusableNodeIsReplaced(t *testing.T) {
	start(t)
	labtest.ApplyCluster(t, "etl", `{namespace: tenant, nodes: {count: 1, replaceAfter: 2s}}`)
	first := labtest.WaitPhase(t, "etl", lifecycle.PhaseReady).AssignedNodes[0]

	labtest.PatchNode(t, first, `{"spec": {"unschedulable": true}}`)
	t.Cleanup(func() { labtest.PatchNode(t, first, `{"spec": {"unschedulable": null}}`) })
	labtest.WaitCluster(t, "etl", "has another node", func(s lifecycle.Status) bool {
		return s.Phase == lifecycle.PhaseReady && s.AssignedNodes[0] != first
	})
	assert.Equal(t, allocator.Idle, record(t, first).State)
	assert.True(t, labtest.Node(t, first).Spec.Unschedulable, "the cordon is the administrator's")
}

func TestADeadNodeIsReplacedWithinAFullQuota(t *testing.T) {
	start(t)
	labtest.ApplyQueue(t, queue.Default, "{max: 2}")
	labtest.ApplyCluster(t, "etl", `{namespace: tenant, nodes: {count: 2, replaceAfter: 1s}, warmups: [`+warmup("")+`]}`)
	dead := settle(t, "etl").AssignedNodes[0]

	labtest.StopKubelet(t, dead)
	labtest.WaitNodeReady(t, dead, false)
	labtest.WaitCluster(t, "etl", "has a replacement", func(s lifecycle.Status) bool {
		return s.ReadyNodes == 2 && record(t, dead).State != allocator.Open
	})
	assert.Equal(t, "etl", record(t, dead).Owner.Name, "it cannot be wiped, and so is still held")
}

func TestANodeCreatedAgainIsPreparedAsNew(t *testing.T) {
	start(t)
	labtest.ApplyCluster(t, "etl", `{namespace: tenant, nodes: {names: [node-1]}, warmups: [`+warmup("")+`]}`)
	settle(t, "etl")

	version := labtest.Cache(t, "node-1", "data")
	labtest.StopKubelet(t, "node-1")
	remove(t, labtest.Node(t, "node-1"))
	labtest.WaitCluster(t, "etl", "has lost the node", func(s lifecycle.Status) bool { return len(s.AssignedNodes) == 0 })
	labtest.StartKubelet(t, "node-1")
	labtest.AddToPool(t, "node-1")
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	assert.Equal(t, 1, runs(t, "node-1"))
	assert.NotEqual(t, version, labtest.Cache(t, "node-1", "data"))
	labtest.Eventually(t, "the version that its record has lost is gone", func() error {
		_, err := os.Stat(version)
		return same(true, os.IsNotExist(err))
	})
}

func TestDeletionEndsThoughNodesDieOrVanish(t *testing.T) {
	start(t, "--stuck-timeout=30s")
	labtest.ApplyCluster(t, "etl", `{namespace: tenant, scaleInPolicy: Drain, nodes: {count: 3}, warmups: [`+warmup("")+`]}`)
	job := runJob(t, settle(t, "etl"), "node-1", "job")

	labtest.StopKubelet(t, "node-1")
	labtest.StopKubelet(t, "node-2")
	cluster := beginDeletion(t, "etl")
	waitState(t, "node-2", allocator.Wiping)
	remove(t, labtest.Node(t, "node-2"))
	labtest.WaitGone(t, cluster)

	assert.Equal(t, allocator.Idle, record(t, "node-3").State)
	require.Equal(t, paddock.Fence{Closed: paddock.ClosedQuarantined}, fence(t, "node-1"))
	require.Equal(t, 1, runs(t, "node-1"))

	t.Log("the quarantined node is wiped and returns once it can")
	labtest.StartKubelet(t, "node-1")
	labtest.WaitGone(t, job)
	waitState(t, "node-1", allocator.Idle)
	assert.Zero(t, runs(t, "node-1"))

	t.Log("the deleted node is swept when it is back in the pool")
	labtest.StartKubelet(t, "node-2")
	labtest.Eventually(t, "the kubelet has let go of the cancelled wipe", func() error { return same(0, len(helperPods(t))) })
	labtest.AddToPool(t, "node-2")
	labtest.Eventually(t, "its cache is gone", func() error { return same("", labtest.Cache(t, "node-2", "data")) })
}
