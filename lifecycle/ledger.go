package lifecycle

// This file stores the pool's ledger of usage.
//
// A claim has its time in the record, so it can be counted at leisure: the holder of the pool's lease does so a
// second later. A release leaves no trace, so whoever makes it stores it first. If the release then does not happen,
// the next count finds the node still held, and makes up for it. So a crash at any point changes no total.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

const (
	// gatherUsageFor is how long claims gather before they are stored.
	gatherUsageFor = time.Second
	// usagePatience is how long a store that fails may keep tickets from going, and the longest pause between tries.
	usagePatience = 10 * time.Second
	// archiveAtOnce bounds the days that one write of the ledger waits for.
	archiveAtOnce = 8
)

// StoreUsage counts now the claims that would be counted within a second, as a program may before it ends.
// Without it they are counted in full by the next that runs, unless their Nodes are deleted first.
func (e *Engine) StoreUsage(ctx context.Context) error {
	if e.backends.Usage == nil {
		return nil
	}
	e.meter.writing.Lock()
	defer e.meter.writing.Unlock()
	e.storeUsage(ctx, true)
	return e.meter.state().err
}

// keepLedger stores what a round has counted, once that is due.
func (e *Engine) keepLedger(ctx context.Context, r *round) {
	if e.backends.Usage == nil {
		return
	}
	outdated := r.usage.behind || r.usage.err != nil || len(r.usage.Closed()) > 0
	if r.leads {
		r.runAgainAt(r.usage.Due())
	}
	now := e.now()
	e.meter.edit(func(m *meterState) {
		switch latest := now.Add(usagePatience); {
		case m.err == nil && (!r.leads || !outdated):
			m.storeAt = time.Time{}
		case m.storeAt.IsZero(), m.storeAt.After(latest): // The clock may have gone back.
			m.storeAt = now.Add(gatherUsageFor)
		}
	})
	due := e.meter.state().storeAt
	if !due.IsZero() && !now.Before(due) {
		e.meter.writing.Lock()
		defer e.meter.writing.Unlock()
		e.storeUsage(ctx, true)
		due = cmp.Or(e.meter.state().storeAt, now.Add(gatherUsageFor)) // There may be days left to archive.
	}
	r.runAgainAt(due)
}

// storeReleases stores the end of each claim that the writes would end. Call done once they have been made.
// If the ledger cannot be written they go ahead, and the count is kept in memory.
func (e *Engine) storeReleases(ctx context.Context, writes ...[]outcome) (done func()) {
	claims := sets.New[claimKey]()
	for _, o := range slices.Concat(writes...) {
		if c := o.Change; c != nil && o.err == nil && usage.Counts(&c.From.Record) && !usage.Counts(&c.Record) {
			claims.Insert(claimKey{c.From.Name, c.From.Record.Claim})
		}
	}
	if e.backends.Usage == nil || len(claims) == 0 {
		return func() {}
	}
	e.meter.edit(func(m *meterState) { m.ending = m.ending.Union(claims) })
	e.meter.writing.Lock()
	defer e.meter.writing.Unlock()
	if !e.meter.state().ended.IsSuperset(claims) {
		e.storeUsage(ctx, false)
	}
	return func() {
		e.meter.edit(func(m *meterState) { m.ending, m.ended = m.ending.Difference(claims), m.ended.Difference(claims) })
	}
}

// settleUsage fails while a ticket must stay, since its use is not stored. Its nodes may have gone with no release, as by
// their deletion. A ticket holds quota, so it does not wait for a store that has refused, nor for long for any other.
func (e *Engine) settleUsage(ctx context.Context, ticket *queue.Ticket) error {
	if e.backends.Usage == nil {
		return nil
	}
	t := e.readLedger(ctx)
	mayHold := func(h usage.Holding) bool { return h.Namespace == ticket.Namespace || ticket.Namespace == "" }
	if t.err == nil && !t.behind && !slices.ContainsFunc(t.Held, mayHold) {
		return nil
	}
	e.meter.writing.Lock()
	defer e.meter.writing.Unlock()
	e.storeUsage(ctx, false)
	m := e.meter.state()
	if m.err == nil || refusalIn(m.err) != nil || e.now().Sub(m.failingSince) >= usagePatience {
		return nil
	}
	return fmt.Errorf("store its usage first: %w", m.err)
}

// storeUsage counts and writes, under meter.writing, and leaves the outcome in the meter.
// After a failure it only counts until the next write is due, so that a store that hangs holds up few releases.
func (e *Engine) storeUsage(ctx context.Context, archive bool) {
	ctx, cancel := context.WithTimeout(ctx, passTime)
	defer cancel()
	const attempts = 5
	var unstored *usage.Ledger
	before, err := e.meter.state(), paddock.ErrConflict
	resting := before.err != nil && e.now().Before(before.storeAt)
	for i := 0; i < attempts && errors.Is(err, paddock.ErrConflict); i++ {
		t, unobserved := e.countEndings(ctx, before)
		// A ledger that has changed since shows that the store works, and that only a reply was lost.
		resting = resting && (t.err != nil || before.unstored == nil || before.unstored.Version == t.stored.Version)
		if err = cmp.Or(unobserved, t.err); err == nil && !resting {
			err = e.writeLedger(ctx, &t, archive)
		}
		if unstored = nil; t.behind {
			unstored = &t.Ledger
		}
	}
	now := e.now()
	e.meter.edit(func(m *meterState) {
		m.unstored, m.ended = unstored, m.ended.Union(before.ending.Intersection(m.ending))
		switch {
		case resting:
		case err == nil:
			m.err, m.failingSince, m.storeAt = nil, time.Time{}, time.Time{}
		default:
			m.err, m.failingSince = err, cmp.Or(m.failingSince, now)
			m.storeAt = now.Add(min(max(now.Sub(m.failingSince), gatherUsageFor), usagePatience))
		}
	})
}

// countEndings counts the claims that are about to end up to now, and then as ended.
func (e *Engine) countEndings(ctx context.Context, m meterState) (tally, error) {
	t := e.readLedger(ctx)
	pool, err := e.observeHolders(ctx, t.Ledger)
	if err == nil {
		t.count(pool, m.ended)
		t.count(pool, m.ending)
	}
	return t, err
}

// writeLedger leaves a tally behind unless it has been stored. A day is archived only once the stored ledger has closed it.
func (e *Engine) writeLedger(ctx context.Context, t *tally, archive bool) (err error) {
	var unarchived error
	if closed := t.stored.Closed(); archive {
		for _, d := range closed[:min(len(closed), archiveAtOnce)] {
			if unarchived = e.backends.Usage.Archive(ctx, d); unarchived != nil {
				break
			}
			t.Days = slices.DeleteFunc(slices.Clone(t.Days), func(have usage.Day) bool { return have.Date.Equal(d.Date) })
			t.behind = true
		}
	}
	if t.behind {
		err = e.backends.Usage.Write(ctx, t.Ledger)
		t.behind = err != nil
	}
	return cmp.Or(err, unarchived)
}

// usageProblems says why usage is not being stored.
func (e *Engine) usageProblems(r *round) []Problem {
	err := cmp.Or(r.usage.err, e.meter.state().err)
	if err == nil || errors.Is(err, paddock.ErrConflict) {
		return nil
	}
	return []Problem{{Step: step.Queue, Reason: reason.UsageNotStored, Message: "usage is counted only in memory: " + err.Error()}}
}
