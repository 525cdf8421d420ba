package lifecycle_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

var nodeWork = []string{"claim", "fence", "open", "close", "record", "start"}

func TestAnAddedNodeAloneIsPreparedAndCostsTwoWrites(t *testing.T) {
	bothStores(t, 3, func(t *testing.T, s *site) {
		c := s.ready("a", warmed(counted(2)))
		c.scale(3)
		s.until(func() bool { return s.state("n3") == allocator.Preparing })
		s.wantPhase(c, lifecycle.PhaseScaling)
		s.settle()
		assert.Equal(t, []string{"claim n3", "start n3 PrePull", "start n3 CacheDirs", "start n3 Warmup/models", "start n3 ShowCaches", "open n3"}, s.took(nodeWork...))
		s.wantReadyOn(c, "n1", "n2", "n3")
		assert.Equal(t, []string{"PrePull"}, s.tasks("n3"))
		require.Len(t, c.Status.Placement.Caches, 1)
		assert.Equal(t, "/cache", c.Status.Placement.Caches[0].MountPath)
		s.wantNoWritesFor(time.Hour)
	})
}

func TestAnEditRunsOnlyTheStepsThatItChanged(t *testing.T) {
	second := warmup.Spec{Name: "data", Image: "tools:1", MountPath: "/data"}
	newVersion := []string{"CacheDirs", "Warmup/models", "ShowCaches", "Purge"}
	for name, tc := range map[string]struct {
		edit func(*lifecycle.Spec)
		want []string
	}{
		"image":          {func(s *lifecycle.Spec) { s.PrePull.Images = []string{"app:2"} }, []string{"PrePull"}},
		"repeated image": {func(s *lifecycle.Spec) { s.PrePull.Images = []string{"app:1", "app:1"} }, nil},
		"refresh":        {func(s *lifecycle.Spec) { s.PrePull.Refresh = "now" }, []string{"PrePull"}},
		"pull policy":    {func(s *lifecycle.Spec) { s.PrePull.PullPolicy = corev1.PullAlways }, []string{"PrePull"}},
		"pull secret":    {func(s *lifecycle.Spec) { s.PrePull.PullSecrets = []string{"key"} }, []string{"PrePull"}},
		"timeouts": {func(s *lifecycle.Spec) {
			s.PrePull.Timeout, s.Warmups[0].Timeout = duration(time.Hour), duration(time.Hour)
		}, nil},
		"command":           {func(s *lifecycle.Spec) { s.Warmups[0].Command = []string{"other"} }, newVersion},
		"user":              {func(s *lifecycle.Spec) { s.Warmups[0].RunAsUser = ptr[int64](1000) }, newVersion},
		"warm-up's refresh": {func(s *lifecycle.Spec) { s.Warmups[0].Refresh = "now" }, newVersion},
		"keep":              {func(s *lifecycle.Spec) { s.Warmups[0].Keep = duration(time.Hour) }, nil},
		"added warm-up":     {func(s *lifecycle.Spec) { s.Warmups = append(s.Warmups, second) }, []string{"CacheDirs", "Warmup/data", "ShowCaches"}},
		"no warm-up":        {func(s *lifecycle.Spec) { s.Warmups = nil }, []string{"Purge"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			c := s.ready("a", warmed(counted(1)))
			c.edit(tc.edit)
			s.pass(c)
			nothingToPrepare := len(tc.want) == 0 || tc.want[0] == "Purge"
			assert.Equal(t, nothingToPrepare, c.is(lifecycle.ConditionReady), "Ready speaks of the new spec")
			assert.True(t, c.is(lifecycle.ConditionAvailable))
			s.settle()
			var want []string
			for _, step := range tc.want {
				want = append(want, "start n1 "+step)
			}
			assert.Equal(t, want, s.took("start", "close"))
			s.wantReadyOn(c, "n1")
			assert.Len(t, c.Status.Placement.Caches, len(c.Spec.Warmups))

			c.delete()
			s.wait(2 * time.Hour)
			s.wantClean("n1")
		})
	}
}

func TestAWarmupAddedToARunningClusterIsWiped(t *testing.T) {
	s := newSite(t, 1)
	c := s.ready("a", counted(1))
	c.edit(func(spec *lifecycle.Spec) { *spec = warmed(*spec) })
	s.settle()
	require.Len(t, s.Node("n1").Caches, 1)
	c.delete()
	s.settle()
	s.wantClean("n1")
}

