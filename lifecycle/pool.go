package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
)

// poolPass is one look at the pool.
type poolPass struct {
	want  *plan.PoolWant
	seen  *plan.PoolObservation
	plan  *plan.PoolPlan
	round *round
	// shape is the provisioner's, and joining counts its machines that are on their way.
	shape   provision.Shape
	joining int
}

// ReconcilePool does one pass over what outlives clusters: it schedules, checks idle nodes,
// reacts to failed checks within the budget, brings quarantined nodes back, and
// cleans up after clusters that are gone. It returns an error only if it could
// not observe the nodes. Writes that fail are in the result.
func (e *Engine) ReconcilePool(ctx context.Context) (PoolResult, error) {
	// 1. Schedule, observe, and plan.
	round, err := e.schedule(ctx)
	if err != nil {
		return PoolResult{}, err
	}
	now, memory := e.now(), &e.poolMemory
	p, err := e.decidePool(ctx, round, now, false)
	if err == nil && p.plan.Need == plan.NeedFresh {
		p, err = e.decidePool(ctx, round, now, true)
	}
	if err != nil {
		return PoolResult{}, err
	}

	// 2. Act. If the pool's own work has kept orphans waiting, this pass is theirs.
	var done []outcome
	began, yields := e.now(), memory.yields
	if !yields {
		done = e.act(ctx, &memory.workMemory, p.plan.Writes, maxWrites, paddock.Event{Pool: true})
		memory.learnTasks(done, p.plan.Lost, &p.plan.Notes, now)
	}
	slow := e.now().Sub(began) >= passTime
	e.tellClusters(p, done)
	orphans := e.collectOrphans(ctx, p.seen, slow)
	memory.nextOrphan, memory.yields = orphans.putOff, slow && orphans.putOff != ""

	e.keepLedger(ctx, round)

	// 3. Report.
	reportSlowCalls(&p.plan.Notes, memory.calls.Pending(), now)
	result := p.report()
	actions := slices.Concat(round.actions(), actionsOf(done))
	result.Actions = slices.Concat(actions, orphans.actions)
	result.Line, result.Usage = Line{Tickets: round.tickets, Standings: round.standings}, round.usage.Ledger
	result.Orphans = orphans.holding
	result.Problems = bounded(slices.Concat(errorsOf(actions).Problems, e.usageProblems(round), p.plan.Problems, orphans.Problems))

	// 4. Say when to look again. Neither a vanished owner nor a pod that leaves an unclaimed node sends an event.
	after := pace.Sooner(base.AskAgain, e.until(p.plan.LookAgain))
	after = pace.Sooner(after, e.until(round.again))
	if len(done) > 0 || yields {
		after = pace.Sooner(after, memory.retry.Pause())
	}
	if len(p.plan.Running) > 0 || p.joining > 0 {
		after = pace.Sooner(after, e.poll)
	}
	result.RequeueAfter = pace.Sooner(after, orphans.after)
	return result, nil
}

func (e *Engine) decidePool(ctx context.Context, round *round, now time.Time, fresh bool) (*poolPass, error) {
	if err := e.settleDoubts(ctx); err != nil {
		return nil, err
	}
	checks, err := e.checks(ctx, now)
	if err != nil {
		return nil, err
	}
	p := &poolPass{
		want:  &plan.PoolWant{Setting: e.setting(e.poolOwner(), now, checks), Budget: e.opts.ReactionBudget},
		seen:  &plan.PoolObservation{Fresh: fresh, Tickets: round.tickets},
		round: round,
	}
	p.want.Maintenance.Reservations, p.want.Maintenance.Leads = round.calendar.inMaintenance(), round.leads
	for _, observe := range []func(context.Context, *poolPass) error{e.observeMachines, e.observePool, e.observeConditions, e.observeNeeds} {
		if err := observe(ctx, p); err != nil {
			return nil, err
		}
	}
	if err := e.observeSites(ctx, &p.want.Setting); err != nil {
		return nil, err
	}
	p.plan = plan.Pool(p.want, p.seen)
	return p, nil
}

