package plan_test

import (
	"go/build"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/dump"
)

// purely plans twice, and fails the test if the plans differ or the input has changed.
// Every plan of every table is made through it.
func purely[Want, Seen, Plan any](t *testing.T, planner func(*Want, *Seen) *Plan, want *Want, seen *Seen) *Plan {
	input := func() string { return dump.ForHash(want) + dump.ForHash(seen) }
	before := input()
	first, second := planner(want, seen), planner(want, seen)
	require.Equal(t, before, input(), "planning has changed its input")
	require.Equal(t, first, second, "the same input has given two plans")
	return first
}

// An adapter lies beneath the package of its interface, so that listing those packages rules out every adapter.
func TestThePlannerImportsNothingThatDoesIO(t *testing.T) {
	const module = "github.com/paddock/paddock"
	pure := []string{
		"cmp", "fmt", "iter", "maps", "math", "reflect", "slices", "strconv", "strings", "time",
		"k8s.io/api/core/v1",
		module, module + "/allocator", module + "/allocator/provision", module + "/allocator/queue",
		module + "/check", module + "/isolation", module + "/prepull", module + "/warmup",
		module + "/internal/digest", module + "/internal/fit", module + "/internal/taints", module + "/internal/text",
		module + "/lifecycle/internal/pace", module + "/lifecycle/internal/plan/ticket", module + "/lifecycle/reason", module + "/lifecycle/step",
	}
	planner, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	require.NotEmpty(t, planner.Imports)
	for _, path := range planner.Imports {
		if !strings.HasPrefix(path, "k8s.io/apimachinery/") {
			assert.Contains(t, pure, path, "the planner takes no context and holds no backend; return a Write instead")
		}
	}
}
