//go:build e2e

package ctl

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

const (
	strictTenant = "strict"
	// podQuota is less than two nodes' pulls and warm-ups and a job would take.
	podQuota = "3"
	// collectAbove is how many finished pods Kubernetes keeps.
	collectAbove = 10
)

// Each of these has a test of its own. Here they all hold at once: tainted nodes, a LimitRange, a
// quota on pod objects, a pull secret only on the default account, and the collection of finished pods.
func TestAClusterIsCreatedScaledAndDeletedUnderAStrictAdministrator(t *testing.T) {
	setUp(t)
	operator := labtest.StartOperator(t)
	labtest.Kubectl(t, "taint", "nodes", "--all", "gpu=dedicated:NoSchedule")
	labtest.RestrictedNamespace(t, strictTenant)
	labtest.PullSecret(t, strictTenant, "login")
	labtest.Kubectl(t, "patch", "serviceaccount", "default", "-n", strictTenant, "-p", `{"imagePullSecrets": [{"name": "login"}]}`)
	restrain(t, strictTenant)
	restrain(t, labtest.OperatorNamespace)
	collector := startCollector(t)

	image := labtest.Push(t, labtest.Image{Name: "private-tools:1", Private: true, Shell: true})
	labtest.ApplyCluster(t, "strict", fmt.Sprintf(`{namespace: %s, nodes: {count: 2, tolerations: [{key: gpu, value: dedicated}]},
		prePull: {images: [%q]}, warmups: [{name: data, image: %[2]q, mountPath: /cache,
			command: [sh, -c, "echo run >>/cache/runs; until [ -e /cache/go ]; do sleep 0.1; done"]}]}`, strictTenant, image))
	nodes := labtest.WaitCluster(t, "strict", "two nodes", func(s lifecycle.Status) bool { return len(s.AssignedNodes) == 2 }).AssignedNodes

	// Creation, during which Kubernetes deletes a finished warm-up before the operator has seen it.
	waitForWarmup(t, nodes[0])
	waitForWarmup(t, nodes[1])
	finishWarmup(t, nodes[0])
	labtest.WaitState(t, nodes[0], allocator.Open)
	operator.Kill()
	finishWarmup(t, nodes[1])
	waitForNoHelpers(t, nodes[1], "status.phase!=Succeeded")
	require.NotEmpty(t, helpersOn(t, nodes[1], "status.phase=Succeeded"))
	addFinishedPods(t, collectAbove+1)
	// A collector's first round comes at once, and the next only after 20 seconds.
	collector.Kill()
	startCollector(t)
	waitForNoHelpers(t, nodes[1], "status.phase=Succeeded")
	unproven := fillingFile(t, nodes[1], "runs")
	labtest.StartOperator(t)
	labtest.Eventually(t, "the directory of the warm-up whose result was lost is deleted", func() error {
		if _, err := os.Stat(unproven); err == nil {
			return errors.New(unproven + " exists")
		}
		return nil
	})
	waitForWarmup(t, nodes[1])
	finishWarmup(t, nodes[1])
	labtest.WaitPhase(t, "strict", lifecycle.PhaseReady)

	// Scaling out, with a job on the new node, and in again.
	var added string
	for _, node := range labtest.Nodes(t) {
		if record(t, node.Name).State == allocator.Idle {
			added = node.Name
		}
	}
	labtest.PatchCluster(t, "strict", `{"nodes": {"count": 3}}`)
	waitForWarmup(t, added)
	finishWarmup(t, added)
	status := labtest.WaitPhase(t, "strict", lifecycle.PhaseReady)
	// No directory has been filled twice.
	for _, node := range append(nodes, added) {
		runs, err := os.ReadFile(cacheFile(t, node, "runs"))
		require.NoError(t, err)
		assert.Equal(t, "run\n", string(runs), node)
	}
	job := labtest.NewPod(strictTenant, "job", "cat /cache/runs; "+labtest.Forever)
	job.Spec.Containers[0].Image, job.Spec.Containers[0].ImagePullPolicy = image, corev1.PullAlways
	job.Spec.NodeSelector = map[string]string{corev1.LabelHostname: added}
	status.Placement.Apply(&job.Spec)
	labtest.Eventually(t, "the quota has room for a job", func() error { return labtest.Client(t).Create(t.Context(), job.DeepCopy()) })
	labtest.WaitPod(t, job, corev1.PodRunning)
	labtest.PatchCluster(t, "strict", `{"nodes": {"count": 1}}`)
	assert.Equal(t, []string{added}, labtest.WaitPhase(t, "strict", lifecycle.PhaseReady).AssignedNodes)
	assert.Equal(t, "run\n", labtest.Logs(t, job))

	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	labtest.DeleteCluster(t, "strict")
	for _, node := range labtest.Nodes(t) {
		assert.Equal(t, []corev1.Taint{{Key: "gpu", Value: "dedicated", Effect: corev1.TaintEffectNoSchedule}}, node.Spec.Taints, node.Name)
	}
	labtest.Kubectl(t, "taint", "nodes", "--all", "gpu-")
	assertNothingIsLeft(t)
}

