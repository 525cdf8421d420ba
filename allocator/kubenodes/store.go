// Package kubenodes keeps each node's record in an annotation of its
// Kubernetes Node. It needs no custom resource, writes record and fence in one
// patch, and leaves a released Node exactly as it was.
package kubenodes

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/internal/nodepatch"
	"github.com/paddock/paddock/kube"
)

// Options configure a [Store]. The zero value works.
type Options struct {
	// Pool selects the Nodes that can be claimed. The default is those with the [paddock.PoolLabel].
	Pool labels.Selector
	// RecordOnly leaves the fence to the engine's Isolator, for use with one of your own.
	RecordOnly bool
}

// Store is an [allocator.NodeStore] and a [paddock.Notifier].
type Store struct {
	opts      Options
	pool      string
	nodes     *kubecache.View[*kubecache.Node]
	byCluster *kubecache.Index[*kubecache.Node]
}

// New returns a store. It needs the rights to list, watch and patch Nodes.
func New(c *kube.Client, opts Options) (*Store, error) {
	nodes, err := kubecache.Of(c).Nodes()
	if err != nil {
		return nil, err
	}
	opts.Pool = kubecache.Pool(opts.Pool)
	return &Store{opts: opts, pool: opts.Pool.String(), nodes: nodes, byCluster: nodes.Index(clustersOf)}, nil
}

func clustersOf(n *kubecache.Node) []string {
	return []string{n.Labels[paddock.ClusterKey], n.Record.Owner.Label()}
}

// List implements [allocator.NodeStore].
func (s *Store) List(ctx context.Context, q allocator.Query) ([]allocator.Node, error) {
	found, err := s.find(ctx, q)
	if err != nil {
		return nil, err
	}
	list := make([]allocator.Node, len(found))
	for i, n := range found {
		list[i] = s.present(n)
	}
	return list, nil
}

func (s *Store) find(ctx context.Context, q allocator.Query) ([]*kubecache.Node, error) {
	if q.Cluster == "" && len(q.Names) > 0 {
		return s.named(ctx, q.Names, q.Fresh)
	}
	// No selector finds a record, and a node that is being wiped has no label.
	if q.Fresh {
		if err := s.nodes.CatchUp(ctx); err != nil {
			return nil, err
		}
	}
	if q.Cluster == "" {
		all, err := s.nodes.List(ctx)
		return slices.DeleteFunc(all, func(n *kubecache.Node) bool {
			_, labelled := n.Labels[paddock.ClusterKey]
			return n.Version == "" && !labelled && !s.inPool(n)
		}), err
	}
	held, err := s.byCluster.Get(ctx, q.Cluster)
	if err != nil || len(q.Names) == 0 {
		return held, err
	}
	named, err := s.named(ctx, q.Names, false)
	return kubecache.Union(held, named, func(n *kubecache.Node) string { return n.Name }), err
}

func (s *Store) named(ctx context.Context, names []string, fresh bool) ([]*kubecache.Node, error) {
	keys := kubecache.Keys(names)
	if fresh {
		if err := s.nodes.FetchAll(ctx, keys); err != nil {
			return nil, err
		}
	}
	found := make([]*kubecache.Node, 0, len(keys))
	for _, key := range keys {
		n, err := s.nodes.Get(ctx, key)
		if err != nil {
			return nil, err
		}
		if n != nil {
			found = append(found, n)
		}
	}
	return found, nil
}

func (s *Store) inPool(n *kubecache.Node) bool { return s.opts.Pool.Matches(labels.Set(n.Labels)) }

func (s *Store) present(n *kubecache.Node) allocator.Node {
	node := n.Node
	node.InPool, node.Pool, node.HoldsFence = s.inPool(n), s.pool, !s.opts.RecordOnly
	return node
}

// Update implements [allocator.NodeStore]. A claim also conflicts with the
// node's having left the pool.
func (s *Store) Update(ctx context.Context, c allocator.Change) (allocator.Node, error) {
	record, err := allocator.Encode(c.Record)
	if err != nil {
		return allocator.Node{}, fmt.Errorf("node %q: %w", c.From.Name, err)
	}
	claim := c.From.InPool && c.From.Record.Owner.UID == "" && c.Record.Owner.UID != ""
	node, err := nodepatch.Apply(ctx, s.nodes, c.From.NodeRef, func(p *nodepatch.Patch) error {
		if p.Node.Version != c.From.Version {
			return fmt.Errorf("its record %w", paddock.ErrConflict)
		}
		if claim {
			if !s.inPool(p.Node) {
				return fmt.Errorf("its place in the pool %w", paddock.ErrConflict)
			}
			requirements, _ := s.opts.Pool.Requirements()
			for _, r := range requirements {
				p.KeepLabel(r.Key())
			}
		}
		p.SetAnnotation(paddock.ClaimAnnotation, record)
		if !s.opts.RecordOnly {
			p.SetFence(c.Fence)
		}
		return nil
	})
	if err != nil {
		return allocator.Node{}, err
	}
	return s.present(node), nil
}

// Notify implements [paddock.Notifier]. Heartbeats and changes to a node's
// images, fence taints, other annotations or conditions' messages cause no event.
func (s *Store) Notify(fn func(paddock.Event)) {
	s.nodes.OnChange(func(before, after *kubecache.Node) {
		if before != nil && after != nil && before.Version == after.Version && kubecache.SameMachine(before, after) {
			return
		}
		var last paddock.Event
		for _, n := range [...]*kubecache.Node{before, after} {
			if n == nil {
				continue
			}
			if event := (paddock.Event{Owner: n.Record.Owner.UID, Node: n.Name, Pool: true}); event != last {
				fn(event)
				last = event
			}
		}
	})
}
