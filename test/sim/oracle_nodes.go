package sim

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/reservation"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/warmup"
)

// judgeRecord judges who wrote a record, and the step in the node's life that it takes.
func (o *oracle) judgeRecord(p *pass, before, after *world.Machine) {
	was, is, node := &before.Record, &after.Record, after.Name
	held := was.Owner.UID != ""
	switch {
	case before.Unreadable != "":
		o.broken(othersStay, p, "overwrote the record of %s, which it cannot read", node)
	case after.Unreadable != "":
		o.broken(exclusive, p, "wrote a record to %s that nobody can read: %s", node, after.Unreadable)
	case takesOver(was, is):
		if o.judgeClaim(p, before); is.State == allocator.Open {
			o.judgeOpen(p, after)
		}
	case held && is.Owner.UID != "" && is.Owner.UID != was.Owner.UID:
		o.broken(exclusive, p, "passed %s from %s to %s without a release", node, was.Owner, is.Owner)
	case held && p.cluster != nil && was.Owner.UID != p.key:
		o.broken(exclusive, p, "wrote to %s, which %s holds", node, was.Owner)
	case held && p.cluster != nil && p.cluster.Generation < was.Generation:
		o.broken(takeEffect, p, "at generation %d overwrote generation %d on %s", p.cluster.Generation, was.Generation, node)
	case p.key != admin && was.NodeUID == after.Node.UID && byAdministrator(was) && !byAdministrator(is):
		o.broken(othersStay, p, "dropped the administrator's word on %s", node)
	case p.key == admin && was.State == allocator.Quarantined && is.State == was.State && before.Node.UID == "":
		o.unrecorded[node] = true // The administrator has let go of the machine.
		o.claimOn(before).checks = nil
	case was.State == is.State:
	case was.Owner.Manager != "" && was.Owner.Manager != p.by.manager && p.key != admin:
		o.broken(exclusive, p, "moved %s, which is another program's", node)
	case held && p.cluster == nil && o.sim.byUID(was.Owner.UID).gone && was.State == allocator.Open && is.Owner == was.Owner &&
		(was.BootID != is.BootID || was.NodeUID != is.NodeUID || slices.ContainsFunc(was.Checks, reacts)): // An orphan's unfit node is closed.
	case held && p.cluster == nil && !o.underNotice(p, node, false) && !o.leavesStandbyForMaintenance(p, before, after) &&
		(!o.sim.byUID(was.Owner.UID).gone || !o.sim.options.releaseOrphans):
		o.broken(exclusive, p, "took %s from %s, which is no orphan to release", node, was.Owner)
	case was.State == allocator.Wiping && is.Fence().Cluster != "":
		o.broken(prepared, p, "took %s back from being wiped", node)
	case !held && is.Owner.UID != "":
		if o.judgeClaim(p, before); is.State == allocator.Open {
			o.judgeOpen(p, after)
		}
	case is.State == allocator.Open:
		o.judgeFenced(p, after)
		o.judgeOpen(p, after)
	case is.State == allocator.Draining:
		o.closed[node] = o.history[p.fresh].Now
		o.judgeClose(p, before)
	case is.State == allocator.Quarantined:
		o.judgeQuarantine(p, before)
	case is.State == allocator.Retiring && was.State != allocator.Idle && was.State != allocator.Quarantined:
		o.broken(retires, p, "began to retire %s, which is %s", node, was.State)
	case was.State == allocator.Retiring:
	case (is.State == allocator.Idle || is.State == allocator.Unfencing) && was.State != allocator.Unfencing:
		o.judgeRelease(p, before, after)
	}
}

// takesOver reports whether a write turns a node that was on standby into a claim for use.
func takesOver(was, is *allocator.Record) bool {
	return was.Standby && was.State == allocator.Preparing && is.Owner.UID != "" && !is.Standby
}

