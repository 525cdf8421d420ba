package jobs

// This file has all that ties a job to its cluster. It is stored, so none of it ever changes.

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/workload"
)

// What a user writes on a job.
const (
	// QueueLabel names the queue in which the job waits. It is all that is needed.
	QueueLabel = "paddock.dev/queue"
	// TemplateAnnotation names a template of the job's namespace. Without it, [DefaultTemplate] is used if it exists.
	TemplateAnnotation = "paddock.dev/template"
	// DurationAnnotation is how long the job may hold its nodes, such as 6h.
	DurationAnnotation = "paddock.dev/duration"
	// NodesAnnotation is how many nodes the job gets, in place of the fewest that hold its pods.
	NodesAnnotation = "paddock.dev/nodes"

	// DefaultTemplate is the name of the template for the jobs that name none.
	DefaultTemplate = "default"
)

// What Paddock writes.
const (
	// ClusterKey has the name of a job's cluster. It is an annotation of the job, and a label of its pods.
	ClusterKey = "paddock.dev/job-cluster"
	// StateAnnotation has a job's [State].
	StateAnnotation = "paddock.dev/state"

	// jobAnnotation, on a cluster, is KIND.GROUP/NAME. Unlike an owner reference, it outlasts a deletion that orphans.
	jobAnnotation = "paddock.dev/job"
	// inputsAnnotation, on a cluster, is a hash of all that its spec was made from.
	inputsAnnotation = "paddock.dev/job-inputs"
	// undoAnnotation, on a job, lists what was changed for its start.
	undoAnnotation = "paddock.dev/changed-for-start"
)

// State says what Paddock has last done with a job.
type State string

// The states of a job.
const (
	// Waiting is suspended until its cluster is Ready.
	Waiting State = "Waiting"
	// Started was resumed. If it is suspended now, its user has done that.
	Started State = "Started"
	// Expired is suspended because its duration is over.
	Expired State = "Expired"
)

func stateOf(job metav1.Object) State { return State(job.GetAnnotations()[StateAnnotation]) }

// standing is a job's state and its suspend field, which always change in one write.
type standing struct {
	state     State
	suspended bool
}

var (
	inWait  = standing{Waiting, true}
	started = standing{Started, false}
	expired = standing{Expired, true}
)

func standingOf(job *workload.Workload) standing {
	return standing{stateOf(job.Object), job.Suspended()}
}

func (s standing) setOn(job *workload.Workload) error {
	annotate(job.Object, StateAnnotation, string(s.state))
	return job.SetSuspended(s.suspended)
}

func annotate(obj metav1.Object, key, value string) {
	obj.SetAnnotations(labels.Merge(obj.GetAnnotations(), labels.Set{key: value}))
}

// newClusterName returns a name, such as job-train-5f0c1d2e, that no other job's cluster has: not that of a job
// of another kind, nor that of an earlier job of this name. It fits in a label, and is a DNS label too.
func newClusterName(job *unstructured.Unstructured, nonce string) string {
	const mostReadable, hashed = 40, 8
	readable := strings.ToLower(job.GetKind()) + "-" + job.GetName()
	if job.GetName() == "" {
		readable += job.GetGenerateName()
	}
	readable = strings.ReplaceAll(readable[:min(len(readable), mostReadable)], ".", "-")
	return strings.TrimRight(readable, "-") + "-" + digest.Of(nonce)[:hashed]
}

// pair names a job and its cluster, either of which may not exist.
type pair struct {
	Kind                    schema.GroupKind
	Namespace, Job, Cluster string
}

func pairOfJob(job *unstructured.Unstructured) pair {
	return pair{Kind: job.GroupVersionKind().GroupKind(), Namespace: job.GetNamespace(), Job: job.GetName(), Cluster: job.GetAnnotations()[ClusterKey]}
}

// pairOfCluster returns false for a cluster that is no job's.
func pairOfCluster(cluster *unstructured.Unstructured) (pair, bool) {
	kind, name, found := strings.Cut(cluster.GetAnnotations()[jobAnnotation], "/")
	return pair{Kind: schema.ParseGroupKind(kind), Namespace: cluster.GetNamespace(), Job: name, Cluster: cluster.GetName()}, found && name != ""
}

func (p pair) jobKey() client.ObjectKey { return client.ObjectKey{Namespace: p.Namespace, Name: p.Job} }

func (p pair) clusterKey() client.ObjectKey {
	return client.ObjectKey{Namespace: p.Namespace, Name: p.Cluster}
}

// String is the value of the cluster's annotation.
func (p pair) String() string { return p.Kind.String() + "/" + p.Job }
