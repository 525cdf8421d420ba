package plan

// This file decides which nodes, and how many, a cluster asks for on behalf of pods that fit none that it has.
//
// The request matches only nodes that the pods would fit. So the queue
// pre-empts nobody, and the pool buys nothing, for a node that would not help.

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// growth is what the waiting pods need beyond the nodes that the cluster has.
type growth struct {
	// nodes are for pods like lead. Other kinds of pod have their turn in later passes.
	nodes int
	lead  *fit.Pod
	// suited names the nodes that lead would fit. only and except are what the request
	// has to say about that: the names that will do, or else the host names that will not.
	suited       map[string]bool
	only, except []string

	// needsPool says that the rest is void until the pool has been observed.
	needsPool bool
	// hasUnfit says that some pod fits no node, until the pool gains one that it does.
	hasUnfit bool
	snubs    map[string]Snub
	// misfits says, by the name of a waiting pod, why a machine that was bought does not fit it. It outlasts that machine.
	misfits map[string]string
	Notes
}

func (g *growth) recallMisfits(known map[string]string, waiting []*fit.Pod) {
	g.misfits = map[string]string{}
	for _, pod := range waiting {
		if why, is := known[pod.Name]; is {
			g.misfits[pod.Name] = why
		}
	}
}

// tryOn tests a pod on the real machines that are free. They can fit worse than their description, and so would the next.
func (g *growth) tryOn(bought []*fit.Node, pod *fit.Pod, filter *fit.Filter) {
	switch {
	case len(bought) == 0:
	case slices.ContainsFunc(bought, filter.Fits):
		delete(g.misfits, pod.Name)
	default:
		g.misfits[pod.Name] = filter.Explain(bought)
	}
}

// buysFor reports whether a new machine would fit a pod.
func (g *growth) buysFor(pod *fit.Pod, filter *fit.Filter, could *prospects) bool {
	return could.machine != nil && g.misfits[pod.Name] == "" && filter.Fits(could.machine)
}

// suits reports whether a node will do for what the cluster is about to ask for.
func (g *growth) suits(n *Node, ms *members) bool {
	if g.nodes == 0 || ms.lacking() > 0 || len(ms.overdue) > 0 {
		return true
	}
	return g.suited[n.Name]
}

// narrow makes a request match only the nodes that suit.
func (g *growth) narrow(r *queue.Request) {
	r.Fits, r.Names = g.lead.Requests, g.only
	var terms []metav1.LabelSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(g.lead.NodeSelector)) {
		if key != paddock.ClusterKey {
			terms = append(terms, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{g.lead.NodeSelector[key]}})
		}
	}
	terms = append(terms, requiredLabels(g.lead.Affinity)...)
	if len(g.except) > 0 {
		terms = append(terms, metav1.LabelSelectorRequirement{Key: corev1.LabelHostname, Operator: metav1.LabelSelectorOpNotIn, Values: g.except})
	}
	if len(terms) > 0 {
		r.Selector = cmp.Or(r.Selector.DeepCopy(), &metav1.LabelSelector{})
		r.Selector.MatchExpressions = append(r.Selector.MatchExpressions, terms...)
	}
}

// requiredLabels returns as much of a node affinity as a label selector can say. Kueue chooses a flavor by that, and knows no names.
func requiredLabels(affinity *corev1.NodeSelector) (terms []metav1.LabelSelectorRequirement) {
	if affinity == nil || len(affinity.NodeSelectorTerms) != 1 {
		return nil
	}
	for _, e := range affinity.NodeSelectorTerms[0].MatchExpressions {
		term := metav1.LabelSelectorRequirement{Key: e.Key, Operator: metav1.LabelSelectorOperator(e.Operator), Values: e.Values}
		_, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{term}})
		if err == nil && e.Key != paddock.ClusterKey {
			terms = append(terms, term)
		}
	}
	return terms
}

// prospects are the nodes that a cluster could have, as they would then be.
type prospects struct {
	// free can be had now. taken are those that it would have to wait for.
	free, taken []*fit.Node
	// bought are those of free that the provisioner has made.
	bought []*fit.Node
	// twins are like its own nodes, since more of their kind may join. Each is Like the one that it copies.
	twins []*fit.Node
	// machine is one that can be bought, or nil, and buy returns another.
	machine *fit.Node
	buy     func() *fit.Node
}

