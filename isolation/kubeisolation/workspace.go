package kubeisolation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/kube"
)

// Workspace is an [isolation.Workspace].
//
// A cluster's ServiceAccount, Role and RoleBinding share one name, made from the
// cluster's name and UID, so clusters can share a namespace. The account has the
// spec's pull secrets and those of the namespace's default account. Others may add
// labels, annotations and more pull secrets. Kubernetes lets the embedding
// program grant only the rules that it holds itself.
//
// An account that the cluster names gets the same rights, beside the cluster's own.
// If it is missing it is created with the same pull secrets, and deleted once no
// cluster names it.
type Workspace struct {
	events     listeners
	namespaces *namespaces
	accounts   *keeper[*corev1.ServiceAccount]
	roles      *keeper[*rbacv1.Role]
	bindings   *keeper[*rbacv1.RoleBinding]
	named      *namedAccounts
	byTenancy  *kubecache.Index[*corev1.ServiceAccount]
	defaults   *kubecache.View[*secretNames]
}

var (
	_ isolation.Workspace = (*Workspace)(nil)
	_ paddock.Notifier    = (*Workspace)(nil)
)

// NewWorkspace returns a Workspace whose namespaces enforce [Baseline].
func NewWorkspace(c *kube.Client) (*Workspace, error) { return NewWorkspaceAt(c, Baseline) }

// NewWorkspaceAt returns a Workspace whose namespaces enforce a level, unless an administrator sets another.
func NewWorkspaceAt(c *kube.Client, level PodSecurity) (*Workspace, error) {
	if !level.Valid() {
		return nil, fmt.Errorf("there is no Pod Security level %q; choose %q, %q or %q", level, Baseline, Restricted, Privileged)
	}
	cache := kubecache.Of(c)
	w := &Workspace{}
	scope := kubecache.Scope{Labels: workspaceLabel}
	var errs [3]error
	w.accounts, errs[0] = keep(cache, kind[*corev1.ServiceAccount]{
		name: "ServiceAccount", empty: &corev1.ServiceAccount{},
		same: func(have, want *corev1.ServiceAccount) bool { return hasSecrets(have, secretsOf(want)) },
		fill: func(dst, src *corev1.ServiceAccount) { setSecrets(dst, secretsOf(src)) },
	}, scope, func(a *corev1.ServiceAccount) { w.events.wake(madeFor(a).UID) })
	w.roles, errs[1] = keep(cache, kind[*rbacv1.Role]{
		name: "Role", empty: &rbacv1.Role{},
		same: func(a, b *rbacv1.Role) bool { return equality.Semantic.DeepEqual(a.Rules, b.Rules) },
		fill: func(dst, src *rbacv1.Role) { dst.Rules = src.Rules },
	}, scope, func(r *rbacv1.Role) { w.events.wake(madeFor(r).UID) })
	w.bindings, errs[2] = keep(cache, kind[*rbacv1.RoleBinding]{
		name: "RoleBinding", empty: &rbacv1.RoleBinding{},
		same: func(a, b *rbacv1.RoleBinding) bool {
			return a.RoleRef == b.RoleRef && slices.Equal(a.Subjects, b.Subjects)
		},
		fill:   func(dst, src *rbacv1.RoleBinding) { dst.Subjects = src.Subjects },
		frozen: func(have, want *rbacv1.RoleBinding) bool { return have.RoleRef != want.RoleRef },
	}, scope, func(b *rbacv1.RoleBinding) { w.events.wake(madeFor(b).UID) })
	err := errors.Join(errs[:]...)
	if err != nil {
		return nil, err
	}
	w.byTenancy = w.accounts.view.Index(tenantNamespace)
	w.named = watchNamedAccounts(cache, w.accounts.view, w.wakeTenants)
	if w.namespaces, err = watchNamespaces(cache, level, &w.events, w.tenants); err != nil {
		return nil, err
	}
	if w.defaults, err = watchDefaultAccounts(cache, w.wakeTenants); err != nil {
		return nil, err
	}
	return w, nil
}

// tenantNamespace indexes the accounts of workspaces.
func tenantNamespace(account *corev1.ServiceAccount) []string {
	if madeFor(account).UID == "" {
		return nil
	}
	return []string{account.Namespace}
}

// tenants returns the owners that have an account in the namespace.
func (w *Workspace) tenants(namespace string) []paddock.Owner {
	var owners []paddock.Owner
	for _, account := range w.byTenancy.Peek(namespace) {
		owners = append(owners, madeFor(account))
	}
	return owners
}

func (w *Workspace) wakeTenants(namespace string) {
	for _, tenant := range w.tenants(namespace) {
		w.events.wake(tenant.UID)
	}
}

// Notify implements [paddock.Notifier].
func (w *Workspace) Notify(fn func(paddock.Event)) { w.events.add(fn) }

// Observe implements [isolation.Workspace]. It makes no request.
func (w *Workspace) Observe(ctx context.Context, t isolation.Tenancy) (isolation.WorkspaceState, error) {
	var p writes
	w.planRemoval(ctx, &p, t.Owner.UID)
	owned, err := w.namespaces.ownedBy(ctx, t.Owner)
	if err = errors.Join(p.err, err); err != nil {
		return isolation.WorkspaceState{}, err
	}
	state := isolation.WorkspaceState{Leftovers: len(p.todo) > 0, OwnsNamespace: len(owned) > 0}
	if t.Namespace == "" {
		return state, nil
	}

	state.ServiceAccount = cmp.Or(t.ServiceAccount, objectName(t.Owner))
	state.NamespaceUID, state.Refused, err = w.namespaces.judge(ctx, t)
	if err != nil || state.Refused != nil || state.NamespaceUID == "" {
		return state, err
	}
	if state.OtherSecrets, err = w.otherSecrets(ctx, t); err != nil {
		return state, err
	}
	p = w.plan(ctx, t)
	state.Current = len(p.todo) == 0 && p.err == nil
	return state, p.err
}

