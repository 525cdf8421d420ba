package lifecycle_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
)

func TestAskingForATakenNodeAndLeavingDoesNotDisturbItsOwner(t *testing.T) {
	bothStores(t, 2, func(t *testing.T, s *site) {
		a := s.ready("a", named("n1"))
		before := s.Node("n1")
		b := s.create("b", named("n1", "n2"))
		s.settle()
		s.wantPhase(b, lifecycle.PhasePending)
		s.wantProblem(b.Status.Problems, "n1", "NodeTaken", `cluster "a"`)
		s.wantClean("n2")

		b.delete()
		s.settle()
		assert.True(t, b.gone)
		assert.Equal(t, before, s.Node("n1"))
		s.wantReadyOn(a, "n1")
	})
}

func TestAClusterGoesAheadOnceItsNamedNodesAreFree(t *testing.T) {
	s := newSite(t, 5)
	a := s.ready("a", named("n1"))
	s.EditNode("n2", func(n *corev1.Node) { delete(n.Labels, paddock.PoolLabel) })
	s.cordon("n3", true)
	s.EditNode("n4", func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: paddock.ClosedTaint, Value: "draining", Effect: corev1.TaintEffectNoSchedule}}
	})
	s.EditNode("n5", func(n *corev1.Node) { n.Annotations = map[string]string{paddock.ClaimAnnotation: `{"version":99}`} })
	b := s.create("b", named("n1", "", "n2", "n3", "n4", "n5", "n6", "n1"))
	s.settle()
	for node, reason := range map[string]string{
		"n1": "NodeTaken", "n2": "NotInPool", "n3": "NodeCordoned", "n4": "NodeMarked", "n5": "UnreadableRecord", "n6": "NodeNotFound",
	} {
		s.wantProblem(b.Status.Problems, node+": Claim: "+reason)
	}
	s.wantProblem(s.pool.Problems, "n5", "version 99")
	s.wantProblem(s.pool.Problems, "n4", "NodeMarked")

	a.delete()
	s.label("n2", paddock.PoolLabel, "")
	s.cordon("n3", false)
	s.EditNode("n4", func(n *corev1.Node) { n.Spec.Taints = nil })
	s.EditNode("n5", func(n *corev1.Node) { n.Annotations = nil })
	s.AddNode("n6", nil)
	s.settle()
	s.wantReadyOn(b, "n1", "n2", "n3", "n4", "n5", "n6")
}

func TestNothingStaysClaimedAfterAHalfFailedGrantIsEditedAndDeleted(t *testing.T) {
	bothStores(t, 4, func(t *testing.T, s *site) {
		mend := s.Inject(fake.Fault{Call: "Store.Update", Node: "n2", Err: errors.New("etcd is unwell")})
		c := s.create("a", warmed(named("n1", "n2", "n3")))
		s.settle()
		require.NotEqual(t, allocator.Idle, s.state("n1"))
		s.wantProblem(c.Status.Problems, "n2", "etcd is unwell")
		assert.Empty(t, c.Status.AssignedNodes, "half a grant is not assigned")

		c.edit(func(spec *lifecycle.Spec) { spec.Nodes.Names = []string{"n4"} })
		c.delete()
		mend()
		s.settle()
		assert.True(t, c.gone)
		s.wantClean("n1", "n2", "n3", "n4")
	})
}

func TestHalfAGrantIsGivenBackEvenAfterACrash(t *testing.T) {
	bothStores(t, 3, func(_ *testing.T, s *site) {
		s.backends.Queue = s.Queue()
		s.restart()
		mend := s.Inject(fake.Fault{Call: "Store.Update", Node: "n2"})
		c := s.create("a", counted(3))
		s.until(func() bool { return s.state("n3") == allocator.Open })
		s.cordon("n2", true)
		mend()
		s.restart()
		c.Status = lifecycle.Status{}

		s.wait(time.Minute)
		s.wantPhase(c, lifecycle.PhasePending)
		s.wantProblem(c.Status.Problems, "short by 1")
		s.wantClean("n1", "n3")
		s.wantNoWritesFor(time.Minute)
	})
}

