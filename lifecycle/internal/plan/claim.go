package plan

// This file drafts the record of a claim, and keeps it in line with the spec.

import (
	"cmp"
	"maps"
	"slices"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/lifecycle/step"
)

// draftClaim makes the move's record a new claim. It notes at once all that the steps
// will owe, and takes up the work that the node already holds for the tenant.
func (c *cluster) draftClaim(m *move) {
	was := &m.node.Record
	m.noteRestart()
	r := m.record
	steps := r.Steps
	*r = r.Unclaimed()
	m.enter(allocator.Preparing)
	r.Owner, r.Generation, r.Namespace = c.Owner, c.Generation, c.Namespace
	r.Claim = digest.Of(c.seen.Nonce, m.node.ID)
	r.Selector, r.Standby = c.Nodes.SelectorHash, c.Standby
	r.Taints, r.Stopping = repellingTaints(m.node), was.Stopping
	if was.Standby {
		r.Undo = was.Undo
		if was.Namespace == c.Namespace {
			// Fingerprints cover the claim's ID, so with it every step that is the same stays done.
			r.Claim, r.Steps = was.Claim, steps
		}
		c.takeOverCaches(m)
	}
	m.adoptPasses()
	m.store(VerbClaim, step.Claim, "")
	m.save.Claim = &ClaimStats{}
	m.save.Claim.Hits, m.save.Claim.Misses = c.followCaches(m)
	c.noteWhatIsOwed(m)
}

// lostRecord reports whether a node has the cluster's label but somebody removed its record.
func lostRecord(n *Node, owner paddock.Owner) bool {
	return n.Record.State == allocator.Idle && n.InPool && !n.missing() && n.Labels[paddock.ClusterKey] == owner.Label()
}

// restore claims such a node again. Nothing says what it holds, so it is prepared and wiped afresh.
func (c *cluster) restore(n *Node) move {
	m := newMove(&c.Setting, n)
	c.draftClaim(&m)
	m.record.Selector = "" // It may be one that an edit has ruled out.
	if c.seen.Caching {
		m.record.Unwiped = c.Owner.UID
	}
	if t := c.seen.Ticket; t != nil {
		m.record.Queue = cmp.Or(t.Terms.Queue, queue.Default)
	}
	m.record.Standby = false // It is not known to be fit for others to take.
	m.save = nil
	m.store(VerbClaim, step.Claim, "its record was removed")
	m.save.IfUnchanged = n.Node
	return m
}

// followSpec brings a staying node's record in line with the spec and with the node,
// and appends to work where the node stands with each step, unless all are known to be done.
func (c *cluster) followSpec(m *move, work []progress) []progress {
	if !m.node.missing() {
		if !c.hasJustItsVersions(m) {
			c.followCaches(m)
			c.closeIfLeftBehind(m)
		}
		m.noteSite()
		mustTrack := !m.proven || m.edited()
		if mustTrack {
			work = c.trackSteps(m, work)
			m.proven = m.provesJust(work)
		}
		c.noteWhatIsOwed(m)
		if mustTrack {
			c.dropOldSteps(m, work)
		}
		c.noteTaints(m)
	}
	// A standby node of a cluster that has turned active has yet to be chosen for it.
	if m.record.Selector != c.Nodes.SelectorHash && (c.Standby || !m.record.Standby) {
		m.edit().Selector = c.Nodes.SelectorHash
		m.store(VerbRecord, step.Claim, "matches the new selector")
	}
	return work
}

// noteWhatIsOwed records, before any step starts, what will have to be cleaned up after it.
func (c *cluster) noteWhatIsOwed(m *move) {
	if m.record.Unwiped == "" && slices.ContainsFunc(c.Caches, func(k Cache) bool { return k.Shown.Path == "" }) {
		m.edit().Unwiped = c.Owner.UID
		m.store(VerbRecord, step.CacheDirs, "to be wiped on release")
	}
	for i := range c.Steps {
		s := &c.Steps[i]
		// An undo for other inputs keeps its place until it has run.
		if s.Undo != nil && !slices.ContainsFunc(m.record.Undo, func(u allocator.Undo) bool { return u.Step == s.Undo.Step }) {
			r := m.edit()
			r.Undo = append(slices.Clip(r.Undo), *s.Undo)
			m.store(VerbRecord, s.Name, "to be undone on release")
		}
	}
}

// dropOldSteps forgets steps that the spec no longer has, once their tasks are gone.
func (c *cluster) dropOldSteps(m *move, work []progress) {
	if m.hasEntriesJustFor(work) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(m.record.Steps)) {
		if !c.usesStep(name, m.record) && !m.node.hasTask(name) {
			delete(m.edit().Steps, name)
			m.store(VerbRecord, name, "no longer wanted")
		}
	}
}

func (c *cluster) usesStep(name string, r *allocator.Record) bool {
	return slices.ContainsFunc(c.Steps, func(s Step) bool { return s.Name == name }) || name == step.Purge && hasDoomed(r) ||
		slices.ContainsFunc(c.Checks, func(k *Check) bool { return k.Step == name && (k.gates() || k.Refused != nil) }) ||
		slices.ContainsFunc(r.Undo, func(u allocator.Undo) bool { return undoName(u) == name })
}
