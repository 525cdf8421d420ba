// Package v1alpha1 holds the NodeInventory custom resource of package inventory.
// +groupName=paddock.dev
// +kubebuilder:object:generate=true
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of [NodeInventory].
var GroupVersion = schema.GroupVersion{Group: "paddock.dev", Version: "v1alpha1"}

// AddToScheme registers [NodeInventory] and its list.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &NodeInventory{}, &NodeInventoryList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// The status is no subresource, so that record and finalizer change in one write.

// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=inventory
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=`.spec.nodeName`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Owner",type=string,JSONPath=`.status.owner`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`

// NodeInventory is one machine, named by an ID that outlives its Kubernetes
// Node. Its labels count as the node's, over those of the Node.
type NodeInventory struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec NodeInventorySpec `json:"spec,omitzero"`
	// +optional
	// +kubebuilder:default={phase: Idle}
	Status NodeInventoryStatus `json:"status,omitzero"`
}

// NodeInventorySpec is the administrator's part.
type NodeInventorySpec struct {
	// NodeName is the Kubernetes Node's, once it is known. An edit takes effect
	// when the machine is next idle.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$`
	NodeName string `json:"nodeName,omitempty"`
}

// NodeInventoryStatus is Paddock's part.
type NodeInventoryStatus struct {
	// Phase is the record's state, for people.
	// +optional
	Phase string `json:"phase,omitempty"`
	// Owner is the cluster that holds the machine, for people.
	// +optional
	Owner string `json:"owner,omitempty"`
	// NodeName is the Node that the record speaks of, while the machine is not idle.
	// +optional
	NodeName string `json:"nodeName,omitempty"`
	// Record is all that Paddock remembers about the machine.
	// +optional
	Record string `json:"record,omitempty"`
}

// +kubebuilder:object:root=true

// NodeInventoryList is a list of machines.
type NodeInventoryList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeInventory `json:"items"`
}
