package lifecycle

// This file reads nodes and all that is on them, for a pass over a cluster or over the pool.

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
)

func (e *Engine) list(ctx context.Context, q allocator.Query) ([]allocator.Node, error) {
	list, err := e.backends.Store.List(ctx, q)
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	return list, nil
}

// listWith returns the pool, and the nodes of these names even if they are not in it.
func (e *Engine) listWith(ctx context.Context, names []string, fresh bool) ([]allocator.Node, error) {
	list, err := e.list(ctx, allocator.Query{Fresh: fresh})
	if err != nil || len(names) == 0 {
		return list, err
	}
	listed := make(map[string]bool, len(list))
	for i := range list {
		listed[list[i].Name] = true
	}
	outside := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return listed[name] })
	if len(outside) == 0 {
		return list, nil
	}
	more, err := e.list(ctx, allocator.Query{Names: outside, Fresh: fresh})
	return slices.Concat(list, more), err
}

// settleDoubts reads uncached the nodes whose last write failed. After that the store's cache can be trusted.
func (e *Engine) settleDoubts(ctx context.Context) error {
	return e.doubts.settle(func(names []string) error {
		_, err := e.list(ctx, allocator.Query{Names: names, Fresh: true})
		return err
	})
}

// sortedNodes sorts small entries, since the nodes themselves are too large to stay in a processor's cache.
func sortedNodes(list []allocator.Node) []*base.Node {
	type entry struct {
		name string
		node *allocator.Node
	}
	order := make([]entry, len(list))
	for i := range list {
		order[i] = entry{list[i].String(), &list[i]}
	}
	slices.SortFunc(order, func(a, b entry) int {
		if order := strings.Compare(a.name, b.name); order != 0 {
			return order
		}
		return strings.Compare(a.node.ID, b.node.ID)
	})
	all, nodes := make([]base.Node, len(order)), make([]*base.Node, len(order))
	for i, e := range order {
		all[i].Node = e.node
		nodes[i] = &all[i]
	}
	return nodes
}

// indexNodes returns base.Find for the sorted nodes, by way of a map if there are enough lookups to pay for one.
func indexNodes(sorted []*base.Node, lookups int) func(name string) *base.Node {
	if lookups < len(sorted)/4 {
		return func(name string) *base.Node { return base.Find(sorted, name) }
	}
	index := make(map[string]*base.Node, len(sorted))
	for _, n := range slices.Backward(sorted) {
		index[n.String()] = n
	}
	return func(name string) *base.Node { return index[name] }
}

// observeNodes fills in the fence and the pods of each of the sorted nodes.
func (e *Engine) observeNodes(ctx context.Context, nodes []*base.Node) error {
	present := make([]*base.Node, 0, len(nodes))
	refs := make([]paddock.NodeRef, 0, len(nodes))
	names := make([]string, 0, len(nodes))
	for _, n := range nodes {
		if n.UID != "" {
			present = append(present, n)
			refs = append(refs, n.NodeRef)
			names = append(names, n.Name)
		}
	}
	if len(present) == 0 {
		return nil
	}
	fences, err := e.backends.Isolator.Observe(ctx, refs)
	if err != nil {
		return fmt.Errorf("observe fences: %w", err)
	}
	if len(fences) != len(refs) {
		return fmt.Errorf("observe fences: the isolator returned %d for %d nodes", len(fences), len(refs))
	}
	pods, err := e.backends.Drainer.Pods(ctx, isolation.PodQuery{Nodes: names})
	if err != nil {
		return fmt.Errorf("list pods: %w", err)
	}
	byName := indexNodes(present, len(pods))
	for _, pod := range pods {
		if n := byName(pod.Node); n != nil && !pod.Static {
			n.Pods = append(n.Pods, pod)
		}
	}
	e.stopping.complete(present, e.now())
	for i, n := range present {
		n.Fence = fences[i]
		slices.SortFunc(n.Pods, func(a, b isolation.Pod) int {
			return cmp.Or(strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name))
		})
	}
	return e.catchUpWithClaims(ctx, present)
}

