package health

// This file has what an administrator's word does to a record.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
)

// The administrator's word is stored as a failed check of a manager that cannot exist,
// so that every version drains the node and leaves it in quarantine.
const (
	adminManager = "(administrator)"
	adminCheck   = "administrator"
)

// ByAdministrator reports whether a result is that word.
func ByAdministrator(c allocator.CheckResult) bool { return c.Manager == adminManager }

// Quarantine returns a node's record with the administrator's word to set it aside. An idle node is
// quarantined at once. Any other goes there when its cluster has drained it.
func Quarantine(n *allocator.Node, why string, now time.Time) (allocator.Record, error) {
	r := n.Record
	switch {
	case r.State == allocator.Retiring:
		return r, fmt.Errorf("node %q is being retired", n.String())
	case r.State == allocator.Idle && !n.InPool:
		return r, fmt.Errorf("node %q is not in the pool", n.String())
	}
	why = text.Head(why, base.MaxStoredMessage)
	r.Checks = append(base.Without(r.Checks, ByAdministrator), allocator.CheckResult{
		Manager: adminManager, Check: adminCheck, At: now, Verdict: string(check.Fail), Failure: why, Reaction: allocator.Reaction{Quarantine: true},
	})
	if r.State == allocator.Idle {
		r.State, r.Since, r.NodeUID = allocator.Quarantined, now, cmp.Or(r.NodeUID, n.UID)
		r.EmptySince, r.Trials = time.Time{}, nil
	}
	if r.State == allocator.Quarantined {
		r.Reason, r.Message = reason.ByAdministrator, why
	}
	return r, nil
}

// Overrule returns a node's record with the reactions to its checks lifted, or says why that would not help.
// doubted says that another node's record had its link with this one in doubt.
func Overrule(n *allocator.Node, doubted bool) (allocator.Record, error) {
	r := n.Record
	switch quarantined := r.State == allocator.Quarantined; {
	case quarantined && n.UID == "":
		// The machine is gone, and its caches with it. An undo may act elsewhere, and so stays owed.
		r.Namespace, r.Unwiped, r.Kept, r.Steps, r.Unchecked = "", "", nil, nil, nil
	case slices.ContainsFunc(r.Checks, reacted), len(r.Links) > 0, doubted:
	case StageOf(&r) == Returning:
		SetStage(&r, NoMaintenance)
	case StageOf(&r) == Serviced:
		return r, fmt.Errorf("node %q is in maintenance; delete its reservation, or take the node out of that", n.String())
	case quarantined:
		return r, fmt.Errorf("node %q is quarantined because %s; it returns by itself once it is empty and wiped", n.String(), r.Message)
	default:
		return r, fmt.Errorf("node %q is not quarantined", n.String())
	}
	if StageOf(&r) == Returning && slices.ContainsFunc(r.Checks, spendsBudget) {
		SetStage(&r, NoMaintenance) // Or the check that is overruled would run again.
	}
	r.Checks = base.Without(r.Checks, ByAdministrator)
	r.Links = nil
	// Somebody has seen to the node, so its next fault starts from the first rung.
	r.Repairs = base.Without(r.Repairs, func(repair allocator.Repair) bool { return repair.BootID == "" })
	for i := range r.Checks {
		if result := &r.Checks[i]; reacted(*result) {
			result.Reaction.Lifted = true
			r.Unchecked = base.Without(r.Unchecked, func(name string) bool { return name == result.Check })
		}
	}
	return r, nil
}

// ForgetLinksTo returns a node's record without its doubts about a peer.
func ForgetLinksTo(n *allocator.Node, peer string) allocator.Record {
	r := n.Record
	r.Links = base.Without(r.Links, func(link allocator.Link) bool { return link.Peer == peer })
	return r
}
