package warmup

import (
	"context"

	"github.com/paddock/paddock"
)

// ServePrefix is followed by a warm-up's name in the step of a task that offers its version to other nodes.
// A task that copies one has the warm-up's own step.
const ServePrefix = "Serve/"

// ReasonUnreachable is that of a copy that never got an answer from its server.
const ReasonUnreachable = "PeerUnreachable"

// Relay copies versions from node to node, for the warm-ups that fill [Once]. Its tasks are
// the platform's, so their keys name no namespace. Package kubewarm implements it.
type Relay interface {
	// Observe and Remove are as in a [CacheWarmer]. A server takes copies
	// while it is running with neither a Reason nor a Message.
	Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error)
	Remove(ctx context.Context, key paddock.TaskKey) error
	// Start begins a task, which is aborted unless the node's label is still the request's.
	// It may return a [paddock.RefusedError].
	Start(ctx context.Context, r RelayRequest) error
	// Progress returns what was last heard of a running copy, or zero. It never waits, and its changes send no event.
	Progress(key paddock.TaskKey) Progress
}

// RelayRequest asks for a server or, with From, for a copy.
//
// A server offers a version until it is removed, and only to the copies that name it. It
// fails with [ReasonDamaged] if the version is gone, or differs from when it was first shown.
//
// A copy is done once it has all of the version, with its owners, modes and links. It may take that from
// other copies of the same server. It can fail with [ReasonUnreachable] and [ReasonNotEnoughDisk].
type RelayRequest struct {
	paddock.TaskRequest
	// Path lies under the cache root: the version to offer, or the empty one to fill.
	Path string
	// Label is the node's [paddock.ClusterKey] label, or empty if it has none.
	Label string
	// From is the key of a server.
	From *paddock.TaskKey
	// MustBeShown has a server take a version that was never shown for damaged. Only that look proves a version
	// whole, unless its own cluster has filled it since the node's last boot, and knows that no purge has begun.
	MustBeShown bool
}

// Progress is how far a copy has come.
type Progress struct{ Bytes, Total, BytesPerSecond int64 }
