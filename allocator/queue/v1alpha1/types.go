// Package v1alpha1 holds the administrator's Queue and Reservation resources. Tickets are read through a queue.Backend.
// +groupName=paddock.dev
// +kubebuilder:object:generate=true
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/paddock/paddock/internal/decode"
)

// GroupVersion is that of Queues and Tickets.
var GroupVersion = schema.GroupVersion{Group: "paddock.dev", Version: "v1alpha1"}

// AddToScheme registers [Queue], [Reservation] and their lists.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Queue{}, &QueueList{}, &Reservation{}, &ReservationList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.waiting`
// +kubebuilder:printcolumn:name="Share",type=string,JSONPath=`.status.recentShare`
// +kubebuilder:printcolumn:name="Weight",type=integer,JSONPath=`.spec.weight`
// +kubebuilder:printcolumn:name="Guaranteed",type=integer,JSONPath=`.spec.guaranteed`
// +kubebuilder:printcolumn:name="Max",type=integer,JSONPath=`.spec.max`
// +kubebuilder:printcolumn:name="Max Duration",type=string,JSONPath=`.spec.maxDuration`,priority=1
// +kubebuilder:printcolumn:name="Max Priority",type=integer,JSONPath=`.spec.maxPriority`,priority=1
// +kubebuilder:printcolumn:name="Namespaces",type=string,JSONPath=`.spec.namespaces`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// Queue is a share of the pool. Its limits only stop new claims, so editing or deleting it ends no job.
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec QueueSpec `json:"spec,omitzero"`
	// +optional
	Status QueueStatus `json:"status,omitzero"`
}

// UnmarshalJSON lets a typed client read durations with days and weeks.
func (q *Queue) UnmarshalJSON(data []byte) error {
	type plain Queue
	return decode.Unmarshal(data, (*plain)(q))
}

// QueueSpec has the limits of a queue. Nodes count from their claim to their release.
// +kubebuilder:validation:XValidation:rule="!has(self.guaranteed) || !has(self.max) || self.guaranteed <= self.max",message="guaranteed is above max; lower guaranteed, or raise max",fieldPath=".guaranteed"
type QueueSpec struct {
	// Guaranteed is how many nodes the queue may hold without borrowing. Only preemptible clusters borrow. The default is
	// max. Keep the sum of the guarantees within the pool.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Guaranteed *int32 `json:"guaranteed,omitempty"`
	// Max is how many nodes the queue may hold. The default is no limit.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Max *int32 `json:"max,omitempty"`
	// Types has further limits for the nodes of some types, by the value of the pool's
	// type label. A type that is not listed has only the queue's limits.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	// +kubebuilder:validation:XValidation:rule="self.all(t, t.matches('^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))",message="each type must be the value of a label, such as h100"
	Types map[string]TypeLimits `json:"types,omitempty"`
	// Weight is the queue's share of the pool in fair share, against other queues' weights. The default is 1.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Weight *int32 `json:"weight,omitempty"`
	// MaxDuration is the longest duration that a cluster may ask for, and that of one
	// that gives none. The default is no limit.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	MaxDuration *metav1.Duration `json:"maxDuration,omitempty"`
	// MaxPriority is the highest priority that a cluster may ask for. The default is no limit. Priorities are compared
	// across queues, so set it on each.
	// +optional
	MaxPriority *int32 `json:"maxPriority,omitempty"`
	// Namespaces are those whose jobs and TenantClusters may use the queue. A VirtualCluster may use any queue.
	// +optional
	// +listType=set
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces []string `json:"namespaces,omitempty"`
}

// TypeLimits are a queue's limits for the nodes of one type.
// +kubebuilder:validation:XValidation:rule="!has(self.guaranteed) || !has(self.max) || self.guaranteed <= self.max",message="guaranteed is above max; lower guaranteed, or raise max",fieldPath=".guaranteed"
type TypeLimits struct {
	// Guaranteed is how many of them the queue may hold without borrowing. The default is max.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Guaranteed *int32 `json:"guaranteed,omitempty"`
	// Max is how many of them the queue may hold. The default is no limit but the queue's.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Max *int32 `json:"max,omitempty"`
}

// QueueStatus is how a queue stands. The operator writes it when it changes.
type QueueStatus struct {
	// Nodes is how many the queue's clusters hold.
	Nodes int32 `json:"nodes"`
	// Waiting is how many clusters wait for nodes.
	Waiting int32 `json:"waiting"`
	// Types has those of which it holds nodes.
	// +optional
	Types map[string]TypeStatus `json:"types,omitempty"`
	// RecentShare is its part of the use that fair share goes by, such as "25%".
	// +optional
	RecentShare string `json:"recentShare,omitempty"`
}

// TypeStatus is what a queue has of one type.
type TypeStatus struct {
	// Nodes is how many the queue's clusters hold.
	Nodes int32 `json:"nodes"`
}

// +kubebuilder:object:root=true

// QueueList is a list of queues.
type QueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Queue `json:"items"`
}
