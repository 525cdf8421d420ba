package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const header = "submit_s,nodes,run_s,requested_s\n"

// replayed runs the command on a trace, for a pool of four nodes.
func replayed(t *testing.T, trace string, flags ...string) (string, error) {
	path := filepath.Join(t.TempDir(), "trace.csv")
	require.NoError(t, os.WriteFile(path, []byte(trace), 0o600))
	var out strings.Builder
	err := run(append(flags, "-nodes", "4", path), &out)
	return out.String(), err
}

func TestWhenJobsStart(t *testing.T) {
	for name, c := range map[string]struct{ jobs, starts string }{
		"at once if they fit":                            {"0,2,100,100\n5,2,100,100\n", "0 5"},
		"in the file's order within one second":          {"0,4,100,100\n0,4,10,10\n", "0 100"},
		"in order of arrival, printed in the file's":     {"50,4,10,10\n0,4,100,100\n", "100 0"},
		"when the one before ends early":                 {"0,4,30,100\n1,4,10,10\n", "0 30"},
		"when the one before is ended at what it asked":  {"0,4,500,100\n1,4,10,10\n", "0 100"},
		"when one that asked for no end has ended":       {"0,4,500,0\n1,4,10,10\n", "0 500"},
		"in the second in which one of no length starts": {"0,4,0,10\n0,4,10,10\n", "0 0"},
		"ahead of the head if they ask for little":       {"0,2,100,100\n1,4,10,10\n2,2,10,98\n", "0 100 2"},
		"behind it if they ask for a second more":        {"0,2,100,100\n1,4,10,10\n2,2,10,99\n", "0 100 110"},
	} {
		t.Run(name, func(t *testing.T) {
			out, err := replayed(t, header+c.jobs, "-starts")
			require.NoError(t, err)
			assert.Equal(t, strings.Fields(c.starts), strings.Fields(out))
		})
	}
}

func TestATeamThatHasHadThePoolGoesAfterOneThatHasNot(t *testing.T) {
	const trace = "team," + header + "a,0,4,1000,1000\na,1,4,10,10\na,2,4,10,10\nb,3,4,10,10\n"
	for halfLife, starts := range map[string]string{"168h": "0 1000 1020 1010", "0": "0 1000 1010 1020"} {
		out, err := replayed(t, trace, "-starts", "-half-life", halfLife)
		require.NoError(t, err)
		assert.Equal(t, strings.Fields(starts), strings.Fields(out))
	}
}

// The jobs start at 0, 3600, 5400 and 30, so their slowdowns are 1, 2.99, 9.97 and 1.
func TestTheSummaryHasTheSlowdownAndTheWaitOfLargeJobs(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run([]string{"-nodes", "4", "testdata/small.csv"}, &out))
	assert.Equal(t, "4 jobs, slowdown 3.7\n1 large jobs waited 1.0 h on average, and at most 1.0 h\n", out.String())
}

func TestATraceAsPeopleSaveItReadsLikeACleanOne(t *testing.T) {
	for name, trace := range map[string]string{
		"from Windows":             "\ufeffsubmit_s,nodes,run_s,requested_s\r\n0,4,100,100\r\n1,4,10,10\r\n",
		"with spaces and capitals": "Submit_S, Nodes, run_s, requested_s\n0, 4, 100, 100\n1, 4, 10, 10",
		"with empty rows":          header + "0,4,100,100\n\n  \n,,,\n1,4,10,10\n,,,\n",
		"with other columns":       "user,requested_s,run_s,nodes,submit_s\nx,100,100,4,0\ny,10,10,4,1\n",
	} {
		t.Run(name, func(t *testing.T) {
			out, err := replayed(t, trace, "-starts")
			require.NoError(t, err)
			assert.Equal(t, "0\n100\n", out)
		})
	}
}

func TestABadTraceIsRefusedWithItsCause(t *testing.T) {
	for trace, want := range map[string]string{
		"":                                   "is empty",
		header:                               "has no jobs",
		"submit_s;nodes;run_s;requested_s\n": "with commas between them",
		"submit_s,nodes,run_s\n":             "it lacks requested_s",
		header + "0,1,1,1\n0,5,1,1\n":        "line 3: the job needs 5 nodes, and must need from 1 to 4",
		header + "0,0,1,1\n":                 "line 2: the job needs 0 nodes",
		header + "0,1,-1,1\n":                `line 2: run_s is "-1"`,
		header + "0,1,1\n":                   "line 2 has 3 fields, and the header has 4",
	} {
		out, err := replayed(t, trace)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, out)
	}
}

func TestThePoolsSizeMustBeGiven(t *testing.T) {
	assert.ErrorContains(t, run([]string{"testdata/small.csv"}, &strings.Builder{}), "give -nodes N")
}
