package lifecycle

// This file reads what a pass needs to know.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/member"
	"github.com/paddock/paddock/lifecycle/internal/wake"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// observeCluster reads all but the pool, and sets the pass's want and seen.
func (e *Engine) observeCluster(ctx context.Context, p *pass, fresh bool) error {
	if err := e.settleDoubts(ctx); err != nil {
		return err
	}
	checks, err := e.checks(ctx, p.now)
	if err != nil {
		return err
	}
	// The ticket is read first, so that the nodes are never older than what it says of them.
	ticket, err := e.readTicket(ctx, p, fresh)
	if err != nil {
		return err
	}
	list, err := e.list(ctx, allocator.Query{Cluster: p.Owner.Label(), Fresh: fresh})
	if err != nil {
		return err
	}
	p.want = e.resolve(ctx, p, checks, list, ticket)
	p.seen = &plan.Observation{
		Nodes: sortedNodes(list), Ticket: ticket, Fresh: fresh, LookAhead: p.dry, Hints: p.memory.hints(),
		Guarding: e.backends.Guard != nil, Caching: e.backends.Caches != nil,
	}
	p.seen.Hints.WasWaiting = slices.ContainsFunc(p.Status.Problems, func(problem Problem) bool { return problem.Step == step.Claim })
	e.noteUnticketed(p)
	if !p.dry {
		// Before their pods and fences are read, so that no change in between is missed.
		e.router.Watch(p.Owner.UID, p.watched())
	}
	for _, observe := range []func(context.Context, *pass) error{
		e.observeOwner, e.observeHeld, e.observeOwnTasks, e.observeGranted, e.observeLosses, e.observeWorkspace, e.observeVolumes, e.observeGuard, e.observeDemand,
	} {
		if err := observe(ctx, p); err != nil {
			return err
		}
	}
	p.seen.Nonce = e.opts.NewID()
	if faults := workspaceFaults(p); len(faults) > 0 {
		unobserved := p.want.Unobserved
		p.Faults = slices.Concat(p.Faults, faults)
		p.want = e.resolve(ctx, p, checks, list, ticket)
		p.want.Unobserved = unobserved
	}
	if err := e.observeCaches(ctx, p); err != nil {
		return err
	}
	if len(p.want.Refusals) == 0 {
		p.want.Steps = e.steps(p)
	}
	return e.observeSites(ctx, &p.want.Setting)
}

// watched returns the nodes whose events concern the cluster. The tenant's own pods on an open
// node make no difference, unless a check or autoscaling waits for it to empty, it may have to be given back, or they may be reading an old version.
func (p *pass) watched() []wake.Held {
	countsJobs := slices.ContainsFunc(p.want.Checks, func(k *health.Check) bool { return k.OnlyWhenEmpty || k.Applies && k.Group != nil }) || p.want.Nodes.Max > 0
	held := make([]wake.Held, 0, len(p.seen.Nodes))
	for _, n := range p.seen.Nodes {
		r := &n.Record
		if r.Owner.UID != p.Owner.UID {
			continue
		}
		h := wake.Held{Name: n.Name}
		mayBeForeign := len(r.EarlierPods) > 0
		mayRead := slices.ContainsFunc(r.Kept, func(k allocator.Kept) bool { return !k.Hidden.IsZero() })
		if r.State == allocator.Open && !mayRead && !countsJobs && !p.memory.overstays && !mayBeForeign {
			h.Ignores = r.Namespace
		}
		held = append(held, h)
	}
	return held
}

// observeOwner doubts the spec of a waiter whose ticket has vanished, since another replica may be deleting it.
// It gives that one time to finish, and then asks whether the cluster still exists.
func (e *Engine) observeOwner(ctx context.Context, p *pass) error {
	m := p.memory
	if p.seen.Ticket != nil {
		m.hadTicket, m.missedTicket = true, time.Time{}
		return nil
	}
	if !m.hadTicket || p.want.Mode != plan.Active || len(p.seen.Nodes) > 0 {
		return nil
	}
	m.missedTicket = cmp.Or(m.missedTicket, p.now)
	if until := m.missedTicket.Add(base.AskAgain); p.now.Before(until) {
		p.seen.DoubtedUntil = until
		return nil
	}
	if e.opts.OwnerExists == nil {
		return nil
	}
	exists, err := e.opts.OwnerExists(ctx, p.Owner, true)
	if err != nil {
		return fmt.Errorf("look for the cluster: %w", err)
	}
	if !exists {
		p.seen.DoubtedUntil = p.now.Add(base.AskAgain)
	}
	return nil
}

func (e *Engine) observeHeld(ctx context.Context, p *pass) error {
	return e.observeNodes(ctx, p.seen.Nodes)
}

