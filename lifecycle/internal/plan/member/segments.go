package member

// This file keeps a cluster's nodes in whole groups, if its spec asks for segments.

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle/internal/plan/base"
)

// segment is some members with one value of the label. It may lack nodes.
type segment struct {
	value string
	nodes []*base.Node
}

// segments divides the sound members into as many groups as the spec has room for, the fullest first, and returns the nodes that are left over.
func (ms *Members) segments() (kept []segment, rest []*base.Node) {
	spec := ms.c.Spec.Segment
	var all []segment
	filling := map[string]int{}
	for _, n := range ms.ranked(ms.Sound()) {
		value, labelled := n.Labels[spec.Key]
		if !labelled {
			rest = append(rest, n)
			continue
		}
		i, has := filling[value]
		if !has || len(all[i].nodes) == spec.Size {
			i, all = len(all), append(all, segment{value: value})
		}
		filling[value], all[i].nodes = i, append(all[i].nodes, n)
	}
	slices.SortStableFunc(all, func(a, b segment) int { return cmp.Compare(len(b.nodes), len(a.nodes)) })
	room := min(ms.Count/spec.Size, len(all))
	for _, s := range all[room:] {
		rest = append(rest, s.nodes...)
	}
	return all[:room], rest
}

// keepSegments drops the nodes that are in no group, after an edit. A change to a node's label costs the cluster none.
func (ms *Members) keepSegments() {
	if ms.c.Spec.Segment == nil {
		return
	}
	kept, rest := ms.segments()
	for _, s := range kept {
		// Only a group that was once whole is known to have a domain that can hold it.
		if len(s.nodes) < ms.c.Spec.Segment.Size && !slices.ContainsFunc(s.nodes, ms.c.choseIt) {
			rest = append(rest, s.nodes...)
		}
	}
	if hasTooMany := len(ms.Sound()) > ms.Count; !hasTooMany {
		rest = slices.DeleteFunc(rest, func(n *base.Node) bool { return ms.c.choseIt(n) && base.Staying(&n.Record) })
	}
	ms.fit = slices.DeleteFunc(ms.fit, sets.New(slices.DeleteFunc(rest, ms.c.ClaimedByGrant)...).Has)
}

// segmentRequest returns the spec's segment, with what the cluster's groups lack.
func (ms *Members) segmentRequest() *queue.Segment {
	if ms.c.Spec.Segment == nil {
		return nil
	}
	request := *ms.c.Spec.Segment
	kept, _ := ms.segments()
	for _, s := range kept {
		if lack := request.Size - len(s.nodes); lack > 0 {
			if request.Lacking == nil {
				request.Lacking = map[string]int{}
			}
			request.Lacking[s.value] += lack
		}
	}
	return &request
}
