package kubeengine

// This file does what the guard and the workspace need done apart from any cluster.

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/internal/agents"
)

// maxPoolProblems is the bound that [lifecycle.PoolResult] promises.
const maxPoolProblems = 20

// fences has those adapters, each of which is nil if the engine has another or none.
type fences struct {
	guard     *kubeisolation.Guard
	workspace *kubeisolation.Workspace
}

func newFences(b *lifecycle.Backends) (f fences, err error) {
	f.guard, _ = b.Guard.(*kubeisolation.Guard)
	f.workspace, _ = b.Workspace.(*kubeisolation.Workspace)
	if f.guard != nil {
		queues, _ := b.Queue.(kubeisolation.Queues)
		err = f.guard.SpareAgents(queues)
	}
	return f, err
}

// takeOver mends what an earlier run has left: namespaces with no Pod Security
// level, and the lists of a guard that is now off. It tries until it succeeds.
func (e *Engine) takeOver(ctx context.Context) {
	for retry := minRest; ; retry = min(2*retry, maxRetry) {
		err := errors.Join(e.secureNamespaces(ctx), e.liftGuard(ctx))
		if err == nil || ctx.Err() != nil {
			return
		}
		if !apierrors.IsConflict(err) {
			e.opts.Log.Error(err, "Could not take over from an earlier run; trying again")
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retry):
		}
	}
}

func (e *Engine) secureNamespaces(ctx context.Context) error {
	if e.fences.workspace == nil {
		return nil
	}
	return e.fences.workspace.SecureNamespaces(ctx)
}

func (e *Engine) liftGuard(ctx context.Context) error {
	if !e.opts.NoGuard || e.fences.guard != nil {
		return nil
	}
	err := kubeisolation.LiftGuard(ctx, e.client, e.opts.Lifecycle.Manager)
	if apierrors.IsForbidden(err) {
		// An earlier version needed no such right with the guard off, and has then made no list.
		e.opts.Log.Info("Not looking for lists that the guard has left", "why", err.Error())
		return nil
	}
	return err
}

// tendGuard goes before each pool pass of [Engine.Start]. It returns what [Engine.closePool] does.
func (e *Engine) tendGuard(ctx context.Context) (refused []isolation.Pod, err error) {
	if e.fences.guard == nil {
		return nil, nil
	}
	err = e.health.guard.run(ctx, thePool, func(ctx context.Context) (err error) {
		tendErr := e.fences.guard.Tend(ctx, e.opts.Lifecycle.Manager)
		refused, err = e.closePool(ctx)
		return errors.Join(tendErr, err)
	})
	return refused, err
}

// closePool has the guard cover all of an exclusive pool, and returns the pods of DaemonSets that are refused outside clusters.
func (e *Engine) closePool(ctx context.Context) ([]isolation.Pod, error) {
	if e.fences.guard == nil {
		return nil, nil
	}
	manager := e.opts.Lifecycle.Manager
	if !e.opts.Lifecycle.Exclusive {
		return e.fences.guard.ClosePool(ctx, manager, nil)
	}
	nodes, err := e.engine.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for i := range nodes {
		n := &nodes[i]
		// Another manager may have no guard, or keep its lists where this one does not see them.
		openForOthers := n.Record.State == allocator.Open && n.Record.Owner.Manager != manager
		if n.InPool && n.Name != "" && !openForOthers {
			names = append(names, n.Name)
		}
	}
	return e.fences.guard.ClosePool(ctx, manager, names)
}

// withRefusals adds the agents that are refused to the pool's problems, as far as there is room.
func withRefusals(problems []lifecycle.Problem, refused []isolation.Pod) []lifecycle.Problem {
	for _, problem := range agents.Problems(refused) {
		if len(problems) < maxPoolProblems {
			problems = append(problems, lifecycle.Problem(problem))
		}
	}
	return problems
}
