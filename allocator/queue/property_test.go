package queue_test

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/compare"
)

// forAll checks a property from a fixed seed. With -rapid.seed=0 it picks one, and prints it on failure.
func forAll(t *testing.T, property func(*rapid.T)) {
	set := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { set[f.Name] = true })
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "300", "rapid.nofailfile": "true"} {
		if !set[name] {
			require.NoError(t, flag.Set(name, value))
		}
	}
	rapid.Check(t, property)
}

// play runs a scenario to its end. That must come, so pre-emption does not loop and no waiter is forgotten.
func (w *world) play(t *rapid.T, check func(d decided)) {
	for w.step(t, check); w.busy(); w.step(t, check) {
		require.Less(t, w.minute, 400, "the pool does not come to rest")
	}
}

// offers returns the tickets that a decision grants nodes.
func offers(d decided) []queue.Ticket {
	return slices.DeleteFunc(slices.Clone(d.Changed), func(t queue.Ticket) bool { return !t.Grant.Is(queue.Offered) })
}

func TestAGrantHasFreeNodesThatSuitItAndPassesNoQuotaOrReservation(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		w := newWorld(drawScenario(t, true))
		w.play(t, func(d decided) {
			// Those that may not borrow are counted first. If any order keeps the quotas, that one does.
			granted := offers(d)
			slices.SortStableFunc(granted, func(a, b queue.Ticket) int { return compare.TrueFirst(!a.Terms.Preemptible, !b.Terms.Preemptible) })
			f := make(future, len(w.Nodes))
			for i, n := range w.Nodes {
				if owner := n.Record.Owner.UID; owner != "" {
					f[i].free, f[i].queue = never, w.jobs[owner].Queue
				}
			}
			for _, ticket := range granted {
				var way mask
				for i, n := range w.Nodes {
					if ticket.Grant.Has(n.Name) {
						way |= 1 << i
					}
				}
				j := w.jobs[ticket.Owner.UID]
				require.Contains(t, w.starts(f, j, w.minute), way, ticket.Owner.UID)
				f = f.with(j, way, w.minute)
			}
		})
	})
}

func TestADecisionIsPureAndFinal(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		w := newWorld(drawScenario(t, true))
		w.play(t, func(d decided) {
			if len(d.Changed) > 0 {
				w.decide(t)
			}
		})
	})
}

func TestTimeAloneChangesNothingBeforeTheNextDecisionIsDue(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		w := newWorld(drawScenario(t, true))
		w.play(t, func(d decided) {
			if isDue := !w.last.Again.IsZero() && !w.Now.Before(w.last.Again); !w.news && !isDue {
				require.Empty(t, d.Changed)
			}
		})
	})
}

// wouldBorrow reports whether a waiter would take its queue beyond the guarantee.
func (w *world) wouldBorrow(f future, j job) bool {
	_, use := f.at(w.minute, j.Queue)
	quota := w.Quotas[j.Queue]
	fitsTypes := slices.ContainsFunc(w.ways(j), func(way mask) bool {
		return way&w.barred(j, w.minute) == 0 && w.keepsTypes(f, j, way, w.minute, false)
	})
	lends, lendsTypes := quota[0] < quota[1], false
	for of, quota := range w.TypeQuotas {
		lendsTypes = lendsTypes || of[0] == j.Queue && quota[0] < quota[1]
	}
	return j.Preemptible && (lends || lendsTypes) && (use+j.Count > quota[0] || lendsTypes && !fitsTypes)
}

// isOutranked reports whether a head's promise is void: another waiter has a higher priority, or would not borrow while the head would.
func (w *world) isOutranked(head types.UID, d decided) bool {
	before, after := w.future(w.last, ""), w.future(d, "")
	for i, n := range w.Nodes {
		if n.Record.Owner.UID == "" {
			before[i].free = 0
		}
	}
	j := w.jobs[head]
	return slices.ContainsFunc(w.Tickets, func(t queue.Ticket) bool {
		other := w.jobs[t.Owner.UID]
		if t.Owner.UID == head || t.Request.Count == 0 {
			return false
		}
		return other.Priority > j.Priority || w.wouldBorrow(after, j) && !w.wouldBorrow(before, other)
	})
}

// borrowers returns the queues that hold more than their guarantee once a decision is stored.
func (w *world) borrowers(d decided) map[string]int {
	holds := map[string]int{}
	for name, quota := range w.Quotas {
		if _, use := w.future(d, "").at(w.minute, name); use > quota[0] {
			holds[name] = use
		}
	}
	for of, quota := range w.TypeQuotas {
		if use := (w.future(d, "").heldBy(of[0], w.minute) & w.ofType(of[1])).count(); use > quota[0] {
			holds[of[0]+"/"+of[1]] = use
		}
	}
	return holds
}

// promise is a time. If it needs pre-emption, lenders has the queues that borrowed when it was made, and what they held.
type promise struct {
	at      time.Time
	lenders map[string]int
}

