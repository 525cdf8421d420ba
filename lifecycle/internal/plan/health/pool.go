package health

// This file runs the checks of the nodes that no cluster holds, and of those that a cluster has referred.

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
)

// maxRuns bounds the pool's runs, of which all are due after an outage.
const maxRuns = 100

// Demand is a waiting cluster's need for nodes that have passed some checks since it arrived.
type Demand struct {
	Checks []string
	Since  time.Time
	// Count is how many it would take of the Nodes that suit it.
	Count int
	Nodes []*base.Node
}

// Pool is the checks of the pool.
type Pool struct {
	*Panel
	// nodes are all, sorted.
	nodes []*base.Node
	// asked says which checks waiting clusters want run on an idle node, and since when.
	asked  map[*base.Node]map[string]time.Time
	orders orders
	// room is how many more runs may start. Each node's move is made with what those before it have left.
	room int
}

// ForPool plans the pool's groups. running counts its tasks that are under way, and clean reports whether a node owes nothing.
func (p Panel) ForPool(nodes []*base.Node, demands []Demand, running int, clean func(*allocator.Record) bool) *Pool {
	p.awaited = map[string]time.Time{}
	o := &Pool{Panel: &p, nodes: nodes, asked: map[*base.Node]map[string]time.Time{}, orders: orders{}, room: maxRuns - running}
	for i := range demands {
		o.heed(&demands[i])
	}
	for _, k := range o.Checks {
		if k.runsInGroups() {
			o.planGroup(k, clean)
		}
	}
	return o
}

func (o *Pool) isIdle(n *base.Node) bool {
	return n.Record.State == allocator.Idle && n.InPool && !n.Marked() && !Condemned(&n.Record)
}

func canRun(n *base.Node) bool { return n.Unreadable == "" && !n.Missing() && n.Up() && n.Empty() }

// heed picks the idle nodes to test for a demand: first those that it has begun with, and no more than it would take.
func (o *Pool) heed(demand *Demand) {
	checks := Checks(base.Without(o.Checks, func(k *Check) bool { return !k.runsInGroups() || !slices.Contains(demand.Checks, k.Name) }))
	since := map[string]time.Time{}
	for _, k := range checks {
		since[k.Name] = demand.Since
		if earliest, known := o.awaited[k.Name]; !known || demand.Since.Before(earliest) {
			o.awaited[k.Name] = demand.Since
		}
	}
	var begun, others []*base.Node
	for _, n := range demand.Nodes {
		switch {
		case !o.isIdle(n), !canRun(n), o.asked[n] != nil:
		case len(n.Record.Checks)+len(n.Record.Trials)+len(n.Tasks) > 0:
			begun = append(begun, n)
		default:
			others = append(others, n)
		}
	}
	count := demand.Count
	for _, n := range append(begun, others...) {
		if count == 0 {
			return
		}
		o.asked[n] = since
		// One that has not passed is tried again, and another meanwhile.
		if !slices.ContainsFunc(checks, func(k *Check) bool { return o.doubted(n, k) }) {
			count--
		}
	}
}

func (o *Pool) doubted(n *base.Node, k *Check) bool {
	last := o.ResultOf(&n.Record, k.Name)
	return last != nil && last.Verdict != string(check.Pass)
}

// onDemand returns when to run a check on an idle node for a waiting cluster. A fail is repeated as any other is.
func (o *Pool) onDemand(n *base.Node, x *state) schedule {
	since, asked := o.asked[n][x.Name]
	switch {
	case !asked, x.failed():
		return schedule{}
	case !x.current(), x.last.At.Before(since):
		return atOnce
	case x.lastWas(check.Pass):
		return schedule{}
	}
	return x.retry()
}

// unclaimed returns when to run a check on a node with no cluster. That is as soon as it can before a repair and after one.
func (o *Pool) unclaimed(d *base.Draft, x *state) schedule {
	if l := o.Ladder(d); l.predatesRepair(x) || l.awaitsConfirmation(x) {
		return schedule{wanted: true, at: l.settledAt(x.Check)}
	}
	if x.decidesReturn(d.Record) && !Condemned(d.Record) && !x.allowsReturn(d.Node) {
		return x.towardsReturn()
	}
	return x.repeat(d, x.WatchesIdle() && d.Record.State == allocator.Idle)
}

