package world

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
)

type tickets struct{ backend }

// Queue returns the connection's queue, which has the built-in policy.
func (c *Conn) Queue() queue.Backend { return tickets{backend{c, "Queue"}} }

// SetQueue creates or replaces a queue.
func (w *World) SetQueue(l queue.Limits) {
	defer w.lock()()
	w.state.Queues = append(except(w.state.Queues, func(have queue.Limits) bool { return have.Name == l.Name }), l)
	w.emit(Tickets, "Queue", paddock.Event{Pool: true, All: true})
}

// DeleteQueue deletes one.
func (w *World) DeleteQueue(name string) {
	defer w.lock()()
	w.state.Queues = except(w.state.Queues, func(have queue.Limits) bool { return have.Name == name })
	w.emit(Tickets, "Queue", paddock.Event{Pool: true, All: true})
}

// Ticket returns an owner's, which is zero if it has none.
func (s *State) Ticket(owner types.UID) queue.Ticket {
	if i := slices.IndexFunc(s.Tickets, func(t queue.Ticket) bool { return t.Owner.UID == owner }); i >= 0 {
		return s.Tickets[i]
	}
	return queue.Ticket{}
}

// setTicket removes the ticket if to has no owner.
func (s *State) setTicket(owner types.UID, to queue.Ticket) {
	s.Tickets = except(s.Tickets, func(t queue.Ticket) bool { return t.Owner.UID == owner })
	if to.Owner.UID != "" {
		s.Tickets = append(s.Tickets, to)
		slices.SortFunc(s.Tickets, func(a, b queue.Ticket) int { return cmp.Compare(a.Owner.UID, b.Owner.UID) })
	}
}

func (q tickets) Tickets(ctx context.Context, query queue.Query) ([]queue.Ticket, error) {
	return read(ctx, q.backend, Call{Method: "Tickets", Kind: Tickets, Arg: query}, func() []queue.Ticket {
		switch view := q.views[Tickets]; {
		case !query.Fresh || view == nil:
		case query.Owner == "":
			view.Tickets, view.Queues = slices.Clone(q.w.state.Tickets), slices.Clone(q.w.state.Queues)
		default:
			q.learnTicket(query.Owner)
		}
		return except(q.view(Tickets).Tickets, func(t queue.Ticket) bool { return query.Owner != "" && t.Owner.UID != query.Owner })
	})
}

func (q tickets) Put(ctx context.Context, t queue.Ticket) error {
	return write(ctx, q.backend, Call{Method: "Put", Kind: Tickets, Arg: t}, func() error {
		if q.w.state.Ticket(t.Owner.UID).Version != t.Version {
			q.learnTicket(t.Owner.UID)
			return fmt.Errorf("the ticket of %s has %w", t.Owner, paddock.ErrConflict)
		}
		// By way of its stored form, as in a real backend.
		var stored queue.Ticket
		data, err := json.Marshal(t)
		if err == nil {
			err = json.Unmarshal(data, &stored)
		}
		if err != nil {
			return err
		}
		stored.Version = q.w.state.nextVersion(t.Version)
		q.w.state.setTicket(t.Owner.UID, stored)
		q.w.emit(Tickets, q.name, paddock.Event{Owner: t.Owner.UID, Pool: true})
		return nil
	}, func() { q.learnTicket(t.Owner.UID) })
}

// nextVersion returns a ticket's version after a write. It does not depend on the order of the writes to other tickets.
func (s *State) nextVersion(version string) string {
	uid, writes, exists := strings.Cut(version, "/")
	if !exists {
		uid = s.nextUID("ticket")
	}
	count, _ := strconv.Atoi(writes)
	return uid + "/" + strconv.Itoa(count+1)
}

func (q tickets) Remove(ctx context.Context, t queue.Ticket) error {
	return write(ctx, q.backend, Call{Method: "Remove", Kind: Tickets, Arg: t}, func() error {
		q.w.state.setTicket(t.Owner.UID, queue.Ticket{})
		q.w.emit(Tickets, q.name, paddock.Event{Owner: t.Owner.UID, Pool: true})
		return nil
	}, func() { q.learnTicket(t.Owner.UID) })
}

func (q tickets) learnTicket(owner types.UID) {
	if view := q.views[Tickets]; view != nil {
		view.setTicket(owner, q.w.state.Ticket(owner))
	}
}

func (q tickets) Decide(ctx context.Context, pool queue.Pool) (queue.Decision, error) {
	return read(ctx, q.backend, Call{Method: "Decide", Kind: Tickets}, func() queue.Decision {
		return queue.Decide(pool, q.view(Tickets).Queues)
	})
}
