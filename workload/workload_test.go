package workload

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
)

const (
	rayJobHead   = "apiVersion: ray.io/v1\nkind: RayJob\nspec: "
	workflowHead = "apiVersion: argoproj.io/v1alpha1\nkind: Workflow\nspec: "
	trainJobHead = "apiVersion: trainer.kubeflow.org/v1alpha1\nkind: TrainJob\nspec: "
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(text), &obj.Object))
	return obj
}

func edit(obj *unstructured.Unstructured, lookup Lookup, change func(Template) error) error {
	w, _ := Kinds{}.Open(obj, lookup)
	return w.Edit(change)
}

// only is a lookup that knows one object.
func only(t *testing.T, kind, name, spec string) Lookup {
	return func(k schema.GroupVersionKind, n string) (*unstructured.Unstructured, error) {
		if k.Kind != kind || n != name {
			return nil, errors.New("not found")
		}
		return parse(t, "spec: "+spec), nil
	}
}

// addToAll adds a label, a selector, a toleration, a volume and mounts, and a ServiceAccount where there is none.
func addToAll(template Template) error {
	add := func(to object, list string, item object) {
		items, _ := to[list].([]any)
		to[list] = append(items, item)
	}
	spec := template.Spec()
	add(spec, "tolerations", object{"key": "new"})
	add(spec, "volumes", object{"name": "new"})
	for _, c := range (location{value: spec}).all("containers.*") {
		add(c.fields(), "volumeMounts", object{"name": "new"})
	}
	if spec["serviceAccountName"] == nil {
		spec["serviceAccountName"] = "new"
	}
	return errors.Join(
		unstructured.SetNestedField(spec, "1", "nodeSelector", "new"),
		unstructured.SetNestedField(template.Pod, "1", "metadata", "labels", "new"))
}

func TestARayJobGetsTheSubmitterThatKubeRayWouldMakeUp(t *testing.T) {
	const cluster = "rayClusterSpec: {headGroupSpec: {template: {spec: {containers: [image: ray, image: sidecar]}}}}"
	for mode, want := range map[string][]string{
		"null": {"ray", "ray"}, "K8sJobMode": {"ray", "ray"}, "HTTPMode": {"ray"}, "SidecarMode": {"ray"}, "InteractiveMode": {"ray"},
	} {
		var images []string
		require.NoError(t, edit(parse(t, rayJobHead+"{submissionMode: "+mode+", "+cluster+"}"), nil, func(template Template) error {
			images = append(images, location{value: template.Spec()}.all("containers.*")[0].text("image"))
			return nil
		}))
		assert.Equal(t, want, images, mode)
	}
}

func TestTheSubmitterOfARayJobRunsTheImageOfTheClusterThatItSelects(t *testing.T) {
	obj := parse(t, rayJobHead+"{clusterSelector: {ray.io/cluster: shared}}")
	require.NoError(t, edit(obj, only(t, "RayCluster", "shared", "{headGroupSpec: {template: {spec: {containers: [image: ray]}}}}"), addToAll))
	submitter := location{value: obj.Object}.get("spec.submitterPodTemplate.spec")
	assert.Equal(t, "ray", submitter.all("containers.*")[0].text("image"))
	assert.Equal(t, "1", submitter.text("nodeSelector.new"))
}

func TestAnEditOfAWorkflowReachesEachOfItsPodsOnce(t *testing.T) {
	obj := parse(t, workflowHead+`
  tolerations: [key: shared]
  podMetadata: {annotations: {a: b}}
  templates:
    - {name: plain, container: {image: a}, sidecars: [{image: b}, {image: c, mirrorVolumeMounts: true}]}
    - {name: selective, script: {source: x}, nodeSelector: {os: linux}, tolerations: []}
    - {name: set, containerSet: {containers: [image: d]}}
    - {name: steps, steps: [[inline: {container: {image: e}, tolerations: [key: own]}]]}`)
	require.NoError(t, edit(obj, nil, addToAll))
	assert.Equal(t, parse(t, workflowHead+`
  tolerations: [key: shared, key: new]
  nodeSelector: {new: "1"}
  serviceAccountName: new
  volumes: [name: new]
  podMetadata: {annotations: {a: b}, labels: {new: "1"}}
  templates:
    - name: plain
      container: {image: a, volumeMounts: [name: new]}
      sidecars: [{image: b, volumeMounts: [name: new]}, {image: c, mirrorVolumeMounts: true}]
    - {name: selective, script: {source: x, volumeMounts: [name: new]}, nodeSelector: {os: linux, new: "1"}, tolerations: []}
    - {name: set, containerSet: {containers: [image: d], volumeMounts: [name: new]}}
    - {name: steps, steps: [[inline: {container: {image: e, volumeMounts: [name: new]}, tolerations: [key: own, key: new]}]]}`), obj)
}

