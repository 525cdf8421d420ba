package queue

// This file says which nodes each reservation has.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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
	s.findBookable()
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

func (s *snapshot) findBookable() {
	s.bookable = s.healthy.Without(s.obtainable).Where(func(node int) bool { return !s.Nodes[node].Marked })
	s.bookableAt = make([]timeline.Time, len(s.Nodes))
	for node := range s.bookable.All() {
		s.bookableAt[node] = s.freeAt(node)
		if isOccupied := s.takeable.Has(node) && s.Nodes[node].Pods > 0; isOccupied || s.isFreedForWaiter(node) {
			s.bookableAt[node] = timeline.Unknown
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
	// others are reserved for other teams at some time. One by count takes the contested ones last, and has them until it must yield.
	others, contested := s.setOf(nil), s.setOf(nil)
	for _, other := range earlier {
		isRival := !slices.ContainsFunc(b.Queues, other.isFor)
		if isRival {
			others.AddAll(other.nodes)
		}
		isAtOnce := other.Start.Before(b.End) && b.Start.Before(other.End)
		if !isAtOnce || b.isMaintenance() || other.nodes.Shared(b.nodes) == 0 {
			continue
		}
		rivals = append(rivals, other.Name)
		// If two that have no queue in common both kept a node once the older has begun, that one's teams could not use it.
		yields := isRival && !other.isMaintenance() && other.start == timeline.Now
		if yields || b.Count > 0 && other.start <= b.start {
			b.nodes = b.nodes.Without(other.nodes)
		}
		contested.AddAll(other.nodes)
	}
	if b.Count > 0 {
		sound := b.nodes.And(s.bookable)
		b.nodes = s.bookSome(b, b.Count, sound.Without(contested), others)
		if lack := b.Count - b.nodes.Count(); lack > 0 {
			b.nodes = b.nodes.Or(s.bookSome(b, lack, sound.And(contested), others))
		}
	}
	isShort := b.nodes.Count() < b.Count
	if isShort {
		b.problems = append(b.problems, fmt.Sprintf("it asks for %d nodes, and only %d healthy ones are to be had", b.Count, b.nodes.Count()))
	}
	if len(rivals) > 0 && (isShort || b.Count == 0 || b.nodes.Shared(contested) > 0) {
		b.report("it overlaps with %s, which has some of its nodes for that time", rivals...)
	}
}

// bookSome picks the nodes of a reservation by count. Each decision does so afresh, which replaces those that have failed.
// Grants keep off the nodes that it has, so it is never left with worse ones.
func (s *snapshot) bookSome(b *booking, lack int, nodes, others nodeset.Set) nodeset.Set {
	had, booked := s.index.Named(b.Had...).And(nodes), nodes.None()
	take := func(from nodeset.Set, suits func(node int) bool) {
		if lack == 0 {
			return
		}
		for _, node := range s.bestToBook(from.Without(booked).Where(suits), booked, lack) {
			booked.Add(node)
			lack--
		}
	}
	isOwn := func(node int) bool { return s.users[node] != nil && b.isFor(s.users[node].Terms.Queue) }
	isInUse := func(node int) bool {
		return isOwn(node) && (s.holders[node] == nil || !s.Nodes[node].Record.Claimed.Before(b.Start))
	}
	isFree := func(node int) bool { return s.bookableAt[node] <= max(b.start, s.Margin) }

	if b.start == timeline.Now {
		take(nodes, isInUse)
	}
	// If it moved to a node that its own team has just had to give up, that team would get another, and lose that too.
	take(had, isOwn)
	for _, from := range []nodeset.Set{had.Without(others), nodes.Without(others), had, nodes} {
		take(from, isFree)
	}
	take(nodes, isOwn)
	// If it left an occupied node for a holder's, it could find that one occupied too once the holder has gone, and move back.
	take(had, func(node int) bool { return s.users[node] == nil })
	if lack > 0 {
		// Its team must wait for these, or others must give them up.
		rest := slices.Collect(nodes.Without(booked).All())
		slices.SortStableFunc(rest, s.compareCosts)
		booked = booked.Or(s.setOf(rest[:min(lack, len(rest))]))
	}
	return booked
}

func (s *snapshot) isFreedForWaiter(node int) bool {
	c := s.holders[node]
	return c != nil && c.Notice.Covers(s.Nodes[node].Name) && c.Notice.For != ""
}

// compareCosts puts first the node that costs less to get: one that is given up anyway, one
// of a small and unimportant holder that has agreed to go, and then the one that is free sooner.
func (s *snapshot) compareCosts(i, j int) int {
	isGivenUp := func(node int) bool {
		return s.holders[node] != nil && s.holders[node].Notice.Covers(s.Nodes[node].Name) && !s.isFreedForWaiter(node)
	}
	givesWay := func(c *cluster) bool { return c != nil && c.Terms.Preemptible && c.Notice == nil }
	a, b := s.users[i], s.users[j]
	if by := cmp.Or(compare.TrueFirst(isGivenUp(i), isGivenUp(j)), compare.TrueFirst(givesWay(a), givesWay(b))); by != 0 {
		return by
	}
	if givesWay(a) {
		return cmp.Or(cmp.Compare(a.Terms.Priority, b.Terms.Priority), cmp.Compare(len(a.held), len(b.held)), cmp.Compare(a.Owner.UID, b.Owner.UID))
	}
	return cmp.Compare(s.freeAt(i), s.freeAt(j))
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
