package lifecycle_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
)

// withReservations also gives the site these required checks.
func (s *site) withReservations(checks ...check.Spec) *site {
	for i, spec := range checks {
		spec.Required = true
		s.checks = append(s.checks, check.Definition{Name: string(rune('a' + i)), Spec: spec})
	}
	s.backends.Reservations = s.Reservations()
	s.restart()
	return s
}

// maintain reserves nodes for an hour.
func (s *site) maintain(in time.Duration, nodes ...string) {
	start := s.Now().Add(in)
	s.Reserve(queue.Reservation{Name: "work", Start: start, End: start.Add(time.Hour), Names: nodes})
	s.settle()
}

func (s *site) booking() reservation.Status {
	entries, err := s.Reservations().List(s.t.Context())
	require.NoError(s.t, err)
	return entries[0].Status
}

func (s *site) wantInMaintenance(nodes ...string) {
	s.t.Helper()
	for _, name := range nodes {
		require.Equal(s.t, allocator.Quarantined, s.state(name), name)
		assert.NotEmpty(s.t, s.Node(name).Spec.Taints, name)
	}
}

var diagnosis = check.Spec{Pod: &check.Pod{Image: "diag"}}

func TestAReservationsStatusFollowsItsLifeAndIsWrittenOnlyThen(t *testing.T) {
	s := newSite(t, 2).withReservations()
	s.maintain(time.Hour, "n1", "n9")
	assert.Equal(t, reservation.Upcoming, s.booking().Phase)
	assert.Equal(t, []string{"n1"}, s.booking().Nodes)
	assert.Contains(t, s.booking().Message, "n9")
	s.wantNoWritesFor(59 * time.Minute)

	s.wait(time.Minute)
	assert.Equal(t, reservation.Active, s.booking().Phase)
	s.wantInMaintenance("n1")
	s.restart()
	s.wantNoWritesFor(59 * time.Minute)

	s.wait(time.Minute)
	assert.Equal(t, reservation.Over, s.booking().Phase)
	assert.Empty(t, s.booking().Message)
	s.wantClean("n1", "n2")
	s.wantNoWritesFor(time.Hour)
}

func TestAReservationInThePastSaysSo(t *testing.T) {
	s := newSite(t, 1).withReservations()
	s.maintain(-2*time.Hour, "n1")
	assert.Contains(t, s.booking().Message, "over before it was made")
	s.wantClean("n1")
}

func TestAReservationCenturiesAheadHoldsUpNoClusterThatEnds(t *testing.T) {
	s := newSite(t, 1).withReservations()
	start := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	s.Reserve(queue.Reservation{Name: "typo", Start: start, End: start.Add(time.Hour), Names: []string{"n1"}})
	spec := counted(1)
	spec.Duration = duration(time.Hour)
	s.ready("etl", spec)
	assert.Equal(t, reservation.Upcoming, s.booking().Phase)
	s.wantNoWritesFor(10 * time.Minute)
}

func TestTheSchedulersOfTwoPoolsAgreeOnAStatus(t *testing.T) {
	for name, first := range map[string]int{"the one with the nodes first": 0, "the other first": 1} {
		t.Run(name, func(t *testing.T) {
			with, without := newSite(t, 1).withReservations(), newSite(t, 0)
			without.opts.Manager, without.opts.Now, without.backends.Reservations = "other", with.Now, with.Reservations()
			without.restart()
			with.Reserve(queue.Reservation{Name: "work", Start: with.Now().Add(time.Hour), End: with.Now().Add(2 * time.Hour), Names: []string{"n1"}})
			sites := []*site{with, without}
			sites[first].settle()
			sites[1-first].settle()
			writes := with.Writes()
			sites[first].settle()
			assert.Equal(t, writes, with.Writes())
			assert.Equal(t, []string{"n1"}, with.booking().Nodes)
		})
	}
}

