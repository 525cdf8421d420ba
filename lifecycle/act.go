package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
)

// These bound a pass, so that it soon sees an edit, reports progress and frees its worker.
const (
	maxOps = 512
	// maxTidyOps applies while other work is under way, which tidying must not delay.
	maxTidyOps = 32
	// maxChores is how many finished tasks may wait until that work is done.
	maxChores = 4096
)

// pick chooses the ops of this pass. After passes that failed, it starts
// further along, so that ops that keep failing cannot crowd out the others.
func pick(ops []op, failedPasses, tidy int) []op {
	var urgent, chores []op
	var seal *op
	claims := 0
	for i, o := range ops {
		switch {
		case o.seals:
			seal = &ops[i]
		case o.tidy:
			chores = append(chores, o)
		default:
			urgent = append(urgent, o)
			claims += count(o.Verb == VerbClaim)
		}
	}
	picked := window(urgent, failedPasses, maxOps)
	for _, o := range picked {
		claims -= count(o.Verb == VerbClaim)
	}
	if room := min(tidy, maxOps-len(picked)); room > 0 {
		picked = append(picked, window(chores, failedPasses, room)...)
	}
	if seal != nil && claims == 0 {
		picked = append(picked, *seal)
	}
	return picked
}

func window(ops []op, turn, size int) []op {
	if len(ops) <= size {
		return ops
	}
	from := turn * size % len(ops)
	return slices.Concat(ops[from:], ops[:from])[:size]
}

// act runs ops side by side, and a sealing claim after them.
func (e *Engine) act(ctx context.Context, ops []op) []Action {
	e.confirm(ctx, ops)
	rest := ops
	if last := len(ops) - 1; last >= 0 && ops[last].seals {
		rest = ops[:last]
	}
	var group errgroup.Group
	group.SetLimit(e.opts.Concurrency)
	for i := range rest {
		if o := &rest[i]; e.opts.Concurrency == 1 {
			e.run(ctx, o)
		} else {
			group.Go(func() error { e.run(ctx, o); return nil })
		}
	}
	_ = group.Wait() // Each op has its own error.
	if len(rest) < len(ops) {
		if slices.ContainsFunc(rest, func(o op) bool { return o.Verb == VerbClaim && o.Err != nil }) {
			return actionsOf(rest)
		}
		e.run(ctx, &ops[len(rest)])
	}
	return actionsOf(ops)
}

func actionsOf(ops []op) []Action {
	var actions []Action
	for i := range ops {
		actions = append(actions, ops[i].Action)
	}
	return actions
}

func (e *Engine) run(ctx context.Context, o *op) {
	if o.Err == nil {
		o.Err = ctx.Err()
	}
	if o.Err == nil && o.do != nil {
		o.Err = o.do(ctx, &e.backends)
	}
	var no *paddock.RefusedError
	switch {
	case o.Err == nil && o.change != nil:
		o.Err = e.apply(ctx, o.change)
	case o.refused != nil && errors.As(o.Err, &no):
		// If the refusal cannot be stored, the only loss is an early retry.
		o.change = o.refused(no)
		_ = e.apply(ctx, o.change)
	}
}

func (e *Engine) apply(ctx context.Context, c *change) error {
	fence := c.record.Fence()
	if c.update {
		if _, err := e.backends.Store.Update(ctx, allocator.Change{From: *c.from, Record: c.record, Fence: fence}); err != nil {
			e.memory.doubt(c.from.Name)
			return err
		}
	}
	if c.set {
		return e.backends.Isolator.Set(ctx, c.fence, fence, c.record.Epoch)
	}
	return nil
}

// confirm fails the ops whose grounds an uncached read does not bear out.
func (e *Engine) confirm(ctx context.Context, ops []op) {
	var owned []*op
	counted := map[string][]*op{}
	for i := range ops {
		if o := &ops[i]; o.owned != nil {
			owned = append(owned, o)
		} else if o.empty != nil {
			counted[o.namespace] = append(counted[o.namespace], o)
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(counted)) {
		e.confirmEmpty(ctx, namespace, counted[namespace])
	}
	if len(owned) > 0 {
		e.confirmOwned(ctx, owned)
	}
}

func nodeNames(ops []*op) []string {
	names := make([]string, len(ops))
	for i, o := range ops {
		names[i] = o.Node
	}
	return distinct(names)
}

func (e *Engine) confirmEmpty(ctx context.Context, namespace string, ops []*op) {
	pods, err := e.backends.Drainer.Pods(ctx, isolation.PodQuery{Nodes: nodeNames(ops), Namespace: namespace, Fresh: true})
	onNode := map[string][]isolation.Pod{}
	for _, pod := range pods {
		onNode[pod.Node] = append(onNode[pod.Node], pod)
	}
	for _, o := range ops {
		if err != nil {
			o.Err = fmt.Errorf("count pods: %w", err)
		} else if slices.ContainsFunc(onNode[o.Node], func(pod isolation.Pod) bool { return o.empty(&pod) }) {
			o.Err = fmt.Errorf("the node's pods have %w", paddock.ErrConflict)
		}
	}
}

func (e *Engine) confirmOwned(ctx context.Context, ops []*op) {
	list, err := e.list(ctx, allocator.Query{Names: nodeNames(ops), Fresh: true})
	now := map[paddock.NodeRef]*allocator.Node{}
	for i := range list {
		now[list[i].NodeRef] = &list[i]
	}
	for _, o := range ops {
		was, is := o.owned, now[o.owned.NodeRef]
		if err != nil {
			o.Err = err
		} else if is == nil || is.Version != was.Version || is.Labels[paddock.ClusterKey] != was.Labels[paddock.ClusterKey] {
			o.Err = fmt.Errorf("the node has %w", paddock.ErrConflict)
		}
	}
}
