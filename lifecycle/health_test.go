package lifecycle_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

func links(size int32, topologyKey string) check.Fixed {
	return check.Fixed{{Name: "links", Spec: check.Spec{
		Pod: &check.Pod{Image: "diag:1"}, Group: &check.Group{Size: size, TopologyKey: topologyKey}, Required: true, Reactions: check.Reactions{Quarantine: true},
	}}}
}

// groupRounds lets every group run end only when the engine has nothing else to do, as if each took long.
// It returns the groups of each round.
func (s *site) groupRounds(bad ...string) (rounds [][][]string) {
	for {
		s.SetOutcome(fake.Outcome{Step: "Check/links", Result: fake.Stall})
		s.settle()
		var groups [][]string
		for _, n := range s.Nodes() {
			for _, t := range n.Tasks {
				if t.State == paddock.TaskRunning {
					groups = append(groups, append([]string{n.Name}, t.Peers...))
				}
			}
		}
		if len(groups) == 0 {
			return rounds
		}
		rounds = append(rounds, groups)
		s.SetOutcome(fake.Outcome{})
		for _, node := range bad {
			s.SetOutcome(fake.Outcome{Node: node, Result: fake.Fail})
		}
		s.Step()
	}
}

func (s *site) blamed() (nodes []string) {
	for _, n := range s.Nodes() {
		if slices.ContainsFunc(n.Record.Checks, func(r allocator.CheckResult) bool { return r.Failure != "" }) {
			nodes = append(nodes, n.Name)
		}
	}
	return nodes
}

func TestHealthyNodesTakeTwoRoundsAndNoMoreRunsThanNodes(t *testing.T) {
	for _, size := range []int32{2, 3} {
		for nodes := int(size); nodes <= 9; nodes++ {
			for _, racks := range []int{1, 2, 3} {
				t.Run(fmt.Sprint(nodes, " nodes in ", racks, " racks by ", size), func(t *testing.T) {
					s := newSite(t, nodes)
					for i, n := range s.Nodes() {
						s.label(n.Name, "rack", fmt.Sprint(i%racks))
					}
					s.checks = links(size, "rack")
					c := s.create("train", counted(int32(nodes)))
					rounds := s.groupRounds()
					s.wantPhase(c, lifecycle.PhaseReady)
					runs := slices.Concat(rounds...)
					assert.LessOrEqual(t, len(rounds), 2)
					assert.LessOrEqual(t, len(runs), nodes)
					assert.Len(t, slices.Compact(slices.Sorted(slices.Values(slices.Concat(runs...)))), nodes, "every node is tested")
					crosses := func(group []string) bool {
						return slices.ContainsFunc(group, func(n string) bool { return s.Node(n).Labels["rack"] != s.Node(group[0]).Labels["rack"] })
					}
					assert.Equal(t, racks > 1, slices.ContainsFunc(runs, crosses))
				})
			}
		}
	}
}

func TestOneBadNodeAmongAThousandIsFoundInFourRounds(t *testing.T) {
	s := newSite(t, 1000)
	s.checks = links(2, "rack")
	s.checks[0].Reactions.Quarantine = false
	for i, n := range s.Nodes() {
		s.label(n.Name, "rack", fmt.Sprint(i/50))
	}
	c := s.create("train", counted(1000))
	assert.LessOrEqual(t, len(s.groupRounds("n417")), 4)
	assert.Equal(t, []string{"n417"}, s.blamed())
	assert.EqualValues(t, 999, c.Status.ReadyNodes)
}

func TestAGoodNodeIsNeverBlamedForItsPartner(t *testing.T) {
	for _, bad := range [][]string{{"n1"}, {"n5"}, {"n1", "n2"}, {"n1", "n3"}} {
		t.Run(strings.Join(bad, " and "), func(t *testing.T) {
			s := newSite(t, 5)
			s.checks = links(2, "")
			s.checks[0].Reactions.Quarantine = false
			s.create("train", counted(5))
			s.groupRounds(bad...)
			assert.Equal(t, bad, s.blamed())
		})
	}
}

func TestAPairThatFailsWithNobodyElseToAskIsInconclusive(t *testing.T) {
	s := newSite(t, 2)
	s.checks = links(2, "")
	c := s.create("train", counted(2))
	s.groupRounds("n1")
	assert.Empty(t, s.blamed())
	assert.Zero(t, c.Status.ReadyNodes)
	s.wantProblem(c.Status.Problems, "CheckInconclusive", "no two good partners")
}

