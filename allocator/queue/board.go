package queue

// This file reads the state of the pool: who holds what, and when each node will be free.

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
)

// wait is a time from now. Times are compared a great deal, and these compare fast.
type wait = time.Duration

// unknown is a wait with no known end.
const unknown = wait(math.MaxInt64)

// board is the pool as one decision sees it. Granting a request changes it.
type board struct {
	Pool
	*index
	limits  map[string]*Limits
	tickets map[types.UID]*Ticket

	// healthy nodes can take work now or once their holder has gone.
	healthy set
	// free nodes can be claimed now. Some are on standby or only obtainable.
	free, standby, obtainable set
	// freeIn is each node's wait, if nobody is pre-empted.
	freeIn []wait
	// leaving nodes have just been closed, and are free at once if they turn out to be empty.
	leaving set
	// earmarked holds the nodes that have been freed, or are being freed, for a cluster.
	earmarked map[types.UID]set

	holders map[types.UID]*holder
	// held counts the nodes of each queue, and going those of them that are under notice.
	// used adds to held what this decision has granted or reserved.
	held, going, used map[string]int
	// goneIn is how long it is until all of a queue's nodes that are under notice are free.
	goneIn map[string]wait
	// endsIn has, for each queue, how long it is until each of its other nodes gets notice because a duration is over.
	endsIn map[string][]wait
	// yielding has, for each queue, the priority of each node that a preemptible holder is giving up by a known time.
	yielding map[string][]int32
	// ceiling is the lowest limit in each queue that a cluster has yet to start within.
	// Until it has, no borrower may take the queue past that.
	ceiling map[string]int
}

// holder is a cluster that holds nodes.
type holder struct {
	// ticket is nil for a cluster of a manager that has no queue.
	ticket  *Ticket
	started time.Time
	// staying are those of its nodes that are not on their way out. draining are those that are, but may wait long for its jobs.
	nodes, staying, draining []int
}

const (
	// leavingFor is how long a closed node may be taken for one that is about to be free.
	leavingFor = 10 * time.Second
	// countingFor is how long a claim may be taken for one that is about to be counted.
	countingFor = time.Minute
)

func newBoard(pool Pool, queues []Limits) *board {
	nodes := slices.Concat(pool.Nodes, pool.Obtainable)
	size := len(nodes)
	b := &board{
		Pool: pool, index: newIndex(nodes),
		limits: make(map[string]*Limits, len(queues)), tickets: make(map[types.UID]*Ticket, len(pool.Tickets)),
		healthy: newSet(size), free: newSet(size), standby: newSet(size), obtainable: newSet(size), leaving: newSet(size),
		freeIn: make([]wait, size), earmarked: map[types.UID]set{},
		holders: map[types.UID]*holder{}, used: map[string]int{}, going: map[string]int{}, goneIn: map[string]wait{},
		endsIn: map[string][]wait{}, yielding: map[string][]int32{}, ceiling: map[string]int{},
	}
	for i := range queues {
		b.limits[queues[i].Name] = &queues[i]
	}
	for i := range pool.Tickets {
		b.tickets[pool.Tickets[i].Owner.UID] = &pool.Tickets[i]
	}
	for i, n := range nodes {
		b.place(i, n)
	}
	for i := len(pool.Nodes); i < size; i++ {
		b.obtainable.add(i)
	}
	for _, h := range b.holders {
		b.schedule(h)
		b.awaitCount(h)
	}
	b.held = maps.Clone(b.used)
	return b
}

func (b *board) place(i int, n *allocator.Node) {
	r := &n.Record
	b.freeIn[i] = unknown
	if n.Unreadable == "" && n.Unusable() == "" && r.State != allocator.Quarantined && r.State != allocator.Retiring {
		b.healthy.add(i)
	}
	b.earmark(i, r.Earmark)
	switch {
	case r.Takeable():
		b.free.add(i)
		b.freeIn[i] = 0
		if r.Standby {
			b.standby.add(i)
		}
	case r.Standby, r.Partner, r.Owner.UID == "":
		b.freeIn[i] = b.waitUntil(r.Since.Add(b.Margin))
	default:
		h := b.holders[r.Owner.UID]
		if h == nil {
			h = &holder{ticket: b.tickets[r.Owner.UID], started: cmp.Or(r.Claimed, b.Now)}
			b.holders[r.Owner.UID] = h
		}
		h.nodes = append(h.nodes, i)
		b.used[r.Queue]++
	}
}

