package base

import (
	"cmp"
	"slices"
	"strings"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/warmup"
)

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

// Fenced reports whether the node has the fence of its stored record.
func (n *Node) Fenced() bool {
	sameEpoch := n.HoldsFence || n.Fence.Epoch == n.Record.Epoch
	return n.Fence.Fence == n.Record.Fence() && !n.Fence.Damaged && sameEpoch
}

// Marked reports whether the node has any part of a fence, other than one that an idle node may have.
func (n *Node) Marked() bool {
	switch n.Fence.Fence {
	case paddock.Fence{}, paddock.Fence{Closed: paddock.ClosedIdle}:
		return n.Fence.Damaged
	}
	return true
}

// Spoilt reports whether a node that its record offers has marks of a claim, or no Node, so that nobody can have it.
func (n *Node) Spoilt() bool { return n.Missing() || !n.Record.Standby && n.Marked() }

// Missing reports whether no Kubernetes Node stands behind the store's entry.
func (n *Node) Missing() bool { return n.UID == "" || n.Fence.Gone }

// Up reports whether the node can run a task. A cordon does not keep Paddock's own off it.
func (n *Node) Up() bool { return n.Ready && !n.Terminating }

// Restarted reports whether the node was rebooted or re-created since its record was written.
func (n *Node) Restarted() bool { return n.Record.NodeUID != n.UID || n.Record.BootID != n.BootID }

// Boot names the node's boot, for the fields of a record in which nothing means none. Not every node reports a boot ID.
func (n *Node) Boot() string { return cmp.Or(n.BootID, "unknown") }

// Staying reports whether a claim has yet to begin leaving.
func Staying(r *allocator.Record) bool {
	return r.State == allocator.Preparing || r.State == allocator.Open
}

// ToSchedule returns the node as the scheduler sees it.
func (n *Node) ToSchedule() queue.Node {
	pods := n.PodsThat(IsWorkload)
	node := queue.Node{Node: n.Node, Pods: len(pods), Marked: n.Record.Takeable() && n.Spoilt()}
	isAnothers := func(p isolation.Pod) bool { return p.Cluster == "" || p.Namespace != pods[0].Namespace }
	if len(pods) > 0 && !slices.ContainsFunc(pods, isAnothers) {
		node.Tenant = pods[0].Namespace
	}
	return node
}

// Task returns the node's task with that key, or nil.
func (n *Node) Task(key paddock.TaskKey) *Task {
	return n.FirstTask(func(t *Task) bool { return t.Key == key })
}

// FirstTask returns the first of the node's tasks that matches, or nil.
func (n *Node) FirstTask(matches func(*Task) bool) *Task {
	for i := range n.Tasks {
		if matches(&n.Tasks[i]) {
			return &n.Tasks[i]
		}
	}
	return nil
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

// Serves reports whether the task offers a version of a cache to other nodes.
func (t *Task) Serves() bool {
	return t.Runner.Kind == Relay && strings.HasPrefix(t.Key.Step, warmup.ServePrefix)
}

// Removable reports whether a backend has the task, and has not been told to stop it.
func (t *Task) Removable() bool { return t.State != paddock.TaskStopping && !t.Lost }

// Removal removes the task. One that is done is in nobody's way, unless there is a hurry or it holds a group.
func (t *Task) Removal(hurry bool) Write {
	return Write{
		Verb: VerbRemove, Node: t.Key.Node, Step: t.Key.Step,
		Call:   Remove{Runner: t.Runner, Key: t.Key},
		Tidies: t.State == paddock.TaskDone && !hurry && len(t.Peers) == 0,
	}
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
	Relay       RunnerKind = "relay"
	Checker     RunnerKind = "checker"
	CustomStep  RunnerKind = "step"
	Repairer    RunnerKind = "repairer"
)

// String returns a name such as "image warmer" or "step fabric".
func (r Runner) String() string { return strings.TrimSpace(string(r.Kind) + " " + r.Name) }
