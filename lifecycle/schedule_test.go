package lifecycle_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
)

func inQueue(name string, spec lifecycle.Spec) lifecycle.Spec {
	spec.Queue = name
	return spec
}

func TestOverlappingSmallRequestsDoNotKeepALargeOneWaiting(t *testing.T) {
	for name, c := range map[string]struct {
		nodes  int
		queues []queue.Limits
	}{
		"for nodes, with no Queue": {2, nil},
		"for quota":                {6, []queue.Limits{{Name: queue.Default, Max: ptr[int32](2)}}},
	} {
		t.Run(name, func(t *testing.T) {
			s := queuedSite(t, c.nodes, c.queues...)
			first := s.arrive("first", counted(1))
			large := s.arrive("large", counted(2))
			for i := range 3 {
				s.wantPhase(s.arrive(fmt.Sprint("small", i), counted(1)), lifecycle.PhasePending)
			}
			first.delete()
			s.settle()
			s.wantPhase(large, lifecycle.PhaseReady)
		})
	}
}

func TestAGuaranteedRequestDoesNotWaitBehindABorrower(t *testing.T) {
	s := queuedSite(t, 6, queue.Limits{Name: "a", Guaranteed: ptr[int32](4)}, queue.Limits{Name: "b", Guaranteed: ptr[int32](2)})
	s.arrive("held", inQueue("a", counted(1)))
	s.wantPhase(s.arrive("borrower", inQueue("b", urgent(preemptible(counted(6))))), lifecycle.PhasePending)
	s.wantPhase(s.arrive("guaranteed", inQueue("a", counted(2))), lifecycle.PhaseReady)
}

func TestTheNodesOfADeletedQueueCanBeTakenBack(t *testing.T) {
	s := queuedSite(t, 2, queue.Limits{Name: "a", Guaranteed: ptr[int32](2)}, queue.Limits{Name: "b", Guaranteed: ptr[int32](0)})
	s.wantPhase(s.arrive("borrower", inQueue("b", preemptible(counted(2)))), lifecycle.PhaseReady)
	s.DeleteQueue("b")
	s.wantPhase(s.arrive("owner", inQueue("a", counted(2))), lifecycle.PhaseReady)
}

func TestAVictimThatShrinksLosesAnEmptyNode(t *testing.T) {
	for _, busy := range []string{"n1", "n2", "n3", "n4"} {
		s := queuedSite(t, 4)
		spec := preemptible(counted(4))
		spec.Nodes.MinReady = ptr[int32](1)
		victim := s.arrive("victim", spec)
		s.job(victim, "train", busy)
		s.wantPhase(s.arrive("winner", urgent(counted(1))), lifecycle.PhaseReady)
		assert.Contains(t, victim.Status.AssignedNodes, busy)
		assert.Equal(t, []string{"train"}, s.podNames())
	}
}

func TestALostNodeIsReplacedAtOnceInAFullQueue(t *testing.T) {
	for name, lose := range map[string]func(*site){
		"dead":        func(s *site) { s.SetNodeDown("n1", true) },
		"quarantined": func(s *site) { require.NoError(s.t, s.engine.Quarantine(s.t.Context(), "n1", "smoke")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := queuedSite(t, 3, queue.Limits{Name: queue.Default, Max: ptr[int32](2)})
			spec := counted(2)
			spec.Nodes.ReplaceAfter = duration(5 * time.Second)
			c := s.ready("train", spec)
			s.job(c, "job", "n1")
			lose(s)
			s.wait(6 * time.Second)
			assert.Equal(t, allocator.Open, s.state("n3"))
			assert.EqualValues(t, 2, c.Status.ReadyNodes)
		})
	}
}

func TestAnEditOfTheSelectorIsNoWayPastTheQuota(t *testing.T) {
	s := queuedSite(t, 2, queue.Limits{Name: queue.Default, Max: ptr[int32](1)})
	c := s.ready("train", named("n1"))
	s.job(c, "job", "n1")
	c.edit(func(spec *lifecycle.Spec) { *spec = named("n2") })
	s.wait(time.Hour)
	assert.Equal(t, allocator.Idle, s.state("n2"))

	s.FinishPod("paddock-train", "job")
	s.settle()
	s.wantReadyOn(c, "n2")
}

