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
	at := func(position int, in time.Duration) queue.Standing {
		return queue.Standing{Position: position, Estimate: noon.Add(in)}
	}
	for name, c := range map[string]struct {
		old, now queue.Standing
		want     bool
	}{
		"not the same again":               {at(1, time.Hour), at(1, time.Hour), false},
		"another reason":                   {queue.Standing{}, queue.Standing{Reason: queue.OverQuota}, true},
		"a first estimate":                 {queue.Standing{Position: 99}, at(99, time.Hour), true},
		"one place near the front":         {at(4, time.Hour), at(3, time.Hour), true},
		"not one place far back":           {at(101, time.Hour), at(100, time.Hour), false},
		"a tenth of the places":            {at(110, time.Hour), at(100, time.Hour), true},
		"a minute at the front":            {at(1, time.Hour), at(1, 61*time.Minute), true},
		"not a second, even there":         {at(1, time.Hour), at(1, time.Hour+time.Second), false},
		"not a minute in an hour far back": {at(99, time.Hour), at(99, 61*time.Minute), false},
		"a tenth of the wait":              {at(99, time.Hour), at(99, 70*time.Minute), true},
	} {
		assert.Equal(t, c.want, line.Outdates(c.now, c.old, noon), name)
	}
}

func TestADecisionWakesThoseWithNewsFromTheFront(t *testing.T) {
	var told line.Told
	for _, owner := range []types.UID{"advanced", "moved", "unmoved", "gone"} {
		told.Set(owner, queue.Standing{Position: 2}, noon)
	}
	told.Set("denied", queue.Standing{}, noon)
	told.Forget("gone")
	woken, again := told.Review(map[types.UID]queue.Standing{
		"gone": {Position: 9}, "advanced": {Position: 1}, "unmoved": {Position: 2}, "moved": {Position: 3}, "denied": {Denial: "no"},
	}, noon)
	assert.Equal(t, []types.UID{"denied", "advanced", "moved"}, woken)
	assert.Zero(t, again)
}

func TestASmallDriftBecomesNewsAsTheWaitShrinks(t *testing.T) {
	var told line.Told
	told.Set("far back", queue.Standing{Position: 99, Estimate: noon.Add(59 * time.Minute)}, noon)
	d := map[types.UID]queue.Standing{"far back": {Position: 99, Estimate: noon.Add(time.Hour)}}
	woken, again := told.Review(d, noon)
	assert.Empty(t, woken)
	assert.Equal(t, noon.Add(50*time.Minute), again)

	woken, again = told.Review(d, again)
	assert.Equal(t, []types.UID{"far back"}, woken)
	assert.Zero(t, again)
}

func TestALineThatKeepsMovingIsToldAtAPaceAndInTurn(t *testing.T) {
	var told line.Told
	d := map[types.UID]queue.Standing{}
	for position := 1; position <= 1000; position++ {
		owner := types.UID(fmt.Sprint(position))
		told.Set(owner, queue.Standing{}, noon)
		d[owner] = queue.Standing{Position: position}
	}
	woken, again := told.Review(d, noon)
	require.Len(t, woken, 20)
	assert.Equal(t, types.UID("20"), woken[19])
	assert.Equal(t, noon.Add(500*time.Millisecond), again)

	// Those have news again, and come after all the others.
	for _, owner := range woken {
		told.Set(owner, queue.Standing{}, noon.Add(time.Millisecond))
	}
	woken, _ = told.Review(d, noon.Add(time.Millisecond))
	assert.Empty(t, woken)
	woken, _ = told.Review(d, noon.Add(time.Second))
	assert.Equal(t, []types.UID{"21", "22"}, woken)
}

func TestAShortLineIsToldAtOnceHoweverOftenItMoves(t *testing.T) {
	var told line.Told
	for move := range 100 {
		told.Set("waiter", queue.Standing{Position: 5}, noon)
		moved := map[types.UID]queue.Standing{"waiter": {Position: 4}}
		woken, _ := told.Review(moved, noon)
		require.Len(t, woken, 1, "move %d", move)
		woken, _ = told.Review(moved, noon)
		require.Empty(t, woken, "it has yet to look")
	}
}

func TestMemoryKeepsTicketsByConditionalWrites(t *testing.T) {
	var memory line.Memory
	ctx := t.Context()
	list := func(owner types.UID) []queue.Ticket {
		tickets, err := memory.Tickets(ctx, queue.Query{Owner: owner})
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
	assert.Zero(t, list("")[0].Request.Count)
	assert.Len(t, list("own"), 1)

	require.NoError(t, memory.Remove(ctx, ticket))
	assert.Empty(t, list("own"))
}
