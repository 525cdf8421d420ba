package kubeengine

import "context"

// AwaitTurn returns nil once this replica is the one that acts for its manager. A controller
// of yours that must not run in two replicas at once calls it at the start of each pass.
func (e *Engine) AwaitTurn(ctx context.Context) error { return e.sessions.use(ctx, awaitTurn) }
