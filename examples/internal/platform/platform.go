// Package platform has the flags with which the operator and paddockctl describe
// the Kubernetes cluster that they run on. The operator publishes its own, and paddockctl follows those.
package platform

import (
	"errors"
	"flag"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/duration"
	"github.com/paddock/paddock/internal/exempt"
	"github.com/paddock/paddock/internal/podpatch"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/isolation/kubeisolation"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/warmup/kubewarm"
)

// Flags holds the values as they were given.
type Flags struct {
	namespace, store, pool, foreignPods string
	helperImage, cacheRoot, podPatch    string
	agentImage                          string
	agentPullSecrets                    list
	queue, podSecurity                  string
	tolerations, exempt                 list
	guard                               bool

	maxAfter, maxNotice, maxGrace, maxKeep time.Duration

	nodeType, topology string
	halfLife           time.Duration
}

// list is a flag that may be repeated, and takes several values with commas between them.
type list []string

func (l *list) String() string { return strings.Join(*l, ",") }

// Type names the flag's argument in paddockctl's help.
func (l *list) Type() string { return "list" }

func (l *list) Set(values string) error {
	for value := range strings.SplitSeq(values, ",") {
		if value = strings.TrimSpace(value); value != "" {
			*l = append(*l, value)
		}
	}
	return nil
}

// Bind adds the flags to a set.
func (f *Flags) Bind(set *flag.FlagSet) {
	set.StringVar(&f.namespace, "namespace", kube.DefaultNamespace, "Paddock's own namespace, for its Leases, its settings and the pods that run as root; not a tenant's")
	set.StringVar(&f.store, "store", string(kubeengine.StoreNodes), "Where claims are recorded: nodes or inventory. Change it only while no node is claimed or quarantined")
	set.StringVar(&f.pool, "pool", paddock.PoolLabel, "Label selector of the nodes that can be claimed")
	set.Var(&f.tolerations, "tolerations", "The pool's taints that every cluster tolerates, each as KEY[=VALUE][:EFFECT]. Once there are any, a node with another taint is not used")
	set.StringVar(&f.foreignPods, "foreign-pods", string(isolation.Wait), "What to do about others' pods on a claimed node: Wait, Evict or Ignore. Under Wait, an idle node that has any is not granted")
	set.Var(&f.exempt, "exempt-namespaces", "Further namespaces whose pods may run on claimed nodes: names, or prefixes such as openshift-*")
	set.BoolVar(&f.guard, "guard", true, "Have the API server refuse others' pods on claimed nodes; --guard=false turns that off")
	set.StringVar(&f.podSecurity, "pod-security", string(kubeisolation.Baseline), "The Pod Security level of the namespaces that Paddock creates: baseline, restricted or privileged")
	set.StringVar(&f.helperImage, "helper-image", kubewarm.DefaultHelperImage, "Image that prepares and wipes caches")
	set.StringVar(&f.agentImage, "agent-image", "", "Image with /paddock-agent, which copies caches between nodes for fill: Once. The operator's own image has it")
	set.Var(&f.agentPullSecrets, "agent-pull-secrets", "Secrets in Paddock's namespace that pull the agent's image")
	set.StringVar(&f.podPatch, "helper-pod-patch", "", "A `file` with a strategic merge patch for each helper pod, read at the start")
	set.StringVar(&f.cacheRoot, "cache-root", kubewarm.DefaultCacheRoot, "Directory of the caches on each node, and of nothing else. Change it only while no node is claimed or quarantined")
	set.StringVar(&f.queue, "queue", "", "Who keeps the quotas: builtin, which is the default, or kueue")
	set.StringVar(&f.nodeType, "node-type", corev1.LabelInstanceTypeStable, "The `label` whose value is a node's type, for quota, usage and packing")
	set.StringVar(&f.topology, "topology", corev1.LabelTopologyZone, "The `labels` that clusters are packed by, the widest first, such as zone,rack. If empty, they are packed by type alone")
	set.Var(duration.Flag(&f.halfLife, 7*24*time.Hour), "fair-share-half-life", "The time after which use counts half in fair share; 0 turns that off")
	set.Var(duration.Flag(&f.maxAfter, time.Hour), "max-after", "The longest preemptible.after that a cluster gets")
	set.Var(duration.Flag(&f.maxNotice, 10*time.Minute), "max-notice", "The longest preemptible.notice that a cluster gets")
	set.Var(duration.Flag(&f.maxGrace, 30*time.Second), "max-grace", "The longest grace period that a pod gets once its cluster's notice or duration is over")
	set.Var(duration.Flag(&f.maxKeep, 7*24*time.Hour), "max-keep", "The longest that a cache is kept on a node after its release")
}

