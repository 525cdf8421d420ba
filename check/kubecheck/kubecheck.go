// Package kubecheck runs checks and repairs as pods, and shows failed checks as Node conditions.
//
// A check's pod runs in Paddock's namespace, whose Pod Security level and
// quotas therefore bound what a definition may ask for. Only an exit of the
// command's own gives a verdict. A pod that is rejected, evicted, deleted, out
// of memory or unable to start is inconclusive.
//
// A check on a group is one pod on each node. Rank 0 starts first, and the others
// once it runs. Each gets RANK, WORLD_SIZE, MASTER_ADDR and, unless the check sets
// it, MASTER_PORT, and the same under the names that torchrun reads.
//
// The [Checker] and the [Repairer] need the rights create, delete, get, list and watch on pods.
// For groups the Checker also needs list and watch on nodes.
// The [Reporter] needs get, list and watch on nodes, and patch on nodes/status.
package kubecheck

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/kube"
)

// Options configure a [Checker] or a [Repairer]. The zero value works.
type Options struct {
	// MutatePod adjusts each pod before it is created, and may be called
	// concurrently. It must keep the containers' names.
	MutatePod func(*corev1.Pod)
	// HelperImage checks the node's boot ID before a repair. It needs sh and cat.
	// The default is kubewarm's.
	HelperImage string
}

// Checker is the [check.GroupChecker] for [check.BackendPod], and a [paddock.Notifier].
type Checker struct{ runner *nodetask.GroupRunner }

var (
	_ check.GroupChecker = (*Checker)(nil)
	_ paddock.Notifier   = (*Checker)(nil)
)

// New returns a checker without making a request.
func New(c *kube.Client, opts Options) (*Checker, error) {
	runner, err := nodetask.New(c, nodetask.Kind{Name: "check", Judge: nodetask.ByExit, AbortOnDeletion: true}, opts.MutatePod)
	if err != nil {
		return nil, err
	}
	return &Checker{nodetask.WithGroups(runner)}, nil
}

// Observe implements [check.Checker]. It leaves out pods of other namespaces
// than Paddock's, which anybody could have made.
func (c *Checker) Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error) {
	tasks, err := c.runner.Observe(ctx, owner)
	return onlyTrusted(tasks), err
}

func onlyTrusted(tasks []paddock.Task) []paddock.Task {
	return slices.DeleteFunc(tasks, func(t paddock.Task) bool { return t.Key.Namespace != "" })
}

// Start implements [check.Checker].
func (c *Checker) Start(ctx context.Context, r check.Request) error {
	switch {
	case r.Check.Pod == nil:
		return &paddock.RefusedError{Reason: "WrongBackend", Message: fmt.Sprintf("check %q defines no pod", r.Check.Name)}
	case r.Key.Namespace != "":
		return fmt.Errorf("check %q runs in Paddock's namespace: the key must name none", r.Check.Name)
	case len(r.Peers) > 0:
		return c.startGroup(ctx, r)
	}
	return c.runner.Start(ctx, r.TaskRequest, nodetask.Template{Pod: singlePod(r.Check.Pod, r.Key.Node), Least: nodetask.Least(r.Check.Pod.Resources)})
}

// Remove implements [check.Checker].
func (c *Checker) Remove(ctx context.Context, key paddock.TaskKey) error {
	return c.runner.Remove(ctx, key)
}

// Notify implements [paddock.Notifier].
func (c *Checker) Notify(fn func(paddock.Event)) { c.runner.Notify(fn) }
