package plan_test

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
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/warmup"
)

// keptFor returns a tenant's finished cache that no cluster uses, and that expires so long after noon.
func keptFor(tenant string, left time.Duration) allocator.Kept {
	return allocator.Kept{
		Root: cacheRoot, Path: tenant + "/model-1", Namespace: tenant, Name: "model", Inputs: "1", Contents: "contents", BootID: "boot-1",
		For: *lasting(24 * time.Hour), Until: noon.Add(left),
	}
}

func (w *world) keepsModel() { w.warms("1", 24*time.Hour) }

func (w *world) idleWith(name string, kept ...allocator.Kept) {
	w.idle(name)
	w.record(name).Kept = kept
}

func TestClaimingANodeWithAKeptCache(t *testing.T) {
	ranOnA := func(steps ...string) func(*testing.T, *world) {
		return func(t *testing.T, w *world) {
			w.complete()
			var want lines
			for _, step := range steps {
				want = append(want, step+" on a")
			}
			assert.Equal(t, want, w.runsSoFar())
			assert.Equal(t, allocator.Open, w.record("a").State)
			require.Len(t, w.record("a").Kept, 1)
			assert.Equal(t, "team", warmup.TenantOf(w.record("a").Kept[0].Path))
		}
	}
	closed := lines{"claim a Claim > Preparing"}
	table{
		"the same tenant takes it first, and only looks at it": {
			given:  func(w *world) { w.idle("a"); w.idleWith("b", keptFor("team", time.Hour)) },
			writes: lines{"claim b Claim > Preparing"},
			then: func(t *testing.T, w *world) {
				assert.Equal(t, 1, w.plan.Writes[0].Claim.Hits)
				assert.Zero(t, w.record("b").Kept[0].Until, "a cache in use does not expire")
				w.complete()
				assert.Equal(t, lines{"ShowCaches on b"}, w.runsSoFar())
			},
		},
		"but not before its pods have a volume to mount": {
			given:  func(w *world) { w.idleWith("a", keptFor("team", time.Hour)); w.clusterPass(); w.seen.Volumes = nil },
			writes: lines{"ensure Volume (model)", "ensure CacheDirs (sites)"},
		},
		"after a reboot the look is told of that": {
			given:  func(w *world) { w.idleWith("a", keptFor("team", time.Hour)); w.node("a").BootID = "boot-2" },
			writes: closed, then: func(t *testing.T, w *world) {
				ranOnA("ShowCaches")(t, w)
				assert.True(t, w.started[0].Work.Cache.Show[0].Rebooted)
			},
		},
		"on a node that reports no boot ID it counts as finished too": {
			given:  func(w *world) { w.idle("a"); w.node("a").BootID = "" },
			writes: closed,
			then: func(t *testing.T, w *world) {
				w.complete()
				assert.NotEmpty(t, w.record("a").Kept[0].BootID)
			},
		},
		"once it has expired it is deleted first": {
			given:  func(w *world) { w.idleWith("a", keptFor("team", 0)) },
			writes: closed, then: ranOnA("Purge", "CacheDirs", "Warmup/model", "ShowCaches"),
		},
		"another tenant takes it last": {
			given:  func(w *world) { w.idleWith("a", keptFor("stranger", time.Hour)); w.idle("b") },
			writes: lines{"claim b Claim > Preparing"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, 1, w.plan.Writes[0].Claim.Misses) },
		},
		"and runs nothing on it before the cache is deleted": {
			given:  func(w *world) { w.idleWith("a", keptFor("stranger", time.Hour)) },
			writes: closed, then: ranOnA("Purge", "CacheDirs", "Warmup/model", "ShowCaches"),
		},
		"even a tenant with no steps waits for that": {
			given: func(w *world) {
				w.idleWith("a", keptFor("stranger", time.Hour))
				w.Steps, w.Caches, w.seen.Volumes = nil, nil, nil
				w.clusterPass()
			},
			writes: lines{"start a Purge"},
			then: func(t *testing.T, w *world) {
				assert.Equal(t, []warmup.Location{{Root: cacheRoot, Path: "stranger/model-1"}}, w.started[0].Work.Cache.Purge)
			},
		},
		"an unfinished cache is not deleted under a helper pod that may be writing it": {
			given: func(w *world) {
				w.idleWith("a", keptFor("stranger", time.Hour))
				w.record("a").Kept[0].BootID = ""
				w.runs("a", "paddock/warmup").Helper, w.ForeignPods = true, isolation.Ignore
				w.settle()
			},
			problems: lines{"a Purge PodsRunning"}, wake: 3 * time.Second,
		},
		"with too little disk, the cache that was used longest ago goes": {
			given: func(w *world) {
				older, newer := keptFor("team", time.Hour), keptFor("team", 2*time.Hour)
				older.Name, older.Path, newer.Name, newer.Path = "older", "team/older", "newer", "team/newer"
				w.idleWith("a", newer, older)
				w.settle()
				w.end(w.task("a", "CacheDirs"), paddock.TaskFailed, warmup.ReasonMakingRoom, "")
			},
			writes: lines{"record a Purge (cache older is to go)"}, wake: 2 * time.Hour,
		},
	}.ofCluster(t, (*world).keepsModel)
}

