package plan

// This file grows and shrinks the pool.
//
// Machines are named by the lowest numbers that are free, so a purchase that is repeated after
// a crash or from a stale cache names the same machine, and no more than Max can exist. A machine
// that has a Node is retired only after its record has gone from idle or quarantined to Retiring,
// which no claim can cross, and an uncached read has found it empty.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/taints"
	"github.com/paddock/paddock/lifecycle/internal/pace"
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
	Spare map[string]bool
}

// MachineNeed is what one waiter needs.
type MachineNeed struct{ Joining, New int }

// Joining reports whether a machine has yet to become a usable node. n is its node, or nil.
func Joining(m *provision.Machine, n *Node) bool {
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

func (o *pool) machineOf(n *Node) *provision.Machine {
	if o.seen.Machines == nil {
		return nil
	}
	return o.seen.Machines.ByNode[n.Name]
}

func (o *pool) nodeOf(m *provision.Machine) *Node {
	if m.Node == "" {
		return nil
	}
	return Find(o.seen.Nodes, m.Node)
}

func (o *pool) overdueToJoin(m *provision.Machine) bool {
	return Joining(m, o.nodeOf(m)) && o.reached(m.Created.Add(o.Provisioning.JoinTimeout))
}

// retireIfIdle keeps the clock of an idle machine, and takes it out of the pool when that has run out.
func (o *pool) retireIfIdle(m *move) {
	n, machine := m.node, o.machineOf(m.node)
	if machine == nil || machine.Deleting || !m.record.Takeable() {
		return
	}
	empty, running := !n.has(workload), !m.record.EmptySince.IsZero()
	switch due := m.record.EmptySince.Add(o.Provisioning.Idle); {
	case Joining(machine, n):
		if empty && o.overdueToJoin(machine) {
			m.retire(reason.ProvisioningFailed, "it did not become a usable node of the pool")
		}
	case !empty && running:
		m.edit().EmptySince = time.Time{}
		m.store(VerbRecord, step.Provision, "in use")
	case !empty:
	case !running:
		m.edit().EmptySince = o.Now
		m.store(VerbRecord, step.Provision, "idle")
	case !o.reached(due):
		m.wakeAt(due)
	case o.mayRetire(n):
		m.retire("", "")
	}
}

// mayRetire reports whether no waiter wants an idle machine, and it has no caches or no other is left that has none.
func (o *pool) mayRetire(n *Node) bool {
	usable := n.InPool && n.Unusable() == ""
	if usable && !o.seen.Machines.Spare[n.Name] {
		return false
	}
	return len(n.Record.Kept) == 0 || !slices.ContainsFunc(o.seen.Nodes, func(other *Node) bool {
		r := &other.Record
		return r.State == allocator.Idle && len(r.Kept) == 0 && !r.EmptySince.IsZero() && o.seen.Machines.Spare[other.Name] && o.machineOf(other) != nil
	})
}

// retire claims an idle node for its end. With a reason, the machine counts as one that failed.
func (m *move) retire(why, message string) {
	m.enter(allocator.Retiring)
	r := m.record
	r.Owner.Manager, r.Reason, r.Message, r.EmptySince = m.Owner.Manager, why, message, time.Time{}
	m.store(VerbClose, step.Provision, "to retire it")
}

// keepRetiring gives a closed machine back. One that no provisioner knows any more returns
// to the pool. So does one on which a pod has landed meanwhile, unless it is faulty.
func (o *pool) keepRetiring(m *move) {
	n, machine := m.node, o.machineOf(m.node)
	faulty := m.record.Reason != ""
	switch forgotten := m.record.Since.Add(o.StuckTimeout); {
	case machine == nil && o.reached(forgotten), machine != nil && !machine.Deleting && n.has(workload) && !faulty:
		m.release()
	case machine == nil:
		m.wakeAt(forgotten)
	case machine.Deleting:
	case n.has(workload):
		m.report(step.Provision, reason.PodsRunning, waitingFor(n.podsThat(workload)))
	case !faulty || slices.Contains(o.seen.Machines.Failures.Machines, machine.UID):
		m.calls = append(m.calls, Write{
			Verb: VerbRetire, Node: n.String(), Step: step.Provision, Detail: machine.Name,
			Call: Retire{*machine}, IfUnchanged: n.Node, IfEmpty: anyWorkload(),
		})
	}
}

// planMachines counts the machines that have failed, gives up those that have no Node, and buys what is needed.
func (o *pool) planMachines(p *PoolPlan) {
	ms := o.seen.Machines
	failures := o.countFailures()
	if !slices.Equal(failures.Machines, ms.Failures.Machines) {
		p.Writes = append(p.Writes, Write{Verb: VerbEnsure, Step: step.Provision, Detail: fmt.Sprint(len(failures.Machines), " failed in a row"), Call: WriteLedger{failures}})
	}
	waitingFor := ""
	for i := range ms.All {
		m := &ms.All[i]
		n := o.nodeOf(m)
		switch {
		case !Joining(m, n):
		case !o.overdueToJoin(m):
			p.LookAgainAt(m.Created.Add(o.Provisioning.JoinTimeout))
			waitingFor = cmp.Or(waitingFor, m.Message)
		case (n == nil || n.UID == "") && slices.Contains(ms.Failures.Machines, m.UID):
			p.Writes = append(p.Writes, Write{Verb: VerbRetire, Step: step.Provision, Detail: m.Name, Call: Retire{*m}, IfGone: m.Node})
		}
	}
	o.buy(p, &failures, waitingFor)
}

// countFailures returns the ledger as it should be. A machine is counted before it is deleted, so that no crash loses the count.
func (o *pool) countFailures() provision.Failures {
	ms := o.seen.Machines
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
			why = withDetail(fmt.Sprintf("it did not join within %s", o.Provisioning.JoinTimeout), m.Message)
		}
		counted := slices.Contains(f.Machines, m.UID)
		if why != "" && !counted && !m.Deleting {
			f.Machines = append(slices.Clip(f.Machines), m.UID)
			f.Bought, f.At, f.Message = m.Created, o.Now, fmt.Sprintf("machine %s was given up: %s", m.Name, why)
			f.Joined = n != nil && quarantineCause(&n.Record) != nil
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
func (o *pool) provesWell(m *provision.Machine, n *Node, f *provision.Failures) bool {
	if n == nil || m.Deleting || Joining(m, n) || m.Created.Before(f.Bought) || n.Record.State == allocator.Quarantined || quarantineCause(&n.Record) != nil {
		return false
	}
	return !f.Joined || o.reached(m.Created.Add(probation)) || n.Record.State == allocator.Retiring
}

// buy asks for the machines that waiters need, unless the last ones have failed, and tells each waiter how that stands.
func (o *pool) buy(p *PoolPlan, f *provision.Failures, waitingFor string) {
	ms, failed := o.seen.Machines, len(f.Machines)
	retryAt := f.At.Add(15 * pace.Backoff(failed))
	needed := 0
	p.Provisioning = map[types.UID]Problem{}
	for uid, need := range ms.Needs {
		needed += need.New
		problem := Problem{Step: step.Provision, Reason: reason.Provisioning, Message: withDetail("machines are on their way", waitingFor)}
		switch {
		case need.New > 0 && failed >= maxFailedMachines:
			problem.Reason, problem.Message = reason.ProvisioningStopped, stopped(f)
		case need.New > 0 && failed > 0 && !o.reached(retryAt):
			problem.Reason, problem.Message = reason.ProvisioningFailed, f.Message+"; another is bought at "+retryAt.Format(time.RFC3339)
		case failed > 0:
			problem.Message += "; before that, " + f.Message
		}
		p.Provisioning[uid] = problem
	}
	switch {
	case failed >= maxFailedMachines:
		p.BuyingStopped = true
		p.Report("", step.Provision, reason.ProvisioningStopped, stopped(f))
		return
	case failed > 0 && !o.reached(retryAt):
		p.LookAgainAt(retryAt)
		return
	}
	for slot := 1; slot <= o.Provisioning.Max && needed > 0; slot++ {
		name := fmt.Sprintf("paddock-%s-%d", digest.Of(o.Owner.Manager)[:6], slot)
		if _, taken := slices.BinarySearchFunc(ms.All, name, func(m provision.Machine, name string) int { return cmp.Compare(m.Name, name) }); !taken {
			p.Writes = append(p.Writes, Write{Verb: VerbBuy, Step: step.Provision, Detail: name, Call: Buy{name}})
			needed--
		}
	}
}

func stopped(f *provision.Failures) string {
	return fmt.Sprintf("buying has stopped after %d machines failed in a row, until an administrator clears the ledger; the last %s", len(f.Machines), f.Message)
}
