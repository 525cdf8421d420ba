package lifecycle

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/internal/digest"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/lifecycle/internal/line"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/plan/health"
	"github.com/paddock/paddock/lifecycle/internal/wake"
	"github.com/paddock/paddock/lifecycle/step"
)

// Engine reconciles clusters. Its methods may be called concurrently, except
// that one cluster, and the pool, each have one pass at a time.
type Engine struct {
	backends Backends
	opts     Options
	// poll is the shortest interval that a backend asks for, or zero.
	poll time.Duration

	router     *wake.Router
	doubts     doubts
	memories   memories
	poolMemory poolMemory
	checkAges  checkAges
	stopping   stoppingPods
	told       line.Told
	supply     supply
	scheduler  scheduler
	meter      meter
}

// New returns an engine. It does nothing until one of its methods is called.
func New(b Backends, opts Options) (*Engine, error) {
	opts = opts.WithDefaults()
	if opts.Now == nil {
		opts.Now = wallClock
	}
	if opts.NewID == nil {
		opts.NewID = rand.Text
	}
	if err := validateSetup(&b, &opts).ToAggregate(); err != nil {
		return nil, fmt.Errorf("lifecycle: %w", err)
	}
	b.Checkers = maps.Clone(b.Checkers)
	b.Steps = slices.Clone(b.Steps)
	for i := range b.Steps {
		b.Steps[i] = stepWithDefaults(b.Steps[i])
	}
	e := &Engine{
		backends: b, opts: opts,
		doubts:    doubts{failures: map[string]int{}},
		memories:  memories{byOwner: map[types.UID]*clusterMemory{}},
		checkAges: checkAges{known: map[string]time.Time{}},
		stopping:  stoppingPods{stopBy: map[types.UID]time.Time{}},
	}
	if b.Queue == nil {
		e.backends.Queue = &line.Memory{}
	}
	e.router = wake.New(e.poolOwner().UID, line.Followers)
	e.subscribe()
	return e, nil
}

// WithDefaults returns the options with the default of each policy, limit and time that is zero.
func (opts Options) WithDefaults() Options {
	opts.ForeignPods = cmp.Or(opts.ForeignPods, isolation.Wait)
	opts.ReactionBudget = cmp.Or(opts.ReactionBudget, intstr.FromString("10%"))
	opts.StuckTimeout = cmp.Or(opts.StuckTimeout, 5*time.Minute)
	opts.Concurrency = cmp.Or(opts.Concurrency, 16)
	opts.MaxAfter = cmp.Or(opts.MaxAfter, time.Hour)
	opts.MaxNotice = cmp.Or(opts.MaxNotice, 10*time.Minute)
	opts.MaxGrace = cmp.Or(opts.MaxGrace, 30*time.Second)
	opts.MaxKeep = cmp.Or(opts.MaxKeep, 7*24*time.Hour)
	opts.Sharing.TypeLabel = cmp.Or(opts.Sharing.TypeLabel, corev1.LabelInstanceTypeStable)
	if opts.Sharing.Topology == nil {
		opts.Sharing.Topology = []string{corev1.LabelTopologyZone}
	}
	if !opts.NoFairShare {
		opts.Sharing.HalfLife = cmp.Or(opts.Sharing.HalfLife, 7*24*time.Hour)
	}
	opts.Provisioning.Idle = cmp.Or(opts.Provisioning.Idle, 10*time.Minute)
	opts.Provisioning.JoinTimeout = cmp.Or(opts.Provisioning.JoinTimeout, 15*time.Minute)
	return opts
}

var wallClock = time.Now

func validateSetup(b *Backends, opts *Options) field.ErrorList {
	var f faults
	if b.Store == nil || b.Isolator == nil || b.Drainer == nil {
		f.add(field.Required(field.NewPath("Backends"), "set Store, Isolator and Drainer"))
	}
	for _, name := range slices.Sorted(maps.Keys(b.Checkers)) {
		at := field.NewPath("Backends", "Checkers").Key(name)
		f.format(at, name, validation.IsDNS1123Label)
		if b.Checkers[name] == nil {
			f.add(field.Required(at, "must not be nil"))
		}
	}
	f.stepDefinitions(field.NewPath("Backends", "Steps"), b.Steps)
	at := field.NewPath("Options")
	if opts.Manager == "" {
		f.add(field.Required(at.Child("Manager"), "name the program that embeds Paddock"))
	}
	f.format(at.Child("Manager"), opts.Manager, validation.IsValidLabelValue)
	oneOf(&f, at.Child("ForeignPods"), opts.ForeignPods, isolation.Wait, isolation.Evict, isolation.Ignore)
	f.tolerations(at.Child("Tolerations"), opts.Tolerations)
	if n, err := intstr.GetScaledValueFromIntOrPercent(&opts.ReactionBudget, 100, false); err != nil || n < 0 {
		f.add(field.Invalid(at.Child("ReactionBudget"), opts.ReactionBudget.String(), "must be a count or a percentage such as 10%"))
	}
	f.sharing(at.Child("Sharing"), &opts.Sharing)
	if opts.NoFairShare && opts.Sharing.HalfLife != 0 {
		f.add(field.Forbidden(at.Child("Sharing", "HalfLife"), "NoFairShare leaves it no use"))
	}
	if opts.ReleaseOrphans && opts.OwnerExists == nil {
		f.add(field.Required(at.Child("OwnerExists"), "ReleaseOrphans needs it"))
	}
	for _, limit := range []struct {
		name  string
		value time.Duration
	}{
		{"StuckTimeout", opts.StuckTimeout}, {"MaxAfter", opts.MaxAfter}, {"MaxNotice", opts.MaxNotice}, {"MaxGrace", opts.MaxGrace},
		{"MaxKeep", opts.MaxKeep}, {"Sharing.HalfLife", opts.Sharing.HalfLife},
		{"Provisioning.Idle", opts.Provisioning.Idle}, {"Provisioning.JoinTimeout", opts.Provisioning.JoinTimeout},
	} {
		if limit.value < 0 {
			f.add(field.Invalid(at.Child(limit.name), limit.value.String(), "must not be negative"))
		}
	}
	if b.Provisioner != nil && (opts.Provisioning.Max < 1 || opts.Provisioning.Max > maxNodes) {
		f.add(field.Invalid(at.Child("Provisioning", "Max"), opts.Provisioning.Max, "a provisioner needs a limit, from 1 to 5000 machines"))
	}
	if b.Provisioner != nil && b.Ledger == nil {
		f.add(field.Required(field.NewPath("Backends", "Ledger"), "a provisioner needs one"))
	}
	if opts.Concurrency < 0 {
		f.add(field.Invalid(at.Child("Concurrency"), opts.Concurrency, "must not be negative"))
	}
	return field.ErrorList(f)
}

