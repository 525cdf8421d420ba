package spark_test

import (
	"fmt"
	"log"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

func ExamplePlace() {
	app := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "sparkoperator.k8s.io/v1beta2",
		"kind":       "SparkApplication",
		"spec":       map[string]any{"image": "registry.example.com/spark:4.1.2"},
	}}

	// The conf goes to Require, to prepare the cluster.
	conf, err := spark.ConfOf(app)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(conf.Properties())

	// The placement comes from the cluster's status, once it is Ready.
	placement := paddock.Placement{NodeSelector: map[string]string{paddock.ClusterKey: "etl"}}
	if err := spark.Place(app, placement, spark.PodOptions{}); err != nil {
		log.Fatal(err)
	}
	selector, _, _ := unstructured.NestedStringMap(app.Object, "spec", "executor", "template", "spec", "nodeSelector")
	fmt.Println(selector)
	// Output:
	// spark.kubernetes.container.image=registry.example.com/spark:4.1.2
	// map[paddock.node-restriction.kubernetes.io/cluster:etl]
}

func ExamplePlacePod() {
	conf := spark.Conf{"spark.kubernetes.container.image": "registry.example.com/spark:4.1.2", "spark.jars.packages": "com.example:app:1.0"}
	needs, _ := spark.Require(conf, spark.Options{}, field.NewPath("conf"))
	// The placement of a cluster that was prepared for them.
	placement := paddock.Placement{
		NodeSelector: map[string]string{paddock.ClusterKey: "etl"},
		Caches:       []paddock.Cache{{Name: needs.Warmups[0].Name, ClaimName: "etl-ivy", MountPath: needs.Warmups[0].MountPath}},
	}

	pod := corev1.PodSpec{Containers: []corev1.Container{{Name: "notebook", Image: needs.DriverImage}}}
	spark.PlacePod(&pod, placement, spark.PodOptions{})
	// This is the conf to give the pod's Spark.
	conf = conf.WithCache(placement)

	mount := pod.Containers[0].VolumeMounts[0]
	fmt.Println(mount.Name, mount.ReadOnly, strings.HasPrefix(conf["spark.jars.ivySettings"], mount.MountPath))
	// Output: paddock-cache-ivy true true
}
