package plan_test

import (
	"go/build"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	module  = "github.com/paddock/paddock"
	planner = module + "/lifecycle/internal/plan/"
)

// layers are as in the package comment.
var layers = []string{"member", "ticket", "node", "size", "health", "debt", "share", "cache", "task", "base"}

// An adapter lies beneath the package of its interface, so that listing those packages rules out every adapter.
func TestThePlannerImportsNothingThatDoesIO(t *testing.T) {
	pure := []string{
		"cmp", "fmt", "iter", "maps", "math", "reflect", "slices", "strconv", "strings", "time",
		"k8s.io/api/core/v1",
		module, module + "/allocator", module + "/allocator/provision", module + "/allocator/queue", module + "/allocator/reservation",
		module + "/check", module + "/isolation", module + "/prepull", module + "/warmup",
		module + "/internal/compare", module + "/internal/digest", module + "/internal/fit", module + "/internal/taints", module + "/internal/text",
		module + "/lifecycle/internal/pace", module + "/lifecycle/reason", module + "/lifecycle/step",
	}
	for _, dir := range append([]string{"."}, layers...) {
		for _, path := range importsOf(t, dir) {
			if !strings.HasPrefix(path, "k8s.io/apimachinery/") && !strings.HasPrefix(path, planner) {
				assert.Contains(t, pure, path, "%s takes no context and holds no backend; return a Write instead", dir)
			}
		}
	}
}

func TestEachPackageImportsOnlyThoseBelowIt(t *testing.T) {
	for i, dir := range layers {
		for _, path := range importsOf(t, dir) {
			if other, isPlanners := strings.CutPrefix(path, planner); isPlanners {
				assert.Contains(t, layers[i+1:], other, "imported by %s", dir)
			}
		}
	}
}

func importsOf(t *testing.T, dir string) []string {
	pkg, err := build.ImportDir(dir, 0)
	require.NoError(t, err)
	require.NotEmpty(t, pkg.Imports)
	return pkg.Imports
}
