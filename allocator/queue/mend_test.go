package queue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
)

const verySoon = 100 * time.Millisecond

func TestAGrantIsWatchedUntilItIsClaimed(t *testing.T) {
	table{
		"nobody else gets its nodes": {
			given: func(p *pool) { p.granted("a", queue.Offered, "n00 n01"); p.waits("b", 1) },
			want:  verdicts{"b": "gets n02"}, then: again(31 * time.Second),
		},
		"a node that a record gives to another is replaced": {
			given: func(p *pool) { p.granted("a", queue.Accepted, "n00 n01"); p.add("b", nil); p.claim("b", 0) },
			want:  verdicts{"a": "gets n01 n02"},
			then: func(t *testing.T, d decided) {
				assert.Equal(t, queue.Accepted, d.tickets["a"].Grant.State)
				assert.Equal(t, noon.Add(-29*time.Second), d.tickets["a"].Grant.At)
			},
		},
		"as is one that has failed": {
			given: func(p *pool) { p.granted("a", queue.Offered, "n00"); p.Nodes[0].Ready = false },
			want:  verdicts{"a": "gets n01"},
		},
		"one that foreign pods have filled": {
			given: func(p *pool) { p.granted("a", queue.Offered, "n00"); p.Nodes[0].Pods = 1 },
			want:  verdicts{"a": "gets n01"},
		},
		"one that is gone": {
			given: func(p *pool) { p.granted("a", queue.Offered, "gone") },
			want:  verdicts{"a": "gets n00"},
		},
		"and one that an earlier grant has": {
			given: func(p *pool) { p.granted("z", queue.Offered, "n00"); p.granted("a", queue.Accepted, "n00") },
			want:  verdicts{"a": "gets n01"},
		},
		"unless the later one has claimed it": {
			given: func(p *pool) {
				p.granted("z", queue.Offered, "n00")
				p.granted("a", queue.Accepted, "n00")
				p.claim("a", 0)
			},
			want: verdicts{"z": "gets n01"},
		},
		"a claimed node stays, whatever becomes of it": {
			given: func(p *pool) { p.granted("a", queue.Accepted, "n00 n01"); p.claim("a", 0); p.Nodes[0].Ready = false },
			want:  verdicts{},
		},
		"the substitute is of the same rack": {
			given: func(p *pool) {
				nodes(p.Nodes).label("rack", "1")[2:].label("rack", "2")
				p.idle(1).label("rack", "1")
				p.granted("a", queue.Accepted, "n00 n01", inOneRack)
				p.claim("a", 0)
				p.Nodes[1].Ready = false
			},
			want: verdicts{"a": "gets n00 n03"},
		},
		"with none, an extra node is dropped": {
			given: func(p *pool) {
				p.granted("a", queue.Offered, "n00 n01 n02").Request.Count = 2
				p.Nodes[0].Ready = false
			},
			want: verdicts{"a": "gets n01 n02"},
		},
		"or else the grant goes, and its nodes are not given out in the same decision": {
			given: func(p *pool) { p.granted("a", queue.Offered, "n00 n01 n02"); p.Nodes[0].Ready = false; p.waits("b", 1) },
			want:  verdicts{"a": "taken back", "b": "#1"}, then: again(verySoon),
		},
		"nor is anybody pre-empted for their lack": {
			given: func(p *pool) {
				p.Margin = 0
				p.granted("a", queue.Offered, "n00 n01 n02", promisedAt(noon))
				p.holds("low", 1, preemptible)
				p.waits("urgent", 1, priority(1))
				p.Now = noon.Add(time.Hour)
			},
			want: verdicts{"a": "lapsed", "urgent": "#1"},
			then: func(t *testing.T, d decided) {
				assert.Empty(t, d.tickets["a"].Grant.Nodes)
				assert.Zero(t, d.tickets["a"].Promised)
			},
		},
		"nor is its quota": {
			given: func(p *pool) {
				p.limit(queue.Default, 1, 1)
				p.granted("a", queue.Offered, "n00")
				p.waits("b", 1)
				p.Now = noon.Add(time.Hour)
			},
			want: verdicts{"a": "lapsed", "b": "#1 OverQuota"},
		},
		"one that is accepted does not lapse": {
			given: func(p *pool) { p.granted("a", queue.Accepted, "n00"); p.Now = noon.Add(time.Hour) },
			want:  verdicts{},
		},
		"its duration counts from when it was made": {
			given: func(p *pool) {
				p.granted("a", queue.Offered, "n00").Grant.Duration.Duration = time.Hour
				p.waits("b", 3)
			},
			want: verdicts{"b": "#1 in 1h0m31s"},
		},
		"a node that a cluster has on standby is still to be claimed": {
			given: func(p *pool) {
				p.granted("a", queue.Accepted, "n00")
				nodes(p.Nodes[:1]).standBy("a", "")
				p.waits("b", 3)
			},
			want: verdicts{"b": "#1"},
		},
		"a standby grant makes nobody be pre-empted": {
			given: func(p *pool) {
				p.granted("warm", queue.Offered, "n00 n01 n02", standby)
				p.holds("low", 1, preemptible)
				p.waits("urgent", 1, priority(1))
			},
			want: verdicts{"urgent": "#1"},
		},
		"nor loses a node to another before it is claimed": {
			given: func(p *pool) {
				p.granted("warm", queue.Accepted, "n00 n01 n02", standby)
				nodes(p.Nodes[:1]).standBy("warm", "")
				p.waits("a", 1)
			},
			want: verdicts{"a": "#1"},
		},
	}.check(t, func(p *pool) { p.idle(3) })
}

