package main

// This file finds out which queue a pool has, and reads its line.

import (
	"context"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

var workloadResource = schema.GroupVersionResource{Group: "kueue.x-k8s.io", Version: "v1beta2", Resource: "workloads"}

// ticketLabel is on each Workload that package kueue makes.
const ticketLabel = "paddock.dev/ticket"

// adoptKueue is for the default pool, where nobody publishes settings. A Workload does not say which pool it is for.
// If some manager has made Workloads for its tickets, Kueue keeps the quotas.
func (c *connection) adoptKueue(ctx context.Context) {
	if c.told.Queue != "" || c.told.Pool != nil || c.pool.Publisher != "" {
		return
	}
	// Discovery comes first, so that a resource which is not installed takes no right.
	if _, err := c.client.Discovery().ServerResourcesForGroupVersion(workloadResource.GroupVersion().String()); err != nil {
		return
	}
	list, err := c.objects.Resource(workloadResource).List(ctx, metav1.ListOptions{LabelSelector: ticketLabel, Limit: 1})
	if err == nil && len(list.Items) > 0 {
		c.told.Queue = kubeengine.QueueKueue
	}
}

// line returns the tickets of all managers, and how those that wait stand. It is empty, after a warning, if they cannot be read.
func (c *connection) line(ctx context.Context, cmd *cobra.Command) (line lifecycle.Line) {
	c.told.ReadOnly = true
	err := c.withEngine(ctx, func(engine *kubeengine.Engine) (err error) {
		line, err = engine.Line(ctx)
		return err
	})
	if err != nil {
		warn(cmd, "the queue is left out, since it could not be read: "+err.Error())
	}
	return line
}
