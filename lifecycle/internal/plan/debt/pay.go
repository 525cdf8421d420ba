package debt

// This file has the runner, and the three occasions on which it runs.

import (
	"cmp"
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// obstacles are what keeps a debt's task from starting.
type obstacles struct {
	// task, if set, has to stop first. wait says that something else does.
	task *base.Task
	wait bool
	// pods, if set, are those of which an uncached read must find none.
	pods *base.Pods
}

// pay takes a debt one move further, and reports whether it has struck it from the draft.
func (b *debt) pay(d *base.Draft, first obstacles) (paid bool) {
	switch {
	case b.Done() && b.lastData:
		// The list of sites forgets the node before its record does.
		d.WaitAt(b.Name)
		d.Site.Forget = true
		return false
	case b.Done():
		b.strike(d.Edit())
		return true
	}
	b.Follow(d)
	var users *base.Pods
	if b.Work.Cache != nil && b.Task == nil {
		users = cache.Users(d.Node, d.Record)
	}
	switch {
	case users != nil && d.Node.Has(users.Counts):
		cache.AwaitPods(d, users)
	case first.task != nil:
		task.ReportSlowStop(d, b.Name, first.task)
	case !first.wait && b.Due(d):
		b.Start(d, cmp.Or(first.pods, users))
	}
	return false
}

// Outcome is how far the paying has come.
type Outcome struct {
	Paid bool
	// Hopeless, if set, says why it is time to give up.
	Hopeless *base.Problem
}

func (b *debt) giveUp() Outcome {
	return Outcome{Hopeless: &base.Problem{Reason: b.failure, Message: b.Stored.Reason + ": " + b.Stored.Message}}
}

// Clean pays all that a node owes after its tenant, one debt after another, once nothing of the tenant's can act
// on it any more. The last debt is struck from the draft only: the caller stores that along with what follows.
func (p *Payer) Clean(d *base.Draft) Outcome {
	n, pods := d.Node, base.AllOf(&d.Node.Record)
	b := p.next(d)
	otherWork := n.FirstTask(func(t *base.Task) bool {
		pays := t.Key.Step == step.Wipe || b != nil && t.Key.Step == b.Name
		return t.Active() && t.Runner.Kind != base.Checker && !pays
	})
	switch {
	case otherWork != nil, n.Starting:
		d.WaitAt(step.Wipe)
		task.ReportSlowStop(d, step.Wipe, otherWork)
	case n.Has(pods.Counts):
	case b == nil:
		return Outcome{Paid: true}
	case b.pay(d, obstacles{pods: pods}):
		if !Owes(d.Record) {
			return Outcome{Paid: true}
		}
		d.Note(b.Name, "done")
	case b.Done():
	case b.Stored.Failures >= attempts, b.Stored.Reason == reason.Timeout:
		return b.giveUp()
	}
	return Outcome{}
}

// Pause keeps the tasks of a cleaning that cannot go on just now.
func (p *Payer) Pause(d *base.Draft) { p.next(d) }

// Purge deletes the doomed caches of a node that is not leaving.
func (p *Payer) Purge(d *base.Draft) Outcome {
	b := p.purge(d)
	switch first := (obstacles{task: cache.OtherTask(d, b.Name, true), wait: !d.Node.Up() || d.Node.Starting}); {
	case b.pay(d, first):
		b.RunAgain(d) // The same caches may be doomed again.
		d.Note(b.Name, "done")
		return Outcome{Paid: true}
	case b.Stored.Failures >= attempts:
		return b.giveUp()
	}
	return Outcome{}
}

// Undo undoes a step on a node that stays. It first waits for the step's own task to stop.
func (p *Payer) Undo(d *base.Draft, u allocator.Undo) {
	done := &task.Step{Name: step.CustomPrefix + u.Step}
	if !u.Begun {
		// From here on the step's proof is void and the undo will run, even if the old inputs come back.
		r, undo := d.Edit(), p.undoStep(d, u)
		r.Undo = slices.Clone(r.Undo)
		r.Undo[slices.IndexFunc(r.Undo, isFor(u.Step))].Begun = true
		undo.RunAgain(d)
		done.RunAgain(d)
		d.WaitAt(undo.Name)
		d.Note(undo.Name, "to be undone now")
		return
	}
	if b := p.undo(d, u); b.pay(d, obstacles{task: task.Unstopped(d, done.Name), wait: d.Node.Starting}) {
		d.WaitAt(b.Name)
		d.Note(b.Name, "done")
	}
}
