package health

// This file climbs a check's ladder of repairs on a node that the check has quarantined.
//
// A rung is noted in the record before its task is started, and the task is started in that
// same write and never again. So no rung runs twice, and no boot is rebooted twice. The price is
// that a crash between the two loses the rung, which then times out.
//
// A rung starts only for a fault that the node has now. The fail that caused the quarantine does
// not show that: the fault may have cleared during the drain, left with a pod, or gone with another repair.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

const (
	// relapseWindow is how long after a rung a new fault counts as the old one.
	relapseWindow = 24 * time.Hour
	// failStands is how long a run's fail is taken to say how the node is now.
	failStands = time.Minute
	// maxOutcome bounds what the record says of one rung.
	maxOutcome = 96
)

// Ladder is how far the node of one draft has come with its repairs.
type Ladder struct {
	panel *Panel
	d     *base.Draft
}

// Ladder returns that of a draft's node.
func (p *Panel) Ladder(d *base.Draft) Ladder { return Ladder{p, d} }

// forgiven reports whether a repair is too long ago to count, on a node that has been well since.
// It outlives its check, so that one which is deleted and made again does not repeat a rung.
func (l Ladder) forgiven(r allocator.Repair) bool {
	recovered := l.d.Node.Record.State != allocator.Quarantined || l.d.Node.Record.Since.After(r.At.Add(relapseWindow))
	return r.BootID == "" && recovered && l.d.Reached(r.At.Add(relapseWindow))
}

// repairOf returns how far up a check's ladder the node has come, or nil.
func (l Ladder) repairOf(name string) *allocator.Repair {
	for i := range l.d.Record.Repairs {
		if r := &l.d.Record.Repairs[i]; r.Manager == l.d.Owner.Manager && r.Check == name && !l.forgiven(*r) {
			return r
		}
	}
	return nil
}

func (l Ladder) rungUnderWay() *allocator.Repair {
	if i := slices.IndexFunc(l.d.Record.Repairs, func(r allocator.Repair) bool { return r.BootID != "" }); i >= 0 {
		return &l.d.Record.Repairs[i]
	}
	return nil
}

// setRepair replaces a check's entry in the draft.
func (l Ladder) setRepair(repair allocator.Repair) {
	r := l.d.Edit()
	r.Repairs = base.Without(r.Repairs, func(have allocator.Repair) bool { return have.Manager == repair.Manager && have.Check == repair.Check })
	r.Repairs = append(r.Repairs, repair)
}

// settleTime is how long after a repair the check's verdict means anything. A tool needs time to take its condition back.
func (k *Check) settleTime() time.Duration {
	if k.Condition != nil {
		return time.Minute
	}
	return time.Millisecond
}

// settledAt returns from when a verdict of k allows for every repair of the node, whichever check it was for. It is zero with none.
func (l Ladder) settledAt(k *Check) (at time.Time) {
	for _, repair := range l.d.Record.Repairs {
		settle := k.settleTime()
		if repaired := l.panel.Checks.Find(repair.Check); repaired != nil {
			settle = max(settle, repaired.settleTime())
		}
		at = base.Later(at, repair.At.Add(settle))
	}
	return at
}

// predatesRepair reports whether a check that a quarantined node has failed has had no verdict since the last repair settled.
func (l Ladder) predatesRepair(x *state) bool {
	return l.d.Record.State == allocator.Quarantined && x.failed() && x.last.At.Before(l.settledAt(x.Check))
}

// failsNow reports whether the check's last verdict is a fail that says how the node is now.
func (l Ladder) failsNow(x *state) bool {
	switch emptySince := l.d.Record.EmptySince; {
	case x.last.Verdict != string(check.Fail) || l.predatesRepair(x):
		return false
	case x.Condition != nil:
		return x.faulty
	case x.last.Reaction.Backend != "":
		return true // That system has the node drained, and runs nothing on it that could say otherwise.
	case emptySince.IsZero() || x.last.At.Before(emptySince):
		return false
	}
	return x.current() && !l.d.Reached(x.last.At.Add(failStands))
}

// staysDown reports whether a node that has failed the check has been unable to run it for too long.
func (l Ladder) staysDown(x *state) bool {
	n := l.d.Node
	if n.Up() || !x.failed() || x.readsHealthy(n) {
		return false
	}
	since := n.UnreachableSince
	for _, repair := range l.d.Record.Repairs {
		since = base.Later(since, repair.At)
	}
	return l.d.Reached(l.d.Deadline(since))
}