func (c *cluster) prospects(ms *members, room *layout) *prospects {
	p := &prospects{}
	isFree := map[*Node]bool{}
	for _, n := range c.free(ms) {
		opened := room.open(n)
		p.free, isFree[n] = append(p.free, opened), true
		if c.seen.Pool.Bought[n.Name] {
			p.bought = append(p.bought, opened)
		}
	}
	couldHave := func(n *Node) bool {
		_, inDomain := n.Labels[c.Nodes.TopologyKey]
		return c.asksFor(n, ms) && (inDomain || c.Nodes.TopologyKey == "")
	}
	for _, n := range c.seen.Pool.Nodes {
		if !isFree[n] && !n.missing() && couldHave(n) && Find(ms.fit, n.String()) == nil {
			p.taken = append(p.taken, room.open(n))
		}
	}
	for _, n := range ms.fit {
		if !n.missing() {
			p.twins = append(p.twins, room.fence(room.imagine(n, n.Name)))
		}
	}
	if shape := (&Node{Node: c.seen.Pool.Obtainable}); shape.Node != nil && couldHave(shape) {
		specimen := c.specimen(shape)
		p.buy = func() *fit.Node {
			n := room.imagine(shape, specimen)
			n.Unborn = true
			return room.fence(n)
		}
		p.machine = p.buy()
	}
	return p
}

func (p *prospects) all() []*fit.Node {
	all := slices.Concat(p.free, p.taken, p.twins)
	if p.machine != nil {
		all = append(all, p.machine)
	}
	return all
}

// grow works out how many nodes to add for the first kind of pod that some node can be had for.
func (c *cluster) grow(ms *members, room *layout, homeless []*fit.Pod) {
	g := &ms.growth
	if g.needsPool = c.seen.Pool == nil; g.needsPool {
		return
	}
	could := c.prospects(ms, room)
	lead := c.leadAmong(homeless, g, room, could)
	if lead == nil {
		return
	}
	filter := room.Filter(lead)
	g.lead = lead
	buys := g.buysFor(lead, filter, could)
	g.sortOut(could, filter, buys)
	if len(g.only) > 0 && len(g.suited) == 0 {
		// Only the like of its own nodes would do. A queue that knows no names would pre-empt for the others.
		c.reportUnfit(g, lead, filter.Explain(slices.Concat(could.free, could.taken)))
		return
	}
	alikes := slices.DeleteFunc(slices.Clone(homeless), func(pod *fit.Pod) bool { return !alike(lead, pod) })
	g.nodes = room.Pack(alikes, could.supply(lead, filter, buys), c.Nodes.Max-ms.count)
}

// leadAmong returns the first pod that a free node fits, or else the first that any would, or nil. It reports those that none would.
func (c *cluster) leadAmong(homeless []*fit.Pod, g *growth, room *layout, could *prospects) (lead *fit.Pod) {
	all := could.all()
	leadIsFree := false
	var served, unfit []*fit.Pod
	for _, pod := range homeless {
		// Pods that are alike can differ in their claims, so one that fits nowhere speaks for no other.
		isAlike := func(other *fit.Pod) bool { return alike(pod, other) }
		hasClaims := len(pod.VolumeClaims)+len(pod.DeviceClaims) > 0
		isNamed := slices.ContainsFunc(unfit, isAlike)
		if slices.ContainsFunc(served, isAlike) || isNamed && !hasClaims {
			continue
		}
		filter := room.Filter(pod)
		g.tryOn(could.bought, pod, filter)
		first := slices.IndexFunc(all, filter.Fits)
		onlySeemsToFit := first >= 0 && all[first] == could.machine && !g.buysFor(pod, filter, could)
		if first < 0 || onlySeemsToFit {
			if !isNamed {
				unfit = append(unfit, pod)
				why := filter.Explain(all)
				if onlySeemsToFit {
					why = "a machine that was bought did not fit it: " + g.misfits[pod.Name]
				}
				c.reportUnfit(g, pod, why)
			}
			continue
		}
		served = append(served, pod)
		if isFree := first < len(could.free); lead == nil || isFree && !leadIsFree {
			lead, leadIsFree = pod, isFree
		}
	}
	return lead
}

func (c *cluster) reportUnfit(g *growth, pod *fit.Pod, why string) {
	if around := c.seen.Surroundings; around != nil {
		why = strings.Join(append([]string{why}, around.Gaps...), "; ")
	}
	g.hasUnfit = true
	g.Report("", step.Autoscale, reason.PodDoesNotFit, fmt.Sprintf("no node that the cluster may have would fit pod %s, so none is added for it: %s", pod.Name, why))
}

