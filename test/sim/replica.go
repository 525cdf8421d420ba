package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/step"
)

// The operators that can run.
const (
	// primary always runs.
	primary = "primary"
	// twin is a second replica of the same program, which believes that it holds every lease.
	twin = "twin"
	// rival is another program in the same pool. It has no checks.
	rival = "rival"
)

// pool is the pool pass's key in a queue, and admin stands in for one in an administrator's commands.
const pool, admin types.UID = "pool", "admin"

// replica is one process of an operator.
type replica struct {
	sim           *Sim
	name, manager string
	conn          *world.Conn
	engine        *lifecycle.Engine
	checks        *checkSource
	// due is its work queue: when each cluster, and the pool, has its next pass.
	due map[types.UID]time.Time
	// failures counts the passes in a row that ended in an error.
	failures map[types.UID]int
	// specs are the clusters as it sees them while its cache of them is stalled.
	specs map[types.UID]lifecycle.Cluster
	// stalled holds the moment at which each stalled cache stopped.
	stalled map[world.Kind]moment
	// passes are those under way, the innermost last.
	passes []*pass
	// yield, if set, is called before each backend call, and seen after it.
	yield func(world.Call)
	seen  func(result any, err error)
}

// replica returns the operator of that name, and starts it if need be.
func (s *Sim) replica(name string) *replica {
	if i := slices.IndexFunc(s.replicas, func(r *replica) bool { return r.name == name }); i >= 0 {
		return s.replicas[i]
	}
	r := &replica{sim: s, name: name, manager: "main"}
	if name == rival {
		r.manager = rival
	}
	s.oracle.twins = s.oracle.twins || name == twin
	s.replicas = append(s.replicas, r)
	r.start()
	return r
}

// start makes a new process, which remembers nothing and looks at everything once.
func (r *replica) start() {
	s := r.sim
	if r.conn != nil {
		r.conn.Close()
	}
	r.conn, r.checks, r.specs = s.world.Connect(), &checkSource{sim: s}, nil
	r.conn.Before, r.conn.After = r.before, r.after
	r.due, r.failures, r.stalled = map[types.UID]time.Time{}, map[types.UID]int{}, map[world.Kind]moment{}

	options := lifecycle.Options{
		Manager: r.manager, ForeignPods: s.options.foreign, Admit: admit,
		ReactionBudget: intstr.FromInt(s.options.budget), OwnerExists: r.ownerExists, ReleaseOrphans: s.options.releaseOrphans,
		Exclusive:   s.options.exclusive && r.name != rival,
		Concurrency: 1, Now: s.world.Now, NewID: r.newID,
		Provisioning: provision.Options{Max: s.options.provision, Idle: time.Minute, JoinTimeout: 2 * time.Minute},
	}
	if r.name != rival && !s.options.bare {
		options.Checks = r.checks
	}
	if s.options.reservations {
		options.Sharing = queue.Policy{TypeLabel: typeLabel, Topology: []string{"zone"}}
	}
	var err error
	if r.engine, err = lifecycle.New(r.backends(), options); err != nil {
		panic(err)
	}
	r.engine.Notify(func(o paddock.Owner) { r.wake(o.UID) }, func() { r.wake(pool) })
	r.wakeAll()
}

func (r *replica) backends() lifecycle.Backends {
	c := r.conn
	b := lifecycle.Backends{Store: c.Store(), Isolator: c.Isolator(), Drainer: c.Drainer(), Queue: c.Queue(), Lease: r}
	if r.sim.options.provision > 0 && r.name != rival {
		b.Provisioner, b.Ledger = c.Provisioner(), c.Ledger()
	}
	if r.sim.options.reservations {
		b.Reservations = c.Reservations()
	}
	if r.sim.options.usage {
		b.Usage = c.Usage()
	}
	if r.sim.options.bare {
		return b
	}
	b.Workspace, b.Images, b.Caches, b.Volumes, b.Reporter = c.Workspace(), c.Images(), c.Caches(), c.Volumes(), c.Reporter()
	b.Checkers = map[string]check.Checker{check.BackendPod: c.Checker(), check.BackendSlurm: c.DrainingChecker()}
	b.Repairer = c.Repairer()
	if r.hasSteps() {
		b.Steps = []step.Definition{
			{Name: "fabric", Runner: c.StepRunner("fabric"), Place: step.BeforeChecks, Timeout: 20 * time.Second},
			{Name: "tune", Runner: c.StepRunner("tune"), Parallelism: 1},
		}
	}
	if r.sim.options.relay {
		b.Relay = c.Relay()
	}
	if r.sim.options.guard {
		b.Guard = c.Guard()
	}
	return b
}

