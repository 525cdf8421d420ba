package sim

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/lifecycle"
)

// race is two clusters, each on an engine of its own that also schedules, with work to do at the same moment.
type race struct {
	name, nodes string
	// before runs in peace, and start sets the race off.
	before, start []string
	// caches gives the engines every backend, and makes the kubelets a third party to the race.
	caches bool
	// large ones are left out when the work is thinned.
	large bool
}

func wants(a, b string) []string {
	return []string{"apply a on=primary {nodes: " + a + "}", "apply b on=rival {nodes: " + b + "}"}
}

var races = []race{
	{name: "one node for two", nodes: "n1", start: wants("{count: 1}", "{names: [n1]}")},
	{name: "each needs both nodes", nodes: "n1 n2", start: wants("{count: 2}", "{count: 2}")},
	{name: "each needs two of three", large: true, nodes: "n1 n2 n3", start: wants("{count: 2}", "{count: 2}")},
	{name: "both fit", large: true, nodes: "n1 n2 n3", start: wants("{count: 2}", "{count: 1}")},
	{name: "names overlap", large: true, nodes: "n1 n2 n3", start: wants("{names: [n1, n2]}", "{names: [n2, n3]}")},
	{name: "both grow into the last node", large: true, nodes: "n1 n2 n3", before: wants("{count: 1}", "{count: 1}"), start: wants("{count: 2}", "{count: 2}")},
	{name: "a node changes hands", nodes: "n1", before: wants("{count: 1}", "{count: 0}"), start: wants("{count: 0}", "{count: 1}")},
	{name: "two nodes are swapped", large: true, nodes: "n1 n2", before: wants("{names: [n1]}", "{names: [n2]}"), start: wants("{names: [n2]}", "{names: [n1]}")},
	{name: "one set of names holds the other", large: true, nodes: "n1 n2 n3", start: wants("{names: [n1, n2, n3]}", "{names: [n2, n3]}")},
	{name: "a stale cache claims a taken node", large: true, nodes: "n1 n2 n3", before: wants("{count: 0}", "{count: 0}"),
		start: append(wants("{count: 2}", "{count: 2}"), "stall nodes records on=rival")},
	{name: "a warm node changes hands", large: true, nodes: "n1", caches: true,
		before: wants("{count: 1}"+warm, "{count: 0}"+warm), start: wants("{count: 0}", "{count: 1}")},
}

const warm = ", warmups: [{name: jars, image: tools, mountPath: /jars}]"

func TestEveryInterleavingOfTwoEngines(t *testing.T) {
	t.Parallel()
	var done, states, runs atomic.Int64
	t.Cleanup(func() {
		report("interleavings: %d races, %d states, %d schedules", done.Load(), states.Load(), runs.Load())
	})
	for _, r := range races {
		for _, store := range []string{"nodes", "inventory"} {
			if r.large && sample() > 1 {
				continue
			}
			t.Run(r.name+"/"+store, func(t *testing.T) {
				t.Parallel()
				e := explorer{race: r, store: store, seen: map[uint64]int{}, todo: [][]int{nil}}
				for len(e.todo) > 0 {
					require.NoError(t, e.next(New(t.Context())))
				}
				t.Logf("%d states, %d schedules, %d distinct ends", len(e.seen), e.runs, e.ends)
				done.Add(1)
				states.Add(int64(len(e.seen)))
				runs.Add(int64(e.runs))
			})
		}
	}
}

// explorer searches depth first. It cannot copy an engine, so it gets back to a state by replaying the choices that led there.
type explorer struct {
	race
	store string
	// seen has the most interruptions that were left on reaching each state.
	seen       map[uint64]int
	todo       [][]int
	runs, ends int
}

// thread runs one engine's passes, and stops before each call that the other engine can affect or notice.
type thread struct {
	*replica
	cluster *cluster
	advance func() (world.Call, bool)
	// state covers all that the pass began with and has learnt.
	inPass bool
	state  uint64
}

// private are the backends whose answers neither the other engine nor a kubelet changes in these races.
var private = map[string]bool{"Workspace": true, "Images": true, "Checker": true, "DrainingChecker": true}

func newThread(r *replica, c *cluster) (t *thread, stop func()) {
	t = &thread{replica: r, cluster: c}
	t.advance, stop = iter.Pull(func(yield func(world.Call) bool) {
		running := true
		r.yield = func(call world.Call) {
			if running && !private[call.Backend] && call.String() != "Queue.Decide" {
				t.inPass, running = true, yield(call)
				r.passes[0].crashed = !running
			}
		}
		r.seen = func(result any, err error) { t.state = hashOf(t.state, result, err) }
		for running {
			r.pass(c.Owner.UID)
			t.inPass, t.state = false, hashOf(r.engine, c, r.sim.updates[r.name])
			running = running && yield(world.Call{})
		}
		r.yield, r.seen = nil, nil
	})
	return t, stop
}