// hasLadder reports whether the check holds the node in quarantine, and may have it repaired.
func (l Ladder) hasLadder(x *state) bool {
	if l.d.Record.State != allocator.Quarantined || slices.ContainsFunc(l.d.Record.Checks, ByAdministrator) {
		return false
	}
	return len(x.Repair) > 0 && x.last.Reaction.Quarantine && !x.last.Reaction.Lifted
}

// tried returns what came of each rung of a check's ladder so far.
func (l Ladder) tried(k *Check) []string {
	if repair := l.repairOf(k.Name); repair != nil {
		return repair.Tried
	}
	return nil
}

// wantsRung reports whether the check last failed, and has a rung left.
func (l Ladder) wantsRung(x *state) bool {
	return l.hasLadder(x) && x.last.Verdict == string(check.Fail) && len(l.tried(x.Check)) < len(x.Repair)
}

// awaitsConfirmation reports whether all that the check's next rung lacks is a new fail.
func (l Ladder) awaitsConfirmation(x *state) bool {
	return l.wantsRung(x) && l.d.Node.Empty() && !l.failsNow(x)
}

// firstLadder returns the first check with repairs for which matches holds, or nil.
func (l Ladder) firstLadder(matches func(*state) bool) *Check {
	return l.panel.Checks.first(func(k *Check) bool {
		if k.Refused != nil || len(k.Repair) == 0 {
			return false
		}
		x := l.panel.stateOf(l.d.Node, l.d.Record, k)
		return l.hasLadder(x) && matches(x)
	})
}

// nextRepair returns the check whose next rung is due, or nil. One whose ladder is used up holds up no other.
func (l Ladder) nextRepair() *Check {
	if !l.d.Node.Empty() {
		return nil
	}
	return l.firstLadder(func(x *state) bool {
		return len(l.tried(x.Check)) < len(x.Repair) && (l.failsNow(x) || l.staysDown(x))
	})
}

// beyondRepair reports whether the check still fails after its last rung.
func (l Ladder) beyondRepair(x *state) bool {
	failedAgain := x.last.Verdict == string(check.Fail) && !l.predatesRepair(x)
	return len(l.tried(x.Check)) >= len(x.Repair) && (failedAgain || l.staysDown(x))
}

// Climb starts the next rung on a quarantined node that is empty, and reports whether one is due. Otherwise
// the checks are to go on running. replaceable says that the provisioner has made the machine.
func (l Ladder) Climb(replaceable bool) (due bool) {
	if k := l.nextRepair(); k != nil {
		// A task that is left is not needed any more, and so is removed.
		if l.d.Node.FirstTask((*base.Task).Active) == nil {
			l.startRung(k, l.tried(k), replaceable)
		}
		return true
	}
	if k := l.firstLadder(l.wantsRung); k != nil {
		l.awaitEmptiness(k)
	} else if k := l.firstLadder(l.beyondRepair); k != nil {
		l.giveUpRepair(k, l.tried(k))
	}
	return false
}

// awaitEmptiness keeps in the record since when a node that waits for a rung has had no workload.
func (l Ladder) awaitEmptiness(k *Check) {
	name, empty := step.RepairPrefix+k.Name, l.d.Node.Empty()
	if !empty {
		l.d.Stall(name, reason.PodsRunning, l.d.Node.WaitingFor(base.IsWorkload))
	}
	switch wasEmpty := !l.d.Record.EmptySince.IsZero(); {
	case !empty && wasEmpty:
		l.d.Edit().EmptySince = time.Time{}
		l.d.Note(name, "in use")
	case empty && !wasEmpty:
		l.d.Edit().EmptySince = l.d.Now
		l.d.Note(name, "empty")
	}
}

// giveUpRepair has the record say what was tried.
func (l Ladder) giveUpRepair(k *Check, tried []string) {
	if l.d.Record.Reason != reason.RepairFailed {
		r := l.d.Edit()
		r.Reason = reason.RepairFailed
		r.Message = fmt.Sprintf("check %s still fails: %s; tried %s", k.Name, l.panel.ResultOf(r, k.Name).Failure, strings.Join(tried, "; "))
		l.d.Store(base.VerbQuarantine, step.RepairPrefix+k.Name, r.Reason+": "+r.Message)
	}
}

func rungName(index int, rung *check.Rung) string {
	switch {
	case rung.Replace:
		return fmt.Sprintf("rung %d (replace)", index+1)
	case rung.Reboots:
		return fmt.Sprintf("rung %d (reboot)", index+1)
	}
	return fmt.Sprintf("rung %d (pod)", index+1)
}

func (l Ladder) rungKey(r *allocator.Repair) paddock.TaskKey {
	return paddock.TaskKey{
		Owner: l.d.Owner.UID, Node: l.d.Node.Name, Step: step.RepairPrefix + r.Check,
		Fingerprint: digest.Of(l.d.Record.Claim, r.BootID), Attempt: len(r.Tried),
	}
}

