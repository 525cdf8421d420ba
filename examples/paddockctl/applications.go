package main

// This file is up's --for.

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/examples/paddockctl/internal/manifest"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/workload"
	"github.com/paddock/paddock/workload/needs"
)

// application is a workload that a cluster is prepared for.
type application struct {
	needs.Needs
	name string
}

// prepareAll prepares each cluster for the workloads among the objects.
func (c *connection) prepareAll(ctx context.Context, cmd *cobra.Command, clusters []manifest.Cluster, objects []*unstructured.Unstructured, flag *kindsFlag) error {
	kinds, err := flag.table(c)
	if err != nil {
		return err
	}
	pool := needs.Pool{DaemonSets: c.daemonSets(ctx), Tolerations: c.pool.Options.Lifecycle.Tolerations}
	if pool.Nodes, err = c.nodes(ctx); err != nil {
		return err
	}
	for i := range clusters {
		cluster := &clusters[i]
		applications, err := applicationsIn(objects, kinds, c.lookup(ctx, cluster.Spec.NamespaceFor(cluster.Owner), objects))
		if err != nil {
			return err
		}
		warnings, err := prepareFor(cluster, applications, pool)
		if err != nil {
			return err
		}
		for _, warning := range warnings {
			warn(cmd, warning)
		}
	}
	return nil
}

// applicationsIn returns the workloads among the objects, and those that their steps create.
// It is an error if there is none, or if others have pods too.
func applicationsIn(objects []*unstructured.Unstructured, kinds workload.Kinds, lookup workload.Lookup) (all []application, err error) {
	var add func(*unstructured.Unstructured) error
	add = func(obj *unstructured.Unstructured) (err error) {
		app := application{name: place.Describe(obj)}
		w, known := kinds.Open(obj, lookup)
		if !known {
			if pods := workload.Guess(obj); len(pods) > 0 {
				return fmt.Errorf("%s of %s has pods at %s, but is of no known kind; describe it with --kinds, or list its images in spec.prePull and leave it out",
					app.name, obj.GetAPIVersion(), pods[0].At)
			}
			return nil
		}
		if place.IsSpark(obj) && place.IsPlaced(obj) {
			return fmt.Errorf("%s is placed, which may hide its packages; give the manifest as it was before", app.name)
		}
		if app.Needs, err = needs.Of(w); err != nil {
			return fmt.Errorf("%s: %w", app.name, err)
		}
		all = append(all, app)
		return w.EditCreated(add)
	}
	for _, obj := range objects {
		if err := add(obj); err != nil {
			return nil, err
		}
	}
	if len(all) == 0 {
		return nil, errors.New("it names no pod, workload or Spark object")
	}
	return all, nil
}

// prepareFor adds to a cluster what the applications need: images, pull secrets, packages and rights, and the
// selectors and tolerations that get it the right nodes. It warns of each pod that none of those could hold.
func prepareFor(cluster *manifest.Cluster, applications []application, pool needs.Pool) (warnings []string, err error) {
	// The cluster's own settings, such as the image's user, hold for the applications too.
	require := func(conf spark.Conf) (spark.Requirements, field.ErrorList) {
		settings := ptr.Deref(cluster.Spark, v1alpha1.Spark{})
		settings.Conf = conf
		return settings.Requirements()
	}
	var together needs.Needs
	for _, app := range applications {
		if err := app.AddWith(&cluster.Cluster, require); err != nil {
			return nil, fmt.Errorf("%s: %w", app.name, err)
		}
		together.Pods = append(together.Pods, app.Pods...)
	}
	cluster.Spec.Nodes = together.Steer(pool, cluster.Spec.Nodes)
	for _, app := range applications {
		for _, misfit := range app.Misfits(pool, cluster.Spec.Nodes) {
			warnings = append(warnings, fmt.Sprintf("%s: %s cannot fit any node that cluster %q may get: %s", app.name, misfit.Pods, cluster.Owner.Name, misfit.Cause))
		}
	}
	return warnings, nil
}
