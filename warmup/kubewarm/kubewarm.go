// Package kubewarm keeps caches in directories of the nodes.
//
// A [Warmer] makes, shows and deletes their versions with pods that run as root in
// Paddock's namespace, which must allow hostPath volumes. It runs a warm-up in
// the tenant's namespace, where it passes Pod Security "restricted". [Volumes]
// gives the tenant claims on each cache, and no other way to the node's disk.
//
// The Warmer needs the rights create, delete, get, list and watch on pods, and those and update on
// the ConfigMaps of Paddock's namespace. Volumes needs list and watch on pods, configmaps and secrets,
// list on events, and create, delete, get, list, patch and watch on persistentvolumes and persistentvolumeclaims.
// A [Relay] needs the Warmer's rights on pods and, in Paddock's namespace, create on secrets and get on pods/log.
package kubewarm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/warmup"
)

// The defaults of [Options].
const (
	DefaultCacheRoot   = "/var/lib/paddock"
	DefaultHelperImage = nodetask.HelperImage
)

// Options configure a [Warmer], its [Volumes] and its [Relay] alike. The zero value works.
type Options struct {
	// CacheRoot is the directory on each node that holds the caches. It must be
	// Paddock's alone: a directory in it that is named by a UID, and that no record knows of, is deleted.
	CacheRoot string
	// HelperImage makes, shows and deletes directories. It needs the tools of BusyBox.
	HelperImage string
	// AgentImage has the program examples/agent at /paddock-agent. Only a [Relay] needs it.
	// AgentPullSecrets are Secrets in Paddock's namespace that pull it.
	AgentImage       string
	AgentPullSecrets []string
	// MutatePod adjusts each pod before it is created, and may be called
	// concurrently. It must keep the containers' names. It also sees a sample of a
	// warm-up's pod, which shows to whom it gives the cache's directory.
	MutatePod func(*corev1.Pod)
}

func (o Options) complete() (Options, error) {
	o.CacheRoot, o.HelperImage = path.Clean(cmp.Or(o.CacheRoot, DefaultCacheRoot)), cmp.Or(o.HelperImage, DefaultHelperImage)
	if !path.IsAbs(o.CacheRoot) || o.CacheRoot == "/" {
		return o, fmt.Errorf("cache root %q must be an absolute path other than /, such as %s", o.CacheRoot, DefaultCacheRoot)
	}
	if _, err := reference.ParseNormalizedNamed(o.HelperImage); err != nil {
		return o, fmt.Errorf("helper image %q: %w", o.HelperImage, err)
	}
	return o, nil
}

// Warmer is a [warmup.CacheWarmer] and a [paddock.Notifier].
type Warmer struct {
	opts   Options
	runner *nodetask.Runner
	sites  *siteBook
}

var (
	_ warmup.CacheWarmer = (*Warmer)(nil)
	_ paddock.Notifier   = (*Warmer)(nil)
)

// New returns a warmer without making a request.
func New(c *kube.Client, opts Options) (*Warmer, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, err
	}
	runner, err := nodetask.New(c, nodetask.Kind{Name: "cache", Judge: judge}, opts.MutatePod)
	if err != nil {
		return nil, err
	}
	sites, err := newSiteBook(kubecache.Of(c))
	if err != nil {
		return nil, err
	}
	return &Warmer{opts, runner, sites}, nil
}

// CacheRoot implements [warmup.CacheWarmer].
func (w *Warmer) CacheRoot() string { return w.opts.CacheRoot }

// Observe implements [warmup.CacheWarmer].
func (w *Warmer) Observe(ctx context.Context, owner paddock.Owner) ([]paddock.Task, error) {
	return w.runner.Observe(ctx, owner)
}

// Start implements [warmup.CacheWarmer].
func (w *Warmer) Start(ctx context.Context, r warmup.Request) error {
	var err error
	if r.Dirs, err = w.withActualUsers(ctx, r); err != nil {
		return err
	}
	pod, err := w.opts.pod(r)
	if err != nil {
		return err
	}
	if r.Run != nil {
		return w.runner.Start(ctx, r.TaskRequest, nodetask.Template{Pod: pod, Least: nodetask.Least(r.Run.Resources)})
	}
	// A cache that has filled the disk is the likeliest cause of pressure, and only deleting it ends that.
	deletes := len(r.Purge) > 0
	return w.runner.Start(ctx, r.TaskRequest, nodetask.Template{Pod: pod, Least: nodetask.CPUAndMemory("100m", "64Mi"), DespitePressure: deletes})
}

// withActualUsers gives each directory to the user as whom its warm-up will really run.
func (w *Warmer) withActualUsers(ctx context.Context, r warmup.Request) ([]warmup.Dir, error) {
	dirs := slices.Clone(r.Dirs)
	actual := map[int64]int64{}
	for i, dir := range dirs {
		if dir.Scratch {
			continue
		}
		if _, known := actual[dir.User]; !known {
			user, err := w.runner.UserFor(ctx, r.TaskRequest, w.opts.sampleRun(dir.User))
			if err != nil {
				return nil, err
			}
			actual[dir.User] = user
		}
		dirs[i].User = actual[dir.User]
	}
	return dirs, nil
}

func (o Options) pod(r warmup.Request) (*corev1.Pod, error) {
	asked := 0
	for _, set := range []bool{len(r.Dirs) > 0, r.Run != nil, len(r.Show) > 0, len(r.Purge) > 0} {
		if set {
			asked++
		}
	}
	switch {
	case asked != 1:
		return nil, errors.New("a request needs exactly one of Dirs, Run, Show and Purge")
	case r.Run != nil:
		return runPod(r)
	default:
		return o.trustedPod(r)
	}
}

// Remove implements [warmup.CacheWarmer].
func (w *Warmer) Remove(ctx context.Context, key paddock.TaskKey) error {
	return w.runner.Remove(ctx, key)
}

// Sites implements [warmup.CacheWarmer].
func (w *Warmer) Sites(ctx context.Context) (warmup.Sites, error) { return w.sites.read(ctx) }

// ChangeSites implements [warmup.CacheWarmer].
func (w *Warmer) ChangeSites(ctx context.Context, change warmup.SiteChange) error {
	return w.sites.change(ctx, change)
}

// Notify implements [paddock.Notifier].
func (w *Warmer) Notify(fn func(paddock.Event)) {
	w.runner.Notify(fn)
	w.sites.notify(fn)
}
