package kubeisolation

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/kubecache"
	"github.com/paddock/paddock/internal/nodepatch"
	"github.com/paddock/paddock/isolation"
	"github.com/paddock/paddock/kube"
)

// epochAnnotation holds the epoch of the last Set, in decimal.
const epochAnnotation = "paddock.dev/epoch"

// Isolator is an [isolation.Isolator] that labels and taints Nodes.
type Isolator struct {
	nodes *kubecache.View[*kubecache.Node]
}

// NewIsolator returns an isolator. It needs the rights to list, watch and patch Nodes.
func NewIsolator(c *kube.Client) (*Isolator, error) {
	nodes, err := kubecache.Of(c).Nodes()
	if err != nil {
		return nil, err
	}
	return &Isolator{nodes}, nil
}

// Observe implements [isolation.Isolator].
func (i *Isolator) Observe(ctx context.Context, nodes []paddock.NodeRef) ([]isolation.FenceState, error) {
	states := make([]isolation.FenceState, len(nodes))
	for n, ref := range nodes {
		node, err := i.nodes.Get(ctx, kubecache.Key{Name: ref.Name})
		if err != nil {
			return nil, err
		}
		if node == nil || node.UID != ref.UID {
			states[n].Gone = true
		} else {
			states[n] = fenceState(node)
		}
		states[n].Node = ref
	}
	return states, nil
}

func fenceState(node *kubecache.Node) isolation.FenceState {
	fence, intact := nodepatch.FenceOf(node)
	return isolation.FenceState{Node: node.NodeRef, Fence: fence, Epoch: epochOf(node), Damaged: !intact}
}

// epochOf takes a mangled epoch for none, so that the next Set mends it.
func epochOf(node *kubecache.Node) int64 {
	if text := node.Annotations[epochAnnotation]; text != "" {
		if epoch, err := strconv.ParseUint(text, 10, 62); err == nil {
			return int64(epoch)
		}
	}
	return 0
}

// Set implements [isolation.Isolator].
func (i *Isolator) Set(ctx context.Context, from isolation.FenceState, to paddock.Fence, epoch int64) error {
	if epoch <= from.Epoch {
		return fmt.Errorf("node %q: the new epoch %d is not above %d", from.Node, epoch, from.Epoch)
	}
	_, err := nodepatch.Apply(ctx, i.nodes, from.Node, func(p *nodepatch.Patch) error {
		if epochOf(p.Node) != from.Epoch {
			return fmt.Errorf("its fence %w", paddock.ErrConflict)
		}
		p.SetAnnotation(epochAnnotation, strconv.FormatInt(epoch, 10))
		p.SetFence(to)
		return nil
	})
	return err
}

// Notify implements [paddock.Notifier].
func (i *Isolator) Notify(fn func(paddock.Event)) {
	i.nodes.OnChange(func(before, after *kubecache.Node) {
		if before == nil || after == nil || fenceState(before) != fenceState(after) {
			fn(paddock.Event{Node: cmp.Or(after, before).Name, Pool: true})
		}
	})
}
