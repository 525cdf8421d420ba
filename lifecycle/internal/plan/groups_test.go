package plan_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
)

// verdicts spells each node's last verdict, as in "a=Pass b=Fail".
func (w *world) verdicts() string {
	var verdicts []string
	for _, n := range w.nodes {
		for _, result := range n.Record.Checks {
			verdicts = append(verdicts, n.Name+"="+result.Verdict)
		}
	}
	return strings.Join(verdicts, " ")
}

// groupsSoFar spells the members of each run that has been started, as in "a b".
func (w *world) groupsSoFar() (groups lines) {
	for _, run := range w.runsSoFar() {
		groups = append(groups, strings.TrimPrefix(run, "Check/gpu on "))
	}
	return groups
}

func checksInPairs(w *world) {
	w.requires(check.BeforeOpen).Group = &check.Group{Size: 2, TopologyKey: "rack"}
}

func (w *world) prepares(names ...string) {
	w.wants(len(names))
	w.holds(allocator.Preparing, names...)
}

func TestWhoRunsWithWhomInACluster(t *testing.T) {
	for name, c := range map[string]struct {
		held, idle, rack2, faulty []string
		runs                      lines
		verdicts, states          string
	}{
		"healthy nodes run once, in disjoint groups": {
			held: lines{"a", "b", "c", "d"},
			runs: lines{"a b", "c d"}, verdicts: "a=Pass b=Pass c=Pass d=Pass", states: "a=Open b=Open c=Open d=Open",
		},
		"one that is left over runs with one that has passed": {
			held: lines{"a", "b", "c"},
			runs: lines{"a b", "c a"}, verdicts: "a=Pass b=Pass c=Pass", states: "a=Open b=Open c=Open",
		},
		"groups stay within their domains, and then cross them": {
			held: lines{"a", "b", "c", "d"}, rack2: lines{"b", "d"},
			runs: lines{"a c", "b d", "a b", "c d"}, verdicts: "a=Pass b=Pass c=Pass d=Pass", states: "a=Open b=Open c=Open d=Open",
		},
		"a bad node fails with two good partners, and its first partner is cleared": {
			held: lines{"a", "b", "c", "d"}, faulty: lines{"a"},
			runs: lines{"a b", "c d", "a c", "b d", "a b"}, verdicts: "a=Fail b=Pass c=Pass d=Pass", states: "a=Preparing b=Open c=Open d=Open",
		},
		"with no good partner there is no verdict": {
			held: lines{"a", "b"}, faulty: lines{"a"},
			runs: lines{"a b"}, verdicts: "a=Inconclusive b=Inconclusive", states: "a=Preparing b=Preparing",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			checksInPairs(w)
			w.prepares(c.held...)
			w.idle(c.idle...)
			w.label("rack", "2", c.rack2...)
			w.faulty = c.faulty
			w.complete()
			assert.Equal(t, c.runs, w.groupsSoFar())
			assert.Equal(t, c.verdicts, w.verdicts())
			assert.Equal(t, c.states, w.states())
		})
	}
}

func TestInGroupsOfThreeANodeFailsOnlyIfNoPartnerWasInEveryRun(t *testing.T) {
	w := newWorld(t)
	w.requires(check.BeforeOpen).Group = &check.Group{Size: 3}
	w.prepares("a", "b", "c", "d")
	w.faulty = lines{"d"}
	w.complete()
	assert.Equal(t, lines{"a b c", "d a b", "d a c", "d b c"}, w.groupsSoFar())
	assert.Equal(t, "a=Pass b=Pass c=Pass d=Fail", w.verdicts())
}

