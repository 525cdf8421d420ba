package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/workload"
)

// extended returns the cluster of a job whose template has a cache at /model, and settings for Spark.
func extended(t *testing.T, manifest string) (tc v1alpha1.TenantCluster, err error) {
	obj, cluster := &unstructured.Unstructured{}, newObject(kindTenant)
	require.NoError(t, yaml.Unmarshal([]byte(manifest), obj))
	require.NoError(t, yaml.Unmarshal([]byte(`{metadata: {namespace: research, name: of-the-job},
		spec: {serviceAccountName: default, spark: {keep: 1h}, warmups: [{name: model, mountPath: /model}]}}`), &cluster.Object))
	job, _ := workload.Kinds{}.Open(obj, nil)
	err = extendCluster(job, cluster)
	require.Empty(t, kubeengine.Decode(cluster, &tc))
	return tc, err
}

func application(conf string) string {
	return `{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, metadata: {name: etl},
		spec: {image: "spark:4", deps: {packages: ["com.example:app:1"]}, driver: {}, executor: {}, sparkConf: {` + conf + `}}}`
}

func TestOnlyAnApplicationGetsTheDriversRightsAndNotUnderTheDefaultAccount(t *testing.T) {
	tc, err := extended(t, application("spark.hadoop.fs.s3a.secret.key: hidden"))
	require.NoError(t, err)
	assert.Equal(t, "of-the-job", tc.Spec.ServiceAccountName)
	assert.NotEmpty(t, tc.Cluster().Rules)
	assert.Equal(t, "com.example:app:1", tc.Spec.Spark.Conf["spark.jars.packages"])
	assert.NotContains(t, tc.Spec.Spark.Conf, "spark.hadoop.fs.s3a.secret.key")

	tc, err = extended(t, "{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {containers: [{name: main}]}}}}")
	require.NoError(t, err)
	assert.Equal(t, "default", tc.Spec.ServiceAccountName)
	assert.Empty(t, tc.Cluster().Rules)
}

func TestAJobThatCouldNotBePlacedGetsNoCluster(t *testing.T) {
	for manifest, want := range map[string]string{
		"{apiVersion: batch/v1, kind: Job, metadata: {labels: {paddock.dev/place: etl}}}":                                                   "only one",
		"{apiVersion: batch/v1, kind: Job, spec: {template: {spec: {containers: [{volumeMounts: [{name: out, mountPath: /model/out}]}]}}}}": "within the read-only cache",
		application("spark.kubernetes.namespace: other"):                                                                                    "takes only the pods of",
	} {
		_, err := extended(t, manifest)
		assert.ErrorContains(t, err, want)
	}
}
