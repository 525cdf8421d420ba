package lifecycle_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
)

func TestNewNamesEveryFaultOfItsSetup(t *testing.T) {
	_, err := lifecycle.New(lifecycle.Backends{Checkers: map[string]check.Checker{"pod": nil}}, lifecycle.Options{
		ForeignPods: "Kill", ReactionBudget: intstr.FromString("some"), ReleaseOrphans: true, StuckTimeout: -1, Concurrency: -1,
	})
	for _, name := range []string{"Store", "Checkers[pod]", "Manager", "ForeignPods", "ReactionBudget", "OwnerExists", "StuckTimeout", "Concurrency"} {
		assert.ErrorContains(t, err, name)
	}
}

func TestAnOwnerThatCannotBeWrittenOnANodeIsAnError(t *testing.T) {
	s := newSite(t, 1)
	for _, owner := range []paddock.Owner{{Name: "a"}, {UID: "u"}, {Name: "a b", UID: "u"}, {Name: "a", UID: "../u"}} {
		c := lifecycle.Cluster{Owner: owner, Spec: counted(1)}
		_, err := s.engine.Reconcile(t.Context(), c)
		require.Error(t, err)
		_, err = s.engine.Plan(t.Context(), c)
		require.Error(t, err)
	}
	assert.Zero(t, s.Writes())
}

func TestPlanShowsTheClaimsAndWritesNothing(t *testing.T) {
	s := newSite(t, 2)
	result, err := s.engine.Plan(t.Context(), s.create("a", counted(2)).Cluster)
	require.NoError(t, err)
	s.note(result.Actions)
	assert.Equal(t, []string{"ensure Workspace (paddock-a)", "claim n1 (open)", "claim n2 (open)"}, s.log)
	assert.Zero(t, s.Writes())

	s.clusters = nil
	s.ready("b", counted(2))
}

func TestAPassThatCannotObserveSaysWhyAndWritesNothing(t *testing.T) {
	for _, call := range []string{
		"Store.List", "Isolator.Observe", "Drainer.Pods", "Workspace.Observe", "Images.Observe", "Caches.Observe", "Volumes.List", "Guard.List",
	} {
		s := newSite(t, 2)
		s.backends.Guard = s.Guard()
		s.restart()
		c := s.ready("a", warmed(counted(1)))
		c.delete()
		cause, before := errors.New("down"), s.Writes()
		s.Inject(fake.Fault{Call: call, Err: cause})
		_, err := s.engine.Reconcile(t.Context(), c.Cluster)
		require.ErrorIs(t, err, cause, call)
		assert.Equal(t, before, s.Writes(), call)
	}
}

func TestWritesThatKeepFailingAreRetriedEverMoreSlowly(t *testing.T) {
	s := newSite(t, 1)
	s.Inject(fake.Fault{Call: "Workspace.Ensure"})
	c := s.create("a", counted(1))
	s.wait(10 * time.Minute)
	assert.Equal(t, 15*time.Second, c.last.RequeueAfter)
	s.wantProblem(c.Status.Problems, "Workspace: BackendError")
}

func TestEvictionsThatAreBlockedDoNotCrowdOutOthers(t *testing.T) {
	s := newSite(t, 1)
	s.opts.ForeignPods = "Evict"
	s.restart()
	for _, name := range numbered("p%d", 600) {
		s.addPod(fake.Pod{Namespace: "blocked", Name: name, Node: "n1"})
	}
	s.addPod(fake.Pod{Namespace: "free", Name: "last", Node: "n1"})
	s.SetDisruptionBudget("blocked", 0)
	s.create("a", counted(1))
	s.wait(time.Second)
	assert.NotContains(t, s.podNames(), "last")
}

func TestOnlyChangesThatMatterWakeACluster(t *testing.T) {
	s := newSite(t, 3)
	a, b := s.ready("a", named("n1")), s.create("b", named("n1"))
	s.settle()
	woken := map[string]bool{}
	s.engine.Notify(func(o paddock.Owner) { woken[o.Name] = true }, func() { woken["pool"] = true })
	wakes := func(event func(), want ...string) {
		t.Helper()
		clear(woken)
		event()
		assert.Len(t, woken, len(want))
		for _, name := range want {
			assert.True(t, woken[name], name)
		}
		s.settle()
	}
	wakes(func() { s.addPod(fake.Pod{Namespace: "web", Name: "occupant", Node: "n2"}) }, "b", "pool")
	wakes(func() { s.job(a, "train", "n1") })
	wakes(func() { s.addPod(fake.Pod{Namespace: "web", Name: "intruder", Node: "n1"}) }, "a")
	wakes(func() { s.AddNode("n4", nil) }, "b", "pool")
	b.delete()
	a.delete()
	s.settle()
	wakes(func() { s.FinishPod("web", "occupant") })
	wakes(func() { s.EditNode("n1", func(n *corev1.Node) { n.Spec.Taints = nil }) }, "a")
	wakes(func() { s.FinishPod("paddock-a", "train") }, "a")
}

// polled is a backend that cannot report its changes.
type polled struct{ prepull.ImageWarmer }

func (polled) PollInterval() time.Duration { return 3 * time.Second }

func TestABackendIsPolledOnlyWhileThereIsWork(t *testing.T) {
	s := newSite(t, 1)
	s.backends.Images = polled{s.Images()}
	s.restart()
	s.SetOutcome(fake.Outcome{Step: "PrePull", Result: fake.Stall})
	c := s.create("a", warmed(counted(1)))
	s.wait(time.Minute)
	assert.Equal(t, 3*time.Second, c.last.RequeueAfter)
	s.SetOutcome(fake.Outcome{})
	s.wait(time.Minute)
	assert.Zero(t, c.last.RequeueAfter)
}

func TestProgressIsSavedOnceASecondAndReadyAtOnce(t *testing.T) {
	s := newSite(t, 2)
	s.SetOutcome(fake.Outcome{Node: "n2", Step: "PrePull", Result: fake.Stall})
	c := s.create("a", warmed(counted(2))).Cluster
	var saved []lifecycle.Phase
	run := func() {
		for range 20 {
			s.Step()
			result, err := s.engine.Reconcile(context.Background(), c)
			require.NoError(t, err)
			if result.SaveStatus {
				c.Status, saved = result.Status, append(saved, result.Status.Phase)
			}
		}
	}
	run()
	assert.Zero(t, c.Status.ReadyNodes)
	s.Advance(time.Second)
	run()
	assert.EqualValues(t, 1, c.Status.ReadyNodes)
	s.SetOutcome(fake.Outcome{})
	run()
	assert.Equal(t, lifecycle.PhaseReady, c.Status.Phase)
	assert.LessOrEqual(t, len(saved), 5, "%v", saved)

	saved = nil
	s.Advance(time.Hour)
	run()
	assert.Empty(t, saved)
}

func TestNodesListsThePoolInOrder(t *testing.T) {
	s := newSite(t, 2)
	s.ready("a", named("n2"))
	nodes, err := s.engine.Nodes(t.Context())
	require.NoError(t, err)
	require.Len(t, nodes, 2)
	assert.Equal(t, "a", nodes[1].Record.Owner.Name)
}
