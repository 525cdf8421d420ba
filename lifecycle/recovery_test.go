package lifecycle_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
)

// setCondition gives a node a condition, or with no status takes it away.
func (s *site) setCondition(node string, kind corev1.NodeConditionType, status corev1.ConditionStatus, since time.Time) {
	s.EditNode(node, func(n *corev1.Node) {
		n.Status.Conditions = slices.DeleteFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind })
		if status != "" {
			n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{Type: kind, Status: status, LastTransitionTime: metav1.NewTime(since)})
		}
	})
}

func watching(name string, condition check.NodeCondition, ladder ...check.Rung) check.Definition {
	return check.Definition{Name: name, Spec: check.Spec{Condition: &condition, Required: true, Reactions: check.Reactions{Quarantine: true}, Repair: ladder}}
}

func reboot() check.Rung { return check.Rung{Pod: &check.Pod{Image: "reboot:1"}, Reboots: true} }

func TestOnlyAHealthyReadingIsARecovery(t *testing.T) {
	for name, tc := range map[string]struct{ fault, unclear, healthy corev1.ConditionStatus }{
		"True turns Unknown":  {corev1.ConditionTrue, corev1.ConditionUnknown, corev1.ConditionFalse},
		"True is removed":     {corev1.ConditionTrue, "", corev1.ConditionFalse},
		"False turns Unknown": {corev1.ConditionFalse, corev1.ConditionUnknown, corev1.ConditionTrue},
		"Unknown is removed":  {corev1.ConditionUnknown, "", corev1.ConditionFalse},
	} {
		for _, quarantine := range []bool{true, false} {
			t.Run(name, func(t *testing.T) {
				s := newSite(t, 1)
				s.checks = check.Fixed{watching("xid", check.NodeCondition{Type: "GpuXid", Status: tc.fault})}
				s.checks[0].Reactions.Quarantine = quarantine
				s.report("n1", tc.fault)
				s.settle()
				s.report("n1", tc.unclear)
				c := s.create("train", counted(1))
				s.wait(time.Minute)
				s.wantNoWritesFor(time.Hour)
				assert.Zero(t, c.Status.ReadyNodes)
				s.wantProblem(slices.Concat(s.pool.Problems, c.Status.Problems), "n1", "only a healthy reading is a recovery")

				s.report("n1", tc.healthy)
				s.wait(time.Minute)
				s.wantReadyOn(c, "n1")
			})
		}
	}
}

func TestAnUnclearReadingIsNoFaultOnANodeThatWasWell(t *testing.T) {
	s := newSite(t, 1)
	s.checks = check.Fixed{watching("xid", check.NodeCondition{Type: "GpuXid"})}
	s.report("n1", corev1.ConditionUnknown)
	s.ready("train", counted(1))
	s.wantNoWritesFor(time.Hour)
}

func TestAnyOtherReadingBreaksARunOfHealthyOnes(t *testing.T) {
	for _, other := range []corev1.ConditionStatus{corev1.ConditionUnknown, corev1.ConditionTrue} {
		t.Run(string(other), func(t *testing.T) {
			s := newSite(t, 1)
			s.checks = check.Fixed{watching("xid", check.NodeCondition{Type: "GpuXid", For: duration(time.Minute)})}
			s.report("n1", corev1.ConditionTrue)
			s.wait(2 * time.Minute)
			for range 5 {
				s.report("n1", corev1.ConditionFalse)
				s.wait(12 * time.Second)
				s.report("n1", other)
				s.wait(5 * time.Second)
			}
			assert.Equal(t, allocator.Quarantined, s.state("n1"))
		})
	}
}

func TestAConditionHasLastedWhateverItsAgentSaysOfItsAge(t *testing.T) {
	for name, stated := range map[string]func(now time.Time) time.Time{
		"renewed":  func(now time.Time) time.Time { return now },
		"ahead":    func(now time.Time) time.Time { return now.Add(time.Hour) },
		"left out": func(time.Time) time.Time { return time.Time{} },
	} {
		for where, meanwhile := range map[string]func(*site, int){
			"idle": func(*site, int) {},
			"claimed meanwhile": func(s *site, report int) {
				if report == 1 {
					s.create("train", counted(1))
				}
			},
		} {
			t.Run(name+", "+where, func(t *testing.T) {
				bothStores(t, 1, func(t *testing.T, s *site) {
					s.checks = check.Fixed{watching("xid", check.NodeCondition{Type: "GpuXid", For: duration(8 * time.Second)})}
					for report := range 3 {
						require.Empty(t, s.blamed(), "it has lasted %d s", 3*report)
						s.setCondition("n1", "GpuXid", corev1.ConditionTrue, stated(s.Now()))
						s.restart()
						meanwhile(s, report)
						s.wait(3 * time.Second)
					}
					assert.Equal(t, allocator.Quarantined, s.state("n1"))

					s.clusters = nil
					s.report("n1", corev1.ConditionFalse)
					s.wait(time.Minute)
					s.wantClean("n1")
				})
			})
		}
	}
}

