package fit

// This file has the rules of affinity and anti-affinity between pods.

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// podSet is some of the pods that there are.
type podSet struct {
	inNamespace func(string) bool
	labels      labels.Selector
}

func (set podSet) has(pod *Pod) bool {
	return set.inNamespace(pod.Namespace) && set.labels.Matches(labels.Set(pod.Labels))
}

// selectorOf selects nothing for a selector that is nil or not valid.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// meantBy returns the pods that all of a pod's terms select. The API server has already merged their matchLabelKeys into their selectors.
func (s *Snapshot) meantBy(owner *Pod, terms ...corev1.PodAffinityTerm) podSet {
	all := labels.Everything()
	namespaces := make([]labels.Selector, len(terms))
	for i, term := range terms {
		requirements, selectsAny := selectorOf(term.LabelSelector).Requirements()
		if !selectsAny {
			return podSet{inNamespace: func(string) bool { return false }}
		}
		all, namespaces[i] = all.Add(requirements...), selectorOf(term.NamespaceSelector)
	}
	return podSet{labels: all, inNamespace: func(namespace string) bool {
		for i, term := range terms {
			listed := term.Namespaces
			if len(listed) == 0 && term.NamespaceSelector == nil {
				listed = []string{owner.Namespace}
			}
			if !slices.Contains(listed, namespace) && !namespaces[i].Matches(labels.Set(s.namespaceLabels[namespace])) {
				return false
			}
		}
		return true
	}}
}

// tally counts a set of pods in each domain of a topology key.
type tally struct {
	set      podSet
	key      string
	total    int
	byDomain map[string]int
	// byNode lets the count be corrected for the node that is being judged, which replaces its namesake.
	byNode map[string]share
}

type share struct {
	domain string
	pods   int
}

// tally counts only on the nodes that have the key, and that are eligible.
func (s *Snapshot) tally(set podSet, key string, eligible func(*Node) bool) *tally {
	t := &tally{set: set, key: key, byDomain: map[string]int{}, byNode: map[string]share{}}
	for namespace, bindings := range s.byNamespace {
		if !set.inNamespace(namespace) {
			continue
		}
		for _, b := range bindings {
			domain, has := b.node.domain(key)
			if has && s.holds(b) && set.has(b.pod) && eligible(b.node) {
				t.total++
				t.byDomain[domain]++
				t.byNode[b.node.Name] = share{domain, t.byNode[b.node.Name].pods + 1}
			}
		}
	}
	return t
}

func anyNode(*Node) bool { return true }

// in returns the count in a domain, without the pods of a node or its namesake.
func (t *tally) in(domain string, without *Node) int {
	if namesake := t.byNode[without.Name]; namesake.domain == domain {
		return t.byDomain[domain] - namesake.pods
	}
	return t.byDomain[domain]
}

// around returns the count in a node's domain, and whether it has one.
func (t *tally) around(n *Node) (count int, hasDomain bool) {
	domain, has := n.domain(t.key)
	if !has {
		return 0, false
	}
	for _, pod := range n.pods {
		if t.set.has(pod) {
			count++
		}
	}
	return count + t.in(domain, n), true
}

// affinityRule counts, as the scheduler does, only the pods that all of the terms select.
func (s *Snapshot) affinityRule(pod *Pod) rule {
	set := s.meantBy(pod, pod.PodAffinity...)
	var tallies []*tally
	for _, term := range pod.PodAffinity {
		tallies = append(tallies, s.tally(set, term.TopologyKey, anyNode))
	}
	return func(n *Node) string {
		unmet, anywhere := "", 0
		for _, t := range tallies {
			count, hasDomain := t.around(n)
			if !hasDomain {
				return "its pod affinity needs the node label " + t.key
			}
			if count == 0 {
				unmet = "its pod affinity finds no such pod in the same " + t.key
			}
			anywhere += count + t.total - t.byNode[n.Name].pods
		}
		// The first of some pods that seek each other may go anywhere.
		if anywhere == 0 && set.has(pod) {
			return ""
		}
		return unmet
	}
}

func (s *Snapshot) antiAffinityRule(pod *Pod) rule {
	var tallies []*tally
	for _, term := range pod.PodAntiAffinity {
		tallies = append(tallies, s.tally(s.meantBy(pod, term), term.TopologyKey, anyNode))
	}
	return func(n *Node) string {
		for _, t := range tallies {
			if count, _ := t.around(n); count > 0 {
				return "its pod anti-affinity finds such a pod in the same " + t.key
			}
		}
		return ""
	}
}

// repelledRule applies the anti-affinity of the pods that are already there.
func (s *Snapshot) repelledRule(pod *Pod) rule {
	// barred has, by topology key and domain, the names of the nodes whose pods bar it.
	barred := map[string]map[string][]string{}
	var keys []string
	for _, b := range s.repelling {
		for _, key := range s.keysAgainst(b.pod, pod) {
			domain, has := b.node.domain(key)
			if !has || !s.holds(b) {
				continue
			}
			if barred[key] == nil {
				barred[key], keys = map[string][]string{}, append(keys, key)
			}
			barred[key][domain] = append(barred[key][domain], b.node.Name)
		}
	}
	slices.Sort(keys)
	const why = "another pod's anti-affinity keeps it out of the same "
	return func(n *Node) string {
		for _, key := range keys {
			domain, has := n.domain(key)
			if has && slices.ContainsFunc(barred[key][domain], func(name string) bool { return name != n.Name }) {
				return why + key
			}
		}
		for _, other := range n.pods {
			for _, key := range s.keysAgainst(other, pod) {
				if _, has := n.domain(key); has {
					return why + key
				}
			}
		}
		return ""
	}
}

// keysAgainst returns the topology keys of those of one pod's anti-affinities that select another.
func (s *Snapshot) keysAgainst(owner, other *Pod) (keys []string) {
	for _, term := range owner.PodAntiAffinity {
		if s.meantBy(owner, term).has(other) {
			keys = append(keys, term.TopologyKey)
		}
	}
	return keys
}
