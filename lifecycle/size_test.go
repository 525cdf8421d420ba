package lifecycle_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

const gpu corev1.ResourceName = "example.com/gpu"

func upTo(most int32, spec lifecycle.Spec) lifecycle.Spec {
	spec.Nodes.Autoscale = &lifecycle.Autoscale{Max: most, IdleAfter: duration(10 * time.Minute)}
	return spec
}

// submit adds placed pods that each ask for so much of a resource, named after it and numbered from 1.
func (s *site) submit(c *cluster, pods int, name corev1.ResourceName, amount string) {
	s.t.Helper()
	for i := 1; i <= pods; i++ {
		require.NoError(s.t, s.SubmitPod(fake.Pod{
			Namespace: c.Status.Namespace, Name: fmt.Sprint(name, amount, "-", i), Placement: c.Status.Placement,
			Requests: corev1.ResourceList{name: resource.MustParse(amount)},
		}))
	}
}

func (s *site) finishAll() {
	for _, p := range s.Pods() {
		s.FinishPod(p.Namespace, p.Name)
	}
}

func TestAClusterGrowsByWhatItsPodsNeedCountingNodesInPreparation(t *testing.T) {
	s := newSite(t, 8)
	c := s.ready("etl", upTo(8, warmed(counted(1))))
	s.SetOutcome(fake.Outcome{Step: "PrePull", Result: fake.Stall})
	s.submit(c, 7, corev1.ResourceCPU, "2")
	s.wait(2 * time.Minute)
	s.restart()
	s.wait(2 * time.Minute)
	assert.Len(t, c.Status.AssignedNodes, 4)
	assert.True(t, c.is(lifecycle.ConditionAvailable))

	s.SetOutcome(fake.Outcome{})
	s.settle()
	s.wantReadyOn(c, "n1", "n2", "n3", "n4")
	assert.Len(t, s.Pods(), 7)
}

func TestAClusterGrowsOnlyByNodesThatFitItsPods(t *testing.T) {
	s := newSite(t, 3)
	s.EditNode("n3", func(n *corev1.Node) { n.Status.Allocatable = corev1.ResourceList{gpu: resource.MustParse("8")} })
	c := s.ready("train", upTo(3, counted(0)))
	s.submit(c, 1, gpu, "16")
	s.submit(c, 2, gpu, "4")
	s.wait(time.Minute)
	s.wantReadyOn(c, "n3")
	s.wantProblem(c.Status.Problems, "PodDoesNotFit", "gpu16-1")
}

func TestAClusterTakesWhatItsQuotaAllowsAndStaysAvailable(t *testing.T) {
	s := queuedSite(t, 5, queue.Limits{Name: queue.Default, Max: ptr[int32](3)})
	c := s.ready("etl", upTo(5, counted(1)))
	s.submit(c, 5, corev1.ResourceCPU, "4")
	s.wait(time.Minute)
	assert.Len(t, c.Status.AssignedNodes, 3)
	assert.True(t, c.is(lifecycle.ConditionAvailable))
	s.wantProblem(c.Status.Problems, "may hold at most 3")
}

func TestAnEmptyNodeLeavesAfterItsTimeAndNothingIsEvicted(t *testing.T) {
	s := newSite(t, 3)
	spec := upTo(3, counted(0))
	spec.ScaleInPolicy = isolation.Force
	c := s.ready("etl", spec)
	s.submit(c, 3, corev1.ResourceCPU, "4")
	s.settle()
	s.FinishPod("paddock-etl", "cpu4-1")
	s.wait(6 * time.Minute)
	s.restart()
	s.wait(3 * time.Minute)
	assert.Len(t, c.Status.AssignedNodes, 3)
	s.wait(2 * time.Minute)
	assert.Len(t, c.Status.AssignedNodes, 2)
	assert.Len(t, s.Pods(), 2)
	s.wantNoWritesFor(time.Hour)

	s.finishAll()
	s.wait(11 * time.Minute)
	s.wantReadyOn(c)
	s.wantClean("n1", "n2", "n3")
}

func TestOnlyAClusterWithAutoscalingLooksForPendingPods(t *testing.T) {
	s := newSite(t, 1)
	s.Inject(fake.Fault{Call: "Drainer.PlacedPods"})
	c := s.ready("etl", counted(1))
	c.edit(func(spec *lifecycle.Spec) { *spec = upTo(2, *spec) })
	_, err := s.engine.Reconcile(t.Context(), c.Cluster)
	assert.ErrorContains(t, err, "list placed pods")
}

// provisioned lets the site buy up to so many machines.
func (s *site) provisioned(most int) *site {
	s.backends.Provisioner, s.backends.Ledger = s.Provisioner(), s.Ledger()
	s.opts.Provisioning = provision.Options{Max: most}
	s.restart()
	return s
}

func (s *site) machines() []provision.Machine {
	machines, err := s.Provisioner().Machines(s.t.Context())
	require.NoError(s.t, err)
	return machines
}

