package lifecycle

import (
	"slices"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
)

// gated reports whether some check must pass before a node opens.
func (p *clusterPlanner) gated() bool {
	return slices.ContainsFunc(p.defs, func(d *definition) bool { return d.refused == nil && d.at(check.BeforeOpen) })
}

// gatedBy reports whether the node has yet to pass the check in this claim and
// boot. A node that is still closed also has to make up for a later fail.
func (n *node) gatedBy(x *exam) bool {
	return x.at(check.BeforeOpen) &&
		(n.rec.Steps[x.step].Fingerprint != x.fingerprint || n.rec.State != allocator.Open && x.last.Failure != "")
}

// examine runs the checks that a staying node is due, and reports whether none gates it.
func (p *clusterPlanner) examine(n *node, exams []exam) bool {
	open, passed := n.rec.State == allocator.Open, true
	for i := range exams {
		x := &exams[i]
		busy := open && x.OnlyWhenEmpty && n.has(workload)
		p.sit(n, x, func() bool {
			if n.gatedBy(x) {
				retry := x.current() && x.last.Verdict != string(check.Pass)
				return !busy && !n.Cordoned && (!retry || p.reached(x.last.At.Add(backoff(x.last.Streak))))
			}
			return open && !busy && p.repeatDue(n, x, x.named)
		})
		if !n.gatedBy(x) {
			p.passed[x.step]++
			if x.last.Failure != "" {
				p.problem(n.String(), x.step, "CheckFailed", x.last.Failure)
			}
			continue
		}
		passed = false
		n.waitsAt(x.step)
		p.explainGate(n, x, busy)
	}
	return passed
}

func (p *clusterPlanner) explainGate(n *node, x *exam, busy bool) {
	t := n.task(x.key)
	switch {
	case x.current() && x.last.Verdict == string(check.Fail):
		p.stall(n, x.step, "CheckFailed", x.last.Message)
		p.failing = p.failing || !x.Reactions.Quarantine
	case x.current() && x.last.Verdict == string(check.Inconclusive):
		p.stall(n, x.step, "CheckInconclusive", x.last.Message)
	case t != nil && t.Reason != "":
		p.stall(n, x.step, t.Reason, t.Message)
	case t != nil:
		p.reportSlowStart(n, t)
	case busy:
		p.problem(n.String(), x.step, "NodeBusy", "the check runs only on an empty node")
	}
}

// examineAfterRelease reports whether each AfterRelease check has had its one
// run. Any verdict will do: reacting to it is the pool's business.
func (p *clusterPlanner) examineAfterRelease(n *node) bool {
	if n.condemned() != nil {
		return true
	}
	over := true
	for _, d := range p.defs {
		if d.refused != nil || !d.at(check.AfterRelease) {
			continue
		}
		x := p.exam(n, d)
		// A node that failed stays fenced for a while, so that the pool can take it from here.
		held := x.last.Failure != "" && d.Reactions.Quarantine && !p.reached(x.last.At.Add(2*askAgain))
		if !x.current() && (n.up() || n.task(x.key) != nil) {
			p.sit(n, &x, always)
		} else if !held {
			continue
		}
		over = false
		n.waitsAt(x.step)
	}
	return over
}
