//go:build e2e

package kinds

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/workload"
)

// manifest returns an object in whose spec POD stands for a pod's template.
func manifest(apiVersion, kind, spec string) string {
	const pod = "template: {spec: {containers: [{name: main, image: a, resources: {requests: {cpu: 2, memory: 1Gi}}}]}}"
	const runOnce = "template: {spec: {restartPolicy: Never, containers: [{name: main, image: a, resources: {requests: {cpu: 1}}}]}}"
	spec = strings.NewReplacer("POD", pod, "ONCE", runOnce).Replace(spec)
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: %s}", apiVersion, kind, strings.ToLower(kind), spec)
}

const rayCluster = `{enableInTreeAutoscaling: true, headGroupSpec: {POD},
	workerGroupSpecs: [{groupName: a, POD, replicas: 2, numOfHosts: 2}, {groupName: b, POD, replicas: 1, maxReplicas: 1}]}`

// jobs has one of each kind.
var jobs = map[string]string{
	"Job": manifest("batch/v1", "Job", "{ONCE, parallelism: 5, completions: 3}"),
	"JobSet": manifest("jobset.x-k8s.io/v1alpha2", "JobSet",
		"{replicatedJobs: [{name: a, template: {spec: {ONCE}}}, {name: b, replicas: 2, template: {spec: {ONCE, parallelism: 3, completions: 3}}}]}"),
	"RayCluster": manifest("ray.io/v1", "RayCluster", rayCluster),
	"RayJob":     manifest("ray.io/v1", "RayJob", "{entrypoint: 'true', rayClusterSpec: "+rayCluster+"}"),
	"PyTorchJob": manifest("kubeflow.org/v1", "PyTorchJob", "{pytorchReplicaSpecs: {Master: {POD}, Worker: {POD, replicas: 2}}}"),
	"MPIJob":     manifest("kubeflow.org/v2beta1", "MPIJob", "{mpiReplicaSpecs: {Launcher: {POD}, Worker: {POD, replicas: 2}}}"),
	"TrainJob":   manifest("trainer.kubeflow.org/v1alpha1", "TrainJob", "{runtimeRef: {name: deepspeed-distributed}, trainer: {numNodes: 3}}"),
	"SparkApplication": manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication",
		"{type: Java, sparkVersion: 4.1.2, mainApplicationFile: 'local:///a.jar', driver: {}, executor: {instances: 2}}"),
}

// ends has the last status of the jobs whose controllers do not bring them to an end here.
var ends = map[string]string{
	"PyTorchJob": condition("Succeeded"), "MPIJob": condition("Failed"), "TrainJob": condition("Complete"),
	"RayJob":           `{"jobDeploymentStatus": "Complete"}`,
	"SparkApplication": `{"driverInfo": {}, "applicationState": {"state": "COMPLETED"}}`,
}

func condition(kind string) string {
	return fmt.Sprintf(`{"conditions": [{"type": %q, "status": "True", "reason": "Done", "message": "", "lastTransitionTime": "2026-01-02T03:04:05Z"}]}`, kind)
}

func end(t *testing.T, w *workload.Workload) {
	t.Helper()
	patch := client.RawPatch(types.MergePatchType, []byte(`{"status": `+ends[w.Kind.Kind]+"}"))
	require.NoError(t, labtest.Client(t).Status().Patch(t.Context(), w.Object, patch, client.FieldValidation("Strict")))
}

const jobLabel = "example.com/job"

// adopt creates a job, suspended and with a label for its pods, and returns it as the API server has stored it.
func adopt(t *testing.T, text string) *workload.Workload {
	t.Helper()
	w := open(t, parseAll(t, text)[0])
	if w.Object.GetNamespace() == "" {
		w.Object.SetNamespace("default")
	}
	require.NoError(t, w.Adopt())
	require.NoError(t, w.Label(jobLabel, w.Kind.Kind))
	require.NoError(t, labtest.Client(t).Create(t.Context(), w.Object, client.FieldValidation("Strict")))
	t.Cleanup(func() {
		labtest.Kubectl(t, "delete", w.Kind.Resource, "--namespace", w.Object.GetNamespace(), w.Object.GetName())
	})
	return w
}

