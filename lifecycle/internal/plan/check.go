package plan

// This file runs one check on one node, up to its verdict.

import (
	"cmp"
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/internal/pace"
)

// minRecheck keeps the passes that end a quarantine from all falling in one lucky moment.
const minRecheck = 10 * time.Second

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

func (k *Check) runner() Runner { return Runner{Kind: Checker, Name: k.Backend()} }

func (k *Check) runsAt(moment check.When) bool { return k.Applies && slices.Contains(k.When, moment) }

// gates reports whether a node must pass it before it opens.
func (k *Check) gates() bool { return k.runsAt(check.BeforeOpen) }

// WatchesIdle reports whether it also runs on idle nodes.
func (k *Check) WatchesIdle() bool { return k.Required && (k.Every != nil || k.Condition != nil) }

// Checks are sorted by name.
type Checks []*Check

// Find returns the check of that name, or nil.
func (ks Checks) Find(name string) *Check {
	return ks.first(func(k *Check) bool { return k.Name == name })
}

func (ks Checks) first(matches func(*Check) bool) *Check {
	if i := slices.IndexFunc(ks, matches); i >= 0 {
		return ks[i]
	}
	return nil
}

// gate reports whether some check must run before a node opens.
func (ks Checks) gate() bool {
	return ks.first(func(k *Check) bool { return k.gates() && k.Condition == nil }) != nil || ks.broken() != nil
}

// broken returns a required check that is refused, or nil. Nothing that it says can be trusted, so no node opens.
func (ks Checks) broken() *Check {
	return ks.first(func(k *Check) bool { return k.Required && k.Refused != nil })
}

// brokenAfterRelease returns a broken check that was meant for nodes that leave, or nil.
func (ks Checks) brokenAfterRelease() *Check {
	return ks.first(func(k *Check) bool { return k.Required && k.Refused != nil && k.runsAt(check.AfterRelease) })
}

// quarantineCause returns the result that wants the node in quarantine, or nil: an
// administrator's word, or a failed check whose reaction the pool's budget has let through.
func quarantineCause(r *allocator.Record) *allocator.CheckResult {
	for i := range r.Checks {
		if r.Checks[i].Reaction.Quarantine {
			return &r.Checks[i]
		}
	}
	return nil
}

// resultIndex finds this manager's result of a check in a record, or returns -1.
func (s *Setting) resultIndex(r *allocator.Record, name string) int {
	return slices.IndexFunc(r.Checks, func(c allocator.CheckResult) bool { return c.Manager == s.Owner.Manager && c.Check == name })
}

// ResultOf returns this manager's result of a check in a record, or nil.
func (s *Setting) ResultOf(r *allocator.Record, name string) *allocator.CheckResult {
	if i := s.resultIndex(r, name); i >= 0 {
		return &r.Checks[i]
	}
	return nil
}

// checkState is where one node stands with one check.
type checkState struct {
	*Check
	// last is the stored result, or zero.
	last allocator.CheckResult
	// fingerprint is what a result of the next run will have.
	fingerprint string
	// key is that of the next run, and task is nil until that has started.
	key  paddock.TaskKey
	task *Task
	// faulty says that the Node has had the check's condition for long enough.
	faulty bool
}

// stateOf finds the run that counts next. Its key depends on the last result, so
// a run whose verdict was stored can never be read a second time.
func (s *Setting) stateOf(n *Node, r *allocator.Record, k *Check) checkState {
	x := checkState{Check: k, fingerprint: fingerprint(n, r, k.Inputs)}
	if r.State == allocator.Wiping {
		x.fingerprint = digest.Of(x.fingerprint, string(check.AfterRelease))
	}
	if last := s.ResultOf(r, k.Name); last != nil {
		x.last = *last
	}
	x.key = paddock.TaskKey{
		Owner: s.Owner.UID, Node: n.Name, Step: k.Step, Attempt: x.last.Runs,
		Fingerprint: digest.Of(x.fingerprint, x.last.At.UTC().Format(time.RFC3339Nano)),
	}
	x.task = n.task(x.key)
	x.faulty = k.readsFaulty(n) && s.reached(s.faultCounts(n, r, k))
	return x
}

// current reports whether the last run was for this definition, claim and boot.
func (x *checkState) current() bool { return x.last.Fingerprint == x.fingerprint }

func (x *checkState) lastWas(verdict check.Verdict) bool {
	return x.current() && x.last.Verdict == string(verdict)
}

// trackCheck returns where the node stands with a check, and keeps the run that counts.
func (m *move) trackCheck(k *Check) checkState {
	x := m.stateOf(m.node, m.record, k)
	m.keepTask(x.key)
	return x
}

// schedule says when a check is to run next. The zero schedule is never.
type schedule struct {
	wanted bool
	at     time.Time
}

var atOnce = schedule{wanted: true}