// sortOut notes which nodes the lead would fit, and how a request can rule out the others.
func (g *growth) sortOut(could *prospects, filter *fit.Filter, buys bool) {
	g.suited = map[string]bool{}
	// The request has the lead's requests and node selector anyway, and need not name the nodes that those rule out.
	coarse := fit.New(nil).Filter(&fit.Pod{
		Requests: g.lead.Requests, NodeSelector: g.lead.NodeSelector, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
	})
	slipsThrough := func(n *fit.Node) bool {
		return coarse.Fits(&fit.Node{Name: n.Name, Labels: n.Labels, Allocatable: n.Allocatable})
	}
	var hosts []string
	for _, n := range slices.Concat(could.free, could.taken) {
		if filter.Fits(n) {
			g.suited[n.Name] = true
		} else if slipsThrough(n) {
			hosts = append(hosts, n.Labels[corev1.LabelHostname])
		}
	}
	wouldBuyInVain := could.machine != nil && !buys && slipsThrough(could.machine)
	switch {
	case buys:
		// A machine has no name yet, so the nodes that will not do are the ones to list.
		slices.Sort(hosts)
		g.except = slices.DeleteFunc(slices.Compact(hosts), func(host string) bool { return host == "" })
	case len(hosts) > 0 || wouldBuyInVain:
		// With the cluster's own the list is never empty, which would stand for any node.
		g.only = slices.Collect(maps.Keys(g.suited))
		for _, twin := range could.twins {
			if filter.Fits(twin) {
				g.only = append(g.only, twin.Like)
			}
		}
		slices.Sort(g.only)
	}
}

// supply returns the nodes that a pod fits, in the order in which the cluster would get them.
func (p *prospects) supply(pod *fit.Pod, filter *fit.Filter, buys bool) iter.Seq[*fit.Node] {
	fitting := func(nodes []*fit.Node) []*fit.Node {
		return slices.DeleteFunc(slices.Clone(nodes), func(n *fit.Node) bool { return !filter.Fits(n) })
	}
	nodes := fitting(p.free)
	later := slices.Concat(fitting(p.taken), fitting(p.twins))
	switch {
	case !spansNodes(pod) || buys && len(fitting(p.taken)) == 0:
		nodes = append(nodes, later...)
	case len(nodes) == 0:
		// Which node helps next depends on which came last, and it is the queue that picks among those that are not free.
		nodes, buys = later[:1], false
	default:
		buys = false
	}
	return func(yield func(*fit.Node) bool) {
		for _, n := range nodes {
			if !yield(n) {
				return
			}
		}
		for buys {
			buys = yield(p.buy())
		}
	}
}

// spansNodes reports whether a pod on one node can bear on whether another node fits the next pod.
func spansNodes(pod *fit.Pod) bool {
	isWide := func(term corev1.PodAffinityTerm) bool { return term.TopologyKey != corev1.LabelHostname }
	return slices.ContainsFunc(slices.Concat(pod.PodAffinity, pod.PodAntiAffinity), isWide) ||
		slices.ContainsFunc(pod.Spread, func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey != corev1.LabelHostname })
}

// alike reports whether two pods ask the same of a node, but for their labels and the names of their claims.
func alike(a, b *fit.Pod) bool {
	same := equality.Semantic.DeepEqual
	return maps.EqualFunc(a.Requests, b.Requests, resource.Quantity.Equal) && maps.Equal(a.NodeSelector, b.NodeSelector) &&
		len(a.VolumeClaims) == len(b.VolumeClaims) && len(a.DeviceClaims) == len(b.DeviceClaims) && slices.Equal(a.HostPorts, b.HostPorts) &&
		same(a.Affinity, b.Affinity) && same(a.Tolerations, b.Tolerations) &&
		same(a.PodAffinity, b.PodAffinity) && same(a.PodAntiAffinity, b.PodAntiAffinity) && same(a.Spread, b.Spread)
}

func oneOfEachKind(pods []*fit.Pod) (kinds []*fit.Pod) {
	for _, pod := range pods {
		if !slices.ContainsFunc(kinds, func(other *fit.Pod) bool { return alike(pod, other) }) {
			kinds = append(kinds, pod)
		}
	}
	return kinds
}
