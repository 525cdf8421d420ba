package node

// This file moves a node that its cluster keeps towards Open, and keeps it there.

import (
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/debt"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/step"
)

// stay is a node that its cluster keeps.
type stay struct {
	c    *Cluster
	room *room
	d    *base.Draft
	exam health.Exam
	// work is where it stands with each step. It is empty if an earlier pass has proven them all.
	work task.Work
	// awaitsSlot says that a step's parallelism holds it back.
	awaitsSlot bool
}

// opening is what a closed node has to get past, in this order.
var opening = []func(*stay) verdict{
	(*stay).guarded,
	(*stay).clearOfForeignPods,
	(*stay).readyForChecks,
	(*stay).checked,
	(*stay).linked,
	(*stay).stepsDone,
	(*stay).usable,
	(*stay).outOfGroupRuns,
	(*stay).wanted,
	(*stay).open,
}

// move drafts the node's, and reports whether its record proves every step. proven says that an earlier pass found so.
func (s *stay) move(proven bool) bool {
	c, d, n := s.c, s.d, s.d.Node
	c.takeNote(d)
	s.keepServers()
	if !n.Missing() {
		proven = s.followSpec(proven)
		s.exam.Track()
	}
	s.followSelector()
	s.holdImages()
	if why, message := c.Taints.Unusable(n); why != "" {
		d.Stall(step.Node, why, "the node "+message)
	}
	switch state := d.Record.State; {
	case n.Missing():
		return proven
	case state == allocator.Draining && (d.Record.Standby || !c.Prepared(n, d.Record)):
		d.Enter(allocator.Preparing, base.VerbClaim, step.Claim, "wanted again")
	case fenced(d) == stop:
		return proven
	case state == allocator.Open:
		s.keepOpen()
	default:
		through(s, opening)
	}
	if n.Record.Prepared && d.At != "" { // Only a standby node has that flag.
		d.Edit().Prepared = false
		d.Note(d.At, "no longer prepared")
	}
	s.secureProof()
	return proven
}

func (s *stay) keepServers() {
	for i := range s.d.Node.Tasks {
		if t := &s.d.Node.Tasks[i]; s.room.shares.Keeps(t) {
			s.d.Keep(t)
		}
	}
}

func (s *stay) guarded() verdict {
	if s.c.Guard.Covers(s.d.Node, s.d.Record) {
		return pass
	}
	s.d.WaitAt(step.Guard)
	return stop
}

func (s *stay) clearOfForeignPods() verdict {
	if !s.c.Pods.hasForeign(s.d.Node, s.d.Record) {
		return pass
	}
	s.c.Pods.clearForeign(s.d)
	return stop
}

// readyForChecks runs the steps that come before the checks, and clears away what earlier work has left.
func (s *stay) readyForChecks() verdict {
	early := s.work.Before(0)
	if early.Done() && !s.c.hasLeftovers(s.d.Record) {
		return pass
	}
	s.runSteps(early)
	s.followStarted(s.work[len(early):])
	return stop
}

func (s *stay) checked() verdict { return verdict(s.exam.RunWhileHeld()) }

func (s *stay) linked() verdict { return verdict(!s.c.Health.AwaitsLinks(s.d)) }

func (s *stay) stepsDone() verdict {
	s.runSteps(s.work)
	return verdict(s.work.Done())
}

func (s *stay) usable() verdict { return verdict(s.c.Usable(s.d.Node)) }

func (s *stay) outOfGroupRuns() verdict {
	if !s.exam.InGroupRun() {
		return pass
	}
	s.d.WaitAt(step.Open)
	return stop
}

// wanted stops a node on standby, and has its record say that nothing is left to do on it.
func (s *stay) wanted() verdict {
	d, was := s.d, s.d.Record
	if !was.Standby {
		return pass
	}
	s.recordDone(s.work)
	if !was.Prepared || was.Recipe != s.c.Recipe {
		d.WaitAt(step.Open)
		r := d.Edit()
		r.Prepared, r.Recipe = true, s.c.Recipe
		d.Note(step.Open, "on standby")
	}
	return stop
}

func (s *stay) open() verdict {
	s.d.WaitAt(step.Open)
	s.recordDone(s.work)
	s.d.Enter(allocator.Open, base.VerbOpen, step.Open, "")
	return stop
}

// keepOpen does the work that an edit or a schedule asks of an open node. The tenant
// is using the node, so no part of it waits for another, and the node stays open.
func (s *stay) keepOpen() {
	s.d.Ready = s.clearOfForeignPods() == pass && s.guarded() == pass && s.usable() == pass
	s.exam.RunWhileHeld()
	if s.stepsDone() == pass {
		s.recordDone(s.work)
	}
}

// followSpec brings the record in line with the spec and with the node, and finds where the node stands with
// each step. A record that was proven is spared that until it is edited. It reports whether it is proven now.
func (s *stay) followSpec(proven bool) bool {
	c, d := s.c, s.d
	if !proven || d.Edited() || !c.Caches.NothingToFollow(d.Node) {
		c.Caches.Follow(d)
		if s.usable() == stop {
			c.Caches.LeaveBehind(d)
		}
	}
	c.Caches.NoteSite(d)
	mustTrack := !proven || d.Edited()
	if mustTrack {
		s.trackSteps()
		proven = s.hasEntriesJustForWork() && !s.work.Any(func(g *task.Progress) bool { return !g.Recorded() })
	}
	debt.Incur(d, c.Steps, c.Caches.LieUnderOwner())
	if mustTrack {
		s.dropOldSteps()
	}
	c.Taints.note(d)
	return proven
}

func (s *stay) followSelector() {
	// A standby node of a cluster that has turned active has yet to be chosen for it.
	if r := s.d.Record; r.Selector != s.c.SelectorHash && (s.c.Standby || !r.Standby) {
		s.d.Edit().Selector = s.c.SelectorHash
		s.d.Note(step.Claim, "matches the new selector")
	}
}