// Term implements [queue.Lease]. The engine asks at the start of each round.
func (r *replica) Term(context.Context) (int64, error) {
	r.passes[len(r.passes)-1].round = reading
	if r.name == rival && !r.sim.options.noLease {
		return 0, nil
	}
	return 1, nil
}

// newID repeats an ID only if no record has used it, so that a pass that came to nothing leaves no trace.
func (r *replica) newID() string { return fmt.Sprintf("%s-%d", r.name, r.sim.updates[r.name]) }

func (r *replica) ownerExists(_ context.Context, owner paddock.Owner, fresh bool) (bool, error) {
	if !fresh && r.specs != nil {
		_, ok := r.specs[owner.UID]
		return ok, nil
	}
	c := r.sim.byUID(owner.UID)
	return c != nil && !c.gone, nil
}

// crash loses the process's memory and the status of its clusters.
func (r *replica) crash() {
	for _, c := range r.sim.clusters {
		if r.runs(c) {
			c.Status = lifecycle.Status{}
			for _, other := range r.sim.replicas {
				other.wake(c.Owner.UID)
			}
		}
	}
	r.start()
}

func (r *replica) runs(c *cluster) bool {
	return c.Owner.Manager == r.manager && (c.fixed == "" || c.fixed == r.name)
}

// sees returns a cluster as the replica's cache of them has it.
func (r *replica) sees(c *cluster) (lifecycle.Cluster, bool) {
	if r.specs != nil {
		old, ok := r.specs[c.Owner.UID]
		return old, ok
	}
	return c.Cluster, !c.gone
}

func (r *replica) wake(key types.UID) {
	if c := r.sim.byUID(key); key == pool || c != nil && r.runs(c) {
		r.due[key] = time.Time{}
	}
}

func (r *replica) wakeAll() {
	for _, key := range r.sim.keys() {
		r.wake(key)
	}
}

// keys returns all that a queue can hold, in a fixed order.
func (s *Sim) keys() []types.UID {
	keys := make([]types.UID, 0, len(s.clusters)+1)
	for _, c := range s.clusters {
		keys = append(keys, c.Owner.UID)
	}
	return append(keys, pool)
}

func (r *replica) stall(kind world.Kind) {
	if _, ok := r.stalled[kind]; !ok {
		r.stalled[kind] = r.sim.oracle.now()
		r.conn.Stall(kind)
	}
}

func (r *replica) stallSpecs() {
	if r.specs != nil {
		return
	}
	r.specs = map[types.UID]lifecycle.Cluster{}
	for _, c := range r.sim.clusters {
		if !c.gone {
			r.specs[c.Owner.UID] = c.Cluster
		}
	}
}

func (r *replica) lags() bool { return len(r.stalled) > 0 || r.specs != nil }

// resume brings all of its caches up to date.
func (r *replica) resume() {
	for kind := range world.Kinds {
		r.conn.Resume(kind)
	}
	clear(r.stalled)
	if r.specs == nil {
		return
	}
	for _, c := range r.sim.clusters {
		if old, ok := r.specs[c.Owner.UID]; ok == c.gone || old.Generation != c.Generation || !equality.Semantic.DeepEqual(old.Status, c.Status) {
			r.wake(c.Owner.UID)
		}
	}
	r.specs = nil
}

func (r *replica) hasSteps() bool {
	return r.sim.options.steps && !r.sim.options.stepsOff && r.name != rival
}

// switchSteps restarts the operators as a program that has the custom steps, or lacks them.
func (s *Sim) switchSteps(on bool) {
	if s.options.steps && s.options.stepsOff == on {
		s.options.stepsOff = !on
		for _, r := range s.replicas {
			r.start()
		}
	}
}

// switchExclusive restarts the operators with or without that option.
func (s *Sim) switchExclusive(on bool) {
	if s.options.exclusive != on {
		s.options.exclusive = on
		for _, r := range s.replicas {
			r.start()
		}
	}
}
