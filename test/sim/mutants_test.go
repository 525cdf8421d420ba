//go:build mutants

package sim

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// mutants are faults planted in the engine, by replacing one piece of a file. Its path starts from package lifecycle.
var mutants = []struct{ name, file, old, with string }{
	{"release a namesake's nodes", "internal/plan/parts.go", "case owner.UID == c.Owner.UID:", "case owner.Name == c.Owner.Name:"},
	{"claim a node that is taken", "internal/plan/node/cluster.go", "case !r.Takeable(), r.Standby &&", "case !r.Takeable() && r.State != allocator.Open, r.Standby &&"},
	{"open before warm", "internal/plan/task/progress.go", "g.Task != nil && g.Task.State == paddock.TaskDone", "g.Task != nil"},
	{"open beside foreign pods", "internal/plan/node/stay.go", "\t(*stay).clearOfForeignPods,\n", ""},
	{"overlook a reboot", "internal/plan/base/node.go", " || n.Record.BootID != n.BootID", ""},
	{"abandon the pods of a live node", "internal/plan/node/pods.go", "p.FailStranded && !d.Node.UnreachableSince.IsZero()", "p.FailStranded"},
	{"pass a type's quota", "../allocator/queue/internal/timeline/fit.go", "caps := t.typeCaps(r, stay)", "var caps []nodeset.Cap"},
	{"grant a node that is reserved", "../allocator/queue/reserve.go", "bars[i+1] = bars[i].Or(b.nodes)", "bars[i+1] = bars[i]"},
	{"evict under BlockIfRunning", "internal/plan/node/pods.go", "case p.ScaleIn == isolation.Drain,", "case p.ScaleIn != isolation.Force,"},
	{"release without a wipe", "internal/plan/debt/debt.go", `case r.Unwiped != "" || cache.HasDoomed(r):`, "case false:"},
	{"count pods from the cache", "confirm.go", "Namespace: namespace, Fresh: true", "Namespace: namespace"},
	{"report Released from the cache", "internal/plan/cluster.go", "if !c.seen.Fresh {", "if false {"},
	{"keep a node that is being wiped", "internal/plan/member/members.go", "r.State == allocator.Wiping, ", ""},
	{"obey an outdated spec", "internal/plan/cluster.go", "return n.Record.Generation > c.Generation", "return false"},
	{"keep half a grant", "internal/plan/member/members.go", "allowed := t.Size", "allowed := len(ms.fit)"},
	{"leave an open node's fence damaged", "internal/plan/node/stay.go", "case fenced(d) == stop:", "case state != allocator.Open && fenced(d) == stop:"},
	{"react past the budget", "internal/plan/health/reactions.go", "if b.Used >= b.Limit {", "if false {"},
	{"claim before the grant is accepted", "internal/plan/ticket/grant.go", "stored.Grant.Is(queue.Accepted) && stored.Generation", "stored.Grant.Pending() && stored.Generation"},
	{"forget the size of a complete cluster", "internal/plan/ticket/grant.go", "t.Size = min(t.Size, max(d.Spec.Count, holds.All))", "t.Size = min(t.Size, max(holds.All-1, 0))"},
	{"grant an occupied node", "../allocator/queue/reach.go", "isOccupied && !c.Pods", "isOccupied && false"},
	{"overlook a taint that arrives", "internal/plan/node/taints.go", "Tolerations) && c.arrivedAfterClaim(n, t)", "Tolerations) && false"},
	{"take an earlier pod for the tenant's", "internal/plan/base/pods.go", "older || slices.Contains(r.EarlierPods, p.UID)", "older && slices.Contains(r.EarlierPods, p.UID)"},
	{"open under a refused check", "internal/plan/health/moments.go", "d.Notes.Failing, passed = true, false", "d.Notes.Failing = true"},
	{"skip the check after a quarantine", "internal/plan/node/pool.go", "\tunclaimed.caughtUp,\n", ""},
	{"wait for slow calls", "act.go", "i > 0 && !e.now().Before(deadline)", "false"},
	{"forget an undo in quarantine", "internal/plan/node/manager.go", "was.Unwiped, was.Undo, unchecked", "was.Unwiped, nil, unchecked"},

	{"leave another tenant's cache", "internal/plan/cache/set.go", "return k.Root == s.Root && (tenant == string(s.Tenant) || tenant == string(s.Owner))", `return tenant != ""`},
	{"keep a cache that was never filled", "internal/plan/cache/versions.go", "filled(*k) && !hidden(*k) && ", ""},
	{"strike a cache from the record before its purge", "internal/plan/debt/pay.go", "case b.pay(d, first):", "case b.pay(d, first) || !b.Done():\nb.strike(d.Edit())"},
	{"trust a Node that registers again", "internal/plan/cache/sites.go", "if !listed || len(d.Record.Kept) > 0", "if !listed || len(d.Record.Kept) >= 0"},
	{"make directories before the node is listed", "internal/plan/cache/set.go", "return s.isNoted(d)", "return true"},
	{"overlook an edited input", "internal/plan/cache/set.go", `return k.Contents == c.Contents || k.Contents == ""`, "return true"},
	{"delete a version under its readers", "internal/plan/base/pods.go", "return MayMount(p, k) && (", "return false && ("},
	{"fill a version that a failed attempt has written to", "internal/plan/cache/follow.go", " || k.Attempt != f.attemptFor(c)", ""},
	{"trust the directory of a deleted task", "observe.go", "\tp.memory.tasks.Inherit(p.seen.Nodes, p.Owner.UID, p.now)\n", ""},
	{"show a version before it is filled", "steps.go", "\tadd(cacheSteps(p, step.ShowCaches)...)", "\tstage--\n\tadd(cacheSteps(p, step.ShowCaches)...)"},
	{"store a release only after it", "act.go", "\tdefer e.storeReleases(ctx, changes, calls)()\n", ""},
	{"count a claim from when it is seen", "../allocator/usage/count.go", "span{Holding{account, 1}, claimed}", "span{Holding{account, 1}, c.now}"},
	{"copy another tenant's version", "internal/plan/cache/holders.go", "k.Contents == c.Contents && s.isVersionOf(c, k)", "k.Name == c.Name"},
	{"copy a version that is not filled", "internal/plan/cache/holders.go", "return filled(k) && ", "return "},
	{"download what another cluster has left", "internal/plan/share/round.go", "case !f.HasPool:", "case false:"},
	{"let two schedulers pass a quota", "../allocator/queue/mend.go", "\ts.mendQuotas()\n", ""},
	{"backfill past the head's estimate", "../allocator/queue/internal/timeline/fit.go", "p.At != Unknown && s.Until <= p.At", "p.At != Unknown"},
	{"evict a cluster whose duration is not over", "internal/plan/ticket/terms.go", "!end.IsZero() && d.reached(end);", "!end.IsZero();"},
	{"retire a machine that runs a pod", "internal/plan/size/machines.go", "\tcase !n.Empty() && !faulty:\n\t\treturn true\n", "\tcase !n.Empty():\nd.Call(base.Write{Verb: base.VerbRetire, Call: base.Retire{Machine: *machine}})\n"},
	{"buy a machine that is on its way again", "internal/plan/size/machines.go", "needed += need.New", "needed += need.New + need.Joining"},
	{"open an exclusive node on release", "internal/plan/node/manager.go", "r.ClosedBy = m.closedBy(d)", `r.ClosedBy = ""`},
	{"open both ends of a broken link", "internal/plan/node/stay.go", "\t(*stay).linked,\n", ""},
	{"run a group beside a job", "internal/plan/health/cluster.go", "case !n.Empty():\n\t\treturn 0, false", "case false:"},
	{"open a node that has no partner", "internal/plan/health/groups.go", "!x.excused && x.Group.IfAlone == check.Open", "!x.excused"},
	{"repeat a rung", "internal/plan/health/repair.go", "l.startRung(k, l.tried(k), ", "l.startRung(k, nil, "},
	{"repair a fault that has cleared", "internal/plan/health/repair.go", "return x.faulty", "return true"},
	{"take an unknown reading for a recovery", "internal/plan/health/condition.go", "return status == corev1.ConditionTrue || ", "return status != corev1.ConditionTrue || "},
}

