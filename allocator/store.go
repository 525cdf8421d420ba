// Package allocator says who holds which node, and which nodes to take next.
//
// A [NodeStore] keeps one [Record] for each node and changes it only by a
// conditional write, which is what makes a claim exclusive. Package kubenodes
// keeps records on the Nodes, package inventory in a custom resource, and
// package storetest tests any other store.
package allocator

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
)

// NodeStore lists nodes and keeps their records.
type NodeStore interface {
	// List returns the nodes that match, in any order. Their maps and slices
	// are shared: the caller does not change them.
	List(ctx context.Context, q Query) ([]Node, error)
	// Update replaces a node's record and returns the node as it then is. It
	// fails with [paddock.ErrConflict] unless the record is still the one of
	// c.From, and with [paddock.ErrGone] if the node was deleted or re-created.
	// Other changes to the node are no conflict, and stay.
	Update(ctx context.Context, c Change) (Node, error)
}

// Query selects nodes. With neither Cluster nor Names it selects every node
// that is in the pool, has a record or has the [paddock.ClusterKey] label.
type Query struct {
	// Cluster selects the nodes, in the pool or not, whose record's owner has
	// this [paddock.Owner.Label] or whose [paddock.ClusterKey] label has this value.
	Cluster string
	// Names selects nodes, in the pool or not, by their Kubernetes name.
	Names []string
	// Fresh bypasses caches. Later reads are at least as new as its result.
	Fresh bool
}

// Change is a conditional write.
type Change struct {
	From Node
	// Record is the new record. A zero one leaves no trace of Paddock.
	Record Record
	// Fence is what a store that reports [Node.HoldsFence] applies in the same write.
	Fence paddock.Fence
}

// Node is a machine as its store sees it.
type Node struct {
	paddock.NodeRef
	Record Record
	// Unreadable says why the stored record could not be decoded. Record is
	// then zero, and the engine leaves the node alone.
	Unreadable string
	// Version is the store's own token for the record that it read. It is equal
	// in two reads of the same record and differs between different records.
	Version string
	// HoldsFence is set by a store that writes record and fence atomically.
	// The engine then never calls the Isolator's Set for this node.
	HoldsFence bool

	InPool bool
	// Pool is the label selector of the store's pool. A store that has none leaves it empty, and then cannot share nodes' records with another pool.
	Pool   string
	Labels map[string]string
	BootID string
	// Images are the names of images that the node is believed to hold. They are only a hint.
	Images []string

	// Taints are those that are not Paddock's own. They need no TimeAdded.
	Taints []corev1.Taint

	// Allocatable is what pods may request of it. A change need send no event, unless a resource comes or goes.
	Allocatable corev1.ResourceList
	// Conditions are its Node's, other than Ready and Paddock's own.
	Conditions []Condition

	Ready, Cordoned, Terminating bool
	// UnreachableSince is when the node's Ready condition turned Unknown, or zero.
	UnreachableSince time.Time
}

// Condition is a condition of a Node, without its heartbeat.
type Condition struct {
	Type   string
	Status corev1.ConditionStatus
	// Since is when it took that status.
	Since time.Time
	// Message may be older than the Node's: a change of it alone sends no event.
	Message string
}

// Unusable says why the node cannot take work, in one CamelCase word, or
// returns "" if it can.
func (n *Node) Unusable() string {
	switch {
	case n.UID == "":
		return "NodeMissing"
	case n.Terminating:
		return "NodeTerminating"
	case !n.Ready:
		return "NodeNotReady"
	case n.Cordoned:
		return "NodeCordoned"
	}
	return ""
}
