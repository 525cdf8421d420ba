package plan

// This file runs one step on one node, whatever the step does.

import (
	"cmp"
	"fmt"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/reason"
)

// Step describes a task that is tried until it succeeds: a pull, the cache
// directories, a warm-up, an embedder's own step, a wipe or an undo.
type Step struct {
	// Name is the [paddock.TaskKey.Step].
	Name string
	// Inputs is a hash of what it is to do. A change runs it again.
	Inputs string
	Runner Runner
	Work   Work
	// Namespace and ServiceAccount are empty for a step that the platform trusts.
	Namespace, ServiceAccount string
	Timeout                   time.Duration

	// Stage orders the steps: one starts when all of lower stages are done.
	// The checks run at stage 0.
	Stage int
	// Fills, if set, is the cache that it fills. Its volume must be ready first.
	Fills *Cache
	// Parallelism is how many nodes may run it at once, or zero for all.
	Parallelism int

	// BlamesSpec says that a failure is more likely the spec's than the node's.
	BlamesSpec bool
	// Images are those whose digests its task reports, sorted.
	Images []string
	// Undo is what the node owes once the step may have started, or nil.
	Undo *allocator.Undo
}

// fingerprint ties work to one claim and one boot of one Node. It is stored, so
// changing it would run every step again on upgrade.
func fingerprint(n *Node, r *allocator.Record, inputs string) string {
	return digest.Of(inputs, r.Claim, string(n.UID), n.BootID)
}

// progress is where one node stands with one step.
type progress struct {
	*Step
	// stored is the step's entry in the record.
	stored allocator.Step
	// key is that of the attempt that counts, and task is nil until that has started.
	key  paddock.TaskKey
	task *Task
	// outdated says that the entry is new, because earlier work was for other inputs.
	outdated bool
	// blocked says that it cannot begin, because a cache has no version to work on.
	blocked bool
}

// progressOf finds where a node with record r stands. After a change of inputs the
// attempt goes up, which puts all earlier work out of reach, even if its inputs come back.
func (s *Setting) progressOf(n *Node, r *allocator.Record, step *Step) progress {
	g := progress{Step: step, stored: r.Steps[step.Name]}
	g.key = paddock.TaskKey{
		Owner: s.Owner.UID, Node: n.Name, Namespace: step.Namespace, Step: step.Name,
		Fingerprint: fingerprint(n, r, step.Inputs), Attempt: g.stored.Attempt,
	}
	if g.stored.Fingerprint != "" {
		g.outdated = g.stored.Fingerprint != g.key.Fingerprint
	} else {
		g.outdated = ranWithOtherInputs(n, g.key)
	}
	if g.outdated {
		g.key.Attempt++
		g.stored = allocator.Step{Fingerprint: g.key.Fingerprint, Attempt: g.key.Attempt}
	}
	g.task = n.task(g.key)
	return g
}

func ranWithOtherInputs(n *Node, key paddock.TaskKey) bool {
	for i := range n.Tasks {
		if other := &n.Tasks[i].Key; other.Owner == key.Owner && other.Step == key.Step && other.Fingerprint != key.Fingerprint {
			return true
		}
	}
	return false
}

// recorded reports whether the record has the proof that the step is done.
func (g *progress) recorded() bool { return g.stored.Done }

// done reports whether the step has succeeded, in the record or as a finished task.
func (g *progress) done() bool {
	return g.recorded() || g.task != nil && g.task.State == paddock.TaskDone
}

// lastKey is that of the attempt before.
func (g *progress) lastKey() paddock.TaskKey {
	key := g.key
	key.Attempt--
	return key
}

// retryAt is when the next attempt may start.
func (g *progress) retryAt() time.Time {
	switch s := &g.stored; {
	case s.Failures == 0:
		return time.Time{}
	case s.Failures == 1 && s.Reason == "NodeAffinity":
		// The kubelet saw the pod a moment before it saw the node's new label.
		return s.FailedAt.Add(100 * time.Millisecond)
	default:
		return s.FailedAt.Add(pace.Backoff(s.Failures))
	}
}

// afterFailure returns the step's entry after one more failed attempt.
func (g *progress) afterFailure(now time.Time, reason, message string) allocator.Step {
	return allocator.Step{
		Fingerprint: g.key.Fingerprint, Attempt: g.key.Attempt + 1,
		Failures: g.stored.Failures + 1, FailedAt: now, Reason: reason, Message: text.Head(message, maxStoredMessage),
	}
}

// track has the record follow a change of inputs, and keeps the tasks that the step still
// needs: the attempt that counts and, with keepLogs, the one that failed before it.
func (m *move) track(g *progress, keepLogs bool) {
	if g.outdated {
		m.setStep(g.Name, g.stored)
		m.store(VerbRecord, g.Name, "to run again")
	}
	if g.recorded() {
		return
	}
	m.keepTask(g.key)
	if last := m.node.task(g.lastKey()); last != nil && !last.Active() && keepLogs {
		m.keepTask(last.Key)
	}
}

