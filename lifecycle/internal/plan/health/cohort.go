package health

// This file finds a bad node among good ones by testing them in groups.
//
//  1. Untested nodes run in disjoint groups, within their topology domains.
//  2. Those that passed run once more, across domains.
//  3. Each member of a group that failed is a suspect, and runs with partners that passed.
//     A pass clears it. It fails only after failing so twice or more, with no one partner in all those runs.
//  4. With no such partners, suspects run with each other. Failing that, the cohort is stuck. See groups.go.
//  5. Those that failed together and passed apart run together again. See links.go.
//
// A run is one task, and each node notes its outcome in its own record. The task stays until
// all have, and holds its nodes until it is gone. Passes become verdicts only when every node
// has its answer, so that until then there are partners to be had.

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/compare"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
)

const (
	// strikesToFail is in how many runs with good partners a node must fail, at least.
	strikesToFail = 2
	// maxShuffles bounds a suspect's runs with other suspects.
	maxShuffles = 3
)

// entrant is a node that takes part in a group check.
type entrant struct {
	*base.Node
	state *state
	trial allocator.Trial
	// links are those that its record has in doubt.
	links []allocator.Link
	// helper says that it has passed already, and needs no verdict.
	helper bool
	// recruit says that it is not due, and takes part only to fill a group.
	recruit bool
	domain  string
	// busy says that a run holds it, or is to start on it.
	busy  bool
	order order
}

func (e *entrant) good() bool { return e.helper || e.trial.Passed }

func (e *entrant) suspect() bool { return len(e.trial.Tried)+len(e.trial.Struck) > 0 }

// open reports whether more runs are needed to tell how the node is.
func (e *entrant) open() bool {
	return !e.good() && !e.trial.Aborted && !e.guilty()
}

// needsNoGroup reports whether its cluster could use the node without a further run, were it not for a link.
func (e *entrant) needsNoGroup() bool {
	return e.state.excused || e.Record.State == allocator.Open || e.state.proves(&e.Record)
}

// guilty reports whether no single partner that has gone bad could explain the node's failures.
func (e *entrant) guilty() bool {
	return len(e.trial.Struck) >= strikesToFail && len(e.trial.Common) == 0
}

// inEveryFailure reports whether another node was a partner in each run that this one failed with good ones.
func (e *entrant) inEveryFailure(other *entrant) bool {
	return slices.Contains(e.trial.Common, other.Name)
}

// hasTried reports whether two suspects have failed together.
func (e *entrant) hasTried(other *entrant) bool {
	return slices.Contains(e.trial.Tried, other.Name) || slices.Contains(other.trial.Tried, e.Name)
}

// groupRun is one run. Its first nodes are being tested, and the others are good partners.
type groupRun struct {
	members []*entrant
	tested  int
	key     paddock.TaskKey
}

// cohort is all the nodes that take part in one group check.
type cohort struct {
	*Panel
	check *Check
	size  int
	// entrants are sorted by name.
	entrants []*entrant
	// firstRound says that some untested nodes are running together.
	firstRound bool
}

func (c *cohort) enter(n *base.Node, x *state, as part) {
	e := &entrant{Node: n, state: x, helper: as == helper, recruit: as == spare, domain: n.Labels[c.check.Group.TopologyKey]}
	e.trial = allocator.Trial{Manager: c.Owner.Manager, Check: c.check.Name, Fingerprint: x.key.Fingerprint}
	if x.trial != nil {
		e.trial = *x.trial
	}
	e.links = c.LinksOf(&n.Record, c.check)
	e.order = order{check: c.check, links: slices.Clone(e.links)}
	c.entrants = append(c.entrants, e)
}

// entrant returns the one of that name, or nil.
func (c *cohort) entrant(name string) *entrant {
	i, found := slices.BinarySearchFunc(c.entrants, name, func(e *entrant, name string) int { return cmp.Compare(e.Name, name) })
	if !found {
		return nil
	}
	return c.entrants[i]
}

// fingerprintOf ties a run to each node's claim and boot, and says how many of them it tests.
// It also covers the last verdicts of those, so that no run counts towards two.
func fingerprintOf(members []*entrant, tested int) string {
	parts := []string{strconv.Itoa(tested)}
	for _, e := range members[:tested] {
		parts = append(parts, e.state.key.Fingerprint)
	}
	for _, e := range members[tested:] {
		parts = append(parts, e.state.fingerprint)
	}
	return digest.Of(parts...)
}

// attemptOf grows with every run of these nodes, so that no two have one key.
func attemptOf(members []*entrant) (attempt int) {
	for _, e := range members {
		attempt += e.trial.Runs + 100*e.state.last.Runs
	}
	return attempt
}

// overtaken reports whether a member has noted another run since this one was planned, as when its start came late.
// A trial remembers only its last run, so two that both counted would be noted in turn, without end.
func (run *groupRun) overtaken() bool {
	noted := 0
	for _, e := range run.members {
		if e.trial.Last == run.key.Hash() {
			noted++
		}
	}
	return attemptOf(run.members) > run.key.Attempt+noted
}

// runOf returns the run that a task is, or nil if that is not one of this cohort as it now is.
func (c *cohort) runOf(t *base.Task) *groupRun {
	run := &groupRun{key: t.Key}
	for _, name := range append([]string{t.Key.Node}, t.Peers...) {
		member := c.entrant(name)
		if member == nil {
			return nil
		}
		run.members = append(run.members, member)
	}
	for run.tested = len(run.members); run.tested > 0 && t.Key.Owner == c.Owner.UID; run.tested-- {
		if fingerprintOf(run.members, run.tested) == t.Key.Fingerprint {
			return run
		}
	}
	return nil
}

