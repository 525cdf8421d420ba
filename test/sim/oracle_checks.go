package sim

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/lifecycle/reason"
)

func reacts(r allocator.CheckResult) bool { return r.Reaction.Condition != "" || r.Reaction.Quarantine }

func isAdministrators(r allocator.CheckResult) bool { return r.Check == "administrator" }

func byAdministrator(r *allocator.Record) bool {
	return slices.ContainsFunc(r.Checks, isAdministrators)
}

func spendsBudget(r allocator.CheckResult) bool { return reacts(r) && !isAdministrators(r) }

// judgeReactions judges the reactions that a write grants, and those of others that it touches.
func (o *oracle) judgeReactions(p *pass, before, after *world.Machine) {
	if p.key == admin {
		return
	}
	for _, was := range before.Record.Checks {
		if was.Manager != p.by.manager && before.Record.NodeUID == after.Node.UID && reacts(was) && !slices.ContainsFunc(after.Record.Checks, reacts) {
			o.broken(othersStay, p, "dropped another program's reaction to %s on %s", was.Check, after.Name)
		}
	}
	for _, is := range after.Record.Checks {
		o.judgeRecovery(p, before, is)
		if !reacts(is) || slices.ContainsFunc(before.Record.Checks, func(was allocator.CheckResult) bool { return was.Check == is.Check && reacts(was) }) {
			continue
		}
		o.judgeCause(p, after.Name, is.Check, true)
		if p.cluster != nil {
			o.broken(reactions, p, "spent the pool's budget on %s", after.Name)
		}
		spent := 0
		for _, m := range o.truth().Machines {
			if m.Name != after.Name && slices.ContainsFunc(m.Record.Checks, spendsBudget) {
				spent++
			}
		}
		// Two replicas with no leader can each spend what is left.
		if spent >= o.sim.options.budget && !o.twins && !slices.ContainsFunc(before.Record.Checks, spendsBudget) {
			o.broken(reactions, p, "reacted on %s with %d of a budget of %d spent", after.Name, spent, o.sim.options.budget)
		}
	}
}

// judgeRecovery makes sure that a new pass of a condition check rests on a healthy reading.
func (o *oracle) judgeRecovery(p *pass, before *world.Machine, is allocator.CheckResult) {
	isOld := slices.ContainsFunc(before.Record.Checks, func(was allocator.CheckResult) bool { return was.Check == is.Check && was.Runs == is.Runs })
	if is.Check != conditionCheck || is.Verdict != string(check.Pass) || isOld {
		return
	}
	if !o.ever(p.cached, before.Name, func(_ *world.State, m *world.Machine) bool {
		return slices.ContainsFunc(m.Node.Reports, func(c allocator.Condition) bool { return c.Status == corev1.ConditionFalse })
	}) {
		o.broken(prepared, p, "passed %s, whose condition does not read healthy", before.Name)
	}
}

// judgeCause makes sure that a reaction, if acting, follows a real fail on this very Node.
func (o *oracle) judgeCause(p *pass, node, name string, acting bool) {
	step := check.StepPrefix + name
	failedAlone := slices.ContainsFunc(o.work[node], func(w work) bool {
		return w.step == step && !w.done && !w.group && o.ever(p.cached, node, func(_ *world.State, m *world.Machine) bool {
			return m.Node.UID == w.uid || m.Node.UID == ""
		})
	})
	if acting && !failedAlone && !o.blameworthy(node, name) {
		o.broken(reactions, p, "reacted to %s on %s, where it never failed", name, node)
	}
}

// blameworthy reports whether a check that runs on groups, or runs nothing, has had cause to fail on a node.
func (o *oracle) blameworthy(node, name string) bool {
	bad := func(s *world.State, m *world.Machine) bool {
		result := s.RuleOn(m.Name, check.StepPrefix+name).Result
		return result == world.Fail || result == world.Stall || result == world.Linger || m.Registered && !m.Up()
	}
	switch name {
	case groupCheck:
		// A good node cannot be told from a bad one if two partners that had passed have gone bad since.
		badPartner := func(s *world.State, m *world.Machine) bool {
			step := check.StepPrefix + name
			return bad(s, m) || s.RuleOn(m.Name, step, node).Peer != "" || s.RuleOn(node, step, m.Name).Peer != ""
		}
		others := slices.DeleteFunc(slices.Clone(o.truth().Machines), func(m *world.Machine) bool { return !o.wentBad(m.Name, name, badPartner) })
		return o.ever(0, node, bad) || len(others) >= 2
	case conditionCheck:
		return o.ever(0, node, func(_ *world.State, m *world.Machine) bool { return reported(m) != nil })
	}
	return false
}

// wentBad reports whether a node has both passed a check and been bad.
func (o *oracle) wentBad(node, name string, bad func(*world.State, *world.Machine) bool) bool {
	return o.ever(0, node, bad) && slices.ContainsFunc(o.work[node], func(w work) bool { return w.step == check.StepPrefix+name && w.done })
}

// Scripts give these names, and no others, to a check of groups and one of a condition.
const (
	groupCheck     = "links"
	conditionCheck = "xid"
)

// reported returns the node's condition that scripts check for, or nil.
func reported(m *world.Machine) *allocator.Condition {
	if i := slices.IndexFunc(m.Node.Reports, func(c allocator.Condition) bool { return c.Status == corev1.ConditionTrue }); i >= 0 {
		return &m.Node.Reports[i]
	}
	return nil
}

