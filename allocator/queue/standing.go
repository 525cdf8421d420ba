package queue

// This file tells each waiter where it stands.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator/queue/internal/timeline"
)

// standings ends the round: it uses up the timeline.
func (r *round) standings() map[types.UID]Standing {
	if len(r.line)+len(r.denials) > 0 {
		r.watchEnds()
	}
	for _, w := range r.line {
		r.explain(w)
		if w.standing.Message == "" && len(r.bookings) > 0 {
			w.standing.Message = r.blameBooking(w.cluster, w.reach.usable.And(r.idle), w.until)
		}
	}
	if r.Admissions == nil {
		r.forecast()
	}
	r.number()

	standings := make(map[types.UID]Standing, len(r.line)+len(r.aside))
	for _, w := range slices.Concat(r.line, r.aside) {
		if w.waits() {
			standings[w.Owner.UID] = w.standing
		}
	}
	for owner, denial := range r.denials {
		standing := standings[owner]
		standing.Denial = denial
		standings[owner] = standing
	}
	return standings
}

// watchEnds has the decision made again when the next thing that is to come free is overdue.
func (r *round) watchEnds() {
	if at := r.timeline.Next(timeline.Soon); at != timeline.Unknown {
		r.again(at + time.Millisecond)
	}
	if r.timeline.Next(timeline.Now) == timeline.Soon {
		r.again(time.Second)
	}
}

// explain says so if a waiter lacks quota. One for which others are pre-empted only waits for them to go.
func (r *round) explain(w *waiter) {
	if w.need.Queue == "" || w.preempts || w.heir {
		return
	}
	q, count, limit := w.queue, w.need.Count, w.need.Limit
	fits := r.timeline.Use(q.Name, timeline.Now)+count <= limit
	switch {
	case fits && !r.timeline.HasTypeQuota(w.need):
		w.standing.Message = fmt.Sprintf("queue %q has no room for %d more within its %s", q.Name, count, w.describeTypes(w.open))
	case fits && w.promise != nil:
		return
	case fits && r.timeline.HasRoom(w.need, timeline.Stay{Until: w.until}):
		r.watchRoom(w)
		return
	case fits:
		w.standing.Message = fmt.Sprintf("the room that queue %q has is promised to a cluster that is ahead", q.Name)
	case limit < q.max:
		w.standing.Message = fmt.Sprintf("queue %q has no room for %d more within its guarantee of %d, and only a preemptible cluster may borrow", q.Name, count, limit)
	default:
		w.standing.Message = fmt.Sprintf("queue %q has no room for %d more within its limit of %d", q.Name, count, limit)
	}
	w.standing.Reason = OverQuota
}

// watchRoom has the decision made again when a waiter that has room only until a promise could no longer end by then.
func (r *round) watchRoom(w *waiter) {
	if r.timeline.HasRoom(w.need, timeline.Stay{Until: timeline.Unknown}) {
		return
	}
	for _, head := range r.heads {
		if at := head.promise.At; head.queue == w.queue && at != timeline.Unknown && at >= w.until {
			r.again(at - w.until + retry)
		}
	}
}

// forecast plays the line forward, as if each cluster ran for all of its duration and nobody passed.
// Only the estimate of a head for nodes is a promise.
func (r *round) forecast() {
	for _, head := range r.heads {
		r.timeline.Withdraw(head.promise)
	}
	for _, w := range r.line {
		if w.standing.Reason == OverQuota && !w.leads {
			continue
		}
		at, need := r.forecastFor(w)
		if need.Nodes == nil {
			continue
		}
		if at > timeline.Soon && at != timeline.Unknown && !w.awaitsBookings {
			w.standing.Estimate, w.standing.Promised, w.standing.Duration = r.Now.Add(at), w.leads, w.duration()
		}
		for _, node := range r.timeline.Soonest(need, at) {
			r.timeline.Follow(node, w.payer(), w.endIfStarted(at))
		}
	}
}

// forecastFor returns when a waiter should start, and its need with the nodes that it could have then. These are nil if reservations bar too many.
func (r *round) forecastFor(w *waiter) (timeline.Time, timeline.Request) {
	if w.leads {
		return w.promise.At, w.promise.Request
	}
	for need := w.need; ; {
		at, domain := r.timeline.Earliest(need)
		barred := r.barred(w.cluster, w.endIfStarted(at))
		if at == timeline.Unknown || need.Nodes.Shared(barred) == 0 {
			return at, need.Within(domain)
		}
		if need.Nodes = need.Narrow(need.Nodes.Without(barred)); need.Nodes == nil {
			return at, need
		}
	}
}

// endIfStarted returns when the nodes are idle again that a waiter gets at a time.
func (w *waiter) endIfStarted(at timeline.Time) timeline.Time {
	switch {
	case !w.Started.IsZero():
		return max(at, w.until) // Its duration is running, and waiting does not move its end.
	case at > timeline.Unknown-w.until:
		return timeline.Unknown
	}
	return at + w.until
}

// number gives out the positions. A waiter that only needs nodes to be cleared keeps its place in line.
// Those that another system has yet to admit come last, in the order in which it is likely to.
func (r *round) number() {
	line := slices.Clone(r.line)
	var unadmitted []*waiter
	for _, w := range r.aside {
		switch {
		case w.standing.Reason == Unsatisfiable, w.Request.Standby:
		case !r.isAdmitted(w.cluster):
			unadmitted = append(unadmitted, w)
		case w.reach.answering(w.need.Count, w.reach.well) != nil:
			w.borrows = r.wouldBorrow(w)
			place, _ := slices.BinarySearchFunc(line, w, compareWaiters)
			line = slices.Insert(line, place, w)
		}
	}
	slices.SortFunc(unadmitted, func(a, b *waiter) int {
		return cmp.Or(cmp.Compare(b.Terms.Priority, a.Terms.Priority), compareWaiters(a, b))
	})
	for i, w := range slices.Concat(line, unadmitted) {
		w.standing.Position = i + 1
	}
}