// restrain gives a namespace a LimitRange and a quota until the test ends.
func restrain(t *testing.T, namespace string) {
	t.Helper()
	labtest.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: LimitRange, metadata: {namespace: %s, name: strict}, spec: {limits: [
	{type: Container, min: {cpu: 50m, memory: 96Mi}, max: {cpu: 400m, memory: 256Mi}, maxLimitRequestRatio: {memory: "2"}},
	{type: PersistentVolumeClaim, min: {storage: 1Gi}}]}}`, namespace))
	labtest.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: ResourceQuota, metadata: {namespace: %s, name: strict}, spec: {hard: {count/pods: %q}}}`, namespace, podQuota))
	t.Cleanup(func() { labtest.Kubectl(t, "delete", "limitrange,resourcequota", "strict", "-n", namespace) })
	labtest.Kubectl(t, "wait", "resourcequota/strict", "-n", namespace, "--for", "jsonpath={.status.used}", "--timeout", labtest.Patience.String())
}

// startCollector runs Kubernetes's own collector of pods beside the lab's, which has the default threshold of 12,500.
func startCollector(t *testing.T) *labtest.Process {
	t.Helper()
	return labtest.Start(t, "kube-controller-manager", asAdmin, "--leader-elect=false", "--secure-port=0",
		"--controllers=pod-garbage-collector-controller", fmt.Sprint("--terminated-pod-gc-threshold=", collectAbove))
}

// addFinishedPods stands in for other teams' jobs. The collector takes the oldest pods first, and so Paddock's before these.
func addFinishedPods(t *testing.T, count int) {
	t.Helper()
	for i := range count {
		pod := labtest.NewPod(metav1.NamespaceDefault, fmt.Sprint("finished-", i), "true")
		pod.Labels, pod.Spec.SchedulerName = map[string]string{"finished": "true"}, "none"
		labtest.Create(t, pod)
		succeeded := client.RawPatch(client.Merge.Type(), []byte(`{"status": {"phase": "Succeeded"}}`))
		require.NoError(t, labtest.Client(t).Status().Patch(t.Context(), pod, succeeded))
	}
}

// helpersOn names Paddock's pods on a node that match a field selector.
func helpersOn(t *testing.T, node, selector string) string {
	t.Helper()
	return labtest.Kubectl(t, "get", "pods", "-A", "-l", nodetask.Label, "--field-selector", "spec.nodeName="+node+","+selector, "-o", "name")
}

func waitForNoHelpers(t *testing.T, node, selector string) {
	t.Helper()
	labtest.Eventually(t, node+" has no helper pod with "+selector, func() error {
		if left := helpersOn(t, node, selector); left != "" {
			return errors.New(left)
		}
		return nil
	})
}

// fillingFile names a file of the node's only version, which may have yet to be shown.
func fillingFile(t *testing.T, node, name string) string {
	t.Helper()
	versions := record(t, node).Kept
	if len(versions) == 0 {
		return ""
	}
	return labtest.VarLib(node, "paddock", versions[0].Path, name)
}

func waitForWarmup(t *testing.T, node string) {
	t.Helper()
	labtest.Eventually(t, "the warm-up runs on "+node, func() error {
		_, err := os.Stat(fillingFile(t, node, "runs"))
		return err
	})
}

func finishWarmup(t *testing.T, node string) {
	t.Helper()
	require.NoError(t, os.WriteFile(fillingFile(t, node, "go"), nil, 0o644))
}