// Ensure implements [isolation.Workspace]. An owner that has a namespace of its
// own never creates or owns one.
func (w *Workspace) Ensure(ctx context.Context, t isolation.Tenancy) error {
	if t.Owner.UID == "" || t.Namespace == "" {
		return fmt.Errorf("the workspace of cluster %q needs an owner UID and a namespace", t.Owner)
	}
	if err := w.namespaces.ensure(ctx, t); err != nil {
		return err
	}
	p := w.plan(ctx, t)
	return p.run()
}

// plan lists the writes that make a workspace current, given that its namespace exists.
func (w *Workspace) plan(ctx context.Context, t isolation.Tenancy) writes {
	var p writes
	account, role, binding := workspaceObjects(t)
	secrets, err := w.pullSecrets(ctx, t)
	p.note(err)
	setSecrets(account, secrets)
	planEnsure(ctx, &p, w.accounts, account)
	named := kubecache.Key{Namespace: t.Namespace, Name: t.ServiceAccount}
	if named.Name != "" && named.Name != account.Name {
		w.named.planJoin(ctx, &p, named, t.Owner.UID, secrets)
		binding.Subjects = append(binding.Subjects, rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: named.Namespace, Name: named.Name})
	}
	key := client.ObjectKeyFromObject(account)
	granted := func(obj client.Object) bool { return len(t.Rules) > 0 && client.ObjectKeyFromObject(obj) == key }
	planRemove(ctx, &p, w.bindings, t.Owner.UID, func(b *rbacv1.RoleBinding) bool { return granted(b) })
	planRemove(ctx, &p, w.roles, t.Owner.UID, func(r *rbacv1.Role) bool { return granted(r) })
	if len(t.Rules) > 0 {
		planEnsure(ctx, &p, w.roles, role)
		planEnsure(ctx, &p, w.bindings, binding)
	}
	w.named.planLeave(ctx, &p, t.Owner.UID, named)
	planRemove(ctx, &p, w.accounts, t.Owner.UID, func(a *corev1.ServiceAccount) bool { return client.ObjectKeyFromObject(a) == key })
	w.namespaces.planMarks(ctx, &p, t)
	return p
}

// planRemoval takes the owner's own account last, since [Workspace.Owners] finds the owner by it.
func (w *Workspace) planRemoval(ctx context.Context, p *writes, owner types.UID) {
	planRemove(ctx, p, w.bindings, owner, nil)
	planRemove(ctx, p, w.roles, owner, nil)
	w.named.planLeave(ctx, p, owner, kubecache.Key{})
	planRemove(ctx, p, w.accounts, owner, nil)
}

func workspaceObjects(t isolation.Tenancy) (*corev1.ServiceAccount, *rbacv1.Role, *rbacv1.RoleBinding) {
	meta := ownedMeta(t.Owner, workspaceLabel, t.Namespace, objectName(t.Owner))
	return &corev1.ServiceAccount{ObjectMeta: *meta.DeepCopy()}, &rbacv1.Role{ObjectMeta: meta, Rules: t.Rules}, &rbacv1.RoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: meta.Namespace, Name: meta.Name}},
	}
}

// Remove implements [isolation.Workspace]. A namespace that has become exempt, or
// in which another cluster has a workspace, is disowned rather than deleted.
func (w *Workspace) Remove(ctx context.Context, owner paddock.Owner, fate isolation.NamespaceFate) error {
	var p writes
	w.planRemoval(ctx, &p, owner.UID)
	w.namespaces.planFate(ctx, &p, owner, fate)
	return p.run()
}

// Owners implements [isolation.Workspace]. They are sorted by UID.
func (w *Workspace) Owners(ctx context.Context, manager string) ([]paddock.Owner, error) {
	var owners []paddock.Owner
	for _, add := range []func(context.Context, []paddock.Owner) ([]paddock.Owner, error){
		w.namespaces.owners, w.accounts.owners, w.roles.owners, w.bindings.owners,
	} {
		var err error
		if owners, err = add(ctx, owners); err != nil {
			return nil, err
		}
	}
	owners = slices.DeleteFunc(owners, func(o paddock.Owner) bool { return o.UID == "" || o.Manager != manager })
	slices.SortStableFunc(owners, func(a, b paddock.Owner) int { return strings.Compare(string(a.UID), string(b.UID)) })
	return slices.CompactFunc(owners, func(a, b paddock.Owner) bool { return a.UID == b.UID }), nil
}

// writes is a plan made from cached reads. Observe counts it and Ensure runs it,
// so the two cannot disagree.
type writes struct {
	todo []func() error
	err  error
}

func (p *writes) add(write func() error) { p.todo = append(p.todo, write) }

// note keeps the first error met while planning.
func (p *writes) note(err error) {
	if p.err == nil {
		p.err = err
	}
}

func (p *writes) run() error {
	for _, write := range p.todo {
		if p.err == nil {
			p.err = write()
		}
	}
	return p.err
}

func planEnsure[O object](ctx context.Context, p *writes, k *keeper[O], want O) {
	current, err := k.current(ctx, want)
	if p.note(err); !current {
		p.add(func() error { return k.ensure(ctx, want) })
	}
}

// planRemove removes the owner's objects, but for those that stay.
func planRemove[O object](ctx context.Context, p *writes, k *keeper[O], owner types.UID, stays func(O) bool) {
	found, err := k.of(ctx, owner)
	p.note(err)
	for _, obj := range found {
		if stays == nil || !stays(obj) {
			p.add(func() error { return k.remove(ctx, obj) })
		}
	}
}
