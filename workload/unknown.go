package workload

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// passive are kinds that describe pods and run none.
var passive = sets.New(
	schema.GroupKind{Group: trainerGroup, Kind: "TrainingRuntime"},
	schema.GroupKind{Group: trainerGroup, Kind: "ClusterTrainingRuntime"},
	schema.GroupKind{Group: argoGroup, Kind: "ClusterWorkflowTemplate"},
	schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"},
	schema.GroupKind{Group: "kyverno.io", Kind: "Policy"},
	schema.GroupKind{Group: "kyverno.io", Kind: "ClusterPolicy"},
)

// Guess returns what looks like a pod template in an object whose kind is not in the table: whatever has
// a list of containers with an image. The templates are only to be read.
func Guess(obj *unstructured.Unstructured) []Template {
	if passive.Has(obj.GroupVersionKind().GroupKind()) {
		return nil
	}
	return guess(location{value: obj.Object})
}

func guess(p location) (found []Template) {
	if spec := p.get("spec"); hasContainers(spec) {
		return []Template{{At: spec.at, Pod: p.fields()}}
	}
	if hasContainers(p) {
		return []Template{{At: p.at, Pod: object{"spec": p.value}}}
	}
	for _, c := range p.items() {
		found = append(found, guess(c)...)
	}
	return found
}

func hasContainers(spec location) bool {
	_, isList := spec.fields()["containers"].([]any)
	return isList && len(spec.all("containers.*.image")) > 0
}
