package lifecycle_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/warmup"
)

// keeping adds a warm-up that fetches a model, and keeps it for an hour.
func keeping(model string, spec lifecycle.Spec) lifecycle.Spec {
	spec.Warmups = []warmup.Spec{{Name: "model", Image: "tools:1", Command: []string{"fetch", model}, MountPath: "/cache", Keep: duration(time.Hour)}}
	return spec
}

func onStandby(spec lifecycle.Spec) lifecycle.Spec {
	spec.DesiredState = lifecycle.Standby
	return spec
}

// runOnce takes a cluster through its life.
func (s *site) runOnce(name string, spec lifecycle.Spec) {
	s.t.Helper()
	s.ready(name, spec).delete()
	s.settle()
	s.log = nil
}

func (s *site) caches(node string) []string { return slices.Sorted(maps.Keys(s.Node(node).Caches)) }

func TestARerunGoesToTheNodesThatKeepItsCacheAndOnlyLooksAtIt(t *testing.T) {
	bothStores(t, 3, func(t *testing.T, s *site) {
		s.runOnce("team/first", keeping("a", named("n2")))
		s.restart()
		again := s.create("team/again", keeping("a", counted(1)))
		s.settle()
		s.wantReadyOn(again, "n2")
		assert.Equal(t, []string{"start n2 ShowCaches"}, s.took("start"))
		assert.Len(t, again.Status.Placement.Caches, 1)
	})
}

func TestAnotherTenantGetsAKeepingNodeLastAndWiped(t *testing.T) {
	s := newSite(t, 2)
	s.runOnce("team/first", keeping("a", named("n1")))
	other := s.ready("other/run", counted(1))
	s.wantReadyOn(other, "n2")

	other.scale(2)
	s.until(func() bool { return s.state("n1") == allocator.Open })
	assert.Empty(t, s.caches("n1"))
}

func TestANamespaceThatIsMadeAgainUnderItsNameIsAnotherTenant(t *testing.T) {
	s := newSite(t, 1)
	s.runOnce("team/first", keeping("a", counted(1)))
	old := s.caches("n1")
	s.DeleteNamespace("team")
	s.settle()

	s.create("team/first", keeping("a", counted(1)))
	s.settle()
	assert.Equal(t, []string{"start n1 Purge", "start n1 CacheDirs", "start n1 Warmup/model", "start n1 ShowCaches"}, s.took("start"))
	assert.NotContains(t, s.caches("n1"), old[0])
}

func TestOnlyAFinishedCacheIsKept(t *testing.T) {
	s := newSite(t, 1)
	s.SetOutcome(fake.Outcome{Step: "Warmup/model", Result: fake.Stall})
	c := s.arrive("team/first", keeping("a", counted(1)))
	c.delete()
	s.settle()
	s.wantClean("n1")
}

func TestChangedInputsMakeANewCacheAndARebootCostsOnlyALook(t *testing.T) {
	s := newSite(t, 1)
	s.runOnce("team/first", keeping("a", counted(1)))
	s.runOnce("team/second", keeping("b", counted(1)))
	both := s.caches("n1")
	require.Len(t, both, 2)

	s.RebootNode("n1")
	s.arrive("team/third", keeping("a", counted(1)))
	assert.Equal(t, []string{"start n1 ShowCaches"}, s.took("start"))
	assert.Equal(t, both, s.caches("n1"))
}

func TestADirectoryThatAnEditReplacesGoesOnceNoPodMountsIt(t *testing.T) {
	s := newSite(t, 1)
	c := s.ready("team/run", keeping("a", counted(1)))
	s.addPod(fake.Pod{Namespace: "team", Name: "job", Placement: c.Status.Placement})
	c.edit(func(spec *lifecycle.Spec) { *spec = keeping("b", *spec) })
	s.wait(time.Minute)
	assert.Len(t, s.caches("n1"), 2)

	s.FinishPod("team", "job")
	s.settle()
	assert.Len(t, s.caches("n1"), 1)
	s.wantPhase(c, lifecycle.PhaseReady)
}

