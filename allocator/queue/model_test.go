package queue_test

// This file plays small pools through time, a minute at a step. It knows nothing of the
// scheduler's insides: what it needs to know, it finds by trying every set of nodes.

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
)

// job is what a cluster will do. Its times are in minutes.
type job struct {
	Arrives, Count     int
	Queue, GPU         string
	InOneRack, InPairs bool
	Priority           int32
	// Asks is its duration, or 0 for none. It Runs for no longer.
	Asks, Runs              int
	Preemptible             bool
	After, Notice, MinNodes int
}

// scenario is a pool, and the jobs that come to it.
type scenario struct {
	GPUs, Racks []string
	// Quotas has the guarantee and the limit of each queue.
	Quotas map[string][2]int
	// TypeQuotas has the same for some types, by queue and type.
	TypeQuotas map[[2]string][2]int
	// Used has the node-hours that each queue has had before.
	Used     map[string]int
	Reserved []reserved
	Jobs     []job
}

// reserved is a reservation, for a queue or for none.
type reserved struct {
	Nodes      mask
	Start, End int
	Queue      string
}

var gpus = []string{"a100", "h100"}

func drawQuota(t *rapid.T, size int) [2]int {
	most := size + 1 - rapid.IntRange(0, size).Draw(t, "short of the pool")
	return [2]int{most - rapid.IntRange(0, most).Draw(t, "borrowable"), most}
}

func drawReserved(t *rapid.T, size int) reserved {
	r := reserved{Nodes: mask(rapid.IntRange(1, 1<<size-1).Draw(t, "nodes")), Start: rapid.IntRange(0, 20).Draw(t, "start")}
	r.End, r.Queue = r.Start+rapid.IntRange(1, 10).Draw(t, "length"), rapid.SampledFrom([]string{"", "a"}).Draw(t, "for")
	return r
}

func drawScenario(t *rapid.T, preemption bool) scenario {
	size := rapid.IntRange(2, 6).Draw(t, "nodes")
	s := scenario{
		GPUs:   rapid.SliceOfN(rapid.SampledFrom(gpus), size, size).Draw(t, "gpus"),
		Racks:  rapid.SliceOfN(rapid.SampledFrom([]string{"1", "2"}), size, size).Draw(t, "racks"),
		Quotas: map[string][2]int{}, TypeQuotas: map[[2]string][2]int{}, Used: map[string]int{},
	}
	hasTypes := rapid.Bool().Draw(t, "has types")
	for _, name := range []string{"a", "b"} {
		s.Quotas[name], s.Used[name] = drawQuota(t, size), rapid.IntRange(0, 2).Draw(t, "used")
		for _, gpu := range gpus {
			if hasTypes && rapid.Bool().Draw(t, "is limited") {
				s.TypeQuotas[[2]string{name, gpu}] = drawQuota(t, 2)
			}
		}
	}
	if rapid.IntRange(0, 2).Draw(t, "has reservations") == 2 {
		s.Reserved = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) reserved { return drawReserved(t, size) }), 1, 2).Draw(t, "reserved")
	}
	s.Jobs = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) job {
		j := job{
			Arrives: rapid.IntRange(0, 8).Draw(t, "arrives"), Count: rapid.IntRange(1, min(size, 4)).Draw(t, "count"),
			Queue:     rapid.SampledFrom([]string{"a", "b"}).Draw(t, "queue"),
			GPU:       rapid.SampledFrom([]string{"", "", "", "a100", "h100"}).Draw(t, "gpu"),
			InOneRack: rapid.IntRange(0, 4).Draw(t, "in one rack") == 4,
			Priority:  rapid.SampledFrom([]int32{0, 0, 0, 1, 2}).Draw(t, "priority"),
			Runs:      rapid.IntRange(1, 12).Draw(t, "runs"),
		}
		j.InPairs = j.Count%2 == 0 && rapid.IntRange(0, 3).Draw(t, "in pairs") == 3
		if spare := rapid.IntRange(0, 5).Draw(t, "spare time"); spare < 5 {
			j.Asks = j.Runs + spare
		}
		if j.Preemptible = preemption && rapid.Bool().Draw(t, "preemptible"); j.Preemptible {
			j.After, j.Notice = rapid.IntRange(0, 3).Draw(t, "after"), rapid.IntRange(0, 2).Draw(t, "notice")
			if !j.InPairs {
				j.MinNodes = rapid.IntRange(0, j.Count-1).Draw(t, "least")
			}
		}
		return j
	}), 4, 10).Draw(t, "jobs")
	return s
}

// world does what the engines would.
type world struct {
	*pool
	scenario
	minute int
	jobs   map[types.UID]job
	// news says that something has happened since the last decision, and last is that decision.
	news bool
	last decided
}

func minutes(count int) time.Duration { return time.Duration(count) * time.Minute }

