package kubeengine

import (
	"context"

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
)

// Store says where records are kept. All programs that share a pool use the same one.
type Store string

// The stores.
const (
	// StoreNodes keeps them on the Nodes: see package kubenodes.
	StoreNodes Store = "nodes"
	// StoreInventory keeps them in NodeInventory resources: see package inventory.
	StoreInventory Store = "inventory"
)

// Queue says what decides who goes next. All programs that share a pool use the same one.
type Queue string

// The queues.
const (
	// QueueBuiltin is Paddock's own: see package kubequeue.
	QueueBuiltin Queue = "builtin"
	// QueueKueue leaves the decision to Kueue: see package kueue.
	QueueKueue Queue = "kueue"
)

// Options configure an [Engine]. Only Lifecycle.Manager is required.
type Options struct {
	Lifecycle lifecycle.Options

	// Namespace is Paddock's own, and must exist. The default is [kube.DefaultNamespace].
	Namespace string
	// ExemptNamespaces count as if they had the label paddock.dev/exempt=true. Each
	// is a name, or a prefix that ends in a star, such as "openshift-*".
	ExemptNamespaces []string
	// Pool selects the nodes that can be claimed. The default is those with the label paddock.dev/pool.
	Pool labels.Selector
	// Store is [StoreNodes] by default.
	Store Store
	// Queue is off by default. Order then holds only among this engine's clusters.
	Queue Queue
	// KarpenterNodeClaim has Karpenter grow and shrink the pool, within Lifecycle.Provisioning.
	// Each machine is a copy of it: see package karpenter.
	KarpenterNodeClaim *unstructured.Unstructured
	// NoGuard turns off the guard, which refuses on admission the foreign pods that a taint lets through.
	NoGuard bool
	// Guard is needed only by an engine whose Isolator, Drainer and Workspace are all
	// its own, which otherwise gets no guard. Any other has one unless NoGuard is set.
	Guard bool
	// PodSecurity is enforced in the namespaces that Paddock creates, unless an administrator
	// sets another level there. The default is [kubeisolation.Baseline].
	PodSecurity kubeisolation.PodSecurity
	// HelperImage and CacheRoot are as in package kubewarm.
	HelperImage, CacheRoot string
	// MutatePod adjusts each helper pod before it is created.
	MutatePod func(*corev1.Pod)
	// Checkers are added to the one that runs pods, keyed by [check.Spec.Backend].
	Checkers map[string]check.Checker
	// Backends, called once by [New], sets backends of your own. The Kubernetes
	// adapters fill in those that it leaves nil.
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
	// ReadOnly makes an engine that only plans and lists, and refuses all else.
	ReadOnly bool
}
