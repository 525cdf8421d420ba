package size

// This file lets a cluster's size follow its pods. It keeps no target: each pass works
// out the size from the nodes that are held, the pods that wait, and the records' clocks.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/fit"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
)

// schedulerLag is how long the scheduler may take to fill a node that has opened.
const schedulerLag = 30 * time.Second

// Scaler is what an autoscaling cluster's size follows from.
type Scaler struct {
	*base.Pass
	// A node beyond Min leaves once it has been empty for IdleAfter.
	Min, Max  int
	IdleAfter time.Duration
	// Placed are the cluster's pods, sorted by name. Surroundings is nil unless one of them waits.
	Placed       []isolation.PlacedPod
	Surroundings *isolation.Surroundings
	// Lessons are those of the last pass.
	Lessons Lessons
	// Misfits and Hopeless are those of the cluster's ticket.
	Misfits, Hopeless []string
	// Usable reports whether the cluster could put a node to work.
	Usable func(*base.Node) bool
}

// Lessons say, by the name of a waiting pod, where a node has served it worse than it seemed to. Something that
// Paddock cannot see is in the way, and would be on the next node too. They last for as long as the pod waits.
type Lessons map[string]Lesson

// Lesson is what has been learnt about one pod.
type Lesson struct {
	// StaysOff is since when it has stayed off an empty, open node that seems to fit it. Hopeless says
	// that this has lasted for longer than the scheduler takes, so that no node is kept or added for it.
	StaysOff time.Time
	Hopeless bool
	// Misfit says why a machine that was bought does not fit it, so that no other is. It outlasts that machine.
	Misfit string
}

func (l Lessons) amend(pod *fit.Pod, change func(*Lesson)) {
	lesson := l[pod.Name]
	if change(&lesson); lesson == (Lesson{}) {
		delete(l, pod.Name)
	} else {
		l[pod.Name] = lesson
	}
}

// Scale returns the members that the cluster keeps, how many nodes it must have, and the growth that its pods need beyond that.
// shop returns what a cluster with those members could get, or nil if the pool has yet to be observed.
func (s *Scaler) Scale(members []*base.Node, shop func(kept []*base.Node) *Market) (kept []*base.Node, count int, g Growth) {
	var room *layout
	var homeless []*fit.Pod
	awaited := sets.New[*base.Node]()
	if waiting := waitingPods(s.Placed); len(waiting) > 0 {
		g.Lessons = Lessons{}
		for _, pod := range waiting {
			g.Lessons.amend(pod, func(l *Lesson) {
				*l = s.Lessons[pod.Name]
				l.Hopeless = l.Hopeless || slices.Contains(s.Hopeless, pod.Name)
			})
			if slices.Contains(s.Misfits, pod.Name) {
				g.Misfits = append(g.Misfits, pod.Name)
			}
		}
		slices.Sort(g.Misfits)
		room = s.layOut(members)
		homeless = s.seat(room, waiting, awaited, &g)
	}
	kept = slices.Clone(members)
	for i, n := range slices.Backward(members) {
		if len(kept) > s.Min && !awaited.Has(n) && s.idledOut(n) {
			kept = slices.Delete(kept, i, i+1)
		}
	}
	count = min(max(len(kept), s.Min), s.Max)
	if mayGrow := len(kept) >= s.Min && count < s.Max; !mayGrow || len(homeless) == 0 {
		return kept, count, g
	}
	if market := shop(kept); market != nil {
		s.grow(&g, s.prospects(market, kept, room), room, homeless, s.Max-count)
	} else {
		g.NeedsPool = true
	}
	return kept, count, g
}

func waitingPods(placed []isolation.PlacedPod) (waiting []*fit.Pod) {
	for i := range placed {
		if pod := &placed[i]; pod.Node == "" && pod.Unschedulable {
			waiting = append(waiting, pod)
		}
	}
	// The largest first, which packs best.
	slices.SortStableFunc(waiting, func(a, b *fit.Pod) int {
		return cmp.Or(len(b.Requests)-len(a.Requests), b.Requests.Cpu().Cmp(*a.Requests.Cpu()), b.Requests.Memory().Cmp(*a.Requests.Memory()))
	})
	return waiting
}

