package health

// This file says which of a cluster's nodes take part in its group checks.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/reason"
)

// Cluster is the checks of one cluster.
type Cluster struct {
	*Panel
	// held are its nodes, sorted. usable reports whether it could put a node to work.
	held   []*base.Node
	usable func(*base.Node) bool
	// doubts has the links that are in doubt, by the name of either end.
	doubts map[string][]doubt
}

// ForCluster returns the checks of a cluster that holds some nodes and has been granted others.
func (p *Panel) ForCluster(held, granted []*base.Node, usable func(*base.Node) bool) *Cluster {
	coming := base.Without(granted, func(n *base.Node) bool { return n.Record.Owner.UID == p.Owner.UID || !n.Record.Takeable() })
	return &Cluster{Panel: p, held: held, usable: usable, doubts: p.doubtsAbout(append(slices.Clip(held), coming...))}
}

// AllPassed reports whether the checks let a node with record r be open as it is.
func (c *Cluster) AllPassed(n *base.Node, r *allocator.Record) bool {
	// Whether a link that is in doubt matters is for AwaitsLinks to say, once all claims are made.
	if r.State != allocator.Open && (c.Checks.Broken() != nil || len(c.doubts[n.Name]) > 0) {
		return false
	}
	return !slices.ContainsFunc(c.Checks, func(k *Check) bool { return !c.HasPassed(n, r, k) })
}

// Tested names the checks that the pool is to run on some joiners before they are granted,
// because they would be too few for a group even with the members that have no workload.
func (c *Cluster) Tested(members []*base.Node, joiners int) (names []string) {
	for _, k := range c.Checks {
		if !k.runsInGroups() || !k.gates() || k.Group.IfAlone == check.Open {
			continue
		}
		partners := base.Without(members, func(n *base.Node) bool { return !n.Empty() || !c.usable(n) })
		if size := int(k.Group.Size); len(members)+joiners >= size && len(partners)+joiners < size {
			names = append(names, k.Name)
		}
	}
	return names
}

// Standing is how far a held node is from its checks.
type Standing int

// The standings.
const (
	// Absent nodes are leaving, or are held up by something that may last for ever.
	Absent Standing = iota
	// Coming ones have yet to get through what comes before the checks.
	Coming
	// Present ones have.
	Present
)

// Roll is what the group checks need to know of a cluster's members.
type Roll struct {
	// Size is how many nodes it has or is about to, and Most how many it may grow to.
	Size, Most int
	// Claiming says that some are still being claimed.
	Claiming bool
	Standing func(*base.Node) Standing
}

// Groups is what a cluster's group checks ask for in one pass. The zero Groups asks for nothing.
type Groups struct {
	base.Notes
	orders orders
}

// Exam returns that of a node which the cluster keeps.
func (g *Groups) Exam(p *Panel, d *base.Draft) Exam {
	return Exam{panel: p, d: d, orders: g.orders[d.Node]}
}

// Groups plans each group check that the cluster's nodes must pass.
func (c *Cluster) Groups(roll Roll) Groups {
	g := Groups{orders: orders{}}
	for _, k := range c.Checks {
		if !k.runsInGroups() || !k.gates() {
			continue
		}
		if roll.Most > 0 && roll.Most < int(k.Group.Size) {
			g.Report("", k.Step, reason.GroupTooLarge, fmt.Sprintf(
				"the check runs on groups of %d and the cluster has %d, so it has no link to test", k.Group.Size, roll.Most))
		}
		if slices.ContainsFunc(c.held, func(n *base.Node) bool { return c.mayNeedGroup(n, k) }) {
			c.planGroup(&g, k, roll)
		}
	}
	return g
}

func (c *Cluster) mayNeedGroup(n *base.Node, k *Check) bool {
	return n.Record.State == allocator.Preparing || len(n.Record.Trials) > 0 || c.hasRun(n, k)
}

