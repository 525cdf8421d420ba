package main

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
)

// The operator reads and writes its own kinds as unstructured objects, and decodes
// each by itself with kubeengine.Decode. One object that does not fit the Go type
// would stop a typed informer for all.
const (
	kindCluster  = "VirtualCluster"
	kindTenant   = "TenantCluster"
	kindTemplate = "ClusterTemplate"
	kindCheck    = "ActiveCheck"
)

func newObject(kind string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	return obj
}

// newCluster returns an empty object of the kind that a cluster in this namespace, or in none, has.
func newCluster(namespace string) *unstructured.Unstructured {
	if namespace == "" {
		return newObject(kindCluster)
	}
	return newObject(kindTenant)
}

func listObjects(ctx context.Context, reader client.Reader, kind string) ([]unstructured.Unstructured, error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
	err := reader.List(ctx, list)
	return list.Items, err
}

// saveStatus fails with a conflict if the object has changed since it was read.
func saveStatus[S any](ctx context.Context, c client.Client, obj *unstructured.Unstructured, status *S) error {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(status)
	if err != nil {
		return err
	}
	obj.Object["status"] = fields
	return c.Status().Update(ctx, obj)
}
