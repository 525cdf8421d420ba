package jobs

// This file watches the kinds that the API server has, from their definition until their removal.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// getter returns a copy of an object, or nil if there is no such object or kind.
type getter func(ctx context.Context, kind schema.GroupKind, key client.ObjectKey) (*unstructured.Unstructured, error)

func getterOf(api client.Client) getter {
	return func(ctx context.Context, kind schema.GroupKind, key client.ObjectKey) (*unstructured.Unstructured, error) {
		obj, err := emptyOf(api, kind)
		if err == nil {
			err = api.Get(ctx, key, obj)
		}
		switch {
		case meta.IsNoMatchError(err):
			return nil, nil
		case err != nil:
			return nil, client.IgnoreNotFound(err)
		}
		return obj, nil
	}
}

// emptyOf returns an object of the version that the API server prefers.
func emptyOf(api client.Client, kind schema.GroupKind) (*unstructured.Unstructured, error) {
	mapping, err := api.RESTMapper().RESTMapping(kind)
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
	opts    *Options
	objects dynamic.Interface
	names   metadata.Interface
	mapper  meta.RESTMapper
	fresh   getter
	builtIn ctrlcache.Cache
	queue   workqueue.TypedRateLimitingInterface[pair]

	mu      sync.RWMutex
	running map[schema.GroupKind]*watch
}

type watch struct {
	cache.SharedIndexInformer
	// definition is the name that the kind's CRD has, if it has one.
	definition string
	stop       context.CancelFunc
}

func newWatches(mgr manager.Manager, opts *Options, fresh getter) (*watches, error) {
	config := rest.CopyConfig(mgr.GetConfig())
	// The manager's wrapper may feed its readiness probe, which the removal of a kind must not fail.
	config.WrapTransport = new(kubeengine.Informers).Wrap
	objects, objectsErr := dynamic.NewForConfig(config)
	names, namesErr := metadata.NewForConfig(config)
	builtIn, cacheErr := ctrlcache.New(config, ctrlcache.Options{Mapper: mgr.GetRESTMapper(), DefaultTransform: ctrlcache.TransformStripManagedFields()})
	if err := errors.Join(objectsErr, namesErr, cacheErr); err != nil {
		return nil, err
	}
	return &watches{
		opts: opts, objects: objects, names: names, mapper: mgr.GetRESTMapper(), fresh: fresh,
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

// start watches until ctx ends, and returns at once.
func (w *watches) start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[pair]) error {
	w.queue = queue
	kinds := []schema.GroupKind{w.opts.ClusterKind, queueKind}
	if !w.opts.TemplateKind.Empty() {
		kinds = append(kinds, w.opts.TemplateKind)
	}
	for _, kind := range w.opts.Kinds.Jobs() {
		kinds = append(kinds, kind.GroupKind)
	}
	// A definition's name is its resource and its group.
	defined := func(obj any) {
		name, _ := cache.MetaNamespaceKeyFunc(obj)
		_, group, _ := strings.Cut(name, ".")
		w.watchAll(ctx, slices.DeleteFunc(slices.Clone(kinds), func(kind schema.GroupKind) bool { return kind.Group != group }))
	}
	resource := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	definitions := metadatainformer.NewFilteredMetadataInformer(w.names, resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	_, err := definitions.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: defined, UpdateFunc: func(_, obj any) { defined(obj) }, DeleteFunc: w.undefined,
	})
	if err := errors.Join(err, definitions.SetTransform(keepOnlyTheName)); err != nil {
		return err
	}
	go definitions.RunWithContext(ctx)
	// Only a group with a dot can have custom resources.
	w.watchAll(ctx, slices.DeleteFunc(slices.Clone(kinds), func(kind schema.GroupKind) bool { return strings.Contains(kind.Group, ".") }))
	return nil
}

// keepOnlyTheName drops a definition's annotations, which often hold a copy of all of it.
func keepOnlyTheName(obj any) (any, error) {
	if definition, ok := obj.(*metav1.PartialObjectMetadata); ok {
		definition.ObjectMeta = metav1.ObjectMeta{Name: definition.Name, ResourceVersion: definition.ResourceVersion}
	}
	return obj, nil
}

// watchAll starts to watch, in the background, those of the kinds that the API server has.
func (w *watches) watchAll(ctx context.Context, kinds []schema.GroupKind) {
	for _, kind := range kinds {
		go func() {
			// Discovery lists a kind a moment after its definition. If it has not by the last step, a sibling was defined.
			backOff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 7}
			for ctx.Err() == nil {
				err := w.watch(ctx, kind)
				if err == nil || meta.IsNoMatchError(err) && backOff.Steps == 0 {
					return
				}
				if !meta.IsNoMatchError(err) {
					log.FromContext(ctx).Error(err, "Could not watch a kind; trying again", "kind", kind)
				}
				select {
				case <-ctx.Done():
				case <-time.After(backOff.Step()):
				}
			}
		}()
	}
}

// watch starts a kind's informer, unless it runs.
func (w *watches) watch(ctx context.Context, kind schema.GroupKind) error {
	mapping, err := w.mapper.RESTMapping(kind)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running[kind] != nil {
		return nil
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
	w.running[kind] = &watch{SharedIndexInformer: informer, definition: mapping.Resource.GroupResource().String(), stop: stop}
	go informer.RunWithContext(ctx)
	return nil
}

// undefined stops the informer of a definition that is gone. It would ask for that kind for ever.
func (w *watches) undefined(definition any) {
	name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(definition)
	w.mu.Lock()
	defer w.mu.Unlock()
	for kind, informer := range w.running {
		if informer.definition != name {
			continue
		}
		informer.stop()
		delete(w.running, kind)
		// It may not have heard yet that its jobs went first.
		for _, obj := range informer.GetStore().List() {
			w.jobChanged(obj.(*unstructured.Unstructured))
		}
	}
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
