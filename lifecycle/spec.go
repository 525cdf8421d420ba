package lifecycle

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

// +kubebuilder:object:generate=true

// Spec describes a virtual cluster. It is made to be embedded in a custom resource.
type Spec struct {
	// DesiredState is Active, Standby or Released, and can go back and forth. Standby keeps the nodes prepared and closed.
	// Released gives everything back, and keeps the object.
	// +optional
	// +kubebuilder:default=Active
	DesiredState DesiredState `json:"desiredState,omitempty"`
	// Paused makes Paddock observe and report but change nothing, also on deletion. A duration and a pre-emption still
	// bind. A paused cluster is not in the line.
	// +optional
	Paused bool `json:"paused,omitempty"`
	// TTL releases the cluster this long after its creation, under its scale-in policy. A longer one brings it back.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	TTL *metav1.Duration `json:"ttl,omitempty"`
	// Queue names the queue to wait in. The default is the one named default, if there is one.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Queue string `json:"queue,omitempty"`
	// Priority orders the clusters that wait, the highest first.
	// +optional
	Priority int32 `json:"priority,omitempty"`
	// Duration is a hard end, counted from the first grant of nodes. Pods that are left then are deleted. The default is
	// the queue's maxDuration.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	Duration *metav1.Duration `json:"duration,omitempty"`
	// Preemptible consents to losing nodes to other clusters, in return for borrowed quota and an earlier start. An empty
	// one takes the defaults.
	// +optional
	Preemptible *Preemptible `json:"preemptible,omitempty"`
	// PrepareDeadline gives the nodes back, until the spec is edited, if the cluster
	// has not been Available this long after its start.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	PrepareDeadline *metav1.Duration `json:"prepareDeadline,omitempty"`
	// Namespace is the tenant's, and is fixed while nodes are held. One that does
	// not exist is created and owned by the cluster. The default is the owner's
	// own namespace, or paddock-NAME for an owner that has none.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
	// DeleteNamespace deletes a namespace that the cluster has created, with all that is in it, as the last step of a
	// release. That includes the pods on a node that was quarantined as unreachable.
	// +optional
	DeleteNamespace bool `json:"deleteNamespace,omitempty"`
	// ServiceAccountName gives the tenant's account a name that manifests can rely on. One that does not exist is created,
	// and removed on release. By default each cluster has an account of its own.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	// Nodes says which nodes to claim, by names or by count.
	Nodes Nodes `json:"nodes"`
	// ScaleInPolicy says what happens to the tenant's pods on a node that leaves. BlockIfRunning waits for them, with no
	// deadline. Drain evicts them, and honours disruption budgets. Force deletes them, each with its grace period.
	// +optional
	// +kubebuilder:default=BlockIfRunning
	ScaleInPolicy isolation.ScaleInPolicy `json:"scaleInPolicy,omitempty"`
	// DrainAfter turns BlockIfRunning into Drain on a node that has waited this long. The default is never.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	DrainAfter *metav1.Duration `json:"drainAfter,omitempty"`
	// FailStrandedPods deletes the tenant's pods on a node that leaves and cannot be reached, and marks them as failed, so
	// that their job goes on elsewhere. The scale-in policy Force implies it. They get the condition DisruptionTarget. A
	// node that is only cut off may still run them, so it stays in quarantine until it has stopped them and is wiped. Its
	// volumes stay attached.
	// +optional
	FailStrandedPods bool `json:"failStrandedPods,omitempty"`
	// EndsOwnPods says that the tenant ends its pods itself when it gets notice, as by suspending its job. None is
	// evicted then. Those that are left are deleted when the notice is over, but no sooner than 10s after their node closed.
	// +optional
	EndsOwnPods bool `json:"endsOwnPods,omitempty"`
	// PrePull lists the images that each node holds before it opens.
	// +optional
	PrePull prepull.Spec `json:"prePull,omitzero"`
	// Warmups fill caches. They run on each node in this order, after the pull, as pods that pass Pod Security restricted.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Warmups []warmup.Spec `json:"warmups,omitempty"`
	// PinCaches keeps the versions that the open nodes have when what a warm-up reads changes.
	// A node that joins can only be filled from the new contents, so all then move to those.
	// +optional
	PinCaches bool `json:"pinCaches,omitempty"`
	// Scratch are writable directories on each node. They start empty, outlive a pod, and are wiped on release.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=8
	Scratch []warmup.Scratch `json:"scratch,omitempty"`
	// Steps name the platform's own steps to run, besides those that it requires, with their inputs.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Steps []step.Use `json:"steps,omitempty"`
	// Checks name the platform's checks to run, besides those that it requires.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	Checks []string `json:"checks,omitempty"`
}

