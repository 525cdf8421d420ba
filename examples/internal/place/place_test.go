package place

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/spark"
)

func etl() *Cluster {
	return &Cluster{Name: "etl", Namespace: "team", Placement: paddock.Placement{
		NodeSelector:       map[string]string{paddock.ClusterKey: "etl"},
		Tolerations:        []corev1.Toleration{{Key: paddock.ClusterKey, Value: "etl"}},
		ServiceAccountName: "runner",
		Caches:             []paddock.Cache{{Name: "models", ClaimName: "c1", MountPath: "/cache"}},
		Scratch:            []paddock.Cache{{Name: "tmp", ClaimName: "c2", MountPath: "/scratch"}},
	}}
}

// parse reads YAML, in which KEY stands for the cluster's label.
func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(strings.ReplaceAll(text, "KEY", paddock.ClusterKey)), &obj.Object))
	return obj
}

func pod(t *testing.T, spec string) *unstructured.Unstructured {
	t.Helper()
	return parse(t, "apiVersion: v1\nkind: Pod\nmetadata: {name: job}\nspec: "+spec)
}

func TestEachWorkloadIsPlacedAndKeepsAllThatItHad(t *testing.T) {
	const given = `{future: {big: 9007199254740993}, nodeSelector: null, tolerations: [{key: gpu, future: 1}],
		initContainers: [{name: init, volumeMounts: []}],
		containers: [{name: main, future: [x], resources: {limits: {cpu: 0.5, memory: 1024Mi}}}]}`
	const mounts = `volumeMounts: [{name: paddock-cache-models, mountPath: /cache, subPath: ., readOnly: true}, {name: paddock-cache-tmp, mountPath: /scratch, subPath: .}]`
	const want = `{future: {big: 9007199254740993}, nodeSelector: {KEY: etl}, tolerations: [{key: gpu, future: 1}, {key: KEY, value: etl}],
		serviceAccountName: runner, initContainers: [{name: init, ` + mounts + `}],
		containers: [{name: main, future: [x], resources: {limits: {cpu: 0.5, memory: 1024Mi}}, ` + mounts + `}],
		volumes: [{name: paddock-cache-models, persistentVolumeClaim: {claimName: c1}}, {name: paddock-cache-tmp, persistentVolumeClaim: {claimName: c2}}]}`
	const usual = "spec: {future: 1, template: {spec: %s}}"
	const ray = "{headGroupSpec: {template: {spec: %[1]s}}, workerGroupSpecs: [{template: {spec: %[1]s}}]}"
	for kind, body := range map[string]string{
		"v1 Pod": "spec: %s", "v1 PodTemplate": "template: {spec: %s}", "v1 ReplicationController": usual,
		"apps/v1 DaemonSet": usual, "apps/v1 Deployment": usual, "apps/v1 ReplicaSet": usual, "apps/v1 StatefulSet": usual,
		"batch/v1 Job": usual, "batch/v1 CronJob": "spec: {jobTemplate: {" + usual + "}}",
		"jobset.x-k8s.io/v1alpha2 JobSet":             "spec: {replicatedJobs: [{template: {spec: {template: {spec: %[1]s}}}}, {template: {spec: {template: {spec: %[1]s}}}}]}",
		"leaderworkerset.x-k8s.io/v1 LeaderWorkerSet": "spec: {leaderWorkerTemplate: {leaderTemplate: {spec: %[1]s}, workerTemplate: {spec: %[1]s}}}",
		"kubeflow.org/v1 PyTorchJob":                  "spec: {pytorchReplicaSpecs: {Master: {template: {spec: %[1]s}}, Worker: {template: {spec: %[1]s}}}}",
		"kubeflow.org/v2beta1 MPIJob":                 "spec: {mpiReplicaSpecs: {Launcher: {template: {spec: %[1]s}}, Worker: {template: {spec: %[1]s}}}}",
		"ray.io/v1 RayCluster":                        "spec: " + ray,
		"ray.io/v1 RayService":                        "spec: {rayClusterConfig: " + ray + "}",
		"ray.io/v1 RayJob":                            "spec: {rayClusterSpec: " + ray + ", submitterPodTemplate: {spec: %[1]s}}",
		"ray.io/v1 RayCronJob":                        "spec: {jobTemplate: {submissionMode: SidecarMode, rayClusterSpec: " + ray + "}}",
	} {
		head := "apiVersion: " + strings.Replace(kind, " ", "\nkind: ", 1)
		obj := parse(t, head+"\nmetadata: {name: job}\n"+fmt.Sprintf(body, given))
		for range 2 {
			require.NoError(t, etl().Place(obj, nil), kind)
			assert.Equal(t, parse(t, head+"\nmetadata: {name: job, namespace: team}\n"+fmt.Sprintf(body, want)), obj, kind)
		}
	}
}

