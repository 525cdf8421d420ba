package workload

// This file is the table.

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is a kind of object that runs pods. All of its versions are read alike.
type Kind struct {
	schema.GroupKind
	// Resource is its plural name, as roles and webhooks have it.
	Resource string

	pods walker
	// podSets, if there is one, takes the place of the templates in [Workload.PodSets].
	podSets func(root location) ([]PodSet, error)
	// labels are the paths of pods' labels outside their templates.
	labels []string
	// steps is the path of a workflow's templates, some of which may create other objects.
	steps string

	// suspend is the path of the field that stops its pods. Only a job has one.
	suspend string
	ended   Ended
	// adopt, if there is one, makes a job fit to be suspended, or says why it cannot be.
	adopt func(spec location) error
	// editedInPlace, if there are any, are the only fields of its spec whose edit does not make its controller run it again.
	editedInPlace []string
	// starts says that a workload which it owns, other than a pod, stands by itself.
	starts bool
	// handsDown says that each job which it starts gets its labels.
	handsDown bool
}

const (
	kubeflowGroup      = "kubeflow.org"
	kubeflowSparkGroup = "sparkoperator.k8s.io"
	apacheSparkGroup   = "spark.apache.org"
)

var (
	endOfJob      = Ended{Conditions: []string{"Complete", "Failed"}}
	endOfKubeflow = Ended{Conditions: []string{"Succeeded", "Failed"}}
	replicas      = replicated("spec.template", "spec.replicas")
)

var builtIn = []*Kind{
	row("batch", "Job", Kind{pods: within("spec", namedJob), suspend: "spec.suspend", ended: endOfJob, starts: true}),
	row("jobset.x-k8s.io", "JobSet", Kind{
		pods: within("spec", jobSet), suspend: "spec.suspend", ended: Ended{Conditions: []string{"Completed", "Failed"}},
	}),
	row(rayGroup, "RayJob", Kind{
		pods: within("spec", rayJob), suspend: "spec.suspend", adopt: adoptRayJob,
		ended: Ended{Field: "status.jobDeploymentStatus", Values: []string{"Complete", "Failed", "ValidationFailed"}},
	}),
	row(rayGroup, "RayCluster", Kind{pods: within("spec", rayCluster), suspend: "spec.suspend"}),
	row(kubeflowGroup, "PyTorchJob", Kind{pods: replicaSpecs("pytorch"), suspend: "spec.runPolicy.suspend", ended: endOfKubeflow}),
	row(kubeflowGroup, "MPIJob", Kind{pods: replicaSpecs("mpi"), suspend: "spec.runPolicy.suspend", ended: endOfKubeflow}),
	row(trainerGroup, "TrainJob", Kind{pods: within("spec", trainJob), suspend: "spec.suspend", ended: endOfJob}),
	row(kubeflowSparkGroup, "SparkApplication", Kind{
		pods: optional("spec.driver.template", "spec.executor.template"), podSets: kubeflowSpark("spec", "driver"),
		labels: []string{"spec.driver.labels", "spec.executor.labels"}, suspend: "spec.suspend",
		editedInPlace: []string{"suspend", "timeToLiveSeconds"},
		// The operator goes on from SUBMISSION_FAILED to FAILED when no retry is left.
		ended: Ended{Field: "status.applicationState.state", Values: []string{"COMPLETED", "FAILED"}},
	}),

	// The rest can be placed on a cluster, and cannot own one.
	row("", "Pod", Kind{pods: podTemplate, starts: true}),
	row("", "PodTemplate", Kind{pods: template("template")}),
	row("", "ReplicationController", Kind{pods: replicas}),
	row("apps", "DaemonSet", Kind{pods: template("spec.template")}),
	row("apps", "Deployment", Kind{pods: replicas}),
	row("apps", "ReplicaSet", Kind{pods: replicas}),
	row("apps", "StatefulSet", Kind{pods: replicas}),
	row("batch", "CronJob", Kind{pods: within("spec.jobTemplate.spec", job), starts: true}),

	row("leaderworkerset.x-k8s.io", "LeaderWorkerSet", Kind{pods: within("spec", leaderAndWorkers)}),
	row("disaggregatedset.x-k8s.io", "DisaggregatedSet", Kind{pods: within("spec.roles.*.spec", leaderAndWorkers)}),
	row("extensions.agents.x-k8s.io", "SandboxTemplate", Kind{pods: template("spec.podTemplate")}),

	row(rayGroup, "RayService", Kind{pods: within("spec.rayClusterConfig", rayCluster)}),
	row(rayGroup, "RayCronJob", Kind{pods: within("spec.jobTemplate", rayJob), starts: true}),

	row(kubeflowGroup, "JAXJob", Kind{pods: replicaSpecs("jax")}),
	row(kubeflowGroup, "PaddleJob", Kind{pods: replicaSpecs("paddle")}),
	row(kubeflowGroup, "TFJob", Kind{pods: replicaSpecs("tf")}),
	row(kubeflowGroup, "XGBoostJob", Kind{pods: replicaSpecs("xgb")}),

	row(argoGroup, "Workflow", Kind{pods: within("spec", workflow), steps: "spec.templates.*", starts: true}),
	row(argoGroup, "WorkflowTemplate", Kind{pods: within("spec", workflow), steps: "spec.templates.*"}),
	row(argoGroup, "CronWorkflow", Kind{pods: within("spec.workflowSpec", workflow), steps: "spec.workflowSpec.templates.*", starts: true}),

	// Spark makes its pods from its conf too, so these need no template. Package spark places them.
	row(kubeflowSparkGroup, "ScheduledSparkApplication", Kind{
		pods:    optional("spec.template.driver.template", "spec.template.executor.template"),
		podSets: kubeflowSpark("spec.template", "driver"), starts: true, handsDown: true,
	}),
	row(kubeflowSparkGroup, "SparkConnect", Kind{
		pods: optional("spec.server.template", "spec.executor.template"), podSets: kubeflowSpark("spec", "server"),
	}),
	row(apacheSparkGroup, "SparkApplication", Kind{
		pods: optional("spec.driverSpec.podTemplateSpec", "spec.executorSpec.podTemplateSpec"), podSets: apacheSpark,
	}),
	row(apacheSparkGroup, "SparkCluster", Kind{
		pods: optional("spec.masterSpec.statefulSetSpec.template", "spec.workerSpec.statefulSetSpec.template"),
	}),
}

