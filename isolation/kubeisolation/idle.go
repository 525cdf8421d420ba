package kubeisolation

// This file guards the nodes of an exclusive pool that are in no cluster's list.

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/isolation"
)

const (
	idlePolicyName = "paddock-guard-idle-v1"
	// idleLabel marks a manager's list of such nodes. Its value is the manager's name.
	idleLabel = "paddock.dev/guard-idle"
)

// A cluster's first helper pod may come before the API server has seen its node leave the list. So
// helper pods pass, if their author could as well take the node's fence off.
const (
	admittedOnIdle = `variables.node == '' || !has(params.data) || !(variables.node in params.data) ||
  request.namespace == params.metadata.namespace || request.namespace.startsWith('` + systemPrefix + `') ||
  ('` + exemptKey + `' in params.data && request.namespace.matches(params.data['` + exemptKey + `'])) ||
  (has(object.metadata.labels) && '` + kubecache.TaskLabel + `' in object.metadata.labels &&
   authorizer.group('').resource('nodes').check('patch').allowed())`
	denialOnIdle = `'node "' + variables.node + '" is in a pool that is only for clusters; ask for a cluster, ' +
  'or have an administrator label namespace "' + request.namespace + '" with ` + paddock.ExemptLabel + `=true'`
)

func idlePolicy() *admissionv1.ValidatingAdmissionPolicy {
	p := guardPolicy()
	p.Name, p.Spec.Validations[0].Expression, p.Spec.Validations[0].MessageExpression = idlePolicyName, admittedOnIdle, denialOnIdle
	return p
}

func idleBinding(namespace string) *binding {
	b := policyBinding(idlePolicyName, namespace)
	b.Spec.ParamRef.Selector.MatchExpressions[0].Key = idleLabel
	return b
}

// idleLists moves nodes between the pool's list and the clusters'. A node joins
// the one before it leaves the other, so that it is never in neither.
type idleLists struct {
	*keeper[*corev1.ConfigMap]
	// pool is what [Guard.ClosePool] was last given, or nil.
	pool atomic.Pointer[closedPool]
	// moving is held from the first write of a move to its last, while there is a pool.
	moving sync.Mutex
}

type closedPool struct {
	list  kubecache.Key
	nodes sets.Set[string]
}

func watchIdleLists(cache *kubecache.Cache, events *listeners) (*idleLists, error) {
	scope := kubecache.Scope{Namespace: cache.Namespace(), Labels: idleLabel}
	lists, err := keep(cache, nodeLists, scope, func(*corev1.ConfigMap) { events.send(paddock.Event{Pool: true}) })
	if err != nil {
		return nil, err
	}
	// A node that a cluster holds may have come into the list by a race, and that cluster takes it out.
	lists.view.OnChange(func(before, after *corev1.ConfigMap) {
		for _, node := range namesIn(after) {
			if !hasKey(before, node) {
				events.send(paddock.Event{Node: node})
			}
		}
	})
	return &idleLists{keeper: lists}, nil
}

// ClosePool guards those of the nodes that no cluster's guard covers, against all but the exempt
// namespaces. It replaces the manager's last call, and with no nodes undoes it. It returns the pods
// of DaemonSets that are refused there.
func (g *Guard) ClosePool(ctx context.Context, manager string, nodes []string) ([]isolation.Pod, error) {
	g.idle.moving.Lock()
	defer g.idle.moving.Unlock()
	key := kubecache.Key{Namespace: g.namespace, Name: "paddock-idle-" + digest.Of(manager)}
	if len(nodes) == 0 {
		g.idle.pool.Store(nil)
		list, err := g.idle.view.Get(ctx, key)
		if list == nil {
			return nil, err
		}
		return nil, g.idle.remove(ctx, list)
	}
	g.idle.pool.Store(&closedPool{key, sets.New(nodes...)})

	agents, err := g.agents.settle(ctx, manager)
	if err != nil {
		return nil, err
	}
	guards, err := g.params.view.List(ctx)
	if err != nil {
		return nil, err
	}
	unguarded := sets.New(nodes...)
	for _, m := range guards {
		unguarded.Delete(guardedNodes(m)...)
	}
	idle := sets.List(unguarded)
	list := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Labels: map[string]string{idleLabel: manager}},
		Data:       keysOf(idle),
	}
	if pattern := g.exemptions(agents).pattern(); pattern != "" {
		list.Data[exemptKey] = pattern
	}
	if err := g.idle.ensure(ctx, list); err != nil {
		return nil, err
	}
	if err := g.enforce(ctx, []boundPolicy{g.anchor, g.onIdle}); err != nil {
		return nil, err
	}
	if err := g.awaitLoad(ctx); err != nil {
		return nil, err
	}
	return g.refusals.on(ctx, idle)
}

// takeBack adds the nodes that are about to leave a cluster's list, if this program has closed the pool.
func (l *idleLists) takeBack(ctx context.Context, guards []*corev1.ConfigMap, staying []string) error {
	pool := l.pool.Load()
	if pool == nil {
		return nil
	}
	list, err := l.view.Get(ctx, pool.list)
	if list == nil {
		return err
	}
	leaving := sets.New[string]()
	for _, m := range guards {
		leaving.Insert(guardedNodes(m)...)
	}
	data := keysOf(leaving.Delete(staying...).Intersection(pool.nodes).UnsortedList())
	maps.Copy(data, list.Data)
	return rewrite(ctx, l.view, list, data)
}
