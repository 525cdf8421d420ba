package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/paddock/paddock/workload"
)

// kindsFlag is the file that describes kinds of workload, in place of those in the pool's settings.
type kindsFlag string

func (f *kindsFlag) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar((*string)(f), "kinds", "", "A `file` that describes further kinds of workload; the operator's by default")
}

func (f *kindsFlag) table(c *connection) (workload.Kinds, error) {
	if *f == "" {
		return workload.NewKinds(c.pool.Options.Kinds)
	}
	configs, err := workload.ReadConfig(string(*f))
	if err != nil {
		return workload.Kinds{}, fmt.Errorf("--kinds: %w", err)
	}
	return workload.NewKinds(configs)
}

var errNowhere = errors.New("it is neither in the manifest nor in Kubernetes; apply it first, or give it with the others")

// lookup finds what the workloads of a namespace name. The manifest comes first, since it is about to be applied.
func (c *connection) lookup(ctx context.Context, namespace string, manifest []*unstructured.Unstructured) workload.Lookup {
	return func(kind schema.GroupVersionKind, name string) (*unstructured.Unstructured, error) {
		for _, obj := range manifest {
			inReach := obj.GetNamespace() == "" || obj.GetNamespace() == namespace
			if inReach && obj.GroupVersionKind().GroupKind() == kind.GroupKind() && obj.GetName() == name {
				return obj, nil
			}
		}
		mapping, err := c.kinds.RESTMapping(kind.GroupKind(), kind.Version)
		if meta.IsNoMatchError(err) {
			return nil, errNowhere
		} else if err != nil {
			return nil, err
		}
		in := namespace
		if mapping.Scope.Name() == meta.RESTScopeNameRoot {
			in = metav1.NamespaceNone
		}
		obj, err := c.objects.Resource(mapping.Resource).Namespace(in).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil, errNowhere
		}
		return obj, err
	}
}

// defaultNamespace gives the namespace to an object that names none, so that it ends up beside the pods that use it.
// A kind that is not installed yet gets it too: kubectl ignores it if the kind turns out to have none.
func (c *connection) defaultNamespace(obj *unstructured.Unstructured, namespace string) error {
	if _, named := obj.Object["metadata"].(map[string]any); !named || obj.GetNamespace() != "" {
		return nil
	}
	mapping, err := c.kinds.RESTMapping(obj.GroupVersionKind().GroupKind())
	if err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	if err != nil || mapping.Scope.Name() == meta.RESTScopeNameNamespace {
		obj.SetNamespace(namespace)
	}
	return nil
}
