package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/spark"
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

// misfits names the pods that fit no node of the cluster. It is silent for a user who may not list nodes, which placing does not need.
func (c *connection) misfits(ctx context.Context, cluster *place.Cluster, needs []*fit.Pod) []string {
	if c.targetNodes == nil {
		c.targetNodes = &corev1.NodeList{}
		own := metav1.ListOptions{LabelSelector: labels.FormatLabels(cluster.Placement.NodeSelector)}
		if nodes, err := c.client.CoreV1().Nodes().List(ctx, own); err == nil {
			c.targetNodes = nodes
		}
	}
	return cluster.Misfits(needs, c.targetNodes.Items)
}
