package sim

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
)

func reacts(r allocator.CheckResult) bool { return r.Reaction.Condition != "" || r.Reaction.Quarantine }

// judgeReactions judges the reactions that a write grants, and those of others that it touches.
func (o *oracle) judgeReactions(p *pass, before, after *world.Machine) {
	for _, was := range before.Record.Checks {
		if was.Manager != p.by.manager && before.Record.NodeUID == after.Node.UID && reacts(was) && !slices.ContainsFunc(after.Record.Checks, reacts) {
			o.broken(othersStay, p, "dropped another program's reaction to %s on %s", was.Check, after.Name)
		}
	}
	for _, is := range after.Record.Checks {
		if !reacts(is) || slices.ContainsFunc(before.Record.Checks, func(was allocator.CheckResult) bool { return was.Check == is.Check && reacts(was) }) {
			continue
		}
		o.judgeCause(p, after.Name, is.Check, true)
		if p.cluster != nil {
			o.broken(reactions, p, "spent the pool's budget on %s", after.Name)
		}
		spent := 0
		for _, m := range o.truth().Machines {
			if m.Name != after.Name && slices.ContainsFunc(m.Record.Checks, reacts) {
				spent++
			}
		}
		// Two replicas with no leader can each spend what is left.
		if spent >= o.sim.options.budget && !o.twins && !slices.ContainsFunc(before.Record.Checks, reacts) {
			o.broken(reactions, p, "reacted on %s with %d of a budget of %d spent", after.Name, spent, o.sim.options.budget)
		}
	}
}

// judgeCause makes sure that a reaction, if acting, follows a real fail on this very Node.
func (o *oracle) judgeCause(p *pass, node, name string, acting bool) {
	if acting && !slices.ContainsFunc(o.work[node], func(w work) bool {
		return w.step == check.StepPrefix+name && !w.done && o.ever(p.cached, node, func(_ *world.State, m *world.Machine) bool {
			return m.Node.UID == w.uid || m.Node.UID == ""
		})
	}) {
		o.broken(reactions, p, "reacted to %s on %s, where it never failed", name, node)
	}
}
