package lifecycle_test

// This file has what the pods of jobs rely on.

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

func TestAClusterThatWaitsHasAWholePlacementUnlessItsTenantHoldsItsPodsBack(t *testing.T) {
	s := newSite(t, 1)
	holder := s.ready("holder", counted(1))
	ofAJob := warmed(counted(1))
	ofAJob.EndsOwnPods = true
	etl, job := s.create("team/etl", warmed(counted(1))), s.create("team/job", ofAJob)
	s.settle()
	s.wantPhase(etl, lifecycle.PhasePending)
	assert.Empty(t, job.Status.Placement.Caches)
	early := etl.Status.Placement
	require.Len(t, early.Caches, 1)

	holder.delete()
	s.settle()
	s.wantPhase(etl, lifecycle.PhaseReady)
	assert.Equal(t, early, etl.Status.Placement)
}

func TestAPodOnADeadNodeIsMarkedAsFailedOnlyIfAPolicySaysSo(t *testing.T) {
	for name, c := range map[string]struct {
		policy    func(*lifecycle.Spec)
		abandoned bool
	}{
		"failStrandedPods": {func(spec *lifecycle.Spec) { spec.FailStrandedPods = true }, true},
		"Force":            {func(spec *lifecycle.Spec) { spec.ScaleInPolicy = isolation.Force }, true},
		"Drain":            {func(spec *lifecycle.Spec) { spec.ScaleInPolicy = isolation.Drain }, false},
		"none":             {func(*lifecycle.Spec) {}, false},
	} {
		t.Run(name, func(t *testing.T) {
			s, spec := newSite(t, 2), counted(1)
			spec.Nodes.ReplaceAfter = duration(time.Minute)
			c.policy(&spec)
			etl := s.ready("etl", spec)
			s.job(etl, "train", "n1")
			s.SetNodeDown("n1", true)
			s.wait(59 * time.Second)
			assert.False(t, s.Pods()[0].Abandoned, "the node may still come back")

			s.wait(time.Minute)
			assert.Contains(t, etl.Status.AssignedNodes, "n2")
			assert.Equal(t, c.abandoned, s.Pods()[0].Abandoned)
		})
	}
}
