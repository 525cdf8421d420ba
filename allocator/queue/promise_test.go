package queue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
)

// headWaitsAnHour has two idle nodes and two that are held for an hour, and a head that needs so many.
func headWaitsAnHour(need int) func(*pool) {
	return func(p *pool) {
		p.idle(2)
		p.holds("running", 2, lasts(time.Hour))
		p.waits("head", need, lasts(time.Hour))
	}
}

const promised = "#1 in 1h1m0s"

func TestWhoMayPassTheHead(t *testing.T) {
	table{
		"one that ends in time": {
			given: func(p *pool) { p.waits("short", 2, lasts(time.Hour)) },
			want:  verdicts{"head": promised, "short": "gets n00 n01"},
		},
		"not one that ends a second later": {
			given: func(p *pool) { p.waits("long", 1, lasts(time.Hour+time.Second)) },
			want:  verdicts{"head": promised, "long": "#2 in 2h2m0s"},
		},
		"nor one whose notice would run over": {
			given: func(p *pool) { p.waits("slow", 1, lasts(time.Hour)).Terms.Notice.Duration = time.Second },
			want:  verdicts{"head": promised, "slow": "#2 in 2h2m0s"},
		},
		"nor one with no end": {
			given: func(p *pool) { p.waits("endless", 1) },
			want:  verdicts{"head": promised, "endless": "#2 in 2h2m0s"},
		},
		"the shortest first": {
			given: func(p *pool) { p.waits("old", 2, lasts(time.Hour)); p.waits("brief", 2, lasts(time.Minute)) },
			want:  verdicts{"head": promised, "brief": "gets n00 n01", "old": "#2 in 2h2m0s"},
		},
		"one that can be pre-empted in time": {
			given: func(p *pool) { p.waits("filler", 2, preemptible, after(time.Hour)) },
			want:  verdicts{"head": promised, "filler": "passes on n00 n01"},
		},
		"not one that is safe for longer": {
			given: func(p *pool) { p.waits("filler", 2, preemptible, after(2*time.Hour)) },
			want:  verdicts{"head": promised, "filler": "#2 in 2h2m0s"},
		},
		"one that wants nodes that the head cannot use": {
			given: func(p *pool) {
				nodes(p.Nodes).label("gpu", "h100")
				on("h100")(p.ticket("head"))
				p.idle(1)
				p.waits("endless", 1)
			},
			want: verdicts{"head": promised, "endless": "gets n04"},
		},
		"one that names no queue, like any other": {
			given: func(p *pool) {
				p.queues[0].Name, p.ticket("head").Terms.Queue = "team", "team"
				p.waits("stray", 1, lasts(time.Minute))
			},
			want: verdicts{"head": promised, "stray": "gets n00"},
		},
	}.check(t, headWaitsAnHour(4))
	table{
		"as many as take only what the head has to spare": {
			given: func(p *pool) { p.waits("first", 1); p.waits("second", 1) },
			want:  verdicts{"head": promised, "first": "gets n00", "second": "#2 in 2h2m0s"},
		},
	}.check(t, headWaitsAnHour(3))
}

