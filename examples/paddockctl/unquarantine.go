package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

func unquarantineCommand(s *settings) *cobra.Command {
	return &cobra.Command{
		Use:   "unquarantine NODE",
		Short: "Return a quarantined node to the pool",
		Long: "Unquarantine overrules the checks that failed on a node, and the program that ran them then returns it.\n" +
			"A node that paddockctl itself could not wipe is wiped and returned now.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return s.connect(func(ctx context.Context, c *connection) error {
				outcome, err := c.unquarantine(ctx, cmd, args[0])
				if err == nil {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), args[0], outcome)
				}
				return err
			})
		},
	}
}

func (c *connection) unquarantine(ctx context.Context, cmd *cobra.Command, name string) (outcome string, err error) {
	nodes, err := c.nodes(ctx)
	if err != nil {
		return "", err
	}
	ours := func(n *allocator.Node) bool {
		return n.String() == name && n.Record.Owner.Manager == manager && n.Record.Owner.UID == ""
	}
	if slices.ContainsFunc(nodes, func(n allocator.Node) bool { return ours(&n) }) {
		_, err := c.tend(ctx, cmd, ours)
		return "is back in the pool", err
	}

	c.engine.ManualPool = true
	engine, err := kubeengine.New(c.config, c.engine)
	if err != nil {
		return "", err
	}
	err = while(ctx, engine, func() error { return engine.Unquarantine(ctx, name) })
	return "is cleared of its failed checks; their manager returns it on its next pass", err
}
