package plan

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// move is the decision about one node: its next record, the calls to make, and what
// to say. The functions of node.go build it up, and never change the node itself.
type move struct {
	*Setting
	Notes
	node *Node

	// record is the node's stored record until the first edit, and from then on a draft.
	record *allocator.Record
	// save is set once the draft is worth storing. Other edits are stored along, or dropped.
	save *Write
	// minorSave says that only bookkeeping has asked for it so far.
	minorSave bool
	// calls are made only if there is nothing to save. So a task starts only from a
	// stored record, and a crash cannot leave work that no record knows of.
	calls []Write
	// needed are the tasks that are not to be removed.
	needed []paddock.TaskKey

	// site is what the list of sites should say of the node, and forgetsSite that it should say nothing.
	site        *warmup.Site
	forgetsSite bool

	// groups has what each group check asks of the node in this pass.
	groups []groupOrder

	// at is the first step that is unmet. stalled says that more than time is missing there.
	at      string
	stalled bool
	// awaitsSlot says that a step's parallelism holds it back.
	awaitsSlot bool
	// ready says that the tenant can use the node.
	ready bool
	// proven says that the stored record proves every step. See proven.go.
	proven bool
}

func newMove(s *Setting, n *Node) move { return move{Setting: s, node: n, record: &n.Record} }

// edit returns the draft. The slices that it does not clone are replaced, never changed in place.
func (m *move) edit() *allocator.Record {
	if !m.edited() {
		draft := m.node.Record
		draft.Steps = maps.Clone(draft.Steps)
		draft.Checks = slices.Clone(draft.Checks)
		m.record = &draft
	}
	return m.record
}

func (m *move) edited() bool { return m.record != &m.node.Record }

// store has the draft stored. A change of state names the write, or else the first reason does.
func (m *move) store(verb Verb, step, detail string) {
	m.edit()
	if m.save == nil {
		m.save = &Write{Node: m.node.String()}
	}
	if m.save.Verb == "" || verb != VerbRecord || m.minorSave {
		m.save.Verb, m.save.Step, m.save.Detail = verb, step, detail
	}
	m.minorSave = false
}

// storeAlong is store for bookkeeping, which names the write only if nothing else does.
func (m *move) storeAlong(step, detail string) {
	if m.save == nil {
		m.store(VerbRecord, step, detail)
		m.minorSave = true
	}
}

func (m *move) enter(state allocator.State) {
	r := m.edit()
	r.State, r.Since = state, m.Now
}

func (m *move) setStep(name string, s allocator.Step) {
	r := m.edit()
	if r.Steps == nil {
		r.Steps = map[string]allocator.Step{}
	}
	r.Steps[name] = s
}

// noteRun adds a task that has ended to the write that stores its outcome.
func (m *move) noteRun(t *Task) {
	run := Run{Step: t.Key.Step, State: t.State, Took: max(t.Since.Sub(t.Started), 0)}
	if t.Active() {
		run.State, run.Took = paddock.TaskAborted, m.Now.Sub(t.Started)
	}
	m.save.Runs = append(m.save.Runs, run)
}

func (m *move) waitAt(step string) { m.at = cmp.Or(m.at, step) }

func (m *move) report(step, reason, message string) {
	m.Report(m.node.String(), step, reason, message)
}

// stall says why the node does not get past a step.
func (m *move) stall(step, reason, message string) {
	m.waitAt(step)
	m.stalled = m.stalled || m.at == step
	m.report(step, reason, message)
}

// wakeAt asks for a pass at t, unless that has come.
func (m *move) wakeAt(t time.Time) {
	if !m.reached(t) {
		m.LookAgainAt(t)
	}
}

// keepTask saves the task with this key, if there is one, from being removed.
func (m *move) keepTask(key paddock.TaskKey) {
	if m.node.task(key) != nil {
		m.needed = append(m.needed, key)
	}
}

func (m *move) keepAllTasks() {
	for i := range m.node.Tasks {
		m.needed = append(m.needed, m.node.Tasks[i].Key)
	}
}

func (m *move) keeps(t *Task) bool { return slices.Contains(m.needed, t.Key) }

// refence gives the node the fence of its stored record. Until it has it, its tasks are left alone.
func (m *move) refence() {
	n := m.node
	m.waitAt(step.Fence)
	m.keepAllTasks()
	epochNeverArrived := !n.HoldsFence && n.Record.NodeUID == n.UID && n.Fence.Epoch < n.Record.Epoch
	if m.save != nil || !epochNeverArrived {
		m.store(VerbFence, step.Fence, "")
		return
	}
	m.calls = append(m.calls, Write{
		Verb: VerbFence, Node: n.String(), Step: step.Fence, Change: &Change{From: n, Record: n.Record, Fence: true},
	})
}

// noteRestart makes the draft speak of the node as it is now. A re-created node
// inherits no verdict, but what was done about one must still be undone.
func (m *move) noteRestart() {
	r := m.edit()
	if r.NodeUID != m.node.UID {
		r.Checks = slices.DeleteFunc(r.Checks, func(c allocator.CheckResult) bool { return c.Reaction.Backend == "" && !byAdministrator(c) })
		for i := range r.Checks {
			r.Checks[i].Reaction.Lifted = !byAdministrator(r.Checks[i])
		}
		r.Repairs, r.Links = nil, nil
	}
	r.NodeUID, r.BootID = m.node.UID, m.node.BootID
}

// appendWrites adds the move's writes to a list: the record if it changes, and
// otherwise the removal of the owner's tasks that are not needed, and the calls.
func (m *move) appendWrites(writes []Write, hurry bool) []Write {
	if m.save != nil {
		w := *m.save
		w.Change = changeTo(m.node, *m.record)
		return append(writes, w)
	}
	for i := range m.node.Tasks {
		if t := &m.node.Tasks[i]; t.Key.Owner == m.Owner.UID && t.Key.Node == m.node.Name && removable(t) && !m.keeps(t) {
			writes = append(writes, removal(t, hurry))
		}
	}
	return append(writes, m.calls...)
}

// appendLost adds the lost tasks that the move still needs to a list.
func (m *move) appendLost(keys []paddock.TaskKey) []paddock.TaskKey {
	for i := range m.node.Tasks {
		if t := &m.node.Tasks[i]; t.Lost && m.keeps(t) {
			keys = append(keys, t.Key)
		}
	}
	return keys
}

func removable(t *Task) bool { return t.State != paddock.TaskStopping && !t.Lost }

// removal removes a task. One that is done is in nobody's way, unless there is a hurry or it holds a group.
func removal(t *Task, hurry bool) Write {
	return Write{
		Verb: VerbRemove, Node: t.Key.Node, Step: t.Key.Step,
		Call:   Remove{Runner: t.Runner, Key: t.Key},
		Tidies: t.State == paddock.TaskDone && !hurry && len(t.Peers) == 0,
	}
}
