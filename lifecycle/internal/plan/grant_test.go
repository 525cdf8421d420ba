package plan_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan"
)

// claiming is how long a grant may take before the cluster's clocks run.
const claiming = 2 * time.Minute

// offered stores the cluster's request, and the scheduler's answer.
func (w *world) offered() {
	w.inQueue(queue.Limits{})
	w.clusterPass()
	w.schedule()
}

func TestAGrant(t *testing.T) {
	accepted := func(w *world) { w.offered(); w.clusterPass() }
	table{
		"is claimed whole, and no other node is": {
			given:  accepted,
			writes: lines{"claim a Claim (open) > Open", "claim b Claim (open) > Open"},
		},
		"is not accepted before there is a workspace": {
			given:  func(w *world) { w.seen.Workspace.Current = false; w.offered() },
			writes: lines{"ensure Workspace (team)"},
		},
		"is declined if the spec has changed since": {
			given:  func(w *world) { w.offered(); w.wants(3) },
			writes: lines{"ensure Queue (ask for 3) [agreed]"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, train.Created, w.seen.Ticket.Arrived) },
		},
		"or the terms have": {
			given:  func(w *world) { w.offered(); w.Terms.Queue = "elsewhere" },
			writes: lines{"ensure Queue (ask for 2) [agreed]"},
		},
		"is ended by an edit before it is complete": {
			given:  func(w *world) { accepted(w); w.Generation++ },
			writes: lines{"ensure Queue (ask for 2) [agreed]"},
		},
		"is not claimed in part if a node has gone bad": {
			given: func(w *world) { accepted(w); w.node("b").Cordoned = true },
			wake:  claiming,
		},
		"is claimed once the scheduler has put another in its place": {
			given:  func(w *world) { accepted(w); w.node("b").Cordoned = true; w.schedule() },
			writes: lines{"claim a Claim (open) > Open", "claim c Claim (open) > Open"},
		},
		"starts the duration even if it never completes": {
			given:  func(w *world) { accepted(w); w.node("b").Cordoned = true; w.after(claiming) },
			writes: lines{"ensure Queue (accept 2) [agreed]"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, noon, w.seen.Ticket.Started) },
		},
		"goes into the guard first, so that each node opens in the write that claims it": {
			given: func(w *world) {
				w.seen.Guarding = true
				accepted(w)
				assert.Equal(w.t, lines{"ensure Guard"}, spellWrites(w.clusterPass().writes))
			},
			writes: lines{"claim a Claim (open) > Open", "claim b Claim (open) > Open"},
		},
		"that has lapsed keeps the cluster out of line while it is not ready": {
			given:  func(w *world) { w.seen.Workspace.Current = false; w.offered(); w.after(time.Minute); w.schedule() },
			writes: lines{"ensure Workspace (team)"}, problems: lines{"Queue PassedOver"},
		},
		"and no longer": {
			given:  func(w *world) { w.offered(); w.after(time.Minute); w.schedule() },
			writes: lines{"ensure Queue (ask for 2) [agreed]"},
		},
	}.ofCluster(t, func(w *world) { w.wants(2); w.idle("a", "b", "c") })
}

func TestHalfAGrant(t *testing.T) {
	// Another cluster has won the second node, and the scheduler has found no other.
	half := func(w *world) {
		w.wants(2)
		w.idle("a", "b")
		w.offered()
		w.clusterPass()
		w.clusterPass()
		w.record("b").Owner = other
		w.schedule()
		w.showsTicket = false
	}
	short := lines{"Claim NotEnoughNodes"}
	table{
		"goes back, once an uncached read has confirmed it": {
			writes: lines{"close a Drain > Draining"}, problems: short,
			then: func(t *testing.T, w *world) {
				assert.Contains(t, w.needs, plan.NeedFresh)
				assert.False(t, w.plan.Nodes[0].Assigned)
				assert.Zero(t, w.seen.Ticket.Started)
				assert.Equal(t, train.Created, w.seen.Ticket.Arrived)
			},
		},
		"keeps a node that has a job": {
			given:    func(w *world) { w.runs("a", "team/job") },
			problems: short,
			then:     func(t *testing.T, w *world) { assert.Equal(t, 1, w.seen.Ticket.Request.Count) },
		},
		"but only for as long": {
			given:  func(w *world) { w.runs("a", "team/job"); w.settle(); w.node("a").Pods = nil },
			writes: lines{"close a Drain > Draining"}, problems: short,
		},
	}.ofCluster(t, half)
}

func TestWhatIsAReplacement(t *testing.T) {
	for name, c := range map[string]struct {
		given func(w *world)
		count int
		is    bool
	}{
		"a node that is gone":          {func(w *world) { w.nodes = w.nodes[:1] }, 1, true},
		"only that, beside growth":     {func(w *world) { w.nodes = w.nodes[:1]; w.wants(4) }, 1, true},
		"not growth":                   {func(w *world) { w.wants(3) }, 1, false},
		"not nodes of another kind":    {func(w *world) { w.selects("gpu", "h100") }, 2, false},
		"not while the old ones drain": {func(w *world) { w.runs("a", "team/job"); w.runs("b", "team/more"); w.selects("gpu", "h100") }, 2, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.wants(2)
			w.idle("a", "b")
			w.complete()
			w.showsTicket = true
			c.given(w)
			w.clusterPass()
			assert.Equal(t, c.count, w.seen.Ticket.Request.Count)
			assert.Equal(t, c.is, w.seen.Ticket.Request.Replacement)
		})
	}
}

func TestTwoClustersOfOneName(t *testing.T) {
	namesake := func(created time.Time) paddock.Owner {
		return paddock.Owner{Manager: "second", Name: train.Name, UID: "namesake-uid", Created: created}
	}
	table{
		"the newcomer claims nothing": {
			given:    func(w *world) { w.idle("a"); w.heldBy(namesake(other.Created), allocator.Open, "b") },
			problems: lines{"b Claim NameInUse"}, says: `manager "second"`,
		},
		"if both have claimed, the younger gives up its nodes": {
			given:  func(w *world) { w.open("a"); w.heldBy(namesake(other.Created), allocator.Open, "b") },
			writes: lines{"close a Drain > Draining"}, problems: lines{"b Claim NameInUse"},
		},
		"and the older keeps its own": {
			given:    func(w *world) { w.open("a"); w.heldBy(namesake(noon), allocator.Open, "b") },
			problems: lines{"b Claim NameInUse"},
		},
	}.ofCluster(t)
}
