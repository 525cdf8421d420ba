package needs

// This file chooses a type of node, and how many.

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/lifecycle"
)

// mostNodes is the most that a cluster may have.
const mostNodes = 5000

// ErrNeedsCount ends the error of a workload whose size cannot be worked out. The caller knows where a user gives one.
var ErrNeedsCount = errors.New("say how many nodes it needs")

// Size returns the fewest nodes of one type that hold all of the pods at once, beside the DaemonSets, or says why
// no node could. The result is within, with a count, the pods' tolerations, and a selector that admits only nodes that
// would do. It autoscales if the pods may come to need more. A count that within has is kept, even if the pods must then take turns.
// Under a segment the count is of whole groups, and does not autoscale.
//
// A type of which the cluster can have enough comes before any other. Of types that take equally many nodes, the smallest wins.
// The answer follows the pool, so ask once for a job.
func (n Needs) Size(pool Pool, within lifecycle.Nodes) (lifecycle.Nodes, error) {
	if len(within.Names) > 0 {
		return within, errors.New("its nodes are given by name, which leaves none to choose; use a selector")
	}
	within = n.tolerating(pool, within)
	groups := n.groups(pool, slices.Concat(pool.Tolerations, within.Tolerations))
	sized := within
	for _, g := range groups {
		sized = selecting(sized, g.requirements()...)
	}
	selected, err := pool.vacant(sized)
	if err != nil {
		return within, err
	}

	claimant := slices.IndexFunc(groups, func(g group) bool { return len(g.Template.Spec.ResourceClaims) > 0 })
	switch given := within.Count != nil; {
	case given && (len(selected) == 0 || claimant >= 0):
		// There is nothing to judge by: the nodes may have yet to be bought, and devices are not among a node's resources.
		return sized, nil
	case claimant >= 0:
		return within, fmt.Errorf("%s has resourceClaims, from which no size can be worked out; select its nodes, and %w", groups[claimant].Name, ErrNeedsCount)
	case len(groups) == 0 && !given:
		return within, fmt.Errorf("it runs no pod at first, so it has no size; %w", ErrNeedsCount)
	}

	typeLabel := cmp.Or(pool.TypeLabel, corev1.LabelInstanceTypeStable)
	offers := offersOf(groups, selected, typeLabel, pool.MostOfType)
	if len(offers) == 0 {
		return within, pool.whyNone(groups, within)
	}
	for i := range offers {
		offers[i].needed = inWholeGroups(offers[i].needed, within.Segment)
	}
	given := int(ptr.Deref(within.Count, 0))
	best := slices.MinFunc(offers, func(a, b offer) int { return compare(a, b, given) })
	sized = selecting(sized, best.requirements(typeLabel)...)
	if within.Count != nil {
		return sized, nil
	}
	if best.needed > mostNodes {
		return within, fmt.Errorf("its pods need %d nodes at once, and a cluster has at most %d; run fewer at a time", best.needed, mostNodes)
	}
	sized.Count = ptr.To(int32(best.needed))
	if sized.Autoscale != nil {
		sized.Autoscale.Max = max(sized.Autoscale.Max, *sized.Count)
	} else if most := mostNeeded(groups, best); most > best.needed && sized.Segment == nil {
		sized.Autoscale = &lifecycle.Autoscale{Max: int32(most)}
	}
	return sized, nil
}

// inWholeGroups rounds a number of nodes up. The segment may be nil, and the engine names one that is not valid.
func inWholeGroups(nodes int, segment *lifecycle.Segment) int {
	if segment == nil || segment.Size < 1 {
		return nodes
	}
	size := int(segment.Size)
	return (nodes + size - 1) / size * size
}

// mostNeeded returns how many nodes the pods may come to need. A workload may scale itself. And the scheduler spreads pods
// instead of packing them, so small ones that come first may leave no node with room for a large one. Pods of one size fit in any order.
func mostNeeded(groups []group, o offer) int {
	grown, pods, mixed := slices.Clone(groups), 0, false
	for i, g := range groups {
		set := *g.PodSet
		set.Count = max(set.Count, set.Most)
		grown[i].PodSet = &set
		pods += set.Count
		mixed = mixed || !equality.Semantic.DeepEqual(g.pod.Requests, groups[0].pod.Requests)
	}
	nodes := nodesFor(grown, o.room)
	if mixed && nodes > 1 {
		nodes = min(2*nodes, pods)
	}
	return min(nodes, mostNodes)
}

