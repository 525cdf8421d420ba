package ticket

// This file takes a request from asking to complete, and keeps the size that results.

import (
	"cmp"
	"time"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/reason"
)

// followSize lowers the size as nodes are given up. Only a loss leaves it as it is, and only a grant raises it.
// A cluster that keeps no node and cannot ask for one keeps no quota either: the scheduler counts on that.
func (d *draft) followSize() {
	t, holds := &d.Ticket, &d.Holds
	switch {
	case holds.Kept == 0 && !d.mayAsk(), d.was.Notice != nil, waitsSinceUpgrade(&d.was):
		t.Size = min(t.Size, holds.All-holds.Noticed)
	case d.Spec == nil:
	case d.Spec.Standby:
		t.Size = min(t.Size, holds.All)
	case holds.Dropped > 0:
		t.Size = min(t.Size, holds.All-holds.Dropped)
	default:
		// A node that is scaled in counts until it has gone, so that an edit can still take it back.
		t.Size = min(t.Size, max(d.Spec.Count, holds.All))
	}
}

// mayAsk reports whether the cluster could act on a grant.
func (d *draft) mayAsk() bool { return d.Spec != nil && !d.Spec.Blocked && !d.Paused }

// waitsSinceUpgrade reports whether a request was stored by a release that kept no quota for the nodes
// that a cluster lacked, so that others may have that by now. Every request since has a recipe.
func waitsSinceUpgrade(t *queue.Ticket) bool {
	return t.Grant == nil && t.Request.Count > 0 && t.Request.Prefers.Recipe == ""
}

// GoesOn reports whether a cluster whose spec has this generation is to claim the nodes of its stored ticket's grant.
// An edit ends the grant, since its nodes were chosen for another spec.
func GoesOn(stored *queue.Ticket, generation int64) bool {
	return stored != nil && stored.Grant.Is(queue.Accepted) && stored.Generation == generation && stored.Notice == nil && stored.Ended == ""
}

// settleAccepted completes an accepted grant, or ends one that is not to be completed.
func (d *draft) settleAccepted() {
	t := &d.Ticket
	switch {
	case !t.Grant.Is(queue.Accepted):
	case d.Holds.Unclaimed == 0:
		d.complete()
	case !d.mayAsk() || !GoesOn(&d.was, d.Generation):
		t.Grant = nil
	}
}

func (d *draft) complete() {
	t := &d.Ticket
	if !t.Request.Standby {
		t.Started = cmp.Or(t.Started, t.Grant.At)
	}
	if !t.Request.Standby && !t.Request.Replacement {
		t.Size = max(t.Size, d.Holds.All-d.Holds.Lost) // With any that still drain: the grant was counted beside them.
	}
	t.Grant = inState(t.Grant, queue.Claimed)
	t.Request, t.Promised = queue.Request{}, time.Time{}
}

func inState(g *queue.Grant, state queue.GrantState) *queue.Grant {
	changed := *g
	changed.State = state
	return &changed
}

// ask stores the request. One that a cluster could not act on would only hold others up.
func (d *draft) ask() {
	t := &d.Ticket
	if t.Grant.Is(queue.Accepted) && t.Ended == "" {
		return
	}
	keepsPlace := t.Request.Count > 0 || d.was.Notice != nil // A victim waits again in its old place.
	t.Request = queue.Request{}
	if d.mayAsk() && t.Notice == nil && t.Ended == "" {
		t.Request = d.request()
	}
	if t.Request.Count > 0 && !keepsPlace {
		t.Arrived = d.arrival()
	}
	if !d.asksTheSame() {
		t.Promised = time.Time{}
	}
}

// request asks first for what only makes up for lost nodes, and so needs no more quota.
func (d *draft) request() queue.Request {
	r := d.Spec.Request
	room := d.Ticket.Size - (d.Holds.All - d.Holds.Lost)
	if r.Count > 0 && room > 0 && !r.Standby {
		r.Count = min(r.Count, room)
		r.Replacement, r.Extra = true, min(r.Extra, room-r.Count)
	}
	return r
}

// arrival dates a first request from the cluster's creation, so that the order does not depend on which pass ran first.
func (d *draft) arrival() time.Time {
	isOriginal := d.Generation <= 1 || d.Stored == nil && d.WasWaiting
	isFirst := isOriginal && d.Ticket.Started.IsZero() && !d.Spec.Autoscales
	if isFirst && !d.Owner.Created.IsZero() {
		return d.Owner.Created
	}
	return d.Now
}

// asksTheSame reports whether what the scheduler has said to the stored request still holds for the new one.
func (d *draft) asksTheSame() bool {
	was, now := d.was.Request, d.Ticket.Request
	was.Extra, was.Prefers = now.Extra, now.Prefers
	return now.Count > 0 && Same(&was, &now) && d.was.Terms == d.Ticket.Terms
}

// answerOffer accepts a grant once the cluster is ready for its nodes, or removes one that it has no use for.
func (d *draft) answerOffer() {
	t := &d.Ticket
	switch offered, lapsed := t.Grant.Is(queue.Offered), t.Grant.Is(queue.Lapsed); {
	case t.Grant.Pending() && t.Ended != "":
		t.Grant = nil
	case !offered && !lapsed:
	case t.Request.Count == 0, offered && !d.asksTheSame(), lapsed && d.Spec.CanClaim:
		t.Grant = nil
	case lapsed:
		d.report(reason.PassedOver, "it was not ready for its nodes within a minute, so others go first until it is")
	case d.Spec.CanClaim:
		t.Terms.Duration = cmp.Or(t.Terms.Duration, t.Grant.Duration)
		t.Grant = inState(t.Grant, queue.Accepted)
		t.Request = d.was.Request
	}
}

func (d *draft) answerRollCall() {
	switch t := &d.Ticket; {
	case t.Request.Count == 0:
		t.RollCall = nil
	case t.RollCall.IsOpen():
		t.RollCall = &queue.RollCall{At: t.RollCall.At, Answered: true}
	}
}
