package sim

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/isolation"
)

// judgeEviction asks which policy allowed a pod's end.
func (o *oracle) judgeEviction(p *pass, pod isolation.Pod, deleted bool) {
	if pod.Helper || !slices.ContainsFunc(o.truth().Machine(pod.Node).Pods, func(have world.Pod) bool { return have.UID == pod.UID }) {
		return
	}
	allowed := p.cluster != nil && !pod.Static && o.ever(p.fresh, pod.Node, func(s *world.State, m *world.Machine) bool {
		record, spec := &m.Record, &p.cluster.Spec
		switch {
		case record.Owner.UID != p.key:
			return false
		case o.predates(m, pod.UID) && !deleted && o.sim.options.foreign == isolation.Evict:
			return true
		case o.surelyPredates(m, pod.UID):
			return false
		case pod.Namespace != record.Namespace:
			return !deleted && o.sim.options.foreign == isolation.Evict && foreign(pod, record.Namespace)
		case record.State != allocator.Draining && record.State != allocator.Wiping:
			return false
		case o.underNotice(p, pod.Node, deleted):
			return true
		case record.Generation > p.cluster.Generation || refused(spec):
			return false
		case o.underNotice(p, pod.Node, false):
			return false
		case spec.ScaleInPolicy == isolation.Force, spec.FailStrandedPods && o.wasDown(p, pod.Node):
			return true
		}
		waited := spec.DrainAfter != nil && s.Now.Sub(o.closed[pod.Node]) >= spec.DrainAfter.Duration
		return !deleted && (spec.ScaleInPolicy == isolation.Drain || waited)
	})
	if orphans := p.cluster == nil && pod.Namespace == o.truth().Machine(pod.Node).Record.Namespace; orphans {
		allowed = o.underNotice(p, pod.Node, deleted) && !o.surelyPredates(o.truth().Machine(pod.Node), pod.UID)
	}
	if !allowed {
		o.broken(unasked, p, "ended the pod %s on %s (deleted: %v), which no policy allows", pod, pod.Node, deleted)
	}
}

// judgeAbandonment allows only a tenant's terminating pod on a dead node to be marked as failed, and only by a policy.
func (o *oracle) judgeAbandonment(p *pass, pod isolation.Pod) {
	asked := p.cluster != nil && (p.cluster.Spec.FailStrandedPods || p.cluster.Spec.ScaleInPolicy == isolation.Force)
	leaves := o.ever(p.fresh, pod.Node, func(_ *world.State, m *world.Machine) bool {
		closed := m.Record.State == allocator.Draining || m.Record.State == allocator.Wiping
		return closed && m.Record.Owner.UID == p.key && m.Record.Namespace == pod.Namespace
	})
	if !asked || !leaves || pod.StopBy.IsZero() || !o.wasDown(p, pod.Node) {
		o.broken(unasked, p, "marked the pod %s on %s as failed, which no policy allows", pod, pod.Node)
	}
}

// wasDown reports whether the pass may have seen the node as dead.
func (o *oracle) wasDown(p *pass, node string) bool {
	return o.ever(p.cached, node, func(_ *world.State, m *world.Machine) bool { return !m.Up() })
}

// judgeRemoval judges the end of a workspace, which may take a namespace and its pods along.
func (o *oracle) judgeRemoval(p *pass, r world.Removal) {
	if o.heldThroughout(p.fresh, r.Owner.UID) {
		o.broken(unasked, p, "removed the workspace of %s, which holds nodes", r.Owner)
	}
	if c := o.sim.byUID(r.Owner.UID); p.cluster == nil && !c.gone {
		o.broken(othersStay, p, "removed the workspace of %s, which exists", r.Owner)
	}
	if r.Fate == isolation.DeleteNamespace && (p.cluster == nil || !p.cluster.Spec.DeleteNamespace || !releasing(p.cluster, o.truth().Now) && !o.sawEnd(p)) {
		o.broken(unasked, p, "deleted the namespace of %s", r.Owner)
	}
}

// job returns a tenant's pod that ran on the node, and was not told to stop, from since on.
func (o *oracle) job(since moment, m *world.Machine) (isolation.Pod, bool) {
	return o.always(since, m.Name, func(p isolation.Pod) bool {
		return p.Namespace == m.Record.Namespace && !p.Helper && !p.Static && !p.DaemonSet && p.StopBy.IsZero() && !o.predates(m, p.UID)
	})
}

func (o *oracle) judgeWipe(p *pass, node string) {
	if pod, ok := o.job(p.fresh, o.truth().Machine(node)); ok && !o.twins {
		o.broken(unasked, p, "began to wipe %s under the pod %s", node, pod)
	}
}

// judgeQuarantine makes sure that no deadline ended the wait for a live pod.
func (o *oracle) judgeQuarantine(p *pass, m *world.Machine) {
	if m.Record.Owner.UID == "" || o.wasDown(p, m.Name) {
		return
	}
	if pod, ok := o.job(p.cached, m); ok {
		o.broken(unasked, p, "gave up %s while the pod %s runs on it", m.Name, pod)
	}
}