// seat counts waiting pods on the nodes that the cluster has, marks those nodes as awaited, and returns the pods that need another.
func (s *Scaler) seat(room *layout, waiting []*fit.Pod, awaited sets.Set[*base.Node], g *Growth) (homeless []*fit.Pod) {
	// Waiting pods can count on nodes that are yet to open or have only just,
	// and on empty ones. On any other the scheduler has looked, and knows better.
	hopeful := room.where(func(n *base.Node) bool {
		settled := isOpen(n) && s.Reached(n.Record.Since.Add(schedulerLag))
		return s.Usable(n) && (!settled || !n.HasJobs())
	})
	// A gang is scheduled whole or not at all, so its pods rightly stay off their nodes while others like them still await theirs.
	seats := make([]*base.Node, len(waiting))
	var unserved []*fit.Pod
	for i, pod := range waiting {
		n := room.held[room.Place(pod, hopeful)]
		seats[i] = n
		if n == nil && len(room.nodes) < s.Max || n != nil && !isOpen(n) {
			unserved = append(unserved, pod)
		}
	}
	unserved = oneOfEachKind(unserved)

	var hopeless []*fit.Pod
	for i, pod := range waiting {
		mayAwaitGang := slices.ContainsFunc(unserved, func(other *fit.Pod) bool { return alike(pod, other) })
		switch n := seats[i]; {
		case s.watchScheduler(g, pod, n, mayAwaitGang):
			hopeless = append(hopeless, pod)
		case n == nil:
			homeless = append(homeless, pod)
		default:
			awaited.Insert(n)
		}
	}
	likeHopeless := oneOfEachKind(hopeless)
	for _, pod := range likeHopeless {
		g.reportHopeless(pod)
		if len(g.Hopeless) < maxNamed {
			g.Hopeless = append(g.Hopeless, pod.Name)
		}
	}
	isHopeless := func(pod *fit.Pod) bool {
		return slices.ContainsFunc(likeHopeless, func(other *fit.Pod) bool { return alike(pod, other) })
	}

	// The room beside a job may turn out to be none, so an empty node that a waiting pod would then need is awaited too.
	isEmpty := func(n *base.Node) bool { return s.Usable(n) && isOpen(n) && !n.HasJobs() }
	if len(room.where(isEmpty)) > 0 {
		fallback := s.layOut(room.nodes)
		empty := fallback.where(isEmpty)
		for _, pod := range base.Without(waiting, isHopeless) {
			if n := fallback.held[fallback.Place(pod, empty)]; n != nil {
				awaited.Insert(n)
			}
		}
	}
	return slices.DeleteFunc(homeless, isHopeless)
}

func isOpen(n *base.Node) bool { return n.Record.State == allocator.Open }

// watchScheduler times a pod that is counted on a node, which may be nil, and reports whether it is certain to stay off such a node.
func (s *Scaler) watchScheduler(g *Growth, pod *fit.Pod, n *base.Node, mayAwaitGang bool) (hopeless bool) {
	onOpen := n != nil && isOpen(n)
	g.Lessons.amend(pod, func(l *Lesson) {
		switch {
		case l.Hopeless:
		case onOpen && n.HasJobs():
			l.StaysOff = time.Time{}
			g.LookAgainAt(n.Record.Since.Add(schedulerLag)) // From then on it cannot count on this node.
		case !onOpen, mayAwaitGang:
			l.StaysOff = time.Time{}
		case !l.StaysOff.IsZero() && s.Reached(l.StaysOff.Add(schedulerLag)):
			l.Hopeless = true
		default:
			l.StaysOff = cmp.Or(l.StaysOff, s.Now)
			g.LookAgainAt(l.StaysOff.Add(schedulerLag))
		}
	})
	return g.Lessons[pod.Name].Hopeless
}

func (g *Growth) reportHopeless(pod *fit.Pod) {
	g.Report("", step.Autoscale, reason.PodDoesNotFit, fmt.Sprintf(
		"pod %s stayed off an empty node that seemed to fit it, so none is kept or added for pods like it until it is deleted; the scheduler says: %s",
		pod.Name, cmp.Or(pod.Refusal, "nothing")))
}

// idledOut reports whether a node has been empty for long enough, or is empty and already on its way out.
func (s *Scaler) idledOut(n *base.Node) bool {
	r := &n.Record
	expired := !r.EmptySince.IsZero() && s.Reached(r.EmptySince.Add(s.IdleAfter))
	return !n.HasJobs() && (expired || r.State == allocator.Draining)
}

// ClockEmpty starts and stops the clock for giving up a staying node. It runs only with a surplus, while some could go.
func ClockEmpty(d *base.Draft, surplus bool, idleAfter time.Duration) {
	settled := d.Record.State == allocator.Open || d.Stalled
	switch empty, running := surplus && settled && !d.Node.HasJobs(), !d.Record.EmptySince.IsZero(); {
	case d.At == step.Fence:
	case empty && !running:
		d.Edit().EmptySince = d.Now
		d.Note(step.Autoscale, "empty")
	case !empty && running:
		d.Edit().EmptySince = time.Time{}
		d.Note(step.Autoscale, "in use")
	case running:
		d.WakeAt(d.Record.EmptySince.Add(idleAfter))
	}
}