// hints names the tests to try first for the mutants that the quick ones miss. They only save time.
var hints = map[string]string{
	"keep half a grant":                      "EveryFault/half-a-grant",
	"forget an undo in quarantine":           "EveryFault/custom-steps",
	"download what another cluster has left": "EveryFault/once",
	"copy a version that is not filled":      "EveryFault/once",
	"let two schedulers pass a quota":        "EveryFault/two-schedulers",
	"trust the directory of a deleted task":  "EveryFault/deleted-warm-up",
	"retire a machine that runs a pod":       "EveryFault/slow-machine",
	"buy a machine that is on its way again": "EveryFault/slow-machine",
	"repeat a rung":                          "EveryFault/repair",
	"repair a fault that has cleared":        "EveryFault/unclear-condition",
	"take an unknown reading for a recovery": "EveryFault/unclear-condition",
	"open an exclusive node on release":      "EveryFault/exclusive",
	"run a group beside a job":               "EveryFault/lone-joiner",
	"open a node that has no partner":        "EveryFault/lone-joiner",
	"open both ends of a broken link":        "EveryFault/broken-link",
}

// sampled names the mutants that -short plants. A different judge catches each, and soon.
var sampled = []string{"open before warm", "keep half a grant", "let two schedulers pass a quota", "repeat a rung"}

