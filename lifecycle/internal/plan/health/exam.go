package health

// This file runs one check on one node, up to its verdict.

import (
	"cmp"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
)

// Exam runs checks on the node of one draft.
type Exam struct {
	panel *Panel
	d     *base.Draft
	// orders has what each group check asks of the node in this pass.
	orders []order
	// tracked are the checks that [Exam.Track] has found.
	tracked []*state
}

// Exam returns one for a node that takes part in no group.
func (p *Panel) Exam(d *base.Draft) *Exam { return &Exam{panel: p, d: d} }

func (e *Exam) state(k *Check) *state { return e.panel.stateOf(e.d.Node, e.d.Record, k) }

// track returns where the node stands with a check, and keeps the run that counts.
func (e *Exam) track(k *Check) *state {
	x := e.state(k)
	e.d.Keep(x.task)
	return x
}

// run follows a run to its verdict, which it stores in the draft and in x.
// With no run under way it starts one when next says so.
func (e *Exam) run(x *state, next schedule) {
	switch {
	case x.Condition != nil:
		e.readCondition(x, next)
	case x.Group != nil:
		e.followGroup(x, next)
	case x.task != nil:
		e.follow(x, x.task)
	case next.wanted && e.d.Node.Up():
		e.startWhenDue(x, next.at)
	}
}

func (e *Exam) follow(x *state, t *base.Task) {
	switch deadline := t.Started.Add(x.Timeout.Duration); {
	case t.State == paddock.TaskStopping:
		e.conclude(x, check.Inconclusive, t.ID, t.ID+" was cancelled")
	case t.State != paddock.TaskRunning:
		e.conclude(x, check.VerdictOf(t.Task), t.ID, outcomeOf(t))
	case e.d.Reached(deadline):
		e.conclude(x, check.Inconclusive, t.ID, task.TimedOut(t, x.Timeout.Duration))
	default:
		e.d.WakeAt(deadline)
		return
	}
	e.d.NoteRun(t)
}

func outcomeOf(t *base.Task) string {
	switch {
	case t.State == paddock.TaskDone:
		return ""
	case t.State == paddock.TaskAborted && t.Reason != "" && t.Message != "":
		return text.Head(t.Reason+": "+t.Message, base.MaxStoredMessage)
	}
	return text.Tail(cmp.Or(t.Message, t.Reason, string(t.State)), base.MaxStoredMessage)
}

func (e *Exam) startWhenDue(x *state, at time.Time) {
	switch earlier := task.Unstopped(e.d, x.Step); {
	case !e.d.Reached(at):
		e.d.WakeAt(at)
	case earlier != nil && e.panel.Unobserved[x.runner()] == nil:
		task.ReportSlowStop(e.d, x.Step, earlier)
	default:
		e.start(x, x.key, nil)
	}
}

// start begins a run, on the node alone or with peers. One that could not be followed is not begun, and is inconclusive.
func (e *Exam) start(x *state, key paddock.TaskKey, peers []*entrant) {
	if err := e.panel.Unobserved[x.runner()]; err != nil {
		e.conclude(x, check.Inconclusive, "", err.Error())
		return
	}
	request := &check.Request{Check: x.Definition, NodeLabels: e.d.Node.Labels}
	w := base.Write{Verb: base.VerbStart, Step: x.Step, Call: e.d.Starting(x.runner(), key, base.Work{Check: request}, refusedRun{*x})}
	for _, peer := range peers {
		request.Peers = append(request.Peers, check.Peer{Node: peer.NodeRef, Labels: peer.Labels})
		w.Detail = cmp.Or(w.Detail, "with") + " " + peer.Name
	}
	e.d.Call(w)
}

// refusedRun is where a node stood with a check when its run was planned.
type refusedRun struct{ state state }

func (r refusedRun) Note(d *base.Draft, no *paddock.RefusedError) {
	(&Panel{Pass: d.Pass}).Exam(d).conclude(&r.state, check.Inconclusive, "", no.Message)
}

// conclude stores a verdict. A pass also stores the proof that lets a claimed node open.
func (e *Exam) conclude(x *state, verdict check.Verdict, id, message string) {
	d, result := e.d, &x.last
	if result.Verdict != string(verdict) {
		result.Streak = 0
	}
	result.Streak++
	result.Runs++
	result.Manager, result.Check, result.Fingerprint = d.Owner.Manager, x.Name, x.fingerprint
	result.ID, result.At, result.Boot = id, d.Now, ""
	if x.ValidFor != nil {
		result.Boot = bootFingerprint(d.Node, x.Check)
	}
	result.Verdict, result.Message = string(verdict), text.Head(message, base.MaxStoredMessage)

	r := d.Edit()
	switch verdict {
	case check.Pass:
		result.Failure = ""
		if x.needsProof(r) {
			d.SetStep(x.Step, allocator.Step{Fingerprint: x.fingerprint, Done: true})
		}
	case check.Fail:
		result.Failure = result.Message
		result.Reaction.Drained = false
		setLinks(d, x.Check, nil) // The node itself explains them.
	case check.Inconclusive:
	}
	if i := e.panel.resultIndex(r, x.Name); i >= 0 {
		r.Checks[i] = *result
	} else {
		r.Checks = append(r.Checks, *result)
	}
	dropTrial(d, x.Name)
	if r.State == allocator.Idle {
		r.NodeUID = d.Node.UID
	}
	d.Note(x.Step, string(verdict))
}

// needsProof reports whether a claim waits for a run of the check. The pool, which does
// not know which checks a cluster names, can tell by the cluster's having referred the node.
func (x *state) needsProof(r *allocator.Record) bool {
	if r.Owner.UID == "" || r.State == allocator.Wiping || x.Condition != nil {
		return false
	}
	return x.gates() || x.trial != nil
}
