package node

// This file looks after the images that have been pulled.

import (
	"fmt"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// IsFinishedPull reports whether a task's container still keeps images from the kubelet's collection.
func IsFinishedPull(t *base.Task) bool {
	return t.Key.Step == step.PrePull && t.State == paddock.TaskDone && !t.Lost
}

// HoldsImages reports whether a task is the pull that a record's proof came from. It stays for as long as that proof does.
func HoldsImages(t *base.Task, r *allocator.Record) bool {
	if !IsFinishedPull(t) {
		return false
	}
	proof := r.Steps[step.PrePull]
	return proof.Done && proof.Fingerprint == t.Key.Fingerprint && proof.Attempt == t.Key.Attempt
}

// holdImages keeps the node's pull, unless a quota needs its place.
func (s *stay) holdImages() {
	if !s.room.crowded && s.c.HoldsImages {
		s.d.Keep(s.d.Node.FirstTask(func(t *base.Task) bool { return HoldsImages(t, s.d.Record) }))
	}
}

// digests has, for each image of a pull, the first content that a node was found with.
type digests struct {
	step  *task.Step
	first []sighting
	base.Notes
}

type sighting struct {
	node   *base.Node
	digest string
}

// compare reports a node that pulled other content under a tag than one before it.
func (ds *digests) compare(d *base.Draft) {
	if ds.step == nil {
		return
	}
	images, pulled := ds.step.Images, d.Record.Steps[ds.step.Name].Digests
	if len(pulled) != len(images) {
		return
	}
	if ds.first == nil {
		ds.first = make([]sighting, len(images))
	}
	for i, digest := range pulled {
		switch first := &ds.first[i]; {
		case digest == "":
		case first.node == nil:
			*first = sighting{d.Node, digest}
		case first.digest != digest:
			ds.Report(d.Node.String(), ds.step.Name, reason.DigestMismatch, fmt.Sprintf(
				"%s is %s here and %s on %s; change prePull.refresh to pull it again", images[i], digest, first.digest, first.node))
		}
	}
}
