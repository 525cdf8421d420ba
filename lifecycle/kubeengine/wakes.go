package kubeengine

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// wakes keeps the subscribers, and the clusters that have been asked about, from one session to the next.
// It is safe for concurrent use.
type wakes struct {
	mu        sync.Mutex
	onCluster []func(paddock.Owner)
	onPool    []func()
	owners    map[types.UID]paddock.Owner
}

func (w *wakes) subscribe(cluster func(paddock.Owner), pool func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if cluster != nil {
		w.onCluster = append(w.onCluster, cluster)
	}
	if pool != nil {
		w.onPool = append(w.onPool, pool)
	}
}

func (w *wakes) remember(owner paddock.Owner) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.owners[owner.UID] = owner
}

func (w *wakes) forget(owner types.UID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.owners, owner)
}

func (w *wakes) cluster(owner paddock.Owner) {
	w.mu.Lock()
	subscribers := w.onCluster
	w.mu.Unlock()
	for _, fn := range subscribers {
		fn(owner)
	}
}

func (w *wakes) pool() {
	w.mu.Lock()
	subscribers := w.onPool
	w.mu.Unlock()
	for _, fn := range subscribers {
		fn()
	}
}

// all wakes everything, for a session that begins to act and has seen no cluster yet.
func (w *wakes) all() {
	w.mu.Lock()
	owners := slices.Collect(maps.Values(w.owners))
	w.mu.Unlock()
	for _, owner := range owners {
		w.cluster(owner)
	}
	w.pool()
}
