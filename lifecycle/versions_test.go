package lifecycle_test

import (
	"context"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/warmup"
)

// shown returns the version of a cache that a new pod on the node would get, or "".
func (s *site) shown(node, cache string) string {
	n := s.Node(node)
	for link, version := range n.Links {
		if path.Base(link) == path.Base(warmup.CurrentLink("", cache)) && n.Caches[version] {
			return version
		}
	}
	return ""
}

// tasks returns the steps of a node's tasks, sorted.
func (s *site) tasks(node string) (steps []string) {
	for _, t := range s.Node(node).Tasks {
		steps = append(steps, t.Key.Step)
	}
	slices.Sort(steps)
	return steps
}

// reading has a kept warm-up that reads the ConfigMap "list" and the Secret "hub".
func reading(spec lifecycle.Spec) lifecycle.Spec {
	spec = keeping("a", spec)
	token := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: "hub"}, Key: "token"}
	spec.Warmups[0].Files = []warmup.Files{{ConfigMap: "list", MountPath: "/in"}}
	spec.Warmups[0].Env = []corev1.EnvVar{{Name: "TOKEN", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: token}}}
	return spec
}

func TestAChangeToWhatAWarmupReadsReachesOldNodesNewNodesAndLaterClusters(t *testing.T) {
	for _, input := range []string{"list", "hub"} {
		t.Run(input, func(t *testing.T) {
			s := newSite(t, 2)
			c := s.ready("team/run", reading(counted(1)))
			s.SetInput("team", input, "two")
			c.scale(2)
			s.settle()
			s.wantReadyOn(c, "n1", "n2")
			assert.ElementsMatch(t, []string{"start n1 Warmup/model", "start n2 Warmup/model"}, s.took("start n1 Warmup", "start n2 Warmup"))

			c.delete()
			s.settle()
			s.SetInput("team", input, "three")
			s.arrive("team/later", reading(named("n1")))
			assert.Len(t, s.took("start n1 Warmup"), 1)
		})
	}
}

func TestACredentialMayChangeOrGoWithNoNewVersion(t *testing.T) {
	s := newSite(t, 1)
	spec := reading(counted(1))
	spec.Warmups[0].IgnoreChanges = []string{"hub"}
	c := s.ready("team/run", spec)
	s.SetInput("team", "hub", "rotated")
	s.wantNoWritesFor(time.Minute)
	s.DeleteInput("team", "hub")
	s.wantNoWritesFor(time.Minute)
	assert.Empty(t, c.Status.Problems)

	c.edit(func(spec *lifecycle.Spec) { spec.Warmups[0].IgnoreChanges = []string{"hubb"} })
	s.settle()
	s.wantProblem(c.Status.Problems, "ignoreChanges[0]", "hubb")

	c.edit(func(spec *lifecycle.Spec) {
		spec.Warmups[0].IgnoreChanges = []string{"both"}
		spec.Warmups[0].Files = []warmup.Files{{ConfigMap: "both", MountPath: "/list"}, {Secret: "both", MountPath: "/token"}}
	})
	s.settle()
	s.wantProblem(c.Status.Problems, "ignoreChanges[0]", "both a ConfigMap and a Secret")
}

// unreadable is a backend without the right to read Secrets.
type unreadable struct{ warmup.Volumes }

func (unreadable) Contents(context.Context, types.UID, string, []warmup.Source) (map[warmup.Source]string, error) {
	return nil, &paddock.RefusedError{Reason: "Forbidden", Message: "no right"}
}

func TestWithoutAnInputNodesKeepTheirVersionAndNoOtherIsFilled(t *testing.T) {
	for reason, lose := range map[string]func(*site){
		"InputMissing":    func(s *site) { s.DeleteInput("team", "list") },
		"InputUnreadable": func(s *site) { s.backends.Volumes = unreadable{s.Volumes()}; s.restart() },
	} {
		t.Run(reason, func(t *testing.T) {
			s := newSite(t, 2)
			c := s.ready("team/run", reading(counted(1)))
			lose(s)
			s.wait(time.Minute)
			s.wantReadyOn(c, "n1")
			s.wantProblem(c.Status.Problems, "Warmup/model", reason)
			c.scale(2)
			s.wait(time.Minute)
			assert.Empty(t, s.took("start"))
			assert.Equal(t, allocator.Preparing, s.state("n2"))

			s.SetInput("team", "list", "")
			s.backends.Volumes = s.Volumes()
			s.restart()
			s.settle()
			s.wantReadyOn(c, "n1", "n2")
			assert.Empty(t, s.took("start n1"))
		})
	}
}

