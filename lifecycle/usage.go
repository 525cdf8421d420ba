package lifecycle

// This file counts usage in memory, for a round of the scheduler and for a report. Neither waits for a write.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/usage"
)

// meter is what an engine knows of usage beyond the stored ledger.
type meter struct {
	// writing is held from reading the ledger to writing it, so that releases which wait for it share the next write.
	writing sync.Mutex

	mu sync.Mutex
	meterState
}

type meterState struct {
	// ending has the claims that are about to end, and ended those that the ledger already has
	// as ended, though their records may not. Both are replaced, and never changed.
	ending, ended sets.Set[claimKey]
	// unstored is a count that could not be written. It stands for as long as the stored ledger has its version.
	unstored *usage.Ledger
	// storeAt is when the next write is due, or zero if none is.
	storeAt time.Time
	// err is that of the last write. All have failed since failingSince.
	err          error
	failingSince time.Time
}

type claimKey struct{ node, claim string }

func (m *meter) state() meterState {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.meterState
}

func (m *meter) edit(change func(*meterState)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.meterState)
}

// tally is the ledger as it should be.
type tally struct {
	usage.Ledger
	// stored is the ledger as it was read, and behind says that it differs.
	stored usage.Ledger
	behind bool
	// err says why it could not be read. The count is then only of what this engine has seen.
	err error
}

// Usage returns how much each account has used on each day from that of since on, up to now. It writes nothing.
func (e *Engine) Usage(ctx context.Context, since time.Time) ([]usage.Day, error) {
	if e.backends.Usage == nil {
		return nil, errors.New("this engine has no store for usage")
	}
	t := e.readLedger(ctx)
	if t.err != nil {
		return nil, t.err
	}
	pool, err := e.observeHolders(ctx, t.Ledger)
	if err != nil {
		return nil, err
	}
	history, err := e.backends.Usage.History(ctx, since)
	if err != nil {
		return nil, fmt.Errorf("read the usage of earlier days: %w", err)
	}
	return t.UpTo(pool).Report(history, since), nil
}

func (e *Engine) readLedger(ctx context.Context) (t tally) {
	t.stored, t.err = e.backends.Usage.Read(ctx)
	t.Ledger = t.stored
	if unstored := e.meter.state().unstored; unstored != nil && (t.err != nil || unstored.Version == t.stored.Version) {
		t.Ledger, t.behind = *unstored, true
	}
	return t
}

// trustCacheFor is how far back nodes that the ledger lacks are charged on a cache's word alone. A busy pool often
// has such nodes for a moment. But another program may also have released them, and counted that.
const trustCacheFor = 10 * time.Second

// observeHolders reads what a count of a ledger needs.
func (e *Engine) observeHolders(ctx context.Context, l usage.Ledger) (queue.Pool, error) {
	pool, err := e.readHolders(ctx, false)
	if err == nil && l.Overlooked(pool) > trustCacheFor {
		return e.readHolders(ctx, true)
	}
	return pool, err
}

func (e *Engine) readHolders(ctx context.Context, fresh bool) (queue.Pool, error) {
	tickets, err := e.readTickets(ctx, queue.Query{})
	if err != nil {
		return queue.Pool{}, err
	}
	list, err := e.list(ctx, allocator.Query{Fresh: fresh})
	pool := queue.Pool{Now: e.now(), Tickets: tickets, Policy: e.opts.Sharing}
	for i := range list {
		pool.Nodes = append(pool.Nodes, queue.Node{Node: &list[i]})
	}
	return pool, err
}

func (t *tally) count(pool queue.Pool, ended sets.Set[claimKey]) {
	if len(ended) > 0 {
		pool.Nodes = slices.DeleteFunc(slices.Clone(pool.Nodes), func(n queue.Node) bool { return ended.Has(claimKey{n.Name, n.Record.Claim}) })
	}
	var changed bool
	t.Ledger, changed = t.Count(pool)
	t.behind = t.behind || changed
}

// countForRound returns the zero tally if the engine has no store for usage.
func (e *Engine) countForRound(ctx context.Context, pool queue.Pool) tally {
	if e.backends.Usage == nil {
		return tally{}
	}
	t := e.readLedger(ctx)
	t.count(pool, e.meter.state().ended)
	return t
}
