// Package usage counts how long each team has held nodes, for the bill and for fair share.
//
// A pool has one [Ledger]. It says what was held at its last change, so the use since then follows from the
// time, and nothing need be written while nothing changes. [Ledger.Count] brings it up to date, as a pure
// function of the pool. A day that has ended moves from the ledger to an archive.
//
// A [Store] keeps both. Package kubeusage does so in ConfigMaps, and package usagetest tests any other.
package usage

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/paddock/paddock/allocator/queue"
)

const day = 24 * time.Hour

// Keep is how long a day's use is kept.
const Keep = 400 * day

// Store keeps the ledger of one pool, and the days that have left it.
type Store interface {
	// Read returns the ledger, whose slices are shared. It may answer from a cache, but never with a ledger
	// older than one that Write has stored or lost to. One that was never written has no Version and no use.
	Read(ctx context.Context) (Ledger, error)
	// Write replaces the ledger. It fails with [paddock.ErrConflict] unless the stored one has l.Version.
	Write(ctx context.Context, l Ledger) error
	// Archive adds a day, unless it has that date already. It forgets those that are more than [Keep] before it.
	Archive(ctx context.Context, d Day) error
	// History returns, in any order, the days from since on that Read does not return or may soon not: those of
	// the archive and, with Foreign set, those of other pools that share the store. It uses no cache.
	History(ctx context.Context, since time.Time) ([]Day, error)
}

// Account is what use is counted by.
type Account struct {
	Queue     string `json:"queue"`
	Namespace string `json:"namespace"`
	// Type is empty for nodes that have none.
	Type string `json:"type,omitempty"`
}

func (a Account) compare(b Account) int {
	return cmp.Or(strings.Compare(a.Queue, b.Queue), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Type, b.Type))
}

// Holding is how many nodes an account has.
type Holding struct {
	Account
	Nodes int `json:"nodes"`
}

// Total is how much an account has used.
type Total struct {
	Account
	NodeSeconds float64 `json:"nodeSeconds"`
}

// Day is the use of one day.
type Day struct {
	// Date is its start, at midnight in UTC.
	Date time.Time `json:"date"`
	// Totals are sorted by account.
	Totals []Total `json:"totals"`
	// Foreign says that it is another pool's.
	Foreign bool `json:"-"`
}

// Ledger is a pool's use up to its last change. The zero Ledger has counted nothing. Its JSON form is stored.
type Ledger struct {
	// Version is the store's token for the ledger that it read.
	Version string `json:"-"`
	// At is the time up to which all is counted.
	At time.Time `json:"at"`
	// Held is what was held then, sorted by account.
	Held []Holding `json:"held,omitempty"`
	// Days are those that have yet to be archived, the oldest first. Those before the day of At no longer change.
	Days []Day `json:"days,omitempty"`
	// Decayed is the use that fair share goes by, as of At. Its accounts have no type, and are sorted.
	Decayed []Total `json:"decayed,omitempty"`
}

// Recent returns the value for [queue.Pool.Recent].
func (l Ledger) Recent() []queue.Use {
	recent := make([]queue.Use, len(l.Decayed))
	for i, t := range l.Decayed {
		recent[i] = queue.Use{Queue: t.Queue, Namespace: t.Namespace, NodeSeconds: t.NodeSeconds}
	}
	return recent
}

// Shares returns each queue's part of the recent use, from 0 to 1.
func (l Ledger) Shares() map[string]float64 {
	all, shares := 0.0, map[string]float64{}
	for _, t := range l.Decayed {
		all += t.NodeSeconds
	}
	for _, t := range l.Decayed {
		shares[t.Queue] += t.NodeSeconds / all
	}
	return shares
}

// Closed returns the days that have ended, which are the first of Days.
func (l Ledger) Closed() []Day {
	if last := len(l.Days) - 1; last >= 0 && l.Days[last].Date.Equal(DateOf(l.At)) {
		return l.Days[:last]
	}
	return l.Days
}

// Due returns when time alone changes the ledger, or zero for never.
func (l Ledger) Due() time.Time {
	if len(l.Held) == 0 && len(l.Days) == 0 {
		return time.Time{}
	}
	return DateOf(l.At).Add(day)
}

// DateOf returns the start of the day that has t.
func DateOf(t time.Time) time.Time { return t.UTC().Truncate(day) }