// needsNoRun reports whether a node may open without a run of the check in this claim.
func (o *oracle) needsNoRun(p *pass, node string, def *check.Definition, boots []string) bool {
	began := o.history[p.fresh].Now
	switch {
	case def.Condition != nil:
		return o.ever(p.cached, node, func(_ *world.State, m *world.Machine) bool {
			fault := reported(m)
			return fault == nil || began.Before(fault.Since.Add(durationOf(def.Condition.For, 0)))
		})
	case def.Group != nil && isUntested(&o.sim.world.Machine(node).Record):
		return true // The write that said so has been judged.
	case def.Group != nil && o.wasTestedFor(p.key, node, def.Name, boots):
		return true
	}
	return o.lasting[def.Name] && slices.ContainsFunc(o.work[node], func(w work) bool {
		return w.step == check.StepPrefix+def.Name && w.done && slices.Contains(boots, w.boot)
	})
}

// judgeLinks makes sure that a node does not open beside one with which it has failed, and not passed since.
func (o *oracle) judgeLinks(p *pass, m *world.Machine) {
	if !slices.ContainsFunc(p.checks, func(def check.Definition) bool { return def.Name == groupCheck }) {
		return
	}
	for _, other := range holds(o.truth(), p.key) {
		if other.Name == m.Name || other.Record.State != allocator.Open {
			continue
		}
		cleared := o.ever(p.cached, m.Name, func(s *world.State, m *world.Machine) bool {
			other := s.Machine(other.Name)
			return other.Record.Owner.UID != p.key || other.Node.UID == "" || !doubts(m, other) && !doubts(other, m)
		})
		if !cleared && !o.twins {
			o.broken(prepared, p, "opened %s, whose link with %s is in doubt", m.Name, other.Name)
		}
	}
}

func doubts(m, peer *world.Machine) bool {
	return slices.ContainsFunc(m.Record.Links, func(link allocator.Link) bool { return link.Peer == peer.Name })
}

// judgeGroup makes sure that no run of a group starts beside a workload, nor on a node that is not its starter's to test.
func (o *oracle) judgeGroup(p *pass, r check.Request) {
	for _, peer := range r.Peers {
		for _, node := range []string{r.Key.Node, peer.Node.Name} {
			if pod, ok := o.always(p.cached, node, isWorkload); ok {
				o.broken(unasked, p, "ran a group on %s, beside the pod %s", node, pod)
			}
			if !o.ever(p.cached, node, func(_ *world.State, m *world.Machine) bool { return mayTest(p, &m.Record) }) {
				o.broken(othersStay, p, "ran a group on %s, which is not for it to test", node)
			}
		}
	}
}

// mayTest reports whether a node is a cluster's own or, for the pool, is nobody's or has been referred to it.
func mayTest(p *pass, r *allocator.Record) bool {
	if p.cluster != nil {
		return r.Owner.UID == p.key
	}
	return r.Owner.UID == "" || r.State == allocator.Preparing && isReferred(r)
}

func isReferred(r *allocator.Record) bool {
	return slices.ContainsFunc(r.Trials, func(t allocator.Trial) bool { return !t.Referred.IsZero() })
}

func isUntested(r *allocator.Record) bool {
	return r.Steps[check.StepPrefix+groupCheck].Reason == reason.Untested
}

// judgeExcuse makes sure that a write lets a node do without a group's run only if the check says so, or its cluster is smaller than a group.
func (o *oracle) judgeExcuse(p *pass, before, after *world.Machine) {
	i := slices.IndexFunc(p.checks, func(def check.Definition) bool { return def.Name == groupCheck })
	if i < 0 || isUntested(&before.Record) || !isUntested(&after.Record) {
		return
	}
	group := p.checks[i].Group
	if group.IfAlone == check.Open {
		return
	}
	if p.cluster == nil || !o.wasSmallerThan(p, int(group.Size)) {
		o.broken(prepared, p, "let %s do without a partner", after.Name)
	}
}

// wasSmallerThan reports whether a cluster asks for fewer nodes than that and, if it may grow so far, has held fewer.
func (o *oracle) wasSmallerThan(p *pass, size int) bool {
	if spec := &p.cluster.Spec; largest(spec) < size || wanted(spec) >= size {
		return largest(spec) < size
	}
	return slices.ContainsFunc(o.history[p.cached:], func(s *world.State) bool {
		staying := slices.DeleteFunc(holds(s, p.key), func(m *world.Machine) bool {
			// One that has been empty for long enough closes in that same pass.
			empty := m.Record.EmptySince
			idledOut := !empty.IsZero() && !s.Now.Before(empty.Add(durationOf(p.cluster.Spec.Nodes.Autoscale.IdleAfter, 10*time.Minute)))
			return m.Record.State != allocator.Open && m.Record.State != allocator.Preparing || slices.ContainsFunc(m.Record.Checks, reacts) || idledOut
		})
		return len(staying) < size
	})
}

// wasTestedFor reports whether a node has passed a check, on one of these boots, since a cluster arrived that asked for that.
func (o *oracle) wasTestedFor(owner types.UID, node, name string, boots []string) bool {
	ran := slices.ContainsFunc(o.work[node], func(w work) bool {
		return w.step == check.StepPrefix+name && w.done && slices.Contains(boots, w.boot)
	})
	return ran && slices.ContainsFunc(o.history, func(s *world.State) bool {
		t := s.Ticket(owner)
		if !t.Grant.Has(node) || !slices.Contains(t.Request.Tested, name) {
			return false
		}
		return slices.ContainsFunc(s.Machine(node).Record.Checks, func(r allocator.CheckResult) bool {
			return r.Check == name && r.Verdict == string(check.Pass) && !r.At.Before(t.Arrived)
		})
	})
}
