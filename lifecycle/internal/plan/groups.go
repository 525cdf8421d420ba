package plan

// This file says which nodes take part in a group check, in a cluster and in the pool,
// and turns the cohort's orders into their moves. No open node ever takes part.

import (
	"fmt"
	"slices"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/reason"
)

// groupPlan is what a cluster's group checks ask for.
type groupPlan struct {
	orders map[*Node][]groupOrder
	Notes
}

func (c *cohort) addOrders(orders map[*Node][]groupOrder) {
	for _, e := range c.entrants {
		orders[e.Node] = append(orders[e.Node], e.order)
	}
}

func (c *cluster) planGroups(a allocation) (g groupPlan) {
	for _, k := range c.Checks {
		if k.Group == nil || k.Refused != nil || !k.gates() {
			continue
		}
		if g.orders == nil {
			g.orders = map[*Node][]groupOrder{}
		}
		if most := max(c.Nodes.Count, c.Nodes.Max); most > 0 && most < int(k.Group.Size) {
			g.Report("", k.Step, reason.GroupTooLarge, fmt.Sprintf(
				"the check runs on groups of %d and the cluster has %d, so it cannot run", k.Group.Size, most))
		}
		c.planGroup(&g, k, a)
	}
	return g
}

func (c *cluster) planGroup(g *groupPlan, k *Check, a allocation) {
	stays := membership(a.staying, len(c.held))
	cohort := c.newCohort(k)
	coming, needed := c.grant().Is(queue.Accepted), false
	for _, n := range c.held {
		r := &n.Record
		if r.State != allocator.Preparing || !stays(n) && !c.mayTakeOver(n, a) || quarantineCause(r) != nil {
			continue
		}
		m := newMove(&c.Setting, n)
		x := c.stateOf(n, r, k)
		next := m.nextRunWhileHeld(&x, false)
		due := next.wanted && c.reached(next.at) || currentTrial(r, &x) != nil
		if at := c.retryLinkAt(n, k); !at.IsZero() && c.reached(at) {
			due = true
		}
		canRun := c.usable(n) && !c.hasForeignPods(n, r)
		needed = needed || due && canRun
		switch {
		case !canRun:
		case !c.reachedChecks(n):
			coming = true
		case due:
			cohort.enter(n, false)
		case !x.holdsBack(r) && r.Steps[k.Step].Reason == "":
			cohort.enter(n, true)
		}
	}
	if lacking := cohort.plan(); lacking > 0 && needed && (!coming || c.tooSlowToWaitFor(cohort)) {
		cohort.giveUp(true)
	} else if lacking > 0 && needed {
		g.LookAgainAt(c.Now.Add(slow))
	}
	cohort.addOrders(g.orders)
}

// tooSlowToWaitFor reports whether the entrants have waited long enough for the nodes that have yet to reach their checks.
func (c *cluster) tooSlowToWaitFor(cohort *cohort) bool {
	return !slices.ContainsFunc(c.held, func(n *Node) bool { return !c.reached(n.Record.Since.Add(cohort.check.Timeout.Duration)) })
}

// reachedChecks reports whether a closed node has got through all that comes before its checks.
func (c *cluster) reachedChecks(n *Node) bool {
	r := &n.Record
	if n.missing() || n.restarted() || !n.fenced() || !c.guarded(n, r) || c.claimedByGrant(n) || c.hasLeftovers(r) {
		return false
	}
	return !slices.ContainsFunc(c.Steps, func(s Step) bool { return s.Stage < 0 && !c.hasDone(n, r, &s) })
}

// planGroups forms the pool's cohorts, from the idle nodes and this manager's quarantined ones.
func (o *pool) planGroups() map[*Node][]groupOrder {
	orders := map[*Node][]groupOrder{}
	for _, k := range o.Checks {
		if k.Group == nil || k.Refused != nil {
			continue
		}
		// An idle node needs no claim to be a partner, so the cohort simply takes in more.
		recruits := map[*Node]bool{}
		cohort, others := o.cohort(k, recruits)
		if lacking := cohort.plan(); lacking > len(others) || lacking > 0 && cohort.suspects() > strikesToFail*cohort.size {
			cohort.giveUp(false)
		} else if lacking > 0 {
			for _, n := range others[:lacking] {
				recruits[n] = true
			}
			cohort, _ = o.cohort(k, recruits)
			if cohort.plan() > 0 {
				cohort.giveUp(false)
			}
		}
		cohort.addOrders(orders)
	}
	return orders
}

func (c *cohort) suspects() int { return len(c.free((*entrant).suspect)) }

