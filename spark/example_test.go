package spark_test

import (
	"fmt"
	"log"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/spark"
)

func Example() {
	conf, err := spark.ReadConf(strings.NewReader(`
		spark.kubernetes.container.image  registry.example.com/spark:{{SPARK_VERSION}}
		spark.jars.packages               com.example:app:1.0`))
	if err != nil {
		log.Fatal(err)
	}

	var cluster lifecycle.Cluster
	needs, faults := spark.Require(conf, spark.Options{Version: "4.1.2"}, field.NewPath("conf"))
	needs.AddTo(&cluster)
	cluster.Faults = faults

	fmt.Println(cluster.Spec.PrePull.Images, cluster.Spec.Warmups[0].Name)
	// Output: [registry.example.com/spark:4.1.2] ivy
}

func ExampleSubmit() {
	// The status of a cluster that is Ready.
	status := lifecycle.Status{Namespace: "etl", Placement: paddock.Placement{NodeSelector: map[string]string{paddock.ClusterKey: "etl"}}}

	submission, err := spark.Submit(spark.Job{
		Namespace: status.Namespace,
		Conf:      spark.Conf{"spark.kubernetes.container.image": "registry.example.com/spark:4.1.2"},
	}, status.Placement)
	if err != nil {
		log.Fatal(err)
	}
	submitter, err := submission.Submitter("load", "--class", "com.example.Load", "local:///opt/load.jar")
	if err != nil {
		log.Fatal(err)
	}
	for _, obj := range submitter.Objects() {
		fmt.Println("create", obj.GetObjectKind().GroupVersionKind().Kind, obj.GetName())
	}
	// Output:
	// create ServiceAccount load
	// create Role load
	// create RoleBinding load
	// create Secret load
	// create Pod load
}