func TestNodesSwitchOnlyOnceAllHaveTheNewVersion(t *testing.T) {
	s := newSite(t, 3)
	c := s.ready("team/run", keeping("a", counted(2)))
	old, placement := s.shown("n1", "model"), c.Status.Placement
	s.SetOutcome(fake.Outcome{Node: "n2", Step: "Warmup/model", Result: fake.Stall})
	c.edit(func(spec *lifecycle.Spec) { *spec = keeping("b", counted(3)) })
	s.wait(time.Minute)
	assert.Equal(t, old, s.shown("n1", "model"))
	assert.Equal(t, allocator.Preparing, s.state("n3"), "a new node would have another version than the others")
	assert.EqualValues(t, 2, c.Status.ReadyNodes)

	s.SetOutcome(fake.Outcome{})
	s.settle()
	s.wantReadyOn(c, "n1", "n2", "n3")
	assert.NotContains(t, s.caches("n1"), old)
	assert.Equal(t, placement, c.Status.Placement)
}

func TestANodeThatCannotFollowASwitchIsClosedUntilItHas(t *testing.T) {
	s := newSite(t, 2)
	c := s.ready("team/run", keeping("a", counted(2)))
	old := s.shown("n1", "model")
	s.cordon("n2", true)
	c.edit(func(spec *lifecycle.Spec) { *spec = keeping("b", *spec) })
	s.settle()
	assert.NotEqual(t, old, s.shown("n1", "model"))
	assert.Equal(t, allocator.Preparing, s.state("n2"))

	s.cordon("n2", false)
	s.settle()
	s.wantReadyOn(c, "n1", "n2")
}

func TestAnOldVersionWaitsOnlyForThePodsThatAreOlderThanTheSwitch(t *testing.T) {
	s := newSite(t, 1)
	c := s.ready("team/run", keeping("a", counted(1)))
	s.addPod(fake.Pod{Namespace: "team", Name: "older", Placement: c.Status.Placement})
	c.edit(func(spec *lifecycle.Spec) { *spec = keeping("b", *spec) })
	s.wait(time.Minute)
	s.restart()
	s.addPod(fake.Pod{Namespace: "team", Name: "newer", Placement: c.Status.Placement})
	s.wait(time.Minute)
	require.Len(t, s.caches("n1"), 2)

	s.FinishPod("team", "older")
	s.settle()
	assert.Equal(t, []string{s.shown("n1", "model")}, s.caches("n1"))
}

func TestEachAttemptStartsInAnEmptyDirectory(t *testing.T) {
	s := newSite(t, 1)
	s.SetOutcome(fake.Outcome{Step: "Warmup/model", Result: fake.Fail})
	c := s.create("team/run", keeping("a", counted(1)))
	s.until(func() bool { return c.Status.Phase == lifecycle.PhaseFailed })
	for range 40 {
		s.wait(time.Second)
		s.wantPhase(c, lifecycle.PhaseFailed)
		require.LessOrEqual(t, len(s.caches("n1")), 1)
	}
	s.SetOutcome(fake.Outcome{})
	s.wait(time.Minute)
	s.wantReadyOn(c, "n1")
	assert.Equal(t, []string{s.shown("n1", "model")}, s.caches("n1"))
}

func TestAKeptCacheWhoseFilesAreGoneIsFilledAgain(t *testing.T) {
	s := newSite(t, 1)
	s.runOnce("team/first", keeping("a", counted(1)))
	s.EmptyCaches("n1")
	c := s.ready("team/second", keeping("a", counted(1)))
	assert.Equal(t, []string{s.shown("n1", "model")}, s.caches("n1"))
	assert.Empty(t, c.Status.Problems)
}

