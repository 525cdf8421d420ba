package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/internal/decode"
	"github.com/paddock/paddock/lifecycle"
)

// VirtualCluster is a set of nodes of the pool that are fenced off and prepared for one tenant.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=vc,categories=paddock
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.nodes.count,statuspath=.status.readyNodes,selectorpath=.status.selector
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Ready,type=integer,JSONPath=`.status.readyNodes`
// +kubebuilder:printcolumn:name=Namespace,type=string,JSONPath=`.status.namespace`
// +kubebuilder:printcolumn:name=Problem,type=string,JSONPath=`.status.problems[0].reason`
// +kubebuilder:printcolumn:name=Position,type=integer,JSONPath=`.status.queue.position`
// +kubebuilder:printcolumn:name=Ends,type=string,JSONPath=`.status.endsAt`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Queue,type=string,JSONPath=`.spec.queue`,priority=1
// +kubebuilder:printcolumn:name=Starts,type=string,JSONPath=`.status.queue.estimatedStart`,priority=1
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type VirtualCluster struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec says which nodes the tenant gets, and how they are prepared.
	Spec VirtualClusterSpec `json:"spec"`
	// Status is how the cluster stands.
	// +optional
	Status VirtualClusterStatus `json:"status,omitzero"`
}

// UnmarshalJSON lets a typed client read durations with days and weeks.
func (vc *VirtualCluster) UnmarshalJSON(data []byte) error {
	type plain VirtualCluster
	return decode.Unmarshal(data, (*plain)(vc))
}

// VirtualClusterSpec is the library's spec, and the operator's own fields.
type VirtualClusterSpec struct {
	lifecycle.Spec `json:",inline"`
	// Spark adds the images, packages and rights that a Spark conf asks for.
	// +optional
	Spark *Spark `json:"spark,omitempty"`
}

// VirtualClusterStatus is the library's status, and the operator's own fields.
type VirtualClusterStatus struct {
	lifecycle.Status `json:",inline"`
	// Selector matches the pods whose label paddock.dev/place names the cluster. The scale
	// subresource gives it to a HorizontalPodAutoscaler, which reads those pods' metrics.
	// +optional
	Selector string `json:"selector,omitempty"`
}

// Cluster returns what the engine is to make of the resource.
func (vc *VirtualCluster) Cluster() lifecycle.Cluster {
	cluster := lifecycle.ClusterOf(vc, vc.Spec.Spec, vc.Status.Status)
	vc.Spec.Spark.addTo(&cluster)
	return cluster
}

// VirtualClusterList is a list of virtual clusters.
// +kubebuilder:object:root=true
type VirtualClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []VirtualCluster `json:"items"`
}
