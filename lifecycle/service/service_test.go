package service

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/internal/specstore"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/warmup"
)

var trainer = Options{Manager: "trainer"}

func (s *site) acquire(svc *Service, nodes ...string) lifecycle.Status {
	s.t.Helper()
	status, err := svc.Acquire(s.ctx(), train(nodes...), nil)
	require.NoError(s.t, err)
	return status
}

func train(nodes ...string) Request {
	return Request{Name: "train", Spec: lifecycle.Spec{Nodes: lifecycle.Nodes{Names: nodes}}}
}

func (s *site) waitUntil(what string, holds func() bool) {
	s.t.Helper()
	require.Eventually(s.t, holds, patience, time.Millisecond, what)
}

func TestAnEditAndAReleaseThatWereInterruptedAreFinishedAfterARestart(t *testing.T) {
	s := newSite(t, "a")
	svc := s.open(trainer)
	status := s.acquire(svc, "a")
	ctx, cancel := context.WithCancel(s.ctx())
	defer cancel()
	_, err := svc.Acquire(ctx, train("a", "b"), func(lifecycle.Result) { cancel() })
	require.ErrorIs(t, err, context.Canceled)
	svc.Close()

	s.AddNode("b", nil)
	svc = s.open(trainer)
	s.waitUntil("the edit takes effect", func() bool { return s.Node("b").Record.State == allocator.Open })

	_, err = s.AddPod(fake.Pod{Namespace: status.Namespace, Name: "job", Node: "a"})
	require.NoError(t, err)
	ctx, cancel = context.WithCancel(s.ctx())
	defer cancel()
	err = svc.Release(ctx, "train", func(r lifecycle.Result) {
		if slices.ContainsFunc(r.Status.Problems, func(p lifecycle.Problem) bool { return p.Step == "Drain" }) {
			cancel()
		}
	})
	require.ErrorContains(t, err, "paddock-train/job")
	svc.Close()

	s.FinishPod(status.Namespace, "job")
	svc = s.open(trainer)
	s.waitUntil("the cluster is forgotten", func() bool {
		clusters, err := svc.Clusters(t.Context())
		return err == nil && len(clusters) == 0
	})
	nodes, err := svc.Nodes(t.Context())
	require.NoError(t, err)
	require.Len(t, nodes, 2)
	assert.Zero(t, nodes[0].Record)
	assert.Zero(t, nodes[1].Record)
	assert.ErrorContains(t, svc.Unquarantine(t.Context(), "a"), "not quarantined")
	require.NoError(t, svc.Quarantine(t.Context(), "a", "new fan"))
	assert.NoError(t, svc.Unquarantine(t.Context(), "a"))
	assert.ErrorContains(t, svc.ExpireCaches(t.Context(), "z"), `no node "z"`)
	line, err := svc.Line(t.Context())
	require.NoError(t, err)
	assert.Empty(t, line.Tickets)
}

func TestAServiceCanBeOpenedAgainOnTheSameRegistry(t *testing.T) {
	s, registry := newSite(t, "a"), prometheus.NewRegistry()
	opts := Options{Manager: "trainer", Engine: kubeengine.Options{Metrics: registry}}
	first := s.open(opts)
	first.Close()

	s.acquire(s.open(opts), "a")
	first.Close()
	families, err := registry.Gather()
	require.NoError(t, err)
	assert.NotEmpty(t, families)
}

func TestProgressShowsWhyPassesFail(t *testing.T) {
	s := newSite(t, "a")
	svc := s.open(trainer)
	s.acquire(svc, "a")
	s.forbid(http.MethodDelete)

	var shown lifecycle.Problem
	require.NoError(t, svc.Release(s.ctx(), "train", func(r lifecycle.Result) {
		if len(r.Status.Problems) > 0 {
			shown = r.Status.Problems[0]
			s.forbid("")
		}
	}))
	assert.Equal(t, `BackendError: remove cluster "train": configmaps "paddock-spec-train" is forbidden: no such right`, shown.String())
}

