package base

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/warmup"
)

// Move is the decision about one node. Nothing amends it.
type Move struct {
	Notes
	Node *Node
	// Record is the node's as it will be.
	Record *allocator.Record
	Writes []Write
	// Lost are the lost tasks that are still needed.
	Lost []paddock.TaskKey
	// At is the first step that is unmet, and Ready says that the tenant can use the node.
	At    string
	Ready bool
	Site  SiteWish
}

// SiteWish is what a move asks of the list of the nodes on which caches may lie.
type SiteWish struct {
	// Note, if set, is what the list should say of the node. Forget says that it should say nothing.
	Note   *warmup.Site
	Forget bool
}

// Draft is a [Move] that is being worked out: the node's next record, the calls to make, and what to say.
type Draft struct {
	*Pass
	Node *Node
	// Record is the stored one until the first [Draft.Edit], and from then on a copy.
	Record *allocator.Record
	// Save is set once the record is worth storing. Other edits are stored along, or dropped.
	Save *Write
	// Calls are made, and Site is heeded, only if there is nothing to save.
	Calls []Write
	Site  SiteWish

	Notes Notes
	// At is the first step that is unmet. Stalled says that more than time is missing there.
	At      string
	Stalled bool
	// Ready says that the tenant can use the node.
	Ready bool
	// Hurry says that even finished tasks are in the way, and Agreed that all writes are [Write.Agreed].
	Hurry, Agreed bool

	// minorSave says that only bookkeeping has asked for Save so far.
	minorSave bool
	// needed are the tasks that are not to be removed.
	needed []*Task
}

// NewDraft returns a draft that leaves the record as it is, and keeps no task.
func NewDraft(p *Pass, n *Node) *Draft { return &Draft{Pass: p, Node: n, Record: &n.Record} }

// Reuse makes a draft that has ended a new one, for another node.
func (d *Draft) Reuse(n *Node) {
	*d = Draft{Pass: d.Pass, Node: n, Record: &n.Record, needed: d.needed[:0]}
}

// Edit returns the record for changing. Its slices other than Checks are shared with
// the stored one, and so are replaced, never changed in place.
func (d *Draft) Edit() *allocator.Record {
	if !d.Edited() {
		r := d.Node.Record
		r.Steps, r.Checks = maps.Clone(r.Steps), slices.Clone(r.Checks)
		d.Record = &r
	}
	return d.Record
}

// Edited reports whether the record may differ from the stored one.
func (d *Draft) Edited() bool { return d.Record != &d.Node.Record }

// Without returns a copy of one of a record's slices without the elements that match.
func Without[T any](list []T, matches func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), matches)
}

// Store has the record stored. A change of state names the write, or else the first reason does.
func (d *Draft) Store(verb Verb, step, detail string) {
	d.Edit()
	named := d.Save != nil && !d.minorSave
	if d.Save == nil {
		d.Save = &Write{Node: d.Node.String()}
	}
	if verb != VerbRecord || !named {
		d.Save.Verb, d.Save.Step, d.Save.Detail = verb, step, detail
	}
	d.minorSave = false
}

// Note is [Draft.Store] for a change that leaves the state as it is.
func (d *Draft) Note(step, detail string) { d.Store(VerbRecord, step, detail) }

// NoteAlong is [Draft.Note] for bookkeeping, which names the write only if nothing else does.
func (d *Draft) NoteAlong(step, detail string) {
	if d.Save == nil {
		d.Note(step, detail)
		d.minorSave = true
	}
}

// Enter changes the node's state, and has that stored.
func (d *Draft) Enter(state allocator.State, verb Verb, step, detail string) {
	r := d.Edit()
	r.State, r.Since = state, d.Now
	d.Store(verb, step, detail)
}

// SetStep replaces a step's entry in the record.
func (d *Draft) SetStep(name string, s allocator.Step) {
	r := d.Edit()
	if r.Steps == nil {
		r.Steps = map[string]allocator.Step{}
	}
	r.Steps[name] = s
}

// NoteRun adds a task that has ended to the write that stores its outcome.
func (d *Draft) NoteRun(t *Task) {
	run := Run{Step: t.Key.Step, State: t.State, Took: max(t.Since.Sub(t.Started), 0)}
	if t.Active() {
		run.State, run.Took = paddock.TaskAborted, d.Now.Sub(t.Started)
	}
	d.Save.Runs = append(d.Save.Runs, run)
}

// WaitAt names the step that the node is at, unless an earlier one is unmet.
func (d *Draft) WaitAt(step string) { d.At = cmp.Or(d.At, step) }

// Report adds a problem of the node's.
func (d *Draft) Report(step, reason, message string) {
	d.Notes.Report(d.Node.String(), step, reason, message)
}

// Stall says why the node does not get past a step.
func (d *Draft) Stall(step, reason, message string) {
	d.WaitAt(step)
	d.Stalled = d.Stalled || d.At == step
	d.Report(step, reason, message)
}

// WakeAt asks for a pass at t, unless that has come.
func (d *Draft) WakeAt(t time.Time) {
	if !d.Reached(t) {
		d.Notes.LookAgainAt(t)
	}
}

// Deadline ends a wait that began at since, or when the node entered its state if that was later.
func (d *Draft) Deadline(since time.Time) time.Time {
	return Later(since, d.Record.Since).Add(d.StuckTimeout)
}

// Call adds a write that concerns the node.
func (d *Draft) Call(w Write) {
	w.Node = d.Node.String()
	d.Calls = append(d.Calls, w)
}

// Starting returns the call that starts a task on the node.
func (d *Draft) Starting(runner Runner, key paddock.TaskKey, work Work, refusal Refusal) Start {
	return Start{
		Runner: runner, Task: paddock.TaskRequest{Key: key, Owner: d.Owner, Node: d.Node.NodeRef},
		Work: work, Refusal: refusal, pass: d.Pass, node: d.Node,
	}
}

// Keep saves one of the node's own Tasks, or nil, from being removed.
func (d *Draft) Keep(t *Task) {
	if t != nil {
		d.needed = append(d.needed, t)
	}
}

// KeepAll saves every task of the node.
func (d *Draft) KeepAll() {
	for i := range d.Node.Tasks {
		d.Keep(&d.Node.Tasks[i])
	}
}

// Keeps reports whether a task has been saved so far.
func (d *Draft) Keeps(t *Task) bool { return slices.Contains(d.needed, t) }

// Move ends the draft. Its writes are the record if that is to be stored, and
// otherwise the removal of the owner's tasks that are not needed, and the calls.
func (d *Draft) Move() Move {
	m := Move{Notes: d.Notes, Node: d.Node, Record: d.Record, At: d.At, Ready: d.Ready}
	for i := range d.Node.Tasks {
		t := &d.Node.Tasks[i]
		isOwn := t.Key.Owner == d.Owner.UID && t.Key.Node == d.Node.Name
		switch needed := d.Keeps(t); {
		case needed && t.Lost:
			m.Lost = append(m.Lost, t.Key)
		case !needed && isOwn && t.Removable():
			m.Writes = append(m.Writes, t.Removal(d.Hurry))
		}
	}
	if d.Save == nil {
		m.Writes, m.Site = append(m.Writes, d.Calls...), d.Site
	} else {
		m.Writes = []Write{*d.Save}
		m.Writes[0].Change = changeTo(d.Node, *d.Record)
	}
	for i := range m.Writes {
		m.Writes[i].Agreed = d.Agreed
	}
	return m
}
