package health_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
)

// verdicts spells each node's last verdict, as in "a=Pass b=Fail".
func verdicts(w *world) string {
	var verdicts []string
	for _, n := range w.All {
		for _, result := range n.Record.Checks {
			verdicts = append(verdicts, n.Name+"="+result.Verdict)
		}
	}
	return strings.Join(verdicts, " ")
}

// groupsSoFar spells the members of each run that has been started, as in "a b".
func groupsSoFar(w *world) (groups lines) {
	for _, run := range w.RunsSoFar() {
		groups = append(groups, strings.TrimPrefix(run, "Check/gpu on "))
	}
	return groups
}

func checksInPairs(w *world) {
	requires(w, check.BeforeOpen).Group = &check.Group{Size: 2, TopologyKey: "rack"}
}

func prepares(w *world, names ...string) {
	w.Wants(len(names))
	w.Holds(allocator.Preparing, names...)
}

// completeBoth lets the cluster and the pool take turns until neither has anything left to do.
func completeBoth(w *world) {
	for range 3 {
		w.Complete()
		w.CompletePool()
	}
	require.Empty(w.T, w.ClusterPass().Writes)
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
		"the pool tells suspects apart with idle nodes, which stay idle": {
			held: lines{"a", "b"}, idle: lines{"c", "d"}, faulty: lines{"a"},
			runs: lines{"a b", "a c", "b c", "a b", "a c"}, verdicts: "a=Fail b=Pass", states: "a=Preparing b=Open c=Idle d=Idle",
		},
		"with no good partner there is no verdict": {
			held: lines{"a", "b"}, faulty: lines{"a"},
			runs: lines{"a b"}, verdicts: "a=Inconclusive b=Inconclusive", states: "a=Preparing b=Preparing",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := plantest.NewWorld(t)
			checksInPairs(w)
			prepares(w, c.held...)
			w.Idle(c.idle...)
			w.Label("rack", "2", c.rack2...)
			w.Faulty = c.faulty
			completeBoth(w)
			assert.Equal(t, c.runs, groupsSoFar(w))
			assert.Equal(t, c.verdicts, verdicts(w))
			assert.Equal(t, c.states, w.States())
		})
	}
}

func TestInGroupsOfThreeANodeFailsOnlyIfNoPartnerWasInEveryRun(t *testing.T) {
	w := plantest.NewWorld(t)
	requires(w, check.BeforeOpen).Group = &check.Group{Size: 3}
	prepares(w, "a", "b", "c", "d")
	w.Faulty = lines{"d"}
	w.Complete()
	assert.Equal(t, lines{"a b c", "d a b", "d a c", "d b c"}, groupsSoFar(w))
	assert.Equal(t, "a=Pass b=Pass c=Pass d=Fail", verdicts(w))
}

func TestOneRunOfAGroup(t *testing.T) {
	both := func(outcome string) lines {
		return lines{"record a Check/gpu (" + outcome + ")", "record b Check/gpu (" + outcome + ")"}
	}
	table{
		"is one task, which the first node starts": {Writes: lines{"start a Check/gpu (with b)"}},
		"is watched until its timeout":             {Given: (*world).Settle, Wake: checkTimeout},
		"is started again if some rank is missing": {
			Given:  func(w *world) { w.Settle(); w.Task("a", "Check/gpu").Incomplete = true },
			Writes: lines{"start a Check/gpu (with b)"}, Wake: checkTimeout,
		},
		"is noted by each member": {
			Given:  func(w *world) { w.Settle(); w.FinishTasks() },
			Writes: both("its group passed"), Wake: checkTimeout,
		},
		"holds its nodes until it is gone": {
			Given:  func(w *world) { w.Settle(); w.FinishTasks(); w.ClusterPass() },
			Writes: lines{"remove a Check/gpu"},
		},
		"has failed if it hangs after every rank has started": {
			Given:  func(w *world) { w.Settle(); w.After(checkTimeout) },
			Writes: both("its group failed"),
		},
		"has no result if some rank never started": {
			Given:  func(w *world) { w.Settle(); w.Task("a", "Check/gpu").Reason = "ErrImagePull"; w.After(checkTimeout) },
			Writes: both("its group gave no result"), Problems: lines{"a Check/gpu ErrImagePull", "b Check/gpu ErrImagePull"},
		},
		"counts for nothing once a member has rebooted": {
			Given: func(w *world) { w.Settle(); w.FinishTasks(); w.Node("b").BootID = "boot-2"; w.Complete() },
			Then:  func(t *testing.T, w *world) { assert.Equal(t, lines{"a b", "a b"}, groupsSoFar(w)) },
		},
	}.OfCluster(t, checksInPairs, func(w *world) { prepares(w, "a", "b") })
}

