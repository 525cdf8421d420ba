package sim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/isolation"
)

// command is a parsed line: words, then key=value pairs, then a YAML mapping.
type command struct {
	words []string
	keys  map[string]string
	yaml  string
}

func parse(line string) command {
	c := command{keys: map[string]string{}}
	if i := strings.Index(line, "{"); i >= 0 {
		line, c.yaml = line[:i], line[i:]
	}
	for _, word := range strings.Fields(line) {
		if key, value, ok := strings.Cut(word, "="); ok {
			c.keys[key] = value
		} else {
			c.words = append(c.words, word)
		}
	}
	return c
}

func (c command) word(i int) string {
	if i < len(c.words) {
		return c.words[i]
	}
	return ""
}

func (c command) has(word string) bool { return slices.Contains(c.words[1:], word) }

// Do runs one command. After a failure it does nothing. A command whose object
// does not exist just then has no effect, so that any script can run under any fault.
func (s *Sim) Do(line string) {
	if s.err == nil {
		s.script = append(s.script, line)
		s.do(line)
	}
}

func (s *Sim) do(line string) {
	c := parse(s.withMachines(line))
	if c.word(0) == "options" {
		s.setOptions(c)
		return
	}
	s.boot()
	s.oracle.noteCommand(c)
	switch c.word(0) {
	case "apply", "edit", "delete", "vanish", "schedule", "submit", "status", "break":
		s.doCluster(c)
	case "check":
		s.doCheck(c)
	case "queue":
		s.doQueue(c)
	case "reserve":
		s.doReserve(c)
	case "settle":
		if resting := s.wait(2 * time.Second); resting {
			s.demandCauses()
			s.demandLimits()
		}
	case "wait":
		if resting := s.wait(must(time.ParseDuration(c.word(1)))); resting {
			s.demandLimits()
		}
	case "advance":
		s.advance(must(time.ParseDuration(c.word(1))))
	case "step":
		s.step()
	case "round":
		s.round()
	case "probe":
		s.probe()
	case "converge":
		s.converge()
	case "steps":
		s.switchSteps(c.has("on"))
	case "exclusive":
		s.switchExclusive(c.has("on"))
	case "at":
		s.doAt(line)
	case "stop", "crash", "stall", "resume", "pass", "quarantine", "unquarantine":
		s.doReplica(c)
	default:
		s.doWorld(c)
	}
	s.oracle.observe()
}

// must is for scripts, in which a mistake is the test's own.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (s *Sim) setOptions(c command) {
	o := &s.options
	o.inventory, o.guard = o.inventory || c.has("inventory"), o.guard || c.has("guard")
	o.releaseOrphans, o.bare = o.releaseOrphans || c.has("release-orphans"), o.bare || c.has("bare")
	o.steps, o.noLease = o.steps || c.has("steps"), o.noLease || c.has("no-lease")
	o.exclusive = o.exclusive || c.has("exclusive")
	o.usage = o.usage || c.has("usage")
	o.relay = o.relay || c.has("relay")
	o.reservations = o.reservations || c.has("reservations")
	if most, ok := c.keys["provision"]; ok {
		o.provision = must(strconv.Atoi(most))
	}
	o.foreign = cmp.Or(isolation.ForeignPodPolicy(c.keys["foreign"]), o.foreign)
	if budget, ok := c.keys["budget"]; ok {
		o.budget = must(strconv.Atoi(budget))
	}
}

// doAt plans a fault or a command for the Nth call from now, or for the next of a name.
func (s *Sim) doAt(line string) {
	parts := strings.SplitN(line, " ", 3)
	call := parts[1]
	if n, err := strconv.Atoi(call); err == nil {
		call = strconv.Itoa(s.Calls + n)
	}
	p := s.planned[call]
	if f := Fault(parts[2]); slices.Contains([]Fault{Error, Lost, Crash, Stale, LostAndStale}, f) {
		p.fault = f
	} else {
		p.commands = append(p.commands, parts[2])
	}
	s.planned[call] = p
}

var kinds = map[string]world.Kind{
	"nodes": world.Nodes, "records": world.Records, "pods": world.Pods, "tasks": world.Tasks,
	"workspaces": world.Workspaces, "guards": world.Guards, "volumes": world.Volumes,
	"tickets": world.Tickets, "machines": world.Machines,
}

func (s *Sim) doReplica(c command) {
	if c.word(0) == "resume" {
		s.resume()
		return
	}
	r := s.replica(cmp.Or(c.keys["on"], primary))
	switch c.word(0) {
	case "stop":
		r.conn.Close()
		s.replicas = slices.DeleteFunc(slices.Clone(s.replicas), func(have *replica) bool { return have == r })
		// The others watch the objects, and so hear of the last status that it saved.
		for _, other := range s.replicas {
			for _, c := range s.clusters {
				other.wake(c.Owner.UID)
			}
		}
	case "crash":
		for _, p := range r.passes {
			p.crashed = true
		}
		if len(r.passes) == 0 {
			r.crash()
		}
	case "stall":
		for name, kind := range kinds {
			if c.has(name) || c.has("all") {
				r.stall(kind)
			}
		}
		if c.has("specs") || c.has("all") {
			r.stallSpecs()
		}
	case "pass":
		if target := s.find(c.word(1)); target != nil && r.runs(target) {
			r.pass(target.Owner.UID)
		} else if c.word(1) == string(pool) {
			r.pass(pool)
		}
	case "quarantine":
		r.within(admin, nil, func(*pass) {
			if err := r.engine.Quarantine(s.ctx, c.word(1), "it smells of smoke"); err != nil {
				s.printf("error: %v", err)
			}
		})
	case "unquarantine":
		s.oracle.pardoned[c.word(1)] = true
		r.within(admin, nil, func(*pass) {
			if err := r.engine.Unquarantine(s.ctx, c.word(1)); err != nil {
				s.printf("error: %v", err)
			}
		})
	}
}
