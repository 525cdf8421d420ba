package world

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
)

// AddNode registers a Node with these labels, in place of any of that name.
// The machine keeps its disk and the pods that are bound to the name.
func (w *World) AddNode(name string, labels map[string]string) {
	defer w.lock()()
	w.addNode(name, labels)
}

func (w *World) addNode(name string, labels map[string]string) {
	w.edit(name, func(m *Machine) {
		w.dropNode(m)
		m.Registered = true
		m.Node = Node{UID: types.UID(w.newID("node")), BootID: w.newID("boot"), Labels: maps.Clone(labels), Allocatable: Allocatable}
	})
}

// DeleteNode deletes a Node, and its record unless that is in an inventory.
func (w *World) DeleteNode(name string) {
	defer w.lock()()
	w.edit(name, w.dropNode)
}

func (w *World) dropNode(m *Machine) {
	m.Node = Node{}
	if !w.Inventory {
		m.Store("")
	}
	w.abortRunning(m)
}

// Reboot gives a Node a new boot ID and a live kubelet, and aborts the tasks that were running.
func (w *World) Reboot(name string) {
	w.EditNode(name, func(m *Machine) {
		m.Node.BootID, m.Node.DownSince = w.newID("boot"), time.Time{}
		w.abortRunning(m)
	})
}

// SetDown cuts a node off, or reconnects it.
func (w *World) SetDown(name string, down bool) {
	w.EditNode(name, func(m *Machine) {
		if !down {
			m.Node.DownSince = time.Time{}
		} else if m.Up() {
			m.Node.DownSince = w.state.Now
		}
	})
}

// EditNode lets an outsider change a machine that has a Node, and reports whether it has.
// The Node's labels, annotations and taints are copies that change may alter in place.
func (w *World) EditNode(name string, change func(*Machine)) bool {
	defer w.lock()()
	if w.state.Machine(name).Node.UID == "" {
		return false
	}
	w.edit(name, func(m *Machine) {
		n := &m.Node
		n.Labels, n.Annotations, n.Taints = writable(n.Labels), writable(n.Annotations), slices.Clone(n.Taints)
		change(m)
	})
	return true
}

func writable(m map[string]string) map[string]string {
	c := make(map[string]string, len(m))
	maps.Copy(c, m)
	return c
}

func (w *World) abortRunning(m *Machine) {
	m.Tasks = except(m.Tasks, func(t Task) bool { return t.State == paddock.TaskStopping })
	for i := range m.Tasks {
		if t := &m.Tasks[i]; t.Live() && t.Boot != "" {
			t.end(w.state.Now, paddock.TaskAborted, "ContainerStatusUnknown", "the node restarted")
		}
	}
}

// Step lets every kubelet and controller do one thing, and reports whether any did.
func (w *World) Step() bool {
	defer w.lock()()
	changed := w.stepVolumes()
	for _, m := range w.state.Machines {
		changed = w.stepMachine(m) || changed
	}
	changed = w.stepProvider() || changed
	changed = w.stepScheduler() || changed
	return w.stepNamespaces() || changed
}

// StepNode is Step for one node's kubelet.
func (w *World) StepNode(name string) bool {
	defer w.lock()()
	return w.stepMachine(w.state.Machine(name))
}

func (w *World) stepMachine(old *Machine) bool {
	if len(old.Pods)+len(old.Tasks) == 0 || !old.Node.DownSince.IsZero() {
		return false
	}
	m := *old
	changed := true
	if m.Node.UID == "" {
		// The garbage collector takes the pods of a Node that does not exist.
		m.Pods, m.Tasks = nil, nil
	} else {
		m.Pods = except(m.Pods, func(p Pod) bool { return !p.StopBy.IsZero() && !p.Stuck })
		w.replacePods(old, &m)
		m.startWaitingPods()
		changed = w.stepTasks(&m) || !slices.Equal(m.Pods, old.Pods)
		if m.Node.BootID != old.Node.BootID {
			w.abortRunning(&m)
		}
	}
	if changed {
		w.edit(m.Name, func(to *Machine) { *to = m })
	}
	return changed
}
