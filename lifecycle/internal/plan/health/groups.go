package health

// This file makes a cohort of the nodes that can take part in a group check, and carries out its orders.
//
// A cluster whose cohort is stuck for want of partners refers the nodes concerned to the pool, by a mark on their
// trials, and leaves them alone. The pool runs them with idle nodes, which need no claim for that. If it has none either:
//
//   - A node that has had no run waits, at the cost of no write, for whichever of the two first has partners.
//   - A suspect is inconclusive, and begins again after a back-off. So it is if the pool does nothing.

import (
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/reason"
)

// poolPatience is how long the pool may take, beyond a run's timeout, before a referred trial is its cluster's again.
const poolPatience = time.Minute

// awaitsPartners reports whether a node has been referred before its first run, and must wait for that however long it takes.
func (x *state) awaitsPartners() bool {
	if x.trial == nil || x.Group == nil || x.trial.Referred.IsZero() {
		return false
	}
	return x.trial.Runs == 0 && !x.mayOpenAlone()
}

// referralEnds returns when any other trial is no longer the pool's, or zero if it never was.
func (x *state) referralEnds() time.Time {
	if x.trial == nil || x.trial.Referred.IsZero() || x.awaitsPartners() {
		return time.Time{}
	}
	return x.trial.Referred.Add(x.Timeout.Duration + poolPatience)
}

func (x *state) referred(p *base.Pass) bool {
	return x.awaitsPartners() || !p.Reached(x.referralEnds())
}

// mayOpenAlone does not hold for a node that has been excused already. That one is tested only for a link that is in doubt.
func (x *state) mayOpenAlone() bool {
	return x.untried() && !x.excused && x.Group.IfAlone == check.Open
}

// untried reports whether nothing at all is known of the node in this claim and boot. Only such a one may open untested.
func (x *state) untried() bool {
	return !x.current() && !x.failed() && (x.trial == nil || x.trial.Runs == 0)
}

// part is what a node can be to a cohort.
type part int

const (
	// tested needs a verdict.
	tested part = iota
	// helper has passed, and can be a good partner.
	helper
	// spare needs no verdict, and is tested only if a group cannot be filled without it.
	spare
)

// candidate is a node that can take part in a group check.
type candidate struct {
	node  *base.Node
	state *state
	part  part
}

// convene plans a cohort of candidates that are sorted by name, with no more spare ones than it needs.
// It reports whether that is stuck even so.
func (p *Panel) convene(k *Check, candidates []candidate) (_ *cohort, stuck bool) {
	with := func(spares int) *cohort {
		c := &cohort{Panel: p, check: k, size: int(k.Group.Size)}
		for _, one := range candidates {
			if one.part == spare {
				if spares--; spares < 0 {
					continue
				}
			}
			c.enter(one.node, one.state, one.part)
		}
		return c
	}
	c := with(0)
	lacking := c.plan()
	// So many suspects point to the check, and more nodes would only add to them.
	if lacking == 0 || len(c.free((*entrant).suspect)) > strikesToFail*c.size {
		return c, lacking > 0
	}
	if larger := with(lacking); len(larger.entrants) == len(c.entrants)+lacking && larger.plan() == 0 {
		return larger, false
	}
	return c, true
}

// giveUp ends a trial for which nobody has partners.
func (e *entrant) giveUp() {
	switch x := e.state; {
	case e.suspect():
		e.order.verdict, e.order.message = check.Inconclusive, "no two good partners were to be had to tell whose fault this is: "+e.trial.Message
	case e.Record.State == allocator.Preparing && x.mayOpenAlone():
		e.order.untested = "there was no partner to test it with"
	default:
		e.order.verdict, e.order.message = check.Inconclusive, noPartners
	}
}

const noPartners = "there are too few nodes with no workload to form a group with"

// order is what a group check asks of one node in this pass. At most one of start, trial, verdict and untested is set.
type order struct {
	check *Check
	// task is the run that holds the node, or nil. keep says that it is still needed.
	task *base.Task
	keep bool
	// start is given to the node of rank 0. joins says that the node is in a run that starts now.
	start *groupRun
	joins bool
	// trial is to be stored.
	trial   *allocator.Trial
	verdict check.Verdict
	message string
	// untested, if set, says why the node opens without a verdict.
	untested string
	// links are what the node's record is to have in doubt.
	links []allocator.Link
}

// orders has them for each node that takes part in some group check.
type orders map[*base.Node][]order

func (o orders) add(c *cohort) {
	for _, e := range c.entrants {
		o[e.Node] = append(o[e.Node], e.order)
	}
}

// order returns what a check asks of the node, which is nothing if it takes no part.
func (e *Exam) order(k *Check) order {
	for _, o := range e.orders {
		if o.check.Name == k.Name {
			return o
		}
	}
	return order{}
}

// InGroupRun reports whether a run holds the node, which must then not open.
// One that has failed does so until its members have noted which links it puts in doubt.
func (e *Exam) InGroupRun() bool {
	holds := func(t *base.Task) bool { return t != nil && (t.Active() || t.State == paddock.TaskFailed) }
	return slices.ContainsFunc(e.orders, func(o order) bool { return o.joins || holds(o.task) })
}

// followGroup carries out a cohort's order.
func (e *Exam) followGroup(x *state, next schedule) {
	d, o := e.d, e.order(x.Check)
	if o.task != nil && o.keep {
		d.Keep(o.task)
		d.WakeAt(o.task.Started.Add(x.Timeout.Duration))
	}
	task.ReportSlowStop(d, x.Step, o.task)
	if o.check != nil && !slices.Equal(o.links, e.panel.LinksOf(d.Record, x.Check)) {
		setLinks(d, x.Check, o.links)
		d.NoteAlong(x.Step, "its peer is to blame")
	}
	switch {
	case o.trial != nil:
		dropTrial(d, x.Name)
		r := d.Edit()
		r.Trials = append(slices.Clip(r.Trials), *o.trial)
		d.Note(x.Step, describeTrial(o))
		if o.task != nil && o.task.Key.Node == d.Node.Name {
			d.NoteRun(o.task)
		}
	case o.verdict != "":
		e.conclude(x, o.verdict, "", o.message)
	case o.untested != "":
		dropTrial(d, x.Name)
		d.SetStep(x.Step, allocator.Step{Fingerprint: x.fingerprint, Done: true, Reason: reason.Untested, Message: o.untested})
		d.Note(x.Step, "untested")
	case o.start != nil:
		e.start(x, o.start.key, o.start.members[1:])
	case next.wanted:
		d.WakeAt(next.at)
	}
	d.WakeAt(x.referralEnds())
}

func describeTrial(o order) string {
	switch {
	case o.task == nil && o.trial.Referred.IsZero():
		return "taken back from the pool"
	case o.task == nil:
		return "left to the pool"
	case o.trial.Passed:
		return "its group passed"
	case o.trial.Aborted:
		return "its group gave no result"
	}
	return "its group failed"
}

func dropTrial(d *base.Draft, name string) {
	if len(d.Record.Trials) > 0 {
		d.Edit().Trials = base.Without(d.Record.Trials, func(t allocator.Trial) bool { return t.Check == name })
	}
}

func (p *Panel) isOwnRun(t *base.Task, k *Check) bool {
	return k.isRun(t) && t.Key.Owner == p.Owner.UID
}

// hasRun reports whether one of the pass's own runs of a check is on a node.
func (p *Panel) hasRun(n *base.Node, k *Check) bool {
	return n.FirstTask(func(t *base.Task) bool { return p.isOwnRun(t, k) }) != nil
}