func TestAWorkflowKeepsTheAccountAndTolerationsOfTheTemplateThatItNames(t *testing.T) {
	obj := parse(t, workflowHead+"{workflowTemplateRef: {name: base, clusterScope: true}}")
	require.NoError(t, edit(obj, only(t, "ClusterWorkflowTemplate", "base", "{serviceAccountName: argo, tolerations: [key: gpu]}"), addToAll))
	spec := child(obj.Object, "spec")
	assert.NotContains(t, spec, "serviceAccountName")
	assert.Equal(t, []any{object{"key": "gpu"}, object{"key": "new"}}, spec["tolerations"])
}

func TestAnEditOfATrainJobBecomesOnePatchForEachJobOfItsRuntime(t *testing.T) {
	lookup := only(t, "ClusterTrainingRuntime", "mpi", `{template: {spec: {replicatedJobs: [
		{name: node, template: {spec: {template: {spec: {tolerations: [key: gpu], volumes: [name: ssh], containers: [{name: node, volumeMounts: [name: ssh]}]}}}}},
		{name: launcher, template: {spec: {template: {spec: {containers: [name: node]}}}}}]}}}`)
	const given = trainJobHead + `
  runtimeRef: {name: mpi}
  runtimePatches:
    - manager: example.com/user
      trainingRuntimeSpec: {template: {spec: {replicatedJobs: [
        {name: launcher, template: {spec: {template: {spec: {serviceAccountName: own, tolerations: [key: spot]}}}}}]}}}`
	const added = `nodeSelector: {new: "1"}, volumes: [name: new], containers: [{name: node, volumeMounts: [name: new]}]`
	want := parse(t, given+`
    - manager: paddock.dev/place
      trainingRuntimeSpec: {template: {spec: {replicatedJobs: [
        {name: node, template: {spec: {template: {metadata: {labels: {new: "1"}},
          spec: {serviceAccountName: new, tolerations: [key: gpu, key: new], `+added+`}}}}},
        {name: launcher, template: {spec: {template: {metadata: {labels: {new: "1"}},
          spec: {tolerations: [key: spot, key: new], `+added+`}}}}}]}}}`)
	obj := parse(t, given)
	for range 2 {
		require.NoError(t, edit(obj, lookup, addToAll))
		assert.Equal(t, want, obj)
	}
}

func TestPodsThatCannotBeReachedAreAnError(t *testing.T) {
	for text, want := range map[string]string{
		"apiVersion: jobset.x-k8s.io/v1alpha2\nkind: JobSet\nspec: {}":                                        "spec.replicatedJobs is missing",
		"apiVersion: kubeflow.org/v1\nkind: PyTorchJob\nspec: {pytorchReplicaSpecs: {Worker: {template: 1}}}": "spec.pytorchReplicaSpecs.Worker.template.spec must hold",
		"apiVersion: ray.io/v1\nkind: RayService\nspec: {}":                                                   "spec.rayClusterConfig is missing",
		rayJobHead + "{clusterSelector: {a: b}}":                                                              "spec.submitterPodTemplate is needed",
		workflowHead + "1":                                                                                    "spec must hold the spec of a workflow",
		workflowHead + "{workflowTemplateRef: {name: gone}}":                                                  `spec.workflowTemplateRef names WorkflowTemplate "gone"`,
		trainJobHead + "{}":                         "spec.runtimeRef must name a runtime",
		trainJobHead + "{runtimeRef: {name: gone}}": `names ClusterTrainingRuntime "gone", which has its pods' templates: not found`,
	} {
		assert.ErrorContains(t, edit(parse(t, text), only(t, "", "", ""), addToAll), want)
	}
}

func TestAKindThatOnlyDescribesPodsHasNone(t *testing.T) {
	const pods = "\nspec: {template: {spec: {containers: [image: a]}}}"
	assert.Empty(t, Guess(parse(t, "apiVersion: trainer.kubeflow.org/v1alpha1\nkind: ClusterTrainingRuntime"+pods)))
	assert.Len(t, Guess(parse(t, "apiVersion: example.com/v1\nkind: ClusterTrainingRuntime"+pods)), 1)
}
