package sim

import (
	"context"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var only = flag.String("features", "", "the features that every random run has, separated by commas")

// TestRandomRuns has a fixed seed. With -rapid.seed=0 it picks one, and prints it on failure.
func TestRandomRuns(t *testing.T) {
	t.Parallel()
	var runs, steps, calls, writes int
	forAll(t, script, func(s *Sim) {
		runs, steps, calls, writes = runs+1, steps+len(s.script), calls+s.Calls, writes+s.Writes
	})
	report("random: %d runs, %d steps, %d backend calls, %d writes", runs, steps, calls, writes)
}

// TestRandomQueues has faults and two programs, but nothing else that an estimate would have to allow for.
func TestRandomQueues(t *testing.T) {
	t.Parallel()
	var runs, kept, notices int
	forAll(t, calmQueue, func(s *Sim) { runs, kept, notices = runs+1, kept+s.oracle.kept, notices+s.oracle.notices })
	report("queues: %d runs, %d estimates kept, %d pre-emptions", runs, kept, notices)
	require.Positive(t, kept)
	require.Positive(t, notices)
}

// defaultRapidFlags sets those that the command line has not. It runs before the tests, which read them side by side.
func defaultRapidFlags() {
	set := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { set[f.Name] = true })
	for name, value := range map[string]string{
		"rapid.seed": "1", "rapid.checks": fmt.Sprint(max(1000/sample(), 75)), "rapid.nofailfile": "true", "rapid.shrinktime": "1ms",
	} {
		if set[name] {
			continue
		}
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// forAll runs scripts to their end, and hands over each simulation that broke no promise.
func forAll(t *testing.T, scripts *rapid.Generator[[]string], passed func(*Sim)) {
	t.Helper()
	rapid.Check(t, func(rt *rapid.T) {
		lines := scripts.Draw(rt, "script")
		s := converged(t.Context(), lines)
		if s.err != nil {
			rt.Fatal(converged(t.Context(), shrink(t.Context(), lines)).Err())
		}
		passed(s)
	})
}

func converged(ctx context.Context, lines []string) *Sim {
	s := New(ctx)
	for _, line := range lines {
		s.Do(line)
	}
	s.Do("converge")
	return s
}

var particulars = regexp.MustCompile(`(?s)\d+|[;{\n].*`)

// shrink drops lines for as long as the script fails in the same way. Any subset of a
// script is one, so this gets much further than shrinking the random draws.
func shrink(ctx context.Context, lines []string) []string {
	kind := func(lines []string) string {
		return particulars.ReplaceAllString(fmt.Sprint(converged(ctx, lines).err), "")
	}
	want := kind(lines)
	for before := 0; before != len(lines); {
		before = len(lines)
		for size := (len(lines) + 1) / 2; size > 0; size /= 2 {
			for i := len(lines) - size; i >= 0; i -= size {
				shorter := slices.Concat(lines[:i], lines[i+size:])
				if kind(shorter) == want {
					lines = shorter
				}
			}
		}
	}
	return lines
}
