package lifecycle

// This file tests the preconditions of writes that a stale cache would make dangerous.

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/isolation"
)

// confirm fails the writes whose grounds an uncached read does not bear out.
func (e *Engine) confirm(ctx context.Context, lists ...[]outcome) {
	var ifUnchanged, ifGone []*outcome
	ifEmpty := map[string][]*outcome{}
	for _, writes := range lists {
		for i := range writes {
			o := &writes[i]
			if o.IfUnchanged != nil {
				ifUnchanged = append(ifUnchanged, o)
			}
			if o.IfGone != "" {
				ifGone = append(ifGone, o)
			}
			if o.IfEmpty != nil {
				namespace := o.IfEmpty.Namespace
				ifEmpty[namespace] = append(ifEmpty[namespace], o)
			}
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(ifEmpty)) {
		e.confirmEmpty(ctx, namespace, ifEmpty[namespace])
	}
	if len(ifUnchanged) > 0 {
		e.confirmUnchanged(ctx, ifUnchanged)
	}
	if len(ifGone) > 0 {
		e.confirmGone(ctx, ifGone)
	}
}

func nodeNames(writes []*outcome) []string {
	names := make([]string, len(writes))
	for i, o := range writes {
		names[i] = o.Node
	}
	return distinct(names)
}

func (e *Engine) confirmEmpty(ctx context.Context, namespace string, writes []*outcome) {
	pods, err := e.backends.Drainer.Pods(ctx, isolation.PodQuery{Nodes: nodeNames(writes), Namespace: namespace, Fresh: true})
	onNode := map[string][]isolation.Pod{}
	for _, pod := range pods {
		onNode[pod.Node] = append(onNode[pod.Node], pod)
	}
	for _, o := range writes {
		if err != nil {
			o.err = fmt.Errorf("count pods: %w", err)
		} else if slices.ContainsFunc(onNode[o.Node], func(pod isolation.Pod) bool { return o.IfEmpty.Counts(&pod) }) {
			o.err = fmt.Errorf("the node's pods have %w", paddock.ErrConflict)
		}
	}
}

func (e *Engine) confirmUnchanged(ctx context.Context, writes []*outcome) {
	names := make([]string, len(writes))
	for i, o := range writes {
		names[i] = o.IfUnchanged.String()
	}
	list, err := e.list(ctx, allocator.Query{Names: distinct(names), Fresh: true})
	current := map[paddock.NodeRef]*allocator.Node{}
	for i := range list {
		current[list[i].NodeRef] = &list[i]
	}
	for _, o := range writes {
		was, is := o.IfUnchanged, current[o.IfUnchanged.NodeRef]
		if err != nil {
			o.err = err
		} else if is == nil || is.Version != was.Version || is.Labels[paddock.ClusterKey] != was.Labels[paddock.ClusterKey] {
			o.err = fmt.Errorf("the node has %w", paddock.ErrConflict)
		}
	}
}

func (e *Engine) confirmGone(ctx context.Context, writes []*outcome) {
	names := make([]string, len(writes))
	for i, o := range writes {
		names[i] = o.IfGone
	}
	list, err := e.list(ctx, allocator.Query{Names: distinct(names), Fresh: true})
	exists := map[string]bool{}
	for i := range list {
		if list[i].UID != "" {
			exists[list[i].Name] = true
		}
	}
	for _, o := range writes {
		if err != nil {
			o.err = err
		} else if exists[o.IfGone] {
			o.err = fmt.Errorf("the node has %w", paddock.ErrConflict)
		}
	}
}