// catchUpWithClaims reads again the idle nodes that have a cluster's fence. Most were claimed between the two reads.
func (e *Engine) catchUpWithClaims(ctx context.Context, sorted []*base.Node) error {
	var names []string
	for _, n := range sorted {
		if n.Record.State == allocator.Idle && n.Fence.Fence.Cluster != "" {
			names = append(names, n.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	list, err := e.list(ctx, allocator.Query{Names: names})
	for i := range list {
		if n := base.Find(sorted, list[i].Name); n != nil && n.NodeRef == list[i].NodeRef {
			n.Node = &list[i]
		}
	}
	return err
}

// observeTasks returns an owner's tasks, other than its checks.
func (e *Engine) observeTasks(ctx context.Context, owner paddock.Owner) (tasks []base.Task, _ error) {
	for _, id := range e.backends.stepRunners() {
		found, err := e.backends.runner(id).Observe(ctx, owner)
		if err != nil {
			return nil, fmt.Errorf("observe the %s: %w", id, err)
		}
		tasks = appendTasks(tasks, id, found)
	}
	return tasks, nil
}

// observeChecks returns the owners' runs on the checkers that are wanted. A checker
// that fails holds up nothing else: its error is among those returned.
func (e *Engine) observeChecks(ctx context.Context, wanted func(string) bool, owners ...paddock.Owner) (tasks []base.Task, unobserved map[base.Runner]error) {
	unobserved = map[base.Runner]error{}
	for _, name := range slices.Sorted(maps.Keys(e.backends.Checkers)) {
		if !wanted(name) {
			continue
		}
		id, before := base.Runner{Kind: base.Checker, Name: name}, len(tasks)
		for _, owner := range owners {
			found, err := e.backends.Checkers[name].Observe(ctx, owner)
			if err != nil {
				tasks, unobserved[id] = tasks[:before], err
				break
			}
			tasks = appendTasks(tasks, id, found)
		}
	}
	return tasks, unobserved
}

func appendTasks(tasks []base.Task, runner base.Runner, found []paddock.Task) []base.Task {
	tasks = slices.Grow(tasks, len(found))
	for _, t := range found {
		tasks = append(tasks, base.Task{Task: t, Runner: runner})
	}
	return tasks
}

// assignTasks gives each of the sorted nodes that takes any its tasks, and returns the others.
func assignTasks(tasks []base.Task, nodes []*base.Node, takes func(*base.Node) bool) (strays []base.Task) {
	if len(tasks) == 0 {
		return nil
	}
	byName := indexNodes(nodes, len(tasks))
	for i := range tasks {
		switch n := byName(tasks[i].Key.Node); {
		case n == nil || !takes(n):
			strays = append(strays, tasks[i])
		case n.Tasks == nil:
			n.Tasks = tasks[i : i+1 : i+1] // At rest each node has just its pull, which needs no copy.
		default:
			n.Tasks = append(n.Tasks, tasks[i])
		}
		for _, peer := range tasks[i].Peers {
			if n := byName(peer); n != nil && takes(n) {
				n.Tasks = append(n.Tasks, tasks[i])
			}
		}
	}
	for _, n := range nodes {
		slices.SortFunc(n.Tasks, compareTasks)
	}
	slices.SortFunc(strays, compareTasks)
	return strays
}

func compareTasks(s, t base.Task) int {
	a, b := &s.Key, &t.Key
	return cmp.Or(strings.Compare(a.Node, b.Node), strings.Compare(a.Step, b.Step), cmp.Compare(a.Attempt, b.Attempt),
		strings.Compare(a.Fingerprint, b.Fingerprint), cmp.Compare(a.Owner, b.Owner), strings.Compare(a.Namespace, b.Namespace))
}

// markStarting tells the sorted nodes on which a call to start a task has not returned.
func markStarting(nodes []*base.Node, pending map[callKey]time.Time) {
	for key := range pending {
		if n := base.Find(nodes, key.node); n != nil && (key.verb == VerbStart || key.verb == VerbRepair) {
			n.Starting = true
		}
	}
}
