// Package kueue lets Kueue keep the quotas, in place of the Queue resources.
//
// Tickets are kept as package kubequeue keeps them. Each request for nodes is also a
// Workload of that many pods, so a ClusterQueue's quota of "pods" counts nodes. Kueue
// admits and evicts Workloads. This package turns that into a [queue.Admission] for each ticket,
// and gives quota back. [queue.Decide] still picks the nodes and gives notice.
// It speaks kueue.x-k8s.io/v1beta2, and imports none of Kueue. See docs/kueue.md.
//
// A ticket is the truth, and its Workloads follow it. They are written after it, so a
// crash can leave them behind. The next decision then sets [queue.Admission.Rewrite].
package kueue

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/allocator/queue/internal/ticketstore"
	"github.com/paddock/paddock/internal/apierr"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/kube"
)

var groupVersion = schema.GroupVersion{Group: "kueue.x-k8s.io", Version: "v1beta2"}

// Rules returns the rights that a [Backend] needs: those on ConfigMaps in Paddock's
// namespace alone, and the others cluster-wide. To read, list and watch are enough.
func Rules() []rbacv1.PolicyRule {
	group := []string{groupVersion.Group}
	return append(ticketstore.Rules(), []rbacv1.PolicyRule{
		{APIGroups: group, Resources: []string{"workloads"}, Verbs: []string{"list", "watch", "create", "patch", "delete"}},
		{APIGroups: group, Resources: []string{"workloads/status"}, Verbs: []string{"patch"}},
		{APIGroups: group, Resources: []string{"resourceflavors"}, Verbs: []string{"list", "watch"}},
	}...)
}

// Backend is a [queue.Backend] and a [paddock.Notifier].
type Backend struct {
	// namespace is Paddock's own.
	namespace string
	tickets   *ticketstore.Store
	workloads *kubecache.View[*workload]
	byOwner   *kubecache.Index[*workload]
	flavors   *kubecache.View[*flavor]
	// refusals has, by owner UID, why the API server last refused a write to its Workloads. The
	// scheduler repeats that write, and the cluster would otherwise never hear why it fails.
	refusals sync.Map
}

// New returns a backend, and adds watches of tickets, ResourceFlavors and Paddock's Workloads to the client.
func New(c *kube.Client) (*Backend, error) {
	cache := kubecache.Of(c)
	b := &Backend{namespace: cache.Namespace()}
	var err error
	if b.tickets, err = ticketstore.New(cache); err != nil {
		return nil, err
	}
	if b.workloads, err = kubecache.WatchCustom(cache, workloadKind, kubecache.Scope{Labels: ticketstore.Label}, trimWorkload); err != nil {
		return nil, err
	}
	if b.flavors, err = kubecache.WatchCustom(cache, flavorKind, kubecache.Scope{}, trimFlavor); err != nil {
		return nil, err
	}
	b.byOwner = b.workloads.Index(func(w *workload) []string { return []string{indexKey(w.key.Namespace, w.owner)} })
	return b, nil
}

// indexKey has the namespace, so that a Workload elsewhere cannot pass for a cluster's.
func indexKey(namespace string, owner types.UID) string { return namespace + "/" + string(owner) }

// namespaceOf returns where an owner's LocalQueue and Workloads are. It cannot be the
// tenant's namespace, which may not exist until the cluster has been granted nodes.
func (b *Backend) namespaceOf(owner paddock.Owner) string {
	return cmp.Or(owner.Namespace, b.namespace)
}

// Tickets implements [queue.Backend]. A ticket that cannot be read is an error
// for its owner, and is left out for everybody else.
func (b *Backend) Tickets(ctx context.Context, q queue.Query) ([]queue.Ticket, error) {
	tickets, err := b.tickets.Tickets(ctx, q)
	if err != nil {
		return nil, err
	}
	flavors, err := b.flavorsByName(ctx)
	if err != nil {
		return nil, err
	}
	for i := range tickets {
		t := &tickets[i]
		workloads, err := b.workloadsOf(ctx, t.Owner)
		if err != nil {
			return nil, err
		}
		t.Tolerations = flavors.tolerationsFor(t, workloads)
	}
	return tickets, nil
}

// Put implements [queue.Backend]. It stores the ticket, and then brings its Workloads in
// line. If one of those writes is refused, it returns that, and the ticket stays stored.
func (b *Backend) Put(ctx context.Context, t queue.Ticket) error {
	holder, err := b.tickets.Put(ctx, &t)
	if err != nil {
		return err
	}
	flavors, err := b.flavorsByName(ctx)
	if err != nil {
		return err
	}
	a, err := b.accountOf(ctx, &t, flavors)
	if err != nil {
		return err
	}
	for _, c := range a.changes() {
		err := b.apply(ctx, &t, c, holder)
		if overtaken(err) {
			return nil // The cache has caught up, and its event leads to a Rewrite.
		}
		if apierr.Refused(err) {
			b.refusals.Store(t.Owner.UID, err.Error())
		}
		if err != nil {
			return apierr.Classify(fmt.Sprintf("write Workload %q", c.key), err)
		}
	}
	b.refusals.Delete(t.Owner.UID)
	return nil
}