// +kubebuilder:object:generate=true

// Preemptible says how a cluster may be made to give up nodes. It is shrunk to
// nodes.minReady where that is enough, and otherwise ends and waits again.
type Preemptible struct {
	// After is how long it runs undisturbed, from its start. The default is no time.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	After *metav1.Duration `json:"after,omitempty"`
	// Notice is how long its pods have between their eviction and their deletion. The default is 30s.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	Notice *metav1.Duration `json:"notice,omitempty"`
}

// +kubebuilder:validation:Enum=Active;Standby;Released

// DesiredState says whether a cluster holds nodes.
type DesiredState string

// The desired states.
const (
	Active DesiredState = "Active"
	// Standby keeps nodes prepared and closed. They count against no quota, and any cluster may take them.
	Standby  DesiredState = "Standby"
	Released DesiredState = "Released"
)

// +kubebuilder:object:generate=true

// Nodes asks for nodes of the pool, by Names or by Count.
type Nodes struct {
	// Names are Kubernetes node names. Repeated and empty ones are ignored.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=5000
	Names []string `json:"names,omitempty"`
	// Count may be 0. With Autoscale it is the least.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=5000
	Count *int32 `json:"count,omitempty"`
	// Autoscale, with Count, adds nodes for placed pods that find no room, and gives up nodes that stay empty.
	// +optional
	Autoscale *Autoscale `json:"autoscale,omitempty"`
	// Selector narrows the pool, with Count. After an edit, nodes that do not match leave. A node whose own labels change
	// stays.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// SameTopologyKey is a label on whose value all nodes agree, with Count. Adding it keeps the domain that has most of
	// them.
	// +optional
	SameTopologyKey string `json:"sameTopologyKey,omitempty"`
	// Segment, with Count, asks for whole groups of nodes that each lie within one domain. The cluster shrinks by whole
	// groups, and pre-emption never shrinks it. A lost node is replaced only from its group's domain. It excludes
	// Autoscale.
	// +optional
	Segment *Segment `json:"segment,omitempty"`
	// MinReady is how many ready nodes make the cluster Available, and how far pre-emption may shrink it. The default is
	// all.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=5000
	MinReady *int32 `json:"minReady,omitempty"`
	// ReplaceAfter, with Count, replaces a node that has been cordoned, not ready, or stuck on a step that its peers
	// passed, for this long. The default is never. The node is kept until a replacement is free, and the cluster chooses
	// it last from then on.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	ReplaceAfter *metav1.Duration `json:"replaceAfter,omitempty"`
	// Tolerations name the pool's taints that the tenant's pods may pass, and go into the placement. Each needs a key.
	// Once there are any, a node with another taint is not used. With none, a tainted node is used with a warning, unless
	// the taint marks it as unwell or for removal, or came after the claim.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
}

// +kubebuilder:object:generate=true

// Segment is a group of nodes within one domain, such as a rack.
type Segment struct {
	// Key is the label on whose value the nodes of a group agree.
	// +kubebuilder:validation:MaxLength=317
	Key string `json:"key"`
	// Size is how many nodes a group has. The count must be a multiple of it.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5000
	Size int32 `json:"size"`
}

// +kubebuilder:object:generate=true

// Autoscale lets a cluster follow its pods. It never evicts one.
type Autoscale struct {
	// Max is the most nodes that it grows to.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5000
	Max int32 `json:"max"`
	// IdleAfter is how long a node must have been empty to leave. The default is 10m.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	IdleAfter *metav1.Duration `json:"idleAfter,omitempty"`
}
