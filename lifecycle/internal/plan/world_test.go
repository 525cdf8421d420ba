package plan_test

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

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan"
)

const (
	manager      = "operator"
	stuckTimeout = 10 * time.Minute
)

var (
	noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	// train is the cluster under test, whose namespace is "team".
	train = owner("train", noon.Add(-time.Hour))
	// other is an older cluster of another tenant.
	other = owner("other", noon.Add(-2*time.Hour))
)

func owner(name string, created time.Time) paddock.Owner {
	return paddock.Owner{Manager: manager, Name: name, UID: types.UID(name + "-uid"), Created: created}
}

func lasting(d time.Duration) *metav1.Duration { return &metav1.Duration{Duration: d} }

// world is a pool with one cluster under test. It starts at noon with no nodes, and the cluster wants one.
type world struct {
	t *testing.T
	plan.Want
	// seen and poolSeen are the observations, but for their nodes and tasks.
	seen     plan.Observation
	poolSeen plan.PoolObservation
	nodes    []*plan.Node
	tasks    []plan.Task

	// showsTicket has each write of the ticket take a pass, as it does in the engine. Otherwise they are made beforehand, and not listed.
	showsTicket  bool
	queues       []queue.Limits
	otherTickets []queue.Ticket
	obtainable   *allocator.Node
	boughtNodes  map[string]bool
	budget       intstr.IntOrString
	provisioning *provision.Options
	// faulty names the nodes on which finishTasks lets every task fail.
	faulty []string

	// These are of the last passes. needs lists what the last one asked for on its way.
	plan     *plan.ClusterPlan
	poolPlan *plan.PoolPlan
	needs    []plan.Need
	// started has every task that any pass has started.
	started []plan.Start
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, budget: intstr.FromString("100%")}
	w.Want = plan.Want{
		Setting:    plan.Setting{Now: noon, Owner: train, StuckTimeout: stuckTimeout},
		Generation: 1, Namespace: "team", ForeignPods: isolation.Wait, ScaleIn: isolation.BlockIfRunning,
		Nodes: plan.Nodes{Count: 1, MinReady: 1, Selector: labels.Everything()},
	}
	w.seen.Workspace.Current = true
	return w
}

func (w *world) after(d time.Duration) { w.Now = w.Now.Add(d) }

func (w *world) wants(count int) { w.Nodes.Count, w.Nodes.MinReady = count, count }

func (w *world) wantsNamed(names ...string) {
	w.wants(len(names))
	w.Nodes.Names = names
}

func (w *world) selects(key, value string) {
	set := labels.Set{key: value}
	w.Nodes.Selector, w.Nodes.SelectorHash = set.AsSelector(), set.String()
	w.Nodes.LabelSelector = &metav1.LabelSelector{MatchLabels: set}
}

func (w *world) releases() { w.Mode, w.Cause = plan.Release, plan.AskedToRelease }

// isRefused leaves nothing of the spec, as the engine does with one that it refuses.
func (w *world) isRefused() {
	w.Mode, w.Cause, w.Nodes, w.Steps, w.Caches = plan.Hold, plan.SpecRefused, plan.Nodes{}, nil, nil
	w.Refusals = []plan.Problem{{Step: "Spec", Reason: "InvalidSpec"}}
}

// idle adds healthy nodes to the pool.
func (w *world) idle(names ...string) {
	for _, name := range names {
		w.nodes = append(w.nodes, &plan.Node{Node: &allocator.Node{
			NodeRef: paddock.NodeRef{ID: name, Name: name, UID: types.UID(name + "-uid")},
			InPool:  true, Ready: true, HoldsFence: true, BootID: "boot-1", Labels: map[string]string{},
		}})
	}
	slices.SortFunc(w.nodes, func(a, b *plan.Node) int { return strings.Compare(a.Name, b.Name) })
}

// holds adds nodes that the cluster has claimed just now.
func (w *world) holds(state allocator.State, names ...string) { w.heldBy(train, state, names...) }

func (w *world) open(names ...string) { w.holds(allocator.Open, names...) }