func TestGoingBackToTheVersionThatIsShownStopsTheOtherAndFillsNothing(t *testing.T) {
	s := newSite(t, 1)
	c := s.ready("a", warmed(counted(1)))
	shown := s.shown("n1", "models")
	c.edit(func(spec *lifecycle.Spec) { spec.Warmups[0].Command = []string{"other"} })
	s.until(func() bool { return slices.Contains(s.tasks("n1"), "Warmup/models") })
	c.edit(func(spec *lifecycle.Spec) { spec.Warmups[0].Command = []string{"fetch"} })
	s.log = nil
	for range 5 {
		s.pass(c)
	}
	assert.Empty(t, s.took("start"), "nothing starts until the warm-up has stopped")
	s.settle()
	assert.Equal(t, []string{"start n1 Purge", "start n1 ShowCaches"}, s.took("start"))
	assert.Equal(t, []string{shown}, s.caches("n1"))
	s.wantReadyOn(c, "n1")
}

func TestTamperedMarksAreRestored(t *testing.T) {
	for name, tamper := range map[string]func(*corev1.Node){
		"taint":       func(n *corev1.Node) { n.Spec.Taints = nil },
		"label":       func(n *corev1.Node) { delete(n.Labels, paddock.ClusterKey) },
		"label value": func(n *corev1.Node) { n.Labels[paddock.ClusterKey] = "b" },
		"autoscaler":  func(n *corev1.Node) { delete(n.Annotations, "karpenter.sh/do-not-disrupt") },
	} {
		t.Run(name, func(t *testing.T) {
			bothStores(t, 1, func(t *testing.T, s *site) {
				c := s.ready("a", warmed(counted(1)))
				before := s.Node("n1")
				s.EditNode("n1", tamper)
				s.pass(c)
				after := s.Node("n1")
				assert.Equal(t, before.Labels, after.Labels)
				assert.Equal(t, before.Spec.Taints, after.Spec.Taints)
				assert.Equal(t, "true", after.Annotations["karpenter.sh/do-not-disrupt"])
				s.settle()
				assert.Equal(t, []string{"fence n1"}, s.took(nodeWork...))
			})
		})
	}
}

func TestARemovedRecordIsRestoredAndTheNodeStillWiped(t *testing.T) {
	for _, deleted := range []bool{false, true} {
		s := newSite(t, 2)
		c := s.ready("a", warmed(counted(1)))
		s.EditNode("n1", func(n *corev1.Node) { delete(n.Annotations, paddock.ClaimAnnotation) })
		if !deleted {
			s.settle()
			s.wantReadyOn(c, "n1")
		}
		c.delete()
		s.settle()
		s.wantClean("n1", "n2")
	}
}

func TestAMissingImageIsReportedAndRetriedButReplacesNoNode(t *testing.T) {
	s := newSite(t, 4)
	s.SetOutcome(fake.Outcome{Image: "app:1", Result: fake.Stall, Reason: "ErrImagePull", Message: "manifest unknown"})
	spec := warmed(counted(2))
	spec.Nodes.ReplaceAfter = duration(time.Minute)
	c := s.create("a", spec)
	s.settle()
	s.wantPhase(c, lifecycle.PhaseFailed)
	assert.True(t, c.is(lifecycle.ConditionStalled))
	s.wantProblem(c.Status.Problems, "n2: PrePull: ErrImagePull: manifest unknown")

	s.log = nil
	s.wait(30*time.Minute + time.Second)
	s.wantProblem(c.Status.Problems, "n1: PrePull: Timeout", "30m", "manifest unknown")
	s.wait(time.Hour)
	assert.Empty(t, s.took("close", "claim", "quarantine"))

	s.SetOutcome(fake.Outcome{})
	s.settle()
	s.wantReadyOn(c, "n1", "n2")
	assert.Empty(t, c.Status.Problems)
	assert.False(t, c.is(lifecycle.ConditionStalled))
}

func TestAFailingStepBacksOffAndHoldsUpNoOtherNode(t *testing.T) {
	for name, result := range map[string]fake.Result{"fails": fake.Fail, "is rejected": fake.Abort, "is refused": fake.Refuse} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 2)
			s.SetOutcome(fake.Outcome{Node: "n1", Step: "Warmup/models", Result: result, Reason: "No", Message: "GET https://me:pw@repo.example/x"})
			c := s.create("a", warmed(counted(2)))
			s.wait(5 * time.Second)
			s.restart()
			s.wait(15 * time.Second)
			assert.Len(t, s.took("start n1 Warmup"), 4, "after 0, 2, 6 and 14 seconds")
			assert.Equal(t, allocator.Open, s.state("n2"))
			s.wantProblem(c.Status.Problems, "n1: Warmup/models: No: GET https://***@repo.example/x")
			assert.NotContains(t, s.Node("n1").Annotations[paddock.ClaimAnnotation], "me:pw")
			if result == fake.Fail {
				assert.NotContains(t, s.Node("n1").Annotations[paddock.ClaimAnnotation], "repo.example", "a tenant's output stays off the Node")
				assert.Equal(t, []string{"CacheDirs", "PrePull", "Warmup/models"}, s.tasks("n1"), "the last failure stays for its logs, beside the next attempt's directory")
			}
			s.SetOutcome(fake.Outcome{})
			s.wait(time.Minute)
			s.wantReadyOn(c, "n1", "n2")
		})
	}
}

