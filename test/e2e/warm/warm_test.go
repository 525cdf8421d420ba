//go:build e2e

// Package warm tests kept caches and standby through the operator, on real kubelets.
package warm

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Nodes: 3, Build: []string{labtest.OperatorPackage, labtest.AgentPackage}})
}

// spec has a warm-up that notes each of its runs in a file named after the namespace.
func spec(namespace, node, keep, more string) string {
	return fmt.Sprintf(`{namespace: %s, nodes: {count: 1, selector: {matchLabels: {kubernetes.io/hostname: %s}}}, %s
		warmups: [{name: model, image: %q, mountPath: /model, runAsUser: 1000, %s command: [sh, -c, "echo ran >>/model/%[1]s.data"]}]}`,
		namespace, node, more, labtest.Busybox(), keep)
}

// data returns the names of the warm-ups' files that are anywhere in a node's caches.
func data(t *testing.T, node string) (names []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(labtest.VarLib(node, "paddock"), func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Ext(path) == ".data" {
			names = append(names, filepath.Base(path))
		}
		return nil
	}))
	return names
}

// runs starts a cluster, and returns what a placed pod finds in its cache. It then deletes both.
func runs(t *testing.T, name, spec string) string {
	t.Helper()
	labtest.ApplyCluster(t, name, spec)
	status := labtest.WaitPhase(t, name, lifecycle.PhaseReady)
	require.Equal(t, []string{status.Namespace + ".data"}, data(t, status.AssignedNodes[0]))
	job := labtest.NewPod(status.Namespace, name, "echo $(cat /model/*.data)")
	status.Placement.Apply(&job.Spec)
	labtest.Create(t, job)
	labtest.WaitPod(t, job, corev1.PodSucceeded)
	found := labtest.Logs(t, job)
	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	labtest.DeleteCluster(t, name)
	return found
}

func TestACacheServesItsTenantAgainAndNobodyElse(t *testing.T) {
	const node = "node-1"
	labtest.AddToPool(t)
	labtest.StartOperator(t)
	labtest.Namespace(t, "red")
	labtest.Namespace(t, "blue")

	assert.Equal(t, "ran\n", runs(t, "first", spec("red", node, "keep: 1h,", "")))
	assert.Equal(t, allocator.Idle, labtest.Record(t, node).State)
	version := labtest.Cache(t, node, "model")
	assert.Equal(t, "ran\n", runs(t, "second", spec("red", node, "keep: 1h,", "")))
	assert.Equal(t, version, labtest.Cache(t, node, "model"), "the warm-up does not run again")

	t.Log("Another tenant gets the node without that data.")
	assert.Equal(t, "ran\n", runs(t, "other", spec("blue", node, "keep: 1h,", "")))

	t.Log("So does a new namespace under an old name.")
	labtest.Kubectl(t, "delete", "namespace", "blue")
	labtest.Namespace(t, "blue")
	kept := labtest.Record(t, node).Kept[0].Path
	assert.Equal(t, "ran\n", runs(t, "namesake", spec("blue", node, "keep: 2s,", "")))
	assert.NoDirExists(t, labtest.VarLib(node, "paddock", kept))

	t.Log("A cache expires with no cluster alive.")
	labtest.Eventually(t, "the cache has gone", func() error {
		if kept := labtest.Record(t, node).Kept; len(kept) > 0 {
			return fmt.Errorf("the node keeps %+v", kept)
		}
		return nil
	})
	assert.Empty(t, data(t, node))
}

func TestANodeOnStandbyOpensWithNoPodRun(t *testing.T) {
	const node = "node-2"
	labtest.AddToPool(t)
	labtest.StartOperator(t)
	labtest.Namespace(t, "green")
	pull := fmt.Sprintf("prePull: {images: [%q]},", labtest.Busybox())
	labtest.ApplyCluster(t, "spare", spec("green", node, "", pull+"desiredState: Standby,"))
	labtest.WaitPhase(t, "spare", lifecycle.PhaseStandby)

	audit := labtest.StartAudit(t, labtest.OperatorUser)
	labtest.ApplyCluster(t, "train", spec("green", node, "", pull))
	labtest.WaitPhase(t, "train", lifecycle.PhaseReady)
	writes := audit.Writes(t)
	assert.False(t, slices.ContainsFunc(writes, func(r labtest.Request) bool { return r.Resource == "pods" && r.Verb == "create" }), "%v", writes)
	assert.Len(t, slices.DeleteFunc(writes, func(r labtest.Request) bool { return r.Resource != "nodes" || r.Code != 200 }), 1,
		"one write claims the node and opens it, since the guard covers it from its grant")

	labtest.DeleteCluster(t, "spare")
	assert.Equal(t, "ran\n", runs(t, "train", spec("green", node, "", pull)))
	var volumes corev1.PersistentVolumeClaimList
	require.NoError(t, labtest.Client(t).List(t.Context(), &volumes, client.InNamespace("green")))
	assert.Empty(t, volumes.Items)
}
