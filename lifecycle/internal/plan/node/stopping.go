package node

// This file keeps in a node's record the pods that have been told to stop.
//
// A pod that is then deleted by force has no object any more, but its kubelet keeps to the grace period
// that has begun. A drainer that has watched the pod knows this. To one that has started since, it looks
// like a pod that has ended, so there the record stands in for the pod until its grace period is over.

import (
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/step"
)

// MayStillRun returns the pods that a node's record has as stopping, that the drainer does not list, and that
// may run all the same. watched says whether the drainer has known of one, and so has seen it end.
func MayStillRun(n *base.Node, now time.Time, watched func(allocator.StoppingPod) bool) (pods []isolation.Pod) {
	for _, noted := range n.Record.Stopping {
		rebooted := noted.BootID != n.BootID
		killed := !now.Before(noted.StopBy.Add(isolation.KillDelay))
		if rebooted || killed || lists(n, noted) || watched(noted) {
			continue
		}
		pods = append(pods, isolation.Pod{Namespace: noted.Namespace, Name: noted.Name, UID: noted.UID, Node: n.Name, StopBy: noted.StopBy, Gone: true})
	}
	return pods
}

func lists(n *base.Node, noted allocator.StoppingPod) bool {
	return n.Has(func(p *isolation.Pod) bool { return p.UID == noted.UID })
}

func isNoted(r *allocator.Record, p *isolation.Pod) bool {
	return slices.ContainsFunc(r.Stopping, func(noted allocator.StoppingPod) bool { return noted.UID == p.UID })
}

// noteStopping brings the record's list in line with the node's pods, of which it takes in the tenant's and those others that would hold the node up.
func noteStopping(d *base.Draft, others func(*isolation.Pod) bool) {
	n := d.Node
	if n.Missing() {
		return
	}
	if ended := func(noted allocator.StoppingPod) bool { return !lists(n, noted) }; slices.ContainsFunc(d.Record.Stopping, ended) {
		r := d.Edit()
		r.Stopping = base.Without(r.Stopping, ended)
		d.NoteAlong(step.Drain, "a pod has stopped")
	}
	for i := range n.Pods {
		p := &n.Pods[i]
		if p.Gone {
			d.WakeAt(p.StopBy.Add(isolation.KillDelay))
		}
		if p.Exempt && !p.StopBy.IsZero() && isNoted(d.Record, p) {
			d.WakeAt(d.Now.Add(base.AskAgain)) // Its end sends no event.
		}
		if d.Reached(p.StopBy) || p.Helper {
			continue
		}
		if counts := base.AllOf(&n.Record).Counts(p) || others(p); !counts {
			continue
		}
		// The first grace period stands, since a kubelet does not shorten it.
		if !isNoted(d.Record, p) {
			r := d.Edit()
			r.Stopping = append(slices.Clip(r.Stopping), allocator.StoppingPod{Namespace: p.Namespace, Name: p.Name, UID: p.UID, StopBy: p.StopBy, BootID: n.BootID})
			d.NoteAlong(step.Drain, "a pod is stopping")
		}
	}
}
