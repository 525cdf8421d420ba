package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/examples/paddockctl/internal/manifest"
)

func prepared(t *testing.T, spec string, applications ...string) (manifest.Cluster, error) {
	t.Helper()
	m, err := manifest.Read("cluster", strings.NewReader(
		"{apiVersion: paddock.dev/v1alpha1, kind: VirtualCluster, metadata: {name: etl}, spec: {nodes: {count: 1}, "+spec+"}}"))
	require.NoError(t, err)
	file, err := manifest.ReadFile("applications", strings.NewReader(strings.Join(applications, "\n---\n")))
	require.NoError(t, err)
	err = prepareFor(&m.Clusters[0], file.Objects, nil)
	return m.Clusters[0], err
}

func sparkApplication(image, more string) string {
	return fmt.Sprintf("{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, metadata: {name: %s}, spec: {image: %[1]s, %s}}", image, more)
}

func TestAClusterGetsTheImagesAndPackagesOfItsApplications(t *testing.T) {
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: {imagePullSecrets: [name: pull],
		initContainers: [image: init], containers: [image: own, {image: local, imagePullPolicy: Never}]}}}}`
	cluster, err := prepared(t, "prePull: {images: [own]}, spark: {runAsUser: 1000}", job, "{apiVersion: v1, kind: Secret}",
		sparkApplication("first", "deps: {packages: ['g:a:1', 'g:b:1']}"), sparkApplication("second", "sparkConf: {spark.jars.packages: 'g:a:1, g:b:1'}"))
	require.NoError(t, err)
	assert.Equal(t, []string{"own", "init", "first", "second"}, cluster.Spec.PrePull.Images)
	assert.Equal(t, []string{"pull"}, cluster.Spec.PrePull.PullSecrets)
	require.Len(t, cluster.Spec.Warmups, 1)
	assert.EqualValues(t, 1000, *cluster.Spec.Warmups[0].RunAsUser)
	cache, _ := packageCache(cluster.Spec.Warmups)
	assert.True(t, cache.Holds([]string{"g:a:1", "g:b:1"}, nil))
	assert.NotEmpty(t, cluster.Rules)
}

func TestAClusterGetsTheImagesOfEveryWorkloadButThoseThatAreChosenAsItRuns(t *testing.T) {
	cluster, err := prepared(t, "", "{apiVersion: v1, kind: Pod, spec: {containers: [image: redis]}}",
		`{apiVersion: ray.io/v1, kind: RayCluster, spec: {headGroupSpec: {template: {spec: {containers: [image: head]}}},
			workerGroupSpecs: [template: {spec: {containers: [image: worker]}}]}}`,
		`{apiVersion: argoproj.io/v1alpha1, kind: Workflow, spec: {templates: [
			container: {image: "{{inputs.parameters.image}}"}, script: {image: python}, containerSet: {containers: [image: member]}]}}`)
	require.NoError(t, err)
	assert.Equal(t, []string{"redis", "head", "worker", "python", "member"}, cluster.Spec.PrePull.Images)
}

func TestAnApplicationThatTheClusterCannotServeIsRefused(t *testing.T) {
	const spec = "spark: {conf: {spark.kubernetes.container.image: spark, spark.jars.packages: 'g:a:1'}}"
	for want, application := range map[string]string{
		`"app" has other packages than cluster "etl"`: sparkApplication("app", "deps: {packages: ['g:b:1']}"),
		"nonsense":            sparkApplication("app", "deps: {packages: [nonsense]}"),
		"is placed":           sparkApplication("app", "driver: {template: {spec: {nodeSelector: {paddock.node-restriction.kubernetes.io/cluster: etl}}}}"),
		"is of no known kind": "{apiVersion: v1, kind: Pod, spec: {}}\n---\n{apiVersion: example.com/v1, kind: Batch, spec: {containers: [image: a]}}",
		"names no pod":        "{apiVersion: v1, kind: Secret}",
		"quantity":            `{apiVersion: v1, kind: Pod, spec: {overhead: {cpu: "1e-999999999"}}}`,
	} {
		_, err := prepared(t, spec, application)
		assert.ErrorContains(t, err, want)
	}
}