// soon reports whether the thread has a pass under way or due. A pause of a
// millisecond is no reason to assume that the other engine gets ahead.
func (t *thread) soon() bool {
	at, ok := t.due[t.cluster.Owner.UID]
	return t.inPass || ok && at.Sub(t.sim.world.Now()) <= time.Millisecond
}

// move makes one call.
func (t *thread) move() {
	if !t.inPass {
		t.advance()
	}
	t.advance()
}

func (e *explorer) next(s *Sim) error {
	last := len(e.todo) - 1
	choices := e.todo[last]
	e.todo, e.runs = e.todo[:last], e.runs+1

	if !e.caches {
		s.Do("options bare")
	}
	for _, command := range slices.Concat([]string{"options no-lease " + e.store, "node add " + e.nodes}, e.before, []string{"settle"}, e.start) {
		s.Do(command)
	}
	had := s.oracle.truth()
	a, stopA := newThread(s.replica(primary), s.find("a"))
	b, stopB := newThread(s.replica(rival), s.find("b"))
	choices, ended := e.interleave(s, []*thread{a, b}, choices)
	stopA()
	stopB()
	if ended {
		e.ends++
		s.Do("resume")
		s.Do("wait 20s")
		demandAllOrNothing(s, had)
		s.Do("converge")
	}
	if err := s.Err(); err != nil {
		return fmt.Errorf("%w\nwith the calls in the order %s", err, strings.Trim(fmt.Sprint(choices), "[]"))
	}
	return nil
}

// demandAllOrNothing rules out a deadlock: each race has a winner, and a loser keeps nothing that it gained.
func demandAllOrNothing(s *Sim, had *world.State) {
	for _, c := range s.clusters {
		for _, m := range holds(s.oracle.truth(), c.Owner.UID) {
			if c.Status.Phase != lifecycle.PhaseReady && had.Machine(m.Name).Record.Owner.UID != c.Owner.UID {
				s.oracle.broken(takeEffect, c.Owner, "is %s and keeps %s from its rival", c.Status.Phase, m.Name)
			}
		}
	}
	if !slices.ContainsFunc(s.clusters, func(c *cluster) bool { return c.Status.Phase == lifecycle.PhaseReady }) {
		s.failf("livelock: neither cluster is Ready")
	}
}

// interruptions is how often in one run a pass is stopped between two calls for another party to go on. Between passes any may.
// A second one multiplies the runs by about ten, so only the small races have it.
func (r race) interruptions() int {
	if sample() > 1 || r.large {
		return 1
	}
	return 2
}

// interleave follows the choices and then makes its own, until both engines wait or the state is a known one.
func (e *explorer) interleave(s *Sim, threads []*thread, choices []int) (_ []int, ended bool) {
	const longest, kubelet = 1000, 2
	left, last := e.interruptions(), kubelet
	interrupts := func(next int) bool { return last != kubelet && next != last && threads[last].inPass }
	for depth := 0; s.err == nil; depth++ {
		if depth == longest {
			s.failf("livelock: the engines are still busy after %d calls", depth)
		}
		if depth >= len(choices) {
			state := hashOf(s.oracle.truth())
			var ready []int
			for i, t := range threads {
				if state = hashOf(state, t.state, t.inPass, t.due[t.cluster.Owner.UID], t.soon(), t.engine, t.conn); t.soon() {
					ready = append(ready, i)
				}
			}
			if s.world.Clone().Step() {
				ready = append(ready, kubelet)
			}
			if left == 0 {
				ready = slices.DeleteFunc(ready, interrupts)
			}
			state = hashOf(state, interrupts(0), interrupts(1))
			if had, known := e.seen[state]; known && had >= left {
				return choices, false
			}
			if e.seen[state] = left; len(ready) == 0 {
				return choices, true
			}
			for _, other := range ready[1:] {
				e.todo = append(e.todo, append(slices.Clone(choices), other))
			}
			choices = append(choices, ready[0])
		}
		if interrupts(choices[depth]) {
			left--
		}
		if last = choices[depth]; last == kubelet {
			s.step()
		} else {
			threads[choices[depth]].move()
		}
	}
	return choices, false
}
