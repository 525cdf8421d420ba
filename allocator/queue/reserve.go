package queue

// This file keeps reserved nodes for those that they are reserved for.
//
// A reservation holds nothing on the timeline. It bars its nodes to every other cluster that would not have
// gone by its start, from now until it is over. Nobody is promised them for after that, since
// its queues' jobs may outlast it. So all that is asked of the timeline is still when nodes come free.

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
	"github.com/paddock/paddock/internal/compare"
	"github.com/paddock/paddock/internal/text"
)

// booking is a reservation that is not over, with the nodes that it has.
type booking struct {
	*Reservation
	nodes nodeset.Set
	// start is Now once it has begun.
	start    timeline.Time
	problems []string
}

func (b *booking) isFor(queue string) bool { return slices.Contains(b.Queues, cmp.Or(queue, Default)) }

func (b *booking) isMaintenance() bool { return len(b.Queues) == 0 }

func (b *booking) report(format string, names ...string) {
	b.problems = append(b.problems, fmt.Sprintf(format, text.Head(strings.Join(names, ", "), 200)))
}

// book gives each reservation its nodes, and leaves the bookings in the order of their starts.
//
// Maintenance has all that it names. Of two teams' reservations the older has a node, and those by count take what the rest leave.
func (s *snapshot) book() {
	for i := range s.Reservations {
		if r := &s.Reservations[i]; r.End.After(s.Now) && r.End.After(r.Start) {
			s.bookings = append(s.bookings, &booking{Reservation: r, start: max(r.Start.Sub(s.Now), timeline.Now)})
		}
	}
	if len(s.bookings) == 0 {
		return
	}
	s.findUsers()
	slices.SortFunc(s.bookings, func(a, b *booking) int {
		return cmp.Or(
			compare.TrueFirst(a.isMaintenance(), b.isMaintenance()), compare.TrueFirst(a.Count == 0, b.Count == 0),
			a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	for i, b := range s.bookings {
		s.bookNodes(b, s.bookings[:i])
		if s.again(b.End.Sub(s.Now)); b.start > timeline.Now {
			s.again(b.start)
		}
	}
	slices.SortStableFunc(s.bookings, func(a, b *booking) int { return cmp.Compare(a.start, b.start) })
}

func (s *snapshot) findUsers() {
	s.users = slices.Clone(s.holders)
	for _, c := range s.clusters {
		for _, node := range s.granted(c) {
			if !c.Request.Standby && s.users[node] == nil {
				s.users[node] = c
			}
		}
	}
}

func (s *snapshot) bookNodes(b *booking, earlier []*booking) {
	b.nodes = s.inPool.And(s.index.Selected(b.Selector))
	if len(b.Names) > 0 {
		b.nodes = b.nodes.And(s.index.Named(b.Names...))
	}
	absent := slices.DeleteFunc(slices.Clone(b.Names), func(name string) bool {
		node, exists := s.index.Find(name)
		return exists && s.inPool.Has(node)
	})
	switch {
	case len(absent) > 0:
		b.report("the pool has no node named %s", absent...)
	case b.nodes.Count() == 0:
		b.problems = append(b.problems, "no node of the pool matches its selector")
	}

	unknown := slices.DeleteFunc(slices.Clone(b.Queues), func(name string) bool { return !s.rulesOf(name).missing })
	if len(unknown) > 0 {
		b.report("there is no queue named %s", unknown...)
	}

	var rivals []string
	for _, other := range earlier {
		isAtOnce := other.Start.Before(b.End) && b.Start.Before(other.End)
		if !isAtOnce || b.isMaintenance() || other.nodes.Shared(b.nodes) == 0 {
			continue
		}
		rivals = append(rivals, other.Name)
		// If two that have no queue in common both kept a node, nobody could use it.
		if isRival := !other.isMaintenance() && !slices.ContainsFunc(b.Queues, other.isFor); isRival || b.Count > 0 {
			b.nodes = b.nodes.Without(other.nodes)
		}
	}
	if b.Count > 0 {
		b.nodes = s.bookSome(b, b.nodes.And(s.healthy).Without(s.obtainable))
	}
	isShort := b.nodes.Count() < b.Count
	if isShort {
		b.problems = append(b.problems, fmt.Sprintf("it asks for %d nodes, and only %d healthy ones are to be had", b.Count, b.nodes.Count()))
	}
	if len(rivals) > 0 && (isShort || b.Count == 0) {
		b.report("it overlaps with %s, which has some of its nodes for that time", rivals...)
	}
}

// bookSome picks the nodes of a reservation by count. Each decision does so afresh, which replaces those that have failed.
// Grants keep off the nodes that it has, so it is never left with worse ones.
func (s *snapshot) bookSome(b *booking, nodes nodeset.Set) nodeset.Set {
	isOwn := func(node int) bool { return s.users[node] != nil && b.isFor(s.users[node].Terms.Queue) }
	isInUse := func(node int) bool {
		return isOwn(node) && b.start == timeline.Now && (s.holders[node] == nil || !s.Nodes[node].Record.Claimed.Before(b.Start))
	}
	isFree := func(node int) bool {
		isOccupied := s.takeable.Has(node) && s.Nodes[node].Pods > 0
		return s.freeAt(node) <= max(b.start, s.Margin) && !isOccupied
	}
	givesWay := func(node int) bool { return s.users[node] != nil && s.users[node].Terms.Preemptible }
	isNoticed := func(node int) bool {
		return s.holders[node] != nil && s.holders[node].Notice.Covers(s.Nodes[node].Name)
	}
	ends := func(node int) bool { return s.freeAt(node) != timeline.Unknown }

	booked, lack := nodes.None(), b.Count
	for _, suits := range []func(int) bool{isInUse, isFree, isOwn, isNoticed, givesWay, ends, nodes.Has} {
		for node := range nodes.All() {
			if lack == 0 {
				return booked
			}
			if !booked.Has(node) && suits(node) {
				booked.Add(node)
				lack--
			}
		}
	}
	return booked
}

// freeAt returns when a node that is held or granted is known to be idle again. For any other it is Now.
func (s *snapshot) freeAt(node int) timeline.Time {
	switch c := s.users[node]; {
	case s.ticketless.Has(node):
		return s.leaves(node)
	case c == nil:
		return timeline.Now
	case s.holders[node] == nil:
		return s.end(c, c.duration())
	case c.Notice.Covers(s.Nodes[node].Name):
		return min(s.due(c.Notice.Until.Add(s.Margin)), s.leaves(node))
	default:
		return min(s.end(c, c.duration()), s.leaves(node))
	}
}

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

// clearWay gives notice to the holders that have agreed to it, in time for a reservation. It returns the other clusters that are in its way.
func (s *snapshot) clearWay(b *booking) (inTheWay []paddock.Owner) {
	overstaying := map[*cluster][]int{}
	for node := range b.nodes.All() {
		switch c, record := s.holders[node], &s.Nodes[node].Record; {
		case !isHeld(record), s.freeAt(node) <= max(b.start, s.Margin):
		case c == nil && !b.isFor(record.Queue):
			inTheWay = append(inTheWay, record.Owner)
		case c != nil && !b.isFor(c.Terms.Queue):
			overstaying[c] = append(overstaying[c], node)
		}
	}
	for c, nodes := range overstaying {
		if !c.Terms.Preemptible || s.takeableAt(c) > b.start {
			inTheWay = append(inTheWay, c.Owner)
		}
		if !c.Terms.Preemptible || c.Notice != nil || c.Ended == DurationOver || c.Grant.Pending() {
			continue
		}
		if due := max(b.start-s.lead(c), s.safeFor(c)); due > timeline.Soon {
			s.again(due)
		} else if s.safeFor(c) < b.End.Sub(s.Now) {
			s.giveNotice(c, nodes, s.canSpare(c, nodes, c.held) < len(nodes))
		}
	}
	slices.SortFunc(inTheWay, func(a, b paddock.Owner) int { return cmp.Compare(a.UID, b.UID) })
	return slices.CompactFunc(inTheWay, func(a, b paddock.Owner) bool { return a.UID == b.UID })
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