// isRecovering reports whether a check is all that keeps a node of this manager's in quarantine just now.
func (o *Pool) isRecovering(d *base.Draft, k *Check, clean func(*allocator.Record) bool) bool {
	switch r := d.Record; {
	case r.State != allocator.Quarantined, !o.Manages(r), !d.Node.Fenced(), StageOf(r) == Serviced:
		return false
	case k.decidesReturn(r) && !Condemned(r):
		return clean(r)
	case o.ResultOf(r, k.Name) == nil, !Condemned(r), !clean(r):
		return false
	}
	return o.Ladder(d).rungUnderWay() == nil && o.Ladder(d).nextRepair() == nil
}

// mayBeReferred reports whether a node is closed, and has a trial, in a cluster of this manager's.
func (o *Pool) mayBeReferred(n *base.Node) bool {
	r := &n.Record
	return len(r.Trials) > 0 && r.State == allocator.Preparing && o.Manages(r) && !Condemned(r)
}

func (o *Pool) planGroup(k *Check, clean func(*allocator.Record) bool) {
	var candidates []candidate
	// optional are tested for a cluster that waits, and that says itself if there is no partner.
	optional, hasWork := sets.New[*base.Node](), false
	for _, n := range o.nodes {
		d, idle, claimed := base.NewDraft(o.Pass, n), o.isIdle(n), o.mayBeReferred(n)
		if !canRun(n) || !idle && !claimed && !o.isRecovering(d, k, clean) {
			continue
		}
		x := o.stateOf(n, &n.Record, k)
		if claimed && !x.referred(o.Pass) {
			continue
		}
		due := x.trial != nil || o.unclaimed(d, x).due(o.Pass)
		if x.awaitsPartners() || !due && o.onDemand(n, x).due(o.Pass) {
			due = true
			optional.Insert(n)
		}
		// A run that is only remembered may have been noted by another replica, in a verdict that no schedule keeps.
		hasWork = hasWork || due || slices.ContainsFunc(n.Tasks, func(t base.Task) bool { return o.isOwnRun(&t, k) && !t.Lost })
		switch passed := idle && x.lastWas(check.Pass); {
		case due, !passed && o.hasRun(n, k):
			candidates = append(candidates, candidate{n, x, tested})
		case passed:
			candidates = append(candidates, candidate{n, x, helper})
		case idle && !x.failed():
			candidates = append(candidates, candidate{n, x, spare})
		}
	}
	if !hasWork {
		return
	}
	cohort, stuck := o.convene(k, candidates)
	if stuck && len(optional) > 0 {
		cohort, stuck = o.convene(k, base.Without(candidates, func(c candidate) bool { return optional.Has(c.node) }))
	}
	if stuck {
		for _, e := range cohort.free((*entrant).open) {
			e.giveUp()
		}
	}
	o.orders.add(cohort)
}

func (o *Pool) exam(d *base.Draft) *Exam {
	return &Exam{panel: o.Panel, d: d, orders: o.orders[d.Node]}
}

// RunReferred carries on the trials that a claimed node's cluster has left to the pool.
func (o *Pool) RunReferred(d *base.Draft) {
	e := o.exam(d)
	for _, order := range e.orders {
		e.followGroup(e.state(order.check), schedule{})
	}
	o.room -= len(d.Calls)
}

// Recheck runs the checks that a node with no cluster is due.
func (o *Pool) Recheck(d *base.Draft) {
	e := o.exam(d)
	for _, k := range o.Checks {
		scheduled := k.WatchesIdle() && d.Record.State == allocator.Idle
		concerned := scheduled || k.decidesReturn(d.Record) || o.ResultOf(d.Record, k.Name) != nil || e.order(k).check != nil
		if k.Refused != nil || !concerned {
			continue
		}
		x := e.track(k)
		next := o.unclaimed(d, x)
		if k.OnlyWhenEmpty && !d.Node.Empty() || o.room <= len(d.Calls) {
			next = schedule{}
		}
		e.run(x, next)
		d.WakeAt(o.onDemand(d.Node, x).at)
	}
	o.room -= len(d.Calls)
}