func (f *faults) sharing(at *field.Path, policy *queue.Policy) {
	f.format(at.Child("TypeLabel"), policy.TypeLabel, validation.IsQualifiedName)
	levels := map[string]bool{policy.TypeLabel: true}
	for i, label := range policy.Topology {
		f.format(at.Child("Topology").Index(i), label, validation.IsQualifiedName)
		f.unique(at.Child("Topology").Index(i), label, levels)
	}
}

func (f *faults) stepDefinitions(at *field.Path, steps []step.Definition) {
	names := map[string]bool{}
	for i, d := range steps {
		at := at.Index(i)
		f.format(at.Child("Name"), d.Name, validation.IsDNS1123Label)
		f.unique(at.Child("Name"), d.Name, names)
		oneOf(f, at.Child("Place"), d.Place, step.BeforeChecks, step.BeforePull, step.BeforeWarmups, step.BeforeOpen)
		if d.Runner == nil {
			f.add(field.Required(at.Child("Runner"), "must not be nil"))
		}
		if d.Timeout < 0 || d.Parallelism < 0 {
			f.add(field.Invalid(at, d.Name, "Timeout and Parallelism must not be negative"))
		}
	}
}

func (e *Engine) subscribe() {
	b := &e.backends
	sources := []any{
		b.Store, b.Isolator, b.Drainer, b.Workspace, b.Guard, b.Images, b.Caches, b.Volumes, b.Relay, b.Reporter, e.opts.Checks,
		b.Repairer, b.Queue, b.Lease, b.Reservations, b.Provisioner, b.Ledger,
	}
	for _, name := range slices.Sorted(maps.Keys(b.Checkers)) {
		sources = append(sources, b.Checkers[name])
	}
	for _, d := range b.Steps {
		sources = append(sources, d.Runner)
	}
	for _, source := range sources {
		if n, ok := source.(paddock.Notifier); ok {
			n.Notify(e.router.Dispatch)
		}
		if p, ok := source.(paddock.Poller); ok {
			e.poll = pace.Sooner(e.poll, p.PollInterval())
		}
	}
}

// Notify subscribes to wake-ups. The engine calls cluster when a cluster that it
// has reconciled needs another pass, and pool when the pool does. Neither may
// block, and either may be nil.
func (e *Engine) Notify(cluster func(paddock.Owner), pool func()) {
	e.router.Subscribe(cluster, pool)
}

// Forget frees what the engine remembers of a cluster that vanished before it
// was released, and wakes the pool pass to look for what it left.
func (e *Engine) Forget(owner types.UID) {
	e.forget(owner)
	if memory, ok := e.backends.Queue.(*line.Memory); ok {
		memory.Forget(owner)
	}
	e.router.Dispatch(paddock.Event{Pool: true})
}

func (e *Engine) forget(owner types.UID) {
	e.router.Forget(owner)
	e.memories.forget(owner)
	e.told.Forget(owner)
	e.backends.Drainer.Unwatch(owner)
	if e.backends.Volumes != nil {
		e.backends.Volumes.Unwatch(owner)
	}
}

// now is cut to what a record keeps.
func (e *Engine) now() time.Time { return e.opts.Now().UTC().Truncate(time.Millisecond) }

// poolOwner stands in as the owner of the pool's own tasks.
func (e *Engine) poolOwner() paddock.Owner {
	return paddock.Owner{Manager: e.opts.Manager, Name: "pool", UID: types.UID("pool-" + digest.Of(e.opts.Manager))}
}

func (e *Engine) setting(owner paddock.Owner, now time.Time, checks health.Checks) plan.Setting {
	s := plan.Setting{
		Pass: base.Pass{Now: now, Owner: owner, StuckTimeout: e.opts.StuckTimeout}, Exclusive: e.opts.Exclusive,
		Checks: checks, CacheRoot: e.backends.cacheRoot(), UndoTimeouts: map[string]time.Duration{},
	}
	for _, d := range e.backends.Steps {
		s.UndoTimeouts[d.Name] = d.Timeout
	}
	return s
}
