package lifecycle

// This file decides which changes of a status are worth a write.

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/line"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
)

// throttleStatus reports whether the result's status is to be saved. If it is too soon for that, it asks for a later pass.
func (e *Engine) throttleStatus(p *pass, result *Result) (save bool) {
	old, now := &p.Status, &result.Status
	throttle := &p.memory.status
	next, isUrgent := throttle.NextSave(), newsworthy(old, now, len(result.Actions) == 0)
	// Many a cluster is Ready within moments of its grant, or gone within moments of its deletion. Nobody needs to hear of the way there.
	if began := p.beganAt(); !p.now.Before(began) && p.now.Before(began.Add(pace.StatusEvery)) {
		next = base.Later(next, began.Add(pace.StatusEvery))
		isUrgent = result.Released || !p.Deleting && newsworthy(old, now, false)
	}
	switch {
	case p.plan.Outdated || sameStatus(*old, *now):
		return false
	case e.onlyTheLineMoved(p, now):
		return false
	case !isUrgent && p.now.Before(next):
		p.plan.LookAgainAt(next)
		return false
	}
	throttle.SavedAt = p.now
	return true
}

// beganAt returns when the cluster was first seen to be deleted or, if it is getting nodes, was granted them. Otherwise it is zero.
func (p *pass) beganAt() time.Time {
	switch t := p.seen.Ticket; {
	case p.Deleting:
		return p.memory.status.NoteDeleted(p.now)
	case t != nil && t.Grant != nil && p.want.Mode == plan.Active:
		return t.Grant.At
	}
	return time.Time{}
}

// sameStatus compares the nodes apart, since reflection over thousands of names is slow.
func sameStatus(a, b Status) bool {
	sameNodes := slices.Equal(a.AssignedNodes, b.AssignedNodes)
	a.AssignedNodes, b.AssignedNodes = nil, nil
	return sameNodes && equality.Semantic.DeepEqual(a, b)
}

// atFront reports whether the cluster is one of the first in line, which follow every change in the pool.
func (e *Engine) atFront(p *pass) bool { return e.router.AtFront(p.Owner, p.position()) }

// position returns the cluster's place in line, or 0 if it has none.
func (p *pass) position() int {
	if p.plan.Wait == nil {
		return 0
	}
	return p.plan.Wait.Position
}

// onlyTheLineMoved reports whether a waiter further back has no news but small changes in its numbers.
func (e *Engine) onlyTheLineMoved(p *pass, now *Status) bool {
	old := &p.Status
	if old.Queue == nil || now.Queue == nil || e.atFront(p) {
		return false
	}
	return !line.Outdates(standingOf(now.Queue), standingOf(old.Queue), p.now) && sameButForCounts(old, now)
}

func standingOf(q *QueueStatus) queue.Standing {
	return queue.Standing{Reason: q.Reason, Position: int(q.Position), Estimate: timeOf(q.EstimatedStart)}
}

// statusAfter returns the status that stands once the pass is over. One that is only put off will be saved soon.
func (e *Engine) statusAfter(p *pass, result *Result) *Status {
	if !result.SaveStatus && e.onlyTheLineMoved(p, &result.Status) {
		return &p.Status
	}
	return &result.Status
}

// newsworthy reports whether somebody may be waiting for this change of status.
// A phase that the cluster is only passing through is mere progress.
func newsworthy(old, now *Status, resting bool) bool {
	for _, kind := range []string{ConditionReady, ConditionAvailable, ConditionStalled} {
		if meta.IsStatusConditionTrue(old.Conditions, kind) != meta.IsStatusConditionTrue(now.Conditions, kind) {
			return true
		}
	}
	arrived := resting || now.Phase.atGoal()
	return arrived && (old.Phase != now.Phase || old.ObservedGeneration != now.ObservedGeneration)
}

// sameButForCounts reports whether two statuses differ at most in their place in line, and in how far the pool falls short.
func sameButForCounts(old, now *Status) bool {
	blank := func(s *Status) *Status {
		s = s.DeepCopy()
		s.Queue = nil
		for i := range s.Conditions {
			s.Conditions[i].Message = ""
		}
		for i := range s.Problems {
			if s.Problems[i].Reason == reason.NotEnoughNodes {
				s.Problems[i].Message = ""
			}
		}
		return s
	}
	return equality.Semantic.DeepEqual(blank(old), blank(now))
}