func TestOnlySoManyNodesPullAtOnce(t *testing.T) {
	s := newSite(t, 5)
	spec := counted(5)
	spec.PrePull.Images, spec.PrePull.Parallelism = []string{"app:1"}, 2
	s.SetOutcome(fake.Outcome{Node: "n1", Result: fake.Stall, Reason: "ImagePullBackOff"})
	s.SetOutcome(fake.Outcome{Node: "n2", Result: fake.Stall, Reason: "ImagePullBackOff"})
	c := s.create("a", spec)
	for range 6 {
		s.pass(c)
	}
	assert.Equal(t, []string{"start n1 PrePull", "start n2 PrePull"}, s.took("start"))
	s.settle()
	assert.EqualValues(t, 3, c.Status.ReadyNodes, "pulls that are held up take no slot")
}

func TestNodesThatDisagreeOnADigestAreReportedUntilARefresh(t *testing.T) {
	s := newSite(t, 2)
	c := s.ready("a", warmed(counted(2)))
	record := s.Node("n2").Record
	pull := record.Steps["PrePull"]
	require.Len(t, pull.Digests, 1)
	pull.Digests = []string{"sha256:other"}
	record.Steps["PrePull"] = pull
	stored, err := allocator.Encode(record)
	require.NoError(t, err)
	s.EditNode("n2", func(n *corev1.Node) { n.Annotations[paddock.ClaimAnnotation] = stored })
	s.settle()
	s.wantProblem(c.Status.Problems, "n2", "DigestMismatch", "app:1 is sha256:other")

	c.edit(func(spec *lifecycle.Spec) { spec.PrePull.Refresh = "1" })
	s.settle()
	assert.Empty(t, c.Status.Problems)
}

func TestANodeUnderMaintenanceIsPreparedAgainBeforeItCounts(t *testing.T) {
	bothStores(t, 2, func(t *testing.T, s *site) {
		c := s.ready("a", warmed(counted(2)))
		s.cordon("n1", true)
		s.settle()
		assert.EqualValues(t, 1, c.Status.ReadyNodes)
		s.wantProblem(c.Status.Problems, "n1", "NodeCordoned")

		s.RebootNode("n1")
		s.settle()
		assert.Equal(t, paddock.ClosedPreparing, s.Node("n1").Fence.Closed)
		assert.Empty(t, s.took("start"), "nothing runs on a cordoned node")

		s.cordon("n1", false)
		s.settle()
		assert.Equal(t, []string{"start n1 PrePull", "start n1 ShowCaches", "open n1"}, s.took("start", "open"))
		s.wantReadyOn(c, "n1", "n2")
	})
}

func TestARecreatedNodeGetsAllTheWork(t *testing.T) {
	bothStores(t, 1, func(t *testing.T, s *site) {
		c := s.ready("a", warmed(named("n1")))
		s.DeleteNode("n1")
		s.settle()
		assert.Zero(t, c.Status.ReadyNodes)
		s.AddNode("n1", nil)
		s.settle()
		want := []string{"start n1 Purge", "start n1 PrePull", "start n1 CacheDirs", "start n1 Warmup/models", "start n1 ShowCaches"}
		if s.Node("n1").Annotations[paddock.ClaimAnnotation] == "" {
			want = []string{"start n1 PrePull", "start n1 ShowCaches"} // An inventory still knows of the cache.
		}
		assert.Equal(t, want, s.took("start n1"))
		s.wantReadyOn(c, "n1")
	})
}

