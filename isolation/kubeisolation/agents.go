package kubeisolation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/kubecache"
)

// The record of the agents is a ConfigMap in Paddock's namespace, with a key for each of their namespaces.
const (
	agentsName = "paddock-guard-agents"
	// storedByKey names the manager that turned the guard on.
	storedByKey = "_manager"
	// offKey says that this manager has turned it off again, so that the record is void.
	offKey = "_off"
)

// Queues are those of the built-in queue. Their backend announces their changes itself.
type Queues interface {
	Limits(context.Context) ([]queue.Limits, error)
}

// agents keeps the namespaces that pass the guard because they had a DaemonSet when it came on.
//
// The record is made once and from then on only shrinks, so that nobody gets in by making a DaemonSet.
// A nil *agents has none, and keeps no record.
type agents struct {
	cache      *kubecache.Cache
	key        kubecache.Key
	record     *kubecache.View[*corev1.ConfigMap]
	namespaces *kubecache.View[*corev1.Namespace]
	tenancies  *kubecache.Index[*corev1.ServiceAccount]
	pods       *kubecache.View[*corev1.Pod]
	bindings   *kubecache.View[*binding]
	// queues is nil without the built-in queue.
	queues Queues
	// settling keeps many clusters from writing the record at once.
	settling sync.Mutex
}

func watchAgents(cache *kubecache.Cache, bindings *kubecache.View[*binding], changed func()) (*agents, error) {
	a := &agents{cache: cache, key: kubecache.Key{Namespace: cache.Namespace(), Name: agentsName}, bindings: bindings}
	var err error
	scope := kubecache.Scope{Namespace: a.key.Namespace, Fields: "metadata.name=" + agentsName}
	if a.record, err = kubecache.Watch(cache, &corev1.ConfigMap{}, scope, kubecache.Whole); err != nil {
		return nil, err
	}
	if a.namespaces, err = shareView(cache, &corev1.Namespace{}, kubecache.Scope{}, trimNamespace); err != nil {
		return nil, err
	}
	accounts, err := shareView(cache, &corev1.ServiceAccount{}, kubecache.Scope{Labels: workspaceLabel}, kubecache.Whole)
	if err != nil {
		return nil, err
	}
	if a.pods, err = cache.Pods(); err != nil {
		return nil, err
	}
	a.tenancies = accounts.Index(tenantNamespace)

	tell := func(namespace string) {
		if slices.Contains(recorded(a.record.Peek(a.key)), namespace) {
			changed()
		}
	}
	a.record.OnChange(func(_, _ *corev1.ConfigMap) { changed() })
	a.namespaces.OnChange(func(before, _ *corev1.Namespace) {
		if before != nil {
			tell(before.Name)
		}
	})
	accounts.OnChange(func(_, after *corev1.ServiceAccount) {
		if after != nil {
			tell(after.Namespace)
		}
	})
	return a, nil
}

// shareView returns another adapter's view of the same objects, if there is one.
func shareView[O object](cache *kubecache.Cache, empty O, scope kubecache.Scope, trim func(O) O) (*kubecache.View[O], error) {
	if view := kubecache.Existing[O](cache, scope); view != nil {
		return view, nil
	}
	return kubecache.Watch(cache, empty, scope, trim)
}

func inForce(record *corev1.ConfigMap) bool { return record != nil && record.Data[offKey] == "" }

// recorded returns the namespaces of a record, sorted.
func recorded(record *corev1.ConfigMap) []string {
	if !inForce(record) {
		return nil
	}
	return namesIn(record)
}

// current returns the namespaces that pass now, and whether the record says just that. It makes no request.
func (a *agents) current(ctx context.Context) (names []string, settled bool, err error) {
	if a == nil {
		return nil, true, nil
	}
	record, err := a.record.Get(ctx, a.key)
	if err != nil || !inForce(record) {
		return nil, false, err
	}
	stored := recorded(record)
	names, err = a.withoutTenants(ctx, stored)
	return names, len(names) == len(stored), err
}

// withoutTenants leaves out the namespaces that are a tenant's or gone, and those that an administrator has shut out.
func (a *agents) withoutTenants(ctx context.Context, names []string) ([]string, error) {
	var limits []queue.Limits
	if a.queues != nil && len(names) > 0 {
		var err error
		if limits, err = a.queues.Limits(ctx); err != nil {
			return nil, err
		}
	}
	var kept []string
	for _, name := range names {
		namespace, err := a.namespaces.Get(ctx, kubecache.Key{Name: name})
		if err != nil {
			return nil, err
		}
		workspaces, err := a.tenancies.Get(ctx, name)
		if err != nil {
			return nil, err
		}
		switch {
		case namespace == nil || namespace.Labels[paddock.ExemptLabel] == "false":
		case len(workspaces) > 0 || ownerOf(namespace).UID != "":
		case slices.ContainsFunc(limits, func(q queue.Limits) bool { return slices.Contains(q.Namespaces, name) }):
		default:
			kept = append(kept, name)
		}
	}
	return kept, nil
}

// due returns what the record should say, and the record as it is, or nil.
func (a *agents) due(ctx context.Context) ([]string, *corev1.ConfigMap, error) {
	record, err := a.record.Get(ctx, a.key)
	if err != nil {
		return nil, nil, err
	}
	names := recorded(record)
	if !inForce(record) {
		if names, err = a.survey(ctx, record); err != nil {
			return nil, nil, fmt.Errorf("find the agents that the guard must let pass: %w", err)
		}
	}
	// Leaving is for good, so no namespace may leave because the cache has yet to see it.
	if err := a.namespaces.Refresh(ctx, kubecache.Scope{}, nil); err != nil {
		return nil, nil, err
	}
	names, err = a.withoutTenants(ctx, names)
	return names, record, err
}

// canBeStored reports whether Paddock's namespace takes new objects. Package service creates it only with the first cluster.
func (a *agents) canBeStored(ctx context.Context) (bool, error) {
	if a == nil {
		return false, nil
	}
	own, err := a.namespaces.Get(ctx, kubecache.Key{Name: a.key.Namespace})
	return own != nil && !terminating(own), err
}

// settle makes or shrinks the record, and returns its namespaces.
func (a *agents) settle(ctx context.Context, manager string) ([]string, error) {
	if a == nil {
		return nil, nil
	}
	a.settling.Lock()
	defer a.settling.Unlock()
	if names, settled, err := a.current(ctx); settled || err != nil {
		return names, err
	}
	names, record, err := a.due(ctx)
	if err != nil {
		return nil, err
	}
	if inForce(record) {
		manager = record.Data[storedByKey]
	}
	data := keysOf(names)
	data[storedByKey] = manager

	if record == nil {
		_, err = a.record.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: a.key.Namespace, Name: a.key.Name}, Data: data})
	} else if !maps.Equal(record.Data, data) {
		_, err = a.record.Update(ctx, withData(record, data))
	}
	if err != nil {
		// Another manager may just have written it, and the view has then fetched that.
		if theirs, settled, _ := a.current(ctx); settled {
			return theirs, nil
		}
		return nil, writeError("store", "ConfigMap", a.key, err)
	}
	a.cache.Log().Info("Namespaces that pass the guard for their DaemonSets", "namespaces", names)
	return names, nil
}
