//go:build e2e

package upgrade_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/test/labtest"
)

// shutOut has a DaemonSet that the released guard keeps off claimed nodes.
const shutOut = "shut-out"

func addShutOutAgent(t *testing.T) {
	t.Helper()
	labtest.Namespace(t, shutOut)
	labtest.Apply(t, fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: %s, name: agent}, spec: {
		selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {
			nodeSelector: {example.com/device: "yes"}, containers: [{name: main, image: %q}]}}}}`, shutOut, labtest.Busybox()))
}

// assertFenced is for a claimed node, and a namespace that the released operator has created.
func assertFenced(t *testing.T, node, namespace string) {
	t.Helper()
	pod := labtest.NewPod(shutOut, "probe", "true")
	pod.Spec.NodeName = node
	assert.ErrorContains(t, labtest.Client(t).Create(t.Context(), pod, client.DryRunAll), "is claimed by a cluster", "an upgrade opens nothing")
	level := labtest.Kubectl(t, "get", "namespace", namespace, "-o", `jsonpath={.metadata.labels.pod-security\.kubernetes\.io/enforce}`)
	assert.Equal(t, "baseline", level)
}
