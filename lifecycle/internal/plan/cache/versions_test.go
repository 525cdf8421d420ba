package cache_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/plantest"
	"github.com/paddock/paddock/warmup"
)

func keepsModel(w *world) { plantest.Warms(w, "1", 24*time.Hour) }

func idleWith(w *world, name string, kept ...allocator.Kept) {
	w.Idle(name)
	w.Record(name).Kept = kept
}

func TestClaimingANodeWithAKeptCache(t *testing.T) {
	ranOnA := func(steps ...string) func(*testing.T, *world) {
		return func(t *testing.T, w *world) {
			w.Complete()
			var want lines
			for _, step := range steps {
				want = append(want, step+" on a")
			}
			assert.Equal(t, want, w.RunsSoFar())
			assert.Equal(t, allocator.Open, w.Record("a").State)
			require.Len(t, w.Record("a").Kept, 1)
			assert.Equal(t, "team", warmup.TenantOf(w.Record("a").Kept[0].Path))
		}
	}
	closed := lines{"claim a Claim > Preparing"}
	table{
		"the same tenant takes it first, and only looks at it": {
			Given:  func(w *world) { w.Idle("a"); idleWith(w, "b", plantest.KeptFor("team", time.Hour)) },
			Writes: lines{"claim b Claim > Preparing"},
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, 1, w.Plan.Writes[0].Claim.Hits)
				assert.Zero(t, w.Record("b").Kept[0].Until, "a cache in use does not expire")
				w.Complete()
				assert.Equal(t, lines{"ShowCaches on b"}, w.RunsSoFar())
			},
		},
		"but not before its pods have a volume to mount": {
			Given: func(w *world) {
				idleWith(w, "a", plantest.KeptFor("team", time.Hour))
				w.ClusterPass()
				w.Seen.Volumes = nil
			},
			Writes: lines{"ensure Volume (model)", "ensure CacheDirs (sites) [if unchanged]"},
		},
		"after a reboot the look is told of that": {
			Given:  func(w *world) { idleWith(w, "a", plantest.KeptFor("team", time.Hour)); w.Node("a").BootID = "boot-2" },
			Writes: closed, Then: func(t *testing.T, w *world) {
				ranOnA("ShowCaches")(t, w)
				assert.True(t, w.Started[0].Work.Cache.Show[0].Rebooted)
			},
		},
		"on a node that reports no boot ID it counts as finished too": {
			Given:  func(w *world) { w.Idle("a"); w.Node("a").BootID = "" },
			Writes: closed,
			Then: func(t *testing.T, w *world) {
				w.Complete()
				assert.NotEmpty(t, w.Record("a").Kept[0].BootID)
			},
		},
		"once it has expired it is deleted first": {
			Given:  func(w *world) { idleWith(w, "a", plantest.KeptFor("team", 0)) },
			Writes: closed, Then: ranOnA("Purge", "CacheDirs", "Warmup/model", "ShowCaches"),
		},
		"another tenant takes it last": {
			Given:  func(w *world) { idleWith(w, "a", plantest.KeptFor("stranger", time.Hour)); w.Idle("b") },
			Writes: lines{"claim b Claim > Preparing"},
			Then:   func(t *testing.T, w *world) { assert.Equal(t, 1, w.Plan.Writes[0].Claim.Misses) },
		},
		"and runs nothing on it before the cache is deleted": {
			Given:  func(w *world) { idleWith(w, "a", plantest.KeptFor("stranger", time.Hour)) },
			Writes: closed, Then: ranOnA("Purge", "CacheDirs", "Warmup/model", "ShowCaches"),
		},
		"even a tenant with no steps waits for that": {
			Given: func(w *world) {
				idleWith(w, "a", plantest.KeptFor("stranger", time.Hour))
				w.Steps, w.Caches, w.Seen.Volumes = nil, nil, nil
				w.ClusterPass()
			},
			Writes: lines{"start a Purge"},
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, []warmup.Location{{Root: plantest.CacheRoot, Path: "stranger/model-1"}}, w.Started[0].Work.Cache.Purge)
			},
		},
		"an unfinished cache is not deleted under a helper pod that may be writing it": {
			Given: func(w *world) {
				idleWith(w, "a", plantest.KeptFor("stranger", time.Hour))
				w.Record("a").Kept[0].BootID = ""
				w.Runs("a", "paddock/warmup").Helper, w.ForeignPods = true, isolation.Ignore
				w.Settle()
			},
			Problems: lines{"a Purge PodsRunning"}, Wake: 3 * time.Second,
		},
		"with too little disk, the cache that was used longest ago goes": {
			Given: func(w *world) {
				older, newer := plantest.KeptFor("team", time.Hour), plantest.KeptFor("team", 2*time.Hour)
				older.Name, older.Path, newer.Name, newer.Path = "older", "team/older", "newer", "team/newer"
				idleWith(w, "a", newer, older)
				w.Settle()
				w.End(w.Task("a", "CacheDirs"), paddock.TaskFailed, warmup.ReasonMakingRoom, "")
			},
			Writes: lines{"record a Purge (cache older is to go)"}, Wake: 2 * time.Hour,
		},
	}.OfCluster(t, keepsModel)
}

