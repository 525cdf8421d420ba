package kubeengine

// This file converts between an engine's options and the pool's settings. It makes no request.

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine/internal/settings"
	"github.com/paddock/paddock/warmup/kubewarm"
)

// withDefaults fills in every setting that is still zero.
func withDefaults(opts Options) Options {
	opts.Namespace = cmp.Or(opts.Namespace, kube.DefaultNamespace)
	opts.Pool = kubecache.Pool(opts.Pool)
	opts.Store = cmp.Or(opts.Store, StoreNodes)
	opts.Queue = cmp.Or(opts.Queue, QueueBuiltin)
	opts.CacheRoot = cmp.Or(opts.CacheRoot, kubewarm.DefaultCacheRoot)
	opts.HelperImage = cmp.Or(opts.HelperImage, kubewarm.DefaultHelperImage)
	opts.PodSecurity = cmp.Or(opts.PodSecurity, kubeisolation.Baseline)
	opts.Lifecycle = opts.Lifecycle.WithDefaults()
	return opts
}

// settingsOf returns those of options that have their defaults, but for the tickets and the checks.
func settingsOf(opts *Options) settings.Settings {
	l := &opts.Lifecycle
	return settings.Settings{
		Pool: opts.Pool.String(), Store: string(opts.Store), Queue: string(opts.Queue),
		CacheRoot: path.Clean(opts.CacheRoot), HelperImage: opts.HelperImage, HelperPodPatch: opts.HelperPodPatch,
		Guard: !opts.NoGuard, ExemptNamespaces: opts.ExemptNamespaces,
		MaxAfter: metav1.Duration{Duration: l.MaxAfter}, MaxNotice: metav1.Duration{Duration: l.MaxNotice},
		MaxGrace: metav1.Duration{Duration: l.MaxGrace}, MaxKeep: metav1.Duration{Duration: l.MaxKeep},
		Sharing:     &settings.Sharing{NodeType: l.Sharing.TypeLabel, Topology: l.Sharing.Topology, HalfLife: metav1.Duration{Duration: l.Sharing.HalfLife}},
		ForeignPods: string(l.ForeignPods), PodSecurity: string(opts.PodSecurity), Tolerations: l.Tolerations, Kinds: opts.Kinds,
		AgentImage: opts.AgentImage, AgentPullSecrets: opts.AgentPullSecrets,
	}
}

// follow fills in the options that are zero from the pool's settings, whose selector is given.
func follow(opts Options, pool labels.Selector, s *settings.Settings) Options {
	if opts.Pool == nil {
		opts.Pool = pool
	}
	opts.Store = cmp.Or(opts.Store, Store(s.Store))
	opts.Queue = cmp.Or(opts.Queue, Queue(s.Queue))
	opts.CacheRoot = cmp.Or(opts.CacheRoot, s.CacheRoot)
	opts.HelperImage = cmp.Or(opts.HelperImage, s.HelperImage)
	if opts.AgentImage == "" {
		opts.AgentImage, opts.AgentPullSecrets = s.AgentImage, s.AgentPullSecrets
	}
	if opts.HelperPodPatch == nil {
		opts.HelperPodPatch = s.HelperPodPatch
	}
	opts.NoGuard = opts.NoGuard || !opts.Guard && !s.Guard
	if opts.ExemptNamespaces == nil {
		opts.ExemptNamespaces = s.ExemptNamespaces
	}
	opts.PodSecurity = cmp.Or(opts.PodSecurity, kubeisolation.PodSecurity(s.PodSecurity))
	if opts.Kinds == nil {
		opts.Kinds = s.Kinds
	}

	l := &opts.Lifecycle
	l.MaxAfter, l.MaxNotice = cmp.Or(l.MaxAfter, s.MaxAfter.Duration), cmp.Or(l.MaxNotice, s.MaxNotice.Duration)
	l.MaxGrace, l.MaxKeep = cmp.Or(l.MaxGrace, s.MaxGrace.Duration), cmp.Or(l.MaxKeep, s.MaxKeep.Duration)
	l.ForeignPods = cmp.Or(l.ForeignPods, isolation.ForeignPodPolicy(s.ForeignPods))
	if l.Tolerations == nil {
		l.Tolerations = s.Tolerations
	}
	if s.Sharing != nil {
		followSharing(l, s.Sharing)
	}
	return opts
}

func followSharing(l *lifecycle.Options, s *settings.Sharing) {
	l.Sharing.TypeLabel = cmp.Or(l.Sharing.TypeLabel, s.NodeType)
	if l.Sharing.Topology == nil {
		l.Sharing.Topology = append([]string{}, s.Topology...) // Nil would get the default.
	}
	if l.Sharing.HalfLife == 0 && !l.NoFairShare {
		l.Sharing.HalfLife, l.NoFairShare = s.HalfLife.Duration, s.HalfLife.Duration == 0
	}
}

// differences describes each binding setting in which a manager departs from the pool.
func differences(told, pool *settings.Settings) (found []string) {
	compare := func(name, told, pool string) {
		if told != pool {
			found = append(found, fmt.Sprintf("%s is %q, not %q", name, pool, told))
		}
	}
	compareCap := func(name string, told, pool time.Duration) { compare(name, told.String(), pool.String()) }
	onOff := map[bool]string{true: "on", false: "off"}

	compare("the selector", told.Pool, pool.Pool)
	compare("the store", told.Store, pool.Store)
	compare("the queue", told.Queue, pool.Queue)
	compare("the cache root", told.CacheRoot, pool.CacheRoot)
	compare("the helper image", told.HelperImage, pool.HelperImage)
	compare("the guard", onOff[told.Guard], onOff[pool.Guard])
	compare("the list of exempt namespaces", asSet(told.ExemptNamespaces), asSet(pool.ExemptNamespaces))
	compareCap("the longest preemptible.after", told.MaxAfter.Duration, pool.MaxAfter.Duration)
	compareCap("the longest notice", told.MaxNotice.Duration, pool.MaxNotice.Duration)
	compareCap("the longest grace period", told.MaxGrace.Duration, pool.MaxGrace.Duration)
	compareCap("the longest keep", told.MaxKeep.Duration, pool.MaxKeep.Duration)
	if pool.Sharing != nil {
		compare("the label of node types", told.Sharing.NodeType, pool.Sharing.NodeType)
		compare("the topology", strings.Join(told.Sharing.Topology, ","), strings.Join(pool.Sharing.Topology, ","))
		compareCap("the half-life of fair share", told.Sharing.HalfLife.Duration, pool.Sharing.HalfLife.Duration)
	}
	if !slices.Equal(canonical(told.HelperPodPatch), canonical(pool.HelperPodPatch)) {
		found = append(found, "the patch for helper pods is another") // It may be long, and hold secrets.
	}
	return found
}

func asSet(names []string) string { return strings.Join(sets.List(sets.New(names...)), ",") }

// canonical returns a patch with its keys sorted and no spaces.
func canonical(patch json.RawMessage) []byte {
	var fields map[string]any
	if json.Unmarshal(patch, &fields) != nil || len(fields) == 0 {
		return nil
	}
	text, _ := json.Marshal(fields) // It has just been JSON.
	return text
}
