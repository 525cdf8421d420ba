package queue_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/reason"
)

func TestAQuotaForAType(t *testing.T) {
	table{
		"holds a queue back while nodes of that type are idle": {
			given: func(p *pool) {
				p.holds("has", 2, in("a")).label("gpu", "h100")
				p.idle(6).label("gpu", "h100")
				p.waits("more", 1, in("a"))
			},
			want: verdicts{"more": "#1 OverQuota"},
			then: func(t *testing.T, d decided) {
				assert.Equal(t, `queue "a" has no room for 1 more within its limit of 2 for type h100`, d.Standings["more"].Message)
			},
		},
		"refuses what could never fit": {
			given: func(p *pool) { p.idle(8).label("gpu", "h100"); p.waits("all", 8, in("a")) },
			want:  verdicts{"all": `Unsatisfiable: the cluster needs 8 more, and queue "a" has a limit of 2 for type h100`},
		},
		"leaves a request for any node the other types": {
			given: func(p *pool) {
				p.idle(4).label("gpu", "h100")
				p.idle(2).label("gpu", "a100")
				p.waits("any", 4, in("a"))
			},
			want: verdicts{"any": "gets n00 n01 n04 n05"},
		},
		"is promised to the first that waits for it": {
			given: func(p *pool) {
				p.holds("has", 1, in("a"), lasts(time.Hour)).label("gpu", "h100")
				p.idle(4).label("gpu", "h100")
				p.waits("large", 2, in("a"))
				p.waits("long", 1, in("a"))
				p.waits("brief", 1, in("a"), lasts(time.Minute))
			},
			want: verdicts{"large": "#1 OverQuota in 1h1m0s", "long": "#2 OverQuota", "brief": "gets n01"},
		},
		"does not hold up the queue's waiters for another type": {
			given: func(p *pool) {
				p.holds("has", 2, in("a")).label("gpu", "h100")
				p.idle(1).label("gpu", "h100")
				p.holds("other", 1, lasts(time.Hour)).label("gpu", "a100")
				p.idle(1).label("gpu", "a100")
				p.waits("fast", 1, in("a"), on("h100"))
				p.waits("slow", 2, in("a"), on("a100"))
				p.waits("late", 1, on("a100"))
			},
			want: verdicts{"slow": "#1 in 1h1m0s", "fast": "#2 OverQuota", "late": "#3"},
		},
		"has room for the replacement of a lost node": {
			given: func(p *pool) {
				p.holds("hurt", 2, in("a")).label("gpu", "h100")[0].Ready = false
				p.idle(2).label("gpu", "h100")
				p.ticket("hurt").Request = queue.Request{Count: 1, Replacement: true}
			},
			want: verdicts{"hurt": "gets n02"},
		},
		"and keeps that room once the node is gone": {
			given: func(p *pool) {
				p.holds("hurt", 1, in("a")).label("gpu", "h100")
				p.idle(2).label("gpu", "h100")
				hurt := p.ticket("hurt")
				hurt.Size, hurt.Grant = 2, &queue.Grant{State: queue.Claimed, Types: map[string]int{"h100": 2}}
				p.waits("sibling", 1, in("a"))
			},
			want: verdicts{"sibling": "#1 OverQuota"},
		},
		"only once": {
			given: func(p *pool) {
				held := p.holds("hurt", 4, in("a")).label("gpu", "h100")
				held[:1].label("gpu", "a100")[0].Ready = false
				held[1:2].drain()
				held[1].Ready = false
				p.idle(1).label("gpu", "h100")
				hurt := p.ticket("hurt")
				hurt.Size, hurt.Grant = 3, &queue.Grant{State: queue.Claimed, Types: map[string]int{"h100": 2, "a100": 1}}
				hurt.Request = queue.Request{Count: 1, Replacement: true}
			},
			want: verdicts{"hurt": "#1"},
		},
		"and not for that of a node of another type": {
			given: func(p *pool) {
				held := p.holds("hurt", 3, in("a")).label("gpu", "h100")
				held[:1].label("gpu", "a100")[0].Ready = false
				p.idle(1).label("gpu", "h100")
				p.idle(1).label("gpu", "a100")
				p.ticket("hurt").Request = queue.Request{Count: 1, Replacement: true}
			},
			want: verdicts{"hurt": "gets n04"},
		},
		"is freed by pre-empting a lower priority of the same queue": {
			given: func(p *pool) {
				p.holds("low", 2, in("a"), preemptible).label("gpu", "h100")
				p.idle(4).label("gpu", "h100")
				p.waits("high", 2, in("a"), priority(1))
			},
			want: verdicts{"low": "loses all to high", "high": "#1 in 1m0s"},
		},
		"is restored if two schedulers' grants have passed it": {
			given: func(p *pool) {
				p.idle(4).label("gpu", "h100")
				p.granted("first", queue.Accepted, "n00 n01", in("a")).Grant.TypeLimits = map[string]int{"h100": 2}
				p.granted("second", queue.Accepted, "n02", in("a")).Grant.TypeLimits = map[string]int{"h100": 2}
			},
			want: verdicts{"second": "taken back"},
		},
		"a node that is being given back counts once": {
			given: func(p *pool) {
				p.holds("old", 1, in("a")).label("gpu", "h100").drain()
				p.ticket("old").Grant = &queue.Grant{State: queue.Claimed, At: p.Now, Nodes: []string{"n00"}, Types: map[string]int{"h100": 1}}
				p.idle(1).label("gpu", "h100")
				p.waits("new", 1, in("a"))
			},
			want: verdicts{"new": "gets n01"},
		},
	}.check(t, func(p *pool) { p.limitType("a", "h100", 2, 2) })
}