func TestMaintenanceEndsNoJobAndTakesItsNodeAfterwards(t *testing.T) {
	bothStores(t, 2, func(t *testing.T, s *site) {
		c := s.withReservations().ready("etl", named("n1"))
		s.job(c, "job", "n1")
		s.maintain(0, "n1", "n2")
		s.wait(10 * time.Minute)
		s.wantReadyOn(c, "n1")
		assert.Equal(t, []string{"job"}, s.podNames())
		assert.Equal(t, []string{"etl"}, s.booking().InTheWay)
		s.wantInMaintenance("n2")

		s.FinishPod(c.Status.Namespace, "job")
		c.delete()
		s.settle()
		s.wantInMaintenance("n1", "n2")
		assert.Empty(t, s.booking().InTheWay)
	})
}

func TestANodeReturnsFromMaintenanceOnlyOnceItHasPassed(t *testing.T) {
	for name, end := range map[string]func(*site){
		"at its end":       func(s *site) { s.Advance(time.Hour) },
		"after an edit":    func(s *site) { s.maintain(time.Hour*24, "n1", "n2") },
		"after a deletion": func(s *site) { s.DeleteReservation("work") },
	} {
		t.Run(name, func(t *testing.T) {
			bothStores(t, 2, func(t *testing.T, s *site) {
				s.withReservations(diagnosis).maintain(0, "n1", "n2")
				assert.Empty(t, s.took("start"), "no check runs during the work")
				s.SetOutcome(fake.Outcome{Node: "n2", Result: fake.Fail, Message: "the cable is loose"})
				end(s)
				s.restart()
				s.wait(10 * time.Minute)
				assert.Equal(t, allocator.Idle, s.state("n1"))
				s.wantInMaintenance("n2")
				s.wantProblem(s.pool.Problems, "n2", reason.CheckFailed, "the cable is loose")

				s.SetOutcome(fake.Outcome{})
				s.wait(10 * time.Minute)
				assert.Equal(t, allocator.Idle, s.state("n2"))
			})
		})
	}
}

func TestNodesAreTestedInGroupsAfterMaintenance(t *testing.T) {
	links := func(ifAlone check.IfAlone) check.Spec {
		return check.Spec{Pod: diagnosis.Pod, Group: &check.Group{Size: 2, IfAlone: ifAlone}}
	}
	for name, c := range map[string]struct {
		nodes, passes int
		ifAlone       check.IfAlone
		want          allocator.State
	}{
		"with an idle partner":     {2, 1, check.Wait, allocator.Idle},
		"alone":                    {1, 0, check.Wait, allocator.Quarantined},
		"alone, where that may do": {1, 0, check.Open, allocator.Idle},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.nodes).withReservations(links(c.ifAlone))
			s.maintain(0, "n1")
			s.wait(70 * time.Minute)
			assert.Equal(t, c.want, s.state("n1"))
			assert.Len(t, s.took("record n1 Check/a (Pass)"), c.passes)
		})
	}
}

func TestAnAdministratorsWordAndMaintenanceOutlastEachOther(t *testing.T) {
	s := newSite(t, 2).withReservations(diagnosis)
	require.NoError(t, s.engine.Quarantine(t.Context(), "n1", "before"))
	s.maintain(0, "n1", "n2")
	require.NoError(t, s.engine.Quarantine(t.Context(), "n2", "during"))
	require.NoError(t, s.engine.Unquarantine(t.Context(), "n1"))
	s.wait(time.Minute)
	s.wantInMaintenance("n1", "n2")
	require.ErrorContains(t, s.engine.Unquarantine(t.Context(), "n1"), "delete its reservation")

	s.SetOutcome(fake.Outcome{Result: fake.Fail})
	s.wait(time.Hour)
	require.NoError(t, s.engine.Unquarantine(t.Context(), "n2"))
	s.wait(time.Minute)
	s.wantInMaintenance("n1", "n2")

	// Nothing else keeps it now, so this overrules the checks.
	require.NoError(t, s.engine.Unquarantine(t.Context(), "n2"))
	s.wait(time.Minute)
	assert.Equal(t, allocator.Idle, s.state("n2"))
	s.wantInMaintenance("n1")
}

