package kubeisolation

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/kube"
)

type (
	policy  = admissionv1.ValidatingAdmissionPolicy
	binding = admissionv1.ValidatingAdmissionPolicyBinding
)

// Guard is an [isolation.Guard] made of a ValidatingAdmissionPolicy and, in
// Paddock's namespace, one ConfigMap of node names for each cluster.
//
// It refuses to create a pod with a guarded node's name, and to bind a pod to
// one, unless the pod is static or its namespace is the tenant's, kube-*,
// Paddock's own, among [kube.Options.ExemptNamespaces], or has the
// [paddock.ExemptLabel]. That goes for DaemonSets too: a binding does not say what
// made its pod, and any tenant could make one. [Guard.SpareAgents] makes an exception
// for those that were there first. Pods that already run are left alone.
//
// The API server follows a change to a ConfigMap within moments, and takes about
// a second to load the policy. The policy stays when the last guard is removed,
// and then refuses nothing.
type Guard struct {
	cache     *kubecache.Cache
	events    listeners
	namespace string
	// exempt is the pattern of the further exempt namespaces, or empty.
	exempt   string
	params   *keeper[*corev1.ConfigMap]
	policies *keeper[*policy]
	bindings *keeper[*binding]
	idle     *idleLists
	// These are nil without [Guard.SpareAgents].
	agents   *agents
	refusals *refusals

	anchor, plain, exempting, onIdle boundPolicy
	// repairing keeps many clusters from repairing what they share at once.
	repairing sync.Mutex
	// repaired is when this program last wrote a policy or a binding. It goes with repairing.
	repaired time.Time
}

// loadTime covers the API server's timer: it compiles changed policies once a second, and tells nobody when it has.
const loadTime = 1500 * time.Millisecond

type boundPolicy struct {
	policy  *policy
	binding *binding
}

var (
	_ isolation.Guard  = (*Guard)(nil)
	_ paddock.Notifier = (*Guard)(nil)
)

// NewGuard returns a Guard. It creates nothing until it is first asked to write.
func NewGuard(c *kube.Client) (*Guard, error) {
	cache := kubecache.Of(c)
	g := &Guard{cache: cache, namespace: cache.Namespace(), exempt: cache.Exempt().Pattern()}
	bind := func(p *policy) boundPolicy { return boundPolicy{p, policyBinding(p.Name, g.namespace)} }
	g.anchor, g.plain, g.exempting = bind(anchorPolicy()), bind(guardPolicy()), bind(exemptingPolicy())
	g.onIdle = boundPolicy{idlePolicy(), idleBinding(g.namespace)}

	var errs [4]error
	g.params, errs[0] = keep(cache, nodeLists, kubecache.Scope{Namespace: g.namespace, Labels: guardLabel}, g.listChanged)
	g.policies, errs[1] = keep(cache, kind[*policy]{
		name: "ValidatingAdmissionPolicy", empty: &policy{},
		same: func(a, b *policy) bool { return equality.Semantic.DeepEqual(a.Spec, b.Spec) },
		fill: func(dst, src *policy) { dst.Spec = src.Spec },
	}, kubecache.Scope{Labels: policyLabel}, func(p *policy) { g.sharedChanged(p.Name) })
	g.bindings, errs[2] = keep(cache, kind[*binding]{
		name: "ValidatingAdmissionPolicyBinding", empty: &binding{},
		same: func(a, b *binding) bool { return equality.Semantic.DeepEqual(a.Spec, b.Spec) },
		fill: func(dst, src *binding) { dst.Spec = src.Spec },
	}, kubecache.Scope{Labels: policyLabel}, func(b *binding) { g.sharedChanged(b.Name) })
	g.idle, errs[3] = watchIdleLists(cache, &g.events)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	return g, nil
}

// SpareAgents lets the namespaces pass that had a DaemonSet when the guard came on, until a cluster uses
// one or a queue lists it. It also has List tell of the DaemonSets that are refused. queues may be nil.
//
// Call it before any other method. It needs the rights to list DaemonSets, and to
// list and watch pods, namespaces and ServiceAccounts.
func (g *Guard) SpareAgents(queues Queues) (err error) {
	if g.agents, err = watchAgents(g.cache, g.bindings.view, func() { g.events.send(paddock.Event{All: true}) }); err != nil {
		return err
	}
	g.agents.queues = queues
	g.refusals, err = watchRefusals(g.cache, &g.events)
	return err
}

// Notify implements [paddock.Notifier].
func (g *Guard) Notify(fn func(paddock.Event)) { g.events.add(fn) }

func (g *Guard) listChanged(m *corev1.ConfigMap) {
	g.events.wake(madeFor(m).UID)
	if g.idle.pool.Load() != nil {
		g.events.send(paddock.Event{Pool: true})
	}
}

func (g *Guard) sharedChanged(name string) {
	for _, s := range [...]boundPolicy{g.anchor, g.plain, g.exempting, g.onIdle} {
		if s.policy.Name == name || s.binding.Name == name {
			g.events.send(paddock.Event{All: true})
		}
	}
}

// policiesFor returns those that a cluster's list needs, in the order of creation.
func (g *Guard) policiesFor(e exemptions) []boundPolicy {
	if e.pattern() == "" {
		return []boundPolicy{g.anchor, g.plain}
	}
	return []boundPolicy{g.anchor, g.plain, g.exempting}
}