func (c *Cluster) planGroup(g *Groups, k *Check, roll Roll) {
	var candidates, waiting []candidate
	coming := roll.Claiming
	for _, n := range c.held {
		closed := n.Record.State == allocator.Preparing
		if !base.Staying(&n.Record) || Condemned(&n.Record) {
			continue
		}
		if standing := roll.Standing(n); standing != Present {
			coming = coming || closed && standing == Coming
			continue
		}
		x := c.stateOf(n, &n.Record, k)
		poolIsAtWork := x.referred(c.Pass) && (!x.awaitsPartners() || n.FirstTask(k.isRun) != nil)
		switch as, takesPart := c.partOf(n, x); {
		case poolIsAtWork:
		case excuse(n, x, roll.Size) != "":
			g.orders[n] = append(g.orders[n], order{check: k, links: c.LinksOf(&n.Record, k), untested: excuse(n, x, roll.Size)})
		case !takesPart:
		case x.awaitsPartners():
			waiting = append(waiting, candidate{n, x, as})
		default:
			candidates = append(candidates, candidate{n, x, as})
		}
	}
	takesBack := c.takeBack(g, k, candidates, waiting)
	cohort, stuck := c.convene(k, candidates)
	switch {
	case !stuck, takesBack:
	case coming && !c.hasWaitedFor(k):
		g.LookAgainAt(c.Now.Add(task.Slow))
	default:
		for _, e := range cohort.free((*entrant).open) {
			c.refer(e)
		}
	}
	g.orders.add(cohort)
}

// takeBack has the cluster carry on the trials that wait in the pool, if it could now run them all. It reports whether
// it does. They run only once their records say so, and nothing is left to the pool meanwhile.
func (c *Cluster) takeBack(g *Groups, k *Check, candidates, waiting []candidate) bool {
	if len(waiting) == 0 {
		return false
	}
	all := slices.SortedFunc(slices.Values(slices.Concat(candidates, waiting)), func(a, b candidate) int { return cmp.Compare(a.node.Name, b.node.Name) })
	if _, stuck := c.convene(k, all); stuck || len(all) < int(k.Group.Size) {
		return false
	}
	for _, w := range waiting {
		trial := *w.state.trial
		trial.Referred = time.Time{}
		g.orders[w.node] = append(g.orders[w.node], order{check: k, links: c.LinksOf(&w.node.Record, k), trial: &trial})
	}
	return true
}

// excuse says why a closed node may open without a run, or is empty if it may not.
func excuse(n *base.Node, x *state, clusterSize int) string {
	switch {
	case n.Record.State != allocator.Preparing, !x.holdsBack(&n.Record), !x.untried():
	case clusterSize < int(x.Group.Size):
		return fmt.Sprintf("the check runs on groups of %d, and the cluster had fewer nodes when this one opened", x.Group.Size)
	case x.mayOpenAlone() && !n.Empty():
		return "it had a workload, beside which no group runs"
	}
	return ""
}

// partOf says what a node that has reached its checks can be to the cohort.
func (c *Cluster) partOf(n *base.Node, x *state) (_ part, takesPart bool) {
	r, open := &n.Record, n.Record.State == allocator.Open
	switch {
	case !n.Empty():
		return 0, false
	case x.trial != nil, c.isDue(n, x):
		return tested, true
	case x.failed():
		return 0, false
	case x.proves(r):
		return helper, true
	case x.holdsBack(r) && !open:
		return 0, false // It is backing off.
	case c.hasRun(n, x.Check):
		return tested, true // It was spare when that run began.
	}
	return spare, true
}

// proves reports whether a claim has passed a run of the check as it now is.
func (x *state) proves(r *allocator.Record) bool {
	proof := r.Steps[x.Step]
	return proof.Fingerprint == x.fingerprint && proof.Reason == ""
}

// isDue reports whether a node needs a verdict of its own. An open one does only for a link that is in doubt.
func (c *Cluster) isDue(n *base.Node, x *state) bool {
	for _, link := range c.doubts[n.Name] {
		// The other end is a helper, unless it has no pass of its own.
		doubter := base.Find(c.held, link.node)
		if doubter == nil || doubter != n && x.proves(&n.Record) {
			continue
		}
		if retry := c.retryLinkAt(doubter, x.Check); !retry.IsZero() && c.Reached(retry) {
			return true
		}
	}
	return n.Record.State != allocator.Open && x.whileHeld(base.NewDraft(c.Pass, n)).due(c.Pass)
}

// hasWaitedFor reports whether the entrants have waited long enough for the nodes that have yet to reach a check.
func (c *Cluster) hasWaitedFor(k *Check) bool {
	return !slices.ContainsFunc(c.held, func(n *base.Node) bool { return !c.Reached(n.Record.Since.Add(k.Timeout.Duration)) })
}

// refer leaves a stuck trial to the pool, unless that has had its chance, or a job could land on the node meanwhile.
func (c *Cluster) refer(e *entrant) {
	if e.Record.State == allocator.Open && e.state.trial == nil {
		return // Nothing has begun on it and it is in use, so it waits for partners with no write.
	}
	if !e.trial.Referred.IsZero() || e.Record.State == allocator.Open {
		e.giveUp()
		return
	}
	trial := e.trial
	trial.Referred = c.Now
	e.order.trial = &trial
}
