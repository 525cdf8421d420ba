package kubecache

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// Scope selects objects. The zero Scope selects all.
type Scope struct {
	Namespace string
	// Labels and Fields are selectors in their text form.
	Labels, Fields string
}

// View holds a T, usually a pointer, for each object of one kind in a [Scope].
// The zero T stands for no object.
type View[T comparable] struct {
	store[T]
	cache    *Cache
	rest     rest.Interface
	resource string
	scope    Scope
	selector labels.Selector
	empty    client.Object
	list     runtime.Object
	trim     func(client.Object) T

	// life is the cache's, unless the view is temporary and so may end sooner.
	life      context.Context
	temporary bool

	// deletions is guarded by the store's lock.
	deletions []func(last T)

	// failed ends with the first list or watch that fails.
	failed  context.Context
	fail    context.CancelFunc
	link    link
	catchUp catchUp
}

// Whole is the trim function that keeps an object as it is, but for its managed fields.
func Whole[O client.Object](obj O) O {
	obj.SetManagedFields(nil)
	return obj
}

// Watch adds a view of the objects of empty's kind. trim owns its argument,
// returns what to keep of it, never the zero T, and may be called concurrently.
func Watch[O client.Object, T comparable](c *Cache, empty O, scope Scope, trim func(O) T) (*View[T], error) {
	v, err := newView(c, empty, scope, trim)
	if err != nil {
		return nil, err
	}
	c.add(v)
	return v, nil
}

// WatchUntilStopped is [Watch] for a view that is needed only for a while. It starts at once, so the
// cache must be running. It has no part in the cache's health, and no error of its own stops the cache.
func WatchUntilStopped[O client.Object, T comparable](c *Cache, empty O, scope Scope, trim func(O) T) (_ *View[T], stop func(), _ error) {
	v, err := newView(c, empty, scope, trim)
	if err != nil {
		return nil, nil, err
	}
	life, cancel := context.WithCancelCause(c.life)
	v.life, v.temporary = life, true
	go func() { _ = v.run(life) }() // Only a lasting view gives up with an error.
	return v, func() { cancel(fmt.Errorf("the watch of %s was stopped", v.resource)) }, nil
}

func newView[O client.Object, T comparable](c *Cache, empty O, scope Scope, trim func(O) T) (*View[T], error) {
	scheme := c.client.Scheme()
	kind, err := apiutil.GVKForObject(empty, scheme)
	if err != nil {
		return nil, err
	}
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	v := &View[T]{
		store: newStore[T](), link: newLink(), life: c.life,
		cache: c, resource: resource.Resource, scope: scope, empty: empty,
		catchUp: catchUp{turn: make(chan struct{}, 1)},
		trim:    func(obj client.Object) T { return trim(obj.(O)) },
	}
	v.failed, v.fail = context.WithCancel(context.Background())
	if v.selector, err = labels.Parse(scope.Labels); err != nil {
		return nil, fmt.Errorf("watch %s: %w", v.resource, err)
	}
	_, untyped := client.Object(empty).(runtime.Unstructured)
	if untyped {
		v.list = &unstructured.UnstructuredList{}
	} else if v.list, err = scheme.New(kind.GroupVersion().WithKind(kind.Kind + "List")); err != nil {
		return nil, err
	}
	// With no content type set, built-in kinds travel as protobuf.
	config := rest.CopyConfig(c.config)
	config.ContentType, config.AcceptContentTypes = "", ""
	if v.rest, err = apiutil.RESTClientForGVK(kind, untyped, untyped, config, serializer.NewCodecFactory(scheme), c.http); err != nil {
		return nil, err
	}
	return v, nil
}

// OnChange adds a function to call after reads show a change, the view's own
// writes included. before is zero for a new object and after for a deleted one.
// Calls may be concurrent and out of order. They may read but must not block.
func (v *View[T]) OnChange(fn func(before, after T)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.handlers = append(v.handlers, fn)
}

// Track adds a function that sees each change before any read does, and in order.
// It runs under the view's lock, so it must not read the view.
func (v *View[T]) Track(fn func(before, after T)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.trackers = append(v.trackers, fn)
}

// OnDeletion adds a function that gets an object's last state when the watch
// reports its deletion. Reads may never have shown that state, if a fresh one
// found the object gone first. A deletion during a gap in the watch is not reported.
func (v *View[T]) OnDeletion(fn func(last T)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.deletions = append(v.deletions, fn)
}

// Get returns the object, or the zero T if there is none.
func (v *View[T]) Get(ctx context.Context, key Key) (T, error) {
	if err := v.wait(ctx); err != nil {
		var none T
		return none, err
	}
	return v.Peek(key), nil
}

// GetOrFail is Get for a temporary view, which may never be filled. It does not wait for a second attempt at that.
func (v *View[T]) GetOrFail(ctx context.Context, key Key) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(v.failed, cancel)()
	return v.Get(ctx, key)
}

// Peek is Get for a change handler: before the first list it finds nothing.
func (v *View[T]) Peek(key Key) T { return v.peek(key).value }

// List returns all objects, in any order.
func (v *View[T]) List(ctx context.Context) ([]T, error) {
	if err := v.wait(ctx); err != nil {
		return nil, err
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	return appendValues([]T{}, v.objects.List()), nil
}

func (v *View[T]) wait(ctx context.Context) error {
	if v.life.Err() != nil {
		return context.Cause(v.life)
	}
	if v.link.isSynced() {
		return nil
	}
	select {
	case <-v.link.synced:
		return nil
	case <-v.life.Done():
		return context.Cause(v.life)
	case <-ctx.Done():
		if _, last := v.link.state(); last != nil && !errors.Is(last, errNotListed) {
			return fmt.Errorf("%w while waiting for the list of %s: %w", ctx.Err(), v.resource, last)
		}
		return fmt.Errorf("%w while waiting for the list of %s; was Start called?", ctx.Err(), v.resource)
	}
}

// entryOf trims obj. If the view already has just that, it returns the view's entry.
func (v *View[T]) entryOf(obj client.Object) (entry[T], error) {
	key := client.ObjectKeyFromObject(obj)
	version, err := parseVersion(obj.GetResourceVersion())
	if err != nil {
		return entry[T]{}, err
	}
	// Only some replies carry the kind, and it must not make them differ.
	obj.GetObjectKind().SetGroupVersionKind(v.empty.GetObjectKind().GroupVersionKind())
	e := entry[T]{key: key, uid: obj.GetUID(), version: version}
	e.value = v.trim(obj)
	// After a restore of etcd the same version can stand for other contents.
	if have := v.peek(key); have.version == e.version && have.uid == e.uid && reflect.DeepEqual(have.value, e.value) {
		return have, nil
	}
	return e, nil
}

// parseVersion relies on the order of resourceVersions within a resource,
// which Kubernetes has always kept and guarantees from 1.35.
func parseVersion(s string) (uint64, error) {
	version, err := strconv.ParseUint(s, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the API server sent the resourceVersion %q, which is not a number", s)
	}
	return version, nil
}