func TestACacheInUse(t *testing.T) {
	kept := func(want ...allocator.Kept) func(*testing.T, *world) {
		return func(t *testing.T, w *world) {
			assert.Equal(t, allocator.Idle, w.record("a").State)
			for i := range want {
				want[i].Path = w.started[0].Work.Cache.Dirs[0].Path
			}
			assert.Equal(t, want, w.record("a").Kept)
		}
	}
	table{
		"stays on release, with no task, and its clock starts": {
			given:  func(w *world) { w.complete(); w.releases(); w.clusterPass() },
			writes: lines{"release a Release > Idle [if empty]"}, then: kept(keptFor("team", 24*time.Hour)),
		},
		"goes on release if its warm-up had not finished": {
			given: func(w *world) { w.releases(); w.complete() },
			then:  kept(),
		},
		"goes with its namespace": {
			given: func(w *world) {
				w.complete()
				w.releases()
				w.DeleteNamespace, w.seen.Workspace.OwnsNamespace = true, true
				w.clusterPass()
			},
			writes: lines{"wipe a Wipe > Wiping [if empty]"},
			then:   func(t *testing.T, w *world) { assert.True(t, w.record("a").Kept[0].Doomed) },
		},
		"is not deleted after an edit while a pod may have it mounted": {
			given: func(w *world) { w.complete(); w.runs("a", "team/job"); w.warms("2", time.Hour); w.complete() },
			then: func(t *testing.T, w *world) {
				require.Len(t, w.record("a").Kept, 2)
				assert.Equal(t, []types.UID{"team/job"}, w.record("a").Kept[0].Readers)
				assert.True(t, w.plan.Settled)
			},
		},
		"is deleted after that, while the node stays open": {
			given: func(w *world) { w.complete(); w.warms("2", time.Hour); w.complete() },
			then: func(t *testing.T, w *world) {
				require.Len(t, w.record("a").Kept, 1)
				assert.Equal(t, "2", w.record("a").Kept[0].Inputs)
				assert.True(t, w.plan.Settled)
			},
		},
		"closes its node while the namespace is gone": {
			given:  func(w *world) { w.complete(); w.TenantUnknown = true },
			writes: lines{"close a Purge (its namespace is gone) > Preparing"},
		},
		"closes its node if the namespace was made anew": {
			given:  func(w *world) { w.complete(); w.Tenant = "anew"; w.warms("1", time.Hour) },
			writes: lines{"remove Volume (model)", "remove Volume (model for its warm-up)", "close a Purge (its caches are of another tenant) > Preparing"},
		},
	}.ofCluster(t, func(w *world) { w.keepsModel(); w.idle("a"); w.settle() })
}

