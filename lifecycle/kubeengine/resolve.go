package kubeengine

// This file finds out which pool's settings an engine is bound by, and whether it can honour them.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/internal/lease"
	"github.com/paddock/paddock/internal/specstore"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle/kubeengine/internal/settings"
)

// Resolved is what comes of an engine's options on a Kubernetes cluster.
type Resolved struct {
	// Options have the pool's settings, or else the defaults, in place of those that were left zero.
	Options Options
	// Publisher is the manager whose settings these follow, and ConfigMap is where they are. Both are zero if there is none.
	Publisher string
	ConfigMap types.NamespacedName
	// RequiredChecks names those of the publisher.
	RequiredChecks []string
	// Refusal says why such an engine may not claim nodes. It is nil if it may.
	Refusal error
}

// Resolve reads the pool's settings as an engine with these options does when it starts. It writes nothing.
func Resolve(ctx context.Context, config *rest.Config, opts Options) (Resolved, error) {
	api, err := connect(config)
	if err != nil {
		return Resolved{}, err
	}
	f, err := find(ctx, api, &opts)
	if err != nil {
		return Resolved{}, err
	}
	r := f.resolve(opts)
	r.Refusal = cmp.Or(r.Refusal, f.ticketRefusal())
	return r, nil
}

// Withdraw removes the settings that a manager has published, if any, so that the others work alone again.
// It is for a manager that is gone for good: one that runs publishes them again.
func Withdraw(ctx context.Context, config *rest.Config, manager string) error {
	api, err := connect(config)
	if err != nil {
		return err
	}
	if err := (settings.Store{Client: api.CoreV1()}).Withdraw(ctx, manager); err != nil {
		return fmt.Errorf("withdraw the settings of manager %q: %w", manager, err)
	}
	return nil
}

func connect(config *rest.Config) (kubernetes.Interface, error) {
	client, err := kube.New(config, kube.Options{})
	if err != nil {
		return nil, err
	}
	return kubecache.Of(client).Clientset(), nil
}

// findings are all that an engine learns from the API server before it starts. It starts afresh when they change.
type findings struct {
	// followed is nil for an engine that publishes, or works alone.
	followed *settings.Publication
	// namespace is to be the engine's own. It is empty for the one that it was given, or the default.
	namespace string
	// tickets is empty for an engine that has a pool to itself and keeps them in memory.
	tickets settings.Tickets
	// reservations says that the pool has their definition, and that of Ticket.
	reservations bool
	// unreadable says why it is not known what is published, and noTickets why the pool's tickets are out of reach.
	unreadable, noTickets string

	// places are other managers' ConfigMaps, and overlaps select the Nodes, that could change the above.
	places   map[string]types.NamespacedName
	overlaps []string
}

func find(ctx context.Context, api kubernetes.Interface, opts *Options) (*findings, error) {
	f, store := &findings{}, settings.Store{Client: api.CoreV1()}
	published, places, err := store.List(ctx)
	if apierrors.IsForbidden(err) {
		f.unreadable = err.Error()
	} else if err != nil {
		return nil, fmt.Errorf("read the pool's settings: %w", err)
	}
	if opts.Publish {
		if err := refuseTwin(ctx, api, opts, published); err != nil {
			return nil, err
		}
		delete(places, opts.Lifecycle.Manager)
	}
	if len(places) > 0 {
		f.places = places
	}
	if err := f.choose(ctx, api, opts, published); err != nil {
		return nil, err
	}
	if opts.Namespace == "" && !opts.Publish {
		if f.namespace, err = f.chooseNamespace(ctx, api, opts.Lifecycle.Manager); err != nil {
			return nil, fmt.Errorf("look for Paddock's namespace: %w", err)
		}
	}
	return f, f.findTickets(ctx, api, opts)
}

var errInstalledTwice = errors.New("this manager is installed twice")

// refuseTwin fails if the manager has published in another place, and is not known to have stopped there.
func refuseTwin(ctx context.Context, api kubernetes.Interface, opts *Options, published []settings.Publication) error {
	for i := range published {
		p := &published[i]
		if p.Manager != opts.Lifecycle.Manager || p.ConfigMap == placeOf(opts) {
			continue
		}
		if p.Lease != "" {
			held, err := api.CoordinationV1().Leases(p.ConfigMap.Namespace).Get(ctx, p.Lease, metav1.GetOptions{})
			if apierrors.IsNotFound(err) || err == nil && lease.Holder(held) == "" {
				return nil
			}
		}
		return fmt.Errorf("%w, and waits for the one in namespace %s; %s", errInstalledTwice, p.ConfigMap.Namespace, howToWithdraw(p))
	}
	return nil
}

func howToWithdraw(p *settings.Publication) string {
	return fmt.Sprintf("if that is gone for good, run: kubectl delete configmap -n %s %s", p.ConfigMap.Namespace, p.ConfigMap.Name)
}

