package plan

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

// forgiven reports whether a repair is too long ago to count, on a node that has been well since.
// It outlives its check, so that one which is deleted and made again does not repeat a rung.
func (m *move) forgiven(r allocator.Repair) bool {
	recovered := m.node.Record.State != allocator.Quarantined || m.node.Record.Since.After(r.At.Add(relapseWindow))
	return r.BootID == "" && recovered && m.reached(r.At.Add(relapseWindow))
}

// repairOf returns how far up a check's ladder the node has come, or nil.
func (m *move) repairOf(name string) *allocator.Repair {
	for i := range m.record.Repairs {
		if r := &m.record.Repairs[i]; r.Manager == m.Owner.Manager && r.Check == name && !m.forgiven(*r) {
			return r
		}
	}
	return nil
}

func (m *move) rungUnderWay() *allocator.Repair {
	if i := slices.IndexFunc(m.record.Repairs, func(r allocator.Repair) bool { return r.BootID != "" }); i >= 0 {
		return &m.record.Repairs[i]
	}
	return nil
}

// setRepair replaces a check's entry in the draft.
func (m *move) setRepair(repair allocator.Repair) {
	r := m.edit()
	r.Repairs = slices.DeleteFunc(slices.Clone(r.Repairs), func(have allocator.Repair) bool { return have.Manager == repair.Manager && have.Check == repair.Check })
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
func (m *move) settledAt(k *Check) (at time.Time) {
	for _, repair := range m.record.Repairs {
		settle := k.settleTime()
		if repaired := m.Checks.Find(repair.Check); repaired != nil {
			settle = max(settle, repaired.settleTime())
		}
		at = later(at, repair.At.Add(settle))
	}
	return at
}

// predatesRepair reports whether a check that a quarantined node has failed has had no verdict since the last repair settled.
func (m *move) predatesRepair(x *checkState) bool {
	return m.record.State == allocator.Quarantined && x.last.Failure != "" && x.last.At.Before(m.settledAt(x.Check))
}

// failsNow reports whether the check's last verdict is a fail that says how the node is now.
func (m *move) failsNow(x *checkState) bool {
	switch emptySince := m.record.EmptySince; {
	case x.last.Verdict != string(check.Fail) || m.predatesRepair(x):
		return false
	case x.Condition != nil:
		return x.faulty
	case x.last.Reaction.Backend != "":
		return true // That system has the node drained, and runs nothing on it that could say otherwise.
	case emptySince.IsZero() || x.last.At.Before(emptySince):
		return false
	}
	return x.current() && !m.reached(x.last.At.Add(failStands))
}

// staysDown reports whether a node that has failed the check has been unable to run it for too long.
func (m *move) staysDown(x *checkState) bool {
	n := m.node
	if n.up() || x.last.Failure == "" || x.readsHealthy(n) {
		return false
	}
	since := n.UnreachableSince
	for _, repair := range m.record.Repairs {
		since = later(since, repair.At)
	}
	return m.reached(m.deadline(since))
}

// hasLadder reports whether the check holds the node in quarantine, and may have it repaired.
func (m *move) hasLadder(x *checkState) bool {
	if m.record.State != allocator.Quarantined || slices.ContainsFunc(m.record.Checks, byAdministrator) {
		return false
	}
	return len(x.Repair) > 0 && x.last.Reaction.Quarantine && !x.last.Reaction.Lifted
}

// tried returns what came of each rung of a check's ladder so far.
func (m *move) tried(k *Check) []string {
	if repair := m.repairOf(k.Name); repair != nil {
		return repair.Tried
	}
	return nil
}

// wantsRung reports whether the check last failed, and has a rung left.
func (m *move) wantsRung(x *checkState) bool {
	return m.hasLadder(x) && x.last.Verdict == string(check.Fail) && len(m.tried(x.Check)) < len(x.Repair)
}

// awaitsConfirmation reports whether all that the check's next rung lacks is a new fail.
func (m *move) awaitsConfirmation(x *checkState) bool {
	return m.wantsRung(x) && !m.node.has(workload) && !m.failsNow(x)
}

// firstLadder returns the first check with repairs for which matches holds, or nil.
func (m *move) firstLadder(matches func(*checkState) bool) *Check {
	return m.Checks.first(func(k *Check) bool {
		if k.Refused != nil || len(k.Repair) == 0 {
			return false
		}
		x := m.stateOf(m.node, m.record, k)
		return m.hasLadder(&x) && matches(&x)
	})
}

// nextRepair returns the check whose next rung is due, or nil. One whose ladder is used up holds up no other.
func (m *move) nextRepair() *Check {
	if m.node.has(workload) {
		return nil
	}
	return m.firstLadder(func(x *checkState) bool {
		return len(m.tried(x.Check)) < len(x.Repair) && (m.failsNow(x) || m.staysDown(x))
	})
}

// beyondRepair reports whether the check still fails after its last rung.
func (m *move) beyondRepair(x *checkState) bool {
	failedAgain := x.last.Verdict == string(check.Fail) && !m.predatesRepair(x)
	return len(m.tried(x.Check)) >= len(x.Repair) && (failedAgain || m.staysDown(x))
}

// repairOrRecheck starts the next rung on a quarantined node that is empty. Otherwise the checks go on running.
func (o *pool) repairOrRecheck(m *move, room *room) {
	if k := m.nextRepair(); k != nil {
		// A task that is left is not needed any more, and so is removed.
		if !slices.ContainsFunc(m.node.Tasks, func(t Task) bool { return t.Active() }) {
			o.startRung(m, k, m.tried(k))
		}
		return
	}
	if k := m.firstLadder(m.wantsRung); k != nil {
		m.awaitEmptiness(k)
	} else if k := m.firstLadder(m.beyondRepair); k != nil {
		m.giveUpRepair(k, m.tried(k))
	}
	m.recheck(room)
}

// awaitEmptiness keeps in the record since when a node that waits for a rung has had no workload.
func (m *move) awaitEmptiness(k *Check) {
	name, pods := step.RepairPrefix+k.Name, m.node.podsThat(workload)
	if len(pods) > 0 {
		m.stall(name, reason.PodsRunning, waitingFor(pods))
	}
	switch wasEmpty := !m.record.EmptySince.IsZero(); {
	case len(pods) > 0 && wasEmpty:
		m.edit().EmptySince = time.Time{}
		m.store(VerbRecord, name, "in use")
	case len(pods) == 0 && !wasEmpty:
		m.edit().EmptySince = m.Now
		m.store(VerbRecord, name, "empty")
	}
}

// giveUpRepair has the record say what was tried.
func (m *move) giveUpRepair(k *Check, tried []string) {
	if m.record.Reason != reason.RepairFailed {
		r := m.edit()
		r.Reason = reason.RepairFailed
		r.Message = fmt.Sprintf("check %s still fails: %s; tried %s", k.Name, m.ResultOf(r, k.Name).Failure, strings.Join(tried, "; "))
		m.store(VerbQuarantine, step.RepairPrefix+k.Name, r.Reason+": "+r.Message)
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

func (m *move) rungKey(r *allocator.Repair) paddock.TaskKey {
	return paddock.TaskKey{
		Owner: m.Owner.UID, Node: m.node.Name, Step: step.RepairPrefix + r.Check,
		Fingerprint: digest.Of(m.record.Claim, r.BootID), Attempt: len(r.Tried),
	}
}

func (o *pool) startRung(m *move, k *Check, tried []string) {
	n, rung, name := m.node, &k.Repair[len(tried)], step.RepairPrefix+k.Name
	title := rungName(len(tried), rung)
	repair := allocator.Repair{Manager: m.Owner.Manager, Check: k.Name, Tried: append(slices.Clip(tried), title), At: m.Now}
	skip := func(why string) {
		// Dated before the last verdict, so that the next rung follows with no check in between.
		repair.Tried[len(tried)], repair.At = title+": skipped, "+why, m.ResultOf(m.record, k.Name).At.Add(-k.settleTime())
		m.setRepair(repair)
		m.store(VerbRecord, name, repair.Tried[len(tried)])
	}
	switch {
	case rung.Replace && o.machineOf(n) == nil:
		skip("the provisioner did not make this machine")
	case rung.Replace:
		m.setRepair(repair)
		m.enter(allocator.Retiring)
		m.store(VerbRepair, name, title)
		m.save.IfEmpty = anyWorkload()
	case !n.up() && k.Repair[len(k.Repair)-1].Replace && o.machineOf(n) != nil:
		skip("the node is down")
	case n.up():
		repair.BootID = n.boot()
		m.setRepair(repair)
		m.store(VerbRepair, name, title)
		m.save.IfEmpty, m.save.ChangeFirst = anyWorkload(), true
		m.save.Call = Start{
			Runner:  Runner{Kind: Repairer},
			Task:    paddock.TaskRequest{Key: m.rungKey(&repair), Owner: m.Owner, Node: n.NodeRef},
			Work:    Work{Repair: &check.RepairRequest{Check: k.Name, Failure: m.ResultOf(m.record, k.Name).Failure, Rung: *rung, BootID: n.BootID}},
			refusal: refusal{setting: m.Setting, node: n},
		}
	}
}

// followRung waits for the rung that is under way. It does so even if the check has been deleted
// or overruled, since a node that may be about to reboot is nobody's to have.
func (m *move) followRung() {
	n, repair := m.node, m.rungUnderWay()
	if repair.Manager != m.Owner.Manager {
		return
	}
	rung := check.Rung{Reboots: true, Timeout: &metav1.Duration{Duration: m.StuckTimeout}}
	if k := m.Checks.Find(repair.Check); k != nil && k.Refused == nil && len(repair.Tried) <= len(k.Repair) && k.Repair[len(repair.Tried)-1].Pod != nil {
		rung = k.Repair[len(repair.Tried)-1]
	}
	t, deadline := n.task(m.rungKey(repair)), repair.At.Add(rung.Timeout.Duration)
	switch rebooted := n.BootID != "" && n.BootID != repair.BootID && n.up(); {
	case rebooted:
		m.endRung(repair.Check, "the node rebooted")
	case !rung.Reboots && t != nil && !t.Active():
		m.endRung(repair.Check, cmp.Or(outcomeOf(t), "done"))
	case m.reached(deadline) && t != nil && t.State != paddock.TaskDone:
		m.endRung(repair.Check, "timed out: "+outcomeOf(t))
	case m.reached(deadline):
		m.endRung(repair.Check, "timed out")
	default:
		m.keepTask(m.rungKey(repair))
		m.wakeAt(deadline)
		m.report(step.RepairPrefix+repair.Check, reason.Repairing, repair.Tried[len(repair.Tried)-1]+" is under way")
		return
	}
	if t != nil {
		m.noteRun(t)
	}
}

func (m *move) endRung(name, outcome string) {
	repair := *m.repairOf(name)
	repair.Tried = slices.Clone(repair.Tried)
	last := &repair.Tried[len(repair.Tried)-1]
	*last += ": " + text.Head(outcome, maxOutcome)
	repair.At, repair.BootID = m.Now, ""
	m.setRepair(repair)
	m.store(VerbRecord, step.RepairPrefix+name, *last)
}
