package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/examples/paddockctl/internal/manifest"
	"github.com/paddock/paddock/workload"
	"github.com/paddock/paddock/workload/needs"
)

func placeCommand(s *settings) *cobra.Command {
	var names []string
	var kinds kindsFlag
	output := format("yaml")
	cmd := &cobra.Command{
		Use:   "place CLUSTER -f FILE",
		Short: "Print a manifest with its workloads placed on a cluster",
		Long: `Place gives each pod, workload and Spark object of a manifest the cluster's namespace, nodes and caches, and
prints the whole manifest. Other objects get only the namespace. It writes nothing to Kubernetes. Name a
TenantCluster as NAMESPACE/NAME. It needs get on the cluster's object, or on the ConfigMap paddock-spec-NAME.

If one object is refused, nothing is printed. It refuses an object that names another namespace, cluster or a
node, one that mounts something inside a cache or has a volume with a cache's name, and an unknown kind that
has containers without the label paddock.dev/place.

It warns of a pod that fits no node of the cluster, of packages that are not cached, and of each
ServiceAccount, Secret, ConfigMap and claim that the namespace lacks. Unknown fields are kept, and so are the
comments and the order of keys in a document of up to 10,000 values.`,
		Example: "  paddockctl place etl -f job.yaml | kubectl apply -f -",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give the name of one cluster, and -f before each manifest")
			}
			return checkFiles(names)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			files, objects, err := readObjects(cmd, names)
			if err != nil {
				return err
			}
			return s.connect(func(ctx context.Context, c *connection) error {
				cluster, err := c.target(ctx, cmd, args[0])
				if err != nil {
					return err
				}
				if cluster.Kinds, err = kinds.table(c); err != nil {
					return err
				}
				// One refusal stops all output, so that a pipe applies no half of an application.
				if err := c.placeAll(ctx, cmd, cluster, objects); err != nil {
					return err
				}
				return printFiles(cmd.OutOrStdout(), files, output)
			})
		},
	}
	cmd.Flags().StringArrayVarP(&names, "filename", "f", nil, "Manifest in YAML or JSON, or - for standard input")
	cmd.Flags().VarP(&output, "output", "o", "Format of the result")
	kinds.bind(cmd)
	return cmd
}

func (c *connection) placeAll(ctx context.Context, cmd *cobra.Command, cluster *place.Cluster, objects []*unstructured.Unstructured) error {
	var errs []error
	var workloads []*workload.Workload
	lookup := c.lookup(ctx, cluster.Namespace, objects)
	for _, obj := range objects {
		if w, known := cluster.Kinds.Open(obj, lookup); known {
			workloads = append(workloads, w)
			continue
		}
		if err := c.defaultNamespace(obj, cluster.Namespace); err != nil {
			return fmt.Errorf("find out whether %s has a namespace: %w", place.Describe(obj), err)
		}
		errs = append(errs, place.CheckUnknown(obj))
	}
	for _, w := range workloads {
		errs = append(errs, c.placeOne(ctx, cmd, cluster, w, objects))
	}
	err := errors.Join(errs...)
	if err == nil && len(workloads) == 0 {
		warn(cmd, "no pod is placed: the manifest has no workload")
	}
	return err
}

func (c *connection) placeOne(ctx context.Context, cmd *cobra.Command, cluster *place.Cluster, w *workload.Workload, beside []*unstructured.Unstructured) error {
	// Placing may hide Spark's packages, so they are read first.
	wanted, unreadable := needs.Of(w)
	lookup := c.lookup(ctx, cluster.Namespace, beside)
	if err := cluster.Place(w.Object, lookup); err != nil {
		return err
	}
	refs, err := cluster.References(w.Object, lookup)
	warnings := slices.Concat(c.missing(ctx, cluster, refs, beside), c.lacking(ctx, cluster, wanted, unreadable))
	for _, warning := range warnings {
		warn(cmd, place.Describe(w.Object)+": "+warning)
	}
	return err
}

func printFiles(out io.Writer, files []*manifest.File, output format) error {
	var values []any
	var texts [][]byte
	for _, file := range files {
		text, err := file.YAML()
		if err != nil {
			return fmt.Errorf("print the result: %w", err)
		}
		values, texts = append(values, file.Documents()...), append(texts, text)
	}
	if output != "yaml" {
		return output.print(out, values...)
	}
	_, err := out.Write(bytes.Join(texts, []byte("---\n")))
	return err
}
