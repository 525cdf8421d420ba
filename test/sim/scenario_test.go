package sim

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
)

var (
	update = flag.Bool("update", false, "rewrite the transcripts of the scenario files")
	replay = flag.String("replay", "", "a script to run with its whole transcript")
)

// sample returns of how many faults and random runs one is tried. Above 1, only the small races run.
// A flag in place of the variable would keep Go from caching the result.
func sample() int {
	if os.Getenv("SIM_WHOLE") != "" {
		return 1
	}
	return 41
}

// scenario is a file of comments, commands that start with "> ", and their transcript.
type scenario struct{ name, path, text string }

func scenarios(t *testing.T, pattern string) (all []scenario) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		all = append(all, scenario{strings.TrimSuffix(filepath.Base(path), ".txt"), path, string(text)})
	}
	return all
}

func (sc scenario) commands() (commands []string) {
	for line := range strings.Lines(sc.text) {
		if command, ok := strings.CutPrefix(strings.TrimSpace(line), "> "); ok {
			commands = append(commands, command)
		}
	}
	return commands
}

// play returns the file with the transcript that its commands now have.
func (sc scenario) play(s *Sim) string {
	s.Transcript = &strings.Builder{}
	for line := range strings.Lines(sc.text) {
		command, ok := strings.CutPrefix(strings.TrimSpace(line), "> ")
		if ok || line == "\n" || strings.HasPrefix(line, "#") {
			s.Transcript.WriteString(line)
		}
		if ok {
			s.Do(command)
		}
	}
	return s.Transcript.String()
}

func TestScenariosReadAsWritten(t *testing.T) {
	for _, sc := range scenarios(t, "testdata/*/*.txt") {
		t.Run(sc.name, func(t *testing.T) {
			s := New(t.Context())
			got := sc.play(s)
			if *update {
				require.NoError(t, os.WriteFile(sc.path, []byte(got), 0o600))
			} else if diff := cmp.Diff(sc.text, got); diff != "" {
				t.Errorf("the transcript changed; if that is meant, run this test with -update (-want +got):\n%s", diff)
			}
			s.Do("converge")
			require.NoError(t, s.Err())
		})
	}
}

// TestMain replays a script in place of the tests if it is given one.
func TestMain(m *testing.M) {
	if flag.Parse(); *replay == "" {
		debug.SetGCPercent(1600) // Runs are short and leave little alive.
		defaultRapidFlags()
		m.Run()
		return
	}
	s := New(context.Background())
	s.Verbose = true
	fmt.Print(scenario{text: string(must(os.ReadFile(*replay)))}.play(s))
	if s.Err() != nil {
		os.Exit(1)
	}
}