func (l Ladder) startRung(k *Check, tried []string, replaceable bool) {
	n, rung, name := l.d.Node, &k.Repair[len(tried)], step.RepairPrefix+k.Name
	title := rungName(len(tried), rung)
	repair := allocator.Repair{Manager: l.d.Owner.Manager, Check: k.Name, Tried: append(slices.Clip(tried), title), At: l.d.Now}
	skip := func(why string) {
		// Dated before the last verdict, so that the next rung follows with no check in between.
		repair.Tried[len(tried)], repair.At = title+": skipped, "+why, l.panel.ResultOf(l.d.Record, k.Name).At.Add(-k.settleTime())
		l.setRepair(repair)
		l.d.Note(name, repair.Tried[len(tried)])
	}
	switch {
	case rung.Replace && !replaceable:
		skip("the provisioner did not make this machine")
	case rung.Replace:
		l.setRepair(repair)
		l.d.Enter(allocator.Retiring, base.VerbRepair, name, title)
		l.d.Save.IfEmpty = base.AnyWorkload()
	case !n.Up() && k.Repair[len(k.Repair)-1].Replace && replaceable:
		skip("the node is down")
	case n.Up():
		repair.BootID = n.Boot()
		l.setRepair(repair)
		l.d.Store(base.VerbRepair, name, title)
		l.d.Save.IfEmpty, l.d.Save.ChangeFirst = base.AnyWorkload(), true
		request := &check.RepairRequest{Check: k.Name, Failure: l.panel.ResultOf(l.d.Record, k.Name).Failure, Rung: *rung, BootID: n.BootID}
		l.d.Save.Call = l.d.Starting(base.Runner{Kind: base.Repairer}, l.rungKey(&repair), base.Work{Repair: request}, refusedRung(k.Name))
	}
}

// FollowRung waits for the rung that is under way, and reports whether there is one. It does so even if
// the check has been deleted or overruled, since a node that may be about to reboot is nobody's to have.
func (l Ladder) FollowRung() (underWay bool) {
	repair := l.rungUnderWay()
	if repair != nil && repair.Manager == l.d.Owner.Manager {
		l.follow(repair)
	}
	return repair != nil
}

// rungOf returns the rung that is under way. If its check no longer says, it is taken for one that reboots.
func (l Ladder) rungOf(repair *allocator.Repair) check.Rung {
	k, i := l.panel.Checks.Find(repair.Check), len(repair.Tried)-1
	switch {
	case k == nil, k.Refused != nil, i >= len(k.Repair), k.Repair[i].Pod == nil:
		return check.Rung{Reboots: true, Timeout: &metav1.Duration{Duration: l.d.StuckTimeout}}
	}
	return k.Repair[i]
}

func (l Ladder) follow(repair *allocator.Repair) {
	n, rung := l.d.Node, l.rungOf(repair)
	t, deadline := n.Task(l.rungKey(repair)), repair.At.Add(rung.Timeout.Duration)
	switch rebooted := n.BootID != "" && n.BootID != repair.BootID && n.Up(); {
	case rebooted:
		l.endRung(repair.Check, "the node rebooted")
	case !rung.Reboots && t != nil && !t.Active():
		l.endRung(repair.Check, cmp.Or(outcomeOf(t), "done"))
	case l.d.Reached(deadline) && t != nil && t.State != paddock.TaskDone:
		l.endRung(repair.Check, "timed out: "+outcomeOf(t))
	case l.d.Reached(deadline):
		l.endRung(repair.Check, "timed out")
	default:
		l.d.Keep(t)
		l.d.WakeAt(deadline)
		l.d.Report(step.RepairPrefix+repair.Check, reason.Repairing, repair.Tried[len(repair.Tried)-1]+" is under way")
		return
	}
	if t != nil {
		l.d.NoteRun(t)
	}
}

func (l Ladder) endRung(name, outcome string) {
	repair := *l.repairOf(name)
	repair.Tried = slices.Clone(repair.Tried)
	last := &repair.Tried[len(repair.Tried)-1]
	*last += ": " + text.Head(outcome, maxOutcome)
	repair.At, repair.BootID = l.d.Now, ""
	l.setRepair(repair)
	l.d.Note(step.RepairPrefix+name, *last)
}

// refusedRung names the check whose rung was to start.
type refusedRung string

func (name refusedRung) Note(d *base.Draft, no *paddock.RefusedError) {
	Ladder{d: d}.endRung(string(name), "refused: "+no.Message)
}
