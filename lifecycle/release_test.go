package lifecycle_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

func TestScaleInClosesABusyNodeAndWaitsForItsJob(t *testing.T) {
	bothStores(t, 2, func(t *testing.T, s *site) {
		c := s.ready("a", warmed(named("n1", "n2")))
		s.job(c, "train", "n2")
		c.edit(func(spec *lifecycle.Spec) { spec.Nodes.Names = []string{"n1"} })
		s.wait(3 * time.Hour)
		assert.Equal(t, paddock.Fence{Cluster: "a", Closed: paddock.ClosedDraining}, s.Node("n2").Fence)
		s.wantProblem(c.Status.Problems, "n2: Drain: PodsRunning", "paddock-a/train")
		s.wantPhase(c, lifecycle.PhaseScaling)

		require.True(t, s.FinishPod("paddock-a", "train"))
		s.settle()
		s.wantReadyOn(c, "n1")
		s.wantClean("n2")
	})
}

func TestScaleInGivesUpUnhealthyNodesAndThenEmptyOnes(t *testing.T) {
	s := newSite(t, 4)
	c := s.ready("a", counted(4))
	s.cordon("n1", true)
	s.job(c, "x", "n3")
	s.job(c, "y", "n4")
	c.scale(3)
	s.settle()
	s.wantReadyOn(c, "n2", "n3", "n4")
	c.scale(2)
	s.settle()
	s.wantReadyOn(c, "n3", "n4")
}

func TestScaleInPolicies(t *testing.T) {
	for name, tc := range map[string]struct {
		policy     isolation.ScaleInPolicy
		drainAfter time.Duration
		evictions  int
		survives   time.Duration
	}{
		"BlockIfRunning waits":          {isolation.BlockIfRunning, 0, -1, 9 * time.Hour},
		"drainAfter ends the wait":      {isolation.BlockIfRunning, 6 * time.Hour, -1, 5 * time.Hour},
		"Drain evicts":                  {isolation.Drain, 0, -1, 0},
		"Drain honours a budget":        {isolation.Drain, 0, 0, 9 * time.Hour},
		"Force does not ask the budget": {isolation.Force, 0, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			spec := warmed(counted(1))
			spec.ScaleInPolicy, spec.DeleteNamespace, spec.TTL = tc.policy, true, duration(time.Hour)
			if tc.drainAfter > 0 {
				spec.DrainAfter = duration(tc.drainAfter)
			}
			c := s.ready("a", spec)
			s.job(c, "train", "n1")
			s.SetDisruptionBudget("paddock-a", tc.evictions)
			s.wait(59 * time.Minute)
			s.wantPhase(c, lifecycle.PhaseReady)

			s.wait(2*time.Minute + tc.survives)
			if tc.survives > 0 {
				s.wantPhase(c, lifecycle.PhaseReleasing)
				assert.Equal(t, []string{"train"}, s.podNames())
				assert.Contains(t, s.Namespaces(), "paddock-a")
				s.wantProblem(c.Status.Problems, "n1: Drain", "train")
				if tc.drainAfter == 0 {
					s.FinishPod("paddock-a", "train")
				}
				s.wait(time.Hour)
			}
			s.wantPhase(c, lifecycle.PhaseReleased)
			assert.Empty(t, s.podNames())
			assert.NotContains(t, s.Namespaces(), "paddock-a")
			s.wantClean("n1")
			s.wantNoWritesFor(time.Minute)
		})
	}
}

func TestANodeWantedAgainReopensWhileDrainingButNotWhileWiping(t *testing.T) {
	bothStores(t, 1, func(t *testing.T, s *site) {
		c := s.ready("a", warmed(counted(1)))
		s.job(c, "train", "n1")
		c.scale(0)
		s.settle()
		c.scale(1)
		s.settle()
		assert.Equal(t, []string{"close n1", "open n1"}, s.took(nodeWork...))

		c.scale(0)
		s.settle()
		s.RebootNode("n1")
		c.scale(1)
		s.settle()
		assert.Equal(t, []string{"start n1 PrePull", "start n1 ShowCaches"}, s.took("start"), "it restarted meanwhile")

		s.FinishPod("paddock-a", "train")
		c.scale(0)
		s.until(func() bool { return s.state("n1") == allocator.Wiping })
		c.scale(1)
		s.settle()
		assert.Equal(t, []string{"start n1 Wipe", "release n1", "start n1 PrePull", "start n1 CacheDirs", "start n1 Warmup/models", "start n1 ShowCaches"}, s.took("start", "release"))
		s.wantReadyOn(c, "n1")
	})
}

