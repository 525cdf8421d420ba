package jobs

// This file reads from a cluster's status what it means for its job.

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// cluster is a job's cluster as it is stored.
type cluster struct {
	*unstructured.Unstructured
	spec   lifecycle.Spec
	status lifecycle.Status
}

// noLine is the place in line of a cluster that does not wait.
var noLine lifecycle.QueueStatus

func clusterOf(stored *unstructured.Unstructured) *cluster {
	var known struct {
		Spec   lifecycle.Spec   `json:"spec"`
		Status lifecycle.Status `json:"status"`
	}
	kubeengine.Decode(stored, &known) // The status tells of any fault.
	return &cluster{Unstructured: stored, spec: known.Spec, status: known.Status}
}

// isLive reports whether a cluster, which may be nil, exists and is not being deleted.
func (c *cluster) isLive() bool { return c != nil && c.GetDeletionTimestamp() == nil }

func (c *cluster) has(why string) bool {
	return slices.ContainsFunc(c.status.Problems, func(p lifecycle.Problem) bool { return p.Reason == why })
}

// isCurrent reports whether the status is about the latest spec.
func (c *cluster) isCurrent() bool { return c.status.ObservedGeneration == c.GetGeneration() }

// isReady reports whether a job may start. A status that is older than the operator's restart may have outlasted the duration.
func (c *cluster) isReady(now time.Time) bool {
	hasTime := c.status.EndsAt == nil || now.Before(c.status.EndsAt.Time)
	return c.isPrepared() && c.isCurrent() && hasTime && !c.has(reason.Preempted)
}

// isPrepared does not wait for a dead node that has been replaced. That keeps the cluster from Ready for minutes.
func (c *cluster) isPrepared() bool {
	s := &c.status
	onlyDrains := len(s.Steps) == 1 && s.Steps[0].Step == step.Drain
	return s.Phase == lifecycle.PhaseReady || s.Phase != lifecycle.PhaseFailed && c.isAvailable() && onlyDrains
}

func (c *cluster) isAvailable() bool {
	return meta.IsStatusConditionTrue(c.status.Conditions, lifecycle.ConditionAvailable)
}

// isPreempted reports whether the cluster is losing nodes that its job needs, or has lost them and waits again.
// One that has grown may give up empty nodes, and that costs the job nothing.
func (c *cluster) isPreempted() bool {
	if c.has(reason.Preempted) {
		return !c.isAvailable() || c.has(reason.PodsRunning)
	}
	return c.status.Phase == lifecycle.PhasePending && c.status.StartedAt == nil
}

// isOver reports whether the cluster will never have nodes again. One that was not prepared in time tries again after an edit.
func (c *cluster) isOver() bool {
	releases := c.status.Phase == lifecycle.PhaseReleasing || c.status.Phase == lifecycle.PhaseReleased
	return c.has(reason.DurationOver) || releases && !c.has(reason.NotPreparedInTime)
}

// waitsForPods reports whether a release would leave running pods alone.
func (c *cluster) waitsForPods() bool {
	return c.spec.ScaleInPolicy == "" || c.spec.ScaleInPolicy == isolation.BlockIfRunning
}
