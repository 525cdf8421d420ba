package node

// This file spares a large cluster at rest from hashing every fingerprint in every pass.
//
// A fingerprint depends only on the step's inputs, the record and the node's boot. So a record that
// once proved every step still does, until it is written, the node restarts, or the steps change.

import (
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
)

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

func inputsOf(steps task.Steps) []stepInputs {
	inputs := make([]stepInputs, len(steps))
	for i := range steps {
		inputs[i] = stepInputs{steps[i].Name, steps[i].Inputs}
	}
	return inputs
}

func versionOf(n *base.Node) recordVersion { return recordVersion{n.ID, n.Version} }

// has reports whether the ith held node has the record that was proven.
func (p *Proven) has(i int, n *base.Node) bool {
	return i < len(p.records) && n.Version != "" && p.records[i] == versionOf(n)
}