// chooseNamespace returns a publisher's, or nothing for the default. A manager stays where it has stored specs.
// Those count only in a namespace of Paddock's, since anybody can make a ConfigMap elsewhere.
func (f *findings) chooseNamespace(ctx context.Context, api kubernetes.Interface, manager string) (string, error) {
	if len(f.places) == 0 {
		return "", nil
	}
	candidates := []string{kube.DefaultNamespace}
	for _, publisher := range slices.Sorted(maps.Keys(f.places)) {
		candidates = append(candidates, f.places[publisher].Namespace)
	}
	for _, namespace := range slices.Compact(candidates) {
		specs, err := api.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: specstore.ManagerLabel + "=" + manager, Limit: 1})
		switch {
		case apierrors.IsForbidden(err):
		case err != nil:
			return "", err
		case len(specs.Items) > 0:
			return namespace, nil
		}
	}
	usual, err := settings.Store{Client: api.CoreV1()}.Namespace(ctx, kube.DefaultNamespace)
	if err != nil || usual != nil || f.followed == nil {
		return "", err
	}
	return f.followed.ConfigMap.Namespace, nil
}

// choose finds the publication that binds the engine. They are given the oldest first.
func (f *findings) choose(ctx context.Context, api kubernetes.Interface, opts *Options, published []settings.Publication) error {
	pool := opts.Pool
	if opts.Publish {
		pool = kubecache.Pool(pool)
		// Of two publishers for one pool, the later gives way.
		if own := slices.IndexFunc(published, func(p settings.Publication) bool { return p.Manager == opts.Lifecycle.Manager }); own >= 0 {
			published = published[:own]
		}
	}
	if len(published) == 0 {
		return nil
	}
	if pool == nil {
		home := cmp.Or(opts.Namespace, kube.DefaultNamespace)
		beside := slices.IndexFunc(published, func(p settings.Publication) bool { return p.ConfigMap.Namespace == home })
		f.followed = &published[max(beside, 0)]
		return nil
	}
	if same := slices.IndexFunc(published, func(p settings.Publication) bool { return p.Pool == pool.String() }); same >= 0 {
		f.followed = &published[same]
		return nil
	}
	for i := range published {
		both := intersection(pool, selectorOf(&published[i])).String()
		f.overlaps = append(f.overlaps, both)
		shared, err := api.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: both, Limit: 1})
		if err != nil {
			return fmt.Errorf("look for nodes that are in two pools: %w", err)
		}
		if len(shared.Items) > 0 {
			f.followed = &published[i]
			break
		}
	}
	return nil
}

// selectorOf takes settings that are too damaged to say for those of the default pool.
func selectorOf(p *settings.Publication) labels.Selector {
	selector, err := labels.Parse(p.Pool)
	if err != nil || p.Pool == "" {
		return kubecache.Pool(nil)
	}
	return selector
}

func intersection(a, b labels.Selector) labels.Selector {
	requirements, _ := b.Requirements()
	return a.DeepCopySelector().Add(requirements...)
}

func (f *findings) resolve(opts Options) Resolved {
	if opts.StandIn {
		opts.Guard, opts.NoGuard, opts.NoLease = true, false, true
	}
	opts.Namespace = cmp.Or(opts.Namespace, f.namespace)
	p := f.followed
	if p == nil {
		r := Resolved{Options: withDefaults(opts)}
		r.Refusal = f.refusal(&r.Options)
		return r
	}
	r := Resolved{Options: withDefaults(follow(opts, selectorOf(p), &p.Settings)), Publisher: p.Manager, ConfigMap: p.ConfigMap}
	r.Options.Publish = false
	for i := range p.RequiredChecks {
		r.RequiredChecks = append(r.RequiredChecks, p.RequiredChecks[i].Name)
	}
	r.Refusal = f.refusal(&r.Options)
	return r
}

const grantRights = "grant this program the rights of today's kubeengine.Rules"

// refusal says why an engine with these options, which are resolved, may not claim nodes.
func (f *findings) refusal(opts *Options) error {
	switch p := f.followed; {
	case opts.StandIn:
		return errors.New("this engine only stands in for a manager that is gone")
	case f.unreadable != "":
		return fmt.Errorf("the pool's settings cannot be read; %s: %s", grantRights, f.unreadable)
	case p == nil:
		return nil
	case p.Fault != "":
		return fmt.Errorf("%s cannot be honoured; upgrade this program, or start that manager to mend them: %s", describe(p), p.Fault)
	}
	told := settingsOf(opts)
	if found := differences(&told, &f.followed.Settings); len(found) > 0 {
		return fmt.Errorf("this program is told otherwise than %s; leave out its own: %s", describe(f.followed), strings.Join(found, "; "))
	}
	return nil
}

func describe(p *settings.Publication) string {
	return fmt.Sprintf("the pool's settings (ConfigMap %s of manager %q)", p.ConfigMap, p.Manager)
}
