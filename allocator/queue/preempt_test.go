package queue_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
)

// soon is the verdict of a head whose victims need no notice.
const soon = "#1 in 1m0s"

func TestWhoGivesWay(t *testing.T) {
	table{
		"a lower priority in the same queue": {
			given: func(p *pool) { p.holds("low", 1, preemptible); p.waits("urgent", 1, priority(1)) },
			want:  verdicts{"urgent": soon, "low": "loses all to urgent"},
		},
		"one that is being released, but waits for its job": {
			given: func(p *pool) {
				p.holds("low", 1, preemptible).drain()
				p.waits("urgent", 1, priority(1))
			},
			want: verdicts{"urgent": soon, "low": "loses n00 to urgent"},
		},
		"one that cannot be shrunk, with just the node that it is giving up": {
			given: func(p *pool) {
				p.holds("low", 2, preemptible)[1:].drain()
				p.waits("urgent", 1, priority(1))
			},
			want: verdicts{"urgent": soon, "low": "loses n01 to urgent"},
		},
		"whose draining node does not count towards its least size": {
			given: func(p *pool) {
				held := p.holds("low", 2, preemptible, shrinksTo(1))
				held[:1].label("gpu", "h100")
				held[1:].drain()
				p.waits("urgent", 1, priority(1), on("h100"))
			},
			want: verdicts{"urgent": soon, "low": "loses all to urgent"},
		},
		"not without its consent": {
			given: func(p *pool) { p.holds("low", 1); p.waits("urgent", 1, priority(1)) },
			want:  verdicts{"urgent": "#1"},
		},
		"not to an equal": {
			given: func(p *pool) { p.holds("first", 1, preemptible); p.waits("second", 1) },
			want:  verdicts{"second": "#1"},
		},
		"not to a higher priority of another queue": {
			given: func(p *pool) {
				p.limit("team", 1, 1)
				p.holds("low", 1, in("team"), preemptible)
				p.waits("urgent", 1, priority(1))
			},
			want: verdicts{"urgent": "#1"},
		},
		"a borrower of any priority, to a cluster within its guarantee": {
			given: func(p *pool) {
				p.limit("team", 0, 9)
				p.holds("borrower", 1, in("team"), preemptible, priority(9))
				p.waits("owner", 1)
			},
			want: verdicts{"owner": soon, "borrower": "loses all to owner"},
		},
		"a borrower whose nodes are too few, once another's end makes up the rest": {
			given: func(p *pool) {
				p.limit("team", 1, 9)
				p.holds("early", 1, lasts(10*time.Minute))
				p.holds("first", 1, in("team"), preemptible)
				p.holds("second", 1, in("team"), preemptible)
				p.waits("owner", 2)
			},
			want: verdicts{"owner": "#1 in 11m0s"},
		},
		"a holder whose Queue has been deleted, as a borrower": {
			given: func(p *pool) { p.holds("orphan", 1, in("gone"), preemptible, priority(9)); p.waits("owner", 1) },
			want:  verdicts{"owner": soon, "orphan": "loses all to owner"},
		},
		"and one that names no queue, once there are Queues and none is the default": {
			given: func(p *pool) {
				p.queues[0].Name = "team"
				p.holds("stray", 1, in(""), preemptible)
				p.waits("owner", 1, in("team"))
			},
			want: verdicts{"owner": soon, "stray": "loses all to owner"},
		},
		"not to another borrower": {
			given: func(p *pool) {
				p.limit("team", 0, 9)
				p.limit("guests", 0, 9)
				p.holds("borrower", 1, in("team"), preemptible)
				p.waits("guest", 1, in("guests"), preemptible, priority(9))
			},
			want: verdicts{"guest": "#1"},
		},
		"nor once its queue is back within its guarantee": {
			given: func(p *pool) {
				p.limit("team", 1, 9)
				p.holds("a", 1, in("team"), preemptible)
				p.holds("b", 1, in("team"), preemptible)
				p.waits("owner", 2)
			},
			want: verdicts{"owner": "#1"},
		},
		"nor a borrower whose queue will by then be within its guarantee": {
			given: func(p *pool) {
				p.limit("guests", 1, 9)
				p.holds("short", 1, in("guests"), preemptible, after(time.Hour), lasts(time.Hour))
				p.holds("long", 1, in("guests"), preemptible, lasts(3*time.Hour))
				p.waits("owner", 2)
			},
			want: verdicts{"owner": "#1 in 3h1m0s"},
		},
		"one that went ahead of the head on that condition": {
			given: func(p *pool) { p.waits("head", 1); p.holds("filler", 1, preemptible)[0].Record.Passing = true },
			want:  verdicts{"head": soon, "filler": "loses all to head"},
		},
		"but not to a head that would borrow, and so would lose the nodes again": {
			given: func(p *pool) {
				p.limit("guests", 0, 9)
				p.waits("head", 1, in("guests"), preemptible, priority(1))
				p.holds("filler", 1, preemptible)[0].Record.Passing = true
			},
			want: verdicts{"head": "#1"},
		},
		"and so one within its guarantee goes ahead of such a head on no condition": {
			given: func(p *pool) {
				p.limit("guests", 0, 9)
				p.idle(1)
				p.holds("busy", 1)
				p.waits("head", 2, in("guests"), preemptible, priority(1))
				p.waits("filler", 1, preemptible)
			},
			want: verdicts{"head": "#1", "filler": "gets n00"},
		},
		"nor to a cluster that came later": {
			given: func(p *pool) {
				p.holds("filler", 1, preemptible)[0].Record.Passing = true
				p.waits("late", 1).Arrived = noon.Add(time.Second)
			},
			want: verdicts{"late": "#1"},
		},
		"a lower priority that uses up the quota, although nodes are idle": {
			given: func(p *pool) {
				p.limit(queue.Default, 1, 1)
				p.idle(1)
				p.holds("low", 1, preemptible)
				p.waits("urgent", 1, priority(1))
			},
			want: verdicts{"urgent": soon, "low": "loses all to urgent"},
		},
	}.check(t)
}

