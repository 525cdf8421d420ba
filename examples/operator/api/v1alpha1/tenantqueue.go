package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	queuev1alpha1 "github.com/paddock/paddock/allocator/queue/v1alpha1"
)

// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=tq
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.waiting`
// +kubebuilder:printcolumn:name="Share",type=string,JSONPath=`.status.recentShare`
// +kubebuilder:printcolumn:name="Guaranteed",type=integer,JSONPath=`.status.limits.guaranteed`
// +kubebuilder:printcolumn:name="Max",type=integer,JSONPath=`.status.limits.max`
// +kubebuilder:printcolumn:name="Own Nodes",type=integer,JSONPath=`.status.own.nodes`
// +kubebuilder:printcolumn:name="Own Node-Hours",type=string,JSONPath=`.status.own.nodeHours`

// TenantQueue shows a team the Queue of the same name, which lists its namespace. It names no other
// namespace, nor any of their clusters. The operator makes and removes it, and reads nothing from it.
type TenantQueue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Status TenantQueueStatus `json:"status,omitzero"`
}

// TenantQueueStatus is the Queue's status, with its limits and what concerns one namespace.
type TenantQueueStatus struct {
	queuev1alpha1.QueueStatus `json:",inline"`

	// Limits are the Queue's spec, without its namespaces.
	Limits queuev1alpha1.QueueSpec `json:"limits"`
	// Own is this namespace's part.
	Own NamespaceUsage `json:"own"`
	// Line has the first 20 of the queue's waiters, and the first 20 of this namespace's.
	// +optional
	Line []Waiter `json:"line,omitempty"`
}

// NamespaceUsage is what one namespace has of a queue.
type NamespaceUsage struct {
	// Nodes is how many it holds.
	Nodes int32 `json:"nodes"`
	// NodeHours is its use today and on the 30 days before, up to when any cluster's nodes last changed or a day ended.
	NodeHours string `json:"nodeHours"`
	// NodeHoursByType is the same for each type of node.
	// +optional
	NodeHoursByType map[string]string `json:"nodeHoursByType,omitempty"`
}

// Waiter is a cluster that waits for nodes.
type Waiter struct {
	// Position is its place among the waiters of all queues. One that cannot start as things are has none.
	// +optional
	Position int32 `json:"position,omitempty"`
	// Cluster is its name, if it is in this namespace.
	// +optional
	Cluster string `json:"cluster,omitempty"`
	// Nodes is how many it waits for.
	Nodes int32 `json:"nodes"`
	// EstimatedStart is to the minute, and missing if it is not known.
	// +optional
	EstimatedStart *metav1.Time `json:"estimatedStart,omitempty"`
}

// +kubebuilder:object:root=true

// TenantQueueList is a list of them.
type TenantQueueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TenantQueue `json:"items"`
}
