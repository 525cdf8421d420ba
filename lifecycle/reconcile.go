package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
)

// pass is one look at a cluster.
type pass struct {
	Cluster
	now    time.Time
	memory *clusterMemory
	// dry says that nothing is written or remembered, and orphan that the pool drives the cluster.
	dry, orphan bool

	// These are set by Engine.decide, which also fills in the defaults of the spec.
	want *plan.Want
	seen *plan.Observation
	plan *plan.ClusterPlan
	// round is the scheduler's, if the plan asked for one.
	round *round
	// assumed is the ticket that a dry run takes for stored, or nil.
	assumed *queue.Ticket
}

// Reconcile does one pass over a cluster. It returns an error only if it could
// not observe, and has then changed no node. Writes that fail are in the result.
func (e *Engine) Reconcile(ctx context.Context, c Cluster) (Result, error) {
	return e.reconcile(ctx, c, false)
}

func (e *Engine) reconcile(ctx context.Context, c Cluster, orphan bool) (Result, error) {
	if err := e.identify(&c); err != nil {
		return Result{}, err
	}
	p := &pass{Cluster: c, now: e.now(), orphan: orphan}
	p.memory = e.memories.of(c.Owner.UID, p.now)
	e.router.Begin(c.Owner, orphan)

	// 1. Observe, and plan.
	if err := e.decide(ctx, p); err != nil {
		return Result{}, err
	}

	// 2. Act.
	writes, tidy := p.allowedWrites()
	done := e.act(ctx, &p.memory.workMemory, writes, tidy, paddock.Event{Owner: c.Owner.UID})
	overstayed := p.memory.overstays
	p.memory.learn(p.want, p.plan, done)

	// 3. Report.
	reportSlowCalls(&p.plan.Notes, p.memory.calls.Pending(), p.now)
	result := e.report(p, actionsOf(done))
	result.Actions = slices.Concat(p.round.actions(), result.Actions)
	result.SaveStatus = e.throttleStatus(p, &result)

	// 4. Say when to look again.
	justReady := p.memory.status.NoteReady(result.Status.Phase.atGoal(), p.now)
	leftToTidy := justReady && len(writes) > 0
	// It must now watch the pods that hold up a give-back.
	justOverstays := p.plan.Overstays && !overstayed
	result.Busy = len(done) > 0 || leftToTidy || justOverstays
	result.RequeueAfter = e.nextPass(p, &result)
	e.noteWaiting(p, e.statusAfter(p, &result))
	if result.Released && c.Deleting {
		e.forget(c.Owner.UID)
	}
	return result, nil
}

// Plan returns what [Engine.Reconcile] would do next, and writes nothing. Where
// a pass would first have to get a grant or make the workspace, it also shows the claims that follow.
func (e *Engine) Plan(ctx context.Context, c Cluster) (Result, error) {
	if err := e.identify(&c); err != nil {
		return Result{}, err
	}
	p := &pass{Cluster: c, now: e.now(), memory: &clusterMemory{}, dry: true}
	if err := e.decide(ctx, p); err != nil {
		return Result{}, err
	}
	writes, _ := p.allowedWrites()
	var actions []Action
	for i := range writes {
		actions = append(actions, actionOf(&writes[i], nil))
	}
	return e.report(p, actions), nil
}

func (e *Engine) identify(c *Cluster) error {
	c.Owner.Manager, c.Owner.Created = e.opts.Manager, c.Owner.Created.UTC()
	if c.Owner.Name == "" || c.Owner.UID == "" {
		return errors.New("a cluster's owner needs a name and a UID")
	}
	reasons := slices.Concat(validation.IsValidLabelValue(c.Owner.Label()), validation.IsValidLabelValue(string(c.Owner.UID)))
	if len(reasons) > 0 {
		return fmt.Errorf("cluster %q with UID %q cannot be written on a node: %s", c.Owner.String(), c.Owner.UID, reasons[0])
	}
	return nil
}

// decide observes and plans, and observes more for as long as the plan asks for it.
func (e *Engine) decide(ctx context.Context, p *pass) error {
	given := p.Cluster
	observe := func(fresh bool) error {
		p.Cluster = given
		return e.observeCluster(ctx, p, fresh)
	}
	err := observe(false)
	for err == nil {
		if p.round != nil {
			p.seen.Standing = p.round.standingOf(p.Owner.UID)
		}
		switch p.plan = plan.Cluster(p.want, p.seen); p.plan.Need {
		case plan.NeedFresh:
			err = observe(true)
		case plan.NeedPool:
			err = e.observeChoice(ctx, p)
		case plan.NeedStanding:
			var granted bool
			if granted, err = e.scheduleFor(ctx, p); granted {
				err = observe(p.seen.Fresh)
			}
		default:
			return nil
		}
	}
	return err
}

// allowedWrites returns the writes that the pass may make, and how many of those that only tidy.
func (p *pass) allowedWrites() (writes []base.Write, tidy int) {
	if p.Spec.Paused {
		return slices.DeleteFunc(slices.Clone(p.plan.Writes), func(w base.Write) bool { return !w.Agreed }), maxWrites
	}
	t := pace.Tidying{
		AwaitedUntil: p.plan.AwaitedUntil(p.now), Stuck: p.memory.retry.Stuck(), Empty: len(p.plan.Nodes) == 0,
		Ready: p.plan.Settled, ReadySince: p.memory.status.ReadySince,
		ReadySaved: p.Status.Phase.atGoal() && p.Status.ObservedGeneration == p.Generation,
	}
	for i := range p.plan.Writes {
		if p.plan.Writes[i].Tidies {
			t.Finished++
		} else {
			t.OtherWrites++
		}
	}
	tidy, again := t.Room(p.now)
	p.plan.LookAgainAt(again)
	return p.plan.Writes, tidy
}

// nextPass returns when to run the next pass even if nothing wakes it.
func (e *Engine) nextPass(p *pass, result *Result) time.Duration {
	after := e.until(p.plan.LookAgain)
	if result.Busy {
		after = pace.Sooner(after, p.memory.retry.Pause())
	}
	if p.round != nil && (p.plan.Wait == nil || e.atFront(p)) {
		after = pace.Sooner(after, e.until(p.round.again))
	}
	// None of these sends an event when it changes.
	mayBeAdmitted := len(p.want.Refusals) > 0 && e.opts.Admit != nil
	if mayBeAdmitted || p.plan.Outdated || len(p.want.Unobserved) > 0 {
		after = pace.Sooner(after, base.AskAgain)
	}
	atRest := result.Status.Phase.atGoal() || result.Status.Phase == PhaseReleased
	if !atRest || slices.ContainsFunc(p.plan.Nodes, hasActiveTask) {
		after = pace.Sooner(after, e.poll)
	}
	return after
}

func hasActiveTask(n plan.NodeState) bool {
	return slices.ContainsFunc(n.Tasks, func(t base.Task) bool { return t.Active() })
}

// until returns how long it is from now, which is after acting, to a time that may be zero for never.
func (e *Engine) until(t time.Time) time.Duration {
	if t.IsZero() {
		return 0
	}
	return max(t.Sub(e.now()), pace.AtOnce)
}