func TestEachSparkKindIsPlacedOnce(t *testing.T) {
	samples, err := filepath.Glob("../../../spark/testdata/*.yaml")
	require.NoError(t, err)
	require.Len(t, samples, len(spark.Kinds()))
	for _, path := range samples {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		obj := parse(t, string(text))
		obj.SetNamespace("")
		require.False(t, IsPlaced(obj), path)
		require.NoError(t, etl().Place(obj, nil), path)
		assert.Equal(t, "team", obj.GetNamespace())
		pods, err := etl().podsOf(obj, nil)
		require.NoError(t, err)
		assert.Len(t, pods, 2, path)
		assert.True(t, IsPlaced(obj), path)

		again := obj.DeepCopy()
		require.NoError(t, etl().Place(again, nil), path)
		assert.Equal(t, obj, again, path)
	}
}

const application = "apiVersion: sparkoperator.k8s.io/v1beta2\nkind: SparkApplication\nmetadata: {name: job}\nspec: "

func TestADirectoryThatLeftTheSpecLeavesThePod(t *testing.T) {
	for _, obj := range []*unstructured.Unstructured{pod(t, "{containers: [name: main]}"), parse(t, application+"{image: spark}")} {
		fresh, cluster := obj.DeepCopy(), etl()
		require.NoError(t, cluster.Place(obj, nil))
		cluster.Placement.Caches = nil
		require.NoError(t, cluster.Place(obj, nil))
		require.NoError(t, cluster.Place(fresh, nil))
		assert.Equal(t, fresh, obj)
	}
}

func affinity(terms ...string) string {
	return "{affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [" +
		strings.Join(terms, "]}, {matchExpressions: [") + "]}]}}}}"
}

func TestWhatWouldNotWorkIsRefusedAndLeftAsItWas(t *testing.T) {
	for _, c := range []struct {
		obj  *unstructured.Unstructured
		want string
	}{
		{parse(t, "apiVersion: v1\nkind: Pod\nmetadata: {name: job, namespace: default}\nspec: {}"), `metadata.namespace is "default", but cluster "etl" takes only the pods of "team"`},
		{parse(t, "apiVersion: v1\nkind: Pod\nmetadata: {name: job, namespace: 7}\nspec: {}"), `metadata.namespace is "7"`},
		{parse(t, "apiVersion: v1\nkind: Pod\nspec: {}"), "it has no metadata"},
		{parse(t, "apiVersion: batch/v1\nkind: Job\nmetadata: {name: job}\nspec: {containers: []}"), "spec.template.spec must hold the spec of a pod"},
		{pod(t, "{nodeName: n1}"), `Pod "job": spec.nodeName passes by the scheduler`},
		{pod(t, "{nodeSelector: {KEY: ml}}"), `spec.nodeSelector puts it on "ml" already`},
		{pod(t, affinity("{key: KEY, operator: DoesNotExist}")), "spec.affinity.nodeAffinity rules out"},
		{pod(t, affinity("{key: KEY, operator: In, values: [ml]}", "{key: KEY, operator: NotIn, values: [etl]}")), "rules out"},
		{pod(t, "{volumes: [{name: paddock-cache-tmp, emptyDir: {}}]}"), "spec.volumes[0] is named"},
		{pod(t, "{containers: [{name: a, volumeMounts: [{name: v, mountPath: /cache/out}]}]}"), `within the read-only cache "models"`},
		{pod(t, "{containers: [{name: a, volumeMounts: [{name: v, mountPath: /cache/}]}]}"), "within the read-only cache"},
		{pod(t, "{containers: [null]}"), "an empty item"},
		{pod(t, "{containers: {name: a}}"), `"spec.containers" is {"name":"a"}: give a list`},
		{pod(t, `{containers: [resources: {limits: {cpu: "1e-999999999"}}]}`), "give a quantity"},
		{parse(t, application+`{driver: {template: {spec: {overhead: {cpu: "1e-999999999"}}}}}`), "give a quantity"},
		{parse(t, application+`{driver: {sidecars: [resources: {limits: {cpu: "1e-999999999"}}]}}`), "quantity"},
		{parse(t, application+"{executor: {template: {spec: {nodeName: n1}}}}"), "spec.executor.template.spec.nodeName"},
		{parse(t, application+"{sparkConf: {spark.kubernetes.namespace: default}}"), `spark.kubernetes.namespace is "default"`},
		{parse(t, application+"{sparkVersion: 2.4.8}"), "Spark 3 or later"},
	} {
		before := c.obj.DeepCopy()
		assert.ErrorContains(t, etl().Place(c.obj, nil), c.want)
		assert.Equal(t, before, c.obj, c.want)
	}
}

