package needs

// This file turns what pods say of nodes into what a cluster's spec says of them.

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/internal/taints"
	"github.com/paddock/paddock/lifecycle"
)

type requirement = metav1.LabelSelectorRequirement

// Steer points a cluster whose size is given at the nodes that its pods can use. It adds the pods' tolerations, and what
// all of the pods select. It returns the nodes as they are if they are named, or if the pool would then have too few.
func (n Needs) Steer(pool Pool, within lifecycle.Nodes) lifecycle.Nodes {
	groups := n.groups(pool, nil)
	if within.Count == nil || len(groups) == 0 {
		return within
	}
	shared := groups[0].requirements()
	for _, g := range groups[1:] {
		own := g.requirements()
		shared = slices.DeleteFunc(shared, func(r requirement) bool { return !has(own, r) })
	}
	steered := n.tolerating(pool, selecting(within, shared...))
	nodes, err := pool.vacant(steered)
	if err != nil {
		return within
	}
	usable, tolerations := 0, slices.Concat(pool.Tolerations, steered.Tolerations)
	for _, node := range nodes {
		if !slices.ContainsFunc(node.Taints, func(t corev1.Taint) bool { return taints.Bars(&t, tolerations) }) {
			usable++
		}
	}
	if usable < max(int(*within.Count), 1) {
		return within
	}
	return steered
}

// requirements returns as much of the pod's node selector and node affinity as a label selector can say.
func (g group) requirements() (all []requirement) {
	for _, key := range slices.Sorted(maps.Keys(g.pod.NodeSelector)) {
		all = append(all, requirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{g.pod.NodeSelector[key]}})
	}
	// Several terms are alternatives.
	if g.pod.Affinity == nil || len(g.pod.Affinity.NodeSelectorTerms) != 1 {
		return all
	}
	for _, r := range g.pod.Affinity.NodeSelectorTerms[0].MatchExpressions {
		if r.Operator != corev1.NodeSelectorOpGt && r.Operator != corev1.NodeSelectorOpLt {
			all = append(all, requirement{Key: r.Key, Operator: metav1.LabelSelectorOperator(r.Operator), Values: r.Values})
		}
	}
	return all
}

func has(all []requirement, r requirement) bool {
	return slices.ContainsFunc(all, func(other requirement) bool { return reflect.DeepEqual(other, r) })
}

// selecting returns a copy whose selector has more requirements.
func selecting(nodes lifecycle.Nodes, more ...requirement) lifecycle.Nodes {
	nodes = *nodes.DeepCopy()
	for _, r := range more {
		if nodes.Selector == nil {
			nodes.Selector = &metav1.LabelSelector{}
		}
		if !has(nodes.Selector.MatchExpressions, r) {
			nodes.Selector.MatchExpressions = append(nodes.Selector.MatchExpressions, r)
		}
	}
	return nodes
}

// tolerating returns a copy that has the pods' tolerations too. A cluster may not tolerate every taint, so such
// a toleration stands for those that the pool has. Nor does it take nodes that are unwell because a pod would stay on one.
func (n Needs) tolerating(pool Pool, nodes lifecycle.Nodes) lifecycle.Nodes {
	nodes = *nodes.DeepCopy()
	add := func(t corev1.Toleration) {
		repeated := slices.ContainsFunc(nodes.Tolerations, func(have corev1.Toleration) bool { return have.MatchToleration(&t) })
		if !repeated && !isPassing(t.Key) {
			nodes.Tolerations = append(nodes.Tolerations, t)
		}
	}
	for _, g := range n.groups(pool, nil) {
		for _, t := range g.pod.Tolerations {
			if t.Key != "" {
				add(corev1.Toleration{Key: t.Key, Operator: t.Operator, Value: t.Value, Effect: t.Effect})
				continue
			}
			for _, key := range pool.keysPassedBy(t) {
				add(corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: t.Effect})
			}
		}
	}
	return nodes
}

func (p Pool) keysPassedBy(toleration corev1.Toleration) []string {
	keys := map[string]bool{}
	for i := range p.Nodes {
		for _, taint := range p.Nodes[i].Taints {
			if p.Nodes[i].InPool && taints.Repels(&taint) && taints.Passes(&taint, []corev1.Toleration{toleration}) {
				keys[taint.Key] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(keys))
}
