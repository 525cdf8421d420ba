//go:build e2e

package operator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/test/labtest"
)

func TestARivalNeitherTakesNorFreesAHeldNode(t *testing.T) {
	start(t)
	labtest.ApplyCluster(t, "holder", `{namespace: tenant, nodes: {names: [node-1, "", node-1]}}`)
	labtest.WaitPhase(t, "holder", lifecycle.PhaseReady)
	held := poolMarks(t)

	const rival = `{deleteNamespace: true, nodes: {names: [node-2, node-1]}}`
	labtest.ApplyCluster(t, "rival", rival)
	labtest.WaitProblem(t, "rival", "who holds the node", labtest.Mentions("node-1", "holder"))
	require.NoError(t, marksDiffer(t, held), "it takes all of its nodes or none")
	labtest.DeleteCluster(t, "rival")
	require.NoError(t, marksDiffer(t, held))

	labtest.ApplyCluster(t, "heir", rival)
	labtest.WaitPhase(t, "heir", lifecycle.PhasePending)
	labtest.DeleteCluster(t, "holder")
	assert.Equal(t, []string{"node-1", "node-2"}, labtest.WaitPhase(t, "heir", lifecycle.PhaseReady).AssignedNodes)
}

func TestUnknownAndForeignNodesAreNamedAndWaitedFor(t *testing.T) {
	start(t)
	labtest.PatchNode(t, "node-3", `{"metadata": {"labels": {"paddock.dev/pool": null}}}`)
	labtest.ApplyCluster(t, "etl", `{namespace: tenant, nodes: {names: [node-3, node-9]}}`)
	labtest.WaitProblem(t, "etl", "the unknown node", labtest.Mentions("node-9"))
	labtest.PatchCluster(t, "etl", `{"nodes": {"names": ["node-3"]}}`)
	labtest.WaitProblem(t, "etl", "the node outside the pool", labtest.Mentions("node-3", "pool"))
	assert.Equal(t, allocator.Idle, record(t, "node-3").State)

	labtest.AddToPool(t, "node-3")
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
}

func TestAHalfDoneAllocationLeaksNoNode(t *testing.T) {
	start(t)
	labtest.Apply(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes], resourceNames: [node-2]}]
  validations: [{expression: "!('paddock.dev/claim' in object.metadata.annotations)", reason: Invalid, message: this node is frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}`)
	waitClaimsRefused := func(want bool) {
		labtest.Eventually(t, "the policy follows", func() error {
			claim := client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"annotations": {"paddock.dev/claim": "x"}}}`))
			return same(want, labtest.Client(t).Patch(context.Background(), labtest.Node(t, "node-2"), claim, client.DryRunAll) != nil)
		})
	}
	waitClaimsRefused(true)
	t.Cleanup(func() {
		labtest.Kubectl(t, "delete", "validatingadmissionpolicybinding/frozen", "validatingadmissionpolicy/frozen")
		waitClaimsRefused(false)
	})

	labtest.ApplyCluster(t, "etl", `{namespace: tenant, nodes: {names: [node-1, node-2]}}`)
	labtest.WaitProblem(t, "etl", "the refusal", labtest.Mentions("node-2", "this node is frozen"))
	labtest.PatchCluster(t, "etl", `{"nodes": {"names": ["node-3"]}}`)
	assert.Equal(t, []string{"node-3"}, labtest.WaitPhase(t, "etl", lifecycle.PhaseReady).AssignedNodes)
	assert.Equal(t, allocator.Idle, record(t, "node-1").State)
}

func TestMarksAreRestoredAndOthersMarksStay(t *testing.T) {
	start(t)
	// The helper pods have to pass this taint too.
	labtest.Kubectl(t, "taint", "node", "node-1", "example.com/gpu=yes:NoExecute")
	labtest.PatchNode(t, "node-1", `{"metadata": {"labels": {"disk": "nvme"}, "annotations": {"karpenter.sh/do-not-disrupt": "true"}}}`)
	t.Cleanup(func() {
		labtest.PatchNode(t, "node-1", `{"metadata": {"labels": {"disk": null}, "annotations": {"karpenter.sh/do-not-disrupt": null}}, "spec": {"taints": null}}`)
		labtest.AddToPool(t, "node-1")
	})
	labtest.ApplyCluster(t, "etl", `{namespace: tenant, nodes: {count: 1, selector: {matchLabels: {disk: nvme}}}, warmups: [`+warmup("")+`]}`)
	settle(t, "etl")

	for _, vandal := range []string{
		`{"spec": {"taints": [{"key": "example.com/gpu", "value": "yes", "effect": "NoExecute"}, {"key": "example.com/late", "effect": "NoSchedule"}]}}`,
		fmt.Sprintf(`{"metadata": {"labels": {%q: null}}}`, paddock.ClusterKey),
	} {
		labtest.PatchNode(t, "node-1", vandal)
		labtest.Eventually(t, "the fence is back", func() error { return same(paddock.Fence{Cluster: "etl"}, fence(t, "node-1")) })
	}

	t.Log("a node that has lost its pool and selector labels is still wiped and released")
	labtest.PatchNode(t, "node-1", `{"metadata": {"labels": {"disk": null, "paddock.dev/pool": null}}}`)
	labtest.DeleteCluster(t, "etl")
	node := labtest.Node(t, "node-1")
	assert.Zero(t, runs(t, "node-1"))
	assert.Equal(t, "true", node.Annotations["karpenter.sh/do-not-disrupt"])
	assert.Equal(t, []corev1.Taint{
		{Key: "example.com/gpu", Value: "yes", Effect: corev1.TaintEffectNoExecute},
		{Key: "example.com/late", Effect: corev1.TaintEffectNoSchedule},
	}, node.Spec.Taints)
}

