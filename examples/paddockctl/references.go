package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/workload/needs"
)

// missing returns a warning for each reference that the cluster's namespace lacks, and
// that none of the objects beside it is going to supply.
func (c *connection) missing(ctx context.Context, cluster *place.Cluster, refs []spark.Reference, beside []*unstructured.Unstructured) (warnings []string) {
	for _, ref := range refs {
		given := slices.ContainsFunc(beside, func(obj *unstructured.Unstructured) bool {
			return obj.GetKind() == ref.Kind && obj.GetName() == ref.Name && obj.GetNamespace() == cluster.Namespace
		})
		if given {
			continue
		}
		resource := corev1.SchemeGroupVersion.WithResource(strings.ToLower(ref.Kind) + "s")
		_, err := c.objects.Resource(resource).Namespace(cluster.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		switch {
		case err == nil:
		case apierrors.IsNotFound(err):
			warnings = append(warnings, cluster.Lacks(ref))
		default:
			warnings = append(warnings, fmt.Sprintf("%s %q must be in namespace %q, which could not be checked: %v", ref.Kind, ref.Name, cluster.Namespace, err))
		}
	}
	return warnings
}

// lacking warns of the pods that fit no node of the cluster, and of the packages that it has not cached.
// unreadable is the error that came with the needs, which placing can do without.
func (c *connection) lacking(ctx context.Context, cluster *place.Cluster, wanted needs.Needs, unreadable error) []string {
	if unreadable != nil {
		return []string{"whether its pods fit is not known: " + unreadable.Error()}
	}
	if c.own == nil {
		c.own = c.ownNodes(ctx, cluster)
	}
	return slices.Concat(cluster.Misfits(wanted, *c.own), cluster.Uncached(wanted))
}

// ownNodes returns a cluster's nodes, or none if the user may not list them, which placing does not need.
func (c *connection) ownNodes(ctx context.Context, cluster *place.Cluster) *needs.Pool {
	pool, selector := &needs.Pool{}, labels.FormatLabels(cluster.Placement.NodeSelector)
	if nodes, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector}); err == nil {
		for i := range nodes.Items {
			n := &nodes.Items[i]
			pool.Nodes = append(pool.Nodes, allocator.Node{
				NodeRef: paddock.NodeRef{Name: n.Name}, InPool: true, Labels: n.Labels, Taints: n.Spec.Taints, Allocatable: n.Status.Allocatable,
			})
		}
	}
	pool.DaemonSets = c.daemonSets(ctx)
	return pool
}

// daemonSets returns none if the user may not list them.
func (c *connection) daemonSets(ctx context.Context) []appsv1.DaemonSet {
	sets, err := c.client.AppsV1().DaemonSets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil
	}
	return sets.Items
}
