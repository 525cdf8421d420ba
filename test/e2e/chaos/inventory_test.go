//go:build e2e

package chaos_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

func TestAWholeLifeOnTheInventoryWithTheGuard(t *testing.T) {
	pool := newPool(t)
	for _, node := range realNodes {
		machine := labtest.Resource("NodeInventory", "machine-"+node)
		machine.SetLabels(map[string]string{paddock.PoolLabel: "lab"})
		machine.Object["spec"] = map[string]any{"nodeName": node}
		labtest.Create(t, machine)
	}
	machines := func() []string {
		return strings.Fields(labtest.Kubectl(t, "get", "inventory", "-o", `jsonpath={range .items[*]}{.status.phase}/{.status.owner} {end}`))
	}
	awaitGuarded := func(node string, want bool) {
		labtest.Eventually(t, fmt.Sprintf("%s is guarded: %v", node, want), func() error {
			err := labtest.Client(t).Create(t.Context(), newJob("default", node), client.DryRunAll)
			if want && err != nil && strings.Contains(err.Error(), "is claimed by a cluster") || !want && err == nil {
				return nil
			}
			return fmt.Errorf("the server answers %w", err)
		})
	}
	labtest.StartOperator(t, "--store", "inventory", "--guard")

	labtest.ApplyCluster(t, "guarded", fmt.Sprintf("{nodes: {names: [node-1]}, %s}", steps()))
	status := labtest.WaitPhase(t, "guarded", lifecycle.PhaseReady)
	assert.Equal(t, []string{"Open/guarded", "Idle/"}, machines())
	assert.NotContains(t, labtest.Node(t, "node-1").Annotations, paddock.ClaimAnnotation)
	awaitGuarded("node-1", true)
	awaitGuarded("node-2", false)
	posing := newJob("default", "node-1")
	posing.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "none"}
	labtest.Create(t, posing)
	labtest.WaitGone(t, posing)
	assert.Empty(t, posing.Status.ContainerStatuses, "the guard admits a pod that claims to be static, which the kubelet only deletes")
	reader := labtest.NewPod(status.Namespace, "reader", "test -f /cache/warm")
	status.Placement.Apply(&reader.Spec)
	labtest.Create(t, reader)
	labtest.WaitPod(t, reader, corev1.PodSucceeded)
	require.NoError(t, labtest.Client(t).Delete(t.Context(), reader))

	labtest.Kubectl(t, "delete", "validatingadmissionpolicybinding", "paddock-guard-v1."+labtest.OperatorNamespace)
	labtest.PatchCluster(t, "guarded", `{"nodes": {"names": ["node-2"]}}`)
	labtest.WaitPhase(t, "guarded", lifecycle.PhaseReady)
	assert.Equal(t, []string{"Idle/", "Open/guarded"}, machines())
	assert.Empty(t, caches(t, "node-1"))
	awaitGuarded("node-2", true)
	awaitGuarded("node-1", false)

	labtest.DeleteCluster(t, "guarded")
	assert.Equal(t, []string{"Idle/", "Idle/"}, machines())
	awaitGuarded("node-2", false)
	pool.requireClean(t)
}
