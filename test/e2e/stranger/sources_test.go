// Package stranger tests Paddock as a dependency of another module.
package stranger

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// code returns the lines of Go text that are neither empty nor comments, without their indentation.
func code(text string) []string {
	var lines []string
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "//") {
			lines = append(lines, line)
		}
	}
	return lines
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestTheWiringTakesAtMostThirtyLines(t *testing.T) {
	_, afterImports, ok := strings.Cut(read(t, "testdata/trainer/wiring.go"), "\n)\n")
	require.True(t, ok)
	assert.LessOrEqual(t, len(code(afterImports)), 30)
	assert.NotContains(t, read(t, "testdata/trainer/main.go"), "paddock", "wiring that is not counted")
}

func TestTheManualsSnippetsAreFromCodeThatIsCompiled(t *testing.T) {
	var compiled []string
	for _, path := range []string{
		"testdata/trainer/types.go", "testdata/trainer/wiring.go", "testdata/trainer/workload.go", "testdata/trainer/wiring_test.go",
		"../../../examples/service/main.go",
	} {
		compiled = append(compiled, code(read(t, path))...)
	}
	for _, page := range []string{"docs/embedding.md"} {
		snippets := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, "../../../"+page), -1)
		require.NotEmpty(t, snippets, page)
		for _, snippet := range snippets {
			found := strings.Contains(strings.Join(compiled, "\n"), strings.Join(code(snippet[1]), "\n"))
			assert.True(t, found, "no compiled file has this from %s:\n%s", page, snippet[1])
		}
	}
}