func TestACheckThatFailsAfterMaintenanceHasItsReactionsUntilItIsOverruled(t *testing.T) {
	s := newSite(t, 1).withReservations(check.Spec{Pod: diagnosis.Pod, Reactions: check.Reactions{Quarantine: true}})
	s.SetOutcome(fake.Outcome{Result: fake.Fail})
	s.maintain(0, "n1")
	s.wait(70 * time.Minute)
	require.True(t, s.Node("n1").Record.Checks[0].Reaction.Quarantine)
	require.NoError(t, s.engine.Unquarantine(t.Context(), "n1"))
	s.wait(time.Minute)
	assert.Equal(t, allocator.Idle, s.state("n1"))
}

func TestARebootDuringTheChecksAfterMaintenanceVoidsThem(t *testing.T) {
	s := newSite(t, 1).withReservations(diagnosis, diagnosis)
	s.SetOutcome(fake.Outcome{Step: "Check/b", Result: fake.Fail})
	s.maintain(0, "n1")
	s.wait(61 * time.Minute)
	s.RebootNode("n1")
	s.SetOutcome(fake.Outcome{})
	s.wait(time.Minute)
	assert.Len(t, s.took("record n1 Check/a (Pass)"), 2)
	assert.Equal(t, allocator.Idle, s.state("n1"))
}

func TestTwoManagersThatScheduleOnePoolLeaveEachOthersStatus(t *testing.T) {
	s := newSite(t, 1).withReservations()
	s.maintain(time.Hour, "n1")
	s.opts.Manager = "other"
	s.restart()
	s.wantNoWritesFor(time.Minute)
}

func TestMaintenanceTakesANodeFromStandby(t *testing.T) {
	bothStores(t, 2, func(t *testing.T, s *site) {
		spec := warmed(counted(1))
		spec.DesiredState = lifecycle.Standby
		c := s.withReservations().create("warm", spec)
		s.settle()
		require.Equal(t, allocator.Preparing, s.state("n1"))
		s.maintain(0, "n1")
		s.wait(time.Minute)
		s.wantInMaintenance("n1")
		s.wantPhase(c, lifecycle.PhaseStandby)
		assert.Equal(t, allocator.Preparing, s.state("n2"))
		s.wait(time.Hour)
		s.wantClean("n1")
	})
}

func TestAWaiterIsToldOfTheReservationInItsWay(t *testing.T) {
	s := newSite(t, 1).withReservations()
	s.Reserve(queue.Reservation{Name: "tuesday", Start: s.Now(), End: s.Now().Add(time.Hour), Selector: &metav1.LabelSelector{}, Queues: []string{"research"}})
	c := s.create("etl", counted(1))
	s.settle()
	s.wantProblem(c.Status.Problems, "tuesday")
	s.wait(time.Hour)
	s.wantReadyOn(c, "n1")
}

func TestAStatusSaysWhatItsClusterSpans(t *testing.T) {
	s := newSite(t, 3)
	s.opts.Sharing.Topology = []string{"row", "rack", "switch"}
	s.restart()
	for node, rack := range map[string]string{"n1": "1", "n2": "2", "n3": "2"} {
		s.label(node, corev1.LabelInstanceTypeStable, "h100")
		s.label(node, "rack", rack)
	}
	s.label("n1", "switch", "a")
	want := []lifecycle.Span{{Label: corev1.LabelInstanceTypeStable, Count: 1, Value: "h100"}, {Label: "rack", Count: 2}, {Label: "switch", Count: 2}}
	assert.Equal(t, want, s.ready("etl", counted(3)).Status.Spans)
}
