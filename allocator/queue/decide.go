package queue

// This file is the scheduler's outline.

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/allocator/queue/internal/timeline"
)

// maxRounds bounds the work of one decision. Few need more than three rounds.
const maxRounds = 16

// Decide says who gets which nodes, who gets notice, and where the others stand. It changes none of its
// arguments. Once its changes are stored, deciding again changes nothing more, unless it took a grant back.
func Decide(pool Pool, queues []Limits) Decision {
	s := newSnapshot(pool, queues)
	s.book()
	s.mendGrants()
	s.obeyAdmissions()
	bookings := s.keepReservations()

	// A change to one ticket can alter the order of the others, so rounds are played until one changes nothing.
	r := s.play()
	for played := 1; r.changed && played < maxRounds; played++ {
		r = s.play()
	}
	if r.changed {
		r.again(retry)
	}

	decision := Decision{Standings: r.standings(), Spare: s.names(r.spare), Bookings: bookings}
	for _, c := range s.clusters {
		if c.changed {
			decision.Changed = append(decision.Changed, *c.Ticket)
		}
		if c.Grant.Is(Offered) {
			r.again(c.Grant.At.Add(AcceptWithin).Sub(pool.Now))
		}
	}
	if next := min(s.next, r.next); next != timeline.Unknown {
		decision.Again = pool.Now.Add(next)
	}
	return decision
}

// round is one walk along the line, on a timeline of its own. It leaves its results in the snapshot's tickets.
type round struct {
	*snapshot
	alarm
	timeline *timeline.Timeline

	// line has the waiters in order, and aside those that cannot start as things are.
	line, aside []*waiter
	// heads are the waiters that have a promise, of nodes or only of quota.
	heads []*waiter
	// displaced are those that have headed a line for nodes, and are now behind another.
	displaced []*waiter
	// noticed are the nodes whose holders have notice, or are to get it for a promise.
	noticed nodeset.Set
	// earmarked nodes are promised to waiters that pre-empt from behind a head.
	earmarked nodeset.Set
	// vacancies are in the timeline too.
	vacancies []vacancy
	// spare are the idle nodes that nobody wants.
	spare nodeset.Set
	// denials say why extensions were not granted.
	denials map[types.UID]string
	changed bool
}

func (s *snapshot) play() *round {
	r := &round{snapshot: s, alarm: alarm{timeline.Unknown}, denials: map[types.UID]string{}, spare: s.idle}
	if s.atRest() {
		return r
	}
	edits := s.edits

	// 1. Enter what is held, and put the waiters in line.
	r.drawTimeline()
	standby := r.formLine()
	// 2. Serve them in order. The first that does not fit becomes a head, and gets a promise.
	r.keepEarmarks()
	r.serve()
	// 3. Let the others start, or pre-empt, where that delays no promise.
	r.backfill()
	r.preemptBehind()
	// 4. Likewise let holders stay for longer.
	r.extend()
	// 5. Give what nobody wants to standby clusters.
	r.giveSpares(standby)

	r.changed = s.edits > edits
	return r
}

// retry is how soon to decide again about what this decision could not settle.
const retry = 100 * time.Millisecond

// alarm keeps the next time at which time alone changes a decision.
type alarm struct{ next timeline.Time }

func (a *alarm) again(at timeline.Time) { a.next = min(a.next, at) }
