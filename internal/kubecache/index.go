package kubecache

import (
	"context"
	"slices"
	"strconv"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	toolscache "k8s.io/client-go/tools/cache"
)

// Index finds a view's objects by values that are computed from them.
type Index[T comparable] struct {
	view *View[T]
	name string
}

// Index adds an index. values runs under the view's lock, so it reads nothing
// but its argument. Empty values find nothing.
func (v *View[T]) Index(values func(T) []string) *Index[T] {
	v.mu.Lock()
	defer v.mu.Unlock()
	name := strconv.Itoa(len(v.objects.GetIndexers()))
	// The indexer's only errors are for a name that is taken, or that it does not know.
	utilruntime.Must(v.objects.AddIndexers(toolscache.Indexers{name: func(stored any) ([]string, error) {
		return slices.DeleteFunc(slices.Clone(values(stored.(entry[T]).value)), func(value string) bool { return value == "" }), nil
	}}))
	return &Index[T]{v, name}
}

// Get returns the objects under each of the values, in any order.
func (i *Index[T]) Get(ctx context.Context, values ...string) ([]T, error) {
	if err := i.view.wait(ctx); err != nil {
		return nil, err
	}
	return i.Peek(values...), nil
}

// Peek is Get for a change handler: before the first list it finds nothing.
func (i *Index[T]) Peek(values ...string) []T {
	i.view.mu.RLock()
	defer i.view.mu.RUnlock()
	found := []T{}
	for _, value := range values {
		entries, err := i.view.objects.ByIndex(i.name, value)
		utilruntime.Must(err)
		found = appendValues(found, entries)
	}
	return found
}