func TestReplaceAfter(t *testing.T) {
	for name, trouble := range map[string]func(*site){
		"cordoned":    func(s *site) { s.settle(); s.cordon("n1", true) },
		"down":        func(s *site) { s.settle(); s.SetNodeDown("n1", true) },
		"cannot pull": func(s *site) { s.SetOutcome(fake.Outcome{Node: "n1", Step: "PrePull", Result: fake.Stall}) },
		"foreign pods": func(s *site) {
			s.until(func() bool { return s.state("n1") == allocator.Preparing })
			s.addPod(fake.Pod{Namespace: "web", Name: "db", Node: "n1"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothStores(t, 2, func(t *testing.T, s *site) {
				spec := warmed(counted(2))
				spec.Nodes.ReplaceAfter = duration(15 * time.Minute)
				c := s.create("a", spec)
				trouble(s)
				s.wait(16 * time.Minute)
				s.wantProblem(c.Status.Problems, "NoReplacement")
				assert.Equal(t, []string{"n1", "n2"}, c.Status.AssignedNodes, "a node is kept until there is a better one")

				s.AddNode("n3", nil)
				s.wait(6 * time.Minute)
				s.wantReadyOn(c, "n2", "n3")
			})
		})
	}
	t.Run("a node that recovers in time, or unseen, is kept", func(t *testing.T) {
		s := newSite(t, 2)
		spec := counted(1)
		spec.Nodes.ReplaceAfter = duration(15 * time.Minute)
		c := s.ready("a", spec)
		s.cordon("n1", true)
		s.wait(14 * time.Minute)
		s.cordon("n1", false)
		s.Advance(time.Hour)
		s.settle()
		s.wantReadyOn(c, "n1")
	})
}

func TestForeignPodPolicies(t *testing.T) {
	for policy, want := range map[isolation.ForeignPodPolicy]struct {
		ready int32
		stays bool
	}{isolation.Wait: {0, true}, isolation.Evict: {1, false}, isolation.Ignore: {1, true}} {
		t.Run(string(policy), func(t *testing.T) {
			s := newSite(t, 1)
			s.opts.ForeignPods = policy
			s.restart()
			s.AddNamespace("logs", true)
			s.addPod(fake.Pod{Namespace: "logs", Name: "exempt", Node: "n1"})
			s.addPod(fake.Pod{Namespace: "web", Name: "daemon", Node: "n1", DaemonSet: true})
			s.addPod(fake.Pod{Namespace: "web", Name: "static", Node: "n1", Static: true})
			c := s.create("a", counted(1))
			for _, name := range []string{"early", "late"} {
				s.addPod(fake.Pod{Namespace: "web", Name: name, Node: "n1"})
				s.wait(time.Hour)
				assert.Equal(t, want.ready, c.Status.ReadyNodes)
				if want.ready == 0 {
					s.wantProblem(c.Status.Problems, map[string]string{"early": "1 occupied", "late": "n1: Clear: ForeignPods"}[name], "web/"+name)
				}
				assert.Equal(t, want.stays, s.FinishPod("web", name))
				s.settle()
				s.wantReadyOn(c, "n1")
			}
			assert.Equal(t, []string{"exempt", "daemon", "static"}, s.podNames())
		})
	}
}

func TestWithAGuardANodeOpensOnlyBehindIt(t *testing.T) {
	s := newSite(t, 1)
	s.backends.Guard = s.Guard()
	s.restart()
	mend := s.Inject(fake.Fault{Call: "Guard.Set", Err: errors.New("no admission API")})
	c := s.create("a", counted(1))
	s.settle()
	assert.Equal(t, allocator.Idle, s.state("n1"))
	s.wantProblem(c.Status.Problems, "Guard", "no admission API")

	mend()
	s.settle()
	s.wantReadyOn(c, "n1")
	intruder := fake.Pod{Namespace: "web", Name: "intruder", Node: "n1"}
	_, err := s.AddPod(intruder)
	require.Error(t, err)

	c.delete()
	s.settle()
	s.addPod(intruder)
}

func TestATaskThatIsSlowToStartIsNamedButCostsNoNode(t *testing.T) {
	s := newSite(t, 3)
	c := s.ready("a", warmed(counted(1)))
	s.backends.Images = slowToStart{s.Images()}
	s.restart()
	s.SetOutcome(fake.Outcome{Node: "n2", Step: "PrePull", Result: fake.Stall, Message: "waits for its image"})
	c.edit(func(spec *lifecycle.Spec) {
		spec.Nodes.Count, spec.Nodes.ReplaceAfter = ptr[int32](2), duration(time.Minute)
	})
	s.wait(20 * time.Second)
	assert.Empty(t, c.Status.Problems)
	s.wait(5 * time.Minute)
	s.wantProblem(c.Status.Problems, "n2: PrePull: NotStarted: ", ": waits for its image")
	s.wantPhase(c, lifecycle.PhaseScaling)
	assert.Equal(t, []string{"n1", "n2"}, c.Status.AssignedNodes)
	s.wait(25 * time.Minute)
	assert.Contains(t, s.Node("n2").Record.Steps["PrePull"].Message, "did not finish within 30m0s: waits for its image")
}

// slowToStart gives a held-up task only a message, as for a pod that has not started.
type slowToStart struct{ prepull.ImageWarmer }

func (s slowToStart) Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error) {
	tasks, err := s.ImageWarmer.Observe(ctx, owner)
	for i := range tasks {
		tasks[i].Reason = ""
	}
	return tasks, err
}
