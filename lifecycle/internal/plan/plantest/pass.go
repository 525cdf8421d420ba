package plantest

// This file plays the engine: it observes the world, plans, and makes the writes, all of which succeed.
// Rows use it to reach a state by the planner's own steps, so that none spells out a fingerprint.

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/dump"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/member"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// poolUID owns the pool's tasks, which a cluster sees too.
const poolUID = "pool-uid"

// maxPasses is more than any row needs to come to rest.
const maxPasses = 50

// Outcome is what a pass has done and said.
type Outcome struct {
	Writes []base.Write
	base.Notes
}

// Settle makes passes over the cluster until one writes nothing. The tasks that they start go on running.
func (w *World) Settle() { repeat(w, w.ClusterPass, func() bool { return false }) }

// SettlePool is [World.Settle] for the pool.
func (w *World) SettlePool() { repeat(w, w.PoolPass, func() bool { return false }) }

// Complete is settle, except that it ends every task.
func (w *World) Complete() { repeat(w, w.ClusterPass, w.FinishTasks) }

// CompletePool is [World.Complete] for the pool.
func (w *World) CompletePool() { repeat(w, w.PoolPass, w.FinishTasks) }

// repeat makes passes until one writes nothing and atRest then changes nothing.
func repeat(w *World, pass func() Outcome, atRest func() (changed bool)) {
	for range maxPasses {
		if len(pass().Writes) > 0 {
			continue
		}
		if changed := atRest(); !changed {
			return
		}
	}
	require.FailNow(w.T, "the passes do not come to rest")
}

// ClusterPass plans a pass over the cluster, and makes its writes.
func (w *World) ClusterPass() Outcome {
	isTicket := func(write base.Write) bool { return write.Step == step.Queue }
	p := planCluster(w)
	for passes := 0; !w.ShowsTicket && slices.ContainsFunc(p.Writes, isTicket); passes++ {
		require.Less(w.T, passes, maxPasses, "the ticket does not come to rest")
		perform(w, slices.DeleteFunc(p.Writes, func(write base.Write) bool { return !isTicket(write) }))
		p = planCluster(w)
	}
	w.Plan, w.Seen.Hints.Lessons = p, p.Lessons
	perform(w, p.Writes)
	return Outcome{p.Writes, p.Notes}
}

func planCluster(w *World) *plan.ClusterPlan {
	seen := w.Seen
	seen.Nonce = fmt.Sprint(w.Now, len(w.Started))
	observeVolumes(w)
	all := observeNodes(w, w.Owner.UID)
	for _, n := range all {
		if n.Record.Owner.Label() == w.Owner.Label() || n.Labels[paddock.ClusterKey] == w.Owner.Label() {
			seen.Nodes = append(seen.Nodes, n)
		}
	}
	for _, t := range w.Tasks {
		if t.Key.Owner == w.Owner.UID && base.Find(seen.Nodes, t.Key.Node) == nil {
			seen.Strays = append(seen.Strays, t)
		}
	}
	seen.Granted = granted(w, all)
	w.Needs = nil
	p := purely(w.T, plan.Cluster, &w.Want, &seen)
	for p.Need != 0 {
		require.NotContains(w.T, w.Needs, p.Need, "the plan asks again for what it was given")
		w.Needs = append(w.Needs, p.Need)
		switch p.Need {
		case plan.NeedFresh:
			seen.Fresh = true
		case plan.NeedPool:
			seen.Pool = &member.Pool{Nodes: all, Obtainable: w.Obtainable, Bought: w.BoughtNodes}
		case plan.NeedStanding:
			w.Seen.Ticket = cmp.Or(w.Seen.Ticket, p.Ticket) // A dry run has not stored it.
			standing := w.Schedule()
			seen.Standing, seen.Ticket, seen.Granted = &standing, w.Seen.Ticket, granted(w, all)
		}
		p = purely(w.T, plan.Cluster, &w.Want, &seen)
	}
	return p
}

func granted(w *World, all []*base.Node) []*base.Node {
	t := w.Seen.Ticket
	return slices.DeleteFunc(slices.Clone(all), func(n *base.Node) bool { return t == nil || !t.Grant.Pending() || !t.Grant.Has(n.Name) })
}

// Schedule runs the scheduler, stores what it changes, and returns the cluster's standing.
func (w *World) Schedule() queue.Standing {
	pool := queue.Pool{Now: w.Now, Tickets: append(slices.Clip(w.OtherTickets), *w.Seen.Ticket)}
	for _, n := range w.All {
		pool.Nodes = append(pool.Nodes, n.ToSchedule())
	}
	d := queue.Decide(pool, w.queues)
	for _, t := range d.Changed {
		if i := slices.IndexFunc(w.OtherTickets, func(Other queue.Ticket) bool { return Other.Owner == t.Owner }); i >= 0 {
			w.OtherTickets[i] = t
		} else {
			w.Seen.Ticket = &t
		}
	}
	return d.Standings[w.Owner.UID]
}

// PoolPass plans a pass over the pool, and makes its writes.
func (w *World) PoolPass() Outcome {
	want := &plan.PoolWant{Setting: w.Setting, Budget: w.Budget, Provisioning: w.provisioning}
	want.Owner, want.Checks = paddock.Owner{Manager: Manager, UID: poolUID}, nil
	for _, k := range w.Checks {
		OfPool := *k
		OfPool.Applies = k.Required
		want.Checks = append(want.Checks, &OfPool)
	}
	seen := w.PoolSeen
	seen.Nodes = observeNodes(w, "")
	if t := w.Seen.Ticket; t != nil {
		seen.Tickets = append(slices.Clip(seen.Tickets), *t)
	}
	w.Needs = nil
	p := purely(w.T, plan.Pool, want, &seen)
	if p.Need == plan.NeedFresh {
		w.Needs, seen.Fresh = append(w.Needs, p.Need), true
		p = purely(w.T, plan.Pool, want, &seen)
	}
	require.Zero(w.T, p.Need)
	w.PoolPlan = p
	perform(w, p.Writes)
	return Outcome{p.Writes, p.Notes}
}

