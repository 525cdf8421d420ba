//go:build e2e

package peers

// This file uses a queue's backend as the engine does, over nodes that exist only in memory.

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/conformance"
)

type pool struct {
	t       *testing.T
	backend queue.Backend
	nodes   []queue.Node
	// manager tells its tickets from those of other tests.
	manager string
}

// newPool has idle nodes named n0, n1 and so on.
func newPool(t *testing.T, backend queue.Backend, size int) *pool {
	p := &pool{t: t, backend: backend, manager: conformance.Name()}
	for i := range size {
		name := fmt.Sprint("n", i)
		ref := paddock.NodeRef{ID: name, Name: name, UID: types.UID(name)}
		p.nodes = append(p.nodes, queue.Node{Node: &allocator.Node{NodeRef: ref, InPool: true, Ready: true}})
	}
	return p
}

type cluster struct {
	*pool
	owner paddock.Owner
}

// newTicket returns that of a preemptible cluster that waits for count nodes.
func (p *pool) newTicket(queueName string, count int) queue.Ticket {
	owner := conformance.Owner()
	owner.Manager = p.manager
	return queue.Ticket{
		Owner: owner, Namespace: "tenant", Arrived: time.Now(), Request: queue.Request{Count: count},
		Terms: queue.Terms{Queue: queueName, Preemptible: true, Notice: metav1.Duration{Duration: time.Minute}},
	}
}

// ask stores a new cluster's ticket.
func (p *pool) ask(queueName string, count int, edits ...func(*queue.Ticket)) cluster {
	p.t.Helper()
	t := p.newTicket(queueName, count)
	for _, edit := range edits {
		edit(&t)
	}
	require.NoError(p.t, p.backend.Put(p.t.Context(), t))
	return cluster{p, t.Owner}
}

func (c cluster) ticket() queue.Ticket {
	c.t.Helper()
	tickets, err := c.backend.Tickets(c.t.Context(), queue.Query{Owner: c.owner.UID})
	require.NoError(c.t, err)
	require.Len(c.t, tickets, 1)
	return tickets[0]
}

func (c cluster) edit(edit func(*queue.Ticket)) {
	c.t.Helper()
	t := c.ticket()
	edit(&t)
	require.NoError(c.t, c.backend.Put(c.t.Context(), t))
}

// verdict is what a decision says of one cluster.
type verdict struct {
	queue.Standing
	// Nodes are those that it is offered.
	Nodes  []string
	Notice *queue.Notice
	// changed is its ticket, if the decision is to store that.
	changed *queue.Ticket
}

// verdict decides for the whole pool, and stores nothing.
func (c cluster) verdict() verdict {
	c.t.Helper()
	tickets, err := c.backend.Tickets(c.t.Context(), queue.Query{})
	require.NoError(c.t, err)
	tickets = slices.DeleteFunc(tickets, func(t queue.Ticket) bool { return t.Owner.Manager != c.manager })
	decision, err := c.backend.Decide(c.t.Context(), queue.Pool{Now: time.Now(), Nodes: c.nodes, Tickets: tickets})
	require.NoError(c.t, err)

	v, ticket := verdict{Standing: decision.Standings[c.owner.UID]}, c.ticket()
	if at := slices.IndexFunc(decision.Changed, func(t queue.Ticket) bool { return t.Owner.UID == c.owner.UID }); at >= 0 {
		ticket, v.changed = decision.Changed[at], &decision.Changed[at]
	}
	if v.Notice = ticket.Notice; ticket.Grant.Is(queue.Offered) {
		v.Nodes = ticket.Grant.Nodes
	}
	return v
}

// await decides, and stores this cluster's ticket when it changes, until it is at rest with a verdict that satisfies ok.
func (c cluster) await(what string, ok func(verdict) bool) (v verdict) {
	c.t.Helper()
	eventually(c.t, func(collect *assert.CollectT) {
		if v = c.verdict(); v.changed != nil {
			require.NoError(collect, c.backend.Put(c.t.Context(), *v.changed))
		}
		assert.True(collect, v.changed == nil && ok(v), "waiting until %s, and the verdict is %+v", what, v)
	})
	return v
}

// settle waits until the backend asks for no more writes.
func (c cluster) settle() verdict {
	c.t.Helper()
	return c.await("it is at rest", func(verdict) bool { return true })
}

func (c cluster) awaitReason(reason queue.Reason) verdict {
	c.t.Helper()
	return c.await("the reason is "+string(reason), func(v verdict) bool { return v.Reason == reason })
}

// claim waits for a grant, accepts it, takes its nodes and completes the request.
func (c cluster) claim() []string {
	c.t.Helper()
	c.await("nodes are granted", func(v verdict) bool { return len(v.Nodes) > 0 })
	accepted, claimed := *c.ticket().Grant, *c.ticket().Grant
	accepted.State, claimed.State = queue.Accepted, queue.Claimed
	c.edit(func(t *queue.Ticket) {
		t.Grant, t.Started = &accepted, cmp.Or(t.Started, time.Now())
		t.Terms.Duration = cmp.Or(t.Terms.Duration, accepted.Duration)
	})
	c.edit(func(t *queue.Ticket) {
		for _, n := range c.nodes {
			if accepted.Has(n.Name) {
				n.Record = allocator.Record{State: allocator.Open, Owner: c.owner, Queue: t.Terms.Queue, Claimed: time.Now()}
			}
		}
		t.Grant, t.Request, t.Promised, t.Size = &claimed, queue.Request{}, time.Time{}, len(c.held())
	})
	c.settle()
	return claimed.Nodes
}

func (c cluster) held() (names []string) {
	for _, n := range c.nodes {
		if n.Record.Owner.UID == c.owner.UID {
			names = append(names, n.Name)
		}
	}
	return names
}

func (c cluster) grow(count, extra int) {
	c.t.Helper()
	c.edit(func(t *queue.Ticket) { t.Request = queue.Request{Count: count, Extra: extra} })
}

func (c cluster) free(names ...string) {
	for _, n := range c.nodes {
		if slices.Contains(names, n.Name) {
			n.Record = allocator.Record{}
		}
	}
}

func (c cluster) shrink(names ...string) {
	c.t.Helper()
	c.free(names...)
	c.edit(func(t *queue.Ticket) { t.Size = len(c.held()) })
	c.settle()
}

// takeNotice waits until a notice is stored.
func (c cluster) takeNotice() *queue.Notice {
	c.t.Helper()
	return c.await("it gets notice", func(v verdict) bool { return v.Notice != nil }).Notice
}

// obeyNotice releases the nodes under notice. A cluster that is left with none waits again.
func (c cluster) obeyNotice() {
	c.t.Helper()
	c.edit(func(t *queue.Ticket) {
		c.free(slices.DeleteFunc(c.held(), func(name string) bool { return !t.Notice.Covers(name) })...)
		if len(t.Notice.Nodes) == 0 {
			t.Started, t.Request = time.Time{}, queue.Request{Count: t.Size}
		}
		t.Notice, t.Size = nil, len(c.held())
	})
	c.settle()
}

func (c cluster) release() {
	c.t.Helper()
	c.free(c.held()...)
	require.NoError(c.t, c.backend.Remove(c.t.Context(), c.ticket()))
}
