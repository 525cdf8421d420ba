package spark_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/ivy"
	"github.com/paddock/paddock/spark"
)

func resolvingArgs(settings string) []string {
	return []string{
		"driver", "--packages", "com.example:app:1.0",
		"--conf", "spark.jars.ivySettings=" + settings, "--conf", "spark.jars.repositories=", "--queue",
	}
}

// placementFor is the tests' placement once its cluster has been edited.
func placementFor(t *testing.T, edits spark.Conf) paddock.Placement {
	t.Helper()
	p := placement(t)
	p.Caches[0].MountPath = needs(t, with(edits), spark.Options{}).Warmups[0].MountPath
	return p
}

func TestBehindARemoteSubmitterOnlyTheDriverResolves(t *testing.T) {
	s := submit(t, spark.Job{Remote: true, Conf: with(spark.Conf{"spark.driver.extraClassPath": "/mine.jar", "spark.jars.ivySettings": "/etc/ivy.xml"})})
	assert.NotContains(t, s.Conf, "spark.jars.packages")
	assert.NotContains(t, s.Conf, "spark.jars.ivySettings")
	assert.Equal(t, "/mine.jar", s.Conf["spark.driver.extraClassPath"])
	var pod corev1.Pod
	require.NoError(t, yaml.UnmarshalStrict([]byte(s.Files["driver.yaml"]), &pod))
	assert.Equal(t, resolvingArgs(cache(t).OfflineSettings()), pod.Spec.Containers[0].Args)

	for name, spec := range map[string]string{"kubeflow-application": "spec", "kubeflow-schedule": "spec.template"} {
		obj := place(t, sample(t, name))
		assert.Nil(t, at(obj, spec+".deps.packages"))
		assert.NotContains(t, at(obj, spec+".sparkConf"), "spark.jars.packages")
		assert.Equal(t, resolvingArgs(cache(t).OfflineSettings()), podAt(t, obj, podsOf[name][0]).Containers[0].Args)
	}
}

func TestPackagesStayUnlessTheDriverIsSureToResolveThem(t *testing.T) {
	for why, spec := range map[string]string{
		"they are not the cluster's":       `{deps: {packages: [com.example:app:1.0], excludePackages: [a:b]}}`,
		"the submitter uploads with them":  `{sparkConf: {spark.kubernetes.file.upload.path: "s3a://jobs"}}`,
		"it builds the pod with them":      `{sparkConf: {spark.kubernetes.driver.pod.featureSteps: com.example.Step}}`,
		"it is the driver":                 `{mode: client}`,
		"the driver has its own arguments": `{driver: {template: {spec: {containers: [{name: main, args: [wait-for-db]}]}}}}`,
		"or its own command":               `{driver: {template: {spec: {containers: [{name: main, command: [/start]}]}}}}`,
	} {
		obj := place(t, edited(t, "kubeflow-application", spec))
		assert.Equal(t, []any{"com.example:app:1.0"}, at(obj, "spec.deps.packages"), why)
		assert.NotContains(t, at(obj, "spec.sparkConf"), "spark.jars.ivySettings", why)
		assert.NotContains(t, podAt(t, obj, "spec.driver.template.spec").Containers[0].Args, "--packages", why)
	}
}

func TestAPlacedObjectFollowsANewPlacement(t *testing.T) {
	obj := place(t, edited(t, "kubeflow-application", `{sparkConf: {spark.jars.ivySettings: /etc/ivy.xml}}`))
	args := func() []string { return podAt(t, obj, "spec.driver.template.spec").Containers[0].Args }

	moved := placementFor(t, spark.Conf{keyImage: "spark:4.1.3"})
	require.NoError(t, spark.Place(obj, moved, spark.PodOptions{}))
	newCache, _ := ivy.Find(moved)
	assert.Equal(t, resolvingArgs(newCache.OfflineSettings()), args())

	other := placementFor(t, spark.Conf{"spark.jars.packages": "com.example:app:2.0"})
	require.NoError(t, spark.Place(obj, other, spark.PodOptions{}))
	assert.Empty(t, args())
	assert.Subset(t, at(obj, "spec.sparkConf"), map[string]any{"spark.jars.packages": "com.example:app:1.0", "spark.jars.ivySettings": "/etc/ivy.xml"})

	obj = place(t, sample(t, "apache-application"))
	require.NoError(t, spark.Place(obj, other, spark.PodOptions{}))
	newCache, _ = ivy.Find(other)
	assert.Subset(t, at(obj, "spec.sparkConf"), map[string]any{"spark.jars.ivySettings": newCache.FallbackSettings()})
}
