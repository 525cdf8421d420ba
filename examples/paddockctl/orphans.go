package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// releaseOrphans releases the manager's clusters that no longer exist. If it has
// no others, it is taken to be gone, and all else that it did is taken back too.
func (c *connection) releaseOrphans(ctx context.Context, cmd *cobra.Command, gone string, force bool) error {
	before, err := c.nodes(ctx)
	if err != nil {
		return err
	}
	for _, n := range before {
		if n.Unreadable == "" && n.Record.Owner.UID == "" && n.Labels[paddock.ClusterKey] != "" {
			cmd.PrintErrf("node %s is fenced but has no claim in this store, and is left alone; try --store\n", n)
		}
	}
	o := &owners{connection: c, manager: gone}
	held := holdingsOf(gone, before)
	var holders []paddock.Owner
	for _, h := range held {
		holders = append(holders, h.owner)
	}
	living, err := o.living(ctx, holders...)
	if err != nil {
		return err
	}
	orphans := living.orphansAmong(held)
	// paddockctl has no checks of its own, so unless the pool has, standing in for it takes nothing from its clusters.
	managerRemains := len(living) > 0 && (gone != manager || len(c.pool.RequiredChecks) > 0)
	if managerRemains && gone != manager && len(held) > 0 && len(orphans) == 0 {
		return errors.Join(o.refuseLiveOperator(ctx), o.stillExist(living))
	}
	// Only a manager that remains is left all but its orphans, and so may be running.
	if !managerRemains {
		if err := o.refuseLiveOperator(ctx); err != nil {
			return err
		}
	}
	mayWipe := slices.ContainsFunc(before, func(n allocator.Node) bool { return n.Record.Owner.Manager == gone })
	if err := c.findRoomToWipe(ctx, mayWipe); err != nil {
		return err
	}
	c.told.StandIn, c.told.Lifecycle.Manager = true, gone
	if managerRemains {
		cmd.PrintErrf("%q still has clusters, such as %s; they stay, as do its check results and quarantines\n", gone, living.sorted()[0].ref)
	}
	// A pool pass ends no pod of an orphan, so those that are to be forced go first.
	if force {
		err = c.releaseOnly(ctx, cmd, orphans, isolation.Force)
	} else if managerRemains {
		err = c.releaseOnly(ctx, cmd, orphans, isolation.BlockIfRunning)
	}
	if err == nil && !managerRemains {
		err = o.standIn(ctx, cmd)
	}
	if err != nil {
		return err
	}
	if err := c.removeRoomToWipe(ctx); err != nil {
		return err
	}

	for _, other := range managersOf(before) {
		if other != gone && other != manager {
			cmd.PrintErrf("%q has marks on the pool too; if that program is gone, add --manager %s\n", other, other)
		}
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s has no orphans left\n", gone)
	return err
}

// releaseOnly runs no pool pass, which would undo the checks that this program does not know.
func (c *connection) releaseOnly(ctx context.Context, cmd *cobra.Command, orphans []*holding, policy isolation.ScaleInPolicy) error {
	pending := func(n *allocator.Node) bool {
		return slices.ContainsFunc(orphans, func(h *holding) bool { return h.owner.UID == n.Record.Owner.UID })
	}
	return c.runPasses(ctx, cmd, c.told.Lifecycle.Manager, pending, func(ctx context.Context, engine *kubeengine.Engine) (lifecycle.PoolResult, error) {
		var all lifecycle.PoolResult
		for _, h := range orphans {
			result, err := engine.Reconcile(ctx, h.deletion(policy))
			if err != nil {
				return all, err
			}
			if !result.Released {
				all.Orphans = append(all.Orphans, h.owner)
			}
			all.Actions, all.Problems = append(all.Actions, result.Actions...), append(all.Problems, result.Status.Problems...)
			if after := result.RequeueAfter; after > 0 && (all.RequeueAfter == 0 || after < all.RequeueAfter) {
				all.RequeueAfter = after
			}
		}
		return all, nil
	})
}

// standIn runs an engine with the manager's name and no checks, which takes back all that the manager did.
func (o *owners) standIn(ctx context.Context, cmd *cobra.Command) error {
	// The engine would only report a failed look-up, and go on.
	passing, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	alive := map[types.UID]bool{}
	o.told.Lifecycle.ReleaseOrphans = true
	o.told.Lifecycle.OwnerExists = func(ctx context.Context, owner paddock.Owner, _ bool) (bool, error) {
		exists, err := o.exists(ctx, owner)
		alive[owner.UID] = exists
		if err != nil {
			refuse(err)
		}
		return exists, err
	}
	pending := func(n *allocator.Node) bool { return leftBy(o.manager, n) && !alive[n.Record.Owner.UID] }
	if err := o.runPasses(passing, cmd, o.manager, pending, poolPass); err != nil {
		return err
	}
	if err := o.removeHelperPods(ctx, alive); err != nil {
		return err
	}
	// This comes last, since a command that is run again needs the settings.
	return kubeengine.Withdraw(ctx, o.config, o.manager)
}

// removeHelperPods deletes those that a pool pass would leave to their cluster for another minute.
func (o *owners) removeHelperPods(ctx context.Context, alive map[types.UID]bool) error {
	selector := nodetask.Label + "," + nodetask.ManagerLabel + "=" + o.manager
	pods, err := o.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return fmt.Errorf("list helper pods: %w", err)
	}
	// Read second, so that no pod is seen without its cluster.
	listed, err := o.listed(ctx)
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		owner := types.UID(pod.Labels[nodetask.OwnerLabel])
		if _, ok := listed[owner]; ok || alive[owner] {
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
