package service

import (
	"context"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/specstore"
	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// store is the manager's, at the site that is in force. That changes when the pool's settings do.
type store struct {
	specstore.Store
	engine *kubeengine.Engine
}

// current returns the store with its site filled in.
func (s *store) current(ctx context.Context) (*specstore.Store, error) {
	resolved, err := s.engine.Resolved(ctx)
	opts, store := &resolved.Options, s.Store
	store.Site = specstore.Site{Store: string(opts.Store), CacheRoot: path.Clean(opts.CacheRoot), Guard: !opts.NoGuard}
	return &store, err
}

// Get is [specstore.Store.Get].
func (s *store) Get(ctx context.Context, name string) (*specstore.Entry, error) {
	store, err := s.current(ctx)
	if err != nil {
		return nil, err
	}
	return store.Get(ctx, name)
}

// Put is [specstore.Store.Put].
func (s *store) Put(ctx context.Context, entry *specstore.Entry) error {
	store, err := s.current(ctx)
	if err != nil {
		return err
	}
	return store.Put(ctx, entry)
}

// noteSite stores an entry again if its site has changed, so that a guard is on record before it is made.
func (s *store) noteSite(ctx context.Context, entry *specstore.Entry) error {
	store, err := s.current(ctx)
	if err != nil || entry.Site == store.Site {
		return err
	}
	return store.Put(ctx, entry)
}

// existsAnywhere also looks in other namespaces, if it may, so that a service which starts in another makes no orphans.
func (s *store) existsAnywhere(ctx context.Context, owner paddock.Owner) (bool, error) {
	if exists, err := s.Exists(ctx, owner); exists || err != nil {
		return exists, err
	}
	all, err := s.Client.ConfigMaps(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: s.Selector()})
	switch {
	case apierrors.IsForbidden(err):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("look for cluster %q: %w", owner.Name, err)
	}
	return slices.ContainsFunc(all.Items, func(cm corev1.ConfigMap) bool { return cm.UID == owner.UID }), nil
}
