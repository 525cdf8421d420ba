package workload_test

import (
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/paddock/paddock/workload"
)

func ExampleEdit() {
	var job unstructured.Unstructured
	err := yaml.Unmarshal([]byte(`
apiVersion: kubeflow.org/v1
kind: PyTorchJob
spec:
  pytorchReplicaSpecs:
    Master: {template: {spec: {containers: [image: trainer]}}}
    Worker: {template: {spec: {containers: [image: trainer]}}}`), &job)
	if err != nil {
		log.Fatal(err)
	}
	err = workload.Edit(&job, nil, func(template workload.Template) error {
		fmt.Println(template.At)
		return unstructured.SetNestedField(template.Pod, "research", "metadata", "labels", "team")
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// spec.pytorchReplicaSpecs.Master.template.spec
	// spec.pytorchReplicaSpecs.Worker.template.spec
}
