package kubeengine

// This file does what the guard and the workspace need done apart from any cluster.

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/lifecycle"
)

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
	return kubeisolation.LiftGuard(ctx, e.client, e.opts.Lifecycle.Manager)
}

func (e *Engine) tendGuard(ctx context.Context) error {
	if e.fences.guard == nil {
		return nil
	}
	return e.health.guard.run(ctx, thePool, func(ctx context.Context) error { return e.fences.guard.Tend(ctx, e.opts.Lifecycle.Manager) })
}
