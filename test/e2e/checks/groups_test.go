//go:build e2e

package checks

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// greeting has rank 0 listen until rank 1 has called.
const greeting = `if [ "$RANK" = 0 ]; then exec nc -l -p "$MASTER_PORT" -e grep -q hello; fi
for try in 1 2 3; do echo hello | nc -w 1 "$MASTER_ADDR" "$MASTER_PORT" && exit 0; sleep 0.5; done
echo "cannot reach rank 0"; exit 1`

func TestAPairTestFindsTheOneNodeWhoseLinkIsCutWhichIsReplaced(t *testing.T) {
	const bad = "node-2"
	start(t)
	labtest.CutPeerLinks(t, bad)
	require.NoError(t, tryCheck(t, "links", fmt.Sprintf(`group: {size: 2}, when: [BeforeOpen], every: 1h, reactions: {quarantine: true},
		pod: {image: %q, command: [sh, -c, %q]}`, labtest.Busybox(), greeting)))
	labtest.ApplyCluster(t, "train", `{nodes: {count: 3}, checks: [links]}`)

	labtest.WaitState(t, bad, allocator.Quarantined)
	labtest.AddToPool(t, spare)
	assert.Equal(t, []string{"node-1", "node-3", spare}, labtest.WaitPhase(t, "train", lifecycle.PhaseReady).AssignedNodes)
	summary := labtest.WaitCheck(t, "links", "has a failure", func(s check.Status) bool { return s.FailedNodes > 0 })
	require.Len(t, summary.Failures, 1)
	assert.Equal(t, bad, summary.Failures[0].Node)
	assert.Contains(t, summary.Failures[0].Message, "cannot reach rank 0")
	finish(t)
	labtest.Kubectl(t, "label", "node", spare, paddock.PoolLabel+"-")
}

func TestANodeDoesNotJoinABusyClusterUntested(t *testing.T) {
	const bad = "node-3"
	start(t)
	labtest.CutPeerLinks(t, bad)
	require.NoError(t, tryCheck(t, "links", fmt.Sprintf(`group: {size: 2}, required: true, pod: {image: %q, command: [sh, -c, %q]}`, labtest.Busybox(), greeting)))
	labtest.WaitCheck(t, "links", "is known", func(s check.Status) bool { return s.Phase != "" })
	labtest.ApplyCluster(t, "train", `{scaleInPolicy: Force, nodes: {count: 2}}`)
	status := labtest.WaitPhase(t, "train", lifecycle.PhaseReady)
	require.Equal(t, []string{"node-1", "node-2"}, status.AssignedNodes)
	for _, node := range status.AssignedNodes {
		job := labtest.NewPod(status.Namespace, node, labtest.Forever)
		job.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
		status.Placement.Apply(&job.Spec)
		labtest.Create(t, job)
		labtest.WaitPod(t, job, corev1.PodRunning)
	}

	t.Log("With no partner, the third node is not even claimed.")
	labtest.PatchCluster(t, "train", `{"nodes": {"count": 3}}`)
	labtest.WaitProblem(t, "train", "lacks a partner", labtest.Mentions("Check/links", "NoPartner"))
	assert.Equal(t, allocator.Idle, labtest.Record(t, bad).State)

	t.Log("Once a node of the cluster is empty it is tested with that, and stays closed.")
	labtest.Kubectl(t, "delete", "pod", "-n", status.Namespace, "node-1")
	labtest.WaitProblem(t, "train", "has tested it", labtest.Mentions(bad, "CheckInconclusive", "no two good partners"))
	assert.Equal(t, allocator.Preparing, labtest.Record(t, bad).State)
	finish(t)
}

func TestARepairRebootsANodeOnceAndItReturnsByItself(t *testing.T) {
	const bad = "node-3"
	start(t)
	harm(t, bad)
	bootID := labtest.Node(t, bad).Status.NodeInfo.BootID
	// A reset loses the containers, so the kubelet runs this pod again if it can.
	const reboot = "echo ran >>/health/reboots; rm /health/fault; echo reset >/power; sleep 600"
	defineGPU(t, fmt.Sprintf(`required: true, every: 2s, recoverAfter: 1, repair: [
		{pod: {image: %[1]q, command: ["true"]}},
		{reboots: true, pod: {image: %[1]q, command: [sh, -c, %q], privileged: true, hostMounts: [
			{hostPath: %s, mountPath: /power, writable: true}, {hostPath: /var/lib/health, mountPath: /health, writable: true}]}}]`,
		labtest.Busybox(), reboot, labtest.PowerSwitch))

	labtest.WaitState(t, bad, allocator.Quarantined)
	labtest.Eventually(t, "the node is back", is(t, bad, "", false))
	assert.NotEqual(t, bootID, labtest.Node(t, bad).Status.NodeInfo.BootID)
	assert.Equal(t, []string{"rung 1 (pod): done", "rung 2 (reboot): the node rebooted"}, labtest.Record(t, bad).Repairs[0].Tried)
	assert.Contains(t, labtest.Kubectl(t, "get", "events", "-A", "--field-selector", "reason=Repairing"), "rung 2 (reboot)")
	for _, node := range slices.DeleteFunc(slices.Clone(nodes), func(n string) bool { return n == bad }) {
		assert.Empty(t, labtest.Record(t, node).Repairs)
	}
	// The node would remember its repairs for a day.
	labtest.Kubectl(t, "annotate", "node", bad, paddock.ClaimAnnotation+"-")
	finish(t)
	reboots, err := os.ReadFile(labtest.VarLib(bad, "health", "reboots"))
	require.NoError(t, err)
	assert.Equal(t, "ran\n", string(reboots))
}