func row(group, name string, k Kind) *Kind {
	k.GroupKind = schema.GroupKind{Group: group, Kind: name}
	plural, _ := meta.UnsafeGuessKindToResource(k.WithVersion("")) // The guess is right for each built-in kind.
	k.Resource = plural.Resource
	return &k
}

// Kinds is a table of kinds. The zero value has the built-in ones, and [NewKinds] adds others. It never changes.
type Kinds struct {
	added []*Kind
}

// All returns every kind.
func (t Kinds) All() []*Kind { return slices.Concat(builtIn, t.added) }

// Jobs returns the kinds that can wait for a cluster of their own.
func (t Kinds) Jobs() []*Kind {
	return slices.DeleteFunc(t.All(), func(k *Kind) bool { return !k.IsJob() })
}

// Find returns nil for a kind that is not in the table.
func (t Kinds) Find(name schema.GroupKind) *Kind {
	for _, k := range t.All() {
		if k.GroupKind == name {
			return k
		}
	}
	return nil
}

// Open returns the object as a workload, if its kind is in the table.
// lookup may be nil. Reading the pods of a workload that needs it is then an error.
func (t Kinds) Open(obj *unstructured.Unstructured, lookup Lookup) (w *Workload, known bool) {
	kind := t.Find(obj.GroupVersionKind().GroupKind())
	if kind == nil {
		return nil, false
	}
	return &Workload{Kind: kind, Object: obj, lookup: lookup}, true
}

// MadeByWorkload reports whether an object, other than a pod, is a part of another workload, as a Job is of its JobSet. It may have
// inherited that one's labels, and its pods are counted there. What a CronJob, a workflow or a launcher's own code starts is no such part.
func (t Kinds) MadeByWorkload(obj metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(obj)
	if owner == nil {
		return false
	}
	kind := t.Find(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind())
	return kind != nil && !kind.starts
}
