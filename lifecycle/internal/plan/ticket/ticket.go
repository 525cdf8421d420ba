// Package ticket is a cluster's side of the scheduler: it says what the cluster's ticket should be next.
//
// The invariant is that the ticket comes first and the nodes follow. A pass claims and closes nodes
// only by the ticket that is stored, never by the one that it is about to store. So a crash, a pause or
// an edit can delay nothing for good, and two replicas agree on each step by a conditional write.
//
// A request takes three writes of the cluster's, with one of the scheduler's after the first:
//
//	ask       the request is stored, and the cluster is in line
//	(offer)   the scheduler names the nodes
//	accept    the cluster is ready for them; its claims follow
//	complete  it has them all, and its size grows by them, unless they are replacements or for standby
//
// A grant that ends before the last step leaves the size as it was. The cluster then gives back what it holds
// beyond that, so no two clusters can starve each other with half of what each needs.
package ticket

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/compare"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/text"
)

// Cluster is all that bears on a ticket.
type Cluster struct {
	Now        time.Time
	Owner      paddock.Owner
	Generation int64
	// Stored is nil if it has no ticket yet.
	Stored *queue.Ticket
	// Spec is nil unless the cluster is working towards one. Its agreed terms bind it all the same.
	Spec   *Spec
	Paused bool
	Holds  Holding
	// WasWaiting says that it was in line before this pass. With no ticket, that was under a release that had none.
	WasWaiting bool
}

// Spec is what an active cluster asks for.
type Spec struct {
	Namespace string
	Terms     queue.Terms
	// Count is how many nodes it should have now, and MinReady how many make it available.
	Count, MinReady int
	// Autoscales says that its requests come and go with its pods.
	Autoscales bool
	Standby    bool
	// PrepareDeadline is zero for none.
	PrepareDeadline time.Duration
	// Request is for the nodes that it lacks. Whether that is a replacement is decided here.
	Request queue.Request
	// Misfits and Hopeless are as in a ticket.
	Misfits, Hopeless []string
	// CanClaim says that all else is ready for the nodes, and Blocked that it will not be until somebody acts.
	CanClaim, Blocked bool
}

// Holding counts the nodes that a cluster holds for its tenant. Those on standby are not among them.
type Holding struct {
	All int
	// Kept are those that stay, and Ready those that the tenant can use.
	Kept, Ready int
	// Lost are of no more use, through no doing of the cluster's.
	Lost int
	// Dropped are those that an edit has ruled out, and that nothing keeps from going.
	Dropped int
	// Noticed are under the stored notice.
	Noticed int
	// Unclaimed are the nodes of its pending grant that it does not hold yet, on standby or not.
	Unclaimed int
	// Since is the earliest claim of a node that stays or runs a job, or zero.
	Since time.Time
}

// Outcome is the next ticket, and what there is to say about it.
type Outcome struct {
	Ticket queue.Ticket
	// Changed says that it is to be stored.
	Changed  bool
	Problems []Problem
	// Again is when time alone changes it, or zero.
	Again time.Time
}

// Problem is something that the ticket does to the cluster.
type Problem struct{ Reason, Message string }

// draft is a ticket on its way from the stored one to the next.
type draft struct {
	*Cluster
	Outcome
	// was is the stored ticket, or one for the nodes that the cluster is found with.
	was queue.Ticket
}

// Next returns what a cluster's ticket should be.
func Next(c *Cluster) Outcome {
	d := &draft{Cluster: c, was: queue.Ticket{Owner: c.Owner, Size: c.Holds.All}}
	if c.Stored != nil {
		d.was = *c.Stored
	}
	d.Ticket = d.was

	d.endNotice()
	d.followTerms()
	d.followSize()
	d.settleAccepted()
	d.noteStart()
	d.noteEnd()
	d.ask()
	d.answerOffer()
	d.answerRollCall()
	d.reportTerms()

	if d.Changed = c.Stored == nil || !Same(c.Stored, &d.Ticket); d.Changed {
		d.Ticket.Generation = c.Generation
	}
	return d.Outcome
}

// Same reports whether two values would be stored alike.
func Same[T queue.Ticket | queue.Request](a, b *T) bool {
	return reflect.DeepEqual(a, b) || digest.JSON(a) == digest.JSON(b)
}

func (d *draft) reached(t time.Time) bool { return !d.Now.Before(t) }

// wakeAt asks for a pass at t, unless that has come.
func (d *draft) wakeAt(t time.Time) {
	if !d.reached(t) {
		d.Again = compare.Earlier(d.Again, t)
	}
}

func (d *draft) report(reason, message string) {
	d.Problems = append(d.Problems, Problem{reason, message})
}

// Describe says in a few words how a ticket stands.
func Describe(t *queue.Ticket) string {
	switch {
	case t.Ended != "":
		return "ended"
	case t.Notice != nil:
		return "notice"
	case t.Grant.Is(queue.Lapsed):
		return "lapsed"
	case t.RollCall.IsOpen():
		return "roll call"
	case t.Grant.Is(queue.Offered):
		return "offer " + text.Head(strings.Join(t.Grant.Nodes, " "), 64)
	case t.Grant.Is(queue.Accepted):
		return fmt.Sprint("accept ", len(t.Grant.Nodes))
	case !t.Promised.IsZero():
		return fmt.Sprint("promise ", t.Request.Count)
	case t.Request.Count > 0:
		return fmt.Sprint("ask for ", t.Request.Count)
	}
	return fmt.Sprint("hold ", t.Size)
}

// Waits reports whether a ticket, which may be nil, awaits the scheduler's word on nodes or on more time.
func Waits(t *queue.Ticket) bool {
	return t != nil && (t.Extension != nil || t.Request.Count > 0 && !t.Grant.Pending())
}
