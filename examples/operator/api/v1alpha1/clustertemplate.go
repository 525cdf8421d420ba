package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/internal/decode"
)

// ClusterTemplate says how the nodes of a namespace's jobs are chosen and prepared. A job names
// one in its annotation paddock.dev/template. The one named default serves those that name none.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,shortName=ct,categories=paddock
type ClusterTemplate struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec is a cluster's, without what the job decides: its size, queue, namespace, desiredState, paused and ttl. Under
	// spark it has the settings for an application's packages, such as keep.
	// +optional
	Spec VirtualClusterSpec `json:"spec,omitzero"`
}

// UnmarshalJSON lets a typed client read durations with days and weeks.
func (t *ClusterTemplate) UnmarshalJSON(data []byte) error {
	type plain ClusterTemplate
	return decode.Unmarshal(data, (*plain)(t))
}

// ClusterTemplateList is a list of templates.
// +kubebuilder:object:root=true
type ClusterTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []ClusterTemplate `json:"items"`
}
