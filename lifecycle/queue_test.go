package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
)

// queuedSite has the built-in queue, with these queues.
func queuedSite(t *testing.T, nodes int, queues ...queue.Limits) *site {
	s := newSite(t, nodes)
	s.backends.Queue = s.Queue()
	s.restart()
	for _, limits := range queues {
		s.SetQueue(limits)
	}
	return s
}

var defaultQueue = queue.Limits{Name: queue.Default}

// arrive creates a cluster a second after the last, and lets it settle.
func (s *site) arrive(name string, spec lifecycle.Spec) *cluster {
	s.Advance(time.Second)
	c := s.create(name, spec)
	s.settle()
	return c
}

func lasting(d time.Duration, spec lifecycle.Spec) lifecycle.Spec {
	spec.Duration = duration(d)
	return spec
}

func preemptible(spec lifecycle.Spec) lifecycle.Spec {
	spec.Preemptible = &lifecycle.Preemptible{Notice: duration(time.Minute)}
	return spec
}

func urgent(spec lifecycle.Spec) lifecycle.Spec {
	spec.Priority = 10
	return spec
}

func TestEqualRequestsStartInTheOrderOfTheirArrival(t *testing.T) {
	for name, s := range map[string]*site{"with a queue": queuedSite(t, 1, defaultQueue), "with none": newSite(t, 1)} {
		t.Run(name, func(t *testing.T) {
			var line []*cluster
			for _, name := range []string{"e", "d", "c", "b", "a"} {
				line = append(line, s.arrive(name, counted(1)))
			}
			for i, c := range line {
				s.wantReadyOn(c, "n1")
				for behind, waiter := range line[i+1:] {
					assert.EqualValues(t, behind+1, waiter.Status.Queue.Position)
				}
				c.delete()
				s.settle()
			}
		})
	}
}

func TestNodesAreHeldForALargeRequestWithOrWithoutAQueue(t *testing.T) {
	for name, queues := range map[string][]queue.Limits{"a queue": {defaultQueue}, "none": nil} {
		t.Run(name, func(t *testing.T) {
			s := queuedSite(t, 2, queues...)
			s.arrive("first", counted(1))
			s.arrive("large", counted(2))
			small := s.arrive("small", counted(1))
			s.wantPhase(small, lifecycle.PhasePending)
		})
	}
}

func TestAReplacementGoesBeforeAnOlderAndMoreUrgentRequest(t *testing.T) {
	s := queuedSite(t, 3, defaultQueue)
	run, other := s.arrive("run", counted(2)), s.arrive("other", counted(1))
	newcomer := s.arrive("newcomer", urgent(counted(1)))
	s.DeleteNode("n1")
	s.settle()
	s.restart()

	other.delete()
	s.settle()
	s.wantReadyOn(run, "n2", "n3")
	s.wantPhase(newcomer, lifecycle.PhasePending)
}

func TestAWaitingClusterSaysWhyAndMakesNoNamespace(t *testing.T) {
	s := queuedSite(t, 4, defaultQueue)
	require.NoError(t, s.engine.Quarantine(t.Context(), "n4", "smoke"))
	s.cordon("n3", true)
	holder := s.arrive("holder", lasting(time.Hour, counted(2)))
	waiter := s.arrive("waiter", counted(2))

	s.wantPhase(waiter, lifecycle.PhasePending)
	s.wantProblem(waiter.Status.Problems, "4 match: 2 held, 1 quarantined, 1 cordoned")
	assert.Equal(t, &lifecycle.Shortfall{Needed: 2, Matching: 4, Held: 2, Quarantined: 1, Cordoned: 1}, waiter.last.Shortfall)
	assert.Equal(t, queue.WaitingForNodes, waiter.Status.Queue.Reason)
	assert.WithinDuration(t, holder.Status.EndsAt.Add(time.Minute), waiter.Status.Queue.EstimatedStart.Time, time.Second)
	assert.NotContains(t, s.Namespaces(), "paddock-waiter")
}

func TestARequestThatCanNeverStartSaysSoAndBlocksNothing(t *testing.T) {
	strict := queue.Limits{Name: "strict", Max: ptr[int32](2), MaxPriority: ptr[int32](5), MaxDuration: time.Hour}
	broken := queue.Limits{Name: "broken", Max: ptr[int32](1), Guaranteed: ptr[int32](2)}
	for cause, row := range map[string]struct {
		queue string
		spec  lifecycle.Spec
	}{
		`there is no queue "nowhere"`:       {"nowhere", counted(1)},
		"priority 10 is above the limit":    {"strict", urgent(counted(1))},
		"duration 2h0m0s is above":          {"strict", lasting(2*time.Hour, counted(1))},
		"may hold at most 2":                {"strict", counted(3)},
		"guaranteed, 2, is above max, 1":    {"broken", counted(1)},
		"the pool has 3 free that match; 3": {"", counted(4)},
	} {
		t.Run(cause, func(t *testing.T) {
			s := queuedSite(t, 3, defaultQueue, strict, broken)
			row.spec.Queue = row.queue
			c := s.arrive("never", row.spec)
			s.wantPhase(c, lifecycle.PhasePending)
			s.wantProblem(c.Status.Problems, cause)
			assert.Equal(t, &lifecycle.QueueStatus{Reason: queue.Unsatisfiable}, c.Status.Queue)
			s.wantPhase(s.arrive("next", counted(3)), lifecycle.PhaseReady)
		})
	}
}