func (b *Backend) apply(ctx context.Context, t *queue.Ticket, c change, holder ticketstore.Holder) error {
	switch {
	case c.create != nil:
		obj, err := newWorkload(c.key, t, c.create, holder)
		if err != nil {
			return err
		}
		_, err = b.workloads.Create(ctx, obj)
		return err
	case c.status != nil:
		patch, err := c.status.encode()
		if err != nil {
			return err
		}
		_, err = b.workloads.Patch(ctx, c.key, types.MergePatchType, patch, "status")
		return err
	case c.promote != "":
		patch, err := promotion(c.promote, t.Terms.Priority)
		if err != nil {
			return err
		}
		_, err = b.workloads.Patch(ctx, c.key, types.MergePatchType, patch)
		return err
	}
	return b.workloads.Delete(ctx, c.key, c.remove)
}

// overtaken reports whether a write failed because its Workload was not as the cache had it.
func overtaken(err error) bool {
	return !apierr.Refused(err) && (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err))
}

// Remove implements [queue.Backend]. The ticket goes first, or a scheduler would make its
// Workloads again. Any that a crash leaves behind belong to it, so Kubernetes deletes them.
func (b *Backend) Remove(ctx context.Context, t queue.Ticket) error {
	if err := b.tickets.Remove(ctx, t.Owner); err != nil {
		return err
	}
	b.refusals.Delete(t.Owner.UID)
	namespace := b.namespaceOf(t.Owner)
	// The cache may lack a Workload whose creation got no reply.
	scope := kubecache.Scope{Namespace: namespace, Labels: ticketstore.Label + "=" + ticketstore.Name(t.Owner.UID)}
	if err := b.workloads.Refresh(ctx, scope, func(w *workload) bool { return w.owner == t.Owner.UID }); err != nil {
		return err
	}
	for _, w := range b.byOwner.Peek(indexKey(namespace, t.Owner.UID)) {
		if err := b.workloads.Delete(ctx, w.key, w.uid); err != nil {
			return apierr.Classify(fmt.Sprintf("delete Workload %q", w.key), err)
		}
	}
	return nil
}

// Decide implements [queue.Backend].
func (b *Backend) Decide(ctx context.Context, pool queue.Pool) (queue.Decision, error) {
	flavors, err := b.flavorsByName(ctx)
	if err != nil {
		return queue.Decision{}, err
	}
	accounts := make([]*account, len(pool.Tickets))
	for i := range pool.Tickets {
		if accounts[i], err = b.accountOf(ctx, &pool.Tickets[i], flavors); err != nil {
			return queue.Decision{}, err
		}
	}
	return decide(pool, accounts), nil
}

func (b *Backend) accountOf(ctx context.Context, t *queue.Ticket, flavors flavorsByName) (*account, error) {
	workloads, err := b.workloadsOf(ctx, t.Owner)
	if err != nil {
		return nil, err
	}
	a := newAccount(t, b.namespaceOf(t.Owner), workloads, flavors)
	if refusal, found := b.refusals.Load(t.Owner.UID); found {
		a.refusal, _ = refusal.(string)
	}
	return a, nil
}

// workloadsOf returns a slice that is the caller's own.
func (b *Backend) workloadsOf(ctx context.Context, owner paddock.Owner) ([]*workload, error) {
	return b.byOwner.Get(ctx, indexKey(b.namespaceOf(owner), owner.UID))
}

func (b *Backend) flavorsByName(ctx context.Context) (flavorsByName, error) {
	flavors, err := b.flavors.List(ctx)
	byName := make(flavorsByName, len(flavors))
	for _, f := range flavors {
		byName[f.name] = *f
	}
	return byName, err
}

// Notify implements [paddock.Notifier]. A change of a Workload wakes its owner, as one of its ticket does.
func (b *Backend) Notify(fn func(paddock.Event)) {
	b.tickets.Notify(fn)
	b.workloads.OnChange(func(before, after *workload) {
		fn(paddock.Event{Owner: cmp.Or(before, after).owner, Pool: true})
	})
	b.flavors.OnChange(func(before, after *flavor) {
		if !reflect.DeepEqual(before, after) {
			fn(paddock.Event{Pool: true, All: true})
		}
	})
}
