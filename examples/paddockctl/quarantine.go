package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/examples/paddockctl/internal/progress"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

func quarantineCommand(s *settings) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:   "quarantine NODE --reason TEXT",
		Short: "Take a node out of the pool until it is unquarantined",
		Long: "Quarantine sets an idle node aside at once. A cluster that holds the node first drains it, under its own\n" +
			"scale-in policy. The command does not wait for that.",
		Args: func(cmd *cobra.Command, args []string) error {
			if strings.TrimSpace(reason) == "" {
				return errors.New("give --reason, for whoever finds the node in quarantine")
			}
			return oneNode(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			return s.actOnNode(cmd, args[0], func(ctx context.Context, c *connection, n *allocator.Node) (string, error) {
				return c.quarantine(ctx, n, reason)
			})
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "Why, as paddockctl nodes will show it")
	return cmd
}

func unquarantineCommand(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "unquarantine NODE",
		Short: "Return a quarantined node to the pool",
		Long: `Unquarantine takes back paddockctl quarantine, and overrules the checks that failed on a node. The program
that set the node aside then returns it. If that was paddockctl, the node is wiped and returned now.

A machine of the inventory whose Node is gone is let go unwiped and unchecked, so that it can be retired. It
is swept if it comes back.`,
		Args: oneNode,
		RunE: func(cmd *cobra.Command, args []string) error {
			return s.actOnNode(cmd, args[0], func(ctx context.Context, c *connection, n *allocator.Node) (string, error) {
				return c.unquarantine(ctx, cmd, n)
			})
		},
	}
}

func oneNode(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("give the name of one node; paddockctl nodes lists them")
	}
	return nil
}

// actOnNode prints the node's name, followed by the outcome that act returns.
func (s *settings) actOnNode(cmd *cobra.Command, name string, act func(context.Context, *connection, *allocator.Node) (string, error)) error {
	return s.connect(func(ctx context.Context, c *connection) error {
		nodes, err := c.nodes(ctx)
		if err != nil {
			return err
		}
		n, err := findNode(nodes, name)
		if err != nil {
			return err
		}
		outcome, err := act(ctx, c, n)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), name, outcome)
		return err
	})
}

func findNode(nodes []allocator.Node, name string) (*allocator.Node, error) {
	i := slices.IndexFunc(nodes, func(n allocator.Node) bool { return n.String() == name })
	if i < 0 {
		return nil, fmt.Errorf("there is no node %q in the pool; paddockctl nodes lists them", name)
	}
	return &nodes[i], nil
}

func (c *connection) quarantine(ctx context.Context, n *allocator.Node, reason string) (outcome string, err error) {
	err = c.withEngine(ctx, func(engine *kubeengine.Engine) error { return engine.Quarantine(ctx, n.String(), reason) })
	switch owner := n.Record.Owner; {
	case owner.UID == "":
		return "is quarantined", err
	case owner.Manager == manager:
		return fmt.Sprintf("goes into quarantine once cluster %q has drained it; it stays open until you run paddockctl up or release for that cluster", owner), err
	default:
		return fmt.Sprintf("goes into quarantine once cluster %q has drained it", owner), err
	}
}

func (c *connection) unquarantine(ctx context.Context, cmd *cobra.Command, n *allocator.Node) (outcome string, err error) {
	name := n.String()
	overrule := func(engine *kubeengine.Engine) error { return engine.Unquarantine(ctx, name) }
	pending := func(n *allocator.Node) bool { return n.String() == name && oursToReturn(&n.Record) }
	switch {
	case n.Record.Owner.UID != "":
		return fmt.Sprintf("is cleared of its failed checks, and is still held by cluster %q", n.Record.Owner), c.withEngine(ctx, overrule)
	case !pending(n):
		return "is cleared of its failed checks; their manager returns it on its next pass", c.withEngine(ctx, overrule)
	}
	// A node that only awaits its wipe has nothing to overrule, unless it can no longer be wiped.
	reacted := slices.ContainsFunc(n.Record.Checks, func(c allocator.CheckResult) bool { return c.Reaction != allocator.Reaction{} })
	if reacted || n.UID == "" {
		if err := c.withEngine(ctx, overrule); err != nil {
			return "", err
		}
	}
	return "is back in the pool", c.runPasses(ctx, cmd, "unquarantine", pending, poolPass)
}

// oursToReturn reports whether a node that no cluster holds is out of the pool until this program's pool
// pass returns it. One that was quarantined by hand while it was idle names no manager, and any may return it.
func oursToReturn(r *allocator.Record) bool {
	return r.Owner.UID == "" && (r.Owner.Manager == manager || r.Owner.Manager == "" && r.State != allocator.Idle)
}

// warnOfQuarantine names the nodes that paddockctl has set aside. No pool pass
// runs between commands, so they stay out of the pool until somebody asks.
func warnOfQuarantine(ctx context.Context, cmd *cobra.Command, list func(context.Context) ([]allocator.Node, error)) {
	nodes, _ := list(ctx) // The command's outcome does not depend on this.
	for _, n := range nodes {
		if r := &n.Record; r.State == allocator.Quarantined && r.Owner.Manager == manager {
			cmd.PrintErrf("node %s is quarantined (%s); once it is well, run paddockctl unquarantine %[1]s\n", n, progress.Line(r.Reason+": "+r.Message))
		}
	}
}