func newWorld(s scenario) *world {
	w := &world{pool: newPool(), scenario: s, jobs: map[types.UID]job{}, minute: -1}
	for i := range s.GPUs {
		w.idle(1).label("gpu", s.GPUs[i]).label("rack", s.Racks[i])
	}
	for _, name := range []string{"a", "b"} {
		w.limit(name, int32(s.Quotas[name][0]), int32(s.Quotas[name][1]))
		w.Recent = append(w.Recent, queue.Use{Queue: name, NodeSeconds: float64(3600 * s.Used[name])})
	}
	for of, quota := range s.TypeQuotas {
		w.limitType(of[0], of[1], int32(quota[0]), int32(quota[1]))
	}
	w.Policy = queue.Policy{TypeLabel: "gpu", Topology: []string{"rack"}, HalfLife: time.Hour}
	for i, r := range s.Reserved {
		made := w.reserve(fmt.Sprint("reservation-", i), minutes(r.Start), minutes(r.End-r.Start))
		made.Queues = strings.Fields(r.Queue)
		for node := range w.Nodes {
			if r.Nodes&(1<<node) != 0 {
				made.Names = append(made.Names, w.Nodes[node].Name)
			}
		}
	}
	return w
}

// step plays one minute. The check sees the pool as the scheduler saw it, before the decision is carried out.
func (w *world) step(t *rapid.T, check func(d decided)) {
	w.minute++
	w.Now = noon.Add(minutes(w.minute))
	w.release()
	for _, j := range w.Jobs {
		if j.Arrives == w.minute {
			w.submit(j)
		}
	}
	d := w.decideOnce()
	for _, changed := range d.Changed {
		t.Logf("minute %d: %s %s, promised %v", w.minute, changed.Owner.UID, spellChange(*w.ticket(changed.Owner.Name), changed), !changed.Promised.IsZero())
	}
	if w.news || len(d.Changed) > 0 {
		t.Logf("minute %d: %v", w.minute, d.Standings)
	}
	check(d)
	w.news, w.last = false, d
	for _, changed := range d.Changed {
		w.store(changed)
	}
}

func (w *world) submit(j job) {
	name := fmt.Sprintf("job-%03d", len(w.jobs))
	t := w.add(name, []option{in(j.Queue), priority(j.Priority), lasts(minutes(j.Asks)), after(minutes(j.After)), shrinksTo(j.MinNodes)})
	t.Arrived, t.Terms.Preemptible, t.Terms.Notice.Duration = w.Now, j.Preemptible, minutes(j.Notice)
	j.request(t)
	w.jobs[t.Owner.UID], w.news = j, true
}

func (j job) request(t *queue.Ticket) {
	t.Request = queue.Request{Count: j.Count}
	if j.GPU != "" {
		on(j.GPU)(t)
	}
	if j.InOneRack {
		inOneRack(t)
	}
	if j.InPairs {
		inSegmentsOf(2)(t)
	}
}

// store has a cluster claim its grant at once.
func (w *world) store(t queue.Ticket) {
	if t.Grant.Is(queue.Offered) {
		for _, n := range w.Nodes {
			if t.Grant.Has(n.Name) {
				n.Record = allocator.Record{State: allocator.Open, Owner: t.Owner, Claimed: w.Now, Passing: t.Grant.Passing}
			}
		}
		t.Grant.State, t.Started, t.Size, t.Request, t.Promised = queue.Claimed, w.Now, len(t.Grant.Nodes), queue.Request{}, time.Time{}
		w.news = true
	}
	*w.ticket(t.Owner.Name) = t
}

// release frees the nodes of jobs that are done, and of notices that are over. Both take all of the margin.
func (w *world) release() {
	free := func(t *queue.Ticket, notice *queue.Notice) {
		for _, n := range w.Nodes {
			if n.Record.Owner.UID == t.Owner.UID && notice.Covers(n.Name) {
				n.Record, w.news = allocator.Record{}, true
				t.Size--
			}
		}
	}
	var tickets []queue.Ticket
	for _, t := range w.Tickets {
		j := w.jobs[t.Owner.UID]
		if t.Size > 0 && !w.Now.Before(t.Started.Add(minutes(j.Runs)+margin)) {
			free(&t, &queue.Notice{})
			continue
		}
		if t.Notice != nil && !w.Now.Before(t.Notice.Until.Add(margin)) {
			free(&t, t.Notice)
			if t.Notice = nil; t.Size == 0 {
				t.Started, t.Grant = time.Time{}, nil
				j.request(&t)
			}
		}
		tickets = append(tickets, t)
	}
	w.Tickets = tickets
}

// busy reports whether a job is yet to come, runs, or waits with a place in line.
func (w *world) busy() bool {
	comes := slices.ContainsFunc(w.Jobs, func(j job) bool { return j.Arrives > w.minute })
	return comes || slices.ContainsFunc(w.Tickets, func(t queue.Ticket) bool { return t.Size > 0 || w.last.Standings[t.Owner.UID].Position > 0 })
}

// mask is a set of nodes.
type mask uint

