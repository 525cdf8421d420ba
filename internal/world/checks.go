package world

import (
	"context"
	"fmt"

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
	return c.start(ctx, r.TaskRequest, Task{}, r)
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
