package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/warmup"
)

// Observation is what a pass has read about one cluster.
type Observation struct {
	// Nodes have the cluster's label, in their record or on the Node. They are sorted.
	Nodes []*Node
	// Fresh says that they were read uncached.
	Fresh bool
	// Strays are the cluster's tasks on nodes that it does not hold.
	Strays []Task

	Workspace isolation.WorkspaceState
	Volumes   []warmup.Volume
	// Guard is nil if the cluster has none.
	Guard *isolation.Guarded
	// Guarding and Caching say that the engine has those backends.
	Guarding, Caching bool

	// Ticket is the one that is stored, or nil.
	Ticket *queue.Ticket
	// Granted are the nodes of its pending grant, sorted.
	Granted []*Node
	// Placed are the cluster's pods, sorted by name. They are read only for autoscaling.
	Placed []isolation.PlacedPod
	// Surroundings is nil unless one of them waits, and the backend can tell.
	Surroundings *isolation.Surroundings

	// Pool and Standing are nil until a plan asks for them.
	Pool     *Choice
	Standing *queue.Standing
	// Nonce makes this pass's claims differ from all others.
	Nonce string
	// LookAhead plans claims as if the workspace were there, for a dry run.
	LookAhead bool
	Hints     Hints
}

// Choice is what there is to claim.
type Choice struct {
	// Nodes are sorted.
	Nodes []*Node
	// Obtainable is what a machine that the pool can buy would be like, or nil.
	Obtainable *allocator.Node
	// Bought names the nodes that are such machines.
	Bought map[string]bool
}

// Hints come from earlier passes and from the status. The zero Hints is always safe.
type Hints struct {
	// Replaced names the nodes that it gave up as stuck, the latest last.
	Replaced []string
	// TaintsKnown says that a taint on a claim that noted none has arrived since.
	TaintsKnown bool
	// Unanswered says that some call of an earlier pass has not returned.
	Unanswered bool
	Quota      pace.Quota
	Evictions  pace.Evictions
	Proven     Proven
	// Snubs and Misfits go by the name of the pod.
	Snubs   map[string]Snub
	Misfits map[string]string
}

// Node is all that was observed of one node.
type Node struct {
	*allocator.Node
	Fence isolation.FenceState
	// Pods are sorted, and none is static.
	Pods []isolation.Pod
	// Tasks are sorted. One that runs on a group is listed on each of its nodes.
	Tasks []Task
	// Losses are the caches that have been found missing on it.
	Losses []warmup.Loss
	// Starting says that a call to start a task on it has not returned.
	Starting bool
}

// Find returns the node of that name among sorted ones, or nil.
func Find(sorted []*Node, name string) *Node {
	i, found := slices.BinarySearchFunc(sorted, name, func(n *Node, name string) int { return strings.Compare(n.String(), name) })
	if !found {
		return nil
	}
	return sorted[i]
}

// fenced reports whether the node has the fence of its stored record.
func (n *Node) fenced() bool {
	sameEpoch := n.HoldsFence || n.Fence.Epoch == n.Record.Epoch
	return n.Fence.Fence == n.Record.Fence() && !n.Fence.Damaged && sameEpoch
}

// marked reports whether the node has any part of a fence, other than one that an idle node may have.
func (n *Node) marked() bool {
	fence := n.Fence.Fence
	return n.Fence.Damaged || fence != paddock.Fence{} && fence != paddock.Fence{Closed: paddock.ClosedIdle}
}

// missing reports whether no Kubernetes Node stands behind the store's entry.
func (n *Node) missing() bool { return n.UID == "" || n.Fence.Gone }

// up reports whether the node can run a task. A cordon does not keep Paddock's own off it.
func (n *Node) up() bool { return n.Ready && !n.Terminating }

// restarted reports whether the node was rebooted or re-created since its record was written.
func (n *Node) restarted() bool { return n.Record.NodeUID != n.UID || n.Record.BootID != n.BootID }

func (n *Node) task(key paddock.TaskKey) *Task {
	for i := range n.Tasks {
		if n.Tasks[i].Key == key {
			return &n.Tasks[i]
		}
	}
	return nil
}

func (n *Node) hasTask(step string) bool {
	return slices.ContainsFunc(n.Tasks, func(t Task) bool { return t.Key.Step == step })
}

func (n *Node) hasFailed(step, reason string) bool {
	for i := range n.Tasks {
		if t := &n.Tasks[i]; t.Key.Step == step && t.Reason == reason {
			return true
		}
	}
	return false
}

// Task is a task, and the backend that has it.
type Task struct {
	paddock.Task
	Runner Runner
	// Lost says that the backend has lost it, and only the engine remembers it.
	Lost bool
}

// Active reports whether the task may still be doing something.
func (t *Task) Active() bool {
	return t.State == paddock.TaskRunning || t.State == paddock.TaskStopping
}

// Runner identifies a backend that runs tasks.
type Runner struct {
	Kind RunnerKind
	// Name tells one checker or custom step from another.
	Name string
}

// RunnerKind is the interface that a [Runner] implements.
type RunnerKind string

// The kinds of runner, as an error names them.
const (
	ImageWarmer RunnerKind = "image warmer"
	CacheWarmer RunnerKind = "cache warmer"
	Checker     RunnerKind = "checker"
	CustomStep  RunnerKind = "step"
	Repairer    RunnerKind = "repairer"
)

// String returns a name such as "image warmer" or "step fabric".
func (r Runner) String() string { return strings.TrimSpace(string(r.Kind) + " " + r.Name) }

// boot names the node's boot, for the fields of a record in which nothing means none. Not every node reports a boot ID.
func (n *Node) boot() string { return cmp.Or(n.BootID, "unknown") }

// isMarked reports whether a node that its record offers has marks of a claim, or no Node, so that nobody can have it.
func (n *Node) isMarked() bool { return n.missing() || !n.Record.Standby && n.marked() }

// ToSchedule returns the node as the scheduler sees it.
func (n *Node) ToSchedule() queue.Node {
	pods := n.podsThat(workload)
	node := queue.Node{Node: n.Node, Pods: len(pods), Marked: n.Record.Takeable() && n.isMarked()}
	isAnothers := func(p isolation.Pod) bool { return p.Cluster == "" || p.Namespace != pods[0].Namespace }
	if len(pods) > 0 && !slices.ContainsFunc(pods, isAnothers) {
		node.Tenant = pods[0].Namespace
	}
	return node
}
