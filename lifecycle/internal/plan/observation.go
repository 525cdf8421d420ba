package plan

import (
	"time"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/member"
	"github.com/paddock/paddock/lifecycle/internal/plan/node"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
	"github.com/paddock/paddock/warmup"
)

// Observation is what a pass has read about one cluster.
type Observation struct {
	// Nodes have the cluster's label, in their record or on the Node. They are sorted.
	Nodes []*base.Node
	// Fresh says that they were read uncached.
	Fresh bool
	// Strays are the cluster's tasks on nodes that it does not hold.
	Strays []base.Task

	Workspace isolation.WorkspaceState
	Volumes   []warmup.Volume
	// Guard is nil if the cluster has none.
	Guard *isolation.Guarded
	// Guarding and Caching say that the engine has those backends.
	Guarding, Caching bool

	// Ticket is the one that is stored, or nil.
	Ticket *queue.Ticket
	// DoubtedUntil, unless it is zero, says that the spec may be of a cluster that has been deleted, and when to look again.
	DoubtedUntil time.Time
	// Granted are the nodes of its pending grant, sorted.
	Granted []*base.Node
	// Placed are the cluster's pods, sorted by name. They are read only for autoscaling.
	Placed []isolation.PlacedPod
	// Surroundings is nil unless one of them waits, and the backend can tell.
	Surroundings *isolation.Surroundings

	// Pool and Standing are nil until a plan asks for them.
	Pool     *member.Pool
	Standing *queue.Standing
	// Nonce makes this pass's claims differ from all others.
	Nonce string
	// LookAhead plans claims as if the workspace were there, for a dry run.
	LookAhead bool
	Hints     Hints
}

// Hints come from earlier passes and from the status. The zero Hints is always safe.
type Hints struct {
	// Replaced names the nodes that it gave up as stuck, the latest last.
	Replaced []string
	// WasWaiting says that its status shows it as waiting for nodes.
	WasWaiting bool
	// TaintsKnown says that a taint on a claim that noted none has arrived since.
	TaintsKnown bool
	// Unanswered says that some call of an earlier pass has not returned.
	Unanswered bool
	Quota      pace.Quota
	Evictions  pace.Evictions
	Proven     node.Proven
	Lessons    size.Lessons
}
