package sim

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/lifecycle"
)

// pass is one call of the engine, and what it could know.
type pass struct {
	by  *replica
	key types.UID
	// cluster is nil for the pool.
	cluster *lifecycle.Cluster
	checks  []check.Definition
	// fresh is the oldest moment that an uncached read can show, and cached that for any other.
	fresh, cached moment
	crashed       bool
	// delays counts its slow calls.
	delays int
	round  roundStage
}

// roundStage is how far a pass is with a round of the scheduler.
type roundStage int

const (
	noRound roundStage = iota
	reading
	storing
	// metering is no part of a round. The engine is bringing the ledger of usage up to date, which it also does one at a time.
	metering
)

// after returns the stage at the next call.
func (stage roundStage) after(call world.Call) roundStage {
	query, _ := call.Arg.(queue.Query)
	switch name := call.String(); {
	case (stage == reading || stage == storing) && name == "Queue.Tickets" && query.Owner == "":
		return reading // A round that would take nodes away decides twice.
	case stage == reading && slices.Contains([]string{"Reservations.List", "Usage.Read", "Store.List", "Isolator.Observe", "Drainer.Pods"}, name):
		return reading
	case call.Backend == "Usage", stage == metering && (name == "Queue.Tickets" || name == "Store.List"):
		return metering
	case stage == reading && name == "Queue.Decide", stage == storing && (name == "Queue.Put" || name == "Reservations.Report"):
		return storing
	}
	return noRound
}

func (p *pass) String() string {
	name := string(pool)
	if p.cluster != nil {
		name = p.cluster.Owner.String()
	}
	if p.by.name == twin {
		name += "@twin"
	}
	return name
}

// within runs f as a pass. After a crash in it, the outcome is nobody's.
func (r *replica) within(key types.UID, c *lifecycle.Cluster, f func(*pass)) {
	p := &pass{by: r, key: key, cluster: c, fresh: r.sim.oracle.now(), cached: r.sim.oracle.now()}
	if r.name != rival {
		p.checks = r.sim.checks
	}
	for _, since := range r.stalled {
		p.cached = min(p.cached, since)
	}
	r.passes = append(r.passes, p)
	f(p)
	r.passes = r.passes[:len(r.passes)-1]
	if p.crashed && len(r.passes) == 0 {
		r.sim.printf("%s: crash", p)
		r.crash()
	}
}

// pass runs one, whether or not it is due.
func (r *replica) pass(key types.UID) {
	s := r.sim
	// A work queue never hands out one key twice. And an engine has one round at a time, which this goroutine cannot wait for.
	blocks := func(p *pass) bool { return p.key == key || p.crashed || p.round != noRound }
	if slices.ContainsFunc(r.passes, blocks) {
		return
	}
	delete(r.due, key)
	if key == pool {
		r.within(key, nil, func(p *pass) {
			result, err := r.engine.ReconcilePool(s.ctx)
			if r.finish(p, result.Actions, result.RequeueAfter, err) && r.name == primary {
				s.oracle.pool = result
			}
		})
		return
	}
	c := s.byUID(key)
	seen, ok := r.sees(c)
	if !ok {
		r.engine.Forget(key)
		return
	}
	r.within(key, &seen, func(p *pass) {
		result, err := r.engine.Reconcile(s.ctx, seen)
		if !r.finish(p, result.Actions, result.RequeueAfter, err) {
			return
		}
		s.oracle.judgeResult(p, result)
		if c.gone || seen.Generation != c.Generation {
			return // The API server refuses writes to an object that has changed.
		}
		if result.SaveStatus {
			if result.Status.Phase != c.Status.Phase {
				s.printf("%s: is %s", p, result.Status.Phase)
			}
			c.Status = result.Status
			s.oracle.notePromise(p, &c.Status)
		}
		if result.Released && c.Deleting {
			s.printf("%s: is gone", p)
			s.remove(c)
		}
	})
}

