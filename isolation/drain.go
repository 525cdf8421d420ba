package isolation

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Drainer finds and removes pods, and tells what they ask for. It holds no policy. As a
// [paddock.Notifier] it need not tell a node's holder of exempt or static pods.
type Drainer interface {
	GraceLimiter
	Demand

	// Pods returns the pods that have not finished, in any order. One that it has
	// listed stays listed, as [Pod.Gone], if it is deleted by force and may still run.
	Pods(ctx context.Context, q PodQuery) ([]Pod, error)
	// Evict asks once to evict the pod with this UID. A pod that is gone or was
	// replaced is no error. A disruption budget's no is a [paddock.RefusedError].
	Evict(ctx context.Context, pod Pod) error
	// Delete deletes the pod with this UID, never with zero grace. A pod that is
	// gone or was replaced is no error.
	Delete(ctx context.Context, pod Pod) error
	// Abandon marks the terminating pod with this UID as failed through a disruption, so that its
	// controller goes on without it. It stays listed, as [Pod.Abandoned], until its node has stopped it.
	// A pod that is gone, was replaced or has finished is no error.
	Abandon(ctx context.Context, pod Pod) error
}

// GraceLimiter is the part of a [Drainer] that bounds a pod's grace period, so that
// no pod can outstay an end that its cluster has agreed to.
type GraceLimiter interface {
	// EvictWithin is Evict with at most this much grace, and never none.
	EvictWithin(ctx context.Context, pod Pod, grace time.Duration) error
	// DeleteWithin is the same for Delete. It also brings forward the StopBy of a pod that is
	// already terminating, although a kubelet may keep to the grace period that has begun.
	DeleteWithin(ctx context.Context, pod Pod, grace time.Duration) error
}

// KillDelay is how long past its grace period a container may run. Times are
// stored in whole seconds, and the kubelet counts from when it hears of the deletion.
const KillDelay = 3 * time.Second

// PodQuery selects pods.
type PodQuery struct {
	// Nodes are Kubernetes names. No nodes select no pods.
	Nodes []string
	// Namespace, if set, leaves out the pods of others. Without it, Fresh holds for every namespace.
	Namespace string
	// Fresh bypasses caches.
	Fresh bool
}

// Pod is what the policies need to know of a pod.
type Pod struct {
	Namespace, Name string
	UID             types.UID
	Node            string
	// Static and DaemonSet say what keeps the pod running.
	Static, DaemonSet bool
	// Helper says that the pod is one of Paddock's tasks.
	Helper bool
	// Exempt says that its namespace is kube-*, Paddock's own, or has the [paddock.ExemptLabel].
	Exempt bool
	// TenantNamespace says that some cluster has a workspace in its namespace.
	TenantNamespace bool
	// StopBy is when the grace period of a terminating pod ends, or zero.
	StopBy time.Time
	// Gone says that it has no object any more, and only its containers may be left.
	Gone bool
	// Abandoned says that it was marked as failed while its node could not be reached. It may still run.
	Abandoned bool
	// Cluster is the [paddock.Owner.Label] that its node selector, affinity or
	// tolerations name. It is empty for a pod with no placement.
	Cluster string
	// Created is when it was made, or zero if the backend cannot tell.
	Created time.Time
	// Controller is what makes such pods, as in "ReplicaSet/web-5d8f", or empty.
	Controller string
}

// String returns "namespace/name".
func (p Pod) String() string { return p.Namespace + "/" + p.Name }

// ForeignTo reports whether the pod has no business on a node of the tenant in namespace.
func (p Pod) ForeignTo(namespace string) bool {
	return p.Namespace != namespace && !p.Exempt && !p.Static && (!p.DaemonSet || p.TenantNamespace)
}

// +kubebuilder:validation:Enum=BlockIfRunning;Drain;Force

// ScaleInPolicy says what happens to the tenant's pods on a node that leaves its cluster.
type ScaleInPolicy string

// The scale-in policies.
const (
	// BlockIfRunning waits for them to end.
	BlockIfRunning ScaleInPolicy = "BlockIfRunning"
	// Drain evicts them, and honours disruption budgets.
	Drain ScaleInPolicy = "Drain"
	// Force deletes them, and marks them as failed if their node cannot be reached.
	Force ScaleInPolicy = "Force"
)

// ForeignPodPolicy says what happens to other namespaces' pods on a claimed node.
type ForeignPodPolicy string

// The foreign-pod policies.
const (
	// Wait keeps the node from being ready until they end.
	Wait ForeignPodPolicy = "Wait"
	// Evict evicts them, and honours disruption budgets.
	Evict ForeignPodPolicy = "Evict"
	// Ignore lets them share the node.
	Ignore ForeignPodPolicy = "Ignore"
)
