// Package fake is an in-memory Kubernetes for testing programs that embed Paddock.
//
// A [Kubernetes] supplies every backend of the engine. It is deterministic:
// nothing happens in it between calls, its clock moves only with
// [Kubernetes.Advance], and its kubelets work only in [Kubernetes.Step]. A test
// therefore alternates passes of the engine with steps, and then looks at the
// nodes. The backends pass the same conformance suites as the real adapters.
//
// Methods that act on a node panic if there is no such Node, since that is a
// mistake in the test.
package fake

import (
	"sync"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

// Options choose what is imitated.
type Options struct {
	// Inventory keeps records apart from the Nodes, as package inventory does: the
	// Isolator writes the fence, and a machine whose Node is deleted stays listed
	// with its record and no UID. By default a Node holds its record, as in
	// package kubenodes, and takes it along when it is deleted.
	Inventory bool
}

// Kubernetes is a pool of nodes and all that runs on them. It is safe for
// concurrent use, and each of its backends is a [paddock.Notifier].
type Kubernetes struct {
	world *world.World
	conn  *world.Conn

	mu     sync.Mutex
	faults []*Fault
	writes int
}

// New returns a Kubernetes with no nodes.
func New(opts Options) *Kubernetes {
	k := &Kubernetes{world: world.New(opts.Inventory)}
	k.conn = k.world.Connect()
	k.conn.Before = k.intercept
	return k
}

// Now reads the clock. It is the engine's Options.Now.
func (k *Kubernetes) Now() time.Time { return k.world.Now() }

// NewID returns a new word each time. It is the engine's Options.NewID.
func (k *Kubernetes) NewID() string { return k.world.NewID() }

// Advance moves the clock, and does nothing else.
func (k *Kubernetes) Advance(d time.Duration) { k.world.Advance(d) }

// Step lets the kubelets and controllers work, and reports whether anything
// changed. A task takes two steps: one to be admitted and one to end. In one
// step a volume binds, a terminating pod or namespace goes, and the pods of a
// deleted Node are collected. Nothing moves on a node that is down.
func (k *Kubernetes) Step() bool { return k.world.Step() }

// Store returns the backend that keeps records.
func (k *Kubernetes) Store() allocator.NodeStore { return k.conn.Store() }

// Isolator returns the backend that fences nodes.
func (k *Kubernetes) Isolator() isolation.Isolator { return k.conn.Isolator() }

// Drainer returns the backend that finds and removes pods. It lists unfinished tasks as helper pods.
func (k *Kubernetes) Drainer() isolation.Drainer { return k.conn.Drainer() }

// Workspace returns the backend that keeps namespaces and rights.
func (k *Kubernetes) Workspace() isolation.Workspace { return k.conn.Workspace() }

// Guard returns the backend that makes [Kubernetes.AddPod] refuse outsiders.
func (k *Kubernetes) Guard() isolation.Guard { return k.conn.Guard() }

// Images returns the backend that pulls images.
func (k *Kubernetes) Images() prepull.ImageWarmer { return k.conn.Images() }

// Caches returns the backend that makes, fills and wipes cache directories.
func (k *Kubernetes) Caches() warmup.CacheWarmer { return k.conn.Caches() }

// Relay returns the backend that copies caches between nodes. A copy fails unless its server's node is up.
func (k *Kubernetes) Relay() warmup.Relay { return k.conn.Relay() }

// Volumes returns the backend that exposes caches.
func (k *Kubernetes) Volumes() warmup.Volumes { return k.conn.Volumes() }

// Checker returns a backend that runs checks as pods, also on groups. They pass unless
// [Kubernetes.SetOutcome] says otherwise for one of their nodes.
func (k *Kubernetes) Checker() check.Checker { return k.conn.Checker() }

// DrainingChecker returns a second backend for checks, which is also a
// [check.Drainer]. As in Slurm, its tasks are no pods, and wait on a node that it has drained.
func (k *Kubernetes) DrainingChecker() check.Checker { return k.conn.DrainingChecker() }

// StepRunner returns a runner for the custom step of that name. Its tasks succeed unless
// [Kubernetes.SetOutcome] says otherwise, and [Node.Steps] shows what they have left.
func (k *Kubernetes) StepRunner(name string) step.Runner { return k.conn.StepRunner(name) }

// Repairer returns the backend that runs repairs. One that reboots does so when it succeeds.
func (k *Kubernetes) Repairer() check.Repairer { return k.conn.Repairer() }

// Queue returns a backend that keeps tickets, and decides by the built-in policy.
func (k *Kubernetes) Queue() queue.Backend { return k.conn.Queue() }

// Usage returns the backend that keeps how much each team has used.
func (k *Kubernetes) Usage() usage.Store { return k.conn.Usage() }

// SetQueue creates or replaces a queue.
func (k *Kubernetes) SetQueue(limits queue.Limits) { k.world.SetQueue(limits) }

// DeleteQueue deletes one.
func (k *Kubernetes) DeleteQueue(name string) { k.world.DeleteQueue(name) }

// Reservations returns the backend that lists them.
func (k *Kubernetes) Reservations() reservation.Backend { return k.conn.Reservations() }

// Reserve makes a reservation, or edits the one of that name.
func (k *Kubernetes) Reserve(r queue.Reservation) { k.world.Reserve(r) }

// DeleteReservation deletes one.
func (k *Kubernetes) DeleteReservation(name string) { k.world.DeleteReservation(name) }

// Provisioner returns a backend that makes machines. Each joins the pool in one step, and goes in one.
func (k *Kubernetes) Provisioner() provision.Provisioner { return k.conn.Provisioner() }

// SetProviderOutage keeps the provisioner's machines from joining, with this message, or with "" lets them again.
func (k *Kubernetes) SetProviderOutage(message string) { k.world.SetProviderOutage(message) }

// Ledger returns the backend that counts failed machines.
func (k *Kubernetes) Ledger() provision.Ledger { return k.conn.Ledger() }

// Reporter returns the backend that sets Node conditions.
func (k *Kubernetes) Reporter() check.Reporter { return k.conn.Reporter() }