// runsOnTwo has the cluster open on a and b, which have passed together.
func runsOnTwo(w *world) {
	prepares(w, "a", "b")
	w.Complete()
	w.Started = nil
}

func busy(w *world) {
	w.Runs("a", "team/job-a")
	w.Runs("b", "team/job-b")
}

func opensIfAlone(w *world) { gpuCheck(w).Group.IfAlone = check.Open }

func ran(states string, groups ...string) func(*testing.T, *world) {
	return func(t *testing.T, w *world) {
		assert.Equal(t, groups, groupsSoFar(w))
		assert.Equal(t, states, w.States())
	}
}

func TestAClosedNodeBesideOpenOnes(t *testing.T) {
	reboots := func(w *world) {
		w.Wants(3)
		w.Holds(allocator.Preparing, "c")
		w.Seen.Ticket.Size = 3
	}
	inconclusive := lines{"c Check/gpu CheckInconclusive"}
	table{
		"runs with one that has no workload": {
			Given: func(w *world) { w.Runs("a", "team/job"); w.Complete() },
			Then:  ran("a=Open b=Open c=Open", "c b"),
		},
		"has that run stopped if a job lands on its partner": {
			Given:  func(w *world) { w.Settle(); busy(w) },
			Writes: lines{"remove c Check/gpu"},
		},
		"is left to the pool if all are busy": {
			Given:  busy,
			Writes: lines{"record c Check/gpu (left to the pool)"},
		},
		"and says so": {
			Given:    func(w *world) { busy(w); w.Settle() },
			Problems: lines{"c Check/gpu NoPartner"},
		},
		"is tested there with an idle node, which nobody claims": {
			Given: func(w *world) { busy(w); w.Idle("d"); completeBoth(w) },
			Then:  ran("a=Open b=Open c=Open d=Idle", "c d"),
		},
		"stays closed if there is none": {
			Given:    func(w *world) { busy(w); completeBoth(w); w.After(24 * time.Hour) },
			Problems: lines{"c Check/gpu NoPartner"}, Says: "too few nodes have no workload", Then: ran("a=Open b=Open c=Preparing"),
		},
		"and opens once there is": {
			Given: func(w *world) {
				busy(w)
				completeBoth(w)
				w.Node("a").Pods = nil
				w.Complete()
			},
			Then: ran("a=Open b=Open c=Open", "c a"),
		},
		"is not taken back while the pool runs it": {
			Given:    func(w *world) { busy(w); w.Idle("d"); w.Settle(); w.SettlePool(); w.Node("a").Pods = nil },
			Problems: lines{"c Check/gpu NoPartner"},
		},
		"is inconclusive as a suspect that the pool does nothing about": {
			Given: func(w *world) {
				w.Runs("a", "team/job")
				w.Faulty = lines{"c"}
				w.Complete()
				w.After(checkTimeout + time.Minute)
			},
			Writes: lines{"record c Check/gpu (Inconclusive)"}, Problems: inconclusive,
		},
		"opens untested if the check says so": {
			Given:    func(w *world) { busy(w); opensIfAlone(w); completeBoth(w) },
			Problems: lines{"c Check/gpu Untested"}, Then: ran("a=Open b=Open c=Open"),
		},
		"but not while the pool has a partner": {
			Given: func(w *world) { busy(w); opensIfAlone(w); w.Idle("d"); completeBoth(w) },
			Then:  ran("a=Open b=Open c=Open d=Idle", "c d"),
		},
		"nor once it is a suspect": {
			Given:    func(w *world) { w.Runs("a", "team/job"); opensIfAlone(w); w.Faulty = lines{"c"}; completeBoth(w) },
			Problems: inconclusive, Wake: 2 * time.Second, Then: ran("a=Open b=Open c=Preparing", "c b"),
		},
		"runs in no group while it has a workload itself": {
			Given:    func(w *world) { w.Runs("c", "team/job"); completeBoth(w) },
			Problems: lines{"c Check/gpu NodeBusy"}, Then: ran("a=Open b=Open c=Preparing"),
		},
	}.OfCluster(t, checksInPairs, runsOnTwo, reboots)
}