func TestLongestNamesThatShareAPrefixStayApart(t *testing.T) {
	start(t)
	prefix := strings.Repeat("a.b-c", 50) + ".x"
	labels := map[string]bool{}
	for i, node := range []string{"node-1", "node-2"} {
		labtest.ApplyCluster(t, fmt.Sprint(prefix, i), `{deleteNamespace: true, nodes: {names: [`+node+`]}, warmups: [`+warmup("")+`]}`)
	}
	for i, node := range []string{"node-1", "node-2"} {
		s := labtest.WaitPhase(t, fmt.Sprint(prefix, i), lifecycle.PhaseReady)
		assert.Equal(t, 1, runs(t, node))
		labels[fence(t, node).Cluster], labels["namespace "+s.Namespace] = true, true
	}
	assert.Len(t, labels, 4)
}

func TestAClusterCreatedAgainInheritsNothing(t *testing.T) {
	start(t, "--release-orphans")
	spec := `{namespace: tenant, nodes: {names: [node-1]}, warmups: [` + warmup("") + `]}`
	labtest.ApplyCluster(t, "etl", spec)
	s := settle(t, "etl")
	first := record(t, "node-1")
	job := runJob(t, s, "node-1", "job")

	old := beginDeletion(t, "etl")
	require.NoError(t, labtest.Client(t).Patch(t.Context(), old, client.RawPatch(types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`))))
	labtest.ApplyCluster(t, "etl", spec)
	assert.Empty(t, labtest.WaitPhase(t, "etl", lifecycle.PhasePending).AssignedNodes)
	requireUntouched(t, job)

	remove(t, job)
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	second := record(t, "node-1")
	assert.NotEqual(t, first.Owner.UID, second.Owner.UID)
	assert.NoDirExists(t, labtest.VarLib("node-1", "paddock", first.Kept[0].Path))
	assert.Equal(t, 1, runs(t, "node-1"))
}

// The operator's clusters have no namespace, so this drives an engine with the operator's rights.
func TestNamesakesInTwoNamespacesStayApart(t *testing.T) {
	start(t)
	engine, err := kubeengine.New(labtest.InstallOperator(t), kubeengine.Options{Lifecycle: lifecycle.Options{Manager: "namespaced"}})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- engine.Start(ctx) }()
	t.Cleanup(func() {
		stop()
		assert.NoError(t, <-stopped)
	})
	require.NoError(t, engine.WaitForSync(ctx))

	drive := func(c *lifecycle.Cluster, done func(lifecycle.Result) bool) {
		labtest.Eventually(t, c.Owner.String()+" follows", func() error {
			result, err := engine.Reconcile(ctx, *c)
			c.Status = result.Status
			return errors.Join(err, same(true, done(result)))
		})
	}
	create := func(namespace, node string) paddock.Placement {
		c := &lifecycle.Cluster{
			Owner:      paddock.Owner{Namespace: namespace, Name: "train", UID: types.UID("uid-" + namespace), Created: time.Now()},
			Generation: 1, Spec: lifecycle.Spec{Nodes: lifecycle.Nodes{Names: []string{node}}},
		}
		t.Cleanup(func() {
			c.Generation, c.Deleting = 2, true
			drive(c, func(r lifecycle.Result) bool { return r.Released })
		})
		drive(c, func(r lifecycle.Result) bool { return r.Status.Phase == lifecycle.PhaseReady })
		return c.Status.Placement
	}
	placements := map[string]paddock.Placement{tenant: create(tenant, "node-1"), outsider: create(outsider, "node-2")}

	for namespace, othersNode := range map[string]string{tenant: "node-2", outsider: "node-1"} {
		pod := podOn(othersNode, namespace, "trespasser", "true")
		pod.Spec.Tolerations = placements[namespace].Tolerations
		requireUnschedulable(t, pod)
	}
}