// repeat returns when to run a check again: on its schedule if scheduled is set,
// and in any case while the node is under suspicion.
func (m *move) repeat(x *checkState, scheduled bool) schedule {
	suspect := x.last.Failure != "" || reacted(x.last)
	switch {
	case x.Every != nil && (scheduled || suspect):
		since := cmp.Or(x.last.At, later(m.record.Since, x.Known))
		return schedule{wanted: true, at: nextSlot(since, x.Every.Duration, x.offset(m.node))}
	case suspect:
		return schedule{wanted: true, at: x.last.At.Add(max(pace.Backoff(x.last.Streak), minRecheck))}
	}
	return schedule{}
}

// offset spreads the runs of a check over its interval. Those of a group check fall together, so that there are groups to form.
func (k *Check) offset(n *Node) float64 {
	if k.Group != nil {
		return digest.Fraction(k.Name)
	}
	return digest.Fraction(n.Name, k.Name)
}

// bootFingerprint is a fingerprint that holds from one claim to the next.
func bootFingerprint(n *Node, k *Check) string { return fingerprint(n, &allocator.Record{}, k.Inputs) }

// nextSlot returns the first time after since that lies this far into an interval.
func nextSlot(since time.Time, every time.Duration, fraction float64) time.Time {
	offset := time.Duration(fraction * float64(every)).Truncate(time.Millisecond)
	slot := since.Truncate(every).Add(offset)
	if !slot.After(since) {
		slot = slot.Add(every)
	}
	return slot
}

// runCheck follows a run to its verdict, which it stores in the draft and in x.
// With no run under way it starts one when next says so.
func (m *move) runCheck(x *checkState, next schedule) {
	switch t := x.task; {
	case x.Condition != nil:
		m.readCondition(x, next)
		return
	case x.Group != nil:
		m.followGroup(x, next)
		return
	case t == nil:
		m.startCheck(x, next)
		return
	case t.State == paddock.TaskStopping:
		m.conclude(x, check.Inconclusive, t.ID, t.ID+" was cancelled")
	case t.State != paddock.TaskRunning:
		m.conclude(x, check.VerdictOf(t.Task), t.ID, outcomeOf(t))
	case m.reached(t.Started.Add(x.Timeout.Duration)):
		m.conclude(x, check.Inconclusive, t.ID, timedOut(t, x.Timeout.Duration))
	default:
		m.wakeAt(t.Started.Add(x.Timeout.Duration))
		return
	}
	m.noteRun(x.task)
}

func outcomeOf(t *Task) string {
	switch {
	case t.State == paddock.TaskDone:
		return ""
	case t.State == paddock.TaskAborted && t.Reason != "" && t.Message != "":
		return text.Head(t.Reason+": "+t.Message, maxStoredMessage)
	}
	return text.Tail(cmp.Or(t.Message, t.Reason, string(t.State)), maxStoredMessage)
}

func (m *move) startCheck(x *checkState, next schedule) {
	n := m.node
	if !next.wanted || !n.up() {
		return
	}
	if !m.reached(next.at) {
		m.wakeAt(next.at)
		return
	}
	if err := m.Unobserved[x.runner()]; err != nil {
		m.conclude(x, check.Inconclusive, "", err.Error())
		return
	}
	if earlier := m.unstopped(x.Step); earlier != nil {
		m.reportSlowStop(x.Step, earlier)
		return
	}
	before := *x
	m.calls = append(m.calls, Write{
		Verb: VerbStart, Node: n.String(), Step: x.Step,
		Call: Start{
			Runner:  x.runner(),
			Task:    paddock.TaskRequest{Key: x.key, Owner: m.Owner, Node: n.NodeRef},
			Work:    Work{Check: &check.Request{Check: x.Definition, NodeLabels: n.Labels}},
			refusal: refusal{setting: m.Setting, node: n, check: &before},
		},
	})
}

// conclude stores a verdict. A pass also stores the proof that lets a claimed node open.
func (m *move) conclude(x *checkState, verdict check.Verdict, id, message string) {
	result := &x.last
	if result.Verdict != string(verdict) {
		result.Streak = 0
	}
	result.Streak++
	result.Runs++
	result.Manager, result.Check, result.Fingerprint = m.Owner.Manager, x.Name, x.fingerprint
	result.ID, result.At, result.Boot = id, m.Now, ""
	if x.ValidFor != nil {
		result.Boot = bootFingerprint(m.node, x.Check)
	}
	result.Verdict, result.Message = string(verdict), text.Head(message, maxStoredMessage)

	r := m.edit()
	switch verdict {
	case check.Pass:
		result.Failure = ""
		if x.gates() && x.Condition == nil && r.Owner.UID != "" && r.State != allocator.Wiping {
			m.setStep(x.Step, allocator.Step{Fingerprint: x.fingerprint, Done: true})
		}
	case check.Fail:
		result.Failure = result.Message
		result.Reaction.Drained = false
		m.setLinks(x.Check, nil) // The node itself explains them.
	case check.Inconclusive:
	}
	if i := m.resultIndex(r, x.Name); i >= 0 {
		r.Checks[i] = *result
	} else {
		r.Checks = append(r.Checks, *result)
	}
	m.dropTrial(x.Name)
	if r.State == allocator.Idle {
		r.NodeUID = m.node.UID
	}
	m.store(VerbRecord, x.Step, string(verdict))
}