func TestACacheInUse(t *testing.T) {
	kept := func(want ...allocator.Kept) func(*testing.T, *world) {
		return func(t *testing.T, w *world) {
			assert.Equal(t, allocator.Idle, w.Record("a").State)
			for i := range want {
				want[i].Path = w.Started[0].Work.Cache.Dirs[0].Path
			}
			assert.Equal(t, want, w.Record("a").Kept)
		}
	}
	table{
		"stays on release, with no task, and its clock starts": {
			Given:  func(w *world) { w.Complete(); w.Releases(); w.ClusterPass() },
			Writes: lines{"release a Release > Idle [if empty]"}, Then: kept(plantest.KeptFor("team", 24*time.Hour)),
		},
		"goes on release if its warm-up had not finished": {
			Given: func(w *world) { w.Releases(); w.Complete() },
			Then:  kept(),
		},
		"goes with its namespace": {
			Given: func(w *world) {
				w.Complete()
				w.Releases()
				w.DeleteNamespace, w.Seen.Workspace.OwnsNamespace = true, true
				w.ClusterPass()
			},
			Writes: lines{"wipe a Wipe > Wiping [if empty]"},
			Then:   func(t *testing.T, w *world) { assert.True(t, w.Record("a").Kept[0].Doomed) },
		},
		"is not deleted after an edit while a pod may have it mounted": {
			Given: func(w *world) { w.Complete(); w.Runs("a", "team/job"); plantest.Warms(w, "2", time.Hour); w.Complete() },
			Then: func(t *testing.T, w *world) {
				require.Len(t, w.Record("a").Kept, 2)
				assert.Equal(t, []types.UID{"team/job"}, w.Record("a").Kept[0].Readers)
				assert.True(t, w.Plan.Settled)
			},
		},
		"is deleted after that, while the node stays open": {
			Given: func(w *world) { w.Complete(); plantest.Warms(w, "2", time.Hour); w.Complete() },
			Then: func(t *testing.T, w *world) {
				require.Len(t, w.Record("a").Kept, 1)
				assert.Equal(t, "2", w.Record("a").Kept[0].Inputs)
				assert.True(t, w.Plan.Settled)
			},
		},
		"closes its node while the namespace is gone": {
			Given:  func(w *world) { w.Complete(); w.TenantUnknown = true },
			Writes: lines{"close a Purge (its namespace is gone) > Preparing"},
		},
		"closes its node if the namespace was made anew": {
			Given:  func(w *world) { w.Complete(); w.Tenant = "anew"; plantest.Warms(w, "1", time.Hour) },
			Writes: lines{"remove Volume (model)", "remove Volume (model for its warm-up)", "close a Purge (its caches are of another tenant) > Preparing"},
		},
	}.OfCluster(t, func(w *world) { keepsModel(w); w.Idle("a"); w.Settle() })
}

func TestTakingOverAStandbyNodesCache(t *testing.T) {
	successor := func(w *world) { w.Owner, w.Standby, w.Seen.Ticket = plantest.Owner("next", plantest.Noon), false, nil }
	doomed := func(want bool) func(*testing.T, *world) {
		return func(t *testing.T, w *world) { assert.Equal(t, want, w.Record("a").Kept[0].Doomed) }
	}
	table{
		"a finished one is used as it is": {
			Given:  func(w *world) { w.Complete(); successor(w) },
			Writes: lines{"claim a Claim (open) > Open"}, Then: doomed(false),
		},
		"but not before its pods have a volume to mount": {
			Given:  func(w *world) { w.Complete(); successor(w); w.Seen.Volumes = nil },
			Writes: lines{"ensure Volume (model)"},
		},
		"an unfinished one is deleted, since it may still be written to": {
			Given:  successor,
			Writes: lines{"claim a Claim"}, Then: doomed(true),
		},
		"one that the tenant does not need now is kept for later": {
			Given:  func(w *world) { w.Complete(); successor(w); w.Steps, w.Caches, w.Seen.Volumes = nil, nil, nil },
			Writes: lines{"claim a Claim (open) > Open"},
			Then: func(t *testing.T, w *world) {
				assert.Equal(t, plantest.Noon.Add(24*time.Hour), w.Record("a").Kept[0].Until)
			},
		},
	}.OfCluster(t, func(w *world) { w.Standby = true; keepsModel(w); w.Idle("a"); w.Settle() })
}

