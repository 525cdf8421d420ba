package usage_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/usage"
)

const day = 24 * time.Hour

var midnight = time.Date(2030, time.January, 7, 0, 0, 0, 0, time.UTC)

// held is a node of a team, whose name is also that of its queue and namespace.
func held(team, nodeType string, claimed time.Duration) queue.Node {
	return queue.Node{Node: &allocator.Node{
		Labels: map[string]string{"type": nodeType},
		Record: allocator.Record{State: allocator.Open, Owner: paddock.Owner{UID: types.UID(team)}, Namespace: team, Claimed: midnight.Add(claimed)},
	}}
}

func poolAt(now time.Duration, nodes ...queue.Node) queue.Pool {
	pool := queue.Pool{Now: midnight.Add(now), Nodes: nodes, Policy: queue.Policy{TypeLabel: "type", HalfLife: day}}
	for _, n := range nodes {
		pool.Tickets = append(pool.Tickets, queue.Ticket{Owner: n.Record.Owner, Namespace: n.Record.Namespace, Terms: queue.Terms{Queue: n.Record.Namespace}})
	}
	return pool
}

func countAll(pools ...queue.Pool) (l usage.Ledger) {
	for _, pool := range pools {
		l, _ = l.Count(pool)
	}
	return l
}

// hours returns node-hours by "DAY TEAM TYPE".
func hours(days []usage.Day) map[string]float64 {
	all := map[string]float64{}
	for _, d := range days {
		for _, t := range d.Totals {
			all[fmt.Sprint(int(d.Date.Sub(midnight)/day), " ", t.Namespace, " ", t.Type)] = t.NodeSeconds / 3600
		}
	}
	return all
}

func TestCount(t *testing.T) {
	const h = time.Hour
	a, standby, undated := held("a", "x", h), held("a", "x", h), held("a", "x", 0)
	standby.Record.Standby, undated.Record.Claimed = true, time.Time{}
	ticketless := poolAt(2*h, a)
	ticketless.Tickets = nil
	for name, c := range map[string]struct {
		pools []queue.Pool
		want  map[string]float64
	}{
		"from the claim until it is seen to be gone": {[]queue.Pool{poolAt(2*h, a), poolAt(5 * h)}, map[string]float64{"0 a x": 4}},
		"by team and type": {
			[]queue.Pool{poolAt(2*h, a, a, held("a", "y", h), held("b", "x", 0)), poolAt(3 * h)}, map[string]float64{"0 a x": 4, "0 a y": 2, "0 b x": 3},
		},
		"not on standby":                     {[]queue.Pool{poolAt(2*h, standby), poolAt(5 * h)}, map[string]float64{}},
		"not without ticket":                 {[]queue.Pool{ticketless, poolAt(5 * h)}, map[string]float64{}},
		"a claim of no date":                 {[]queue.Pool{poolAt(2*h, undated), poolAt(5 * h)}, map[string]float64{"0 a x": 3}},
		"days of downtime":                   {[]queue.Pool{poolAt(2*h, a), poolAt(2*day+h, a)}, map[string]float64{"0 a x": 23, "1 a x": 24, "2 a x": 1}},
		"one node for another":               {[]queue.Pool{poolAt(h, a), poolAt(3*h, held("a", "x", 2*h)), poolAt(4 * h)}, map[string]float64{"0 a x": 4}},
		"a release that did not happen":      {[]queue.Pool{poolAt(h, a), poolAt(2 * h), poolAt(4*h, a), poolAt(5 * h)}, map[string]float64{"0 a x": 4}},
		"a new type":                         {[]queue.Pool{poolAt(h, a), poolAt(3*h, held("a", "y", h)), poolAt(4 * h)}, map[string]float64{"0 a x": 2, "0 a y": 1}},
		"a clock that goes back":             {[]queue.Pool{poolAt(4*h, a), poolAt(2*h, a, held("b", "x", 2*h)), poolAt(5 * h)}, map[string]float64{"0 a x": 4, "0 b x": 1}},
		"a claim from a clock that is ahead": {[]queue.Pool{poolAt(0, a), poolAt(2*h, a), poolAt(3 * h)}, map[string]float64{"0 a x": 2}},
		"a clock that was years ahead": {
			[]queue.Pool{poolAt(999*day, held("a", "x", 998*day)), poolAt(h, held("a", "x", 998*day)), poolAt(3 * h)}, map[string]float64{"0 a x": 2},
		},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, hours(countAll(c.pools...).Days)) })
	}
}

