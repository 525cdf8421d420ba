package kubecache

import (
	"context"
	"fmt"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// catchUp lets callers share a list, but only one that began after their call.
type catchUp struct {
	turn  chan struct{}
	begun atomic.Uint64
	done  uint64 // guarded by turn
}

// CatchUp makes the whole view at least as new as the server is now. It lists
// only metadata, and reads in full just the objects for which the watch is behind.
// While the watch is broken it reads them all.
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
	if err := v.readAgain(ctx); err != nil {
		return err
	}
	v.catchUp.done = round
	return nil
}

// Reach makes the whole view at least as new as one object's resourceVersion.
func (v *View[T]) Reach(ctx context.Context, resourceVersion string) error {
	version, err := parseVersion(resourceVersion)
	if err != nil || v.position() >= version && !v.link.broken() {
		return err
	}
	return v.CatchUp(ctx)
}

// stamp identifies one state of an object, as long as etcd is not restored.
type stamp struct {
	uid     types.UID
	version uint64
}

// readAgain trusts stamps only while the link is whole, which comparing them may disprove.
func (v *View[T]) readAgain(ctx context.Context) error {
	if !v.link.broken() {
		changed, err := v.findChanged(ctx)
		if err != nil {
			return fmt.Errorf("list %s: %w", v.resource, err)
		}
		if len(changed) <= pageSize {
			if err := v.fetchEach(ctx, changed); err != nil || !v.link.broken() {
				return err
			}
		}
	}
	return v.Refresh(ctx, Scope{}, nil)
}

// findChanged drops the objects that are gone, and returns those that the view does not have as they are.
func (v *View[T]) findChanged(ctx context.Context) ([]Key, error) {
	r := v.begin()
	defer v.end(r)
	stamps, at, err := v.stamps(ctx)
	if err != nil {
		return nil, err
	}
	if at < r.reached {
		v.link.sever(errRestored)
		return nil, nil
	}
	for _, key := range v.missing(r, at, func(key Key, _ T) bool { return stamps[key] == stamp{} }) {
		v.take(r, entry[T]{key: key, version: at})
	}

	v.mu.RLock()
	defer v.mu.RUnlock()
	var changed []Key
	for key, listed := range stamps {
		have := v.get(key)
		overtaken := listed.version <= max(r.listed, r.learned[key].version)
		if !overtaken && listed != (stamp{have.uid, have.version}) {
			changed = append(changed, key)
		}
	}
	return changed, nil
}

// stamps returns that of each object, and the version of the list.
func (v *View[T]) stamps(ctx context.Context) (map[Key]stamp, uint64, error) {
	objects := v.cache.metadata.Resource(v.rest.APIVersion().WithResource(v.resource)).Namespace(v.scope.Namespace)
	page := func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		opts.LabelSelector, opts.FieldSelector = v.scope.Labels, v.scope.Fields
		return objects.List(ctx, opts)
	}
	stamps := map[Key]stamp{}
	at, err := eachItem(ctx, 4*pageSize, page, func(obj client.Object) error {
		version, err := parseVersion(obj.GetResourceVersion())
		stamps[client.ObjectKeyFromObject(obj)] = stamp{obj.GetUID(), version}
		return err
	})
	return stamps, at, err
}