func TestOneRunOfAGroup(t *testing.T) {
	both := func(outcome string) lines {
		return lines{"record a Check/gpu (" + outcome + ")", "record b Check/gpu (" + outcome + ")"}
	}
	table{
		"is one task, which the first node starts": {writes: lines{"start a Check/gpu (with b)"}},
		"is watched until its timeout":             {given: (*world).settle, wake: checkTimeout},
		"is started again if some rank is missing": {
			given:  func(w *world) { w.settle(); w.task("a", "Check/gpu").Incomplete = true },
			writes: lines{"start a Check/gpu (with b)"}, wake: checkTimeout,
		},
		"is noted by each member": {
			given:  func(w *world) { w.settle(); w.finishTasks() },
			writes: both("its group passed"), wake: checkTimeout,
		},
		"holds its nodes until it is gone": {
			given:  func(w *world) { w.settle(); w.finishTasks(); w.clusterPass() },
			writes: lines{"remove a Check/gpu"},
		},
		"has failed if it hangs after every rank has started": {
			given:  func(w *world) { w.settle(); w.after(checkTimeout) },
			writes: both("its group failed"),
		},
		"has no result if some rank never started": {
			given:  func(w *world) { w.settle(); w.task("a", "Check/gpu").Reason = "ErrImagePull"; w.after(checkTimeout) },
			writes: both("its group gave no result"), problems: lines{"a Check/gpu ErrImagePull", "b Check/gpu ErrImagePull"},
		},
		"counts for nothing once a member has rebooted": {
			given: func(w *world) { w.settle(); w.finishTasks(); w.node("b").BootID = "boot-2"; w.complete() },
			then:  func(t *testing.T, w *world) { assert.Equal(t, lines{"a b", "a b"}, w.groupsSoFar()) },
		},
	}.ofCluster(t, checksInPairs, func(w *world) { w.prepares("a", "b") })
}

func TestANodeThatJoinsLater(t *testing.T) {
	joins := func(w *world) {
		w.prepares("a", "b")
		w.complete()
		w.holds(allocator.Preparing, "c")
		w.wants(3)
		w.started = nil
	}
	table{
		"opens untested if there is none, and disturbs no open node": {
			writes: lines{"open c Open > Open"}, problems: lines{"c Check/gpu Untested"},
		},
		"borrows no idle node": {
			given: func(w *world) {
				w.idle("d")
			},
			writes: lines{"open c Open > Open"}, problems: lines{"c Check/gpu Untested"},
		},
	}.ofCluster(t, checksInPairs, joins)
}

func TestAGroupCheckThatCannotRun(t *testing.T) {
	table{
		"on nodes that were open before it applied": {
			given:    func(w *world) { w.wants(2); w.open("a", "b") },
			problems: lines{"a Check/gpu Untested", "b Check/gpu Untested"},
		},
		"on a cluster that is smaller than a group": {
			given:  func(w *world) { w.prepares("a") },
			writes: lines{"open a Open > Open"}, problems: lines{"a Check/gpu Untested", "Check/gpu GroupTooLarge"},
		},
		"until a slower node has caught up": {
			given:  func(w *world) { w.prepares("a", "b"); w.node("b").Fence.Damaged = true },
			writes: lines{"fence b Fence"}, wake: 30 * time.Second,
		},
	}.ofCluster(t, checksInPairs)
}

func TestGroupsInThePool(t *testing.T) {
	scheduled := func(t *testing.T, idle ...string) *world {
		w := newWorld(t)
		checksInPairs(w)
		w.gpuCheck().Every, w.gpuCheck().Reactions.Quarantine = lasting(time.Hour), true
		w.idle(idle...)
		w.after(time.Hour)
		return w
	}
	t.Run("only the bad node is quarantined, and it returns after a pass with an idle partner", func(t *testing.T) {
		w := scheduled(t, "a", "b", "c", "d")
		w.faulty = []string{"b"}
		w.completePool()
		require.Equal(t, "a=Idle b=Quarantined c=Idle d=Idle", w.states())

		w.faulty = nil
		w.after(time.Hour)
		w.completePool()
		assert.Equal(t, "a=Idle b=Idle c=Idle d=Idle", w.states())
	})
	t.Run("a fault of all nodes quarantines none", func(t *testing.T) {
		w := scheduled(t, "a", "b", "c", "d")
		w.faulty = []string{"a", "b", "c", "d"}
		w.completePool()
		assert.Equal(t, "a=Inconclusive b=Inconclusive c=Inconclusive d=Inconclusive", w.verdicts())
		assert.Equal(t, "a=Idle b=Idle c=Idle d=Idle", w.states())
	})
	t.Run("no node takes part that is claimed or has a pod", func(t *testing.T) {
		w := scheduled(t, "a", "b")
		w.runs("b", "web/shop")
		w.open("c")
		w.completePool()
		assert.Empty(t, w.started)
		assert.Equal(t, "a=Inconclusive", w.verdicts())
	})
	t.Run("a trial is dropped with its check", func(t *testing.T) {
		w := scheduled(t, "a", "b")
		w.settlePool()
		w.finishTasks()
		w.poolPass()
		require.NotEmpty(t, w.record("a").Trials)

		w.Checks = nil
		w.settlePool()
		assert.Zero(t, *w.record("a"))
	})
}
