package kubeengine

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

const (
	// Every write to a record wakes the pool pass, which reads all nodes. So it
	// rests restFactor times as long as it ran, within these bounds.
	restFactor = 20
	minRest    = 200 * time.Millisecond
	maxRest    = 5 * time.Second
	// maxRetry is the longest pause after a pass that failed.
	maxRetry = 15 * time.Second
)

// tendPool runs pool passes until ctx ends.
func (e *Engine) tendPool(ctx context.Context) {
	woken := make(chan struct{}, 1)
	e.engine.Notify(nil, func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	})
	var retry time.Duration
	for ctx.Err() == nil {
		select {
		case <-woken: // this pass sees the change
		default:
		}
		began := time.Now()
		refused, guardErr := e.tendGuard(ctx)
		result, err := e.poolPass(ctx, refused)
		rest := min(max(restFactor*time.Since(began), minRest), maxRest)
		if err == nil && e.opts.OnPool != nil {
			err = e.health.onPool.run(ctx, thePool, func(ctx context.Context) error { return e.opts.OnPool(ctx, result) })
		}
		err = errors.Join(err, guardErr)
		next := result.RequeueAfter
		if err == nil {
			retry = 0
		} else if ctx.Err() == nil {
			if !apierrors.IsConflict(err) { // A write came from a cache that lags, which is ordinary.
				e.opts.Log.Error(err, "Pool pass failed; trying again")
			}
			if retry = min(max(2*retry, minRest), maxRetry); next == 0 || retry < next {
				next = retry
			}
		}
		pause(ctx, rest, next, woken)
	}
}

// pause ends when next has passed, unless it is zero, or on a wake-up once rest has.
func pause(ctx context.Context, rest, next time.Duration, woken <-chan struct{}) {
	var due <-chan time.Time
	if next > 0 {
		due = time.After(next)
	}
	select {
	case <-ctx.Done():
	case <-due:
	case <-time.After(rest):
		select {
		case <-ctx.Done():
		case <-due:
		case <-woken:
		}
	}
}

// poolPass reports the refused pods of DaemonSets among its problems.
func (e *Engine) poolPass(ctx context.Context, refused []isolation.Pod) (lifecycle.PoolResult, error) {
	began := e.observer.now()
	var result lifecycle.PoolResult
	err := e.health.pool.run(ctx, thePool, func(ctx context.Context) (err error) {
		result, err = e.engine.ReconcilePool(ctx)
		return err
	})
	if err == nil {
		result.Problems = withRefusals(result.Problems, refused)
		e.observer.poolPass(&result, began)
	}
	return result, err
}
