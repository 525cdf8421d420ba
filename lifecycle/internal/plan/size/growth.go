package size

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
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// Growth is what the waiting pods need beyond the nodes that the cluster has.
type Growth struct {
	// Nodes are for pods like lead. Other kinds of pod have their turn in later passes.
	Nodes int
	lead  *fit.Pod
	// suited names the nodes that lead would fit. only and except are what the request
	// has to say about that: the names that will do, or else the host names that will not.
	suited       sets.Set[string]
	only, except []string

	// NeedsPool says that the rest is void until the pool has been observed.
	NeedsPool bool
	// HasUnfit says that some pod fits no node, until the pool gains one that it does.
	HasUnfit bool
	// Lessons are for the next pass.
	Lessons Lessons
	// Misfits, which are sorted, and Hopeless are for the ticket.
	Misfits, Hopeless []string
	base.Notes
}

// tryOn tests a pod on the real machines that are free. They can fit worse than their description, and so would the next.
func (g *Growth) tryOn(bought []*fit.Node, pod *fit.Pod, filter *fit.Filter) {
	if len(bought) == 0 {
		return
	}
	g.Lessons.amend(pod, func(l *Lesson) {
		if l.Misfit = ""; !slices.ContainsFunc(bought, filter.Fits) {
			l.Misfit = filter.Explain(bought)
		}
	})
}

// maxNamed bounds each list of pods in a ticket. One stands for all pods of its kind.
const maxNamed = 16

// measure notes whether a new machine would fit a pod, if this engine knows their size. If not, the ticket's word stands.
func (g *Growth) measure(machine *fit.Node, pod *fit.Pod, filter *fit.Filter) {
	if machine == nil || machine.Allocatable == nil {
		return
	}
	switch at, noted := slices.BinarySearch(g.Misfits, pod.Name); {
	case noted && filter.Fits(machine):
		g.Misfits = slices.Delete(g.Misfits, at, at+1)
	case !noted && !filter.Fits(machine) && len(g.Misfits) < maxNamed:
		g.Misfits = slices.Insert(g.Misfits, at, pod.Name)
	}
}

// buysFor reports whether a new machine would fit a pod.
func (g *Growth) buysFor(pod *fit.Pod, filter *fit.Filter, could *prospects) bool {
	isMisfit := g.Lessons[pod.Name].Misfit != "" || slices.Contains(g.Misfits, pod.Name)
	return could.machine != nil && !isMisfit && filter.Fits(could.machine)
}

// Suits reports whether a node will do for the growth, if there is any.
func (g *Growth) Suits(n *base.Node) bool { return g.Nodes == 0 || g.suited.Has(n.Name) }

// Narrow makes a request match only the nodes that suit.
func (g *Growth) Narrow(r *queue.Request) {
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

// Market is the nodes that a cluster could get.
type Market struct {
	// Free can be had now. Taken are those that it would have to wait for.
	Free, Taken []*base.Node
	// Machine is what one that can be bought would be like, or nil. Bought names the nodes that are such machines.
	Machine *base.Node
	Bought  sets.Set[string]
	// All are the pool's, whether it could get them or not.
	All []*base.Node
}

// prospects are the nodes of a market, as they would be in the cluster.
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

func (s *Scaler) prospects(market *Market, members []*base.Node, room *layout) *prospects {
	p := &prospects{}
	for _, n := range market.Free {
		opened := room.open(n)
		p.free = append(p.free, opened)
		if market.Bought.Has(n.Name) {
			p.bought = append(p.bought, opened)
		}
	}
	for _, n := range market.Taken {
		p.taken = append(p.taken, room.open(n))
	}
	for _, n := range members {
		if !n.Missing() {
			p.twins = append(p.twins, room.fence(room.imagine(n, n.Name)))
		}
	}
	if market.Machine != nil {
		specimen := s.specimen(market.Machine, market.All)
		p.buy = func() *fit.Node {
			n := room.imagine(market.Machine, specimen)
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
func (s *Scaler) grow(g *Growth, could *prospects, room *layout, homeless []*fit.Pod, most int) {
	lead := s.leadAmong(homeless, g, room, could)
	if lead == nil {
		return
	}
	filter := room.Filter(lead)
	g.lead = lead
	buys := g.buysFor(lead, filter, could)
	g.sortOut(could, filter, buys)
	if len(g.only) > 0 && len(g.suited) == 0 {
		// Only the like of its own nodes would do. A queue that knows no names would pre-empt for the others.
		s.reportUnfit(g, lead, filter.Explain(slices.Concat(could.free, could.taken)))
		return
	}
	alikes := base.Without(homeless, func(pod *fit.Pod) bool { return !alike(lead, pod) })
	g.Nodes = room.Pack(alikes, could.supply(lead, filter, buys), most)
}

// leadAmong returns the first pod that a free node fits, or else the first that any would, or nil. It reports those that none would.
func (s *Scaler) leadAmong(homeless []*fit.Pod, g *Growth, room *layout, could *prospects) (lead *fit.Pod) {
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
		g.measure(could.machine, pod, filter)
		first := slices.IndexFunc(all, filter.Fits)
		onlySeemsToFit := first >= 0 && all[first] == could.machine && !g.buysFor(pod, filter, could)
		if first < 0 || onlySeemsToFit {
			if !isNamed {
				unfit = append(unfit, pod)
				why := filter.Explain(all)
				if onlySeemsToFit {
					why = base.WithDetail("a machine that was bought did not fit it", g.Lessons[pod.Name].Misfit)
				}
				s.reportUnfit(g, pod, why)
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

func (s *Scaler) reportUnfit(g *Growth, pod *fit.Pod, why string) {
	if around := s.Surroundings; around != nil {
		why = strings.Join(append([]string{why}, around.Gaps...), "; ")
	}
	g.HasUnfit = true
	g.Report("", step.Autoscale, reason.PodDoesNotFit, fmt.Sprintf("no node that the cluster may have would fit pod %s, so none is added for it: %s", pod.Name, why))
}

// sortOut notes which nodes the lead would fit, and how a request can rule out the others.
func (g *Growth) sortOut(could *prospects, filter *fit.Filter, buys bool) {
	g.suited = sets.New[string]()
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
			g.suited.Insert(n.Name)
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
		g.only = g.suited.UnsortedList()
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
		return base.Without(nodes, func(n *fit.Node) bool { return !filter.Fits(n) })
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
	switch {
	case !maps.EqualFunc(a.Requests, b.Requests, resource.Quantity.Equal), !slices.Equal(a.HostPorts, b.HostPorts):
		return false
	case len(a.VolumeClaims) != len(b.VolumeClaims), len(a.DeviceClaims) != len(b.DeviceClaims):
		return false
	case !maps.Equal(a.NodeSelector, b.NodeSelector), !same(a.Affinity, b.Affinity), !same(a.Tolerations, b.Tolerations):
		return false
	}
	return same(a.PodAffinity, b.PodAffinity) && same(a.PodAntiAffinity, b.PodAntiAffinity) && same(a.Spread, b.Spread)
}

func oneOfEachKind(pods []*fit.Pod) (kinds []*fit.Pod) {
	for _, pod := range pods {
		if !slices.ContainsFunc(kinds, func(other *fit.Pod) bool { return alike(pod, other) }) {
			kinds = append(kinds, pod)
		}
	}
	return kinds
}