func (o *oracle) judgeClaim(p *pass, m *world.Machine) {
	switch {
	case p.cluster != nil && m.Record.State == allocator.Idle && o.ever(p.fresh, m.Name, func(_ *world.State, m *world.Machine) bool {
		return m.Node.Labels[paddock.ClusterKey] == p.cluster.Owner.Label() && o.erased[m.Name]
	}): // It takes back what was its own.
	case p.cluster == nil && o.erased[m.Name]:
	case p.cluster == nil || refused(&p.cluster.Spec) || releasing(p.cluster, o.history[p.fresh].Now):
		o.broken(takeEffect, p, "claimed %s though it wants no nodes", m.Name)
	case m.Record.State != allocator.Idle && !m.Record.Standby:
		o.broken(exclusive, p, "claimed %s, which is %s", m.Name, m.Record.State)
	case !o.ever(p.cached, m.Name, func(_ *world.State, m *world.Machine) bool {
		return usable(m) && m.Pooled && matches(&p.cluster.Spec, m) && !barred(m, p.cluster.Spec.Nodes.Tolerations)
	}):
		o.broken(exclusive, p, "claimed %s, which is outside the pool, unusable or not asked for", m.Name)
	case !o.twins && !o.sim.relabelled && !slices.ContainsFunc(o.history[p.fresh:], func(s *world.State) bool { return mayNeedMore(p.cluster, s) }) && !o.mayGrow(p) && !o.holdsStruckNode(p):
		o.broken(exclusive, p, "claimed %s though it has all its nodes", m.Name)
	}
}

func mayNeedMore(c *lifecycle.Cluster, s *world.State) bool {
	return len(fitFor(&c.Spec, holds(s, c.Owner.UID))) < wanted(&c.Spec) || c.Spec.Nodes.ReplaceAfter != nil || c.Spec.Nodes.SameTopologyKey != ""
}

// holdsStruckNode reports whether a cluster has claimed a node of its grant just as the scheduler put another in that one's place.
func (o *oracle) holdsStruckNode(p *pass) bool {
	grant := o.truth().Ticket(p.key).Grant
	return grant.Is(queue.Accepted) && slices.ContainsFunc(holds(o.truth(), p.key), func(m *world.Machine) bool {
		hadIt := func(t *queue.Ticket) bool {
			return t.Grant.Pending() && t.Grant.At.Equal(grant.At) && t.Grant.Has(m.Name)
		}
		return !grant.Has(m.Name) && o.ticketed(0, p.key, hadIt)
	})
}

// mayGrow reports whether a cluster with autoscaling is below its largest size, and can have seen a pod of its own wait.
func (o *oracle) mayGrow(p *pass) bool {
	spec := &p.cluster.Spec
	return len(fitFor(spec, holds(o.history[p.fresh], p.key))) < largest(spec) && slices.ContainsFunc(o.history[p.cached:], func(s *world.State) bool {
		return slices.ContainsFunc(s.Pending, func(pod world.Pending) bool { return pod.Cluster == p.cluster.Owner.Label() })
	})
}

func usable(m *world.Machine) bool { return m.Up() && !m.Node.Cordoned && !m.Node.Terminating }

func matches(spec *lifecycle.Spec, m *world.Machine) bool {
	if spec.Nodes.Count == nil {
		return slices.Contains(spec.Nodes.Names, m.Name)
	}
	if spec.Nodes.Selector != nil {
		for key, value := range spec.Nodes.Selector.MatchLabels {
			if m.Node.Labels[key] != value {
				return false
			}
		}
	}
	return spec.Nodes.SameTopologyKey == "" || m.Node.Labels[spec.Nodes.SameTopologyKey] != ""
}

// invalid reports whether a definition is one that scripts get wrong on purpose.
func invalid(def *check.Definition) bool { return def.Every != nil && def.Every.Duration < time.Second }

// judgeFenced makes sure that a node was fenced while it was being prepared.
func (o *oracle) judgeFenced(p *pass, m *world.Machine) {
	label := m.Record.Owner.Label()
	if !o.ever(p.cached, m.Name, func(_ *world.State, m *world.Machine) bool {
		return m.Node.Labels[paddock.ClusterKey] == label && m.Node.Taint(paddock.ClusterKey) == label
	}) {
		o.broken(prepared, p, "opened %s before it was fenced", m.Name)
	}
}

