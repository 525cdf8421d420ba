package task

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// Progress is where one node stands with one step.
type Progress struct {
	*Step
	// Stored is the step's entry in the record.
	Stored allocator.Step
	// Key is that of the attempt that counts, and Task is nil until that has started.
	Key  paddock.TaskKey
	Task *base.Task
	// Outdated says that the entry is new, because earlier work was for other inputs.
	Outdated bool
	// Blocked says that it cannot begin, because a cache has no version to work on.
	Blocked bool
}

// On finds where a node with record r stands with an owner's step. After a change of inputs the
// attempt goes up, which puts all earlier work out of reach, even if its inputs come back.
func (s *Step) On(owner types.UID, n *base.Node, r *allocator.Record) Progress {
	g := s.latestAttempt(owner, n, r)
	if g.Outdated && s.Fills != "" {
		// A cache that was filled the other way is as good, so only an attempt that is unfinished starts again.
		otherWay := *s
		otherWay.Once = !s.Once
		if before := otherWay.latestAttempt(owner, n, r); before.Unrecorded() {
			return before
		}
	}
	return g
}

func (s *Step) latestAttempt(owner types.UID, n *base.Node, r *allocator.Record) Progress {
	g := Progress{Step: s, Stored: r.Steps[s.Name]}
	g.Key = paddock.TaskKey{
		Owner: owner, Node: n.Name, Namespace: s.Namespace, Step: s.Name,
		Fingerprint: s.fingerprint(n, r), Attempt: g.Stored.Attempt,
	}
	if g.Stored.Fingerprint != "" {
		g.Outdated = g.Stored.Fingerprint != g.Key.Fingerprint
	} else {
		withOtherInputs := n.FirstTask(func(t *base.Task) bool {
			return t.Key.Owner == owner && t.Key.Step == s.Name && t.Key.Fingerprint != g.Key.Fingerprint
		})
		g.Outdated = withOtherInputs != nil
	}
	if g.Outdated {
		g.Key.Attempt++
		g.Stored = allocator.Step{Fingerprint: g.Key.Fingerprint, Attempt: g.Key.Attempt}
	}
	if g.Copies() {
		g.Key.Namespace = ""
	}
	g.Task = n.Task(g.Key)
	return g
}

// In finds where a draft's node stands with the step.
func (s *Step) In(d *base.Draft) Progress { return s.On(d.Owner.UID, d.Node, d.Record) }

// Recorded reports whether the record has the proof that the step is done.
func (g *Progress) Recorded() bool { return g.Stored.Done }

// Done reports whether the step has succeeded, in the record or as a finished task.
func (g *Progress) Done() bool {
	return g.Recorded() || g.Task != nil && g.Task.State == paddock.TaskDone
}

// Unrecorded reports whether only a finished task proves that the step is done.
func (g *Progress) Unrecorded() bool { return g.Done() && !g.Recorded() }

// lastTask returns that of the attempt before, or nil.
func (g *Progress) lastTask(n *base.Node) *base.Task {
	key := g.Key
	key.Attempt, key.Namespace = key.Attempt-1, g.Namespace
	if g.Stored.CopyFailed {
		key.Namespace = ""
	}
	return n.Task(key)
}

// retryAt is when the next attempt may start.
func (g *Progress) retryAt() time.Time {
	switch s := &g.Stored; {
	case s.Failures == 0:
		return time.Time{}
	case s.Failures == 1 && s.Reason == "NodeAffinity":
		// The kubelet saw the pod a moment before it saw the node's new label.
		return s.FailedAt.Add(100 * time.Millisecond)
	default:
		return s.FailedAt.Add(pace.Backoff(s.Failures))
	}
}

// Track has the record follow a change of inputs.
func (g *Progress) Track(d *base.Draft) {
	if g.Outdated {
		d.SetStep(g.Name, g.Stored)
		d.Note(g.Name, "to run again")
	}
}

// KeepTasks keeps those that the step still needs: the attempt that counts and, with logs, the one that failed before it.
func (g *Progress) KeepTasks(d *base.Draft, logs bool) {
	if g.Recorded() {
		return
	}
	d.Keep(g.Task)
	if last := g.lastTask(d.Node); logs && last != nil && !last.Active() {
		d.Keep(last)
	}
}

// Follow deals with what has become of an unfinished step's task, and says what holds it up.
func (g *Progress) Follow(d *base.Draft) {
	d.WaitAt(g.Name)
	switch t := g.Task; {
	case t == nil:
		g.ReportLastFailure(d)
		d.WakeAt(g.retryAt())
		if d.Reached(g.retryAt()) {
			ReportSlowStop(d, g.Name, Unstopped(d, g.Name))
		}
	case t.State == paddock.TaskStopping:
		ReportSlowStop(d, g.Name, Unstopped(d, g.Name))
	case t.State != paddock.TaskRunning:
		g.fail(d, cmp.Or(t.Reason, string(t.State)), t.Message)
	case d.Reached(t.Started.Add(g.Timeout)):
		g.fail(d, reason.Timeout, TimedOut(t, g.Timeout))
	case t.Reason != "":
		d.WakeAt(t.Started.Add(g.Timeout))
		g.followHeldUp(d)
	default:
		d.WakeAt(t.Started.Add(g.Timeout))
		ReportSlowStart(d, t)
		g.ReportLastFailure(d)
	}
}

