//go:build mutants

package sim

import (
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// mutants are faults planted in the engine, by replacing one piece of a file. Its path starts from package lifecycle.
var mutants = []struct{ name, file, old, with string }{
	{"release a namesake's nodes", "internal/plan/cluster.go", "case owner.UID == c.Owner.UID:", "case owner.Name == c.Owner.Name:"},
	{"claim a node that is taken", "internal/plan/choose.go", "case !r.Takeable(), r.Standby &&", "case !r.Takeable() && r.State != allocator.Open, r.Standby &&"},
	{"open before warm", "internal/plan/step.go", "g.task != nil && g.task.State == paddock.TaskDone", "g.task != nil"},
	{"open beside foreign pods", "internal/plan/node.go", "if c.hasForeignPods(n, m.record) {", "if false {"},
	{"overlook a reboot", "internal/plan/observation.go", " || n.Record.BootID != n.BootID", ""},
	{"evict under BlockIfRunning", "internal/plan/drain.go", "case c.ScaleIn == isolation.Drain,", "case c.ScaleIn != isolation.Force,"},
	{"release without a wipe", "internal/plan/clean.go", `case r.Unwiped != "" || hasDoomed(r):`, "case false:"},
	{"count pods from the cache", "confirm.go", "Namespace: namespace, Fresh: true", "Namespace: namespace"},
	{"report Released from the cache", "internal/plan/cluster.go", "if !c.seen.Fresh {", "if false {"},
	{"keep a node that is being wiped", "internal/plan/members.go", "r.State == allocator.Wiping || ", ""},
	{"obey an outdated spec", "internal/plan/cluster.go", "return n.Record.Generation > c.Generation", "return false"},
	{"keep half a batch", "internal/plan/batch.go", "(outranked || b.provisional(&n.Record))", "outranked"},
	{"leave an open node's fence damaged", "internal/plan/node.go", "case !n.fenced():\n\t\tm.refence()\n\t\treturn", "case !n.fenced() && m.record.State != allocator.Open:\n\t\tm.refence()\n\t\treturn"},
	{"react past the budget", "internal/plan/reactions.go", "if budget.Used >= budget.Limit {", "if false {"},
	{"lose a seal with its Node", "internal/plan/batch.go", " || c.seen.GoneSealers[r.Sealer]", ""},
	{"overlook a taint that arrives", "internal/plan/taints.go", "&& c.arrivedAfterClaim(n, t)", "&& false"},
	{"take an earlier pod for the tenant's", "internal/plan/pods.go", "older || slices.Contains(r.EarlierPods, p.UID)", "older && slices.Contains(r.EarlierPods, p.UID)"},
	{"open under a refused check", "internal/plan/node.go", "c.Checks.broken() != nil || ", ""},
	{"skip the check after a quarantine", "internal/plan/node.go", "case len(r.Unchecked) > 0:", "case false:"},
	{"wait for slow calls", "act.go", "i > 0 && !e.now().Before(deadline)", "false"},
	{"forget an undo in quarantine", "internal/plan/quarantine.go", "was.Unwiped, was.Undo, unchecked", "was.Unwiped, nil, unchecked"},

	{"leave another tenant's cache", "internal/plan/versions.go", `return k.Root == c.CacheRoot && (tenant == string(c.Tenant) || tenant == string(c.Owner.UID))`, `return tenant != ""`},
	{"keep a cache that was never filled", "internal/plan/versions.go", "filled(*k) && !hidden(*k) && ", ""},
	{"strike a cache from the record before its purge", "internal/plan/purge.go", "m.track(&g, true)\n\tif g.done() {", "m.track(&g, true)\n\tif true {"},
	{"trust a Node that registers again", "internal/plan/sites.go", "return listed && len(m.record.Kept) == 0 &&", "return listed && len(m.record.Kept) < 0 &&"},
	{"make directories before the node is listed", "internal/plan/fill.go", "return m.siteIsNoted()", "return true"},
	{"overlook an edited input", "internal/plan/versions.go", `return k.Contents == cache.Contents || k.Contents == ""`, "return true"},
	{"delete a version under its readers", "internal/plan/pods.go", "return mayMount(p, k) && (", "return false && ("},
	{"fill a version that a failed attempt has written to", "internal/plan/versions.go", " || k.Attempt != c.attemptFor(m, cache)", ""},
	{"show a version before it is filled", "steps.go", "\tadd(cacheSteps(p, step.ShowCaches)...)", "\tstage--\n\tadd(cacheSteps(p, step.ShowCaches)...)"},
	{"seal a batch without counting the quota again", "internal/plan/batch.go", "case held <= claim.Limit:", "case true:"},
	{"backfill past the head's estimate", "../allocator/queue/reserve.go", "r.in != unknown && end <= r.in", "r.in != unknown && end >= 0"},
	{"evict a cluster whose duration is not over", "internal/plan/terms.go", "!end.IsZero() && c.reached(end) && !keepsNotice", "!end.IsZero() && !keepsNotice"},
	{"retire a machine that runs a pod", "internal/plan/machines.go", "IfUnchanged: n.Node, IfEmpty: anyWorkload(),\n\t\t})\n\t}", "IfUnchanged: n.Node,\n\t\t})\n\t}\n\tif machine != nil && !machine.Deleting && n.has(workload) {\nm.calls = append(m.calls, Write{Verb: VerbRetire, Call: Retire{*machine}})\n}"},
	{"buy a machine that is on its way again", "internal/plan/machines.go", "needed += need.New", "needed += need.New + need.Joining"},
	{"open an exclusive node on release", "internal/plan/node.go", "m.edit().ClosedBy = m.closedBy()", `m.edit().ClosedBy = ""`},
	{"open both ends of a broken link", "internal/plan/node.go", " || c.awaitsLinks(m) {", " {"},
	{"repeat a rung", "internal/plan/repair.go", "o.startRung(m, k, m.tried(k))", "o.startRung(m, k, nil)"},
	{"repair a fault that has cleared", "internal/plan/repair.go", "return x.faulty", "return true"},
	{"take an unknown reading for a recovery", "internal/plan/condition.go", "return status == corev1.ConditionTrue || ", "return status != corev1.ConditionTrue || "},
}

// hints names the tests to try first for the mutants that the quick ones miss. They only save time.
var hints = map[string]string{
	"keep half a batch":                             "Interleaving/(both_grow|each_needs_both|names_overlap|one_set)/nodes",
	"lose a seal with its Node":                     "EveryFault/lost-sealer",
	"forget an undo in quarantine":                  "EveryFault/custom-steps",
	"seal a batch without counting the quota again": "EveryFault/queue-limit",
	"retire a machine that runs a pod":              "EveryFault/slow-machine",
	"buy a machine that is on its way again":        "EveryFault/slow-machine",
	"repeat a rung":                                 "EveryFault/repair",
	"repair a fault that has cleared":               "EveryFault/unclear-condition",
	"take an unknown reading for a recovery":        "EveryFault/unclear-condition",
	"open an exclusive node on release":             "EveryFault/exclusive",
	"open both ends of a broken link":               "EveryFault/broken-link",
}

var objection = regexp.MustCompile("(" + strings.Join([]string{
	exclusive, prepared, unasked, noLeak, wholeCache, othersStay, takeEffect, namesCause, reactions, keeps, noWait,
	withinQuota, onTime, noLoop, repairs, retires, "livelock", "lost wake-up",
}, "|") + "): .*")

// TestTheOracleCatchesEachMutant leaves out the comparison of transcripts, which any change would fail.
func TestTheOracleCatchesEachMutant(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			path, err := filepath.Abs(filepath.Join("../../lifecycle", m.file))
			require.NoError(t, err)
			source, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, 1, strings.Count(string(source), m.old), "bring this mutant up to date with %s", m.file)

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
