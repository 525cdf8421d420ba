// Package match finds the nodes that have a name, labels, resources or images, or whose taints are tolerated.
//
// It looks at each node once for each thing that is asked about, however many requests ask.
// The sets that it returns are shared, and the caller changes none.
package match

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue/internal/nodeset"
	"github.com/paddock/paddock/internal/taints"
)

// Index answers for one list of nodes.
type Index struct {
	nodes []*allocator.Node
	all   nodeset.Set

	// The rest is filled in when it is first asked for.
	names   map[string]int
	labels  map[string]*label
	amounts map[amount]nodeset.Set
	images  map[string]nodeset.Set
	tainted map[string]*taintGroup
}

// label has a domain for each value of a label, in the order of the values.
type label struct {
	nodeset.Domains
	values   []string
	labelled nodeset.Set
}

type amount struct {
	resource    corev1.ResourceName
	thousandths int64
}

// taintGroup is the nodes that have the same taints.
type taintGroup struct {
	taints []corev1.Taint
	nodes  nodeset.Set
}

// New returns an index of the nodes.
func New(nodes []*allocator.Node) *Index {
	x := &Index{
		nodes: nodes, all: nodeset.New(len(nodes)),
		labels: map[string]*label{}, amounts: map[amount]nodeset.Set{}, images: map[string]nodeset.Set{},
	}
	for i := range nodes {
		x.all.Add(i)
	}
	return x
}

// All returns every node.
func (x *Index) All() nodeset.Set { return x.all }

// Find returns the node of that name.
func (x *Index) Find(name string) (node int, exists bool) {
	if x.names == nil {
		x.names = make(map[string]int, len(x.nodes))
		for i, n := range x.nodes {
			x.names[n.Name] = i
		}
	}
	node, exists = x.names[name]
	return node, exists
}

// Named returns those of the named nodes that exist.
func (x *Index) Named(names ...string) nodeset.Set {
	named := x.all.None()
	for _, name := range names {
		if node, exists := x.Find(name); exists {
			named.Add(node)
		}
	}
	return named
}

// Selected returns the nodes that a selector selects. A nil one selects all, and one that is not valid none.
func (x *Index) Selected(selector *metav1.LabelSelector) nodeset.Set {
	selected := x.all
	if selector == nil {
		return selected
	}
	for key, value := range selector.MatchLabels {
		selected = selected.And(x.WithValue(key, value))
	}
	for _, e := range selector.MatchExpressions {
		switch e.Operator {
		case metav1.LabelSelectorOpIn:
			selected = selected.And(x.WithValue(e.Key, e.Values...))
		case metav1.LabelSelectorOpNotIn:
			selected = selected.Without(x.WithValue(e.Key, e.Values...))
		case metav1.LabelSelectorOpExists:
			selected = selected.And(x.WithLabel(e.Key))
		case metav1.LabelSelectorOpDoesNotExist:
			selected = selected.Without(x.WithLabel(e.Key))
		default:
			return x.all.None()
		}
	}
	return selected
}

// WithLabel returns the nodes that have a label.
func (x *Index) WithLabel(key string) nodeset.Set { return x.label(key).labelled }

// WithValue returns the nodes whose label has one of the values.
func (x *Index) WithValue(key string, values ...string) nodeset.Set {
	l, with := x.label(key), x.all.None()
	for _, value := range values {
		if domain, exists := slices.BinarySearch(l.values, value); exists {
			with.AddAll(l.Members[domain])
		}
	}
	return with
}

// Domains divides the nodes that have a label by its value.
func (x *Index) Domains(key string) *nodeset.Domains { return &x.label(key).Domains }

// Domain returns the one of [Index.Domains] that has a value.
func (x *Index) Domain(key, value string) (domain int, exists bool) {
	return slices.BinarySearch(x.label(key).values, value)
}

