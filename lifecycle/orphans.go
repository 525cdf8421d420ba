package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/warmup"
)

// remnant is what is known of a cluster from the traces that it left.
type remnant struct {
	owner      paddock.Owner
	namespace  string
	generation int64
	nodes      int
}

// collectOrphans reports this manager's clusters that are gone, and releases them
// if asked to. What one left besides nodes is removed in any case. It returns
// when to look again.
func (e *Engine) collectOrphans(ctx context.Context, p *poolPlanner, result *PoolResult) (after time.Duration) {
	if e.opts.OwnerExists == nil {
		return 0
	}
	remnants, err := e.remnants(ctx, p.nodes)
	if err != nil {
		p.problem("", stepRelease, "BackendError", err.Error())
	}
	for _, r := range remnants {
		gone, err := e.gone(ctx, r.owner)
		if err == nil && gone && r.nodes > 0 {
			result.Orphans = append(result.Orphans, r.owner)
			p.problem("", stepRelease, "Orphaned", fmt.Sprintf("cluster %q (UID %s) is gone and still holds %d nodes", r.owner.String(), r.owner.UID, r.nodes))
		}
		if err == nil && gone && (r.nodes == 0 || e.opts.ReleaseOrphans) {
			var released Result
			released, err = e.reconcile(ctx, r.cluster(), true)
			result.Actions = append(result.Actions, released.Actions...)
			p.problems = append(p.problems, released.Status.Problems...)
			after = sooner(after, released.RequeueAfter)
		} else if err == nil && gone {
			var held Result
			held, err = e.reconcile(ctx, r.onHold(), true)
			result.Actions = append(result.Actions, held.Actions...)
		}
		if err != nil {
			p.problem("", stepRelease, "BackendError", fmt.Sprintf("cluster %q: %v", r.owner.String(), err))
		}
	}
	return after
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
func (e *Engine) remnants(ctx context.Context, nodes []*node) ([]*remnant, error) {
	found := map[types.UID]*remnant{}
	note := func(owner paddock.Owner) *remnant {
		if found[owner.UID] == nil {
			found[owner.UID] = &remnant{owner: owner}
		}
		return found[owner.UID]
	}
	for _, n := range nodes {
		if rec := &n.Record; rec.Owner.UID != "" && rec.Owner.Manager == e.opts.Manager {
			r := note(rec.Owner)
			r.namespace, r.generation, r.nodes = rec.Namespace, max(r.generation, rec.Generation), r.nodes+1
		}
	}
	owners, err := e.nodelessOwners(ctx)
	for _, owner := range owners {
		note(owner)
	}
	return slices.SortedFunc(maps.Values(found), func(a, b *remnant) int { return compareOwners(a.owner, b.owner) }), err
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
