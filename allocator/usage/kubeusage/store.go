// Package kubeusage keeps usage in ConfigMaps of Paddock's namespace: one for each pool's ledger, and one for each of its days.
package kubeusage

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/pager"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/usage"
	"github.com/paddock/paddock/internal/apierr"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/kube"
)

// Rules returns the rights that a [Store] needs, in its namespace alone. To read, list and watch are enough.
func Rules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list", "watch", "create", "update", "delete"}}}
}

// Options configure a [Store].
type Options struct {
	// Pool tells apart the pools of one namespace. It is required, and is a DNS label.
	Pool string
	// Namespace is the client's by default.
	Namespace string
}

// Store is a [usage.Store].
type Store struct {
	pool string
	key  kubecache.Key
	api  corev1client.ConfigMapInterface
	// ledgers has those of all pools. Its watch starts with the first call, and its errors stop nothing else.
	ledgers func() (*kubecache.View[*ledger], error)
}

// New returns a store, which can be used while the client runs. It makes no request.
func New(c *kube.Client, opts Options) (*Store, error) {
	if faults := validation.IsDNS1123Label(opts.Pool); len(faults) > 0 {
		return nil, fmt.Errorf("the pool of a store of usage is %q: %s", opts.Pool, faults[0])
	}
	cache := kubecache.Of(c)
	if opts.Namespace == "" {
		opts.Namespace = cache.Namespace()
	}
	return &Store{
		pool: opts.Pool, key: kubecache.Key{Namespace: opts.Namespace, Name: namePrefix + opts.Pool},
		api: cache.Clientset().CoreV1().ConfigMaps(opts.Namespace),
		ledgers: sync.OnceValues(func() (*kubecache.View[*ledger], error) {
			scope := kubecache.Scope{Namespace: opts.Namespace, Labels: poolLabel + ",!" + dayLabel}
			view, _, err := kubecache.WatchUntilStopped(cache, &corev1.ConfigMap{}, scope, readLedger)
			return view, err
		}),
	}, nil
}

// Read implements [usage.Store]. A pool's first ledger starts where the others end. So
// after a change of its selector, which makes it another pool, nothing is counted twice.
func (s *Store) Read(ctx context.Context) (first usage.Ledger, _ error) {
	view, err := s.ledgers()
	if err != nil {
		return first, err
	}
	stored, err := view.GetOrFail(ctx, s.key)
	switch {
	case err != nil:
		return first, apierr.Classify("read ConfigMap "+s.key.String(), err)
	case stored != nil:
		return stored.Ledger, stored.fault
	}
	others, err := view.List(ctx)
	for _, other := range others {
		if other.At.After(first.At) {
			first.At = other.At
		}
	}
	return first, err
}

// Write implements [usage.Store].
func (s *Store) Write(ctx context.Context, l usage.Ledger) error {
	view, err := s.ledgers()
	if err != nil {
		return err
	}
	m, err := encode(metav1.ObjectMeta{Namespace: s.key.Namespace, Name: s.key.Name, ResourceVersion: l.Version, Labels: map[string]string{poolLabel: s.pool}}, l)
	if err != nil {
		return err
	}
	write := view.Update
	if l.Version == "" {
		write = view.Create
	}
	if _, err = write(ctx, m); apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("ConfigMap %s has %w", s.key, paddock.ErrConflict)
	}
	return apierr.Classify("write ConfigMap "+s.key.String(), err)
}

// Archive implements [usage.Store]. It forgets the old days of all pools, since some may no longer run.
func (s *Store) Archive(ctx context.Context, d usage.Day) error {
	date := dayValue(d.Date)
	m, err := encode(metav1.ObjectMeta{Namespace: s.key.Namespace, Name: s.key.Name + "-" + date, Labels: map[string]string{poolLabel: s.pool, dayLabel: date}}, d)
	if err != nil {
		return err
	}
	if _, err := s.api.Create(ctx, m, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return apierr.Classify("create ConfigMap "+s.key.Namespace+"/"+m.Name, err)
	}
	return s.each(ctx, dayLabel+"<"+dayValue(d.Date.Add(-usage.Keep)), func(old *corev1.ConfigMap) error {
		if err := s.api.Delete(ctx, old.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return apierr.Classify("delete ConfigMap "+old.Namespace+"/"+old.Name, err)
		}
		return nil
	})
}

// History implements [usage.Store]. Another pool's use is known only up to the last change of its ledger.
func (s *Store) History(ctx context.Context, since time.Time) ([]usage.Day, error) {
	since = usage.DateOf(since)
	// A day that is in both its ledger and the archive counts once. The ledgers come first, so that one that moves is not missed.
	type key struct{ pool, date string }
	found := map[key]usage.Day{}
	note := func(m *corev1.ConfigMap, days ...usage.Day) {
		for _, d := range days {
			if d.Foreign = m.Labels[poolLabel] != s.pool; !d.Date.Before(since) {
				found[key{m.Labels[poolLabel], dayValue(d.Date)}] = d
			}
		}
	}
	err := s.each(ctx, poolLabel+",!"+dayLabel+","+poolLabel+"!="+s.pool, func(m *corev1.ConfigMap) error {
		l := readLedger(m)
		note(m, l.Days...)
		return l.fault
	})
	if err != nil {
		return nil, err
	}
	err = s.each(ctx, dayLabel+">"+dayValue(since.AddDate(0, 0, -1)), func(m *corev1.ConfigMap) error {
		d, err := decode[usage.Day](m)
		note(m, d)
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.Collect(maps.Values(found)), nil
}

// each lists a few at a time, since each may have a mebibyte.
func (s *Store) each(ctx context.Context, selector string, visit func(*corev1.ConfigMap) error) error {
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		return s.api.List(ctx, opts)
	})
	pages.PageSize = 50
	return pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(obj runtime.Object) error { return visit(obj.(*corev1.ConfigMap)) })
}