// observeVolumes gives each cache its volumes as they now are.
func observeVolumes(w *World) {
	for i := range w.Caches {
		for _, v := range []*warmup.Volume{&w.Caches[i].Shown, &w.Caches[i].Filling} {
			v.State = ""
			if at := slices.IndexFunc(w.Seen.Volumes, func(have warmup.Volume) bool { return have.Path == v.Path }); at >= 0 {
				*v = w.Seen.Volumes[at]
			}
		}
	}
}

// observeNodes returns copies of all nodes, with the tasks of one owner or, for none, of all.
func observeNodes(w *World, owner types.UID) (nodes []*base.Node) {
	for _, n := range w.All {
		observed, stored := *n, *n.Node
		observed.Node = &stored
		for _, t := range w.Tasks {
			if runsOn(&t, n.Name) && (owner == "" || t.Key.Owner == owner || t.Key.Owner == poolUID) {
				observed.Tasks = append(observed.Tasks, t)
			}
		}
		nodes = append(nodes, &observed)
	}
	return nodes
}

func perform(w *World, writes []base.Write) {
	for _, write := range writes {
		call(w, write.Call)
		if write.Change != nil {
			change(w, write.Change)
		}
	}
}

// change stores a record in its encoded form, so that one which could not be read back fails the row.
func change(w *World, c *base.Change) {
	n := w.Node(c.From.String())
	encoded, err := allocator.Encode(c.Record)
	require.NoError(w.T, err)
	n.Record, err = allocator.Decode(encoded)
	require.NoError(w.T, err)
	if c.Fence || n.HoldsFence && !n.Fence.Gone {
		n.Fence = isolation.FenceState{Fence: c.Record.Fence(), Epoch: c.Record.Epoch}
	}
}

func call(w *World, request base.Call) {
	switch c := request.(type) {
	case base.Start:
		start(w, c)
	case base.Remove:
		w.Tasks = slices.DeleteFunc(w.Tasks, func(t base.Task) bool { return t.Key == c.Key })
	case base.Evict:
		n := w.Node(c.Pod.Node)
		n.Pods = slices.Clone(n.Pods)
		n.Pods[slices.Index(n.Pods, c.Pod)].StopBy = w.Now.Add(30 * time.Second)
	case base.Abandon:
		n := w.Node(c.Node)
		n.Pods = slices.Clone(n.Pods)
		n.Pods[slices.Index(n.Pods, c.Pod)].Abandoned = true
	case base.EnsureWorkspace:
		w.Seen.Workspace.Current = true
	case base.EnsureVolume:
		call(w, base.RemoveVolume(c))
		c.State = warmup.VolumeReady
		w.Seen.Volumes = append(w.Seen.Volumes, c.Volume)
	case base.RemoveVolume:
		w.Seen.Volumes = slices.DeleteFunc(w.Seen.Volumes, func(v warmup.Volume) bool { return v.Path == c.Path })
	case base.ChangeSites:
		w.Sites = c.Apply(w.Sites)
	case base.SetGuard:
		w.Seen.Guard = nil
		if len(c.Nodes) > 0 {
			w.Seen.Guard = &c.Guarded
		}
	case base.PutTicket:
		w.Seen.Ticket = &c.Ticket
	case base.RemoveTicket:
		w.Seen.Ticket = nil
	case base.WriteLedger:
		w.PoolSeen.Machines.Failures = c.Failures
	case base.Retire:
		all := w.PoolSeen.Machines.All
		all[slices.IndexFunc(all, func(m provision.Machine) bool { return m.UID == c.UID })].Deleting = true
	}
}

func start(w *World, s base.Start) {
	t := base.Task{Runner: s.Runner, Task: paddock.Task{Key: s.Task.Key, ID: "task", State: paddock.TaskRunning, Started: w.Now, Since: w.Now}}
	if s.Work.Check != nil {
		for _, peer := range s.Work.Check.Peers {
			t.Peers = append(t.Peers, peer.Node.Name)
		}
	}
	w.Started = append(w.Started, s)
	if !slices.ContainsFunc(w.Tasks, func(have base.Task) bool { return have.Key == t.Key }) {
		w.Tasks = append(w.Tasks, t)
	}
}

// RefuseLastStart makes it as if the backend had refused the task that was started last.
func (w *World) RefuseLastStart(no *paddock.RefusedError) {
	s := w.Started[len(w.Started)-1]
	call(w, base.Remove{Key: s.Task.Key})
	if c := s.Refused(no, w.Node(s.Task.Key.Node).Node); c != nil {
		change(w, c)
	}
}

// RunsSoFar spells the tasks that have been started, as in "Check/fabric on a b".
func (w *World) RunsSoFar() (runs []string) {
	for _, s := range w.Started {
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

// purely plans twice, and fails the test if the plans differ or the input has changed.
// Every plan of every table is made through it.
func purely[Want, Seen, Plan any](t *testing.T, planner func(*Want, *Seen) *Plan, want *Want, seen *Seen) *Plan {
	input := func() string { return dump.ForHash(want) + dump.ForHash(seen) }
	before := input()
	first, second := planner(want, seen), planner(want, seen)
	require.Equal(t, before, input(), "planning has changed its input")
	require.Equal(t, first, second, "the same input has given two plans")
	return first
}
