package kubecache

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
)

var (
	errNotListed = errors.New("the first list is under way")
	errRestored  = errors.New("the server contradicts what it said before, as after a restore of etcd")
)

// link says whether a view has followed the server without a gap since its last list.
//
// After any gap the view lists again. It cannot resume: if etcd was restored
// meanwhile, a watch from the old version reports no error, only the wrong events.
type link struct {
	// synced is closed when the link is first whole.
	synced chan struct{}

	mu sync.Mutex
	// cause is nil while the link is whole.
	cause error
	since time.Time
	// distrust ends the context that trust last returned.
	distrust context.CancelFunc
}

func newLink() link {
	return link{synced: make(chan struct{}), cause: errNotListed, distrust: func() {}}
}

// trust is called before each list. The context ends when something contradicts the view after that.
func (l *link) trust() context.Context {
	l.mu.Lock()
	defer l.mu.Unlock()
	var trusted context.Context
	trusted, l.distrust = context.WithCancel(context.Background())
	return trusted
}

func (l *link) mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cause = nil
	if !l.isSynced() {
		close(l.synced)
	}
}

// sever breaks the link, and so has the view listed again.
func (l *link) sever(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause == nil {
		l.since = time.Now()
	}
	l.cause = cause
	l.distrust()
}

func (l *link) state() (brokenSince time.Time, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.since, l.cause
}

func (l *link) broken() bool {
	_, cause := l.state()
	return cause != nil
}

func (l *link) isSynced() bool {
	select {
	case <-l.synced:
		return true
	default:
		return false
	}
}

// run follows the server until ctx ends. Unlike the reflector's own loop, it
// gives up on a lasting view that cannot be filled, and says what would mend that.
func (v *View[T]) run(ctx context.Context) error {
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 5 * time.Second}
	err := backoff.DelayWithReset(clock.RealClock{}, 30*time.Second).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		gap := v.follow(ctx)
		if ctx.Err() != nil {
			return true, nil
		}
		if fatal := v.explain(gap); fatal != nil && !v.link.isSynced() && !v.temporary {
			return false, fatal
		}
		v.link.sever(gap)
		v.fail()
		v.logGap(gap)
		return false, nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (v *View[T]) logGap(err error) {
	if errors.Is(err, errBrokenOff) || apierrors.IsResourceExpired(err) || apierrors.IsGone(err) {
		v.cache.log.V(1).Info("Watch ended; listing again", "resource", v.resource, "why", err.Error())
	} else {
		v.cache.log.Error(err, "Watch failed; trying again", "resource", v.resource)
	}
}

// explain adds the remedy to an error that waiting will not mend, and returns nil for any other.
func (v *View[T]) explain(err error) error {
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("cannot list and watch %s; grant this account both rights: %w", v.resource, err)
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("cannot list %s; check the credentials: %w", v.resource, err)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("the cluster does not serve %s in %s; install its CustomResourceDefinition or upgrade Kubernetes: %w",
			v.resource, v.rest.APIVersion(), err)
	case apierrors.IsBadRequest(err):
		return fmt.Errorf("cannot list %s: %w", v.resource, err)
	}
	return nil
}

// take puts a reply into the view. One that shows a restore has the whole view listed again.
func (v *View[T]) take(r *request[T], e entry[T]) {
	if contradicts := v.replied(r, e); contradicts {
		v.link.sever(errRestored)
	}
}

func (v *View[T]) health(tolerance time.Duration) error {
	switch since, cause := v.link.state(); {
	case cause == nil:
	case !v.link.isSynced():
		return fmt.Errorf("%s are not listed yet: %w", v.resource, cause)
	case time.Since(since) > tolerance:
		return fmt.Errorf("the watch of %s has been broken for %v: %w", v.resource, time.Since(since).Round(time.Second), cause)
	}
	return nil
}

// EndedOnTime reports whether a watch that lasted so long was ended by the
// timeout that it asked for. Any other end may be an API server's restart.
func EndedOnTime(lasted, timeout time.Duration) bool {
	return timeout > 0 && (lasted-timeout).Abs() < 2*time.Second
}
