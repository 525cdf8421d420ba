package plan

// This file has what a plan for a cluster says.

import (
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/member"
	"github.com/paddock/paddock/lifecycle/internal/plan/node"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
)

// ClusterPlan is what a pass over a cluster is to do, and how the cluster stands before that.
type ClusterPlan struct {
	// Need, unless it is zero, voids the rest: observe that too, and plan again.
	Need   Need
	Writes []base.Write
	base.Notes
	// Nodes are those that the cluster holds, sorted by name.
	Nodes []NodeState
	// Claims names the nodes that the plan claims, and Replaced the stuck ones that it closes.
	Claims, Replaced []string
	// Lost are the lost tasks that are still needed.
	Lost []paddock.TaskKey
	// TenantTasks counts the tasks in the tenant's namespace, finished or not.
	TenantTasks int
	// Proven and Lessons are for the next pass's [Hints].
	Proven  node.Proven
	Lessons size.Lessons

	// Ticket is what the cluster's should be, or nil. With [NeedStanding] it is the one to ask about.
	Ticket *queue.Ticket
	// Wait is set while the cluster wants nodes that it cannot claim.
	Wait *member.Wait
	// Count is how many nodes it should have now.
	Count int

	// Outdated says that a pass with a newer spec has been here.
	Outdated bool
	// Waiting says that a change in the pool could help.
	Waiting bool
	// HeldBack says that it would ask for nodes if it were not paused.
	HeldBack bool
	// Overstays says that it keeps nodes only for as long as they run jobs.
	Overstays bool
	// TaintsNoted says that no claim has taints left to adopt.
	TaintsNoted bool
	// Settled says that the cluster has exactly what its spec asks for.
	Settled bool
	// Released says that an uncached read found nothing held, and that nothing is left to remove.
	Released bool
}

// Need is something that a plan cannot do without.
type Need int

// The needs.
const (
	// NeedPool asks for [Observation.Pool].
	NeedPool Need = iota + 1
	// NeedStanding asks for the scheduler to run, and for [Observation.Standing].
	NeedStanding
	// NeedFresh asks for an observation that is [Observation.Fresh].
	NeedFresh
)

// NodeState is how one held node stands.
type NodeState struct {
	*base.Node
	// At is the step that it is at, or empty if nothing is left to do.
	At string
	// Ready says that the tenant can use it, and Stays that the cluster keeps it.
	Ready, Stays bool
	// Assigned says that the grant that it came by is complete.
	Assigned bool
}

func (n NodeState) hasWorkLeft() bool { return n.At != "" || !n.Ready && !n.Record.Prepared }

// AwaitedUntil returns until when some node waits for a task that may end at any moment, or zero.
func (p *ClusterPlan) AwaitedUntil(now time.Time) time.Time {
	for _, n := range p.Nodes {
		for i := range n.Tasks {
			t := &n.Tasks[i]
			isUnderWay := t.State == paddock.TaskRunning && t.Reason == ""
			if until := t.Started.Add(task.Slow); n.At != "" && isUnderWay && now.Before(until) {
				return until
			}
		}
	}
	return time.Time{}
}

func (p *ClusterPlan) call(verb base.Verb, step, detail string, call base.Call) {
	p.Writes = append(p.Writes, base.Write{Verb: verb, Step: step, Detail: detail, Call: call})
}

// add takes a held node's move into the plan.
func (p *ClusterPlan) add(m *base.Move, stays bool) {
	p.Writes = append(p.Writes, m.Writes...)
	p.Lost = append(p.Lost, m.Lost...)
	p.Merge(&m.Notes)
	p.Nodes = append(p.Nodes, NodeState{Node: m.Node, At: m.At, Ready: m.Ready, Stays: stays, Assigned: true})
}
