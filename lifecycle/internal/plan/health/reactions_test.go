package health_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

// failsCheck gives nodes a fail of a check that quarantines, to which the pool has yet to react.
func failsCheck(w *world, names ...string) {
	if len(w.Checks) == 0 {
		requires(w).Reactions.Quarantine = true
	}
	for _, name := range names {
		n := w.Node(name)
		n.Record.NodeUID = n.UID
		n.Record.Checks = []allocator.CheckResult{{
			Manager: plantest.Manager, Check: "gpu", Runs: 1, Streak: 1, At: w.Now, Verdict: "Fail", Message: "Xid 79", Failure: "Xid 79",
		}}
	}
}

const quarantinesA = "quarantine a Quarantine (CheckFailed: check gpu failed: Xid 79) > Quarantined"

func TestReactingToAFail(t *testing.T) {
	table{
		"an idle node is quarantined in the write that reacts, after an uncached read": {
			Given:  func(w *world) { w.Idle("a"); failsCheck(w, "a") },
			Writes: lines{quarantinesA},
			Then:   func(t *testing.T, w *world) { assert.Equal(t, []plan.Need{plan.NeedFresh}, w.Needs) },
		},
		"a claimed one is left to its cluster to drain": {
			Given:  func(w *world) { w.Open("a"); failsCheck(w, "a") },
			Writes: lines{"record a Check/gpu (react)"},
			Then: func(t *testing.T, w *world) {
				w.Settle()
				assert.Equal(t, "a=Quarantined", w.States())
			},
		},
		"a check with no reactions only runs again": {
			Given: func(w *world) { requires(w); w.Idle("a"); failsCheck(w, "a") },
			Wake:  10 * time.Second,
		},
		"another manager's result is not this one's to react to": {
			Given: func(w *world) { w.Idle("a"); failsCheck(w, "a"); w.Record("a").Checks[0].Manager = "second" },
		},
		"the budget goes to the nodes in their order": {
			Given: func(w *world) {
				w.Idle("a", "b", "c", "d")
				failsCheck(w, "a", "b", "c")
				w.Budget = intstr.FromString("25%")
			},
			Writes: lines{quarantinesA}, Wake: 10 * time.Second,
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, health.Budget{Used: 1, Limit: 1, Withheld: map[string]int{"gpu": 2}}, w.PoolPlan.Budget)
			},
		},
		"what is spent is counted from the records": {
			Given: func(w *world) {
				w.Budget = intstr.FromInt32(1)
				w.Idle("a", "b")
				failsCheck(w, "b")
				w.PoolPass()
				failsCheck(w, "a")
			},
			Problems: lines{"b Quarantine CheckFailed"}, Wake: 10 * time.Second,
		},
	}.OfPool(t)
}

func TestEndingAReaction(t *testing.T) {
	aside := lines{"a Quarantine CheckFailed"}
	undone := lines{"record a Check/gpu (undo reaction)"}
	passOnce := func(w *world) { w.After(10 * time.Second); w.SettlePool(); w.FinishTasks(); w.PoolPass() }
	returns := func(t *testing.T, w *world) {
		w.SettlePool()
		assert.Zero(t, *w.Record("a"))
	}
	table{
		"the check runs again in quarantine": {
			Given:  func(w *world) { w.After(10 * time.Second) },
			Writes: lines{"start a Check/gpu"}, Problems: aside,
		},
		"a pass ends it": {Given: passOnce, Writes: undone, Then: returns},
		"or as many in a row as recoverAfter asks for": {
			Given:  func(w *world) { gpuCheck(w).RecoverAfter = 2; passOnce(w) },
			Writes: lines{"remove a Check/gpu [tidies]"}, Problems: aside, Wake: 10 * time.Second,
		},
		"deleting the check ends it": {Given: func(w *world) { w.Checks = nil }, Writes: undone, Then: returns},
		"breaking it does not": {
			Given: func(w *world) {
				gpuCheck(w).Refused, gpuCheck(w).Reactions = errors.New("no image"), check.Reactions{}
			},
			Problems: aside,
		},
		"an administrator can overrule it": {
			Given:  func(w *world) { plantest.Overrule(w, "a") },
			Writes: lines{"record a Check/gpu (overruled)"}, Then: returns,
		},
		"a Node that is made anew inherits no verdict": {
			Given:  func(w *world) { w.Node("a").UID = "anew" },
			Writes: lines{"record a Node (re-created)"}, Then: returns,
		},
	}.OfPool(t, func(w *world) { w.Idle("a"); failsCheck(w, "a"); w.SettlePool() })
}

func TestReactionsOutsideTheRecord(t *testing.T) {
	shown := func(w *world, message string) {
		w.PoolSeen.Conditions = []check.Condition{{Node: w.Node("a").NodeRef, Check: "gpu", Message: message}}
	}
	reports := func(w *world) {
		w.PoolSeen.Reporting, gpuCheck(w).Reactions = true, check.Reactions{SetCondition: true}
		w.PoolPass()
	}
	drains := func(w *world) { gpuCheck(w).Drains = true; w.PoolPass() }
	table{
		"a condition follows the record": {
			Given: reports, Writes: lines{"ensure a Check/gpu (condition)"},
		},
		"is written once": {
			Given: func(w *world) { reports(w); shown(w, "Xid 79") },
		},
		"is mended if it says something else": {
			Given: func(w *world) { reports(w); shown(w, "fine") }, Writes: lines{"ensure a Check/gpu (condition)"},
		},
		"goes if no record accounts for it": {
			Given:  func(w *world) { reports(w); shown(w, "Xid 79"); w.Record("a").Checks = nil },
			Writes: lines{"remove a Check/gpu (condition)"},
		},
		"a drain in the checker's own system follows the record too": {
			Given: drains, Writes: lines{"ensure a Check/gpu (drain in pod) [if unchanged]"},
		},
		"is asked for once": {
			Given: func(w *world) { drains(w); w.PoolPass() },
		},
		"is undone before the record forgets it": {
			Given:  func(w *world) { drains(w); w.PoolPass(); plantest.Overrule(w, "a") },
			Writes: lines{"remove a Check/gpu (drain in pod) [if unchanged]"},
		},
	}.OfPool(t, func(w *world) { w.Open("a"); failsCheck(w, "a") })
}
