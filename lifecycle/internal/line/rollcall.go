package line

// This file finds the clusters that hold others up although nobody runs them any more.
//
// A grant that is not accepted lapses, but a head whose time is unknown is offered none. So a
// minute after another waiter has come, it is asked to answer. That costs no write once the line is at rest.

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/compare"
)

// CallRoll returns the tickets to store, and when to call again. isRun says whether this engine runs a cluster.
func CallRoll(tickets []queue.Ticket, standings map[types.UID]queue.Standing, isRun func(types.UID) bool, now time.Time) (changed []queue.Ticket, again time.Time) {
	ahead := aheadOfOthers(tickets, standings)
	for i := range tickets {
		t := tickets[i]
		if isRun(t.Owner.UID) || !t.Grant.Is(queue.Accepted) && !ahead.Has(t.Owner.UID) {
			continue
		}
		switch due := dueFor(&t, tickets, standings); {
		case due.IsZero():
		case now.Before(due):
			again = compare.Earlier(again, due)
		case t.RollCall.IsOpen():
			t.Lapse(now)
			changed = append(changed, t)
		default:
			t.RollCall = &queue.RollCall{At: now}
			changed = append(changed, t)
		}
	}
	return changed, again
}

// aheadOfOthers returns the waiters for which nodes or quota may be kept: the heads, and the first of each queue.
func aheadOfOthers(tickets []queue.Ticket, standings map[types.UID]queue.Standing) sets.Set[types.UID] {
	ahead, firstOf := sets.New[types.UID](), map[string]types.UID{}
	for i := range tickets {
		t := &tickets[i]
		position, name := standings[t.Owner.UID].Position, cmp.Or(t.Terms.Queue, queue.Default)
		if position == 0 {
			continue
		}
		if !t.Promised.IsZero() {
			ahead.Insert(t.Owner.UID)
		}
		if first, has := firstOf[name]; !has || position < standings[first].Position {
			firstOf[name] = t.Owner.UID
		}
	}
	for _, first := range firstOf {
		ahead.Insert(first)
	}
	return ahead
}

// dueFor returns when a ticket is to be called or, if it has been, to have answered. It is zero if neither is to come.
func dueFor(t *queue.Ticket, all []queue.Ticket, standings map[types.UID]queue.Standing) (due time.Time) {
	if t.RollCall.IsOpen() {
		return t.RollCall.At.Add(queue.AcceptWithin)
	}
	for i := range all {
		other := &all[i]
		if standings[other.Owner.UID].Position <= standings[t.Owner.UID].Position {
			continue
		}
		since := other.Arrived
		if t.Grant.Is(queue.Accepted) && t.Grant.At.After(since) {
			since = t.Grant.At
		}
		at := since.Add(queue.AcceptWithin)
		if isAnswered := t.RollCall != nil && !t.RollCall.At.Before(at); !isAnswered {
			due = compare.Earlier(due, at)
		}
	}
	return due
}
