package lifecycle

// This file turns a cluster's spec into what a pass works towards.

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/internal/text"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/member"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

var specPath = field.NewPath("spec")

// resolve judges the pass's spec and fills in its defaults. labelled are the nodes with the
// cluster's label. The steps are left out, since they depend on what is then observed.
func (e *Engine) resolve(ctx context.Context, p *pass, checks health.Checks, labelled []allocator.Node, ticket *queue.Ticket) *plan.Want {
	faults := slices.Concat(p.Faults, p.Spec.Validate(specPath))
	p.Spec = p.Spec.withDefaults(p.Owner)
	faults = append(faults, namespaceFaults(&p.Cluster, labelled)...)

	want := &plan.Want{
		Setting: e.setting(p.Owner, p.now, checks), Generation: p.Generation, Expires: expiry(&p.Cluster),
		Namespace: p.Spec.Namespace, Tenancy: isolation.Tenancy{Owner: p.Owner},
		ForeignPods: e.opts.ForeignPods, ScaleIn: isolation.BlockIfRunning, Paused: p.Spec.Paused, MaxGrace: e.opts.MaxGrace,
	}
	for _, name := range p.Spec.Checks {
		if k := checks.Find(name); k != nil {
			k.Applies = true
		}
	}
	want.Cause = releaseCause(p, want.Expires, labelled, ticket)
	if want.Cause == plan.NoCause {
		// A release needs none of this, and must not depend on the order in which things are deleted.
		faults = append(faults, e.platformFaults(&p.Cluster, checks)...)
	}
	want.Refusals = e.refusals(ctx, p, faults)
	switch {
	case want.Cause != plan.NoCause:
		want.Mode = plan.Release
	case len(want.Refusals) > 0:
		want.Mode, want.Cause = plan.Hold, plan.SpecRefused
	default:
		want.Standby = p.Spec.DesiredState == Standby
		want.Tenancy = isolation.Tenancy{
			Owner: p.Owner, Namespace: p.Spec.Namespace, Rules: p.Rules,
			ServiceAccount: p.Spec.ServiceAccountName, PullSecrets: p.Spec.PrePull.PullSecrets,
		}
	}

	if len(want.Refusals) > 0 {
		// Nothing that a refused spec says may destroy anything. The nodes still serve the last that was accepted.
		want.Nodes.Tolerations = joinTolerations(p.Status.Placement.Tolerations, e.opts.Tolerations)
		return want
	}
	want.ScaleIn, want.DrainAfter, want.DeleteNamespace = p.Spec.ScaleInPolicy, durationOf(p.Spec.DrainAfter), p.Spec.DeleteNamespace
	want.FailStranded, want.EndsOwnPods = p.Spec.FailStrandedPods, p.Spec.EndsOwnPods
	want.Nodes = wantedNodes(&p.Spec, e.opts.Tolerations)
	if ticket != nil {
		want.Nodes.Tolerations = joinTolerations(want.Nodes.Tolerations, ticket.Tolerations)
	}
	want.Terms, want.PrepareDeadline = e.terms(&p.Cluster, &want.Nodes), durationOf(p.Spec.PrepareDeadline)
	if want.Cause == plan.NotPreparedInTime {
		want.DeleteNamespace = false
	}
	return want
}

// terms returns what the spec agrees to, within the platform's bounds.
func (e *Engine) terms(c *Cluster, nodes *member.Spec) queue.Terms {
	t := queue.Terms{Queue: c.Spec.Queue, Restricted: c.NeedsQueue, Priority: c.Spec.Priority}
	t.Duration.Duration = durationOf(c.Spec.Duration)
	if consent := c.Spec.Preemptible; consent != nil {
		t.Preemptible = true
		t.After.Duration = min(durationOf(consent.After), e.opts.MaxAfter)
		t.Notice.Duration = min(durationOf(consent.Notice), e.opts.MaxNotice)
		if canShrink := nodes.MinReady < max(nodes.Count, nodes.Max); canShrink && nodes.Segment == nil {
			t.MinNodes = max(nodes.MinReady, 1)
		}
	}
	return t
}

// caps warns of each value that the platform has cut down.
func (e *Engine) caps(spec *Spec) (notes base.Notes) {
	warn := func(field string, asked *metav1.Duration, most time.Duration) {
		if durationOf(asked) > most {
			notes.Report("", step.Spec, reason.Capped, fmt.Sprintf("%s is %s, which is the most that the platform allows", field, most))
		}
	}
	if consent := spec.Preemptible; consent != nil {
		warn("preemptible.after", consent.After, e.opts.MaxAfter)
		warn("preemptible.notice", consent.Notice, e.opts.MaxNotice)
	}
	for _, w := range spec.Warmups {
		warn("keep of warm-up "+w.Name, w.Keep, e.opts.MaxKeep)
	}
	return notes
}