func TestANodeThatWaitsInThePoolRunsWithTheNextThatNeedsAPartner(t *testing.T) {
	w := plantest.NewWorld(t)
	checksInPairs(w)
	prepares(w, "a", "b")
	w.Runs("b", "team/job")
	w.After(checkTimeout)
	w.Settle()
	require.NotZero(t, w.Record("a").Trials[0].Referred)

	w.Node("b").Pods = nil
	w.Complete()
	ran("a=Open b=Open", "a b")(t, w)
}

func TestALinkToAnOpenNodeIsTriedAgainOnceThatIsEmpty(t *testing.T) {
	for doubter, peer := range map[string]string{"a": "c", "c": "a"} {
		t.Run("in the record of "+doubter, func(t *testing.T) {
			w := plantest.NewWorld(t)
			checksInPairs(w)
			runsOnTwo(w)
			w.Runs("a", "team/job")
			w.Idle("c")
			w.Record("c").NodeUID = w.Node("c").UID
			w.Record(doubter).Links = []allocator.Link{{Manager: plantest.Manager, Check: "gpu", Peer: peer, Failures: 2, At: w.Now}}
			w.Wants(3)
			w.Complete()
			w.After(time.Hour)
			w.Complete()
			require.Equal(t, "a=Open b=Open c=Preparing", w.States())

			w.Node("a").Pods = nil
			w.Complete()
			assert.Equal(t, lines{"c b", doubter + " " + peer}, groupsSoFar(w))
			assert.Equal(t, "a=Open b=Open c=Open", w.States())
		})
	}
}

func TestALinkInAClusterSmallerThanAGroupIsTriedAsAPair(t *testing.T) {
	for _, alone := range []check.IfAlone{check.Wait, check.Open} {
		t.Run(string(alone), func(t *testing.T) {
			w := plantest.NewWorld(t)
			requires(w, check.BeforeOpen).Group = &check.Group{Size: 3, IfAlone: alone}
			prepares(w, "a", "b")
			w.Record("a").Links = []allocator.Link{{Manager: plantest.Manager, Check: "gpu", Peer: "b", Failures: 2, At: w.Now}}
			completeBoth(w)
			require.Equal(t, "a=Preparing b=Preparing", w.States())

			w.After(time.Minute)
			completeBoth(w)
			ran("a=Open b=Open", "a b")(t, w)
		})
	}
}

func TestALoneJoiner(t *testing.T) {
	tested := func(checks ...string) func(*testing.T, *world) {
		return func(t *testing.T, w *world) { assert.Equal(t, checks, w.Seen.Ticket.Request.Tested) }
	}
	claims := lines{"claim c Claim > Preparing"}
	table{
		"is to be tested by the pool": {Problems: lines{"Check/gpu NoPartner"}, Then: tested("gpu")},
		"unless a node of the cluster is empty": {
			Given: func(w *world) { w.Node("a").Pods = nil }, Writes: claims, Then: tested(),
		},
		"or it may open untested": {Given: opensIfAlone, Writes: claims, Then: tested()},
		"or others join with it": {
			Given: func(w *world) { w.Wants(4) }, Problems: lines{"Claim NotEnoughNodes"}, Then: tested(),
		},
		"is not granted while it has no partner": {
			Given:    completeBoth,
			Problems: lines{"Check/gpu NoPartner"}, Then: ran("a=Open b=Open c=Idle"),
		},
		"opens on its pass with an idle one, and no more are tested": {
			Given: func(w *world) { w.Idle("d", "e", "f"); completeBoth(w) },
			Then:  ran("a=Open b=Open c=Open d=Idle e=Idle f=Idle", "c d"),
		},
		"is passed over if it fails": {
			Given: func(w *world) { w.Idle("d", "e"); w.Faulty = lines{"c"}; completeBoth(w) },
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, "a=Open b=Open c=Idle d=Open e=Idle", w.States())
				assert.Equal(t, "a=Pass b=Pass c=Fail d=Pass", verdicts(w))
			},
		},
		"is tested again if it has rebooted since": {
			Given: func(w *world) {
				w.Idle("d")
				w.Settle()
				w.CompletePool()
				w.Node("c").BootID = "boot-2"
				completeBoth(w)
			},
			Then: ran("a=Open b=Open c=Open d=Idle", "c d", "c d"),
		},
	}.OfCluster(t, checksInPairs, runsOnTwo, busy, func(w *world) { w.Idle("c"); w.Wants(3) })
}

