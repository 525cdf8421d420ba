//go:build e2e

package kinds

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
)

func file(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "manifest.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func application(spec string) string {
	return manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", "{image: spark, "+spec+"}")
}

func TestWhatCannotFitOrIsNotCachedIsNamed(t *testing.T) {
	setUp(t)
	labtest.PatchNode(t, "sim-00003", `{"metadata": {"labels": {"disk": "ssd"}}}`)
	const packages = "deps: {packages: ['g:a:1']}, "
	warnings := up(t, "fit", "{nodes: {count: 1}}", "--for", file(t, application(packages+"nodeSelector: {disk: ssd}, driver: {cores: 64}")))
	assert.Contains(t, warnings, `the driver cannot fit any node that cluster "fit" may get: it asks for 64 of cpu`)
	assert.NotContains(t, warnings, "the executor")
	assert.Equal(t, "fit", labtest.Node(t, "sim-00003").Labels[paddock.ClusterKey])

	for spec, want := range map[string]string{
		packages:                                "",
		packages + "driver: {cores: 64}":        `the driver cannot fit any node that cluster "fit" has now: it asks for 64 of cpu`,
		packages + "executor: {memory: 120g}":   "the executor cannot fit any node",
		packages + "nodeSelector: {disk: tape}": "its node selector or node affinity does not match",
		"deps: {packages: ['g:b:1', 'g:c:1']}":  `the packages g:b:1,g:c:1 are not cached on cluster "fit"`,
		packages + "executor: {memory: 1Gi}":    `spark.executor.memory is "1Gi"`,
	} {
		placed, warnings, err := paddockctl(t, application(spec), "place", "fit", "-f", "-")
		require.NoError(t, err)
		assert.Contains(t, warnings, want)
		if want == "" {
			assert.Empty(t, warnings)
			_, warnings, err = paddockctl(t, placed, "place", "fit", "-f", "-")
			require.NoError(t, err)
			assert.Empty(t, warnings, "placing it again")
		}
	}
}

const (
	simulationKind = "[{group: example.com, kind: Simulation, resource: simulations, pods: [{template: spec.solver.template}]}]"
	simulation     = "{apiVersion: example.com/v1, kind: Simulation, metadata: {name: s}, spec: {solver: {template: {spec: {containers: [image: solver]}}}}}"
)

func TestAConfiguredKindIsPreparedForAndPlaced(t *testing.T) {
	setUp(t)
	kinds := "--kinds=" + file(t, simulationKind)
	up(t, "own", "{nodes: {count: 1}}", "--for", file(t, simulation), kinds)
	assert.Contains(t, labtest.Kubectl(t, "get", "configmap", "paddock-spec-own", "--namespace", "paddock-system", "-o", "jsonpath={.data}"), "solver")

	_, _, err := paddockctl(t, simulation, "place", "own", "-f", "-")
	require.ErrorContains(t, err, "describe the kind with --kinds")
	placed, _, err := paddockctl(t, simulation, "place", "own", "-f", "-", kinds)
	require.NoError(t, err)
	assert.Contains(t, placed, paddock.ClusterKey+": own")
}