func TestOccupiedNodesAreNeitherTakenNorChargedFor(t *testing.T) {
	s := queuedSite(t, 2)
	for _, node := range []string{"n1", "n2"} {
		s.addPod(fake.Pod{Namespace: "web", Name: node, Node: node})
	}
	c := s.arrive("train", lasting(20*time.Second, counted(1)))
	s.wait(time.Minute)
	s.wantProblem(c.Status.Problems, "2 occupied")
	assert.Nil(t, c.Status.StartedAt)
	assert.EqualValues(t, 1, c.Status.Queue.Position)

	s.FinishPod("web", "n2")
	s.settle()
	s.wantReadyOn(c, "n2")
}

func TestAHeadWhoseManagerHasGoneHoldsNobodyUpForLong(t *testing.T) {
	for name, isRun := range map[string]bool{"gone": false, "still there": true} {
		t.Run(name, func(t *testing.T) {
			s := queuedSite(t, 2)
			s.arrive("holder", counted(1))
			other := siteOn(t, s.Kubernetes, 0)
			other.backends.Queue, other.backends.Lease, other.opts.Manager = s.Queue(), &lease{}, "other"
			other.restart()
			other.arrive("head", counted(2))
			small := s.arrive("small", counted(1))
			for range 10 {
				s.wait(20 * time.Second)
				if isRun {
					other.settle()
				}
			}
			assert.Equal(t, isRun, small.Status.Phase == lifecycle.PhasePending)
			s.wantNoWritesFor(time.Hour)
		})
	}
}

func TestAnEditOfTheTolerationsIsNoWayPastTheQuota(t *testing.T) {
	s := queuedSite(t, 1, queue.Limits{Name: queue.Default, Max: ptr[int32](1)})
	s.taint("n1", "gpu", corev1.TaintEffectNoSchedule)
	spec := counted(1)
	spec.Nodes.ReplaceAfter, spec.Nodes.Tolerations = duration(time.Second), []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}}
	c := s.ready("train", spec)
	s.job(c, "job", "n1")
	s.AddNode("n2", nil)
	c.edit(func(spec *lifecycle.Spec) { spec.Nodes.Tolerations[0].Key = "other" })
	s.wait(time.Hour)
	assert.Equal(t, allocator.Idle, s.state("n2"))
}

func TestAStandbyNodeThatWasTaintedSinceDoesNotStallItsGrant(t *testing.T) {
	s := queuedSite(t, 1)
	c := s.arrive("team/spare", onStandby(counted(1)))
	s.taint("n1", "maintenance", corev1.TaintEffectNoSchedule)
	c.edit(func(spec *lifecycle.Spec) { spec.DesiredState = lifecycle.Active })
	s.settle()
	s.wantReadyOn(c, "n1")
}

func TestAClusterThatHasMissedItsDeadlineCanStillBePreempted(t *testing.T) {
	s := queuedSite(t, 2)
	s.SetOutcome(fake.Outcome{Node: "n2", Step: "PrePull", Result: fake.Stall})
	spec := preemptible(warmed(counted(2)))
	spec.PrepareDeadline = duration(time.Minute)
	late := s.arrive("late", spec)
	s.job(late, "job", "n1")
	s.wait(2 * time.Minute)
	winner := s.arrive("winner", urgent(counted(2)))
	s.wait(2 * time.Minute)
	s.wantPhase(winner, lifecycle.PhaseReady)
}

func TestWaitersThatHadNoTicketsKeepTheirOrderWhicheverStoresOneFirst(t *testing.T) {
	s := newSite(t, 1)
	holder, older, younger := s.arrive("holder", counted(1)), s.arrive("older", counted(1)), s.arrive("younger", counted(1))
	s.backends.Queue = s.Queue()
	s.restart()
	for range 3 {
		s.pass(younger)
	}
	holder.delete()
	s.wait(5 * time.Second)
	s.wantPhase(older, lifecycle.PhaseReady)
}

type lease struct{ term int64 }

func (l *lease) Term(context.Context) (int64, error) { return l.term, nil }

func TestOnlyTheHolderOfTheLeaseGrants(t *testing.T) {
	s, held := queuedSite(t, 1), &lease{}
	s.backends.Lease = held
	s.restart()
	c := s.arrive("train", counted(1))
	s.wantProblem(c.Status.Problems, "the manager that schedules")
	assert.Equal(t, allocator.Idle, s.state("n1"))

	held.term = 1
	s.settle()
	s.wantReadyOn(c, "n1")
}

func TestADryRunShowsTheClaimsThatAGrantWouldBring(t *testing.T) {
	s := queuedSite(t, 1)
	result, err := s.engine.Plan(t.Context(), s.create("train", counted(1)).Cluster)
	require.NoError(t, err)
	s.note(result.Actions)
	assert.Equal(t, []string{"claim n1 (open)"}, s.took("claim"))
	assert.Zero(t, s.Writes())
}
