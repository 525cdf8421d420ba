package sim

// This file judges quotas by type, and reservations.

import (
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/internal/world"
)

// typeLabel gives a node's type in the simulation.
const typeLabel = "disk"

// throughout reports whether something was true at every moment that a pass can have seen.
func (o *oracle) throughout(p *pass, holds func(*world.State) bool) bool {
	return !slices.ContainsFunc(o.history[p.cached:], func(s *world.State) bool { return !holds(s) })
}

// typeLimit returns how many nodes of a type a ticket's queue may hold with it.
func typeLimit(s *world.State, t *queue.Ticket, kind string) int {
	i := slices.IndexFunc(s.Queues, func(l queue.Limits) bool { return l.Name == queueOf(t) })
	if i < 0 {
		return math.MaxInt32
	}
	limits := s.Queues[i].Types[kind]
	most := ptr.Deref(limits.Max, math.MaxInt32)
	if t.Terms.Preemptible {
		return int(most)
	}
	return int(min(most, ptr.Deref(limits.Guaranteed, most)))
}

// judgeTypes makes sure that an offer passes no quota of a type, with the nodes that its queue has had all along.
func (o *oracle) judgeTypes(p *pass, t *queue.Ticket) {
	if t.Request.Standby || t.Request.Replacement {
		return
	}
	offered, held := map[string]int{}, map[string]int{}
	for _, m := range o.truth().Machines {
		kind := m.Node.Labels[typeLabel]
		switch {
		case !o.throughout(p, func(s *world.State) bool { return s.Machine(m.Name).Node.Labels[typeLabel] == kind }):
		case t.Grant.Has(m.Name):
			offered[kind]++
		case o.throughout(p, func(s *world.State) bool { return isHeldIn(s, m.Name, queueOf(t)) }):
			held[kind]++
		}
	}
	for kind, count := range offered {
		if o.throughout(p, func(s *world.State) bool { return count+held[kind] > typeLimit(s, t, kind) }) {
			o.broken(withinQuota, p, "offered %s %d of type %s, of which its queue holds %d", t.Owner, count, kind, held[kind])
		}
	}
}

func isHeldIn(s *world.State, node, name string) bool {
	r := &s.Machine(node).Record
	holder := s.Ticket(r.Owner.UID)
	return countsAgainstQuota(r) && holder.Owner.UID != "" && queueOf(&holder) == name
}

// barring returns the reservations by name that keep a node from a ticket, if its cluster lasts until a time that is zero for never.
func barring(s *world.State, t *queue.Ticket, node string, until time.Time) []reservation.Entry {
	return slices.DeleteFunc(slices.Clone(s.Reservations), func(r reservation.Entry) bool {
		isOver, isLater := !r.End.After(s.Now), !until.IsZero() && !until.After(r.Start)
		return isOver || isLater || !slices.Contains(r.Names, node) || slices.Contains(r.Queues, queueOf(t))
	})
}

// judgeReserved makes sure that an offer has no node that is reserved for others before the cluster's end.
func (o *oracle) judgeReserved(p *pass, t *queue.Ticket) {
	end := t.End()
	switch duration := max(t.Terms.Duration.Duration, t.Grant.Duration.Duration); {
	case t.Request.Standby:
		end = t.Grant.At
	case t.Started.IsZero() && duration > 0:
		end = t.Grant.At.Add(duration)
	}
	for _, node := range t.Grant.Nodes {
		// A cache learns from its own write that one reservation has gone, and may not yet show the next.
		for _, r := range barring(o.truth(), t, node, end) {
			isSame := func(other reservation.Entry) bool { return other.UID == r.UID }
			if o.throughout(p, func(s *world.State) bool { return slices.ContainsFunc(barring(s, t, node, end), isSame) }) {
				o.broken(reserved, p, "offered %s to %s, which would hold it into reservation %s", node, t.Owner, r.Name)
			}
		}
	}
}

// judgeClearing makes sure that a notice for nobody is one for a reservation.
func (o *oracle) judgeClearing(p *pass, t *queue.Ticket) {
	isForOthers := func(r reservation.Entry) bool { return !slices.Contains(r.Queues, queueOf(t)) }
	if o.throughout(p, func(s *world.State) bool { return !slices.ContainsFunc(s.Reservations, isForOthers) }) {
		o.broken(unasked, p, "gave %s a notice for no waiter and no reservation", t.Owner)
	}
}

// mayBorrowAType reports whether a ticket's queue lends it any.
func (o *oracle) mayBorrowAType(t *queue.Ticket) bool {
	firm := *t
	firm.Terms.Preemptible = false
	return slices.ContainsFunc(o.truth().Machines, func(m *world.Machine) bool {
		kind := m.Node.Labels[typeLabel]
		return typeLimit(o.truth(), &firm, kind) < typeLimit(o.truth(), t, kind)
	})
}
