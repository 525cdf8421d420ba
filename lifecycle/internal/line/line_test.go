package line_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/line"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestWhatIsWorthTellingAWaiter(t *testing.T) {
	at := func(position int, in time.Duration) line.Standing {
		return line.Standing{Position: position, Estimate: noon.Add(in)}
	}
	for name, c := range map[string]struct {
		old, now line.Standing
		want     bool
	}{
		"not the same again":               {at(1, time.Hour), at(1, time.Hour), false},
		"another reason":                   {line.Standing{}, line.Standing{Reason: queue.OverQuota}, true},
		"a first estimate":                 {line.Standing{Position: 99}, at(99, time.Hour), true},
		"one place near the front":         {at(4, time.Hour), at(3, time.Hour), true},
		"not one place far back":           {at(101, time.Hour), at(100, time.Hour), false},
		"a tenth of the places":            {at(110, time.Hour), at(100, time.Hour), true},
		"a minute at the front":            {at(1, time.Hour), at(1, 61*time.Minute), true},
		"not a second, even there":         {at(1, time.Hour), at(1, time.Hour+time.Second), false},
		"not a minute in an hour far back": {at(99, time.Hour), at(99, 61*time.Minute), false},
		"a tenth of the wait":              {at(99, time.Hour), at(99, 70*time.Minute), true},
	} {
		assert.Equal(t, c.want, c.now.Outdates(c.old, noon), name)
	}
}

func TestADecisionWakesThoseThatMustActAndThenThoseWithNews(t *testing.T) {
	var told line.Told
	for _, owner := range []types.UID{"granted", "moved", "unmoved", "gone"} {
		told.Set(owner, line.Standing{Position: 2})
	}
	told.Set("knows", line.Standing{Granted: true})
	told.Set("overtaken", line.Standing{Granted: true})
	told.Forget("gone")
	nodes := []string{"a"}
	d := &queue.Decision{Verdicts: map[types.UID]queue.Verdict{
		"granted": {Nodes: nodes}, "knows": {Nodes: nodes}, "gone": {Nodes: nodes}, "victim": {Notice: &queue.Notice{}},
		"overtaken": {Position: 1}, "unmoved": {Position: 2}, "moved": {Position: 3},
	}}
	woken, again := told.Review(d, noon)
	assert.Equal(t, []types.UID{"granted", "victim", "overtaken", "moved"}, woken)
	assert.Zero(t, again)
}

func TestASmallDriftBecomesNewsAsTheWaitShrinks(t *testing.T) {
	var told line.Told
	told.Set("far back", line.Standing{Position: 99, Estimate: noon.Add(59 * time.Minute)})
	d := &queue.Decision{Verdicts: map[types.UID]queue.Verdict{"far back": {Position: 99, Estimate: noon.Add(time.Hour)}}}
	woken, again := told.Review(d, noon)
	assert.Empty(t, woken)
	assert.Equal(t, noon.Add(50*time.Minute), again)

	woken, again = told.Review(d, again)
	assert.Equal(t, []types.UID{"far back"}, woken)
	assert.Zero(t, again)
}

func TestOneDecisionWakesAtMostTwentyForNews(t *testing.T) {
	var told line.Told
	d := &queue.Decision{Verdicts: map[types.UID]queue.Verdict{}}
	for position := 1; position <= 1000; position++ {
		owner := types.UID(fmt.Sprint(position))
		told.Set(owner, line.Standing{})
		d.Verdicts[owner] = queue.Verdict{Position: position}
	}
	woken, _ := told.Review(d, noon)
	require.Len(t, woken, 20)
	assert.Equal(t, types.UID("20"), woken[19])
}

func TestATurnThatIsNotTaken(t *testing.T) {
	tickets := func(version string) []queue.Ticket {
		return []queue.Ticket{{Owner: paddock.Owner{UID: "first"}, Version: version}, {Owner: paddock.Owner{UID: "second"}}}
	}
	twoNodes, waits := []string{"a", "b"}, queue.Verdict{Position: 1}
	for name, c := range map[string]struct {
		after   time.Duration
		version string
		nodes   []string
		second  queue.Verdict
		idle    int
	}{
		"is over after its time":                 {time.Minute, "1", twoNodes, waits, 1},
		"and not before":                         {time.Minute - 1, "1", twoNodes, waits, 0},
		"lasts while nobody else waits":          {time.Hour, "1", twoNodes, queue.Verdict{}, 0},
		"starts anew when the ticket is written": {time.Hour, "2", twoNodes, waits, 0},
		"or when some of the nodes were claimed": {time.Hour, "1", twoNodes[:1], waits, 0},
	} {
		var turns line.Turns
		d := &queue.Decision{Verdicts: map[types.UID]queue.Verdict{"first": {Nodes: twoNodes}, "second": c.second}}
		assert.Empty(t, turns.Idle(d, tickets("1"), false, noon, time.Minute), name)
		d.Verdicts["first"] = queue.Verdict{Nodes: c.nodes}
		assert.Len(t, turns.Idle(d, tickets(c.version), false, noon.Add(c.after), time.Minute), c.idle, name)
	}
}

func TestATurnAlsoEndsForOneThatWaitsForSpareNodes(t *testing.T) {
	var turns line.Turns
	tickets := []queue.Ticket{{Owner: paddock.Owner{UID: "first"}}}
	d := &queue.Decision{Verdicts: map[types.UID]queue.Verdict{"first": {Nodes: []string{"a"}}}}
	assert.Empty(t, turns.Idle(d, tickets, true, noon, time.Minute))
	assert.Equal(t, tickets, turns.Idle(d, tickets, true, noon.Add(time.Minute), time.Minute))
}

func TestMemoryKeepsTicketsByConditionalWrites(t *testing.T) {
	var memory line.Memory
	ctx := t.Context()
	list := func(owner types.UID) []queue.Ticket {
		tickets, err := memory.Tickets(ctx, owner)
		require.NoError(t, err)
		return tickets
	}
	ticket := queue.Ticket{Owner: paddock.Owner{UID: "own"}, Request: queue.Request{Count: 1}}
	require.NoError(t, memory.Put(ctx, ticket))
	assert.ErrorIs(t, memory.Put(ctx, ticket), paddock.ErrConflict)
	assert.Empty(t, list("another"))
	require.Len(t, list(""), 1)

	ticket = list("own")[0]
	ticket.Request.Count = 0
	require.NoError(t, memory.Put(ctx, ticket))
	assert.Empty(t, list(""), "only those that wait are listed")
	assert.Len(t, list("own"), 1)

	require.NoError(t, memory.Remove(ctx, ticket))
	assert.Empty(t, list("own"))
}
