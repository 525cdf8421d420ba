package kubewarm

// This file keeps the sites in one ConfigMap of Paddock's namespace, which exists only while there are any.
// A key is a Node's name, and its value is "TENANT CLAIM UNIX-SECONDS".

import (
	"context"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/apierr"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/warmup"
)

const (
	sitesName  = "paddock-cache-sites"
	siteFormat = "%s %s %d"
	// unknown stands for what a value that was edited by hand does not say. Its key still has the node swept.
	unknown = "unknown"
)

type siteBook struct {
	key  kubecache.Key
	view *kubecache.View[*storedSites]
	// turn keeps this program's writes from conflicting with each other.
	turn chan struct{}
}

type storedSites struct {
	uid     types.UID
	version string
	sites   warmup.Sites
}

func newSiteBook(cache *kubecache.Cache) (*siteBook, error) {
	key := kubecache.Key{Namespace: cache.Namespace(), Name: sitesName}
	view, err := kubecache.Watch(cache, &corev1.ConfigMap{}, kubecache.Scope{Namespace: key.Namespace, Fields: "metadata.name=" + key.Name}, decodeSites)
	return &siteBook{key: key, view: view, turn: make(chan struct{}, 1)}, err
}

func decodeSites(m *corev1.ConfigMap) *storedSites {
	stored := &storedSites{uid: m.UID, version: m.ResourceVersion, sites: make(warmup.Sites, len(m.Data))}
	for node, value := range m.Data {
		var site warmup.Site
		var seconds int64
		if _, err := fmt.Sscanf(value, siteFormat, &site.Tenant, &site.Claim, &seconds); err != nil || !tenantPath.MatchString(site.Tenant) {
			site = warmup.Site{Tenant: unknown, Claim: unknown}
		}
		site.Noted = time.Unix(seconds, 0).UTC()
		stored.sites[node] = site
	}
	return stored
}

func encodeSites(sites warmup.Sites) map[string]string {
	data := make(map[string]string, len(sites))
	for node, site := range sites {
		data[node] = fmt.Sprintf(siteFormat, site.Tenant, site.Claim, site.Noted.Unix())
	}
	return data
}

// all takes nil for a ConfigMap that does not exist.
func (s *storedSites) all() warmup.Sites {
	if s == nil {
		return nil
	}
	return s.sites
}

func (b *siteBook) read(ctx context.Context) (warmup.Sites, error) {
	stored, err := b.view.Get(ctx, b.key)
	return stored.all(), err
}

func (b *siteBook) change(ctx context.Context, change warmup.SiteChange) error {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	overtaken := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
	}
	read := b.view.Get
	err := retry.OnError(retry.DefaultRetry, overtaken, func() error {
		stored, err := read(ctx, b.key)
		if err != nil {
			return err
		}
		read = b.view.Fetch
		return b.write(ctx, stored, change.Apply(stored.all()))
	})
	return apierr.Classify("write ConfigMap "+b.key.String(), err)
}

// write replaces the sites, unless the ConfigMap is no longer as it was stored.
func (b *siteBook) write(ctx context.Context, stored *storedSites, sites warmup.Sites) (err error) {
	if maps.Equal(stored.all(), sites) {
		return nil
	}
	m := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: b.key.Namespace, Name: b.key.Name}, Data: encodeSites(sites)}
	switch {
	case stored == nil:
		_, err = b.view.Create(ctx, m)
	case len(sites) == 0:
		err = b.view.Delete(ctx, b.key, stored.uid, client.Preconditions{ResourceVersion: &stored.version})
	default:
		m.ResourceVersion = stored.version
		_, err = b.view.Update(ctx, m)
	}
	return err
}

// notify tells of each node whose site has changed.
func (b *siteBook) notify(fn func(paddock.Event)) {
	b.view.OnChange(func(before, after *storedSites) {
		for node := range before.all() {
			if _, stays := after.all()[node]; !stays {
				fn(paddock.Event{Node: node})
			}
		}
		for node, site := range after.all() {
			if before.all()[node] != site {
				fn(paddock.Event{Node: node})
			}
		}
	})
}