// ways returns every set of nodes that would answer a job's request.
func (w *world) ways(j job) (ways []mask) {
	for way := range mask(1 << len(w.Nodes)) {
		racks, suits := map[string]int{}, bits.OnesCount(uint(way)) == j.Count
		for i := range w.Nodes {
			if way&(1<<i) != 0 {
				racks[w.Racks[i]]++
				suits = suits && (j.GPU == "" || j.GPU == w.GPUs[i])
			}
		}
		if suits && (!j.InOneRack || len(racks) == 1) && (!j.InPairs || racks["1"]%2 == 0) {
			ways = append(ways, way)
		}
	}
	return ways
}

// racksOf counts the racks of sets of nodes, each of which is in one.
func (w *world) racksOf(ways []mask) int {
	racks := map[string]bool{}
	for _, way := range ways {
		racks[w.Racks[bits.TrailingZeros(uint(way))]] = true
	}
	return len(racks)
}

// limitOf returns how many nodes a job's queue may hold with it.
func (w *world) limitOf(j job) int {
	if j.Preemptible {
		return w.Quotas[j.Queue][1]
	}
	return w.Quotas[j.Queue][0]
}

// never is the minute of an end that is not known.
const never = math.MaxInt

// future says of each node in which minute it is free, and in which queue it is until then.
type future []struct {
	free  int
	queue string
}

func minuteOf(t time.Time) int { return int(t.Sub(noon) / time.Minute) }

// endOf returns when a job's nodes are known to be free.
func endOf(j job, start int) int {
	if j.Asks == 0 {
		return never
	}
	return start + j.Asks + j.Notice + int(margin/time.Minute)
}

// future is what the tickets say once a decision is stored. It overlooks the notice that the spared cluster gets in it.
func (w *world) future(d decided, spared types.UID) future {
	f := make(future, len(w.Nodes))
	for _, t := range d.tickets {
		for i, n := range w.Nodes {
			if offered := t.Grant.Is(queue.Offered) && t.Grant.Has(n.Name); !offered && n.Record.Owner.UID != t.Owner.UID {
				continue
			}
			f[i].free, f[i].queue = endOf(w.jobs[t.Owner.UID], minuteOf(t.Grant.At)), t.Terms.Queue
			if t.Owner.UID != spared && t.Notice.Covers(n.Name) {
				f[i].free = min(f[i].free, minuteOf(t.Notice.Until.Add(margin)))
			}
		}
	}
	return f
}

// at returns the nodes that are free in a minute, and how many a queue holds then.
func (f future) at(minute int, queue string) (free mask, use int) {
	for i, node := range f {
		if node.free <= minute {
			free |= 1 << i
		} else if node.queue == queue {
			use++
		}
	}
	return free, use
}

// with returns the future in which a job takes some nodes now.
func (f future) with(j job, way mask, now int) future {
	f = slices.Clone(f)
	for i := range f {
		if way&(1<<i) != 0 {
			f[i].free, f[i].queue = endOf(j, now), j.Queue
		}
	}
	return f
}

// starts returns the sets of nodes on which a job could start in a minute.
func (w *world) starts(f future, j job, minute int) []mask {
	free, use := f.at(minute, j.Queue)
	return slices.DeleteFunc(w.ways(j), func(way mask) bool {
		return way&^free != 0 || use+j.Count > w.limitOf(j) || !w.keepsTypes(f, j, way, minute, j.Preemptible) || way&w.barred(j, minute) != 0
	})
}

// ofType returns the nodes that have a GPU.
func (w *world) ofType(gpu string) (nodes mask) {
	for i := range w.GPUs {
		if w.GPUs[i] == gpu {
			nodes |= 1 << i
		}
	}
	return nodes
}

// heldBy returns the nodes that a queue holds in a minute.
func (f future) heldBy(queue string, minute int) (held mask) {
	for i, node := range f {
		if node.free > minute && node.queue == queue {
			held |= 1 << i
		}
	}
	return held
}

func (m mask) count() int { return bits.OnesCount(uint(m)) }

// keepsTypes reports whether a job's queue stays within the limits of its types, or without borrowing within their guarantees, if the job takes some nodes.
func (w *world) keepsTypes(f future, j job, way mask, minute int, borrowing bool) bool {
	return !slices.ContainsFunc(gpus, func(gpu string) bool {
		quota, isLimited := w.TypeQuotas[[2]string{j.Queue, gpu}]
		limit, more := quota[0], (way & w.ofType(gpu)).count()
		if borrowing {
			limit = quota[1]
		}
		return isLimited && more > 0 && (f.heldBy(j.Queue, minute)&w.ofType(gpu)).count()+more > limit
	})
}

// barred returns the nodes that are reserved for others at some time from now until the end of a job that starts in a minute.
func (w *world) barred(j job, minute int) (nodes mask) {
	for _, r := range w.Reserved {
		if r.Queue != j.Queue && w.minute < r.End && r.Start < endOf(j, minute) {
			nodes |= r.Nodes
		}
	}
	return nodes
}
