package paddock

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock/internal/digest"
)

// Owner identifies a virtual cluster. Two owners are the same only if their
// UIDs are: a cluster re-created under its name inherits nothing.
type Owner struct {
	// Manager names the embedding program. Programs that share a pool differ in it.
	Manager string `json:"manager"`
	// Namespace, if set, confines the cluster's workloads to that namespace.
	Namespace string    `json:"namespace,omitempty"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// Created starts the clock for the spec's TTL.
	// +optional
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Format=date-time
	Created time.Time `json:"created,omitzero"`
}

// String returns "name" or "namespace/name".
func (o Owner) String() string {
	if o.Namespace == "" {
		return o.Name
	}
	return o.Namespace + "/" + o.Name
}

// Label returns the value of [ClusterKey] on the owner's nodes: "name" or
// "namespace_name", shortened with a hash past 63 characters.
func (o Owner) Label() string {
	value := o.Name
	if o.Namespace != "" {
		value = o.Namespace + "_" + o.Name
	}
	if len(value) <= validation.LabelValueMaxLength {
		return value
	}
	// No object name has an underscore, so no short value has two.
	hash := "__" + digest.Of(value)
	return value[:validation.LabelValueMaxLength-len(hash)] + hash
}

// NodeRef identifies one incarnation of a node.
type NodeRef struct {
	// ID is the store's name for the machine.
	ID string `json:"id"`
	// Name is the Kubernetes Node's. It is empty if the store does not know it yet.
	Name string `json:"name,omitempty"`
	// UID is the Kubernetes Node's. It is empty while no such Node exists.
	UID types.UID `json:"uid,omitempty"`
}

// String returns the node's name, or its ID while it has none.
func (n NodeRef) String() string {
	if n.Name == "" {
		return n.ID
	}
	return n.Name
}
