package health

// This file has the checks, and where a node stands with one.

import (
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/reason"
)

// Check is one of the platform's checks, with its defaults filled in.
type Check struct {
	check.Definition
	// Step is its [paddock.TaskKey.Step], and Inputs a hash of what it runs.
	Step, Inputs string
	// Refused is why it does not run, or nil. A refused check undoes nothing.
	Refused error
	// Drains says that its backend is a [check.Drainer].
	Drains bool
	// Known is when this engine first saw it. First runs are spread out from there.
	Known time.Time
	// Applies says that it is required, or that the cluster of this pass names it.
	Applies bool
}

func (k *Check) runner() base.Runner { return base.Runner{Kind: base.Checker, Name: k.Backend()} }

func (k *Check) isRun(t *base.Task) bool { return t.Key.Step == k.Step }

func (k *Check) runsAt(moment check.When) bool { return k.Applies && slices.Contains(k.When, moment) }

// gates reports whether a node must pass it before it opens.
func (k *Check) gates() bool { return k.runsAt(check.BeforeOpen) }

func (k *Check) runsInGroups() bool { return k.Group != nil && k.Refused == nil }

func (k *Check) runsAfterRelease() bool { return k.Refused == nil && k.runsAt(check.AfterRelease) }

// broken reports whether it is required and refused. Nothing that it says can be trusted, so no node opens.
func (k *Check) broken() bool { return k.Required && k.Refused != nil }

// WatchesIdle reports whether it also runs on idle nodes.
func (k *Check) WatchesIdle() bool { return k.Required && (k.Every != nil || k.Condition != nil) }

// Checks are sorted by name.
type Checks []*Check

// Find returns the check of that name, or nil.
func (ks Checks) Find(name string) *Check {
	return ks.first(func(k *Check) bool { return k.Name == name })
}

// OfStep returns the check whose runs have that step, or nil.
func (ks Checks) OfStep(name string) *Check {
	return ks.first(func(k *Check) bool { return k.Step == name })
}

func (ks Checks) first(matches func(*Check) bool) *Check {
	if i := slices.IndexFunc(ks, matches); i >= 0 {
		return ks[i]
	}
	return nil
}

// Gate reports whether some check must run before a node opens.
func (ks Checks) Gate() bool {
	return ks.Broken() != nil || slices.ContainsFunc(ks, func(k *Check) bool { return k.gates() && k.Condition == nil })
}

// UsesStep reports whether a claim still needs the proof that it has under that name.
func (ks Checks) UsesStep(name string) bool {
	k := ks.OfStep(name)
	return k != nil && (k.gates() || k.Refused != nil)
}

// Broken returns a required check that is refused, or nil.
func (ks Checks) Broken() *Check { return ks.first((*Check).broken) }

// BrokenAfterRelease returns such a check that was meant for nodes that leave, or nil.
func (ks Checks) BrokenAfterRelease() *Check {
	return ks.first(func(k *Check) bool { return k.broken() && k.runsAt(check.AfterRelease) })
}

// Panel is the checks of one pass.
type Panel struct {
	*base.Pass
	Checks Checks
	// Unobserved has the error of each checker that could not be read.
	Unobserved map[base.Runner]error
	// awaited says, by check, from when on a waiting cluster has a use for verdicts. Only a [Pool] knows.
	awaited map[string]time.Time
}

// resultIndex finds this manager's result of a check in a record, or returns -1.
func (p *Panel) resultIndex(r *allocator.Record, name string) int {
	return slices.IndexFunc(r.Checks, func(c allocator.CheckResult) bool { return c.Manager == p.Owner.Manager && c.Check == name })
}

// ResultOf returns this manager's result of a check in a record, or nil.
func (p *Panel) ResultOf(r *allocator.Record, name string) *allocator.CheckResult {
	if i := p.resultIndex(r, name); i >= 0 {
		return &r.Checks[i]
	}
	return nil
}

// HasPassed reports whether a check lets a node with record r be open.
func (p *Panel) HasPassed(n *base.Node, r *allocator.Record, k *Check) bool {
	return k.Refused != nil || !k.gates() || !p.stateOf(n, r, k).holdsBack(r)
}

// state is where one node stands with one check.
type state struct {
	*Check
	// last is the stored result, or zero.
	last allocator.CheckResult
	// fingerprint is what a result of the next run will have.
	fingerprint string
	// key is that of the next run, and task is nil until that has started.
	key  paddock.TaskKey
	task *base.Task
	// trial is nil unless groups are at work on the next verdict.
	trial *allocator.Trial
	// excused says that the claim may open with no run, and has had none.
	excused bool
	// faulty says that the Node has had the check's condition for long enough.
	faulty bool
}

// stateOf finds the run that counts next.
func (p *Panel) stateOf(n *base.Node, r *allocator.Record, k *Check) *state {
	x := &state{Check: k, fingerprint: task.Fingerprint(n, r, k.Inputs)}
	if r.State == allocator.Wiping {
		x.fingerprint = digest.Of(x.fingerprint, string(check.AfterRelease))
	}
	if last := p.ResultOf(r, k.Name); last != nil {
		x.last = *last
	}
	x.key = paddock.TaskKey{
		Owner: p.Owner.UID, Node: n.Name, Step: k.Step, Attempt: x.last.Runs,
		Fingerprint: digest.Of(x.fingerprint, x.last.At.UTC().Format(time.RFC3339Nano)),
	}
	x.task = n.Task(x.key)
	for i := range r.Trials {
		// A trial counts only until the node's next verdict, claim or boot.
		if t := &r.Trials[i]; t.Check == k.Name && t.Fingerprint == x.key.Fingerprint {
			x.trial = t
		}
	}
	proof := r.Steps[k.Step]
	x.excused = proof.Fingerprint == x.fingerprint && proof.Reason == reason.Untested
	x.faulty = k.readsFaulty(n) && p.Reached(p.faultCounts(n, r, k))
	return x
}

// current reports whether the last run was for this definition, claim and boot.
func (x *state) current() bool { return x.last.Fingerprint == x.fingerprint }

func (x *state) lastWas(verdict check.Verdict) bool {
	return x.current() && x.last.Verdict == string(verdict)
}

// failed reports whether the node has had a fail, and no pass since.
func (x *state) failed() bool { return x.last.Failure != "" }

// holdsBack reports whether a node with record r has yet to pass the check in this claim
// and boot. A node that is still closed also has to make up for a later fail.
func (x *state) holdsBack(r *allocator.Record) bool {
	switch open := r.State == allocator.Open; {
	case !x.gates():
		return false
	case x.failed() && !open:
		return true
	case x.Condition != nil:
		return x.faulty && !open
	}
	return r.Steps[x.Step].Fingerprint != x.fingerprint
}

// bootFingerprint is a fingerprint that holds from one claim to the next. It is that of a run on an idle node.
func bootFingerprint(n *base.Node, k *Check) string {
	return task.Fingerprint(n, &allocator.Record{}, k.Inputs)
}
