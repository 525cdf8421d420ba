// Package debt pays what a node owes: the wipe or purge of the caches that are not kept, and the undoing
// of custom steps. One runner pays them all, whether the node stays, leaves, is idle or is in quarantine.
//
// Its invariants:
//
//   - A debt is in the record before the work that causes it can start, and is struck only once its task has succeeded.
//   - The caches go first, and then the steps in reverse.
//   - No debt is paid while a task or a pod could still add to it.
//   - The record alone says how to pay, so that any pass can, with no spec.
package debt

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// attempts is how often a wipe or an undo may fail before the node is set aside for it.
const attempts = 3

// Owes reports whether a node has to be cleaned before anybody else may have it.
func Owes(r *allocator.Record) bool { return r.Unwiped != "" || len(r.Undo) > 0 || !cache.AtRest(r) }

// Incur records, before any step starts, what will have to be cleaned up after it.
func Incur(d *base.Draft, steps task.Steps, wipe bool) {
	if wipe && d.Record.Unwiped == "" {
		d.Edit().Unwiped = d.Owner.UID
		d.Note(step.CacheDirs, "to be wiped on release")
	}
	for i := range steps {
		// An undo for other inputs keeps its place until it has run.
		if s := &steps[i]; s.Undo != nil && !slices.ContainsFunc(d.Record.Undo, isFor(s.Undo.Step)) {
			r := d.Edit()
			r.Undo = append(slices.Clip(r.Undo), *s.Undo)
			d.Note(s.Name, "to be undone on release")
		}
	}
}

func isFor(name string) func(allocator.Undo) bool {
	return func(u allocator.Undo) bool { return u.Step == name }
}

// Stale returns the last undo that is owed for a step that is no longer one of these, or nil.
func Stale(r *allocator.Record, steps task.Steps) *allocator.Undo {
	for i, u := range slices.Backward(r.Undo) {
		wanted := slices.ContainsFunc(steps, func(s task.Step) bool { return s.Undo != nil && same(*s.Undo, u) })
		if u.Begun || !wanted {
			return &r.Undo[i]
		}
	}
	return nil
}

func same(a, b allocator.Undo) bool {
	return a.Step == b.Step && a.Cluster.UID == b.Cluster.UID && maps.Equal(a.Inputs, b.Inputs)
}

// UsesStep reports whether a debt of a node that stays is paid by the step of that name.
func UsesStep(r *allocator.Record, name string) bool {
	if undone, isUndo := strings.CutPrefix(name, step.UndoPrefix); isUndo {
		return slices.ContainsFunc(r.Undo, isFor(undone))
	}
	return name == step.Purge && cache.HasDoomed(r)
}

// Payer is what a program can pay debts with.
type Payer struct {
	cache.Disks
	// UndoTimeouts has an entry for each custom step that it can undo.
	UndoTimeouts map[string]time.Duration
}

// CanPay reports whether the program has a backend for all that a record has.
func (p *Payer) CanPay(r *allocator.Record) bool {
	if len(r.Kept) > 0 && p.Root == "" {
		return false
	}
	return !slices.ContainsFunc(r.Undo, func(u allocator.Undo) bool { return p.UndoTimeouts[u.Step] == 0 })
}

// debt is one thing that a node owes, and how far it has come.
type debt struct {
	task.Progress
	// failure is the reason for a quarantine if it cannot be paid.
	failure string
	// strike takes it out of a record.
	strike func(*allocator.Record)
	// lastData says that no cache is left on a listed node once it is paid.
	lastData bool
}

// track finds where the node stands with a debt's step, and keeps the tasks that pay it.
func track(d *base.Draft, s *task.Step) task.Progress {
	g := s.In(d)
	g.Track(d)
	g.KeepTasks(d, true)
	return g
}

// purge is the deletion of all doomed versions, and of whatever else the record does not account for.
// On a node that has left its tenant it goes by the name of a wipe.
func (p *Payer) purge(d *base.Draft) *debt {
	name, wiping := step.Purge, cache.Wipes(d.Record)
	request := &warmup.Request{Label: d.Record.Fence().Cluster, Keep: cache.AccountedFor(d.Record)}
	for _, k := range d.Record.Kept {
		if k.Doomed {
			request.Purge = append(request.Purge, warmup.Location{Root: k.Root, Path: k.Path})
		}
	}
	if wiping {
		name = step.Wipe
	}
	if wiping && d.Record.Unwiped != "" {
		request.Purge = append(request.Purge, warmup.Location{Root: p.Root, Path: string(d.Record.Unwiped)})
	}
	_, listed := p.Sites[d.Node.Name]
	return &debt{
		Progress: track(d, &task.Step{
			Name: name, Inputs: digest.Of(digest.JSON(request.Purge), request.Label), Timeout: d.StuckTimeout,
			Runner: base.Runner{Kind: base.CacheWarmer}, Work: base.Work{Cache: request},
		}),
		failure: reason.WipeFailed, lastData: listed && len(request.Keep) == 0,
		strike: func(r *allocator.Record) {
			r.Kept = base.Without(r.Kept, func(k allocator.Kept) bool { return k.Doomed })
			if wiping {
				r.Unwiped = ""
			}
		},
	}
}

func (p *Payer) undoStep(d *base.Draft, u allocator.Undo) *task.Step {
	request := &step.Request{Undo: true, Cluster: u.Cluster, Inputs: u.Inputs, Label: d.Record.Fence().Cluster}
	return &task.Step{
		Name: step.UndoPrefix + u.Step, Inputs: digest.Of(digest.JSON(u.Inputs), request.Label),
		Timeout: cmp.Or(p.UndoTimeouts[u.Step], d.StuckTimeout),
		Runner:  base.Runner{Kind: base.CustomStep, Name: u.Step}, Work: base.Work{Custom: request},
	}
}

func (p *Payer) undo(d *base.Draft, u allocator.Undo) *debt {
	return &debt{
		Progress: track(d, p.undoStep(d, u)), failure: reason.UndoFailed,
		strike: func(r *allocator.Record) { r.Undo = base.Without(r.Undo, isFor(u.Step)) },
	}
}

// next returns what a node that is being cleaned is to pay first, or nil.
func (p *Payer) next(d *base.Draft) *debt {
	switch r := d.Record; {
	case r.Unwiped != "" || cache.HasDoomed(r):
		return p.purge(d)
	case len(r.Undo) > 0:
		return p.undo(d, r.Undo[len(r.Undo)-1])
	}
	return nil
}
