package plan

// This file spares a large cluster at rest from hashing every fingerprint in every pass.
//
// A fingerprint depends only on the step's inputs, the record and the node's boot. So a record that
// once proved every step still does, until it is written, the node restarts, or the steps change.

import "slices"

// Proven says which records a pass found to prove every step and no other. The zero Proven knows of none.
type Proven struct {
	steps []stepInputs
	// records follow the order of the held nodes. The entry of a node that is not proven is zero.
	records []recordVersion
}

type (
	stepInputs    struct{ name, inputs string }
	recordVersion struct{ id, version string }
)

func inputsOf(steps []Step) []stepInputs {
	inputs := make([]stepInputs, len(steps))
	for i := range steps {
		inputs[i] = stepInputs{steps[i].Name, steps[i].Inputs}
	}
	return inputs
}

func versionOf(n *Node) recordVersion { return recordVersion{n.ID, n.Version} }

// provenBefore returns what the last pass proved, unless that was for other steps.
func (c *cluster) provenBefore() Proven {
	before := c.seen.Hints.Proven
	if !slices.Equal(before.steps, inputsOf(c.Steps)) {
		return Proven{}
	}
	return before
}

// has reports whether the i-th held node has the record that was proven.
func (p *Proven) has(i int, n *Node) bool {
	return i < len(p.records) && n.Version != "" && p.records[i] == versionOf(n)
}

// provenBy returns what the moves of the held nodes have proved.
func (c *cluster) provenBy(moves []move) Proven {
	p := Proven{steps: inputsOf(c.Steps), records: make([]recordVersion, len(moves))}
	for i := range moves {
		if m := &moves[i]; m.proven && !m.edited() {
			p.records[i] = versionOf(m.node)
		}
	}
	return p
}

// hasJustItsVersions reports whether a proven record has a version for each cache and no other, and none is reported lost.
func (c *cluster) hasJustItsVersions(m *move) bool {
	return m.proven && !m.edited() && len(c.Caches) > 0 && len(m.record.Kept) == len(c.Caches) && len(m.node.Losses) == 0
}

// provesJust reports whether the move's record has the proof of each of these steps, and no entry of another.
func (m *move) provesJust(work []progress) bool {
	for i := range work {
		if !work[i].recorded() {
			return false
		}
	}
	return m.hasEntriesJustFor(work)
}

func (m *move) hasEntriesJustFor(work []progress) bool {
	entries := 0
	for i := range work {
		if work[i].stored.Fingerprint != "" {
			entries++
		}
	}
	return entries == len(m.record.Steps)
}
