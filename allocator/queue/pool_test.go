package queue_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/dump"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
)

const margin = time.Minute

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// pool builds what a decision is made from. It is noon, and there is one queue, named default, with no limits.
// Nodes are named n00, n01 and so on as they are added, and waiters arrive in the order in which they are.
type pool struct {
	queue.Pool
	queues []queue.Limits
}

func newPool() *pool {
	return &pool{Pool: queue.Pool{Now: noon, Margin: margin}, queues: []queue.Limits{{Name: queue.Default}}}
}

// option changes a ticket.
type option func(*queue.Ticket)

func in(name string) option          { return func(t *queue.Ticket) { t.Terms.Queue = name } }
func priority(p int32) option        { return func(t *queue.Ticket) { t.Terms.Priority = p } }
func lasts(d time.Duration) option   { return func(t *queue.Ticket) { t.Terms.Duration.Duration = d } }
func after(d time.Duration) option   { return func(t *queue.Ticket) { t.Terms.After.Duration = d } }
func shrinksTo(nodes int) option     { return func(t *queue.Ticket) { t.Terms.MinNodes = nodes } }
func preemptible(t *queue.Ticket)    { t.Terms.Preemptible = true }
func replacement(t *queue.Ticket)    { t.Request.Replacement = true }
func standby(t *queue.Ticket)        { t.Request.Standby = true }
func promisedAt(at time.Time) option { return func(t *queue.Ticket) { t.Promised = at } }
func inOneRack(t *queue.Ticket)      { t.Request.TopologyKey = "rack" }

func on(gpu string) option {
	return func(t *queue.Ticket) {
		t.Request.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"gpu": gpu}}
	}
}

// idle adds nodes, and returns them.
func (p *pool) idle(count int) nodes {
	for range count {
		name := fmt.Sprintf("n%02d", len(p.Nodes))
		p.Nodes = append(p.Nodes, queue.Node{Node: &allocator.Node{
			NodeRef: paddock.NodeRef{Name: name, UID: types.UID(name)}, InPool: true, Ready: true, Labels: map[string]string{},
		}})
	}
	return p.Nodes[len(p.Nodes)-count:]
}

type nodes []queue.Node

func (ns nodes) label(key, value string) nodes {
	for _, n := range ns {
		n.Labels[key] = value
	}
	return ns
}

// holds adds a cluster that has started just now, on nodes that are new to the pool.
func (p *pool) holds(name string, count int, options ...option) nodes {
	t := p.add(name, slices.Concat([]option{in(queue.Default)}, options))
	t.Started, t.Size = p.Now, count
	held := p.idle(count)
	for _, n := range held {
		n.Record = allocator.Record{State: allocator.Open, Owner: t.Owner, Queue: t.Terms.Queue, Claimed: p.Now}
	}
	return held
}

// drain closes nodes that still run a job.
func (ns nodes) drain() {
	for i := range ns {
		ns[i].Record.State, ns[i].Pods = allocator.Draining, 1
	}
}

func (p *pool) waits(name string, count int, options ...option) *queue.Ticket {
	t := p.add(name, options)
	t.Request.Count = count
	return t
}

func (p *pool) add(name string, options []option) *queue.Ticket {
	t := queue.Ticket{Owner: paddock.Owner{Name: name, UID: types.UID(name)}, Arrived: noon.Add(time.Duration(len(p.Tickets))*time.Second - 24*time.Hour)}
	for _, change := range options {
		change(&t)
	}
	p.Tickets = append(p.Tickets, t)
	return &p.Tickets[len(p.Tickets)-1]
}

func (p *pool) ticket(name string) *queue.Ticket {
	return &p.Tickets[slices.IndexFunc(p.Tickets, func(t queue.Ticket) bool { return t.Owner.Name == name })]
}

// limit defines a queue.
func (p *pool) limit(name string, guaranteed, most int32) {
	p.queues = slices.DeleteFunc(p.queues, func(l queue.Limits) bool { return l.Name == name })
	p.queues = append(p.queues, queue.Limits{Name: name, Guaranteed: &guaranteed, Max: &most})
}

// limitType gives a queue, which it defines if need be, a quota for the nodes with a GPU.
func (p *pool) limitType(name, gpu string, guaranteed, most int32) {
	i := slices.IndexFunc(p.queues, func(l queue.Limits) bool { return l.Name == name })
	if i < 0 {
		i, p.queues = len(p.queues), append(p.queues, queue.Limits{Name: name})
	}
	if p.queues[i].Types == nil {
		p.queues[i].Types = map[string]queue.TypeLimits{}
	}
	p.Policy.TypeLabel, p.queues[i].Types[gpu] = "gpu", queue.TypeLimits{Guaranteed: &guaranteed, Max: &most}
}

// reserve adds a reservation that starts after some time. It is for maintenance unless it is given queues.
func (p *pool) reserve(name string, after, duration time.Duration, nodes ...string) *queue.Reservation {
	p.Reservations = append(p.Reservations, queue.Reservation{
		Name: name, Created: noon.Add(time.Duration(len(p.Reservations)) - time.Hour), Start: noon.Add(after), End: noon.Add(after + duration), Names: nodes,
	})
	return &p.Reservations[len(p.Reservations)-1]
}

// decided is a decision, with the tickets as they are once it is stored.
type decided struct {
	queue.Decision
	tickets map[types.UID]queue.Ticket
}

