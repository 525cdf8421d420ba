package main

// This file runs passes over the pool, for the commands that stand in for a running manager.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/examples/paddockctl/internal/progress"
	"github.com/paddock/paddock/internal/specstore"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/lifecycle/reason"
)

// cleanupNamespace runs the wipes once Paddock's own has been uninstalled.
const cleanupNamespace = "paddock-cleanup"

// withEngine calls fn with an engine that runs no pass by itself.
func (c *connection) withEngine(ctx context.Context, fn func(*kubeengine.Engine) error) error {
	c.told.ManualPool = true
	c.adoptKueue(ctx)
	engine, err := kubeengine.New(c.config, c.told)
	if err != nil {
		return err
	}
	return while(ctx, engine, func() error { return fn(engine) })
}

// passFunc is a pass over the pool, or over a part of it.
type passFunc func(context.Context, *kubeengine.Engine) (lifecycle.PoolResult, error)

func poolPass(ctx context.Context, engine *kubeengine.Engine) (lifecycle.PoolResult, error) {
	return engine.ReconcilePool(ctx)
}

// runPasses goes on until there is nothing to do and no node is pending. It shows its progress under the title.
func (c *connection) runPasses(ctx context.Context, cmd *cobra.Command, title string, pending func(*allocator.Node) bool, run passFunc) error {
	display := progress.New(cmd.ErrOrStderr())
	defer display.Close()

	var left backlog
	err := c.withEngine(ctx, func(engine *kubeengine.Engine) error {
		woken := wakeUps(engine)
		for {
			var nodes []allocator.Node
			pass, err := run(ctx, engine)
			if err == nil {
				nodes, err = engine.Nodes(ctx)
			}
			if err != nil || ctx.Err() != nil {
				return errors.Join(err, ctx.Err())
			}
			left = backlogOf(pass, nodes, pending)
			display.UpdateWork(title, left.nodes, left.problems)
			if len(left.nodes)+len(left.problems)+len(pass.Actions)+len(pass.Orphans) == 0 {
				return nil
			}
			var due <-chan time.Time
			if pass.RequeueAfter > 0 || len(pass.Actions) > 0 {
				due = time.After(pass.RequeueAfter)
			}
			select {
			case <-woken:
			case <-due:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	})
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return errors.Join(err, left.explain())
}

// wakeUps has a value once any pass is due.
func wakeUps(engine *kubeengine.Engine) <-chan struct{} {
	woken := make(chan struct{}, 1)
	wake := func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
	engine.Notify(func(paddock.Owner) { wake() }, wake)
	return woken
}

// backlog is the pending nodes, and the problems that concern them or the whole pool.
type backlog struct {
	nodes    []lifecycle.NodeStatus
	problems []lifecycle.Problem
}

func backlogOf(pass lifecycle.PoolResult, nodes []allocator.Node, pending func(*allocator.Node) bool) (b backlog) {
	for i := range nodes {
		if n := &nodes[i]; pending(n) {
			b.nodes = append(b.nodes, lifecycle.NodeStatus{Name: n.String(), State: n.Record.State})
		}
	}
	b.problems = slices.DeleteFunc(pass.Problems, func(p lifecycle.Problem) bool {
		return p.Reason == reason.Orphaned ||
			p.Node != "" && !slices.ContainsFunc(b.nodes, func(n lifecycle.NodeStatus) bool { return n.Name == p.Node })
	})
	return b
}

func (b backlog) explain() error {
	if len(b.problems) == 0 && len(b.nodes) > 0 {
		return fmt.Errorf("node %s is still %s, and not done with", b.nodes[0].Name, b.nodes[0].State)
	}
	var errs []error
	for _, problem := range b.problems {
		errs = append(errs, errors.New(problem.String()))
	}
	return errors.Join(errs...)
}

// findRoomToWipe turns to a namespace of its own if Paddock's is gone or going, and creates that if it is needed.
func (c *connection) findRoomToWipe(ctx context.Context, needed bool) error {
	namespace, err := c.ownNamespace(ctx)
	if err != nil {
		return fmt.Errorf("read Paddock's namespace: %w", err)
	}
	if namespace != nil && namespace.DeletionTimestamp == nil {
		return nil
	}
	c.told.Namespace = cleanupNamespace
	if !needed {
		return nil
	}
	// One command may follow another while the namespace of the first is still going.
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		if namespace, err := c.ownNamespace(ctx); err != nil || namespace != nil && namespace.DeletionTimestamp != nil {
			return false, err
		}
		return true, specstore.EnsureNamespace(ctx, c.client.CoreV1(), cleanupNamespace)
	})
}

// ownNamespace returns nil if it does not exist. It lists, which is among the rights that Paddock needs anyway.
func (c *connection) ownNamespace(ctx context.Context) (*corev1.Namespace, error) {
	found, err := c.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", c.told.Namespace).String(),
	})
	if err != nil || len(found.Items) == 0 {
		return nil, err
	}
	return &found.Items[0], nil
}

func (c *connection) removeRoomToWipe(ctx context.Context) error {
	if c.told.Namespace != cleanupNamespace {
		return nil
	}
	err := c.client.CoreV1().Namespaces().Delete(ctx, cleanupNamespace, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete namespace %q: %w", cleanupNamespace, err)
	}
	return nil
}
