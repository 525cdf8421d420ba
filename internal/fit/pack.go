package fit

// This file answers for many pods, or many nodes.

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
)

// mostCauses keeps an explanation short enough for a status.
const mostCauses = 3

// Place binds a pod to the first of the nodes that it fits, and returns that, or nil.
func (s *Snapshot) Place(pod *Pod, nodes []*Node) *Node {
	if len(nodes) == 0 {
		return nil
	}
	i := slices.IndexFunc(nodes, s.Filter(pod).Fits)
	if i < 0 {
		return nil
	}
	s.Bind(pod, nodes[i])
	return nodes[i]
}

// Pack binds the pods to as few of the new nodes as it can, and returns how many that is, up to most.
// It takes the nodes in their order and skips none: it leaves out a pod that fits neither the next nor any before it.
func (s *Snapshot) Pack(pods []*Pod, fresh iter.Seq[*Node], most int) int {
	next, stop := iter.Pull(fresh)
	defer stop()
	var nodes []*Node
	used := 0
	for _, pod := range pods {
		if used == len(nodes) && used < most {
			if n, more := next(); more {
				nodes = append(nodes, n)
			}
		}
		if n := s.Place(pod, nodes); used < len(nodes) && n == nodes[used] {
			used++
		}
	}
	return used
}

// Explain says why the pod fits none of the nodes, the commonest cause first.
func (f *Filter) Explain(nodes []*Node) string {
	if f.Blocked != "" {
		return f.Blocked
	}
	counts := map[string]int{}
	for _, n := range nodes {
		if why := f.Why(n); why != "" {
			counts[why]++
		}
	}
	causes := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], strings.Compare(a, b)) })
	switch len(causes) {
	case 0:
		return "there is no node to try"
	case 1:
		return causes[0]
	}
	causes = causes[:min(len(causes), mostCauses)]
	for i, why := range causes {
		causes[i] = fmt.Sprintf("on %d of %d, %s", counts[why], len(nodes), why)
	}
	return strings.Join(causes, "; ")
}
