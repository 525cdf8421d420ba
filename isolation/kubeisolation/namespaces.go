package kubeisolation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/isolation"
)

// namespaces decides which namespace a cluster may use, and keeps those that clusters own.
type namespaces struct {
	own     string
	level   PodSecurity
	view    *kubecache.View[*corev1.Namespace]
	byOwner *kubecache.Index[*corev1.Namespace]
	events  *listeners
	tenants func(namespace string) []paddock.Owner

	// waiting holds the owners that were refused a namespace, until it changes.
	// They have no object in it by which a change could find them.
	mu      sync.Mutex
	waiting map[string]sets.Set[types.UID]
}

func watchNamespaces(cache *kubecache.Cache, level PodSecurity, events *listeners, tenants func(string) []paddock.Owner) (*namespaces, error) {
	view, err := shareView(cache, &corev1.Namespace{}, kubecache.Scope{}, trimNamespace)
	if err != nil {
		return nil, err
	}
	n := &namespaces{own: cache.Namespace(), level: level, view: view, events: events, tenants: tenants, waiting: map[string]sets.Set[types.UID]{}}
	n.byOwner = view.Index(func(ns *corev1.Namespace) []string {
		if terminating(ns) {
			return nil
		}
		return []string{string(ownerOf(ns).UID)}
	})
	view.OnChange(n.changed)
	return n, nil
}

func (n *namespaces) changed(before, after *corev1.Namespace) {
	if before != nil && after != nil && before.UID == after.UID && sameMarks(before, after) &&
		terminating(before) == terminating(after) && labelledExempt(before) == labelledExempt(after) && n.levelIsDue(before) == n.levelIsDue(after) {
		return
	}
	var name string
	woken := sets.New[types.UID]()
	for _, ns := range [...]*corev1.Namespace{before, after} {
		if ns != nil {
			name = ns.Name
			woken.Insert(ownerOf(ns).UID)
		}
	}
	for _, tenant := range n.tenants(name) {
		woken.Insert(tenant.UID)
	}
	n.mu.Lock()
	woken = woken.Union(n.waiting[name])
	delete(n.waiting, name)
	n.mu.Unlock()
	for uid := range woken {
		n.events.wake(uid)
	}
}

// reserved reports whether a namespace is exempt by its name alone.
func reserved(name, own string) bool { return name == own || strings.HasPrefix(name, systemPrefix) }

func labelledExempt(ns *corev1.Namespace) bool { return ns.Labels[paddock.ExemptLabel] == "true" }

// judge returns the UID of t's namespace if it exists, and why t cannot have it.
func (n *namespaces) judge(ctx context.Context, t isolation.Tenancy) (types.UID, *paddock.RefusedError, error) {
	key := kubecache.Key{Name: t.Namespace}
	if _, err := n.view.Get(ctx, key); err != nil {
		return "", nil, err
	}
	// Under the lock, a change is either seen here or finds the owner waiting.
	n.mu.Lock()
	defer n.mu.Unlock()
	ns := n.view.Peek(key)
	refused := refuseName(t, n.own)
	if ns == nil {
		return "", refused, nil
	}
	if refused != nil {
		return ns.UID, refused, nil
	}
	refused = refuseNamespace(t.Owner, ns)
	if refused != nil {
		if n.waiting[ns.Name] == nil {
			n.waiting[ns.Name] = sets.New[types.UID]()
		}
		n.waiting[ns.Name].Insert(t.Owner.UID)
	}
	return ns.UID, refused, nil
}

func refuseName(t isolation.Tenancy, own string) *paddock.RefusedError {
	switch {
	case t.Namespace == own:
		return refuse("NamespaceReserved", t.Namespace, "is Paddock's own; choose another")
	case reserved(t.Namespace, own):
		return refuse("NamespaceReserved", t.Namespace, "is reserved for Kubernetes; choose another")
	case t.Owner.Namespace != "" && t.Owner.Namespace != t.Namespace:
		return refuse("NamespaceForbidden", t.Namespace, fmt.Sprintf("is not that of cluster %q; use its own", t.Owner))
	}
	return nil
}

func refuseNamespace(owner paddock.Owner, ns *corev1.Namespace) *paddock.RefusedError {
	holder := ownerOf(ns)
	namesake := holder.Manager == owner.Manager && holder.Namespace == owner.Namespace && holder.Name == owner.Name
	switch {
	case labelledExempt(ns):
		return refuse("NamespaceExempt", ns.Name, "has the label "+paddock.ExemptLabel+", so its pods may run on any node; choose another or remove the label")
	case terminating(ns):
		return refuse("NamespaceTerminating", ns.Name, "is being deleted; wait until it is gone or choose another")
	case holder.UID == "" || holder.UID == owner.UID || namesake:
		return nil
	case holder.Name == "":
		return refuse("NamespaceTaken", ns.Name, fmt.Sprintf("is owned by the cluster with UID %q; choose another", holder.UID))
	}
	return refuse("NamespaceTaken", ns.Name, fmt.Sprintf("is owned by cluster %q of manager %q; delete that cluster or choose another", holder, holder.Manager))
}

