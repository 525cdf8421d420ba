package isolationtest

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/isolation"
)

// DemandHarness is a [DrainerHarness] that can also make pods wait.
type DemandHarness interface {
	DrainerHarness
	// AddWaitingPod makes a pod with this Name, Requests, NodeSelector and Tolerations, and has
	// the scheduler try it. No node matches its selector. It creates the namespace if need be.
	AddWaitingPod(t *testing.T, namespace string, pod isolation.PlacedPod)
}

// RunDemand checks the methods of [isolation.Demand].
func RunDemand(t *testing.T, h DemandHarness) {
	t.Helper()
	drainer := h.NewDrainer(t)
	setUp := func(t *testing.T) *demandSuite {
		s := &demandSuite{drainerSuite: drainerSuite{t: t, h: h, drainer: drainer}, harness: h}
		s.owner, s.namespace = conformance.Owner(), conformance.Name()
		t.Cleanup(func() { drainer.Unwatch(s.owner.UID) })
		return s
	}
	conformance.Run(t, setUp, []conformance.Rule[*demandSuite]{
		{Text: "a pod that finds no node is announced, and described as it is", Check: (*demandSuite).describesWaiting},
		{Text: "only the owner's own pods in its namespace are listed", Check: (*demandSuite).selectsPlaced},
		{Text: "a pod that ends or is told to is no longer listed", Check: (*demandSuite).dropsEnding},
		{Text: "an owner that is unwatched does not disturb another, and can ask again", Check: (*demandSuite).unwatches},
		{Text: "a survey has others' unfinished pods, and tells which stay on their nodes", Check: (*demandSuite).surveysNeighbours},
		{Text: "an owner that has surveyed hears of a new pod that stays on its node", Check: (*demandSuite).announcesResidents},
	})
}

type demandSuite struct {
	drainerSuite
	harness   DemandHarness
	owner     paddock.Owner
	namespace string
}

func (s *demandSuite) awaitPlaced(what string, ok func([]isolation.PlacedPod) bool) []isolation.PlacedPod {
	s.t.Helper()
	return conformance.Await(s.t, what, func() ([]isolation.PlacedPod, error) {
		return s.drainer.PlacedPods(s.t.Context(), s.owner, s.namespace)
	}, ok)
}

func (s *demandSuite) awaitCount(count int) []isolation.PlacedPod {
	s.t.Helper()
	return s.awaitPlaced("just the placed pods are listed", func(pods []isolation.PlacedPod) bool { return len(pods) == count })
}

// placed describes a running pod of the owner, on a new node.
func (s *demandSuite) placed() isolation.Pod {
	pod := s.plain()
	pod.Namespace, pod.Cluster = s.namespace, s.owner.Label()
	return pod
}

// addWaiting returns a new pod of the owner, once the drainer has told the owner of it.
func (s *demandSuite) addWaiting() isolation.PlacedPod {
	s.t.Helper()
	pod := isolation.PlacedPod{
		Name:         conformance.Name(),
		Requests:     corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1500m"), "example.com/gpu": resource.MustParse("2")},
		NodeSelector: map[string]string{paddock.ClusterKey: s.owner.Label(), "example.com/rack": "r7"},
		Tolerations:  []corev1.Toleration{{Key: "example.com/gpu", Operator: corev1.TolerationOpExists}},
	}
	await := conformance.Watch(s.t, s.drainer)
	s.harness.AddWaitingPod(s.t, s.namespace, pod)
	await(func(e paddock.Event) bool { return e.Owner == s.owner.UID })
	return pod
}

func (s *demandSuite) describesWaiting() {
	s.awaitCount(0)
	want := s.addWaiting()
	got := s.awaitPlaced("the pod is unschedulable", func(pods []isolation.PlacedPod) bool { return len(pods) == 1 && pods[0].Unschedulable })[0]
	assert.Equal(s.t, want.Name, got.Name)
	assert.Empty(s.t, got.Node)
	assert.Equal(s.t, want.NodeSelector, got.NodeSelector)
	assert.Subset(s.t, got.Tolerations, want.Tolerations, "admission may add more")
	for kind, quantity := range want.Requests {
		assert.Zero(s.t, quantity.Cmp(got.Requests[kind]), kind)
	}
}

func (s *demandSuite) selectsPlaced() {
	for _, spoil := range []func(*isolation.Pod){
		func(p *isolation.Pod) { p.Cluster = "" },
		func(p *isolation.Pod) { p.Cluster = "other" },
		func(p *isolation.Pod) { p.Namespace = conformance.Name() },
		func(p *isolation.Pod) { p.DaemonSet = true },
	} {
		other := s.placed()
		spoil(&other)
		s.add(other)
	}
	own := s.add(s.placed())
	got := s.awaitCount(1)[0]
	assert.Equal(s.t, own.Name, got.Name)
	assert.Equal(s.t, own.Node, got.Node)
	assert.False(s.t, got.Unschedulable)
}

func (s *demandSuite) dropsEnding() {
	finished, deleted := s.add(s.placed()), s.add(s.placed())
	s.awaitCount(2)
	s.finish(finished)
	assert.Equal(s.t, deleted.Name, s.awaitCount(1)[0].Name)
	require.NoError(s.t, s.drainer.Delete(s.t.Context(), deleted))
	s.awaitCount(0)
}

func (s *demandSuite) unwatches() {
	neighbour := conformance.Owner()
	_, err := s.drainer.PlacedPods(s.t.Context(), neighbour, s.namespace)
	require.NoError(s.t, err)
	s.awaitCount(0)
	s.drainer.Unwatch(neighbour.UID)
	s.drainer.Unwatch(neighbour.UID)
	s.addWaiting()

	s.drainer.Unwatch(s.owner.UID)
	s.awaitCount(1)
	s.addWaiting()
}

// awaitNeighbours waits until a survey has just these pods on a node. It maps their names to whether they are resident.
func (s *demandSuite) awaitNeighbours(node string, want map[string]bool) {
	s.t.Helper()
	survey := func() (map[string]bool, error) {
		around, err := s.drainer.Survey(s.t.Context(), s.owner, s.namespace)
		if err != nil {
			return nil, err
		}
		found := map[string]bool{}
		for _, pod := range around.Neighbours {
			if pod.Node == node {
				found[pod.Name] = pod.Resident
			}
		}
		return found, nil
	}
	conformance.Await(s.t, "the survey has just the node's other pods", survey, func(found map[string]bool) bool { return maps.Equal(found, want) })
}

func (s *demandSuite) surveysNeighbours() {
	node := s.add(s.placed()).Node
	beside := func(pod isolation.Pod) isolation.Pod {
		pod.Namespace, pod.Name, pod.Node = conformance.Name(), conformance.Name(), node
		return s.add(pod)
	}
	passing, agent, exempt := beside(isolation.Pod{}), beside(isolation.Pod{DaemonSet: true}), beside(isolation.Pod{Exempt: true})
	s.awaitCount(1)
	s.awaitNeighbours(node, map[string]bool{passing.Name: false, agent.Name: true, exempt.Name: true})
	s.finish(passing)
	s.awaitNeighbours(node, map[string]bool{agent.Name: true, exempt.Name: true})
}

func (s *demandSuite) announcesResidents() {
	agent := s.plain()
	agent.DaemonSet = true
	s.awaitCount(0)
	await := conformance.Watch(s.t, s.drainer)
	s.awaitNeighbours(agent.Node, nil)
	s.add(agent)
	await(func(e paddock.Event) bool { return e.Owner == s.owner.UID })
	s.awaitNeighbours(agent.Node, map[string]bool{agent.Name: true})
}
