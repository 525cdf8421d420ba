package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
)

// controller stands in for an operator: it keeps the clusters and runs passes over them.
type controller struct {
	engine   *lifecycle.Engine
	k        *fake.Kubernetes
	out      io.Writer
	clusters []*lifecycle.Cluster
}

// apply takes note of a new or edited cluster.
func (c *controller) apply(cluster *lifecycle.Cluster) {
	if cluster.Generation++; cluster.Generation == 1 {
		c.clusters = append(c.clusters, cluster)
	}
}

// settle alternates passes with the kubelets' work until neither has any left.
func (c *controller) settle(ctx context.Context) error {
	for busy := true; busy; {
		busy = c.k.Step()
		for _, cluster := range c.clusters {
			result, err := c.engine.Reconcile(ctx, *cluster)
			if err != nil {
				return err
			}
			cluster.Status = result.Status
			for _, action := range result.Actions {
				busy = true
				// The rest is bookkeeping.
				if action.Verb != lifecycle.VerbRecord && action.Verb != lifecycle.VerbRemove {
					c.printf("   %-4s %s\n", cluster.Owner.Name, action)
				}
			}
		}
		c.k.Advance(time.Second)
	}
	return nil
}

func (c *controller) report() {
	c.printf("\n")
	for _, cluster := range c.clusters {
		c.printf("   %s is %s with %v\n", cluster.Owner.Name, cluster.Status.Phase, cluster.Status.AssignedNodes)
		for _, p := range cluster.Status.Problems {
			c.printf("      %s: %s\n", strings.TrimSpace(p.Node+" "+p.Step), p.Message)
		}
	}
	for _, n := range c.k.Nodes() {
		c.printf("   %s  %-9s %-4s caches %v\n", n.Name, n.Record.State, n.Record.Owner.Name, slices.Sorted(maps.Keys(n.Caches)))
	}
	c.printf("\n")
}

func (c *controller) printf(format string, args ...any) { _, _ = fmt.Fprintf(c.out, format, args...) }
