package plan

// This file plans a pass over the pool: reactions first, and then each node that no cluster holds.

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/node"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// strayAfter is how long a cluster has to remove its own tasks from a node that it let go.
const strayAfter = time.Minute

// PoolWant is what the platform asks of its pool.
type PoolWant struct {
	Setting
	// Budget is how many nodes failed checks may act on.
	Budget      intstr.IntOrString
	Maintenance node.Maintenance
	// Provisioning is nil without a provisioner.
	Provisioning *provision.Options
}

// PoolObservation is what a pass has read about the pool.
type PoolObservation struct {
	// Nodes are sorted. One that is claimed and has no check results or trials may lack its fence and pods.
	Nodes []*base.Node
	// Fresh says that they were read uncached.
	Fresh bool
	// Strays are this manager's tasks on nodes that the store does not list.
	Strays []base.Task
	// Conditions are sorted. Reporting says that the engine has a backend for them.
	Conditions []check.Condition
	Reporting  bool
	// Tickets are those of all managers.
	Tickets []queue.Ticket
	// Machines is nil without a provisioner.
	Machines *size.Machines
}

// PoolPlan is what a pass over the pool is to do.
type PoolPlan struct {
	// Need, unless it is zero, voids the rest: observe that too, and plan again.
	Need   Need
	Writes []base.Write
	base.Notes
	Budget health.Budget
	// Lost are the lost tasks that are still needed.
	Lost []paddock.TaskKey
	// Running holds the steps that have a task under way.
	Running sets.Set[string]
	// Provisioning has, for each waiter that machines would help, how that stands.
	Provisioning map[types.UID]base.Problem
	// BuyingStopped says that too many machines in a row have failed.
	BuyingStopped bool
}

// Pool plans a pass over the pool.
func Pool(want *PoolWant, seen *PoolObservation) *PoolPlan {
	p := &PoolPlan{Budget: health.NewBudget(want.Budget, seen.Nodes), Running: sets.New[string]()}
	spent := p.Budget.Used

	// 1. See what is under way, and form the groups.
	running := p.noteRunning(seen.Strays, want.Owner.UID)
	for _, n := range seen.Nodes {
		running += p.noteRunning(n.Tasks, want.Owner.UID)
	}
	nodes := &node.Pool{
		Manager: want.manager(), Maintenance: want.Maintenance,
		Fleet:   &size.Fleet{Pass: &want.Pass, Machines: seen.Machines, Options: want.Provisioning, Nodes: seen.Nodes},
		Awaited: slices.ContainsFunc(seen.Tickets, func(t queue.Ticket) bool { return t.Request.Count > 0 }),
	}
	nodes.Health = nodes.Panel.ForPool(seen.Nodes, seen.demands(want.Owner.Manager), running, node.Clean)

	// 2. Give each node its move.
	sites := nodes.Payer.Changes()
	for _, n := range seen.Nodes {
		if n.Unreadable != "" {
			p.Report(n.String(), step.Claim, reason.UnreadableRecord, n.Unreadable)
			continue
		}
		m := nodes.Next(n, &p.Budget)
		p.Writes, p.Lost = append(p.Writes, m.Writes...), append(p.Lost, m.Lost...)
		p.Merge(&m.Notes)
		sites.Add(&m, false)
		for i := range n.Tasks {
			if t := &n.Tasks[i]; want.isAbandoned(t, n) && !seen.servesAHolder(t) {
				p.removeStray(&want.Pass, t, n.Node)
			}
		}
	}

	// 3. See to what is not on a node.
	sites.ForgetLongGone(seen.Nodes)
	p.Writes = append(p.Writes, sites.Writes()...)
	for i := range seen.Strays {
		p.removeStray(&want.Pass, &seen.Strays[i], nil)
	}
	if seen.Reporting {
		p.Writes = append(p.Writes, health.Conditions(seen.Nodes, seen.Conditions)...)
	}
	purchases := nodes.Fleet.Plan()
	p.Writes, p.Provisioning, p.BuyingStopped = append(p.Writes, purchases.Writes...), purchases.Provisioning, purchases.Stopped
	p.Merge(&purchases.Notes)

	if p.Budget.Used > spent && !seen.Fresh {
		p.Need = NeedFresh // Another replica may have spent the budget a moment ago.
	}
	return p
}

// noteRunning notes the steps of the tasks that are under way, and counts those that run for the pool itself.
func (p *PoolPlan) noteRunning(tasks []base.Task, pool types.UID) (own int) {
	for i := range tasks {
		t := &tasks[i]
		if t.Active() {
			p.Running.Insert(t.Key.Step)
		}
		if t.State == paddock.TaskRunning && t.Key.Owner == pool {
			own++
		}
	}
	return own
}

// demands returns what a manager's waiting clusters need tested before they can be granted nodes.
func (seen *PoolObservation) demands(manager string) (demands []health.Demand) {
	var stored []*allocator.Node
	for i := range seen.Tickets {
		t := &seen.Tickets[i]
		if t.Owner.Manager != manager || len(t.Request.Tested) == 0 {
			continue
		}
		for _, n := range seen.Nodes[len(stored):] {
			stored = append(stored, n.Node)
		}
		demand := health.Demand{Checks: t.Request.Tested, Since: t.Arrived}
		if !t.Grant.Pending() { // With a grant, it only needs the passes kept until it has claimed the nodes.
			demand.Count = t.Request.Count + t.Request.Extra
			for _, n := range t.Suits(stored) {
				demand.Nodes = append(demand.Nodes, base.Find(seen.Nodes, n.String()))
			}
		}
		demands = append(demands, demand)
	}
	return demands
}

// isAbandoned reports whether a cluster's task is on a node that the cluster no longer
// holds, or is the run of a check that was deleted.
func (want *PoolWant) isAbandoned(t *base.Task, n *base.Node) bool {
	switch {
	case t.Key.Node != n.Name, t.Key.Owner == want.Owner.UID, node.HoldsImages(t, &n.Record):
		return false
	case t.Key.Owner != n.Record.Owner.UID:
		return true
	}
	return t.Runner.Kind == base.Checker && want.Checks.OfStep(t.Key.Step) == nil
}

// servesAHolder reports whether a task offers a version to a cluster that holds nodes, whose own passes see to it.
func (seen *PoolObservation) servesAHolder(t *base.Task) bool {
	return t.Serves() && slices.ContainsFunc(seen.Nodes, func(n *base.Node) bool { return n.Record.Owner.UID == t.Key.Owner })
}

// removeStray removes a task once its cluster has had time to. from is its node, or nil.
func (p *PoolPlan) removeStray(pass *base.Pass, t *base.Task, from *allocator.Node) {
	switch due := t.Since.Add(strayAfter); {
	case !t.Removable():
	case t.Key.Owner != pass.Owner.UID && !pass.Reached(due):
		p.LookAgainAt(due)
	default:
		w := t.Removal(false)
		w.IfUnchanged = from
		p.Writes = append(p.Writes, w)
	}
}
