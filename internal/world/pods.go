package world

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/isolation"
)

const gracePeriod = 30 * time.Second

// Bind puts a pod on a node whatever its taints, as spec.nodeName or a binding
// in flight does. It creates the namespace if need be. Only admission can refuse.
func (w *World) Bind(node string, p Pod) error {
	defer w.lock()()
	return w.bind(node, p)
}

// Schedule binds a pod to the emptiest node that a scheduler would allow, and returns its name.
func (w *World) Schedule(p Pod, placement paddock.Placement) (string, error) {
	defer w.lock()()
	return w.schedule(p, placement)
}

func (w *World) schedule(p Pod, placement paddock.Placement) (string, error) {
	var best *Machine
	for _, m := range w.state.Machines {
		if m.Schedulable(placement) && m.hasRoomFor(&p) && (best == nil || len(m.Pods) < len(best.Pods)) {
			best = m
		}
	}
	if best == nil {
		return "", errors.New("no node is ready, matches the selector and has only tolerated taints")
	}
	p.Cluster = placement.NodeSelector[paddock.ClusterKey]
	w.state.mountCaches(best, &p, placement)
	if err := w.bind(best.Name, p); err != nil {
		return "", err
	}
	return best.Name, nil
}

// Schedulable reports whether a scheduler would put a pod with this placement on the machine.
func (m *Machine) Schedulable(p paddock.Placement) bool {
	if slices.ContainsFunc(m.Node.Taints, func(t corev1.Taint) bool { return !Passes(p.Tolerations, t) }) {
		return false
	}
	return m.Up() && !m.Node.Cordoned && labels.ValidatedSetSelector(p.NodeSelector).Matches(labels.Set(m.Node.Labels))
}

// Passes reports whether a taint lets a pod with these tolerations be scheduled.
func Passes(tolerations []corev1.Toleration, taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectPreferNoSchedule || slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool {
		return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) &&
			(t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
	})
}

func (w *World) bind(node string, p Pod) error {
	if _, _, taken := w.state.findPod(p.Namespace, p.Name); taken {
		return fmt.Errorf("pod %s/%s already exists", p.Namespace, p.Name)
	}
	if refused := w.state.admit(node, p.Namespace); refused != nil {
		return refused
	}
	if _, ok := w.state.Namespaces[p.Namespace]; !ok {
		w.setNamespace(p.Namespace, &Namespace{})
	}
	p.UID, p.Created = types.UID(w.newID("pod")), w.state.Now.Truncate(time.Second)
	w.edit(node, func(m *Machine) { m.Pods = plus(m.Pods, p) })
	return nil
}

func (s *State) admit(node, namespace string) *paddock.RefusedError {
	if s.Namespaces[namespace].Terminating {
		return terminating(namespace)
	}
	if limit, limited := s.Quotas[namespace]; limited && s.countPods(namespace) >= limit {
		return &paddock.RefusedError{Reason: "Forbidden", Quota: true, Message: fmt.Sprintf("exceeded quota: count/pods=%d", limit)}
	}
	for _, g := range s.Guards {
		if g.Namespace != namespace && !s.Exempt(namespace) && slices.Contains(g.Nodes, node) {
			return &paddock.RefusedError{Reason: "Forbidden", Message: fmt.Sprintf("node %q is reserved for another namespace", node)}
		}
	}
	return nil
}

func (s *State) findPod(namespace, name string) (node string, uid types.UID, ok bool) {
	for _, m := range s.Machines {
		for i := range m.Pods {
			if p := &m.Pods[i]; p.Name == name && p.Namespace == namespace {
				return m.Name, p.UID, true
			}
		}
	}
	return "", "", false
}

// FinishPod ends a pod at once, and reports whether there was one.
func (w *World) FinishPod(namespace, name string) bool {
	defer w.lock()()
	if i := slices.IndexFunc(w.state.Pending, Pod{Namespace: namespace, Name: name}.isNamesake); i >= 0 {
		w.announceDemand(&w.state.Pending[i].Pod)
		w.state.Pending = slices.Delete(slices.Clone(w.state.Pending), i, i+1)
		return true
	}
	node, uid, ok := w.state.findPod(namespace, name)
	if ok {
		w.edit(node, func(m *Machine) { m.Pods = except(m.Pods, func(p Pod) bool { return p.UID == uid }) })
	}
	return ok
}

// SetBudget allows so many more evictions in a namespace, or any number if it is negative.
func (w *World) SetBudget(namespace string, evictions int) {
	defer w.lock()()
	if w.state.Budgets[namespace] = evictions; evictions < 0 {
		delete(w.state.Budgets, namespace)
	}
}