func TestTakingOverAStandbyNodesCache(t *testing.T) {
	successor := func(w *world) { w.Owner, w.Standby, w.seen.Ticket = owner("next", noon), false, nil }
	doomed := func(want bool) func(*testing.T, *world) {
		return func(t *testing.T, w *world) { assert.Equal(t, want, w.record("a").Kept[0].Doomed) }
	}
	table{
		"a finished one is used as it is": {
			given:  func(w *world) { w.complete(); successor(w) },
			writes: lines{"claim a Claim (open) > Open"}, then: doomed(false),
		},
		"but not before its pods have a volume to mount": {
			given:  func(w *world) { w.complete(); successor(w); w.seen.Volumes = nil },
			writes: lines{"ensure Volume (model)"},
		},
		"an unfinished one is deleted, since it may still be written to": {
			given:  successor,
			writes: lines{"claim a Claim"}, then: doomed(true),
		},
		"one that the tenant does not need now is kept for later": {
			given:  func(w *world) { w.complete(); successor(w); w.Steps, w.Caches, w.seen.Volumes = nil, nil, nil },
			writes: lines{"claim a Claim (open) > Open"},
			then:   func(t *testing.T, w *world) { assert.Equal(t, noon.Add(24*time.Hour), w.record("a").Kept[0].Until) },
		},
	}.ofCluster(t, func(w *world) { w.Standby = true; w.keepsModel(); w.idle("a"); w.settle() })
}

func TestAnIdleNodesCache(t *testing.T) {
	goes := lines{"record a Purge (cache model is to go)"}
	expired := func(w *world) { w.after(time.Hour); w.settlePool() }
	table{
		"is looked at again when it expires": {wake: time.Hour},
		"is listed if it was not": {
			given:  func(w *world) { w.Sites = nil },
			writes: lines{"ensure CacheDirs (sites)"}, wake: time.Hour,
		},
		"is swept if the record has lost it": {
			given:  func(w *world) { w.record("a").Kept = nil },
			writes: lines{"record a Purge (it has caches that its record does not know of) [if unchanged, if empty]"},
		},
		"but not under a pod that may be reading it": {
			given: func(w *world) { w.record("a").Kept = nil; w.runs("a", "team/job") },
		},
		"is then doomed, in a write that keeps clusters away": {
			given:  func(w *world) { w.after(time.Hour) },
			writes: goes,
			then:   func(t *testing.T, w *world) { assert.False(t, w.record("a").Takeable()) },
		},
		"goes early under disk pressure": {
			given:  func(w *world) { w.taint("a", corev1.TaintNodeDiskPressure) },
			writes: goes,
		},
		"or when its node leaves the pool": {
			given:  func(w *world) { w.node("a").InPool = false },
			writes: goes,
		},
		"or when an administrator says so": {
			given:  func(w *world) { *w.record("a") = plan.ExpireCaches(w.node("a").Node, noon) },
			writes: goes,
		},
		"leaves no trace once it is deleted": {
			given:  func(w *world) { expired(w); w.finish("a", "Purge"); w.poolPass() },
			writes: lines{"record a Purge (done)"},
			then:   func(t *testing.T, w *world) { assert.Zero(t, *w.record("a")) },
		},
		"sends its node to quarantine if it cannot be deleted": {
			given: func(w *world) {
				w.faulty = []string{"a"}
				for range 3 {
					expired(w)
					w.finishTasks()
					w.poolPass()
				}
				w.tasks, w.node("a").Ready = nil, false
			},
			problems: lines{"a Quarantine WipeFailed"},
		},
		"is left alone by a program that keeps no caches": {
			given: func(w *world) { w.after(time.Hour); w.CacheRoot = "" },
		},
		"is left for a while to another manager that has begun to delete it": {
			given: func(w *world) { expired(w); w.tasks, w.record("a").Owner.Manager = nil, "second" },
			wake:  3 * stuckTimeout,
		},
	}.ofPool(t, func(w *world) {
		w.CacheRoot, w.Sites = cacheRoot, warmup.Sites{"a": {Tenant: "team", Claim: "earlier"}}
		w.idleWith("a", keptFor("team", time.Hour))
	})
}

func TestTheListOfSitesRemembersOnlyTheLatestOfTheNodesThatHaveGone(t *testing.T) {
	w := newWorld(t)
	w.CacheRoot, w.Sites = cacheRoot, warmup.Sites{"present": {Tenant: "team"}}
	w.idleWith("present", keptFor("team", time.Hour))
	for i := range 2002 {
		w.Sites[fmt.Sprint("gone-", i)] = warmup.Site{Noted: noon.Add(time.Duration(i) * time.Second)}
	}
	w.poolPass()
	assert.Len(t, w.Sites, 2001)
	assert.Contains(t, w.Sites, "present")
	assert.NotContains(t, w.Sites, "gone-1")
}