func TestHowMuchIsTaken(t *testing.T) {
	needs := func(p *pool, count int, options ...option) { p.waits("urgent", count, append(options, priority(9))...) }
	table{
		"nothing unless the whole request then fits": {
			given: func(p *pool) { p.holds("low", 1, preemptible); p.holds("firm", 1); needs(p, 2) },
			want:  verdicts{"urgent": "#1"},
		},
		"only what the idle nodes lack": {
			given: func(p *pool) { p.idle(1); p.holds("a", 1, preemptible); p.holds("b", 1, preemptible); needs(p, 2) },
			want:  verdicts{"urgent": soon, "a": "loses all to urgent"},
		},
		"the fewest nodes": {
			given: func(p *pool) {
				p.holds("a", 5, preemptible)
				p.holds("b", 2, preemptible)
				p.holds("c", 1, preemptible)
				needs(p, 3)
			},
			want: verdicts{"urgent": soon, "b": "loses all to urgent", "c": "loses all to urgent"},
		},
		"of equals, from the lowest priority": {
			given: func(p *pool) {
				p.holds("a", 1, preemptible, priority(2))
				p.holds("b", 1, preemptible, priority(1))
				needs(p, 1)
			},
			want: verdicts{"urgent": soon, "b": "loses all to urgent"},
		},
		"and then from the one that has run least": {
			given: func(p *pool) {
				p.holds("a", 1, preemptible)
				p.Now = noon.Add(time.Hour)
				p.holds("b", 1, preemptible)
				needs(p, 1)
			},
			want: verdicts{"urgent": soon, "b": "loses all to urgent"},
		},
		"by shrinking before anybody is ended": {
			given: func(p *pool) { p.holds("a", 2, preemptible); p.holds("b", 4, preemptible, shrinksTo(1)); needs(p, 2) },
			want:  verdicts{"urgent": soon, "b": "loses n02 n03 to urgent"},
		},
		"of one that shrinks, a draining node and then an empty one": {
			given: func(p *pool) {
				held := p.holds("a", 4, preemptible, shrinksTo(1))
				held[0].Pods, held[2].Pods = 1, 1
				held[3:].drain()
				needs(p, 2)
			},
			want: verdicts{"urgent": soon, "a": "loses n01 n03 to urgent"},
		},
		"by ending one and shrinking another": {
			given: func(p *pool) { p.holds("a", 2, preemptible); p.holds("b", 4, preemptible, shrinksTo(3)); needs(p, 3) },
			want:  verdicts{"urgent": soon, "a": "loses all to urgent", "b": "loses n02 to urgent"},
		},
		"by ending one that cannot shrink far enough": {
			given: func(p *pool) { p.holds("a", 4, preemptible, shrinksTo(3)); needs(p, 2) },
			want:  verdicts{"urgent": soon, "a": "loses all to urgent"},
		},
		"only nodes that the request can use": {
			given: func(p *pool) {
				p.holds("a", 3, preemptible, shrinksTo(1))[2:].label("gpu", "h100")
				needs(p, 1, on("h100"))
			},
			want: verdicts{"urgent": soon, "a": "loses n02 to urgent"},
		},
		"however many clusters on other nodes would consent too": {
			given: func(p *pool) {
				for i := range 40 {
					p.holds(fmt.Sprint("elsewhere-", i), 1, preemptible)
				}
				p.holds("in the way", 1, preemptible, priority(1)).label("gpu", "h100")
				needs(p, 1, on("h100"))
			},
			want: verdicts{"urgent": soon, "in the way": "loses all to urgent"},
		},
		"in the rack where that costs least": {
			given: func(p *pool) {
				p.holds("a", 4, preemptible).label("rack", "1")
				p.holds("b", 1, preemptible).label("rack", "2")
				p.idle(1).label("rack", "2")
				needs(p, 2, inOneRack)
			},
			want: verdicts{"urgent": soon, "b": "loses all to urgent"},
		},
	}.check(t)
}

