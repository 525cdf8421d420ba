package health

// This file has what maintenance does to a record, and what a node must pass afterwards.

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
)

// Stage is how far a quarantined node is with its maintenance. It is stored among the checks that the node
// owes, under a name that no check can have. So it outlives the reservation, and any other cause of quarantine.
type Stage string

// The stages.
const (
	NoMaintenance Stage = ""
	// Serviced is in the administrator's hands. No check or repair starts on it.
	Serviced Stage = "(maintenance)"
	// Returning has yet to pass the required checks.
	Returning Stage = "(return from maintenance)"
)

func isStage(name string) bool { return Stage(name) == Serviced || Stage(name) == Returning }

// StageOf returns a record's.
func StageOf(r *allocator.Record) Stage {
	if i := slices.IndexFunc(r.Unchecked, isStage); i >= 0 {
		return Stage(r.Unchecked[i])
	}
	return NoMaintenance
}

// SetStage changes it.
func SetStage(r *allocator.Record, stage Stage) {
	if r.Unchecked = base.Without(r.Unchecked, isStage); stage != NoMaintenance {
		r.Unchecked = append(slices.Clip(r.Unchecked), string(stage))
	}
}

// decidesReturn reports whether a node must pass the check to come back from maintenance.
func (k *Check) decidesReturn(r *allocator.Record) bool { return k.Required && StageOf(r) == Returning }

// allowsReturn reports whether the node has passed since its maintenance, which gave it a new claim, and on this boot.
func (x *state) allowsReturn(n *base.Node) bool {
	switch {
	case x.failed():
		return false
	case x.Condition != nil:
		return !x.readsFaulty(n)
	case x.Group != nil && x.Group.IfAlone == check.Open && x.current() && x.last.Message == noPartners:
		return true
	}
	return x.lastWas(check.Pass)
}

// towardsReturn returns when to run a check that does not yet allow it.
func (x *state) towardsReturn() schedule {
	if x.current() {
		return x.retry()
	}
	return atOnce
}

// MayReturn reports whether a node has passed every required check since its maintenance, and says which it has not.
func (o *Pool) MayReturn(d *base.Draft) (passed bool) {
	passed = true
	for _, k := range o.Checks {
		if !k.Required {
			continue
		}
		if k.Refused != nil {
			d.Report(k.Step, reason.InvalidCheck, "the node stays quarantined until this check is mended: "+k.Refused.Error())
			passed = false
			continue
		}
		x := o.stateOf(d.Node, d.Record, k)
		passed = passed && x.allowsReturn(d.Node)
		if x.lastWas(check.Fail) {
			d.Report(k.Step, reason.CheckFailed, x.last.Failure)
		}
	}
	return passed
}
