package nodetask

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/paddock/paddock/internal/text"
)

const (
	// slowStart is how old a pod that has not started is before its Events are read,
	// and how long a reading is used.
	slowStart    = 20 * time.Second
	readingLimit = 5 * time.Second
	// maxWarnings bounds a reading. Pods that are held up together mostly share the cause.
	maxWarnings = 500
)

// unstarted reports whether the kubelet has yet to start any of the pod's containers.
func unstarted(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
		return c.State.Running != nil || c.State.Terminated != nil
	})
}

// warnings finds out why a pod does not start. The kubelet tells of a volume or
// sandbox that fails only in an Event, and Events are too many to watch.
type warnings struct {
	events typedcorev1.EventsGetter

	mu       sync.Mutex
	readings map[string]*reading // by namespace
}

type reading struct {
	at    time.Time
	byPod func() map[types.UID]string
}

// last returns the pod's latest warning, or "" if it has none or that cannot be read.
func (w *warnings) last(ctx context.Context, pod *corev1.Pod) string {
	now := time.Now()
	if now.Sub(pod.CreationTimestamp.Time) < slowStart {
		return ""
	}
	w.mu.Lock()
	maps.DeleteFunc(w.readings, func(_ string, r *reading) bool { return now.Sub(r.at) > slowStart })
	r := w.readings[pod.Namespace]
	if r == nil {
		r = &reading{at: now, byPod: sync.OnceValue(func() map[types.UID]string { return w.read(ctx, pod.Namespace) })}
		w.readings[pod.Namespace] = r
	}
	w.mu.Unlock()
	return r.byPod()[pod.UID]
}

func (w *warnings) read(ctx context.Context, namespace string) map[types.UID]string {
	ctx, cancel := context.WithTimeout(ctx, readingLimit)
	defer cancel()
	// Every pull pod has a warning with the reason Failed, for the command that it lacks on purpose.
	list, err := w.events.Events(namespace).List(ctx, metav1.ListOptions{
		FieldSelector: "type=Warning,involvedObject.kind=Pod,reason!=Failed", Limit: maxWarnings,
	})
	if err != nil {
		return nil
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	byPod := map[types.UID]string{}
	for _, e := range list.Items {
		byPod[e.InvolvedObject.UID] = text.Head(e.Reason+": "+e.Message, messageLimit/2)
	}
	return byPod
}
