package lifecycle

// This file turns a plan, and the errors of its writes, into a status.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/agents"
	"github.com/paddock/paddock/lifecycle/internal/line"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

const maxProblems = 20

// report describes the cluster as the pass saw it, with the errors of its actions.
// Those come first, since they are the most exact cause.
func (e *Engine) report(p *pass, actions []Action) Result {
	notes := errorsOf(actions)
	notes.Problems = append(notes.Problems, p.round.problems()...)
	if p.plan.HeldBack || p.Spec.Paused && slices.ContainsFunc(p.plan.Writes, func(w base.Write) bool { return !w.Agreed }) {
		notes.Report("", step.Spec, reason.Paused, "there is work to do, and spec.paused holds it back")
	}
	supply, supplied := e.supply.newsFor(p.Owner.UID)
	if supplied = supplied && p.plan.Wait != nil; supplied {
		notes.Report("", supply.Step, supply.Reason, supply.Message)
	}
	problems := slices.Concat(notes.Problems, p.plan.Problems, e.caps(&p.Spec).Problems, p.refusedAgents())

	result := Result{Actions: actions, Released: p.plan.Released, Nodes: make([]NodeStatus, len(p.plan.Nodes))}
	s := &result.Status
	s.ObservedGeneration, s.Problems = p.Generation, bounded(problems)
	for i, n := range p.plan.Nodes {
		result.Nodes[i] = NodeStatus{Name: n.String(), State: n.Record.State, Ready: n.Ready, Step: n.At}
		if n.Assigned {
			s.AssignedNodes = append(slices.Grow(s.AssignedNodes, len(p.plan.Nodes)-i), n.String())
		}
		if n.Ready {
			s.ReadyNodes++
		}
	}
	s.Steps, s.Spans = countSteps(p.plan.Nodes), spansOf(p.plan.Nodes, &e.opts.Sharing)
	e.addProgress(p, s.Steps)
	if wait := p.plan.Wait; wait != nil {
		result.Shortfall = &wait.Shortfall
		s.Queue = p.queueStatus(supplied)
	}
	if t := p.plan.Ticket; t != nil {
		s.StartedAt, s.EndsAt = statusTime(t.Started), statusTime(endOf(t))
	}
	s.Phase = p.phase(notes.Failing || p.plan.Failing)
	s.Namespace = p.namespace()
	s.Placement = p.placement()
	s.Conditions = p.conditions(s, len(problems))
	return result
}

func (p *pass) refusedAgents() []Problem {
	if p.seen.Guard == nil {
		return nil
	}
	return agents.Problems(p.seen.Guard.Refused)
}

func countSteps(nodes []plan.NodeState) (counts []StepCount) {
	for i := range nodes {
		step := nodes[i].At
		if step == "" {
			continue
		}
		at, found := slices.BinarySearchFunc(counts, step, func(c StepCount, step string) int { return strings.Compare(c.Step, step) })
		if !found {
			counts = slices.Insert(counts, at, StepCount{Step: step})
		}
		counts[at].Nodes++
	}
	return counts
}

func spansOf(nodes []plan.NodeState, policy *queue.Policy) (spans []Span) {
	for _, label := range slices.Concat([]string{policy.TypeLabel}, policy.Topology) {
		values, last := sets.New[string](), ""
		for i := range nodes {
			if n := &nodes[i]; n.Assigned && !n.Missing() {
				last = n.Labels[label]
				values.Insert(last)
			}
		}
		switch {
		case len(values) > 1:
			spans = append(spans, Span{Label: label, Count: int32(len(values))})
		case last != "":
			spans = append(spans, Span{Label: label, Count: 1, Value: last})
		}
	}
	return spans
}

// queueStatus says where a waiting cluster stands. supplied says that machines can be had for it.
func (p *pass) queueStatus(supplied bool) *QueueStatus {
	wait := p.plan.Wait
	q := &QueueStatus{Position: int32(wait.Position), Reason: wait.Reason, EstimatedStart: statusTime(wait.Estimate)}
	if supplied {
		q.Reason = queue.WaitingForNodes
	}
	// An estimate that only drifts with the clock must not be saved again and again.
	if old := p.Status.Queue; old != nil && old.EstimatedStart != nil && old.EstimatedStart.Sub(wait.Estimate).Abs() <= line.Slack {
		q.EstimatedStart = old.EstimatedStart.DeepCopy()
	}
	return q
}

func endOf(t *queue.Ticket) time.Time {
	if t.Notice != nil && len(t.Notice.Nodes) == 0 {
		return t.Notice.Until
	}
	return t.End()
}

// statusTime returns nil for the zero time, and otherwise one that survives being stored.
func statusTime(t time.Time) *metav1.Time {
	if t.IsZero() {
		return nil
	}
	return &metav1.Time{Time: t.Truncate(time.Second)}
}

func timeOf(t *metav1.Time) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.Time
}

