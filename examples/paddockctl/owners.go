package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/internal/lease"
	"github.com/paddock/paddock/internal/specstore"
)

var (
	virtualClusters = v1alpha1.GroupVersion.WithResource("virtualclusters")
	tenantClusters  = v1alpha1.GroupVersion.WithResource("tenantclusters")
	definitions     = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

// refuseOperators fails if the name is a VirtualCluster's. The service sees
// another manager's cluster only while it holds nodes, which is also all that
// a user who may not read VirtualClusters has to go by.
func (c *connection) refuseOperators(ctx context.Context, name string) error {
	switch _, err := c.objects.Resource(virtualClusters).Get(ctx, name, metav1.GetOptions{}); {
	case err == nil:
		return specstore.Taken(paddock.Owner{Manager: v1alpha1.Manager, Name: name})
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return nil
	default:
		return fmt.Errorf("look for VirtualCluster %q: %w", name, err)
	}
}

// owners finds out whether a manager's clusters still exist. What it cannot
// read is an error, and never taken to be gone.
type owners struct {
	*connection
	manager string
	// gone holds UIDs, which never come back.
	gone sync.Map
}

// listed returns the clusters that the manager keeps in ConfigMaps, and the operator's clusters of both kinds.
func (o *owners) listed(ctx context.Context) (clusters, error) {
	store := specstore.Store{Manager: o.manager}
	// In all namespaces, so that a mistaken --namespace makes no orphans.
	specs, err := o.client.CoreV1().ConfigMaps("").List(ctx, metav1.ListOptions{LabelSelector: store.Selector()})
	if err != nil {
		return nil, fmt.Errorf("look for the clusters of %q: %w", o.manager, err)
	}
	found := clusters{}
	for _, cm := range specs.Items {
		found[cm.UID] = object{cluster: specstore.OwnerOf(&cm).Name, ref: "configmap " + cm.Name + " -n " + cm.Namespace}
	}
	if o.manager != v1alpha1.Manager {
		return found, nil
	}
	resources, err := o.list(ctx, virtualClusters)
	if err != nil {
		return nil, fmt.Errorf("look for VirtualClusters: %w", err)
	}
	for _, vc := range resources {
		found[vc.GetUID()] = object{vc.GetName(), "virtualcluster " + vc.GetName(), vc.GetFinalizers()}
	}
	if resources, err = o.list(ctx, tenantClusters); err != nil {
		return nil, fmt.Errorf("look for TenantClusters: %w", err)
	}
	for _, tc := range resources {
		owner := paddock.Owner{Namespace: tc.GetNamespace(), Name: tc.GetName()}
		found[tc.GetUID()] = object{owner.String(), "tenantcluster " + owner.Name + " -n " + owner.Namespace, tc.GetFinalizers()}
	}
	return found, nil
}

// living returns the clusters that can be listed, and those of the candidates that are custom resources.
func (o *owners) living(ctx context.Context, candidates ...paddock.Owner) (clusters, error) {
	found, err := o.listed(ctx)
	if err != nil || o.manager == manager || o.manager == v1alpha1.Manager {
		return found, err
	}
	for _, owner := range candidates {
		if _, listed := found[owner.UID]; listed {
			continue
		}
		obj, err := o.findCustomResource(ctx, owner)
		if err != nil {
			return nil, fmt.Errorf("look for cluster %q: %w", owner, err)
		}
		if obj != nil {
			found[owner.UID] = *obj
		}
	}
	return found, nil
}

// exists is the engine's OwnerExists.
func (o *owners) exists(ctx context.Context, owner paddock.Owner) (bool, error) {
	if _, ok := o.gone.Load(owner.UID); ok {
		return false, nil
	}
	found, err := o.living(ctx, owner)
	_, exists := found[owner.UID]
	if err == nil && !exists {
		o.gone.Store(owner.UID, true)
	}
	return exists, err
}

func (o *owners) refuseLiveOperator(ctx context.Context) error {
	if o.manager != v1alpha1.Manager {
		return nil
	}
	leases, err := o.client.CoordinationV1().Leases("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + v1alpha1.LeaseName})
	if err != nil {
		return fmt.Errorf("look for the operator's Lease: %w", err)
	}
	for i := range leases.Items {
		if held := &leases.Items[i]; lease.Holder(held) != "" {
			return fmt.Errorf("the operator is running: %s holds Lease %s/%s; give it --release-orphans, which waits for running jobs, or stop it first",
				lease.Holder(held), held.Namespace, held.Name)
		}
	}
	return nil
}

// findCustomResource looks for the owner among the custom resources of every
// kind, since a claim does not say what kind of object made it.
func (o *owners) findCustomResource(ctx context.Context, owner paddock.Owner) (*object, error) {
	kinds, err := o.objects.Resource(definitions).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, definition := range kinds.Items {
		resource, namespaced := resourceOf(definition)
		if resource.Version == "" || namespaced != (owner.Namespace != "") {
			continue
		}
		obj, err := o.objects.Resource(resource).Namespace(owner.Namespace).Get(ctx, owner.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
		case err != nil:
			return nil, err
		case obj.GetUID() == owner.UID:
			ref := definition.GetName() + " " + owner.Name
			if namespaced {
				ref += " -n " + owner.Namespace
			}
			return &object{owner.Name, ref, obj.GetFinalizers()}, nil
		}
	}
	return nil, nil
}

// resourceOf reads a CustomResourceDefinition. The version is empty if none is served.
func resourceOf(definition unstructured.Unstructured) (resource schema.GroupVersionResource, namespaced bool) {
	resource.Resource, resource.Group, _ = strings.Cut(definition.GetName(), ".")
	spec, _ := definition.Object["spec"].(map[string]any)
	versions, _ := spec["versions"].([]any)
	for _, version := range versions {
		if v, _ := version.(map[string]any); v["served"] == true {
			resource.Version, _ = v["name"].(string)
		}
	}
	return resource, spec["scope"] == "Namespaced"
}

// stillExist says how to make orphans of clusters that exist.
func (o *owners) stillExist(living clusters) error {
	var errs []error
	for _, obj := range living.sorted() {
		remedy := "kubectl delete " + obj.ref + " --wait=false"
		if len(obj.finalizers) > 0 {
			remedy += "\nkubectl patch " + obj.ref + ` --type=merge -p '{"metadata":{"finalizers":null}}'`
		}
		errs = append(errs, fmt.Errorf("%s still exists, so %q is to release it. Only if that program is gone for good:\n%s", obj.ref, o.manager, remedy))
	}
	return errors.Join(errs...)
}
