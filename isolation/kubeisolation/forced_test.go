package kubeisolation

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/isolation"
)

func TestAForcedPodIsRememberedForTheGraceThatWasSeen(t *testing.T) {
	type state func(*corev1.Pod) *corev1.Pod
	running := func(p *corev1.Pod) *corev1.Pod {
		p.Status = corev1.PodStatus{Phase: corev1.PodRunning, StartTime: ptr.To(metav1.Now())}
		return p
	}
	deleting := func(grace int64, left time.Duration) state {
		return func(p *corev1.Pod) *corev1.Pod {
			p.DeletionGracePeriodSeconds, p.DeletionTimestamp = &grace, &metav1.Time{Time: time.Now().Add(left)}
			return p
		}
	}
	ends := func(p *corev1.Pod) *corev1.Pod { p.Status.Phase = corev1.PodFailed; return p }
	replaced := func(p *corev1.Pod) *corev1.Pod { p.UID = "next"; return p }
	gone := func(*corev1.Pod) *corev1.Pod { return nil }
	terminating, forced := deleting(60, time.Minute), deleting(0, 0)

	for name, tc := range map[string]struct {
		life []state
		want time.Duration
	}{
		"forced while terminating":    {[]state{running, terminating, forced, gone}, time.Minute + isolation.KillDelay},
		"forced while running":        {[]state{running, forced, gone}, kubeletsLeastGrace + isolation.KillDelay},
		"gone during a gap":           {[]state{running, gone}, 30*time.Second + isolation.KillDelay},
		"replaced under its name":     {[]state{running, terminating, replaced}, time.Minute + isolation.KillDelay},
		"an ordinary deletion":        {[]state{running, terminating, ends, forced, gone}, 0},
		"seen to end after the force": {[]state{running, terminating, forced, ends, gone}, 0},
		"stuck past its grace":        {[]state{running, deleting(60, -time.Hour), deleting(0, -time.Hour), gone}, 0},
		"never started":               {[]state{terminating, forced, gone}, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, woken := time.Now(), make(chan time.Time, 1)
			f := &forcedPods{pods: map[types.UID]isolation.Pod{}, ended: func(isolation.Pod) { woken <- time.Now() }}
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "job"}, Spec: corev1.PodSpec{NodeName: "n"}}
			for _, next := range tc.life {
				before := pod
				pod = next(pod.DeepCopy())
				f.track(before, pod)
			}
			assert.Empty(t, f.addTo(nil, []string{"other"}), name)
			if tc.want > 0 {
				assert.Len(t, f.addTo([]isolation.Pod{{UID: "job"}}, []string{"n"}), 1, name)
				assert.Len(t, f.addTo(nil, []string{"n"}), 1, name)
				assert.Equal(t, tc.want, (<-woken).Sub(began), name)
			}
			assert.Empty(t, f.addTo(nil, []string{"n"}), name)
		})
	}
}

func TestAnEndThatTheWatchBringsLateCostsNoWait(t *testing.T) {
	woken := 0
	f := &forcedPods{pods: map[types.UID]isolation.Pod{}, ended: func(isolation.Pod) { woken++ }}
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "n"}, Status: corev1.PodStatus{StartTime: ptr.To(metav1.Now())}}
	f.track(pod, nil)
	f.deleted(pod)
	assert.Len(t, f.addTo(nil, []string{"n"}), 1)

	pod.Status.Phase = corev1.PodSucceeded
	f.deleted(pod)
	assert.Empty(t, f.addTo(nil, []string{"n"}))
	assert.Equal(t, 1, woken)
}