func TestTermsHoldWithTicketsInMemoryToo(t *testing.T) {
	s := newSite(t, 1)
	c := s.ready("train", lasting(time.Hour, counted(1)))
	s.wait(time.Hour)
	s.wantPhase(c, lifecycle.PhaseReleased)
}

func TestATeamNeedsAQueueThatListsItsNamespace(t *testing.T) {
	s := queuedSite(t, 2, defaultQueue, queue.Limits{Name: "ours", Namespaces: []string{"team"}}, queue.Limits{Name: "theirs", Namespaces: []string{"other"}})
	c := s.create("team/train", counted(1))
	c.NeedsQueue = true
	for _, name := range []string{"", "theirs"} {
		c.edit(func(spec *lifecycle.Spec) { spec.Queue = name })
		s.settle()
		s.wantProblem(c.Status.Problems, "QueueRefused", `the namespace "team"`)
	}
	c.edit(func(spec *lifecycle.Spec) { spec.Queue = "ours" })
	s.settle()
	s.wantPhase(c, lifecycle.PhaseReady)
}

func TestEditingOrDeletingAQueueEndsNoJob(t *testing.T) {
	s := queuedSite(t, 3, queue.Limits{Name: "research", Max: ptr[int32](2)})
	spec := counted(2)
	spec.Queue = "research"
	holder := s.arrive("holder", spec)
	s.job(holder, "job", "n1")
	spec.Nodes.Count = ptr[int32](1)
	waiter := s.arrive("waiter", spec)
	assert.Equal(t, queue.OverQuota, waiter.Status.Queue.Reason)

	s.SetQueue(queue.Limits{Name: "research", Max: ptr[int32](0), MaxDuration: time.Second})
	s.wait(time.Hour)
	s.DeleteQueue("research")
	s.wait(time.Hour)
	s.wantReadyOn(holder, "n1", "n2")
	assert.Equal(t, []string{"job"}, s.podNames())
}

func TestPreemptionEvictsAtNoticeAndDeletesWhenItEnds(t *testing.T) {
	s := queuedSite(t, 2, defaultQueue)
	victim := s.arrive("victim", lasting(time.Hour, preemptible(counted(2))))
	s.job(victim, "polite", "n1")
	s.job(victim, "guarded", "n2")
	s.SetDisruptionBudget("paddock-victim", 1)
	head := s.arrive("head", counted(2))
	later := s.arrive("later", counted(2))
	s.wait(10 * time.Minute)

	winner := s.arrive("winner", urgent(counted(2)))
	assert.Equal(t, []string{"guarded"}, s.podNames())
	assert.WithinDuration(t, s.Now().Add(time.Minute), victim.Status.EndsAt.Time, 2*time.Second)
	s.wait(55 * time.Second)
	assert.Equal(t, []string{"guarded"}, s.podNames())
	s.wait(6 * time.Second)
	s.wantReadyOn(winner, "n1", "n2")

	// It has kept its place, behind only the one that had a promise, and its duration starts anew.
	winner.delete()
	s.settle()
	s.wantPhase(head, lifecycle.PhaseReady)
	head.delete()
	s.settle()
	s.wantPhase(victim, lifecycle.PhaseReady)
	s.wantPhase(later, lifecycle.PhasePending)
	assert.WithinDuration(t, s.Now().Add(time.Hour), victim.Status.EndsAt.Time, 2*time.Second)
}

func TestNobodyIsPreemptedUnlessTheWholeRequestThenFits(t *testing.T) {
	s := queuedSite(t, 2, defaultQueue)
	s.arrive("firm", counted(1))
	soft := s.arrive("soft", preemptible(counted(1)))
	s.arrive("large", urgent(counted(2)))
	s.wait(time.Hour)
	s.wantReadyOn(soft, "n2")
}

func TestWhatWasAgreedHoldsThroughLaterEdits(t *testing.T) {
	for name, escape := range map[string]func(*lifecycle.Spec){
		"a pause":         func(spec *lifecycle.Spec) { spec.Paused = true },
		"a refused spec":  func(spec *lifecycle.Spec) { spec.Nodes.Count = ptr[int32](-1) },
		"taking it back":  func(spec *lifecycle.Spec) { spec.Preemptible, spec.Priority = nil, 100 },
		"a longer notice": func(spec *lifecycle.Spec) { spec.Preemptible.Notice = duration(10 * time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			s := queuedSite(t, 1, defaultQueue)
			victim := s.arrive("victim", preemptible(counted(1)))
			s.job(victim, "job", "n1")
			s.SetDisruptionBudget("paddock-victim", 0)
			victim.edit(escape)
			s.settle()
			if name == "taking it back" {
				s.wantProblem(victim.Status.Problems, "TermsFixed")
			}
			winner := s.arrive("winner", urgent(counted(1)))
			s.wait(61 * time.Second)
			s.wantReadyOn(winner, "n1")
		})
	}
}