func TestTheHeadsTime(t *testing.T) {
	table{
		"is when enough holders have ended, with their notice and the wipe": {
			given: func(p *pool) {
				p.holds("late", 1, lasts(9*time.Hour))
				p.holds("soon", 1, lasts(time.Hour))
				p.ticket("soon").Terms.Notice.Duration = 2 * time.Minute
			},
			want: verdicts{"head": "#1 in 1h3m0s"},
			then: again(63*time.Minute + time.Millisecond),
		},
		"counts on a node that is being wiped": {
			given: func(p *pool) {
				r := &p.holds("leaving", 1)[0].Record
				r.State, r.Since = allocator.Wiping, noon
			},
			want: verdicts{"head": "#1 in 1m0s"},
		},
		"is unknown behind a holder with no end, and only a preemptible cluster passes": {
			given: func(p *pool) {
				p.holds("endless", 1)
				p.waits("brief", 1, lasts(time.Second))
				p.waits("filler", 1, preemptible)
			},
			want: verdicts{"head": "#1", "brief": "#2", "filler": "passes on n00"},
		},
		"is unknown behind one that is overdue": {
			given: func(p *pool) { p.holds("late", 1, lasts(time.Hour)); p.Now = noon.Add(2 * time.Hour) },
			want:  verdicts{"head": "#1"},
		},
		"is unknown behind a cluster that has no ticket": {
			given: func(p *pool) { p.holds("foreign", 1, lasts(time.Hour)); p.Tickets = p.Tickets[:1] },
			want:  verdicts{"head": "#1"},
		},
	}.check(t, func(p *pool) { p.idle(1); p.waits("head", 2) })
	table{
		"is that of the rack which is free first": {
			given: func(p *pool) {
				p.holds("late", 2, lasts(2*time.Hour)).label("rack", "1")
				p.holds("soon", 2, lasts(time.Hour)).label("rack", "2")
				p.waits("head", 2, inOneRack)
			},
			want: verdicts{"head": promised},
		},
		"is not promised to a later request whose nodes an earlier one waits for too": {
			given: func(p *pool) {
				p.holds("a", 1, lasts(time.Hour)).label("gpu", "a100")
				p.holds("h", 1, lasts(2*time.Hour)).label("gpu", "h100")
				p.waits("head", 1, on("a100"))
				p.waits("both", 2)
				p.waits("late", 1, on("h100"))
			},
			want: verdicts{"head": promised, "both": "#2", "late": "#3"},
			then: func(t *testing.T, d decided) { assert.Zero(t, d.tickets["late"].Promised) },
		},
		"is promised for each kind of node": {
			given: func(p *pool) {
				p.holds("a", 1, lasts(time.Hour)).label("gpu", "a100")
				p.holds("h", 1, lasts(2*time.Hour)).label("gpu", "h100")
				p.idle(1).label("gpu", "h100")
				p.waits("head", 1, on("a100"))
				p.waits("second head", 2, on("h100"))
				p.waits("endless", 1, on("h100"))
			},
			want: verdicts{"head": promised, "second head": "#2 in 2h1m0s", "endless": "#3"},
		},
	}.check(t)
}

func TestAskingForMoreTime(t *testing.T) {
	asks := func(p *pool, d time.Duration) { p.ticket("running").Extension = &metav1.Duration{Duration: d} }
	noHead := func(p *pool) { p.Tickets = p.Tickets[:1] }
	table{
		"is granted if nobody waits": {
			given: func(p *pool) { noHead(p); asks(p, 2*time.Hour) },
			want:  verdicts{"running": "lasts 2h0m0s"},
			then: func(t *testing.T, d decided) {
				assert.Equal(t, 2*time.Hour, d.tickets["running"].AskedDuration.Duration)
			},
		},
		"is denied if it would delay the head": {
			given: func(p *pool) { asks(p, 2*time.Hour) },
			want:  verdicts{"head": promised, "running": "denied: a cluster that is waiting has been promised its nodes"},
		},
		"is granted if the head has to wait longer anyway": {
			given: func(p *pool) {
				p.holds("late", 1, lasts(3*time.Hour))
				p.ticket("head").Request.Count = 5
				asks(p, 2*time.Hour)
			},
			want: verdicts{"head": "#1 in 3h1m0s", "running": "lasts 2h0m0s"},
		},
		"is denied if the head waits for its quota": {
			given: func(p *pool) { p.idle(9); p.limit(queue.Default, 4, 4); asks(p, 2*time.Hour) },
			want:  verdicts{"head": "#1 OverQuota in 1h1m0s", "running": "denied: a cluster that is waiting has been promised its nodes"},
		},
		"is denied past the queue's limit": {
			given: func(p *pool) { noHead(p); p.queues[0].MaxDuration = 90 * time.Minute; asks(p, 2*time.Hour) },
			want:  verdicts{"running": `denied: 2h0m0s is above the limit of queue "default", which is 1h30m0s`},
		},
		"gets that limit if it asks for no end": {
			given: func(p *pool) { noHead(p); p.queues[0].MaxDuration = 90 * time.Minute; asks(p, 0) },
			want:  verdicts{"running": "lasts 1h30m0s"},
		},
		"is denied once the queue is deleted": {
			given: func(p *pool) { noHead(p); p.ticket("running").Terms.Queue = "gone"; asks(p, 2*time.Hour) },
			want:  verdicts{"running": `denied: there is no queue "gone"`},
		},
	}.check(t, headWaitsAnHour(4))
}

func TestAClusterThatWaitsToGrowKeepsItsEnd(t *testing.T) {
	table{
		"the next in line has its node from that end": {
			given: func(p *pool) {
				p.holds("short", 1, lasts(time.Hour))
				p.holds("growing", 1, lasts(3*time.Hour))
				p.ticket("growing").Request = queue.Request{Count: 1}
				p.waits("next", 2)
			},
			want: verdicts{"growing": "#1 in 1h1m0s", "next": "#2 in 3h1m0s"},
		},
	}.check(t)
}
