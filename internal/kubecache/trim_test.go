package kubecache

import (
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNodesShareTheirImageNames(t *testing.T) {
	image := func() string {
		return trimNode(&corev1.Node{Status: corev1.NodeStatus{
			Images: []corev1.ContainerImage{{Names: []string{strings.Clone("example.com/app:1")}}},
		}}).Images[0]
	}
	first, second := image(), image()
	assert.Same(t, unsafe.StringData(first), unsafe.StringData(second))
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
