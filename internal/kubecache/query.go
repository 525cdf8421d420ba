package kubecache

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
)

// Pool returns selector, or the default pool's if it is nil.
func Pool(selector labels.Selector) labels.Selector {
	if selector != nil {
		return selector
	}
	labelled, err := labels.NewRequirement(paddock.PoolLabel, selection.Exists, nil)
	if err != nil {
		panic(err) // the key is a constant
	}
	return labels.NewSelector().Add(*labelled)
}

// Keys returns the keys of cluster-scoped objects, without empty or repeated names.
func Keys(names []string) []Key {
	keys := make([]Key, 0, len(names))
	for _, name := range sets.List(sets.New(names...).Delete("")) {
		keys = append(keys, Key{Name: name})
	}
	return keys
}

// Union appends to a those of b whose name it lacks.
func Union[T any](a, b []T, name func(T) string) []T {
	if len(b) == 0 {
		return a
	}
	seen := make(sets.Set[string], len(a))
	for _, item := range a {
		seen.Insert(name(item))
	}
	for _, item := range b {
		if !seen.Has(name(item)) {
			seen.Insert(name(item))
			a = append(a, item)
		}
	}
	return a
}
