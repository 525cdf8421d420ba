package world

// This file has the pods that wait for a node, and what they ask of one.

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
)

// Allocatable is what a new Node has.
var Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi")}

// Pending is a pod that has no node yet.
type Pending struct {
	Pod
	Placement     paddock.Placement
	Unschedulable bool
}

// Submit adds a pod that the scheduler binds in the first step in which some node has room for it.
func (w *World) Submit(p Pod, placement paddock.Placement) error {
	defer w.lock()()
	if _, _, taken := w.state.findPod(p.Namespace, p.Name); taken || slices.ContainsFunc(w.state.Pending, p.isNamesake) {
		return fmt.Errorf("pod %s/%s already exists", p.Namespace, p.Name)
	}
	p.Cluster = placement.NodeSelector[paddock.ClusterKey]
	w.state.Pending = plus(w.state.Pending, Pending{Pod: p, Placement: placement})
	return nil
}

func (p Pod) isNamesake(other Pending) bool {
	return other.Namespace == p.Namespace && other.Name == p.Name
}

func (p *Pod) requests() corev1.ResourceList {
	if p.Requests == nil {
		return nil
	}
	return *p.Requests
}

func (m *Machine) hasRoomFor(p *Pod) bool {
	for name, quantity := range p.requests() {
		free := m.Node.Allocatable[name]
		left := free.MilliValue() - quantity.MilliValue()
		for i := range m.Pods {
			used := m.Pods[i].requests()[name]
			left -= used.MilliValue()
		}
		if left < 0 {
			return false
		}
	}
	return true
}

func (w *World) stepScheduler() (changed bool) {
	var left []Pending
	for _, p := range w.state.Pending {
		_, err := w.schedule(p.Pod, p.Placement)
		if err == nil || !p.Unschedulable {
			changed = true
			w.announceDemand(&p.Pod)
		}
		if err != nil {
			p.Unschedulable = true
			left = append(left, p)
		}
	}
	w.state.Pending = left
	return changed
}

func (w *World) announceDemand(p *Pod) {
	for _, c := range w.conns {
		for _, uid := range sortedKeys(c.demanded) {
			if c.demanded[uid] == p.Cluster {
				c.emit(Pods, "Drainer", paddock.Event{Owner: uid})
			}
		}
	}
}

func (d drainer) PlacedPods(ctx context.Context, owner paddock.Owner, namespace string) ([]isolation.PlacedPod, error) {
	return read(ctx, d.backend, Call{Method: "PlacedPods", Kind: Pods, Arg: owner}, func() (out []isolation.PlacedPod) {
		if _, watched := d.demanded[owner.UID]; !watched && d.views[Pods] != nil {
			d.emit(Pods, d.name, paddock.Event{Owner: owner.UID}) // The pods that the stalled cache has missed are news when it catches up.
		}
		d.demanded[owner.UID] = owner.Label()
		counts := func(p *Pod) bool { return p.placedOn(owner, namespace) && p.StopBy.IsZero() }
		view := d.view(Pods)
		for _, p := range view.Pending {
			if counts(&p.Pod) {
				out = append(out, isolation.PlacedPod{
					Name: p.Name, Unschedulable: p.Unschedulable, Requests: p.requests(),
					NodeSelector: p.Placement.NodeSelector, Tolerations: p.Placement.Tolerations,
				})
			}
		}
		for _, m := range view.Machines {
			for _, p := range m.Pods {
				if counts(&p) {
					out = append(out, isolation.PlacedPod{Name: p.Name, Node: m.Name, Requests: p.requests()})
				}
			}
		}
		return out
	})
}

// Survey has nodes' labels and others' pods, since the world has no DaemonSets, volumes of tenants or devices.
func (d drainer) Survey(ctx context.Context, owner paddock.Owner, namespace string) (*isolation.Surroundings, error) {
	return read(ctx, d.backend, Call{Method: "Survey", Kind: Pods, Arg: owner}, func() *isolation.Surroundings {
		around := &isolation.Surroundings{NodeLabels: map[string]map[string]string{}}
		view := d.view(Pods)
		for _, m := range view.Machines {
			around.NodeLabels[m.Name] = m.Node.Labels
			for _, p := range m.Pods {
				if p.StopBy.IsZero() && !p.placedOn(owner, namespace) {
					pod := &isolation.PlacedPod{Namespace: p.Namespace, Name: p.Name, Node: m.Name, Requests: p.requests()}
					around.Neighbours = append(around.Neighbours, isolation.Neighbour{PlacedPod: pod, Resident: view.resident(&p)})
				}
			}
		}
		return around
	})
}

func (p *Pod) placedOn(owner paddock.Owner, namespace string) bool {
	return p.Namespace == namespace && p.Cluster == owner.Label() && !p.DaemonSet
}

// resident reports whether a pod stays on its node whichever cluster has that.
func (s *State) resident(p *Pod) bool { return p.Static || p.DaemonSet || s.Exempt(p.Namespace) }

// announceResidents wakes the owners whose pods are watched, if a machine's resident pods have changed.
func (w *World) announceResidents(before, after []Pod) {
	passing := func(p Pod) bool { return !w.state.resident(&p) }
	if slices.Equal(except(before, passing), except(after, passing)) {
		return
	}
	for _, c := range w.conns {
		for _, uid := range sortedKeys(c.demanded) {
			c.emit(Pods, "Drainer", paddock.Event{Owner: uid})
		}
	}
}

func (d drainer) Unwatch(owner types.UID) {
	defer d.w.lock()()
	delete(d.demanded, owner)
}

func (d drainer) DeleteWithin(ctx context.Context, pod isolation.Pod, grace time.Duration) error {
	return write(ctx, d.backend, Call{Method: "DeleteWithin", Kind: Pods, Node: pod.Node, Arg: pod}, func() error {
		d.w.terminateWithin(pod, grace)
		return nil
	}, func() { d.learn(Pods, pod.Node) })
}

func (w *World) terminateWithin(pod isolation.Pod, grace time.Duration) {
	w.terminate(pod.Node, func(_ string, uid types.UID) bool { return uid == pod.UID })
	if grace >= gracePeriod {
		return
	}
	w.edit(pod.Node, func(m *Machine) {
		m.Pods = slices.Clone(m.Pods)
		for i := range m.Pods {
			if p, latest := &m.Pods[i], w.state.Now.Add(grace); p.UID == pod.UID && p.StopBy.After(latest) {
				p.StopBy = latest
			}
		}
	})
}
