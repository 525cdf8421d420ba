package kubeisolation

// A pod gets the pull secrets of its ServiceAccount. A placed pod has the
// workspace's account in place of the default one, so that account carries the
// default's secrets along with the spec's.

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/isolation"
)

const (
	defaultAccount = "default"
	// addedSecretsAnnotation lists the account's pull secrets that Paddock added. It removes only those.
	addedSecretsAnnotation = "paddock.dev/pull-secrets"
)

// secretNames is all that is kept of a namespace's default account.
type secretNames struct {
	namespace string
	names     []string
}

// watchDefaultAccounts calls changed with each namespace in which the default account's secrets change.
func watchDefaultAccounts(cache *kubecache.Cache, changed func(namespace string)) (*kubecache.View[*secretNames], error) {
	view, err := kubecache.Watch(cache, &corev1.ServiceAccount{}, kubecache.Scope{Fields: "metadata.name=" + defaultAccount},
		func(account *corev1.ServiceAccount) *secretNames {
			return &secretNames{account.Namespace, secretsOf(account)}
		})
	if err != nil {
		return nil, err
	}
	view.OnChange(func(before, after *secretNames) {
		if !slices.Equal(before.list(), after.list()) {
			changed(cmp.Or(before, after).namespace)
		}
	})
	return view, nil
}

func (s *secretNames) list() []string {
	if s == nil {
		return nil
	}
	return s.names
}

// pullSecrets returns the names that a workspace's account needs, sorted.
func (w *Workspace) pullSecrets(ctx context.Context, t isolation.Tenancy) ([]string, error) {
	defaults, err := w.defaults.Get(ctx, kubecache.Key{Namespace: t.Namespace, Name: defaultAccount})
	names := slices.Concat(t.PullSecrets, defaults.list())
	slices.Sort(names)
	// Kubernetes lets an account list any text, but no Secret has such a name.
	impossible := func(name string) bool { return len(validation.IsDNS1123Subdomain(name)) > 0 }
	return slices.DeleteFunc(slices.Compact(names), impossible), err
}

// otherSecrets finds what placed pods need beyond the tenancy's secrets. With no secret at all they need
// nothing, since Kubernetes then gives each those of its account.
func (w *Workspace) otherSecrets(ctx context.Context, t isolation.Tenancy) (others *isolation.OtherSecrets, err error) {
	given, err := w.pullSecrets(ctx, t)
	if err != nil || len(given) == 0 {
		return nil, err
	}
	accounts, err := w.named.in(ctx, t.Namespace)
	found := isolation.OtherSecrets{OfDefault: without(given, t.PullSecrets)}
	for _, account := range accounts {
		own := without(account.secrets, given)
		if len(own) == 0 {
			continue
		}
		if found.ByAccount == nil {
			found.ByAccount = map[string][]string{}
		}
		found.ByAccount[account.name] = own
	}
	if len(found.OfDefault)+len(found.ByAccount) > 0 {
		others = &found
	}
	return others, err
}

func without(names, unwanted []string) (left []string) {
	for _, name := range names {
		if !slices.Contains(unwanted, name) {
			left = append(left, name)
		}
	}
	return left
}

func secretsOf(account *corev1.ServiceAccount) []string {
	var names []string
	for _, secret := range account.ImagePullSecrets {
		names = append(names, secret.Name)
	}
	return names
}

func addedSecrets(account *corev1.ServiceAccount) []string {
	return strings.FieldsFunc(account.Annotations[addedSecretsAnnotation], func(r rune) bool { return r == ',' })
}

// setSecrets makes an account have the wanted secrets. Of the others, those that Paddock added go.
func setSecrets(account *corev1.ServiceAccount, wanted []string) {
	addedBefore := addedSecrets(account)
	account.ImagePullSecrets = slices.DeleteFunc(account.ImagePullSecrets, func(secret corev1.LocalObjectReference) bool {
		return slices.Contains(addedBefore, secret.Name) && !slices.Contains(wanted, secret.Name)
	})
	have := secretsOf(account)
	var added []string
	for _, name := range wanted {
		missing := !slices.Contains(have, name)
		if missing {
			account.ImagePullSecrets = append(account.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
		}
		if missing || slices.Contains(addedBefore, name) {
			added = append(added, name)
		}
	}
	delete(account.Annotations, addedSecretsAnnotation)
	if len(added) > 0 {
		metav1.SetMetaDataAnnotation(&account.ObjectMeta, addedSecretsAnnotation, strings.Join(added, ","))
	}
}

// hasSecrets reports whether [setSecrets] would leave an account as it is.
func hasSecrets(account *corev1.ServiceAccount, wanted []string) bool {
	have := secretsOf(account)
	return !slices.ContainsFunc(wanted, func(name string) bool { return !slices.Contains(have, name) }) &&
		!slices.ContainsFunc(addedSecrets(account), func(name string) bool { return !slices.Contains(wanted, name) })
}
