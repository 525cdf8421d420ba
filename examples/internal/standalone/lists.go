package standalone

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// object is a pointer to an item of a list, such as a *corev1.Pod.
type object[T any] interface {
	*T
	client.Object
}

// find returns the item with the name of want, or nil.
func find[T any, P object[T]](items []T, want P) P {
	for i := range items {
		if p := P(&items[i]); client.ObjectKeyFromObject(p) == client.ObjectKeyFromObject(want) {
			return p
		}
	}
	return nil
}

// first returns nil for no items.
func first[T any](items []T) *T {
	if len(items) == 0 {
		return nil
	}
	return &items[0]
}

// in returns the items of a namespace.
func in[T any, P object[T]](namespace string, items []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return P(&item).GetNamespace() != namespace })
}

func objects[T any, P object[T]](items []T) []client.Object {
	all := make([]client.Object, len(items))
	for i := range items {
		all[i] = P(&items[i])
	}
	return all
}
