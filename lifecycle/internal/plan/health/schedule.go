package health

// This file says when a check is to run next.

import (
	"cmp"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
)

// minRecheck keeps the passes that end a quarantine from all falling in one lucky moment.
const minRecheck = 10 * time.Second

// schedule says when a check is to run next. The zero schedule is never.
type schedule struct {
	wanted bool
	at     time.Time
}

var atOnce = schedule{wanted: true}

func (s schedule) due(p *base.Pass) bool { return s.wanted && p.Reached(s.at) }

// retry returns when to try again after a run that was no pass.
func (x *state) retry() schedule {
	return schedule{wanted: true, at: x.last.At.Add(pace.Backoff(x.last.Streak))}
}

// repeat returns when to run a check again: on its schedule if scheduled is set,
// and in any case while the node is under suspicion.
func (x *state) repeat(d *base.Draft, scheduled bool) schedule {
	suspect := x.failed() || reacted(x.last)
	switch {
	case x.Every != nil && (scheduled || suspect):
		since := cmp.Or(x.last.At, base.Later(d.Record.Since, x.Known))
		return schedule{wanted: true, at: nextSlot(since, x.Every.Duration, x.offset(d.Node))}
	case suspect:
		return schedule{wanted: true, at: x.last.At.Add(max(pace.Backoff(x.last.Streak), minRecheck))}
	}
	return schedule{}
}

// whileHeld returns when to run a check on a node that its cluster keeps.
func (x *state) whileHeld(d *base.Draft) schedule {
	r := d.Record
	switch gating := x.holdsBack(r); {
	case gating && d.Node.Cordoned:
		return schedule{}
	case gating && x.current() && !x.lastWas(check.Pass):
		return x.retry()
	case gating:
		return atOnce
	case r.Prepared && x.Group != nil:
		return schedule{} // It must be free for use at any time, and a group run would hold it.
	case r.Prepared && x.lapses():
		// Shortly before the pass does, so that the node can be taken over at any time.
		return schedule{wanted: true, at: x.last.At.Add(x.ValidFor.Duration * 9 / 10)}
	case r.Prepared, r.State == allocator.Open:
		return x.repeat(d, x.Applies)
	}
	return schedule{}
}

// lapses reports whether a pass stands for the next claim only for a while, and no schedule renews it.
func (k *Check) lapses() bool { return k.gates() && k.ValidFor != nil && k.Every == nil }

// offset spreads the runs of a check over its interval. Those of a group check fall together, so that there are groups to form.
func (k *Check) offset(n *base.Node) float64 {
	if k.Group != nil {
		return digest.Fraction(k.Name)
	}
	return digest.Fraction(n.Name, k.Name)
}

// nextSlot returns the first time after since that lies this far into an interval.
func nextSlot(since time.Time, every time.Duration, fraction float64) time.Time {
	offset := time.Duration(fraction * float64(every)).Truncate(time.Millisecond)
	slot := since.Truncate(every).Add(offset)
	if !slot.After(since) {
		slot = slot.Add(every)
	}
	return slot
}