// offer is what the nodes of one type could do for a workload.
type offer struct {
	// kind is the type, and empty for the nodes that have none.
	kind string
	// fit would each take any one of the pods, and unfit would not.
	fit, unfit []*fit.Node
	// room is what each of fit has at least, since a cluster may get any of them.
	room corev1.ResourceList
	// needed is how many the workload takes, and supply how many its cluster could ever have.
	needed, supply int
}

func offersOf(groups []group, nodes []*fit.Node, typeLabel string, mostOfType map[string]int) (offers []offer) {
	holds := map[*fit.Node]bool{}
	for _, n := range holding(groups, nodes) {
		holds[n] = true
	}
	byType := map[string]offer{}
	for _, n := range nodes {
		o := byType[n.Labels[typeLabel]]
		if holds[n] {
			o.fit = append(o.fit, n)
		} else {
			o.unfit = append(o.unfit, n)
		}
		byType[n.Labels[typeLabel]] = o
	}
	for kind, o := range byType {
		if len(o.fit) > 0 {
			o.kind, o.room = kind, leastRoom(o.fit)
			o.needed, o.supply = nodesFor(groups, o.room), len(o.fit)
			if most, limited := mostOfType[kind]; limited {
				o.supply = min(o.supply, most)
			}
			offers = append(offers, o)
		}
	}
	return offers
}

// leastRoom returns the least that any node has free of each resource that it has. It is nil if none is known.
func leastRoom(nodes []*fit.Node) (least corev1.ResourceList) {
	for _, n := range nodes {
		free := n.Free()
		if least == nil {
			least = free
		}
		for name, has := range free {
			if lowest, seen := least[name]; !seen || has.Cmp(lowest) < 0 {
				least[name] = has
			}
		}
	}
	return least
}

// compare puts the better offer first, for a cluster that has at least the given number of nodes.
func compare(a, b offer, given int) int {
	lacks := func(o offer) int {
		if o.supply < cmp.Or(given, o.needed) {
			return 1
		}
		return 0
	}
	return cmp.Or(
		cmp.Compare(lacks(a), lacks(b)),
		cmp.Compare(max(a.needed, given), max(b.needed, given)),
		cmp.Compare(a.devices(), b.devices()),
		a.room.Cpu().Cmp(*b.room.Cpu()),
		a.room.Memory().Cmp(*b.room.Memory()),
		strings.Compare(a.kind, b.kind),
	)
}

// devices counts a node's extended resources, such as GPUs, which are what makes it dear.
func (o offer) devices() (count int64) {
	for name, amount := range o.room {
		if strings.Contains(string(name), "/") {
			count += amount.Value()
		}
	}
	return count
}

// requirements select the nodes that fit.
func (o offer) requirements(typeLabel string) []requirement {
	ofType := requirement{Key: typeLabel, Operator: metav1.LabelSelectorOpIn, Values: []string{o.kind}}
	if o.kind == "" {
		ofType = requirement{Key: typeLabel, Operator: metav1.LabelSelectorOpDoesNotExist}
	}
	if len(o.unfit) == 0 {
		return []requirement{ofType}
	}
	hosts := map[string]bool{}
	for _, n := range o.unfit {
		hosts[n.Labels[corev1.LabelHostname]] = true
	}
	return []requirement{ofType, {Key: corev1.LabelHostname, Operator: metav1.LabelSelectorOpNotIn, Values: slices.Sorted(maps.Keys(hosts))}}
}

// whyNone says why no node that a cluster may have would take each of the pods.
func (p Pool) whyNone(groups []group, within lifecycle.Nodes) error {
	nodes, err := p.vacant(within)
	switch found := misfits(groups, nodes); {
	case err != nil:
		return err
	case len(found) > 0:
		return fmt.Errorf("no node of the pool could hold %s: %s", found[0].Pods, found[0].Cause)
	case len(nodes) == 0 && within.Selector != nil:
		return fmt.Errorf("no node of the pool matches the selector %s", metav1.FormatLabelSelector(within.Selector))
	case len(nodes) == 0:
		return fmt.Errorf("the pool has no node to work out a size from; if nodes are bought on demand, %w", ErrNeedsCount)
	}
	// Each pod fits some node, so a later one rules out all that the earlier ones leave.
	i := 0
	for ; len(holding(groups[i:i+1], nodes)) > 0; i++ {
		nodes = holding(groups[i:i+1], nodes)
	}
	return fmt.Errorf("its nodes are all of one type, and none that suits its other pods could hold %s: %s",
		groups[i].Name, misfits(groups[i:i+1], nodes)[0].Cause)
}
