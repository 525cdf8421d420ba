package paddock

// The keys that Paddock reads and writes on Nodes and Namespaces.
const (
	// PoolLabel, with any value, puts a Node in the default pool. The administrator sets it.
	PoolLabel = "paddock.dev/pool"
	// ClusterKey is the label and the NoSchedule taint of a claimed Node. Its
	// value is [Owner.Label]. A kubelet cannot set a label with this prefix.
	ClusterKey = "paddock.node-restriction.kubernetes.io/cluster"
	// ClosedTaint is the NoSchedule taint of a Node that is not open. Its value is a [Closed].
	ClosedTaint = "paddock.dev/closed"
	// ClaimAnnotation holds a Node's record.
	ClaimAnnotation = "paddock.dev/claim"
	// ExemptLabel, set to "true" on a Namespace by the administrator, lets its pods run on claimed nodes.
	ExemptLabel = "paddock.dev/exempt"
)

// Closed says why a node takes no new pods, not even its tenant's.
type Closed string

// The reasons for which a node is closed.
const (
	ClosedPreparing   Closed = "preparing"
	ClosedDraining    Closed = "draining"
	ClosedQuarantined Closed = "quarantined"
	ClosedRetiring    Closed = "retiring"
	// ClosedIdle is that of an idle node in a pool that is for clusters only.
	ClosedIdle Closed = "idle"
)

// Fence is the set of marks that keeps pods off a node. The zero Fence is none.
type Fence struct {
	// Cluster is the value of the [ClusterKey] label and taint, or empty for neither.
	Cluster string
	// Closed is the value of the [ClosedTaint], or empty for none.
	Closed Closed
}

// BlocksAutoscalers reports whether autoscalers must leave the node alone,
// which they must from claim to release. They may remove an idle, quarantined or retiring node.
func (f Fence) BlocksAutoscalers() bool {
	return f != Fence{} && f.Closed != ClosedIdle && f.Closed != ClosedQuarantined && f.Closed != ClosedRetiring
}