// laggingPods shows no pod until it is asked to bypass its cache.
type laggingPods struct{ isolation.Drainer }

func (l laggingPods) Pods(ctx context.Context, q isolation.PodQuery) ([]isolation.Pod, error) {
	if !q.Fresh {
		return nil, nil
	}
	return l.Drainer.Pods(ctx, q)
}

func TestAPodThatTheCacheHasNotShownKeepsItsNode(t *testing.T) {
	for _, boundWhile := range []allocator.State{allocator.Draining, allocator.Wiping} {
		s := newSite(t, 1)
		s.backends.Drainer = laggingPods{s.Drainer()}
		s.restart()
		c := s.ready("a", warmed(counted(1)))
		c.delete()
		s.until(func() bool { return s.state("n1") == boundWhile })
		s.job(c, "late", "n1")
		s.wait(time.Hour)
		assert.Equal(t, boundWhile, s.state("n1"))
		assert.Len(t, s.Node("n1").Caches, 1)

		s.FinishPod("paddock-a", "late")
		s.wait(time.Minute)
		s.wantClean("n1")
	}
}

func TestTheTenantsDaemonSetHoldsUpTheWipeButNotTheDrain(t *testing.T) {
	s := newSite(t, 1)
	c := s.ready("a", warmed(counted(1)))
	s.addPod(fake.Pod{Namespace: "paddock-a", Name: "agent", Node: "n1", DaemonSet: true})
	s.addPod(fake.Pod{Namespace: "web", Name: "stranger", Node: "n1"})
	c.delete()
	s.wait(time.Hour)
	assert.Equal(t, paddock.Fence{Closed: paddock.ClosedDraining}, s.Node("n1").Fence)
	s.FinishPod("paddock-a", "agent")
	s.settle()
	assert.True(t, c.gone)
	assert.Equal(t, []string{"stranger"}, s.podNames())
}

func TestANodeThatCannotBeCleanedIsQuarantinedUntilItCan(t *testing.T) {
	wipes := func(result fake.Result) func(*site) {
		return func(s *site) { s.SetOutcome(fake.Outcome{Node: "n1", Step: "Wipe", Result: result}) }
	}
	for name, tc := range map[string]struct {
		trouble, mend func(*site)
		reason        string
	}{
		"wipe fails":      {wipes(fake.Fail), wipes(fake.Succeed), "WipeFailed"},
		"wipe hangs":      {wipes(fake.Stall), wipes(fake.Succeed), "WipeFailed"},
		"wipe is refused": {wipes(fake.Refuse), wipes(fake.Succeed), "WipeFailed"},
		"kubelet is dead": {
			func(s *site) { s.job(s.clusters[0], "x", "n1"); s.SetNodeDown("n1", true) },
			func(s *site) { s.SetNodeDown("n1", false); s.FinishPod("paddock-a", "x") }, "NodeUnreachable",
		},
		"pod never stops": {
			func(s *site) { s.addPod(fake.Pod{Namespace: "paddock-a", Name: "x", Node: "n1", Stuck: true}) },
			func(s *site) { s.FinishPod("paddock-a", "x") }, "StuckTerminating",
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothStores(t, 2, func(t *testing.T, s *site) {
				spec := warmed(counted(2))
				spec.ScaleInPolicy = isolation.Drain
				c := s.ready("a", spec)
				tc.trouble(s)
				c.delete()
				s.wait(3 * time.Second)
				assert.False(t, c.gone)
				s.wantClean("n2")

				s.wait(time.Hour)
				assert.True(t, c.gone)
				assert.Equal(t, paddock.Fence{Closed: paddock.ClosedQuarantined}, s.Node("n1").Fence)
				s.wantProblem(s.pool.Problems, "n1: Quarantine: "+tc.reason)
				assert.Equal(t, map[allocator.State]int{allocator.Idle: 1, allocator.Quarantined: 1}, s.pool.Nodes)
				require.ErrorContains(t, s.engine.Unquarantine(t.Context(), "n1"), "returns by itself")

				next := s.create("b", named("n1"))
				s.settle()
				s.wantProblem(next.Status.Problems, "NodeQuarantined")
				next.gone = true

				s.restart()
				tc.mend(s)
				s.wait(10 * time.Minute)
				s.wantClean("n1")
			})
		})
	}
}

func TestDeletionCompletesWhenANodeIsDeletedDuringRelease(t *testing.T) {
	bothStores(t, 2, func(t *testing.T, s *site) {
		warm, bare := s.ready("warm", warmed(named("n1"))), s.ready("bare", named("n2"))
		warm.delete()
		bare.delete()
		s.round()
		s.DeleteNode("n1")
		s.DeleteNode("n2")
		s.settle()
		assert.True(t, warm.gone && bare.gone)

		if s.state("n1") == allocator.Quarantined { // An inventory remembers the disk.
			s.AddNode("n1", nil)
			s.settle()
			s.wantClean("n1")
		}
	})
}

