package plan_test

// This file plays the engine: it observes the world, plans, and makes the writes, all of which succeed.
// Rows use it to reach a state by the planner's own steps, so that none spells out a fingerprint.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// maxPasses is more than any row needs to come to rest.
const maxPasses = 50

type outcome struct {
	writes []plan.Write
	plan.Notes
}

// settle makes passes over the cluster until one writes nothing. The tasks that they start go on running.
func (w *world) settle() { w.repeat(w.clusterPass, func() bool { return false }) }

func (w *world) settlePool() { w.repeat(w.poolPass, func() bool { return false }) }

// complete is settle, except that it ends every task.
func (w *world) complete() { w.repeat(w.clusterPass, w.finishTasks) }

func (w *world) completePool() { w.repeat(w.poolPass, w.finishTasks) }

// repeat makes passes until one writes nothing and atRest then changes nothing.
func (w *world) repeat(pass func() outcome, atRest func() (changed bool)) {
	for range maxPasses {
		if len(pass().writes) > 0 {
			continue
		}
		if changed := atRest(); !changed {
			return
		}
	}
	require.FailNow(w.t, "the passes do not come to rest")
}

func (w *world) clusterPass() outcome {
	isTicket := func(write plan.Write) bool { return write.Step == step.Queue }
	p := w.planCluster()
	for passes := 0; !w.showsTicket && slices.ContainsFunc(p.Writes, isTicket); passes++ {
		require.Less(w.t, passes, maxPasses, "the ticket does not come to rest")
		w.perform(slices.DeleteFunc(p.Writes, func(write plan.Write) bool { return !isTicket(write) }))
		p = w.planCluster()
	}
	w.plan, w.seen.Hints.Snubs, w.seen.Hints.Misfits = p, p.Snubs, p.Misfits
	w.perform(p.Writes)
	return outcome{p.Writes, p.Notes}
}

func (w *world) planCluster() *plan.ClusterPlan {
	seen := w.seen
	seen.Nonce = fmt.Sprint(w.Now, len(w.started))
	w.observeVolumes()
	all := w.observeNodes(w.Owner.UID)
	for _, n := range all {
		if n.Record.Owner.Label() == w.Owner.Label() || n.Labels[paddock.ClusterKey] == w.Owner.Label() {
			seen.Nodes = append(seen.Nodes, n)
		}
	}
	for _, t := range w.tasks {
		if t.Key.Owner == w.Owner.UID && plan.Find(seen.Nodes, t.Key.Node) == nil {
			seen.Strays = append(seen.Strays, t)
		}
	}
	seen.Granted = w.granted(all)
	w.needs = nil
	p := purely(w.t, plan.Cluster, &w.Want, &seen)
	for p.Need != 0 {
		require.NotContains(w.t, w.needs, p.Need, "the plan asks again for what it was given")
		w.needs = append(w.needs, p.Need)
		switch p.Need {
		case plan.NeedFresh:
			seen.Fresh = true
		case plan.NeedPool:
			seen.Pool = &plan.Choice{Nodes: all, Obtainable: w.obtainable, Bought: w.boughtNodes}
		case plan.NeedStanding:
			w.seen.Ticket = cmp.Or(w.seen.Ticket, p.Ticket) // A dry run has not stored it.
			standing := w.schedule()
			seen.Standing, seen.Ticket, seen.Granted = &standing, w.seen.Ticket, w.granted(all)
		}
		p = purely(w.t, plan.Cluster, &w.Want, &seen)
	}
	return p
}

func (w *world) granted(all []*plan.Node) []*plan.Node {
	t := w.seen.Ticket
	return slices.DeleteFunc(slices.Clone(all), func(n *plan.Node) bool { return t == nil || !t.Grant.Pending() || !t.Grant.Has(n.Name) })
}

// schedule runs the scheduler, stores what it changes, and returns the cluster's standing.
func (w *world) schedule() queue.Standing {
	pool := queue.Pool{Now: w.Now, Tickets: append(slices.Clip(w.otherTickets), *w.seen.Ticket)}
	for _, n := range w.nodes {
		pool.Nodes = append(pool.Nodes, n.ToSchedule())
	}
	d := queue.Decide(pool, w.queues)
	for _, t := range d.Changed {
		if i := slices.IndexFunc(w.otherTickets, func(other queue.Ticket) bool { return other.Owner == t.Owner }); i >= 0 {
			w.otherTickets[i] = t
		} else {
			w.seen.Ticket = &t
		}
	}
	return d.Standings[w.Owner.UID]
}

func (w *world) poolPass() outcome {
	want := &plan.PoolWant{Setting: w.Setting, Budget: w.budget, Provisioning: w.provisioning}
	want.Owner, want.Checks = paddock.Owner{Manager: manager, UID: "pool-uid"}, nil
	for _, k := range w.Checks {
		ofPool := *k
		ofPool.Applies = k.Required
		want.Checks = append(want.Checks, &ofPool)
	}
	seen := w.poolSeen
	seen.Nodes = w.observeNodes("")
	w.needs = nil
	p := purely(w.t, plan.Pool, want, &seen)
	if p.Need == plan.NeedFresh {
		w.needs, seen.Fresh = append(w.needs, p.Need), true
		p = purely(w.t, plan.Pool, want, &seen)
	}
	require.Zero(w.t, p.Need)
	w.poolPlan = p
	w.perform(p.Writes)
	return outcome{p.Writes, p.Notes}
}

