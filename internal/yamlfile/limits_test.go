package yamlfile

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// lines joins what format makes of each number from 1 to n, and of the number before it.
func lines(n int, format string) string {
	var out strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintf(&out, format, i, i-1)
	}
	return out.String()
}

// allocated bounds both the memory and the work of fn, whatever the machine's load.
func allocated(fn func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAFileOverALimitIsRefusedCheaplyAndIsToldTheLimit(t *testing.T) {
	const megabyte = 1 << 20
	repeat := strings.Repeat
	for name, c := range map[string]struct {
		content string
		want    error
	}{
		"an alias within its anchor":  {"a: &a [*a]\n#" + repeat("x", 2*megabyte), errDepth},
		"a merge within its anchor":   {"a: &a {<<: *a}", errDepth},
		"a chain of aliases":          {"a0: &a0 [x]\n" + lines(4000, "a%[1]d: &a%[1]d [*a%[2]d]\n"), errDepth},
		"aliases that multiply":       {"a0: &a0 [x]\n" + lines(30, "a%[1]d: &a%[1]d [*a%[2]d, *a%[2]d, *a%[2]d]\n"), errDocumentValues},
		"aliases of a long text":      {"a: &a " + repeat("x", megabyte) + "\nb: [" + repeat("*a,", 1000) + "]", errAliasedBytes},
		"a flat list":                 {"a: [" + repeat("x,", 2*megabyte) + "]", errMarks},
		"a flat list, a line an item": {repeat("- x\n", megabyte), errMarks},
		"a flat list in JSON":         {"[" + repeat("1,", 2*megabyte) + "1]", errMarks},
		"a flat mapping":              {lines(megabyte/2, "k%[1]d:\n"), errMarks},
		"comments":                    {repeat("#\n\n", megabyte), errMarks},
		"separators":                  {repeat("---\n", megabyte), errDocuments},
		"a run of JSON":               {repeat("{}\n", megabyte), errDocuments},
		"deep lists":                  {"a: " + repeat("[", 5000) + repeat("]", 5000), errDepth},
		"deep JSON":                   {repeat(`{"a":`, 5000) + "1" + repeat("}", 5000), errDepth},
	} {
		var err error
		cost := allocated(func() { _, err = Read(strings.NewReader(c.content)) })
		assert.ErrorIs(t, err, c.want, name)
		assert.Less(t, cost, uint64(200*megabyte), name)
	}
}

func TestDocumentsShareTheLimitOfTheirFile(t *testing.T) {
	left := newBudget("")
	items := make([]any, maxDocumentValues-1)
	for _, want := range []error{nil, nil, nil, nil, nil, errFileValues} {
		require.NoError(t, left.startDocument(nil))
		assert.Equal(t, want, left.spendJSON(items, 0))
	}
}

func TestAHugeFileIsRefusedWithoutBeingReadToItsEnd(t *testing.T) {
	huge := strings.NewReader(strings.Repeat(" ", (maxFileMiB+1)<<20))
	_, err := Read(io.MultiReader(huge, iotest.ErrReader(io.ErrNoProgress)))
	assert.ErrorContains(t, err, "over 32 MiB")
}

func TestAKeyMayOverrideOneThatIsMergedIn(t *testing.T) {
	docs, err := Read(strings.NewReader("a: &a {x: 1, z: 1}\nb: {<<: *a, x: 2}"))
	require.NoError(t, err)
	require.Len(t, docs, 1)
	assert.JSONEq(t, `{"a": {"x": 1, "z": 1}, "b": {"x": 2, "z": 1}}`, string(docs[0].JSON))
}
