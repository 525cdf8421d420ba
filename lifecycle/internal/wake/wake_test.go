package wake_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle/internal/wake"
)

// owner returns a cluster that was created in this second.
func owner(name string, second int64) paddock.Owner {
	return paddock.Owner{Name: name, UID: types.UID(name), Created: time.Unix(second, 0)}
}

// newRouter has a holder of node a, a cluster that any change in the pool may help, and three in line, the youngest first, of which it wakes two.
func newRouter() *wake.Router {
	r := wake.New("pool", func(int) int { return 2 })
	pass := func(cluster paddock.Owner, waiting wake.Waiting, position int) {
		r.Begin(cluster, false)
		r.End(cluster.UID, waiting, position)
	}
	pass(owner("holder", 0), wake.ForNothing, 0)
	pass(owner("eager", 0), wake.ForPool, 0)
	pass(owner("line-1", 3), wake.InLine, 1)
	pass(owner("line-2", 2), wake.InLine, 2)
	pass(owner("line-3", 1), wake.InLine, 3)
	r.Watch("holder", []wake.Held{{Name: "a", Ignores: "team"}})
	return r
}

func TestWhomAnEventWakes(t *testing.T) {
	const waiters = "eager line-1 line-2 pool"
	for name, c := range map[string]struct {
		given func(*wake.Router)
		event paddock.Event
		want  string
	}{
		"its owner":                               {event: paddock.Event{Owner: "line-3"}, want: "line-3"},
		"its node's holder, once":                 {event: paddock.Event{Owner: "holder", Node: "a"}, want: "holder"},
		"that holder for a foreign pod":           {event: paddock.Event{Node: "a", Namespace: "web"}, want: "holder"},
		"nobody for a pod that it ignores":        {event: paddock.Event{Node: "a", Namespace: "team"}},
		"but that holder once it is told to stop": {event: paddock.Event{Node: "a", Namespace: "team", Stopping: true}, want: "holder"},
		"nobody for a pod on an idle node":        {event: paddock.Event{Node: "b", Namespace: "web"}},
		"the pool for its own task":               {event: paddock.Event{Owner: "pool", Node: "b"}, want: "pool"},
		"the first in line if the pool changes":   {event: paddock.Event{Pool: true}, want: waiters},
		"or the fence of an idle node":            {event: paddock.Event{Node: "b"}, want: waiters},
		"everybody if it says so":                 {event: paddock.Event{All: true}, want: "eager holder line-1 line-2 line-3 pool"},
		"one that has a place, before one that has none": {
			given: func(r *wake.Router) { r.End("line-1", wake.InLine, 0) },
			event: paddock.Event{Pool: true}, want: "eager line-2 line-3 pool",
		},
		"the pool in place of an orphan": {
			given: func(r *wake.Router) { r.Begin(owner("holder", 0), true) },
			event: paddock.Event{Node: "a"}, want: "pool",
		},
		"a node's new holder, even after the old one has let go": {
			given: func(r *wake.Router) { r.Watch("eager", []wake.Held{{Name: "a"}}); r.Watch("holder", nil) },
			event: paddock.Event{Node: "a"}, want: "eager",
		},
		"a holder that watches again what a stale pass of another took from it": {
			given: func(r *wake.Router) {
				r.Watch("eager", []wake.Held{{Name: "a"}})
				r.Watch("holder", []wake.Held{{Name: "a", Ignores: "team"}})
			},
			event: paddock.Event{Node: "a"}, want: "holder",
		},
		"not a cluster that is forgotten": {
			given: func(r *wake.Router) { r.Forget("holder") },
			event: paddock.Event{Node: "a"}, want: waiters,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRouter()
			if c.given != nil {
				c.given(r)
			}
			var woken []string
			r.Subscribe(func(o paddock.Owner) { woken = append(woken, o.Name) }, func() { woken = append(woken, "pool") })
			r.Dispatch(c.event)
			assert.Equal(t, c.want, strings.Join(woken, " "))
		})
	}
}

func TestAChangeOfThePoolDuringAPassWakesItAgainIfItIsLeftWaiting(t *testing.T) {
	for waiting, want := range map[wake.Waiting][]string{wake.ForNothing: nil, wake.ForPool: {"new"}, wake.InLine: {"new"}} {
		r := newRouter()
		r.Begin(owner("new", 9), false)
		r.Dispatch(paddock.Event{Pool: true})
		var woken []string
		r.Subscribe(func(o paddock.Owner) { woken = append(woken, o.Name) }, nil)
		r.End("new", waiting, 9)
		assert.Equal(t, want, woken)

		r.Begin(owner("new", 9), false)
		r.End("new", waiting, 9)
		assert.Equal(t, want, woken, "the next pass has missed nothing")
	}
}

func TestAWaiterIsWokenWhenAnotherLetsItMoveUpToTheFront(t *testing.T) {
	r := newRouter()
	var woken []string
	r.Subscribe(func(o paddock.Owner) { woken = append(woken, o.Name) }, nil)
	r.End("line-1", wake.InLine, 4)
	r.End("line-1", wake.InLine, 5)
	assert.Equal(t, []string{"line-3"}, woken)
}

func TestARouterKnowsWhoIsAtTheFront(t *testing.T) {
	r := newRouter()
	assert.True(t, r.AtFront(owner("line-2", 2), 2))
	assert.False(t, r.AtFront(owner("line-3", 1), 3))
	assert.True(t, r.AtFront(owner("line-3", 1), 1), "it has moved up")
	assert.False(t, r.AtFront(owner("line-1", 3), 4), "it has moved back")
}
