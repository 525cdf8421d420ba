package kubecache

import (
	"context"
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

// run lists and watches until ctx ends. client-go's reflector would hold a
// whole untrimmed list in memory, and would retry a missing right for ever.
func (v *View[T]) run(ctx context.Context) error {
	initial := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: 5 * time.Second}
	backoff, relist := initial, true
	for {
		began := time.Now()
		var err error
		if relist {
			err = v.relist(ctx)
			relist = err != nil
		}
		if err == nil {
			err = v.follow(ctx)
		}
		switch {
		case ctx.Err() != nil:
			return nil
		case apierrors.IsResourceExpired(err), apierrors.IsGone(err), apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			relist = true
		case err != nil:
			if fatal := v.explain(err); fatal != nil && !v.isSynced() {
				return fatal
			}
			v.lastErr.Store(&err)
			v.cache.log.Error(err, "Watch failed; trying again", "resource", v.resource)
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

func (v *View[T]) relist(ctx context.Context) error {
	all := map[Key]entry[T]{}
	version, err := v.pages(ctx, v.scope, func(key Key, e entry[T]) { all[key] = e })
	if err == nil {
		v.listed(all, version)
	}
	return err
}

// follow applies one watch's events, until it ends.
func (v *View[T]) follow(ctx context.Context) error {
	from := strconv.FormatUint(v.position(), 10)
	// The deadline ends a watch whose connection died without a word.
	timeout := wait.Jitter(20*time.Minute, 0.5)
	ctx, cancel := context.WithTimeout(ctx, timeout+time.Minute)
	defer cancel()
	events, err := v.collection(v.scope, metav1.ListOptions{
		Watch: true, ResourceVersion: from, AllowWatchBookmarks: true, TimeoutSeconds: ptr.To(int64(timeout.Seconds())),
	}).Watch(ctx)
	if err != nil {
		return err
	}
	defer events.Stop()
	if !v.isSynced() {
		close(v.synced)
	}
	for event := range events.ResultChan() {
		if err := v.apply(event); err != nil {
			return err
		}
	}
	return nil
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
	default:
		key, e, err := v.entryOf(obj)
		if err != nil {
			return err
		}
		v.watched(key, e)
	}
	return nil
}
