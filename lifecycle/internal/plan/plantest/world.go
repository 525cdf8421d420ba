package plantest

// This file builds what a plan is made from.

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/member"
)

// These are of the manager under test.
const (
	Manager      = "operator"
	StuckTimeout = 10 * time.Minute
)

var (
	// Noon is when a world begins.
	Noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	// Train is the cluster under test, whose namespace is "team".
	Train = Owner("train", Noon.Add(-time.Hour))
	// Other is an older cluster of another tenant.
	Other = Owner("other", Noon.Add(-2*time.Hour))
)

// Owner returns a cluster of the manager under test.
func Owner(name string, created time.Time) paddock.Owner {
	return paddock.Owner{Manager: Manager, Name: name, UID: types.UID(name + "-uid"), Created: created}
}

// Lasting returns a duration as a spec has it.
func Lasting(d time.Duration) *metav1.Duration { return &metav1.Duration{Duration: d} }

// World is a pool with one cluster under test. It starts at noon with no nodes, and the cluster wants one.
type World struct {
	T *testing.T
	plan.Want
	// Seen and poolSeen are the observations, but for their nodes and tasks.
	Seen     plan.Observation
	PoolSeen plan.PoolObservation
	All      []*base.Node
	Tasks    []base.Task

	// ShowsTicket has each write of the ticket take a pass, as it does in the engine. Otherwise they are made beforehand, and not listed.
	ShowsTicket  bool
	queues       []queue.Limits
	OtherTickets []queue.Ticket
	Obtainable   *allocator.Node
	BoughtNodes  sets.Set[string]
	Budget       intstr.IntOrString
	provisioning *provision.Options
	// Faulty names the nodes on which finishTasks lets every task fail.
	Faulty []string

	// These are of the last passes. needs lists what the last one asked for on its way.
	Plan     *plan.ClusterPlan
	PoolPlan *plan.PoolPlan
	Needs    []plan.Need
	// Started has every task that any pass has started.
	Started []base.Start
}

// NewWorld returns one at noon, with no nodes.
func NewWorld(t *testing.T) *World {
	w := &World{T: t, Budget: intstr.FromString("100%")}
	w.Want = plan.Want{
		Setting:    plan.Setting{Pass: base.Pass{Now: Noon, Owner: Train, StuckTimeout: StuckTimeout}},
		Generation: 1, Namespace: "team", ForeignPods: isolation.Wait, ScaleIn: isolation.BlockIfRunning,
		Nodes: member.Spec{Count: 1, MinReady: 1, Selector: labels.Everything()},
	}
	w.Seen.Workspace.Current = true
	return w
}

// After lets time pass.
func (w *World) After(d time.Duration) { w.Now = w.Now.Add(d) }

// Wants has the cluster ask for so many nodes.
func (w *World) Wants(count int) { w.Nodes.Count, w.Nodes.MinReady = count, count }

// WantsNamed has it ask for these.
func (w *World) WantsNamed(names ...string) {
	w.Wants(len(names))
	w.Nodes.Names = names
}

// Selects has it ask for nodes with a label.
func (w *World) Selects(key, value string) {
	set := labels.Set{key: value}
	w.Nodes.Selector, w.Nodes.SelectorHash = set.AsSelector(), set.String()
	w.Nodes.LabelSelector = &metav1.LabelSelector{MatchLabels: set}
}

// Releases has it give everything back.
func (w *World) Releases() { w.Mode, w.Cause = plan.Release, plan.AskedToRelease }

// IsRefused leaves nothing of the spec, as the engine does with one that it refuses.
func (w *World) IsRefused() {
	w.Mode, w.Cause, w.Nodes, w.Steps, w.Caches = plan.Hold, plan.SpecRefused, member.Spec{}, nil, nil
	w.Refusals = []base.Problem{{Step: "Spec", Reason: "InvalidSpec"}}
}

// Idle adds healthy nodes to the pool.
func (w *World) Idle(names ...string) {
	for _, name := range names {
		w.All = append(w.All, &base.Node{Node: &allocator.Node{
			NodeRef: paddock.NodeRef{ID: name, Name: name, UID: types.UID(name + "-uid")},
			InPool:  true, Ready: true, HoldsFence: true, BootID: "boot-1", Labels: map[string]string{},
		}})
	}
	slices.SortFunc(w.All, func(a, b *base.Node) int { return strings.Compare(a.Name, b.Name) })
}

// Holds adds nodes that the cluster has claimed just now.
func (w *World) Holds(state allocator.State, names ...string) { w.HeldBy(Train, state, names...) }

