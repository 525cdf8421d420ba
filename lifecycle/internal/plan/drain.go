package plan

// This file applies the policies that end pods. Nothing else in the package ends one.

import (
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// clockSlack allows for the API server's clock being ahead.
const clockSlack = 10 * time.Second

// clearForeignPods waits for the node's foreign pods, and evicts them if the platform says so.
func (c *cluster) clearForeignPods(m *move) {
	pods := m.node.podsThat(func(p *isolation.Pod) bool { return c.foreign(p, m.record) })
	m.stall(step.Clear, reason.ForeignPods, waitingFor(pods))
	if c.ForeignPods == isolation.Evict {
		c.evict(m, step.Clear, VerbEvict, pods)
	}
}

// drain applies the scale-in policy to the tenant's pods, of which the node has some.
func (c *cluster) drain(m *move, counted Pods) {
	pods := m.node.podsThat(counted.Counts)
	m.stall(step.Drain, reason.PodsRunning, waitingFor(pods))
	if pods[0].Exempt {
		m.wakeAt(c.Now.Add(AskAgain)) // Its end sends no event.
	}
	if m.record.Generation != c.Generation {
		// This keeps a pass that still has the old policy from acting on it.
		m.store(VerbRecord, step.Drain, "new generation")
	}
	switch patienceEnds := m.record.Since.Add(c.DrainAfter); {
	case c.noticeFor(m.node) != nil:
		c.enforceNotice(m, pods)
	case !m.record.EmptySince.IsZero() && c.Mode == Active:
		// Autoscaling gave it up as empty, and that ends no pod.
	case c.ScaleIn == isolation.Force:
		c.evict(m, step.Drain, VerbDelete, pods)
	case c.ScaleIn == isolation.Drain, c.DrainAfter > 0 && c.reached(patienceEnds):
		c.evict(m, step.Drain, VerbEvict, pods)
	case c.DrainAfter > 0:
		m.wakeAt(patienceEnds)
	}
}

// enforceNotice evicts pods until their notice is over, and then deletes what is left, whatever its grace period.
func (c *cluster) enforceNotice(m *move, pods []isolation.Pod) {
	until := c.noticeFor(m.node).Until
	if !c.reached(until) {
		m.wakeAt(until)
		c.evict(m, step.Drain, VerbEvict, pods)
		return
	}
	c.reportReturning(m, step.Drain, pods)
	evictions, latest := &c.seen.Hints.Evictions, c.Now.Add(c.MaxGrace+clockSlack)
	for _, pod := range pods {
		switch notBefore := evictions.NotBefore(&pod); {
		case pod.Gone:
		case evictions.Returning(&pod) && !c.reached(notBefore):
			m.wakeAt(notBefore)
		case pod.StopBy.IsZero() || c.MaxGrace > 0 && pod.StopBy.After(latest):
			m.calls = append(m.calls, Write{
				Verb: VerbDelete, Node: m.node.String(), Step: step.Drain, Detail: pod.String(),
				Call:        Evict{Pod: pod, Delete: true, Grace: c.MaxGrace, Beside: m.node.Pods},
				IfUnchanged: m.node.Node,
			})
		}
	}
}

func (c *cluster) reportReturning(m *move, step string, pods []isolation.Pod) {
	evictions := &c.seen.Hints.Evictions
	if i := slices.IndexFunc(pods, func(p isolation.Pod) bool { return evictions.Returning(&p) && p.Controller != "" }); i >= 0 {
		m.stall(step, reason.PodsReturning, fmt.Sprintf(
			"%s in namespace %s puts a new pod on the node for each that is evicted; scale it down, or take away its toleration of every taint",
			pods[i].Controller, pods[i].Namespace))
	}
}

// evict ends the pods that are not ending yet. One that has come back waits for its turn.
func (c *cluster) evict(m *move, step string, verb Verb, pods []isolation.Pod) {
	c.reportReturning(m, step, pods)
	evictions := &c.seen.Hints.Evictions
	for _, pod := range pods {
		switch notBefore := evictions.NotBefore(&pod); {
		case !pod.StopBy.IsZero():
		case !c.reached(notBefore):
			m.wakeAt(notBefore)
		default:
			m.calls = append(m.calls, Write{
				Verb: verb, Node: m.node.String(), Step: step, Detail: pod.String(),
				Call:        Evict{Pod: pod, Delete: verb == VerbDelete, Grace: c.graceLeft(m.node), Beside: m.node.Pods},
				IfUnchanged: m.node.Node,
			})
		}
	}
}

// graceLeft is the most grace that a pod can be given on a node that is under notice, or zero for any.
// It is bounded from the first eviction on, since a kubelet does not shorten a grace period that has begun.
func (c *cluster) graceLeft(n *Node) time.Duration {
	notice := c.noticeFor(n)
	if notice == nil || c.MaxGrace == 0 {
		return 0
	}
	return max(notice.Until.Sub(c.Now), 0) + c.MaxGrace
}

// giveUpIfStuck quarantines a leaving node after a wait that nothing will end:
// for a node that cannot be reached, or for what was told to stop. A live pod has no deadline.
func (m *move) giveUpIfStuck(counted Pods) {
	if since := m.node.UnreachableSince; !since.IsZero() {
		if m.reached(m.deadline(since)) {
			m.quarantine(reason.NodeUnreachable, "the node could not be reached to drain and wipe it")
			return
		}
		m.wakeAt(m.deadline(since))
		m.stall(step.Node, reason.NodeUnreachable, "the node cannot be reached, and is quarantined unless it comes back")
	}
	switch name, since := lastToStop(m.node, counted); {
	case name == "":
	case m.reached(m.deadline(since)):
		m.quarantine(reason.StuckTerminating, name+" was told to stop and has not")
	default:
		m.wakeAt(m.deadline(since))
	}
}

// giveUpIfDown is giveUpIfStuck for a clean node that has yet to run a check.
func (m *move) giveUpIfDown(check string) {
	if n := m.node; !n.up() && n.UnreachableSince.IsZero() {
		deadline := m.deadline(time.Time{})
		if m.reached(deadline) {
			m.quarantine(n.Unusable(), "the node could not run its checks")
			return
		}
		m.wakeAt(deadline)
		m.stall(check, n.Unusable(), "the node cannot run the check, and is quarantined unless it comes back")
	}
	m.giveUpIfStuck(allOf(m.record))
}

// deadline ends a wait that began at since, or when the node entered its state if that was later.
func (m *move) deadline(since time.Time) time.Time {
	return later(since, m.record.Since).Add(m.StuckTimeout)
}

// lastToStop returns the pod or task that was last told to stop, and by when.
// It returns no name if some pod that counts has not been told to.
func lastToStop(n *Node, counted Pods) (name string, by time.Time) {
	for _, pod := range n.podsThat(counted.Counts) {
		if pod.StopBy.IsZero() {
			return "", time.Time{}
		}
		if pod.StopBy.After(by) {
			name, by = "pod "+pod.String(), pod.StopBy
		}
	}
	for i := range n.Tasks {
		if t := &n.Tasks[i]; t.State == paddock.TaskStopping && (name == "" || t.Since.After(by)) {
			name, by = t.ID, t.Since
		}
	}
	return name, by
}