func TestAnIdleNodesCache(t *testing.T) {
	goes := lines{"record a Purge (cache model is to go)"}
	expired := func(w *world) { w.After(time.Hour); w.SettlePool() }
	table{
		"is looked at again when it expires": {Wake: time.Hour},
		"is listed if it was not": {
			Given:  func(w *world) { w.Sites = nil },
			Writes: lines{"ensure CacheDirs (sites) [if unchanged]"}, Wake: time.Hour,
		},
		"is swept if the record has lost it": {
			Given:  func(w *world) { w.Record("a").Kept = nil },
			Writes: lines{"record a Purge (it has caches that its record does not know of) [if unchanged, if empty]"},
		},
		"but not under a pod that may be reading it": {
			Given: func(w *world) { w.Record("a").Kept = nil; w.Runs("a", "team/job") },
		},
		"is then doomed, in a write that keeps clusters away": {
			Given:  func(w *world) { w.After(time.Hour) },
			Writes: goes,
			Then:   func(t *testing.T, w *world) { assert.False(t, w.Record("a").Takeable()) },
		},
		"goes early under disk pressure": {
			Given:  func(w *world) { w.Taint("a", corev1.TaintNodeDiskPressure) },
			Writes: goes,
		},
		"or when its node leaves the pool": {
			Given:  func(w *world) { w.Node("a").InPool = false },
			Writes: goes,
		},
		"or leaves another manager's pool, that kept it": {
			Given:  func(w *world) { keptByAnotherPool(w, "c") },
			Writes: goes,
		},
		"stays on a node that is still in that pool": {
			Given: func(w *world) { keptByAnotherPool(w, "b") },
			Wake:  time.Hour,
		},
		"or when an administrator says so": {
			Given:  func(w *world) { *w.Record("a") = cache.Expire(*w.Record("a"), plantest.Noon) },
			Writes: goes,
		},
		"leaves no trace once it is deleted": {
			Given:  func(w *world) { expired(w); w.Finish("a", "Purge"); w.PoolPass() },
			Writes: lines{"record a Purge (done)"},
			Then:   func(t *testing.T, w *world) { assert.Zero(t, *w.Record("a")) },
		},
		"sends its node to quarantine if it cannot be deleted": {
			Given: func(w *world) {
				w.Faulty = []string{"a"}
				for range 3 {
					expired(w)
					w.FinishTasks()
					w.PoolPass()
				}
				w.Tasks, w.Node("a").Ready = nil, false
			},
			Problems: lines{"a Quarantine WipeFailed"},
		},
		"is left alone by a program that keeps no caches": {
			Given: func(w *world) { w.After(time.Hour); w.CacheRoot = "" },
		},
		"is left for a while to another manager that has begun to delete it": {
			Given: func(w *world) { expired(w); w.Tasks, w.Record("a").Owner.Manager = nil, "second" },
			Wake:  3 * plantest.StuckTimeout,
		},
	}.OfPool(t, func(w *world) {
		w.CacheRoot, w.Sites = plantest.CacheRoot, warmup.Sites{"a": {Tenant: "team", Claim: "earlier"}}
		idleWith(w, "a", plantest.KeptFor("team", time.Hour))
	})
}

func TestTheListOfSitesRemembersOnlyTheLatestOfTheNodesThatHaveGone(t *testing.T) {
	w := plantest.NewWorld(t)
	w.CacheRoot, w.Sites = plantest.CacheRoot, warmup.Sites{"present": {Tenant: "team"}}
	idleWith(w, "present", plantest.KeptFor("team", time.Hour))
	for i := range 2002 {
		w.Sites[fmt.Sprint("gone-", i)] = warmup.Site{Noted: plantest.Noon.Add(time.Duration(i) * time.Second)}
	}
	w.PoolPass()
	assert.Len(t, w.Sites, 2001)
	assert.Contains(t, w.Sites, "present")
	assert.NotContains(t, w.Sites, "gone-1")
}

// keptByAnotherPool has pool b keep node a's version. The manager under test has pool a, and the node is now in the pool named.
func keptByAnotherPool(w *world, pool string) {
	n := w.Node("a")
	n.InPool, n.Pool, n.Labels["pool"], n.Record.Kept[0].Pool = false, "pool=a", pool, "pool=b"
}
