package lifecycle_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
)

// brokenLink has nodes in racks of two, of which only n1 and n2 cannot reach each other.
func brokenLink(t *testing.T, nodes int, size int32) *site {
	s := newSite(t, nodes)
	for i := range nodes {
		s.label(fmt.Sprint("n", i+1), "rack", fmt.Sprint(i/2))
	}
	s.checks = links(size, "rack")
	s.SetOutcome(fake.Outcome{Node: "n1", Peer: "n2", Result: fake.Fail, Message: "no route"})
	return s
}

// waitApart lets time pass, and requires after every round that n1 and n2 are not open to one cluster.
func (s *site) waitApart(d time.Duration) {
	s.t.Helper()
	busyRounds := 0
	for end := s.Now().Add(d); s.Now().Before(end); {
		busy, after := s.round()
		a, b := s.Node("n1").Record, s.Node("n2").Record
		require.False(s.t, a.State == allocator.Open && b.State == allocator.Open && a.Owner == b.Owner, "%v", s.log)
		if busy {
			busyRounds, after = busyRounds+1, time.Millisecond
		} else {
			busyRounds = 0
		}
		require.Less(s.t, busyRounds, 500, "the engine never came to rest:\n%s", strings.Join(s.log[max(len(s.log)-30, 0):], "\n"))
		s.Advance(after)
	}
}

func TestNoClusterOpensOnBothEndsOfABrokenLinkUntilItIsMended(t *testing.T) {
	for _, shape := range []struct{ nodes, size int32 }{{3, 2}, {4, 2}, {7, 2}, {6, 3}, {7, 3}, {12, 4}} {
		t.Run(fmt.Sprint(shape.nodes, " nodes by ", shape.size), func(t *testing.T) {
			s := brokenLink(t, int(shape.nodes), shape.size)
			c := s.create("train", counted(shape.nodes))
			s.waitApart(10 * time.Minute)
			s.restart()
			s.log = nil
			s.waitApart(time.Hour)
			assert.Empty(t, s.blamed())
			assert.Equal(t, shape.nodes-2, c.Status.ReadyNodes, "%v", c.Status.Problems)
			s.wantProblem(c.Status.Problems, "LinkFailed", "n1 and n2 fail together", "no route")
			assert.Equal(t, check.PhaseDegraded, s.pool.Checks["links"].Phase)

			s.SetOutcome(fake.Outcome{})
			s.wait(10 * time.Minute)
			s.wantPhase(c, lifecycle.PhaseReady)
			c.delete()
			s.settle()
			s.wantClean("n1", "n2")
		})
	}
}

func TestAPairThatFailedByBadLuckOpensAfterPassingTogether(t *testing.T) {
	s := brokenLink(t, 4, 2)
	c := s.create("train", counted(4))
	s.until(func() bool { return len(s.Node("n1").Record.Links) > 0 })
	s.log = nil
	s.SetOutcome(fake.Outcome{})
	s.settle()
	s.wantPhase(c, lifecycle.PhaseReady)
	assert.Contains(t, s.log, "start n1 Check/links (with n2)")
}

func TestOneEndOfABrokenLinkIsReplaced(t *testing.T) {
	s := brokenLink(t, 6, 2)
	spec := counted(4)
	spec.Nodes.ReplaceAfter = duration(time.Minute)
	c := s.create("train", spec)
	s.waitApart(10 * time.Minute)
	s.wantReadyOn(c, "n2", "n3", "n4", "n5")
}

func TestABrokenLinkIsRememberedForTheNextCluster(t *testing.T) {
	s := brokenLink(t, 5, 2)
	s.checks[0].ValidFor = duration(24 * time.Hour)
	first := s.create("first", counted(4))
	s.waitApart(time.Second)
	first.delete()
	s.settle()
	s.wantProblem(s.pool.Problems, "LinkFailed", "n1 and n2")

	byCount := s.ready("by-count", counted(4))
	s.wantReadyOn(byCount, "n2", "n3", "n4", "n5")
	byCount.delete()

	byName := s.create("by-name", named("n1", "n2"))
	s.waitApart(time.Hour)
	s.wantProblem(byName.Status.Problems, "LinkFailed")
	byName.delete()

	s.ready("one", named("n1", "n3"))
	s.ready("other", named("n2", "n4"))
}

func TestANodeDoesNotJoinItsOpenPeerUntilAnAdministratorSaysSo(t *testing.T) {
	for open, joins := range map[string]string{"n1": "n2", "n2": "n1"} {
		t.Run(joins, func(t *testing.T) {
			s := brokenLink(t, 6, 2)
			c := s.create("train", counted(4))
			s.waitApart(time.Second)
			c.edit(func(spec *lifecycle.Spec) { *spec = named(open, "n3") })
			s.wait(time.Minute)
			s.wantPhase(c, lifecycle.PhaseReady)

			c.edit(func(spec *lifecycle.Spec) { *spec = named("n1", "n2", "n3") })
			s.waitApart(time.Hour)
			s.wantProblem(c.Status.Problems, joins, "LinkFailed", "stays closed while "+open+" is open")
			require.NoError(t, s.engine.Unquarantine(t.Context(), joins))
			s.settle()
			s.wantPhase(c, lifecycle.PhaseReady)
		})
	}
}

func TestThePoolTriesABrokenLinkBetweenIdleNodesAgain(t *testing.T) {
	s := brokenLink(t, 4, 2)
	s.checks[0].Every = duration(time.Hour)
	s.wait(3 * time.Hour)
	assert.Empty(t, s.blamed())
	s.wantProblem(s.pool.Problems, "LinkFailed", "n1 and n2")

	s.SetOutcome(fake.Outcome{})
	s.wait(time.Hour)
	assert.Empty(t, s.pool.Problems)
	assert.Equal(t, check.PhaseComplete, s.pool.Checks["links"].Phase)
}

func TestABadNodeLeavesNoDoubtOnItsPartners(t *testing.T) {
	for _, bad := range []string{"n1", "n2"} {
		t.Run(bad, func(t *testing.T) {
			s := newSite(t, 4)
			s.checks = links(2, "")
			c := s.create("train", counted(4))
			s.groupRounds(bad)
			assert.EqualValues(t, 3, c.Status.ReadyNodes)
			for _, n := range s.Nodes() {
				assert.Empty(t, n.Record.Links, n.Name)
			}
		})
	}
}
