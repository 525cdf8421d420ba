package line

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
)

// Memory is the [queue.Backend] of an engine that was given none. It orders that
// engine's clusters, and has no queues. The zero value is empty.
type Memory struct {
	mu      sync.Mutex
	tickets map[types.UID]queue.Ticket
	// writes gives each version of a ticket a number that no other has had.
	writes int
	notify func(paddock.Event)
}

// Tickets implements [queue.Backend].
func (m *Memory) Tickets(_ context.Context, q queue.Query) ([]queue.Ticket, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if q.Owner == "" {
		return slices.Collect(maps.Values(m.tickets)), nil
	}
	if t, has := m.tickets[q.Owner]; has {
		return []queue.Ticket{t}, nil
	}
	return nil, nil
}

// Notify implements [paddock.Notifier]. It must be called before any other method.
func (m *Memory) Notify(fn func(paddock.Event)) { m.notify = fn }

func (m *Memory) announce(owner types.UID) {
	if m.notify != nil {
		m.notify(paddock.Event{Owner: owner, Pool: true})
	}
}

// Put implements [queue.Backend].
func (m *Memory) Put(_ context.Context, t queue.Ticket) error {
	defer m.announce(t.Owner.UID)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tickets[t.Owner.UID].Version != t.Version {
		return paddock.ErrConflict
	}
	if m.tickets == nil {
		m.tickets = map[types.UID]queue.Ticket{}
	}
	m.writes++
	t.Version = strconv.Itoa(m.writes)
	m.tickets[t.Owner.UID] = t
	return nil
}

// Remove implements [queue.Backend].
func (m *Memory) Remove(_ context.Context, t queue.Ticket) error {
	m.Forget(t.Owner.UID)
	m.announce(t.Owner.UID)
	return nil
}

// Forget drops an owner's ticket.
func (m *Memory) Forget(owner types.UID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tickets, owner)
}

// Decide implements [queue.Backend].
func (m *Memory) Decide(_ context.Context, pool queue.Pool) (queue.Decision, error) {
	return queue.Decide(pool, nil), nil
}
