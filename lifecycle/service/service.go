// Package service gives a plain program virtual clusters, from a rest.Config
// alone: it needs no custom resource and no controller manager.
//
// [Service.Acquire] stores a cluster's spec in a ConfigMap of Paddock's
// namespace and waits until the cluster is Ready. [Service.Release] takes it
// down again. The ConfigMap is the cluster's identity, so a program that is
// restarted goes on where it was, also in the middle of a release. It also
// holds the placement of a cluster that has been Ready, where paddockctl finds it.
//
// Replicas of a program take turns on a Lease. Any of them can be asked for a cluster, and the one whose turn it is does the work.
//
// Nothing runs in Kubernetes on the program's behalf. Repair, the replacement
// of nodes, autoscaling and the spec's ttl and duration act only while a Service is open.
package service

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/internal/specstore"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// Options configure a [Service].
type Options struct {
	// Manager names the program, as [lifecycle.Options.Manager] does. It is required.
	Manager string
	// Engine has the platform's other choices, and follows the pool's settings in those that are left
	// zero. The service sets its Lifecycle's Manager and OwnerExists. With ReadOnly, only Plan,
	// Clusters and Nodes work. With ManualPool there is no pool pass. The store and
	// the cache root cannot change, nor the guard be turned off, under a cluster.
	Engine kubeengine.Options
	// OnDemand looks after only the clusters that this Service is asked to acquire
	// or release, as suits a command, and so takes no Lease. The default is all of the manager's.
	OnDemand bool
}

// Service keeps a manager's clusters as their specs say. It is safe for concurrent use.
type Service struct {
	engine *kubeengine.Engine
	// store, specs and loop are set once Paddock's namespace is known. opened is closed then.
	store  *store
	specs  *kubecache.View[*corev1.ConfigMap]
	loop   *loop
	opened chan struct{}
	// metrics is nil if the embedder wants none.
	metrics *registration

	onDemand, readOnly bool

	// life ends with Close, or with the error that stopped the engine.
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
}

var (
	errClosed   = errors.New("the service was closed")
	errReadOnly = errors.New("the service was opened read-only")
)

// Open connects, and takes up the clusters that the manager already has. ctx
// bounds only the connecting: the service runs until [Service.Close].
//
// It needs the rights of [kubeengine.Rules]. The first cluster creates Paddock's namespace if it is missing.
func Open(ctx context.Context, config *rest.Config, opts Options) (*Service, error) {
	s := &Service{onDemand: opts.OnDemand, readOnly: opts.Engine.ReadOnly, opened: make(chan struct{})}
	var err error
	if s.engine, err = kubeengine.New(config, s.engineOptions(opts)); err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancelCause(context.WithoutCancel(ctx))
	s.running.Go(func() { s.end(s.engine.Start(s.life)) })
	if err := s.resume(ctx, config); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Service) engineOptions(opts Options) kubeengine.Options {
	engine := opts.Engine
	engine.Lifecycle.Manager = cmp.Or(opts.Manager, engine.Lifecycle.Manager)
	engine.Lifecycle.OwnerExists = s.ownerExists
	if opts.OnDemand && !engine.Lifecycle.ReleaseOrphans {
		engine.Lifecycle.OwnerExists = nil // It leaves alone the clusters that it was not asked about.
	}
	engine.NoLease = engine.NoLease || opts.OnDemand
	if engine.Metrics != nil {
		s.metrics = &registration{Registerer: engine.Metrics}
		engine.Metrics = s.metrics
	}
	return engine
}