func TestThePoolDeletesKeptCachesWithNoClusterAlive(t *testing.T) {
	for name, cause := range map[string]func(*site){
		"on expiry": func(s *site) { s.wait(time.Hour) },
		"under disk pressure": func(s *site) {
			s.EditNode("n1", func(n *corev1.Node) {
				n.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeDiskPressure, Effect: corev1.TaintEffectNoSchedule}}
			})
		},
		"when asked to": func(s *site) { require.NoError(s.t, s.engine.ExpireCaches(s.t.Context(), "n1")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			s.runOnce("team/run", keeping("a", counted(1)))
			s.wait(time.Minute)
			require.Len(t, s.caches("n1"), 1)
			cause(s)
			s.settle()
			assert.Empty(t, s.caches("n1"))
			assert.Zero(t, s.Node("n1").Record)
		})
	}
}

func TestAKeptCacheExpiresOnANodeThatAnAdministratorHasQuarantined(t *testing.T) {
	s := newSite(t, 1)
	s.runOnce("team/run", keeping("a", counted(1)))
	require.NoError(t, s.engine.Quarantine(t.Context(), "n1", "fan noise"))
	s.wait(time.Minute)
	require.Len(t, s.caches("n1"), 1)

	s.wait(time.Hour)
	assert.Empty(t, s.caches("n1"))
	s.wantProblem(s.pool.Problems, "n1", "ByAdministrator", "fan noise")
	require.NoError(t, s.engine.Unquarantine(t.Context(), "n1"))
	s.settle()
	s.wantClean("n1")
}

func sized(model, size string) lifecycle.Spec {
	spec := keeping(model, counted(1))
	spec.Warmups[0].Size = ptr(resource.MustParse(size))
	return spec
}

func TestTheLeastRecentlyUsedCacheMakesRoom(t *testing.T) {
	s := newSite(t, 1)
	s.SetDisk("n1", resource.MustParse("2Gi"))
	s.runOnce("team/a", sized("a", "1Gi"))
	a := s.caches("n1")[0]
	s.runOnce("team/b", sized("b", "1Gi"))
	s.runOnce("team/a-again", sized("a", "1Gi"))
	s.runOnce("team/c", sized("c", "1Gi"))
	assert.Len(t, s.caches("n1"), 2)
	assert.Contains(t, s.caches("n1"), a)

	huge := s.arrive("team/huge", sized("d", "3Gi"))
	s.wantProblem(huge.Status.Problems, "n1", warmup.ReasonNotEnoughDisk)
	assert.NotContains(t, s.took("start"), "start n1 Warmup/model")
}

func TestNoKeptCacheGoesForOneThatWouldStillNotFit(t *testing.T) {
	s := newSite(t, 1)
	s.SetDisk("n1", resource.MustParse("2Gi"))
	s.runOnce("team/a", sized("a", "1Gi"))
	s.runOnce("team/b", sized("b", "1Gi"))
	kept := s.caches("n1")

	typo := s.create("team/typo", sized("c", "140Ti"))
	s.wait(5 * time.Minute)
	s.wantProblem(typo.Status.Problems, "n1", warmup.ReasonNotEnoughDisk)
	typo.delete()
	s.settle()
	assert.Equal(t, kept, s.caches("n1"))
}

func TestParallelismBoundsTheWarmupsThatRunAtOnce(t *testing.T) {
	s := newSite(t, 5)
	spec := keeping("a", counted(5))
	spec.Warmups[0].Parallelism = 2
	c := s.create("team/run", spec)
	most := 0
	for range 30 {
		s.pass(c)
		s.pass(c)
		running := 0
		for _, n := range s.Nodes() {
			if slices.ContainsFunc(n.Tasks, func(t paddock.Task) bool { return t.Key.Step == "Warmup/model" && t.State == paddock.TaskRunning }) {
				running++
			}
		}
		most = max(most, running)
		s.Step()
	}
	assert.Equal(t, 2, most)
	s.wantPhase(c, lifecycle.PhaseReady)
}

