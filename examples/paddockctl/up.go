package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/examples/paddockctl/internal/manifest"
	"github.com/paddock/paddock/examples/paddockctl/internal/progress"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/service"
)

func upCommand(s *settings) *cobra.Command {
	var files, applications []string
	var kinds kindsFlag
	var dryRun bool
	output := format("yaml")
	cmd := &cobra.Command{
		Use:   "up -f FILE",
		Short: "Create or edit the clusters of a manifest, and wait until they are ready",
		Long: `Up creates or edits each VirtualCluster of a manifest, waits until it is ready, and prints its placement.
Progress goes to standard error. Run it again to resume after an interruption, to repair a cluster, or to
apply an edit. A waiter keeps its place after Ctrl-C, so release one that you no longer want.

The clusters come up side by side, and if one is refused, none is touched. An unknown, repeated or mistyped
field is refused, and so is what only the operator runs: spec.checks, spec.spark.standalone, an ActiveCheck
and a TenantCluster. Other objects are skipped. A file may have 32 MiB, 10,000 documents and a million values,
and a document 200,000 values and 100 levels.

--for belongs in every later up too. It adds an application's images, pull secrets and Spark packages, and to
a cluster of count nodes its tolerations and the node selectors that all of its pods share. --dry-run plans
each cluster by itself, so two may show the same node.

Credentials in spec.spark.conf go to the Secret paddock-spec-NAME. Up then needs create and update on it, and
the spark commands need get.`,
		SuggestFor: []string{"apply", "create"},
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("up takes no arguments; if %q is a manifest, put -f before it", args[0])
			}
			return checkFiles(files, applications...)
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			clusters, err := readClusters(cmd, files)
			if err != nil {
				return err
			}
			_, objects, err := readObjects(cmd, applications)
			if err != nil {
				return err
			}
			return s.connect(func(ctx context.Context, c *connection) error {
				if len(applications) > 0 {
					if err := c.prepareAll(ctx, cmd, clusters, objects, &kinds); err != nil {
						return fmt.Errorf("--for: %w", err)
					}
				}
				requests, err := requestsFor(clusters)
				if err != nil {
					return err
				}
				for _, r := range requests {
					if err := c.refuseOperators(ctx, r.Name); err != nil {
						return err
					}
				}
				c.told.ReadOnly = dryRun
				svc, err := c.openService(ctx)
				if err != nil {
					return err
				}
				defer svc.Close()
				// One refused cluster stops them all, before any is touched.
				plans, err := plan(ctx, svc, requests)
				if err != nil {
					return err
				}
				warnOfNamesakes(cmd, requests, plans)
				if dryRun {
					return printPlans(cmd.OutOrStdout(), requests, plans)
				}
				err = up(ctx, cmd, svc, requests, output)
				if ctx.Err() != nil {
					return err
				}
				return errors.Join(err, c.storeCredentials(ctx, clusters))
			})
		},
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "Manifest in YAML or JSON, or - for standard input")
	cmd.Flags().StringArrayVar(&applications, "for", nil, "Manifest of an application whose images, packages, selectors and tolerations the clusters get too")
	kinds.bind(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "Print what would be done first, and write nothing")
	cmd.Flags().VarP(&output, "output", "o", "Format of the placement")
	return cmd
}

func (c *connection) openService(ctx context.Context) (*service.Service, error) {
	// A command touches only the clusters that it was given, except that it takes a pool pass to react to a failed check.
	c.told.ManualPool = len(c.pool.RequiredChecks) == 0
	c.adoptKueue(ctx)
	return service.Open(ctx, c.config, service.Options{Manager: manager, Engine: c.told, OnDemand: true})
}

func requestsFor(clusters []manifest.Cluster) ([]service.Request, error) {
	var requests []service.Request
	for _, cluster := range clusters {
		notes, err := place.Notes(cluster.Spark)
		if err != nil {
			return nil, err
		}
		requests = append(requests, service.Request{Name: cluster.Owner.Name, Spec: cluster.Spec, Rules: cluster.Rules, Notes: notes})
	}
	return requests, nil
}

