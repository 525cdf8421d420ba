package plan

// This file keeps in a node's record the pods that have been told to stop.
//
// A pod that is then deleted by force has no object any more, but its kubelet keeps to the grace period
// that has begun. A drainer that has watched the pod knows this. To one that has started since, it looks
// like a pod that has ended, so there the record stands in for the pod until its grace period is over.

import (
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/step"
)

// MayStillRun returns the pods that a node's record has as stopping, that the drainer does not list, and that
// may run all the same. watched says whether the drainer has known of one, and so has seen it end.
func MayStillRun(n *Node, now time.Time, watched func(allocator.StoppingPod) bool) (pods []isolation.Pod) {
	for _, noted := range n.Record.Stopping {
		rebooted := noted.BootID != n.BootID
		killed := !now.Before(noted.StopBy.Add(isolation.KillDelay))
		if rebooted || killed || n.lists(noted) || watched(noted) {
			continue
		}
		pods = append(pods, isolation.Pod{Namespace: noted.Namespace, Name: noted.Name, UID: noted.UID, Node: n.Name, StopBy: noted.StopBy, Gone: true})
	}
	return pods
}

func (n *Node) lists(noted allocator.StoppingPod) bool {
	return n.has(func(p *isolation.Pod) bool { return p.UID == noted.UID })
}

// noteStopping brings the record's list in line with the node's pods, of which it takes in those that count.
func (m *move) noteStopping(counts func(*isolation.Pod) bool) {
	n := m.node
	if n.missing() {
		return
	}
	if ended := func(noted allocator.StoppingPod) bool { return !n.lists(noted) }; slices.ContainsFunc(m.record.Stopping, ended) {
		r := m.edit()
		r.Stopping = slices.DeleteFunc(slices.Clone(r.Stopping), ended)
		m.storeAlong(step.Drain, "a pod has stopped")
	}
	for i := range n.Pods {
		p := &n.Pods[i]
		if p.Gone {
			m.wakeAt(p.StopBy.Add(isolation.KillDelay))
		}
		if m.reached(p.StopBy) || p.Helper || !counts(p) {
			continue
		}
		// The first grace period stands, since a kubelet does not shorten it.
		if !slices.ContainsFunc(m.record.Stopping, func(noted allocator.StoppingPod) bool { return noted.UID == p.UID }) {
			r := m.edit()
			r.Stopping = append(slices.Clip(r.Stopping), allocator.StoppingPod{Namespace: p.Namespace, Name: p.Name, UID: p.UID, StopBy: p.StopBy, BootID: n.BootID})
			m.storeAlong(step.Drain, "a pod is stopping")
		}
	}
}

// noteStopping notes the pods that would hold up the node's opening or its release.
func (c *cluster) noteStopping(m *move) {
	r := &m.node.Record
	m.noteStopping(func(p *isolation.Pod) bool { return allOf(r).Counts(p) || c.foreign(p, r) })
}

// noteStoppingInQuarantine notes the pods that would hold up the node's wipe or its repair.
func (m *move) noteStoppingInQuarantine() {
	r := &m.node.Record
	m.noteStopping(func(p *isolation.Pod) bool { return allOf(r).Counts(p) || workload(p) })
}

// noteStoppingWhileIdle notes the pods that keep a waiting cluster from the node. While none waits they cost no write.
func (o *pool) noteStoppingWhileIdle(m *move) {
	m.noteStopping(func(p *isolation.Pod) bool {
		return workload(p) && m.node.InPool && slices.ContainsFunc(o.seen.Tickets, func(t queue.Ticket) bool { return t.Request.Count > 0 })
	})
}
