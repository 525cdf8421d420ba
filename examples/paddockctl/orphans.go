package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/internal/specstore"
)

// cleanupNamespace runs the wipes once Paddock's own has been uninstalled.
const cleanupNamespace = "paddock-cleanup"

// releaseOrphans stands in for a manager that is gone. An engine with its name
// and no checks takes back all that the manager did.
func (c *connection) releaseOrphans(ctx context.Context, cmd *cobra.Command, gone string) error {
	objects, err := dynamic.NewForConfig(c.config)
	if err != nil {
		return err
	}
	before, err := c.nodes(ctx)
	if err != nil {
		return err
	}
	for _, n := range before {
		if n.Unreadable == "" && n.Record.Owner.UID == "" && n.Labels[paddock.ClusterKey] != "" {
			cmd.PrintErrf("node %s is fenced but has no claim in this store, and is left alone; try --store\n", n)
		}
	}
	o := &owners{connection: c, manager: gone, objects: objects}
	if err := o.refuseLiveManager(ctx, before); err != nil {
		return err
	}
	if err := c.findRoomToWipe(ctx, gone, before); err != nil {
		return err
	}

	// The engine would only report a failed look-up, and go on.
	tending, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	alive := map[types.UID]bool{}
	c.engine.Guard = true
	c.engine.Lifecycle.Manager, c.engine.Lifecycle.ReleaseOrphans = gone, true
	c.engine.Lifecycle.OwnerExists = func(ctx context.Context, owner paddock.Owner, fresh bool) (bool, error) {
		exists, err := o.exists(ctx, owner, fresh)
		if alive[owner.UID] = exists; err != nil {
			refuse(err)
		}
		return exists, err
	}
	after, err := c.tend(tending, cmd, func(n *allocator.Node) bool { return leftBy(gone, n) && !alive[n.Record.Owner.UID] })
	if err != nil {
		return err
	}
	if err := o.removeHelperPods(ctx); err != nil {
		return err
	}
	if c.engine.Namespace == cleanupNamespace {
		err := c.client.CoreV1().Namespaces().Delete(ctx, cleanupNamespace, metav1.DeleteOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete namespace %q: %w", cleanupNamespace, err)
		}
	}

	for _, other := range managersOf(after) {
		if other != gone && other != manager {
			cmd.PrintErrf("%q has marks on the pool too; if that program is gone, add --manager %s\n", other, other)
		}
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s has no orphans left\n", gone)
	return err
}

// findRoomToWipe turns to a namespace of its own if Paddock's is gone or going.
func (c *connection) findRoomToWipe(ctx context.Context, gone string, nodes []allocator.Node) error {
	namespace, err := c.client.CoreV1().Namespaces().Get(ctx, c.engine.Namespace, metav1.GetOptions{})
	if err == nil && namespace.DeletionTimestamp == nil {
		return nil
	} else if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("read Paddock's namespace: %w", err)
	}
	c.engine.Namespace = cleanupNamespace
	if !slices.ContainsFunc(nodes, func(n allocator.Node) bool { return n.Record.Owner.Manager == gone }) {
		return nil
	}
	return specstore.EnsureNamespace(ctx, c.client.CoreV1(), cleanupNamespace)
}

// removeHelperPods deletes those that a pool pass would leave to their cluster for another minute.
func (o *owners) removeHelperPods(ctx context.Context) error {
	selector := nodetask.Label + "," + nodetask.ManagerLabel + "=" + o.manager
	pods, err := o.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return fmt.Errorf("list helper pods: %w", err)
	}
	// Read second, so that no pod is seen without its cluster.
	alive, err := o.specs(ctx)
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if _, ok := alive[types.UID(pod.Labels[nodetask.OwnerLabel])]; ok {
			continue
		}
		err := o.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return fmt.Errorf("delete helper pod %s/%s: %w", pod.Namespace, pod.Name, err)
		}
	}
	return nil
}

// leftBy reports whether a node still bears a mark that a pool pass of the manager would take off.
func leftBy(manager string, n *allocator.Node) bool {
	r := &n.Record
	return r.Owner.Manager == manager ||
		r.State == allocator.Idle && slices.ContainsFunc(r.Checks, func(c allocator.CheckResult) bool { return c.Manager == manager })
}

func managersOf(nodes []allocator.Node) []string {
	var managers []string
	for _, n := range nodes {
		managers = append(managers, n.Record.Owner.Manager)
		for _, c := range n.Record.Checks {
			managers = append(managers, c.Manager)
		}
	}
	slices.Sort(managers)
	return slices.DeleteFunc(slices.Compact(managers), func(m string) bool { return m == "" })
}
