package sim

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/internal/world"
)

func TestEveryFaultAtEveryCall(t *testing.T) {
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
			var trace []world.Call
			s := New(t.Context())
			s.Trace = func(call world.Call) { trace = append(trace, call) }
			for _, command := range commands {
				s.Do(command)
			}
			require.NoError(t, s.Err())
			calls.Add(int64(len(trace)))

			seen := map[uint64]bool{}
			for i, call := range trace {
				faults := []Fault{Error, Lost, Crash, Stale}
				if call.Write {
					faults = append(faults, LostAndStale)
				}
				for j, fault := range faults {
					if (i*len(faults)+j)%sample != 0 {
						continue
					}
					s := New(t.Context())
					if runs.Add(1); runWithFault(s, commands, i+1, fault, seen) {
						whole.Add(1)
					}
					require.NoError(t, s.Err())
				}
			}
		})
	}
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
