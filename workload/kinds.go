package workload

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// kind hands each pod template at or below a location to the editor.
type kind func(location, *editor) error

var kinds = map[schema.GroupKind]kind{
	{Kind: "Pod"}:                        podTemplate,
	{Kind: "PodTemplate"}:                templates("template"),
	{Kind: "ReplicationController"}:      templates("spec.template"),
	{Group: "apps", Kind: "DaemonSet"}:   templates("spec.template"),
	{Group: "apps", Kind: "Deployment"}:  templates("spec.template"),
	{Group: "apps", Kind: "ReplicaSet"}:  templates("spec.template"),
	{Group: "apps", Kind: "StatefulSet"}: templates("spec.template"),
	{Group: "batch", Kind: "Job"}:        templates("spec.template"),
	{Group: "batch", Kind: "CronJob"}:    templates("spec.jobTemplate.spec.template"),

	{Group: "jobset.x-k8s.io", Kind: "JobSet"}:                     templates("spec.replicatedJobs.*.template.spec.template"),
	{Group: "leaderworkerset.x-k8s.io", Kind: "LeaderWorkerSet"}:   within("spec", leaderAndWorkers),
	{Group: "disaggregatedset.x-k8s.io", Kind: "DisaggregatedSet"}: within("spec.roles.*.spec", leaderAndWorkers),
	{Group: "extensions.agents.x-k8s.io", Kind: "SandboxTemplate"}: templates("spec.podTemplate"),

	{Group: "ray.io", Kind: "RayCluster"}: within("spec", rayCluster),
	{Group: "ray.io", Kind: "RayService"}: within("spec.rayClusterConfig", rayCluster),
	{Group: "ray.io", Kind: "RayJob"}:     within("spec", rayJob),
	{Group: "ray.io", Kind: "RayCronJob"}: within("spec.jobTemplate", rayJob),

	{Group: "kubeflow.org", Kind: "JAXJob"}:     templates("spec.jaxReplicaSpecs.*.template"),
	{Group: "kubeflow.org", Kind: "MPIJob"}:     templates("spec.mpiReplicaSpecs.*.template"),
	{Group: "kubeflow.org", Kind: "PaddleJob"}:  templates("spec.paddleReplicaSpecs.*.template"),
	{Group: "kubeflow.org", Kind: "PyTorchJob"}: templates("spec.pytorchReplicaSpecs.*.template"),
	{Group: "kubeflow.org", Kind: "TFJob"}:      templates("spec.tfReplicaSpecs.*.template"),
	{Group: "kubeflow.org", Kind: "XGBoostJob"}: templates("spec.xgbReplicaSpecs.*.template"),
	{Group: trainerGroup, Kind: "TrainJob"}:     within("spec", trainJob),

	{Group: argoGroup, Kind: "Workflow"}:         within("spec", workflow),
	{Group: argoGroup, Kind: "WorkflowTemplate"}: within("spec", workflow),
	{Group: argoGroup, Kind: "CronWorkflow"}:     within("spec.workflowSpec", workflow),

	// Spark makes its pods from its conf too, so these need no template. Package spark knows the rest.
	{Group: "sparkoperator.k8s.io", Kind: "SparkApplication"}:          optional("spec.driver.template", "spec.executor.template"),
	{Group: "sparkoperator.k8s.io", Kind: "ScheduledSparkApplication"}: optional("spec.template.driver.template", "spec.template.executor.template"),
	{Group: "sparkoperator.k8s.io", Kind: "SparkConnect"}:              optional("spec.server.template", "spec.executor.template"),
	{Group: "spark.apache.org", Kind: "SparkApplication"}:              optional("spec.driverSpec.podTemplateSpec", "spec.executorSpec.podTemplateSpec"),
	{Group: "spark.apache.org", Kind: "SparkCluster"}:                  optional("spec.masterSpec.statefulSetSpec.template", "spec.workerSpec.statefulSetSpec.template"),
}

var leaderAndWorkers = templates("leaderWorkerTemplate.workerTemplate", "leaderWorkerTemplate.leaderTemplate")

func podTemplate(p location, e *editor) error {
	spec := p.get("spec")
	if spec.fields() == nil {
		return errNoPod(p, "spec")
	}
	return e.edit(Template{At: spec.at, Pod: p.fields()})
}

// templates is a kind that has at least one template at the first path, and any number at the others.
func templates(required string, others ...string) kind {
	return func(p location, e *editor) error {
		found := p.all(required)
		if len(found) == 0 {
			return errNoPod(p, required+".spec")
		}
		for _, path := range others {
			found = append(found, p.all(path)...)
		}
		return each(found, podTemplate, e)
	}
}

// optional is a kind whose templates may be missing, or have only metadata.
func optional(paths ...string) kind {
	return func(p location, e *editor) error {
		var found []location
		for _, path := range paths {
			if template := p.get(path); template.get("spec").fields() != nil {
				found = append(found, template)
			}
		}
		return each(found, podTemplate, e)
	}
}

// within is a kind that has one or more of another at a path.
func within(path string, inner kind) kind {
	return func(p location, e *editor) error {
		found := p.all(path)
		if len(found) == 0 {
			return fmt.Errorf("%s is missing", p.get(path).at)
		}
		return each(found, inner, e)
	}
}

func each(locations []location, k kind, e *editor) error {
	for _, p := range locations {
		if err := k(p, e); err != nil {
			return err
		}
	}
	return nil
}

func errNoPod(p location, path string) error {
	return fmt.Errorf("%s must hold the spec of a pod", strings.ReplaceAll(p.get(path).at.String(), ".*", "[]"))
}
