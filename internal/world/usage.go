package world

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/usage"
)

type usageStore struct{ backend }

// Usage returns the connection's store of usage. Its cache lags with that of the tickets.
func (c *Conn) Usage() usage.Store { return usageStore{backend{c, "Usage"}} }

func (u usageStore) Read(ctx context.Context) (usage.Ledger, error) {
	return read(ctx, u.backend, Call{Method: "Read", Kind: Tickets}, func() usage.Ledger { return u.view(Tickets).Usage })
}

func (u usageStore) Write(ctx context.Context, l usage.Ledger) error {
	learn := func() { u.view(Tickets).Usage = u.w.state.Usage }
	return write(ctx, u.backend, Call{Method: "Write", Kind: Tickets, Arg: l}, func() error {
		if u.w.state.Usage.Version != l.Version {
			learn()
			return fmt.Errorf("the ledger of usage has %w", paddock.ErrConflict)
		}
		writes, _ := strconv.Atoi(l.Version)
		l.Version = strconv.Itoa(writes + 1)
		u.w.state.Usage = l
		return nil
	}, learn)
}

func (u usageStore) Archive(ctx context.Context, d usage.Day) error {
	return write(ctx, u.backend, Call{Method: "Archive", Kind: Tickets, Arg: d}, func() error {
		s := u.w.state
		s.Archive = except(s.Archive, func(have usage.Day) bool { return d.Date.Sub(have.Date) > usage.Keep })
		if !slices.ContainsFunc(s.Archive, func(have usage.Day) bool { return have.Date.Equal(d.Date) }) {
			s.Archive = plus(s.Archive, d)
		}
		return nil
	}, nil)
}

func (u usageStore) History(ctx context.Context, since time.Time) ([]usage.Day, error) {
	return read(ctx, u.backend, Call{Method: "History", Kind: Tickets}, func() []usage.Day {
		return except(u.w.state.Archive, func(d usage.Day) bool { return d.Date.Before(usage.DateOf(since)) })
	})
}
