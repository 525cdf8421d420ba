package size

// This file shows package fit the nodes as they will be once they are open to a cluster.

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
)

// layout is a snapshot that has a cluster's nodes and the pods that are bound to them.
type layout struct {
	*fit.Snapshot
	// label is the cluster's.
	label string
	// nodes and opened correspond, and held leads back from the second to the first.
	nodes  []*base.Node
	opened []*fit.Node
	held   map[*fit.Node]*base.Node
	// imagined counts the nodes that have been made up.
	imagined int
}

func (s *Scaler) layOut(nodes []*base.Node) *layout {
	l := &layout{Snapshot: fit.New(s.Surroundings), label: s.Owner.Label(), nodes: nodes, held: map[*fit.Node]*base.Node{}}
	byName := map[string]*fit.Node{}
	for _, n := range nodes {
		opened := l.open(n)
		l.Add(opened)
		l.opened, l.held[opened], byName[n.Name] = append(l.opened, opened), n, opened
	}
	for i := range s.Placed {
		if pod := &s.Placed[i]; pod.Node != "" && byName[pod.Node] != nil {
			l.Bind(pod, byName[pod.Node])
		}
	}
	return l
}

// where returns those of the cluster's nodes for which something holds.
func (l *layout) where(holds func(*base.Node) bool) []*fit.Node {
	return base.Without(l.opened, func(n *fit.Node) bool { return !holds(l.held[n]) })
}

// open returns a node as the cluster would get it.
func (l *layout) open(n *base.Node) *fit.Node { return l.fence(l.describe(n)) }

// imagine returns a node that does not exist, with no fence yet. It is like a shape, and has the devices of the node of that name, if any.
func (l *layout) imagine(shape *base.Node, devicesOf string) *fit.Node {
	l.imagined++
	n := l.describe(shape)
	n.Name, n.Like = fmt.Sprint("new node ", l.imagined), devicesOf // No real node has such a name.
	n.Labels[corev1.LabelHostname] = n.Name
	return n
}

func (l *layout) describe(n *base.Node) *fit.Node {
	return &fit.Node{
		Name: n.Name, Labels: labels.Merge(n.Labels, labels.Set{paddock.ClusterKey: l.label}),
		Taints: slices.Clone(n.Taints), Allocatable: n.Allocatable,
	}
}

// fence adds the cluster's taint only after the DaemonSets, whose pods land before a node is claimed.
func (l *layout) fence(n *fit.Node) *fit.Node {
	l.Vacate(n)
	n.Taints = append(n.Taints, corev1.Taint{Key: paddock.ClusterKey, Value: l.label, Effect: corev1.TaintEffectNoSchedule})
	return n
}

// specimen names a node whose devices stand for those of a machine to be bought, or is empty if there is none.
// It is one with the machine's labels, and if possible with devices.
func (s *Scaler) specimen(shape *base.Node, pool []*base.Node) (name string) {
	hasDevices := sets.New[string]()
	if around := s.Surroundings; around != nil {
		for _, slice := range around.DeviceSlices {
			if node := slice.Spec.NodeName; node != nil {
				hasDevices.Insert(*node)
			}
		}
	}
	isLike := labels.SelectorFromValidatedSet(shape.Labels)
	for _, n := range pool {
		if n.InPool && !n.Missing() && isLike.Matches(labels.Set(n.Labels)) {
			if name = n.Name; hasDevices.Has(name) {
				break
			}
		}
	}
	return name
}
