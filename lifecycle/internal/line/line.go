// Package line keeps a long queue cheap. One decision answers for every waiter, so a pass that
// has made one wakes only those whose answer has changed enough to matter.
package line

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/compare"
)

const (
	// Front is how many waiters are told of every change.
	Front = 3
	// Short is how many may wait before their news is rationed. In a longer line, only the first is told of every change.
	Short = 20
	// Slack is by how much an estimate may move without being a new one.
	Slack = 5 * time.Second
	// In a long line, waiters are woken only to update their status at most burst at once, and one every newsEvery in the long run.
	// A line that moves quickly would otherwise spend most of the API server's time on telling its places.
	burst     = 20
	newsEvery = 500 * time.Millisecond
)

// Followers returns how many of a line of this length look again whenever the pool changes.
func Followers(waiters int) int {
	if waiters > Short {
		return 1
	}
	return Front
}

// Outdates reports whether a standing differs enough from an older one to be saved: in
// kind, or by a tenth. A line that moves one place thus costs a few dozen writes, however long it is.
func Outdates(s, old queue.Standing, now time.Time) bool {
	if kindOf(s) != kindOf(old) || s.Estimate.IsZero() != old.Estimate.IsZero() {
		return true
	}
	if moved := max(s.Position-old.Position, old.Position-s.Position); moved > 0 && 10*moved >= s.Position {
		return true
	}
	from, matters := driftMatters(s, old)
	return matters && (s.Position <= Front || !now.Before(from))
}

// kindOf returns a standing without its numbers.
func kindOf(s queue.Standing) queue.Standing {
	s.Position, s.Estimate = 0, time.Time{}
	return s
}

// driftMatters says whether the estimate has moved from an older one by more than the
// slack, and from when that is a tenth of the wait that is left.
func driftMatters(s, old queue.Standing) (from time.Time, matters bool) {
	drift := s.Estimate.Sub(old.Estimate).Abs()
	return s.Estimate.Add(-10 * drift), drift > Slack
}

// Told remembers the standing of each of an engine's waiters. It is safe for concurrent use, and its zero value is empty.
type Told struct {
	mu      sync.Mutex
	byOwner map[types.UID]told
	budget  *rate.Limiter
}

type told struct {
	queue.Standing
	at time.Time
	// woken says that it is about to look for itself.
	woken bool
}

// Set notes what a waiter has been told.
func (t *Told) Set(owner types.UID, s queue.Standing, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byOwner == nil {
		t.byOwner = map[types.UID]told{}
	}
	t.byOwner[owner] = told{Standing: s, at: now}
}

// Forget notes that a cluster does not wait.
func (t *Told) Forget(owner types.UID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byOwner, owner)
}

// Review returns waiters for which a decision has news, first those that have gone longest without any. Those
// that it grants nodes hear from their tickets. It also returns when the same decision will be news for another, or zero.
func (t *Told) Review(standings map[types.UID]queue.Standing, now time.Time) (news []types.UID, again time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for owner, s := range standings {
		old, waits := t.byOwner[owner]
		if !waits || old.woken {
			continue
		}
		if Outdates(s, old.Standing, now) {
			news = append(news, owner)
		} else if from, matters := driftMatters(s, old.Standing); matters {
			again = compare.Earlier(again, from)
		}
	}
	slices.SortFunc(news, func(a, b types.UID) int {
		return cmp.Or(t.byOwner[a].at.Compare(t.byOwner[b].at), standings[a].Position-standings[b].Position, cmp.Compare(a, b))
	})
	if len(t.byOwner) > Short {
		if afforded := t.afford(len(news), now); afforded < len(news) {
			news, again = news[:afforded], compare.Earlier(again, now.Add(newsEvery))
		}
	}
	for _, owner := range news {
		waiter := t.byOwner[owner]
		waiter.woken = true
		t.byOwner[owner] = waiter
	}
	return news, again
}

// afford pays for as many of some wake-ups as it can, and returns how many that is.
func (t *Told) afford(wanted int, now time.Time) int {
	if t.budget == nil {
		t.budget = rate.NewLimiter(rate.Every(newsEvery), burst)
	}
	count := 0
	for count < wanted && t.budget.AllowN(now, 1) {
		count++
	}
	return count
}
