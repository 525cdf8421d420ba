package lifecycle

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
)

func reacted(c allocator.CheckResult) bool { return c.Reaction != allocator.Reaction{} }

// mayReact reports whether this manager may write reactions into the node's record.
func (p *poolPlanner) mayReact(n *node) bool {
	if n.rec.State == allocator.Idle {
		return !n.marked()
	}
	return n.rec.Owner.Manager == p.owner.Manager && n.rec.State != allocator.Unfencing
}

// react decides what follows from each verdict. The budget is whatever the
// records have not used, and goes to the nodes in a fixed order.
func (p *poolPlanner) react(budget intstr.IntOrString) {
	var suspects []*node
	size := 0
	for _, n := range p.nodes {
		size += count(n.InPool)
		p.used += count(slices.ContainsFunc(n.rec.Checks, reacted))
		if len(n.rec.Checks) > 0 && p.mayReact(n) {
			suspects = append(suspects, n)
		}
	}
	limit, _ := intstr.GetScaledValueFromIntOrPercent(&budget, size, false) // New has accepted it.
	p.limit = max(limit, 1)
	for _, n := range suspects {
		if !n.missing() && n.rec.NodeUID != n.UID {
			// A cluster's pass does this for its own nodes, along with closing them.
			if n.rec.Owner.UID == "" {
				n.noteRestart()
				p.trimIfIdle(n)
				n.save(VerbRecord, stepNode, "re-created")
			}
			continue
		}
		// One change for each node and pass, since some first need a call elsewhere.
		for i := 0; i < len(n.rec.Checks) && n.write == nil; i++ {
			if n.rec.Checks[i].Manager == p.owner.Manager {
				p.reactTo(n, i)
			}
		}
	}
}

func (p *poolPlanner) trimIfIdle(n *node) {
	if n.rec.State == allocator.Idle {
		p.trimResults(n.edit())
	}
}

func (p *poolPlanner) reactTo(n *node, i int) {
	c := n.rec.Checks[i]
	d, step := p.defs.find(c.Check), check.StepPrefix+c.Check
	if d != nil && d.refused != nil && !c.Reaction.Lifted {
		return
	}
	want := reactionFor(d, c)
	if !n.InPool && n.rec.State == allocator.Idle {
		want = allocator.Reaction{}
	}
	switch {
	case c.Reaction.Backend != "" && want.Backend != c.Reaction.Backend:
		// Undrain before the record forgets that there is something to undo.
		r := &n.edit().Checks[i].Reaction
		r.Backend, r.Drained = "", false
		p.callDrainer(n, VerbRemove, c, check.Drainer.Undrain)
	case c.Reaction.Lifted:
		r := &n.edit().Checks[i]
		r.Reaction, r.Failure = allocator.Reaction{}, ""
		n.save(VerbRecord, step, "overruled")
	case want != c.Reaction:
		if !slices.ContainsFunc(n.rec.Checks, reacted) {
			if p.used >= p.limit {
				p.withheld[c.Check]++
				return
			}
			p.used, p.spends = p.used+1, true
		}
		n.edit().Checks[i].Reaction = want
		detail := "react"
		if want == (allocator.Reaction{}) {
			detail = "undo reaction"
		}
		n.save(VerbRecord, step, detail)
	case want.Backend != "" && !want.Drained && c.Failure != "" && !n.missing():
		n.edit().Checks[i].Reaction.Drained = true
		p.callDrainer(n, VerbEnsure, c, check.Drainer.Drain)
	case d == nil && n.rec.State != allocator.Idle:
		r := n.edit()
		r.Checks = slices.Delete(r.Checks, i, i+1)
		n.save(VerbRecord, step, "no longer defined")
	}
}

// reactionFor returns what a result calls for. d is nil if the check was deleted.
func reactionFor(d *definition, c allocator.CheckResult) allocator.Reaction {
	if d == nil || c.Reaction.Lifted {
		return allocator.Reaction{}
	}
	recovering := c.Reaction.Quarantine && d.Reactions.Quarantine &&
		(c.Verdict != string(check.Pass) || c.Streak < int(d.RecoverAfter))
	if c.Failure == "" && !recovering {
		return allocator.Reaction{}
	}
	want := allocator.Reaction{Quarantine: d.Reactions.Quarantine}
	if d.Reactions.SetCondition {
		want.Condition = cmp.Or(c.Failure, c.Reaction.Condition)
	}
	if want.Quarantine && d.drains {
		want.Backend = d.Backend()
		want.Drained = c.Reaction.Drained
	}
	return want
}

// callDrainer has the node's write follow a call to the system that also schedules on it.
func (p *poolPlanner) callDrainer(n *node, verb Verb, c allocator.CheckResult, call func(check.Drainer, context.Context, check.DrainRequest) error) {
	backend := c.Reaction.Backend
	request := check.DrainRequest{Node: n.NodeRef, NodeLabels: n.Labels, Manager: c.Manager, Check: c.Check, Message: c.Failure}
	w := n.save(verb, check.StepPrefix+c.Check, "drain in "+backend)
	if n.Name != "" {
		w.owned = n.Node
	}
	w.do = func(ctx context.Context, b *Backends) error {
		drainer, ok := b.Checkers[backend].(check.Drainer)
		if !ok {
			return &paddock.RefusedError{Reason: "NoBackend", Message: "this program has no " + backend + " backend"}
		}
		return call(drainer, ctx, request)
	}
}

// planConditions makes the Nodes' conditions say what their records do, whoever wrote them.
func (p *poolPlanner) planConditions(have []check.Condition) {
	type key struct{ node, check string }
	extra := map[key]check.Condition{}
	for _, c := range have {
		extra[key{c.Node.Name, c.Check}] = c
	}
	for _, n := range p.nodes {
		if n.UID == "" || n.Record.NodeUID != n.UID {
			continue
		}
		var seen []string
		for _, r := range n.Record.Checks {
			if r.Reaction.Condition == "" || slices.Contains(seen, r.Check) {
				continue
			}
			seen = append(seen, r.Check)
			k, want := key{n.Name, r.Check}, check.Condition{Node: n.NodeRef, Check: r.Check, Message: r.Reaction.Condition}
			if extra[k].Message != want.Message {
				p.callReporter(VerbEnsure, want, check.Reporter.Set)
			}
			delete(extra, k)
		}
	}
	for _, c := range have {
		n := findNode(p.nodes, c.Node.Name)
		if _, unwanted := extra[key{c.Node.Name, c.Check}]; unwanted && (n == nil || n.Unreadable == "") {
			p.callReporter(VerbRemove, c, check.Reporter.Remove)
		}
	}
}

func (p *poolPlanner) callReporter(verb Verb, c check.Condition, call func(check.Reporter, context.Context, check.Condition) error) {
	p.ops = append(p.ops, op{
		Action: Action{Verb: verb, Node: c.Node.Name, Step: check.StepPrefix + c.Check, Detail: "condition"},
		do:     func(ctx context.Context, b *Backends) error { return call(b.Reporter, ctx, c) },
	})
}