func TestBorrowingAType(t *testing.T) {
	table{
		"needs consent": {
			given: func(p *pool) {
				p.idle(4).label("gpu", "h100")
				p.waits("firm", 2, in("a"))
				p.waits("soft", 2, in("a"), preemptible)
			},
			want: verdicts{
				"firm": `Unsatisfiable: the cluster needs 2 more, and queue "a" has a guarantee of 1 for type h100; only a preemptible cluster may borrow`,
				"soft": "gets n00 n01",
			},
		},
		"is better than waiting for another type": {
			given: func(p *pool) {
				p.idle(2).label("gpu", "h100")
				p.holds("other", 2).label("gpu", "a100")
				p.waits("soft", 2, in("a"), preemptible)
			},
			want: verdicts{"soft": "gets n00 n01"},
		},
		"comes after a request within its guarantee": {
			given: func(p *pool) {
				p.idle(2).label("gpu", "h100")
				p.waits("soft", 2, in("a"), preemptible, priority(5))
				p.waits("owner", 2, in("b"))
			},
			want: verdicts{"soft": "#1", "owner": "gets n00 n01"},
		},
		"ends when the lender needs them, and costs only the borrowed": {
			given: func(p *pool) {
				p.holds("soft", 3, in("a"), preemptible, shrinksTo(1)).label("gpu", "h100")
				p.holds("bystander", 2, in("a"), preemptible).label("gpu", "a100")
				p.waits("owner", 2, in("b"))
			},
			want: verdicts{"soft": "loses n00 n01 to owner", "owner": "#1 in 1m0s"},
		},
	}.check(t, func(p *pool) { p.limitType("a", "h100", 1, 4); p.limitType("b", "h100", 3, 4) })
}

func from(namespace string) option { return func(t *queue.Ticket) { t.Namespace = namespace } }

// used has a namespace hold so many nodes for a day, not long ago.
func (p *pool) used(queueName, namespace string, nodes float64) {
	p.Recent = append(p.Recent, queue.Use{Queue: queueName, Namespace: namespace, NodeSeconds: nodes * 86400})
}

