package workload

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
)

const (
	jobHead        = "apiVersion: batch/v1\nkind: Job\nmetadata: {name: a}\nspec: "
	jobSetHead     = "apiVersion: jobset.x-k8s.io/v1alpha2\nkind: JobSet\nspec: "
	rayClusterHead = "apiVersion: ray.io/v1\nkind: RayCluster\nspec: "
	pyTorchHead    = "apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nspec: "
	mpiHead        = "apiVersion: kubeflow.org/v2beta1\nkind: MPIJob\nspec: "
	sparkHead      = "apiVersion: sparkoperator.k8s.io/v1beta2\nkind: SparkApplication\nspec: "
	// In a manifest of these tests, POD stands for this.
	plainPod = "template: {spec: {containers: [{name: node, image: a}]}}"
)

func openIn(t *testing.T, kinds Kinds, text string, lookup Lookup) *Workload {
	t.Helper()
	w, known := kinds.Open(parse(t, strings.ReplaceAll(text, "POD", plainPod)), lookup)
	require.True(t, known)
	return w
}

func open(t *testing.T, text string) *Workload {
	t.Helper()
	return openIn(t, Kinds{}, text, nil)
}

func podSets(t *testing.T, w *Workload) []PodSet {
	t.Helper()
	before := w.Object.DeepCopy()
	sets, err := w.PodSets()
	require.NoError(t, err)
	require.Equal(t, before, w.Object)
	return sets
}

func counts(t *testing.T, w *Workload) (all []int) {
	t.Helper()
	for _, set := range podSets(t, w) {
		all = append(all, set.Count)
	}
	return all
}

func requests(set PodSet) string {
	asked := resource.PodRequests(&corev1.Pod{Spec: set.Template.Spec}, resource.PodResourcesOptions{})
	return fmt.Sprint(asked.Cpu(), " ", asked.Memory())
}

func TestEachKindSaysHowManyPodsRunAtOnce(t *testing.T) {
	const lws = "apiVersion: leaderworkerset.x-k8s.io/v1\nkind: LeaderWorkerSet\nspec: "
	for _, c := range []struct {
		text string
		want []int
	}{
		{jobHead + "{POD}", []int{1}},
		{jobHead + "{POD, completions: 100}", []int{1}},
		{jobHead + "{POD, parallelism: 8}", []int{8}},
		{jobHead + "{POD, parallelism: 8, completions: 3}", []int{3}},
		{jobSetHead + "{replicatedJobs: [{template: {spec: {POD}}}, {replicas: 3, template: {spec: {POD, parallelism: 4}}}]}", []int{1, 12}},
		{jobSetHead + "{replicatedJobs: [{replicas: 2000000000, template: {spec: {POD, parallelism: 2000000000}}}]}", []int{1<<31 - 1}},
		{rayClusterHead + `{headGroupSpec: {POD}, workerGroupSpecs: [{POD, replicas: 3, numOfHosts: 2}, {POD, minReplicas: 2},
			{POD, replicas: 9, maxReplicas: 4}, {POD, replicas: 2, suspend: true}, {POD}]}`, []int{1, 6, 2, 4, 0, 0}},
		{rayClusterHead + "{enableInTreeAutoscaling: true, headGroupSpec: {POD}, workerGroupSpecs: [{POD}, {POD, maxReplicas: 0}]}", []int{1, 1, 0}},
		{rayJobHead + "{rayClusterSpec: {headGroupSpec: {POD}, workerGroupSpecs: [{POD, replicas: 3}]}}", []int{1, 3, 1}},
		{pyTorchHead + "{pytorchReplicaSpecs: {Master: {POD}, Worker: {POD, replicas: 7}}}", []int{1, 7}},
		{mpiHead + "{mpiReplicaSpecs: {Launcher: {POD}, Worker: {POD, replicas: 2}}}", []int{1, 2}},
		{lws + "{replicas: 2, leaderWorkerTemplate: {size: 4, workerTemplate: {spec: {}}}}", []int{8}},
		{lws + "{replicas: 2, leaderWorkerTemplate: {size: 4, workerTemplate: {spec: {}}, leaderTemplate: {spec: {}}}}", []int{6, 2}},
		{sparkHead + "{}", []int{1, 2}},
		{sparkHead + `{sparkConf: {spark.executor.instances: "5"}}`, []int{1, 5}},
		{sparkHead + `{sparkConf: {spark.executor.instances: "5"}, executor: {instances: 3}}`, []int{1, 3}},
		{sparkHead + "{dynamicAllocation: {enabled: true, minExecutors: 2, initialExecutors: 4, maxExecutors: 50}}", []int{1, 4}},
		{sparkHead + "{dynamicAllocation: {enabled: true}}", []int{1, 1}},
	} {
		assert.Equal(t, c.want, counts(t, open(t, c.text)), c.text)
	}
}

func TestATrainJobIsSizedByItsRuntimeAndItsTrainer(t *testing.T) {
	const step = "metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}"
	const job = trainJobHead + "{runtimeRef: {name: r}, trainer: {numNodes: 4, image: own, resourcesPerNode: {requests: {cpu: 8}}}}"
	under := func(spec string) []PodSet {
		return podSets(t, openIn(t, Kinds{}, job, only(t, "ClusterTrainingRuntime", "r", strings.ReplaceAll(spec, "POD", plainPod))))
	}
	describe := func(sets []PodSet) (lines []string) {
		for _, set := range sets {
			lines = append(lines, fmt.Sprint(set.Count, " of ", set.Template.Spec.Containers[0].Image, ", ", requests(set), set.After))
		}
		return lines
	}
	assert.Equal(t, []string{"1 of a, 0 0[]", "4 of own, 8 0[data]"}, describe(under(`{mlPolicy: {numNodes: 1}, template: {spec: {replicatedJobs: [
		{name: data, template: {spec: {POD}}},
		{name: node, dependsOn: [{name: data, status: Complete}], template: {`+step+`, spec: {POD}}}]}}}`)))
	assert.Equal(t, []string{"1 of own, 8 0[]", "3 of a, 8 0[]"}, describe(under(`{mlPolicy: {mpi: {runLauncherAsNode: true}}, template: {spec: {replicatedJobs: [
		{name: launcher, template: {`+step+`, spec: {POD}}},
		{name: node, template: {spec: {POD}}}]}}}`)))
}