func (o *oracle) judgeOpen(p *pass, m *world.Machine) {
	if p.cluster == nil || p.cluster.Spec.DesiredState == lifecycle.Standby || m.Record.Standby {
		o.broken(prepared, p, "opened %s", m.Name)
		return
	}
	o.judgeData(p, m)
	o.judgeLinks(p, m)
	if pod, ok := o.always(p.cached, m.Name, func(pod isolation.Pod) bool { return foreign(pod, m.Record.Namespace) }); ok && o.sim.options.foreign != isolation.Ignore {
		o.broken(prepared, p, "opened %s with the foreign pod %s on it", m.Name, pod)
	}
	if pod, ok := o.always(p.cached, m.Name, func(pod isolation.Pod) bool {
		return o.surelyPredates(m, pod.UID) && !pod.Static && !pod.DaemonSet && !pod.Exempt
	}); ok && o.sim.options.foreign != isolation.Ignore {
		o.broken(prepared, p, "opened %s with the pod %s on it, which was there before", m.Name, pod)
	}
	if lack := o.unprepared(p, m.Name, p.checks); lack != "" {
		o.broken(prepared, p, "opened %s, which %s", m.Name, lack)
	}
}

func foreign(p isolation.Pod, namespace string) bool {
	system := p.Exempt || p.Static || p.DaemonSet && !p.TenantNamespace
	return p.Namespace != namespace && !system && !p.Helper
}

// unprepared says what work a node lacks for the pass's spec, under every claim and boot that the pass can have seen.
func (o *oracle) unprepared(p *pass, node string, checks []check.Definition) (lack string) {
	var claims, boots []string
	o.ever(p.cached, node, func(_ *world.State, m *world.Machine) bool {
		if boots = append(boots, m.Node.BootID); m.Record.Owner.UID == p.key {
			claims = append(claims, m.Record.Claim)
		}
		return false
	})
	if r := o.sim.world.Machine(node).Record; r.Owner.UID == p.key {
		claims = append(claims, r.Claim) // The write that is being judged may have taken it over.
	}
	spec := &p.cluster.Spec
	ran := func(step string, same func(*lifecycle.Spec) bool) bool {
		for _, w := range slices.Backward(o.work[node]) {
			if w.step != step || !w.done || !slices.Contains(claims, w.claim) || !slices.Contains(boots, w.boot) {
				continue
			}
			// A stale twin can run an old spec's step at any time. Otherwise the last run is what counts.
			if ok := same(&w.spec); ok || !o.twins {
				return ok
			}
		}
		return false
	}
	for _, def := range checks {
		if def.Required && invalid(&def) && equality.Semantic.DeepEqual(checks, o.sim.checks) {
			return "cannot have passed the refused check " + def.Name
		}
		before := slices.Contains(def.When, check.BeforeOpen) || len(def.When) == 0 && def.Every == nil
		if before && (def.Required || slices.Contains(spec.Checks, def.Name)) && slices.Equal(names(checks), names(o.sim.checks)) &&
			!ran(check.StepPrefix+def.Name, func(*lifecycle.Spec) bool { return true }) && !o.needsNoRun(p, node, &def, boots) {
			return "has not passed check " + def.Name
		}
	}
	if len(spec.PrePull.Images) > 0 && !ran(prepull.Step, func(from *lifecycle.Spec) bool {
		return from.PrePull.Refresh == spec.PrePull.Refresh &&
			!slices.ContainsFunc(spec.PrePull.Images, func(image string) bool { return !slices.Contains(from.PrePull.Images, image) })
	}) {
		return "has not pulled the spec's images"
	}
	for _, want := range spec.Warmups {
		if !o.shows(p, node, want) {
			return "does not show the version of warm-up " + want.Name
		}
	}
	if len(spec.Warmups)+len(spec.Scratch) > 0 && !ran(warmup.StepShow, func(*lifecycle.Spec) bool { return true }) {
		return "has not looked at its caches"
	}
	return o.lackingStep(p, node, ran)
}

// lackingStep says how a node's custom steps differ from the pass's spec.
func (o *oracle) lackingStep(p *pass, node string, ran func(string, func(*lifecycle.Spec) bool) bool) string {
	var want []world.Effect
	for _, use := range p.cluster.Spec.Steps {
		want = append(want, world.Effect{Step: step.CustomPrefix + use.Name, Inputs: fmt.Sprint(use.Inputs)})
		if !ran(step.CustomPrefix+use.Name, func(from *lifecycle.Spec) bool {
			return slices.ContainsFunc(from.Steps, func(have step.Use) bool { return equality.Semantic.DeepEqual(have, use) })
		}) {
			return "has not run step " + use.Name
		}
	}
	// A stale twin can do or undo an old spec's step at any time.
	if o.twins || o.erased[node] || o.ever(p.cached, node, func(_ *world.State, m *world.Machine) bool {
		return len(m.Effects) == len(want) && !slices.ContainsFunc(want, func(e world.Effect) bool { return !slices.Contains(m.Effects, e) })
	}) {
		return ""
	}
	return fmt.Sprintf("has the effects %v", o.truth().Machine(node).Effects)
}

