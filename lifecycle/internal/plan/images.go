package plan

// This file looks after the images that have been pulled.

import (
	"fmt"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

func isFinishedPull(t *Task) bool {
	return t.Key.Step == step.PrePull && t.State == paddock.TaskDone && !t.Lost
}

// holdsImages reports whether a task is the pull that a record's proof came from. The kubelet collects the
// images that no container uses, and a finished one counts. So that task stays for as long as the proof does.
func holdsImages(t *Task, r *allocator.Record) bool {
	if !isFinishedPull(t) {
		return false
	}
	proof := r.Steps[step.PrePull]
	return proof.Done && proof.Fingerprint == t.Key.Fingerprint && proof.Attempt == t.Key.Attempt
}

// holdImages keeps a staying node's pull, unless a quota needs its place.
func (c *cluster) holdImages(m *move, room *room) {
	for i := range m.node.Tasks {
		if t := &m.node.Tasks[i]; holdsImages(t, m.record) && !room.crowded && len(c.Nodes.Images) > 0 {
			m.needed = append(m.needed, t.Key)
		}
	}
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
