package member_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

func TestAClusterThatWaitsSaysWhy(t *testing.T) {
	short := lines{"Claim NotEnoughNodes"}
	table{
		"it counts the nodes by what has become of them": {
			Given: func(w *world) {
				w.Wants(2)
				w.Idle("a", "b", "c", "d")
				w.Node("b").Cordoned, w.Node("c").Ready, w.Node("d").Fence.Damaged = true, false, true
				w.HeldBy(plantest.Other, allocator.Open, "e", "f")
				w.Quarantined("g")
			},
			Problems: short,
			Says:     "7 match: 1 free, 2 held, 1 quarantined, 1 cordoned, 1 not ready, 1 otherwise unavailable",
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, base.Shortfall{Needed: 2, Matching: 7, Free: 1, Held: 2, Quarantined: 1, Cordoned: 1, NotReady: 1, Other: 1}, w.Plan.Wait.Shortfall)
			},
		},
		"no node matches": {
			Given:    func(w *world) { w.Idle("a"); w.Selects("gpu", "h100") },
			Problems: short, Says: "no other node matches",
			Then: func(t *testing.T, w *world) { assert.Equal(t, queue.Unsatisfiable, w.Plan.Wait.Reason) },
		},
		"no domain is large enough": {
			Given: func(w *world) {
				w.Wants(3)
				w.Idle("a", "b", "c")
				w.Label("rack", "1", "a")
				w.Label("rack", "2", "b", "c")
				w.Nodes.TopologyKey = "rack"
			},
			Problems: short, Says: "the largest domain, rack=2, has 2 free",
		},
		"its own domain is full": {
			Given: func(w *world) {
				w.Wants(2)
				w.Open("a")
				w.Idle("b")
				w.Label("rack", "1", "a")
				w.Label("rack", "2", "b")
				w.Nodes.TopologyKey = "rack"
			},
			Problems: short, Says: "its domain, rack=1, has 0 free",
		},
		"it is not its turn": {
			Given: func(w *world) {
				w.Idle("a")
				w.OtherTickets = []queue.Ticket{{Owner: plantest.Other, Arrived: plantest.Other.Created, Request: queue.Request{Count: 1}}}
			},
			Problems: short, Says: "it is not its turn; 1 match: 1 reserved",
			Then: func(t *testing.T, w *world) { assert.Equal(t, 1, w.Plan.Wait.Position) },
		},
		"each named node has its own cause": {
			Given: func(w *world) {
				w.WantsNamed("a", "b", "c", "d", "e", "f", "g")
				w.Idle("a", "b", "c")
				w.Node("b").InPool, w.Node("c").Unreadable = false, "version 9"
				w.HeldBy(plantest.Other, allocator.Open, "d")
				w.Quarantined("e")
				w.Holds(allocator.Wiping, "f")
				w.Node("f").Starting = true
			},
			Problems: lines{
				"b Claim NotInPool", "c Claim UnreadableRecord", "d Claim NodeTaken",
				"e Claim NodeQuarantined", "f Claim NodeLeaving", "g Claim NodeNotFound",
			},
		},
		"a node holds caches that this program could not delete": {
			Given: func(w *world) {
				w.WantsNamed("a")
				w.Idle("a")
				w.Record("a").Kept = []allocator.Kept{plantest.KeptFor("stranger", time.Hour)}
			},
			Problems: lines{"a Claim NoBackend"},
		},
	}.OfCluster(t)
}