// Level is [Index.Domains] with one more, for the nodes that lack the label.
func (x *Index) Level(key string) *nodeset.Domains {
	l := x.label(key)
	rest := x.all.Without(l.labelled)
	level := &nodeset.Domains{Of: slices.Clone(l.Of), Members: append(slices.Clip(l.Members), rest)}
	for node := range rest.All() {
		level.Of[node] = len(l.Members)
	}
	return level
}

func (x *Index) label(key string) *label {
	if l := x.labels[key]; l != nil {
		return l
	}
	byValue := map[string]nodeset.Set{}
	for i, n := range x.nodes {
		value, has := n.Labels[key]
		if !has {
			continue
		}
		members := byValue[value]
		if members == nil {
			members = x.all.None()
			byValue[value] = members
		}
		members.Add(i)
	}
	l := &label{values: slices.Sorted(maps.Keys(byValue)), labelled: x.all.None()}
	l.Of = make([]int, len(x.nodes))
	for domain, value := range l.values {
		l.Members = append(l.Members, byValue[value])
		l.labelled.AddAll(byValue[value])
		for node := range byValue[value].All() {
			l.Of[node] = domain
		}
	}
	x.labels[key] = l
	return l
}

// Fitting returns the nodes that have at least so much allocatable, or do not say what they have.
func (x *Index) Fitting(least corev1.ResourceList) nodeset.Set {
	fitting := x.all
	for resource, quantity := range least {
		wanted := amount{resource, quantity.MilliValue()}
		if x.amounts[wanted] == nil {
			x.amounts[wanted] = x.all.Where(func(node int) bool { return x.allocatable(node, resource) >= wanted.thousandths })
		}
		fitting = fitting.And(x.amounts[wanted])
	}
	return fitting
}

func (x *Index) allocatable(node int, resource corev1.ResourceName) (thousandths int64) {
	if x.nodes[node].Allocatable == nil {
		return math.MaxInt64
	}
	quantity := x.nodes[node].Allocatable[resource]
	return quantity.MilliValue()
}

// WithImage returns the nodes that hold an image, as it is spelled or as container runtimes report it.
func (x *Index) WithImage(image string) nodeset.Set {
	if x.images[image] == nil {
		full := image
		if ref, err := reference.ParseDockerRef(image); err == nil {
			full = ref.String()
		}
		x.images[image] = x.all.Where(func(node int) bool {
			return slices.Contains(x.nodes[node].Images, full) || slices.Contains(x.nodes[node].Images, image)
		})
	}
	return x.images[image]
}

// Barred returns the nodes that a cluster with these tolerations may not claim.
func (x *Index) Barred(tolerations []corev1.Toleration) nodeset.Set {
	return x.withTaint(func(t corev1.Taint) bool { return taints.Bars(&t, tolerations) })
}

// Repelling returns the nodes on which only pods with further tolerations can run.
func (x *Index) Repelling(tolerations []corev1.Toleration) nodeset.Set {
	return x.withTaint(func(t corev1.Taint) bool { return !taints.Passes(&t, tolerations) })
}

func (x *Index) withTaint(matches func(corev1.Taint) bool) nodeset.Set {
	if x.tainted == nil {
		x.groupByTaints()
	}
	with := x.all.None()
	for _, group := range x.tainted {
		if slices.ContainsFunc(group.taints, matches) {
			with.AddAll(group.nodes)
		}
	}
	return with
}

func (x *Index) groupByTaints() {
	x.tainted = map[string]*taintGroup{}
	for i, n := range x.nodes {
		if len(n.Taints) == 0 {
			continue
		}
		var key strings.Builder
		for _, t := range n.Taints {
			key.WriteString(t.Key + "=" + t.Value + ":" + string(t.Effect) + ",")
		}
		if x.tainted[key.String()] == nil {
			x.tainted[key.String()] = &taintGroup{taints: n.Taints, nodes: x.all.None()}
		}
		x.tainted[key.String()].nodes.Add(i)
	}
}