func TestThePoolTellsAClustersSuspectsApart(t *testing.T) {
	s := newSite(t, 4)
	s.checks = links(2, "")
	c := s.create("train", counted(2))
	s.groupRounds("n1")
	assert.Equal(t, []string{"n1"}, s.blamed())
	s.wantReadyOn(c, "n2", "n3")
	s.wantClean("n4")
}

// busyPair returns a cluster on n1 and n2 that has a job on each.
func (s *site) busyPair() *cluster {
	c := s.ready("train", counted(2))
	for _, node := range []string{"n1", "n2"} {
		s.addPod(fake.Pod{Namespace: "paddock-train", Name: node, Node: node})
	}
	return c
}

func TestThePoolTestsALoneJoinerBeforeItIsGranted(t *testing.T) {
	s := newSite(t, 4)
	s.checks = links(2, "")
	c := s.busyPair()
	c.scale(3)
	assert.Equal(t, [][][]string{{{"n3", "n4"}}}, s.groupRounds())
	s.wantReadyOn(c, "n1", "n2", "n3")
	assert.Empty(t, c.Status.Problems)
	s.wantClean("n4")
}

func TestAJoinerWithNoPartnerWaitsAndSaysWhy(t *testing.T) {
	s := newSite(t, 3)
	s.checks = links(2, "")
	c := s.busyPair()
	c.scale(3)
	assert.Empty(t, s.groupRounds())
	s.wantProblem(c.Status.Problems, "Check/links", "NoPartner")
	s.wantClean("n3")
	s.wantNoWritesFor(time.Hour)

	s.FinishPod("paddock-train", "n2")
	assert.Equal(t, [][][]string{{{"n3", "n2"}}}, s.groupRounds())
	s.wantReadyOn(c, "n1", "n2", "n3")
}

func TestAJoinerWithNoPartnerOpensUntestedIfTheCheckSaysSo(t *testing.T) {
	s := newSite(t, 3)
	s.checks = links(2, "")
	s.checks[0].Group.IfAlone = check.Open
	c := s.busyPair()
	c.scale(3)
	assert.Empty(t, s.groupRounds())
	s.wantPhase(c, lifecycle.PhaseReady)
	s.wantProblem(c.Status.Problems, "n3", "Untested")
}

func TestAnUnknownChoiceForALoneNodeIsRefused(t *testing.T) {
	s := newSite(t, 2)
	s.checks = links(2, "")
	s.checks[0].Group.IfAlone = "open"
	s.wantProblem(s.arrive("train", counted(2)).Status.Problems, "InvalidCheck", "group.ifAlone")
}

func TestAGroupLargerThanTheClusterIsNamed(t *testing.T) {
	s := newSite(t, 2)
	s.checks = links(4, "")
	s.wantProblem(s.arrive("train", counted(2)).Status.Problems, "GroupTooLarge", "groups of 4 and the cluster has 2")
}

func TestIdleNodesAreTestedInGroups(t *testing.T) {
	s := newSite(t, 5)
	s.checks = links(2, "")
	s.checks[0].Every = duration(time.Hour)
	s.SetOutcome(fake.Outcome{Node: "n3", Result: fake.Fail})
	s.wait(61 * time.Minute)
	assert.Equal(t, []string{"n3"}, s.blamed())
	assert.Equal(t, allocator.Quarantined, s.state("n3"))
}

func (s *site) report(node string, status corev1.ConditionStatus) {
	s.setCondition(node, "GpuXid", status, s.Now())
}

func TestAConditionCountsOnceItHasLastedAndRunsNoPod(t *testing.T) {
	s := newSite(t, 3)
	s.checks = check.Fixed{{Name: "xid", Spec: check.Spec{
		Condition: &check.NodeCondition{Type: "GpuXid", For: duration(2 * time.Minute)}, Required: true, Reactions: check.Reactions{Quarantine: true},
	}}}
	c := s.ready("train", counted(1))
	s.report("n1", corev1.ConditionTrue)
	s.settle()
	s.wantNoWritesFor(time.Minute)
	s.report("n1", corev1.ConditionFalse)
	s.settle()
	assert.Empty(t, s.blamed())
	s.wantNoWritesFor(time.Hour)

	s.report("n1", corev1.ConditionTrue)
	s.wait(time.Minute)
	s.report("n3", corev1.ConditionTrue)
	s.wait(5 * time.Minute)
	s.wantReadyOn(c, "n2")
	assert.Equal(t, allocator.Quarantined, s.state("n1"))
	assert.Equal(t, allocator.Idle, s.state("n3"), "the budget is spent")
	assert.Empty(t, s.took("start"))
}

