package fit

// This file has the rule of topology spread constraints.

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

// spread is one constraint, with the state of its domains.
type spread struct {
	*tally
	constraint *corev1.TopologySpreadConstraint
	// domains are those of the nodes that count, also where they have none of the pods.
	domains sets.Set[string]
	// self is 1 if the pod is itself one of those that are spread.
	self int
}

func (s *Snapshot) spreadRule(pod *Pod) rule {
	var spreads []spread
	for i := range pod.Spread {
		spreads = append(spreads, s.spreadOf(pod, &pod.Spread[i]))
	}
	return func(n *Node) string {
		for _, sp := range spreads {
			count, hasDomain := sp.around(n)
			if !hasDomain {
				return "its spread constraint needs the node label " + sp.key
			}
			if count+sp.self-sp.fewest(n, count) > int(sp.constraint.MaxSkew) {
				return "it would be spread too unevenly over " + sp.key
			}
		}
		return ""
	}
}

func (s *Snapshot) spreadOf(pod *Pod, constraint *corev1.TopologySpreadConstraint) spread {
	selector := selectorOf(constraint.LabelSelector)
	for _, key := range constraint.MatchLabelKeys {
		if value, has := pod.Labels[key]; has {
			same, _ := labels.SelectorFromValidatedSet(labels.Set{key: value}).Requirements()
			selector = selector.Add(same...)
		}
	}
	sp := spread{constraint: constraint, domains: sets.New[string]()}
	if selector.Matches(labels.Set(pod.Labels)) {
		sp.self = 1
	}
	if selector.Empty() {
		selector = labels.Nothing() // The scheduler counts no pod for it.
	}

	counts := countsForSpread(pod, constraint)
	set := podSet{labels: selector, inNamespace: func(namespace string) bool { return namespace == pod.Namespace }}
	sp.tally = s.tally(set, constraint.TopologyKey, counts)
	for _, n := range s.nodes {
		if counts(n) {
			domain, _ := n.domain(constraint.TopologyKey)
			sp.domains.Insert(domain)
		}
	}
	return sp
}

// countsForSpread returns the test of whether a node has a part in a constraint.
func countsForSpread(pod *Pod, constraint *corev1.TopologySpreadConstraint) func(*Node) bool {
	var rules []rule
	if ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor {
		rules = append(rules, selectorRule(pod))
	}
	if ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor {
		rules = append(rules, taintRule(pod))
	}
	filter := Filter{rules: rules}
	return func(n *Node) bool {
		lacksKey := slices.ContainsFunc(pod.Spread, func(c corev1.TopologySpreadConstraint) bool {
			_, has := n.domain(c.TopologyKey)
			return !has
		})
		return !lacksKey && filter.Fits(n)
	}
}

// fewest returns the count of the emptiest domain, given that of a node's own. It is 0 while there are too few domains.
func (sp *spread) fewest(n *Node, own int) int {
	ownDomain, _ := n.domain(sp.key)
	fewest, domains := own, 1
	for domain := range sp.domains {
		if domain != ownDomain {
			fewest = min(fewest, sp.in(domain, n))
			domains++
		}
	}
	if domains < int(ptr.Deref(sp.constraint.MinDomains, 1)) {
		return 0
	}
	return fewest
}
