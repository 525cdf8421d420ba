package queuetest

// This file has the rules for decisions.

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/conformance"
)

// pool plays the engine for some of the stored tickets, over nodes that exist only here.
type pool struct {
	*suite
	nodes  []queue.Node
	owners []types.UID
	// now moves only when a rule moves it, so that no grant lapses on a slow machine.
	now time.Time
	// last is the latest decision.
	last queue.Decision
}

// newPool has count free nodes, named n0, n1 and so on.
func (s *suite) newPool(count int) *pool {
	p := &pool{suite: s, now: time.Now().Truncate(time.Millisecond)}
	for i := range count {
		name := fmt.Sprint("n", i)
		ref := paddock.NodeRef{ID: name, Name: name, UID: types.UID(name)}
		p.nodes = append(p.nodes, queue.Node{Node: &allocator.Node{NodeRef: ref, InPool: true, Ready: true}})
	}
	return p
}

func (s *suite) addQueue(limit int32) string {
	name := conformance.Name()
	s.h.AddQueue(s.t, name, limit)
	return name
}

// add stores a ticket, and makes it one of the pool's.
func (p *pool) add(t queue.Ticket) queue.Ticket {
	p.t.Helper()
	p.owners = append(p.owners, t.Owner.UID)
	return p.put(t)
}

// stored returns the ticket that t's owner has now.
func (p *pool) stored(t queue.Ticket) queue.Ticket {
	p.t.Helper()
	read := conformance.Must(p.t, p.reader(p.backend, t))
	require.Len(p.t, read, 1)
	return read[0]
}

// schedule decides once, and stores what has changed.
func (p *pool) schedule() (err error) {
	tickets, err := p.backend.Tickets(p.t.Context(), queue.Query{})
	if err != nil {
		return err
	}
	tickets = slices.DeleteFunc(tickets, func(t queue.Ticket) bool { return !slices.Contains(p.owners, t.Owner.UID) })
	p.last, err = p.backend.Decide(p.t.Context(), queue.Pool{Now: p.now, Nodes: p.nodes, Tickets: tickets, Margin: time.Minute})
	if err != nil {
		return err
	}
	for _, t := range p.last.Changed {
		if err := p.backend.Put(p.t.Context(), t); err != nil {
			return err
		}
	}
	return nil
}

// outcome is a ticket as it is stored after a decision, and its standing in that decision.
type outcome struct {
	Ticket   queue.Ticket
	Standing queue.Standing
}

// await schedules until the outcome for t's owner satisfies ok.
func (p *pool) await(t queue.Ticket, what string, ok func(outcome) bool) outcome {
	p.t.Helper()
	return conformance.Await(p.t, what, func() (outcome, error) {
		if err := p.schedule(); err != nil {
			return outcome{}, err
		}
		read, err := p.reader(p.backend, t)()
		if len(read) == 0 {
			return outcome{}, err
		}
		return outcome{read[0], p.last.Standings[t.Owner.UID]}, err
	}, ok)
}

// awaitGrant returns the ticket once it has an offer.
func (p *pool) awaitGrant(t queue.Ticket) queue.Ticket {
	p.t.Helper()
	return p.await(t, "the request is granted", func(o outcome) bool { return o.Ticket.Grant.Is(queue.Offered) }).Ticket
}

// awaitReason returns the standing of a ticket that waits for this reason, and so has no nodes to claim.
func (p *pool) awaitReason(t queue.Ticket, reason queue.Reason) queue.Standing {
	p.t.Helper()
	o := p.await(t, "the reason is "+string(reason), func(o outcome) bool { return o.Standing.Reason == reason })
	assert.False(p.t, o.Ticket.Grant.Pending(), "a ticket that waits has the grant %+v", o.Ticket.Grant)
	return o.Standing
}

// advance returns t with its grant in another state. It leaves t's own grant alone, which is shared.
func advance(t queue.Ticket, state queue.GrantState) queue.Ticket {
	grant := *t.Grant
	grant.State = state
	t.Grant = &grant
	return t
}

// accept stores that a ticket takes its offer.
func (p *pool) accept(t queue.Ticket) queue.Ticket {
	p.t.Helper()
	t.Started = p.now
	return p.put(advance(t, queue.Accepted))
}

// claim takes the nodes of an accepted grant, and ends the request.
func (p *pool) claim(t queue.Ticket) queue.Ticket {
	p.t.Helper()
	for _, n := range p.nodes {
		if t.Grant.Has(n.Name) {
			n.Record = allocator.Record{State: allocator.Open, Owner: t.Owner, Queue: t.Terms.Queue, Claimed: p.now}
		}
	}
	t.Request, t.Promised, t.Size = queue.Request{}, time.Time{}, len(t.Grant.Nodes)
	return p.put(advance(t, queue.Claimed))
}

// start adds a ticket, and returns it once it holds its nodes.
func (p *pool) start(t queue.Ticket) queue.Ticket {
	p.t.Helper()
	return p.claim(p.accept(p.awaitGrant(p.add(t))))
}

// firstOf returns the index of a node that t's last grant names.
func (p *pool) firstOf(t queue.Ticket) int {
	return slices.IndexFunc(p.nodes, func(n queue.Node) bool { return t.Grant.Has(n.Name) })
}

func (s *suite) decidesWithoutWriting() {
	t, p := s.ticket(s.roomy, 1), s.newPool(1)
	decision, err := s.backend.Decide(s.t.Context(), queue.Pool{Now: p.now, Nodes: p.nodes, Tickets: []queue.Ticket{t}})
	require.NoError(s.t, err)
	granted := slices.ContainsFunc(decision.Changed, func(changed queue.Ticket) bool { return changed.Grant.Pending() })
	assert.True(s.t, granted || decision.Standings[t.Owner.UID].Reason != "", "it is granted nodes or told why not: %+v", decision)
	assert.Empty(s.t, conformance.Must(s.t, s.reader(s.backend, t)))
}

