package lifecycle_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/step"
)

func (s *site) offer(steps ...step.Definition) {
	for _, d := range steps {
		d.Runner = s.StepRunner(d.Name)
		s.backends.Steps = append(s.backends.Steps, d)
	}
	s.restart()
}

func using(spec lifecycle.Spec, name string, inputs map[string]string) lifecycle.Spec {
	spec.Steps = append(spec.Steps, step.Use{Name: name, Inputs: inputs})
	return spec
}

func TestCustomStepsRunInTheirPlacesAndAreUndoneInReverse(t *testing.T) {
	s := newSite(t, 1)
	s.defineGPU(func(*check.Spec) {})
	s.offer(
		step.Definition{Name: "last", Required: true},
		step.Definition{Name: "mount", Required: true, Place: step.BeforeWarmups, NoUndo: true},
		step.Definition{Name: "login", Required: true, Place: step.BeforePull},
		step.Definition{Name: "fabric", Required: true, Place: step.BeforeChecks},
		step.Definition{Name: "unasked"},
	)
	c := s.create("a", checked(warmed(counted(1))))
	s.settle()
	assert.Equal(t, []string{
		"start n1 Step/fabric", "start n1 Check/gpu", "start n1 Step/login", "start n1 PrePull", "start n1 CacheDirs",
		"start n1 Step/mount", "start n1 Warmup/models", "start n1 ShowCaches", "start n1 Step/last", "open n1",
	}, s.took("start", "open", "record n1 Step"))

	c.delete()
	s.settle()
	assert.Equal(t, []string{"start n1 Wipe", "start n1 Undo/last", "start n1 Undo/login", "start n1 Undo/fabric", "release n1"}, s.took("start", "release"))
}

func TestAnUndoIsRecordedFirst(t *testing.T) {
	s := newSite(t, 1)
	s.offer(step.Definition{Name: "fabric"})
	c := s.ready("a", counted(1))

	c.edit(func(spec *lifecycle.Spec) { *spec = using(*spec, "fabric", map[string]string{"id": "7"}) })
	s.until(func() bool { return len(s.Node("n1").Record.Undo) > 0 })
	assert.Empty(t, s.Node("n1").Tasks)
	s.settle()
	assert.Equal(t, []string{"Step/fabric map[id:7]"}, s.Node("n1").Steps)

	c.edit(func(spec *lifecycle.Spec) { spec.Steps = nil })
	s.settle()
	s.wantReadyOn(c, "n1")
	assert.Empty(t, s.Node("n1").Steps)
	assert.Empty(t, s.Node("n1").Record.Undo)
}

func TestNobodysWordReturnsANodeWhoseUndoFails(t *testing.T) {
	s := siteOn(t, fake.New(fake.Options{Inventory: true}), 1)
	s.offer(step.Definition{Name: "fabric"})
	s.SetOutcome(fake.Outcome{Step: "Undo/fabric", Result: fake.Fail, Message: "the switch is down"})
	c := s.ready("a", using(counted(1), "fabric", nil))
	c.delete()
	s.wait(time.Minute)
	assert.True(t, c.gone)
	s.wantProblem(s.pool.Problems, "UndoFailed", "the switch is down")
	require.Error(t, s.engine.Unquarantine(t.Context(), "n1"))

	s.DeleteNode("n1")
	require.NoError(t, s.engine.Unquarantine(t.Context(), "n1"))
	s.wait(time.Minute)
	assert.Equal(t, allocator.Quarantined, s.state("n1"))

	s.AddNode("n1", nil)
	s.SetOutcome(fake.Outcome{})
	s.wait(10 * time.Minute)
	assert.Equal(t, allocator.Idle, s.state("n1"))
	assert.Empty(t, s.Node("n1").Steps)
}

func TestBadUsesAndDefinitionsOfStepsAreRefused(t *testing.T) {
	s := newSite(t, 1)
	s.offer(step.Definition{Name: "fabric", Validate: func(map[string]string) error { return errors.New("give a partition") }})
	c := s.create("a", using(using(using(counted(1), "fabric", nil), "fabric", nil), "sysctl", map[string]string{"a": string(make([]byte, 5000))}))
	s.wantNoWritesFor(time.Minute)
	for _, want := range []string{"give a partition", "steps[1].name: Duplicate", "no such step", "steps[2].inputs: Too long"} {
		s.wantProblem(c.Status.Problems, want)
	}

	s.backends.Steps = []step.Definition{{Name: "No", Place: "Somewhere", Timeout: -1}}
	_, err := lifecycle.New(s.backends, s.opts)
	for _, want := range []string{"Steps[0].Name", "Steps[0].Place", "Steps[0].Runner", "negative"} {
		assert.ErrorContains(t, err, want)
	}
}
