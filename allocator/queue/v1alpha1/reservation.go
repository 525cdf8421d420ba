package v1alpha1

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/internal/decode"
)

// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Start",type=string,JSONPath=`.spec.start`
// +kubebuilder:printcolumn:name="Duration",type=string,JSONPath=`.spec.duration`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.count`
// +kubebuilder:printcolumn:name="Queues",type=string,JSONPath=`.spec.queues`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`,priority=1

// Reservation keeps nodes for some queues, or with no queues for maintenance. It ends no job that has not agreed to that.
type Reservation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ReservationSpec `json:"spec"`
	// +optional
	Status reservation.Status `json:"status,omitzero"`
}

// UnmarshalJSON lets a typed client read durations with days and weeks.
func (r *Reservation) UnmarshalJSON(data []byte) error {
	type plain Reservation
	return decode.Unmarshal(data, (*plain)(r))
}

// Start returns the spec's, or its default.
func (r *Reservation) Start() time.Time { return cmp.Or(r.Spec.Start, &r.CreationTimestamp).UTC() }

// ReservationSpec says which nodes are kept, when, and for whom.
// +kubebuilder:validation:XValidation:rule="!has(self.nodes.count) || has(self.queues) && size(self.queues) > 0",message="a count needs queues; for maintenance, give names or a selector",fieldPath=".nodes.count"
// +kubebuilder:validation:XValidation:rule="self.duration.matches('[1-9]')",message="give a duration longer than zero",fieldPath=".duration"
type ReservationSpec struct {
	// Start is a time such as 2030-01-08T06:00:00Z. The default is when the Reservation was made.
	// +optional
	Start *metav1.Time `json:"start,omitempty"`
	// Duration counts from the start.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	Duration metav1.Duration `json:"duration"`
	// Nodes are those of the pool that meet all that is given here.
	Nodes ReservedNodes `json:"nodes"`
	// Queues are those whose clusters may have the nodes. With none it is maintenance: the nodes
	// are fenced for the time, and pass the required checks before they return.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	Queues []string `json:"queues,omitempty"`
}

// ReservedNodes says which nodes a Reservation has.
// +kubebuilder:validation:XValidation:rule="has(self.names) || has(self.selector) || has(self.count)",message="give names, a selector or a count; the selector {} has the whole pool"
// +kubebuilder:validation:XValidation:rule="!has(self.names) || !has(self.count) || self.count <= size(self.names)",message="count is above the number of names",fieldPath=".count"
type ReservedNodes struct {
	// Names are those of Nodes.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=5000
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	Names []string `json:"names,omitempty"`
	// Selector goes by the Nodes' labels. An empty one has the whole pool.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// Count takes only so many of them, and replaces those that fail. It needs queues.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5000
	Count int32 `json:"count,omitempty"`
}

// +kubebuilder:object:root=true

// ReservationList is a list of reservations.
type ReservationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Reservation `json:"items"`
}
