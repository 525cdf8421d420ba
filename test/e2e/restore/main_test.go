//go:build e2e

// Package restore_test restores etcd, and objects from a backup, under the operator and paddockctl.
package restore_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
)

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Simulated: 3, Build: []string{labtest.OperatorPackage, "./examples/paddockctl"}})
}

const first, second, third = "sim-00001", "sim-00002", "sim-00003"

func on(node string) string { return "{nodes: {names: [" + node + "]}}" }

// runJob starts a pod of the cluster that holds the node.
func runJob(t *testing.T, node string) *corev1.Pod {
	t.Helper()
	r := labtest.Record(t, node)
	pod := labtest.NewPod(r.Namespace, "job", labtest.Forever)
	pod.Spec.NodeName, pod.Spec.RestartPolicy = node, corev1.RestartPolicyAlways
	pod.Spec.NodeSelector = map[string]string{paddock.ClusterKey: r.Owner.Label()}
	labtest.Create(t, pod)
	// The simulator has just restarted, and may have seen the pod before its node. An edit makes it look again.
	edits := 0
	labtest.Eventually(t, "the job runs", func() error {
		edits++
		phase := labtest.Kubectl(t, "annotate", "pod", pod.Name, "-n", pod.Namespace, "--overwrite", fmt.Sprint("edit=", edits), "-o", "jsonpath={.status.phase}")
		if phase != string(corev1.PodRunning) {
			return fmt.Errorf("it is %s", phase)
		}
		return nil
	})
	return pod
}

// endJob requires that nobody else has ended it.
func endJob(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
	require.Nil(t, pod.DeletionTimestamp)
	require.NoError(t, labtest.Client(t).Delete(t.Context(), pod))
}