func TestANodeThatOpenedAloneIsTestedWithTheNextToJoin(t *testing.T) {
	w := plantest.NewWorld(t)
	checksInPairs(w)
	w.Idle("a", "b")
	w.Complete()
	require.Equal(t, "a=Open b=Idle", w.States())

	w.Wants(2)
	w.Complete()
	assert.Equal(t, lines{"b a"}, groupsSoFar(w))
	assert.Equal(t, "a=Pass b=Pass", verdicts(w))
	assert.Empty(t, w.ClusterPass().Problems)
}

func TestAGroupCheckThatCannotRun(t *testing.T) {
	table{
		"on nodes that were open before it applied": {
			Given:    func(w *world) { w.Wants(2); w.Open("a", "b") },
			Problems: lines{"a Check/gpu Untested", "b Check/gpu Untested"},
		},
		"on a cluster that is smaller than a group": {
			Given:  func(w *world) { prepares(w, "a") },
			Writes: lines{"open a Open > Open"}, Problems: lines{"a Check/gpu Untested", "Check/gpu GroupTooLarge"},
		},
		"until a slower node has caught up": {
			Given:  func(w *world) { prepares(w, "a", "b"); w.Node("b").Fence.Damaged = true },
			Writes: lines{"fence b Fence"}, Wake: 30 * time.Second,
		},
	}.OfCluster(t, checksInPairs)
}

func TestGroupsInThePool(t *testing.T) {
	scheduled := func(t *testing.T, idle ...string) *world {
		w := plantest.NewWorld(t)
		checksInPairs(w)
		gpuCheck(w).Every, gpuCheck(w).Reactions.Quarantine = plantest.Lasting(time.Hour), true
		w.Idle(idle...)
		w.After(time.Hour)
		return w
	}
	t.Run("only the bad node is quarantined, and it returns after a pass with an idle partner", func(t *testing.T) {
		w := scheduled(t, "a", "b", "c", "d")
		w.Faulty = []string{"b"}
		w.CompletePool()
		require.Equal(t, "a=Idle b=Quarantined c=Idle d=Idle", w.States())

		w.Faulty = nil
		w.After(time.Hour)
		w.CompletePool()
		assert.Equal(t, "a=Idle b=Idle c=Idle d=Idle", w.States())
	})
	t.Run("a fault of all nodes quarantines none", func(t *testing.T) {
		w := scheduled(t, "a", "b", "c", "d")
		w.Faulty = []string{"a", "b", "c", "d"}
		w.CompletePool()
		assert.Equal(t, "a=Inconclusive b=Inconclusive c=Inconclusive d=Inconclusive", verdicts(w))
		assert.Equal(t, "a=Idle b=Idle c=Idle d=Idle", w.States())
	})
	t.Run("no node takes part that is claimed or has a pod", func(t *testing.T) {
		w := scheduled(t, "a", "b")
		w.Runs("b", "web/shop")
		w.Open("c")
		w.CompletePool()
		assert.Empty(t, w.Started)
		assert.Equal(t, "a=Inconclusive", verdicts(w))
	})
	t.Run("a trial is dropped with its check", func(t *testing.T) {
		w := scheduled(t, "a", "b")
		w.SettlePool()
		w.FinishTasks()
		w.PoolPass()
		require.NotEmpty(t, w.Record("a").Trials)

		w.Checks = nil
		w.SettlePool()
		assert.Zero(t, *w.Record("a"))
	})
}
