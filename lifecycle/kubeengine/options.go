package kubeengine

import (
	"context"
	"encoding/json"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/workload"
)

// Store says where records are kept.
type Store string

// The stores.
const (
	// StoreNodes keeps them on the Nodes: see package kubenodes.
	StoreNodes Store = "nodes"
	// StoreInventory keeps them in NodeInventory resources: see package inventory.
	StoreInventory Store = "inventory"
)

// Queue says what decides who goes next.
type Queue string

// The queues.
const (
	// QueueBuiltin is Paddock's own: see package kubequeue.
	QueueBuiltin Queue = "builtin"
	// QueueKueue leaves the decision to Kueue: see package kueue.
	QueueKueue Queue = "kueue"
)

// Options configure an [Engine]. Only Lifecycle.Manager is required.
//
// Some are the pool's settings: Pool, Store, Queue, the guard, ExemptNamespaces, HelperImage, HelperPodPatch,
// CacheRoot, and Lifecycle's four caps and its sharing. Where another manager has published those, an engine takes
// from there all that are left zero here. If any is set otherwise, it refuses every cluster, and only releases.
// It also takes the required checks and, unless it has its own, AgentImage, PodSecurity, ForeignPods, Tolerations and Kinds.
type Options struct {
	Lifecycle lifecycle.Options

	// Publish makes this engine's settings those of its pool, and the engine its only scheduler.
	// If another manager has already published for that pool, the engine follows that one.
	Publish bool
	// Lease names the Lease, in Namespace, on which this manager's replicas take turns.
	// The default is paddock-manager-MANAGER. A publisher's ConfigMap has that name, followed by -settings.
	Lease string
	// NoLease acts without that Lease, as suits a command of which several may run for different clusters.
	NoLease bool

	// Namespace is Paddock's own, and must exist. The default is
	// [kube.DefaultNamespace] or, if there is no such namespace, the publisher's.
	Namespace string
	// ExemptNamespaces count as if they had the label paddock.dev/exempt=true. Each
	// is a name, or a prefix that ends in a star, such as "openshift-*".
	ExemptNamespaces []string
	// Pool selects the nodes that can be claimed. The default is those with the label paddock.dev/pool.
	Pool labels.Selector
	// Store is [StoreNodes] by default.
	Store Store
	// Queue is [QueueBuiltin] by default. An engine that names one needs the definitions of
	// Ticket and Queue. Any other uses them if they are there, and otherwise keeps tickets in ConfigMaps.
	Queue Queue
	// KarpenterNodeClaim has Karpenter grow and shrink the pool, within Lifecycle.Provisioning.
	// Each machine is a copy of it: see package karpenter.
	KarpenterNodeClaim *unstructured.Unstructured
	// NoGuard turns off the guard, which refuses on admission the foreign pods that a taint lets through.
	NoGuard bool
	// Guard insists on the guard. Without it, an engine has none if the pool's
	// settings turn it off, or if its Isolator, Drainer and Workspace are all its own.
	Guard bool
	// PodSecurity is enforced in the namespaces that Paddock creates, unless an administrator
	// sets another level there. The default is [kubeisolation.Baseline].
	PodSecurity kubeisolation.PodSecurity
	// HelperImage and CacheRoot are as in package kubewarm.
	HelperImage, CacheRoot string
	// AgentImage has the program examples/agent at /paddock-agent. Without one, here or in the pool's settings, no
	// cache is copied between nodes. AgentPullSecrets are Secrets in Paddock's namespace that pull it.
	AgentImage       string
	AgentPullSecrets []string
	// HelperPodPatch is a strategic merge patch for each helper pod, as docs/helper-pods.md describes.
	HelperPodPatch json.RawMessage
	// Kinds are the pool's kinds of workload beyond the built-in ones. The engine only publishes them, for [Resolve].
	Kinds []workload.Config
	// MutatePod adjusts each helper pod before that patch does. It is not published.
	MutatePod func(*corev1.Pod)
	// Checkers are added to the one that runs pods, keyed by [check.Spec.Backend].
	Checkers map[string]check.Checker
	// Backends sets backends of your own. The Kubernetes adapters fill in those that it leaves nil. [New] calls
	// it, and so does the engine whenever it starts afresh with a new client: to follow the pool's settings, or
	// after losing its Lease. An engine whose Store, Isolator, Drainer and Workspace are all its own has a pool
	// to itself. It follows no settings, takes no Lease and, unless it has a queue, keeps its tickets in memory.
	// Any other that has its own Store or Queue schedules for itself, and refuses to claim in a published pool.
	Backends func(*kube.Client, *lifecycle.Backends) error

	// Metrics is where to register Paddock's. The default is nowhere.
	Metrics prometheus.Registerer
	// Log hears of transitions and failures, and at level 1 of every write. The default discards.
	Log logr.Logger
	// OwnerKind is the kind of the objects that clusters stand for. With it,
	// transitions, quarantines and repairs become Kubernetes Events.
	OwnerKind schema.GroupVersionKind
	// NamespacedOwnerKind is the kind of the owners that have a namespace, if it is another.
	NamespacedOwnerKind schema.GroupVersionKind
	// OnPool is called after each pool pass of [Engine.Start]. An error brings the next one forward.
	OnPool func(context.Context, lifecycle.PoolResult) error

	// ManualPool leaves the calls of [Engine.ReconcilePool] to you.
	ManualPool bool
	// StandIn makes an engine that only takes back what a manager that is gone has left. It claims
	// nothing, takes no Lease, runs none of the pool's checks, and has the guard so as to remove its lists.
	StandIn bool
	// ReadOnly makes an engine that only plans and lists, and refuses all else.
	ReadOnly bool
}