// followRuns marks the nodes that runs hold, and has each note the outcome of one that has ended.
func (c *cohort) followRuns() {
	for _, e := range c.entrants {
		for i := range e.Tasks {
			t := &e.Tasks[i]
			if t.Key.Step != c.check.Step || t.Key.Owner != c.Owner.UID && !t.Active() {
				continue
			}
			e.busy = true
			if !e.order.keep { // An outdated task beside the run must not be kept in its place.
				e.order.task = t
			}
			if t.Key.Node != e.Name || t.State == paddock.TaskStopping {
				continue
			}
			if run := c.runOf(t); run != nil && !run.overtaken() {
				c.followRun(run, t)
			}
		}
	}
}

func (c *cohort) followRun(run *groupRun, t *base.Task) {
	leader := &run.members[0].order
	hung := t.State == paddock.TaskRunning && c.Reached(t.Started.Add(c.check.Timeout.Duration))
	if t.State == paddock.TaskRunning && !hung {
		leader.keep = true
		if t.Incomplete {
			leader.start = run
		}
	}
	for _, e := range run.members[:run.tested] {
		if e.trial.Last == t.Key.Hash() {
			continue
		}
		leader.keep = true
		c.firstRound = c.firstRound || e.trial.Runs == 0
		if t.State != paddock.TaskRunning || hung {
			trial := c.afterRun(e, run, t)
			e.order.trial, e.order.links = &trial, c.linksAfter(e, run, &trial)
		}
	}
	// To be a partner is a node's second round, so it needs none across domains.
	for _, e := range run.members[run.tested:] {
		if !e.helper && e.trial.Passed && !e.trial.Crossed {
			trial := e.trial
			trial.Crossed = true
			leader.keep, e.order.trial = true, &trial
		}
	}
}

// afterRun returns a tested node's trial with the outcome of a run that has ended or timed out.
func (c *cohort) afterRun(e *entrant, run *groupRun, t *base.Task) allocator.Trial {
	trial := e.trial
	trial.Runs++
	if e.state.referred(c.Pass) {
		trial.Referred = c.Now
	}
	trial.Last, trial.Message = t.Key.Hash(), outcomeOf(t)
	if t.State == paddock.TaskRunning {
		trial.Message = text.Head(task.TimedOut(t, c.check.Timeout.Duration), base.MaxStoredMessage)
	}
	allStarted := t.State == paddock.TaskRunning && t.Reason == "" && t.Message == ""
	partner := run.members[(slices.Index(run.members, e)+1)%len(run.members)].Name
	switch {
	case t.State == paddock.TaskDone:
		trial.Passed, trial.Tried, trial.Struck, trial.Common = true, nil, nil, nil
		trial.Crossed = trial.Crossed || e.suspect() || crosses(run.members)
	case t.State != paddock.TaskFailed && !allStarted:
		trial.Passed, trial.Aborted = false, true
	case run.tested == 1:
		trial.Passed, trial.Struck = false, append(slices.Clip(trial.Struck), partner)
		trial.Common = nil
		for _, other := range run.members[1:] {
			if len(e.trial.Struck) == 0 || e.inEveryFailure(other) {
				trial.Common = append(trial.Common, other.Name)
			}
		}
	default:
		trial.Passed, trial.Tried = false, append(slices.Clip(trial.Tried), partner)
	}
	return trial
}

func crosses(members []*entrant) bool {
	return slices.ContainsFunc(members, func(e *entrant) bool { return e.domain != members[0].domain })
}

// free returns the entrants that no run holds and that match.
func (c *cohort) free(matches func(*entrant) bool) (found []*entrant) {
	for _, e := range c.entrants {
		if !e.busy && matches(e) {
			found = append(found, e)
		}
	}
	return found
}

func (c *cohort) start(members []*entrant, tested int) {
	// A refused start is noted on rank 0, so that must be a node whose turn it is, or the turn would never end.
	members = slices.Clone(members)
	slices.SortStableFunc(members[:tested], func(a, b *entrant) int { return compare.TrueFirst(!a.recruit, !b.recruit) })
	for _, e := range members {
		e.busy, e.order.joins = true, true
	}
	members[0].order.start = &groupRun{members: members, tested: tested, key: paddock.TaskKey{
		Owner: c.Owner.UID, Node: members[0].Name, Step: c.check.Step, Fingerprint: fingerprintOf(members, tested), Attempt: attemptOf(members),
	}}
}

// plan gives each entrant its order. It returns how many more nodes it needs, if it can go no further without them.
func (c *cohort) plan() (lacking int) {
	c.followRuns()
	c.dropExplainedLinks()
	c.startPairs()
	c.startUntested()
	if !c.firstRound {
		c.startWithPartners()
		c.startShuffles()
		c.startAcross()
	}
	busy := slices.ContainsFunc(c.entrants, func(e *entrant) bool { return e.busy && !e.helper })
	stuck := c.free((*entrant).open)
	for _, e := range c.free(func(e *entrant) bool { return !e.helper }) {
		switch {
		case e.guilty():
			e.order.verdict, e.order.message = check.Fail, e.trial.Message
		case e.trial.Aborted:
			e.order.verdict, e.order.message = check.Inconclusive, e.trial.Message
		case e.trial.Passed && !busy && len(stuck) == 0:
			e.order.verdict = check.Pass
		}
	}
	if len(stuck) == 0 || slices.ContainsFunc(c.entrants, func(e *entrant) bool { return e.busy }) {
		return 0
	}
	return max(c.size-len(c.free(func(e *entrant) bool { return e.good() || e.open() })), 1)
}
