package world

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/warmup"
)

// World is a [State] that changes, and tells its connections. It is safe for concurrent use.
type World struct {
	// Inventory keeps records apart from the Nodes. It is set by New.
	Inventory bool

	mu     sync.Mutex
	state  *State
	serial int
	conns  []*Conn
	// outbox holds the events to send once mu is free.
	outbox []delivery
}

type delivery struct {
	to    func(paddock.Event)
	event paddock.Event
}

// New returns an empty world.
func New(inventory bool) *World {
	return &World{Inventory: inventory, state: &State{
		Now:        time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC),
		Namespaces: map[string]Namespace{},
		Workspaces: map[types.UID]Workspace{},
		Guards:     map[types.UID]isolation.Guarded{},
		Volumes:    map[string]warmup.Volume{},
		Budgets:    map[string]int{},
		Quotas:     map[string]int{},
	}}
}

// Clone returns a world in the same state, with no connections.
func (w *World) Clone() *World {
	defer w.lock()()
	return &World{Inventory: w.Inventory, state: w.state.Clone(), serial: w.serial}
}

// Snapshot returns a copy of the truth.
func (w *World) Snapshot() *State {
	defer w.lock()()
	return w.state.Clone()
}

// Machine returns the machine of that name, which is blank if there is none.
func (w *World) Machine(name string) *Machine {
	defer w.lock()()
	return w.state.Machine(name)
}

// Now reads the clock.
func (w *World) Now() time.Time {
	defer w.lock()()
	return w.state.Now
}

// Advance moves the clock.
func (w *World) Advance(d time.Duration) {
	defer w.lock()()
	w.state.Now = w.state.Now.Add(d)
}

// NewID returns a word that it has not returned before.
func (w *World) NewID() string {
	defer w.lock()()
	return w.newID("id")
}

func (w *World) newID(prefix string) string {
	w.serial++
	return fmt.Sprintf("%s-%d", prefix, w.serial)
}

// lock returns the function that unlocks. That sends the events, so that a listener may call back.
func (w *World) lock() func() {
	w.mu.Lock()
	return w.unlock
}

func (w *World) unlock() {
	outbox := w.outbox
	w.outbox = nil
	w.mu.Unlock()
	for _, d := range outbox {
		d.to(d.event)
	}
}

// emit tells the listeners of a backend, as soon as their view of kind shows the change.
func (w *World) emit(kind Kind, backend string, e paddock.Event) {
	for _, c := range w.conns {
		c.emit(kind, backend, e)
	}
}

// edit changes a copy of a machine, puts it in place and sends the events.
func (w *World) edit(name string, change func(*Machine)) {
	old := w.state.Machine(name)
	m := *old
	change(&m)
	if m.Node.UID != "" {
		_, m.Pooled = m.Node.Labels[paddock.PoolLabel]
	}
	w.state.put(&m)
	w.announceNode(old, &m)
	w.announcePods(old, &m)
	w.announceResidents(old.Pods, m.Pods)
	w.announceTasks(old, &m)
	w.announceLosses(old, &m)
}

func (w *World) announceNode(old, m *Machine) {
	a, b := &old.Node, &m.Node
	listed := func(kind Kind) {
		w.emit(kind, "Store", paddock.Event{Node: m.Name, Pool: true})
	}
	if old.Stored != m.Stored || old.Registered != m.Registered {
		listed(w.recordKind())
		for _, uid := range slices.Compact([]types.UID{old.Record.Owner.UID, m.Record.Owner.UID}) {
			if uid != "" {
				w.emit(w.recordKind(), "Store", paddock.Event{Owner: uid})
			}
		}
	}
	if a.UID != b.UID || a.BootID != b.BootID || a.Cordoned != b.Cordoned || a.Terminating != b.Terminating ||
		!a.DownSince.Equal(b.DownSince) || !maps.Equal(a.Labels, b.Labels) ||
		!slices.Equal(a.OthersTaints(), b.OthersTaints()) || !slices.Equal(a.Reports, b.Reports) || !sameKinds(a.Allocatable, b.Allocatable) {
		listed(Nodes)
	}
	if a.UID != b.UID || a.Epoch != b.Epoch || a.Fence() != b.Fence() || a.Damaged() != b.Damaged() {
		w.emit(Nodes, "Isolator", paddock.Event{Node: m.Name})
	}
	if !maps.Equal(a.Conditions, b.Conditions) {
		w.emit(Nodes, "Reporter", paddock.Event{Pool: true})
	}
}

func sameKinds(a, b corev1.ResourceList) bool {
	return maps.EqualFunc(a, b, func(_, _ resource.Quantity) bool { return true })
}

func (w *World) announcePods(old, m *Machine) {
	for _, pair := range [][2]*Machine{{old, m}, {m, old}} {
		for _, p := range pair[0].Pods {
			if !slices.Contains(pair[1].Pods, p) && !p.Static {
				w.announcePod(m, p.Namespace, !p.StopBy.IsZero())
			}
		}
	}
}

func (w *World) announcePod(m *Machine, namespace string, stopping bool) {
	if !w.state.Exempt(namespace) {
		w.emit(Pods, "Drainer", paddock.Event{Node: m.Name, Namespace: namespace, Stopping: stopping})
	}
}

func (w *World) announceTasks(old, m *Machine) {
	for _, pair := range [][2]*Machine{{old, m}, {m, old}} {
		for _, t := range pair[0].Tasks {
			other, ok := pair[1].Task(t.Key)
			if ok && other.State == t.State && other.Reason == t.Reason && other.Message == t.Message && other.Incomplete == t.Incomplete {
				continue
			}
			for _, node := range append([]string{m.Name}, t.Peers...) {
				w.emit(Tasks, t.Backend, paddock.Event{Owner: t.Key.Owner, Node: node})
			}
			if t.Live() && t.Backend != jobs && (!ok || other.State != t.State) {
				w.announcePod(m, t.namespace(), false)
			}
		}
	}
}

func (w *World) recordKind() Kind {
	if w.Inventory {
		return Records
	}
	return Nodes
}
