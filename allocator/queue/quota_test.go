package queue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
)

func TestQuotaAndBorrowing(t *testing.T) {
	team := in("team")
	says := func(name types.UID, want string) func(*testing.T, decided) {
		return func(t *testing.T, d decided) { assert.Contains(t, d.Standings[name].Message, want) }
	}
	table{
		"a grant carries the limit": {
			given: func(p *pool) { p.waits("a", 2, team) },
			want:  verdicts{"a": "gets n00 n01"},
			then:  func(t *testing.T, d decided) { assert.Equal(t, ptr.To(2), d.tickets["a"].Grant.Limit) },
		},
		"what one decision grants counts at once": {
			given: func(p *pool) { p.waits("a", 2, team); p.waits("b", 1, team) },
			want:  verdicts{"a": "gets n00 n01", "b": "#1 OverQuota"},
		},
		"a cluster that is not preemptible stays within the guarantee": {
			given: func(p *pool) { p.holds("old", 2, team); p.waits("a", 1, team) },
			want:  verdicts{"a": "#1 OverQuota"}, then: says("a", "within its guarantee of 2, and only a preemptible cluster may borrow"),
		},
		"a preemptible one borrows": {
			given: func(p *pool) { p.holds("old", 2, team); p.waits("a", 2, team, preemptible) },
			want:  verdicts{"a": "gets n00 n01"},
		},
		"up to max": {
			given: func(p *pool) { p.holds("old", 2, team); p.waits("a", 3, team, preemptible) },
			want:  verdicts{"a": "#1 OverQuota"}, then: says("a", "within its limit of 4"),
		},
		"extra nodes stop at the limit": {
			given: func(p *pool) { p.waits("a", 1, team).Request.Extra = 5 },
			want:  verdicts{"a": "gets n00 n01"},
		},
		"a node counts until its release": {
			given: func(p *pool) {
				p.holds("old", 2, team)[0].Record.State = allocator.Wiping
				p.ticket("old").Size = 1
				p.waits("a", 1, team)
			},
			want: verdicts{"a": "#1 OverQuota"},
		},
		"standby nodes do not count": {
			given: func(p *pool) { p.waits("warm", 5, team, standby); p.waits("a", 2, team) },
			want:  verdicts{"a": "gets n00 n01", "warm": "gets n02 n03 n04 n05"},
		},
		"a cluster that is over its quota blocks nobody": {
			given: func(p *pool) { p.holds("old", 2, team); p.waits("a", 2, team); p.waits("b", 6) },
			want:  verdicts{"a": "#1 OverQuota", "b": "gets n00 n01 n02 n03 n04 n05"},
		},
		"a limit that is lowered harms no holder": {
			given: func(p *pool) { p.holds("old", 9, team, preemptible) },
			want:  verdicts{},
		},
		"the head's share of the quota is kept for it": {
			given: func(p *pool) {
				p.holds("running", 2, lasts(time.Hour)).label("gpu", "h100")
				p.waits("head", 2, team, on("h100"))
				p.waits("next", 1, team, preemptible, after(2*time.Hour))
			},
			want: verdicts{"head": promised, "next": "#2 OverQuota"}, then: says("next", "is promised to a cluster that is ahead"),
		},
		"a cluster's size counts, even if no record shows it": {
			given: func(p *pool) { p.add("new", []option{team}).Size = 2; p.waits("a", 1, team) },
			want:  verdicts{"a": "#1 OverQuota"},
		},
		"but not once it has ended": {
			given: func(p *pool) {
				over := p.add("over", []option{team})
				over.Size, over.Ended = 2, queue.DurationOver
				p.waits("a", 1, team)
			},
			want: verdicts{"a": "gets n00"},
		},
		"a grant counts before it is claimed": {
			given: func(p *pool) { p.granted("new", queue.Offered, "n00 n01", team); p.waits("a", 1, team) },
			want:  verdicts{"a": "#1 OverQuota"},
		},
		"and only once while it is being claimed": {
			given: func(p *pool) { p.granted("new", queue.Accepted, "n00", team); p.claim("new", 0); p.waits("a", 1, team) },
			want:  verdicts{"a": "gets n01"},
		},
		"a holder with no ticket counts by its records": {
			given: func(p *pool) { p.holds("old", 2, team); p.Tickets = nil; p.waits("a", 1, team) },
			want:  verdicts{"a": "#1 OverQuota"},
		},
		"and one with a ticket by its terms": {
			given: func(p *pool) { p.holds("old", 2, team); p.ticket("old").Terms.Queue = ""; p.waits("a", 2, team) },
			want:  verdicts{"a": "gets n00 n01"},
		},
		"a lost node is replaced at once in a queue that is full": {
			given: func(p *pool) {
				p.holds("hurt", 2, team)[0].Ready = false
				p.ticket("hurt").Request = queue.Request{Count: 1, Replacement: true}
			},
			want: verdicts{"hurt": "gets n00"},
			then: func(t *testing.T, d decided) { assert.Nil(t, d.tickets["hurt"].Grant.Limit) },
		},
		"a cluster that could grow only past the limit holds up nobody": {
			given: func(p *pool) { p.holds("big", 1, team); p.ticket("big").Request.Count = 2; p.waits("a", 1, team) },
			want: verdicts{
				"big": `Unsatisfiable: the cluster needs 3 nodes, and queue "team" is guaranteed 2; only a preemptible cluster may borrow`,
				"a":   "gets n00",
			},
		},
		"a request within the guarantee starts although a borrower of a higher priority cannot": {
			given: func(p *pool) {
				p.limit("team", 4, 9)
				p.holds("old", 1, team)
				p.holds("busy", 1)
				p.waits("borrower", 7, team, preemptible, priority(1), promisedAt(noon))
				p.waits("a", 2, team)
			},
			want: verdicts{"a": "gets n00 n01", "borrower": "#1 OverQuota"},
		},
		"a cluster with no duration gets the queue's longest": {
			given: func(p *pool) { p.queues[0].MaxDuration = time.Hour; p.waits("a", 1) },
			want:  verdicts{"a": "gets n00"},
			then: func(t *testing.T, d decided) {
				assert.Equal(t, time.Hour, d.tickets["a"].Grant.Duration.Duration)
				assert.Zero(t, d.tickets["a"].Terms, "the terms are the cluster's to write")
			},
		},
	}.check(t, func(p *pool) { p.limit("team", 2, 4); p.idle(6) })
}