func TestAJobOfAJobSetComesAfterAllThatHaveCompletedBeforeItsDependencies(t *testing.T) {
	sets := podSets(t, open(t, jobSetHead+`{replicatedJobs: [{name: data, template: {spec: {POD}}},
		{name: server, dependsOn: [{name: data, status: Complete}], template: {spec: {POD}}},
		{name: worker, dependsOn: [{name: server, status: Ready}], template: {spec: {POD}}}]}`))
	assert.Equal(t, []string{"data"}, sets[2].After)
}

func TestTheHeadOfARayClusterHasRoomForWhatKubeRayAdds(t *testing.T) {
	head := func(text string) string { return requests(podSets(t, open(t, text))[0]) }
	assert.Equal(t, "500m 512Mi", head(rayClusterHead+"{enableInTreeAutoscaling: true, headGroupSpec: {POD}}"))
	assert.Equal(t, "2 0", head(rayClusterHead+"{enableInTreeAutoscaling: true, autoscalerOptions: {resources: {requests: {cpu: 2}}}, headGroupSpec: {POD}}"))
	assert.Equal(t, "500m 200Mi", head(rayJobHead+"{submissionMode: SidecarMode, rayClusterSpec: {headGroupSpec: {POD}}}"))
}

func TestSparksPodsAskForWhatSparkWould(t *testing.T) {
	for spec, want := range map[string]string{
		"{}":                                     "1 1408Mi",
		"{executor: {cores: 4, memory: 8g}}":     "4 9011Mi",
		"{type: Python, executor: {memory: 8G}}": "1 11468Mi",
		"{executor: {cores: 4, coreRequest: 500m, memory: 512m, memoryOverhead: '100'}}":      "500m 612Mi",
		"{memoryOverheadFactor: '0.5', sparkConf: {spark.executor.memory: 2gb}}":              "1 3Gi",
		"{sparkConf: {spark.memory.offHeap.enabled: 'true', spark.memory.offHeap.size: 1g}}":  "1 2432Mi",
		"{executor: {sidecars: [{name: log, resources: {requests: {cpu: 1, memory: 1Mi}}}]}}": "2 1409Mi",
	} {
		assert.Equal(t, want, requests(podSets(t, open(t, sparkHead+spec))[1]), spec)
	}

	executor := podSets(t, open(t, sparkHead+`
  nodeSelector: {zone: a}
  sparkConf: {spark.executor.resource.fpga.vendor: example.com, spark.executor.resource.fpga.amount: "3"}
  executor: {gpu: {name: nvidia.com/gpu, quantity: 2}, tolerations: [key: gpu], template: {spec: {nodeSelector: {disk: ssd}}}}`))[1].Template.Spec
	asked := executor.Containers[0].Resources.Requests
	assert.Equal(t, "2 3", fmt.Sprint(asked.Name("nvidia.com/gpu", ""), " ", asked.Name("example.com/fpga", "")))
	assert.Equal(t, map[string]string{"zone": "a", "disk": "ssd"}, executor.NodeSelector)
	assert.Equal(t, []corev1.Toleration{{Key: "gpu"}}, executor.Tolerations)
}

func TestASizeThatCannotBeReadIsAnErrorButNoBarToAnEdit(t *testing.T) {
	for text, want := range map[string]string{
		jobHead + "{POD, parallelism: many}":                                       "spec.parallelism must be a whole number",
		jobHead + "{POD, completions: -1}":                                         "spec.completions must be a whole number",
		pyTorchHead + "{pytorchReplicaSpecs: {Worker: {POD, replicas: 1.5}}}":      "spec.pytorchReplicaSpecs.Worker.replicas must be",
		jobHead + "{template: {spec: {containers: [resources: {limits: [cpu]}]}}}": "spec.template.spec.containers[0].resources.limits",
		sparkHead + "{driver: {memory: 4Gi}}":                                      `spark.driver.memory is "4Gi", and must be a size such as 512m`,
		sparkHead + "{driver: {memory: 99999999t}}":                                "must be a size",
		sparkHead + "{sparkConf: {spark.executor.instances: x}}":                   "must be a whole number",
	} {
		w := open(t, text)
		_, err := w.PodSets()
		require.ErrorContains(t, err, want)
		require.NoError(t, w.Label("a", "b"))
	}
}

func TestOnlyAWorkloadThatScalesItselfMayComeToRunMorePods(t *testing.T) {
	const groups = "headGroupSpec: {POD}, workerGroupSpecs: [{POD, replicas: 1, maxReplicas: 4, numOfHosts: 2}]}"
	for text, want := range map[string]int{
		rayClusterHead + "{" + groups:                                        2,
		rayClusterHead + "{enableInTreeAutoscaling: true, " + groups:         8,
		sparkHead + "{dynamicAllocation: {maxExecutors: 50}}":                2,
		sparkHead + "{dynamicAllocation: {enabled: true, maxExecutors: 50}}": 50,
		sparkHead + "{dynamicAllocation: {enabled: true}}":                   1<<31 - 1,
	} {
		assert.Equal(t, want, podSets(t, open(t, text))[1].Most, text)
	}
}
