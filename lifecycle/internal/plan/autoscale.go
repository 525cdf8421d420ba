package plan

// This file lets a cluster's size follow its pods. It keeps no target: each pass works
// out the size from the nodes that are held, the pods that wait, and the records' clocks.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// schedulerLag is how long the scheduler may take to fill a node that has opened.
const schedulerLag = 30 * time.Second

// Snub is a waiting pod's stay off an empty, open node that seems to fit it. Something
// that Paddock cannot see keeps it off, and would keep it off the next node too.
type Snub struct {
	Since time.Time
	// Certain says that it has lasted for longer than the scheduler takes. It then holds for as long as the pod waits.
	Certain bool
}

// autoscale returns the members without the nodes that have been empty for long, and with the growth that pods need.
func (c *cluster) autoscale(ms members) members {
	waiting := waitingPods(c.seen.Placed)
	var room *layout
	var homeless []*fit.Pod
	awaited := map[*Node]bool{}
	if len(waiting) > 0 {
		ms.growth.recallMisfits(c.seen.Hints.Misfits, waiting)
		room = c.layOut(ms.fit)
		homeless = c.seat(room, waiting, awaited, &ms.growth)
	}
	surplus := len(ms.fit) - c.Nodes.Count
	ms.fit = slices.Clone(ms.fit)
	for i, n := range slices.Backward(ms.fit) {
		if surplus > 0 && !awaited[n] && c.idledOut(n) {
			ms.fit = slices.Delete(ms.fit, i, i+1)
			surplus--
		}
	}
	ms.count = min(max(len(ms.fit), c.Nodes.Count), c.Nodes.Max)
	if len(homeless) > 0 && ms.lacking() == 0 && ms.count < c.Nodes.Max {
		c.grow(&ms, room, homeless)
	}
	return ms
}

func waitingPods(placed []isolation.PlacedPod) (waiting []*fit.Pod) {
	for i := range placed {
		if pod := &placed[i]; pod.Node == "" && pod.Unschedulable {
			waiting = append(waiting, pod)
		}
	}
	// The largest first, which packs best.
	slices.SortStableFunc(waiting, func(a, b *fit.Pod) int {
		return cmp.Or(len(b.Requests)-len(a.Requests), b.Requests.Cpu().Cmp(*a.Requests.Cpu()), b.Requests.Memory().Cmp(*a.Requests.Memory()))
	})
	return waiting
}

// seat counts waiting pods on the nodes that the cluster has, marks those nodes as awaited, and returns the pods that need another.
func (c *cluster) seat(room *layout, waiting []*fit.Pod, awaited map[*Node]bool, g *growth) (homeless []*fit.Pod) {
	// Waiting pods can count on nodes that are yet to open or have only just,
	// and on empty ones. On any other the scheduler has looked, and knows better.
	hopeful := room.where(func(n *Node) bool {
		settled := isOpen(n) && c.reached(n.Record.Since.Add(schedulerLag))
		return c.usable(n) && (!settled || !n.hasJobs())
	})
	// A gang is scheduled whole or not at all, so its pods rightly stay off their nodes while others like them still await theirs.
	seats := make([]*Node, len(waiting))
	var unserved []*fit.Pod
	for i, pod := range waiting {
		n := room.held[room.Place(pod, hopeful)]
		seats[i] = n
		if n == nil && len(room.nodes) < c.Nodes.Max || n != nil && !isOpen(n) {
			unserved = append(unserved, pod)
		}
	}
	unserved = oneOfEachKind(unserved)

	var snubbing []*fit.Pod
	for i, pod := range waiting {
		mayAwaitGang := slices.ContainsFunc(unserved, func(other *fit.Pod) bool { return alike(pod, other) })
		switch n := seats[i]; {
		case c.watchScheduler(g, pod, n, mayAwaitGang):
			snubbing = append(snubbing, pod)
		case n == nil:
			homeless = append(homeless, pod)
		default:
			awaited[n] = true
		}
	}
	likeSnubbing := oneOfEachKind(snubbing)
	for _, pod := range likeSnubbing {
		c.reportSnub(g, pod)
	}
	isHopeless := func(pod *fit.Pod) bool {
		return slices.ContainsFunc(likeSnubbing, func(other *fit.Pod) bool { return alike(pod, other) })
	}

	// The room beside a job may turn out to be none, so an empty node that a waiting pod would then need is awaited too.
	isEmpty := func(n *Node) bool { return c.usable(n) && isOpen(n) && !n.hasJobs() }
	if len(room.where(isEmpty)) > 0 {
		fallback := c.layOut(room.nodes)
		empty := fallback.where(isEmpty)
		for _, pod := range slices.DeleteFunc(slices.Clone(waiting), isHopeless) {
			if n := fallback.held[fallback.Place(pod, empty)]; n != nil {
				awaited[n] = true
			}
		}
	}
	return slices.DeleteFunc(homeless, isHopeless)
}

func isOpen(n *Node) bool { return n.Record.State == allocator.Open }

// watchScheduler times a pod that is counted on a node, which may be nil, and reports whether it is certain to stay off such a node.
func (c *cluster) watchScheduler(g *growth, pod *fit.Pod, n *Node, mayAwaitGang bool) (snubs bool) {
	snub, timed := c.seen.Hints.Snubs[pod.Name]
	staysOff := n != nil && isOpen(n) && !n.hasJobs() && !mayAwaitGang
	switch {
	case snub.Certain:
	case !staysOff:
		if n != nil && isOpen(n) && n.hasJobs() {
			g.LookAgainAt(n.Record.Since.Add(schedulerLag)) // From then on it cannot count on this node.
		}
		return false
	case !timed:
		snub.Since = c.Now
		g.LookAgainAt(c.Now.Add(schedulerLag))
	case !c.reached(snub.Since.Add(schedulerLag)):
		g.LookAgainAt(snub.Since.Add(schedulerLag))
	default:
		snub.Certain = true
	}
	if g.snubs == nil {
		g.snubs = map[string]Snub{}
	}
	g.snubs[pod.Name] = snub
	return snub.Certain
}

func (c *cluster) reportSnub(g *growth, pod *fit.Pod) {
	g.Report("", step.Autoscale, reason.PodDoesNotFit, fmt.Sprintf(
		"pod %s stayed off an empty node that seemed to fit it, so none is kept or added for pods like it until it is deleted; the scheduler says: %s",
		pod.Name, cmp.Or(pod.Refusal, "nothing")))
}

// idledOut reports whether a node has been empty for long enough, or is empty and already on its way out.
func (c *cluster) idledOut(n *Node) bool {
	r := &n.Record
	expired := !r.EmptySince.IsZero() && c.reached(r.EmptySince.Add(c.Nodes.IdleAfter))
	return !n.hasJobs() && (expired || r.State == allocator.Draining)
}

// clockEmpty starts and stops the clock for giving up each staying node. It runs only while some could go.
func (c *cluster) clockEmpty(staying []*move) {
	for _, m := range staying {
		empty := c.Nodes.Max > 0 && len(staying) > c.Nodes.Count && (m.record.State == allocator.Open || m.stalled) && !m.node.hasJobs()
		switch running := !m.record.EmptySince.IsZero(); {
		case m.at == step.Fence:
		case empty && !running:
			m.edit().EmptySince = c.Now
			m.store(VerbRecord, step.Autoscale, "empty")
		case !empty && running:
			m.edit().EmptySince = time.Time{}
			m.store(VerbRecord, step.Autoscale, "in use")
		case running:
			m.wakeAt(m.record.EmptySince.Add(c.Nodes.IdleAfter))
		}
	}
}