var objection = regexp.MustCompile("(" + strings.Join([]string{
	exclusive, prepared, unasked, noLeak, wholeCache, fillsOnce, othersStay, takeEffect, namesCause, reactions, keeps, noWait,
	granted, reserved, billed, usableFree, withinQuota, onTime, noLoop, repairs, retires, "livelock", "lost wake-up",
}, "|") + "): .*")

// TestTheOracleCatchesEachMutant leaves out the comparison of transcripts, which any change would fail.
func TestTheOracleCatchesEachMutant(t *testing.T) {
	names := make([]string, len(mutants))
	for i, m := range mutants {
		names[i] = m.name
	}
	require.Subset(t, names, sampled)
	t.Setenv("SIM_WHOLE", "1")

	for _, m := range mutants {
		path, err := filepath.Abs(filepath.Join("../../lifecycle", m.file))
		require.NoError(t, err)
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(string(source), m.old), "bring the mutant %q up to date with %s", m.name, m.file)
		if testing.Short() && !slices.Contains(sampled, m.name) {
			continue
		}
		t.Run(m.name, func(t *testing.T) {
			dir := t.TempDir()
			mutated, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
			require.NoError(t, os.WriteFile(mutated, []byte(strings.Replace(string(source), m.old, m.with, 1)), 0o600))
			replace, err := json.Marshal(map[string]map[string]string{"Replace": {path: mutated}})
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(overlay, replace, 0o600))

			// The quickest go first.
			var out []byte
			for _, tests := range []string{cmp.Or(hints[m.name], "EveryFault/stale"), "RandomRuns", "RandomQueues", "Every"} {
				out, err = exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-timeout", "1h", "-overlay", overlay, "-failfast", "-run", tests).CombinedOutput()
				if err != nil {
					break
				}
			}
			require.Error(t, err, "the mutant survived")
			found := objection.Find(out)
			require.NotNil(t, found, "the run failed for another reason:\n%s", out)
			t.Logf("%s", found)
		})
	}
}
