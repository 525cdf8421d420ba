package lifecycle_test

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
)

func (s *site) taint(node, key string, effect corev1.TaintEffect) {
	s.EditNode(node, func(n *corev1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Value: "true", Effect: effect})
	})
}

func tolerating(key string) []corev1.Toleration {
	return []corev1.Toleration{{Key: key, Operator: corev1.TolerationOpExists}}
}

func TestANodeThatIsUnwellOrBeingRemovedIsNeverClaimed(t *testing.T) {
	for _, key := range []string{"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", corev1.TaintNodeDiskPressure, corev1.TaintNodeOutOfService} {
		s := newSite(t, 1)
		s.taint("n1", key, corev1.TaintEffectNoSchedule)
		byCount, byName := s.create("a", counted(1)), s.create("b", named("n1"))
		s.settle()
		s.wantPhase(byCount, lifecycle.PhasePending)
		s.wantProblem(byCount.Status.Problems, key)
		s.wantProblem(byName.Status.Problems, "NodeTainted", key)
	}
}

func TestAPreferenceIsNoTaint(t *testing.T) {
	s := newSite(t, 1)
	c := s.ready("a", counted(1))
	s.taint("n1", "DeletionCandidateOfClusterAutoscaler", corev1.TaintEffectPreferNoSchedule)
	s.wantNoWritesFor(time.Minute)
	s.wantReadyOn(c, "n1")
	assert.Empty(t, c.Status.Problems)
}

func TestThePlatformsTolerationsGoIntoThePlacementAndRuleOutOtherTaints(t *testing.T) {
	s := newSite(t, 2)
	s.opts.Tolerations = tolerating("gpu")
	s.restart()
	s.taint("n1", "maintenance", corev1.TaintEffectNoExecute)
	s.taint("n2", "gpu", corev1.TaintEffectNoSchedule)
	c := s.ready("a", counted(1))
	s.addPod(fake.Pod{Namespace: "paddock-a", Name: "job", Placement: c.Status.Placement})
	c.scale(2)
	s.settle()
	s.wantProblem(c.Status.Problems, "NotEnoughNodes", "maintenance")

	c.edit(func(spec *lifecycle.Spec) {
		spec.Nodes.Tolerations = append(tolerating("maintenance"), tolerating("gpu")...)
	})
	s.settle()
	s.wantReadyOn(c, "n1", "n2")
	assert.Len(t, c.Status.Placement.Tolerations, 3, "the fence's, and each other one once")
}

func TestAnUntaintedDomainIsPreferred(t *testing.T) {
	s := newSite(t, 3)
	for node, zone := range map[string]string{"n1": "a", "n2": "b", "n3": "b"} {
		s.label(node, "zone", zone)
	}
	s.taint("n1", "spark", corev1.TaintEffectNoSchedule)
	spec := counted(1)
	spec.Nodes.SameTopologyKey = "zone"
	s.wantReadyOn(s.ready("a", spec), "n2")
}

func TestAClaimOfAnOlderVersionAdoptsTheTaintsThatItHasAndNoLaterOnes(t *testing.T) {
	s := newSite(t, 2)
	s.taint("n1", "spark", corev1.TaintEffectNoSchedule)
	c := s.ready("a", counted(2))
	noted := regexp.MustCompile(`"taints":\[[^]]*\],`)
	for _, name := range c.Status.AssignedNodes {
		s.EditNode(name, func(n *corev1.Node) {
			n.Annotations[paddock.ClaimAnnotation] = noted.ReplaceAllString(n.Annotations[paddock.ClaimAnnotation], "")
		})
		require.Nil(t, s.Node(name).Record.Taints)
	}
	s.restart()
	s.settle()
	s.wantReadyOn(c, "n1", "n2")
	assert.Equal(t, []string{"record n1 Node (adopt its taints)"}, s.took("record", "claim", "open", "close", "start"))

	s.taint("n1", "maintenance", corev1.TaintEffectNoSchedule)
	s.taint("n2", "maintenance", corev1.TaintEffectNoSchedule)
	for range 2 {
		s.settle()
		assert.Zero(t, c.Status.ReadyNodes)
		s.wantProblem(c.Status.Problems, "n2", "NodeTainted", "maintenance=true:NoSchedule")
		s.restart()
	}
}
