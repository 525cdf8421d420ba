// Package usagetest checks that a [usage.Store] keeps its contract.
package usagetest

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/internal/conformance"
)

// Harness gives the suite stores.
type Harness interface {
	// NewStores returns two views of one store that has never been written and is shared with no other
	// pool, ready for use until t ends. Each has its own cache, if any, as in another process.
	NewStores(t *testing.T) (store, peer usage.Store)
}

// Run checks each rule in a subtest.
func Run(t *testing.T, h Harness) {
	t.Helper()
	setUp := func(t *testing.T) *suite {
		store, peer := h.NewStores(t)
		return &suite{t, store, peer}
	}
	conformance.Run(t, setUp, []conformance.Rule[*suite]{
		{Text: "a write replaces the ledger, and is read back whole and at once", Check: (*suite).readsOwnWrites},
		{Text: "one of many racing writes wins, and the losers then read it", Check: (*suite).hasOneWinner},
		{Text: "a day that is archived again stays as it was", Check: (*suite).archivesOnce},
		{Text: "the history starts with the day that is asked for, and forgets old ones", Check: (*suite).forgets},
	})
}

type suite struct {
	t           *testing.T
	store, peer usage.Store
}

var (
	midnight = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)
	account  = usage.Account{Queue: "research", Namespace: "vision", Type: "h100"}
)

func day(number int, nodeSeconds float64) usage.Day {
	return usage.Day{Date: midnight.AddDate(0, 0, number), Totals: []usage.Total{{Account: account, NodeSeconds: nodeSeconds}}}
}

func (s *suite) read(store usage.Store) usage.Ledger {
	s.t.Helper()
	l, err := store.Read(s.t.Context())
	require.NoError(s.t, err)
	return l
}

func (s *suite) archive(days ...usage.Day) {
	s.t.Helper()
	for _, d := range days {
		require.NoError(s.t, s.store.Archive(s.t.Context(), d))
	}
}

func (s *suite) history(since time.Time) []usage.Day {
	s.t.Helper()
	days, err := s.peer.History(s.t.Context(), since)
	require.NoError(s.t, err)
	return slices.SortedFunc(slices.Values(days), func(a, b usage.Day) int { return a.Date.Compare(b.Date) })
}

func (s *suite) readsOwnWrites() {
	got := s.read(s.store)
	assert.Zero(s.t, got)
	full := usage.Ledger{
		At: midnight.Add(1500 * time.Millisecond), Held: []usage.Holding{{Account: account, Nodes: 3}},
		Days: []usage.Day{day(-1, 86400), day(0, 4.5)}, Decayed: day(0, 0.001).Totals,
	}
	for _, want := range []usage.Ledger{full, {At: midnight.Add(time.Hour)}} {
		want.Version = got.Version
		require.NoError(s.t, s.store.Write(s.t.Context(), want))
		got = s.read(s.store)
		assert.NotEqual(s.t, want.Version, got.Version)
		want.Version = got.Version
		assert.Empty(s.t, cmp.Diff(want, got), "what was written (-) and what is read (+)")
	}
}

func (s *suite) hasOneWinner() {
	stores := []usage.Store{s.store, s.peer}
	// The first round races for the first write.
	for round := range 2 {
		version := s.read(s.store).Version
		at := func(i int) time.Time { return midnight.AddDate(0, round, i) }
		winner := conformance.Race(s.t, 8, func(i int) error {
			return stores[i%2].Write(s.t.Context(), usage.Ledger{Version: version, At: at(i)})
		})
		for _, store := range stores {
			assert.ErrorIs(s.t, store.Write(s.t.Context(), usage.Ledger{Version: version}), paddock.ErrConflict)
			assert.Equal(s.t, at(winner), s.read(store).At)
		}
	}
}

func (s *suite) archivesOnce() {
	s.archive(day(0, 1), day(0, 2))
	assert.Equal(s.t, []usage.Day{day(0, 1)}, s.history(midnight))
}

func (s *suite) forgets() {
	s.archive(day(0, 1), day(1, 2), day(2, 3))
	assert.Equal(s.t, []usage.Day{day(1, 2), day(2, 3)}, s.history(midnight.Add(47*time.Hour)))
	s.archive(day(401, 4))
	assert.Equal(s.t, []usage.Day{day(1, 2), day(2, 3), day(401, 4)}, s.history(midnight))
}
