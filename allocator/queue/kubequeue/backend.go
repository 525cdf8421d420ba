// Package kubequeue is the built-in queue on Kubernetes. It decides with [queue.Decide].
//
// [New] keeps each ticket in a Ticket resource, and takes the limits from the Queue resources.
// [NewOnConfigMaps] is for a pool that has neither definition. If that pool gains them, New
// goes on with the tickets that are in ConfigMaps, where they are.
package kubequeue

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/internal/ticketstore"
	"github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/kube"
)

// Rules returns the rights that [New] needs: those on ConfigMaps in Paddock's namespace
// alone, and the others cluster-wide. To read, list and watch are enough.
func Rules() []rbacv1.PolicyRule {
	queues := rbacv1.PolicyRule{APIGroups: []string{v1alpha1.GroupVersion.Group}, Resources: []string{"queues"}, Verbs: []string{"list", "watch"}}
	return append(ticketstore.Rules(), queues)
}

// ConfigMapRules returns the rights that [NewOnConfigMaps] needs in its namespace. To read, list and watch are enough.
func ConfigMapRules() []rbacv1.PolicyRule { return ticketstore.ConfigMapRules() }

// Backend is a [queue.Backend] and a [paddock.Notifier].
type Backend struct {
	tickets *ticketstore.Store
	// queues is nil for a pool that cannot have any.
	queues *kubecache.View[*queue.Limits]
}

// New returns a backend, and adds watches of tickets and Queues to the client.
func New(c *kube.Client) (*Backend, error) {
	cache := kubecache.Of(c)
	tickets, err := ticketstore.New(cache)
	if err != nil {
		return nil, err
	}
	queues, err := kubecache.WatchCustom(cache, v1alpha1.GroupVersion.WithKind("Queue"), kubecache.Scope{}, limitsOf)
	if err != nil {
		return nil, err
	}
	return &Backend{tickets, queues}, nil
}

// NewOnConfigMaps returns a backend that keeps each ticket in a ConfigMap, and has no Queues. It adds a watch of
// those ConfigMaps to the client. Give it Paddock's namespace, since that is where [New] looks for them.
func NewOnConfigMaps(c *kube.Client, namespace string) (*Backend, error) {
	if faults := validation.IsDNS1123Label(namespace); len(faults) > 0 {
		return nil, fmt.Errorf("the namespace for tickets is %q; give Paddock's: %s", namespace, faults[0])
	}
	tickets, err := ticketstore.NewOnConfigMaps(kubecache.Of(c), namespace)
	if err != nil {
		return nil, err
	}
	return &Backend{tickets: tickets}, nil
}

func limitsOf(q *v1alpha1.Queue, faults field.ErrorList) *queue.Limits {
	limits := &queue.Limits{Name: q.Name, Max: q.Spec.Max, Guaranteed: q.Spec.Guaranteed, MaxPriority: q.Spec.MaxPriority, Namespaces: q.Spec.Namespaces}
	if q.Spec.MaxDuration != nil {
		limits.MaxDuration = q.Spec.MaxDuration.Duration
	}
	if q.Spec.Weight != nil {
		limits.Weight = *q.Spec.Weight
	}
	if len(q.Spec.Types) > 0 {
		limits.Types = map[string]queue.TypeLimits{}
	}
	for name, t := range q.Spec.Types {
		limits.Types[name] = queue.TypeLimits{Max: t.Max, Guaranteed: t.Guaranteed}
	}
	if len(faults) > 0 {
		limits.Fault = faults.ToAggregate().Error()
	}
	return limits
}

// Limits returns those of every Queue, by name. Their pointers and slices are shared.
func (b *Backend) Limits(ctx context.Context) ([]queue.Limits, error) {
	if b.queues == nil {
		return nil, nil
	}
	queues, err := b.queues.List(ctx)
	if err != nil {
		return nil, err
	}
	limits := make([]queue.Limits, len(queues))
	for i, q := range queues {
		limits[i] = *q
	}
	slices.SortFunc(limits, func(a, b queue.Limits) int { return strings.Compare(a.Name, b.Name) })
	return limits, nil
}

// Tickets implements [queue.Backend]. A ticket that cannot be read is an error
// for its owner, and is left out for everybody else.
func (b *Backend) Tickets(ctx context.Context, q queue.Query) ([]queue.Ticket, error) {
	if q.Fresh && q.Owner == "" && b.queues != nil {
		if err := b.queues.Refresh(ctx, kubecache.Scope{}, nil); err != nil {
			return nil, err
		}
	}
	return b.tickets.Tickets(ctx, q)
}

// Put implements [queue.Backend].
func (b *Backend) Put(ctx context.Context, t queue.Ticket) error {
	_, err := b.tickets.Put(ctx, &t)
	return err
}

// Remove implements [queue.Backend].
func (b *Backend) Remove(ctx context.Context, t queue.Ticket) error {
	return b.tickets.Remove(ctx, t.Owner)
}

// Decide implements [queue.Backend].
func (b *Backend) Decide(ctx context.Context, pool queue.Pool) (queue.Decision, error) {
	limits, err := b.Limits(ctx)
	if err != nil {
		return queue.Decision{}, err
	}
	return queue.Decide(pool, limits), nil
}

// Notify implements [paddock.Notifier].
func (b *Backend) Notify(fn func(paddock.Event)) {
	b.tickets.Notify(fn)
	if b.queues == nil {
		return
	}
	b.queues.OnChange(func(before, after *queue.Limits) {
		if !reflect.DeepEqual(before, after) {
			fn(paddock.Event{Pool: true, All: true}) // Each waiter's standing may have changed.
		}
	})
}