func TestWhenNoticeIsGiven(t *testing.T) {
	low := func(p *pool) *queue.Ticket { return p.ticket("low") }
	table{
		"at once, for as long as the victim has asked": {
			given: func(p *pool) { low(p).Terms.Notice.Duration = 2 * time.Minute },
			want:  verdicts{"urgent": "#1 in 3m0s", "low": "loses all to urgent"},
			then: func(t *testing.T, d decided) {
				assert.Equal(t, noon.Add(2*time.Minute), d.tickets["low"].Notice.Until)
			},
		},
		"not before the victim's safe time is over": {
			given: func(p *pool) { after(10 * time.Minute)(low(p)) },
			want:  verdicts{"urgent": "#1 in 11m0s"}, then: again(10 * time.Minute),
		},
		"not if waiting is as quick": {
			given: func(p *pool) { after(time.Hour)(low(p)); lasts(time.Hour)(low(p)); p.Now = noon.Add(time.Hour) },
			want:  verdicts{"urgent": soon},
		},
		"not while a node that has closed with no pods is about to be free": {
			given: func(p *pool) {
				r := &p.holds("leaving", 1)[0].Record
				r.State, r.Since = allocator.Draining, noon
			},
			want: verdicts{"urgent": soon}, then: again(margin + time.Millisecond),
		},
		"not to a second victim while the first one's notice runs": {
			given: func(p *pool) {
				p.holds("spared", 1, preemptible)
				low(p).Notice = &queue.Notice{Until: noon, For: "urgent"}
			},
			want: verdicts{"urgent": soon},
		},
	}.check(t, func(p *pool) { p.holds("low", 1, preemptible); p.waits("urgent", 1, priority(1)) })
}

func TestPreemptingFromBehindAHead(t *testing.T) {
	const head = "#1 in 9h1m0s"
	team := in("team")
	underWay := func(p *pool) {
		p.ticket("low").Notice = &queue.Notice{Until: noon, For: "urgent"}
		p.ticket("urgent").Promised, p.ticket("urgent").Earmarked = noon, []string{"n02"}
	}
	table{
		"takes nodes that the head does not count on": {
			given: func(*pool) {},
			want:  verdicts{"head": head, "urgent": "#2 in 1m0s", "low": "loses all to urgent"},
			then:  func(t *testing.T, d decided) { assert.Equal(t, []string{"n02"}, d.tickets["urgent"].Earmarked) },
		},
		"and no others": {
			given: func(p *pool) { lasts(9 * time.Hour)(p.ticket("low")); p.ticket("head").Request.Count = 3 },
			want:  verdicts{"head": head, "urgent": "#2"},
		},
		"nor any if the head starts as soon": {
			given: func(p *pool) { p.Now = noon.Add(9 * time.Hour) },
			want:  verdicts{"head": soon, "urgent": "#2"},
		},
		"the head does not get them once they are idle": {
			given: func(p *pool) {
				underWay(p)
				p.Nodes[2].Record, p.ticket("low").Notice, p.ticket("low").Size = allocator.Record{}, nil, 0
			},
			want: verdicts{"head": head, "urgent": "gets n02"},
			then: func(t *testing.T, d decided) { assert.Empty(t, d.tickets["urgent"].Earmarked) },
		},
		"nobody else is pre-empted meanwhile": {
			given: func(p *pool) { underWay(p); p.holds("spared", 1, team, preemptible) },
			want:  verdicts{"head": head, "urgent": "#2 in 1m0s"},
		},
		"a notice that was not stored is given again": {
			given: func(p *pool) { underWay(p); p.ticket("low").Notice = nil },
			want:  verdicts{"head": head, "urgent": "#2 in 1m0s", "low": "loses all to urgent"},
		},
		"nodes that will no longer do are let go": {
			given: func(p *pool) { underWay(p); p.Nodes[2].Ready = false },
			want:  verdicts{"head": head, "urgent": "#2"},
			then:  func(t *testing.T, d decided) { assert.Empty(t, d.tickets["urgent"].Earmarked) },
		},
	}.check(t, func(p *pool) {
		p.limit("team", 9, 9)
		p.idle(1)
		p.holds("long", 1, lasts(9*time.Hour))
		p.holds("low", 1, team, preemptible)
		p.waits("head", 2, priority(2), promisedAt(noon))
		p.waits("urgent", 1, team, priority(1))
	})
}

func TestAVictimDoesNotWinItsNodesBack(t *testing.T) {
	table{
		"while the rest are being freed, even as a filler": {
			given: func(p *pool) {
				p.idle(1)
				p.holds("slow", 1, preemptible)
				p.ticket("slow").Notice = &queue.Notice{Until: noon.Add(time.Hour), For: "urgent"}
				p.waits("victim", 1, preemptible)
				p.waits("urgent", 2, priority(1))
			},
			want: verdicts{"urgent": promised, "victim": "#2"},
		},
		"by coming back within the guarantee, while the head would borrow": {
			given: func(p *pool) {
				p.limit(queue.Default, 1, 9)
				p.idle(2)
				p.waits("victim", 1, preemptible)
				p.waits("urgent", 2, preemptible, priority(1), promisedAt(noon))
			},
			want: verdicts{"urgent": "gets n00 n01", "victim": "#1"},
		},
	}.check(t)
}
