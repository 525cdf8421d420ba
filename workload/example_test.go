package workload_test

import (
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/paddock/paddock/workload"
)

func ExampleWorkload_PodSets() {
	var job unstructured.Unstructured
	err := yaml.Unmarshal([]byte(`
apiVersion: kubeflow.org/v1
kind: PyTorchJob
spec:
  pytorchReplicaSpecs:
    Master: {template: {spec: {containers: [image: trainer]}}}
    Worker: {replicas: 3, template: {spec: {containers: [image: trainer]}}}`), &job)
	if err != nil {
		log.Fatal(err)
	}
	w, _ := workload.Kinds{}.Open(&job, nil)
	sets, err := w.PodSets()
	if err != nil {
		log.Fatal(err)
	}
	for _, set := range sets {
		fmt.Println(set.Count, "of", set.Name)
	}
	fmt.Println(string(w.Kind.SuspendPatch(true)))
	// Output:
	// 1 of the pod of spec.pytorchReplicaSpecs.Master.template.spec
	// 3 of the pod of spec.pytorchReplicaSpecs.Worker.template.spec
	// {"spec":{"runPolicy":{"suspend":true}}}
}
