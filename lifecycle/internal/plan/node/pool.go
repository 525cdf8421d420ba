package node

// This file has the life of a node that no cluster holds.

import (
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/debt"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/size"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// Pool is what such nodes follow.
type Pool struct {
	Manager
	Health *health.Pool
	Fleet  *size.Fleet
	// Awaited says that some cluster waits for nodes.
	Awaited     bool
	Maintenance Maintenance
}

// Clean reports whether nothing is left of a quarantined node's tenant. Its namespace stays in the record while its pods may remain.
func Clean(r *allocator.Record) bool { return r.Namespace == "" && !debt.Owes(r) }

// Next returns the move of any node. Reactions come first, and spend from the budget.
func (p *Pool) Next(n *base.Node, budget *health.Budget) base.Move {
	d := base.NewDraft(p.Pass, n)
	p.Health.React(d, budget)
	switch r := &n.Record; {
	case d.Save != nil:
		if r.State == allocator.Idle && health.Condemned(d.Record) {
			p.condemn(d) // In the same write as the reaction, so that no cluster can claim the node in between.
		}
	case p.takesForMaintenance(n):
		p.beginMaintenance(d)
	case r.Owner.UID != "":
		p.Health.RunReferred(d)
	case r.State == allocator.Idle, p.Manages(r):
		unclaimed{p, d}.move()
		if r.State == allocator.Quarantined {
			d.Report(step.Quarantine, r.Reason, r.Message)
		}
	}
	return d.Move()
}

// unclaimed is a node that no cluster holds.
type unclaimed struct {
	p *Pool
	d *base.Draft
}

// resting is the upkeep of an idle node, in this order.
var resting = []func(unclaimed) verdict{
	unclaimed.unmarked,
	unclaimed.uncondemned,
	unclaimed.hasIdleFence,
	unclaimed.rechecked,
	unclaimed.purged,
	unclaimed.retire,
}

// recovering is what a quarantined node has to get past, in this order.
// It has no spec to follow, so it evicts nothing and tries for ever.
var recovering = []func(unclaimed) verdict{
	unclaimed.knowsOfMaintenance,
	unclaimed.hasNoExpiredCaches,
	unclaimed.cleaned,
	unclaimed.betweenRepairs,
	unclaimed.outOfMaintenance,
	unclaimed.recovered,
	unclaimed.checkedAfterMaintenance,
	unclaimed.caughtUp,
	unclaimed.rejoin,
}

func (u unclaimed) move() {
	p, d := u.p, u.d
	switch state := d.Record.State; {
	case d.Node.Missing():
		u.dropMissing()
	case state == allocator.Idle:
		through(u, resting)
	case fenced(d) == stop:
	case state == allocator.Unfencing:
		p.release(d)
	case state == allocator.Retiring:
		if returns := p.Fleet.KeepRetiring(d); returns {
			p.release(d)
		}
	default:
		cache.WakeAtExpiry(d)
		p.Panel.NoteSightings(d)
		noteStopping(d, base.IsWorkload)
		through(u, recovering)
	}
}

// dropMissing forgets a machine whose Node is gone, once it owes nothing.
func (u unclaimed) dropMissing() {
	r := u.d.Record
	owes := !Clean(r) || len(r.Unchecked) > 0 || health.Condemned(r)
	if r.State == allocator.Idle || r.State == allocator.Quarantined && owes {
		return
	}
	u.p.release(u.d)
	u.d.Save.IfGone = u.d.Node.Name // A Node that the cache has missed would keep its fence.
}

func (u unclaimed) unmarked() verdict {
	if !u.d.Node.Marked() {
		return pass
	}
	u.d.Report(step.Fence, reason.NodeMarked, "the node has Paddock's label, taints or annotations but no claim")
	return stop
}

func (u unclaimed) uncondemned() verdict {
	if !health.Condemned(u.d.Record) {
		return pass
	}
	u.p.condemn(u.d)
	return stop
}

// hasIdleFence closes an idle node for a manager that has the pool to itself, and opens it again.
func (u unclaimed) hasIdleFence() verdict {
	d := u.d
	switch manager := u.p.closedBy(d); {
	case manager != d.Record.ClosedBy:
		detail := "closed while idle"
		if d.Edit().ClosedBy = manager; manager == "" {
			detail = "open while idle"
		}
		d.Store(base.VerbFence, step.Fence, detail)
	case manager != "" && manager != d.Owner.Manager, d.Node.Fence.Fence == d.Record.Fence():
		return pass
	default:
		refence(d)
	}
	d.KeepAll()
	return stop
}

// rechecked runs the checks that are due. They hold nothing up.
func (u unclaimed) rechecked() verdict {
	u.p.Panel.NoteSightings(u.d)
	// The pods that keep a waiting cluster from the node. While none waits they cost no write.
	noteStopping(u.d, func(p *isolation.Pod) bool { return u.p.Awaited && u.d.Node.InPool && base.IsWorkload(p) })
	if u.d.Node.InPool {
		u.p.Health.Recheck(u.d)
	}
	u.p.Health.Tidy(u.d)
	return pass
}

// purged deletes the caches that are due, and stops a node that it has to quarantine. While
// it is at work, the record names this manager, which keeps clusters and other managers away.
func (u unclaimed) purged() verdict {
	d, payer := u.d, &u.p.Payer
	payer.DoomUnaccounted(d)
	if len(d.Record.Kept) == 0 || payer.Root == "" {
		return pass
	}
	payer.NoteSite(d)
	if abandoned := d.Record.Since.Add(3 * d.StuckTimeout); !d.Manages(d.Record) && !d.Reached(abandoned) {
		d.WakeAt(abandoned)
		return pass
	}
	cache.Doom(d, func(k allocator.Kept) bool { return cache.DueToGo(d, k) || cache.HasLeftItsPool(d.Node, k) })
	cache.WakeAtExpiry(d)
	if !cache.HasDoomed(d.Record) {
		return pass
	}
	if d.Record.Owner.Manager != d.Owner.Manager {
		r := d.Edit()
		r.Owner.Manager, r.Since, r.Claim, r.Steps = d.Owner.Manager, d.Now, digest.Of(d.Now.String()), nil
		d.Note(step.Purge, "")
		return pass
	}
	switch outcome := payer.Purge(d); {
	case outcome.Paid:
		r := d.Edit()
		r.Owner, r.Since, r.Claim, r.Steps = paddock.Owner{}, time.Time{}, "", nil
	case outcome.Hopeless != nil:
		u.p.quarantine(d, outcome.Hopeless.Reason, outcome.Hopeless.Message)
		return stop
	}
	return pass
}

func (u unclaimed) retire() verdict {
	u.p.Fleet.RetireIfIdle(u.d)
	return stop
}

// hasNoExpiredCaches dooms those that are due on a node that an administrator set aside
// while it was idle. The node becomes this manager's, so that no two delete them at once.
func (u unclaimed) hasNoExpiredCaches() verdict {
	d := u.d
	due := func(k allocator.Kept) bool { return cache.DueToGo(d, k) }
	if u.p.Payer.Root == "" || !slices.ContainsFunc(d.Record.Kept, due) {
		return pass
	}
	if d.Record.Owner.Manager == "" {
		r := d.Edit()
		r.Owner.Manager, r.Claim = d.Owner.Manager, digest.Of(d.Now.String())
	}
	cache.Doom(d, due)
	return stop
}

// cleaned waits for the last tenant's pods, and finishes the cleaning that its cluster gave up on.
func (u unclaimed) cleaned() verdict {
	d, pods := u.d, base.AllOf(&u.d.Node.Record)
	if Clean(d.Record) {
		return pass
	}
	if d.Node.Has(pods.Counts) {
		d.Stall(step.Drain, reason.PodsRunning, d.Node.WaitingFor(pods.Counts))
	}
	if !d.Node.Ready {
		u.p.Payer.Pause(d)
	} else if u.p.Payer.Clean(d).Paid {
		r := d.Edit()
		r.Namespace, r.Steps = "", nil
		u.p.Panel.Exam(d).OweAll()
		d.Note(step.Quarantine, "empty and wiped")
		d.Save.IfEmpty = pods
	}
	return stop
}

func (u unclaimed) betweenRepairs() verdict { return verdict(!u.p.Panel.Ladder(u.d).FollowRung()) }

// recovered repairs a node that a check holds in quarantine or, with no rung due, checks it again.
func (u unclaimed) recovered() verdict {
	if !health.Condemned(u.d.Record) {
		return pass
	}
	if due := u.p.Panel.Ladder(u.d).Climb(u.p.Fleet.MachineOf(u.d.Node) != nil); !due {
		u.p.Health.Recheck(u.d)
	}
	return stop
}

func (u unclaimed) caughtUp() verdict {
	if len(u.d.Record.Unchecked) == 0 {
		return pass
	}
	u.p.Panel.Exam(u.d).CatchUp()
	return stop
}

func (u unclaimed) rejoin() verdict {
	if u.d.Node.Up() {
		u.p.release(u.d)
	}
	return stop
}
