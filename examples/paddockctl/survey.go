package main

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/examples/paddockctl/internal/doctor"
	"github.com/paddock/paddock/internal/exempt"
	"github.com/paddock/paddock/internal/specstore"
)

// This file reads, for doctor, what stands around the pool.

var (
	activeChecks = v1alpha1.GroupVersion.WithResource("activechecks")
	nodeClaims   = schema.GroupVersionResource{Group: "karpenter.sh", Version: "v1", Resource: "nodeclaims"}
)

// list finds no objects of a resource that the server lacks.
func (c *connection) list(ctx context.Context, resource schema.GroupVersionResource) ([]unstructured.Unstructured, error) {
	list, err := c.objects.Resource(resource).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// exemption returns a function that says whether a namespace is exempt.
func (c *connection) exemption(ctx context.Context) (func(string) bool, error) {
	further, err := exempt.Parse(strings.Join(c.pool.Options.ExemptNamespaces, ","))
	if err != nil {
		return nil, err
	}
	labelled, err := c.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: paddock.ExemptLabel + "=true"})
	if err != nil {
		return nil, err
	}
	return func(name string) bool {
		return name == c.told.Namespace || strings.HasPrefix(name, "kube-") || further.Has(name) ||
			slices.ContainsFunc(labelled.Items, func(n corev1.Namespace) bool { return n.Name == name })
	}, nil
}

func (c *connection) examineSystemPods(ctx context.Context, nodes []allocator.Node) []doctor.Finding {
	const what = "the pods on the pool"
	isExempt, err := c.exemption(ctx)
	if err != nil {
		return unchecked(what, err)
	}
	pods, err := c.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!=,status.phase=Running"})
	if err != nil {
		return unchecked(what, err)
	}
	return doctor.SystemNamespaces(pods.Items, nodes, isExempt)
}

func (c *connection) examineProviders(ctx context.Context, nodes []allocator.Node) []doctor.Finding {
	return slices.Concat(c.examineRuntimes(ctx, nodes), c.examineOpenShift(), c.examineKarpenter(ctx, nodes), c.examineAutoscalers(ctx))
}

func (c *connection) examineRuntimes(ctx context.Context, nodes []allocator.Node) []doctor.Finding {
	all, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return unchecked("the container runtimes", err)
	}
	inPool := map[string]bool{}
	for _, n := range nodes {
		inPool[n.Name] = n.InPool
	}
	return doctor.Runtimes(slices.DeleteFunc(all.Items, func(n corev1.Node) bool { return !inPool[n.Name] }))
}

func (c *connection) examineOpenShift() []doctor.Finding {
	served, err := c.client.Discovery().ServerGroups()
	if err != nil {
		return unchecked("for OpenShift", err)
	}
	var groups []string
	for _, group := range served.Groups {
		groups = append(groups, group.Name)
	}
	return doctor.OpenShift(groups, c.told.Namespace, c.pool.Options.CacheRoot)
}

func (c *connection) examineKarpenter(ctx context.Context, nodes []allocator.Node) []doctor.Finding {
	if !slices.ContainsFunc(nodes, func(n allocator.Node) bool { return n.Labels["karpenter.sh/nodepool"] != "" }) {
		return nil
	}
	claims, err := c.list(ctx, nodeClaims)
	if err != nil {
		return unchecked("Karpenter's expiry", err)
	}
	return doctor.Expiry(claims, nodes)
}

func (c *connection) examineAutoscalers(ctx context.Context) []doctor.Finding {
	deployments, err := c.client.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return unchecked("for cluster-autoscaler", err)
	}
	return doctor.Autoscalers(deployments.Items)
}

func (c *connection) examineObjects(ctx context.Context) []doctor.Finding {
	clusters, err := c.list(ctx, virtualClusters)
	if err != nil {
		return unchecked("the operator's objects", err)
	}
	teams, err := c.list(ctx, tenantClusters)
	if err != nil {
		return unchecked("the operator's objects", err)
	}
	checks, err := c.list(ctx, activeChecks)
	if err != nil {
		return unchecked("the operator's objects", err)
	}
	return slices.Concat(
		doctor.Undecodable[v1alpha1.VirtualCluster](clusters), doctor.Undecodable[v1alpha1.TenantCluster](teams),
		doctor.Undecodable[v1alpha1.ActiveCheck](checks), doctor.RefusedChecks(checks))
}

func (c *connection) examineSpecs(ctx context.Context) []doctor.Finding {
	store := specstore.Store{Client: c.client.CoreV1(), Namespace: c.told.Namespace, Manager: manager}
	entries, err := store.List(ctx)
	var findings []doctor.Finding
	if err != nil {
		findings = unchecked("all of paddockctl's clusters", err)
	}
	for _, e := range entries {
		if faults := e.Cluster().Faults; len(faults) > 0 {
			findings = append(findings, doctor.Finding{
				Level: doctor.Fail, Message: "cluster " + e.Owner.Name + " cannot be decoded: " + faults.ToAggregate().Error(),
				Remedy: "Run paddockctl up with its manifest again, or release it.",
			})
		}
	}
	return findings
}

// examineClaims covers the two managers of which it knows where they keep their clusters.
func (c *connection) examineClaims(ctx context.Context, nodes []allocator.Node) []doctor.Finding {
	var findings []doctor.Finding
	for _, name := range []string{manager, v1alpha1.Manager} {
		held := holdingsOf(name, nodes)
		if len(held) == 0 {
			continue
		}
		living, err := (&owners{connection: c, manager: name}).listed(ctx)
		if err != nil {
			findings = append(findings, unchecked("the claims of "+name, err)...)
			continue
		}
		for _, h := range living.orphansAmong(held) {
			findings = append(findings, doctor.Orphan(h.owner, h.nodes, living.hasName(h.owner.String())))
		}
	}
	return findings
}
