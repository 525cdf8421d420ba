// Package v1alpha1 holds the custom resources of the queue: the administrator's
// Queue, and the Ticket that Paddock keeps for each cluster.
// +groupName=paddock.dev
// +kubebuilder:object:generate=true
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/paddock/paddock/internal/decode"
)

// GroupVersion is that of [Queue] and [Ticket].
var GroupVersion = schema.GroupVersion{Group: "paddock.dev", Version: "v1alpha1"}

// AddToScheme registers [Queue], [Ticket] and their lists.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &Queue{}, &QueueList{}, &Ticket{}, &TicketList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Guaranteed",type=integer,JSONPath=`.spec.guaranteed`
// +kubebuilder:printcolumn:name="Max",type=integer,JSONPath=`.spec.max`
// +kubebuilder:printcolumn:name="Max Duration",type=string,JSONPath=`.spec.maxDuration`
// +kubebuilder:printcolumn:name="Max Priority",type=integer,JSONPath=`.spec.maxPriority`
// +kubebuilder:printcolumn:name="Namespaces",type=string,JSONPath=`.spec.namespaces`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// Queue is a share of the pool. Its limits only stop new claims, so editing or deleting it ends no job.
type Queue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec QueueSpec `json:"spec,omitzero"`
}

// UnmarshalJSON lets a typed client read durations with days and weeks.
func (q *Queue) UnmarshalJSON(data []byte) error {
	type plain Queue
	return decode.Unmarshal(data, (*plain)(q))
}

// QueueSpec has the limits of a queue. Nodes count from their claim to their release.
// +kubebuilder:validation:XValidation:rule="!has(self.guaranteed) || !has(self.max) || self.guaranteed <= self.max",message="guaranteed is above max; lower guaranteed, or raise max",fieldPath=".guaranteed"
type QueueSpec struct {
	// Guaranteed is how many nodes the queue may hold without borrowing. Only preemptible
	// clusters borrow. The default is max.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Guaranteed *int32 `json:"guaranteed,omitempty"`
	// Max is how many nodes the queue may hold. The default is no limit.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Max *int32 `json:"max,omitempty"`
	// MaxDuration is the longest duration that a cluster may ask for, and that of one
	// that gives none. The default is no limit.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	MaxDuration *metav1.Duration `json:"maxDuration,omitempty"`
	// MaxPriority is the highest priority that a cluster may ask for. The default is no limit.
	// +optional
	MaxPriority *int32 `json:"maxPriority,omitempty"`
	// Namespaces are those whose TenantClusters may use the queue.
	// +optional
	// +listType=set
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespaces []string `json:"namespaces,omitempty"`
}

// +kubebuilder:object:root=true

// QueueList is a list of queues.
type QueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Queue `json:"items"`
}

// The spec has no schema, so that this version's definition prunes nothing that a later version writes.

// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:printcolumn:name="Cluster",type=string,JSONPath=`.spec.owner.name`
// +kubebuilder:printcolumn:name="Namespace",type=string,JSONPath=`.spec.namespace`
// +kubebuilder:printcolumn:name="Manager",type=string,JSONPath=`.spec.owner.manager`,priority=1
// +kubebuilder:printcolumn:name="Queue",type=string,JSONPath=`.spec.terms.queue`
// +kubebuilder:printcolumn:name="Priority",type=integer,JSONPath=`.spec.terms.priority`
// +kubebuilder:printcolumn:name="Holds",type=integer,JSONPath=`.spec.size`
// +kubebuilder:printcolumn:name="Wants",type=integer,JSONPath=`.spec.request.count`
// +kubebuilder:printcolumn:name="Started",type=date,JSONPath=`.spec.started`
// +kubebuilder:printcolumn:name="Duration",type=string,JSONPath=`.spec.terms.duration`
// +kubebuilder:printcolumn:name="Notice",type=string,JSONPath=`.spec.notice.until`,priority=1
// +kubebuilder:printcolumn:name="Ended",type=string,JSONPath=`.spec.ended`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// Ticket is what the queue knows of one cluster. Only Paddock writes it.
type Ticket struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says what the cluster waits for, what it has agreed to, and when it started
	// and ended. It is the JSON form of the Go type queue.Ticket.
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec runtime.RawExtension `json:"spec"`
}

// +kubebuilder:object:root=true

// TicketList is a list of tickets.
type TicketList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Ticket `json:"items"`
}
