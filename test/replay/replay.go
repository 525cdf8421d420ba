package main

import (
	"fmt"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/usage"
)

// pool plays the engine: it keeps tickets and records, and does as the policy says.
type pool struct {
	queue.Pool
	byName map[string]*allocator.Node
	jobs   map[types.UID]*job
	// queues has one for each team that has come so far.
	queues []queue.Limits
	ledger usage.Ledger
}

func at(second int) time.Time { return time.Unix(int64(second), 0) }

// replay sets each job's start.
func replay(jobs []*job, nodes int, halfLife time.Duration) {
	p := &pool{byName: map[string]*allocator.Node{}, jobs: map[types.UID]*job{}}
	p.Policy.HalfLife = halfLife
	for i := range nodes {
		name := fmt.Sprintf("node-%09d", i)
		p.byName[name] = &allocator.Node{NodeRef: paddock.NodeRef{Name: name, UID: types.UID(name)}, InPool: true, Ready: true}
		p.Nodes = append(p.Nodes, queue.Node{Node: p.byName[name]})
	}
	arrivals := slices.Clone(jobs)
	slices.SortStableFunc(arrivals, func(a, b *job) int { return a.submit - b.submit })
	for next := 0; next < len(arrivals) || len(p.Tickets) > 0; {
		now := p.nextEnd()
		if next < len(arrivals) {
			now = min(now, arrivals[next].submit)
		}
		p.Now = at(now)
		p.finish(now)
		for ; next < len(arrivals) && arrivals[next].submit == now; next++ {
			p.submit(arrivals[next], next)
		}
		p.count()
		p.start(now)
		p.count()
	}
}

func (p *pool) nextEnd() int {
	end := math.MaxInt
	for i := range p.Tickets {
		if t := &p.Tickets[i]; t.Request.Count == 0 {
			j := p.jobs[t.Owner.UID]
			end = min(end, j.start+j.run)
		}
	}
	return end
}

func (p *pool) finish(now int) {
	p.Tickets = slices.DeleteFunc(p.Tickets, func(t queue.Ticket) bool {
		j := p.jobs[t.Owner.UID]
		over := t.Request.Count == 0 && j.start+j.run <= now
		if over {
			delete(p.jobs, t.Owner.UID)
		}
		return over
	})
	for _, n := range p.Nodes {
		if p.jobs[n.Record.Owner.UID] == nil {
			n.Record = allocator.Record{}
		}
	}
}

func (p *pool) submit(j *job, number int) {
	// Jobs of one second are served in the order of their names.
	name := fmt.Sprintf("%09d", number)
	p.jobs[types.UID(name)] = j
	if j.team != "" && !slices.ContainsFunc(p.queues, func(l queue.Limits) bool { return l.Name == j.team }) {
		p.queues = append(p.queues, queue.Limits{Name: j.team})
	}
	p.Tickets = append(p.Tickets, queue.Ticket{
		Owner: paddock.Owner{Name: name, UID: types.UID(name)}, Arrived: at(j.submit),
		Terms:   queue.Terms{Queue: j.team, Duration: metav1.Duration{Duration: time.Duration(j.requested) * time.Second}},
		Request: queue.Request{Count: j.nodes},
	})
}

// count brings the use up to date that fair share goes by.
func (p *pool) count() {
	p.ledger, _ = p.ledger.Count(p.Pool)
	p.ledger.Days, p.Recent = nil, p.ledger.Recent()
}

// start stores the decision, and has each job claim its grant at once.
func (p *pool) start(now int) {
	for _, t := range queue.Decide(p.Pool, p.queues).Changed {
		if t.Grant.Is(queue.Offered) {
			p.jobs[t.Owner.UID].start = now
			for _, name := range t.Grant.Nodes {
				p.byName[name].Record = allocator.Record{State: allocator.Open, Owner: t.Owner, Claimed: p.Now}
			}
			t.Grant.State, t.Started, t.Size = queue.Claimed, t.Grant.At, len(t.Grant.Nodes)
			t.Request, t.Promised = queue.Request{}, time.Time{}
		}
		stored := slices.IndexFunc(p.Tickets, func(other queue.Ticket) bool { return other.Owner.UID == t.Owner.UID })
		p.Tickets[stored] = t
	}
}
