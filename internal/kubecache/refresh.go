package kubecache

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// pageSize bounds how many untrimmed objects are in memory at a time.
	pageSize = 250
	// fetchers is how many requests one fresh read has in flight.
	fetchers = 16
)

// Fetch reads one object from the server into the view and returns it, or the
// zero T if there is none in the view's scope.
func (v *View[T]) Fetch(ctx context.Context, key Key) (T, error) {
	var none T
	if err := v.wait(ctx); err != nil {
		return none, err
	}
	// Unlike a get, a list of one says at which version the object was absent.
	found := false
	r := v.begin()
	defer v.end(r)
	scope := v.narrow(Scope{Namespace: key.Namespace, Fields: fields.OneTermEqualSelector("metadata.name", key.Name).String()})
	version, err := v.read(ctx, scope, func(e entry[T]) {
		found = true
		v.take(r, e)
	})
	if err != nil {
		return none, fmt.Errorf("read %s %q: %w", v.resource, key.Name, err)
	}
	if !found {
		v.take(r, entry[T]{key: key, version: version})
	}
	return v.Peek(key), nil
}

// FetchAll is [View.Fetch] for several objects.
func (v *View[T]) FetchAll(ctx context.Context, keys []Key) error {
	if len(keys) > pageSize {
		return v.CatchUp(ctx)
	}
	return v.fetchEach(ctx, keys)
}

func (v *View[T]) fetchEach(ctx context.Context, keys []Key) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(fetchers)
	for _, key := range keys {
		group.Go(func() error {
			_, err := v.Fetch(ctx, key)
			return err
		})
	}
	return group.Wait()
}

// Refresh reads the part of the view that is in scope from the server. covers
// says whether a cached object is in that part, so that those which have left
// it are brought up to date too. It reads nothing but its argument, and may be
// nil if scope has no selector.
func (v *View[T]) Refresh(ctx context.Context, scope Scope, covers func(T) bool) error {
	if err := v.wait(ctx); err != nil {
		return err
	}
	seen := sets.New[Key]()
	r := v.begin()
	defer v.end(r)
	version, err := v.read(ctx, v.narrow(scope), func(e entry[T]) {
		seen.Insert(e.key)
		v.take(r, e)
	})
	if err != nil {
		return fmt.Errorf("list %s: %w", v.resource, err)
	}

	missing := v.missing(r, version, func(key Key, value T) bool {
		return (covers == nil || covers(value)) && (scope.Namespace == "" || scope.Namespace == key.Namespace) && !seen.Has(key)
	})
	if scope.Labels != "" || scope.Fields != "" {
		// They may still exist, outside the selection.
		return v.FetchAll(ctx, missing)
	}
	for _, key := range missing {
		v.take(r, entry[T]{key: key, version: version})
	}
	return nil
}

// missing returns the objects that the list of a request left out, but for those that are newer than it.
func (v *View[T]) missing(r *request[T], version uint64, leftOut func(Key, T) bool) []Key {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var keys []Key
	for _, stored := range v.objects.List() {
		if e := stored.(entry[T]); leftOut(e.key, e.value) && !r.overtaken(entry[T]{key: e.key, version: version}) {
			keys = append(keys, e.key)
		}
	}
	return keys
}

func (v *View[T]) narrow(scope Scope) Scope {
	and := func(a, b string) string {
		if a == "" || b == "" {
			return a + b
		}
		return a + "," + b
	}
	return Scope{
		Namespace: cmp.Or(v.scope.Namespace, scope.Namespace),
		Labels:    and(v.scope.Labels, scope.Labels),
		Fields:    and(v.scope.Fields, scope.Fields),
	}
}

// read makes a consistent list, and returns its version.
func (v *View[T]) read(ctx context.Context, scope Scope, each func(entry[T])) (uint64, error) {
	page := func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		list := v.list.DeepCopyObject()
		return list, v.collection(scope, opts).Do(ctx).Into(list)
	}
	return eachItem(ctx, pageSize, page, func(obj client.Object) error {
		e, err := v.entryOf(obj)
		if err == nil {
			each(e)
		}
		return err
	})
}

// eachItem goes through a list in pages of a size, and returns the list's version.
func eachItem(ctx context.Context, size int64, page pager.ListPageFunc, each func(client.Object) error) (uint64, error) {
	var version string
	pages := pager.ListPager{PageSize: size, PageFn: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		list, err := page(ctx, opts)
		if err == nil {
			version, err = meta.NewAccessor().ResourceVersion(list)
		}
		return list, err
	}}
	// Without the copy, one item that is kept would hold on to its whole page.
	err := pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(item runtime.Object) error { return each(item.(client.Object)) })
	if err != nil {
		return 0, err
	}
	return parseVersion(version)
}

func (v *View[T]) collection(scope Scope, opts metav1.ListOptions) *rest.Request {
	opts.LabelSelector, opts.FieldSelector = scope.Labels, scope.Fields
	return v.at(v.rest.Get(), scope.Namespace).SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

func (v *View[T]) at(req *rest.Request, namespace string) *rest.Request {
	return req.NamespaceIfScoped(namespace, namespace != "").Resource(v.resource)
}
