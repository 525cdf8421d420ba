package lifecycle_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
)

func (s *site) setExclusive(on bool) {
	s.opts.Exclusive = on
	s.restart()
	s.settle()
}

// secondManager returns another program on the same nodes, with the default options.
func (s *site) secondManager() *site {
	other := siteOn(s.t, s.Kubernetes, 0)
	other.opts.Manager = "other"
	other.restart()
	return other
}

func (s *site) wantIdleAndClosed(node string) {
	s.t.Helper()
	n := s.Node(node)
	assert.Equal(s.t, allocator.Idle, n.Record.State)
	assert.Equal(s.t, paddock.Fence{Closed: paddock.ClosedIdle}, n.Fence)
	assert.NotContains(s.t, n.Annotations, "karpenter.sh/do-not-disrupt")
}

// liveBehindAFence takes a cluster on n1 through its life, and requires that no stranger's pod can be scheduled at any time.
func (s *site) liveBehindAFence(spec lifecycle.Spec) {
	s.t.Helper()
	fencedUntil := func(done func() bool) {
		s.until(func() bool {
			_, err := s.AddPod(fake.Pod{Namespace: "web", Name: "stranger"})
			require.Error(s.t, err)
			return done()
		})
	}
	c := s.create("etl", spec)
	fencedUntil(func() bool { return c.Status.Phase == lifecycle.PhaseReady })
	assert.Equal(s.t, paddock.Fence{Cluster: "etl"}, s.Node("n1").Fence)
	c.delete()
	fencedUntil(func() bool { return c.gone })
	s.wantIdleAndClosed("n1")
}

func TestAnExclusivePoolHasNoGapAndCostsAClusterNoWrite(t *testing.T) {
	for name, spec := range map[string]lifecycle.Spec{"bare": counted(1), "warmed": warmed(counted(1))} {
		t.Run(name, func(t *testing.T) {
			bothStores(t, 1, func(t *testing.T, s *site) {
				c := s.create("etl", spec)
				s.until(func() bool { return c.Status.Phase == lifecycle.PhaseReady })
				c.delete()
				s.until(func() bool { return c.gone })
				s.settle()
				usual := s.Writes()

				s.setExclusive(true)
				s.wantIdleAndClosed("n1")
				before := s.Writes()
				s.liveBehindAFence(spec)
				s.settle()
				assert.Equal(t, usual, s.Writes()-before)
				s.wantNoWritesFor(time.Hour)
			})
		})
	}
}

func TestANodeThatWasHeldWhenThePoolTurnedExclusiveIsReleasedClosed(t *testing.T) {
	bothStores(t, 1, func(t *testing.T, s *site) {
		c := s.ready("etl", counted(1))
		s.setExclusive(true)
		c.delete()
		for !c.gone {
			s.pass(c)
			require.NotZero(t, s.Node("n1").Fence)
		}
		s.wantIdleAndClosed("n1")
	})
}

func TestAnIdleNodeOpensWhenItIsNoLongerExclusive(t *testing.T) {
	for name, end := range map[string]func(*site){
		"the option is turned off": func(s *site) { s.setExclusive(false) },
		"it leaves the pool":       func(s *site) { s.EditNode("n1", func(n *corev1.Node) { delete(n.Labels, paddock.PoolLabel) }) },
		"the option is turned off while it is held": func(s *site) {
			c := s.ready("etl", counted(1))
			s.setExclusive(false)
			c.delete()
		},
		"the fence fails to come off at first": func(s *site) {
			s.Inject(fake.Fault{Call: "Isolator.Set", Times: 1})
			s.setExclusive(false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothStores(t, 1, func(_ *testing.T, s *site) {
				s.setExclusive(true)
				end(s)
				s.wait(time.Minute)
				s.wantClean("n1")
			})
		})
	}
}

func TestAnExclusivePoolClosesEveryNodeThatIsFoundOpen(t *testing.T) {
	for name, open := range map[string]func(*site){
		"its taint is removed": func(s *site) { s.EditNode("n1", func(n *corev1.Node) { n.Spec.Taints = nil }) },
		"its record is removed": func(s *site) {
			s.EditNode("n1", func(n *corev1.Node) { delete(n.Annotations, paddock.ClaimAnnotation) })
		},
		"it registers again": func(s *site) { s.AddNode("n1", nil) },
		"it leaves quarantine": func(s *site) {
			require.NoError(s.t, s.engine.Quarantine(s.t.Context(), "n1", "fan"))
			s.settle()
			require.NoError(s.t, s.engine.Unquarantine(s.t.Context(), "n1"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			bothStores(t, 1, func(t *testing.T, s *site) {
				s.setExclusive(true)
				open(s)
				s.settle()
				s.wantIdleAndClosed("n1")
				assert.Empty(t, s.pool.Problems)
			})
		})
	}
}

func TestAManagerWithoutTheOptionUsesAClosedNodeAndLeavesItClosed(t *testing.T) {
	bothStores(t, 1, func(_ *testing.T, s *site) {
		s.setExclusive(true)
		other := s.secondManager()
		other.wantNoWritesFor(time.Minute)
		other.liveBehindAFence(warmed(counted(1)))
		other.wantNoWritesFor(time.Minute)
		s.wantNoWritesFor(time.Minute)
	})
}