func TestLosingANodeDoesNotGiveTheOthersBack(t *testing.T) {
	for _, lost := range []string{"n1", "n3"} {
		s := newSite(t, 3)
		spec := counted(3)
		spec.Nodes.MinReady = ptr[int32](2)
		c := s.ready("a", spec)
		s.DeleteNode(lost)
		s.restart()
		s.wait(time.Minute)
		s.wantPhase(c, lifecycle.PhaseScaling)
		assert.Len(t, c.Status.AssignedNodes, 2)
		assert.True(t, c.is(lifecycle.ConditionAvailable))
		assert.False(t, c.is(lifecycle.ConditionReady))
	}
}

func TestAScaleOutThatCannotBeMetTakesNoNode(t *testing.T) {
	s := newSite(t, 3)
	c := s.ready("a", counted(2))
	c.scale(5)
	s.settle()
	s.wantProblem(c.Status.Problems, "NotEnoughNodes", "short by 2")
	assert.Equal(t, []string{"n1", "n2"}, c.Status.AssignedNodes)
	s.wantClean("n3")
}

func TestALostReplyCostsNoExtraNode(t *testing.T) {
	bothStores(t, 4, func(_ *testing.T, s *site) {
		s.Inject(fake.Fault{Call: "Store.Update", LostReply: true, Times: 2})
		c := s.create("a", counted(2))
		s.wait(time.Second)
		s.wantReadyOn(c, "n1", "n2")
		s.wantClean("n3", "n4")
	})
}

func TestClustersOfOneEngineNeverCompeteForANode(t *testing.T) {
	s := newSite(t, 60)
	s.opts.Concurrency = 4
	s.restart()
	var wg sync.WaitGroup
	for i := range 20 {
		c := s.create(fmt.Sprintf("c%d", i), counted(3))
		wg.Go(func() {
			for range 6 {
				result, err := s.engine.Reconcile(t.Context(), c.Cluster)
				assert.NoError(t, err)
				for _, a := range result.Actions {
					assert.NoError(t, a.Err)
				}
				c.Status = result.Status
			}
		})
	}
	wg.Wait()
	for _, c := range s.clusters {
		s.wantPhase(c, lifecycle.PhaseReady)
	}
}

func TestALargeClusterKeepsItsChoiceAcrossPassesAndThenRests(t *testing.T) {
	s := newSite(t, 1001)
	large, small := s.create("large", counted(1000)), s.create("small", counted(2))
	s.pass(large)
	assert.Less(t, len(s.pass(large).Actions), 1000, "a pass is bounded")
	s.settle()
	s.wantPhase(large, lifecycle.PhaseReady)
	s.wantPhase(small, lifecycle.PhasePending)
	assert.Len(t, s.took("claim", "open", "fence", "record", "close"), 1000, "one write for each node")
	s.wantNoWritesFor(30 * time.Second)
}

func TestEmptyNodesComeFirstAndThenThoseWithTheImages(t *testing.T) {
	s := newSite(t, 4)
	first := s.ready("first", warmed(named("n3", "n4")))
	first.delete()
	s.settle()
	s.addPod(fake.Pod{Namespace: "web", Name: "server", Node: "n3"})
	s.wantReadyOn(s.ready("second", warmed(counted(2))), "n1", "n4")
}

func TestTopology(t *testing.T) {
	zoned := func(t *testing.T, zones string) *site {
		s := newSite(t, len(zones)+1) // The last node is in no zone.
		for i, zone := range zones {
			s.label(fmt.Sprintf("n%d", i+1), "zone", string(zone))
		}
		return s
	}
	inOneZone := func(n int32) lifecycle.Spec {
		spec := counted(n)
		spec.Nodes.SameTopologyKey = "zone"
		return spec
	}
	t.Run("the smallest domain that fits is taken and kept", func(t *testing.T) {
		s := zoned(t, "aaaabbbc")
		c := s.ready("a", inOneZone(2))
		s.wantReadyOn(c, "n5", "n6")
		c.scale(3)
		s.settle()
		s.wantReadyOn(c, "n5", "n6", "n7")
		c.scale(4)
		s.settle()
		s.wantProblem(c.Status.Problems, "short by 1", "zone=b")
		assert.Len(t, c.Status.AssignedNodes, 3)
	})
	t.Run("a request that fits nowhere says by how much", func(t *testing.T) {
		s := zoned(t, "aabbb")
		c := s.create("a", inOneZone(5))
		s.settle()
		s.wantProblem(c.Status.Problems, "short by 2", "largest domain, zone=b")
	})
	t.Run("adding the key moves the minority", func(t *testing.T) {
		s := zoned(t, "abbb")
		c := s.ready("a", counted(3))
		c.edit(func(spec *lifecycle.Spec) { spec.Nodes.SameTopologyKey = "zone" })
		s.settle()
		s.wantReadyOn(c, "n2", "n3", "n4")
	})
}

