package node

// This file moves a node that its cluster gives up towards the pool.

import (
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/debt"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// leaver is a node that its cluster gives up.
type leaver struct {
	c *Cluster
	d *base.Draft
}

// leaving is what such a node has to get past, in this order.
var leaving = []func(leaver) verdict{
	leaver.exists,
	leaver.closed,
	leaver.fenced,
	leaver.hasFence,
	leaver.drained,
	leaver.cleaned,
	leaver.checked,
	leaver.letGo,
}

func (c *Cluster) leave(d *base.Draft) {
	d.Agreed = c.NoticeFor(d.Node) != nil
	c.takeNote(d)
	through(leaver{c, d}, leaving)
}

// exists deals with a machine whose Node was deleted. What it still owes waits in quarantine.
func (l leaver) exists() verdict {
	c, d := l.c, l.d
	if !d.Node.Missing() {
		return pass
	}
	d.WaitAt(step.Release)
	switch r := d.Record; {
	case r.State == allocator.Unfencing:
		c.release(d)
	case debt.Owes(r):
		c.quarantine(d, reason.NodeMissing, "the Node was deleted before it was wiped")
	case !health.Condemned(r) && len(c.Panel.Exam(d).Unchecked()) > 0:
		c.quarantine(d, reason.NodeMissing, "the Node was deleted before it was checked")
	default:
		c.finish(d)
	}
	d.Save.IfGone = d.Node.Name // A Node that the cache has missed would keep its fence, and maybe a job.
	return stop
}

// closed comes first: only then does an empty node stay empty.
func (l leaver) closed() verdict {
	if !base.Staying(l.d.Record) {
		return pass
	}
	closeToDrain(l.d)
	return stop
}

func closeToDrain(d *base.Draft) {
	d.WaitAt(step.Drain)
	d.Enter(allocator.Draining, base.VerbClose, step.Drain, "")
	d.Record.Prepared = false
}

func (l leaver) fenced() verdict { return fenced(l.d) }

// hasFence releases a node that has been through all the rest, and has had its fence taken off.
func (l leaver) hasFence() verdict {
	if l.d.Record.State != allocator.Unfencing {
		return pass
	}
	l.c.release(l.d)
	return stop
}

// drained waits for the tenant's jobs. After them the cluster's label goes, and there is
// no way back. A node with nothing to wait for, clean or check goes back in that same write.
func (l leaver) drained() verdict {
	c, d := l.c, l.d
	if d.Record.State != allocator.Draining {
		return pass
	}
	jobs := base.JobsOf(&d.Node.Record)
	if d.Node.Has(jobs.Counts) {
		l.drain(jobs)
		l.giveUpIfStuck(jobs)
		return stop
	}
	cache.LetGo(d, c.KeepsNoCaches)
	if l.hasNothingLeft() {
		return l.letGo()
	}
	d.WaitAt(step.Wipe)
	d.Enter(allocator.Wiping, base.VerbWipe, step.Wipe, "")
	d.Record.Steps, d.Save.IfEmpty = nil, jobs
	return stop
}

// hasNothingLeft reports whether a drained node can skip Wiping.
func (l leaver) hasNothingLeft() bool {
	switch n := l.d.Node; {
	case l.c.Guard.Required:
		return false // The guard lets go of it there.
	case n.Has(base.AllOf(&n.Record).Counts), n.Starting, n.FirstTask((*base.Task).Active) != nil:
		return false
	}
	return !debt.Owes(l.d.Record) && len(l.c.Panel.Exam(l.d).Unchecked()) == 0
}

// drain applies the policy to the tenant's pods, of which the node has some.
func (l leaver) drain(counted *base.Pods) {
	c, d := l.c, l.d
	if d.Record.Generation != c.Generation {
		// This keeps a pass that still has the old policy from acting on it.
		d.Note(step.Drain, "new generation")
	}
	idledOut := c.Active && !d.Record.EmptySince.IsZero()
	c.Pods.drain(d, counted, c.NoticeFor(d.Node), idledOut)
}

// cleaned waits for all that is left of the tenant, and pays what the node owes.
func (l leaver) cleaned() verdict {
	pods := base.AllOf(&l.d.Node.Record)
	if l.d.Node.Has(pods.Counts) {
		l.drain(pods)
	}
	switch outcome := l.c.Payer.Clean(l.d); {
	case outcome.Paid:
		return pass
	case outcome.Hopeless != nil:
		l.c.quarantine(l.d, outcome.Hopeless.Reason, outcome.Hopeless.Message)
	default:
		l.giveUpIfStuck(pods)
	}
	return stop
}

// checked runs the AfterRelease checks, unless the node is bound for quarantine anyway.
func (l leaver) checked() verdict {
	c, d := l.c, l.d
	if health.Condemned(d.Record) {
		return pass
	}
	if broken := c.Panel.Checks.BrokenAfterRelease(); broken != nil {
		c.quarantine(d, reason.InvalidCheck, "the required check "+broken.Name+" is refused, and cannot run")
		return stop
	}
	awaited := c.Panel.Exam(d).RunAfterRelease()
	if awaited == nil {
		return pass
	}
	d.WaitAt(awaited.Step)
	if n, deadline := d.Node, d.Deadline(time.Time{}); !n.Up() && n.UnreachableSince.IsZero() {
		if l.givesUpAt(deadline, n.Unusable(), "the node could not run its checks") {
			return stop
		}
		d.Stall(awaited.Step, n.Unusable(), "the node cannot run the check, and is quarantined unless it comes back")
	}
	l.giveUpIfStuck(base.AllOf(d.Record))
	return stop
}

func (l leaver) letGo() verdict {
	l.c.finish(l.d)
	l.d.Save.IfEmpty = base.AllOf(&l.d.Node.Record)
	return stop
}

// givesUpAt quarantines the node once a deadline has come, and reports whether it has.
func (l leaver) givesUpAt(deadline time.Time, why, message string) bool {
	if !l.d.Reached(deadline) {
		l.d.WakeAt(deadline)
		return false
	}
	l.c.quarantine(l.d, why, message)
	return true
}

// giveUpIfStuck quarantines the node after a wait that nothing will end: for a node
// that cannot be reached, or for what was told to stop. A live pod has no deadline.
func (l leaver) giveUpIfStuck(counted *base.Pods) {
	d := l.d
	if since := d.Node.UnreachableSince; !since.IsZero() {
		if l.givesUpAt(d.Deadline(since), reason.NodeUnreachable, "the node could not be reached to drain and wipe it") {
			return
		}
		d.Stall(step.Node, reason.NodeUnreachable, "the node cannot be reached, and is quarantined unless it comes back")
	}
	if name, since := lastToStop(d.Node, counted); name != "" {
		l.givesUpAt(d.Deadline(since), reason.StuckTerminating, name+" was told to stop and has not")
	}
}

// lastToStop returns the pod or task that was last told to stop, and by when.
// It returns no name if some pod that counts has not been told to.
func lastToStop(n *base.Node, counted *base.Pods) (name string, by time.Time) {
	for _, pod := range n.PodsThat(counted.Counts) {
		if pod.StopBy.IsZero() {
			return "", time.Time{}
		}
		if pod.StopBy.After(by) {
			name, by = "pod "+pod.String(), pod.StopBy
		}
	}
	for i := range n.Tasks {
		if t := &n.Tasks[i]; t.State == paddock.TaskStopping && (name == "" || t.Since.After(by)) {
			name, by = t.ID, t.Since
		}
	}
	return name, by
}
