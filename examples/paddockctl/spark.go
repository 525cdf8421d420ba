package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/examples/paddockctl/internal/progress"
	"github.com/paddock/paddock/examples/paddockctl/internal/sparkjob"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/workload"
	"github.com/paddock/paddock/workload/needs"
)

func sparkCommand(s *settings) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "spark",
		Short: "Run Spark jobs on a cluster",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return errors.New("give spark submit or spark conf") },
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; spark-submit's options go after --", err)
	})
	cmd.AddCommand(submitCommand(s), confCommand(s))
	return cmd
}

// clusterThenDash accepts the arguments CLUSTER [-- ARGS].
func clusterThenDash(cmd *cobra.Command, args []string) error {
	if dash := cmd.ArgsLenAtDash(); dash == 1 || dash < 0 && len(args) == 1 {
		return nil
	}
	return errors.New("give the name of one cluster, then --, then spark-submit's arguments")
}

func submitCommand(s *settings) *cobra.Command {
	var run sparkjob.Run
	cmd := &cobra.Command{
		Use:   "submit CLUSTER -- ARGS",
		Short: "Run a job, print its driver's log, and exit as the driver does",
		Long: `Submit runs spark-submit with ARGS in a pod on the cluster, over the cluster's own conf. It needs no Spark on
this machine. Name a TenantCluster as NAMESPACE/NAME.

--properties-file and pod templates are read from this machine. The application must be in the image
(local://) or at a URL. A k8s:// master is ignored, and any other is refused, as is client mode.

Ctrl-C and SIGTERM stop the job, and so does --timeout if the driver has not started by then. Only the pod of
a failed driver stays. If the command is killed, the job runs on, and its objects have the label
paddock.dev/spark-submitter.

A later run with the same --id ignores its own arguments and exits as the first did, until you delete the pod
of a failed driver, or the receipt of a success: a Secret with the label paddock.dev/spark-receipt. A job that
was stopped, or never had a driver, is submitted anew.

In the cluster's namespace you need to create and delete pods, Secrets, ServiceAccounts, Roles, their bindings
and, from Spark 4.2, NetworkPolicies; to list pods and read their logs; and the submitter's rights. --id also
needs get and update on Secrets, and update on Roles.`,
		Example: "  paddockctl spark submit etl -- --class com.example.Load local:///opt/load.jar",
		Args:    clusterThenDash,
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("id") && strings.TrimSpace(run.ID) == "" {
				return errors.New("--id is empty; give text that names this job, such as the ID of a workflow's run")
			}
			line, err := sparkjob.Parse(args[1:])
			if err != nil {
				return err
			}
			return s.connect(func(ctx context.Context, c *connection) error {
				cluster, err := c.sparkTarget(ctx, cmd, args[0])
				if err != nil {
					return err
				}
				job, err := line.InPod(cluster)
				if err != nil {
					return err
				}
				name := sparkjob.Name(cluster.Name, run.ID)
				if run.ID != "" {
					sparkjob.FixDriverName(job.Conf, name)
				}
				submission, err := c.submission(ctx, cmd, cluster, job)
				if err != nil {
					return err
				}
				if run.Submitter, err = submission.Submitter(name, line.Rest()...); err != nil {
					return err
				}
				return c.runJob(ctx, cmd, run)
			})
		},
	}
	cmd.Flags().BoolVar(&run.Keep, "keep", false, "Keep the driver's pod also if it succeeds")
	cmd.Flags().StringVar(&run.ID, "id", "", "Name the job: a later run with this ID attaches to it, whether it runs or has ended")
	return cmd
}

// sparkTarget returns the target with its whole conf.
func (c *connection) sparkTarget(ctx context.Context, cmd *cobra.Command, name string) (*place.Cluster, error) {
	cluster, err := c.target(ctx, cmd, name)
	if err != nil {
		return nil, err
	}
	return cluster, c.loadCredentials(ctx, cluster)
}

func (c *connection) submission(ctx context.Context, cmd *cobra.Command, cluster *place.Cluster, job spark.Job) (spark.Submission, error) {
	submission, err := spark.Submit(job, cluster.Placement)
	pods, unreadable := workload.SparkPodSets(job.Conf, job.Driver, job.Executor)
	lacking := c.lacking(ctx, cluster, needs.Needs{Pods: pods, Spark: job.Conf}, unreadable)
	for _, warning := range slices.Concat(c.missing(ctx, cluster, submission.References, nil), lacking) {
		warn(cmd, warning)
	}
	return submission, err
}

// runJob gives the run its connection and its outputs.
func (c *connection) runJob(ctx context.Context, cmd *cobra.Command, run sparkjob.Run) error {
	objects, err := client.New(c.config, client.Options{})
	if err != nil {
		return err
	}
	run.Objects, run.Pods = objects, c.client.CoreV1().Pods(run.Submitter.Pod.Namespace)
	run.Out, run.Err, run.Started = cmd.OutOrStdout(), cmd.ErrOrStderr(), c.stopTimeout
	run.Tell = func(message string) { cmd.PrintErrln(progress.Line(message)) }
	status, err := run.Do(ctx)
	switch cause := context.Cause(ctx); {
	case err == nil:
		return nil
	case errors.Is(cause, errInterrupted):
		return exitError{interruptedStatus, errors.Join(errors.New("interrupted"), err)}
	default:
		return exitError{status, errors.Join(cause, err)}
	}
}

func confCommand(s *settings) *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "conf CLUSTER [-- OPTIONS]",
		Short: "Write the conf and the pod templates for a spark-submit of your own",
		Long: `Conf writes spark-defaults.conf and both pod templates to a directory, and prints the conf's path. It
overwrites only files that it wrote.

OPTIONS are those of spark-submit that set the conf, such as --conf, --packages and --properties-file. Give
packages, images, Python files, archives and pod templates here and not to spark-submit, since the placement
is made to fit them.`,
		Example: `  spark-submit --properties-file "$(paddockctl spark conf etl)" --class com.example.Load local:///opt/load.jar`,
		Args:    clusterThenDash,
		RunE: func(cmd *cobra.Command, args []string) error {
			line, err := sparkjob.Parse(args[1:])
			if err != nil {
				return err
			}
			if rest := line.Rest(); len(rest) > 0 {
				option, _, _ := strings.Cut(rest[0], "=")
				return fmt.Errorf("%q has no place in the conf; give it to spark-submit itself", option)
			}
			return s.connect(func(ctx context.Context, c *connection) error {
				cluster, err := c.sparkTarget(ctx, cmd, args[0])
				if err != nil {
					return err
				}
				job, err := line.Elsewhere(cluster, c.config.Host, s.overrides.CurrentContext)
				if err != nil {
					return err
				}
				if job.Dir, err = filepath.Abs(cmp.Or(dir, "spark-"+path.Base(args[0]))); err != nil {
					return err
				}
				submission, err := c.submission(ctx, cmd, cluster, job)
				if err != nil {
					return err
				}
				conf, err := sparkjob.Save(job.Dir, submission.Files)
				if err == nil {
					_, err = fmt.Fprintln(cmd.OutOrStdout(), conf)
				}
				return err
			})
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "Where to write the files; spark-NAME by default")
	return cmd
}