func refuse(reason, namespace, why string) *paddock.RefusedError {
	return &paddock.RefusedError{Reason: reason, Message: fmt.Sprintf("namespace %q %s", namespace, why)}
}

// ensure returns nil once t's namespace exists and t may have it.
func (n *namespaces) ensure(ctx context.Context, t isolation.Tenancy) error {
	uid, refused, err := n.judge(ctx, t)
	if err == nil && refused == nil && uid == "" {
		if err := n.createOrFetch(ctx, t); err != nil {
			return err
		}
		uid, refused, err = n.judge(ctx, t)
	}
	switch {
	case err != nil:
		return err
	case refused != nil:
		return refused
	case uid != "":
		return nil
	case t.Owner.Namespace != "":
		return refuse("NamespaceMissing", t.Namespace, "does not exist; create it")
	}
	return fmt.Errorf("namespace %q %w", t.Namespace, paddock.ErrConflict)
}

func (n *namespaces) createOrFetch(ctx context.Context, t isolation.Tenancy) error {
	key := kubecache.Key{Name: t.Namespace}
	if t.Owner.Namespace != "" {
		_, err := n.view.Fetch(ctx, key)
		return err
	}
	ns := &corev1.Namespace{ObjectMeta: ownedMeta(t.Owner, workspaceLabel, "", t.Namespace)}
	n.secure(ns)
	_, err := n.view.Create(ctx, ns)
	if apierrors.IsAlreadyExists(err) {
		return nil // the view has fetched it
	}
	return writeError("create", "namespace", key, err)
}

// ownedBy leaves out the namespaces that are being deleted.
func (n *namespaces) ownedBy(ctx context.Context, owner paddock.Owner) ([]*corev1.Namespace, error) {
	if owner.Namespace != "" {
		return nil, nil
	}
	return n.byOwner.Get(ctx, string(owner.UID))
}

func (n *namespaces) owners(ctx context.Context, to []paddock.Owner) ([]paddock.Owner, error) {
	all, err := n.view.List(ctx)
	for _, ns := range all {
		if owner := ownerOf(ns); !terminating(ns) && owner.Namespace == "" {
			to = append(to, owner)
		}
	}
	return to, err
}

// planMarks repairs the marks and the Pod Security level of t's namespace if it owns it, and disowns any other.
func (n *namespaces) planMarks(ctx context.Context, p *writes, t isolation.Tenancy) {
	owned, err := n.ownedBy(ctx, t.Owner)
	p.note(err)
	for _, ns := range owned {
		var marks metav1.ObjectMeta
		if ns.Name == t.Namespace {
			marks = ownedMeta(t.Owner, workspaceLabel, "", ns.Name)
		}
		if !sameMarks(ns, &marks) || n.levelIsDue(ns) {
			p.add(func() error { return n.mark(ctx, ns, &marks) })
		}
	}
}

func (n *namespaces) planFate(ctx context.Context, p *writes, owner paddock.Owner, fate isolation.NamespaceFate) {
	switch fate {
	case isolation.KeepNamespace:
		return
	case isolation.DisownNamespace, isolation.DeleteNamespace:
	default:
		p.note(fmt.Errorf("unknown namespace fate %q for cluster %q; use Keep, Disown or Delete", fate, owner))
	}
	owned, err := n.ownedBy(ctx, owner)
	p.note(err)
	for _, ns := range owned {
		shared := slices.ContainsFunc(n.tenants(ns.Name), func(tenant paddock.Owner) bool { return tenant.UID != owner.UID })
		if fate == isolation.DeleteNamespace && !shared && !reserved(ns.Name, n.own) && !labelledExempt(ns) {
			p.add(func() error { return n.delete(ctx, ns) })
		} else {
			p.add(func() error { return n.mark(ctx, ns, &metav1.ObjectMeta{}) })
		}
	}
}

// mark leaves a namespace its level even as it disowns it.
func (n *namespaces) mark(ctx context.Context, ns *corev1.Namespace, marks metav1.Object) error {
	return n.update(ctx, ns, func(next *corev1.Namespace) {
		copyMarks(next, marks)
		n.secure(next)
	})
}

func (n *namespaces) update(ctx context.Context, ns *corev1.Namespace, edit func(*corev1.Namespace)) error {
	next := ns.DeepCopy()
	next.ManagedFields = nil // The server then keeps its own.
	edit(next)
	_, err := n.view.Update(ctx, next)
	return writeError("update", "namespace", kubecache.Key{Name: ns.Name}, err)
}

// delete tests the version as well as the UID: an administrator may just have taken the marks off.
func (n *namespaces) delete(ctx context.Context, ns *corev1.Namespace) error {
	key, version := kubecache.Key{Name: ns.Name}, ns.ResourceVersion
	return writeError("delete", "namespace", key, n.view.Delete(ctx, key, ns.UID, client.Preconditions{ResourceVersion: &version}))
}