func TestAConditionThatComesAndGoesHasNotLasted(t *testing.T) {
	s := newSite(t, 1)
	s.checks = check.Fixed{watching("xid", check.NodeCondition{Type: "GpuXid", For: duration(8 * time.Second)})}
	for range 5 {
		s.report("n1", corev1.ConditionTrue)
		s.wait(6 * time.Second)
		s.report("n1", corev1.ConditionFalse)
		s.wait(time.Second)
	}
	s.wantClean("n1")
}

// fault is a way for n1 to fail a check whose repair is a reboot.
type fault struct {
	check        check.Definition
	begin, clear func(*site)
}

func faultsOfEachKind() map[string]fault {
	reports := func(status corev1.ConditionStatus) func(*site) { return func(s *site) { s.report("n1", status) } }
	runs := func(result fake.Result) func(*site) {
		return func(s *site) { s.SetOutcome(fake.Outcome{Node: "n1", Step: "Check/gpu", Result: result}) }
	}
	xid := watching("xid", check.NodeCondition{Type: "GpuXid"}, reboot())
	gpu := check.Definition{Name: "gpu", Spec: check.Spec{
		Pod: &check.Pod{Image: "diag:1"}, Required: true, Every: duration(time.Hour), Reactions: check.Reactions{Quarantine: true}, Repair: []check.Rung{reboot()},
	}}
	return map[string]fault{
		"a condition turns False":   {xid, reports(corev1.ConditionTrue), reports(corev1.ConditionFalse)},
		"a condition turns Unknown": {xid, reports(corev1.ConditionTrue), reports(corev1.ConditionUnknown)},
		"a pod would pass":          {gpu, runs(fake.Fail), runs(fake.Succeed)},
	}
}

// failUnderAJob has n1 fail while a pod of the namespace runs on it, and returns right after the verdict.
func failUnderAJob(t *testing.T, f fault, namespace string) *site {
	s := repairing(t)
	s.checks = check.Fixed{f.check}
	if namespace == "paddock-train" {
		s.ready("train", lifecycle.Spec{Nodes: lifecycle.Nodes{Names: []string{"n1"}}})
	}
	s.addPod(fake.Pod{Namespace: namespace, Name: "job", Node: "n1"})
	s.settle()
	f.begin(s)
	s.Advance(time.Hour)
	s.settle()
	require.Equal(t, []string{"n1"}, s.blamed())
	return s
}

func TestARepairStartsOnlyForAFaultThatTheNodeHasNow(t *testing.T) {
	for name, f := range faultsOfEachKind() {
		for _, namespace := range []string{"paddock-train", "web"} {
			t.Run(name+" under a pod of "+namespace, func(t *testing.T) {
				s := failUnderAJob(t, f, namespace)
				f.clear(s)
				s.Advance(time.Second)
				s.FinishPod(namespace, "job")
				s.wait(5 * time.Hour)
				assert.Empty(t, s.took("repair"))
			})
			t.Run(name+", but not under a pod of "+namespace, func(t *testing.T) {
				s := failUnderAJob(t, f, namespace)
				s.wait(45 * time.Second)
				s.FinishPod(namespace, "job")
				s.settle()
				assert.Equal(t, []string{"repair n1 (rung 1 (reboot))"}, s.took("repair"))
			})
		}
	}
}

func TestOneRebootMendsTwoFaults(t *testing.T) {
	for firstName, first := range faultsOfEachKind() {
		t.Run(firstName, func(t *testing.T) {
			s := repairing(t)
			s.checks = check.Fixed{first.check, watching("link", check.NodeCondition{Type: "LinkDown"}, reboot())}
			s.addPod(fake.Pod{Namespace: "web", Name: "job", Node: "n1"})
			first.begin(s)
			s.setCondition("n1", "LinkDown", corev1.ConditionTrue, s.Now())
			s.wait(2 * time.Hour)
			boot := s.Node("n1").Status.NodeInfo.BootID
			s.FinishPod("web", "job")
			s.until(func() bool { return s.Node("n1").Status.NodeInfo.BootID != boot })

			// The agents take a while to notice.
			s.wait(40 * time.Second)
			first.clear(s)
			s.setCondition("n1", "LinkDown", corev1.ConditionFalse, s.Now())
			s.wait(5 * time.Hour)
			assert.Len(t, s.took("repair"), 1)
		})
	}
}

func TestALadderThatIsUsedUpHoldsUpNoOther(t *testing.T) {
	s := repairing(t)
	s.checks = check.Fixed{watching("link", check.NodeCondition{Type: "LinkDown"}, reboot()), watching("xid", check.NodeCondition{Type: "GpuXid"}, reboot())}
	s.setCondition("n1", "LinkDown", corev1.ConditionTrue, s.Now())
	s.report("n1", corev1.ConditionTrue)
	s.wait(time.Hour)
	assert.Len(t, s.took("repair"), 2)
	s.wantProblem(s.pool.Problems, "n1", "RepairFailed")
}

func TestAWorkerThatIsDrainedElsewhereIsRepairedOnItsLastFail(t *testing.T) {
	s := repairing(t)
	s.checks[0].Pod, s.checks[0].Slurm = nil, &check.Slurm{Script: "#!/bin/sh"}
	s.SetOutcome(fake.Outcome{Node: "n1", Step: "Check/gpu", Result: fake.Fail})
	s.wait(time.Hour)
	assert.Equal(t, []string{"repair n1 (rung 1 (pod))"}, s.took("repair"))
}