// Options returns what the flags say. Its errors name the flag, which an engine's cannot.
func (f *Flags) Options(manager string) (kubeengine.Options, error) {
	opts := kubeengine.Options{
		Lifecycle: lifecycle.Options{
			Manager: manager, ForeignPods: isolation.ForeignPodPolicy(f.foreignPods),
			MaxAfter: f.maxAfter, MaxNotice: f.maxNotice, MaxGrace: f.maxGrace, MaxKeep: f.maxKeep, NoFairShare: f.halfLife == 0,
		},
		Namespace: f.namespace, ExemptNamespaces: f.exempt, Store: kubeengine.Store(f.store), NoGuard: !f.guard,
		PodSecurity: kubeisolation.PodSecurity(f.podSecurity), HelperImage: f.helperImage, CacheRoot: f.cacheRoot,
		AgentImage: f.agentImage, AgentPullSecrets: f.agentPullSecrets,
	}
	err := f.validate()
	if err != nil {
		return opts, err
	}
	if opts.Queue, err = parseQueue(f.queue); err != nil {
		return opts, err
	}
	if opts.Lifecycle.Sharing, err = f.sharing(); err != nil {
		return opts, err
	}
	if opts.Pool, err = labels.Parse(f.pool); err != nil {
		return opts, fmt.Errorf("--pool is not a label selector: %w", err)
	}
	if opts.Pool.Empty() {
		return opts, errors.New("--pool is empty, which would select every node; give a label selector")
	}
	for _, text := range f.tolerations {
		toleration, err := parseToleration(text)
		if err != nil {
			return opts, fmt.Errorf("--tolerations has %q: %w", text, err)
		}
		opts.Lifecycle.Tolerations = append(opts.Lifecycle.Tolerations, toleration)
	}
	if f.podPatch != "" {
		if opts.HelperPodPatch, err = podpatch.Read(f.podPatch); err != nil {
			return opts, fmt.Errorf("--helper-pod-patch: %w", err)
		}
	}
	return opts, nil
}

// Given is [Flags.Options] for a program that follows the pool's settings. It leaves zero
// the option of each flag that was not given, and sets that of one that was even if it is empty.
func (f *Flags) Given(manager string, isGiven func(flag string) bool) (kubeengine.Options, error) {
	all, err := f.Options(manager)
	opts := kubeengine.Options{Lifecycle: lifecycle.Options{Manager: manager}, Queue: all.Queue, HelperPodPatch: all.HelperPodPatch}
	for name, take := range map[string]func(){
		"namespace":            func() { opts.Namespace = all.Namespace },
		"store":                func() { opts.Store = all.Store },
		"pool":                 func() { opts.Pool = all.Pool },
		"tolerations":          func() { opts.Lifecycle.Tolerations = append([]corev1.Toleration{}, all.Lifecycle.Tolerations...) },
		"foreign-pods":         func() { opts.Lifecycle.ForeignPods = all.Lifecycle.ForeignPods },
		"exempt-namespaces":    func() { opts.ExemptNamespaces = append([]string{}, all.ExemptNamespaces...) },
		"guard":                func() { opts.Guard, opts.NoGuard = f.guard, !f.guard },
		"pod-security":         func() { opts.PodSecurity = all.PodSecurity },
		"helper-image":         func() { opts.HelperImage = all.HelperImage },
		"agent-image":          func() { opts.AgentImage = all.AgentImage },
		"agent-pull-secrets":   func() { opts.AgentPullSecrets = all.AgentPullSecrets },
		"cache-root":           func() { opts.CacheRoot = all.CacheRoot },
		"node-type":            func() { opts.Lifecycle.Sharing.TypeLabel = all.Lifecycle.Sharing.TypeLabel },
		"topology":             func() { opts.Lifecycle.Sharing.Topology = all.Lifecycle.Sharing.Topology },
		"fair-share-half-life": func() { opts.Lifecycle.Sharing.HalfLife, opts.Lifecycle.NoFairShare = f.halfLife, f.halfLife == 0 },
		"max-after":            func() { opts.Lifecycle.MaxAfter = f.maxAfter },
		"max-notice":           func() { opts.Lifecycle.MaxNotice = f.maxNotice },
		"max-grace":            func() { opts.Lifecycle.MaxGrace = f.maxGrace },
		"max-keep":             func() { opts.Lifecycle.MaxKeep = f.maxKeep },
	} {
		if isGiven(name) {
			take()
		}
	}
	return opts, err
}