func suspend(t *testing.T, w *workload.Workload, suspended bool) {
	t.Helper()
	patch := client.RawPatch(types.MergePatchType, w.Kind.SuspendPatch(suspended))
	require.NoError(t, labtest.Client(t).Patch(t.Context(), w.Object, patch, client.FieldValidation("Strict")))
	require.Equal(t, suspended, w.Suspended())
}

func TestEachJobsCRDHasTheFieldsThatTheTableNames(t *testing.T) {
	setUp(t)
	for _, kind := range (workload.Kinds{}).Jobs() {
		t.Run(kind.Kind, func(t *testing.T) {
			mapping, err := labtest.Client(t).RESTMapper().RESTMapping(kind.GroupKind)
			require.NoError(t, err)
			assert.Equal(t, mapping.Resource.Resource, kind.Resource)

			w := adopt(t, jobs[kind.Kind])
			assert.True(t, w.Suspended())
			sets, err := w.PodSets()
			require.NoError(t, err)
			require.NotEmpty(t, sets)
			for _, set := range sets {
				assert.Equal(t, kind.Kind, set.Template.Labels[jobLabel], set.Name)
			}
			if ends[kind.Kind] == "" {
				return
			}
			suspend(t, w, false)
			_, ended := w.Ended()
			assert.False(t, ended)
			end(t, w)
			_, ended = w.Ended()
			assert.True(t, ended)
		})
	}
}

func describe(spec *corev1.PodSpec) string {
	asked := resource.PodRequests(&corev1.Pod{Spec: *spec}, resource.PodResourcesOptions{})
	return fmt.Sprint(asked.Cpu(), " and ", asked.Memory())
}

// waitForPods waits until a job has the pods that its sets forecast, all on the cluster's node.
func waitForPods(t *testing.T, w *workload.Workload, sets []workload.PodSet) {
	t.Helper()
	var want []string
	for _, set := range sets {
		want = append(want, slices.Repeat([]string{describe(&set.Template.Spec)}, set.Count)...)
	}
	slices.Sort(want)
	labtest.Eventually(t, "the job has the pods "+fmt.Sprint(want), func() error {
		var pods corev1.PodList
		require.NoError(t, labtest.Client(t).List(t.Context(), &pods, client.MatchingLabels{jobLabel: w.Kind.Kind}))
		var got []string
		for i := range pods.Items {
			if pod := &pods.Items[i]; pod.Spec.NodeName != "" {
				require.Equal(t, "run", labtest.Node(t, pod.Spec.NodeName).Labels[paddock.ClusterKey])
				require.True(t, slices.ContainsFunc(sets, func(set workload.PodSet) bool { return hasLabelsOf(pod, set) }), pod.Labels)
				got = append(got, describe(&pod.Spec))
			}
		}
		if slices.Sort(got); !slices.Equal(want, got) || len(got) != len(pods.Items) {
			return fmt.Errorf("of its %d pods, these have a node: %v", len(pods.Items), got)
		}
		return nil
	})
}

func hasLabelsOf(pod *corev1.Pod, set workload.PodSet) bool {
	return labels.SelectorFromSet(set.Template.Labels).Matches(labels.Set(pod.Labels))
}

func TestTheRealControllersMakeThePodsThatTheTableForecasts(t *testing.T) {
	setUp(t)
	labtest.StartJobSet(t)
	labtest.StartKubeRay(t)
	up(t, "run", "{nodes: {count: 1}}")
	for kind, want := range map[string]string{"Job": "Complete", "JobSet": "Completed", "RayCluster": "", "RayJob": ""} {
		t.Run(kind, func(t *testing.T) {
			placed, _, err := paddockctl(t, jobs[kind], "place", "run", "-f", "-")
			require.NoError(t, err)
			w := adopt(t, placed)
			sets, err := w.PodSets()
			require.NoError(t, err)
			suspend(t, w, false)
			waitForPods(t, w, sets)
			if want == "" {
				suspend(t, w, true)
				labtest.Eventually(t, "the job has no pod", func() error {
					if left := labtest.Kubectl(t, "get", "pods", "-A", "-o", "name", "--selector", jobLabel+"="+kind); left != "" {
						return errors.New(left)
					}
					return nil
				})
				return
			}
			labtest.Eventually(t, "the job ends", func() error {
				require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(w.Object), w.Object))
				if how, _ := w.Ended(); how != want {
					return fmt.Errorf("its status is %v", w.Object.Object["status"])
				}
				return nil
			})
		})
	}
}
