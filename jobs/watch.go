package jobs

// This file caches jobs, clusters and templates, and wakes the controller when one changes.

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// getter returns a copy of an object, or nil if there is no such object or kind.
type getter func(ctx context.Context, kind schema.GroupKind, key client.ObjectKey) (*unstructured.Unstructured, error)

// fresh is the [getter] that asks the API server.
func (c *Controller) fresh(ctx context.Context, kind schema.GroupKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
	obj, err := c.emptyOf(kind)
	if err == nil {
		err = c.client.Get(ctx, key, obj)
	}
	switch {
	case meta.IsNoMatchError(err):
		return nil, nil
	case err != nil:
		return nil, client.IgnoreNotFound(err)
	}
	return obj, nil
}

func (c *Controller) emptyOf(kind schema.GroupKind) (*unstructured.Unstructured, error) {
	mapping, err := c.client.RESTMapper().RESTMapping(kind, c.versionsOf(kind)...)
	if err != nil {
		return nil, err
	}
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(mapping.GroupVersionKind)
	return obj, nil
}

// watches has an informer for each kind of job that is defined, and for clusters, templates and Queues.
// They are not the manager's, which would fail to start, or to be ready, for want of one definition.
type watches struct {
	opts      *Options
	objects   dynamic.Interface
	names     metadata.Interface
	mapper    meta.RESTMapper
	discovery discovery.ServerGroupsInterface
	fresh     getter
	builtIn   ctrlcache.Cache
	queue     workqueue.TypedRateLimitingInterface[pair]

	mu      sync.RWMutex
	running map[schema.GroupKind]*watch
}

type watch struct {
	cache.SharedIndexInformer
	resource schema.GroupVersionResource
	stop     context.CancelFunc
}

func newWatches(mgr manager.Manager, opts *Options, fresh getter) (*watches, error) {
	config := rest.CopyConfig(mgr.GetConfig())
	// The manager's wrapper may feed its readiness probe, which the removal of a kind must not fail.
	config.WrapTransport = new(kubeengine.Informers).Wrap
	objects, objectsErr := dynamic.NewForConfig(config)
	names, namesErr := metadata.NewForConfig(config)
	groups, groupsErr := discovery.NewDiscoveryClientForConfig(config)
	builtIn, cacheErr := ctrlcache.New(config, ctrlcache.Options{Mapper: mgr.GetRESTMapper(), DefaultTransform: ctrlcache.TransformStripManagedFields()})
	if err := errors.Join(objectsErr, namesErr, groupsErr, cacheErr); err != nil {
		return nil, err
	}
	return &watches{
		opts: opts, objects: objects, names: names, mapper: mgr.GetRESTMapper(), discovery: groups, fresh: fresh,
		builtIn: builtIn, running: map[schema.GroupKind]*watch{},
	}, mgr.Add(builtIn)
}

// get is a [getter]. It asks the API server until the kind's informer is filled.
func (w *watches) get(ctx context.Context, kind schema.GroupKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
	w.mu.RLock()
	informer := w.running[kind]
	w.mu.RUnlock()
	if informer == nil || !informer.HasSynced() {
		return w.fresh(ctx, kind, key)
	}
	item, _, err := informer.GetStore().GetByKey(cache.NamespacedNameAsObjectName(key).String())
	obj, _ := item.(*unstructured.Unstructured)
	return obj.DeepCopy(), err
}

// versionsOf returns the version in which a kind is watched, if it is.
func (w *watches) versionsOf(kind schema.GroupKind) []string {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if informer := w.running[kind]; informer != nil {
		return []string{informer.resource.Version}
	}
	return nil
}

// watch starts a kind's informer, unless it runs for the version that the API server now prefers.
func (w *watches) watch(ctx context.Context, kind schema.GroupKind) error {
	mapping, err := w.mappingOf(kind)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := w.running[kind]; last != nil && last.resource == mapping.Resource {
		return nil
	} else if last != nil {
		last.stop()
	}
	selector, changed := QueueLabel, w.jobChanged
	switch kind {
	case w.opts.ClusterKind:
		selector, changed = "", w.clusterChanged
	case queueKind:
		selector, changed = "", func(*unstructured.Unstructured) {}
	case w.opts.TemplateKind:
		selector, changed = "", w.templateChanged
	}
	informer := dynamicinformer.NewFilteredDynamicInformer(w.objects, mapping.Resource, metav1.NamespaceAll, 0,
		cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc},
		func(list *metav1.ListOptions) { list.LabelSelector = selector },
	).Informer()
	_, err = informer.AddEventHandler(onEveryVersion(changed))
	if err := errors.Join(err, informer.SetTransform(ctrlcache.TransformStripManagedFields())); err != nil {
		return fmt.Errorf("watch %s: %w", kind, err)
	}
	ctx, stop := context.WithCancel(ctx)
	w.running[kind] = &watch{SharedIndexInformer: informer, resource: mapping.Resource, stop: stop}
	go informer.RunWithContext(ctx)
	return nil
}

// onEveryVersion also passes on what an update has replaced: after a new list, that may be another object of the same name.
func onEveryVersion(changed func(*unstructured.Unstructured)) cache.ResourceEventHandler {
	one := func(obj any) {
		if gone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
			obj = gone.Obj
		}
		if obj, ok := obj.(*unstructured.Unstructured); ok {
			changed(obj)
		}
	}
	return cache.ResourceEventHandlerFuncs{AddFunc: one, DeleteFunc: one, UpdateFunc: func(old, obj any) { one(old); one(obj) }}
}

func (w *watches) jobChanged(job *unstructured.Unstructured) { w.queue.Add(pairOfJob(job)) }

func (w *watches) clusterChanged(cluster *unstructured.Unstructured) {
	if p, ofJob := pairOfCluster(cluster); ofJob {
		w.queue.Add(p)
	}
}

func (w *watches) templateChanged(template *unstructured.Unstructured) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	for _, informer := range w.running {
		neighbours, _ := informer.GetIndexer().ByIndex(cache.NamespaceIndex, template.GetNamespace()) // The index exists.
		for _, obj := range neighbours {
			if job := obj.(*unstructured.Unstructured); stateOf(job) == Waiting {
				w.jobChanged(job)
			}
		}
	}
}
