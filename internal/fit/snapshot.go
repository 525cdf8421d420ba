package fit

// This file holds what is where, and runs the rules.

import (
	"cmp"
	"strings"

	"github.com/paddock/paddock/isolation"
)

// Snapshot is the nodes, their pods, and the claims of pods. It is not safe for concurrent use.
type Snapshot struct {
	nodes map[string]*Node
	// byNamespace has every pod that is bound, and repelling those with an anti-affinity.
	// Both go on listing the pods of a node that has been replaced: see [Snapshot.holds].
	byNamespace map[string][]binding
	repelling   []binding

	namespaceLabels map[string]map[string]string
	daemonSets      []*Pod
	// residents has, for each node, the pods that stay whoever has it.
	residents map[string][]isolation.Neighbour
	storage   storage
	devices   devices
}

type binding struct {
	pod  *Pod
	node *Node
}

// New returns a snapshot of the surroundings, which may be nil. Its nodes have only labels and pods,
// which is all that bears on other nodes. [Snapshot.Add] those that pods are to be judged against.
func New(around *isolation.Surroundings) *Snapshot {
	around = cmp.Or(around, &isolation.Surroundings{})
	s := &Snapshot{
		nodes: map[string]*Node{}, byNamespace: map[string][]binding{}, residents: map[string][]isolation.Neighbour{},
		namespaceLabels: around.NamespaceLabels, daemonSets: around.DaemonSets,
		storage: newStorage(around), devices: newDevices(around),
	}
	for name, labels := range around.NodeLabels {
		s.nodes[name] = &Node{Name: name, Labels: labels}
	}
	for _, pod := range around.Neighbours {
		if n := s.nodes[pod.Node]; n != nil {
			n.pods = append(n.pods, pod.PlacedPod)
			s.index(pod.PlacedPod, n)
		}
		if pod.Resident {
			s.residents[pod.Node] = append(s.residents[pod.Node], pod)
		}
	}
	return s
}

// Add puts a node into the snapshot, in place of any of its name and of that one's pods.
func (s *Snapshot) Add(n *Node) {
	if s.nodes[n.Name] == n {
		return
	}
	s.nodes[n.Name] = n
	for _, pod := range n.pods {
		s.index(pod, n)
	}
}

func (s *Snapshot) index(pod *Pod, n *Node) {
	s.byNamespace[pod.Namespace] = append(s.byNamespace[pod.Namespace], binding{pod, n})
	if len(pod.PodAntiAffinity) > 0 {
		s.repelling = append(s.repelling, binding{pod, n})
	}
}

// holds reports whether a binding's node has not been replaced.
func (s *Snapshot) holds(b binding) bool { return s.nodes[b.node.Name] == b.node }

// Bind counts a pod on a node, and adds the node. Claims that the pod has yet to be granted are granted there.
func (s *Snapshot) Bind(pod *Pod, n *Node) {
	s.Add(n)
	if pod.Node == "" {
		s.storage.grant(pod, n)
		s.devices.grant(pod, n)
	}
	n.take(pod)
	s.index(pod, n)
}

// rule returns why a node will not do, or "".
type rule func(*Node) string

// Filter judges nodes for one pod. It is void once its snapshot changes.
type Filter struct {
	// Blocked says what keeps the pod off every node that there could be, or is empty.
	Blocked string
	rules   []rule
}

// Filter does once for a pod the work that is the same for every node.
func (s *Snapshot) Filter(pod *Pod) *Filter {
	if len(pod.Gates) > 0 {
		return &Filter{Blocked: "it waits at the scheduling gate " + strings.Join(pod.Gates, ", ")}
	}
	volumes, blocked := s.volumeRule(pod)
	if blocked != "" {
		return &Filter{Blocked: blocked}
	}
	devices, blocked := s.devices.rule(pod)
	if blocked != "" {
		return &Filter{Blocked: blocked}
	}
	// The cheap ones go first.
	return &Filter{rules: []rule{
		selectorRule(pod), taintRule(pod), roomRule(pod), portRule(pod),
		s.affinityRule(pod), s.antiAffinityRule(pod), s.repelledRule(pod), s.spreadRule(pod),
		volumes, devices,
	}}
}

// Why returns why the scheduler would not put the pod on a node, or "" if it would. The node is
// taken to be in the snapshot, in place of any of its name. The same cause has the same words on any node.
func (f *Filter) Why(n *Node) string {
	if f.Blocked != "" {
		return f.Blocked
	}
	for _, rule := range f.rules {
		if why := rule(n); why != "" {
			return why
		}
	}
	return ""
}

// Fits reports whether the scheduler would put the pod on a node.
func (f *Filter) Fits(n *Node) bool { return f.Why(n) == "" }
