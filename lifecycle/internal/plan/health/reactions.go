package health

// This file decides what follows from a verdict. Only the pool reacts, so that one budget covers all clusters.

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/step"
)

// Budget bounds the nodes that failed checks may act on. What is used is counted from
// the records, so it survives a restart. What is left goes to the nodes in their order.
type Budget struct {
	Used, Limit int
	// Withheld counts, by check, the nodes that failed and are left as they are.
	Withheld map[string]int
}

func reacted(c allocator.CheckResult) bool { return c.Reaction != allocator.Reaction{} }

func spendsBudget(c allocator.CheckResult) bool { return reacted(c) && !ByAdministrator(c) }

// NewBudget counts what the nodes' records have spent of a limit that the engine has accepted.
func NewBudget(limit intstr.IntOrString, nodes []*base.Node) Budget {
	b := Budget{Withheld: map[string]int{}}
	size := 0
	for _, n := range nodes {
		if n.InPool {
			size++
		}
		if slices.ContainsFunc(n.Record.Checks, spendsBudget) {
			b.Used++
		}
	}
	scaled, _ := intstr.GetScaledValueFromIntOrPercent(&limit, size, false)
	b.Limit = max(scaled, 1)
	return b
}

// mayReact reports whether this manager may write reactions into the node's record.
func (o *Pool) mayReact(n *base.Node) bool {
	switch state := n.Record.State; {
	case !o.Manages(&n.Record):
		return false // An idle node too is another manager's, for as long as that purges it.
	case state == allocator.Idle:
		return !n.Marked()
	default:
		return state != allocator.Unfencing && state != allocator.Retiring
	}
}

// React brings a node's reactions in line with its verdicts.
func (o *Pool) React(d *base.Draft, budget *Budget) {
	n, r := d.Node, &d.Node.Record
	if len(r.Checks) == 0 || !o.mayReact(n) {
		return
	}
	if recreated := !n.Missing() && r.NodeUID != n.UID; recreated {
		// A cluster's pass does this for its own nodes, along with closing them.
		if r.Owner.UID == "" {
			NoteRestart(d)
			if r.State == allocator.Idle {
				o.Trim(d)
			}
			d.Note(step.Node, "re-created")
		}
		return
	}
	// One change for each node and pass, since some first need a call elsewhere.
	for i := 0; i < len(r.Checks) && d.Save == nil; i++ {
		if r.Checks[i].Manager == o.Owner.Manager {
			o.reactTo(d, i, budget)
		}
	}
}

// reactTo makes at most one change for the record's ith result.
func (o *Pool) reactTo(d *base.Draft, i int, budget *Budget) {
	result := d.Record.Checks[i]
	have := result.Reaction
	k, name := o.Checks.Find(result.Check), step.CheckPrefix+result.Check
	if k != nil && k.Refused != nil && !have.Lifted {
		return
	}
	want := reactionFor(k, result)
	if leftPool(d) {
		want = allocator.Reaction{}
	}
	undrained := want.Backend != "" && !want.Drained && result.Failure != ""
	switch {
	case have.Backend != "" && want.Backend != have.Backend:
		// Undrain before the record forgets that there is something to undo.
		reaction := &d.Edit().Checks[i].Reaction
		reaction.Backend, reaction.Drained = "", false
		drainElsewhere(d, result, true)
	case have.Lifted:
		lifted := &d.Edit().Checks[i]
		lifted.Reaction, lifted.Failure = allocator.Reaction{}, ""
		d.Note(name, "overruled")
	case want != have:
		budget.spendOn(d, i, want)
	case undrained && !d.Node.Missing():
		d.Edit().Checks[i].Reaction.Drained = true
		drainElsewhere(d, result, false)
	case k == nil && d.Record.State != allocator.Idle:
		r := d.Edit()
		r.Checks = slices.Delete(r.Checks, i, i+1)
		d.Note(name, "no longer defined")
	}
}