func TestThePoolBuysWhatIsLackingOnceAndRetiresIt(t *testing.T) {
	s := newSite(t, 1).provisioned(10)
	s.SetProviderOutage("still booting")
	s.Inject(fake.Fault{Call: "Provisioner.Create", LostReply: true, Times: 1})
	c := s.arrive("etl", counted(3))
	s.restart()
	s.wait(time.Minute)
	assert.Len(t, s.machines(), 2)
	s.wantProblem(c.Status.Problems, "Provisioning", "still booting")

	s.SetProviderOutage("")
	s.wait(time.Hour)
	s.wantPhase(c, lifecycle.PhaseReady)
	c.delete()
	s.wait(9 * time.Minute)
	assert.Len(t, s.machines(), 2)
	s.wait(2 * time.Minute)
	assert.Empty(t, s.machines())
	s.wantClean("n1")
}

func TestAMachinesSizeIsNotLearntBeforeItIsReady(t *testing.T) {
	s := newSite(t, 0).provisioned(4)
	s.SetProviderOutage("still booting")
	c := s.ready("train", upTo(1, counted(0)))
	s.submit(c, 1, gpu, "8")
	s.wait(time.Minute)
	s.SetProviderOutage("")
	s.Step()
	node := s.machines()[0].Node
	s.SetNodeDown(node, true)
	s.wait(12 * time.Minute)
	assert.Len(t, s.machines(), 1)
	s.wantProblem(c.Status.Problems, "Provisioning", "on their way")

	s.EditNode(node, func(n *corev1.Node) { n.Status.Allocatable = corev1.ResourceList{gpu: resource.MustParse("8")} })
	s.SetNodeDown(node, false)
	s.wait(time.Minute)
	s.wantReadyOn(c, node)
}

func TestNothingIsBoughtForARequestThatMachinesWouldNotStart(t *testing.T) {
	otherKind := counted(1)
	otherKind.Nodes.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"gpu": "h100"}}
	for name, spec := range map[string]lifecycle.Spec{
		"past the limit of machines": counted(3),
		"of another kind":            otherKind,
		"by name":                    named("n9"),
		"on standby":                 onStandby(counted(1)),
		"over its quota":             {Queue: "small", Nodes: counted(2).Nodes},
	} {
		t.Run(name, func(t *testing.T) {
			s := queuedSite(t, 0, queue.Limits{Name: "small", Max: ptr[int32](1)}).provisioned(2)
			s.create("etl", spec)
			s.wait(time.Minute)
			assert.Empty(t, s.machines())
		})
	}
}

func TestBuyingStopsAfterThreeMachinesInARowHaveFailed(t *testing.T) {
	for name, breakThem := range map[string]func(*site){
		"they never join": func(s *site) { s.SetProviderOutage("no capacity") },
		"a broken check replaces them": func(s *site) {
			s.checks = check.Fixed{{Name: "gpu", Spec: check.Spec{
				Pod: &check.Pod{Image: "diag:1"}, Required: true, Reactions: check.Reactions{Quarantine: true}, Repair: []check.Rung{{Replace: true}},
			}}}
			s.SetOutcome(fake.Outcome{Step: "Check/gpu", Result: fake.Fail})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 0).provisioned(5)
			breakThem(s)
			c := s.create("etl", counted(1))
			s.round()
			assert.False(t, s.pool.BuyingStopped)
			for range 4 {
				s.wait(time.Hour)
				s.restart()
			}
			s.settle()
			// A cluster asks for another as soon as its node is quarantined, which is before that is given up.
			assert.Len(t, s.took("buy"), 3+len(s.checks))
			assert.Empty(t, s.machines())
			s.wantProblem(c.Status.Problems, "ProvisioningStopped")
			s.wantProblem(s.pool.Problems, "ProvisioningStopped")
			assert.True(t, s.pool.BuyingStopped)
		})
	}
}

func TestOnlyAnIdleAndEmptyMachineIsRetiredAndThoseWithCachesLast(t *testing.T) {
	s := newSite(t, 0).provisioned(4)
	first := s.ready("first", counted(4))
	nodes := first.Status.AssignedNodes
	first.delete()
	s.settle()
	s.arrive("team/spare", onStandby(named(nodes[0])))
	s.addPod(fake.Pod{Namespace: "web", Name: "stranger", Node: nodes[1]})
	s.runOnce("team/run", keeping("a", named(nodes[2])))
	s.runOnce("team/plain", named(nodes[3]))
	s.addPod(fake.Pod{Namespace: "logs", Name: "agent", Node: nodes[3], DaemonSet: true})

	s.wait(30 * time.Minute)
	retired := s.took("retire")
	require.Len(t, retired, 2)
	assert.Contains(t, retired[0], nodes[3])
	assert.Contains(t, retired[1], nodes[2])
}
