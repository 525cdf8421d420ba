package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock/paddock/examples/paddockctl/internal/timeline"
	"github.com/paddock/paddock/internal/duration"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

func timelineCommand(s *settings) *cobra.Command {
	var output string
	var opts timeline.Options
	cmd := &cobra.Command{
		Use:   "timeline",
		Short: "Draw who holds which nodes until when, who starts when, and the reservations",
		Long: `Timeline draws each cluster as if it ran for all of its duration, in your own time zone. A waiter with no
estimate has its cause in place of a bar. It needs the rights that paddockctl clusters needs.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case output != "" && output != "svg":
				return fmt.Errorf("--output is %q; give svg, or use paddockctl clusters for json and yaml", output)
			case opts.Length != 0 && opts.Length < time.Minute, opts.Length > 400*24*time.Hour:
				return errors.New("--for must be from 1m to 400d")
			case opts.Rows < 0:
				return errors.New("--rows must not be negative; give 0 for all")
			}
			return s.connect(func(ctx context.Context, c *connection) error {
				chart, err := c.chart(ctx, opts)
				if err != nil {
					return err
				}
				out := cmd.OutOrStdout()
				if output == "svg" {
					_, err = io.WriteString(out, chart.SVG())
				} else {
					_, err = io.WriteString(out, chart.Text(widthOf(out)))
				}
				return err
			})
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "Print an image in this `format`, which is svg, not text")
	cmd.Flags().Var(duration.Flag(&opts.Length, 0), "for", "How far to look ahead; by default, far enough for most starts and ends")
	cmd.Flags().IntVar(&opts.Rows, "rows", 12, "The most rows of holders, of waiters and of reservations, the last summing up the rest; 0 is all")
	return cmd
}

func (c *connection) chart(ctx context.Context, opts timeline.Options) (chart *timeline.Chart, err error) {
	c.told.ReadOnly = true
	err = c.withEngine(ctx, func(engine *kubeengine.Engine) error {
		line, err := engine.Line(ctx)
		if err != nil {
			return err
		}
		nodes, err := engine.Nodes(ctx)
		opts.Now = time.Now()
		chart = timeline.New(nodes, line, opts)
		return err
	})
	return chart, err
}

// widthOf returns a terminal's, or one that suits a file.
func widthOf(out io.Writer) int {
	if file, ok := out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			return min(width, 200)
		}
	}
	return 120
}
