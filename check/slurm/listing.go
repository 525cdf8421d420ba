package slurm

import (
	"context"
	"time"

	"github.com/paddock/paddock/check/slurm/internal/rest"
)

// timeoutMemory is how long a listing that timed out spares callers the wait for the next.
const timeoutMemory = time.Minute

// listing is one request for Slurm's jobs.
type listing struct {
	done chan struct{}
	// ended and err are set before done is closed.
	ended time.Time
	err   error
}

// refresh brings the ledger up to date, unless it just was. Slurm can only list
// all jobs of all users, so callers share that work.
func (l *ledger) refresh(ctx context.Context) error {
	wanted := l.wantedListing(ctx)
	select {
	case <-wanted.done:
		return wanted.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *ledger) wantedListing(ctx context.Context) *listing {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	if l.last != nil && now.Sub(l.last.ended) < l.maxAge {
		return l.last
	}
	if l.next == nil {
		l.next = &listing{done: make(chan struct{})}
		// It serves others too, so it outlives this caller. The client's deadline ends it.
		go l.list(context.WithoutCancel(ctx), now)
	}
	if l.last != nil && rest.Is(l.last.err, rest.ReasonTimeout) && now.Sub(l.last.ended) < timeoutMemory {
		return l.last
	}
	return l.next
}

func (l *ledger) list(ctx context.Context, began time.Time) {
	jobs, err := l.client.OwnJobs(ctx, namePrefix)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err == nil {
		l.merge(jobs, began)
	}
	l.last, l.next = l.next, nil
	l.last.ended, l.last.err = l.now(), err
	close(l.last.done)
}