func TestAQuotaThatTwoSchedulersHavePassed(t *testing.T) {
	claimed := func(p *pool, name string, nodes ...int) {
		p.claim(name, nodes...)
		t := p.ticket(name)
		t.Grant.State, t.Request, t.Size, t.Started = queue.Claimed, queue.Request{}, len(nodes), t.Grant.At
	}
	table{
		"costs the later grant": {
			given: func(*pool) {},
			want:  verdicts{"later": "taken back"}, then: again(verySoon),
		},
		"even once it is claimed, along with its size": {
			given: func(p *pool) { claimed(p, "earlier", 0, 1); claimed(p, "later", 2, 3) },
			want:  verdicts{"later": "taken back"},
			then:  func(t *testing.T, d decided) { assert.Zero(t, d.tickets["later"].Size) },
		},
		"unless the limit has been raised since": {
			given: func(p *pool) { p.limit(queue.Default, 4, 4) },
			want:  verdicts{},
		},
		"is not one that an administrator has lowered": {
			given: func(p *pool) { p.ticket("later").Grant.Limit = ptr.To(4); p.limit(queue.Default, 0, 0) },
			want:  verdicts{},
		},
		"nor one that a borrower has passed in the same decision": {
			given: func(p *pool) {
				p.limit(queue.Default, 3, 4)
				borrower := p.ticket("earlier")
				borrower.Terms.Preemptible, borrower.Grant.Limit, borrower.Grant.At = true, ptr.To(4), p.ticket("later").Grant.At
			},
			want: verdicts{},
		},
		"nor one that a later claim has passed, whose grant is no longer known": {
			given: func(p *pool) { claimed(p, "earlier", 0, 1); claimed(p, "later", 2, 3); p.ticket("later").Grant = nil },
			want:  verdicts{},
		},
		"nor one that a lost node is still counted in": {
			given: func(p *pool) {
				p.Tickets = p.Tickets[:1]
				p.holds("hurt", 2)[0].Record.State = allocator.Draining
				p.ticket("hurt").Size = 1
			},
			want: verdicts{},
		},
	}.check(t, func(p *pool) {
		p.limit(queue.Default, 3, 3)
		p.idle(4)
		p.granted("earlier", queue.Accepted, "n00 n01").Grant.Limit = ptr.To(3)
		p.granted("later", queue.Offered, "n02 n03").Grant.Limit = ptr.To(3)
	})
}