// spendOn sets the reaction of a record's ith result, if the node has had its share or there is one left.
func (b *Budget) spendOn(d *base.Draft, i int, want allocator.Reaction) {
	name := d.Record.Checks[i].Check
	if !slices.ContainsFunc(d.Record.Checks, spendsBudget) {
		if b.Used >= b.Limit {
			b.Withheld[name]++
			return
		}
		b.Used++
	}
	d.Edit().Checks[i].Reaction = want
	if want == (allocator.Reaction{}) {
		d.Note(step.CheckPrefix+name, "undo reaction")
	} else {
		d.Note(step.CheckPrefix+name, "react")
	}
}

// reactionFor returns what a result calls for. k is nil if the check was deleted.
func reactionFor(k *Check, result allocator.CheckResult) allocator.Reaction {
	have := result.Reaction
	if k == nil || have.Lifted {
		return allocator.Reaction{}
	}
	recovered := result.Verdict == string(check.Pass) && result.Streak >= int(k.RecoverAfter)
	recovering := have.Quarantine && k.Reactions.Quarantine && !recovered
	if result.Failure == "" && !recovering {
		return allocator.Reaction{}
	}
	want := allocator.Reaction{Quarantine: k.Reactions.Quarantine}
	if k.Reactions.SetCondition {
		want.Condition = cmp.Or(result.Failure, have.Condition)
	}
	if want.Quarantine && k.Drains {
		want.Backend, want.Drained = k.Backend(), have.Drained
	}
	return want
}

// drainElsewhere has the draft stored after a call to the system that also schedules on the node.
func drainElsewhere(d *base.Draft, result allocator.CheckResult, undo bool) {
	n, verb := d.Node, base.VerbEnsure
	if undo {
		verb = base.VerbRemove
	}
	d.Store(verb, step.CheckPrefix+result.Check, "drain in "+result.Reaction.Backend)
	d.Save.Call = base.Drain{
		Checker: result.Reaction.Backend, Undo: undo,
		DrainRequest: check.DrainRequest{Node: n.NodeRef, NodeLabels: n.Labels, Manager: result.Manager, Check: result.Check, Message: result.Failure},
	}
	if n.Name != "" {
		d.Save.IfUnchanged = n.Node
	}
}

// Conditions makes those that the Nodes show say what their records do, whoever wrote them.
func Conditions(nodes []*base.Node, shown []check.Condition) (writes []base.Write) {
	type key struct{ node, check string }
	messages := map[key]string{}
	for _, c := range shown {
		messages[key{c.Node.Name, c.Check}] = c.Message
	}
	write := func(verb base.Verb, c check.Condition, call base.Call) {
		writes = append(writes, base.Write{Verb: verb, Node: c.Node.Name, Step: step.CheckPrefix + c.Check, Detail: "condition", Call: call})
	}
	wanted := sets.New[key]()
	for _, n := range nodes {
		if n.UID == "" || n.Record.NodeUID != n.UID {
			continue
		}
		for _, result := range n.Record.Checks {
			k, message := key{n.Name, result.Check}, result.Reaction.Condition
			if message == "" || wanted.Has(k) {
				continue
			}
			wanted.Insert(k)
			if c := (check.Condition{Node: n.NodeRef, Check: result.Check, Message: message}); messages[k] != message {
				write(base.VerbEnsure, c, base.SetCondition{Condition: c})
			}
		}
	}
	for _, c := range shown {
		n := base.Find(nodes, c.Node.Name)
		if !wanted.Has(key{c.Node.Name, c.Check}) && (n == nil || n.Unreadable == "") {
			write(base.VerbRemove, c, base.RemoveCondition{Condition: c})
		}
	}
	return writes
}

// QuarantineCause returns the result that wants the node in quarantine, or nil: an
// administrator's word, or a failed check whose reaction the pool's budget has let through.
func QuarantineCause(r *allocator.Record) *allocator.CheckResult {
	for i := range r.Checks {
		if r.Checks[i].Reaction.Quarantine {
			return &r.Checks[i]
		}
	}
	return nil
}

// Condemned reports whether there is such a result.
func Condemned(r *allocator.Record) bool { return QuarantineCause(r) != nil }
