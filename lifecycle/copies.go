package lifecycle

// This file tells how far the copies of caches have come.

import (
	"slices"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
)

const (
	// progressEvery is how often a pass looks, since progress sends no event.
	progressEvery = 2 * time.Second
	// copiesAsked bounds the requests that this costs. The copies that began last are the ones that end last.
	copiesAsked = 3
)

// addProgress gives each step at which nodes copy the progress of the slowest.
func (e *Engine) addProgress(p *pass, steps []StepCount) {
	if e.backends.Relay == nil || p.dry {
		return
	}
	for i := range steps {
		copies := p.copiesAt(steps[i].Step)
		if len(copies) == 0 {
			continue
		}
		p.plan.LookAgainAt(p.now.Add(progressEvery))
		for _, t := range copies[max(len(copies)-copiesAsked, 0):] {
			got := e.backends.Relay.Progress(t.Key)
			if slowest := steps[i].Copy; got.Total == 0 || slowest != nil && slowest.Bytes <= got.Bytes {
				continue
			}
			steps[i].Copy = &CopyProgress{Bytes: got.Bytes, TotalBytes: got.Total, BytesPerSecond: got.BytesPerSecond}
			if rate := got.BytesPerSecond; rate > 0 {
				steps[i].Copy.SecondsLeft = (got.Total - got.Bytes + rate - 1) / rate
			}
		}
	}
}

// copiesAt returns those that are under way, the oldest first.
func (p *pass) copiesAt(step string) (copies []*base.Task) {
	for _, n := range p.plan.Nodes {
		t := n.FirstTask(func(t *base.Task) bool {
			return t.Runner.Kind == base.Relay && t.Key.Step == step && t.State == paddock.TaskRunning && t.Message == ""
		})
		if t != nil && n.Up() {
			copies = append(copies, t)
		}
	}
	slices.SortStableFunc(copies, func(a, b *base.Task) int { return a.Started.Compare(b.Started) })
	return copies
}
