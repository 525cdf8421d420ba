package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/decode"
)

// ActiveCheck is a test of a node's health. It can run with privileges on any
// node of the pool, so only administrators may write one.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=paddock
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Required,type=boolean,JSONPath=`.spec.required`
// +kubebuilder:printcolumn:name=Failed,type=integer,JSONPath=`.status.failedNodes`
// +kubebuilder:printcolumn:name="Last run",type=date,JSONPath=`.status.lastRunTime`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ActiveCheck struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec says what the check runs, when, and what follows from a fail.
	Spec check.Spec `json:"spec"`
	// Status is how the check stands.
	// +optional
	Status check.Status `json:"status,omitzero"`
}

// UnmarshalJSON lets a typed client read durations with days and weeks.
func (c *ActiveCheck) UnmarshalJSON(data []byte) error {
	type plain ActiveCheck
	return decode.Unmarshal(data, (*plain)(c))
}

// ActiveCheckList is a list of checks.
// +kubebuilder:object:root=true
type ActiveCheckList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ActiveCheck `json:"items"`
}