func TestTimeAloneChangesNothingUntilTheDayEnds(t *testing.T) {
	node := held("a", "x", 0)
	l := countAll(poolAt(time.Hour, node))
	same, changed := l.Count(poolAt(day-time.Millisecond, node))
	assert.False(t, changed)
	assert.Equal(t, l, same)
	assert.Empty(t, l.Closed())
	assert.Equal(t, midnight.Add(day), l.Due())
	assert.Equal(t, map[string]float64{"0 a x": 6}, hours(l.UpTo(poolAt(6*time.Hour, node)).Days))

	l, changed = l.Count(poolAt(day+time.Hour, node))
	assert.True(t, changed)
	assert.Equal(t, map[string]float64{"0 a x": 24}, hours(l.Closed()))

	_, changed = usage.Ledger{}.Count(poolAt(9 * day))
	assert.False(t, changed, "a pool that nobody uses has no ledger")
}

func TestDaysAreKeptForALimitedTime(t *testing.T) {
	assert.Len(t, countAll(poolAt(1000*day, held("a", "x", 0))).Days, 400)
}

func TestRecentUseHalves(t *testing.T) {
	l := countAll(poolAt(0, held("a", "x", 0), held("a", "y", 0)), poolAt(day))
	want := day.Seconds() / math.Ln2
	require.Len(t, l.Recent(), 1)
	assert.InDelta(t, want, l.Recent()[0].NodeSeconds, 0.01)
	assert.InDelta(t, want/4, l.UpTo(poolAt(3 * day)).Recent()[0].NodeSeconds, 0.01)
}

func TestAQueueKeepsTheUseOfNamespacesThatAreForgotten(t *testing.T) {
	var nodes []queue.Node
	for i := range 3000 {
		nodes = append(nodes, held(fmt.Sprint("team-", i), "x", 0))
	}
	pool := poolAt(day, nodes...)
	for i := range pool.Tickets {
		pool.Tickets[i].Terms.Queue = ""
	}
	recent, sum := countAll(pool).Recent(), 0.0
	for _, use := range recent {
		assert.Equal(t, queue.Default, use.Queue)
		sum += use.NodeSeconds
	}
	assert.Len(t, recent, 2001)
	assert.InEpsilon(t, 3000*day.Seconds()/math.Ln2/2, sum, 1e-6)
}

func TestAReportHasEachDayOnce(t *testing.T) {
	l := countAll(poolAt(2*day+time.Hour, held("a", "x", 0)))
	foreign := l.Days[2]
	foreign.Foreign = true
	assert.Equal(t, map[string]float64{"1 a x": 24, "2 a x": 2}, hours(l.Report([]usage.Day{l.Days[0], l.Days[1], foreign}, midnight.Add(day+time.Hour))))
}

// Only releases need a count: one before each, and one without the node.
func TestCountingAgreesWithAddingUpEachHour(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var l usage.Ledger
		var nodes []queue.Node
		want, decayed := map[string]float64{}, 0.0
		const end = 5 * day
		for now := time.Duration(0); now < end; now += time.Hour {
			switch random.IntN(6) {
			case 0, 1:
				nodes = append(nodes, held(fmt.Sprint("team-", random.IntN(3)), fmt.Sprint(random.IntN(2)), now))
			case 2:
				l, _ = l.Count(poolAt(now, nodes...))
				nodes = nodes[random.IntN(len(nodes)+1):]
				fallthrough
			case 3:
				l, _ = l.Count(poolAt(now, nodes...))
			}
			for _, n := range nodes {
				want[fmt.Sprint(int(now/day), " ", n.Record.Namespace, " ", n.Labels["type"])]++
				decayed += 3600 * math.Exp2(-float64(end-now-time.Hour/2)/float64(day))
			}
		}
		l = l.UpTo(poolAt(end, nodes...))
		require.Equal(t, want, hours(l.Days), "seed %d", seed)
		sum := 0.0
		for _, use := range l.Recent() {
			sum += use.NodeSeconds
		}
		require.InEpsilon(t, decayed, sum, 1e-3, "seed %d", seed)
	}
}
