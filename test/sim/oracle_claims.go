package sim

// This file judges what depends on how things stood when a node was claimed.

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

// claim is the last time that a node was taken. It stands until the node is idle.
type claim struct {
	// pods are the unplaced ones of the tenant's namespace that the node had.
	// The value says that the engine cannot have missed it.
	pods map[types.UID]bool
	// taints are all that the engine may have seen on it.
	taints []corev1.Taint
	// complete says that its cluster has since had all the nodes that it asked for.
	complete bool
	// opened says that the tenant has had the node, and allowance how many its queue could hold with it.
	opened    bool
	allowance int
	// checks are the platform's at the time, and runs counts their runs since the tenant left.
	checks []check.Definition
	runs   map[string]int
}

// podsOnceForgotten returns the claim's pods for when its record is gone. They are still not the tenant's, but the engine cannot know.
func (c *claim) podsOnceForgotten() map[types.UID]bool {
	pods := map[types.UID]bool{}
	for pod := range c.pods {
		pods[pod] = false
	}
	return pods
}

func (o *oracle) claimOn(m *world.Machine) *claim {
	if c := o.claims[m.Name]; c != nil {
		return c
	}
	return &claim{}
}

func (o *oracle) predates(m *world.Machine, pod types.UID) bool {
	_, had := o.claimOn(m).pods[pod]
	return had
}

func (o *oracle) surelyPredates(m *world.Machine, pod types.UID) bool { return o.claimOn(m).pods[pod] }

// noteClaim follows a write of a record.
func (o *oracle) noteClaim(p *pass, before, after *world.Machine) {
	if after.Record.State == allocator.Idle {
		delete(o.claims, after.Name)
	}
	opens := after.Record.State == allocator.Open
	if before.Record.Owner.UID != "" && !takesOver(&before.Record, &after.Record) || after.Record.Owner.UID == "" {
		o.claimOn(after).opened = o.claimOn(after).opened || opens
		return
	}
	c := &claim{pods: map[types.UID]bool{}, runs: map[string]int{}, opened: opens, allowance: math.MaxInt}
	if p.cluster != nil && countsAgainstQuota(&after.Record) {
		if allowed, has := o.allowed[p.key]; has {
			c.allowance = allowed
		}
		o.firstClaim[p.key] = cmp.Or(o.firstClaim[p.key], o.history[p.fresh].Now)
		if _, promised := o.promised[p.key]; promised {
			o.kept++
			delete(o.promised, p.key)
		}
	}
	if p.checks != nil {
		c.checks = o.sim.checks
	}
	earlier := o.claimOn(after)
	o.claims[after.Name] = c
	o.ever(p.cached, after.Name, func(_ *world.State, m *world.Machine) bool {
		c.taints = append(c.taints, m.Node.OthersTaints()...)
		return false
	})
	if restored := before.Node.Labels[paddock.ClusterKey] != "" && !before.Record.Standby; restored || p.cluster == nil {
		c.pods = earlier.podsOnceForgotten()
		return
	}
	if !o.ticketed(p.cached, p.key, func(t *queue.Ticket) bool { return t.Grant.Is(queue.Accepted) && t.Grant.Has(after.Name) }) {
		o.broken(granted, p, "claimed %s", after.Name)
	}
	began := o.history[p.fresh].Now.Truncate(time.Second)
	for _, pod := range before.Pods {
		if pod.Namespace == after.Record.Namespace && pod.Cluster == "" {
			seen, _ := o.always(p.cached, after.Name, func(have isolation.Pod) bool { return have.UID == pod.UID })
			c.pods[pod.UID] = seen.UID != "" || pod.Created.Before(began)
		}
	}
}

// fitFor returns the machines that are not leaving, and that the spec has no cause to give up.
func fitFor(spec *lifecycle.Spec, held []*world.Machine) []*world.Machine {
	return slices.DeleteFunc(slices.Clone(held), func(m *world.Machine) bool {
		state := m.Record.State
		otherUse := m.Record.Standby != (spec.DesiredState == lifecycle.Standby)
		return state != allocator.Preparing && state != allocator.Open || otherUse || !matches(spec, m) || slices.ContainsFunc(m.Record.Checks, reacts)
	})
}

