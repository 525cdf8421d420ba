package plan

// This file lets a cluster's size follow its pods. It keeps no target: each pass works
// out the size from the nodes that are held, the pods that wait, and the records' clocks.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// schedulerLag is how long the scheduler may take to fill a node that has opened.
const schedulerLag = 30 * time.Second

// growth is what the waiting pods need beyond the nodes that the cluster has.
type growth struct {
	// nodes are for pods like lead. Other kinds of pod have their turn in later passes.
	nodes int
	lead  *isolation.PlacedPod
	label string
	// needsPool says that the rest is void until the pool has been observed.
	needsPool bool
	// hasUnfit says that some pod fits no node, until the pool gains one that it does.
	hasUnfit bool
	Notes
}

// suits reports whether a node will do for what the cluster is about to ask for.
func (g *growth) suits(n *Node, ms *members) bool {
	if g.nodes == 0 || ms.lacking() > 0 || len(ms.overdue) > 0 {
		return true
	}
	return newBin(n, g.label).takes(g.lead)
}

// narrow adds to a request what the queue can know of the pods that it is for.
func (g *growth) narrow(r *queue.Request) {
	r.Fits = g.lead.Requests
	selector := cmp.Or(r.Selector.DeepCopy(), &metav1.LabelSelector{})
	for _, key := range slices.Sorted(maps.Keys(g.lead.NodeSelector)) {
		if key != paddock.ClusterKey {
			selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
				Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{g.lead.NodeSelector[key]},
			})
			r.Selector = selector
		}
	}
}

// autoscale returns the members without the nodes that have been empty for long, and with the growth that pods need.
func (c *cluster) autoscale(ms members) members {
	bins := c.roomOn(ms.fit)
	// The room beside a job may turn out to be none, so an empty node that a waiting pod would then need is awaited too.
	fallback := emptyOpen(bins)
	var homeless []*isolation.PlacedPod
	for _, pod := range waitingPods(c.seen.Placed) {
		firstFit(fallback, pod)
		b := firstFit(bins, pod)
		if b == nil {
			homeless = append(homeless, pod)
			continue
		}
		c.watchScheduler(&ms.growth.Notes, b.node, pod)
	}
	awaited := map[*Node]bool{}
	for _, b := range slices.Concat(bins, fallback) {
		awaited[b.node] = awaited[b.node] || b.awaited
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
		c.grow(&ms, homeless)
	}
	return ms
}

func waitingPods(placed []isolation.PlacedPod) (waiting []*isolation.PlacedPod) {
	for i := range placed {
		if pod := &placed[i]; pod.Node == "" && pod.Unschedulable {
			waiting = append(waiting, pod)
		}
	}
	// The largest first, which packs best.
	slices.SortStableFunc(waiting, func(a, b *isolation.PlacedPod) int {
		return cmp.Or(len(b.Requests)-len(a.Requests), b.Requests.Cpu().Cmp(*a.Requests.Cpu()), b.Requests.Memory().Cmp(*a.Requests.Memory()))
	})
	return waiting
}

// roomOn returns the room that waiting pods can count on: on nodes that are yet to open or
// have only just, and on empty ones. On any other the scheduler has looked, and knows better.
func (c *cluster) roomOn(fit []*Node) (bins []*bin) {
	byNode := map[string]*bin{}
	for _, n := range fit {
		settled := n.Record.State == allocator.Open && c.reached(n.Record.Since.Add(schedulerLag))
		if c.usable(n) && (!settled || !n.hasJobs()) {
			byNode[n.Name] = newBin(n, c.Owner.Label())
			bins = append(bins, byNode[n.Name])
		}
	}
	for i := range c.seen.Placed {
		if pod := &c.seen.Placed[i]; byNode[pod.Node] != nil {
			byNode[pod.Node].subtract(pod)
		}
	}
	return bins
}

// emptyOpen returns copies of the bins of the open nodes that have no job.
func emptyOpen(bins []*bin) (copies []*bin) {
	for _, b := range bins {
		if b.node.Record.State == allocator.Open && !b.node.hasJobs() {
			copies = append(copies, b.clone())
		}
	}
	return copies
}

