// Package warmup fills a cache directory on each node, and wipes it on release.
//
// A cache is <root>/<owner UID>/<warm-up name> or, if it can outlive its cluster,
// <root>/<namespace UID>/<warm-up name>-<hash of its inputs>. The tenant reaches it
// only through a PersistentVolumeClaim. Package kubewarm implements [CacheWarmer] and
// [Volumes], and package ivy builds the warm-up for Spark's packages.
package warmup

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// The values of [paddock.TaskKey.Step] for this package's tasks.
const (
	StepDirs = "CacheDirs"
	StepWipe = "Wipe"
	// StepPurge deletes caches that were kept.
	StepPurge = "Purge"
	// StepPrefix is followed by the warm-up's name.
	StepPrefix = "Warmup/"
)

// CacheWarmer makes, fills and wipes cache directories.
type CacheWarmer interface {
	// Observe returns the owner's tasks, in any order. For an owner with only a
	// Manager it returns all of that manager's.
	Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error)
	// Start begins a task. So that a late call is harmless, a wipe is aborted if
	// the node has any owner's label by then, and the others if it lacks this
	// owner's. It may return a [paddock.RefusedError].
	Start(ctx context.Context, r Request) error
	// Remove stops a task and forgets it. An unknown key is no error.
	Remove(ctx context.Context, key paddock.TaskKey) error
}

// Keeper is a [CacheWarmer] or a [Volumes] that heeds the fields that say they need one.
// A spec that keeps caches, gives their size or asks for scratch space needs both to be.
type Keeper interface {
	// CacheRoot is the directory of each node under which it puts caches.
	CacheRoot() string
}

// ReasonNotEnoughDisk is the reason of a task that failed because the node has too little free disk.
const ReasonNotEnoughDisk = "NotEnoughDisk"

// Request asks for one of four things, so one of Dirs, Run, Wipe and Purge is set.
type Request struct {
	paddock.TaskRequest
	// Dirs asks for the owner's cache directories to exist, writable by their users.
	Dirs []Dir
	// Run asks for a warm-up in the tenant's namespace. Its defaults are filled in.
	Run *Spec
	// ClaimName and PullSecrets go with Run.
	ClaimName   string
	PullSecrets []string
	// Wipe asks for all caches of the owner with this UID to be deleted.
	Wipe types.UID
	// Purge, which needs a [Keeper], asks for these directories to be deleted. The task is aborted
	// unless the node's [paddock.ClusterKey] label is still Label, or absent for an empty Label.
	Purge []Location
	Label string
}

// Location is a cache's directory on a node.
type Location struct {
	// Root may be another than the backend's own, if that was changed or another program kept the cache.
	Root string `json:"root"`
	// Path is as in a [Dir].
	Path string `json:"path"`
}

// Dir is the cache directory of a warm-up.
type Dir struct {
	Name string `json:"name"`
	User int64  `json:"user"`

	// These need a [Keeper].

	// Path, if set, is where it lies under the root: a namespace's UID, a slash and a name.
	Path string `json:"path,omitempty"`
	// Size is how many bytes it may grow to. The task fails with [ReasonNotEnoughDisk] unless
	// the disk has room for all the directories to do so, counting what they already hold.
	Size int64 `json:"size,omitempty"`
	// Scratch lets every user write to it.
	Scratch bool `json:"scratch,omitempty"`
}

// Volumes keeps the claims through which a tenant mounts its caches.
type Volumes interface {
	// List returns the owner's volumes of which any part exists, in any order.
	// For an owner with only a Manager it returns all of that manager's.
	List(ctx context.Context, owner paddock.Owner) ([]Volume, error)
	// Ensure takes the next step to make the volume with this Owner, Namespace,
	// Name and Path usable. While it can only wait, it returns a [paddock.RefusedError]
	// that says for what.
	Ensure(ctx context.Context, v Volume) error
	// Remove deletes the volume and its claim. It does not wait for them to go.
	Remove(ctx context.Context, v Volume) error
}

// LossFinder is a [Volumes] that notices a cache whose directory has gone from
// a node. As a [paddock.Notifier] it wakes the owner when it finds one.
type LossFinder interface {
	// Losses returns, in any order, the caches that a pod is waiting for in vain.
	// It makes no request while no pod that mounts a cache is slow to start.
	Losses(ctx context.Context, owner paddock.Owner) ([]Loss, error)
}

// Loss says that a cache's directory is missing on a node.
type Loss struct {
	// Node is the Kubernetes Node's name, and Name the warm-up's.
	Node, Name string
	// Path is that of the [Volume].
	Path string
	// At is the last time that the directory was found missing.
	At time.Time
}

// Volume exposes one cache, on all of its owner's nodes.
type Volume struct {
	Owner     paddock.Owner
	Namespace string
	// Name is the warm-up's.
	Name string
	// Path, which needs a [Keeper], is that of its [Dir]. Volumes of one name and different paths can exist side by side.
	Path string
	// ClaimName is what pods mount. It is the same for the same owner, name and path.
	ClaimName string
	State     VolumeState
}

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