// observeVolumes gives each cache its volumes as they now are.
func (w *world) observeVolumes() {
	for i := range w.Caches {
		for _, v := range []*warmup.Volume{&w.Caches[i].Shown, &w.Caches[i].Filling} {
			v.State = ""
			if at := slices.IndexFunc(w.seen.Volumes, func(have warmup.Volume) bool { return have.Path == v.Path }); at >= 0 {
				*v = w.seen.Volumes[at]
			}
		}
	}
}

// observeNodes returns copies of all nodes, with the tasks of one owner or, for none, of all.
func (w *world) observeNodes(owner types.UID) (nodes []*plan.Node) {
	for _, n := range w.nodes {
		observed, stored := *n, *n.Node
		observed.Node = &stored
		for _, t := range w.tasks {
			if runsOn(&t, n.Name) && (owner == "" || t.Key.Owner == owner) {
				observed.Tasks = append(observed.Tasks, t)
			}
		}
		nodes = append(nodes, &observed)
	}
	return nodes
}

func (w *world) perform(writes []plan.Write) {
	for _, write := range writes {
		w.call(write.Call)
		if write.Change != nil {
			w.change(write.Change)
		}
	}
}

// change stores a record in its encoded form, so that one which could not be read back fails the row.
func (w *world) change(c *plan.Change) {
	n := w.node(c.From.String())
	encoded, err := allocator.Encode(c.Record)
	require.NoError(w.t, err)
	n.Record, err = allocator.Decode(encoded)
	require.NoError(w.t, err)
	if c.Fence || n.HoldsFence && !n.Fence.Gone {
		n.Fence = isolation.FenceState{Fence: c.Record.Fence(), Epoch: c.Record.Epoch}
	}
}

func (w *world) call(call plan.Call) {
	switch c := call.(type) {
	case plan.Start:
		w.start(c)
	case plan.Remove:
		w.tasks = slices.DeleteFunc(w.tasks, func(t plan.Task) bool { return t.Key == c.Key })
	case plan.Evict:
		n := w.node(c.Pod.Node)
		n.Pods = slices.Clone(n.Pods)
		n.Pods[slices.Index(n.Pods, c.Pod)].StopBy = w.Now.Add(30 * time.Second)
	case plan.EnsureWorkspace:
		w.seen.Workspace.Current = true
	case plan.EnsureVolume:
		w.call(plan.RemoveVolume(c))
		c.State = warmup.VolumeReady
		w.seen.Volumes = append(w.seen.Volumes, c.Volume)
	case plan.RemoveVolume:
		w.seen.Volumes = slices.DeleteFunc(w.seen.Volumes, func(v warmup.Volume) bool { return v.Path == c.Path })
	case plan.ChangeSites:
		w.Sites = c.Apply(w.Sites)
	case plan.SetGuard:
		w.seen.Guard = nil
		if len(c.Nodes) > 0 {
			w.seen.Guard = &c.Guarded
		}
	case plan.PutTicket:
		w.seen.Ticket = &c.Ticket
	case plan.RemoveTicket:
		w.seen.Ticket = nil
	case plan.WriteLedger:
		w.poolSeen.Machines.Failures = c.Failures
	case plan.Retire:
		all := w.poolSeen.Machines.All
		all[slices.IndexFunc(all, func(m provision.Machine) bool { return m.UID == c.UID })].Deleting = true
	}
}

func (w *world) start(s plan.Start) {
	t := plan.Task{Runner: s.Runner, Task: paddock.Task{Key: s.Task.Key, ID: "task", State: paddock.TaskRunning, Started: w.Now, Since: w.Now}}
	if s.Work.Check != nil {
		for _, peer := range s.Work.Check.Peers {
			t.Peers = append(t.Peers, peer.Node.Name)
		}
	}
	w.started = append(w.started, s)
	if !slices.ContainsFunc(w.tasks, func(have plan.Task) bool { return have.Key == t.Key }) {
		w.tasks = append(w.tasks, t)
	}
}

// refuseLastStart makes it as if the backend had refused the task that was started last.
func (w *world) refuseLastStart(no *paddock.RefusedError) {
	s := w.started[len(w.started)-1]
	w.call(plan.Remove{Key: s.Task.Key})
	if c := s.Refused(no, w.node(s.Task.Key.Node).Node); c != nil {
		w.change(c)
	}
}

// runsSoFar spells the tasks that have been started, as in "Check/fabric on a b".
func (w *world) runsSoFar() (runs lines) {
	for _, s := range w.started {
		run := s.Task.Key.Step + " on " + s.Task.Key.Node
		if s.Work.Check != nil {
			for _, peer := range s.Work.Check.Peers {
				run += " " + peer.Node.Name
			}
		}
		runs = append(runs, run)
	}
	return runs
}
