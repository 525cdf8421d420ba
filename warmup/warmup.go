// Package warmup fills caches on nodes, and deletes them.
//
// A cache is a series of immutable versions. Each is a directory under the cache root, which a
// warm-up fills out of sight, and which is then shown in one step, by a link:
//
//	ROOT/TENANT/NAME-HASH      a version
//	ROOT/TENANT/NAME.filling   a link to the version that is being filled
//	ROOT/TENANT/NAME.current   a link to the version that pods get
//
// TENANT is the UID of the tenant's namespace. The tenant reaches each link through a
// PersistentVolumeClaim, and nothing else of the node. Package kubewarm implements
// [CacheWarmer], [Volumes] and [Relay], and package spark builds the warm-up for Spark's packages.
package warmup

import (
	"context"
	"path"
	"strings"

	"github.com/paddock/paddock"
)

// The values of [paddock.TaskKey.Step] for this package's tasks.
const (
	StepDirs = "CacheDirs"
	// StepPrefix is followed by the warm-up's name.
	StepPrefix = "Warmup/"
	StepShow   = "ShowCaches"
	// StepWipe is the purge of a node that leaves its tenant, and StepPurge any other.
	StepWipe  = "Wipe"
	StepPurge = "Purge"
)

// CacheWarmer makes, fills, shows and deletes the versions of caches.
type CacheWarmer interface {
	// CacheRoot is the directory of each node under which it puts them.
	CacheRoot() string
	// Observe returns the owner's tasks, in any order. For an owner with only a
	// Manager it returns all of that manager's.
	Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error)
	// Start begins a task. So that a late call is harmless, the task is aborted unless the node's
	// label is still its owner's, or for a purge the request's. It may return a [paddock.RefusedError].
	Start(ctx context.Context, r Request) error
	// Remove stops a task and forgets it. An unknown key is no error.
	Remove(ctx context.Context, key paddock.TaskKey) error

	// Sites returns the nodes on which caches may lie. It makes no request, and the caller does not change the result.
	Sites(ctx context.Context) (Sites, error)
	// ChangeSites stores a change in one write. The next read shows it.
	ChangeSites(ctx context.Context, change SiteChange) error
}

// The reasons of a failed task that the engine acts on.
const (
	// ReasonNotEnoughDisk says that the versions do not fit, and would not without the spare ones.
	ReasonNotEnoughDisk = "NotEnoughDisk"
	// ReasonMakingRoom says that they fit only without some of the spare ones.
	ReasonMakingRoom = "MakingRoom"
	// ReasonDamaged says that versions are not as they were filled. The message has the path of each.
	ReasonDamaged = "CacheDamaged"
)

// Request asks for one of four things, so one of Dirs, Run, Show and Purge is set.
type Request struct {
	paddock.TaskRequest

	// Dirs asks for these versions to exist, writable by their users, and for each one's link to lead to it.
	// It empties none, and gives no link to one that has been shown.
	Dirs []Dir
	// Spare goes with Dirs. It has the paths of versions that the engine could delete to make room.
	Spare []string

	// Run asks for a warm-up in the tenant's namespace. Its defaults are filled in.
	Run *Spec
	// ClaimName and PullSecrets go with Run.
	ClaimName   string
	PullSecrets []string

	// Show asks for each version's link to lead to it, and for the link by which it was filled to go.
	// A version is measured when it is first shown, and compared with that each later time. If any
	// differs, none is shown: the links of those that differ lead nowhere, and the task fails with [ReasonDamaged].
	Show []Dir

	// Purge asks for these directories to be deleted. The task is aborted unless
	// the node's [paddock.ClusterKey] label is still Label, or absent for an empty Label.
	Purge []Location
	Label string

	// Keep goes with Dirs and Purge, and has the paths that the node's record accounts for. Both
	// tasks sweep away all other caches under the root, but for those that a link beside a kept one leads to.
	Keep []string
}

// Location is a version on a node or, with a Path that has no slash, all that a tenant has there and that is not kept.
type Location struct {
	// Root may be another than the backend's own, if that was changed or another program kept the cache.
	Root string `json:"root"`
	Path string `json:"path"`
}

// Dir is a version of a cache, or a scratch directory.
type Dir struct {
	// Path and Link lie under the root. Each has two parts, of which the first is a UID.
	// With Dirs, a scratch directory has no Link.
	Path string `json:"path"`
	Link string `json:"link,omitempty"`
	// Scratch lets every user write to it, and exempts it from being measured.
	Scratch bool `json:"scratch,omitempty"`

	// User and Size go with Dirs. The disk must have room for all the directories to grow to their sizes.
	User int64 `json:"user,omitempty"`
	Size int64 `json:"size,omitempty"`

	// Rebooted goes with Show, and says that the node has restarted since the warm-up.
	// A version that was not measured by then may not have reached the disk, and counts as damaged.
	Rebooted bool `json:"rebooted,omitempty"`
}

// CurrentLink returns the path of the link through which pods get a cache.
func CurrentLink(tenant, name string) string { return path.Join(tenant, name+".current") }

// FillingLink returns the path of the link through which a warm-up fills a cache.
func FillingLink(tenant, name string) string { return path.Join(tenant, name+".filling") }

// TenantOf returns the first part of a path under the cache root.
func TenantOf(path string) string {
	tenant, _, _ := strings.Cut(path, "/")
	return tenant
}