func TestAWarmupThatIsAddedShowsNothingThatAnEarlierClusterLeft(t *testing.T) {
	s := newSite(t, 1)
	s.runOnce("team/first", keeping("a", counted(1)))
	left := s.shown("n1", "model")
	c := s.ready("team/second", counted(1))
	c.edit(func(spec *lifecycle.Spec) { *spec = keeping("b", *spec) })
	s.until(func() bool { return len(c.Status.Placement.Caches) > 0 })
	assert.NotEqual(t, left, s.shown("n1", "model"))
}

func TestACordonedNodeWithALeftoverDoesNotWithholdANewCache(t *testing.T) {
	s := newSite(t, 2)
	s.runOnce("team/first", keeping("a", counted(2)))
	c := s.ready("team/second", counted(2))
	s.cordon("n2", true)
	c.edit(func(spec *lifecycle.Spec) { *spec = keeping("b", *spec) })
	s.settle()
	assert.Len(t, c.Status.Placement.Caches, 1)
	assert.Equal(t, allocator.Preparing, s.state("n2"))
}

func TestANodeThatLostItsRecordIsSweptBeforeAnotherTenantGetsIt(t *testing.T) {
	for name, lose := range map[string]func(*site, *cluster){
		"it registers again after its cluster has ended": func(s *site, c *cluster) {
			s.DeleteNode("n1")
			c.delete()
			s.settle()
			s.AddNode("n1", nil)
		},
		"it registers again with a kept cache": func(s *site, c *cluster) {
			c.delete()
			s.settle()
			s.AddNode("n1", nil)
		},
		"its record is removed by hand": func(s *site, c *cluster) {
			c.delete()
			s.settle()
			s.EditNode("n1", func(n *corev1.Node) { delete(n.Annotations, paddock.ClaimAnnotation) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			lose(s, s.ready("team/run", keeping("a", counted(1))))
			require.NotEmpty(t, s.caches("n1"))
			s.restart()
			next := s.create("other/run", counted(1))
			s.pass(next)
			s.pass(next)
			s.until(func() bool { return s.state("n1") == allocator.Open })
			assert.Empty(t, s.caches("n1"))

			next.delete()
			s.settle()
			s.log = nil
			s.arrive("other/again", counted(1))
			assert.Empty(t, s.took("start"), "a cluster with no cache runs no pod on a clean node")
		})
	}
}

func TestAJobKeepsItsCacheWhenItsNodeRegistersAgain(t *testing.T) {
	s := newSite(t, 1)
	c := s.ready("team/run", keeping("a", counted(1)))
	s.addPod(fake.Pod{Namespace: "team", Name: "job", Placement: c.Status.Placement})
	old := s.shown("n1", "model")
	s.AddNode("n1", nil)
	s.wait(time.Minute)
	s.wantReadyOn(c, "n1")
	assert.Contains(t, s.caches("n1"), old)

	s.FinishPod("team", "job")
	s.settle()
	assert.NotContains(t, s.caches("n1"), old)
}

func TestAPullStaysForAsLongAsItsNodeIsHeld(t *testing.T) {
	s := newSite(t, 1)
	spare := s.arrive("team/spare", onStandby(warmed(counted(1))))
	s.wait(time.Hour)
	assert.Equal(t, []string{"PrePull"}, s.tasks("n1"), "on standby")

	c := s.ready("team/run", warmed(counted(1)))
	s.wait(time.Hour)
	assert.Equal(t, []string{"PrePull"}, s.tasks("n1"), "after it was taken over")

	c.edit(func(spec *lifecycle.Spec) { spec.PrePull.Images = []string{"app:2"} })
	s.wait(time.Hour)
	require.Equal(t, []string{"PrePull"}, s.tasks("n1"), "after an edit")
	assert.Contains(t, s.Node("n1").Tasks[0].Digests, "app:2")

	spare.delete()
	c.delete()
	s.settle()
	s.wantClean("n1")
}
