package kubeisolation

// A cluster may name an account beside its own. If that is missing Paddock creates it,
// and several clusters can then share it. The account itself lists them, so joining,
// leaving and deleting are conditional writes to one object, and cannot cross.

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/kubecache"
)

// usersAnnotation holds a shared account's [users] as JSON.
const usersAnnotation = "paddock.dev/used-by"

// users maps the UID of each cluster that names an account to the pull secrets that it needs.
type users map[types.UID][]string

// sharedMark is the value of [workspaceLabel] on a shared account. It does not fit a copy under another name.
func sharedMark(key kubecache.Key) string { return "shared-" + digest.Of(key.Namespace, key.Name) }

func isShared(account *corev1.ServiceAccount) bool {
	return account != nil && account.Labels[workspaceLabel] == sharedMark(client.ObjectKeyFromObject(account))
}

// usersOf finds none in a list that is damaged. Each cluster then joins again.
func usersOf(account *corev1.ServiceAccount) users {
	var listed users
	if !isShared(account) || json.Unmarshal([]byte(account.Annotations[usersAnnotation]), &listed) != nil || listed == nil {
		return users{}
	}
	return listed
}

func (u users) secrets() []string {
	all := slices.Concat(slices.Collect(maps.Values(u))...)
	slices.Sort(all)
	return slices.Compact(all)
}

// withUsers returns a copy of an account that lists the users and has their secrets.
func withUsers(account *corev1.ServiceAccount, u users) *corev1.ServiceAccount {
	account = account.DeepCopy()
	listed, _ := json.Marshal(u) // Strings always encode.
	metav1.SetMetaDataLabel(&account.ObjectMeta, workspaceLabel, sharedMark(client.ObjectKeyFromObject(account)))
	metav1.SetMetaDataAnnotation(&account.ObjectMeta, usersAnnotation, string(listed))
	setSecrets(account, u.secrets())
	return account
}

// anyAccount is all that is kept of an account that may be somebody else's.
type anyAccount struct {
	namespace, name string
	shared          bool
	// secrets are its pull secrets, other than those that Paddock added.
	secrets []string
}

// allAccounts is a watch of every account.
type allAccounts struct {
	*kubecache.View[*anyAccount]
	byNamespace *kubecache.Index[*anyAccount]
}

// namedAccounts keeps the accounts that clusters name.
type namedAccounts struct {
	// view has the accounts with the [workspaceLabel], and byUser the shared ones among them.
	view   *kubecache.View[*corev1.ServiceAccount]
	byUser *kubecache.Index[*corev1.ServiceAccount]
	// all watches every account, from the first time that a cluster names one or has a pull secret.
	all func() (*allAccounts, error)
}

// watchNamedAccounts calls changed with each namespace in which an account that a cluster could name changes.
func watchNamedAccounts(cache *kubecache.Cache, view *kubecache.View[*corev1.ServiceAccount], changed func(namespace string)) *namedAccounts {
	view.OnChange(func(before, after *corev1.ServiceAccount) {
		if isShared(before) || isShared(after) {
			changed(cmp.Or(before, after).Namespace)
		}
	})
	byUser := view.Index(func(account *corev1.ServiceAccount) (uids []string) {
		if terminating(account) {
			return nil
		}
		for uid := range usersOf(account) {
			uids = append(uids, string(uid))
		}
		return uids
	})
	all := sync.OnceValues(func() (*allAccounts, error) {
		all, err := kubecache.Watch(cache, &corev1.ServiceAccount{}, kubecache.Scope{}, func(account *corev1.ServiceAccount) *anyAccount {
			return &anyAccount{account.Namespace, account.Name, isShared(account), without(secretsOf(account), addedSecrets(account))}
		})
		if err != nil {
			return nil, err
		}
		all.OnChange(func(before, after *anyAccount) {
			if !reflect.DeepEqual(before, after) {
				changed(cmp.Or(before, after).namespace)
			}
		})
		return &allAccounts{all, all.Index(func(a *anyAccount) []string { return []string{a.namespace} })}, nil
	})
	return &namedAccounts{view: view, byUser: byUser, all: all}
}

// in returns the accounts of a namespace.
func (n *namedAccounts) in(ctx context.Context, namespace string) ([]*anyAccount, error) {
	all, err := n.all()
	if err != nil {
		return nil, err
	}
	return all.byNamespace.Get(ctx, namespace)
}

// planJoin makes sure that the account exists and, if it is a shared one, lists the owner.
func (n *namedAccounts) planJoin(ctx context.Context, p *writes, key kubecache.Key, owner types.UID, secrets []string) {
	if key.Name == defaultAccount {
		return // Kubernetes creates it, and every pod of the namespace may depend on it.
	}
	all, err := n.all()
	if err != nil {
		p.note(err)
		return
	}
	existing, err := all.Get(ctx, key)
	p.note(err)
	have, err := n.view.Get(ctx, key)
	p.note(err)
	switch {
	case isShared(have) && !serves(have, owner, secrets):
		p.add(func() error { return n.join(ctx, have, owner, secrets) })
	case !isShared(have) && (existing == nil || existing.shared):
		p.add(func() error { return n.create(ctx, all, key, owner, secrets) })
	}
}

func serves(account *corev1.ServiceAccount, owner types.UID, secrets []string) bool {
	all := usersOf(account)
	have, listed := all[owner]
	return listed && slices.Equal(have, secrets) && hasSecrets(account, all.secrets()) && !terminating(account)
}

func (n *namedAccounts) create(ctx context.Context, all *allAccounts, key kubecache.Key, owner types.UID, secrets []string) error {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	if _, err := n.view.Create(ctx, withUsers(account, users{owner: secrets})); !apierrors.IsAlreadyExists(err) {
		return writeError("create", "ServiceAccount", key, err)
	}
	// The failed write has brought the view up to date.
	if have := n.view.Peek(key); isShared(have) {
		return n.join(ctx, have, owner, secrets)
	}
	_, err := all.Fetch(ctx, key)
	return writeError("read", "ServiceAccount", key, err)
}

func (n *namedAccounts) join(ctx context.Context, have *corev1.ServiceAccount, owner types.UID, secrets []string) error {
	key := client.ObjectKeyFromObject(have)
	if terminating(have) {
		return refuseTerminating("ServiceAccount", have)
	}
	all := usersOf(have)
	all[owner] = secrets
	stored, err := n.view.Update(ctx, withUsers(have, all))
	if err == nil && !serves(stored, owner, secrets) {
		return refuseMutated("ServiceAccount", key)
	}
	return writeError("update", "ServiceAccount", key, err)
}

// planLeave takes the owner off the shared accounts, but for the one that stays.
func (n *namedAccounts) planLeave(ctx context.Context, p *writes, owner types.UID, stays kubecache.Key) {
	joined, err := n.byUser.Get(ctx, string(owner))
	p.note(err)
	for _, account := range joined {
		if client.ObjectKeyFromObject(account) != stays {
			p.add(func() error { return n.leave(ctx, account, owner) })
		}
	}
}

// leave deletes the account after its last user, unless another has joined since it was read.
func (n *namedAccounts) leave(ctx context.Context, have *corev1.ServiceAccount, owner types.UID) error {
	key, version := client.ObjectKeyFromObject(have), have.ResourceVersion
	others := usersOf(have)
	delete(others, owner)
	if len(others) == 0 {
		return writeError("delete", "ServiceAccount", key, n.view.Delete(ctx, key, have.UID, client.Preconditions{ResourceVersion: &version}))
	}
	_, err := n.view.Update(ctx, withUsers(have, others))
	return writeError("update", "ServiceAccount", key, err)
}