func readClusters(cmd *cobra.Command, files []string) ([]manifest.Cluster, error) {
	var clusters []manifest.Cluster
	seen := map[string]bool{}
	for _, name := range files {
		m, err := readFile(cmd, name, manifest.Read)
		if err != nil {
			return nil, err
		}
		for _, object := range m.Skipped {
			cmd.PrintErrf("skipping %s; apply it with kubectl\n", progress.Line(object))
		}
		for _, c := range m.Clusters {
			if seen[c.Owner.Name] {
				return nil, fmt.Errorf("%s: cluster %q is given twice; remove or rename one", name, c.Owner.Name)
			}
			seen[c.Owner.Name] = true
		}
		clusters = append(clusters, m.Clusters...)
	}
	return clusters, nil
}

func plan(ctx context.Context, svc *service.Service, requests []service.Request) ([]lifecycle.Result, error) {
	plans, errs := make([]lifecycle.Result, len(requests)), make([]error, len(requests))
	for i, r := range requests {
		plans[i], errs[i] = svc.Plan(ctx, r)
	}
	return plans, errors.Join(errs...)
}

// warnOfNamesakes says what to do about an earlier cluster, which no command is releasing.
func warnOfNamesakes(cmd *cobra.Command, requests []service.Request, plans []lifecycle.Result) {
	for i, plan := range plans {
		if slices.ContainsFunc(plan.Status.Problems, func(p lifecycle.Problem) bool { return p.Reason == "NameInUse" }) {
			cmd.PrintErrf("%s: an earlier cluster of this name holds nodes, as after a restore from a backup; "+
				"paddockctl release --orphaned waits for its jobs and releases only that one\n", requests[i].Name)
		}
	}
}

func printPlans(out io.Writer, requests []service.Request, plans []lifecycle.Result) error {
	var errs []error
	for i, plan := range plans {
		var lines []string
		for _, action := range plan.Actions {
			lines = append(lines, "would "+progress.Line(action.String()))
		}
		for _, problem := range plan.Status.Problems {
			lines = append(lines, "held up by "+progress.Problem(problem))
		}
		if len(lines) == 0 {
			lines = []string{string(plan.Status.Phase) + ", nothing to do"}
		}
		for _, line := range lines {
			_, err := fmt.Fprintf(out, "%s: %s\n", requests[i].Name, line)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// outcome is what up prints of a cluster.
type outcome struct {
	Name      string            `json:"name"`
	Phase     lifecycle.Phase   `json:"phase"`
	Paused    bool              `json:"paused,omitempty"`
	Namespace string            `json:"namespace,omitempty"`
	Nodes     []string          `json:"nodes,omitempty"`
	EndsAt    *metav1.Time      `json:"endsAt,omitempty"`
	Placement paddock.Placement `json:"placement,omitzero"`
}

func up(ctx context.Context, cmd *cobra.Command, svc *service.Service, requests []service.Request, output format) error {
	display := progress.New(cmd.ErrOrStderr())
	statuses, errs := make([]lifecycle.Status, len(requests)), make([]error, len(requests))
	var waiting sync.WaitGroup
	for i, r := range requests {
		waiting.Go(func() {
			statuses[i], errs[i] = svc.Acquire(ctx, r, func(pass lifecycle.Result) { display.Update(r.Name, pass) })
		})
	}
	waiting.Wait()
	display.Close()
	warnOfQuarantine(ctx, cmd, svc.Nodes)

	var outcomes []any
	for i, r := range requests {
		if s := statuses[i]; errs[i] == nil {
			outcomes = append(outcomes, outcome{r.Name, s.Phase, r.Spec.Paused, s.Namespace, s.AssignedNodes, s.EndsAt, s.Placement})
			for _, field := range unattended(&r.Spec, &s) {
				cmd.PrintErrf("%s: %s acts only while paddockctl runs; release the cluster when you are done\n", r.Name, field)
			}
		}
	}
	return errors.Join(append(errs, output.print(cmd.OutOrStdout(), outcomes...))...)
}

// unattended names what a cluster has asked for or agreed to that takes a running manager.
func unattended(spec *lifecycle.Spec, status *lifecycle.Status) (fields []string) {
	if status.Phase == lifecycle.PhaseReleased {
		return nil
	}
	if spec.TTL != nil {
		fields = append(fields, "the ttl")
	}
	// A queue gives its longest duration to a spec that has none.
	if status.EndsAt != nil {
		fields = append(fields, "the duration")
	}
	if spec.Preemptible != nil {
		fields = append(fields, "pre-emption")
	}
	if spec.Nodes.Autoscale != nil {
		fields = append(fields, "autoscaling")
	}
	return fields
}
