package world

import (
	"context"
	"fmt"
	"slices"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
)

type checker struct{ runner }

// Checker returns the connection's checker that runs pods.
func (c *Conn) Checker() check.Checker { return checker{runner{backend{c, "Checker"}}} }

type drainingChecker struct{ checker }

// DrainingChecker returns the connection's checker that runs jobs in a system of its own.
func (c *Conn) DrainingChecker() check.Checker {
	return drainingChecker{checker{runner{backend{c, jobs}}}}
}

// jobs is the backend whose tasks are not pods.
const jobs = "DrainingChecker"

func (c checker) Start(ctx context.Context, r check.Request) error {
	var t Task
	for _, peer := range r.Peers {
		t.Peers = append(t.Peers, peer.Node.Name)
	}
	return c.start(ctx, r.TaskRequest, t, r)
}

func (checker) RunsGroups() {}

const awaitsRanks = "waiting for every rank to start"

// completeGroup starts the other ranks of a group whose first has an address.
func (m *Machine) completeGroup(key paddock.TaskKey) {
	m.Tasks = slices.Clone(m.Tasks)
	for i := range m.Tasks {
		if t := &m.Tasks[i]; t.Key == key {
			t.Incomplete = false
		}
	}
}

// runGroup ends a group's task as the worst of its nodes would. A node that stalls makes it hang, with no word.
func (w *World) runGroup(t *Task) {
	if t.Incomplete || slices.ContainsFunc(t.Peers, func(name string) bool { return !w.state.Machine(name).Up() }) {
		return
	}
	t.Message = ""
	worst := Rule{}
	group := append([]string{t.Key.Node}, t.Peers...)
	for _, node := range group {
		if rule := w.state.RuleOn(node, t.Key.Step, group...); rule.Result != Succeed && rule.Result != Refuse {
			worst = rule
		}
	}
	switch worst.Result {
	case Fail:
		t.end(w.state.Now, paddock.TaskFailed, worst.Reason, worst.Message)
	case Abort:
		t.end(w.state.Now, paddock.TaskAborted, worst.Reason, worst.Message)
	case Succeed, Refuse:
		t.end(w.state.Now, paddock.TaskDone, "", "")
	case Stall, Linger:
	}
}

// RuleOn returns how a step ends on a node, alone or beside peers.
func (s *State) RuleOn(node, step string, peers ...string) Rule {
	return s.ruleFor(&Task{Task: paddock.Task{Key: paddock.TaskKey{Node: node, Step: step}, Peers: peers}})
}

type repairer struct{ runner }

// Repairer returns the connection's repairer.
func (c *Conn) Repairer() check.Repairer { return repairer{runner{backend{c, "Repairer"}}} }

func (r repairer) Start(ctx context.Context, request check.RepairRequest) error {
	return r.start(ctx, request.TaskRequest, Task{Repair: &request}, request)
}

func (c drainingChecker) Drain(ctx context.Context, r check.DrainRequest) error {
	return c.swapDrained(ctx, "Drain", r, "", r.Manager+"/"+r.Check)
}

func (c drainingChecker) Undrain(ctx context.Context, r check.DrainRequest) error {
	return c.swapDrained(ctx, "Undrain", r, r.Manager+"/"+r.Check, "")
}

func (c drainingChecker) swapDrained(ctx context.Context, method string, r check.DrainRequest, from, to string) error {
	return write(ctx, c.backend, Call{Method: method, Kind: Tasks, Node: r.Node.Name, Arg: r}, func() error {
		if c.w.state.Machine(r.Node.Name).Drained == from {
			c.w.edit(r.Node.Name, func(m *Machine) { m.Drained = to })
		}
		return nil
	}, nil)
}

type reporter struct{ backend }

// Reporter returns the connection's reporter.
func (c *Conn) Reporter() check.Reporter { return reporter{backend{c, "Reporter"}} }

func (r reporter) Observe(ctx context.Context) ([]check.Condition, error) {
	return read(ctx, r.backend, Call{Method: "Observe", Kind: Nodes}, func() (out []check.Condition) {
		for _, m := range r.view(Nodes).Machines {
			if len(m.Node.Conditions) == 0 {
				continue
			}
			for _, name := range sortedKeys(m.Node.Conditions) {
				out = append(out, check.Condition{Node: paddock.NodeRef{Name: m.Name, UID: m.Node.UID}, Check: name, Message: m.Node.Conditions[name]})
			}
		}
		return out
	})
}

func (r reporter) Set(ctx context.Context, c check.Condition) error {
	name := c.Node.Name
	return write(ctx, r.backend, Call{Method: "Set", Kind: Nodes, Node: name, Arg: c}, func() error {
		if !r.w.state.Machine(name).Node.is(c.Node) {
			return fmt.Errorf("node %q: %w", name, paddock.ErrGone)
		}
		r.w.edit(name, func(m *Machine) { m.Node.Conditions = with(m.Node.Conditions, c.Check, c.Message) })
		return nil
	}, func() { r.learn(Nodes, name) })
}

func (r reporter) Remove(ctx context.Context, c check.Condition) error {
	name := c.Node.Name
	return write(ctx, r.backend, Call{Method: "Remove", Kind: Nodes, Node: name, Arg: c}, func() error {
		if r.w.state.Machine(name).Node.is(c.Node) {
			r.w.edit(name, func(m *Machine) { m.Node.Conditions = without(m.Node.Conditions, c.Check) })
		}
		return nil
	}, func() { r.learn(Nodes, name) })
}
