package lifecycle

// This file turns one planned write into calls of the backends.

import (
	"context"
	"errors"
	"fmt"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// perform makes a write, unless it has already failed its preconditions.
func (e *Engine) perform(ctx context.Context, o *outcome) {
	if o.err == nil {
		o.err = ctx.Err()
	}
	if removal, is := o.Call.(base.RemoveTicket); is && o.err == nil {
		o.err = e.settleUsage(ctx, &removal.Ticket)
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
	start, started := o.Call.(base.Start)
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
func (e *Engine) apply(ctx context.Context, c *base.Change) (*allocator.Node, error) {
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

func (b *Backends) call(ctx context.Context, call base.Call) error {
	switch c := call.(type) {
	case base.Start:
		return b.start(ctx, c)
	case base.Remove:
		return b.runner(c.Runner).Remove(ctx, c.Key)
	case base.Evict:
		return b.evict(ctx, c)
	case base.Abandon:
		return b.Drainer.Abandon(ctx, c.Pod)
	case base.EnsureWorkspace:
		return b.Workspace.Ensure(ctx, c.Tenancy)
	case base.RemoveWorkspace:
		return b.Workspace.Remove(ctx, c.Owner, c.Fate)
	case base.EnsureVolume:
		return b.Volumes.Ensure(ctx, c.Volume)
	case base.RemoveVolume:
		return b.Volumes.Remove(ctx, c.Volume)
	case base.ChangeSites:
		return b.Caches.ChangeSites(ctx, c.SiteChange)
	case base.SetGuard:
		return b.Guard.Set(ctx, c.Guarded)
	case base.Drain:
		return b.drain(ctx, c)
	case base.SetCondition:
		return b.Reporter.Set(ctx, c.Condition)
	case base.RemoveCondition:
		return b.Reporter.Remove(ctx, c.Condition)
	case base.PutTicket:
		return b.Queue.Put(ctx, c.Ticket)
	case base.RemoveTicket:
		return b.Queue.Remove(ctx, c.Ticket)
	case base.ReportBooking:
		return b.Reservations.Report(ctx, c.Entry)
	case base.Buy:
		return b.Provisioner.Create(ctx, c.Name)
	case base.Retire:
		return b.Provisioner.Delete(ctx, c.Machine)
	case base.WriteLedger:
		return b.Ledger.Write(ctx, c.Failures)
	}
	return fmt.Errorf("the plan has a call of the unknown type %T", call)
}

func (b *Backends) evict(ctx context.Context, e base.Evict) error {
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
func (b *Backends) start(ctx context.Context, s base.Start) error {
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
	case w.Relay != nil:
		request := *w.Relay
		request.TaskRequest = s.Task
		return b.Relay.Start(ctx, request)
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

func (b *Backends) drain(ctx context.Context, d base.Drain) error {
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
func (b *Backends) runner(id base.Runner) runner {
	switch id.Kind {
	case base.ImageWarmer:
		return b.Images
	case base.CacheWarmer:
		return b.Caches
	case base.Relay:
		return b.Relay
	case base.Repairer:
		return b.Repairer
	case base.Checker:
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
func (b *Backends) stepRunners() (ids []base.Runner) {
	for _, id := range []base.Runner{{Kind: base.ImageWarmer}, {Kind: base.CacheWarmer}, {Kind: base.Relay}, {Kind: base.Repairer}} {
		if b.runner(id) != nil {
			ids = append(ids, id)
		}
	}
	for i := range b.Steps {
		ids = append(ids, base.Runner{Kind: base.CustomStep, Name: b.Steps[i].Name})
	}
	return ids
}
