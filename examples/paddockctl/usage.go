package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/examples/paddockctl/internal/bill"
	"github.com/paddock/paddock/internal/duration"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

func usageCommand(s *settings) *cobra.Command {
	var since time.Duration
	var output billFormat
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show how long each queue and namespace has held nodes",
		Long: `Usage prints node-hours up to now. The columns of -o csv are day,queue,namespace,type,node_seconds. There, a
name that a spreadsheet would take for a formula, a number or a date has an apostrophe in front.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if since < 0 {
				return errors.New("--since must not be negative; give a time such as 30d")
			}
			return s.connect(func(ctx context.Context, c *connection) error {
				var days []usage.Day
				c.told.ReadOnly = true
				err := c.withEngine(ctx, func(engine *kubeengine.Engine) (err error) {
					days, err = engine.Usage(ctx, time.Now().Add(-since))
					return err
				})
				switch out := cmd.OutOrStdout(); {
				case err != nil:
					return err
				case output.format == "csv":
					return bill.WriteCSV(out, days)
				case output.format != "":
					return output.print(out, bill.Rows(days))
				case len(days) == 0:
					cmd.PrintErrln("no node was held in that time")
					return nil
				default:
					return printTable(out, bill.Table(days))
				}
			})
		},
	}
	cmd.Flags().Var(duration.Flag(&since, 30*24*time.Hour), "since", "Start with the whole UTC day that was this long ago")
	cmd.Flags().VarP(&output, "output", "o", "Print a row for each day in this format, not a table of totals")
	return cmd
}

// billFormat is a [format], or CSV.
type billFormat struct{ format }

func (*billFormat) Type() string { return "csv|json|yaml" }

func (f *billFormat) Set(value string) error {
	if value != "csv" && f.format.Set(value) != nil {
		return errors.New("give csv, json or yaml")
	}
	f.format = format(value)
	return nil
}
