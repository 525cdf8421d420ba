package kubecache

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// catchUp lets callers share a list, but only one that began after their call.
type catchUp struct {
	turn  chan struct{}
	begun atomic.Uint64
	done  uint64 // guarded by turn
}

// CatchUp makes the whole view at least as new as the server is now. It lists
// only metadata, and reads in full just the objects for which the watch is behind.
func (v *View[T]) CatchUp(ctx context.Context) error {
	if err := v.wait(ctx); err != nil {
		return err
	}
	before := v.catchUp.begun.Load()
	select {
	case v.catchUp.turn <- struct{}{}:
		defer func() { <-v.catchUp.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if v.catchUp.done > before {
		return nil
	}
	round := v.catchUp.begun.Add(1)
	if err := v.fetchChanged(ctx); err != nil {
		return err
	}
	v.catchUp.done = round
	return nil
}

// Reach makes the whole view at least as new as one object's resourceVersion.
func (v *View[T]) Reach(ctx context.Context, resourceVersion string) error {
	version, err := parseVersion(resourceVersion)
	if err != nil || v.position() >= version {
		return err
	}
	return v.CatchUp(ctx)
}

func (v *View[T]) position() uint64 {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.reached
}

func (v *View[T]) fetchChanged(ctx context.Context) error {
	versions, at, err := v.versions(ctx)
	if err != nil {
		return fmt.Errorf("list %s: %w", v.resource, err)
	}
	for _, key := range v.missing(at, func(key Key, _ T) bool { return versions[key] == 0 }) {
		v.replied(key, entry[T]{version: at})
	}
	reached := v.position()
	maps.DeleteFunc(versions, func(key Key, version uint64) bool { return version <= reached || version <= v.peek(key).version })
	if len(versions) > pageSize {
		return v.Refresh(ctx, Scope{}, nil)
	}
	return v.fetchEach(ctx, slices.Collect(maps.Keys(versions)))
}

// versions returns the resourceVersion of each object, and that of the list.
func (v *View[T]) versions(ctx context.Context) (map[Key]uint64, uint64, error) {
	objects := v.cache.metadata.Resource(v.rest.APIVersion().WithResource(v.resource)).Namespace(v.scope.Namespace)
	opts := metav1.ListOptions{LabelSelector: v.scope.Labels, FieldSelector: v.scope.Fields, Limit: 4 * pageSize}
	versions := map[Key]uint64{}
	for {
		page, err := objects.List(ctx, opts)
		if err != nil {
			return nil, 0, err
		}
		for i := range page.Items {
			item := &page.Items[i]
			if versions[Key{Namespace: item.Namespace, Name: item.Name}], err = parseVersion(item.ResourceVersion); err != nil {
				return nil, 0, err
			}
		}
		if opts.Continue = page.Continue; opts.Continue == "" {
			at, err := parseVersion(page.ResourceVersion)
			return versions, at, err
		}
	}
}