func names(defs []check.Definition) (names []string) {
	for _, def := range defs {
		names = append(names, def.Name)
	}
	return names
}

// judgeFence judges the marks that decide where pods land. A fence that is kept
// apart from the record follows it, so it may be one write behind.
func (o *oracle) judgeFence(p *pass, before, after *world.Machine) {
	was, is, record := before.Node.Fence(), after.Node.Fence(), &after.Record
	switch {
	case o.opensExclusiveNode(p, before, after):
		o.broken(exclusive, p, "took every mark off %s, which is in an exclusive pool", after.Name)
	case !o.sim.options.inventory && is != record.Fence():
		o.broken(exclusive, p, "gave %s the fence %+v with a record that is %s for %s", after.Name, is, record.State, record.Owner)
	case !o.sim.options.inventory || was == is || is == record.Fence():
	case was == record.Fence() && was != paddock.Fence{} && was.Cluster != is.Cluster && record.State != allocator.Unfencing && (is.Closed == "" || was.Closed == ""):
		o.broken(exclusive, p, "replaced the fence %+v of %s by %+v", was, after.Name, is)
	case !o.ever(p.cached, after.Name, func(_ *world.State, m *world.Machine) bool { return m.Record.Fence() == is }):
		o.broken(exclusive, p, "gave %s the fence %+v, which its record never asked for", after.Name, is)
	case is.Cluster != "" && is.Closed == "" && record.Claim != "" && record.Owner.Label() != is.Cluster:
		o.broken(exclusive, p, "opened %s to %s while %s holds it", after.Name, is.Cluster, record.Owner)
	}
}

// opensExclusiveNode reports whether a write leaves a node with no fence that is to have one at all times.
// A program without the option goes by the record alone.
func (o *oracle) opensExclusiveNode(p *pass, before, after *world.Machine) bool {
	var none paddock.Fence
	if !o.sim.options.exclusive || before.Node.Fence() == none || after.Node.Fence() != none {
		return false
	}
	// A fence that is kept apart follows the record, which may be from before the option or the node's place in the pool.
	unclosed := o.sim.options.inventory || p.by.name == rival
	return !o.ever(p.cached, after.Name, func(_ *world.State, m *world.Machine) bool { return !m.Pooled || unclosed && m.Record.ClosedBy == "" })
}

// judgeRelease judges a node's return to the pool.
func (o *oracle) judgeRelease(p *pass, m, after *world.Machine) {
	if len(m.Effects) > 0 && !o.erased[m.Name] && !o.late[m.Name] {
		o.broken(noLeak, p, "released %s without undoing %v", m.Name, m.Effects)
	}
	if o.ever(p.cached, m.Name, func(_ *world.State, m *world.Machine) bool { return m.Node.UID == "" }) {
		return
	}
	if pod, ok := o.always(p.fresh, m.Name, func(pod isolation.Pod) bool {
		return pod.Namespace == m.Record.Namespace && !pod.Static && !o.predates(m, pod.UID)
	}); ok {
		o.broken(noLeak, p, "released %s with the pod %s on it", m.Name, pod)
	}
	o.judgeKept(p, after)
	o.judgeCheckedAfterRelease(p, m)
}

// leavesStandbyForMaintenance reports whether a node that any cluster could have taken over is taken by maintenance that the pass could see.
func (o *oracle) leavesStandbyForMaintenance(p *pass, before, after *world.Machine) bool {
	if !before.Record.Standby || !before.Record.Takeable() || after.Record.Reason != reason.Maintenance {
		return false
	}
	return slices.ContainsFunc(o.history[p.cached:], func(s *world.State) bool {
		return slices.ContainsFunc(s.Reservations, func(r reservation.Entry) bool {
			// A cache may stand still, and the pass's clock does not.
			isActive := r.Phase(s.Now) == reservation.Active || r.Phase(o.truth().Now) == reservation.Active
			return len(r.Queues) == 0 && isActive && (len(r.Names) == 0 || slices.Contains(r.Names, after.Name))
		})
	})
}
