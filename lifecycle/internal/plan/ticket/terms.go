package ticket

// This file keeps what a cluster has agreed to: its terms, its start, and its end.

import (
	"fmt"
	"time"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/reason"
)

// endNotice clears what is over once its nodes have gone. A cluster that has lost all starts anew, unless it has ended.
func (d *draft) endNotice() {
	t := &d.Ticket
	lostAll := t.Notice != nil && len(t.Notice.Nodes) == 0
	if d.Holds.Noticed == 0 {
		t.Notice = nil
	}
	if d.Holds.All > 0 {
		return
	}
	edited := t.Ended == queue.NotPreparedInTime && d.Spec != nil
	if edited {
		t.Ended, t.EndedGeneration = "", 0
	}
	onStandby := d.Spec != nil && d.Spec.Standby
	if t.Ended == "" && (lostAll || edited || onStandby) {
		t.Started, t.Size, t.Available = time.Time{}, 0, false
	}
}

// agreed reports whether the terms are fixed.
func (d *draft) agreed() bool {
	return d.Stored != nil && (!d.Ticket.Started.IsZero() || d.Holds.All > 0 || d.Ticket.Grant.Is(queue.Accepted))
}

// followTerms takes from the spec what may still change: all before the start, and
// afterwards only what asks for less, or for more time.
func (d *draft) followTerms() {
	t := &d.Ticket
	t.Extension = nil
	if d.Spec == nil {
		return
	}
	asked := d.Spec.Terms
	t.Namespace, t.Misfits, t.Hopeless = d.Spec.Namespace, d.Spec.Misfits, d.Spec.Hopeless
	if !d.agreed() {
		t.Terms, t.AskedDuration = asked, asked.Duration
		return
	}
	if asked.Preemptible && !t.Terms.Preemptible {
		t.Terms.Preemptible, t.Terms.After, t.Terms.Notice = true, asked.After, asked.Notice
	}
	if asked.Preemptible {
		t.Terms.MinNodes = asked.MinNodes
	}
	switch want, have := asked.Duration.Duration, t.Terms.Duration.Duration; {
	case asked.Duration == t.AskedDuration || t.Ended != "":
	case have == 0 || want > 0 && want <= have:
		t.Terms.Duration, t.AskedDuration = asked.Duration, asked.Duration
	case !t.End().IsZero() && d.reached(t.End()):
	case d.Paused:
		d.report(reason.ExtensionRefused, fmt.Sprintf("the duration stays at %s: the cluster is paused", have))
	default:
		t.Extension = &asked.Duration
	}
}

// claimWithin is how long a grant may take to complete before the cluster's clocks run all the same.
const claimWithin = 2 * queue.AcceptWithin

// noteStart dates a cluster that has nodes from no grant that it completed, and notes when it has first been available.
func (d *draft) noteStart() {
	t := &d.Ticket
	switch {
	case !t.Started.IsZero() || t.Ended != "":
	case !t.Grant.Is(queue.Accepted):
		t.Started = d.Holds.Since
	case t.Request.Standby:
	case d.reached(t.Grant.At.Add(claimWithin)):
		t.Started = t.Grant.At
	default:
		d.wakeAt(t.Grant.At.Add(claimWithin))
	}
	if d.Spec != nil && !t.Started.IsZero() && d.Holds.Ready >= max(d.Spec.MinReady, 1) {
		t.Available = true
	}
}

// noteEnd gives the end that is due.
func (d *draft) noteEnd() {
	t := &d.Ticket
	end, deadline := t.End(), d.prepareDeadline()
	// A notice that has been given runs its course, since a waiter's start rests on it.
	keepsNotice := t.Notice != nil && (len(t.Notice.Nodes) == 0 || !d.reached(t.Notice.Until))
	switch over := !end.IsZero() && d.reached(end); {
	case t.Ended == queue.DurationOver:
		if t.Notice == nil && d.Holds.All > 0 {
			t.Notice = &queue.Notice{Until: d.Now} // A stale replica has claimed since.
		}
	case over && keepsNotice:
		d.wakeAt(t.Notice.Until)
	case over:
		t.Ended, t.Notice = queue.DurationOver, &queue.Notice{Until: end.Add(t.Terms.Notice.Duration)}
	case !deadline.IsZero() && d.reached(deadline) && t.Notice == nil:
		t.Ended, t.EndedGeneration = queue.NotPreparedInTime, d.Generation
	default:
		d.wakeAt(end)
		d.wakeAt(deadline)
	}
}

// prepareDeadline returns by when the cluster must be available, or zero if nothing binds it.
func (d *draft) prepareDeadline() time.Time {
	t := &d.Ticket
	switch {
	case d.Spec == nil, d.Spec.PrepareDeadline == 0, d.Paused:
		return time.Time{}
	case t.Started.IsZero(), t.Available, t.Ended != "", d.Holds.All == 0:
		return time.Time{}
	}
	return t.Started.Add(d.Spec.PrepareDeadline)
}

// reportTerms says what the ticket does to the cluster, and which edits it has not taken up.
func (d *draft) reportTerms() {
	t := &d.Ticket
	switch {
	case t.Ended == queue.NotPreparedInTime:
		d.report(reason.NotPreparedInTime, "the cluster was not available within its prepareDeadline, and gives its nodes back until the spec is edited")
	case t.Notice == nil:
	case t.Ended == queue.DurationOver:
		d.report(reason.DurationOver, "pods that are left at "+t.Notice.Until.Format(time.RFC3339)+" are deleted")
	case len(t.Notice.Nodes) > 0:
		d.report(reason.Preempted, fmt.Sprintf("it gives up %d nodes; pods that are left on them at %s are deleted", len(t.Notice.Nodes), t.Notice.Until.Format(time.RFC3339)))
	default:
		d.report(reason.Preempted, "it gives up its nodes and waits again; pods that are left at "+t.Notice.Until.Format(time.RFC3339)+" are deleted")
	}
	if d.Spec != nil && d.agreed() && fixedPart(d.Spec.Terms) != fixedPart(t.Terms) {
		d.report(reason.TermsFixed, "queue, priority and preemptible stay as they were when the cluster started; release it to change them")
	}
}

// fixedPart returns the terms that no edit changes once they are agreed.
func fixedPart(t queue.Terms) queue.Terms {
	if t.Queue == "" {
		t.Queue = queue.Default
	}
	return queue.Terms{Queue: t.Queue, Priority: t.Priority, Preemptible: t.Preemptible, After: t.After, Notice: t.Notice}
}
