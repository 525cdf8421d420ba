package fake

// These tests are about the conformance suites: they object to a backend that
// breaks a rule, name that rule, and accept what the contract leaves open.

import (
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/checktest"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/isolationtest"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/prepull/prepulltest"
	"github.com/paddock/paddock/warmup"
	"github.com/paddock/paddock/warmup/warmuptest"
)

func TestAWarmerThatKnowsNoDigestsConforms(t *testing.T) {
	prepulltest.Run(t, spoiled{newHarness(Options{})})
}

// brokenRule tells a copy of the test binary to run the suite that must fail.
const brokenRule = "PADDOCK_TEST_BROKEN_RULE"

func TestASuiteNamesTheRuleThatABackendBreaks(t *testing.T) {
	h := spoiled{newHarness(Options{})}
	suites := map[string]func(*testing.T){
		"a disruption budget refuses an eviction but not a deletion":            func(t *testing.T) { isolationtest.RunDrainer(t, h) },
		"an owned namespace is kept, disowned or deleted as asked":              func(t *testing.T) { isolationtest.RunWorkspace(t, h) },
		"guards are listed by owner and by manager":                             func(t *testing.T) { isolationtest.RunGuard(t, h) },
		"making directories sweeps away what is not kept":                       func(t *testing.T) { warmuptest.RunWarmer(t, h) },
		"a removed volume goes, and comes back under the same claim name":       func(t *testing.T) { warmuptest.RunVolumes(t, h) },
		"a running task can be removed, and an unknown key is no error":         func(t *testing.T) { checktest.RunChecker(t, h) },
		"only the same manager and check undo a drain":                          func(t *testing.T) { checktest.RunDrainer(t, h) },
		"a deleted or re-created node is gone, and its successor is left alone": func(t *testing.T) { checktest.RunReporter(t, h) },
	}
	if run := suites[os.Getenv(brokenRule)]; run != nil {
		run(t)
		return
	}
	for rule := range suites {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), brokenRule+"="+rule)
		output, err := child.CombinedOutput()
		assert.Error(t, err, rule)
		assert.Contains(t, string(output), "broken rule: "+rule)
	}
}

// spoiled hands out backends that each differ from the fake's in one way.
type spoiled struct{ harness }

// polled stands in for the events that a wrapper hides.
type polled struct{}

func (polled) PollInterval() time.Duration { return time.Second }

type withoutDigests struct {
	prepull.ImageWarmer
	polled
}

func (h spoiled) NewWarmer(t *testing.T) prepull.ImageWarmer {
	return withoutDigests{ImageWarmer: h.harness.NewWarmer(t)}
}

func (w withoutDigests) Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error) {
	tasks, err := w.ImageWarmer.Observe(ctx, owner)
	for i := range tasks {
		tasks[i].Digests = nil
	}
	return tasks, err
}

type ignoresBudgets struct{ isolation.Drainer }

func (h spoiled) NewDrainer(t *testing.T) isolation.Drainer {
	return ignoresBudgets{h.harness.NewDrainer(t)}
}

func (d ignoresBudgets) Evict(ctx context.Context, pod isolation.Pod) error {
	return d.Delete(ctx, pod)
}

type alwaysDeletes struct{ isolation.Workspace }

func (h spoiled) NewWorkspace(t *testing.T) isolation.Workspace {
	return alwaysDeletes{h.harness.NewWorkspace(t)}
}

func (w alwaysDeletes) Remove(ctx context.Context, owner paddock.Owner, _ isolation.NamespaceFate) error {
	return w.Workspace.Remove(ctx, owner, isolation.DeleteNamespace)
}

type listsAll struct{ isolation.Guard }

func (h spoiled) NewGuard(t *testing.T) isolation.Guard { return listsAll{h.harness.NewGuard(t)} }

func (g listsAll) List(ctx context.Context, owner paddock.Owner) ([]isolation.Guarded, error) {
	return g.Guard.List(ctx, paddock.Owner{Manager: owner.Manager})
}

type keepsOnlyOne struct{ warmup.CacheWarmer }

func (h spoiled) NewCacheWarmer(t *testing.T) warmup.CacheWarmer {
	return keepsOnlyOne{h.harness.NewCacheWarmer(t)}
}

func (w keepsOnlyOne) Start(ctx context.Context, r warmup.Request) error {
	r.Keep = r.Keep[max(len(r.Keep)-1, 0):]
	return w.CacheWarmer.Start(ctx, r)
}

type keepsVolumes struct{ warmup.Volumes }

func (h spoiled) NewVolumes(t *testing.T) warmup.Volumes {
	return keepsVolumes{h.harness.NewVolumes(t)}
}

func (keepsVolumes) Remove(context.Context, warmup.Volume) error { return nil }

type keepsTasks struct{ check.Checker }

func (h spoiled) NewChecker(t *testing.T) check.Checker { return keepsTasks{h.harness.NewChecker(t)} }

func (keepsTasks) Remove(context.Context, paddock.TaskKey) error { return nil }

type confusesChecks struct{ check.Drainer }

func (h spoiled) NewCheckDrainer(t *testing.T) check.Drainer {
	return confusesChecks{h.harness.NewCheckDrainer(t)}
}

func (d confusesChecks) Undrain(ctx context.Context, r check.DrainRequest) error {
	r.Check = "gpu"
	return d.Drainer.Undrain(ctx, r)
}

type hidesGone struct{ check.Reporter }

func (h spoiled) NewReporter(t *testing.T) check.Reporter { return hidesGone{h.harness.NewReporter(t)} }

func (r hidesGone) Set(ctx context.Context, c check.Condition) error {
	_ = r.Reporter.Set(ctx, c)
	return nil
}