func TestAClusterThatIsNotTheServicesToChangeIsRefused(t *testing.T) {
	s := newSite(t, "a", "b")
	s.acquire(s.open(trainer), "a")
	elsewhere := newSite(t)
	elsewhere.Kubernetes = s.Kubernetes

	for _, c := range []struct {
		svc  *Service
		want string
	}{
		{s.open(Options{Manager: "other"}), `managed by "trainer"`},
		{elsewhere.open(Options{Manager: "other"}), `managed by "trainer"`},
		{s.open(Options{Manager: "trainer", Engine: kubeengine.Options{CacheRoot: "/data"}}), `the cache root "/var/lib/paddock"`},
	} {
		_, err := c.svc.Acquire(s.ctx(), train("b"), nil)
		require.ErrorIs(t, err, ErrRefused)
		require.ErrorContains(t, err, c.want)
		require.ErrorIs(t, c.svc.Release(s.ctx(), "train", nil), ErrRefused)
	}
	assert.Equal(t, allocator.Open, s.Node("a").Record.State)
	assert.Equal(t, allocator.Idle, s.Node("b").Record.State)
}

func TestOtherProgramsCanReadThePlacementWhileTheClusterTakesPods(t *testing.T) {
	s := newSite(t, "a")
	svc := s.open(trainer)
	stored := func() (*specstore.Entry, int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		entry, err := specstore.Read(s.objects[specstore.ObjectName("train")])
		require.NoError(t, err)
		return entry, len(s.events)
	}
	request := train("a")
	request.Notes = map[string]string{"owner": "ml"}
	status, err := svc.Acquire(s.ctx(), request, nil)
	require.NoError(t, err)
	entry, writes := stored()
	assert.Equal(t, request.Notes, entry.Notes)
	assert.Equal(t, specstore.Served{Namespace: "paddock-train", Placement: status.Placement}, entry.Served)

	_, err = svc.Acquire(s.ctx(), request, nil)
	require.NoError(t, err)
	_, again := stored()
	assert.Equal(t, writes, again, "at rest nothing is written")

	request.Notes, request.Spec.DesiredState = nil, lifecycle.Released
	_, err = svc.Acquire(s.ctx(), request, nil)
	require.NoError(t, err)
	entry, _ = stored()
	assert.Zero(t, entry.Notes)
	assert.Zero(t, entry.Served)
}

func TestAWarmupKeepsItsLauncherThroughARestart(t *testing.T) {
	s := newSite(t, "a")
	svc := s.open(trainer)
	request := train("a")
	request.Spec.Warmups = []warmup.Spec{{Name: "data", Image: "tools:1", MountPath: "/cache", Command: []string{"fetch"}, Launcher: []string{"env"}}}
	request.Spec.Paused = true
	_, err := svc.Acquire(s.ctx(), request, nil)
	require.NoError(t, err)
	svc.Close()

	clusters, err := s.open(trainer).Clusters(t.Context())
	require.NoError(t, err)
	require.Len(t, clusters, 1)
	assert.Equal(t, request.Spec, clusters[0].Spec)
}

func TestACacheRootIsTheSameHoweverItIsSpelled(t *testing.T) {
	s := newSite(t, "a")
	svc := s.open(Options{Manager: "trainer", Engine: kubeengine.Options{CacheRoot: "/var/lib/paddock/"}})
	s.acquire(svc, "a")
	svc.Close()

	require.NoError(t, s.open(trainer).Release(s.ctx(), "train", nil))
	assert.Equal(t, allocator.Idle, s.Node("a").Record.State)
}

func TestOnDemandLooksAfterAClusterUntilItIsGone(t *testing.T) {
	s := newSite(t, "a")
	svc := s.open(Options{Manager: "trainer", OnDemand: true})
	s.acquire(svc, "a")
	s.EditNode("a", func(n *corev1.Node) { n.Spec.Taints = nil })
	s.waitUntil("the taint is back", func() bool { return len(s.Node("a").Spec.Taints) == 1 })

	require.NoError(t, svc.Release(s.ctx(), "train", nil))
	s.waitUntil("nothing of it is kept in memory", func() bool {
		svc.loop.mu.Lock()
		defer svc.loop.mu.Unlock()
		return len(svc.loop.statuses)+len(svc.loop.watchers) == 0
	})
}
