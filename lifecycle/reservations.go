package lifecycle

// This file gives the scheduler the pool's reservations, and reports how they stand.

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/internal/compare"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/step"
)

// calendar is the reservations as one round sees them.
type calendar struct {
	now     time.Time
	entries []reservation.Entry
	// inForce are those that are valid and not over. The scheduler has a booking for each.
	inForce  []queue.Reservation
	bookings map[string]queue.Booking
	// booked are the entries, with the statuses that follow from those.
	booked []reservation.Entry
	// reports store the statuses that have changed. No promise rests on one.
	reports []base.Write
	// next is when one of them starts or ends, or zero.
	next time.Time
}

func (e *Engine) readCalendar(ctx context.Context) (c calendar, err error) {
	if e.backends.Reservations == nil {
		return c, nil
	}
	if c.entries, err = e.backends.Reservations.List(ctx); err != nil {
		return c, fmt.Errorf("list reservations: %w", err)
	}
	c.now = e.now()
	for i := range c.entries {
		entry := c.entries[i]
		entry.Had = entry.Status.Nodes
		switch entry.Phase(c.now) {
		case reservation.Upcoming:
			c.inForce, c.next = append(c.inForce, entry.Reservation), compare.Earlier(c.next, entry.Start)
		case reservation.Active:
			c.inForce, c.next = append(c.inForce, entry.Reservation), compare.Earlier(c.next, entry.End)
		case reservation.Invalid, reservation.Over:
		}
	}
	return c, nil
}

// book takes in the scheduler's word on the pool.
func (c *calendar) book(manager string, pool *queue.Pool, bookings map[string]queue.Booking) {
	c.bookings = bookings
	isOurs := func(name string) bool {
		_, found := slices.BinarySearchFunc(pool.Nodes, name, func(n queue.Node, name string) int { return strings.Compare(n.String(), name) })
		return found
	}
	for _, entry := range c.entries {
		stored, status := entry.Status, entry.StatusOf(manager, bookings[entry.Name], c.now)
		entry.Status = status
		c.booked = append(c.booked, entry)
		if !status.Supersedes(&stored, isOurs) {
			continue
		}
		detail := fmt.Sprintf("reservation %s: %s, has %d", entry.Name, status.Phase, status.Count)
		c.reports = append(c.reports, base.Write{Verb: base.VerbEnsure, Step: step.Queue, Detail: detail, Call: base.ReportBooking{Entry: entry}})
	}
}

// inMaintenance returns, by node, the name of a reservation with no queues that has it now.
func (c *calendar) inMaintenance() map[string]string {
	byNode := map[string]string{}
	for i := range c.inForce {
		if r := &c.inForce[i]; len(r.Queues) == 0 && !c.now.Before(r.Start) {
			for _, node := range c.bookings[r.Name].Nodes {
				byNode[node] = r.Name
			}
		}
	}
	return byNode
}
