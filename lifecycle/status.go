package lifecycle

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
)

// +kubebuilder:object:generate=true

// Status is how a cluster stands. It is made to be embedded in a custom
// resource. Losing it is safe.
type Status struct {
	// Phase sums up the cluster. Pending: it holds no nodes, and waits for them. Creating: it prepares its first nodes.
	// Ready: it has exactly the nodes asked for, each ready and with every step done. Scaling: it follows an edit or has a
	// node that is not ready, and its other nodes can be used. Standby: all of its nodes are prepared and closed.
	// Releasing and Released: it gives, or has given, everything back. Failed: the spec is refused, the prepareDeadline
	// was missed, or a step fails and is being retried while open nodes stay open.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// ObservedGeneration is the generation of the spec that this status is about.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Namespace is where the tenant's workloads run.
	// +optional
	Namespace string `json:"namespace,omitempty"`
	// AssignedNodes are the nodes that the cluster holds, including those that are leaving.
	// +optional
	// +listType=atomic
	AssignedNodes []string `json:"assignedNodes,omitempty"`
	// ReadyNodes counts those that are open, healthy and clear of foreign pods.
	// +optional
	ReadyNodes int32 `json:"readyNodes"`
	// Spans says how closely the assigned nodes are packed: by type, and then by each level of the topology that they have a label for.
	// +optional
	// +listType=atomic
	Spans []Span `json:"spans,omitempty"`
	// Steps counts the nodes that are at each step, while any has one left.
	// +optional
	// +listType=atomic
	Steps []StepCount `json:"steps,omitempty"`
	// Queue says why and for how long the cluster waits for nodes. It is absent while it does not.
	// +optional
	Queue *QueueStatus `json:"queue,omitempty"`
	// StartedAt is when it was first granted nodes.
	// +optional
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// EndsAt is when the duration is over or, once notice has been given for all nodes, when that is.
	// +optional
	EndsAt *metav1.Time `json:"endsAt,omitempty"`
	// Placement is what a workload needs to land on the cluster's nodes.
	// +optional
	Placement paddock.Placement `json:"placement,omitzero"`
	// Problems say what holds the cluster up, at most 20.
	// +optional
	// +listType=atomic
	Problems []Problem `json:"problems,omitempty"`
	// Conditions are Ready and Available, and Reconciling or Stalled while true, as kstatus expects. A change of Ready,
	// Available or Stalled is written at once, unless the cluster has just been deleted, and mere progress at most once a second.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Span is how many types, or domains of one level, a cluster's nodes are in.
type Span struct {
	// Label is the one that tells them apart.
	Label string `json:"label"`
	// Count is at least 1. Nodes that lack the label count as one more.
	Count int32 `json:"count"`
	// Value is the label's, if all the nodes have the same.
	// +optional
	Value string `json:"value,omitempty"`
}

// +kubebuilder:object:generate=true

// StepCount is how many nodes are at a step.
type StepCount struct {
	// Step is as in a Problem.
	Step string `json:"step"`
	// Nodes is at least 1.
	Nodes int32 `json:"nodes"`
	// Copy is how far the slowest of them has come, while they copy a cache from another node.
	// +optional
	Copy *CopyProgress `json:"copy,omitempty"`
}

// CopyProgress is that of one node, a few seconds ago.
type CopyProgress struct {
	// Bytes is how many of TotalBytes it has.
	Bytes int64 `json:"bytes"`
	// TotalBytes is the cache's size, with the list of its files.
	TotalBytes int64 `json:"totalBytes"`
	// BytesPerSecond is absent until it is known.
	// +optional
	BytesPerSecond int64 `json:"bytesPerSecond,omitempty"`
	// SecondsLeft is how long the rest takes at that rate.
	// +optional
	SecondsLeft int64 `json:"secondsLeft,omitempty"`
}

// +kubebuilder:object:generate=true

// QueueStatus is where a cluster stands in line. Far back in a long line, it is saved only when it has changed by a tenth.
type QueueStatus struct {
	// Position starts at 1. It is absent for a cluster that cannot start as things are.
	// +optional
	Position int32 `json:"position,omitempty"`
	// Reason says when it will start. WaitingForNodes: when it is its turn and enough nodes are free. OverQuota: when its
	// queue holds fewer nodes. Unsatisfiable: only after a change to its spec, its queue or the pool.
	Reason queue.Reason `json:"reason"`
	// EstimatedStart is absent unless the ends of those ahead are known. Behind the first three in line, it and the
	// position are saved only when they have changed by a tenth.
	// +optional
	EstimatedStart *metav1.Time `json:"estimatedStart,omitempty"`
}

// Phase sums up a cluster in one word.
type Phase string

// The phases of a cluster.
const (
	// PhasePending holds no nodes, and waits for them.
	PhasePending Phase = "Pending"
	// PhaseCreating prepares its first nodes.
	PhaseCreating Phase = "Creating"
	// PhaseReady has exactly what its spec asks for.
	PhaseReady Phase = "Ready"
	// PhaseScaling has open nodes, and follows an edit or a change in its nodes.
	PhaseScaling Phase = "Scaling"
	// PhaseStandby has all the nodes that a standby cluster asks for, prepared and closed.
	PhaseStandby Phase = "Standby"
	// PhaseReleasing gives everything back.
	PhaseReleasing Phase = "Releasing"
	// PhaseReleased holds nothing.
	PhaseReleased Phase = "Released"
	// PhaseFailed has a refused spec or a failing step. It is still retried.
	PhaseFailed Phase = "Failed"
)

// atGoal reports whether a cluster has just what its spec asks for, and that is some nodes.
func (p Phase) atGoal() bool { return p == PhaseReady || p == PhaseStandby }

// The types of a cluster's conditions. They follow the kstatus convention.
const (
	// ConditionReady is true in [PhaseReady].
	ConditionReady = "Ready"
	// ConditionAvailable is true while at least minReady nodes are ready.
	ConditionAvailable = "Available"
	// ConditionReconciling is present while work is under way.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is present in [PhaseFailed].
	ConditionStalled = "Stalled"
)

// Problem is a cause of delay: the Node if it concerns one, the Step, a Reason of
// one CamelCase word, and a Message. Its String is a line with all four.
type Problem = base.Problem
