package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

func purgeCommand(s *settings) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "purge (NODE... | --all)",
		Short: "Delete the caches that nodes keep, and wait until they are gone",
		Long: `Purge deletes kept caches before they expire. It takes none from a cluster that is using it, and fails unless
the nodes are left with none. It needs no running manager. Where there is none, nothing else deletes the
expired caches of idle nodes.`,
		Args: func(_ *cobra.Command, args []string) error {
			if all == (len(args) > 0) {
				return errors.New("give the names of nodes, or --all; paddockctl nodes shows what each keeps")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return s.connect(func(ctx context.Context, c *connection) error {
				if err := c.purge(ctx, cmd, args); err != nil {
					return err
				}
				_, err := fmt.Fprintln(cmd.OutOrStdout(), "no kept cache is left")
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "Delete those of every node")
	return cmd
}

func (c *connection) purge(ctx context.Context, cmd *cobra.Command, names []string) error {
	keepers, err := c.keepers(ctx, names)
	if err != nil || len(keepers) == 0 {
		return err
	}
	if err := c.findRoomToWipe(ctx, true); err != nil {
		return err
	}
	expired := map[string]bool{}
	err = c.withEngine(ctx, func(engine *kubeengine.Engine) error {
		for _, n := range keepers {
			if n.Unreadable != "" {
				continue
			}
			if err := engine.ExpireCaches(ctx, n.String()); err != nil {
				return err
			}
			expired[n.String()] = true
		}
		return nil
	})
	if err != nil {
		return err
	}
	pending := func(n *allocator.Node) bool {
		return expired[n.String()] && slices.ContainsFunc(n.Record.Kept, isDue) && obstacleToPurge(n) == nil
	}
	if err := c.runPasses(ctx, cmd, "purge", pending, poolPass); err != nil {
		return err
	}
	if err := c.removeRoomToWipe(ctx); err != nil {
		return err
	}

	keepers, err = c.keepers(ctx, names)
	errs := []error{err}
	for i := range keepers {
		errs = append(errs, cmp.Or(obstacleToPurge(&keepers[i]), fmt.Errorf("node %s has been left with new caches meanwhile; purge it again", keepers[i])))
	}
	return errors.Join(errs...)
}

func isDue(k allocator.Kept) bool { return k.Doomed || !k.Until.IsZero() && !k.Until.After(time.Now()) }

// keepers returns those of the named nodes that keep a cache, or may. No names stand for all nodes.
func (c *connection) keepers(ctx context.Context, names []string) ([]allocator.Node, error) {
	nodes, err := c.nodes(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if _, err := findNode(nodes, name); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(nodes, func(n allocator.Node) bool {
		unnamed := len(names) > 0 && !slices.Contains(names, n.String())
		return unnamed || len(n.Record.Kept) == 0 && n.Unreadable == ""
	}), nil
}

// obstacleToPurge says why this program cannot see to a node's caches itself, or is nil.
func obstacleToPurge(n *allocator.Node) error {
	switch r := &n.Record; {
	case n.Unreadable != "":
		return fmt.Errorf("node %s may keep caches, and is left alone: %s", n, n.Unreadable)
	case n.UID == "":
		return fmt.Errorf("machine %s keeps caches, and has no Node; purge it once that is back", n)
	case r.Owner.UID != "":
		return fmt.Errorf("node %s keeps caches, and cluster %q of %s holds it; release that, and purge again", n, r.Owner, r.Owner.Manager)
	case r.State != allocator.Idle && !oursToReturn(r):
		return fmt.Errorf("node %s keeps caches and is %s, so %s is to delete them; if that program is gone, run paddockctl release --orphaned --manager %[3]s",
			n, r.State, r.Owner.Manager)
	}
	return nil
}
