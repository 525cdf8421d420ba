package kubeisolation

// This file has the form of the guard's ConfigMaps. Names are keys with no values, and any other key starts with an underscore.

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/isolation"
)

var nodeLists = kind[*corev1.ConfigMap]{
	name: "ConfigMap", empty: &corev1.ConfigMap{},
	same:   func(a, b *corev1.ConfigMap) bool { return maps.Equal(a.Data, b.Data) },
	fill:   func(dst, src *corev1.ConfigMap) { *dst = *withData(dst, src.Data) },
	frozen: func(have, _ *corev1.ConfigMap) bool { return ptr.Deref(have.Immutable, false) },
}

// withData returns a copy of m for an update.
func withData(m *corev1.ConfigMap, data map[string]string) *corev1.ConfigMap {
	next := m.DeepCopy()
	// One empty entry drops the managed fields, which would repeat every name.
	next.Data, next.ManagedFields = data, []metav1.ManagedFieldsEntry{{}}
	return next
}

// rewrite gives a list other data, unless somebody has changed it since it was read.
func rewrite(ctx context.Context, view *kubecache.View[*corev1.ConfigMap], list *corev1.ConfigMap, data map[string]string) error {
	if maps.Equal(list.Data, data) {
		return nil
	}
	_, err := view.Update(ctx, withData(list, data))
	return writeError("update", nodeLists.name, client.ObjectKeyFromObject(list), err)
}

// othersWith returns the lists that have any of a guard's nodes and are not that guard's.
func othersWith(ctx context.Context, view *kubecache.View[*corev1.ConfigMap], guard isolation.Guarded) ([]*corev1.ConfigMap, error) {
	lists, err := view.List(ctx)
	own := objectName(guard.Owner)
	return slices.DeleteFunc(lists, func(list *corev1.ConfigMap) bool {
		hasNode := func(node string) bool { return hasKey(list, node) || hasKey(list, nodePrefix+node) }
		return list.Name == own || !slices.ContainsFunc(guard.Nodes, hasNode)
	}), err
}

// takeFromOthers takes a guard's nodes out of those lists. Any of them would refuse the tenant's pods.
func takeFromOthers(ctx context.Context, view *kubecache.View[*corev1.ConfigMap], guard isolation.Guarded) error {
	lists, err := othersWith(ctx, view, guard)
	if err != nil {
		return err
	}
	for _, list := range lists {
		data := maps.Clone(list.Data)
		for _, node := range guard.Nodes {
			delete(data, node)
			delete(data, nodePrefix+node)
		}
		if err := rewrite(ctx, view, list, data); err != nil {
			return err
		}
	}
	return nil
}

// guardParams returns a cluster's list. The policy finds a name at a fixed
// cost, and 5,000 of the longest stay under the size limit of an object.
func guardParams(guard isolation.Guarded, namespace string) *corev1.ConfigMap {
	data := keysOf(guard.Nodes)
	data[namespaceKey] = guard.Namespace
	return &corev1.ConfigMap{ObjectMeta: ownedMeta(guard.Owner, guardLabel, namespace, objectName(guard.Owner)), Data: data}
}

func guardedNodes(m *corev1.ConfigMap) []string {
	nodes := namesIn(m)
	for i, key := range nodes {
		nodes[i] = strings.TrimPrefix(key, nodePrefix)
	}
	slices.Sort(nodes)
	return nodes
}

func keysOf(names []string) map[string]string {
	data := make(map[string]string, len(names)+1)
	for _, name := range names {
		data[name] = ""
	}
	return data
}

// namesIn returns them sorted, and none for a nil ConfigMap.
func namesIn(m *corev1.ConfigMap) []string {
	if m == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.Data)), func(key string) bool { return !isName(key) })
}

func isName(key string) bool { return !strings.HasPrefix(key, "_") }

func hasKey(m *corev1.ConfigMap, key string) bool {
	if m == nil {
		return false
	}
	_, found := m.Data[key]
	return found
}
