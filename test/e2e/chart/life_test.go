//go:build e2e

package chart

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

func operatorImage(t *testing.T) string {
	files := labtest.Program(t, "/operator", "operator")
	return labtest.Push(t, labtest.Image{Name: "operator:1", Copy: files, User: "65532:65532", Entrypoint: []string{"/operator"}})
}

// olderChart returns a copy of the chart whose VirtualCluster lacks a field.
func olderChart(t *testing.T, field string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(chart)))
	file := filepath.Join(dir, "templates/generated/crd-paddock.dev_virtualclusters.yaml")
	crd, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, bytes.ReplaceAll(crd, []byte(" "+field+":"), []byte(" former:")), 0o600))
	return dir
}

func TestHelmInstallsUpgradesUnderARunningJobAndUninstalls(t *testing.T) {
	t.Parallel()
	const operatorPods = "--selector=app.kubernetes.io/name=paddock-operator"
	kubectl := func(args ...string) string {
		return labtest.Kubectl(t, append(args, "--namespace", labtest.OperatorNamespace)...)
	}
	helm := func(args ...string) {
		labtest.Run(t, "helm", append(args, "--namespace", labtest.OperatorNamespace)...)
	}
	claim := func() string { return labtest.Node(t, "node-2").Annotations[paddock.ClaimAnnotation] }
	spec := fmt.Sprintf(`nodes: {count: 1}, warmups: [{name: data, image: %q, command: [touch, /cache/warm], mountPath: /cache}]`, labtest.Busybox())
	values := "--set=webhook.enabled=true,guard=false,image=" + operatorImage(t) + ",helperImage=" + labtest.Busybox()
	labtest.AddToPool(t, "node-2")
	idle := labtest.Node(t, "node-2")
	audit := labtest.StartAudit(t, labtest.OperatorUser)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(kubectl("logs", operatorPods, "--tail=30", "--ignore-errors"))
		}
	})

	t.Log("install: both replicas keep off the pool, although that puts them on one node")
	labtest.Kubectl(t, "apply", "-f", labtest.Path("examples/operator/config/namespace.yaml"))
	helm("install", "paddock", olderChart(t, "prepareDeadline"), values)
	kubectl("rollout", "status", "deployment/paddock-operator")
	assert.Equal(t, "node-1 node-1", kubectl("get", "pods", operatorPods, "-o", "jsonpath={.items[*].spec.nodeName}"))
	oldPods := strings.Fields(kubectl("get", "pods", operatorPods, "-o", "name"))

	labtest.ApplyCluster(t, "etl", "{"+spec+"}")
	status := labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	labtest.WaitWebhook(t)
	job := labtest.NewPod(status.Namespace, "job", "test -f /cache/warm || exit 1; "+labtest.Forever)
	job.Labels = map[string]string{labtest.PlaceLabel: "etl"}
	labtest.Create(t, job)
	labtest.WaitPod(t, job, corev1.PodRunning)
	container, claimed := job.Status.ContainerStatuses[0].ContainerID, claim()
	requireUndisturbed := func() {
		labtest.WaitPod(t, job, corev1.PodRunning)
		require.Nil(t, job.DeletionTimestamp)
		require.Equal(t, container, job.Status.ContainerStatuses[0].ContainerID)
		require.Equal(t, claimed, claim())
	}

	t.Log("upgrade: the CRD gains a field, and the parts that are turned on get their rights")
	edit := "apiVersion: paddock.dev/v1alpha1\nkind: VirtualCluster\nmetadata: {name: etl}\nspec: {prepareDeadline: 1h, " + spec + "}"
	require.ErrorContains(t, labtest.TryApply(t, edit), "prepareDeadline")
	const more = "--set=guard=true,pod.replicas=1,helperPodPatch.metadata.labels.team=platform"
	helm("upgrade", "paddock", chart, "--reset-then-reuse-values", more)
	kubectl("rollout", "status", "deployment/paddock-operator")
	kubectl(append([]string{"wait", "--for=delete", "--timeout", labtest.Patience.String()}, oldPods...)...)
	labtest.Apply(t, edit)
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	labtest.WaitWebhook(t)
	labtest.Kubectl(t, "wait", "--for=create", "--timeout", labtest.Patience.String(), "validatingadmissionpolicy/paddock-guard-v1")
	requireUndisturbed()
	for _, r := range audit.Requests(t) {
		assert.False(t, r.Denied, "the operator lacks the right to %v", r)
	}

	t.Log("an uninstall that comes too early loses nothing, and a new install goes on")
	helm("uninstall", "paddock")
	requireUndisturbed()
	assert.Empty(t, labtest.Kubectl(t, "get", "vc", "etl", "-o", "jsonpath={.metadata.deletionTimestamp}"))
	helm("install", "paddock", chart, values, more, "--set=webhook.enabled=false")
	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	labtest.DeleteCluster(t, "etl")

	helm("uninstall", "paddock")
	after := labtest.Node(t, "node-2")
	assert.Equal(t, idle.Labels, after.Labels)
	assert.Equal(t, idle.Annotations, after.Annotations)
	assert.Empty(t, after.Spec.Taints)
	caches, err := os.ReadDir(labtest.VarLib("node-2", "paddock"))
	require.NoError(t, err)
	assert.Empty(t, caches)
	assert.NotContains(t, labtest.Kubectl(t, "get", "deployments,clusterroles,pv,mutatingwebhookconfigurations", "-A", "-o", "name"), "paddock")
}
