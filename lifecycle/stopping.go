package lifecycle

import (
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/node"
)

// stoppingPods remembers the terminating pods that the drainer has listed to this engine. The drainer
// lists such a pod for as long as it may run, so its word that the pod has ended can be trusted.
type stoppingPods struct {
	mu sync.Mutex
	// stopBy has the latest end of each one's grace period.
	stopBy map[types.UID]time.Time
}

// complete learns from the nodes' pods, and adds those of which only the records know.
func (s *stoppingPods) complete(nodes []*base.Node, now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.stopBy, func(_ types.UID, stopBy time.Time) bool { return now.After(stopBy.Add(isolation.KillDelay)) })
	for _, n := range nodes {
		for i := range n.Pods {
			if pod := &n.Pods[i]; !pod.StopBy.IsZero() && pod.StopBy.After(s.stopBy[pod.UID]) {
				s.stopBy[pod.UID] = pod.StopBy
			}
		}
		n.Pods = append(n.Pods, node.MayStillRun(n, now, s.watched)...)
	}
}

// watched is false for a pod that was first seen with a shorter grace period than the one that had begun.
func (s *stoppingPods) watched(noted allocator.StoppingPod) bool {
	return !s.stopBy[noted.UID].Before(noted.StopBy)
}