func (f *Flags) sharing() (queue.Policy, error) {
	levels := list{} // An empty --topology means none, and nil would get the default.
	_ = levels.Set(f.topology)
	policy := queue.Policy{TypeLabel: f.nodeType, Topology: levels, HalfLife: f.halfLife}
	if f.halfLife < 0 {
		return policy, fmt.Errorf("--fair-share-half-life is %v; give a time such as 7d, or 0 to turn fair share off", f.halfLife)
	}
	if len(validation.IsQualifiedName(f.nodeType)) > 0 {
		return policy, fmt.Errorf("--node-type is %q; give the key of a label, such as %s", f.nodeType, corev1.LabelInstanceTypeStable)
	}
	for i, label := range levels {
		switch {
		case len(validation.IsQualifiedName(label)) > 0:
			return policy, fmt.Errorf("--topology has %q; give keys of labels, such as %s", label, corev1.LabelTopologyZone)
		case label == f.nodeType:
			return policy, fmt.Errorf("--topology has %q, which is --node-type and so the widest level already; leave it out", label)
		case slices.Contains(levels[:i], label):
			return policy, fmt.Errorf("--topology has %q twice", label)
		}
	}
	return policy, nil
}

func parseQueue(name string) (kubeengine.Queue, error) {
	switch kind := kubeengine.Queue(name); kind {
	case "", "off": // Every pool has a queue, so neither names one.
		return "", nil
	case kubeengine.QueueBuiltin, kubeengine.QueueKueue:
		return kind, nil
	}
	return "", fmt.Errorf("--queue is %q; give builtin or kueue. A cluster names the queue that it waits in with spec.queue", name)
}

func (f *Flags) validate() error {
	store, policy := kubeengine.Store(f.store), isolation.ForeignPodPolicy(f.foreignPods)
	switch {
	case store != kubeengine.StoreNodes && store != kubeengine.StoreInventory:
		return fmt.Errorf("--store is %q; give nodes or inventory", f.store)
	case policy != isolation.Wait && policy != isolation.Evict && policy != isolation.Ignore:
		return fmt.Errorf("--foreign-pods is %q; give Wait, Evict or Ignore", f.foreignPods)
	case !kubeisolation.PodSecurity(f.podSecurity).Valid():
		return fmt.Errorf("--pod-security is %q; give baseline, restricted or privileged", f.podSecurity)
	case len(validation.IsDNS1123Label(f.namespace)) > 0:
		return fmt.Errorf("--namespace is %q; give the name of Paddock's own, such as %s", f.namespace, kube.DefaultNamespace)
	case !path.IsAbs(f.cacheRoot) || path.Clean(f.cacheRoot) == "/":
		return fmt.Errorf("--cache-root is %q; give an absolute path other than /, such as %s", f.cacheRoot, kubewarm.DefaultCacheRoot)
	}
	if _, err := reference.ParseNormalizedNamed(f.helperImage); err != nil {
		return fmt.Errorf("--helper-image is %q: %w", f.helperImage, err)
	}
	if _, err := reference.ParseNormalizedNamed(f.agentImage); err != nil && f.agentImage != "" {
		return fmt.Errorf("--agent-image is %q: %w", f.agentImage, err)
	}
	if len(f.agentPullSecrets) > 0 && f.agentImage == "" {
		return errors.New("--agent-pull-secrets needs --agent-image")
	}
	if _, err := exempt.Parse(f.exempt.String()); err != nil {
		return fmt.Errorf("--exempt-namespaces: %w", err)
	}
	return errors.Join(
		Positive("--max-after", f.maxAfter), Positive("--max-notice", f.maxNotice),
		Positive("--max-grace", f.maxGrace), Positive("--max-keep", f.maxKeep),
	)
}

// Positive refuses a flag's time unless it is longer than zero, which the library would take for its default.
func Positive(name string, value time.Duration) error {
	if value <= 0 {
		return fmt.Errorf("%s is %v; give a time longer than zero, such as 1s", name, value)
	}
	return nil
}