func TestAStandbyNodeOpensInOneWriteWithNoPodRun(t *testing.T) {
	for name, activate := range map[string]func(*site, *cluster) *cluster{
		"turned active": func(_ *site, spare *cluster) *cluster {
			spare.edit(func(spec *lifecycle.Spec) { spec.DesiredState = lifecycle.Active })
			return spare
		},
		"taken by its tenant": func(s *site, _ *cluster) *cluster { return s.create("team/run", warmed(counted(2))) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 2)
			spare := s.arrive("team/spare", onStandby(warmed(counted(2))))
			s.wantPhase(spare, lifecycle.PhaseStandby)
			assert.False(t, spare.is(lifecycle.ConditionAvailable))
			s.log = nil

			c := activate(s, spare)
			s.settle()
			s.wantReadyOn(c, "n1", "n2")
			assert.Equal(t, []string{"claim n1 (open)", "claim n2 (open)"}, s.took("claim", "start", "record", "open", "close"))
		})
	}
}

func TestARunningClusterGetsASpareAtOnceAndTheStandbyRefills(t *testing.T) {
	s := newSite(t, 3)
	spare := s.arrive("team/spare", onStandby(warmed(counted(1))))
	run := s.ready("team/run", warmed(counted(1)))
	s.wantReadyOn(run, "n1")
	assert.Equal(t, []string{"n2"}, spare.Status.AssignedNodes)

	s.DeleteNode("n1")
	s.settle()
	assert.Equal(t, "claim n2 (open)", s.took("claim", "start")[0])
	s.wantPhase(spare, lifecycle.PhaseStandby)
	assert.Equal(t, []string{"n3"}, spare.Status.AssignedNodes)
}

func TestStandbyNodesCountAgainstNoQuotaAndComeOnlyFromThoseNobodyWants(t *testing.T) {
	s := queuedSite(t, 3, queue.Limits{Name: queue.Default, Max: ptr[int32](3)})
	holder := s.arrive("holder", counted(2))
	waiter := s.arrive("waiter", counted(2))
	s.SetQueue(defaultQueue)
	spare := s.arrive("team/spare", onStandby(counted(3)))
	assert.Empty(t, spare.Status.AssignedNodes)

	s.SetQueue(queue.Limits{Name: queue.Default, Max: ptr[int32](2)})
	holder.delete()
	s.settle()
	s.wantPhase(waiter, lifecycle.PhaseReady)
	assert.Len(t, spare.Status.AssignedNodes, 1)
}

func TestGoingOnStandbyWaitsForTheJobs(t *testing.T) {
	s := newSite(t, 1)
	c := s.ready("team/run", warmed(counted(1)))
	s.job(c, "job", "n1")
	c.edit(func(spec *lifecycle.Spec) { spec.DesiredState = lifecycle.Standby })
	s.wait(time.Hour)
	assert.Equal(t, allocator.Draining, s.state("n1"))
	assert.Equal(t, []string{"job"}, s.podNames())

	s.FinishPod("team", "job")
	s.settle()
	s.wantPhase(c, lifecycle.PhaseStandby)
}

func TestARecentPassStandsOnTheSameBoot(t *testing.T) {
	for name, row := range map[string]struct {
		between func(*site)
		runs    int
	}{
		"soon after":     {func(s *site) { s.wait(50 * time.Minute) }, 0},
		"after its time": {func(s *site) { s.wait(61 * time.Minute) }, 1},
		"after a reboot": {func(s *site) { s.RebootNode("n1") }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			s.checks = check.Fixed{{Name: "gpu", Spec: check.Spec{Pod: &check.Pod{Image: "diag:1"}, Required: true, ValidFor: duration(time.Hour)}}}
			s.runOnce("first", counted(1))
			row.between(s)
			s.wantPhase(s.arrive("second", counted(1)), lifecycle.PhaseReady)
			assert.Len(t, s.took("start n1 Check/gpu"), row.runs)
		})
	}
}
