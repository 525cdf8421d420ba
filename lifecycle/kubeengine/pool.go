package kubeengine

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/internal/pace"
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

// signal wakes one goroutine. Those that come while it is busy count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// tendPool runs pool passes until ctx ends.
func (s *session) tendPool(ctx context.Context) {
	var retry time.Duration
	for ctx.Err() == nil {
		select {
		case <-s.poolWoken: // this pass sees the change
		default:
		}
		began := time.Now()
		refused, guardErr := s.tendGuard(ctx)
		result, err := s.poolPass(ctx, refused)
		rest := min(max(restFactor*time.Since(began), minRest), maxRest)
		if err == nil && s.opts.OnPool != nil {
			err = s.health.onPool.run(ctx, thePool, func(ctx context.Context) error { return s.opts.OnPool(ctx, result) })
		}
		err = errors.Join(err, guardErr)
		retry = s.backOff(ctx, retry, err, "Pool pass failed; trying again")
		pause(ctx, rest, pace.Sooner(result.RequeueAfter, retry), s.poolWoken)
	}
}

// backOff logs an error, and returns the pause that follows the last one. After a success that is zero.
func (s *session) backOff(ctx context.Context, last time.Duration, err error, message string) time.Duration {
	if err == nil {
		return 0
	}
	// A conflict means that a write came from a cache that lags, which is ordinary.
	if ctx.Err() == nil && !apierrors.IsConflict(err) {
		s.opts.Log.Error(err, message)
	}
	return min(max(2*last, minRest), maxRetry)
}

// pause ends when next has passed, unless it is zero, or on a wake-up once rest has.
func pause(ctx context.Context, rest, next time.Duration, woken signal) {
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
func (s *session) poolPass(ctx context.Context, refused []isolation.Pod) (lifecycle.PoolResult, error) {
	began := s.observer.now()
	var result lifecycle.PoolResult
	err := s.health.pool.run(ctx, thePool, func(ctx context.Context) (err error) {
		result, err = s.engine.ReconcilePool(ctx)
		return err
	})
	if err == nil {
		result.Problems = withRefusals(result.Problems, refused)
		s.observer.poolPass(&result, began)
	}
	return result, err
}