func (e *Engine) observeOwnTasks(ctx context.Context, p *pass) error {
	tasks, err := e.observeTasks(ctx, p.Owner)
	if err != nil {
		return err
	}
	// The pool's runs are read too, so that none of the cluster's overlaps with one.
	checks, unobserved := e.observeChecks(ctx, func(name string) bool { return e.usesChecker(p, name) }, p.Owner, e.poolOwner())
	p.want.Unobserved = unobserved
	p.memory.tasks.Inherit(p.seen.Nodes, p.Owner.UID, p.now)
	tasks = p.memory.tasks.Recall(append(tasks, checks...), p.Owner.UID, unobserved, p.now)
	strays := assignTasks(tasks, p.seen.Nodes, func(n *base.Node) bool { return n.Record.Owner.UID == p.Owner.UID })
	p.seen.Strays = slices.DeleteFunc(strays, func(t base.Task) bool { return t.Key.Owner != p.Owner.UID })
	markStarting(p.seen.Nodes, p.memory.calls.Pending())
	return nil
}

// usesChecker spares a cluster the wait for a remote checker that it has no check on.
func (e *Engine) usesChecker(p *pass, backend string) bool {
	if _, remote := e.backends.Checkers[backend].(paddock.Poller); !remote {
		return true
	}
	return slices.ContainsFunc(p.want.Checks, func(k *health.Check) bool {
		hasResult := func(n *base.Node) bool { return p.want.Panel().ResultOf(&n.Record, k.Name) != nil }
		return k.Backend() == backend && (k.Applies || slices.ContainsFunc(p.seen.Nodes, hasResult))
	})
}

func (e *Engine) observeGranted(ctx context.Context, p *pass) error {
	t := p.seen.Ticket
	if t == nil || !t.Grant.Pending() || p.want.Mode != plan.Active {
		return nil
	}
	list, err := e.list(ctx, allocator.Query{Names: t.Grant.Nodes})
	if err != nil {
		return err
	}
	p.seen.Granted = sortedNodes(list)
	return e.observeTakeable(ctx, p.seen.Granted)
}

func (e *Engine) observeTakeable(ctx context.Context, nodes []*base.Node) error {
	return e.observeNodes(ctx, slices.DeleteFunc(slices.Clone(nodes), func(n *base.Node) bool { return !n.Record.Takeable() }))
}

func (e *Engine) observeLosses(ctx context.Context, p *pass) error {
	if e.backends.Volumes == nil || !p.Spec.hasCaches() {
		return nil
	}
	losses, err := e.backends.Volumes.Losses(ctx, p.Owner)
	if err != nil {
		return fmt.Errorf("look for lost caches: %w", err)
	}
	for _, loss := range losses {
		if n := base.Find(p.seen.Nodes, loss.Node); n != nil {
			n.Losses = append(n.Losses, loss)
		}
	}
	return nil
}

func (e *Engine) observeWorkspace(ctx context.Context, p *pass) (err error) {
	if e.backends.Workspace == nil {
		p.seen.Workspace.Current = true
		return nil
	}
	if p.seen.Workspace, err = e.backends.Workspace.Observe(ctx, p.want.Tenancy); err != nil {
		return fmt.Errorf("observe the workspace: %w", err)
	}
	return nil
}

func (e *Engine) observeVolumes(ctx context.Context, p *pass) error {
	if e.backends.Volumes == nil {
		return nil
	}
	volumes, err := e.backends.Volumes.List(ctx, p.Owner)
	if err != nil {
		return fmt.Errorf("list volumes: %w", err)
	}
	p.seen.Volumes = slices.SortedFunc(slices.Values(volumes), func(a, b warmup.Volume) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Path, b.Path))
	})
	return nil
}

func (e *Engine) observeGuard(ctx context.Context, p *pass) error {
	if e.backends.Guard == nil {
		return nil
	}
	guards, err := e.backends.Guard.List(ctx, p.Owner)
	if err != nil {
		return fmt.Errorf("observe the guard: %w", err)
	}
	if len(guards) > 0 {
		p.seen.Guard = &guards[0]
	}
	return nil
}

func (e *Engine) observeDemand(ctx context.Context, p *pass) error {
	demand := e.backends.Drainer
	if p.want.Mode != plan.Active || p.want.Nodes.Max == 0 {
		if !p.dry {
			demand.Unwatch(p.Owner.UID)
		}
		return nil
	}
	placed, err := demand.PlacedPods(ctx, p.Owner, p.Spec.Namespace)
	if err != nil {
		return fmt.Errorf("list placed pods: %w", err)
	}
	p.seen.Placed = slices.SortedFunc(slices.Values(placed), func(a, b isolation.PlacedPod) int { return strings.Compare(a.Name, b.Name) })
	if !slices.ContainsFunc(placed, func(pod isolation.PlacedPod) bool { return pod.Unschedulable }) {
		return nil
	}
	if p.seen.Surroundings, err = demand.Survey(ctx, p.Owner, p.Spec.Namespace); err != nil {
		return fmt.Errorf("read what bears on waiting pods: %w", err)
	}
	return nil
}

// observeChoice reads the pool, and all there is to know of the nodes that could be claimed.
func (e *Engine) observeChoice(ctx context.Context, p *pass) error {
	list, err := e.listWith(ctx, p.want.Nodes.Names, false)
	if err != nil {
		return err
	}
	p.seen.Pool = &member.Pool{Nodes: sortedNodes(list)}
	p.seen.Pool.Obtainable, p.seen.Pool.Bought = e.supply.obtainable()
	return e.observeTakeable(ctx, p.seen.Pool.Nodes)
}
