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
func (s *session) takeOver(ctx context.Context) {
	for retry := time.Duration(0); ctx.Err() == nil; pause(ctx, 0, retry, nil) {
		err := errors.Join(s.secureNamespaces(ctx), s.liftGuard(ctx))
		if err == nil {
			return
		}
		retry = s.backOff(ctx, retry, err, "Could not take over from an earlier run; trying again")
	}
}

func (s *session) secureNamespaces(ctx context.Context) error {
	if s.fences.workspace == nil {
		return nil
	}
	return s.fences.workspace.SecureNamespaces(ctx)
}

func (s *session) liftGuard(ctx context.Context) error {
	if !s.opts.NoGuard || s.fences.guard != nil {
		return nil
	}
	err := kubeisolation.LiftGuard(ctx, s.client, s.opts.Lifecycle.Manager)
	if apierrors.IsForbidden(err) {
		// An earlier version needed no such right with the guard off, and has then made no list.
		s.opts.Log.Info("Not looking for lists that the guard has left", "why", err.Error())
		return nil
	}
	return err
}

// tendGuard goes before each pool pass of [Engine.Start]. It returns what closePool does.
func (s *session) tendGuard(ctx context.Context) (refused []isolation.Pod, err error) {
	if s.fences.guard == nil {
		return nil, nil
	}
	err = s.health.guard.run(ctx, thePool, func(ctx context.Context) (err error) {
		tendErr := s.fences.guard.Tend(ctx, s.opts.Lifecycle.Manager)
		refused, err = s.closePool(ctx)
		return errors.Join(tendErr, err)
	})
	return refused, err
}

// closePool has the guard cover all of an exclusive pool, and returns the pods of DaemonSets that are refused outside clusters.
func (s *session) closePool(ctx context.Context) ([]isolation.Pod, error) {
	if s.fences.guard == nil {
		return nil, nil
	}
	manager := s.opts.Lifecycle.Manager
	if !s.opts.Lifecycle.Exclusive {
		return s.fences.guard.ClosePool(ctx, manager, nil)
	}
	nodes, err := s.engine.Nodes(ctx)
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
	return s.fences.guard.ClosePool(ctx, manager, names)
}

// withRefusals adds the agents that are refused to the pool's problems, as far as there is room.
func withRefusals(problems []lifecycle.Problem, refused []isolation.Pod) []lifecycle.Problem {
	for _, problem := range agents.Problems(refused) {
		if len(problems) < maxPoolProblems {
			problems = append(problems, problem)
		}
	}
	return problems
}
