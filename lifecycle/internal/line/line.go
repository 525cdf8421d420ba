// Package line keeps a long queue cheap. One decision answers for every waiter, so a pass that
// has made one wakes only those whose answer has changed enough to matter.
package line

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator/queue"
)

const (
	// Front is how many waiters are told of every change.
	Front = 3
	// Slack is by how much an estimate may move without being a new one.
	Slack = 5 * time.Second
	// maxNews bounds the waiters that one decision wakes only to update their status. Later decisions wake the rest.
	maxNews = 20
)

// Standing is what a waiter has been told.
type Standing struct {
	Granted  bool
	Reason   queue.Reason
	Message  string
	Position int
	Estimate time.Time
}

// StandingOf returns what a verdict says.
func StandingOf(v *queue.Verdict) Standing {
	return Standing{Granted: len(v.Nodes) > 0, Reason: v.Reason, Message: v.Message, Position: v.Position, Estimate: v.Estimate}
}

// Outdates reports whether a standing differs enough from an older one to be saved: in
// kind, or by a tenth. A line that moves one place thus costs a few dozen writes, however long it is.
func (s Standing) Outdates(old Standing, now time.Time) bool {
	if s.Reason != old.Reason || s.Message != old.Message || s.Estimate.IsZero() != old.Estimate.IsZero() {
		return true
	}
	if moved := max(s.Position-old.Position, old.Position-s.Position); moved > 0 && 10*moved >= s.Position {
		return true
	}
	from, matters := s.driftMatters(old)
	return matters && (s.Position <= Front || !now.Before(from))
}

// driftMatters says whether the estimate has moved from an older one by more than the
// slack, and from when that is a tenth of the wait that is left.
func (s Standing) driftMatters(old Standing) (from time.Time, matters bool) {
	drift := s.Estimate.Sub(old.Estimate).Abs()
	return s.Estimate.Add(-10 * drift), drift > Slack
}

// Told remembers the standing of each of an engine's waiters. It is safe for concurrent use, and its zero value is empty.
type Told struct {
	mu      sync.Mutex
	byOwner map[types.UID]Standing
}

// Set notes what a waiter has been told.
func (t *Told) Set(owner types.UID, s Standing) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byOwner == nil {
		t.byOwner = map[types.UID]Standing{}
	}
	t.byOwner[owner] = s
}

// Forget notes that a cluster does not wait.
func (t *Told) Forget(owner types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byOwner, owner)
}

// Review returns whom a decision must wake: those that may claim or are to get notice, and those at the front of the rest that have news.
// It also returns when the same decision will be news for another, or zero.
func (t *Told) Review(d *queue.Decision, now time.Time) (wake []types.UID, again time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var news []types.UID
	for owner, v := range d.Verdicts {
		old, waits := t.byOwner[owner]
		switch s := StandingOf(&v); {
		case v.Notice != nil || v.Rewrite, waits && s.Granted && !old.Granted:
			wake = append(wake, owner)
		case waits && !s.Granted && (old.Granted || s.Outdates(old, now)):
			news = append(news, owner)
		case waits && !s.Granted:
			if from, matters := s.driftMatters(old); matters && (again.IsZero() || from.Before(again)) {
				again = from
			}
		}
	}
	slices.Sort(wake)
	slices.SortFunc(news, func(a, b types.UID) int {
		return cmp.Or(d.Verdicts[a].Position-d.Verdicts[b].Position, cmp.Compare(a, b))
	})
	return append(wake, news[:min(len(news), maxNews)]...), again
}

// Turns finds the tickets that have been granted nodes and have done nothing about it. It belongs to the pool pass.
type Turns struct{ byOwner map[types.UID]turn }

type turn struct {
	version string
	nodes   int
	since   time.Time
}

// Idle notes a decision, and returns the tickets whose turn has lasted this long while somebody else waits.
// sparesWanted says that somebody waits with no place in line, for the nodes that nobody has been granted.
func (t *Turns) Idle(d *queue.Decision, tickets []queue.Ticket, sparesWanted bool, now time.Time, after time.Duration) (idle []queue.Ticket) {
	before := t.byOwner
	t.byOwner = map[types.UID]turn{}
	othersWait := sparesWanted
	for i := range tickets {
		ticket := &tickets[i]
		v := d.Verdicts[ticket.Owner.UID]
		othersWait = othersWait || v.Position > 0 || v.Reason == queue.WaitingForNodes
		if len(v.Nodes) == 0 {
			continue
		}
		current := turn{version: ticket.Version, nodes: len(v.Nodes), since: now}
		if old, had := before[ticket.Owner.UID]; had && old.version == current.version && old.nodes == current.nodes {
			current = old
		}
		t.byOwner[ticket.Owner.UID] = current
		if now.Sub(current.since) >= after {
			idle = append(idle, *ticket)
		}
	}
	if !othersWait {
		return nil
	}
	return idle
}