func TestAnEditOfTheSelectorMovesTheClusterAndALostLabelDoesNot(t *testing.T) {
	bothStores(t, 3, func(t *testing.T, s *site) {
		s.label("n2", "disk", "nvme")
		s.label("n3", "disk", "ssd")
		spec := warmed(counted(1))
		spec.Nodes.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"disk": "nvme"}}
		c := s.ready("a", spec)
		s.label("n2", "disk", "worn")
		s.settle()
		s.wantReadyOn(c, "n2")

		c.edit(func(spec *lifecycle.Spec) { spec.Nodes.Selector.MatchLabels["disk"] = "ssd" })
		s.settle()
		s.wantReadyOn(c, "n3")

		s.EditNode("n3", func(n *corev1.Node) { delete(n.Labels, "disk"); delete(n.Labels, paddock.PoolLabel) })
		c.delete()
		s.settle()
		assert.True(t, c.gone)
		s.wantClean("n2", "n3")
	})
}

func TestANamesakeInheritsNothingAndWaitsForTheOldClaims(t *testing.T) {
	bothStores(t, 2, func(t *testing.T, s *site) {
		old := s.ready("a", warmed(counted(1)))
		old.gone = true
		c := s.create("a", warmed(counted(1)))
		s.settle()
		s.wantProblem(c.Status.Problems, "NameInUse", string(old.Owner.UID))
		s.wantClean("n2")

		old.gone = false
		old.delete()
		s.settle()
		s.wantPhase(c, lifecycle.PhaseReady)
		assert.Equal(t, []string{s.shown(c.Status.AssignedNodes[0], "models")}, s.caches(c.Status.AssignedNodes[0]))
	})
}

func TestClustersOfOneNameInTwoNamespacesAreKeptApart(t *testing.T) {
	s := newSite(t, 2)
	red, blue := s.ready("red/train", counted(1)), s.ready("blue/train", counted(1))
	for node, c := range map[string]*cluster{"n1": red, "n2": blue} {
		got, err := s.AddPod(fake.Pod{Namespace: c.Status.Namespace, Name: "job", Placement: c.Status.Placement})
		require.NoError(t, err)
		assert.Equal(t, node, got)
	}
	_, err := s.AddPod(fake.Pod{Namespace: "web", Name: "stranger"})
	assert.Error(t, err)
}

func TestLongAndDottedNamesGiveValidDistinctNamespaces(t *testing.T) {
	s := newSite(t, 4)
	long, seen := strings.Repeat("a.", 126), map[string]bool{}
	for _, name := range []string{long + "x", long + "y", "a.b", "a-b"} {
		namespace := s.ready(name, warmed(counted(1))).Status.Namespace
		assert.Empty(t, validation.IsDNS1123Label(namespace))
		seen[namespace] = true
	}
	assert.Len(t, seen, 4)
}

func TestAPassWithAnOlderSpecChangesNothing(t *testing.T) {
	s := newSite(t, 3)
	c := s.ready("a", counted(1))
	stale := c.Cluster
	c.scale(2)
	s.settle()
	result, err := s.engine.Reconcile(t.Context(), stale)
	require.NoError(t, err)
	assert.Empty(t, result.Actions)
	assert.False(t, result.SaveStatus)
}

func TestARecordOfANewerVersionStopsClaimsAndRelease(t *testing.T) {
	s := newSite(t, 2)
	c := s.ready("a", counted(1))
	s.EditNode("n1", func(n *corev1.Node) { n.Annotations[paddock.ClaimAnnotation] = `{"version":99}` })
	s.wantNoWritesFor(time.Minute)
	c.delete()
	s.wantNoWritesFor(time.Minute)
	s.wantPhase(c, lifecycle.PhaseReleasing)
	s.wantProblem(c.Status.Problems, "n1", "UnreadableRecord")
}
