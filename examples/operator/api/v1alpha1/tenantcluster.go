package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/internal/decode"
	"github.com/paddock/paddock/lifecycle"
)

// TenantCluster is a VirtualCluster that a team makes for itself. Its workloads run in its own namespace, and it gets
// nodes only through a queue that lists that namespace. It cannot be on standby, which no quota bounds.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Namespaced,shortName=tc,categories=paddock
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.nodes.count,statuspath=.status.readyNodes,selectorpath=.status.selector
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Ready,type=integer,JSONPath=`.status.readyNodes`
// +kubebuilder:printcolumn:name=Problem,type=string,JSONPath=`.status.problems[0].reason`
// +kubebuilder:printcolumn:name=Position,type=integer,JSONPath=`.status.queue.position`
// +kubebuilder:printcolumn:name=Ends,type=string,JSONPath=`.status.endsAt`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Queue,type=string,JSONPath=`.spec.queue`,priority=1
// +kubebuilder:printcolumn:name=Starts,type=string,JSONPath=`.status.queue.estimatedStart`,priority=1
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
type TenantCluster struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Spec says which nodes the team gets, and how they are prepared.
	Spec VirtualClusterSpec `json:"spec"`
	// Status is how the cluster stands.
	// +optional
	Status VirtualClusterStatus `json:"status,omitzero"`
}

// UnmarshalJSON lets a typed client read durations with days and weeks.
func (tc *TenantCluster) UnmarshalJSON(data []byte) error {
	type plain TenantCluster
	return decode.Unmarshal(data, (*plain)(tc))
}

// Cluster returns what the engine is to make of the resource.
func (tc *TenantCluster) Cluster() lifecycle.Cluster {
	cluster := (*VirtualCluster)(tc).Cluster()
	cluster.NeedsQueue = true
	return cluster
}

// TenantClusterList is a list of teams' clusters.
// +kubebuilder:object:root=true
type TenantClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`

	Items []TenantCluster `json:"items"`
}
