package lifecycle_test

import (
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

// deleteSlowPod puts a pod on n1 and deletes it. It uses all of its 30 s of grace.
func (s *site) deleteSlowPod(namespace string) {
	s.addPod(fake.Pod{Namespace: namespace, Name: "slow", Node: "n1", Stuck: true})
	require.NoError(s.t, s.Drainer().Delete(s.t.Context(), s.Pods()[0]))
	s.settle()
}

// forceBehindARestart takes that pod's object away while no engine is looking, as a deletion by force does.
func (s *site) forceBehindARestart(namespace string) {
	require.True(s.t, s.FinishPod(namespace, "slow"))
	s.restart()
}

func TestTheWaitForAPodThatWasDeletedByForceSurvivesRestarts(t *testing.T) {
	for name, before := range map[string]func(*site, *cluster){
		"on an open node":      func(*site, *cluster) {},
		"on a draining node":   func(_ *site, c *cluster) { c.delete() },
		"under a refused spec": func(_ *site, c *cluster) { c.scale(-1) },
	} {
		t.Run(name, func(t *testing.T) {
			bothStores(t, 1, func(t *testing.T, s *site) {
				old := s.ready("old", counted(1))
				before(s, old)
				s.deleteSlowPod("paddock-old")
				s.forceBehindARestart("paddock-old")
				old.delete()
				next := s.create("next", counted(1))
				for range 3 {
					s.wait(10 * time.Second)
					assert.Equal(t, allocator.Draining, s.state("n1"))
					s.wantProblem(old.Status.Problems, "PodsRunning", "paddock-old/slow (deleted, but may run until ")
					s.restart()
				}
				s.wait(isolation.KillDelay)
				s.wantReadyOn(next, "n1")
				assert.Empty(t, s.Node("n1").Record.Stopping)
			})
		})
	}
}

func TestAForeignPodThatWasDeletedByForceKeepsTheNodeClosed(t *testing.T) {
	s := newSite(t, 1)
	s.deleteSlowPod("web")
	c := s.create("etl", counted(1))
	s.settle()
	s.forceBehindARestart("web")
	s.wait(30 * time.Second)
	s.wantProblem(c.Status.Problems, "occupied", "web/slow")
	s.wait(isolation.KillDelay)
	s.wantPhase(c, lifecycle.PhaseReady)
}

func TestTheWaitForAPodGoesAlongIntoQuarantine(t *testing.T) {
	s := newSite(t, 1)
	s.opts.StuckTimeout = time.Second
	s.restart()
	old := s.ready("old", counted(1))
	s.deleteSlowPod("paddock-old")
	s.SetNodeDown("n1", true)
	old.delete()
	s.wait(2 * time.Second)
	s.SetNodeDown("n1", false)
	s.forceBehindARestart("paddock-old")
	s.wait(28 * time.Second)
	assert.Equal(t, allocator.Quarantined, s.state("n1"))
	s.wait(isolation.KillDelay)
	s.wantClean("n1")
}

func TestAPodThatIsKnownToHaveEndedIsNotWaitedFor(t *testing.T) {
	for name, end := range map[string]func(*site){
		"it was seen to end":       func(s *site) { s.FinishPod("paddock-old", "slow") },
		"and the engine restarted": func(s *site) { s.FinishPod("paddock-old", "slow"); s.settle(); s.restart() },
		"a new engine saw it end":  func(s *site) { s.restart(); s.settle(); s.FinishPod("paddock-old", "slow") },
		"the node has rebooted":    func(s *site) { s.forceBehindARestart("paddock-old"); s.RebootNode("n1") },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 1)
			old := s.ready("old", counted(1))
			s.deleteSlowPod("paddock-old")
			end(s)
			old.delete()
			s.settle()
			s.wantClean("n1")
		})
	}
}

func TestAPodThatIsToldToStopWakesItsCluster(t *testing.T) {
	s := newSite(t, 1)
	c := s.ready("etl", counted(1))
	woken := 0
	s.engine.Notify(func(paddock.Owner) { woken++ }, nil)
	s.job(c, "job", "n1")
	assert.Zero(t, woken)
	require.NoError(t, s.Drainer().Delete(t.Context(), s.Pods()[0]))
	assert.Positive(t, woken)
}