// watchScheduler names a pod that stays off an empty node which seems to fit it. Another node would not help it.
func (c *cluster) watchScheduler(notes *Notes, n *Node, pod *isolation.PlacedPod) {
	switch late := n.Record.Since.Add(schedulerLag); {
	case n.Record.State != allocator.Open:
	case !c.reached(late):
		notes.LookAgainAt(late)
	default:
		notes.Report(n.String(), step.Autoscale, reason.PodDoesNotFit, fmt.Sprintf(
			"pod %s is not scheduled although this node is empty and seems to fit it, so none is added for it; see its Events", pod.Name))
	}
}

// idledOut reports whether a node has been empty for long enough, or is empty and already on its way out.
func (c *cluster) idledOut(n *Node) bool {
	r := &n.Record
	expired := !r.EmptySince.IsZero() && c.reached(r.EmptySince.Add(c.Nodes.IdleAfter))
	return !n.hasJobs() && (expired || r.State == allocator.Draining)
}

// grow works out how many nodes to add for the first kind of pod that some node can be had for.
func (c *cluster) grow(ms *members, homeless []*isolation.PlacedPod) {
	g := &ms.growth
	if g.needsPool = c.seen.Pool == nil; g.needsPool {
		return
	}
	free, others := c.shapes(ms)
	var lead *isolation.PlacedPod
	var unfit []*isolation.PlacedPod
	leadIsFree := false
	for i, pod := range homeless {
		if slices.ContainsFunc(homeless[:i], func(earlier *isolation.PlacedPod) bool { return alike(earlier, pod) }) {
			continue
		}
		takes := func(b *bin) bool { return b.takes(pod) }
		switch isFree := slices.ContainsFunc(free, takes); {
		case !isFree && !slices.ContainsFunc(others, takes):
			unfit = append(unfit, pod)
		case lead == nil || isFree && !leadIsFree:
			lead, leadIsFree = pod, isFree
		}
	}
	g.hasUnfit = len(unfit) > 0
	for _, pod := range unfit {
		g.Report("", step.Autoscale, reason.PodDoesNotFit, fmt.Sprintf("no node of the pool that the cluster may have would fit pod %s, so none is added for it", pod.Name))
	}
	if lead != nil {
		alikes := slices.DeleteFunc(slices.Clone(homeless), func(pod *isolation.PlacedPod) bool { return !alike(lead, pod) })
		g.nodes, g.lead, g.label = min(binsFor(alikes, slices.Concat(free, others)), c.Nodes.Max-ms.count), lead, c.Owner.Label()
	}
}

// shapes returns the nodes that the cluster could have as empty bins: those that are free,
// the best first, and those that it would have to wait for or buy.
func (c *cluster) shapes(ms *members) (free, others []*bin) {
	label := c.Owner.Label()
	for _, n := range c.choose(ms, len(c.seen.Pool.Nodes), func(*Node) bool { return true }) {
		free = append(free, newBin(n, label))
	}
	couldHave := func(n *Node) bool {
		_, inDomain := n.Labels[c.Nodes.TopologyKey]
		return c.asksFor(n, ms) && (inDomain || c.Nodes.TopologyKey == "")
	}
	for _, n := range c.seen.Pool.Nodes {
		if n.Record.Owner.UID != c.Owner.UID && !n.missing() && couldHave(n) {
			others = append(others, newBin(n, label))
		}
	}
	if shape := (&Node{Node: c.seen.Pool.Obtainable}); shape.Node != nil && couldHave(shape) {
		others = append(others, newBin(shape, label))
	}
	for _, n := range ms.fit {
		others = append(others, newBin(n, label)) // More like its own may come.
	}
	return free, others
}

func alike(a, b *isolation.PlacedPod) bool {
	return equality.Semantic.DeepEqual(a.Requests, b.Requests) && maps.Equal(a.NodeSelector, b.NodeSelector) &&
		equality.Semantic.DeepEqual(a.Affinity, b.Affinity) && equality.Semantic.DeepEqual(a.Tolerations, b.Tolerations)
}

// binsFor returns how many of the empty bins, in their order, pods that are alike would fill. The last that fits stands for any number.
func binsFor(pods []*isolation.PlacedPod, empty []*bin) (used int) {
	empty = slices.DeleteFunc(slices.Clone(empty), func(b *bin) bool { return !b.takes(pods[0]) })
	var open *bin
	for _, pod := range pods {
		if open == nil || !open.takes(pod) {
			open = empty[min(used, len(empty)-1)].clone()
			used++
		}
		open.subtract(pod)
	}
	return used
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
