package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/internal/world"
)

func TestEveryFaultAtEveryCall(t *testing.T) {
	t.Parallel()
	all := scenarios(t, "testdata/life/*.txt")
	var calls, runs, whole atomic.Int64
	t.Cleanup(func() {
		report("faults: %d scenarios, %d backend calls, %d faults injected, %d runs not merged with an earlier one",
			len(all), calls.Load(), runs.Load(), whole.Load())
	})
	for _, sc := range all {
		t.Run(sc.name, func(t *testing.T) {
			t.Parallel()
			commands := sc.commands()
			trace := distinctCalls(t, commands)
			calls.Add(int64(len(trace)))

			seen := map[uint64]bool{}
			for i, call := range trace {
				faults := []Fault{Error, Lost, Crash, Stale}
				if call.write {
					faults = append(faults, LostAndStale)
				}
				for j, fault := range faults {
					if (i*len(faults)+j)%sample() != 0 {
						continue
					}
					s := New(t.Context())
					if runs.Add(1); runWithFault(s, commands, call.number, fault, seen) {
						whole.Add(1)
					}
					require.NoError(t, s.Err())
				}
			}
		})
	}
}

// numbered is a backend call.
type numbered struct {
	number int
	write  bool
}

// distinctCalls runs a script, and returns its calls. It leaves out the reads of a pass that only
// repeats an earlier one, with no command, write or kubelet's step in between.
func distinctCalls(t *testing.T, commands []string) (calls []numbered) {
	t.Helper()
	s := New(t.Context())
	firstBy := map[string]*pass{}
	s.Trace = func(call world.Call) {
		p := s.passing
		read := fmt.Sprint(len(s.script), s.Writes, s.steps, p, call)
		if firstBy[read] = cmp.Or(firstBy[read], p); firstBy[read] == p || call.Write {
			calls = append(calls, numbered{s.Calls, call.Write})
		}
	}
	for _, command := range commands {
		s.Do(command)
	}
	require.NoError(t, s.Err())
	return calls
}

// runWithFault gives the nth call a fault. A cache that it stalls misses what the
// script does next too, and catches up only after the wait that follows that. The
// run ends early, and reports false, in a state that an earlier one has gone on from.
func runWithFault(s *Sim, commands []string, n int, fault Fault, seen map[uint64]bool) bool {
	for strings.HasPrefix(commands[0], "options") {
		s.Do(commands[0])
		commands = commands[1:]
	}
	s.Do(fmt.Sprintf("at %d %s", n, fault))
	waits := 0
	for i, command := range commands {
		s.Do(command)
		if s.Calls < n || command != "settle" && !strings.HasPrefix(command, "wait") {
			continue
		}
		if waits++; waits == 2 {
			s.Do("resume")
		}
		if waits >= 2 || fault != Stale && fault != LostAndStale {
			state := hashOf(i, s.hash())
			if seen[state] && !slices.ContainsFunc(s.replicas, (*replica).lags) {
				return false
			}
			seen[state] = true
		}
	}
	s.Do("converge")
	return true
}

// report prints counts whether or not the tests are verbose.
func report(format string, args ...any) { fmt.Printf(format+"\n", args...) }
