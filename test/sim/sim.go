package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/world"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle"
)

// Sim is a world, the operators that run in it, and the oracle that watches them.
type Sim struct {
	// Transcript, if set, receives what commands and passes have to say.
	Transcript *strings.Builder
	// Verbose adds to the transcript what happens during "converge".
	Verbose bool
	// Calls counts the backend calls so far, and Writes the writes that succeeded.
	Calls, Writes int
	// Trace, if set, is told of each call before it is made.
	Trace func(world.Call)

	ctx      context.Context
	world    *world.World
	options  options
	replicas []*replica
	// updates counts the records that each replica has written, also before it was last stopped.
	updates map[string]int
	// clusters are all that ever existed, oldest first.
	clusters []*cluster
	checks   []check.Definition
	// planned holds what to do just before a call, by its number or its name.
	planned map[string]plan
	// vanished and relabelled say that a cluster has gone without a release, and that a node has changed its labels.
	vanished, relabelled bool
	slow                 slowness
	oracle               oracle
	script               []string
	// passing made the last call, and steps counts those in which a kubelet did something.
	passing *pass
	steps   int
	err     error
}

// slowness makes each call of one method take time, as a webhook that hangs does.
type slowness struct {
	call string
	by   time.Duration
}

type options struct {
	inventory, guard, releaseOrphans bool
	foreign                          isolation.ForeignPodPolicy
	budget                           int
	// steps gives the main program custom steps, and stepsOff takes them away again.
	steps, stepsOff bool
	// exclusive has the main program close idle nodes.
	exclusive bool
	// reservations gives every program the backend for them.
	reservations bool
	// usage gives every program the store of usage.
	usage bool
	// relay lets every program copy caches between nodes.
	relay bool
	// noLease has every program schedule, as if each held the pool's lease.
	noLease bool
	// provision is how many machines the main program may buy.
	provision int
	// bare leaves out every backend that is optional.
	bare bool
}

// cluster is the embedder's object.
type cluster struct {
	lifecycle.Cluster
	gone bool
	// fixed is the only replica that runs it, or empty for all of its manager's.
	fixed string
	// specs are all that it has had.
	specs []lifecycle.Spec
}

// New returns a simulation with an empty pool.
func New(ctx context.Context) *Sim {
	return &Sim{ctx: ctx, options: options{foreign: isolation.Wait, budget: 1}, planned: map[string]plan{}, updates: map[string]int{}}
}

// boot makes the world, once the options are known.
func (s *Sim) boot() {
	if s.world == nil {
		s.world = world.New(s.options.inventory)
		s.oracle = newOracle(s)
		s.replica(primary)
	}
}

// Err returns the first broken promise or bad command, with the script that led to it.
func (s *Sim) Err() error {
	if s.err == nil {
		return nil
	}
	return fmt.Errorf("%w\n\nafter:\n> %s", s.err, strings.Join(s.script, "\n> "))
}

func (s *Sim) failf(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
		s.printf("BROKEN: %v", s.err)
	}
}

func (s *Sim) printf(format string, args ...any) {
	if s.Transcript != nil {
		s.Transcript.WriteString(strings.TrimRight(fmt.Sprintf(format, args...), " ") + "\n")
	}
}

// find returns the cluster of that name that exists, or nil.
func (s *Sim) find(name string) *cluster {
	for _, c := range s.clusters {
		if !c.gone && c.Owner.String() == name {
			return c
		}
	}
	return nil
}

func (s *Sim) byUID(uid types.UID) *cluster {
	if i := slices.IndexFunc(s.clusters, func(c *cluster) bool { return c.Owner.UID == uid }); i >= 0 {
		return s.clusters[i]
	}
	return nil
}

// edited starts a new generation of a cluster.
func (s *Sim) edited(c *cluster) {
	c.Generation++
	c.specs = append(c.specs, c.Spec)
	for _, r := range s.replicas {
		r.wake(c.Owner.UID)
	}
}

// remove takes a cluster's object away, as the API server does once its finalizer is off.
func (s *Sim) remove(c *cluster) {
	c.gone = true
	for _, r := range s.replicas {
		r.wake(c.Owner.UID)
	}
}

// refusedCount is the size of cluster that the platform's Admit refuses.
const refusedCount = 99

func admit(_ context.Context, c lifecycle.Cluster) error {
	if n := c.Spec.Nodes.Count; n != nil && *n >= refusedCount {
		return errors.New("the quota is 98 nodes")
	}
	return nil
}

// checkSource gives one engine the platform's checks.
type checkSource struct {
	sim    *Sim
	notify []func(paddock.Event)
}

func (c *checkSource) Definitions(context.Context) ([]check.Definition, error) {
	return c.sim.checks, nil
}

func (c *checkSource) Notify(f func(paddock.Event)) { c.notify = append(c.notify, f) }

func (s *Sim) setChecks(defs []check.Definition) {
	s.checks = defs
	for _, r := range s.replicas {
		for _, f := range r.checks.notify {
			f(paddock.Event{All: true})
		}
	}
}

// releasing reports whether a cluster asks to hold nothing.
func releasing(c *lifecycle.Cluster, now time.Time) bool {
	return c.Deleting || c.Spec.DesiredState == lifecycle.Released || c.Spec.TTL != nil && !now.Before(c.Owner.Created.Add(c.Spec.TTL.Duration))
}

// over reports whether a cluster is to hold nothing, by its spec or because it has ended.
func (s *Sim) over(c *cluster) bool {
	truth := s.oracle.truth()
	t := truth.Ticket(c.Owner.UID)
	return releasing(&c.Cluster, truth.Now) || t.Ended == queue.DurationOver
}

func durationOf(d *metav1.Duration, otherwise time.Duration) time.Duration {
	if d == nil {
		return otherwise
	}
	return d.Duration
}