// cohort returns the nodes that take part in a check, and the idle ones that could.
func (o *pool) cohort(k *Check, recruits map[*Node]bool) (_ *cohort, others []*Node) {
	cohort, hasWork := o.newCohort(k), false
	isRun := func(t Task) bool { return t.Key.Step == k.Step && t.Key.Owner == o.Owner.UID }
	for _, n := range o.seen.Nodes {
		r := &n.Record
		m := newMove(&o.Setting, n)
		idle := r.State == allocator.Idle && n.InPool && !n.marked() && quarantineCause(r) == nil
		recovering := r.State == allocator.Quarantined && o.manages(r) && o.ResultOf(r, k.Name) != nil && n.fenced() &&
			r.Namespace == "" && !needsCleaning(r) && m.rungUnderWay() == nil && quarantineCause(r) != nil && m.nextRepair() == nil
		if !idle && !recovering || n.Unreadable != "" || n.missing() || !n.up() || n.has(workload) {
			continue
		}
		x := o.stateOf(n, r, k)
		next := m.repeatUnclaimed(&x, k.WatchesIdle() && idle)
		due := next.wanted && o.reached(next.at) || currentTrial(r, &x) != nil
		hasWork = hasWork || due || slices.ContainsFunc(n.Tasks, func(t Task) bool { return isRun(t) && !t.Lost })
		switch passed := idle && x.lastWas(check.Pass); {
		case due, recruits[n], !passed && slices.ContainsFunc(n.Tasks, isRun):
			cohort.enter(n, false).recruit = recruits[n]
		case passed:
			cohort.enter(n, true)
		case idle && x.last.Failure == "":
			others = append(others, n)
		}
	}
	if !hasWork {
		// A run that is only remembered may have been noted by another replica, in a verdict that no schedule keeps.
		return o.newCohort(k), nil
	}
	return cohort, others
}

// groupOrder returns what a check asks of the node, which is nothing if it takes no part.
func (m *move) groupOrder(k *Check) groupOrder {
	for _, order := range m.groups {
		if order.check.Name == k.Name {
			return order
		}
	}
	return groupOrder{}
}

// inGroupRun reports whether a run holds the node, which must then not open.
// One that has failed does so until its members have noted which links it puts in doubt.
func (m *move) inGroupRun() bool {
	return slices.ContainsFunc(m.groups, func(order groupOrder) bool {
		t := order.task
		return order.joins || t != nil && (t.Active() || t.State == paddock.TaskFailed)
	})
}

// followGroup carries out a cohort's order.
func (m *move) followGroup(x *checkState, next schedule) {
	order := m.groupOrder(x.Check)
	if t := order.task; t != nil && order.keep {
		m.keepTask(t.Key)
		m.wakeAt(t.Started.Add(x.Timeout.Duration))
	}
	m.reportSlowStop(x.Step, order.task)
	if order.check != nil && !slices.Equal(order.links, m.LinksOf(m.record, x.Check)) {
		m.setLinks(x.Check, order.links)
		m.storeAlong(x.Step, "its peer is to blame")
	}
	switch unobserved := m.Unobserved[x.runner()]; {
	case order.check == nil && next.wanted:
		m.wakeAt(next.at)
	case order.trial != nil:
		m.dropTrial(x.Name)
		r := m.edit()
		r.Trials = append(r.Trials, *order.trial)
		m.store(VerbRecord, x.Step, describeTrial(order.trial))
		if order.task.Key.Node == m.node.Name {
			m.noteRun(order.task)
		}
	case order.verdict != "":
		m.conclude(x, order.verdict, "", order.message)
	case order.waits:
		m.wakeAt(m.Now.Add(AskAgain))
	case order.untested:
		m.setStep(x.Step, allocator.Step{
			Fingerprint: x.fingerprint, Done: true, Reason: reason.Untested, Message: "there was no idle node to test it with",
		})
		m.store(VerbRecord, x.Step, "untested")
	case order.start != nil && unobserved != nil:
		m.conclude(x, check.Inconclusive, "", unobserved.Error())
	case order.start != nil:
		m.startGroup(x, order.start)
	case next.wanted:
		m.wakeAt(next.at)
	}
}

func describeTrial(t *allocator.Trial) string {
	switch {
	case t.Passed:
		return "its group passed"
	case t.Aborted:
		return "its group gave no result"
	}
	return "its group failed"
}

func (m *move) startGroup(x *checkState, run *groupRun) {
	request := &check.Request{Check: x.Definition, NodeLabels: m.node.Labels}
	detail := "with"
	for _, peer := range run.members[1:] {
		request.Peers = append(request.Peers, check.Peer{Node: peer.NodeRef, Labels: peer.Labels})
		detail += " " + peer.Name
	}
	before := *x
	m.calls = append(m.calls, Write{
		Verb: VerbStart, Node: m.node.String(), Step: x.Step, Detail: detail,
		Call: Start{
			Runner: x.runner(), Work: Work{Check: request},
			Task:    paddock.TaskRequest{Key: run.key, Owner: m.Owner, Node: m.node.NodeRef},
			refusal: refusal{setting: m.Setting, node: m.node, check: &before},
		},
	})
}

func (m *move) dropTrial(name string) {
	if len(m.record.Trials) > 0 {
		r := m.edit()
		r.Trials = slices.DeleteFunc(slices.Clone(r.Trials), func(t allocator.Trial) bool { return t.Check == name })
	}
}

// abandonedTrial reports whether an idle node's trial is this manager's, and can no longer go on.
func (m *move) abandonedTrial(t allocator.Trial) bool {
	if t.Manager != m.Owner.Manager {
		return false
	}
	k := m.Checks.Find(t.Check)
	if k == nil || k.Group == nil || !m.node.InPool {
		return true
	}
	return t.Fingerprint != m.stateOf(m.node, m.record, k).key.Fingerprint
}
