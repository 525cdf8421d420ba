package queue

// This file keeps reserved nodes for those that they are reserved for.
//
// A reservation holds nothing on the timeline. It bars its nodes to every other cluster that would not have gone by its
// start, from now until it is over. Nobody is promised them for after that, since its queues' jobs may outlast it.
// So all that is asked of the timeline is still when nodes come free.

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
)

// barred returns the nodes that a cluster may not have from now until a time.
func (s *snapshot) barred(c *cluster, until timeline.Time) nodeset.Set {
	queue := c.Terms.Queue
	if s.bars[queue] == nil {
		bars := []nodeset.Set{s.setOf(nil)}
		for i, b := range s.bookings {
			if bars = append(bars, bars[i]); !b.isFor(queue) {
				bars[i+1] = bars[i].Or(b.nodes)
			}
		}
		s.bars[queue] = bars
	}
	return s.bars[queue][s.begunBefore(until)]
}

// watchBookings has the decision made again when a waiter can no longer be gone before the next reservation that concerns it.
func (r *round) watchBookings(w *waiter) {
	if !w.Started.IsZero() {
		return // Its end does not move with the clock.
	}
	for _, b := range r.bookings[r.begunBefore(w.until):] {
		if b.start-w.until >= r.next {
			return
		}
		if !b.isFor(w.Terms.Queue) && w.reach.usable.Shared(b.nodes) > 0 {
			r.again(b.start - w.until + time.Millisecond) // The engine's clock has no finer steps.
			return
		}
	}
}

// begunBefore counts the bookings that start before a time.
func (s *snapshot) begunBefore(at timeline.Time) int {
	return sort.Search(len(s.bookings), func(i int) bool { return s.bookings[i].start >= at })
}

// reservedFor returns the nodes that are kept for a cluster's queue at this moment.
func (s *snapshot) reservedFor(c *cluster) nodeset.Set {
	nodes := s.setOf(nil)
	for _, b := range s.bookings[:s.begunBefore(timeline.Soon)] {
		if b.isFor(c.Terms.Queue) {
			nodes = nodes.Or(b.nodes)
		}
	}
	return nodes
}

// blameBooking says which reservation has most of some nodes that a cluster would keep until a time.
func (s *snapshot) blameBooking(c *cluster, nodes nodeset.Set, until timeline.Time) string {
	var worst *booking
	most := 0
	for _, b := range s.bookings[:s.begunBefore(until)] {
		if shared := b.nodes.Shared(nodes); shared > most && !b.isFor(c.Terms.Queue) {
			worst, most = b, shared
		}
	}
	if worst == nil {
		return ""
	}
	return fmt.Sprintf("reservation %q has nodes that would do, from %s until %s", worst.Name, worst.Start.UTC().Format(time.RFC3339), worst.End.UTC().Format(time.RFC3339))
}

// outwaitWithin is how soon the reservations that bar a waiter must be over for it to get a promise. An earlier
// one would keep the unreserved nodes from all long jobs, and the waiters behind it from promises of their own.
const outwaitWithin = 24 * time.Hour

// promiseAfterBookings keeps the other nodes for a waiter that cannot do without reserved ones, from when those reservations are
// over. Otherwise one that recurs could starve it. It gets no estimate. A waiter with no end keeps nothing, since any reservation at all bars it.
func (r *round) promiseAfterBookings(w *waiter, need timeline.Request) {
	// Once a gap is near, it keeps a promise for the first that it can use. Otherwise long jobs could make it miss each.
	gapIsNear := w.isPromised()
	for at := timeline.Now; ; {
		until := w.endIfStarted(at)
		during, ends := r.setOf(nil), timeline.Unknown
		for _, b := range r.bookings[:r.begunBefore(until)] {
			if end := b.End.Sub(r.Now); end > at && !b.isFor(w.Terms.Queue) && b.nodes.Shared(need.Nodes) > 0 {
				during, ends = during.Or(b.nodes), min(ends, end)
			}
		}
		left := need.Narrow(need.Nodes.Without(during))
		if left == nil {
			at = ends
			if at > outwaitWithin && !gapIsNear {
				r.again(at - outwaitWithin)
				return
			}
			continue
		}
		gapIsNear = true
		rest := timeline.Request{Nodes: left.Without(r.barred(w.cluster, until))}
		rest.Count = max(need.Count-left.Count()+rest.Nodes.Count(), 0)
		free := timeline.Now
		if rest.Count > 0 {
			free, _ = r.timeline.Earliest(rest)
		}
		if free > at && free != timeline.Unknown {
			at = free
			continue
		}
		w.leads, w.awaitsBookings, w.need.Nodes = true, true, rest.Nodes
		r.setPromised(w, true)
		r.promise(w, &timeline.Promise{Request: rest, At: max(at, free)})
		return
	}
}

// overstays returns the nodes of a booking that a holder is not known to have left by its start.
func (s *snapshot) overstays(c *cluster, b *booking) []int {
	if b.isFor(c.Terms.Queue) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(c.held), func(node int) bool { return !b.nodes.Has(node) || s.freeAt(node) <= max(b.start, s.Margin) })
}

// clearWay gives notice to the holders that have agreed to it, in time for a reservation. It returns the other clusters that are in its way.
func (s *snapshot) clearWay(b *booking) (inTheWay []paddock.Owner) {
	seen := map[types.UID]bool{}
	for node := range b.nodes.All() {
		c, record := s.holders[node], &s.Nodes[node].Record
		if !isHeld(record) || seen[record.Owner.UID] || s.freeAt(node) <= max(b.start, s.Margin) {
			continue
		}
		seen[record.Owner.UID] = true
		switch {
		case c == nil && !b.isFor(record.Queue):
			inTheWay = append(inTheWay, record.Owner)
		case c == nil, b.isFor(c.Terms.Queue):
		case !s.sendAway(c, b):
			inTheWay = append(inTheWay, c.Owner)
		}
	}
	slices.SortFunc(inTheWay, func(a, b paddock.Owner) int { return cmp.Compare(a.UID, b.UID) })
	return inTheWay
}

// sendAway gives a holder notice for a booking, if it has agreed to that and the time has come. It reports whether it will have gone by the start.
func (s *snapshot) sendAway(c *cluster, b *booking) (inTime bool) {
	gone := s.takeableAt(c)
	switch due := max(b.start-s.lead(c), s.safeFor(c)); {
	case !c.Terms.Preemptible, gone >= b.End.Sub(s.Now):
		return false
	case c.Notice != nil:
		return max(c.Notice.Until.Sub(s.Now), 0)+s.Margin+s.lead(c) <= b.start // It has one notice at a time.
	case s.isOver(c), c.Grant.Pending():
	case due > timeline.Soon:
		s.again(due)
	default:
		// This notice also serves the bookings for which a second one would come too late.
		nodes := s.setOf(nil)
		for _, next := range s.bookings[:s.begunBefore(max(2*s.lead(c), b.start)+timeline.Soon)] {
			nodes = nodes.Or(s.setOf(s.overstays(c, next)))
		}
		lost := slices.Collect(nodes.All())
		s.giveNotice(c, lost, s.canSpare(c, lost, c.held) < len(lost))
	}
	return gone <= b.start
}

// keepReservations clears the way for each, and returns how they stand.
func (s *snapshot) keepReservations() (bookings map[string]Booking) {
	for _, b := range s.bookings {
		if bookings == nil {
			bookings = map[string]Booking{}
		}
		bookings[b.Name] = Booking{Nodes: s.names(b.nodes), InTheWay: s.clearWay(b), Problems: b.problems}
	}
	return bookings
}
