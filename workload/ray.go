package workload

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

var rayCluster = templates("headGroupSpec.template", "workerGroupSpecs.*.template")

// rayJob is the spec of a RayJob: a Ray cluster, unless it uses one that exists, and the pod that submits to it.
func rayJob(spec location, e *editor) error {
	if err := addSubmitter(spec, e); err != nil {
		return err
	}
	if err := each(spec.all("rayClusterSpec"), rayCluster, e); err != nil {
		return err
	}
	return each(spec.all("submitterPodTemplate"), podTemplate, e)
}

// addSubmitter writes out the template that KubeRay would use, which takes only its image from the head.
// KubeRay fills in the command.
func addSubmitter(spec location, e *editor) error {
	mode, submitter := spec.text("submissionMode"), spec.get("submitterPodTemplate")
	if submitsFromAPod := mode == "" || mode == "K8sJobMode"; !submitsFromAPod || submitter.value != nil {
		return nil
	}
	cluster, err := clusterOf(spec, e)
	if err != nil {
		return err
	}
	head := cluster.all("headGroupSpec.template.spec.containers.*")
	if len(head) == 0 {
		return fmt.Errorf("%s is needed, since there is no head whose image it could run", submitter.at)
	}
	spec.fields()["submitterPodTemplate"] = object{"spec": object{
		"restartPolicy": "Never",
		"containers": []any{object{
			"name":  "ray-job-submitter",
			"image": head[0].text("image"),
			"resources": object{
				"requests": object{"cpu": "500m", "memory": "200Mi"},
				"limits":   object{"cpu": "1", "memory": "1Gi"},
			},
		}},
	}}
	return nil
}

// clusterOf returns the spec of the Ray cluster that a job selects, or else of its own.
func clusterOf(job location, e *editor) (location, error) {
	selector := job.get("clusterSelector")
	name, _ := selector.fields()["ray.io/cluster"].(string)
	if name == "" {
		return job.get("rayClusterSpec"), nil
	}
	cluster, err := e.find(schema.GroupVersionKind{Group: "ray.io", Version: "v1", Kind: "RayCluster"}, name, selector.at)
	return cluster.get("spec"), err
}
