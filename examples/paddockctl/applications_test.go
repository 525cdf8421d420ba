package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/examples/paddockctl/internal/manifest"
	"github.com/paddock/paddock/internal/ivy"
	"github.com/paddock/paddock/workload"
	"github.com/paddock/paddock/workload/needs"
)

func prepared(t *testing.T, spec string, applications ...string) (manifest.Cluster, error) {
	t.Helper()
	cluster, _, err := preparedIn(t, needs.Pool{}, spec, applications...)
	return cluster, err
}

func preparedIn(t *testing.T, pool needs.Pool, spec string, applications ...string) (_ manifest.Cluster, warnings []string, err error) {
	t.Helper()
	m, err := manifest.Read("cluster", strings.NewReader(
		"{apiVersion: paddock.dev/v1alpha1, kind: VirtualCluster, metadata: {name: etl}, spec: {nodes: {count: 1}, "+spec+"}}"))
	require.NoError(t, err)
	file, err := manifest.ReadFile("applications", strings.NewReader(strings.Join(applications, "\n---\n")))
	require.NoError(t, err)
	read, err := applicationsIn(file.Objects, workload.Kinds{}, nil)
	if err == nil {
		warnings, err = prepareFor(&m.Clusters[0], read, pool)
	}
	return m.Clusters[0], warnings, err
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
	cache, _ := ivy.Find(paddock.Placement{Caches: []paddock.Cache{{MountPath: cluster.Spec.Warmups[0].MountPath}}})
	assert.True(t, cache.Holds([]string{"g:a:1", "g:b:1"}, nil))
	assert.NotEmpty(t, cluster.Rules)
}

func TestAClusterGetsTheImagesOfEveryWorkloadButThoseThatAreChosenAsItRuns(t *testing.T) {
	cluster, err := prepared(t, "", "{apiVersion: v1, kind: Pod, spec: {containers: [image: redis]}}",
		`{apiVersion: ray.io/v1, kind: RayCluster, spec: {headGroupSpec: {template: {spec: {containers: [image: head]}}},
			workerGroupSpecs: [template: {spec: {containers: [image: worker]}}]}}`,
		`{apiVersion: argoproj.io/v1alpha1, kind: Workflow, spec: {templates: [
			container: {image: "{{inputs.parameters.image}}"}, script: {image: python}, containerSet: {containers: [image: member]},
			resource: {action: create, manifest: "{apiVersion: batch/v1, kind: Job, spec: {parallelism: {{n}}, template: {spec: {containers: [image: made]}}}}"}]}}`)
	require.NoError(t, err)
	assert.Equal(t, []string{"redis", "head", "worker", "python", "member", "made"}, cluster.Spec.PrePull.Images)
}

func TestAnApplicationThatTheClusterCannotServeIsRefused(t *testing.T) {
	const spec = "spark: {conf: {spark.kubernetes.container.image: spark, spark.jars.packages: 'g:a:1'}}"
	for want, application := range map[string]string{
		`"app": it has other packages than cluster "etl"`: sparkApplication("app", "deps: {packages: ['g:b:1']}"),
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

func TestAClusterGetsNodesThatItsApplicationCanUseOrSaysThatThereAreNone(t *testing.T) {
	room := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("32"), corev1.ResourceMemory: resource.MustParse("64Gi")}
	pool := needs.Pool{Nodes: []allocator.Node{
		{InPool: true, Allocatable: room},
		{InPool: true, Allocatable: room, Labels: map[string]string{"disk": "ssd"}},
	}}
	for _, c := range []struct{ more, selector, warning string }{
		{"nodeSelector: {disk: ssd}", "disk in (ssd)", ""},
		{"driver: {cores: 64}", "<none>", `SparkApplication "app": the driver cannot fit any node that cluster "etl" may get: it asks for 64 of cpu`},
		{"executor: {nodeSelector: {disk: tape}}", "<none>", "the executor cannot fit any node"},
		{"nodeSelector: {disk: tape}", "<none>", "its node selector or node affinity does not match"},
	} {
		cluster, warnings, err := preparedIn(t, pool, "", sparkApplication("app", c.more))
		require.NoError(t, err)
		assert.Equal(t, c.selector, metav1.FormatLabelSelector(cluster.Spec.Nodes.Selector), c.more)
		assert.Equal(t, c.warning == "", len(warnings) == 0, warnings)
		assert.Contains(t, strings.Join(warnings, "\n"), c.warning)
	}
}
