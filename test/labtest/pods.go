package labtest

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Forever is a script for [NewPod] that runs until the pod is deleted.
const Forever = "trap exit TERM; sleep 86400 & wait"

// NewPod returns a pod, not yet created, that runs a shell script once in
// [Busybox] and passes Pod Security "restricted".
func NewPod(namespace, name, script string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PodSpec{
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: ptr.To[int64](2),
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot:   ptr.To(true),
				RunAsUser:      ptr.To[int64](2000),
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
			Containers: []corev1.Container{{
				Name: "main", Image: Busybox(), Command: []string{"sh", "-c", script},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: ptr.To(false),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}

// Create creates an object, and deletes it when the test ends.
func Create(t testing.TB, obj client.Object) {
	t.Helper()
	require.NoError(t, Client(t).Create(context.Background(), obj))
	t.Cleanup(func() { require.NoError(t, client.IgnoreNotFound(Client(t).Delete(context.Background(), obj))) })
}

// WaitPod waits until a pod is in a phase, and refreshes it.
func WaitPod(t testing.TB, pod *corev1.Pod, phase corev1.PodPhase) {
	t.Helper()
	Eventually(t, fmt.Sprintf("pod %s is %s", pod.Name, phase), func() error {
		if err := Client(t).Get(context.Background(), client.ObjectKeyFromObject(pod), pod); err != nil {
			return err
		}
		if pod.Status.Phase != phase {
			return fmt.Errorf("its status is %+v", pod.Status)
		}
		return nil
	})
}

// WaitGone waits until an object no longer exists.
func WaitGone(t testing.TB, obj client.Object) {
	t.Helper()
	Eventually(t, obj.GetName()+" is gone", func() error {
		if err := Client(t).Get(context.Background(), client.ObjectKeyFromObject(obj), obj); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("it exists, with the finalizers %v", obj.GetFinalizers())
	})
}

// Logs returns the output of a pod with one container on a real node.
func Logs(t testing.TB, pod *corev1.Pod) string {
	t.Helper()
	text, err := Clientset(t).CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(context.Background())
	require.NoError(t, err)
	return string(text)
}
