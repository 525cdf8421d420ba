package node

// This file applies the policies that end pods. Nothing else in the planner ends one.

import (
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// clockSlack allows for the API server's clock being ahead.
const clockSlack = 10 * time.Second

// timeToReact is the least that a tenant has to end its own pods, from when their node closes. The scheduler's margin covers it.
const timeToReact = 10 * time.Second

// PodPolicy says which pods a cluster may end, and when.
type PodPolicy struct {
	// Namespace is the tenant's. Foreign is for the pods of any other.
	Namespace string
	Foreign   isolation.ForeignPodPolicy
	ScaleIn   isolation.ScaleInPolicy
	// DrainAfter is zero for never.
	DrainAfter time.Duration
	// FailStranded says that pods on a node that cannot be reached are deleted and abandoned.
	FailStranded bool
	// EndsOwnPods says that under a notice the tenant is given time to end them.
	EndsOwnPods bool
	// MaxGrace bounds the grace of a pod that is deleted when notice is over.
	MaxGrace time.Duration
	// Evictions are those of earlier passes.
	Evictions *pace.Evictions
}

// isForeign reports whether the foreign-pod policy applies to a pod on a node with record r.
func (p *PodPolicy) isForeign(pod *isolation.Pod, r *allocator.Record) bool {
	if p.Foreign == isolation.Ignore {
		return false
	}
	return pod.ForeignTo(p.Namespace) || base.IsWorkload(pod) && base.Predates(pod, r)
}

func (p *PodPolicy) hasForeign(n *base.Node, r *allocator.Record) bool {
	return n.Has(func(pod *isolation.Pod) bool { return p.isForeign(pod, r) })
}

// clearForeign waits for the node's foreign pods, and evicts them if the platform says so.
func (p *PodPolicy) clearForeign(d *base.Draft) {
	foreign := func(pod *isolation.Pod) bool { return p.isForeign(pod, d.Record) }
	d.Stall(step.Clear, reason.ForeignPods, d.Node.WaitingFor(foreign))
	if p.Foreign == isolation.Evict {
		p.end(d, step.Clear, base.VerbEvict, d.Node.PodsThat(foreign), 0)
	}
}

// drain waits for the tenant's pods, and ends them as a notice or else the scale-in policy says.
// idledOut says that autoscaling gave the node up as empty, which ends no pod.
func (p *PodPolicy) drain(d *base.Draft, counted *base.Pods, notice *queue.Notice, idledOut bool) {
	pods := d.Node.PodsThat(counted.Counts)
	d.Stall(step.Drain, reason.PodsRunning, d.Node.WaitingFor(counted.Counts))
	if pods[0].Exempt {
		d.WakeAt(d.Now.Add(base.AskAgain)) // Its end sends no event.
	}
	stranded := p.FailStranded && !d.Node.UnreachableSince.IsZero()
	if stranded {
		abandon(d, pods)
	}
	switch patienceEnds := d.Record.Since.Add(p.DrainAfter); {
	case notice != nil && p.EndsOwnPods && !d.Reached(ownTimeEnds(d, notice)):
		d.WakeAt(ownTimeEnds(d, notice))
	case notice != nil && d.Reached(notice.Until):
		p.deleteAfterNotice(d, pods)
	case notice != nil:
		// The grace is bounded from the first eviction on, since a kubelet does not shorten a period that has begun.
		d.WakeAt(notice.Until)
		p.end(d, step.Drain, base.VerbEvict, pods, notice.Until.Sub(d.Now)+p.MaxGrace)
	case idledOut:
	case p.ScaleIn == isolation.Force, stranded:
		p.end(d, step.Drain, base.VerbDelete, pods, 0)
	case p.ScaleIn == isolation.Drain, p.DrainAfter > 0 && d.Reached(patienceEnds):
		p.end(d, step.Drain, base.VerbEvict, pods, 0)
	case p.DrainAfter > 0:
		d.WakeAt(patienceEnds)
	}
}

func ownTimeEnds(d *base.Draft, notice *queue.Notice) time.Time {
	return base.Later(notice.Until, d.Record.Since.Add(timeToReact))
}

// end ends the pods that are not ending yet, with at most some grace or zero for any. One that has come back waits for its turn.
func (p *PodPolicy) end(d *base.Draft, step string, verb base.Verb, pods []isolation.Pod, grace time.Duration) {
	p.reportReturning(d, step, pods)
	for _, pod := range pods {
		switch notBefore := p.Evictions.NotBefore(&pod); {
		case !pod.StopBy.IsZero():
		case !d.Reached(notBefore):
			d.WakeAt(notBefore)
		default:
			evict(d, step, verb, pod, grace)
		}
	}
}

// deleteAfterNotice deletes what is left, whatever its grace period.
func (p *PodPolicy) deleteAfterNotice(d *base.Draft, pods []isolation.Pod) {
	p.reportReturning(d, step.Drain, pods)
	for _, pod := range pods {
		switch notBefore := p.Evictions.NotBefore(&pod); {
		case pod.Gone:
		case p.Evictions.Returning(&pod) && !d.Reached(notBefore):
			d.WakeAt(notBefore)
		case pod.StopBy.IsZero(), pod.StopBy.After(d.Now.Add(p.MaxGrace + clockSlack)):
			evict(d, step.Drain, base.VerbDelete, pod, p.MaxGrace)
		}
	}
}

func evict(d *base.Draft, step string, verb base.Verb, pod isolation.Pod, grace time.Duration) {
	d.Call(base.Write{
		Verb: verb, Step: step, Detail: pod.String(), IfUnchanged: d.Node.Node,
		Call: base.Evict{Pod: pod, Delete: verb == base.VerbDelete, Grace: grace, Beside: d.Node.Pods},
	})
}

// abandon lets the controllers of terminating pods go on. The pods still count, so the node is not wiped under them.
func abandon(d *base.Draft, pods []isolation.Pod) {
	for _, pod := range pods {
		if !pod.StopBy.IsZero() && !pod.Abandoned && !pod.Gone && !pod.Helper {
			d.Call(base.Write{Verb: base.VerbAbandon, Step: step.Drain, Detail: pod.String(), IfUnchanged: d.Node.Node, Call: base.Abandon{Pod: pod}})
		}
	}
}

func (p *PodPolicy) reportReturning(d *base.Draft, step string, pods []isolation.Pod) {
	if i := slices.IndexFunc(pods, func(pod isolation.Pod) bool { return p.Evictions.Returning(&pod) && pod.Controller != "" }); i >= 0 {
		d.Stall(step, reason.PodsReturning, fmt.Sprintf(
			"%s in namespace %s puts a new pod on the node for each that is evicted; scale it down, or take away its toleration of every taint",
			pods[i].Controller, pods[i].Namespace))
	}
}
