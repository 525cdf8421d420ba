package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/examples/internal/place"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/examples/paddockctl/internal/manifest"
	"github.com/paddock/paddock/internal/ivy"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/warmup"
	"github.com/paddock/paddock/workload"
)

// prepareFor adds to a cluster what the workloads among the objects need: images, pull secrets, packages and rights.
func prepareFor(cluster *manifest.Cluster, objects []*unstructured.Unstructured, lookup workload.Lookup) error {
	for _, obj := range objects {
		if !workload.Known(obj) {
			if pods := workload.Guess(obj); len(pods) > 0 {
				return fmt.Errorf("--for: %s of %s has pods at %s, but is of no known kind; list its images in spec.prePull, and leave it out",
					place.Describe(obj), obj.GetAPIVersion(), pods[0].At)
			}
			continue
		}
		needs, err := needsOf(obj, cluster, lookup)
		if err != nil {
			return fmt.Errorf("--for: %w", err)
		}
		needs.AddTo(&cluster.Cluster)
	}
	if !slices.ContainsFunc(objects, workload.Known) {
		return errors.New("--for names no pod, workload or Spark object")
	}
	return nil
}

func needsOf(obj *unstructured.Unstructured, cluster *manifest.Cluster, lookup workload.Lookup) (spark.Requirements, error) {
	if !place.IsSpark(obj) {
		pull, err := place.Pulls(obj, lookup)
		return spark.Requirements{PrePull: pull}, err
	}
	if place.IsPlaced(obj) {
		return spark.Requirements{}, fmt.Errorf("%s is placed, which may hide its packages; give the manifest as it was before", place.Describe(obj))
	}
	conf, err := spark.ConfOf(obj)
	if err != nil {
		return spark.Requirements{}, err
	}
	// The cluster's own settings, such as the image's user, hold for the application too.
	var settings v1alpha1.Spark
	if cluster.Spark != nil {
		settings = *cluster.Spark
	}
	settings.Conf = conf
	needs, faults := settings.Requirements()
	if len(faults) > 0 {
		return needs, fmt.Errorf("%s cannot be taken as the cluster's conf: %w", place.Describe(obj), faults.ToAggregate())
	}
	if cache, exists := packageCache(cluster.Spec.Warmups); exists && len(needs.Warmups) > 0 {
		if !cache.Holds(items(conf["spark.jars.packages"]), items(conf["spark.jars.excludes"])) {
			return needs, fmt.Errorf("%s has other packages than cluster %q caches already; give all the same list, or each a cluster",
				place.Describe(obj), cluster.Owner.Name)
		}
		needs.Warmups = nil
	}
	return needs, nil
}

func packageCache(warmups []warmup.Spec) (ivy.Cache, bool) {
	var placement paddock.Placement
	for _, w := range warmups {
		placement.Caches = append(placement.Caches, paddock.Cache{MountPath: w.MountPath})
	}
	return ivy.Find(placement)
}

// items splits a list of coordinates, in which no space counts.
func items(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }
