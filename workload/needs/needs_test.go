package needs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/spark"
)

func TestAClusterGetsTheImagesOfGroupsThatHaveNoPodYet(t *testing.T) {
	var cluster lifecycle.Cluster
	require.NoError(t, needsOf(t, `{apiVersion: ray.io/v1, kind: RayCluster, spec: {
		headGroupSpec: {template: {spec: {imagePullSecrets: [name: pull], containers: [image: head, {image: local, imagePullPolicy: Never}]}}},
		workerGroupSpecs: [{replicas: 0, template: {spec: {initContainers: [image: head], containers: [image: worker]}}}]}}`).AddTo(&cluster, spark.Options{}))
	assert.Equal(t, []string{"head", "worker"}, cluster.Spec.PrePull.Images)
	assert.Equal(t, []string{"pull"}, cluster.Spec.PrePull.PullSecrets)
}

func TestAClusterCachesOneListOfPackages(t *testing.T) {
	application := func(packages string) string {
		return "{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, spec: {image: spark, deps: {packages: " + packages + "}}}"
	}
	first, other := needsOf(t, application("['g:a:1']")), needsOf(t, application("['g:a:1', 'g:b:1']"))
	var cluster lifecycle.Cluster
	for range 2 {
		require.NoError(t, first.AddTo(&cluster, spark.Options{}))
	}
	require.ErrorContains(t, other.AddTo(&cluster, spark.Options{}), "other packages")
	require.Len(t, cluster.Spec.Warmups, 1)
	assert.NotEmpty(t, cluster.Rules)

	placement := paddock.Placement{Caches: []paddock.Cache{{MountPath: cluster.Spec.Warmups[0].MountPath}}}
	assert.Empty(t, first.Uncached(placement))
	assert.Equal(t, []string{"g:a:1", "g:b:1"}, other.Uncached(placement))
	assert.Equal(t, []string{"g:a:1"}, first.Uncached(paddock.Placement{}))
}