func TestFairShare(t *testing.T) {
	table{
		"puts first the queue that has used less": {
			given: func(p *pool) { p.used("a", "", 1); p.waits("heavy", 1, in("a")); p.waits("light", 1, in("b")) },
			want:  verdicts{"heavy": "#1", "light": "gets n00"},
		},
		"for its weight": {
			given: func(p *pool) {
				p.queues[1].Weight = 4
				p.used("a", "", 3)
				p.used("b", "", 1)
				p.waits("light", 1, in("b"))
				p.waits("weighty", 1, in("a"))
			},
			want: verdicts{"light": "#1", "weighty": "gets n00"},
		},
		"and then the namespace of a queue that has": {
			given: func(p *pool) {
				p.used("a", "x", 1)
				p.waits("heavy", 1, in("a"), from("x"))
				p.waits("light", 1, in("a"), from("y"))
			},
			want: verdicts{"heavy": "#1", "light": "gets n00"},
		},
		"has teams take turns before either has used anything": {
			given: func(p *pool) {
				p.idle(1)
				for i := range 3 {
					p.waits(fmt.Sprint("a", i), 1, in("a"))
				}
				p.waits("b0", 1, in("b"))
			},
			want: verdicts{"a0": "gets n00", "b0": "gets n01", "a1": "#1", "a2": "#2"},
		},
		"gives way to a long wait": {
			given: func(p *pool) {
				p.used("a", "", 1)
				p.waits("heavy", 1, in("a")).Arrived = noon.Add(-7 * 24 * time.Hour)
				p.waits("light", 1, in("b"))
			},
			want: verdicts{"heavy": "gets n00", "light": "#1"},
		},
		"to priority": {
			given: func(p *pool) {
				p.used("a", "", 1)
				p.waits("light", 1, in("b"))
				p.waits("heavy", 1, in("a"), priority(1))
			},
			want: verdicts{"heavy": "gets n00", "light": "#1"},
		},
		"and to a promise": {
			given: func(p *pool) {
				p.used("a", "", 1)
				p.waits("light", 1, in("b"))
				p.waits("heavy", 1, in("a"), promisedAt(noon))
			},
			want: verdicts{"heavy": "gets n00", "light": "#1"},
		},
		"orders the estimates": {
			given: func(p *pool) {
				p.used("a", "", 1)
				p.waits("now", 1, in("b"), lasts(time.Hour))
				p.waits("heavy", 1, in("a"), lasts(time.Hour))
				p.waits("light", 1, in("b"), lasts(2*time.Hour))
			},
			want: verdicts{"now": "gets n00", "light": "#1 in 1h1m0s", "heavy": "#2 in 3h2m0s"},
		},
		"is off with no half-life": {
			given: func(p *pool) {
				p.Policy.HalfLife = 0
				p.used("a", "", 1)
				p.waits("heavy", 1, in("a"))
				p.waits("light", 1, in("b"))
			},
			want: verdicts{"heavy": "gets n00", "light": "#1"},
		},
	}.check(t, func(p *pool) {
		p.Policy.HalfLife = 7 * 24 * time.Hour
		p.queues = append(p.queues, queue.Limits{Name: "a"}, queue.Limits{Name: "b"})
		p.idle(1)
	})
}

// racks adds idle nodes in racks of these sizes, which are named by their zone and their number.
func (p *pool) racks(zone string, sizes ...int) {
	for i, size := range sizes {
		p.idle(size).label("zone", zone).label("rack", fmt.Sprint(zone, i))
	}
}

func inSegmentsOf(size int) option {
	return func(t *queue.Ticket) { t.Request.Segment = &queue.Segment{Key: "rack", Size: size} }
}