// finish queues the next pass, and reports whether this one has a result.
func (r *replica) finish(p *pass, actions []lifecycle.Action, after time.Duration, err error) bool {
	if p.crashed {
		return false
	}
	if r.sim.Transcript != nil {
		for _, a := range actions {
			r.sim.printf("%s: %s", p, a)
		}
	}
	if err != nil {
		r.sim.printf("%s: error: %v", p, err)
		after = time.Second << min(r.failures[p.key], 8)
		r.failures[p.key]++
	} else {
		delete(r.failures, p.key)
	}
	if _, woken := r.due[p.key]; !woken && after > 0 {
		r.due[p.key] = r.sim.world.Now().Add(after)
	}
	return err == nil
}

// Fault is something that goes wrong with one backend call.
type Fault string

// The faults.
const (
	// Error fails the call before it has an effect.
	Error Fault = "error"
	// Lost fails it after its effect.
	Lost Fault = "lost"
	// Crash ends the process after the call's effect, and loses its clusters' status.
	Crash Fault = "crash"
	// Stale stalls the cache that the call belongs to, until the next resume.
	Stale Fault = "stale"
	// LostAndStale is both, so that no cache shows what the call did.
	LostAndStale Fault = "lost+stale"
)

// plan is what happens just before a call: commands, and then a fault.
type plan struct {
	commands []string
	fault    Fault
}

var (
	errInjected = errors.New("connection reset")
	errCrashed  = errors.New("the process has ended")
)

// takePlan returns what is planned for the call that is being made.
func (s *Sim) takePlan(call world.Call) plan {
	if len(s.planned) == 0 {
		return plan{}
	}
	for _, key := range []string{strconv.Itoa(s.Calls), call.String()} {
		if p, has := s.planned[key]; has {
			delete(s.planned, key)
			return p
		}
	}
	return plan{}
}

func (r *replica) before(call world.Call) world.Fault {
	s, p := r.sim, r.passes[len(r.passes)-1]
	if r.yield != nil {
		r.yield(call)
	}
	if p.crashed {
		return world.Fault{Err: errCrashed}
	}
	p.round = p.round.after(call)
	s.Calls++
	s.passing = p
	if s.Trace != nil {
		s.Trace(call)
	}
	plan := s.takePlan(call)
	if len(plan.commands) > 0 || plan.fault != "" && plan.fault != Crash || call.String() == s.slow.call {
		s.oracle.bill.excused = true
	}
	for _, line := range plan.commands {
		s.printf("%s: before %s: %s", p, call, line)
		s.do(line)
	}
	if p.crashed {
		return world.Fault{Err: errCrashed}
	}
	if call.String() == s.slow.call {
		s.oracle.judgeDelay(p, call)
		s.advance(s.slow.by)
	}
	if plan.fault != "" {
		s.printf("%s: %s at %s %s", p, plan.fault, call, call.Node)
	}
	switch plan.fault {
	case Error:
		return world.Fault{Err: errInjected}
	case Lost:
		return world.Fault{Err: errInjected, Lost: true}
	case Crash:
		for _, running := range r.passes {
			running.crashed = true
		}
		return world.Fault{Err: errCrashed, Lost: true}
	case Stale:
		s.oracle.disturbed = true
		r.stall(call.Kind)
	case LostAndStale:
		s.oracle.disturbed = true
		r.stall(call.Kind)
		return world.Fault{Err: errInjected, Lost: true}
	}
	return world.Fault{}
}

func (r *replica) after(call world.Call, result any, err error) {
	if r.seen != nil {
		r.seen(result, err)
	}
	if call.Method == "Update" && err == nil {
		r.sim.updates[r.name]++
	}
	if call.Backend == "Usage" {
		r.sim.oracle.judgeUsageCall(r.passes[len(r.passes)-1], call, err)
		return
	}
	if call.Write && err == nil {
		r.sim.Writes++
	}
	if call.Write {
		r.sim.oracle.judgeWrite(r.passes[len(r.passes)-1], call, err)
	}
}
