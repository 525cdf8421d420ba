package sim

// This file judges what is done to whole machines: repairs, purchases and retirements.

import (
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/isolation"
)

// repair is a rung that was started.
type repair struct {
	check, boot string
	rung        int
	reboots     bool
	at          time.Time
}

func isWorkload(p isolation.Pod) bool { return !p.Helper && !p.Static && !p.DaemonSet && !p.Exempt }

func (o *oracle) judgeRepair(p *pass, m *world.Machine, r check.RepairRequest) {
	if m.Record.State != allocator.Quarantined && !o.erased[m.Name] {
		o.broken(repairs, p, "began to repair %s, which is %s", m.Name, m.Record.State)
	}
	if pod, ok := o.always(p.fresh, m.Name, isWorkload); ok {
		o.broken(repairs, p, "began to repair %s under the pod %s", m.Name, pod)
	}
	o.judgeCause(p, m.Name, r.Check, true)
	if !o.showsFaultInQuarantine(p, m, r.Check) && !o.erased[m.Name] {
		o.broken(repairs, p, "began to repair %s for a fault of %s that it may no longer have", m.Name, r.Check)
	}
	this := repair{check: r.Check, boot: r.BootID, rung: r.Key.Attempt, reboots: r.Rung.Reboots, at: o.truth().Now}
	for _, earlier := range o.repairs[m.Name] {
		sameFault := !o.pardoned[m.Name] && !o.erased[m.Name] && this.at.Sub(earlier.at) < 24*time.Hour
		if earlier.check == this.check && earlier.rung == this.rung && sameFault {
			o.broken(repairs, p, "ran rung %d on %s twice", this.rung, m.Name)
		}
	}
	o.repairs[m.Name] = append(o.repairs[m.Name], this)
}

// showsFaultInQuarantine reports whether a node can be seen to have a check's condition, or has failed a run since it was set aside.
func (o *oracle) showsFaultInQuarantine(p *pass, m *world.Machine, name string) bool {
	if name == conditionCheck {
		return o.ever(p.cached, m.Name, func(_ *world.State, m *world.Machine) bool { return reported(m) != nil })
	}
	// A group that hangs leaves no work behind.
	return name == groupCheck || slices.ContainsFunc(o.work[m.Name], func(w work) bool {
		return w.step == check.StepPrefix+name && !w.done && w.claim == m.Record.Claim
	})
}

func (o *oracle) judgeRetirement(p *pass, machine provision.Machine) {
	all := o.truth().Provider.Machines
	i := slices.IndexFunc(all, func(have provision.Machine) bool { return have.UID == machine.UID && !have.Deleting })
	if i < 0 || all[i].Node == "" {
		return
	}
	m := o.truth().Machine(all[i].Node)
	if m.Record.Owner.UID != "" && m.Node.UID != "" && !o.erased[m.Name] {
		o.broken(retires, p, "retired %s, which %s holds", m.Name, m.Record.Owner)
	}
	if pod, ok := o.always(p.fresh, m.Name, isWorkload); ok && m.Node.UID != "" {
		o.broken(retires, p, "retired %s under the pod %s", m.Name, pod)
	}
}

// judgePurchase makes sure that no more machines are on their way than all clusters together lack.
func (o *oracle) judgePurchase(p *pass, name string) {
	all := o.truth().Provider.Machines
	if slices.ContainsFunc(all, func(m provision.Machine) bool { return m.Name == name }) {
		return
	}
	if len(all) >= o.sim.options.provision {
		o.broken(retires, p, "bought a machine beyond the limit")
	}
	// Those that it cannot have missed, and that it bought itself in this pass.
	coming := 1
	for _, m := range all {
		seen := slices.ContainsFunc(o.history[p.cached].Provider.Machines, func(old provision.Machine) bool { return old.UID == m.UID })
		if m.Node == "" && !m.Deleting && (seen || !o.twins && p.cached == p.fresh) {
			coming++
		}
	}
	if !slices.ContainsFunc(o.history[p.cached:], func(s *world.State) bool { return o.lacking(s) >= coming }) && p.cached == p.fresh && !o.twins {
		o.broken(retires, p, "has %d machines on their way, which is more than anybody lacks", coming)
	}
}

// lacking returns an upper bound for the nodes that all clusters can have asked for.
func (o *oracle) lacking(s *world.State) (nodes int) {
	for _, c := range o.sim.clusters {
		most := 0
		for i := range c.specs {
			most = max(most, largest(&c.specs[i]))
		}
		for _, m := range fitFor(&c.Spec, holds(s, c.Owner.UID)) {
			if t := s.Ticket(c.Owner.UID); t.Grant.Is(queue.Claimed) && t.Notice == nil && m.Record.StuckSince.IsZero() && len(c.specs) == 1 {
				most--
			}
		}
		nodes += max(most, 0)
	}
	return nodes
}
