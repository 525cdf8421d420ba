package plan

// This file plans a pass over the pool: reactions first, and then each node that no cluster holds.

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// strayAfter is how long a cluster has to remove its own tasks from a node that it let go.
const strayAfter = time.Minute

// PoolWant is what the platform asks of its pool.
type PoolWant struct {
	Setting
	// Budget is how many nodes failed checks may act on.
	Budget intstr.IntOrString
	// Provisioning is nil without a provisioner.
	Provisioning *provision.Options
}

// PoolObservation is what a pass has read about the pool.
type PoolObservation struct {
	// Nodes are sorted. One that is claimed and has no check results may lack its fence and pods.
	Nodes []*Node
	// Fresh says that they were read uncached.
	Fresh bool
	// Strays are this manager's tasks on nodes that the store does not list.
	Strays []Task
	// Conditions are sorted. Reporting says that the engine has a backend for them.
	Conditions []check.Condition
	Reporting  bool
	// Tickets are those of all managers.
	Tickets []queue.Ticket
	// Machines is nil without a provisioner.
	Machines *Machines
}

// PoolPlan is what a pass over the pool is to do.
type PoolPlan struct {
	// Need, unless it is zero, voids the rest: observe that too, and plan again.
	Need   Need
	Writes []Write
	Notes
	Budget Budget
	// Lost are the lost tasks that are still needed.
	Lost []paddock.TaskKey
	// Running holds the steps that have a task under way.
	Running map[string]bool
	// Provisioning has, for each waiter that machines would help, how that stands.
	Provisioning map[types.UID]Problem
	// BuyingStopped says that too many machines in a row have failed.
	BuyingStopped bool
}

// pool is all that is known when a pass is planned. Nothing changes it.
type pool struct {
	*PoolWant
	seen *PoolObservation
	// groups has what the group checks ask of each node.
	groups map[*Node][]groupOrder
}

// Pool plans a pass over the pool.
func Pool(want *PoolWant, seen *PoolObservation) *PoolPlan {
	o := &pool{PoolWant: want, seen: seen}
	p := &PoolPlan{Budget: o.budget(), Running: map[string]bool{}}
	spent := p.Budget.Used
	o.groups = o.planGroups()
	room := &room{checks: maxPoolChecks}
	for t := range o.tasks {
		if t.Active() {
			p.Running[t.Key.Step] = true
		}
		if t.State == paddock.TaskRunning && t.Key.Owner == o.Owner.UID {
			room.checks--
		}
	}
	var sites siteChange
	for _, n := range seen.Nodes {
		if n.Unreadable != "" {
			p.Report(n.String(), step.Claim, reason.UnreadableRecord, n.Unreadable)
			continue
		}
		m := o.next(n, &p.Budget, room)
		room.take(&m)
		p.Writes = m.appendWrites(p.Writes, false)
		sites.add(&m, false)
		p.Lost = m.appendLost(p.Lost)
		p.merge(&m.Notes)
		for i := range n.Tasks {
			if t := &n.Tasks[i]; o.abandoned(t, n) {
				o.removeStray(p, t, n.Node)
			}
		}
	}
	sites.forgetLongGone(o.Sites, seen.Nodes)
	p.Writes = sites.appendWrite(p.Writes)
	for i := range seen.Strays {
		o.removeStray(p, &seen.Strays[i], nil)
	}
	if seen.Reporting {
		o.planConditions(p)
	}
	if seen.Machines != nil {
		o.planMachines(p)
	}
	if p.Budget.Used > spent && !seen.Fresh {
		p.Need = NeedFresh // Another replica may have spent the budget a moment ago.
	}
	return p
}

// tasks yields all of this manager's.
func (o *pool) tasks(yield func(*Task) bool) {
	each := func(tasks []Task) bool {
		for i := range tasks {
			if !yield(&tasks[i]) {
				return false
			}
		}
		return true
	}
	for _, n := range o.seen.Nodes {
		if !each(n.Tasks) {
			return
		}
	}
	each(o.seen.Strays)
}

// next returns a node's move. It spends from the budget if the move needs that.
func (o *pool) next(n *Node, budget *Budget, room *room) move {
	m := newMove(&o.Setting, n)
	m.groups = o.groups[n]
	o.react(&m, budget)
	switch r := &n.Record; {
	case r.Owner.UID != "" || r.State != allocator.Idle && !o.manages(r):
	case m.save == nil:
		o.nextUnclaimed(&m, room)
		if r.State == allocator.Quarantined {
			m.report(step.Quarantine, r.Reason, r.Message)
		}
	case r.State == allocator.Idle && quarantineCause(m.record) != nil:
		// In the same write as the reaction, so that no cluster can claim the node in between.
		m.quarantineFor(quarantineCause(m.record))
	}
	return m
}

// manages reports whether a node that is not idle is this manager's concern. One
// that an administrator has quarantined while it was idle is everybody's.
func (o *pool) manages(r *allocator.Record) bool {
	return r.Owner.Manager == o.Owner.Manager || r.Owner.Manager == ""
}

// abandoned reports whether a cluster's task is on a node that the cluster no longer
// holds, or is the run of a check that was deleted.
func (o *pool) abandoned(t *Task, n *Node) bool {
	if holdsImages(t, &n.Record) {
		return false
	}
	undefined := t.Runner.Kind == Checker && !slices.ContainsFunc(o.Checks, func(k *Check) bool { return k.Step == t.Key.Step })
	return t.Key.Node == n.Name && t.Key.Owner != o.Owner.UID && (t.Key.Owner != n.Record.Owner.UID || undefined)
}

// removeStray removes a task once its cluster has had time to. from is its node, or nil.
func (o *pool) removeStray(p *PoolPlan, t *Task, from *allocator.Node) {
	switch due := t.Since.Add(strayAfter); {
	case !removable(t):
	case t.Key.Owner != o.Owner.UID && !o.reached(due):
		p.LookAgainAt(due)
	default:
		w := removal(t, false)
		w.IfUnchanged = from
		p.Writes = append(p.Writes, w)
	}
}
