package plan

// This file runs the steps that prepare a node, in their order, and keeps their proof.

import (
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// proofAfter is how long a step's proof may rest on its task alone, and how much work is worth a write of its own.
const proofAfter = 15 * time.Second

// proofAfterInLine takes its place while a node waits for a slot, as most nodes of a large cluster do however quick their steps are.
const proofAfterInLine = time.Minute

// trackSteps appends to work where the node stands with each step.
func (c *cluster) trackSteps(m *move, work []progress) []progress {
	for i := range c.Steps {
		g := c.progressOn(m.node, m.record, &c.Steps[i])
		needed := len(m.needed)
		m.track(&g, c.seen.Hints.Quota.Refusal == nil)
		if len(m.needed) > needed && volumeIsBeingReplaced(g.Fills) {
			// A pod, even a finished one, keeps a deleted claim from going and coming back.
			m.needed = m.needed[:needed]
		}
		work = append(work, g)
	}
	return work
}

func volumeIsBeingReplaced(cache *Cache) bool {
	if cache == nil {
		return false
	}
	state := cache.Filling.State
	return state == warmup.VolumeBroken || state == warmup.VolumeRemoved
}

func allDone(work []progress) bool {
	for i := range work {
		if !work[i].done() {
			return false
		}
	}
	return true
}

func stepsBeforeChecks(work []progress) []progress {
	end := 0
	for end < len(work) && work[end].Stage < 0 {
		end++
	}
	return work[:end]
}

// prepared reports whether a node with record r could be open as it is.
func (c *cluster) prepared(n *Node, r *allocator.Record) bool {
	return c.guarded(n, r) && c.preparedButForGuard(n, r)
}

func (c *cluster) onlyUnguarded(n *Node, r *allocator.Record) bool {
	return !c.guarded(n, r) && c.preparedButForGuard(n, r)
}

func (c *cluster) preparedButForGuard(n *Node, r *allocator.Record) bool {
	if !c.usable(n) || c.hasForeignPods(n, r) || c.hasLeftovers(r) {
		return false
	}
	// Whether a link that is in doubt matters is for prepare to say, once all claims are made.
	if r.State != allocator.Open && (c.Checks.broken() != nil || len(c.doubts[n.Name]) > 0) {
		return false
	}
	return !slices.ContainsFunc(c.Steps, func(s Step) bool { return !c.hasDone(n, r, &s) }) &&
		!slices.ContainsFunc(c.Checks, func(k *Check) bool { return !c.hasPassed(n, r, k) })
}

func (c *cluster) hasDone(n *Node, r *allocator.Record, s *Step) bool {
	g := c.progressOn(n, r, s)
	return !n.missing() && g.done()
}

// runSteps follows the unfinished steps, and starts those whose turn it is. What an
// edit has ruled out is undone or deleted first, so that old and new work never meet.
func (c *cluster) runSteps(m *move, work []progress, room *room) {
	if stale := c.staleUndo(m.record); stale != nil {
		m.undoWhileHeld(*stale)
		return
	}
	for i := range work {
		g := &work[i]
		if g.done() {
			continue
		}
		itsTurn := stageIsOpen(work, g.Stage)
		if !itsTurn && g.task == nil {
			m.reportLastFailure(g)
			continue
		}
		m.follow(g)
		if itsTurn && m.due(g) && c.canRun(m, g) && (g.Runner.Kind != CacheWarmer || c.mayStartCacheStep(m, g, work, room)) {
			c.startIfRoom(m, g, work, room)
		}
	}
	if hasDoomed(m.record) {
		m.purgeWhileHeld()
	}
	c.awaitReaders(m)
}

// followStarted sees to the steps that had begun before something else came first, and starts none.
func (m *move) followStarted(work []progress) {
	for i := range work {
		switch g := &work[i]; {
		case g.done():
		case g.task != nil:
			m.follow(g)
		default:
			m.reportLastFailure(g)
		}
	}
}

// stageIsOpen reports whether all steps of lower stages are done.
func stageIsOpen(work []progress, stage int) bool {
	for i := range work {
		if work[i].Stage < stage && !work[i].done() {
			return false
		}
	}
	return true
}

// canRun reports whether the node and the workspace are ready for it.
func (c *cluster) canRun(m *move, g *progress) bool {
	return m.save == nil && !hasDoomed(m.record) && c.usable(m.node) && c.seen.Workspace.Current && !g.blocked
}

func (c *cluster) startIfRoom(m *move, g *progress, work []progress, room *room) {
	switch quota := &c.seen.Hints.Quota; {
	case !room.hasSlot(g.Name):
		m.awaitsSlot = true
	case g.Namespace != "" && room.quota <= 0:
		// No stall, since another node would do no better.
		m.report(g.Name, ReasonOf(quota.Refusal), quota.Refusal.Message)
		m.Failing = m.Failing || quota.Exhausted()
		m.wakeAt(quota.RetryAt)
	case room.crowded && hasUnrecorded(work):
		// The finished steps are recorded first, so that their pods can make way.
	default:
		m.start(*g, nil)
	}
}

func hasUnrecorded(work []progress) bool {
	for i := range work {
		if work[i].done() && !work[i].recorded() {
			return true
		}
	}
	return false
}

// recordDone moves the proof of finished steps from their tasks into the record.
func (m *move) recordDone(work []progress) {
	for i := range work {
		g := &work[i]
		if g.recorded() || !g.done() {
			continue
		}
		g.stored = allocator.Step{Fingerprint: g.key.Fingerprint, Attempt: g.key.Attempt, Done: true}
		if len(g.task.Digests) > 0 {
			for _, image := range g.Images {
				g.stored.Digests = append(g.stored.Digests, g.task.Digests[image])
			}
		}
		if g.Name == step.ShowCaches {
			g.stored.DoneAt = g.task.Since
		}
		m.noteFilled(g)
		m.waitAt(g.Name)
		m.setStep(g.Name, g.stored)
		m.store(VerbRecord, g.Name, "done")
		m.noteRun(g.task)
	}
}

// secureProof records finished steps ahead of the write that opens the node, if a task is
// no longer a safe place for their proof. Steps that all pass at once so cost no extra write.
func (m *move) secureProof(work []progress, crowded bool) {
	if !hasUnrecorded(work) {
		return
	}
	var lastNews time.Time
	lost, costly := false, false
	for i := range work {
		switch t := work[i].task; {
		case t == nil || work[i].recorded():
		case t.State != paddock.TaskDone:
			lastNews = later(lastNews, t.Started)
		default:
			lastNews = later(lastNews, t.Since)
			lost = lost || t.Lost
			costly = costly || t.Since.Sub(t.Started) >= proofAfter
		}
	}
	waited := lastNews.Add(proofAfter)
	if m.awaitsSlot {
		waited = lastNews.Add(proofAfterInLine)
	}
	switch {
	case lost || crowded:
		m.recordDone(work)
	case len(m.calls) > 0:
		// A write now would hold the calls back.
	case costly || m.reached(waited):
		m.recordDone(work)
	default:
		m.wakeAt(waited)
	}
}

// runAgain puts all that was done for a step out of reach.
func (m *move) runAgain(s *Step) {
	m.setStep(s.Name, allocator.Step{Fingerprint: fingerprint(m.node, m.record, s.Inputs), Attempt: m.record.Steps[s.Name].Attempt + 1})
}
