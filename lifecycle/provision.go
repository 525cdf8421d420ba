package lifecycle

// This file reads what the pool pass needs to know to grow and shrink the pool.

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// The names of machines that do not exist. No node's name has a space.
const (
	joiningMachine = "joining machine "
	newMachine     = "new machine "
)

// observeMachines reads the provisioner before the nodes are listed, so that a machine's Node is never taken for missing
// only because it joined in between.
func (e *Engine) observeMachines(ctx context.Context, p *poolPass) error {
	b := &e.backends
	if b.Provisioner == nil {
		return nil
	}
	all, err := b.Provisioner.Machines(ctx)
	if err != nil {
		return fmt.Errorf("list machines: %w", err)
	}
	ms := &size.Machines{ByNode: map[string]*provision.Machine{}}
	ms.All = slices.SortedFunc(slices.Values(all), func(a, b provision.Machine) int { return strings.Compare(a.Name, b.Name) })
	for i := range ms.All {
		if m := &ms.All[i]; m.Node != "" {
			ms.ByNode[m.Node] = m
		}
	}
	if ms.Failures, err = b.Ledger.Read(ctx); err != nil {
		return fmt.Errorf("read the ledger of failed machines: %w", err)
	}
	if p.shape, err = b.Provisioner.Shape(ctx); err != nil {
		return fmt.Errorf("read the shape of machines: %w", err)
	}
	p.seen.Machines, p.want.Provisioning = ms, &e.opts.Provisioning
	return nil
}

// observeNeeds asks the queue who would start if all the machines that may be bought were there.
// So machines are bought only for a request that is within its quota, that they match, and that would then fit.
func (e *Engine) observeNeeds(ctx context.Context, p *poolPass) error {
	ms := p.seen.Machines
	if ms == nil {
		return nil
	}
	pool := e.queuePool(p.want.Now, p.seen.Nodes, p.seen.Tickets)
	pool.Reservations = p.round.calendar.inForce
	for i, n := range pool.Nodes {
		if state := n.Record.State; (state == allocator.Wiping || state == allocator.Unfencing) && p.want.Now.Sub(n.Record.Since) < pool.Margin {
			soonIdle := *n.Node
			soonIdle.Record = allocator.Record{}
			pool.Nodes[i] = queue.Node{Node: &soonIdle}
		}
	}
	shape, existing := e.supply.learnShape(p), len(pool.Nodes)
	obtain := func(kind string) {
		n := *shape
		n.Name = fmt.Sprint(kind, len(pool.Nodes))
		pool.Nodes = append(pool.Nodes, queue.Node{Node: &n, Obtainable: true})
	}
	for i := range ms.All {
		if m := &ms.All[i]; size.Joining(m, base.Find(p.seen.Nodes, m.Node)) {
			obtain(joiningMachine)
		}
	}
	p.joining = len(pool.Nodes) - existing
	for range e.opts.Provisioning.Max - len(ms.All) {
		obtain(newMachine)
	}
	slices.SortStableFunc(pool.Nodes, func(a, b queue.Node) int { return strings.Compare(a.String(), b.String()) })
	decision, err := e.askQueue(ctx, pool)
	if err != nil {
		return err
	}
	ms.Needs, ms.Spare = map[types.UID]size.MachineNeed{}, sets.New(decision.Spare...)
	for i := range decision.Changed {
		t := &decision.Changed[i]
		if !t.Grant.Pending() {
			continue
		}
		var need size.MachineNeed
		for _, name := range t.Grant.Nodes {
			if strings.HasPrefix(name, joiningMachine) {
				need.Joining++
			} else if strings.HasPrefix(name, newMachine) {
				need.New++
			}
		}
		if need != (size.MachineNeed{}) {
			ms.Needs[t.Owner.UID] = need
		}
	}
	return nil
}

// supply is what the pool pass tells the clusters' passes about machines. It is safe for concurrent use.
type supply struct {
	mu sync.Mutex
	// shape is nil until the first pool pass.
	shape *allocator.Node
	// bought names the machines' nodes. It is replaced, and never changed.
	bought sets.Set[string]
	// shapeIsNews lasts until clusters have been told, which the pass that learnt it may not get to do.
	shapeIsNews bool
	news        map[types.UID]Problem
}

// learnShape returns a machine as it will be. What the provisioner cannot tell, it takes from one that has joined.
func (s *supply) learnShape(p *poolPass) *allocator.Node {
	s.mu.Lock()
	defer s.mu.Unlock()
	shape := &allocator.Node{
		NodeRef: paddock.NodeRef{UID: "obtainable"}, InPool: true, Ready: true,
		Labels: p.shape.Labels, Taints: p.shape.Taints, Allocatable: p.shape.Allocatable,
	}
	if shape.Allocatable == nil {
		shape.Allocatable = s.mostAllocatable(p)
	}
	s.shapeIsNews = s.shapeIsNews || s.shape == nil || !equality.Semantic.DeepEqual(s.shape.Allocatable, shape.Allocatable)
	s.shape, s.bought = shape, sets.New[string]()
	for _, m := range p.seen.Machines.All {
		s.bought.Insert(m.Node)
	}
	return shape
}

// mostAllocatable returns the most of each resource that a machine has been seen to have, since a device
// can show some time after its node is ready. It is nil until one has been ready.
func (s *supply) mostAllocatable(p *poolPass) (most corev1.ResourceList) {
	if s.shape != nil {
		most = s.shape.Allocatable
	}
	for _, m := range p.seen.Machines.All {
		if n := base.Find(p.seen.Nodes, m.Node); n != nil && n.Ready && len(n.Allocatable) > 0 {
			most = larger(most, n.Allocatable)
		}
	}
	return most
}

func larger(a, b corev1.ResourceList) corev1.ResourceList {
	most := maps.Clone(b)
	for name, quantity := range a {
		if quantity.Cmp(most[name]) > 0 {
			most[name] = quantity
		}
	}
	return most
}

func (s *supply) obtainable() (shape *allocator.Node, bought sets.Set[string]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shape, s.bought
}

func (s *supply) newsFor(owner types.UID) (Problem, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	problem, has := s.news[owner]
	return problem, has
}

// tell replaces the news, and returns whose has changed. A purchase that failed goes before all else.
func (s *supply) tell(news map[types.UID]Problem, done []outcome) (changed []types.UID) {
	for _, o := range done {
		if o.Verb == VerbBuy && o.err != nil {
			for owner := range news {
				news[owner] = Problem{Step: step.Provision, Reason: reason.ProvisioningFailed, Message: o.err.Error()}
			}
			break
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, owner := range slices.Concat(slices.Collect(maps.Keys(news)), slices.Collect(maps.Keys(s.news))) {
		if news[owner] != s.news[owner] {
			changed = append(changed, owner)
		}
	}
	s.news = news
	slices.Sort(changed)
	return slices.Compact(changed)
}

// takeShapeNews reports whether the shape has changed since the last call.
func (s *supply) takeShapeNews() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	news := s.shapeIsNews
	s.shapeIsNews = false
	return news
}
