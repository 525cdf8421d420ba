package plan

// This file pays what a node owes before anybody else may have it: the purge
// of the caches that are not kept, and the undoing of custom steps. A cluster and the pool both clean this way.

import (
	"cmp"
	"maps"
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// cleanAttempts is how often a cluster lets a wipe or an undo fail before the pool takes it over.
const cleanAttempts = 3

func needsCleaning(r *allocator.Record) bool {
	return r.Unwiped != "" || len(r.Undo) > 0 || slices.ContainsFunc(r.Kept, func(k allocator.Kept) bool { return k.Doomed || inUse(k) })
}

// debt is one thing that a node owes.
type debt struct {
	Step
	// failure is the reason for a quarantine if it cannot be paid.
	failure string
	// settle strikes it from a draft.
	settle func(*allocator.Record)
}

// nextDebt returns what is to be paid first, or nil: the caches, and then the steps in reverse.
func (m *move) nextDebt() *debt {
	switch r := m.record; {
	case r.Unwiped != "" || hasDoomed(r):
		return m.purge()
	case len(r.Undo) > 0:
		return m.debtOf(r.Undo[len(r.Undo)-1])
	}
	return nil
}

func undoName(u allocator.Undo) string { return step.UndoPrefix + u.Step }

func (m *move) debtOf(u allocator.Undo) *debt {
	request := &step.Request{Undo: true, Cluster: u.Cluster, Inputs: u.Inputs, Label: m.record.Fence().Cluster}
	settle := func(r *allocator.Record) {
		r.Undo = slices.DeleteFunc(slices.Clone(r.Undo), func(have allocator.Undo) bool { return have.Step == u.Step })
	}
	return &debt{failure: reason.UndoFailed, settle: settle, Step: Step{
		Name: undoName(u), Inputs: digest.Of(digest.JSON(u.Inputs), request.Label),
		Timeout: cmp.Or(m.UndoTimeouts[u.Step], m.StuckTimeout),
		Runner:  Runner{Kind: CustomStep, Name: u.Step}, Work: Work{Custom: request},
	}}
}

// cleaning is how far a node's cleaning has come.
type cleaning struct {
	done bool
	// failure is set once a cluster should give up.
	failure *Problem
}

// clean waits until nothing of the tenant's can act on the node any more, and then pays one debt after another.
func (m *move) clean() cleaning {
	n, pods := m.node, allOf(&m.node.Record)
	d, g := m.keepDebt()
	if other := m.workUnderWay(d); other != nil || n.Starting {
		m.waitAt(step.Wipe)
		m.reportSlowStop(step.Wipe, other)
		return cleaning{}
	}
	if n.has(pods.Counts) {
		return cleaning{}
	}
	if d == nil {
		return cleaning{done: true}
	}
	if g.done() {
		if m.awaitsForgetting(&g) {
			return cleaning{}
		}
		d.settle(m.edit())
		if needsCleaning(m.record) {
			m.store(VerbRecord, d.Name, "done")
		}
		return cleaning{done: !needsCleaning(m.record)}
	}
	m.follow(&g)
	if awaited := m.awaited(&g); m.has(awaited) {
		m.awaitPods(awaited)
	} else if m.due(&g) {
		m.start(g, &pods)
	}
	if s := &g.stored; s.Failures >= cleanAttempts || s.Reason == reason.Timeout {
		return cleaning{failure: &Problem{Reason: d.failure, Message: s.Reason + ": " + s.Message}}
	}
	return cleaning{}
}

// keepDebt returns the next debt, or nil, and how far it has come. It keeps the tasks that pay it.
func (m *move) keepDebt() (*debt, progress) {
	d := m.nextDebt()
	if d == nil {
		return nil, progress{}
	}
	g := m.progressOf(m.node, m.record, &d.Step)
	m.track(&g, true)
	return d, g
}

// workUnderWay returns a task that could still change the node and does not pay the debt d, or nil.
func (m *move) workUnderWay(d *debt) *Task {
	for i := range m.node.Tasks {
		t := &m.node.Tasks[i]
		paying := t.Key.Step == step.Wipe || d != nil && t.Key.Step == d.Name
		if t.Active() && t.Runner.Kind != Checker && !paying {
			return t
		}
	}
	return nil
}

// staleUndo returns the last undo that is owed for a step that the spec has dropped or changed, or nil.
func (c *cluster) staleUndo(r *allocator.Record) *allocator.Undo {
	for i, u := range slices.Backward(r.Undo) {
		wanted := slices.ContainsFunc(c.Steps, func(s Step) bool {
			return s.Undo != nil && s.Undo.Step == u.Step && s.Undo.Cluster.UID == u.Cluster.UID && maps.Equal(s.Undo.Inputs, u.Inputs)
		})
		if u.Begun || !wanted {
			return &r.Undo[i]
		}
	}
	return nil
}

// hasLeftovers reports whether earlier work must be undone or deleted before a node opens.
func (c *cluster) hasLeftovers(r *allocator.Record) bool {
	return c.staleUndo(r) != nil || hasDoomed(r) || c.hasOthersData(r)
}

// undoWhileHeld undoes a step on a node that stays. It first waits for the step's own task to stop.
func (m *move) undoWhileHeld(u allocator.Undo) {
	d, name := m.debtOf(u), step.CustomPrefix+u.Step
	if !u.Begun {
		// From here on the step's proof is void and the undo will run, even if the old inputs come back.
		r := m.edit()
		r.Undo = slices.Clone(r.Undo)
		r.Undo[slices.IndexFunc(r.Undo, func(have allocator.Undo) bool { return have.Step == u.Step })].Begun = true
		m.runAgain(&d.Step)
		m.runAgain(&Step{Name: name})
		m.waitAt(d.Name)
		m.store(VerbRecord, d.Name, "to be undone now")
		return
	}
	g := m.progressOf(m.node, m.record, &d.Step)
	m.track(&g, true)
	if g.done() {
		d.settle(m.edit())
		m.waitAt(d.Name)
		m.store(VerbRecord, d.Name, "done")
		return
	}
	m.follow(&g)
	if running := m.unstopped(name); running != nil || m.node.Starting {
		m.reportSlowStop(d.Name, running)
	} else if m.due(&g) {
		m.start(g, nil)
	}
}
