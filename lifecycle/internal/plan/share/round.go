package share

// This file has what the moves of one pass share, and gives a node its way to a version.

import (
	"fmt"
	"slices"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/cache"
	"github.com/paddock/paddock/lifecycle/internal/plan/task"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/warmup"
)

// A node runs the command after so many failures, if the last was a copy's. A second server that cannot be reached leaves less doubt.
const (
	mostFailures    = 3
	mostUnreachable = 2
)

// Scene is what a pass has observed.
type Scene struct {
	*base.Pass
	Caches *cache.Set
	// Staying are the nodes that the cluster keeps, and Strays its tasks on those that it does not hold.
	Staying []*base.Node
	Strays  []base.Task
	// Pool has all nodes, sorted. It is read, and HasPool set, only if something asks for it, as [Round.NeedsPool] does.
	Pool    []*base.Node
	HasPool bool
	Usable  func(*base.Node) bool
}

// Round is one pass over a cluster. Each move is made with what those before it have left.
type Round struct {
	fills []*fill
	// NeedsPool says that the moves are void, because another node than the cluster's may hold a version.
	NeedsPool bool
}

// fill is how the cluster stands with one warm-up.
type fill struct {
	*Scene
	step *task.Step
	servers
	// running says that some node runs the command.
	running bool
	// lacking says that some node has yet to get the version, and copying that one copies it or waits to.
	lacking, copying bool
	// fallbacks are the nodes that have run the command for want of a copy.
	fallbacks []*base.Node
}

// NewRound costs nothing for a cluster that fills nothing once.
func NewRound(scene Scene) *Round {
	r := &Round{}
	for i := range scene.Caches.Steps {
		if s := &scene.Caches.Steps[i]; s.Once {
			f := &fill{Scene: &scene, step: s}
			for _, n := range scene.Staying {
				f.note(n)
			}
			if f.lacking {
				f.findServers()
			}
			r.fills = append(r.fills, f)
		}
	}
	return r
}

// note takes in where a node that stays stands.
func (f *fill) note(n *base.Node) {
	if n.Record.Steps[f.step.Name].By == allocator.ByFallback {
		f.fallbacks = append(f.fallbacks, n)
	}
	g := f.Caches.Progress(n, &n.Record, f.step)
	if g.Recorded() || n.Missing() {
		return
	}
	f.lacking = true
	switch underWay := g.Task != nil && g.Task.State == paddock.TaskRunning; {
	case !n.Up(), g.Blocked:
	case g.Unrecorded(): // It is about to be a holder.
		f.running = true
	case underWay && g.Copies():
		f.copying = true
	case underWay:
		f.running = true
	case g.Task == nil:
		f.copying = f.copying || f.Usable(n) && f.isAtStep(n)
	}
}

func (f *fill) isAtStep(n *base.Node) bool {
	return !slices.ContainsFunc(f.Caches.Steps, func(s task.Step) bool {
		if s.Stage >= f.step.Stage {
			return false
		}
		g := f.Caches.Progress(n, &n.Record, &s)
		return !g.Done()
	})
}

// Arrange takes a node whose step fills once and is due. It reports whether the node
// is to run the command. If not, it has drafted the node's copy, or else its wait.
func (r *Round) Arrange(d *base.Draft, g *task.Progress) (runs bool) {
	f := r.fills[slices.IndexFunc(r.fills, func(f *fill) bool { return f.step.Name == g.Name })]
	switch {
	case g.Stored.By == allocator.ByCommand, g.Stored.By == allocator.ByFallback:
		return f.run(d, g)
	case copiesKeepFailing(&g.Stored):
		return f.fallBack(d, g, g.Stored.Reason, g.Stored.Message)
	}
	source := f.sourceFor(d.Node, g.Stored.Failures)
	switch faults := f.agentFaults(); {
	case len(faults) >= mostFaults && (source == nil || !source.ready()):
		return f.fallBackAfter(d, g, faults[0])
	case source != nil:
		f.copyFrom(source, d, g)
	case f.running:
	case !f.HasPool:
		r.NeedsPool = true
	default:
		if i := slices.IndexFunc(faults, f.isOnAHolder); i >= 0 {
			return f.fallBackAfter(d, g, faults[i])
		}
		return f.run(d, g)
	}
	return false
}

func copiesKeepFailing(s *allocator.Step) bool {
	if s.Reason == warmup.ReasonUnreachable {
		return s.CopyFailed && s.Failures >= mostUnreachable
	}
	return s.CopyFailed && s.Failures >= mostFailures
}

// run reports whether the node can run the command at once. An attempt that the record calls a copy has to be given up first.
func (f *fill) run(d *base.Draft, g *task.Progress) (now bool) {
	if g.Copies() {
		g.Abandon(d)
		return false
	}
	f.running = true
	return true
}

// fallBack is run for a node that should have copied, and has its record say why it could not.
func (f *fill) fallBack(d *base.Draft, g *task.Progress, why, message string) (now bool) {
	if !f.run(d, g) {
		return false
	}
	g.FallBack(why, message)
	return true
}

func (f *fill) fallBackAfter(d *base.Draft, g *task.Progress, fault base.Problem) (now bool) {
	return f.fallBack(d, g, fault.Reason, fault.Node+": "+fault.Message)
}

// copyFrom starts the copy, or the server that it needs.
func (f *fill) copyFrom(from *server, d *base.Draft, g *task.Progress) {
	switch {
	case from.ready():
		version, _ := f.Caches.Current(d.Record, f.step.Fills)
		g.StartCopy(d, &warmup.RelayRequest{Path: version.Path, Label: d.Owner.Label(), From: &from.key})
	case from.task != nil:
		d.WakeAt(from.task.Started.Add(slowServer))
		task.ReportSlowStop(d, g.Name, from.task)
	case !f.starting[from.key]:
		f.starting[from.key] = true
		g.StartServer(d, from.Node, from.key, from.request())
	}
}

// Problems names the servers that do not work, and the nodes that have had to run a command.
func (r *Round) Problems() []base.Problem {
	var notes base.Notes
	for _, f := range r.fills {
		notes.Problems = append(notes.Problems, f.faults...)
		if len(f.fallbacks) > 0 {
			first := f.fallbacks[0]
			why := first.Record.Steps[f.step.Name]
			notes.Report("", f.step.Name, reason.NotCopied, fmt.Sprintf("%d of %d nodes could not copy the cache, and so run the command themselves; %s met %s: %s",
				len(f.fallbacks), len(f.Staying), first, why.Reason, why.Message))
		}
	}
	return notes.Problems
}
