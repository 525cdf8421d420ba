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
	"github.com/paddock/paddock/examples/internal/place"
)

func TestAPodThatNoNodeOfTheClusterCouldHoldIsNamed(t *testing.T) {
	cluster := &place.Cluster{Name: "etl"}
	closed := corev1.Node{
		Spec:   corev1.NodeSpec{Taints: []corev1.Taint{{Key: paddock.ClosedTaint, Effect: corev1.TaintEffectNoSchedule}}},
		Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourceCPU: apiresource.MustParse("32")}},
	}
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
		kubeflow + "{driver: {cores: 64, coreRequest: 500m}}":                                                          "",
		kubeflow + "{executor: {nodeSelector: {gpu: h100}}}":                                                           "the executor cannot fit",
		apache + `{sparkConf: {spark.executor.cores: "64"}}`:                                                           "the executor cannot fit",
	} {
		var obj unstructured.Unstructured
		require.NoError(t, yaml.Unmarshal([]byte(manifest), &obj))
		needs := cluster.Needs(&obj, nil)
		assert.Empty(t, cluster.Misfits(needs, nil), "a cluster with no nodes may get any")
		if warnings := cluster.Misfits(needs, []corev1.Node{closed}); want == "" {
			assert.Empty(t, warnings, manifest)
		} else if assert.Len(t, warnings, 1, manifest) {
			assert.Contains(t, warnings[0], want)
		}
	}
}
