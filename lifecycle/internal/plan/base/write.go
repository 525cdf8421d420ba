package base

import (
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

// Write is one thing to do to the world. The writes of a plan do not depend on each other.
type Write struct {
	// These describe it to people. Node is empty for a write that concerns the whole cluster.
	Verb               Verb
	Node, Step, Detail string
	// Runs are the finished tasks whose outcome it stores.
	Runs []Run

	// Call comes first, and Change follows if that succeeded. Either may be nil.
	Call   Call
	Change *Change
	// ChangeFirst turns that round, for a call that must never be made twice.
	ChangeFirst bool
	// Claim is set if it takes a node for a cluster.
	Claim *ClaimStats

	// IfUnchanged is a node whose record an uncached read must still find as it was.
	IfUnchanged *allocator.Node
	// IfEmpty counts pods of which an uncached read must find none on the node,
	// since a cache may not yet show one that was bound just before the node closed.
	IfEmpty *Pods
	// IfGone names a Node that an uncached read must not find.
	IfGone string
	// Tidies says that nothing waits for this write.
	Tidies bool
	// Agreed says that the cluster has agreed to it in its terms, so that a pause does not hold it back.
	Agreed bool
}

// Change is a conditional write to a node's record, its fence, or both.
type Change struct {
	From   *Node
	Record allocator.Record
	// Store and Fence say which of the store and the isolator to call, in this order.
	Store, Fence bool
}

// changeTo returns the change that gives a node this record and its fence.
//
// Where the two are kept apart, each new fence gets a new epoch, first in the
// record and then on the node. The first write proves that the node is still
// ours, and the second makes every write that was planned before it fail.
func changeTo(n *Node, r allocator.Record) *Change {
	c := &Change{From: n, Record: r, Store: true}
	if n.HoldsFence || n.Missing() {
		return c
	}
	if r.State == allocator.Idle && (n.Marked() || n.Fence.Fence == r.Fence()) {
		return c
	}
	if r.Fence() != n.Record.Fence() || !n.Fenced() {
		c.Record.Epoch = max(n.Record.Epoch, n.Fence.Epoch) + 1
		c.Fence = true
	}
	return c
}

// Call is a request to a backend other than the store and the isolator. It is one of the types below.
type Call interface{ call() }

type (
	// Start begins a task.
	Start struct {
		Runner Runner
		Task   paddock.TaskRequest
		Work   Work
		// Refusal notes in the node's record that the runner would not start it.
		Refusal Refusal
		// pass and node are the state of things when it was planned.
		pass *Pass
		node *Node
	}
	// Remove stops a task and forgets it.
	Remove struct {
		Runner Runner
		Key    paddock.TaskKey
	}
	// Evict evicts or deletes a pod, with at most Grace if that is set. Beside are all the pods of its node.
	Evict struct {
		Pod    isolation.Pod
		Delete bool
		Grace  time.Duration
		Beside []isolation.Pod
	}
	// Abandon marks a pod on an unreachable node as failed.
	Abandon struct{ isolation.Pod }
	// EnsureWorkspace creates or repairs a workspace.
	EnsureWorkspace struct{ isolation.Tenancy }
	// RemoveWorkspace removes one.
	RemoveWorkspace struct {
		Owner paddock.Owner
		Fate  isolation.NamespaceFate
	}
	// EnsureVolume takes the next step to make a volume usable.
	EnsureVolume struct{ warmup.Volume }
	// RemoveVolume deletes one.
	RemoveVolume struct{ warmup.Volume }
	// ChangeSites changes the list of the nodes on which caches may lie.
	ChangeSites struct{ warmup.SiteChange }
	// SetGuard replaces a cluster's guard.
	SetGuard struct{ isolation.Guarded }
	// Drain drains a node in a checker's own system, or undoes that.
	Drain struct {
		check.DrainRequest
		Checker string
		Undo    bool
	}
	// SetCondition puts a condition on a Node.
	SetCondition struct{ check.Condition }
	// RemoveCondition takes one away.
	RemoveCondition struct{ check.Condition }
	// PutTicket stores a ticket.
	PutTicket struct{ queue.Ticket }
	// RemoveTicket deletes one.
	RemoveTicket struct{ queue.Ticket }
	// ReportBooking stores a reservation's status.
	ReportBooking struct{ reservation.Entry }
	// Buy asks the provisioner for a machine.
	Buy struct{ Name string }
	// Retire gives one back.
	Retire struct{ provision.Machine }
	// WriteLedger stores the machines that have failed.
	WriteLedger struct{ provision.Failures }
)

func (Start) call()           {}
func (Remove) call()          {}
func (Evict) call()           {}
func (Abandon) call()         {}
func (EnsureWorkspace) call() {}
func (RemoveWorkspace) call() {}
func (EnsureVolume) call()    {}
func (RemoveVolume) call()    {}
func (ChangeSites) call()     {}
func (SetGuard) call()        {}
func (Drain) call()           {}
func (SetCondition) call()    {}
func (RemoveCondition) call() {}
func (PutTicket) call()       {}
func (RemoveTicket) call()    {}
func (ReportBooking) call()   {}
func (Buy) call()             {}
func (Retire) call()          {}
func (WriteLedger) call()     {}

// Work is the request for a task's runner, but for its TaskRequest. One field is set.
type Work struct {
	Pull   *prepull.Request
	Cache  *warmup.Request
	Relay  *warmup.RelayRequest
	Check  *check.Request
	Custom *step.Request
	Repair *check.RepairRequest
}

// Refusal is a task's way to remember that it was refused, so that its next attempt backs off.
type Refusal interface {
	Note(d *Draft, no *paddock.RefusedError)
}

// Refused returns the change that remembers a refusal of the start, or nil if there is nothing to
// remember. written is the node after the start's own change, if it had one.
func (s Start) Refused(no *paddock.RefusedError, written *allocator.Node) *Change {
	n := s.node
	if written != nil {
		n = &Node{Node: written, Fence: n.Fence}
	}
	d := NewDraft(s.pass, n)
	if s.Refusal.Note(d, no); !d.Edited() {
		return nil
	}
	return changeTo(n, *d.Record)
}