func TestPacking(t *testing.T) {
	table{
		"takes the tightest rack that fits": {
			given: func(p *pool) { p.racks("a", 2, 6, 4); p.waits("four", 4) },
			want:  verdicts{"four": "gets n08 n09 n10 n11"},
		},
		"or else the fewest racks": {
			given: func(p *pool) { p.racks("a", 1, 1, 3, 4, 2); p.waits("six", 6) },
			want:  verdicts{"six": "gets n05 n06 n07 n08 n09 n10"},
		},
		"in the zone that needs the fewest": {
			given: func(p *pool) { p.racks("a", 1, 1); p.racks("b", 3); p.waits("two", 2) },
			want:  verdicts{"two": "gets n02 n03"},
		},
		"one zone before one rack less": {
			given: func(p *pool) { p.racks("a", 2); p.racks("b", 2); p.racks("c", 1, 1, 1); p.waits("three", 3) },
			want:  verdicts{"three": "gets n04 n05 n06"},
		},
		"and one type before all": {
			given: func(p *pool) {
				p.racks("a", 4)
				p.racks("b", 1)
				nodes(p.Nodes).label("gpu", "a100")[:1].label("gpu", "h100")
				p.waits("four", 4)
			},
			want: verdicts{"four": "gets n01 n02 n03 n04"},
		},
		"even if that takes another tenant's standby node": {
			given: func(p *pool) {
				p.idle(2).label("gpu", "h100")[:1].standBy("spare", "rivals")
				p.idle(1).label("gpu", "a100")
				p.waits("two", 2)
			},
			want: verdicts{"two": "gets n00 n01"},
		},
		"holds for a reservation by count": {
			given: func(p *pool) { p.racks("a", 1, 3, 2); p.reserve("r", time.Hour, time.Hour).Count = 2 },
			want:  verdicts{},
			then:  booked("r", "[n04 n05] [] []"),
		},
		"which leaves a scarce type to others": {
			given: func(p *pool) {
				p.idle(2).label("gpu", "h100")
				p.idle(3).label("gpu", "a100")
				p.holds("busy", 4).label("gpu", "none")
				p.reserve("r", time.Hour, time.Hour).Count = 2
				p.waits("endless", 1, on("h100"))
			},
			want: verdicts{"endless": "gets n00"},
			then: booked("r", "[n02 n03] [] []"),
		},
		"never makes a cluster wait": {
			given: func(p *pool) { p.racks("a", 1); p.racks("b", 1); p.idle(1); p.waits("three", 3) },
			want:  verdicts{"three": "gets n00 n01 n02"},
		},
		"grows a cluster where it is": {
			given: func(p *pool) {
				p.racks("a", 1, 3)
				p.holds("grows", 1).label("zone", "a").label("rack", "a1")
				p.ticket("grows").Request.Count = 1
			},
			want: verdicts{"grows": "gets n01"},
		},
		"prefers warm nodes to a tighter fit": {
			given: func(p *pool) {
				p.racks("a", 2, 3)
				nodes(p.Nodes)[3:].standBy("warm", "")
				p.waits("warm", 2)
			},
			want: verdicts{"warm": "gets n03 n04"},
		},
	}.check(t, func(p *pool) { p.Policy = queue.Policy{TypeLabel: "gpu", Topology: []string{"zone", "rack"}} })
}

func TestSegments(t *testing.T) {
	table{
		"are whole, and may share a rack": {
			given: func(p *pool) { p.racks("a", 1, 5, 3); p.waits("six", 6, inSegmentsOf(2)) },
			want:  verdicts{"six": "gets n01 n02 n03 n04 n06 n07"},
		},
		"are waited for, and kept from those that come later": {
			given: func(p *pool) {
				p.racks("a", 1, 1, 1)
				p.holds("has", 1, lasts(time.Hour)).label("rack", "a0")
				p.waits("pair", 2, inSegmentsOf(2))
				p.waits("three", 3)
				p.waits("two", 2)
			},
			want: verdicts{"pair": "#1 in 1h1m0s", "three": "#2", "two": "gets n01 n02"},
		},
		"cannot be had from racks that are too small": {
			given: func(p *pool) { p.racks("a", 1, 1, 1); p.waits("pair", 2, inSegmentsOf(2)) },
			want:  verdicts{"pair": "Unsatisfiable"},
		},
		"are made whole again within their rack": {
			given: func(p *pool) {
				p.racks("a", 1, 2)
				p.waits("hurt", 1, inSegmentsOf(2), replacement).Request.Segment.Lacking = map[string]int{"a1": 1}
			},
			want: verdicts{"hurt": "gets n01"},
		},
		"in whichever rack has a spare": {
			given: func(p *pool) {
				p.racks("a", 0, 1)
				p.waits("hurt", 1, inSegmentsOf(2), replacement).Request.Segment.Lacking = map[string]int{"a0": 1, "a1": 1}
			},
			want: verdicts{"hurt": "gets n00"},
		},
		"pre-empt only those that complete one": {
			given: func(p *pool) {
				p.racks("a", 1, 1)
				p.holds("elsewhere", 1, preemptible).label("rack", "b")
				p.holds("beside", 1, preemptible, priority(1)).label("rack", "a1")
				p.waits("pair", 2, inSegmentsOf(2), priority(2))
			},
			want: verdicts{"beside": "loses all to pair", "pair": "#1 in 1m0s"},
		},
	}.check(t)
}

