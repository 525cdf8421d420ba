package lifecycle

import (
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
)

// Cluster is the input of a pass.
type Cluster struct {
	// Owner needs a Name and a UID. The engine fills in its Manager.
	Owner paddock.Owner
	// Generation grows with each edit of Spec, and when Deleting is set.
	Generation int64
	// Deleting releases the cluster for good.
	Deleting bool
	Spec     Spec
	// Status is the last one saved, or zero.
	Status Status
	// Rules are the rights of the tenant's ServiceAccount.
	Rules []rbacv1.PolicyRule
	// Faults are what the embedder found wrong with fields of its own. They
	// refuse the spec as the engine's do.
	Faults field.ErrorList
	// NeedsQueue says that the cluster's author is a team, not the platform. It then
	// gets nodes only through a queue that lists its owner's namespace.
	NeedsQueue bool
}

// ClusterOf returns the cluster that a Kubernetes object stands for.
func ClusterOf(obj metav1.Object, spec Spec, status Status) Cluster {
	return Cluster{
		Owner: paddock.Owner{
			Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(), Created: obj.GetCreationTimestamp().UTC(),
		},
		Generation: obj.GetGeneration(),
		Deleting:   obj.GetDeletionTimestamp() != nil,
		Spec:       spec,
		Status:     status,
	}
}

// Result is the outcome of a pass over one cluster.
type Result struct {
	// Status describes what the pass saw before it acted, and the errors that it met.
	Status Status
	// SaveStatus says that Status has changed enough to be written. Mere progress
	// is worth a write at most once a second.
	SaveStatus bool
	// Nodes are those that the cluster holds, sorted by name.
	Nodes []NodeStatus
	// Shortfall is set while the cluster waits for nodes that it cannot claim. Unlike the saved status, it is always exact.
	Shortfall *Shortfall
	// Actions are what the pass did or, from Plan, would do.
	Actions []Action
	// Released says that an uncached read found nothing held: a finalizer may go.
	Released bool
	// Busy says that the pass had work, or leaves some for the next. It is false while the cluster only waits.
	Busy bool
	// RequeueAfter is when to run the next pass even if nothing wakes it. Zero is never.
	RequeueAfter time.Duration
}

// Shortfall says what has become of the nodes of the pool that a waiting cluster asks for: how many more are Needed, how many
// are Matching, and how many of those are Free, Reserved, Held, Quarantined, Cordoned, Tainted, NotReady, Occupied or Other.
type Shortfall = base.Shortfall

// NodeStatus is how one node of a cluster stands.
type NodeStatus struct {
	Name  string
	State allocator.State
	// Ready says that it is open, healthy and clear of foreign pods.
	Ready bool
	// Step is the one that it is at, as in a [Problem], or empty if nothing is left to do.
	Step string
}

// PoolResult is the outcome of a pass over the pool.
type PoolResult struct {
	// Nodes counts the nodes that are in the pool or have a record.
	Nodes map[allocator.State]int
	// Checks has the status of each definition.
	Checks map[string]check.Status
	// Queues has, by name, how each queue that holds nodes or has waiters stands. The name of none is "".
	Queues map[string]QueueUsage
	// Line and Usage are what the scheduler saw. Their slices and maps are shared.
	Line  Line
	Usage usage.Ledger
	// Machines counts the provisioner's, and Joining those that are still on their way.
	Machines, Joining int
	// BuyingStopped says that no machine is bought until an administrator clears the ledger.
	BuyingStopped bool
	// Orphans are this manager's clusters that are gone and still hold nodes.
	Orphans []paddock.Owner
	// Problems name quarantined nodes, orphans, unreadable records and errors, at most 20.
	Problems []Problem
	Actions  []Action
	// RequeueAfter is when to run the next pass even if nothing wakes it. Zero is never.
	RequeueAfter time.Duration
}

// QueueUsage counts what the clusters of all managers hold and want in one queue.
type QueueUsage struct{ Nodes, Waiters int }

// Verb is a kind of [Action]. Later versions may add more.
type Verb = base.Verb

// The verbs.
const (
	VerbClaim      = base.VerbClaim
	VerbFence      = base.VerbFence
	VerbOpen       = base.VerbOpen
	VerbClose      = base.VerbClose
	VerbWipe       = base.VerbWipe
	VerbRelease    = base.VerbRelease
	VerbQuarantine = base.VerbQuarantine
	// VerbRecord changes a node's record but not its state.
	VerbRecord = base.VerbRecord
	// VerbStart and VerbRemove apply to a task.
	VerbStart  = base.VerbStart
	VerbRemove = base.VerbRemove
	// VerbEvict, VerbDelete and VerbAbandon apply to a pod.
	VerbEvict   = base.VerbEvict
	VerbDelete  = base.VerbDelete
	VerbAbandon = base.VerbAbandon
	// VerbRepair starts a rung of a repair.
	VerbRepair = base.VerbRepair
	// VerbBuy and VerbRetire apply to a provisioner's machine.
	VerbBuy    = base.VerbBuy
	VerbRetire = base.VerbRetire
	// VerbEnsure, and VerbRemove too, apply to a workspace, volume, guard, ticket, ledger, condition or outside drain.
	VerbEnsure = base.VerbEnsure
)

// Action is one write.
type Action struct {
	Verb Verb
	// Node is empty for a write that concerns the whole cluster.
	Node string
	// Step is as in a [Problem].
	Step string
	// Detail is for people.
	Detail string
	// Runs are the finished tasks whose outcome this write stored.
	Runs []Run
	// Claim is set if the write takes a node for a cluster.
	Claim *ClaimStats
	// Err is nil if the write succeeded.
	Err error
}

// String returns a line such as "start node-1 PrePull".
func (a Action) String() string {
	words := []string{string(a.Verb), a.Node}
	if a.Verb == VerbRecord || a.Verb == VerbStart || a.Verb == VerbRemove || a.Verb == VerbEnsure {
		words = append(words, a.Step)
	}
	line := strings.Join(strings.Fields(strings.Join(words, " ")), " ")
	if a.Detail != "" {
		line += " (" + a.Detail + ")"
	}
	if a.Err != nil {
		line += ": " + a.Err.Error()
	}
	return line
}

// ClaimStats tells how a node was come by: its Queue, how long the cluster Waited, and the Hits and Misses of kept caches.
type ClaimStats = base.ClaimStats

// Run is a task that has ended: its Step, its State, and how long it Took.
type Run = base.Run