func TestWhatOnlyLooksLikeAConflictIsPlaced(t *testing.T) {
	for _, spec := range []string{
		affinity("{key: KEY, operator: DoesNotExist}", "{key: zone, operator: In, values: [a]}"),
		affinity("{key: KEY, operator: In, values: [etl, ml]}"),
		"{nodeName: n1, nodeSelector: {KEY: etl}}",
		"{containers: [{name: a, volumeMounts: [{name: v, mountPath: /cache2}, {name: v, mountPath: /scratch/out}]}]}",
		"{containers: [{name: a, volumeMounts: [{name: v, mountPath: /cache}, {name: w, mountPath: /cache/out}]}]}",
	} {
		assert.NoError(t, etl().Place(pod(t, spec), nil), spec)
	}
}

func TestAPodsReferencesLeaveOutWhatThePlacementBrings(t *testing.T) {
	obj := pod(t, `{serviceAccountName: loader, imagePullSecrets: [name: pull],
		containers: [{name: a}, {name: b, envFrom: [configMapRef: {name: settings}, secretRef: {name: spare, optional: true}]}]}`)
	require.NoError(t, etl().Place(obj, nil))
	refs, err := etl().References(obj, nil)
	require.NoError(t, err)
	assert.Equal(t, []spark.Reference{{Kind: "ConfigMap", Name: "settings"}, {Kind: "Secret", Name: "pull"}, {Kind: "ServiceAccount", Name: "loader"}}, refs)
}

func TestPodsOfAnUnknownKindAreAnErrorUnlessTheWebhookWillPlaceThem(t *testing.T) {
	const head = "apiVersion: example.com/v1\nkind: Batch\nmetadata: {name: job}\nspec: "
	for spec, at := range map[string]string{
		"{tasks: [{template: {spec: {containers: [image: a]}}}]}": "spec.tasks[0].template.spec",
		"{predictor: {containers: [image: a]}}":                   "spec.predictor",
	} {
		assert.ErrorContains(t, CheckUnknown(parse(t, head+spec)), `Batch "job" of example.com/v1 has pods at `+at+",")
	}
	for _, spec := range []string{
		"{template: {metadata: {labels: {paddock.dev/place: etl}}, spec: {containers: [image: a]}}}",
		"{containers: [name: only-watched]}",
	} {
		assert.NoError(t, CheckUnknown(parse(t, head+spec)), spec)
	}
}

func TestWhatAWorkflowCreatesIsPlacedOrRefused(t *testing.T) {
	workflow := func(manifest string) *unstructured.Unstructured {
		return parse(t, fmt.Sprintf("{apiVersion: argoproj.io/v1alpha1, kind: Workflow, metadata: {name: w}, "+
			"spec: {templates: [resource: {action: create, manifest: %q}]}}", manifest))
	}
	const job = "{apiVersion: batch/v1, kind: Job, metadata: {name: j, namespace: '{{workflow.namespace}}'}, spec: {template: {spec: {containers: [image: a]}}}}"
	for _, manifest := range []string{job, application + "{image: spark}"} {
		obj := workflow(manifest)
		require.NoError(t, etl().Place(obj, nil))
		templates, _, err := unstructured.NestedSlice(obj.Object, "spec", "templates")
		require.NoError(t, err)
		step, _ := templates[0].(object)
		placed, _, err := unstructured.NestedString(step, "resource", "manifest")
		require.NoError(t, err)
		assert.True(t, IsPlaced(parse(t, placed)), placed)
		assert.Equal(t, "team", parse(t, placed).GetNamespace())

		again := obj.DeepCopy()
		require.NoError(t, etl().Place(again, nil))
		assert.Equal(t, obj, again)
	}

	sized := strings.Replace(job, "image: a", "{image: a, resources: {{inputs.parameters.size}}}", 1)
	for manifest, want := range map[string]string{
		strings.Replace(job, "{{workflow.namespace}}", "other", 1): `spec.templates[0].resource.manifest: Job "j": metadata.namespace is "other"`,
		strings.Replace(job, "batch/v1", "example.com/v1", 1):      "is of no kind that can be placed",
		sized: "or give it the label paddock.dev/place",
	} {
		assert.ErrorContains(t, etl().Place(workflow(manifest), nil), want)
	}
	assert.NoError(t, etl().Place(workflow(strings.Replace(sized, "name: j", "labels: {paddock.dev/place: etl}", 1)), nil))
}