func TestTheAdministratorsWordDrainsUnderThePolicyAndEndsOnlyByAnother(t *testing.T) {
	bothStores(t, 2, func(t *testing.T, s *site) {
		s.opts.ReactionBudget = intstr.FromString("0%")
		s.restart()
		c := s.ready("train", counted(1))
		s.job(c, "job", "n1")
		require.NoError(t, s.engine.Quarantine(t.Context(), "n1", "fan noise"))
		s.wait(time.Hour)
		assert.Equal(t, []string{"job"}, s.podNames())

		c.edit(func(spec *lifecycle.Spec) { spec.ScaleInPolicy = isolation.Drain })
		s.RebootNode("n1")
		s.wait(time.Hour)
		s.wantReadyOn(c, "n2")
		s.wantProblem(s.pool.Problems, "n1", "ByAdministrator", "fan noise")

		require.NoError(t, s.engine.Unquarantine(t.Context(), "n1"))
		s.settle()
		s.wantClean("n1")
		require.ErrorContains(t, s.engine.Quarantine(t.Context(), "n1", " "), "give a reason")
		require.ErrorContains(t, s.engine.Quarantine(t.Context(), "n9", "why"), `no node "n9"`)
	})
}

// repairing has a check that runs every minute, with a ladder of a reset and a reboot.
func repairing(t *testing.T) *site {
	s := newSite(t, 2)
	s.backends.Repairer = s.Repairer()
	s.restart()
	s.checks = check.Fixed{{Name: "gpu", Spec: check.Spec{
		Pod: &check.Pod{Image: "diag:1"}, Required: true, Every: duration(time.Minute), Reactions: check.Reactions{Quarantine: true},
		Repair: []check.Rung{{Pod: &check.Pod{Image: "reset:1"}}, {Pod: &check.Pod{Image: "reboot:1"}, Reboots: true}},
	}}}
	return s
}

// faultUntilRepaired fails the check on n1 until a rung has been started, and returns that.
func (s *site) faultUntilRepaired() []string {
	s.SetOutcome(fake.Outcome{Node: "n1", Step: "Check/gpu", Result: fake.Fail})
	s.Advance(time.Minute)
	s.until(func() bool {
		return slices.ContainsFunc(s.log, func(line string) bool { return strings.HasPrefix(line, "repair") })
	})
	s.SetOutcome(fake.Outcome{})
	s.wait(10 * time.Minute)
	return s.took("repair")
}

func TestANodeThatRelapsesMovesUpTheLadder(t *testing.T) {
	s := repairing(t)
	s.settle()
	assert.Equal(t, []string{"repair n1 (rung 1 (pod))"}, s.faultUntilRepaired())
	assert.Equal(t, allocator.Idle, s.state("n1"))
	assert.Equal(t, []string{"repair n1 (rung 2 (reboot))"}, s.faultUntilRepaired())
	assert.Equal(t, allocator.Idle, s.state("n1"))

	s.Advance(25 * time.Hour)
	s.settle()
	assert.Equal(t, []string{"repair n1 (rung 1 (pod))"}, s.faultUntilRepaired(), "a day later it is a new fault")
}

func TestANodeThatNoRungMendsSaysWhatWasTried(t *testing.T) {
	s := repairing(t)
	s.SetOutcome(fake.Outcome{Node: "n1", Step: "Check/gpu", Result: fake.Fail})
	s.addPod(fake.Pod{Namespace: "web", Name: "stranger", Node: "n1"})
	s.wait(10 * time.Minute)
	assert.Empty(t, s.took("repair"))

	s.FinishPod("web", "stranger")
	s.wait(time.Hour)
	assert.Len(t, s.took("repair"), 2)
	s.wantProblem(s.pool.Problems, "n1", "RepairFailed", "rung 1 (pod): done; rung 2 (reboot): the node rebooted")
}

func TestARepairThatCannotRunIsRefusedWithTheReason(t *testing.T) {
	for cause, spoil := range map[string]func(*check.Spec){
		"set reactions.quarantine": func(spec *check.Spec) { spec.Reactions.Quarantine = false },
		"rovisioner":               func(spec *check.Spec) { spec.Repair = []check.Rung{{Replace: true}} },
	} {
		t.Run(cause, func(t *testing.T) {
			s := repairing(t)
			spoil(&s.checks[0].Spec)
			s.wantProblem(s.arrive("train", counted(1)).Status.Problems, "InvalidCheck", cause)
		})
	}
}