// follow deals with what has become of an unfinished step's task, and says what holds it up.
func (m *move) follow(g *progress) {
	m.waitAt(g.Name)
	switch t := g.task; {
	case t == nil:
		m.reportLastFailure(g)
		m.wakeAt(g.retryAt())
		if m.reached(g.retryAt()) {
			m.reportSlowStop(g.Name, m.unstopped(g.Name))
		}
	case t.State == paddock.TaskStopping:
		m.reportSlowStop(g.Name, m.unstopped(g.Name))
	case t.State != paddock.TaskRunning:
		m.fail(g, cmp.Or(t.Reason, string(t.State)), t.Message)
	case m.reached(t.Started.Add(g.Timeout)):
		m.fail(g, reason.Timeout, timedOut(t, g.Timeout))
	case t.Reason != "":
		m.wakeAt(t.Started.Add(g.Timeout))
		m.stall(g.Name, t.Reason, t.Message)
		m.Failing = true
	default:
		m.wakeAt(t.Started.Add(g.Timeout))
		m.reportSlowStart(t)
		m.reportLastFailure(g)
	}
}

// due reports whether the step itself is ready for its next attempt.
func (m *move) due(g *progress) bool {
	return g.task == nil && m.reached(g.retryAt()) && m.unstopped(g.Name) == nil
}

// mayBeRunning counts a task that was aborted, as when somebody deleted its pod, until it is removed and gone.
func (m *move) mayBeRunning(t *Task) bool {
	return t.Active() || t.State == paddock.TaskAborted && !t.Lost && !m.keeps(t)
}

// unstopped returns a task of the step that may still be running, or nil.
func (m *move) unstopped(step string) *Task {
	for i := range m.node.Tasks {
		t := &m.node.Tasks[i]
		if t.Key.Step == step && m.mayBeRunning(t) {
			return t
		}
	}
	return nil
}

func (m *move) start(g progress, ifEmpty *Pods) {
	var ifUnchanged *allocator.Node
	if g.Undo != nil {
		ifUnchanged = m.node.Node // A stale record may list an undo that has already run.
	}
	m.calls = append(m.calls, Write{
		Verb: VerbStart, Node: m.node.String(), Step: g.Name, IfEmpty: ifEmpty, IfUnchanged: ifUnchanged,
		Call: Start{
			Runner: g.Runner, Work: g.Work,
			Task:    paddock.TaskRequest{Key: g.key, Owner: m.Owner, Node: m.node.NodeRef, ServiceAccount: g.ServiceAccount},
			refusal: refusal{setting: m.Setting, node: m.node, step: &g},
		},
	})
}

func (m *move) fail(g *progress, reason, message string) {
	stored := message
	if g.task.State == paddock.TaskFailed && g.Namespace != "" {
		stored = "" // More people can read a Node than a tenant's logs, so its output stays in the pod.
	}
	g.stored = g.afterFailure(m.Now, reason, stored)
	m.setStep(g.Name, g.stored)
	m.store(VerbRecord, g.Name, "failed: "+reason)
	m.noteRun(g.task)
	m.reportFailure(g, g.task, message)
}

func (m *move) reportLastFailure(g *progress) {
	if g.stored.Failures == 0 {
		return
	}
	last, message := m.node.task(g.lastKey()), g.stored.Message
	if last != nil && !last.Active() && last.State != paddock.TaskDone {
		message = last.Message
	}
	m.reportFailure(g, last, message)
}

// reportFailure tells of the step's last failure. Its task t may be gone.
func (m *move) reportFailure(g *progress, t *Task, message string) {
	if g.stored.Reason == reason.Deleted {
		message = fmt.Sprintf("attempt %d: %s", g.stored.Failures, message)
	}
	m.stall(g.Name, g.stored.Reason, text.Tail(message, MaxMessage))
	oneAbort := g.stored.Failures == 1 && t != nil && t.State == paddock.TaskAborted // No cause for alarm.
	m.Failing = m.Failing || !oneAbort
}

// reportSlowStart is no stall, since the node may only be pulling a large image.
func (m *move) reportSlowStart(t *Task) {
	switch late := t.Started.Add(slow); {
	case t.Message == "":
	case !m.reached(late):
		m.wakeAt(late)
	default:
		m.report(t.Key.Step, reason.NotStarted, t.ID+": "+t.Message)
		m.wakeAt(m.Now.Add(slow)) // The message may grow with no event.
	}
}

// reportSlowStop names a task, which may be nil, that holds up a step for longer than stopping takes.
func (m *move) reportSlowStop(step string, t *Task) {
	if t == nil || t.State != paddock.TaskStopping {
		return
	}
	late := t.Since.Add(min(slow, m.StuckTimeout))
	m.wakeAt(late)
	if m.reached(late) {
		m.stall(step, reason.StuckTerminating, t.ID+" was removed but has not stopped")
	}
}

func timedOut(t *Task, timeout time.Duration) string {
	message := fmt.Sprintf("%s did not finish within %s", t.ID, timeout)
	for _, part := range []string{t.Reason, t.Message} {
		if part != "" {
			message += ": " + part
		}
	}
	return message
}