// hasLostItsVictims reports whether a queue that a promise may have counted on to give way now borrows less.
func (w *world) hasLostItsVictims(p promise, d decided) bool {
	now := w.borrowers(d)
	for name, held := range p.lenders {
		if now[name] < held {
			return true
		}
	}
	return false
}

func TestAPromiseIsKept(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		w := newWorld(drawScenario(t, true))
		promises := map[types.UID]promise{}
		w.play(t, func(d decided) {
			for _, was := range w.Tickets {
				uid := was.Owner.UID
				is, standing := d.tickets[uid], d.Standings[uid]
				if is.Request.Count == 0 || is.Grant.Is(queue.Offered) || w.isOutranked(uid, d) || w.hasLostItsVictims(promises[uid], d) {
					delete(promises, uid)
					continue
				}
				if p, has := promises[uid]; has {
					require.True(t, w.Now.Before(p.at), "%s was promised minute %d", uid, minuteOf(p.at))
					continue
				}
				isHead := !is.Promised.IsZero() && (was.Promised.IsZero() || standing.Position == 1)
				if isHead && !standing.Estimate.IsZero() {
					p := promise{at: standing.Estimate}
					isClear := func(way mask) bool { return way&w.wantedAhead(d, uid) == 0 }
					if !slices.ContainsFunc(w.starts(w.future(d, ""), w.jobs[uid], minuteOf(p.at)), isClear) {
						p.lenders = w.borrowers(d)
					}
					promises[uid] = p
				}
			}
		})
	})
}

// wantedAhead returns the nodes that those ahead of a waiter could use, and those that are earmarked for others.
func (w *world) wantedAhead(d decided, waiter types.UID) (wanted mask) {
	for uid, standing := range d.Standings {
		for i, n := range w.Nodes {
			if uid != waiter && slices.Contains(d.tickets[uid].Earmarked, n.Name) {
				wanted |= 1 << i
			}
		}
		if standing.Position > 0 && standing.Position < d.Standings[waiter].Position {
			for _, way := range w.ways(w.jobs[uid]) {
				wanted |= way
			}
		}
	}
	return wanted
}

func TestNobodyIsPreemptedInVainOrAgainstItsTerms(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		w := newWorld(drawScenario(t, true))
		w.play(t, func(d decided) {
			for _, was := range w.Tickets {
				notice, j := d.tickets[was.Owner.UID].Notice, w.jobs[was.Owner.UID]
				if notice == was.Notice {
					continue
				}
				require.True(t, j.Preemptible)
				require.GreaterOrEqual(t, w.minute, minuteOf(was.Started)+j.After)
				require.Equal(t, w.minute+j.Notice, minuteOf(notice.Until))
				if len(notice.Nodes) > 0 {
					require.Positive(t, j.MinNodes)
					require.GreaterOrEqual(t, was.Size-len(notice.Nodes), j.MinNodes)
				}

				if notice.For == "" {
					require.NotZero(t, w.future(d, "").heldBy(j.Queue, w.minute)&w.barred(j, minuteOf(was.Started)), "%s is in the way of no reservation", was.Owner.UID)
					continue
				}
				heir, start := w.jobs[notice.For], d.Standings[notice.For].Estimate
				require.NotZero(t, start, "%s is pre-empted for %s, which has no time", was.Owner.UID, notice.For)
				for _, way := range w.starts(w.future(d, was.Owner.UID), heir, minuteOf(start)) {
					if f := w.future(d, was.Owner.UID); !w.wouldBorrow(f, heir) && !w.keepsTypes(f, heir, way, minuteOf(start), false) {
						continue // It has a right to nodes within its guarantees, and need not borrow others.
					}
					require.NotZero(t, way&w.wantedAhead(d, notice.For), "%s could have been spared", was.Owner.UID)
				}
				lenders := w.borrowers(d)
				borrows := lenders[j.Queue]+lenders[j.Queue+"/a100"]+lenders[j.Queue+"/h100"] > 0
				outranked := heir.Queue == j.Queue && heir.Priority > j.Priority
				require.True(t, outranked || was.Grant.Passing || borrows, "%s has not agreed to give way", was.Owner.UID)
			}
		})
	})
}

