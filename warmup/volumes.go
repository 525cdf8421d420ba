package warmup

import (
	"cmp"
	"context"
	"path"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// Volumes keeps the claims through which a tenant mounts its caches, and watches what
// concerns them in its namespace. As a [paddock.Notifier] it wakes the owner.
type Volumes interface {
	// List returns the owner's volumes of which any part exists, in any order.
	// For an owner with only a Manager it returns all of that manager's.
	List(ctx context.Context, owner paddock.Owner) ([]Volume, error)
	// Ensure takes the next step to make the volume with this Owner, Namespace,
	// Name and Path usable. While it can only wait, it returns a [paddock.RefusedError]
	// that says for what. It also refuses, by an uncached read, to give a volume to a namespace that is not its Tenant.
	Ensure(ctx context.Context, v Volume) error
	// Remove deletes the volume and its claim. It does not wait for them to go.
	Remove(ctx context.Context, v Volume) error

	// Losses returns, in any order, the caches that a pod is waiting for in vain.
	// It makes no request while no pod that mounts a cache is slow to start.
	Losses(ctx context.Context, owner paddock.Owner) ([]Loss, error)

	// Contents returns a hash of each of a namespace's sources that exists, and from then on watches
	// just these for the owner. Nobody who cannot read a Secret can test a guess against its hash.
	// A source that it may not read is a [paddock.RefusedError].
	Contents(ctx context.Context, owner types.UID, namespace string, sources []Source) (map[Source]string, error)
	// Unwatch ends the owner's watches.
	Unwatch(owner types.UID)
}

// Loss says that a volume leads nowhere on a node.
type Loss struct {
	// Node is the Kubernetes Node's name.
	Node string
	// Name and Path are those of the [Volume].
	Name, Path string
	// At is the last time that the directory was found missing.
	At time.Time
}

// Volume exposes one link, on all of its owner's nodes.
type Volume struct {
	Owner     paddock.Owner
	Namespace string
	// Tenant, if set, is the UID that the Namespace must have. A namespace that was deleted and made again
	// is another tenant, and a cache may not show that yet. Only Ensure reads it, and List leaves it empty.
	Tenant types.UID
	// Name is the warm-up's.
	Name string
	// Path lies under the cache root. Volumes of one name and different paths can exist side by side.
	// It is empty in a volume that was stored without one; see [Volume.Link].
	Path string
	// ClaimName is what pods mount. It is the same for the same owner, name and path.
	ClaimName string
	State     VolumeState
}

// Link returns what the volume exposes, as a path under the cache root.
func (v Volume) Link() string { return cmp.Or(v.Path, path.Join(string(v.Owner.UID), v.Name)) }

// VolumeState says what a volume needs.
type VolumeState string

// The states of a volume.
const (
	// VolumeBinding needs only time.
	VolumeBinding VolumeState = "Binding"
	// VolumeReady can be mounted.
	VolumeReady VolumeState = "Ready"
	// VolumeBroken has a part that is missing, changed or being deleted.
	VolumeBroken VolumeState = "Broken"
	// VolumeRemoved has only parts that are being deleted.
	VolumeRemoved VolumeState = "Removed"
)
