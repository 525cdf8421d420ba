package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock/examples/paddockctl/internal/progress"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/service"
)

func releaseCommand(s *settings) *cobra.Command {
	var orphaned, force, ignoreNotFound bool
	var gone string
	cmd := &cobra.Command{
		Use:   "release (NAME | --orphaned [--manager MANAGER])",
		Short: "Give a cluster's nodes back to the pool",
		Long: `Release drains and wipes a cluster's nodes, under its scale-in policy, and returns them to the pool. After a
timeout or Ctrl-C, the next release or up finishes it. An up does so under its own manifest's policy, and
deletes the namespace only if both specs say so.

With --orphaned it releases a manager's clusters that no longer exist, and runs no check after that. If the
manager has no cluster left, and does not hold the operator's Lease, it also removes its guards, tickets,
check results and published settings. That needs an administrator's rights, and the manager's own flags unless
its settings are still published. With --store inventory, run it before you delete the NodeInventories.

Tenants' namespaces, kept caches, pool labels, images, drains in Slurm and the guard's policies stay.`,
		SuggestFor: []string{"down", "delete"},
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case orphaned && len(args) > 0:
				return errors.New("--orphaned takes no name: it releases all of a manager's orphans")
			case !orphaned && cmd.Flags().Changed("manager"):
				return errors.New("--manager goes only with --orphaned")
			case gone == "" || len(validation.IsValidLabelValue(gone)) > 0:
				return fmt.Errorf("--manager is %q; give one name from the MANAGER column of paddockctl nodes", gone)
			case !orphaned && len(args) != 1:
				return errors.New("give the name of one cluster, or --orphaned")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return s.connect(func(ctx context.Context, c *connection) error {
				if orphaned {
					return c.releaseOrphans(ctx, cmd, gone, force)
				}
				err := c.release(ctx, cmd, args[0], force)
				if ignoreNotFound && errors.Is(err, service.ErrNotFound) {
					return nil
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "Delete the pods that still run on the nodes, whatever the scale-in policy")
	cmd.Flags().BoolVar(&ignoreNotFound, "ignore-not-found", false, "Succeed if there is no such cluster")
	cmd.Flags().BoolVar(&orphaned, "orphaned", false, "Release the clusters that no longer exist but still hold something")
	cmd.Flags().StringVar(&gone, "manager", manager, "With --orphaned, the program whose clusters are gone, such as paddock-operator")
	return cmd
}

func (c *connection) release(ctx context.Context, cmd *cobra.Command, name string, force bool) error {
	svc, err := c.openService(ctx)
	if err != nil {
		return err
	}
	defer svc.Close()
	release := svc.Release
	if force {
		release = svc.ForceRelease
	}
	display := progress.New(cmd.ErrOrStderr())
	err = release(ctx, name, func(pass lifecycle.Result) { display.Update(name, pass) })
	display.Close()
	if errors.Is(err, service.ErrNotFound) {
		return c.explainAbsence(ctx, svc, name)
	} else if err != nil {
		return err
	}
	warnOfQuarantine(ctx, cmd, svc.Nodes)
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is released\n", name)
	return err
}

// explainAbsence wraps [service.ErrNotFound] only if the name holds nothing, so that ignoring that leaks no node.
func (c *connection) explainAbsence(ctx context.Context, svc *service.Service, name string) error {
	if err := c.refuseOperators(ctx, name); err != nil {
		return err
	}
	nodes, err := svc.Nodes(ctx)
	if err != nil {
		return err
	}
	for _, h := range holdingsOf(manager, nodes) {
		if h.owner.Name == name {
			return fmt.Errorf("cluster %q holds nodes, but has no ConfigMap in namespace %q; give its --namespace, or use release --orphaned", name, c.told.Namespace)
		}
	}
	return fmt.Errorf("cluster %q: %w in namespace %q", name, service.ErrNotFound, c.told.Namespace)
}
