package health

// This file keeps what a record says of a node's health to what is still true, and still of use.

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/step"
)

// NoteRestart makes a draft speak of the node as it is now. A re-created node
// inherits no verdict, but what was done about one must still be undone.
func NoteRestart(d *base.Draft) {
	r := d.Edit()
	if r.NodeUID != d.Node.UID {
		r.Checks = slices.DeleteFunc(r.Checks, func(c allocator.CheckResult) bool { return c.Reaction.Backend == "" && !ByAdministrator(c) })
		for i := range r.Checks {
			r.Checks[i].Reaction.Lifted = !ByAdministrator(r.Checks[i])
		}
		r.Repairs, r.Links = nil, nil
	}
	r.NodeUID, r.BootID = d.Node.UID, d.Node.BootID
}

// worthKeeping reports whether an idle node's record needs a result.
func (p *Panel) worthKeeping(c allocator.CheckResult) bool {
	k := p.Checks.Find(c.Check)
	since, awaited := p.awaited[c.Check]
	switch {
	case c.Manager != p.Owner.Manager, reacted(c):
		return true
	case k == nil:
		return false
	case c.Failure != "", k.Required && k.Every != nil, awaited && !c.At.Before(since):
		return true
	}
	return k.ValidFor != nil && c.Boot != "" && !p.Reached(c.At.Add(k.ValidFor.Duration))
}

// Trim drops what an idle node's record does not need, which is usually everything.
func (p *Panel) Trim(d *base.Draft) {
	r := d.Edit()
	r.Checks = slices.DeleteFunc(r.Checks, func(c allocator.CheckResult) bool { return !p.worthKeeping(c) })
	r.Repairs = base.Without(r.Repairs, p.Ladder(d).forgiven)
	if len(r.Checks)+len(r.Repairs)+len(r.Links) == 0 {
		r.NodeUID, r.BootID = "", ""
	}
}

// Tidy reports an idle node's broken links, and keeps its record to what is still of use.
func (o *Pool) Tidy(d *base.Draft) {
	o.reviewLinks(d)
	obsolete := func(c allocator.CheckResult) bool {
		isOwn := c.Manager == o.Owner.Manager && !reacted(c)
		return isOwn && !d.Node.InPool || !o.worthKeeping(c)
	}
	abandoned := func(t allocator.Trial) bool { return o.isAbandoned(d, t) }
	r := d.Record
	if slices.ContainsFunc(r.Checks, obsolete) || slices.ContainsFunc(r.Repairs, o.Ladder(d).forgiven) || slices.ContainsFunc(r.Trials, abandoned) {
		r = d.Edit()
		r.Checks = slices.DeleteFunc(r.Checks, obsolete)
		r.Trials = base.Without(r.Trials, abandoned)
		o.Trim(d)
		d.Note(step.Node, "drop old verdicts")
	}
}

// isAbandoned reports whether an idle node's trial is this manager's, and can no longer go on.
func (o *Pool) isAbandoned(d *base.Draft, t allocator.Trial) bool {
	switch k := o.Checks.Find(t.Check); {
	case t.Manager != o.Owner.Manager:
		return false
	case k == nil, k.Group == nil, !d.Node.InPool:
		return true
	default:
		return t.Fingerprint != o.stateOf(d.Node, d.Record, k).key.Fingerprint
	}
}