// PodsOn returns the pods on a machine, with those of its unfinished tasks.
func (s *State) PodsOn(m *Machine) []isolation.Pod {
	var out []isolation.Pod
	for _, p := range m.Pods {
		out = append(out, isolation.Pod{
			Namespace: p.Namespace, Name: p.Name, UID: p.UID, Static: p.Static, DaemonSet: p.DaemonSet, StopBy: p.StopBy,
			Cluster: p.Cluster, Created: p.Created, Controller: p.Controller, Abandoned: p.Abandoned,
		})
	}
	for i := range m.Tasks {
		if t := &m.Tasks[i]; t.Live() && t.Backend != jobs {
			p := isolation.Pod{Namespace: t.namespace(), Name: t.ID, UID: types.UID(t.ID), Helper: true}
			if t.State == paddock.TaskStopping {
				p.StopBy = t.Since.Add(gracePeriod)
			}
			out = append(out, p)
		}
	}
	for i := range out {
		p := &out[i]
		p.Node, p.Exempt, p.TenantNamespace = m.Name, s.Exempt(p.Namespace), s.Tenanted(p.Namespace)
	}
	return out
}

type drainer struct{ backend }

// Drainer returns the connection's drainer.
func (c *Conn) Drainer() isolation.Drainer { return drainer{backend{c, "Drainer"}} }

func (d drainer) Pods(ctx context.Context, q isolation.PodQuery) ([]isolation.Pod, error) {
	return read(ctx, d.backend, Call{Method: "Pods", Kind: Pods, Arg: q}, func() (out []isolation.Pod) {
		view := d.view(Pods)
		if q.Fresh && view != d.w.state {
			view.Namespaces, view.Workspaces = maps.Clone(d.w.state.Namespaces), maps.Clone(d.w.state.Workspaces)
		}
		for _, name := range q.Nodes {
			if q.Fresh {
				d.learn(Pods, name)
			}
			for _, p := range view.PodsOn(view.Machine(name)) {
				if q.Namespace == "" || q.Namespace == p.Namespace {
					out = append(out, p)
				}
			}
		}
		slices.Reverse(out)
		return out
	})
}

func (d drainer) Evict(ctx context.Context, pod isolation.Pod) error {
	return d.EvictWithin(ctx, pod, gracePeriod)
}

func (d drainer) EvictWithin(ctx context.Context, pod isolation.Pod, grace time.Duration) error {
	return write(ctx, d.backend, Call{Method: "Evict", Kind: Pods, Node: pod.Node, Arg: pod}, func() error {
		left, limited := d.w.state.Budgets[pod.Namespace]
		if limited && slices.ContainsFunc(d.w.state.Machine(pod.Node).Pods, func(p Pod) bool { return p.UID == pod.UID && p.StopBy.IsZero() }) {
			if left == 0 {
				return &paddock.RefusedError{Reason: "DisruptionBudget", Message: fmt.Sprintf("evicting pod %s would violate its disruption budget", pod)}
			}
			d.w.state.Budgets[pod.Namespace]--
		}
		d.w.terminateWithin(pod, grace)
		return nil
	}, func() { d.learn(Pods, pod.Node) })
}

func (d drainer) Delete(ctx context.Context, pod isolation.Pod) error {
	return write(ctx, d.backend, Call{Method: "Delete", Kind: Pods, Node: pod.Node, Arg: pod}, func() error {
		d.w.terminate(pod.Node, func(_ string, uid types.UID) bool { return uid == pod.UID })
		return nil
	}, func() { d.learn(Pods, pod.Node) })
}

func (d drainer) Abandon(ctx context.Context, pod isolation.Pod) error {
	return write(ctx, d.backend, Call{Method: "Abandon", Kind: Pods, Node: pod.Node, Arg: pod}, func() error {
		d.w.edit(pod.Node, func(m *Machine) {
			if i := slices.IndexFunc(m.Pods, func(p Pod) bool { return p.UID == pod.UID }); i >= 0 {
				m.Pods = slices.Clone(m.Pods)
				m.Pods[i].Abandoned = true
			}
		})
		return nil
	}, func() { d.learn(Pods, pod.Node) })
}

// terminate deletes the pods on a node that match, with a grace period.
func (w *World) terminate(node string, match func(namespace string, uid types.UID) bool) {
	w.edit(node, func(m *Machine) {
		m.Pods = slices.Clone(m.Pods)
		for i := range m.Pods {
			if p := &m.Pods[i]; match(p.Namespace, p.UID) && p.StopBy.IsZero() {
				p.StopBy = w.state.Now.Add(gracePeriod)
			}
		}
		m.removeTasks(w.state.Now, func(t Task) bool { return match(t.namespace(), types.UID(t.ID)) })
	})
}