// errorsOf turns failed writes into problems. A conflict is none: it only means that the next pass knows more.
func errorsOf(actions []Action) (notes base.Notes) {
	for _, a := range actions {
		if a.Err == nil || errors.Is(a.Err, paddock.ErrConflict) || errors.Is(a.Err, paddock.ErrGone) || errors.Is(a.Err, context.Canceled) {
			continue
		}
		no := refusalIn(a.Err)
		if no == nil {
			notes.Report(a.Node, a.Step, reason.BackendError, a.String())
			continue
		}
		message := no.Message
		if a.Detail != "" {
			message = fmt.Sprintf("%s %s: %s", a.Verb, a.Detail, message)
		}
		notes.Report(a.Node, a.Step, base.ReasonOf(no), message)
		// A disruption budget, a volume that is still going, and a quota only ask for patience.
		passing := a.Verb == VerbEvict || a.Step == step.Volume || a.Verb == VerbStart && no.Quota
		notes.Failing = notes.Failing || !passing
	}
	return notes
}

// bounded keeps at most maxProblems, and if there are more, one of each kind before a second of any.
func bounded(problems []Problem) []Problem {
	var firsts, repeats []Problem
	seen := map[[2]string]bool{}
	for _, problem := range problems {
		if kind := [2]string{problem.Step, problem.Reason}; !seen[kind] || len(problems) <= maxProblems {
			seen[kind] = true
			firsts = append(firsts, problem)
		} else if len(repeats) < maxProblems {
			repeats = append(repeats, problem)
		}
	}
	all := slices.Concat(firsts, repeats)
	return all[:min(len(all), maxProblems)]
}

func (p *pass) phase(failing bool) Phase {
	before := p.Status.Phase
	hasOpen := slices.ContainsFunc(p.plan.Nodes, func(n plan.NodeState) bool { return n.Record.State == allocator.Open })
	// The standby nodes of a cluster that has turned active are not yet its own.
	holds := slices.ContainsFunc(p.plan.Nodes, func(n plan.NodeState) bool { return p.want.Standby || !n.Record.Standby })
	switch {
	case p.plan.Released:
		return PhaseReleased
	case p.want.Cause == plan.NotPreparedInTime && len(p.plan.Nodes) == 0:
		return PhaseFailed
	case p.want.Mode == plan.Release:
		return PhaseReleasing
	case failing:
		return PhaseFailed
	case p.plan.Settled && p.want.Standby:
		return PhaseStandby
	case p.plan.Settled:
		return PhaseReady
	case !holds && !p.isClaiming():
		return PhasePending
	case before == PhaseReady || before == PhaseStandby && p.want.Standby || before == PhaseScaling || before == PhaseFailed && hasOpen:
		return PhaseScaling
	}
	return PhaseCreating
}

func (p *pass) isClaiming() bool {
	return p.plan.Ticket != nil && p.plan.Ticket.Grant.Is(queue.Accepted)
}

// usesSpecsNamespace reports whether the spec's namespace is one that the cluster can go on to use.
func (p *pass) usesSpecsNamespace() bool {
	return p.want.Mode == plan.Active && p.seen.Workspace.Refused == nil
}

func (p *pass) namespace() string {
	switch {
	case p.plan.Released:
		return ""
	case len(p.plan.Nodes) > 0:
		return p.plan.Nodes[0].Record.Namespace
	case p.usesSpecsNamespace():
		return p.Spec.Namespace
	}
	return p.Status.Namespace
}

func (p *pass) placement() paddock.Placement {
	if p.want.Mode == plan.Release || len(p.plan.Nodes) == 0 && !p.usesSpecsNamespace() {
		return paddock.Placement{}
	}
	label := p.Owner.Label()
	fence := corev1.Toleration{Key: paddock.ClusterKey, Operator: corev1.TolerationOpEqual, Value: label, Effect: corev1.TaintEffectNoSchedule}
	placement := paddock.Placement{ServiceAccountName: p.seen.Workspace.ServiceAccount}
	if p.want.Mode == plan.Hold {
		placement = *p.Status.Placement.DeepCopy() // The nodes still serve the last spec that was accepted.
	} else {
		placement.Caches, placement.Scratch = p.caches()
		placement.PullSecrets = slices.Clone(p.Spec.PrePull.PullSecrets)
		if others := p.seen.Workspace.OtherSecrets; others != nil {
			placement.PullSecrets, placement.AccountSecrets = append(placement.PullSecrets, others.OfDefault...), others.ByAccount
		}
	}
	placement.NodeSelector = map[string]string{paddock.ClusterKey: label}
	placement.Tolerations = append([]corev1.Toleration{fence}, p.want.Nodes.Tolerations...)
	return placement
}

// caches returns those that have a claim to mount. The want has them in the spec's order.
func (p *pass) caches() (warmed, scratch []paddock.Cache) {
	for i := range p.want.Caches {
		cache := &p.want.Caches[i]
		switch claim := cache.Shown.ClaimName; {
		case claim == "":
		case i < len(p.Spec.Warmups):
			warmed = append(warmed, paddock.Cache{Name: cache.Name, ClaimName: claim, MountPath: p.Spec.Warmups[i].MountPath})
		default:
			scratch = append(scratch, paddock.Cache{Name: cache.Name, ClaimName: claim, MountPath: p.Spec.Scratch[i-len(p.Spec.Warmups)].MountPath})
		}
	}
	return warmed, scratch
}
