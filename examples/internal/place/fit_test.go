package place_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/workload"
	"github.com/paddock/paddock/workload/needs"
)

func needsOf(t *testing.T, manifest string) needs.Needs {
	t.Helper()
	var obj unstructured.Unstructured
	require.NoError(t, yaml.Unmarshal([]byte(manifest), &obj))
	w, _ := workload.Kinds{}.Open(&obj, nil)
	n, err := needs.Of(w)
	require.NoError(t, err)
	return n
}

func TestPackagesThatAreNotCachedAreNamed(t *testing.T) {
	const head = "apiVersion: sparkoperator.k8s.io/v1beta2\nkind: SparkApplication\nspec: "
	cluster := &place.Cluster{Name: "etl"}
	assert.Empty(t, cluster.Uncached(needsOf(t, head+"{}")))
	warnings := cluster.Uncached(needsOf(t, head+"{deps: {packages: ['g:a:1', 'g:b:2']}}"))
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], `the packages g:a:1,g:b:2 are not cached on cluster "etl"`)
}

func TestAPodThatNoNodeOfTheClusterCouldHoldIsNamed(t *testing.T) {
	cluster := &place.Cluster{Name: "etl"}
	own := needs.Pool{Nodes: []allocator.Node{{
		InPool: true, Taints: []corev1.Taint{{Key: paddock.ClosedTaint, Effect: corev1.TaintEffectNoSchedule}},
		Allocatable: corev1.ResourceList{corev1.ResourceCPU: apiresource.MustParse("32"), corev1.ResourceMemory: apiresource.MustParse("64Gi")},
	}}}
	const (
		pod      = "apiVersion: v1\nkind: Pod\nspec: "
		kubeflow = "apiVersion: sparkoperator.k8s.io/v1beta2\nkind: SparkApplication\nspec: "
		apache   = "apiVersion: spark.apache.org/v1\nkind: SparkApplication\nspec: "
	)
	for manifest, want := range map[string]string{
		pod + "{containers: [{resources: {limits: {cpu: 32}}}], volumes: [{persistentVolumeClaim: {claimName: new}}]}": "",
		pod + "{containers: [{resources: {limits: {cpu: 64}}}]}":                                                       "it asks for 64 of cpu",
		pod + "{containers: [{}], nodeSelector: {gpu: h100}}":                                                          "its node selector",
		kubeflow + "{driver: {cores: 64}}":                                                                             `the driver cannot fit any node that cluster "etl" has now`,
		kubeflow + "{executor: {memory: 60g}}":                                                                         "it asks for 66Gi of memory",
		kubeflow + "{driver: {cores: 64, coreRequest: 500m}}":                                                          "",
		kubeflow + "{executor: {nodeSelector: {gpu: h100}}}":                                                           "the executor cannot fit",
		apache + `{sparkConf: {spark.executor.cores: "64"}}`:                                                           "the executor cannot fit",
	} {
		n := needsOf(t, manifest)
		assert.Empty(t, cluster.Misfits(n, needs.Pool{}), "a cluster with no nodes may get any")
		if warnings := cluster.Misfits(n, own); want == "" {
			assert.Empty(t, warnings, manifest)
		} else if assert.Len(t, warnings, 1, manifest) {
			assert.Contains(t, warnings[0], want)
		}
	}
}