// judgeClose asks for a cause to give up a node of a cluster that was complete.
func (o *oracle) judgeClose(p *pass, m *world.Machine) {
	if p.cluster == nil || !o.claimOn(m).complete || releasing(p.cluster, o.truth().Now) || o.sawEnd(p) || o.underNotice(p, m.Name, false) {
		return
	}
	spec := &p.cluster.Spec
	cause := func(s *world.State, m *world.Machine) bool {
		held := holds(s, p.key)
		namesake := slices.ContainsFunc(s.Machines, func(other *world.Machine) bool {
			return other.Record.Owner.UID != p.key && other.Record.Owner.Label() == p.cluster.Owner.Label()
		})
		domains := map[string]bool{}
		for _, peer := range held {
			domains[peer.Node.Labels[spec.Nodes.SameTopologyKey]] = true
		}
		unfit := len(fitFor(spec, []*world.Machine{m})) == 0
		return unfit || namesake || len(held) > wanted(spec) || len(domains) > 1 || !m.Record.StuckSince.IsZero()
	}
	if !o.ever(p.cached, m.Name, cause) {
		o.broken(keeps, p, "gave up %s", m.Name)
	}
}

// repelling returns the taints that keep a pod with these tolerations off the machine.
func repelling(m *world.Machine, tolerations []corev1.Toleration) []corev1.Taint {
	return slices.DeleteFunc(m.Node.OthersTaints(), func(t corev1.Taint) bool { return world.Passes(tolerations, t) })
}

// barred reports whether a taint rules the machine out, whenever it came.
func barred(m *world.Machine, tolerations []corev1.Toleration) bool {
	return slices.ContainsFunc(repelling(m, tolerations), func(t corev1.Taint) bool {
		return len(tolerations) > 0 || t.Key == "ToBeDeletedByClusterAutoscaler"
	})
}

// judgeTaints makes sure that a placed pod runs on a ready node, or that the status says why not.
func (o *oracle) judgeTaints(p *pass, node string, status *lifecycle.Status) {
	tolerations := p.cluster.Spec.Nodes.Tolerations
	if o.excusedIn(p) || refused(&p.cluster.Spec) || releasing(p.cluster, o.truth().Now) || o.sawEnd(p) {
		return
	}
	if !o.ever(p.cached, node, func(_ *world.State, m *world.Machine) bool {
		taints := repelling(m, status.Placement.Tolerations)
		arrived := slices.ContainsFunc(taints, func(t corev1.Taint) bool { return !slices.Contains(o.claimOn(m).taints, t) })
		named := slices.ContainsFunc(status.Problems, func(p lifecycle.Problem) bool { return strings.Contains(p.Message, "nodes.tolerations") })
		return len(taints) == 0 || !barred(m, tolerations) && (!arrived || m.Record.Claim != o.truth().Machine(node).Record.Claim) && named
	}) {
		o.broken(prepared, p, "counts %s as ready, though a taint keeps placed pods off it", node)
	}
}

// judgeCheckedAfterRelease demands a run of each required check that was defined all through the claim.
func (o *oracle) judgeCheckedAfterRelease(p *pass, m *world.Machine) {
	c := o.claimOn(m)
	for _, def := range c.checks {
		owed := def.Required && slices.Contains(def.When, check.AfterRelease) && !o.pardoned[m.Name]
		if owed && c.runs[def.Name] == 0 {
			o.broken(noLeak, p, "released %s before check %s had run", m.Name, def.Name)
		}
	}
}

// judgeDelay makes sure that a pass ends soon after a call has taken long.
func (o *oracle) judgeDelay(p *pass, call world.Call) {
	if p.delays++; p.delays > 1 && o.sim.slow.by > 5*time.Second {
		o.broken(noWait, p, "went on to %s after a slow call", call)
	}
}

// noteCheck counts an attempt to run a check on a node that its tenant has left.
func (o *oracle) noteCheck(r check.Request) {
	m := o.truth().Machine(r.Key.Node)
	if c := o.claims[m.Name]; c != nil && m.Record.Fence().Cluster == "" {
		c.runs[r.Check.Name]++
	}
}

// redefine notes an edit of a check, after which the claims that stand owe it nothing.
func (o *oracle) redefine(name string) {
	for _, c := range o.claims {
		c.checks = slices.DeleteFunc(slices.Clone(c.checks), func(def check.Definition) bool { return def.Name == name })
	}
}

// excusedIn asks about the spec that a pass was given, which an edit or a deletion may have outdated since.
func (o *oracle) excusedIn(p *pass) bool {
	given := *o.sim.byUID(p.key)
	given.Spec, given.Deleting = p.cluster.Spec, p.cluster.Deleting
	return o.sim.excused(&given)
}
