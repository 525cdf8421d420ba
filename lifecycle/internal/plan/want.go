package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/debt"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/member"
	"github.com/paddock/paddock/lifecycle/internal/plan/node"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/warmup"
)

// Setting is what every decision of one pass has in common.
type Setting struct {
	base.Pass
	// Exclusive says that the pool's idle nodes are to be closed.
	Exclusive bool
	Checks    health.Checks
	// UndoTimeouts has an entry for each custom step that this program can undo.
	UndoTimeouts map[string]time.Duration
	// CacheRoot is where this program keeps caches. It is empty if it has no backend for them.
	CacheRoot string
	// Sites are the nodes on which caches may lie.
	Sites warmup.Sites
	// Unobserved has the error of each checker that could not be read.
	Unobserved map[base.Runner]error
}

// Panel returns the checks of the pass.
func (s *Setting) Panel() *health.Panel {
	return &health.Panel{Pass: &s.Pass, Checks: s.Checks, Unobserved: s.Unobserved}
}

func (s *Setting) manager() node.Manager {
	return node.Manager{
		Pass: &s.Pass, Exclusive: s.Exclusive, Panel: s.Panel(),
		Payer: debt.Payer{Disks: cache.Disks{Root: s.CacheRoot, Sites: s.Sites}, UndoTimeouts: s.UndoTimeouts},
	}
}

// Mode is what a pass does with a cluster.
type Mode int

// The modes.
const (
	// Active works towards the spec.
	Active Mode = iota
	// Hold keeps the nodes as their records say, because the spec cannot be followed.
	Hold
	// Release gives everything back.
	Release
)

// Cause says why a cluster is not [Active].
type Cause int

// The causes.
const (
	NoCause Cause = iota
	// SpecRefused is the cause of a [Hold], and the others are those of a [Release].
	SpecRefused
	Deleted
	AskedToRelease
	DurationOver
	TTLEnded
	NotPreparedInTime
)

// Want is a cluster's spec, judged and with its defaults filled in.
type Want struct {
	Setting
	Generation int64
	Mode       Mode
	Cause      Cause
	// Refusals say what is wrong with the spec. With any, nothing below may destroy anything.
	Refusals []base.Problem
	// Paused says that only the writes that are [base.Write.Agreed] will be made.
	Paused bool
	// Standby says that the nodes are prepared, and not opened.
	Standby bool
	// Expires is when the TTL ends, or zero.
	Expires time.Time

	Tenancy         isolation.Tenancy
	Namespace       string
	DeleteNamespace bool
	Nodes           member.Spec

	ForeignPods isolation.ForeignPodPolicy
	ScaleIn     isolation.ScaleInPolicy
	// DrainAfter is zero for never.
	DrainAfter   time.Duration
	FailStranded bool
	EndsOwnPods  bool

	// Steps prepare a node. They are sorted by stage.
	Steps task.Steps
	// Caches are the directories that the tenant mounts.
	Caches []cache.Cache
	// Tenant is the UID of its namespace. TenantUnknown says that the caches are
	// to lie under that UID, and that the namespace does not exist just now.
	Tenant        types.UID
	TenantUnknown bool

	// Terms are those that the spec asks for.
	Terms queue.Terms
	// PrepareDeadline is zero for none.
	PrepareDeadline time.Duration
	// MaxGrace bounds the grace of a pod that is deleted when notice is over.
	MaxGrace time.Duration
}
