package size

// This file grows and shrinks the pool.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/taints"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

const (
	// maxFailedMachines in a row stop the buying.
	maxFailedMachines = 3
	// probation is how long a machine must last to show that faulty ones before it were no pattern.
	probation = time.Hour
)

// Machines is what a pass has read about the provisioner.
type Machines struct {
	// All are sorted by name, and ByNode has those that have a Node.
	All      []provision.Machine
	ByNode   map[string]*provision.Machine
	Failures provision.Failures
	// Needs has, for each waiter that would start with more machines, how many of them are
	// already on their way and how many are not.
	Needs map[types.UID]MachineNeed
	// Spare holds the idle nodes that no waiter would want even then.
	Spare sets.Set[string]
}

// MachineNeed is what one waiter needs.
type MachineNeed struct{ Joining, New int }

// Joining reports whether a machine has yet to become a usable node. n is its node, or nil.
func Joining(m *provision.Machine, n *base.Node) bool {
	if m.Deleting {
		return false
	}
	if n == nil || n.UID == "" {
		return true
	}
	r := &n.Record
	if r.State != allocator.Idle || !r.EmptySince.IsZero() || len(r.Checks)+len(r.Kept) > 0 {
		return false
	}
	unwell := slices.ContainsFunc(n.Taints, func(t corev1.Taint) bool { return taints.Bars(&t, nil) })
	return !n.InPool || !n.Ready || unwell
}

// Fleet is the machines of a pool. Machines and Options are nil without a provisioner.
type Fleet struct {
	*base.Pass
	Machines *Machines
	Options  *provision.Options
	// Nodes are all, sorted.
	Nodes []*base.Node
}

// MachineOf returns the machine that a node is, or nil if the provisioner did not make it.
func (o *Fleet) MachineOf(n *base.Node) *provision.Machine {
	if o.Machines == nil {
		return nil
	}
	return o.Machines.ByNode[n.Name]
}

func (o *Fleet) nodeOf(m *provision.Machine) *base.Node {
	if m.Node == "" {
		return nil
	}
	return base.Find(o.Nodes, m.Node)
}

func (o *Fleet) overdueToJoin(m *provision.Machine) bool {
	return Joining(m, o.nodeOf(m)) && o.Reached(m.Created.Add(o.Options.JoinTimeout))
}

// RetireIfIdle keeps the clock of an idle machine, and takes it out of the pool when that has run out.
func (o *Fleet) RetireIfIdle(d *base.Draft) {
	n, machine := d.Node, o.MachineOf(d.Node)
	if machine == nil || machine.Deleting || !d.Record.Takeable() {
		return
	}
	empty, running := n.Empty(), !d.Record.EmptySince.IsZero()
	switch due := d.Record.EmptySince.Add(o.Options.Idle); {
	case Joining(machine, n):
		if empty && o.overdueToJoin(machine) {
			retire(d, reason.ProvisioningFailed, "it did not become a usable node of the pool")
		}
	case !empty && running:
		d.Edit().EmptySince = time.Time{}
		d.Note(step.Provision, "in use")
	case !empty:
	case !running:
		d.Edit().EmptySince = o.Now
		d.Note(step.Provision, "idle")
	case !o.Reached(due):
		d.WakeAt(due)
	case o.mayRetire(n):
		retire(d, "", "")
	}
}

// mayRetire reports whether no waiter wants an idle machine, and it has no caches or no other is left that has none.
func (o *Fleet) mayRetire(n *base.Node) bool {
	usable := n.InPool && n.Unusable() == ""
	if usable && !o.Machines.Spare.Has(n.Name) {
		return false
	}
	return len(n.Record.Kept) == 0 || !slices.ContainsFunc(o.Nodes, func(other *base.Node) bool {
		r := &other.Record
		isBare := r.State == allocator.Idle && len(r.Kept) == 0 && !r.EmptySince.IsZero()
		return isBare && o.Machines.Spare.Has(other.Name) && o.MachineOf(other) != nil
	})
}

// retire claims an idle node for its end. With a reason, the machine counts as one that failed.
func retire(d *base.Draft, why, message string) {
	d.Enter(allocator.Retiring, base.VerbClose, step.Provision, "to retire it")
	r := d.Record
	r.Owner.Manager, r.Reason, r.Message, r.EmptySince = d.Owner.Manager, why, message, time.Time{}
}

// KeepRetiring gives a closed machine back, or reports that it is to return to the pool. One that no
// provisioner knows any more does. So does one on which a pod has landed meanwhile, unless it is faulty.
func (o *Fleet) KeepRetiring(d *base.Draft) (returns bool) {
	n, machine := d.Node, o.MachineOf(d.Node)
	faulty := d.Record.Reason != ""
	switch forgotten := d.Record.Since.Add(o.StuckTimeout); {
	case machine == nil:
		d.WakeAt(forgotten)
		return o.Reached(forgotten)
	case machine.Deleting:
	case !n.Empty() && !faulty:
		return true
	case !n.Empty():
		d.Report(step.Provision, reason.PodsRunning, n.WaitingFor(base.IsWorkload))
	case !faulty || slices.Contains(o.Machines.Failures.Machines, machine.UID):
		d.Call(base.Write{
			Verb: base.VerbRetire, Step: step.Provision, Detail: machine.Name,
			Call: base.Retire{Machine: *machine}, IfUnchanged: n.Node, IfEmpty: base.AnyWorkload(),
		})
	}
	return false
}

