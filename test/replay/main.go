// Command replay runs a trace of whole-node jobs through the queue's policy, and prints
// how long they waited. Nodes are prepared and released in no time.
//
//	go run ./test/replay -nodes 100 [-starts] trace.csv
//
// The trace has a header, and the columns submit_s, nodes, run_s and requested_s. A job
// asks for requested_s as its duration, and ends after run_s or then, whichever is sooner.
// With a column team, each team is a queue with no limits, and they share the pool fairly.
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"
)

const hour = 3600.0

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "replay:", err)
		os.Exit(1)
	}
}

func run(args []string, stdout io.Writer) error {
	flags := flag.NewFlagSet("replay", flag.ContinueOnError)
	nodes := flags.Int("nodes", 0, "the size of the pool")
	halfLife := flags.Duration("half-life", 7*24*time.Hour, "that of fair share; 0 turns it off")
	starts := flags.Bool("starts", false, "print each job's start second, in the file's order, in place of the summary")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *nodes < 1 || flags.NArg() != 1 {
		return errors.New("give -nodes N, and then one trace file")
	}
	jobs, err := readTrace(flags.Arg(0), *nodes)
	if err != nil {
		return err
	}
	replay(jobs, *nodes, *halfLife)

	out := bufio.NewWriter(stdout)
	if *starts {
		for _, j := range jobs {
			fmt.Fprintln(out, j.start)
		}
	} else {
		summarize(out, jobs, *nodes)
		summarizeTeams(out, jobs)
	}
	return out.Flush()
}

// summarize prints the mean bounded slowdown, and the waits of jobs that need over half the pool.
func summarize(out io.Writer, jobs []*job, nodes int) {
	const shortest = 10
	var slowdown, waited, longest float64
	large := 0
	for _, j := range jobs {
		wait := float64(j.start - j.submit)
		slowdown += max(1, (wait+float64(j.run))/float64(max(j.run, shortest)))
		if 2*j.nodes > nodes {
			large++
			waited += wait
			longest = max(longest, wait)
		}
	}
	fmt.Fprintf(out, "%d jobs, slowdown %.1f\n", len(jobs), slowdown/float64(len(jobs)))
	if large > 0 {
		fmt.Fprintf(out, "%d large jobs waited %.1f h on average, and at most %.1f h\n", large, waited/float64(large)/hour, longest/hour)
	}
}

// summarizeTeams prints the waits of the light teams, which use at most an even share of all node-hours, and anybody's longest.
func summarizeTeams(out io.Writer, jobs []*job) {
	used, total := map[string]int{}, 0
	for _, j := range jobs {
		used[j.team] += j.nodes * j.run
		total += j.nodes * j.run
	}
	if len(used) < 2 {
		return
	}
	var light, waited, longest int
	for _, j := range jobs {
		wait := j.start - j.submit
		longest = max(longest, wait)
		if used[j.team]*len(used) <= total {
			light++
			waited += wait
		}
	}
	fmt.Fprintf(out, "%d jobs of light teams waited %.1f h on average, and no job of the %d teams over %.1f h\n",
		light, float64(waited)/float64(light)/hour, len(used), float64(longest)/hour)
}
