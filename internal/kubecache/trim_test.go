package kubecache

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
)

func TestANodeThatKarpenterHasYetToInitializeIsNotReadyUnlessItIsHeld(t *testing.T) {
	const registered, initialized = "karpenter.sh/registered", "karpenter.sh/initialized"
	for name, test := range map[string]struct {
		labels map[string]string
		ready  bool
	}{
		"not Karpenter's": {nil, true},
		"bought":          {map[string]string{ProvisionedByLabel: "m"}, false},
		"of a NodePool":   {map[string]string{registered: "true"}, false},
		"initialized":     {map[string]string{ProvisionedByLabel: "m", registered: "true", initialized: "true"}, true},
		"held":            {map[string]string{registered: "true", paddock.ClusterKey: "c"}, true},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: test.labels}}
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		assert.Equal(t, test.ready, trimNode(node).Ready, name)
	}
}

func TestNodesShareTheirImageNames(t *testing.T) {
	image := func() string {
		return trimNode(&corev1.Node{Status: corev1.NodeStatus{
			Images: []corev1.ContainerImage{{Names: []string{strings.Clone("example.com/app:1")}}},
		}}).Images[0]
	}
	first, second := image(), image()
	assert.Same(t, unsafe.StringData(first), unsafe.StringData(second))
}

func TestOnlyNewsOfAMachineMakesItDiffer(t *testing.T) {
	node := func(change func(*corev1.NodeStatus)) *Node {
		status := corev1.NodeStatus{
			Allocatable: corev1.ResourceList{"cpu": resource.MustParse("4"), "nvidia.com/gpu": resource.MustParse("8")},
			Conditions:  []corev1.NodeCondition{{Type: "GpuXid", Status: "False"}, {Type: "DiskPressure", Status: "False"}},
		}
		change(&status)
		return trimNode(&corev1.Node{Status: status})
	}
	before := node(func(*corev1.NodeStatus) {})
	for what, change := range map[string]func(*corev1.NodeStatus){
		"a heartbeat":   func(s *corev1.NodeStatus) { s.Conditions[0].LastHeartbeatTime = metav1.Now() },
		"a new message": func(s *corev1.NodeStatus) { s.Conditions[0].Message = "checked at noon" },
		"another order": func(s *corev1.NodeStatus) { slices.Reverse(s.Conditions) },
	} {
		after := node(change)
		assert.True(t, SameMachine(before, after), what)
		assert.Equal(t, reflect.ValueOf(before.Allocatable).Pointer(), reflect.ValueOf(after.Allocatable).Pointer(), "equal lists are shared")
	}
	for what, change := range map[string]func(*corev1.NodeStatus){
		"a fault":    func(s *corev1.NodeStatus) { s.Conditions[0].Status = "True" },
		"a lost GPU": func(s *corev1.NodeStatus) { s.Allocatable["nvidia.com/gpu"] = resource.MustParse("7") },
	} {
		assert.False(t, SameMachine(before, node(change)), what)
	}
}

func TestOnlyAnUnknownReadyConditionIsUnreachable(t *testing.T) {
	since := time.Unix(1e9, 0).UTC()
	for status, want := range map[corev1.ConditionStatus]time.Time{"True": {}, "False": {}, "Unknown": since} {
		node := trimNode(&corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.NewTime(since)},
		}}})
		assert.Equal(t, status == "True", node.Ready, status)
		assert.Equal(t, want, node.UnreachableSince, status)
	}
}

func TestOnlyAHelperPodKeepsItsStatus(t *testing.T) {
	pod := func(label string) *corev1.Pod {
		return trimPod(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{label: ""}, ManagedFields: []metav1.ManagedFieldsEntry{{}}},
			Spec:       corev1.PodSpec{NodeName: "n", Containers: []corev1.Container{{Name: "c", Image: "i", Command: []string{"true"}}}},
			Status:     corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted"},
		})
	}
	assert.Equal(t, &corev1.Pod{Spec: corev1.PodSpec{NodeName: "n"}, Status: corev1.PodStatus{Phase: corev1.PodFailed}}, pod("app"))
	assert.Equal(t, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{TaskLabel: ""}},
		Spec:       corev1.PodSpec{NodeName: "n", Containers: []corev1.Container{{Name: "c", Image: "i"}}},
		Status:     corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted"},
	}, pod(TaskLabel))
}

func TestATrimmedPodStillNamesItsCluster(t *testing.T) {
	affinity := func(operator corev1.NodeSelectorOperator) *corev1.Affinity {
		term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: "rack", Operator: "In", Values: []string{"r1"}}, {Key: paddock.ClusterKey, Operator: operator, Values: []string{"etl"}},
		}}
		return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		}}
	}
	tolerates := func(cluster string) []corev1.Toleration {
		return []corev1.Toleration{{Key: "gpu", Value: "yes"}, {Key: paddock.ClusterKey, Value: cluster}}
	}
	for name, tc := range map[string]struct {
		spec corev1.PodSpec
		want string
	}{
		"by its selector first":        {corev1.PodSpec{NodeSelector: map[string]string{paddock.ClusterKey: "etl"}, Tolerations: tolerates("other")}, "etl"},
		"by its affinity":              {corev1.PodSpec{Affinity: affinity("In")}, "etl"},
		"by a toleration":              {corev1.PodSpec{Tolerations: tolerates("etl")}, "etl"},
		"not by avoiding it":           {corev1.PodSpec{Affinity: affinity("NotIn")}, ""},
		"not by tolerating everything": {corev1.PodSpec{Tolerations: []corev1.Toleration{{Operator: "Exists"}}}, ""},
	} {
		assert.Equal(t, tc.want, ClusterOf(trimPod(&corev1.Pod{Spec: tc.spec})), name)
	}
}
