package workload

import (
	"errors"
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const rayGroup = "ray.io"

// rayCluster is the spec of a RayCluster.
func rayCluster(spec location, e editor) error { return rayPods(spec, e, e) }

func rayPods(cluster location, head, workers editor) error {
	scales := cluster.get("enableInTreeAutoscaling").value == true
	if scales {
		options := cluster.get("autoscalerOptions")
		resources := options.get("resources").value
		if resources == nil {
			resources = object{"requests": object{"cpu": "500m", "memory": "512Mi"}}
		}
		head = head.withSidecar(location{options.at, object{"name": "autoscaler", "image": options.text("image"), "resources": resources}})
	}
	head = head.labelled(labels.Set{"ray.io/cluster": head.name, "ray.io/node-type": "head", "ray.io/group": "headgroup"})
	if err := podTemplate(cluster.get("headGroupSpec.template"), head); err != nil {
		return err
	}
	return each(cluster.all("workerGroupSpecs.*"), func(group location, e editor) error { return rayWorkers(group, scales, e) }, workers)
}

func (e editor) withSidecar(container location) editor {
	return e.changing(func(pod *corev1.PodTemplateSpec) error {
		var sidecar corev1.Container
		err := read(container, &sidecar)
		pod.Spec.Containers = append(pod.Spec.Containers, sidecar)
		return err
	})
}

// rayWorkers is one of a cluster's workerGroupSpecs. A group that scales from nothing still needs room for one replica.
func rayWorkers(group location, scales bool, e editor) error {
	wanted, errWanted := group.number("replicas", 0)
	least, errLeast := group.number("minReplicas", 0)
	most, errMost := group.number("maxReplicas", math.MaxInt32)
	if group.get("suspend").value == true {
		most = 0
	}
	if scales {
		least = max(least, 1)
	}
	e = e.times(min(max(wanted, least), most), errors.Join(errWanted, errLeast, errMost))
	if scales {
		e.use.most = most
	}
	e = e.times(group.number("numOfHosts", 1))
	e = e.labelled(labels.Set{"ray.io/cluster": e.name, "ray.io/node-type": "worker", "ray.io/group": group.text("groupName")})
	return podTemplate(group.get("template"), e)
}

// adoptRayJob sees to it that the job has a Ray cluster of its own, which ends with it. KubeRay suspends no other.
func adoptRayJob(spec location) error {
	if selector := spec.get("clusterSelector"); len(selector.fields()) > 0 {
		return fmt.Errorf("%s runs it on a RayCluster that exists, so it has no use for nodes of its own; queue that RayCluster instead", selector.at)
	}
	if shutdown := spec.get("shutdownAfterJobFinishes"); shutdown.value == false {
		return fmt.Errorf("%s is false, but the job's nodes go back when it ends; set it to true, or remove it", shutdown.at)
	}
	spec.fields()["shutdownAfterJobFinishes"] = true
	return nil
}

// rayJob is the spec of a RayJob: a Ray cluster, unless it uses one that exists, and the pod that submits to it.
func rayJob(spec location, e editor) error {
	if err := addSubmitter(spec, e); err != nil {
		return err
	}
	head := e
	if spec.text("submissionMode") == "SidecarMode" {
		head = e.withSidecar(location{spec.at, submitterContainer("")})
	}
	if cluster := spec.get("rayClusterSpec"); cluster.value != nil {
		if err := rayPods(cluster, head, e); err != nil {
			return err
		}
	}
	return each(spec.all("submitterPodTemplate"), podTemplate, e)
}

// addSubmitter writes out the template that KubeRay would use, which takes only its image from the head.
// KubeRay fills in the command.
func addSubmitter(spec location, e editor) error {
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
		"containers":    []any{submitterContainer(head[0].text("image"))},
	}}
	return nil
}

func submitterContainer(image string) object {
	return object{
		"name":  "ray-job-submitter",
		"image": image,
		"resources": object{
			"requests": object{"cpu": "500m", "memory": "200Mi"},
			"limits":   object{"cpu": "1", "memory": "1Gi"},
		},
	}
}

// clusterOf returns the spec of the Ray cluster that a job selects, or else of its own.
func clusterOf(job location, e editor) (location, error) {
	selector := job.get("clusterSelector")
	name, _ := selector.fields()["ray.io/cluster"].(string)
	if name == "" {
		return job.get("rayClusterSpec"), nil
	}
	cluster, err := e.find(schema.GroupVersionKind{Group: rayGroup, Version: "v1", Kind: "RayCluster"}, name, selector.at)
	return cluster.get("spec"), err
}