func (w *world) heldBy(holder paddock.Owner, state allocator.State, names ...string) {
	w.idle(names...)
	for _, name := range names {
		n := w.node(name)
		n.Record = allocator.Record{
			State: state, Since: w.Now, Claimed: w.Now, Owner: holder, Namespace: "team", Claim: "claim-" + name, Generation: 1,
			Selector: w.Nodes.SelectorHash, Taints: []string{}, NodeUID: n.UID, BootID: n.BootID,
		}
		n.Fence.Fence = n.Record.Fence()
	}
	if t := w.seen.Ticket; t != nil && holder == train {
		t.Size += len(names)
	}
}

// quarantined adds a node that this manager has set aside, and that owes nothing.
func (w *world) quarantined(name string) *allocator.Record {
	w.idle(name)
	n := w.node(name)
	n.Record = allocator.Record{
		State: allocator.Quarantined, Since: w.Now, Owner: paddock.Owner{Manager: manager}, Claim: "aside",
		Reason: "WipeFailed", NodeUID: n.UID, BootID: n.BootID,
	}
	n.Fence.Fence = n.Record.Fence()
	return &n.Record
}

func (w *world) node(name string) *plan.Node {
	n := plan.Find(w.nodes, name)
	require.NotNil(w.t, n, "there is no node %s", name)
	return n
}

func (w *world) record(name string) *allocator.Record { return &w.node(name).Record }

// states spells where each node is, as in "a=Open b=Idle".
func (w *world) states() string {
	var states []string
	for _, n := range w.nodes {
		states = append(states, n.Name+"="+n.Record.State.String())
	}
	return strings.Join(states, " ")
}

func (w *world) label(key, value string, names ...string) {
	for _, name := range names {
		w.node(name).Labels[key] = value
	}
}

func (w *world) taint(name, key string) {
	n := w.node(name)
	n.Taints = append(n.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
}

// deleteNode leaves only the store's entry, as an inventory does.
func (w *world) deleteNode(name string) {
	n := w.node(name)
	n.UID, n.Ready, n.Fence = "", false, isolation.FenceState{Gone: true}
}

// runs puts a pod, named as in "team/job", on a node. One of the tenant's has the cluster's placement.
func (w *world) runs(node, name string) *isolation.Pod {
	pod := isolation.Pod{UID: types.UID(name), Node: node}
	pod.Namespace, pod.Name, _ = strings.Cut(name, "/")
	if pod.Namespace == "team" {
		pod.Cluster = train.Label()
	}
	n := w.node(node)
	n.Pods = append(n.Pods, pod)
	return &n.Pods[len(n.Pods)-1]
}

// task returns the latest task of a step that was started on a node.
func (w *world) task(node, step string) *plan.Task {
	for i, t := range slices.Backward(w.tasks) {
		if t.Key.Node == node && t.Key.Step == step {
			return &w.tasks[i]
		}
	}
	require.FailNow(w.t, "no such task", "%s has none of step %s", node, step)
	return nil
}

func (w *world) finish(node, step string) { w.end(w.task(node, step), paddock.TaskDone, "", "") }

func (w *world) fail(node, step string) {
	w.end(w.task(node, step), paddock.TaskFailed, "Error", "exit 1")
}

func (w *world) end(t *plan.Task, state paddock.TaskState, reason, message string) {
	t.State, t.Since, t.Reason, t.Message = state, w.Now, reason, message
}

// finishTasks ends every task that is running, and reports whether there was one.
func (w *world) finishTasks() (some bool) {
	for i := range w.tasks {
		t := &w.tasks[i]
		if t.State != paddock.TaskRunning {
			continue
		}
		some = true
		if slices.ContainsFunc(w.faulty, func(name string) bool { return runsOn(t, name) }) {
			w.end(t, paddock.TaskFailed, "Error", "exit 1")
		} else {
			w.end(t, paddock.TaskDone, "", "")
		}
	}
	return some
}

func runsOn(t *plan.Task, node string) bool {
	return t.Key.Node == node || slices.Contains(t.Peers, node)
}