func (e *Engine) observePool(ctx context.Context, p *poolPass) error {
	// Tasks are read before records, so that a new task is never seen without its claim.
	everyone := paddock.Owner{Manager: e.opts.Manager}
	tasks, err := e.observeTasks(ctx, everyone)
	if err != nil {
		return err
	}
	checks, unobserved := e.observeChecks(ctx, func(string) bool { return true }, everyone)
	p.want.Unobserved = unobserved
	tasks = e.poolMemory.tasks.Recall(append(tasks, checks...), p.want.Owner.UID, unobserved, p.want.Now)

	var machineNodes []string
	if ms := p.seen.Machines; ms != nil {
		machineNodes = slices.Sorted(maps.Keys(ms.ByNode))
	}
	list, err := e.listWith(ctx, machineNodes, p.seen.Fresh)
	if err != nil {
		return err
	}
	p.seen.Nodes = sortedNodes(list)
	p.seen.Strays = assignTasks(tasks, p.seen.Nodes, func(*base.Node) bool { return true })
	markStarting(p.seen.Nodes, e.poolMemory.calls.Pending())
	// The pods and fence of a claimed node are its cluster's concern.
	return e.observeNodes(ctx, slices.DeleteFunc(slices.Clone(p.seen.Nodes), func(n *base.Node) bool {
		return n.Record.Owner.UID != "" && len(n.Record.Checks)+len(n.Record.Trials) == 0 && !n.Record.Standby
	}))
}

func (e *Engine) observeConditions(ctx context.Context, p *poolPass) error {
	if e.backends.Reporter == nil {
		return nil
	}
	conditions, err := e.backends.Reporter.Observe(ctx)
	if err != nil {
		return fmt.Errorf("observe conditions: %w", err)
	}
	p.seen.Reporting = true
	p.seen.Conditions = slices.SortedFunc(slices.Values(conditions), func(a, b check.Condition) int {
		return cmp.Or(strings.Compare(a.Node.Name, b.Node.Name), strings.Compare(a.Check, b.Check))
	})
	return nil
}

// tellClusters wakes those for which the pass has news.
func (e *Engine) tellClusters(p *poolPass, done []outcome) {
	for _, owner := range e.supply.tell(p.plan.Provisioning, done) {
		e.router.Dispatch(paddock.Event{Owner: owner})
	}
	if isNews := e.supply.takeShapeNews(); isNews {
		e.router.Dispatch(paddock.Event{Pool: true})
	}
}

func (p *poolPass) report() PoolResult {
	result := PoolResult{Nodes: map[allocator.State]int{}, Checks: map[string]check.Status{}, Queues: map[string]QueueUsage{}}
	for _, n := range p.seen.Nodes {
		if n.InPool || n.Record.State != allocator.Idle {
			result.Nodes[n.Record.State]++
		}
		if r := &n.Record; r.Owner.UID != "" && !r.Standby {
			name := cmp.Or(r.Queue, queue.Default)
			usage := result.Queues[name]
			usage.Nodes++
			result.Queues[name] = usage
		}
	}
	for i := range p.seen.Tickets {
		if t := &p.seen.Tickets[i]; t.Request.Count > 0 && !t.Request.Standby {
			// A name that the queue has refused is the tenant's own, and could be any.
			name := ""
			if v := p.round.standings[t.Owner.UID]; v.Reason != queue.Unsatisfiable || v.Message == "" {
				name = cmp.Or(t.Terms.Queue, queue.Default)
			}
			usage := result.Queues[name]
			usage.Waiters++
			result.Queues[name] = usage
		}
	}
	if ms := p.seen.Machines; ms != nil {
		result.Machines, result.Joining = len(ms.All), p.joining
		result.BuyingStopped = p.plan.BuyingStopped
	}
	for _, k := range p.want.Checks {
		result.Checks[k.Name] = p.checkStatus(k)
	}
	return result
}