func durationOf(d *metav1.Duration) time.Duration {
	if d == nil {
		return 0
	}
	return d.Duration
}

// expiry is when the cluster's TTL ends, or zero.
func expiry(c *Cluster) time.Time {
	if ttl := durationOf(c.Spec.TTL); ttl > 0 && !c.Owner.Created.IsZero() {
		return c.Owner.Created.Add(ttl)
	}
	return time.Time{}
}

func releaseCause(p *pass, expires time.Time, labelled []allocator.Node, ticket *queue.Ticket) plan.Cause {
	if ticket == nil {
		ticket = &queue.Ticket{}
	}
	switch {
	case p.Deleting:
		return plan.Deleted
	case p.Spec.DesiredState == Released:
		return plan.AskedToRelease
	case ticket.Ended == queue.DurationOver:
		return plan.DurationOver
	case !expires.IsZero() && !p.now.Before(expires):
		return plan.TTLEnded
	case ticket.Ended == queue.NotPreparedInTime && !p.orphan:
		// After an edit it tries again, but only once it has given everything back.
		holds := slices.ContainsFunc(labelled, func(n allocator.Node) bool { return n.Record.Owner.UID == p.Owner.UID })
		if holds || ticket.EndedGeneration >= p.Generation {
			return plan.NotPreparedInTime
		}
	}
	return plan.NoCause
}

// refusals returns a problem for each fault or, with none, for what the platform has against the spec.
func (e *Engine) refusals(ctx context.Context, p *pass, faults field.ErrorList) (problems []Problem) {
	refuse := func(why string, err error) {
		problems = append(problems, Problem{Step: step.Spec, Reason: why, Message: text.Head(err.Error(), base.MaxMessage)})
	}
	for _, fault := range faults {
		refuse(reason.InvalidSpec, fault)
	}
	if len(faults) == 0 && e.opts.Admit != nil && !p.orphan {
		if err := e.opts.Admit(ctx, p.Cluster); err != nil {
			refuse(reason.NotAdmitted, err)
		}
	}
	return problems
}

func wantedNodes(spec *Spec, platform []corev1.Toleration) member.Spec {
	asked := &spec.Nodes
	nodes := member.Spec{
		Count: len(asked.Names), Names: asked.Names, Selector: labels.Everything(), TopologyKey: asked.SameTopologyKey,
		ReplaceAfter: durationOf(asked.ReplaceAfter), Tolerations: joinTolerations(asked.Tolerations, platform), Images: spec.PrePull.Images,
	}
	if asked.Count != nil {
		nodes.Count = int(*asked.Count)
	}
	nodes.MinReady = nodes.Count
	if asked.MinReady != nil {
		nodes.MinReady = min(nodes.Count, int(*asked.MinReady))
	}
	if auto := asked.Autoscale; auto != nil && spec.DesiredState != Standby {
		nodes.Max, nodes.IdleAfter = int(auto.Max), auto.IdleAfter.Duration
	}
	if asked.Selector != nil {
		nodes.LabelSelector = asked.Selector
		nodes.Selector, _ = metav1.LabelSelectorAsSelector(asked.Selector) // Validate has accepted it.
	}
	if asked.Selector != nil || asked.SameTopologyKey != "" {
		nodes.SelectorHash = digest.Of(nodes.Selector.String(), asked.SameTopologyKey)
	}
	if segment := asked.Segment; segment != nil {
		nodes.Segment = &queue.Segment{Key: segment.Key, Size: int(segment.Size)}
		nodes.SelectorHash = digest.Of(nodes.SelectorHash, segment.Key, fmt.Sprint(segment.Size))
	}
	return nodes
}

// joinTolerations leaves out repeats, and the toleration of the cluster's own fence.
func joinTolerations(lists ...[]corev1.Toleration) (all []corev1.Toleration) {
	for _, t := range slices.Concat(lists...) {
		repeated := slices.ContainsFunc(all, func(have corev1.Toleration) bool { return have.MatchToleration(&t) })
		if !repeated && t.Key != paddock.ClusterKey {
			all = append(all, t)
		}
	}
	return all
}
