package kubewarm

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/warmup"
)

// slowMount is how long a pod waits for its volumes before its warnings are read.
// It is also the pause between two searches, each of which gets a new reading.
const slowMount = nodetask.ReadingLife

// lossFinder finds the pods that hang because their cache's directory is gone.
// A pod's status does not change when its mount fails, so while some pod awaits
// its mounts a timer looks for the kubelet's warning. Otherwise nothing runs.
type lossFinder struct {
	claims   *kubecache.View[*part]
	warnings *nodetask.Warnings
	// mounting has the pods that await their mounts, or a container that could not be created, by claim and under anyClaim.
	mounting *kubecache.Index[*corev1.Pod]

	mu sync.Mutex
	// since is when each of them was first seen on its node. It may have been queued for long before.
	since     map[types.UID]time.Time
	timerSet  bool
	listeners []func(paddock.Event)
	// announced is what the last search found.
	announced sets.Set[ownedLoss]
}

type ownedLoss struct {
	owner types.UID
	warmup.Loss
}

const anyClaim = "*"

func newLossFinder(pods *kubecache.View[*corev1.Pod], claims *kubecache.View[*part], warnings *nodetask.Warnings) *lossFinder {
	f := &lossFinder{claims: claims, warnings: warnings, since: map[types.UID]time.Time{}}
	f.mounting = pods.Index(func(pod *corev1.Pod) []string {
		if !mountsCache(pod) {
			return nil
		}
		return append(claimsOf(pod), anyClaim)
	})
	pods.OnChange(func(_, after *corev1.Pod) {
		if after != nil && mountsCache(after) {
			f.waitingSince(after)
		}
	})
	return f
}

// mountsCache takes a trimmed pod, which has no other volumes than those of caches.
func mountsCache(pod *corev1.Pod) bool {
	waits := kubecache.AwaitsMounts(pod) || len(kubecache.Uncreated(pod)) > 0
	return waits && len(pod.Spec.Volumes) > 0 && pod.DeletionTimestamp == nil
}

func (f *lossFinder) notify(fn func(paddock.Event)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listeners = append(f.listeners, fn)
}

// waitingSince returns when a pod was first seen waiting, and sees to it that a search follows.
func (f *lossFinder) waitingSince(pod *corev1.Pod) time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, seen := f.since[pod.UID]; !seen {
		f.since[pod.UID] = time.Now()
	}
	if !f.timerSet {
		f.timerSet = true
		time.AfterFunc(slowMount, f.search)
	}
	return f.since[pod.UID]
}

// of returns one loss for each node on which a volume's directory is missed.
func (f *lossFinder) of(ctx context.Context, id volumeID) []warmup.Loss {
	latest := map[string]time.Time{}
	note := func(node string, at time.Time) {
		if at.After(latest[node]) {
			latest[node] = at
		}
	}
	for _, pod := range f.mounting.Peek(id.claimKey().String()) {
		switch since := f.waitingSince(pod); {
		case cannotRestart(pod, id):
			note(pod.Spec.NodeName, since)
		case kubecache.AwaitsMounts(pod) && time.Since(since) >= slowMount:
			for _, w := range f.warnings.About(ctx, pod) {
				if missesDirectory(w, id) {
					note(pod.Spec.NodeName, w.At)
				}
			}
		}
	}
	var losses []warmup.Loss
	for node, at := range latest {
		losses = append(losses, warmup.Loss{Node: node, Name: id.name, Path: id.path, At: at})
	}
	return losses
}

func missesDirectory(w nodetask.Warning, id volumeID) bool {
	return w.Reason == "FailedMount" && strings.Contains(w.Message, `"`+id.diskKey().Name+`"`) &&
		strings.Contains(w.Message, "hostPath type check failed")
}

// cannotRestart reports whether the directory went after the pod's volumes were mounted, and a container now needs it.
func cannotRestart(pod *corev1.Pod, id volumeID) bool {
	link := warmup.Volume{Owner: paddock.Owner{UID: id.owner}, Name: id.name, Path: id.path}.Link()
	return slices.ContainsFunc(kubecache.Uncreated(pod), func(c corev1.ContainerStatus) bool {
		return strings.Contains(c.State.Waiting.Message, "/"+link)
	})
}

// search wakes the owner of each loss that is new, and sets the timer again while a pod waits.
func (f *lossFinder) search() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	claims, err := f.claims.List(ctx)
	found := sets.New[ownedLoss]()
	for _, claim := range claims {
		for _, loss := range f.of(ctx, claim.id) {
			found.Insert(ownedLoss{claim.id.owner, loss})
		}
	}

	f.mu.Lock()
	// Under the lock, a new pod is either seen here or sets the timer itself.
	waiting := sets.New[types.UID]()
	for _, pod := range f.mounting.Peek(anyClaim) {
		waiting.Insert(pod.UID)
	}
	maps.DeleteFunc(f.since, func(pod types.UID, _ time.Time) bool { return !waiting.Has(pod) })
	// A list that fails without a time-out means that the cache has stopped.
	stopped := err != nil && ctx.Err() == nil
	f.timerSet = len(waiting) > 0 && !stopped
	if f.timerSet {
		time.AfterFunc(slowMount, f.search)
	}
	announced, listeners := f.announced, slices.Clone(f.listeners)
	f.announced = found
	f.mu.Unlock()

	for loss := range found.Difference(announced) {
		for _, wake := range listeners {
			wake(paddock.Event{Owner: loss.owner, Node: loss.Node})
		}
	}
}