// resume watches the manager's specs, in the namespace that the engine has settled on, and starts the loop over them.
func (s *Service) resume(ctx context.Context, config *rest.Config) error {
	resolved, err := s.engine.Resolved(ctx)
	if err != nil {
		return err
	}
	opts := &resolved.Options
	client, err := kube.New(config, kube.Options{Namespace: opts.Namespace, Log: opts.Log})
	if err != nil {
		return err
	}
	cache := kubecache.Of(client)
	s.store = &store{specstore.Store{Client: cache.Clientset().CoreV1(), Namespace: opts.Namespace, Manager: opts.Lifecycle.Manager}, s.engine}
	s.specs, err = kubecache.Watch(cache, &corev1.ConfigMap{}, kubecache.Scope{Namespace: opts.Namespace, Labels: s.store.Selector()}, kubecache.Whole)
	if err != nil {
		return err
	}
	s.loop = newLoop(s.engine, s.store, opts.Log, s.onDemand || s.readOnly)
	s.engine.Notify(func(owner paddock.Owner) { s.loop.wake(owner.Name) }, nil)
	s.specs.OnChange(func(before, after *corev1.ConfigMap) {
		// Two services that disagree on a placement must not wake each other for ever.
		if !specstore.SameSpec(before, after) {
			s.wake(cmp.Or(after, before))
		}
	})
	close(s.opened)
	s.running.Go(func() { s.end(client.Start(s.life)) })
	s.running.Go(func() { s.loop.run(s.life) })

	if err := s.engine.WaitForSync(ctx); err != nil {
		return cmp.Or(context.Cause(s.life), err)
	}
	specs, err := s.specs.List(ctx)
	for _, cm := range specs {
		s.wake(cm)
	}
	return err
}

func (s *Service) wake(cm *corev1.ConfigMap) { s.loop.wake(specstore.OwnerOf(cm).Name) }

// ownerExists trusts the watch only where it says yes.
func (s *Service) ownerExists(ctx context.Context, owner paddock.Owner, fresh bool) (bool, error) {
	select {
	case <-s.opened:
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	cm := s.specs.Peek(kubecache.Key{Namespace: s.store.Namespace, Name: specstore.ObjectName(owner.Name)})
	if !fresh && cm != nil && cm.UID == owner.UID {
		return true, nil
	}
	return s.store.existsAnywhere(ctx, owner)
}

// Close stops all work, waits until it has stopped, and unregisters the metrics.
// The clusters stay as they are.
func (s *Service) Close() {
	s.storeUsage()
	s.end(errClosed)
	s.running.Wait()
	if s.metrics != nil {
		s.metrics.undo()
	}
}

// storeUsage spares the next program the counting of this one's last claims. If it fails, that program does it.
func (s *Service) storeUsage() {
	select {
	case <-s.opened:
		ctx, cancel := context.WithTimeout(s.life, time.Second)
		defer cancel()
		_ = s.engine.StoreUsage(ctx)
	default:
	}
}

// Nodes is [lifecycle.Engine.Nodes].
func (s *Service) Nodes(ctx context.Context) ([]allocator.Node, error) { return s.engine.Nodes(ctx) }

// Line is [lifecycle.Engine.Line].
func (s *Service) Line(ctx context.Context) (lifecycle.Line, error) { return s.engine.Line(ctx) }

// ExpireCaches is [lifecycle.Engine.ExpireCaches].
func (s *Service) ExpireCaches(ctx context.Context, node string) error {
	return s.engine.ExpireCaches(ctx, node)
}

// Quarantine is [lifecycle.Engine.Quarantine].
func (s *Service) Quarantine(ctx context.Context, node, reason string) error {
	return s.engine.Quarantine(ctx, node, reason)
}

// Unquarantine is [lifecycle.Engine.Unquarantine].
func (s *Service) Unquarantine(ctx context.Context, node string) error {
	return s.engine.Unquarantine(ctx, node)
}

// Clusters returns the manager's clusters by name, each with the status of this
// Service's last pass over it, if any. Those that cannot be read are in the error.
func (s *Service) Clusters(ctx context.Context) ([]lifecycle.Cluster, error) {
	entries, err := s.store.List(ctx)
	var clusters []lifecycle.Cluster
	for _, entry := range entries {
		clusters = append(clusters, s.loop.cluster(entry))
	}
	slices.SortFunc(clusters, func(a, b lifecycle.Cluster) int { return cmp.Compare(a.Owner.Name, b.Owner.Name) })
	return clusters, err
}