// booked expects a reservation's nodes, the clusters in its way and its problems.
func booked(name, want string) func(*testing.T, decided) {
	return func(t *testing.T, d decided) {
		b := d.Bookings[name]
		assert.Equal(t, want, fmt.Sprint(b.Nodes, b.InTheWay, b.Problems))
	}
}

func TestAReservation(t *testing.T) {
	forTeam := func(r *queue.Reservation) *queue.Reservation { r.Queues = []string{"team"}; return r }
	table{
		"leaves its nodes to those that will have gone by its start": {
			given: func(p *pool) {
				p.idle(2)
				p.reserve("r", time.Hour, time.Hour, "n00", "n01")
				p.waits("endless", 1)
				p.waits("long", 1, lasts(time.Hour))
				p.waits("brief", 1, lasts(59*time.Minute))
			},
			want: verdicts{"long": "#1", "endless": "#2", "brief": "gets n00"},
			then: func(t *testing.T, d decided) {
				assert.Equal(t, `reservation "r" has nodes that would do, from 2026-01-01T13:00:00Z until 2026-01-01T14:00:00Z`, d.Standings["long"].Message)
			},
		},
		"and to its queues, which take those first and pass any head": {
			given: func(p *pool) {
				p.idle(3)
				forTeam(p.reserve("r", 0, time.Hour, "n02"))
				p.holds("has", 1)
				p.waits("head", 3, lasts(time.Hour))
				p.waits("member", 1, in("team"))
			},
			want: verdicts{"head": "#1", "member": "gets n02"},
		},
		"is reckoned with in a promise": {
			given: func(p *pool) {
				p.holds("soon", 1, lasts(time.Hour))
				p.holds("late", 1, lasts(3*time.Hour))
				p.reserve("r", 90*time.Minute, time.Hour, "n00")
				p.waits("head", 1, lasts(time.Hour))
			},
			want: verdicts{"head": "#1 in 3h1m0s"},
		},
		"does not starve one that needs its nodes afterwards": {
			given: func(p *pool) {
				p.idle(3)[0].Record = allocator.Record{State: allocator.Quarantined, Reason: reason.Maintenance}
				p.reserve("r", 0, time.Hour, "n00")
				p.waits("all", 3, lasts(time.Hour))
				p.waits("long", 1, lasts(72*time.Hour))
				p.waits("brief", 1, lasts(time.Minute))
			},
			want: verdicts{"all": "#1", "long": "#2 in 2h1m0s", "brief": "gets n01"},
		},
		"but keeps no nodes for that one until a day before its end": {
			given: func(p *pool) {
				p.idle(3)
				forTeam(p.reserve("r", 0, 90*time.Hour, "n00"))
				p.waits("all", 3, lasts(time.Hour))
				p.waits("endless", 1)
			},
			want: verdicts{"all": "#1", "endless": "gets n01"},
		},
		"and has the scheduler look again then": {
			given: func(p *pool) {
				p.idle(2)
				forTeam(p.reserve("r", 0, 90*time.Hour, "n00"))
				p.waits("all", 2, lasts(time.Hour))
			},
			want: verdicts{"all": "#1"},
			then: again(66 * time.Hour),
		},
		"which then keeps them for a later gap, if a job makes it miss that one": {
			given: func(p *pool) {
				p.idle(2)
				p.holds("long", 1, lasts(50*time.Hour))
				forTeam(p.reserve("r", 0, 10*time.Hour, "n00"))
				forTeam(p.reserve("next", 40*time.Hour, 100*time.Hour, "n00"))
				p.waits("all", 3, lasts(time.Hour))
				p.waits("endless", 1)
			},
			want: verdicts{"all": "#1", "endless": "#2 in 141h1m0s"},
		},
		"keeps the order of those that wait for its end": {
			given: func(p *pool) {
				p.idle(4)
				p.holds("has", 2, lasts(time.Hour))
				forTeam(p.reserve("r", 0, 10*time.Hour, "n00", "n01", "n02", "n03"))
				p.waits("head", 2, lasts(time.Hour))
				p.waits("wide", 6, lasts(time.Hour))
				p.waits("later", 3, lasts(time.Hour))
			},
			want: verdicts{"head": "#1 in 1h1m0s", "wide": "#2", "later": "#3"},
		},
		"keeps its team's order, though others wait for its nodes": {
			given: func(p *pool) {
				p.holds("member", 2, in("team"), lasts(time.Hour))
				p.idle(2)
				p.holds("outsider", 4, lasts(40*time.Hour))
				forTeam(p.reserve("r", -time.Hour, 48*time.Hour, "n00", "n01", "n02", "n03"))
				p.waits("head", 4, lasts(time.Hour))
				p.waits("wide", 6, lasts(time.Hour))
				p.waits("large", 4, in("team"), lasts(time.Hour))
				p.waits("small", 2, in("team"), lasts(30*time.Hour))
			},
			want: verdicts{"head": "#1 in 40h1m0s", "large": "#2 in 1h1m0s", "wide": "#3", "small": "#4 in 2h2m0s"},
		},
		"by count has its nodes until a maintenance that overlaps begins": {
			given: func(p *pool) {
				p.idle(2)
				forTeam(p.reserve("r", 0, 48*time.Hour)).Count = 2
				p.reserve("late", 46*time.Hour, 4*time.Hour, "n00")
				p.waits("outsider", 1, lasts(40*time.Hour))
				p.waits("member", 2, in("team"), lasts(24*time.Hour))
			},
			want: verdicts{"outsider": "#1", "member": "gets n00 n01"},
			then: booked("r", "[n00 n01] [] [it overlaps with late, which has some of its nodes for that time]"),
		},
		"keeps its nodes until an older one that overlaps begins": {
			given: func(p *pool) {
				p.idle(1)
				p.reserve("older", 6*time.Hour, time.Hour, "n00").Queues = []string{queue.Default}
				forTeam(p.reserve("r", 0, 7*time.Hour, "n00"))
				p.waits("outsider", 1, lasts(time.Hour))
			},
			want: verdicts{"outsider": "#1"},
		},
		"ends no job that could not be gone before it is over": {
			given: func(p *pool) {
				p.holds("soft", 1, preemptible)
				p.reserve("r", -time.Hour, time.Hour+time.Second, "n00")
			},
			want: verdicts{},
			then: booked("r", "[n00] [soft] []"),
		},
		"shares one notice with another that starts with it": {
			given: func(p *pool) {
				p.holds("soft", 3, preemptible, shrinksTo(1))
				p.reserve("r", time.Minute, time.Hour, "n01")
				p.reserve("other", time.Minute, time.Hour, "n02")
			},
			want: verdicts{"soft": "loses n01 n02"},
		},
		"by count ends the least of those that have agreed": {
			given: func(p *pool) {
				p.holds("large", 3, preemptible, priority(9))
				p.holds("small", 1, preemptible)
				forTeam(p.reserve("r", time.Minute, time.Hour)).Count = 1
			},
			want: verdicts{"small": "loses all"},
		},
		"by count keeps what it had, and leaves a waiter the nodes that were freed for it": {
			given: func(p *pool) {
				p.idle(1).label("gpu", "h100")
				p.idle(1)
				r := forTeam(p.reserve("r", time.Hour, time.Hour))
				r.Count, r.Had = 1, []string{"n01"}
				p.waits("heir", 1, on("h100"))
			},
			want: verdicts{"heir": "gets n00"},
		},
		"by count avoids another team's later nodes, and those that nobody can claim": {
			given: func(p *pool) {
				p.idle(3)[1].Marked = true
				later := p.reserve("later", 30*time.Hour, time.Hour)
				later.Count, later.Queues = 1, []string{queue.Default}
				forTeam(p.reserve("r", 0, time.Hour)).Count = 1
			},
			want: verdicts{},
			then: booked("r", "[n02] [] []"),
		},
		"ends nothing when it is over": {
			given: func(p *pool) { p.idle(1); p.reserve("r", -time.Hour, time.Hour, "n00"); p.waits("next", 1) },
			want:  verdicts{"next": "gets n00"},
		},
		"refuses an extension into its time": {
			given: func(p *pool) {
				p.holds("has", 1, lasts(time.Minute))
				p.reserve("r", time.Hour, time.Hour, "n00")
				p.ticket("has").Extension = &metav1.Duration{Duration: time.Hour}
			},
			want: verdicts{"has": `denied: reservation "r" has nodes that would do, from 2026-01-01T13:00:00Z until 2026-01-01T14:00:00Z`},
		},
		"names a holder that has not agreed to go, and does not end it": {
			given: func(p *pool) { p.holds("firm", 1); p.reserve("r", 0, time.Hour, "n00") },
			want:  verdicts{},
			then:  booked("r", "[n00] [firm] []"),
		},
		"gives notice to one that has, no sooner than it must": {
			given: func(p *pool) { p.holds("soft", 1, preemptible); p.reserve("r", time.Hour, time.Hour, "n00") },
			want:  verdicts{},
			then:  again(59 * time.Minute),
		},
		"and takes only its own nodes if that can shrink": {
			given: func(p *pool) {
				p.holds("soft", 3, preemptible, shrinksTo(1))
				p.reserve("r", time.Minute, time.Hour, "n01")
			},
			want: verdicts{"soft": "loses n01"},
		},
		"by count has healthy nodes that are free by then": {
			given: func(p *pool) {
				p.holds("endless", 1)
				p.idle(2)[0].Ready = false
				p.holds("brief", 1, lasts(time.Minute))
				forTeam(p.reserve("r", time.Hour, time.Hour)).Count = 2
			},
			want: verdicts{},
			then: booked("r", "[n02 n03] [] []"),
		},
		"and counts those that its team has taken since its start": {
			given: func(p *pool) {
				p.idle(3)
				p.holds("member", 1, in("team"))
				forTeam(p.reserve("r", 0, time.Hour)).Count = 2
				p.waits("other", 2)
			},
			want: verdicts{"other": "gets n01 n02"},
			then: booked("r", "[n00 n03] [] []"),
		},
		"says what an older one has taken, and what does not exist": {
			given: func(p *pool) {
				p.idle(2)
				forTeam(p.reserve("older", 0, time.Hour, "n00"))
				p.reserve("r", time.Minute, time.Hour, "n00", "n01", "typo").Queues = []string{"nobody"}
			},
			want: verdicts{},
			then: booked("r", "[n01] [] [the pool has no node named typo there is no queue named nobody "+
				"it overlaps with older, which has some of its nodes for that time]"),
		},
	}.check(t, func(p *pool) { p.queues = append(p.queues, queue.Limits{Name: "team"}) })
}

func TestAStandingSaysWhetherItIsAPromiseAndForHowLong(t *testing.T) {
	p := newPool()
	p.queues[0].MaxDuration = 5 * time.Hour
	p.holds("has", 2, lasts(time.Hour))
	p.waits("displaced", 2, promisedAt(noon.Add(-time.Hour)))
	p.waits("urgent", 2, lasts(time.Hour), priority(1))
	standings := p.decide(t).Standings
	assert.True(t, standings["urgent"].Promised)
	assert.False(t, standings["displaced"].Promised)
	assert.Equal(t, 5*time.Hour, standings["displaced"].Duration)
}
