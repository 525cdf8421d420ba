package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/examples/paddockctl/internal/progress"
	"github.com/paddock/paddock/internal/specstore"
)

// target returns the cluster that a command is to run something on, if that takes pods.
func (c *connection) target(ctx context.Context, cmd *cobra.Command, name string) (*place.Cluster, error) {
	cluster, err := c.findCluster(ctx, name)
	if err != nil {
		return nil, err
	}
	if cluster.Warning != "" {
		warn(cmd, cluster.Warning)
	}
	return &cluster, cluster.Unusable
}

// findCluster knows each place where a cluster may be kept. The user needs a right only on the one that has it.
func (c *connection) findCluster(ctx context.Context, name string) (place.Cluster, error) {
	if namespace, name, namespaced := strings.Cut(name, "/"); namespaced {
		return c.findTenantCluster(ctx, namespace, name)
	}
	if faults := validation.IsDNS1123Subdomain(name); len(faults) > 0 {
		return place.Cluster{}, fmt.Errorf("%q is not the name of a cluster: %s", name, faults[0])
	}
	resource, resourceErr := c.objects.Resource(virtualClusters).Get(ctx, name, metav1.GetOptions{})
	if resourceErr == nil {
		return place.FromResource(resource), nil
	}
	if !apierrors.IsNotFound(resourceErr) && !apierrors.IsForbidden(resourceErr) {
		return place.Cluster{}, fmt.Errorf("look for VirtualCluster %q: %w", name, resourceErr)
	}
	stored, storedErr := c.client.CoreV1().ConfigMaps(c.told.Namespace).Get(ctx, specstore.ObjectName(name), metav1.GetOptions{})
	if storedErr == nil {
		entry, err := specstore.Read(stored)
		if err != nil {
			return place.Cluster{}, err
		}
		return place.FromEntry(entry), nil
	}

	errs := []error{fmt.Errorf("found no cluster %q, neither as a VirtualCluster nor in namespace %q; "+
		"bring it up, give the --namespace that its manager has, or name a TenantCluster as NAMESPACE/NAME", name, c.told.Namespace)}
	for _, err := range []error{resourceErr, storedErr} {
		if !apierrors.IsNotFound(err) {
			errs = append(errs, err)
		}
	}
	return place.Cluster{}, errors.Join(errs...)
}

func (c *connection) findTenantCluster(ctx context.Context, namespace, name string) (place.Cluster, error) {
	given := namespace + "/" + name
	if faults := slices.Concat(validation.IsDNS1123Label(namespace), validation.IsDNS1123Subdomain(name)); len(faults) > 0 {
		return place.Cluster{}, fmt.Errorf("%q is not the NAMESPACE/NAME of a TenantCluster: %s", given, faults[0])
	}
	resource, err := c.objects.Resource(tenantClusters).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return place.Cluster{}, fmt.Errorf("namespace %q has no TenantCluster %q; apply it with kubectl", namespace, name)
	} else if err != nil {
		return place.Cluster{}, fmt.Errorf("look for TenantCluster %q: %w", given, err)
	}
	return place.FromResource(resource), nil
}

func warn(cmd *cobra.Command, message string) { cmd.PrintErrln("warning: " + progress.Line(message)) }
