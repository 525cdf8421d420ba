package kubeengine

import (
	"context"
	"time"

	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/allocator/usage/kubeusage"
	"github.com/paddock/paddock/internal/digest"
)

// Usage is [lifecycle.Engine.Usage].
func (e *Engine) Usage(ctx context.Context, since time.Time) ([]usage.Day, error) {
	return ask(ctx, e, func(ctx context.Context, s *session) ([]usage.Day, error) { return s.engine.Usage(ctx, since) })
}

// StoreUsage is [lifecycle.Engine.StoreUsage]. An engine that is read-only, or follows a publisher, leaves that to others.
func (e *Engine) StoreUsage(ctx context.Context) error {
	return e.sessions.use(ctx, func(ctx context.Context, s *session) error {
		if s.opts.ReadOnly || s.found.followed != nil {
			return nil
		}
		return s.engine.StoreUsage(ctx)
	})
}

// newUsage names a published pool's ledger for its publisher, so that it outlasts a change of the selector or the queue.
func (s *session) newUsage() (usage.Store, error) {
	pool := s.pool
	if p := s.found.followed; p != nil {
		pool = digest.Of(p.Manager)
	} else if s.opts.Publish {
		pool = digest.Of(s.opts.Lifecycle.Manager)
	}
	return kubeusage.New(s.client, kubeusage.Options{Pool: pool, Namespace: s.found.ticketNamespace(s.opts)})
}
