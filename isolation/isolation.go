// Package isolation keeps tenants apart.
//
// An [Isolator] fences nodes, a [Drainer] finds and removes the pods on them, a
// [Workspace] gives the tenant a namespace and rights, and a [Guard] stops the
// pods that a taint does not. Package kubeisolation implements all four, and
// package isolationtest tests any other Isolator.
package isolation

import (
	"context"

	"github.com/paddock/paddock"
)

// Isolator reads and writes fences. While [paddock.Fence.BlocksAutoscalers] it
// also keeps autoscalers off the node, and afterwards undoes only what it added.
type Isolator interface {
	// Observe returns one state for each node, in the same order.
	Observe(ctx context.Context, nodes []paddock.NodeRef) ([]FenceState, error)
	// Set replaces the fence and stores epoch, which is above from.Epoch and
	// stays on the node for good. It fails with [paddock.ErrConflict] unless the
	// node's epoch is still from.Epoch, and with [paddock.ErrGone] if the node
	// was deleted or re-created. Other writers' labels and taints stay.
	Set(ctx context.Context, from FenceState, to paddock.Fence, epoch int64) error
}

// FenceState is the fence that a node has now.
type FenceState struct {
	Node  paddock.NodeRef
	Fence paddock.Fence
	// Epoch is that of the last Set, or zero.
	Epoch int64
	// Damaged says that the marks do not add up to exactly Fence: label and
	// taint disagree, or an autoscaler annotation is missing or left over.
	Damaged bool
	// Gone says that no Node has this name and UID.
	Gone bool
}

// Guard refuses, on admission, other namespaces' pods on a cluster's nodes.
type Guard interface {
	// List returns the owner's guard, if it has one. For an owner with only a
	// Manager it returns all of that manager's.
	List(ctx context.Context, owner paddock.Owner) ([]Guarded, error)
	// Set replaces the owner's guard. With no nodes it removes it.
	Set(ctx context.Context, g Guarded) error
}

// Guarded reserves nodes for a namespace.
type Guarded struct {
	Owner     paddock.Owner
	Namespace string
	// Nodes are Kubernetes names, sorted.
	Nodes []string
	// Refused are the pods of DaemonSets that the guard keeps off these nodes, each with the
	// node that it is meant for. List fills it in if the backend can tell, and Set ignores it.
	Refused []Pod
}
