package fit_test

// The lab compares each rule with the real scheduler. These tests are of what it cannot be asked: nodes as they would be.

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/isolation"
)

const zone = corev1.LabelTopologyZone

func cpus(amount string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
}

func unborn(like string) func(func(*fit.Node) bool) {
	return func(yield func(*fit.Node) bool) {
		for i, more := 0, true; more; i++ {
			more = yield(&fit.Node{Name: fmt.Sprint("new-", i), Allocatable: cpus("4"), Unborn: true, Like: like})
		}
	}
}

func times(count int, pod func(i int) *fit.Pod) (pods []*fit.Pod) {
	for i := range count {
		pods = append(pods, pod(i))
	}
	return pods
}

func TestADaemonSetCountsOnceAndOnlyWhereItWouldLand(t *testing.T) {
	agent := fit.PodFrom("system", "agent", &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		HostNetwork: true, NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
		Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{ContainerPort: 9100}}, Resources: corev1.ResourceRequirements{Limits: cpus("1")}}},
	}})
	running := isolation.Neighbour{PlacedPod: &fit.Pod{Namespace: "system", Node: "has-it", Requests: cpus("1")}, DaemonSet: "agent", Resident: true}
	s := fit.New(&isolation.Surroundings{DaemonSets: []*fit.Pod{agent}, Neighbours: []isolation.Neighbour{running}})
	node := func(name, system string) *fit.Node {
		return s.Vacate(&fit.Node{Name: name, Labels: map[string]string{corev1.LabelOSStable: system}, Allocatable: cpus("4")})
	}
	three, four := s.Filter(&fit.Pod{Requests: cpus("3")}), s.Filter(&fit.Pod{Requests: cpus("4")})
	for _, n := range []*fit.Node{node("has-it", "linux"), node("lacks-it", "linux"), s.Vacate(&fit.Node{Unborn: true, Allocatable: cpus("4")})} {
		assert.Empty(t, three.Why(n), n.Name)
		assert.Contains(t, four.Why(n), "DaemonSets", n.Name)
	}
	assert.Empty(t, four.Why(node("other", "windows")))
	assert.Contains(t, s.Filter(&fit.Pod{HostPorts: []corev1.ContainerPort{{HostPort: 9100}}}).Why(node("lacks-it", "linux")), "host port 9100")
}

func TestPodsThatWouldLeaveANodeDoNotBearOnIt(t *testing.T) {
	inZone := map[string]string{zone: "a"}
	loner := &fit.Pod{Node: "held", Requests: cpus("4"), PodAntiAffinity: []corev1.PodAffinityTerm{{TopologyKey: zone, LabelSelector: &metav1.LabelSelector{}}}}
	s := fit.New(&isolation.Surroundings{NodeLabels: map[string]map[string]string{"held": inZone}, Neighbours: []isolation.Neighbour{{PlacedPod: loner}}})
	filter := s.Filter(&fit.Pod{Requests: cpus("4")})
	assert.Empty(t, filter.Why(s.Vacate(&fit.Node{Name: "held", Labels: inZone, Allocatable: cpus("4")})))
	assert.Contains(t, filter.Why(s.Vacate(&fit.Node{Name: "beside", Labels: inZone})), "another pod's anti-affinity")
}

func TestPackCountsTheNodesThatPodsNeed(t *testing.T) {
	small := times(9, func(int) *fit.Pod { return &fit.Pod{Requests: cpus("1")} })
	assert.Equal(t, 3, fit.New(nil).Pack(small, unborn(""), 10))
	assert.Equal(t, 2, fit.New(nil).Pack(small, unborn(""), 2))
	assert.Zero(t, fit.New(nil).Pack([]*fit.Pod{{Requests: cpus("5")}}, unborn(""), 10))

	serving := times(3, func(int) *fit.Pod { return &fit.Pod{HostPorts: []corev1.ContainerPort{{HostPort: 80}}} })
	assert.Equal(t, 3, fit.New(nil).Pack(serving, unborn(""), 10))
}

func TestAMachineHasTheDevicesOfTheNodeThatItIsLike(t *testing.T) {
	around := &isolation.Surroundings{
		DeviceClasses: []*resourcev1.DeviceClass{{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}},
		DeviceSlices: []*resourcev1.ResourceSlice{{Spec: resourcev1.ResourceSliceSpec{
			Driver: "example.com", NodeName: ptr.To("two-gpus"), Pool: resourcev1.ResourcePool{Name: "two-gpus", ResourceSliceCount: 1},
			Devices: []resourcev1.Device{{Name: "first"}, {Name: "second"}},
		}}},
	}
	pods := times(5, func(i int) *fit.Pod {
		claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}}
		claim.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{
			DeviceClassName: "gpu", AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: 1,
		}}}
		around.DeviceClaims = append(around.DeviceClaims, claim)
		return &fit.Pod{DeviceClaims: []string{claim.Name}}
	})
	assert.Equal(t, 3, fit.New(around).Pack(pods, unborn("two-gpus"), 10))
	assert.Zero(t, fit.New(around).Pack(pods, unborn("no-gpus"), 10))
	assert.Equal(t, 1, fit.New(around).Pack(pods, unborn(""), 10), "one is bought to learn from")
}

func TestTheCommonestCauseComesFirst(t *testing.T) {
	tainted := &fit.Node{Taints: []corev1.Taint{{Key: "spot", Effect: corev1.TaintEffectNoSchedule}}}
	why := fit.New(nil).Filter(&fit.Pod{Requests: cpus("8")}).Explain([]*fit.Node{{Allocatable: cpus("4")}, tainted, tainted})
	assert.Equal(t, "on 2 of 3, it does not tolerate the taint spot:NoSchedule; on 1 of 3, it asks for 8 of cpu, which is more than the node has", why)
}
