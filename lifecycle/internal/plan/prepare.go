package plan

// This file runs the steps that prepare a node, in their order, and keeps their proof.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/warmup"
)

// proofAfter is how long a step's proof may rest on its task alone, and how much work is worth a write of its own.
const proofAfter = 15 * time.Second

// proofAfterInLine takes its place while a node waits for a slot, as most nodes of a large cluster do however quick their steps are.
const proofAfterInLine = time.Minute

// trackSteps appends to work where the node stands with each step.
func (c *cluster) trackSteps(m *move, work []progress) []progress {
	for i := range c.Steps {
		g := c.progressOf(m.node, m.record, &c.Steps[i])
		needed := len(m.needed)
		m.track(&g, c.seen.Hints.Quota.Refusal == nil)
		if len(m.needed) > needed && c.volumeIsBeingReplaced(g.Fills) {
			// A pod, even a finished one, keeps a deleted claim from going and coming back.
			m.needed = m.needed[:needed]
		}
		work = append(work, g)
	}
	return work
}

func (c *cluster) volumeIsBeingReplaced(cache *Cache) bool {
	if cache == nil {
		return false
	}
	state := c.volume(cache).State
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
	if !c.usable(n) || c.hasForeignPods(n, r) || !c.guarded(n, r) || c.hasLeftovers(r) {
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
	g := c.progressOf(n, r, s)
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
			continue
		}
		m.follow(g)
		if itsTurn && m.due(g) && c.canRun(m, g) {
			c.startIfRoom(m, g, work, room)
		}
	}
	if hasDoomed(m.record) {
		m.purgeWhileHeld()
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

// canRun reports whether the node, the workspace and the step's volume are ready for it.
func (c *cluster) canRun(m *move, g *progress) bool {
	hasVolume := g.Fills == nil || c.volume(g.Fills).State == warmup.VolumeReady
	return m.save == nil && !hasDoomed(m.record) && c.usable(m.node) && c.seen.Workspace.Current && hasVolume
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
		if g.MakesCaches {
			g.stored.DoneAt = g.task.Since
		}
		if g.Fills != nil {
			m.noteFilled(g.Fills)
		}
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

// rewarmIfLost closes a node whose cache has gone, and has its directories and all its warm-ups
// made again. News from before the directories were last made is no news.
func (c *cluster) rewarmIfLost(m *move) {
	n := m.node
	lostAt := c.lastLoss(n)
	if lostAt.IsZero() || m.save != nil {
		return
	}
	i := slices.IndexFunc(c.Steps, func(s Step) bool { return s.MakesCaches })
	if i < 0 {
		return
	}
	dirs := c.progressOf(n, m.record, &c.Steps[i])
	made := cmp.Or(dirs.stored.DoneAt, m.record.Since)
	if dirs.task != nil {
		made = dirs.task.Since
	}
	if !dirs.done() || !lostAt.After(made) {
		return
	}
	for _, s := range c.Steps {
		if s.MakesCaches || s.Fills != nil {
			m.runAgain(&s)
		}
	}
	m.enter(allocator.Preparing)
	m.store(VerbClose, dirs.Name, "its cache is gone")
}

// lastLoss is when a cache of this spec was last found missing on the node, or zero.
// A pod may also wait for one that an edit has removed or moved, which no step makes again.
func (c *cluster) lastLoss(n *Node) (at time.Time) {
	for _, loss := range n.Losses {
		if slices.ContainsFunc(c.Caches, func(k Cache) bool { return k.Name == loss.Name && k.Path == loss.Path }) {
			at = later(at, loss.At)
		}
	}
	return at
}

// runAgain puts all that was done for a step out of reach.
func (m *move) runAgain(s *Step) {
	m.setStep(s.Name, allocator.Step{Fingerprint: fingerprint(m.node, m.record, s.Inputs), Attempt: m.record.Steps[s.Name].Attempt + 1})
}

// compareDigests reports staying nodes that pulled different content under one tag.
func compareDigests(notes *Notes, s *Step, staying []*move) {
	type sighting struct {
		node   *Node
		digest string
	}
	first := make([]sighting, len(s.Images))
	for _, m := range staying {
		digests := m.record.Steps[s.Name].Digests
		if len(digests) != len(s.Images) {
			continue
		}
		for i, digest := range digests {
			if digest == "" {
				continue
			}
			if first[i].node == nil {
				first[i] = sighting{m.node, digest}
			}
			if other := first[i].digest; other != digest {
				notes.Report(m.node.String(), s.Name, reason.DigestMismatch, fmt.Sprintf(
					"%s is %s here and %s on %s; change prePull.refresh to pull it again", s.Images[i], digest, other, first[i].node))
			}
		}
	}
}
