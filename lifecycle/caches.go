package lifecycle

// This file describes a cluster's caches: which version of each it wants, and through which link its pods get that.

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// cacheRoot returns "" if there is no backend for caches.
func (b *Backends) cacheRoot() string {
	if b.Caches == nil {
		return ""
	}
	return b.Caches.CacheRoot()
}

func (s *Spec) hasCaches() bool { return len(s.Warmups)+len(s.Scratch) > 0 }

// needsTenant reports whether the spec's caches are to pass to another cluster, for which they need the UID of its namespace.
func (s *Spec) needsTenant() bool {
	onStandby := s.DesiredState == Standby && s.hasCaches()
	return onStandby || slices.ContainsFunc(s.Warmups, func(w warmup.Spec) bool { return w.Keep != nil })
}

// inputsOf hashes the part of a warm-up that decides its cache's contents. The result is stored.
func inputsOf(w warmup.Spec) string {
	w.Timeout, w.Keep, w.Size, w.Parallelism, w.IgnoreChanges, w.Fill = nil, nil, nil, 0, nil, ""
	return digest.JSON(w)
}

// observeCaches sets the want's caches: one for each warm-up, and then the scratch directories.
func (e *Engine) observeCaches(ctx context.Context, p *pass) error {
	want, workspace := p.want, &p.seen.Workspace
	want.Tenant = workspace.NamespaceUID
	if want.Tenant == "" && workspace.Current {
		want.Tenant = p.Owner.UID // The workspace's backend tells none, so the caches are this cluster's alone.
	}
	if len(want.Refusals) > 0 {
		return nil
	}
	want.TenantUnknown = want.Tenant == "" && p.Spec.hasCaches()
	hashes, unreadable, err := e.readSources(ctx, p)
	if err != nil {
		return err
	}
	for i := range p.Spec.Warmups {
		w := &p.Spec.Warmups[i]
		k := cache.Cache{Name: w.Name, Inputs: inputsOf(*w), Keep: min(durationOf(w.Keep), e.opts.MaxKeep), User: *w.RunAsUser}
		if w.Size != nil {
			k.Size = w.Size.Value()
		}
		k.Contents, k.Unknown = contentsOf(w, hashes, unreadable)
		if pinned := p.pinnedContents(&k); pinned != "" {
			k.Contents, k.Unknown = pinned, nil
		}
		want.Caches = append(want.Caches, k)
	}
	for _, scratch := range p.Spec.Scratch {
		want.Caches = append(want.Caches, cache.Cache{Name: scratch.Name, Inputs: digest.Of("scratch"), Contents: digest.Of(), Scratch: true})
	}
	for i := range want.Caches {
		p.chooseVolumes(&want.Caches[i])
	}
	return nil
}

// readSources returns the hash of each source that the spec's warm-ups follow, or else why this program may not read them.
func (e *Engine) readSources(ctx context.Context, p *pass) (hashes map[warmup.Source]string, unreadable string, err error) {
	var sources []warmup.Source
	for i := range p.Spec.Warmups {
		sources = append(sources, p.Spec.Warmups[i].Sources()...)
	}
	switch {
	case e.backends.Volumes == nil:
		return nil, "", nil
	case len(sources) == 0 || p.want.Mode != plan.Active:
		if !p.dry {
			e.backends.Volumes.Unwatch(p.Owner.UID)
		}
		return nil, "", nil
	}
	hashes, err = e.backends.Volumes.Contents(ctx, p.Owner.UID, p.Spec.Namespace, sources)
	if no := refusalIn(err); no != nil {
		return nil, no.Message, nil
	}
	if err != nil {
		return nil, "", fmt.Errorf("read the warm-ups' inputs: %w", err)
	}
	return hashes, "", nil
}

// contentsOf returns one hash of all that a warm-up follows, or says why there is none.
func contentsOf(w *warmup.Spec, hashes map[warmup.Source]string, unreadable string) (string, *Problem) {
	var parts []string
	for _, source := range w.Sources() {
		hash, exists := hashes[source]
		switch {
		case unreadable != "":
			return "", &Problem{Step: step.WarmupPrefix + w.Name, Reason: reason.InputUnreadable, Message: unreadable}
		case !exists && !source.Optional:
			return "", &Problem{Step: step.WarmupPrefix + w.Name, Reason: reason.InputMissing, Message: source.String() + " does not exist in the cluster's namespace"}
		}
		parts = append(parts, hash)
	}
	return digest.Of(parts...), nil
}

// chooseVolumes sets a cache's volumes. A claim keeps its name, and a volume its path, for as long as it
// exists. So if the cluster has one that leads elsewhere than a new one would, the link goes there.
func (p *pass) chooseVolumes(k *cache.Cache) {
	tenant := string(p.want.Tenant)
	k.Shown = warmup.Volume{Owner: p.Owner, Namespace: p.want.Namespace, Name: k.Name, Path: warmup.CurrentLink(tenant, k.Name)}
	k.Filling = k.Shown
	k.Filling.Path = warmup.FillingLink(tenant, k.Name)
	for _, v := range p.seen.Volumes {
		switch {
		case v.Name != k.Name || v.Namespace != p.want.Namespace:
		case v.Path == k.Filling.Path:
			k.Filling = v
		case v.Path == k.Shown.Path:
			k.Shown = v
		case k.Shown.State == "" && v.State != warmup.VolumeRemoved && cmp.Or(warmup.TenantOf(v.Path), tenant) == tenant:
			k.Shown = v
		}
	}
}

// observeSites reads where caches may lie.
func (e *Engine) observeSites(ctx context.Context, setting *plan.Setting) (err error) {
	if e.backends.Caches == nil {
		return nil
	}
	if setting.Sites, err = e.backends.Caches.Sites(ctx); err != nil {
		return fmt.Errorf("read where caches may lie: %w", err)
	}
	return nil
}
