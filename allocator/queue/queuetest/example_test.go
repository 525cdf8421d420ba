package queuetest_test

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/queuetest"
)

// The backend under test keeps its tickets in memory, and decides with the built-in policy. Put yours in its place.
func Example() {
	// In a test file this is func TestConformance(t *testing.T).
	_ = func(t *testing.T) { queuetest.Run(t, harness{&backend{}}) }
}

func TestTheExampleConforms(t *testing.T) { queuetest.Run(t, harness{&backend{}}) }

type harness struct{ b *backend }

func (h harness) NewBackend(*testing.T) queue.Backend { return h.b }

func (h harness) AddQueue(_ *testing.T, name string, limit int32) {
	h.b.mu.Lock()
	defer h.b.mu.Unlock()
	h.b.limits = append(h.b.limits, queue.Limits{Name: name, Max: &limit})
}

type backend struct {
	mu      sync.Mutex
	tickets []queue.Ticket
	limits  []queue.Limits
	writes  int
}

func (b *backend) Tickets(_ context.Context, q queue.Query) ([]queue.Ticket, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.tickets), func(t queue.Ticket) bool { return q.Owner != "" && t.Owner.UID != q.Owner }), nil
}

func (b *backend) Put(_ context.Context, t queue.Ticket) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	stored := ""
	if i := slices.IndexFunc(b.tickets, sameOwner(t)); i >= 0 {
		stored = b.tickets[i].Version
	}
	if stored != t.Version {
		return paddock.ErrConflict
	}
	b.writes++
	t.Version = strconv.Itoa(b.writes)
	b.tickets = append(slices.DeleteFunc(b.tickets, sameOwner(t)), t)
	return nil
}

func (b *backend) Remove(_ context.Context, t queue.Ticket) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tickets = slices.DeleteFunc(b.tickets, sameOwner(t))
	return nil
}

func (b *backend) Decide(_ context.Context, pool queue.Pool) (queue.Decision, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return queue.Decide(pool, b.limits), nil
}

func (*backend) PollInterval() time.Duration { return time.Second }

func sameOwner(t queue.Ticket) func(queue.Ticket) bool {
	return func(other queue.Ticket) bool { return other.Owner.UID == t.Owner.UID }
}