func (b *board) earmark(i int, owner types.UID) {
	if owner == "" {
		return
	}
	if b.earmarked[owner] == nil {
		b.earmarked[owner] = newSet(len(b.nodes))
	}
	b.earmarked[owner].add(i)
}

// waitUntil returns the wait for something that should have happened by t. If it is overdue, nobody can tell.
func (b *board) waitUntil(t time.Time) wait {
	if t.Before(b.Now) {
		return unknown
	}
	return t.Sub(b.Now)
}

// endOf returns how long it is until the nodes of a cluster are free that starts, or started, at start.
func (b *board) endOf(terms *Terms, start time.Time) wait {
	if terms.Duration.Duration == 0 {
		return unknown
	}
	return b.waitUntil(start.Add(terms.Duration.Duration).Add(b.lead(terms)))
}

// lead is how long it takes from giving a cluster notice until its nodes are idle.
func (b *board) lead(terms *Terms) time.Duration { return terms.Notice.Duration + b.Margin }

// schedule works out when each of a holder's nodes will be free.
func (b *board) schedule(h *holder) {
	end := unknown
	var notice *Notice
	if t := h.ticket; t != nil {
		h.started, notice = cmp.Or(t.Started, h.started), t.Notice
		end = b.endOf(&t.Terms, h.started)
	}
	for _, i := range h.nodes {
		n := b.nodes[i]
		r := &n.Record
		b.freeIn[i] = end
		if notice.Covers(n.Name) {
			b.freeIn[i] = b.waitUntil(notice.Until.Add(b.Margin))
			b.earmark(i, notice.For)
			b.going[r.Queue]++
			b.goneIn[r.Queue] = max(b.goneIn[r.Queue], b.freeIn[i])
			if terms := &h.ticket.Terms; terms.Preemptible && b.freeIn[i] != unknown {
				b.yielding[r.Queue] = append(b.yielding[r.Queue], terms.Priority)
			}
		} else if end != unknown {
			b.endsIn[r.Queue] = append(b.endsIn[r.Queue], end-b.lead(&h.ticket.Terms))
		}
		switch r.State {
		case allocator.Preparing, allocator.Open:
			h.staying = append(h.staying, i)
		case allocator.Wiping, allocator.Unfencing:
			b.freeIn[i] = min(b.freeIn[i], b.waitUntil(r.Since.Add(b.Margin)))
		case allocator.Draining:
			h.draining = append(h.draining, i)
			if notice == nil && b.Now.Before(r.Since.Add(leavingFor)) {
				b.leaving.add(i)
			}
		default:
		}
	}
}

// awaitCount keeps room for a holder whose last claims have yet to be counted against their limit.
func (b *board) awaitCount(h *holder) {
	var last *allocator.Record
	for _, i := range h.nodes {
		if r := &b.nodes[i].Record; last == nil || r.Batch > last.Batch || r.Batch == last.Batch && r.Sealed {
			last = r
		}
	}
	if last.Limit > 0 && !last.Sealed && b.Now.Before(last.Claimed.Add(countingFor)) {
		b.lowerCeiling(last.Queue, last.Limit)
	}
}

func (b *board) lowerCeiling(queue string, limit int) {
	if old, has := b.ceiling[queue]; limit != math.MaxInt && (!has || limit < old) {
		b.ceiling[queue] = limit
	}
}

func (b *board) names(nodes []int) []string {
	names := make([]string, len(nodes))
	for at, i := range nodes {
		names[at] = b.nodes[i].Name
	}
	return names
}
