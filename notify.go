package paddock

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Event tells the engine that a backend would now answer a read differently.
// A backend sends it after its reads show the change, and sends none for
// changes that its reads do not show, such as heartbeats.
type Event struct {
	// Owner wakes that cluster: set it when its task, workspace, volume, guard or record changed.
	Owner types.UID
	// Node wakes whoever holds the node of that name. Set it for a task too, since
	// one owner may wait for another's to stop.
	Node string
	// Namespace, beside Node, says that only a pod of that namespace changed.
	Namespace string
	// Stopping, beside Namespace, says that this pod has been told to stop.
	Stopping bool
	// Pool wakes the pool pass and the clusters that wait for nodes: set it
	// when anything that a NodeStore lists has changed.
	Pool bool
	// All wakes everything, for a change as wide as a check's definition.
	All bool
}

// Notifier is a backend that reports its changes.
type Notifier interface {
	// Notify adds a function to call on each change. That function does not block.
	Notify(func(Event))
}

// Poller is a backend that cannot report its changes.
type Poller interface {
	// PollInterval is how often to look again while there is unfinished work.
	PollInterval() time.Duration
}
