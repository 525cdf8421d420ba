package lifecycle

// This file turns one planned write into calls of the backends.

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// perform makes a write, unless it has already failed its preconditions.
func (e *Engine) perform(ctx context.Context, o *outcome) {
	if o.err == nil {
		o.err = ctx.Err()
	}
	var written *allocator.Node
	if o.err == nil && o.ChangeFirst {
		written, o.err = e.apply(ctx, o.Change)
	}
	if o.err != nil {
		return
	}
	if o.Call != nil {
		o.err = e.backends.call(ctx, o.Call)
	}
	start, started := o.Call.(plan.Start)
	switch no := refusalIn(o.err); {
	case o.err == nil && o.Change != nil && !o.ChangeFirst:
		_, o.err = e.apply(ctx, o.Change)
	case no != nil && started:
		if change := start.Refused(no, written); change != nil {
			_, _ = e.apply(ctx, change) // If the refusal cannot be stored, the only loss is an early retry.
		}
	}
}

// refusalIn returns the definite no that an error holds, or nil.
func refusalIn(err error) (no *paddock.RefusedError) {
	errors.As(err, &no)
	return no
}

// apply returns the node as the store then has it.
func (e *Engine) apply(ctx context.Context, c *plan.Change) (*allocator.Node, error) {
	written, fence := c.From.Node, c.Record.Fence()
	if c.Store {
		updated, err := e.backends.Store.Update(ctx, allocator.Change{From: *c.From.Node, Record: c.Record, Fence: fence})
		if err != nil {
			e.doubts.add(c.From.Name)
			return nil, err
		}
		written = &updated
	}
	if c.Fence {
		return written, e.backends.Isolator.Set(ctx, c.From.Fence, fence, c.Record.Epoch)
	}
	return written, nil
}

func (b *Backends) call(ctx context.Context, call plan.Call) error {
	switch c := call.(type) {
	case plan.Start:
		return b.start(ctx, c)
	case plan.Remove:
		return b.runner(c.Runner).Remove(ctx, c.Key)
	case plan.Evict:
		return b.evict(ctx, c)
	case plan.EnsureWorkspace:
		return b.Workspace.Ensure(ctx, c.Tenancy)
	case plan.RemoveWorkspace:
		return b.Workspace.Remove(ctx, c.Owner, c.Fate)
	case plan.EnsureVolume:
		return b.Volumes.Ensure(ctx, c.Volume)
	case plan.RemoveVolume:
		return b.Volumes.Remove(ctx, c.Volume)
	case plan.ChangeSites:
		return b.Caches.ChangeSites(ctx, c.SiteChange)
	case plan.SetGuard:
		return b.Guard.Set(ctx, c.Guarded)
	case plan.Drain:
		return b.drain(ctx, c)
	case plan.SetCondition:
		return b.Reporter.Set(ctx, c.Condition)
	case plan.RemoveCondition:
		return b.Reporter.Remove(ctx, c.Condition)
	case plan.PutTicket:
		return b.Queue.Put(ctx, c.Ticket)
	case plan.RemoveTicket:
		return b.Queue.Remove(ctx, c.Ticket)
	case plan.Buy:
		return b.Provisioner.Create(ctx, c.Name)
	case plan.Retire:
		return b.Provisioner.Delete(ctx, c.Machine)
	case plan.WriteLedger:
		return b.Ledger.Write(ctx, c.Failures)
	}
	return fmt.Errorf("the plan has a call of the unknown type %T", call)
}

func (b *Backends) evict(ctx context.Context, e plan.Evict) error {
	switch {
	case e.Delete && e.Grace > 0:
		return b.Drainer.DeleteWithin(ctx, e.Pod, e.Grace)
	case e.Grace > 0:
		return b.Drainer.EvictWithin(ctx, e.Pod, e.Grace)
	case e.Delete:
		return b.Drainer.Delete(ctx, e.Pod)
	}
	return b.Drainer.Evict(ctx, e.Pod)
}

// start refuses a task for which this program has no backend, as when a record owes what another began.
func (b *Backends) start(ctx context.Context, s plan.Start) error {
	if b.runner(s.Runner) == nil {
		return noBackend(s.Runner.String())
	}
	switch w := s.Work; {
	case w.Pull != nil:
		request := *w.Pull
		request.TaskRequest = s.Task
		return b.Images.Start(ctx, request)
	case w.Cache != nil:
		request := *w.Cache
		request.TaskRequest = s.Task
		return b.Caches.Start(ctx, request)
	case w.Repair != nil:
		request := *w.Repair
		request.TaskRequest = s.Task
		return b.Repairer.Start(ctx, request)
	case w.Check != nil:
		request := *w.Check
		request.TaskRequest = s.Task
		return b.Checkers[s.Runner.Name].Start(ctx, request)
	default:
		request := *w.Custom
		request.TaskRequest = s.Task
		return b.customStep(s.Runner.Name).Start(ctx, request)
	}
}

func (b *Backends) drain(ctx context.Context, d plan.Drain) error {
	drainer, drains := b.Checkers[d.Checker].(check.Drainer)
	switch {
	case !drains:
		return noBackend(d.Checker + " backend")
	case d.Undo:
		return drainer.Undrain(ctx, d.DrainRequest)
	}
	return drainer.Drain(ctx, d.DrainRequest)
}

func noBackend(what string) error {
	return &paddock.RefusedError{Reason: reason.NoBackend, Message: "this program has no " + what}
}

// runner is what all backends that run tasks have in common.
type runner interface {
	Observe(context.Context, paddock.Owner) ([]paddock.Task, error)
	Remove(context.Context, paddock.TaskKey) error
}

// runner returns nil if there is no such backend.
func (b *Backends) runner(id plan.Runner) runner {
	switch id.Kind {
	case plan.ImageWarmer:
		return b.Images
	case plan.CacheWarmer:
		return b.Caches
	case plan.Repairer:
		return b.Repairer
	case plan.Checker:
		return b.Checkers[id.Name]
	default:
		return b.customStep(id.Name)
	}
}

func (b *Backends) customStep(name string) step.Runner {
	for i := range b.Steps {
		if b.Steps[i].Name == name {
			return b.Steps[i].Runner
		}
	}
	return nil
}

// stepRunners returns the runners that there are, other than checkers.
func (b *Backends) stepRunners() (ids []plan.Runner) {
	for _, id := range []plan.Runner{{Kind: plan.ImageWarmer}, {Kind: plan.CacheWarmer}, {Kind: plan.Repairer}} {
		if b.runner(id) != nil {
			ids = append(ids, id)
		}
	}
	for i := range b.Steps {
		ids = append(ids, plan.Runner{Kind: plan.CustomStep, Name: b.Steps[i].Name})
	}
	return ids
}