func TestReleasedAndBack(t *testing.T) {
	s := newSite(t, 1)
	c := s.ready("a", warmed(counted(1)))
	c.edit(func(spec *lifecycle.Spec) { spec.DesiredState = lifecycle.Released })
	s.settle()
	s.wantPhase(c, lifecycle.PhaseReleased)
	assert.Zero(t, c.Status.Placement)
	assert.Contains(t, s.Namespaces(), "paddock-a")
	s.wantClean("n1")

	c.edit(func(spec *lifecycle.Spec) { spec.DesiredState, spec.Namespace = lifecycle.Active, "moved" })
	s.settle()
	s.wantReadyOn(c, "n1")
	assert.Equal(t, "moved", c.Status.Namespace)
}

func TestOnlyAnOwnedNamespaceIsDeletedAndNoneIsShared(t *testing.T) {
	s := newSite(t, 2)
	s.AddNamespace("team", false)
	spec := counted(1)
	spec.Namespace, spec.DeleteNamespace = "team", true
	guest, owner := s.ready("guest", spec), s.ready("owner", counted(0))
	spec.Namespace = "paddock-owner"
	squatter := s.create("squatter", spec)
	guest.delete()
	s.settle()
	s.wantPhase(squatter, lifecycle.PhaseFailed)
	s.wantProblem(squatter.Status.Problems, "Workspace", "owner")
	s.wantClean("n1", "n2")

	owner.delete()
	s.settle()
	s.wantPhase(squatter, lifecycle.PhaseReady)
	squatter.delete()
	s.settle()
	assert.Subset(t, s.Namespaces(), []string{"team", "paddock-owner"})
}

func TestAPausedClusterIsWatchedButNotTouched(t *testing.T) {
	s := newSite(t, 2)
	c := s.ready("a", counted(1))
	c.edit(func(spec *lifecycle.Spec) { spec.Paused, spec.Nodes.Count = true, ptr[int32](2) })
	s.wantNoWritesFor(time.Minute)
	s.wantProblem(c.Status.Problems, "Paused")
	s.wantReadyOn(s.ready("b", counted(1)), "n2")
	c.delete()
	s.wantNoWritesFor(time.Minute)
	c.edit(func(spec *lifecycle.Spec) { spec.Paused = false })
	s.settle()
	assert.True(t, c.gone)
}

func TestOrphans(t *testing.T) {
	bothStores(t, 3, func(t *testing.T, s *site) {
		spec := warmed(counted(1))
		spec.ScaleInPolicy, spec.DeleteNamespace = isolation.Force, true
		orphan, unseen := s.ready("orphan", spec), s.ready("unseen", counted(1))
		other := siteOn(t, s.Kubernetes, 0)
		other.opts.Manager = "other"
		other.restart()
		other.ready("theirs", counted(1))
		s.job(orphan, "train", "n1")
		orphan.gone = true
		s.engine.Forget(orphan.Owner.UID)

		s.opts.OwnerExists = func(_ context.Context, owner paddock.Owner, fresh bool) (bool, error) {
			return fresh && owner.UID == unseen.Owner.UID, nil
		}
		s.restart()
		s.wantNoWritesFor(time.Minute)
		require.Len(t, s.pool.Orphans, 1)
		assert.Equal(t, orphan.Owner.UID, s.pool.Orphans[0].UID)
		s.wantProblem(s.pool.Problems, "Orphaned", `"orphan"`)

		s.opts.ReleaseOrphans = true
		s.restart()
		s.wait(time.Hour)
		s.wantProblem(s.pool.Problems, "n1: Drain", "train")
		require.True(t, s.FinishPod("paddock-orphan", "train"))
		s.wait(2 * time.Minute)
		s.wantClean("n1")
		assert.Empty(t, s.pool.Orphans)
		assert.Equal(t, map[allocator.State]int{allocator.Idle: 1, allocator.Open: 2}, s.pool.Nodes)
		assert.Contains(t, s.Namespaces(), "paddock-orphan")
		volumes, err := s.Volumes().List(t.Context(), paddock.Owner{Manager: "test"})
		require.NoError(t, err)
		assert.Empty(t, volumes)
		owners, err := s.Workspace().Owners(t.Context(), "test")
		require.NoError(t, err)
		assert.Len(t, owners, 1)
	})
}
