package place

// This file says what a placed workload will not find on its cluster.

import (
	"fmt"
	"strings"

	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/workload/needs"
)

// Misfits says which pods fit none of the cluster's nodes, and why. The pool has only those. With no nodes it cannot tell.
func (c *Cluster) Misfits(n needs.Needs, own needs.Pool) (warnings []string) {
	for _, misfit := range n.Misfits(own, lifecycle.Nodes{Tolerations: c.Placement.Tolerations}) {
		warnings = append(warnings, fmt.Sprintf("%s cannot fit any node that cluster %q has now: %s", misfit.Pods, c.Name, misfit.Cause))
	}
	return warnings
}

// Uncached warns of Spark's packages that the cluster was not prepared for.
func (c *Cluster) Uncached(n needs.Needs) (warnings []string) {
	packages := n.Uncached(c.Placement)
	if len(packages) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("the packages %s are not cached on cluster %q, so each run downloads them; a cluster caches one list, "+
		"which is spark.jars.packages of its spec.spark.conf, or that of paddockctl up --for", text.Redact(strings.Join(packages, ",")), c.Name)}
}
