package workload

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// passive are kinds that describe pods and run none.
var passive = map[schema.GroupKind]bool{
	{Group: trainerGroup, Kind: "TrainingRuntime"}:                    true,
	{Group: trainerGroup, Kind: "ClusterTrainingRuntime"}:             true,
	{Group: argoGroup, Kind: "ClusterWorkflowTemplate"}:               true,
	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}: true,
	{Group: "kyverno.io", Kind: "Policy"}:                             true,
	{Group: "kyverno.io", Kind: "ClusterPolicy"}:                      true,
}

// Guess returns what looks like a pod template in an object whose kind is not [Known]: whatever has
// a list of containers with an image. The templates are only to be read.
func Guess(obj *unstructured.Unstructured) []Template {
	if passive[obj.GroupVersionKind().GroupKind()] {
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