func TestThePlatformCapsWhatAClusterAgreesTo(t *testing.T) {
	s := queuedSite(t, 1, defaultQueue)
	s.opts.MaxAfter, s.opts.MaxNotice = time.Minute, time.Minute
	s.restart()
	spec := counted(1)
	spec.Preemptible = &lifecycle.Preemptible{After: duration(24 * time.Hour), Notice: duration(24 * time.Hour)}
	victim := s.arrive("victim", spec)
	s.wantProblem(victim.Status.Problems, "Capped", "preemptible.after is 1m0s")
	s.job(victim, "job", "n1")
	s.SetDisruptionBudget("paddock-victim", 0)

	winner := s.arrive("winner", urgent(counted(1)))
	s.wait(50 * time.Second)
	assert.Equal(t, allocator.Open, s.state("n1"))
	s.wait(72 * time.Second)
	s.wantReadyOn(winner, "n1")
}

func TestAnEndedClusterStaysEndedWithoutItsStatus(t *testing.T) {
	s := queuedSite(t, 1)
	c := s.arrive("train", lasting(time.Hour, counted(1)))
	s.job(c, "job", "n1")
	s.wait(time.Hour)
	s.wantPhase(c, lifecycle.PhaseReleased)
	assert.Empty(t, s.podNames())

	c.Status = lifecycle.Status{}
	c.edit(func(spec *lifecycle.Spec) { spec.Duration = nil })
	s.restart()
	s.settle()
	s.wantPhase(c, lifecycle.PhaseReleased)
	s.wantClean("n1")
}

func TestALongerDurationIsGrantedOnceItDelaysNobody(t *testing.T) {
	s := queuedSite(t, 1, defaultQueue)
	c := s.arrive("train", lasting(time.Hour, counted(1)))
	end := c.Status.EndsAt.Time
	head := s.arrive("head", counted(1))
	c.edit(func(spec *lifecycle.Spec) { spec.Duration = duration(2 * time.Hour) })
	s.settle()
	s.wantProblem(c.Status.Problems, "ExtensionRefused")
	assert.Equal(t, end, c.Status.EndsAt.Time)

	head.delete()
	s.settle()
	assert.Equal(t, end.Add(time.Hour), c.Status.EndsAt.Time)
	assert.Empty(t, c.Status.Problems)
}

func TestAClusterThatIsNotPreparedInTimeGivesItsNodesBackUntilItIsEdited(t *testing.T) {
	s := queuedSite(t, 2)
	s.SetOutcome(fake.Outcome{Image: "app:1", Result: fake.Stall})
	spec := warmed(counted(2))
	spec.PrepareDeadline = duration(5 * time.Minute)
	c := s.arrive("train", spec)
	assert.Equal(t, []lifecycle.StepCount{{Step: "PrePull", Nodes: 2}}, c.Status.Steps)

	s.wait(6 * time.Minute)
	s.wantPhase(c, lifecycle.PhaseFailed)
	s.wantProblem(c.Status.Problems, "NotPreparedInTime")
	s.wantClean("n1", "n2")
	s.wantNoWritesFor(time.Hour)

	c.edit(func(spec *lifecycle.Spec) { spec.PrePull.Images = []string{"app:2"} })
	s.wait(time.Hour)
	s.wantReadyOn(c, "n1", "n2")
}

func TestATicketWhoseManagerDoesNothingIsPassedOver(t *testing.T) {
	s := queuedSite(t, 1, defaultQueue)
	holder := s.arrive("holder", counted(1))
	s.opts.Manager = "stopped"
	s.restart()
	s.pass(s.create("abandoned", counted(1)))
	s.clusters, s.opts.Manager = s.clusters[:1], "test"
	s.restart()
	next := s.arrive("next", counted(1))

	holder.delete()
	s.wait(50 * time.Second)
	s.wantPhase(next, lifecycle.PhasePending)
	s.wait(30 * time.Second)
	s.wantReadyOn(next, "n1")
}

func TestALongLineThatMovesCostsFewStatusWrites(t *testing.T) {
	const waiters = 200
	s := queuedSite(t, 1, defaultQueue)
	holder := s.arrive("holder", lasting(time.Hour, counted(1)))
	for i := range waiters {
		s.create(fmt.Sprintf("w%03d", i), lasting(time.Hour, counted(1)))
	}
	s.settle()
	s.Advance(time.Minute)

	saved := map[*cluster]bool{}
	holder.delete()
	for range 8 {
		s.Advance(2 * time.Second)
		for _, c := range s.clusters {
			before := c.Status
			if c.gone || s.pass(c).SaveStatus {
				saved[c] = true
			} else {
				c.Status = before
			}
		}
	}
	s.wantReadyOn(s.clusters[1], "n1")
	assert.EqualValues(t, 1, s.clusters[2].Status.Queue.Position)
	assert.Less(t, len(saved), 40)
}
