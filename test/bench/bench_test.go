//go:build e2e

// Package bench measures the example operator beside the floor: a bare loop
// that makes only the requests without which the work cannot be done. It
// prints figures and asserts none. Run it with "make bench".
package bench

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/test/labtest"
)

var (
	only     = flag.String("rows", "", "The rows to measure, with commas. The default is all but once.")
	size     = flag.Int("nodes", 1000, "Simulated nodes in a cluster. The large rows have five times as many, and four pods on each.")
	rounds   = flag.Int("rounds", 3, "How many measurements each median is of.")
	restFor  = flag.Duration("rest", 30*time.Second, "How long to count requests at rest.")
	imageMB  = flag.Int("image-mb", 200, "The size of the image in the row warm, and of the cache in the rows kept and once.")
	profiles = flag.String("profile", "", "An absolute folder for CPU profiles of the operator, named ROW-N.pprof.")
)

// rows are in the order in which they make the lab grow.
var rows = []struct {
	name      string
	kubelets  bool
	benchmark func(*bench)
}{
	{"real", true, (*bench).real},
	{"job", true, (*bench).job},
	{"dead", true, (*bench).dead},
	{"warm", true, (*bench).warm},
	{"kept", true, (*bench).kept},
	{onceRow, true, (*bench).once},
	{"files", false, (*bench).files},
	{"queue", false, (*bench).queue},
	{"next", false, (*bench).next},
	{"jobs", false, (*bench).jobs},
	{"fence", false, (*bench).fence},
	{"standby", false, (*bench).standby},
	{"spare", false, (*bench).spare},
	{"demand", false, (*bench).demand},
	{"grow", false, (*bench).grow},
	{"steps", false, (*bench).steps},
	{"beside", false, (*bench).beside},
	{"rest", false, (*bench).rest},
	{"many", false, (*bench).many},
	{"large", false, (*bench).large},
	{"memory", false, (*bench).memory},
}

// onceRow runs only by itself, since its many kubelets would slow the other rows.
const onceRow = "once"

func chosen(row string) bool {
	if row == onceRow {
		return *only == onceRow
	}
	return *only == "" || slices.Contains(strings.Split(*only, ","), row)
}

func TestMain(m *testing.M) {
	flag.Parse()
	opts := labtest.Options{Simulated: 1, Build: []string{labtest.OperatorPackage, labtest.AgentPackage}}
	var names []string
	for _, row := range rows {
		if names = append(names, row.name); row.kubelets && chosen(row.name) {
			opts.Nodes = realNodes
		}
	}
	if chosen(onceRow) {
		opts.Nodes = onceNodes + 1
	}
	unknown := func(name string) bool { return name != "" && (!slices.Contains(names, name) || !chosen(name)) }
	if slices.ContainsFunc(strings.Split(*only, ","), unknown) || *size < smallCluster || *rounds < 1 || *imageMB < 1 {
		fmt.Fprintf(os.Stderr, "-rows takes %s, but once only alone; -nodes at least %d; -rounds and -image-mb at least 1\n", strings.Join(names, ","), smallCluster)
		os.Exit(2)
	}
	labtest.Main(m, opts)
}

func TestBench(t *testing.T) {
	b := newBench(t)
	for _, row := range rows {
		if chosen(row.name) {
			t.Run(row.name, func(t *testing.T) {
				b.t, b.row = t, row.name
				row.benchmark(b)
			})
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nWork\tPaddock\tCompared with\tRatio\tTarget")
	for _, line := range b.table {
		fmt.Fprintln(table, line)
	}
	require.NoError(t, table.Flush())
}

// sample is one measurement.
type sample struct {
	took time.Duration
	cpu  cpuTimes
	// requests are the operator's, and others those of Kubernetes's own components and the test.
	requests, others []labtest.Request
}

// cpuTimes is keyed by program.
type cpuTimes map[string]time.Duration

func (c cpuTimes) String() string {
	var parts []string
	for _, program := range slices.SortedFunc(maps.Keys(c), func(a, b string) int { return int(c[b] - c[a]) }) {
		if c[program] >= 10*clockTick {
			parts = append(parts, program+" "+seconds(c[program]))
		}
	}
	return strings.Join(parts, ", ")
}

type samples []sample

func (s samples) median() sample {
	return slices.SortedFunc(slices.Values(s), func(a, b sample) int { return int(a.took - b.took) })[len(s)/2]
}

func (s samples) String() string {
	var times []string
	for _, one := range s {
		times = append(times, seconds(one.took))
	}
	return strings.Join(times, ", ")
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3g s", d.Seconds()) }

// tally returns a line such as "3 patch nodes, 1 patch nodes (422)". It leaves out watches.
func tally(requests []labtest.Request) string {
	counts := map[string]int{}
	for _, r := range requests {
		kind := r.Verb + " " + r.Resource
		if r.Code >= 300 {
			kind += fmt.Sprintf(" (%d)", r.Code)
		}
		if r.Verb != "watch" {
			counts[kind]++
		}
	}
	if len(counts) == 0 {
		return "no request"
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[kind], kind))
	}
	return strings.Join(parts, ", ")
}

func (b *bench) report(work, result, baseline, ratio, target string) {
	line := strings.Join([]string{work, result, baseline, ratio, target}, "\t")
	b.t.Log(line)
	b.table = append(b.table, line)
}

// compare reports the ratio of two medians. It logs each round, and the CPU time and requests in the median one.
func (b *bench) compare(work string, got samples, baseline string, base samples, target string) {
	m, took := got.median(), base.median().took
	b.report(work, seconds(m.took), baseline+" "+seconds(took), fmt.Sprintf("%.2f", float64(m.took)/float64(took)), target)
	b.t.Logf("rounds: %s; %s: %s", got, baseline, base)
	b.t.Logf("CPU: %s; %s: %s", m.cpu, baseline, base.median().cpu)
	b.t.Logf("the operator's requests: %s", tally(m.requests))
	b.t.Logf("others' requests: %s", tally(m.others))
}