func (p *pool) decideOnce() decided {
	d := decided{Decision: queue.Decide(p.Pool, p.queues), tickets: map[types.UID]queue.Ticket{}}
	for _, ticket := range slices.Concat(p.Tickets, d.Changed) {
		d.tickets[ticket.Owner.UID] = ticket
	}
	return d
}

// decide also fails the test if the decision changes its input, depends on the order of the tickets, or is not final.
func (p *pool) decide(t require.TestingT) decided {
	before := dump.ForHash(p)
	d := p.decideOnce()
	require.Equal(t, before, dump.ForHash(p), "deciding has changed its input")
	other := p.Pool
	other.Tickets = slices.Clone(p.Tickets)
	slices.Reverse(other.Tickets)
	require.Equal(t, d.Decision, queue.Decide(other, p.queues), "another manager would decide otherwise")

	mends := slices.ContainsFunc(p.Tickets, func(was queue.Ticket) bool {
		return was.Grant != nil && !was.Grant.Is(queue.Claimed) && was.Grant != d.tickets[was.Owner.UID].Grant ||
			was.Size != d.tickets[was.Owner.UID].Size || p.Admissions[was.Owner.UID].Rewrite
	})
	other.Reservations = slices.Clone(p.Reservations)
	for i := range other.Reservations {
		r := &other.Reservations[i]
		r.Had = d.Bookings[r.Name].Nodes
	}
	if other.Tickets = slices.Collect(maps.Values(d.tickets)); !mends {
		again := queue.Decide(other, p.queues)
		require.Empty(t, again.Changed, "deciding again changes more")
		require.Equal(t, d.Standings, again.Standings)
	}
	return d
}

// verdicts has what each cluster is told, in a few words.
type verdicts = map[types.UID]string

// table has its rows by the name of their behaviour.
type table map[string]struct {
	given func(p *pool)
	want  verdicts
	// then, if set, looks at the rest of the decision.
	then func(t *testing.T, d decided)
}

// check decides each row. The setups come before the row's own.
func (rows table) check(t *testing.T, setups ...func(*pool)) {
	for name, r := range rows {
		t.Run(name, func(t *testing.T) {
			p := newPool()
			for _, setup := range setups {
				setup(p)
			}
			r.given(p)
			d := p.decide(t)
			got := verdicts{}
			for _, was := range p.Tickets {
				uid := was.Owner.UID
				if line := cmp.Or(spellChange(was, d.tickets[uid]), spellStanding(d.Standings[uid], p.Now)); line != "" {
					got[uid] = line
				}
			}
			assert.Equal(t, r.want, got)
			if r.then != nil {
				r.then(t, d)
			}
		})
	}
}

// spellChange returns a line such as "gets n00 n01" or "loses all to urgent", or "".
func spellChange(was, is queue.Ticket) string {
	if is.Notice != was.Notice {
		return strings.TrimSuffix("loses "+cmp.Or(strings.Join(is.Notice.Nodes, " "), "all")+" to "+string(is.Notice.For), " to ")
	}
	switch {
	case is.Extension != was.Extension:
		return "lasts " + is.Terms.Duration.Duration.String()
	case is.Grant == was.Grant:
		return ""
	case is.Grant == nil:
		return "taken back"
	case is.Grant.Is(queue.Lapsed):
		return "lapsed"
	case is.Grant.Passing:
		return "passes on " + strings.Join(is.Grant.Nodes, " ")
	}
	return "gets " + strings.Join(is.Grant.Nodes, " ")
}

// spellStanding returns a line such as "#2 in 1h1m0s" or "#1 OverQuota", or "".
func spellStanding(s queue.Standing, now time.Time) string {
	switch {
	case s.Denial != "":
		return "denied: " + s.Denial
	case s.Position == 0:
		return strings.TrimSuffix(string(s.Reason)+": "+s.Message, ": ")
	}
	line := fmt.Sprint("#", s.Position)
	if s.Reason != queue.WaitingForNodes {
		line += " " + string(s.Reason)
	}
	if !s.Estimate.IsZero() {
		line += " in " + s.Estimate.Sub(now).String()
	}
	return line
}

// again expects the time of the next decision.
func again(want time.Duration) func(*testing.T, decided) {
	return func(t *testing.T, d decided) { assert.Equal(t, noon.Add(want), d.Again) }
}

// granted adds a waiter that was granted the named nodes a moment ago, after any that was added before.
func (p *pool) granted(name string, state queue.GrantState, names string, options ...option) *queue.Ticket {
	t := p.waits(name, len(strings.Fields(names)), options...)
	t.Grant = &queue.Grant{State: state, At: noon.Add(time.Duration(len(p.Tickets)-30) * time.Second), Nodes: strings.Fields(names)}
	return t
}

// claim gives a cluster the records of nodes.
func (p *pool) claim(name string, nodes ...int) {
	for _, node := range nodes {
		p.Nodes[node].Record = allocator.Record{State: allocator.Preparing, Owner: p.ticket(name).Owner, Claimed: p.Now}
	}
}

// standBy has nodes prepared for a cluster of a tenant.
func (ns nodes) standBy(owner types.UID, namespace string) {
	for _, n := range ns {
		n.Record = allocator.Record{State: allocator.Preparing, Standby: true, Prepared: true, Owner: paddock.Owner{UID: owner}, Namespace: namespace}
	}
}
