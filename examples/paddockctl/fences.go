package main

// This file reads, for doctor, what keeps tenants apart.

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	queuev1 "github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/examples/paddockctl/internal/doctor"
	"github.com/paddock/paddock/isolation/kubeisolation"
)

// agents returns the namespaces that pass the guard for their DaemonSets.
func (c *connection) agents(ctx context.Context) (names []string, err error) {
	client, err := c.newCache()
	if err != nil {
		return nil, err
	}
	guard, err := kubeisolation.NewGuard(client)
	if err != nil {
		return nil, err
	}
	if err := guard.SpareAgents(nil); err != nil {
		return nil, err
	}
	err = while(ctx, client, func() error {
		names, err = guard.Agents(ctx)
		return err
	})
	return names, err
}

func (c *connection) examineTenants(ctx context.Context, nodes []allocator.Node) []doctor.Finding {
	const what = "the tenants' namespaces"
	namespaces, err := c.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return unchecked(what, err)
	}
	accounts, err := c.client.CoreV1().ServiceAccounts("").List(ctx, metav1.ListOptions{LabelSelector: doctor.WorkspaceLabel})
	if err != nil {
		return unchecked(what, err)
	}
	// Only a program with the built-in queue needs the right to read them.
	queues, err := c.list(ctx, queuev1.GroupVersion.WithResource("queues"))
	if err != nil && !apierrors.IsForbidden(err) {
		return unchecked(what, err)
	}
	return doctor.HostPaths(doctor.Tenants(namespaces.Items, accounts.Items, queues, nodes), c.pool.Options.HelperImage, func(pod *corev1.Pod) error {
		_, err := c.client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
}