// Purchases is what a pass does about the fleet as a whole.
type Purchases struct {
	Writes []base.Write
	base.Notes
	// Provisioning has, for each waiter that machines would help, how that stands.
	Provisioning map[types.UID]base.Problem
	// Stopped says that too many machines in a row have failed.
	Stopped bool
}

// Plan counts the machines that have failed, gives up those that have no Node, and buys what is needed.
func (o *Fleet) Plan() *Purchases {
	p, ms := &Purchases{}, o.Machines
	if ms == nil {
		return p
	}
	failures := o.countFailures()
	if !slices.Equal(failures.Machines, ms.Failures.Machines) {
		p.Writes = append(p.Writes, base.Write{Verb: base.VerbEnsure, Step: step.Provision, Detail: fmt.Sprint(len(failures.Machines), " failed in a row"), Call: base.WriteLedger{Failures: failures}})
	}
	waitingFor := ""
	for i := range ms.All {
		m := &ms.All[i]
		n := o.nodeOf(m)
		switch {
		case !Joining(m, n):
		case !o.overdueToJoin(m):
			p.LookAgainAt(m.Created.Add(o.Options.JoinTimeout))
			waitingFor = cmp.Or(waitingFor, m.Message)
		case (n == nil || n.UID == "") && slices.Contains(ms.Failures.Machines, m.UID):
			p.Writes = append(p.Writes, base.Write{Verb: base.VerbRetire, Step: step.Provision, Detail: m.Name, Call: base.Retire{Machine: *m}, IfGone: m.Node})
		}
	}
	o.buy(p, &failures, waitingFor)
	return p
}

// countFailures returns the ledger as it should be. A machine is counted before it is deleted, so that no crash loses the count.
func (o *Fleet) countFailures() provision.Failures {
	ms := o.Machines
	f := ms.Failures
	proved, stillThere := false, false
	for i := range ms.All {
		m := &ms.All[i]
		n := o.nodeOf(m)
		why := ""
		switch {
		case n != nil && n.Record.State == allocator.Retiring:
			why = n.Record.Message
		case (n == nil || n.UID == "") && o.overdueToJoin(m):
			why = base.WithDetail(fmt.Sprintf("it did not join within %s", o.Options.JoinTimeout), m.Message)
		}
		counted := slices.Contains(f.Machines, m.UID)
		if why != "" && !counted && !m.Deleting {
			f.Machines = append(slices.Clip(f.Machines), m.UID)
			f.Bought, f.At, f.Message = m.Created, o.Now, fmt.Sprintf("machine %s was given up: %s", m.Name, why)
			f.Joined = n != nil && health.Condemned(&n.Record)
			return f
		}
		stillThere = stillThere || counted && !m.Deleting
		proved = proved || why == "" && !counted && o.provesWell(m, n, &f)
	}
	if proved && !stillThere {
		return provision.Failures{Version: f.Version}
	}
	return f
}

// provesWell reports whether a machine ends a run of failures: it was bought no earlier than the last of
// them and has joined. If that one had joined too, this one must also have lasted, or have served and be going.
func (o *Fleet) provesWell(m *provision.Machine, n *base.Node, f *provision.Failures) bool {
	switch {
	case n == nil, m.Deleting, Joining(m, n), m.Created.Before(f.Bought):
		return false
	case n.Record.State == allocator.Quarantined, health.Condemned(&n.Record):
		return false
	}
	return !f.Joined || o.Reached(m.Created.Add(probation)) || n.Record.State == allocator.Retiring
}

// buy asks for the machines that waiters need, unless the last ones have failed, and tells each waiter how that stands.
func (o *Fleet) buy(p *Purchases, f *provision.Failures, waitingFor string) {
	ms, failed := o.Machines, len(f.Machines)
	retryAt := f.At.Add(15 * pace.Backoff(failed))
	needed := 0
	p.Provisioning = map[types.UID]base.Problem{}
	for uid, need := range ms.Needs {
		needed += need.New
		problem := base.Problem{Step: step.Provision, Reason: reason.Provisioning, Message: base.WithDetail("machines are on their way", waitingFor)}
		switch {
		case need.New > 0 && failed >= maxFailedMachines:
			problem.Reason, problem.Message = reason.ProvisioningStopped, stopped(f)
		case need.New > 0 && failed > 0 && !o.Reached(retryAt):
			problem.Reason, problem.Message = reason.ProvisioningFailed, f.Message+"; another is bought at "+retryAt.Format(time.RFC3339)
		case failed > 0:
			problem.Message += "; before that, " + f.Message
		}
		p.Provisioning[uid] = problem
	}
	switch {
	case failed >= maxFailedMachines:
		p.Stopped = true
		p.Report("", step.Provision, reason.ProvisioningStopped, stopped(f))
		return
	case failed > 0 && !o.Reached(retryAt):
		p.LookAgainAt(retryAt)
		return
	}
	for slot := 1; slot <= o.Options.Max && needed > 0; slot++ {
		name := fmt.Sprintf("paddock-%s-%d", digest.Of(o.Owner.Manager)[:6], slot)
		if _, taken := slices.BinarySearchFunc(ms.All, name, func(m provision.Machine, name string) int { return cmp.Compare(m.Name, name) }); !taken {
			p.Writes = append(p.Writes, base.Write{Verb: base.VerbBuy, Step: step.Provision, Detail: name, Call: base.Buy{Name: name}})
			needed--
		}
	}
}

func stopped(f *provision.Failures) string {
	return fmt.Sprintf("buying has stopped after %d machines failed in a row, until an administrator clears the ledger; the last %s", len(f.Machines), f.Message)
}
