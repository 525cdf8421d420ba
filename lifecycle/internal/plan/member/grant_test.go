package member_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

// claiming is how long a grant may take before the cluster's clocks run.
const claiming = 2 * time.Minute

// offered stores the cluster's request, and the scheduler's answer.
func offered(w *world) {
	plantest.InQueue(w, queue.Limits{})
	w.ClusterPass()
	w.Schedule()
}

func TestAGrant(t *testing.T) {
	accepted := func(w *world) { offered(w); w.ClusterPass() }
	table{
		"is claimed whole, and no other node is": {
			Given:  accepted,
			Writes: lines{"claim a Claim (open) > Open", "claim b Claim (open) > Open"},
		},
		"is not accepted before there is a workspace": {
			Given:  func(w *world) { w.Seen.Workspace.Current = false; offered(w) },
			Writes: lines{"ensure Workspace (team)"},
		},
		"is declined if the spec has changed since": {
			Given:  func(w *world) { offered(w); w.Wants(3) },
			Writes: lines{"ensure Queue (ask for 3) [agreed]"},
			Then:   func(t *testing.T, w *world) { assert.Equal(t, plantest.Train.Created, w.Seen.Ticket.Arrived) },
		},
		"or the terms have": {
			Given:  func(w *world) { offered(w); w.Terms.Queue = "elsewhere" },
			Writes: lines{"ensure Queue (ask for 2) [agreed]"},
		},
		"is ended by an edit before it is complete": {
			Given:  func(w *world) { accepted(w); w.Generation++ },
			Writes: lines{"ensure Queue (ask for 2) [agreed]"},
		},
		"is not claimed in part if a node has gone bad": {
			Problems: lines{"b Claim NodeCordoned"},
			Given:    func(w *world) { accepted(w); w.Node("b").Cordoned = true },
			Wake:     claiming,
		},
		"is claimed once the scheduler has put another in its place": {
			Given:  func(w *world) { accepted(w); w.Node("b").Cordoned = true; w.Schedule() },
			Writes: lines{"claim a Claim (open) > Open", "claim c Claim (open) > Open"},
		},
		"starts the duration even if it never completes": {
			Problems: lines{"b Claim NodeCordoned"},
			Given:    func(w *world) { accepted(w); w.Node("b").Cordoned = true; w.After(claiming) },
			Writes:   lines{"ensure Queue (accept 2) [agreed]"},
			Then:     func(t *testing.T, w *world) { assert.Equal(t, plantest.Noon, w.Seen.Ticket.Started) },
		},
		"goes into the guard first, so that each node opens in the write that claims it": {
			Given: func(w *world) {
				w.Seen.Guarding = true
				accepted(w)
				assert.Equal(w.T, lines{"ensure Guard"}, plantest.SpellWrites(w.ClusterPass().Writes))
			},
			Writes: lines{"claim a Claim (open) > Open", "claim b Claim (open) > Open"},
		},
		"that has lapsed keeps the cluster out of line while it is not ready": {
			Given:  func(w *world) { w.Seen.Workspace.Current = false; offered(w); w.After(time.Minute); w.Schedule() },
			Writes: lines{"ensure Workspace (team)"}, Problems: lines{"Queue PassedOver"},
		},
		"and no longer": {
			Given:  func(w *world) { offered(w); w.After(time.Minute); w.Schedule() },
			Writes: lines{"ensure Queue (ask for 2) [agreed]"},
		},
	}.OfCluster(t, func(w *world) { w.Wants(2); w.Idle("a", "b", "c") })
}

func TestHalfAGrant(t *testing.T) {
	// Another cluster has won the second node, and the scheduler has found no other.
	half := func(w *world) {
		w.Wants(2)
		w.Idle("a", "b")
		offered(w)
		w.ClusterPass()
		w.ClusterPass()
		w.Record("b").Owner = plantest.Other
		w.Schedule()
		w.ShowsTicket = false
	}
	short := lines{"Claim NotEnoughNodes"}
	table{
		"goes back, once an uncached read has confirmed it": {
			Writes: lines{"close a Drain > Draining"}, Problems: short,
			Then: func(t *testing.T, w *world) {
				assert.Contains(t, w.Needs, plan.NeedFresh)
				assert.False(t, w.Plan.Nodes[0].Assigned)
				assert.Zero(t, w.Seen.Ticket.Started)
				assert.Equal(t, plantest.Train.Created, w.Seen.Ticket.Arrived)
			},
		},
		"keeps a node that has a job": {
			Given:    func(w *world) { w.Runs("a", "team/job") },
			Problems: short,
			Then:     func(t *testing.T, w *world) { assert.Equal(t, 1, w.Seen.Ticket.Request.Count) },
		},
		"but only for as long": {
			Given:  func(w *world) { w.Runs("a", "team/job"); w.Settle(); w.Node("a").Pods = nil },
			Writes: lines{"close a Drain > Draining"}, Problems: short,
		},
	}.OfCluster(t, half)
}

func TestWhatIsAReplacement(t *testing.T) {
	for name, c := range map[string]struct {
		given func(w *world)
		count int
		is    bool
	}{
		"a node that is gone":          {func(w *world) { w.All = w.All[:1] }, 1, true},
		"only that, beside growth":     {func(w *world) { w.All = w.All[:1]; w.Wants(4) }, 1, true},
		"not growth":                   {func(w *world) { w.Wants(3) }, 1, false},
		"not nodes of another kind":    {func(w *world) { w.Selects("gpu", "h100") }, 2, false},
		"not while the old ones drain": {func(w *world) { w.Runs("a", "team/job"); w.Runs("b", "team/more"); w.Selects("gpu", "h100") }, 2, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := plantest.NewWorld(t)
			w.Wants(2)
			w.Idle("a", "b")
			w.Complete()
			w.ShowsTicket = true
			c.given(w)
			w.ClusterPass()
			assert.Equal(t, c.count, w.Seen.Ticket.Request.Count)
			assert.Equal(t, c.is, w.Seen.Ticket.Request.Replacement)
		})
	}
}

func TestTwoClustersOfOneName(t *testing.T) {
	namesake := func(created time.Time) paddock.Owner {
		return paddock.Owner{Manager: "second", Name: plantest.Train.Name, UID: "namesake-uid", Created: created}
	}
	table{
		"the newcomer claims nothing": {
			Given:    func(w *world) { w.Idle("a"); w.HeldBy(namesake(plantest.Other.Created), allocator.Open, "b") },
			Problems: lines{"b Claim NameInUse"}, Says: `manager "second"`,
		},
		"if both have claimed, the younger gives up its nodes": {
			Given:  func(w *world) { w.Open("a"); w.HeldBy(namesake(plantest.Other.Created), allocator.Open, "b") },
			Writes: lines{"close a Drain > Draining"}, Problems: lines{"b Claim NameInUse"},
		},
		"and the older keeps its own": {
			Given:    func(w *world) { w.Open("a"); w.HeldBy(namesake(plantest.Noon), allocator.Open, "b") },
			Problems: lines{"b Claim NameInUse"},
		},
	}.OfCluster(t)
}
