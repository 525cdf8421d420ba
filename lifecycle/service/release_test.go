package service

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

// untilDraining returns a context that ends once the progress shows a wait for pods.
func (s *site) untilDraining() (context.Context, Progress) {
	ctx, cancel := context.WithCancel(s.ctx())
	s.t.Cleanup(cancel)
	return ctx, func(r lifecycle.Result) {
		if slices.ContainsFunc(r.Status.Problems, func(p lifecycle.Problem) bool { return p.Step == "Drain" }) {
			cancel()
		}
	}
}

// stalledRelease returns a site on which the release of the request's cluster waits for a pod.
func stalledRelease(t *testing.T, r Request) (*site, *Service) {
	s := newSite(t, "a")
	s.runKubelets()
	svc := s.open(Options{Manager: "trainer", OnDemand: true})
	status, err := svc.Acquire(s.ctx(), r, nil)
	require.NoError(t, err)
	_, err = s.AddPod(fake.Pod{Namespace: status.Namespace, Name: "job", Node: "a"})
	require.NoError(t, err)
	ctx, progress := s.untilDraining()
	require.ErrorIs(t, svc.Release(ctx, r.Name, progress), context.Canceled)
	return s, svc
}

func TestAnEditOfHowPodsEndReachesAReleaseThatIsUnderWay(t *testing.T) {
	for name, edit := range map[string]func(*lifecycle.Spec){
		"Force":      func(spec *lifecycle.Spec) { spec.ScaleInPolicy = isolation.Force },
		"Drain":      func(spec *lifecycle.Spec) { spec.ScaleInPolicy = isolation.Drain },
		"drainAfter": func(spec *lifecycle.Spec) { spec.DrainAfter = instant },
	} {
		t.Run(name, func(t *testing.T) {
			request := train("a")
			s, svc := stalledRelease(t, request)
			old := s.Node("a").Record.Owner.UID
			edit(&request.Spec)

			_, err := svc.Acquire(s.ctx(), request, nil)
			require.NoError(t, err)
			assert.Empty(t, s.Pods())
			assert.Equal(t, allocator.Open, s.Node("a").Record.State)
			assert.NotEqual(t, old, s.Node("a").Record.Owner.UID)
		})
	}
}

func TestARefusedRequestEndsNoPodOfAReleaseThatIsUnderWay(t *testing.T) {
	s, svc := stalledRelease(t, train("a"))
	invalid, paused := train("Not a name"), train("a")
	paused.Spec.Paused = true
	for _, request := range []Request{invalid, paused} {
		request.Spec.ScaleInPolicy = isolation.Force
		_, err := svc.Acquire(s.ctx(), request, nil)
		require.ErrorIs(t, err, ErrRefused)
	}
	clusters, err := svc.Clusters(t.Context())
	require.NoError(t, err)
	assert.Equal(t, train("a").Spec, clusters[0].Spec)
}

func TestARequestCanSpareTheNamespaceOfAReleaseButNotDoomIt(t *testing.T) {
	for _, before := range []bool{false, true} {
		request := train("a")
		request.Spec.DeleteNamespace = before
		s, svc := stalledRelease(t, request)
		request.Spec.DeleteNamespace = !before
		ctx, progress := s.untilDraining()
		_, err := svc.Acquire(ctx, request, progress)
		require.ErrorIs(t, err, context.Canceled)

		s.FinishPod("paddock-train", "job")
		s.waitUntil("the cluster is forgotten", func() bool {
			clusters, err := svc.Clusters(t.Context())
			return err == nil && len(clusters) == 0
		})
		assert.Contains(t, s.Namespaces(), "paddock-train")
	}
}

func TestForceEndsThePodsOfAReleaseThatIsUnderWay(t *testing.T) {
	s, svc := stalledRelease(t, train("a"))
	require.NoError(t, svc.ForceRelease(s.ctx(), "train", nil))
	assert.Empty(t, s.Pods())
	assert.Equal(t, allocator.Idle, s.Node("a").Record.State)
	assert.ErrorIs(t, svc.ForceRelease(s.ctx(), "train", nil), ErrNotFound)
}
