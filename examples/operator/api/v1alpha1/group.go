// Package v1alpha1 has the custom resources of the example operator, whose
// manifests paddockctl reads too.
//
// +kubebuilder:object:generate=true
// +groupName=paddock.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The names that the operator leaves in Kubernetes. They never change.
const (
	// Manager is the operator's name in the claims that it makes.
	Manager = "paddock-operator"
	// Finalizer keeps a VirtualCluster or a TenantCluster until it holds nothing.
	Finalizer = "paddock.dev/release"
	// LeaseName is the Lease, in the operator's namespace, that its leader holds.
	LeaseName = "paddock-operator"
)

// GroupVersion is that of all the resources.
var GroupVersion = schema.GroupVersion{Group: "paddock.dev", Version: "v1alpha1"}

// AddToScheme registers all the resources.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &VirtualCluster{}, &VirtualClusterList{}, &TenantCluster{}, &TenantClusterList{},
		&ClusterTemplate{}, &ClusterTemplateList{}, &ActiveCheck{}, &ActiveCheckList{})
	s.AddKnownTypes(GroupVersion, &TenantQueue{}, &TenantQueueList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
