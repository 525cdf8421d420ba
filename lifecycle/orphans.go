package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/internal/pace"
	"github.com/paddock/paddock/lifecycle/internal/plan"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
	"github.com/paddock/paddock/lifecycle/internal/wake"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/warmup"
)

// remnant is what is known of a cluster from the traces that it left.
type remnant struct {
	owner      paddock.Owner
	namespace  string
	generation int64
	nodes      int
}

// orphans is what a pool pass has found out and done about clusters that are gone.
type orphans struct {
	base.Notes
	// holding are those that still hold nodes.
	holding []paddock.Owner
	actions []Action
	// after is when to look again.
	after time.Duration
	// outOfTime says that some work of the pass has been slow. putOff is the first orphan that is left to the next pass for that.
	outOfTime bool
	putOff    types.UID
}

// collectOrphans reports this manager's clusters that are gone, and releases them
// if asked to. What one left besides nodes is removed in any case.
// It begins where the last pass ran out of time, so that each has its turn.
func (e *Engine) collectOrphans(ctx context.Context, seen *plan.PoolObservation, outOfTime bool) orphans {
	o := orphans{outOfTime: outOfTime}
	if e.opts.OwnerExists == nil {
		return o
	}
	remnants, err := e.remnants(ctx, seen)
	if err != nil {
		o.Report("", step.Release, reason.BackendError, err.Error())
	}
	first := max(0, slices.IndexFunc(remnants, func(r *remnant) bool { return r.owner.UID == e.poolMemory.nextOrphan }))
	for _, r := range slices.Concat(remnants[first:], remnants[:first]) {
		if err := e.collect(ctx, r, &o); err != nil {
			o.Report("", step.Release, reason.BackendError, fmt.Sprintf("cluster %q: %v", r.owner.String(), err))
		}
	}
	slices.SortFunc(o.holding, wake.CompareOwners)
	return o
}

func (e *Engine) collect(ctx context.Context, r *remnant, o *orphans) error {
	if gone, err := e.gone(ctx, r.owner); !gone {
		return err
	}
	if r.nodes == 0 && !e.opts.ReleaseOrphans {
		// What one with no nodes has left is removed, so a cache that has yet to show a claim would have that released.
		list, err := e.list(ctx, allocator.Query{Cluster: r.owner.Label(), Fresh: true})
		if err != nil {
			return err
		}
		for i := range list {
			r.add(&list[i].Record)
		}
	}
	if r.nodes > 0 {
		o.holding = append(o.holding, r.owner)
		o.Report("", step.Release, reason.Orphaned, fmt.Sprintf("cluster %q (UID %s) is gone and still holds %d nodes", r.owner.String(), r.owner.UID, r.nodes))
	}
	if o.outOfTime {
		o.putOff, o.after = cmp.Or(o.putOff, r.owner.UID), pace.AtOnce
		return nil
	}
	orphan := r.cluster()
	if r.nodes > 0 && !e.opts.ReleaseOrphans {
		orphan = r.onHold()
	}
	began := e.now()
	result, err := e.reconcile(ctx, orphan, true)
	o.outOfTime = e.now().Sub(began) >= passTime
	o.actions = append(o.actions, result.Actions...)
	o.after = pace.Sooner(o.after, result.RequeueAfter)
	if orphan.Deleting {
		o.Problems = append(o.Problems, result.Status.Problems...)
	}
	return err
}

// add counts a node, if it is the cluster's.
func (r *remnant) add(record *allocator.Record) {
	if record.Owner.UID == r.owner.UID {
		r.namespace, r.generation, r.nodes = record.Namespace, max(r.generation, record.Generation), r.nodes+1
	}
}

// cluster is a deletion that destroys nothing.
func (r *remnant) cluster() Cluster {
	return Cluster{Owner: r.owner, Generation: r.generation, Deleting: true, Spec: Spec{Namespace: r.namespace, Nodes: Nodes{Count: new(int32)}}}
}

// onHold is a refused spec, under which fences and the guard follow the records and nothing else changes.
func (r *remnant) onHold() Cluster {
	c := r.cluster()
	c.Deleting, c.Faults = false, field.ErrorList{field.NotFound(specPath, r.owner.String())}
	return c
}

func (e *Engine) gone(ctx context.Context, owner paddock.Owner) (bool, error) {
	for _, fresh := range []bool{false, true} {
		if exists, err := e.opts.OwnerExists(ctx, owner, fresh); exists || err != nil {
			return false, err
		}
	}
	return true, nil
}

// remnants returns every cluster of this manager of which anything is found.
func (e *Engine) remnants(ctx context.Context, seen *plan.PoolObservation) ([]*remnant, error) {
	found := map[types.UID]*remnant{}
	note := func(owner paddock.Owner) *remnant {
		if found[owner.UID] == nil {
			found[owner.UID] = &remnant{owner: owner}
		}
		return found[owner.UID]
	}
	for _, n := range seen.Nodes {
		if rec := &n.Record; rec.Owner.UID != "" && rec.Owner.Manager == e.opts.Manager {
			note(rec.Owner).add(rec)
		}
	}
	for i := range seen.Tickets {
		if t := &seen.Tickets[i]; t.Owner.Manager == e.opts.Manager {
			r := note(t.Owner)
			r.generation = max(r.generation, t.Generation)
		}
	}
	owners, err := e.nodelessOwners(ctx)
	for _, owner := range owners {
		note(owner)
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *remnant) int { return wake.CompareOwners(a.owner, b.owner) }), err
}

// nodelessOwners returns the owners of this manager's workspaces, volumes and guards.
func (e *Engine) nodelessOwners(ctx context.Context) (owners []paddock.Owner, err error) {
	b, everyone := &e.backends, paddock.Owner{Manager: e.opts.Manager}
	if b.Workspace != nil {
		if owners, err = b.Workspace.Owners(ctx, everyone.Manager); err != nil {
			return nil, fmt.Errorf("list workspaces: %w", err)
		}
	}
	if b.Volumes != nil {
		volumes, err := b.Volumes.List(ctx, everyone)
		if err != nil {
			return nil, fmt.Errorf("list volumes: %w", err)
		}
		for _, v := range volumes {
			if v.State != warmup.VolumeRemoved {
				owners = append(owners, v.Owner)
			}
		}
	}
	if b.Guard != nil {
		guards, err := b.Guard.List(ctx, everyone)
		if err != nil {
			return nil, fmt.Errorf("list guards: %w", err)
		}
		for _, g := range guards {
			owners = append(owners, g.Owner)
		}
	}
	return owners, nil
}
