package kubecache

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var errBrokenOff = errors.New("the watch broke off")

// run lists and watches until ctx ends. client-go's reflector would hold a
// whole untrimmed list in memory, and would retry a missing right for ever.
func (v *View[T]) run(ctx context.Context) error {
	initial := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 5 * time.Second}
	backoff := initial
	for {
		began := time.Now()
		err := v.listAndWatch(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			if fatal := v.explain(err); fatal != nil && !v.isSynced() && !v.temporary {
				return fatal
			}
			v.link.set(err)
			v.fail()
			v.logBreak(err)
		}
		if time.Since(began) > 2*initial.Cap {
			backoff = initial
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(backoff.Step()):
		}
	}
}

func (v *View[T]) logBreak(err error) {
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

func (v *View[T]) isSynced() bool {
	select {
	case <-v.synced:
		return true
	default:
		return false
	}
}

func (v *View[T]) listAndWatch(ctx context.Context) error {
	if v.link.broken() {
		if err := v.relist(ctx); err != nil {
			return err
		}
	}
	return v.follow(ctx)
}

func (v *View[T]) relist(ctx context.Context) error {
	select {
	case <-v.link.contradicted: // this list settles it
	default:
	}
	r := v.begin()
	defer v.end(r)
	all := map[Key]entry[T]{}
	version, err := v.pages(ctx, v.scope, func(key Key, e entry[T]) { all[key] = e })
	if err == nil {
		v.listed(r, all, version)
	}
	return err
}

// follow applies one watch's events. It returns nil only if the watch ran its time.
func (v *View[T]) follow(ctx context.Context) error {
	from := strconv.FormatUint(v.position(), 10)
	timeout := wait.Jitter(20*time.Minute, 0.5).Truncate(time.Second)
	// The deadline ends a watch whose connection died without a word.
	ctx, cancel := context.WithTimeout(ctx, timeout+time.Minute)
	defer cancel()
	// A retry by client-go would hide a gap.
	events, err := v.collection(v.scope, metav1.ListOptions{
		Watch: true, ResourceVersion: from, AllowWatchBookmarks: true, TimeoutSeconds: ptr.To(int64(timeout.Seconds())),
	}).MaxRetries(0).Watch(ctx)
	if err != nil {
		return err
	}
	defer events.Stop()
	began := time.Now()
	v.link.set(nil)
	if !v.isSynced() {
		close(v.synced)
	}
	for {
		select {
		case <-v.link.contradicted:
			return errRestored
		case event, open := <-events.ResultChan():
			if !open && EndedOnTime(time.Since(began), timeout) {
				return nil
			} else if !open {
				return errBrokenOff
			}
			if err := v.apply(event); err != nil {
				return err
			}
		}
	}
}

func (v *View[T]) apply(event watch.Event) error {
	obj, ok := event.Object.(client.Object)
	if !ok || event.Type == watch.Error {
		return apierrors.FromObject(event.Object)
	}
	version, err := parseVersion(obj.GetResourceVersion())
	if err != nil {
		return err
	}
	switch event.Type {
	case watch.Bookmark:
		v.bookmark(version)
	case watch.Deleted:
		v.watched(client.ObjectKeyFromObject(obj), entry[T]{version: version})
		v.tellDeletion(obj)
	default:
		key, e, err := v.entryOf(obj)
		if err != nil {
			return err
		}
		v.watched(key, e)
	}
	return nil
}

func (v *View[T]) tellDeletion(last client.Object) {
	v.mu.RLock()
	listeners := v.deletions
	v.mu.RUnlock()
	if len(listeners) == 0 {
		return
	}
	kept := v.trim(last)
	for _, listener := range listeners {
		listener(kept)
	}
}