// List implements [isolation.Guard]. A guard whose policy, binding, marks or exemptions need repair, or
// whose nodes are still among the idle ones, has no Namespace, so that it differs from any that is wanted.
func (g *Guard) List(ctx context.Context, owner paddock.Owner) ([]isolation.Guarded, error) {
	found, err := g.paramsOf(ctx, owner)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	agents, settled, err := g.agents.current(ctx)
	if err != nil {
		return nil, err
	}
	exempt := g.exemptions(agents)
	enforced, err := g.enforced(ctx, g.policiesFor(exempt))
	if err != nil {
		return nil, err
	}
	guards := make([]isolation.Guarded, len(found))
	for i, m := range found {
		guard := isolation.Guarded{Owner: madeFor(m), Nodes: guardedNodes(m)}
		closing, err := othersWith(ctx, g.idle.view, guard)
		if err != nil {
			return nil, err
		}
		intact := m.Labels[guardLabel] == string(guard.Owner.UID) && exemptionsOf(m) == exempt && len(closing) == 0
		if owner.UID != "" && guard.Owner.Manager == "" {
			guard.Owner, intact = owner, false
		}
		if settled && enforced && intact {
			guard.Namespace = m.Data[namespaceKey]
		}
		if guard.Refused, err = g.refusals.on(ctx, guard.Nodes); err != nil {
			return nil, err
		}
		guards[i] = guard
	}
	return guards, nil
}

func (g *Guard) paramsOf(ctx context.Context, owner paddock.Owner) ([]*corev1.ConfigMap, error) {
	if owner.UID != "" {
		return g.params.of(ctx, owner.UID)
	}
	all, err := g.params.view.List(ctx)
	return slices.DeleteFunc(all, func(m *corev1.ConfigMap) bool {
		made := madeFor(m)
		return terminating(m) || made.UID == "" || made.Manager != owner.Manager
	}), err
}

func (g *Guard) enforced(ctx context.Context, policies []boundPolicy) (bool, error) {
	for _, s := range policies {
		if ok, err := g.policies.current(ctx, s.policy); !ok {
			return false, err
		}
		if ok, err := g.bindings.current(ctx, s.binding); !ok {
			return false, err
		}
	}
	return true, nil
}

func (g *Guard) enforce(ctx context.Context, policies []boundPolicy) error {
	g.repairing.Lock()
	defer g.repairing.Unlock()
	if enforced, err := g.enforced(ctx, policies); enforced || err != nil {
		return err
	}
	defer func() { g.repaired = time.Now() }()
	for _, s := range policies {
		if err := g.policies.ensure(ctx, s.policy); err != nil {
			return err
		}
		if err := g.bindings.ensure(ctx, s.binding); err != nil {
			return err
		}
	}
	return nil
}

// Set implements [isolation.Guard]. It also creates or repairs the policy.
func (g *Guard) Set(ctx context.Context, guard isolation.Guarded) error {
	if g.idle.pool.Load() != nil {
		g.idle.moving.Lock()
		defer g.idle.moving.Unlock()
	}
	found, err := g.params.of(ctx, guard.Owner.UID)
	if err != nil {
		return err
	}
	if err := g.idle.takeBack(ctx, found, guard.Nodes); err != nil {
		return err
	}
	if len(guard.Nodes) == 0 {
		for _, m := range found {
			err = errors.Join(err, g.params.remove(ctx, m))
		}
		return err
	}

	agents, err := g.agents.settle(ctx, guard.Owner.Manager)
	if err != nil {
		return err
	}
	// A Node that was deleted and came back may be in the list of a cluster whose program is not running.
	if err := takeFromOthers(ctx, g.params.view, guard); err != nil {
		return err
	}
	exempt, params := g.exemptions(agents), guardParams(guard, g.namespace)
	params.Data = exempt.apply(params.Data)
	// The list goes first, so that a node can leave it while the policy is beyond repair.
	if err := g.params.ensure(ctx, params); err != nil {
		return err
	}
	if err := g.enforce(ctx, g.policiesFor(exempt)); err != nil {
		return err
	}
	if err := takeFromOthers(ctx, g.idle.view, guard); err != nil {
		return err
	}
	return g.awaitLoad(ctx)
}

// awaitLoad keeps nodes from counting as guarded by a policy that is not yet in force.
func (g *Guard) awaitLoad(ctx context.Context) error {
	g.repairing.Lock()
	left := time.Until(g.repaired.Add(loadTime))
	g.repairing.Unlock()
	select {
	case <-time.After(left):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Tend turns the guard on ahead of the first cluster: it notes the agents, and has the API server load the
// policies. Later calls keep both current. It does nothing without [Guard.SpareAgents], or without Paddock's namespace.
func (g *Guard) Tend(ctx context.Context, manager string) error {
	if ok, err := g.agents.canBeStored(ctx); !ok {
		return err
	}
	agents, err := g.agents.settle(ctx, manager)
	if err != nil {
		return err
	}
	exempt := g.exemptions(agents)
	if err := g.enforce(ctx, g.policiesFor(exempt)); err != nil {
		return err
	}
	return g.narrowLists(ctx, exempt.agents)
}

// narrowLists takes those that are agents no more out of all lists, since the program that keeps one may not be running.
func (g *Guard) narrowLists(ctx context.Context, agents string) error {
	lists, err := g.params.view.List(ctx)
	for _, m := range lists {
		// The agents only become fewer, so a list with a shorter pattern knows more than this program.
		exempt := exemptionsOf(m)
		if len(exempt.agents) <= len(agents) {
			continue
		}
		exempt.agents = agents
		data := guardParams(isolation.Guarded{Namespace: m.Data[namespaceKey], Nodes: guardedNodes(m)}, g.namespace).Data
		err = errors.Join(err, rewrite(ctx, g.params.view, m, exempt.apply(data)))
	}
	return err
}

// Agents returns, sorted, the namespaces that pass for their DaemonSets, or that
// would if the guard came on now. It writes nothing.
func (g *Guard) Agents(ctx context.Context) ([]string, error) {
	if g.agents == nil {
		return nil, nil
	}
	names, _, err := g.agents.due(ctx)
	return names, err
}
