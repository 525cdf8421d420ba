package service

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
)

var instant = &metav1.Duration{Duration: time.Millisecond}

func TestAcquireWaitsForThePhaseThatTheDesiredStateLeadsTo(t *testing.T) {
	for _, onDemand := range []bool{false, true} {
		s := newSite(t, "a")
		svc := s.open(Options{Manager: "trainer", OnDemand: onDemand})
		for _, want := range []struct {
			desired lifecycle.DesiredState
			phase   lifecycle.Phase
			node    allocator.State
		}{
			{lifecycle.Standby, lifecycle.PhaseStandby, allocator.Preparing},
			{lifecycle.Active, lifecycle.PhaseReady, allocator.Open},
			{lifecycle.Standby, lifecycle.PhaseStandby, allocator.Preparing},
			{lifecycle.Released, lifecycle.PhaseReleased, allocator.Idle},
		} {
			request := Request{Name: "train", Spec: lifecycle.Spec{DesiredState: want.desired, Nodes: lifecycle.Nodes{Count: ptr.To[int32](1)}}}
			status, err := svc.Acquire(s.ctx(), request, nil)
			require.NoError(t, err)
			assert.Equal(t, want.phase, status.Phase)
			assert.Equal(t, want.node, s.Node("a").Record.State)
		}
	}
}

func TestAcquireFailsForAClusterThatHasEndedAndSaysWhy(t *testing.T) {
	for want, limit := range map[string]func(*lifecycle.Spec){
		"has outlived its ttl":       func(spec *lifecycle.Spec) { spec.TTL = instant },
		"has used up its duration":   func(spec *lifecycle.Spec) { spec.Duration = instant },
		"within its prepareDeadline": func(spec *lifecycle.Spec) { spec.PrepareDeadline = instant },
	} {
		t.Run(want, func(t *testing.T) {
			s := newSite(t, "a")
			s.SetOutcome(fake.Outcome{Step: "PrePull", Result: fake.Fail})
			s.runKubelets()
			svc := s.open(trainer)
			request := train("a")
			request.Spec.PrePull.Images = []string{"app:1"}
			limit(&request.Spec)
			_, err := svc.Acquire(s.ctx(), request, nil)
			require.ErrorContains(t, err, want)
			assert.Equal(t, allocator.Idle, s.Node("a").Record.State)
		})
	}
}
