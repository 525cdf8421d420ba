package jobs

// This file has each kind watched from its definition until its removal, so one that is absent costs no request.

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// start watches until ctx ends, and returns at once.
func (w *watches) start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[pair]) error {
	w.queue = queue
	resource := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	definitions := metadatainformer.NewFilteredMetadataInformer(w.names, resource, metav1.NamespaceAll, 0, nil, nil).Informer()
	kinds := w.kindsByDefinition()
	follow := func(name string) {
		go w.watchOnceServed(ctx, kinds[name], func() bool {
			_, defined, _ := definitions.GetStore().GetByKey(name)
			return defined
		})
	}
	changed := func(definition any) {
		if name, _ := cache.MetaNamespaceKeyFunc(definition); !kinds[name].Empty() {
			follow(name)
		}
	}
	_, err := definitions.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: changed, UpdateFunc: func(_, definition any) { changed(definition) }, DeleteFunc: w.undefined,
	})
	if err := errors.Join(err, definitions.SetTransform(keepOnlyTheName)); err != nil {
		return err
	}
	go definitions.RunWithContext(ctx)
	// A kind that is built in, or whose plural was guessed wrong, has no definition of the expected name.
	for name := range kinds {
		follow(name)
	}
	return nil
}

// kindsByDefinition returns all that is to be watched, by the name that its CRD would have.
func (w *watches) kindsByDefinition() map[string]schema.GroupKind {
	kinds := map[string]schema.GroupKind{}
	for _, kind := range []schema.GroupKind{w.opts.ClusterKind, w.opts.TemplateKind, queueKind} {
		if !kind.Empty() {
			plural, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
			kinds[plural.GroupResource().String()] = kind
		}
	}
	for _, kind := range w.opts.Kinds.Jobs() {
		kinds[kind.Resource+"."+kind.Group] = kind.GroupKind
	}
	return kinds
}

// keepOnlyTheName drops a definition's annotations, which often hold a copy of all of it.
func keepOnlyTheName(obj any) (any, error) {
	if definition, ok := obj.(*metav1.PartialObjectMetadata); ok {
		definition.ObjectMeta = metav1.ObjectMeta{Name: definition.Name, ResourceVersion: definition.ResourceVersion}
	}
	return obj, nil
}

// watchOnceServed tries for as long as the kind is defined, since the API server serves it only a while later.
func (w *watches) watchOnceServed(ctx context.Context, kind schema.GroupKind, isDefined func() bool) {
	for pause := 100 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, tryAgain) {
		err := w.watch(ctx, kind)
		if err == nil || meta.IsNoMatchError(err) && !isDefined() {
			return
		}
		if pause == tryAgain || !meta.IsNoMatchError(err) {
			log.FromContext(ctx).Error(err, "Could not watch a kind; trying again", "kind", kind)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// mappingOf tells the mapper which versions the kind's group has now. By itself that would never look beyond those that it first saw.
func (w *watches) mappingOf(kind schema.GroupKind) (*meta.RESTMapping, error) {
	served, err := w.discovery.ServerGroups()
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(served.Groups, func(group metav1.APIGroup) bool { return group.Name == kind.Group })
	if at < 0 {
		return nil, &meta.NoKindMatchError{GroupKind: kind}
	}
	var versions []string
	for _, version := range served.Groups[at].Versions {
		versions = append(versions, version.Version)
	}
	return w.mapper.RESTMapping(kind, versions...)
}

// undefined stops the informer of a definition that is gone. It would ask for that kind for ever.
func (w *watches) undefined(definition any) {
	name, _ := cache.DeletionHandlingMetaNamespaceKeyFunc(definition)
	w.mu.Lock()
	defer w.mu.Unlock()
	for kind, informer := range w.running {
		if informer.resource.GroupResource().String() != name {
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