func TestARequestThatWaitsForQuotaHasAPromise(t *testing.T) {
	team := in("team")
	const head = "#1 OverQuota in 1h1m0s"
	isPromised := func(t *testing.T, d decided) { assert.Equal(t, noon, d.tickets["large"].Promised) }
	table{
		"which a small one of its queue does not overtake": {
			given: func(p *pool) { p.waits("small", 1, team, lasts(2*time.Hour)) },
			want:  verdicts{"large": head, "small": "#2 OverQuota"}, then: isPromised,
		},
		"unless it ends in time": {
			given: func(p *pool) { p.waits("small", 1, team, lasts(time.Hour)) },
			want:  verdicts{"large": head, "small": "gets n00"},
		},
		"or can be pre-empted in time": {
			given: func(p *pool) { p.waits("small", 1, team, preemptible) },
			want:  verdicts{"large": "#1 in 1h1m0s", "small": "passes on n00"},
		},
		"even if the time is unknown": {
			given: func(p *pool) { lasts(0)(p.ticket("old")); p.waits("small", 1, team, lasts(time.Minute)) },
			want:  verdicts{"large": "#1 OverQuota", "small": "#2 OverQuota"},
		},
		"other queues get the nodes that it can spare, and no more": {
			given: func(p *pool) { p.ticket("large").Promised = noon; p.waits("a", 2); p.waits("b", 1) },
			want:  verdicts{"large": head, "a": "gets n00 n01", "b": "#2"},
		},
		"it takes the line from no waiter that has its quota": {
			given: func(p *pool) { p.waits("other", 6) },
			want:  verdicts{"large": "#2 OverQuota", "other": promised},
		},
		"nor voids that one's promise when it comes within its quota": {
			given: func(p *pool) { p.ticket("old").Terms.Queue = ""; p.waits("other", 6, promisedAt(noon)) },
			want:  verdicts{"large": "#2", "other": promised},
		},
	}.check(t, func(p *pool) {
		p.limit("team", 4, 4)
		p.idle(5)
		p.holds("old", 1, team, lasts(time.Hour))
		p.waits("large", 4, team)
	})
}