// followHeldUp deals with a task that says why it cannot start.
func (g *Progress) followHeldUp(d *base.Draft) {
	t := g.Task
	// A copy has other ways to the version, and all nodes wait for the one that runs the command for them.
	if g.Copies() || g.Once && g.Stored.By == allocator.ByCommand {
		if d.Reached(t.Started.Add(Slow)) {
			g.fail(d, t.Reason, t.Message)
			return
		}
		d.WakeAt(t.Started.Add(Slow))
	}
	if g.Copies() {
		d.Report(g.Name, t.Reason, t.Message)
		return
	}
	d.Stall(g.Name, t.Reason, t.Message)
	d.Notes.Failing = true
}

// Due reports whether the step itself is ready for its next attempt.
func (g *Progress) Due(d *base.Draft) bool {
	return g.Task == nil && d.Reached(g.retryAt()) && Unstopped(d, g.Name) == nil
}

// Start begins the next attempt, if an uncached read finds none of the pods, which may be nil.
func (g *Progress) Start(d *base.Draft, ifEmpty *base.Pods) {
	if g.Fills != "" {
		g.Stored.By = cmp.Or(g.Stored.By, allocator.ByCommand)
	}
	start := d.Starting(g.Runner, g.Key, g.Work, refusal{*g})
	start.Task.ServiceAccount = g.ServiceAccount
	w := base.Write{Verb: base.VerbStart, Step: g.Name, Call: start, IfEmpty: ifEmpty}
	if g.Undo != nil {
		w.IfUnchanged = d.Node.Node // A stale record may list an undo that has already run.
	}
	g.commit(d, w)
}

// refusal is where a step stood when its start was planned.
type refusal struct{ progress Progress }

// Note counts a failed attempt, unless the tenant's quota is full. That is no failure of the step: the tasks then take turns.
func (r refusal) Note(d *base.Draft, no *paddock.RefusedError) {
	if !no.Quota || r.progress.Key.Namespace == "" {
		r.progress.countFailure(d, base.ReasonOf(no), no.Message)
	}
}

func (g *Progress) countFailure(d *base.Draft, reason, message string) {
	g.Stored = allocator.Step{
		Fingerprint: g.Key.Fingerprint, Attempt: g.Key.Attempt + 1, CopyFailed: g.Copies(),
		Failures: g.Stored.Failures + 1, FailedAt: d.Now, Reason: reason, Message: text.Head(message, base.MaxStoredMessage),
	}
	d.SetStep(g.Name, g.Stored)
}

func (g *Progress) fail(d *base.Draft, reason, message string) {
	stored := message
	if g.Task.State == paddock.TaskFailed && g.Key.Namespace != "" {
		stored = "" // More people can read a Node than a tenant's logs, so its output stays in the pod.
	}
	g.countFailure(d, reason, stored)
	d.Note(g.Name, "failed: "+reason)
	d.NoteRun(g.Task)
	g.reportFailure(d, g.Task, message)
}

// ReportLastFailure tells of the failure that the record has, if any.
func (g *Progress) ReportLastFailure(d *base.Draft) {
	if g.Stored.Failures == 0 {
		return
	}
	last, message := g.lastTask(d.Node), g.Stored.Message
	if last != nil && !last.Active() && last.State != paddock.TaskDone {
		message = last.Message
	}
	g.reportFailure(d, last, message)
}

// reportFailure tells of the step's last failure. Its task t may be gone.
func (g *Progress) reportFailure(d *base.Draft, t *base.Task, message string) {
	if g.Stored.Reason == reason.Deleted {
		message = fmt.Sprintf("attempt %d: %s", g.Stored.Failures, message)
	}
	if g.Stored.CopyFailed {
		// It needs nobody's attention yet: if copies go on failing, the node runs the command.
		d.Report(g.Name, g.Stored.Reason, text.Tail(message, base.MaxMessage))
		return
	}
	d.Stall(g.Name, g.Stored.Reason, text.Tail(message, base.MaxMessage))
	if oneAbort := g.Stored.Failures == 1 && t != nil && t.State == paddock.TaskAborted; !oneAbort {
		d.Notes.Failing = true
	}
}

// RecordDone moves the proof of a finished step from its task into the record.
func (g *Progress) RecordDone(d *base.Draft) {
	was := g.Stored
	g.Stored = allocator.Step{Fingerprint: g.Key.Fingerprint, Attempt: g.Key.Attempt, Done: true}
	if was.By == allocator.ByFallback {
		g.FallBack(was.Reason, was.Message)
	}
	if len(g.Task.Digests) > 0 {
		for _, image := range g.Images {
			g.Stored.Digests = append(g.Stored.Digests, g.Task.Digests[image])
		}
	}
	if g.Name == step.ShowCaches {
		g.Stored.DoneAt = g.Task.Since
	}
	d.WaitAt(g.Name)
	d.SetStep(g.Name, g.Stored)
	d.Note(g.Name, "done")
	d.NoteRun(g.Task)
}

// Work is where one node stands with each of some steps, in their order.
type Work []Progress

// Any reports whether something holds for one of the steps.
func (w Work) Any(holds func(*Progress) bool) bool {
	for i := range w {
		if holds(&w[i]) {
			return true
		}
	}
	return false
}

// Done reports whether every step has succeeded.
func (w Work) Done() bool { return !w.Any(func(g *Progress) bool { return !g.Done() }) }

// Before returns the steps of the stages below this one.
func (w Work) Before(stage int) Work {
	end := 0
	for end < len(w) && w[end].Stage < stage {
		end++
	}
	return w[:end]
}
