package node

// This file keeps a node in quarantine while a reservation has it for maintenance, and until it has passed its checks.

import (
	"cmp"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// Maintenance is what the reservations with no queues ask for just now.
type Maintenance struct {
	// Reservations has, by node, the name of the one that has it.
	Reservations map[string]string
	// Leads says that this manager schedules the pool. Any other sees only to the nodes that it has in quarantine itself.
	Leads bool
}

// takesForMaintenance reports whether a node is to be set aside for it now. That is never one that a job could be on.
func (p *Pool) takesForMaintenance(n *base.Node) bool {
	r := &n.Record
	switch {
	case !p.Maintenance.Leads, p.Maintenance.Reservations[n.Name] == "", n.Missing(), !p.Manages(r):
		return false
	case r.Standby:
		return r.Takeable()
	}
	return r.State == allocator.Idle && !n.Marked() && !health.Condemned(r)
}

// beginMaintenance stores the debt of the checks in the write that fences the node.
func (p *Pool) beginMaintenance(d *base.Draft) {
	// A tenant's pod that names its node gets onto one on standby, and may be reading the caches that are about to go.
	onStandby, jobs := d.Node.Record.Standby, base.JobsOf(&d.Node.Record)
	if onStandby && d.Node.Has(jobs.Counts) {
		d.Report(step.Quarantine, reason.PodsRunning, d.Node.WaitingFor(jobs.Counts))
		d.WakeAt(d.Now.Add(base.AskAgain)) // Only its cluster hears of the pod's end.
		return
	}
	p.quarantine(d, reason.Maintenance, keptBy(p.Maintenance.Reservations[d.Node.Name]))
	health.SetStage(d.Edit(), health.Serviced)
	if onStandby {
		d.Save.IfEmpty = jobs
	}
}

func keptBy(reservation string) string { return "reservation " + reservation + " has it" }

// knowsOfMaintenance notes it on a node that is in quarantine for another cause, or for another reservation.
func (u unclaimed) knowsOfMaintenance() verdict {
	d, reservation := u.d, u.p.Maintenance.Reservations[u.d.Node.Name]
	isOutdated := d.Record.Reason == reason.Maintenance && d.Record.Message != keptBy(reservation)
	switch {
	case reservation == "", health.StageOf(d.Record) == health.Serviced && !isOutdated:
		return pass
	case d.Record.Owner.Manager == "" && !u.p.Maintenance.Leads:
		return stop
	}
	u.enter(health.Serviced, keptBy(reservation))
	d.KeepAll()
	return stop
}

// outOfMaintenance waits until no reservation has the node, be that by its end, an edit or a deletion.
func (u unclaimed) outOfMaintenance() verdict {
	if health.StageOf(u.d.Record) != health.Serviced {
		return pass
	}
	if u.p.Maintenance.Reservations[u.d.Node.Name] == "" {
		u.enter(health.Returning, "over; it returns once it is up and has passed the required checks")
		// A new claim, so that no earlier run counts.
		u.d.Edit().Claim = digest.Of(u.d.Record.Claim, u.d.Now.String())
	}
	return stop
}

func (u unclaimed) checkedAfterMaintenance() verdict {
	d := u.d
	switch {
	case health.StageOf(d.Record) != health.Returning:
		return pass
	case d.Node.Up() && u.p.Health.MayReturn(d):
		health.SetStage(d.Edit(), health.NoMaintenance)
		d.Note(step.Quarantine, "checked after maintenance")
	default:
		u.p.Health.Recheck(d)
	}
	return stop
}

// enter also makes the node this manager's, so that no two see it through with different checks.
func (u unclaimed) enter(stage health.Stage, message string) {
	r := u.d.Edit()
	health.SetStage(r, stage)
	r.Owner.Manager, r.NodeUID = u.d.Owner.Manager, cmp.Or(r.NodeUID, u.d.Node.UID)
	if r.Reason == reason.Maintenance {
		r.Message = message
	}
	u.d.Note(step.Quarantine, reason.Maintenance+": "+message)
}