// Open adds nodes that are open to the cluster.
func (w *World) Open(names ...string) { w.Holds(allocator.Open, names...) }

// HeldBy is [World.Holds] for any cluster.
func (w *World) HeldBy(holder paddock.Owner, state allocator.State, names ...string) {
	w.Idle(names...)
	for _, name := range names {
		n := w.Node(name)
		n.Record = allocator.Record{
			State: state, Since: w.Now, Claimed: w.Now, Owner: holder, Namespace: "team", Claim: "claim-" + name, Generation: 1,
			Selector: w.Nodes.SelectorHash, Taints: []string{}, NodeUID: n.UID, BootID: n.BootID,
		}
		n.Fence.Fence = n.Record.Fence()
	}
	if t := w.Seen.Ticket; t != nil && holder == Train {
		t.Size += len(names)
	}
}

// Quarantined adds a node that this manager has set aside, and that owes nothing.
func (w *World) Quarantined(name string) *allocator.Record {
	w.Idle(name)
	n := w.Node(name)
	n.Record = allocator.Record{
		State: allocator.Quarantined, Since: w.Now, Owner: paddock.Owner{Manager: Manager}, Claim: "aside",
		Reason: "WipeFailed", NodeUID: n.UID, BootID: n.BootID,
	}
	n.Fence.Fence = n.Record.Fence()
	return &n.Record
}

// Node returns the one of that name, which must exist.
func (w *World) Node(name string) *base.Node {
	n := base.Find(w.All, name)
	require.NotNil(w.T, n, "there is no node %s", name)
	return n
}

// Record returns a node's, for changing.
func (w *World) Record(name string) *allocator.Record { return &w.Node(name).Record }

// States spells where each node is, as in "a=Open b=Idle".
func (w *World) States() string {
	var states []string
	for _, n := range w.All {
		states = append(states, n.Name+"="+n.Record.State.String())
	}
	return strings.Join(states, " ")
}

// Label puts one on some nodes.
func (w *World) Label(key, value string, names ...string) {
	for _, name := range names {
		w.Node(name).Labels[key] = value
	}
}

// Taint puts somebody else's on a node.
func (w *World) Taint(name, key string) {
	n := w.Node(name)
	n.Taints = append(n.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
}

// DeleteNode leaves only the store's entry, as an inventory does.
func (w *World) DeleteNode(name string) {
	n := w.Node(name)
	n.UID, n.Ready, n.Fence = "", false, isolation.FenceState{Gone: true}
}

// Runs puts a pod, named as in "team/job", on a node. One of the tenant's has the cluster's placement.
func (w *World) Runs(node, name string) *isolation.Pod {
	pod := isolation.Pod{UID: types.UID(name), Node: node}
	pod.Namespace, pod.Name, _ = strings.Cut(name, "/")
	if pod.Namespace == "team" {
		pod.Cluster = Train.Label()
	}
	n := w.Node(node)
	n.Pods = append(n.Pods, pod)
	return &n.Pods[len(n.Pods)-1]
}

// Task returns the latest task of a step that was started on a node.
func (w *World) Task(node, step string) *base.Task {
	for i, t := range slices.Backward(w.Tasks) {
		if t.Key.Node == node && t.Key.Step == step {
			return &w.Tasks[i]
		}
	}
	require.FailNow(w.T, "no such task", "%s has none of step %s", node, step)
	return nil
}

// Finish lets the latest task of a step succeed.
func (w *World) Finish(node, step string) { w.End(w.Task(node, step), paddock.TaskDone, "", "") }

// Fail lets it fail.
func (w *World) Fail(node, step string) {
	w.End(w.Task(node, step), paddock.TaskFailed, "Error", "exit 1")
}

// End ends a task now.
func (w *World) End(t *base.Task, state paddock.TaskState, reason, message string) {
	t.State, t.Since, t.Reason, t.Message = state, w.Now, reason, message
}

// FinishTasks ends every task that is running, and reports whether there was one.
func (w *World) FinishTasks() (some bool) {
	for i := range w.Tasks {
		t := &w.Tasks[i]
		if t.State != paddock.TaskRunning {
			continue
		}
		some = true
		if slices.ContainsFunc(w.Faulty, func(name string) bool { return runsOn(t, name) }) {
			w.End(t, paddock.TaskFailed, "Error", "exit 1")
		} else {
			w.End(t, paddock.TaskDone, "", "")
		}
	}
	return some
}

func runsOn(t *base.Task, node string) bool {
	return t.Key.Node == node || slices.Contains(t.Peers, node)
}