func TestNobodyStarvesInAStreamOfSmallRequests(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		w := newWorld(drawScenario(t, false))
		small := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) job {
			j := job{Count: 1, Runs: rapid.IntRange(1, 4).Draw(t, "runs"), Preemptible: rapid.Bool().Draw(t, "preemptible")}
			j.Queue, j.GPU = rapid.SampledFrom([]string{"a", "b"}).Draw(t, "queue"), rapid.SampledFrom([]string{"", "a100", "h100"}).Draw(t, "gpu")
			j.Asks = j.Runs * rapid.IntRange(0, 2).Draw(t, "caution")
			return j
		}), 1, 4).Draw(t, "stream")
		waits := func(ticket queue.Ticket) bool { return w.last.Standings[ticket.Owner.UID].Position > 0 }
		isDrawn := func(ticket queue.Ticket) bool { return w.jobs[ticket.Owner.UID].Arrives >= 0 }
		wasVictim := map[types.UID]bool{}
		for w.minute < 9 || slices.ContainsFunc(w.Tickets, func(t queue.Ticket) bool { return isDrawn(t) && waits(t) }) {
			require.Less(t, w.minute, 300, "a request starves")
			// One of the stream that came before a request, and is pre-empted again and again, would rightly stay ahead of it.
			w.Tickets = slices.DeleteFunc(w.Tickets, func(t queue.Ticket) bool {
				return !isDrawn(t) && t.Size == 0 && wasVictim[t.Owner.UID]
			})
			// One of each kind is always waiting.
			for _, j := range small {
				j.Arrives = -1
				if !slices.ContainsFunc(w.Tickets, func(t queue.Ticket) bool { return t.Request.Count > 0 && w.jobs[t.Owner.UID] == j }) {
					w.submit(j)
				}
			}
			w.step(t, func(d decided) {
				for _, changed := range d.Changed {
					wasVictim[changed.Owner.UID] = wasVictim[changed.Owner.UID] || changed.Notice != nil
				}
			})
		}
	})
}

// mayDelay reports whether a job that starts on some nodes could be in the way of another that waits.
func (w *world) mayDelay(d decided, j job, way mask, other types.UID) bool {
	f, head, standing := w.future(d, ""), w.jobs[other], d.Standings[other]
	_, use := f.at(w.minute, j.Queue)
	promised := 0
	for uid, s := range d.Standings {
		if s.Position > 0 && w.jobs[uid].Queue == j.Queue && (uid == other || !d.tickets[uid].Promised.IsZero()) {
			promised += w.jobs[uid].Count
		}
	}
	sharesQuota := head.Queue == j.Queue && use+j.Count+promised > w.limitOf(head)
	for of := range w.TypeQuotas {
		bothCouldHave := way&w.ofType(of[1]) != 0 && slices.ContainsFunc(w.ways(head), func(its mask) bool { return its&w.ofType(of[1]) != 0 })
		held := (f.heldBy(j.Queue, w.minute) | way) & w.ofType(of[1])
		sharesQuota = sharesQuota || of[0] == j.Queue && head.Queue == j.Queue && bothCouldHave && held.count()+promised > w.TypeQuotas[of][0]
	}
	if d.tickets[other].Promised.IsZero() {
		return sharesQuota
	}
	sharesNodes := slices.ContainsFunc(w.ways(head), func(its mask) bool { return its&way != 0 })
	start := minuteOf(standing.Estimate)
	for _, s := range d.Standings {
		if sharesQuota && s.Position == 1 && !s.Estimate.IsZero() {
			start = min(start, minuteOf(s.Estimate)) // Behind a head, quota is promised for when that starts, since it may end at once.
		}
	}
	switch {
	case !sharesQuota && !sharesNodes:
		return false
	case standing.Estimate.IsZero():
		return true
	case endOf(j, w.minute) <= start:
		return false
	case standing.Position > 1 || promised > head.Count:
		return true // It has to fit beside another head, which this model does not try.
	case head.InPairs || w.limitsTypes(head.Queue):
		return true // A promise is for certain segments, and for so many nodes of each type.
	default:
		before, after := w.starts(f, head, start), w.starts(f.with(j, way, w.minute), head, start)
		idle, _ := f.at(w.minute, "")
		if !head.InOneRack || slices.ContainsFunc(after, func(its mask) bool { return its&idle == 0 }) {
			return len(after) == 0
		}
		// A promise is for one rack. If each needs some of its idle nodes, it may be for any.
		return w.racksOf(after) < w.racksOf(before)
	}
}

func TestNoNodeIdlesThatAWaiterCouldHaveWithoutDelayingAPromise(t *testing.T) {
	forAll(t, func(t *rapid.T) {
		w := newWorld(drawScenario(t, false))
		w.play(t, func(d decided) {
			for _, waiter := range w.Tickets {
				uid := waiter.Owner.UID
				standing, waits := d.Standings[uid]
				if !waits {
					continue
				}
				for _, way := range w.starts(w.future(d, ""), w.jobs[uid], w.minute) {
					delays := slices.ContainsFunc(w.Tickets, func(other queue.Ticket) bool {
						position := d.Standings[other.Owner.UID].Position
						isAhead := position > 0 && (position < standing.Position || !d.tickets[other.Owner.UID].Promised.IsZero())
						return other.Owner.UID != uid && isAhead && w.mayDelay(d, w.jobs[uid], way, other.Owner.UID)
					})
					require.True(t, delays, "%s could have had the nodes %b", uid, way)
				}
			}
		})
	})
}

func (w *world) limitsTypes(name string) bool {
	return slices.ContainsFunc(gpus, func(gpu string) bool { _, has := w.TypeQuotas[[2]string{name, gpu}]; return has })
}
