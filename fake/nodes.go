package fake

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
)

// Node is a copy of the truth about one machine.
type Node struct {
	// Node has only a name once it is deleted.
	corev1.Node
	Record allocator.Record
	Fence  paddock.Fence
	// Images are those on its disk, sorted, as they were asked for.
	Images []string
	// Caches maps the path of each version on its disk to whether a warm-up has filled it.
	Caches map[string]bool
	// Links maps the path of each link to the version that it leads to. A pod gets a cache through [warmup.CurrentLink].
	Links map[string]string
	// Steps are the custom steps that have run on it and have not been undone, as in "Step/fabric map[partition:7]".
	Steps []string
	// Tasks are the helper pods that are bound to it, finished or not.
	Tasks []paddock.Task
	// Drained is "MANAGER/CHECK" while [Kubernetes.DrainingChecker] has it drained.
	Drained string
}

// AddNode adds a ready node to the pool, with these labels besides the pool's.
// With a name that is or was in use, it re-creates the Node: the UID is new and
// all marks are gone, but the disk and the pods bound to the name stay.
func (k *Kubernetes) AddNode(name string, labels map[string]string) {
	all := map[string]string{paddock.PoolLabel: "true"}
	maps.Copy(all, labels)
	k.world.AddNode(name, all)
}

// DeleteNode deletes a Node.
func (k *Kubernetes) DeleteNode(name string) { k.world.DeleteNode(k.existing(name)) }

// RebootNode gives a node a new boot ID, aborts its running tasks, and leaves it up.
func (k *Kubernetes) RebootNode(name string) { k.world.Reboot(k.existing(name)) }

// SetNodeDown makes a node unreachable, or reachable again. While it is down,
// its tasks make no progress and its terminating pods stay.
func (k *Kubernetes) SetNodeDown(name string, down bool) { k.world.SetDown(k.existing(name), down) }

// SetDisk says how much room a node has for caches, by their sizes. Without it there is room for any.
func (k *Kubernetes) SetDisk(name string, size resource.Quantity) {
	k.world.EditNode(k.existing(name), func(m *world.Machine) { m.Disk = size.Value() })
}

// EditNode changes a Node as an outsider would. Changes to its labels,
// annotations, taints, spec.unschedulable, deletion timestamp, allocatable
// resources and other tools' conditions count, also those to Paddock's own marks. Ephemeral storage bounds its caches.
// The function must not call k.
func (k *Kubernetes) EditNode(name string, edit func(*corev1.Node)) {
	k.world.EditNode(k.existing(name), func(m *world.Machine) {
		node := k.object(m)
		edit(&node)
		node = *node.DeepCopy()
		if !k.world.Inventory {
			m.Store(node.Annotations[paddock.ClaimAnnotation])
			delete(node.Annotations, paddock.ClaimAnnotation)
		}
		m.Node.Labels, m.Node.Annotations, m.Node.Taints = node.Labels, node.Annotations, node.Spec.Taints
		m.Node.Cordoned, m.Node.Terminating = node.Spec.Unschedulable, node.DeletionTimestamp != nil
		m.Node.Allocatable, m.Node.Reports = node.Status.Allocatable, nil
		if disk, limited := node.Status.Allocatable[corev1.ResourceEphemeralStorage]; limited {
			m.Disk = disk.Value()
		}
		for _, c := range node.Status.Conditions {
			if c.Type != corev1.NodeReady && !strings.HasPrefix(string(c.Type), check.ConditionPrefix) {
				m.Node.Reports = append(m.Node.Reports, allocator.Condition{Type: string(c.Type), Status: c.Status, Since: c.LastTransitionTime.Time, Message: c.Message})
			}
		}
	})
}

// Node returns a machine that was added, even if its Node has since been deleted.
func (k *Kubernetes) Node(name string) Node {
	m := k.world.Machine(name)
	if !m.Registered {
		panic(noNode(name))
	}
	n := Node{Node: k.object(m), Fence: m.Node.Fence(), Images: slices.Clone(m.Images), Caches: map[string]bool{}, Drained: m.Drained}
	n.Record, _ = allocator.Decode(m.Stored) // An unreadable record shows as none.
	for path, version := range m.Caches {
		n.Caches[path] = version.Whole
	}
	n.Links = maps.Clone(m.Links)
	for _, effect := range m.Effects {
		n.Steps = append(n.Steps, effect.Step+" "+effect.Inputs)
	}
	for _, t := range m.Tasks {
		t.Digests = maps.Clone(t.Digests)
		n.Tasks = append(n.Tasks, t.Task)
	}
	return n
}

// Nodes returns those whose Node exists, sorted by name.
func (k *Kubernetes) Nodes() []Node {
	var nodes []Node
	for _, m := range k.world.Snapshot().Machines {
		if m.Node.UID != "" {
			nodes = append(nodes, k.Node(m.Name))
		}
	}
	return nodes
}

func (k *Kubernetes) existing(name string) string {
	if k.world.Machine(name).Node.UID == "" {
		panic(noNode(name))
	}
	return name
}

func noNode(name string) string {
	return fmt.Sprintf("fake: there is no node %q; add it with AddNode", name)
}

func (k *Kubernetes) object(m *world.Machine) corev1.Node {
	n := corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.Name, UID: m.Node.UID}}
	if n.UID == "" {
		return n
	}
	n.Labels, n.Annotations = map[string]string{}, map[string]string{}
	maps.Copy(n.Labels, m.Node.Labels)
	maps.Copy(n.Annotations, m.Node.Annotations)
	if !k.world.Inventory && m.Stored != "" {
		n.Annotations[paddock.ClaimAnnotation] = m.Stored
	}
	if m.Node.Terminating {
		n.DeletionTimestamp = &metav1.Time{}
	}
	n.Spec = corev1.NodeSpec{Taints: slices.Clone(m.Node.Taints), Unschedulable: m.Node.Cordoned}
	n.Status.NodeInfo.BootID = m.Node.BootID
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue}
	if !m.Up() {
		ready.Status, ready.LastTransitionTime = corev1.ConditionUnknown, metav1.NewTime(m.Node.DownSince)
	}
	n.Status.Conditions = []corev1.NodeCondition{ready}
	n.Status.Allocatable = m.Node.Allocatable.DeepCopy()
	for _, c := range m.Node.Reports {
		n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{
			Type: corev1.NodeConditionType(c.Type), Status: c.Status, LastTransitionTime: metav1.NewTime(c.Since), Message: c.Message,
		})
	}
	for _, name := range slices.Sorted(maps.Keys(m.Node.Conditions)) {
		n.Status.Conditions = append(n.Status.Conditions, corev1.NodeCondition{
			Type: corev1.NodeConditionType(check.ConditionPrefix + name), Status: corev1.ConditionFalse, Message: m.Node.Conditions[name],
		})
	}
	return n
}
