// Package task runs one step on one node until it succeeds, whatever the step does: a pull,
// a warm-up, an embedder's own step, a wipe or an undo.
//
// Its invariants:
//
//   - Work counts only for the inputs, the claim, the Node and the boot that its [Fingerprint] names.
//   - Within a claim a step's attempt only goes up, so no old task ever passes for a new one.
//   - An attempt starts only once the one before it has stopped, and its failure is in the record.
package task

import (
	"fmt"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
)

// Slow is how long a task may take to start or to stop before the status says so.
const Slow = 30 * time.Second

// Step describes a task that is tried until it succeeds.
type Step struct {
	// Name is the [paddock.TaskKey.Step].
	Name string
	// Inputs is a hash of what it is to do. A change runs it again.
	Inputs string
	Runner base.Runner
	Work   base.Work
	// Namespace and ServiceAccount are empty for a step that the platform trusts.
	Namespace, ServiceAccount string
	Timeout                   time.Duration

	// Stage orders the steps: one starts when all of lower stages are done.
	// The checks run at stage 0.
	Stage int
	// Fills, if set, names the cache that it fills. That one's volume must be ready first.
	Fills string
	// Once says that most nodes copy that cache, and do not do the Work.
	Once bool
	// Parallelism is how many nodes may run it at once, or zero for all.
	Parallelism int

	// BlamesSpec says that a failure is more likely the spec's than the node's.
	BlamesSpec bool
	// Images are those whose digests its task reports, sorted.
	Images []string
	// Undo is what the node owes once the step may have started, or nil.
	Undo *allocator.Undo
}

// Steps are sorted by stage.
type Steps []Step

// Named returns the step of that name, or nil.
func (steps Steps) Named(name string) *Step {
	for i := range steps {
		if steps[i].Name == name {
			return &steps[i]
		}
	}
	return nil
}

// Fingerprint ties work to one claim and one boot of one Node. It is stored, so
// changing it would run every step again on upgrade.
func Fingerprint(n *base.Node, r *allocator.Record, inputs string) string {
	return digest.Of(inputs, r.Claim, string(n.UID), n.BootID)
}

// fingerprint differs with Once, since the record of an attempt that began without it does not say that it runs the command.
func (s *Step) fingerprint(n *base.Node, r *allocator.Record) string {
	if s.Once {
		return Fingerprint(n, r, s.Inputs+" once")
	}
	return Fingerprint(n, r, s.Inputs)
}

// RunAgain puts all that was done for a step out of reach.
func (s *Step) RunAgain(d *base.Draft) {
	d.SetStep(s.Name, allocator.Step{Fingerprint: s.fingerprint(d.Node, d.Record), Attempt: d.Record.Steps[s.Name].Attempt + 1})
}

// MayBeRunning counts a task that was aborted, as when somebody deleted its pod, until it is removed and gone.
func MayBeRunning(d *base.Draft, t *base.Task) bool {
	if t.State == paddock.TaskAborted {
		return !t.Lost && !d.Keeps(t)
	}
	return t.Active()
}

// Unstopped returns a task of the step that may still be running, or nil.
func Unstopped(d *base.Draft, step string) *base.Task {
	return d.Node.FirstTask(func(t *base.Task) bool { return t.Key.Step == step && MayBeRunning(d, t) })
}

// ReportSlowStart is no stall, since the node may only be pulling a large image.
func ReportSlowStart(d *base.Draft, t *base.Task) {
	switch late := t.Started.Add(Slow); {
	case t.Message == "":
	case !d.Reached(late):
		d.WakeAt(late)
	default:
		d.Report(t.Key.Step, reason.NotStarted, t.ID+": "+t.Message)
		d.WakeAt(d.Now.Add(Slow)) // The message may grow with no event.
	}
}

// ReportSlowStop names a task, which may be nil, that holds up a step for longer than stopping takes.
func ReportSlowStop(d *base.Draft, step string, t *base.Task) {
	if t == nil || t.State != paddock.TaskStopping {
		return
	}
	late := t.Since.Add(min(Slow, d.StuckTimeout))
	d.WakeAt(late)
	if d.Reached(late) {
		d.Stall(step, reason.StuckTerminating, t.ID+" was removed but has not stopped")
	}
}

// TimedOut describes a task that has run for too long.
func TimedOut(t *base.Task, timeout time.Duration) string {
	message := fmt.Sprintf("%s did not finish within %s", t.ID, timeout)
	for _, part := range []string{t.Reason, t.Message} {
		if part != "" {
			message += ": " + part
		}
	}
	return message
}
