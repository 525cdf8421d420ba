package lifecycle

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

// Backends do the engine's work. Store, Isolator and Drainer are required. A
// spec that needs one of the others is refused without it.
type Backends struct {
	Store     allocator.NodeStore
	Isolator  isolation.Isolator
	Drainer   isolation.Drainer
	Workspace isolation.Workspace
	Guard     isolation.Guard
	Images    prepull.ImageWarmer
	Caches    warmup.CacheWarmer
	Volumes   warmup.Volumes
	// Relay copies caches between nodes, for the warm-ups that fill once.
	Relay warmup.Relay
	// Checkers are keyed by [check.Spec.Backend].
	Checkers map[string]check.Checker
	Reporter check.Reporter
	// Repairer runs the checks' repairs.
	Repairer check.Repairer
	// Queue keeps the pool's tickets. Without it they are in this engine's memory, which will do only for a test.
	Queue queue.Backend
	// Lease says when this engine is the one that schedules. Without it, it always is.
	Lease queue.Lease
	// Reservations keep nodes for some queues, or for maintenance.
	Reservations reservation.Backend
	// Usage keeps how much each team has used. Without it nothing is counted, and fair share has nothing to go by.
	Usage usage.Store
	// Provisioner grows and shrinks the pool. It needs a Ledger, and [Options.Provisioning].
	Provisioner provision.Provisioner
	Ledger      provision.Ledger
	// Steps are the platform's own, which a spec can name.
	Steps []step.Definition
}

// Options are the platform's choices. Only Manager is required.
type Options struct {
	// Manager names the embedding program, as a label value. It is stored in each
	// claim, so it never changes, and no other program in the pool has it.
	Manager string
	// ForeignPods is [isolation.Wait] by default.
	ForeignPods isolation.ForeignPodPolicy
	// Exclusive closes the pool's idle nodes too, so that pods run on them only through a cluster. It ends
	// no pod. Other managers can still claim them, and leave them closed. They open again when they leave
	// the pool, or when this manager runs without the option.
	Exclusive bool
	// Tolerations are added to those of every cluster's [Nodes].
	Tolerations []corev1.Toleration
	// Admit refuses a valid spec by returning an error, which the status shows. It
	// is called on every pass, with defaults filled in. Of a refused spec only
	// DesiredState, TTL and Paused count, so bound those by changing the spec
	// before the pass. If its cluster is released, that is under BlockIfRunning.
	Admit func(context.Context, Cluster) error

	// Checks supplies the platform's checks.
	Checks check.Source
	// ReactionBudget is how many nodes of the pool failed checks may act on at a
	// time: a count or a percentage, and at least one node. The default is 10%.
	ReactionBudget intstr.IntOrString

	// Sharing says what a node's type is, what clusters are packed by, and how long fair share remembers.
	// The defaults are node.kubernetes.io/instance-type, topology.kubernetes.io/zone and 7 days.
	// A Topology that is empty but not nil packs by type alone.
	Sharing queue.Policy
	// NoFairShare leaves requests of one priority in the order of their arrival.
	NoFairShare bool

	// MaxAfter, MaxNotice and MaxGrace bound how long a cluster can put off an end that it has agreed
	// to: its preemptible.after and notice, and its pods' grace period once notice is over.
	// The defaults are 1 hour, 10 minutes and 30 seconds.
	MaxAfter, MaxNotice, MaxGrace time.Duration
	// MaxKeep bounds how long a cache is kept. The default is 7 days.
	MaxKeep time.Duration
	// Provisioning goes with [Backends.Provisioner].
	Provisioning provision.Options

	// OwnerExists says whether a cluster of this manager still exists with this
	// UID. With fresh it must bypass caches. Without it no orphan is found.
	OwnerExists func(ctx context.Context, owner paddock.Owner, fresh bool) (bool, error)
	// ReleaseOrphans releases, under BlockIfRunning, the nodes of clusters that are gone.
	ReleaseOrphans bool

	// StuckTimeout is how long a release waits for an unreachable node, for a pod
	// past its grace period, or for a wipe, before it quarantines the node. The
	// default is 5 minutes.
	StuckTimeout time.Duration
	// Concurrency is how many writes one pass has in flight. The default is 16.
	// A call that takes over 2 seconds goes on after its pass, which so need not wait.
	// With 1, a pass makes its calls in a fixed order on the caller's goroutine.
	Concurrency int

	// Now and NewID replace the clock and the source of unique IDs, for tests.
	Now   func() time.Time
	NewID func() string
}
