package node

// This file runs the steps that prepare a node, in their order, and keeps their proof.

import (
	"maps"
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/debt"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/step"
)

const (
	// proofAfter is how long a step's proof may rest on its task alone, and how much work is worth a write of its own.
	proofAfter = 15 * time.Second
	// proofAfterInLine takes its place while a node waits for a slot, as most nodes of a large cluster do however quick their steps are.
	proofAfterInLine = time.Minute
)

// trackSteps finds where the node stands with each step.
func (s *stay) trackSteps() {
	for i := range s.c.Steps {
		g := s.c.Caches.Progress(s.d.Node, s.d.Record, &s.c.Steps[i])
		g.Track(s.d)
		if !s.c.Caches.ReplacesVolumeOf(g.Step) {
			g.KeepTasks(s.d, !s.room.crowded)
		}
		s.work = append(s.work, g)
	}
}

func (s *stay) hasEntriesJustForWork() bool {
	entries := 0
	for i := range s.work {
		if s.work[i].Stored.Fingerprint != "" {
			entries++
		}
	}
	return entries == len(s.d.Record.Steps)
}

// dropOldSteps forgets steps that the spec no longer has, once their tasks are gone.
func (s *stay) dropOldSteps() {
	if s.hasEntriesJustForWork() {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.d.Record.Steps)) {
		switch {
		case s.c.Steps.Named(name) != nil, s.c.Panel.Checks.UsesStep(name), debt.UsesStep(s.d.Record, name):
		case s.d.Node.FirstTask(func(t *base.Task) bool { return t.Key.Step == name }) == nil:
			delete(s.d.Edit().Steps, name)
			s.d.Note(name, "no longer wanted")
		}
	}
}

// runSteps follows the unfinished steps, and starts those whose turn it is. What an
// edit has ruled out is undone or deleted first, so that old and new work never meet.
func (s *stay) runSteps(work task.Work) {
	c, d := s.c, s.d
	if stale := debt.Stale(d.Record, c.Steps); stale != nil {
		c.Payer.Undo(d, *stale)
		return
	}
	for i := range work {
		switch g := &work[i]; {
		case g.Done():
		case work.Before(g.Stage).Done():
			if g.Follow(d); g.Due(d) {
				s.start(g, work)
			}
		default:
			s.followStarted(work[i : i+1])
		}
	}
	if cache.HasDoomed(d.Record) {
		s.purge()
	}
	c.Caches.AwaitReaders(d)
}

// followStarted sees to the steps that had begun before something else came first, and starts none.
func (s *stay) followStarted(work task.Work) {
	for i := range work {
		switch g := &work[i]; {
		case g.Done():
		case g.Task != nil:
			g.Follow(s.d)
		default:
			g.ReportLastFailure(s.d)
		}
	}
}

// start begins a step that is due, if the node, the workspace and the caches are ready for it, and there is room.
func (s *stay) start(g *task.Progress, work task.Work) {
	c, d := s.c, s.d
	switch quota := &s.room.quota; {
	case d.Save != nil, cache.HasDoomed(d.Record), s.usable() == stop, !c.HasWorkspace, g.Blocked:
	case cache.MustRecordFirst(d, g, work):
		s.recordDone(work)
	case !c.Caches.MayStart(d, g, s.room.switchWaits):
	case g.Once && !s.room.shares.Arrange(d, g):
	case !s.room.hasSlot(g.Name):
		s.awaitsSlot = true
	case g.Namespace != "" && s.room.tenantTasks <= 0:
		// No stall, since another node would do no better.
		d.Report(g.Name, base.ReasonOf(quota.Refusal), quota.Refusal.Message)
		d.Notes.Failing = d.Notes.Failing || quota.Exhausted()
		d.WakeAt(quota.RetryAt)
	case s.room.crowded && work.Any((*task.Progress).Unrecorded):
		// The finished steps are recorded first, so that their pods can make way.
	default:
		g.Start(d, nil)
	}
}

// purge deletes the node's doomed caches. On an open node with no other work, that holds nothing up.
func (s *stay) purge() {
	d := s.d
	idle := d.At == "" && d.Record.State == allocator.Open
	d.WaitAt(step.Purge)
	s.c.Payer.Purge(d)
	if idle && !d.Stalled {
		d.At = ""
	}
}

// recordDone moves the proof of finished steps from their tasks into the record.
func (s *stay) recordDone(work task.Work) {
	for i := range work {
		if g := &work[i]; g.Unrecorded() {
			cache.NoteFilled(s.d, g)
			g.RecordDone(s.d)
		}
	}
}

// secureProof records finished steps ahead of the write that opens the node, if a task is
// no longer a safe place for their proof. Steps that all pass at once so cost no extra write.
func (s *stay) secureProof() {
	if !s.work.Any((*task.Progress).Unrecorded) {
		return
	}
	if s.work.Any(isAwaitedByCopiers) {
		s.recordDone(s.work)
		return
	}
	var lastNews time.Time
	lost, costly := false, false
	for i := range s.work {
		switch t := s.work[i].Task; {
		case t == nil, s.work[i].Recorded():
		case t.State != paddock.TaskDone:
			lastNews = base.Later(lastNews, t.Started)
		default:
			lastNews = base.Later(lastNews, t.Since)
			lost = lost || t.Lost
			costly = costly || t.Since.Sub(t.Started) >= proofAfter
		}
	}
	waited := lastNews.Add(proofAfter)
	if s.awaitsSlot {
		waited = lastNews.Add(proofAfterInLine)
	}
	switch {
	case lost, s.room.crowded:
		s.recordDone(s.work)
	case len(s.d.Calls) > 0:
		// A write now would hold the calls back.
	case costly, s.d.Reached(waited):
		s.recordDone(s.work)
	default:
		s.d.WakeAt(waited)
	}
}

// isAwaitedByCopiers reports whether a step has filled a version that others can copy as soon as the record says so.
func isAwaitedByCopiers(g *task.Progress) bool { return g.Once && !g.Copies() && g.Unrecorded() }