func (s *suite) grantsAllOrNone() {
	p := s.newPool(3)
	for _, n := range p.nodes[1:] {
		n.Record = allocator.Record{State: allocator.Open, Owner: conformance.Owner()}
	}
	asked := p.add(s.ticket(s.roomy, 2))
	assert.Equal(s.t, 1, p.awaitReason(asked, queue.WaitingForNodes).Position)

	for _, n := range p.nodes {
		n.Record = allocator.Record{}
	}
	t := p.awaitGrant(asked)
	assert.Len(s.t, t.Grant.Nodes, 2)
	assert.Equal(s.t, asked.Terms, t.Terms)
	assert.Equal(s.t, asked.Request, t.Request)
	assert.ElementsMatch(s.t, []string{"n0", "n1", "n2"}, slices.Concat(t.Grant.Nodes, p.last.Spare), "the granted nodes and the spare one")

	for _, n := range p.nodes[1:] {
		n.Record = allocator.Record{State: allocator.Open, Owner: conformance.Owner()}
	}
	p.awaitReason(asked, queue.WaitingForNodes)
	assert.Empty(s.t, p.last.Spare, "a node that a waiter could use is not spare")
}

func (s *suite) grantsWhatMatches() {
	t, p := s.ticket(s.roomy, 1), s.newPool(8)
	t.Request.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"gpu": "h100"}}
	for _, n := range p.nodes[1:] {
		n.Labels = t.Request.Selector.MatchLabels
	}
	p.nodes[1].Cordoned, p.nodes[2].InPool = true, false
	p.nodes[3].Record = allocator.Record{State: allocator.Quarantined}
	p.nodes[4].Record = allocator.Record{State: allocator.Open, Owner: conformance.Owner()}
	p.nodes[5].Pods, p.nodes[6].Marked = 1, true
	assert.Equal(s.t, []string{"n7"}, p.awaitGrant(p.add(t)).Grant.Nodes)
}

func (s *suite) grantsOnce() {
	p := s.newPool(4)
	first, second := p.add(s.ticket(s.roomy, 2)), p.add(s.ticket(s.roomy, 2))
	second, first = p.awaitGrant(second), p.awaitGrant(first)
	assert.ElementsMatch(s.t, []string{"n0", "n1", "n2", "n3"}, slices.Concat(first.Grant.Nodes, second.Grant.Nodes))
}

func (s *suite) keepsGrant() {
	name, p := s.addQueue(2), s.newPool(3)
	offered := p.awaitGrant(p.add(s.ticket(name, 2)))
	sameQueue, otherQueue := p.add(s.ticket(name, 1)), p.add(s.ticket(s.roomy, 2))
	assertStands := func(t queue.Ticket) {
		s.t.Helper()
		p.awaitReason(sameQueue, queue.OverQuota)
		p.awaitReason(otherQueue, queue.WaitingForNodes)
		s.assertSame(t, p.stored(t))
	}
	assertStands(offered)
	accepted := p.accept(p.stored(offered))
	assertStands(accepted)
	assertStands(p.claim(p.stored(accepted)))
}

func (s *suite) keepsQuota() {
	name, p := s.addQueue(2), s.newPool(4)
	holder := p.start(s.ticket(name, 2))
	waiter := p.add(s.ticket(name, 1))
	p.awaitReason(waiter, queue.OverQuota)
	holder = p.stored(holder)
	assert.Nil(s.t, holder.Notice, "a queue's limit harms no holder")

	p.nodes[p.firstOf(holder)].Record = allocator.Record{}
	holder.Size--
	p.put(holder)
	p.awaitGrant(waiter)
}

func (s *suite) boundsExtra() {
	t, p := s.ticket(s.addQueue(2), 1), s.newPool(4)
	t.Request.Extra = 3
	assert.LessOrEqual(s.t, len(p.awaitGrant(p.add(t)).Grant.Nodes), 2)
}

func (s *suite) replaces() {
	p := s.newPool(3)
	t := p.start(s.ticket(s.addQueue(2), 2))
	lost := p.firstOf(t)
	p.nodes = slices.Delete(p.nodes, lost, lost+1)
	t.Request = queue.Request{Count: 1, Replacement: true}
	assert.Len(s.t, p.awaitGrant(p.put(t)).Grant.Nodes, 1)
}

func (s *suite) refusesUnknownQueue() {
	t, p := s.ticket(conformance.Name(), 1), s.newPool(1)
	standing := p.awaitReason(p.add(t), queue.Unsatisfiable)
	assert.Contains(s.t, standing.Message, t.Terms.Queue)
	assert.Zero(s.t, standing.Position)
}

func (s *suite) lapses() {
	name, p := s.addQueue(1), s.newPool(1)
	absent := p.awaitGrant(p.add(s.ticket(name, 1)))
	next := p.add(s.ticket(name, 1))
	p.now = p.now.Add(queue.AcceptWithin + time.Second)
	p.awaitGrant(next)
	assert.True(s.t, p.stored(absent).Grant.Is(queue.Lapsed), "the first one's grant has lapsed")
}

func (s *suite) fillsStandby() {
	name, p := s.addQueue(1), s.newPool(3)
	active := p.awaitGrant(p.add(s.ticket(name, 1)))
	standby := s.ticket(name, 5)
	standby.Request.Standby = true
	standby = p.awaitGrant(p.add(standby))
	assert.ElementsMatch(s.t, []string{"n0", "n1", "n2"}, slices.Concat(active.Grant.Nodes, standby.Grant.Nodes))
}
