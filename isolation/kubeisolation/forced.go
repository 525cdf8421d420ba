package kubeisolation

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/isolation"
)

// kubeletsLeastGrace is what the kubelet gives a pod that was deleted with none.
const kubeletsLeastGrace = 2 * time.Second

// forcedPods remembers the pods that were deleted by force, for as long as their
// containers may still run. Their objects go at once, but the kubelet keeps to a
// grace period that has begun. An ordinary deletion differs in that the pod finishes first.
type forcedPods struct {
	// ended is called once a pod is no longer remembered.
	ended func(isolation.Pod)

	mu   sync.Mutex
	pods map[types.UID]isolation.Pod
}

// track follows the cache under its lock, so that a pod is always in one of the two.
func (f *forcedPods) track(before, after *corev1.Pod) {
	if before == nil {
		return
	}
	remains := after != nil && after.UID == before.UID
	switch {
	case remains && finished(after):
		f.remove(before.UID)
	case remains && hasNoGrace(after) && mayRun(before):
		f.add(before, kubeletsLeastGrace)
	case !remains && mayRun(before):
		// If its deletion was not seen, it may have been an ordinary one at first.
		seconds := ptr.Deref(before.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
		f.add(before, time.Duration(seconds)*time.Second)
	}
}

// deleted takes a pod's last state. A fresh read can find a pod gone before the
// watch has brought its end, which looks like force until then.
func (f *forcedPods) deleted(last *corev1.Pod) {
	if finished(last) {
		f.forget(last.UID)
	}
}

// mayRun is false for a pod that no kubelet has taken up, and for a mirror, whose deletion stops nothing.
func mayRun(pod *corev1.Pod) bool {
	// The cache has these for helper pods, which are removed without waiting for their phase.
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	stopped := len(containers) > 0 && !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.State.Running != nil })
	return pod.Status.StartTime != nil && !finished(pod) && !stopped && !static(pod)
}

func hasNoGrace(pod *corev1.Pod) bool {
	return ptr.Equal(pod.DeletionGracePeriodSeconds, ptr.To[int64](0))
}

// add keeps the first grace period that it sees of a pod, which is the one that the kubelet has.
// grace is for a pod that was not terminating yet.
func (f *forcedPods) add(pod *corev1.Pod, grace time.Duration) {
	p := describe(pod)
	p.Gone = true
	if p.StopBy.IsZero() {
		p.StopBy = time.Now().UTC().Add(grace)
	}
	left := time.Until(p.StopBy.Add(isolation.KillDelay))
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, known := f.pods[p.UID]; known || left <= 0 {
		return
	}
	f.pods[p.UID] = p
	time.AfterFunc(left, func() { f.forget(p.UID) })
}

func (f *forcedPods) remove(uid types.UID) (isolation.Pod, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p, known := f.pods[uid]
	delete(f.pods, uid)
	return p, known
}

func (f *forcedPods) forget(uid types.UID) {
	if p, known := f.remove(uid); known {
		f.ended(p)
	}
}

// addTo completes the pods that the cache has just shown for the sorted nodes.
func (f *forcedPods) addTo(pods []isolation.Pod, nodes []string) []isolation.Pod {
	f.mu.Lock()
	defer f.mu.Unlock()
	pods = slices.DeleteFunc(pods, func(p isolation.Pod) bool {
		_, forced := f.pods[p.UID]
		return forced
	})
	for _, p := range f.pods {
		if _, asked := slices.BinarySearch(nodes, p.Node); asked {
			pods = append(pods, p)
		}
	}
	return pods
}
