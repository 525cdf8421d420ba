package doctor

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
)

// DaemonSets names those that belong on nodes of the pool but cannot pass the
// fence. Their pods survive a claim, so the fault shows only later, when one is
// replaced and does not come back. guarded says whether a guard would refuse
// the pods of a namespace.
func DaemonSets(sets []appsv1.DaemonSet, nodes []allocator.Node, guarded func(namespace string) bool) []Finding {
	var findings []Finding
	for _, set := range sets {
		pod := &set.Spec.Template.Spec
		_, placed := pod.NodeSelector[paddock.ClusterKey]
		tenants := placed || slices.ContainsFunc(nodes, func(n allocator.Node) bool { return n.Record.Namespace == set.Namespace })
		if tenants || !slices.ContainsFunc(nodes, func(n allocator.Node) bool { return n.InPool && selects(pod, &n) }) {
			continue
		}
		var missing []string
		for _, key := range []string{paddock.ClusterKey, paddock.ClosedTaint} {
			if !toleratesEveryValue(pod.Tolerations, key) {
				missing = append(missing, fmt.Sprintf("- {key: %s, operator: Exists, effect: NoSchedule}", key))
			}
		}
		var remedy []string
		if len(missing) > 0 {
			remedy = append([]string{"Add to its spec.template.spec.tolerations:"}, missing...)
		}
		if guarded(set.Namespace) {
			remedy = append(remedy, fmt.Sprintf("Let it pass the guard: kubectl label namespace %s %s=true", set.Namespace, paddock.ExemptLabel))
		}
		if len(remedy) > 0 {
			message := fmt.Sprintf("DaemonSet %s/%s cannot start pods on claimed nodes", set.Namespace, set.Name)
			findings = append(findings, Finding{Fail, message, strings.Join(remedy, "\n")})
		}
	}
	if len(findings) == 0 {
		return []Finding{{OK, "no DaemonSet is kept off claimed nodes", ""}}
	}
	return findings
}

func toleratesEveryValue(tolerations []corev1.Toleration, key string) bool {
	return slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool {
		return t.Operator == corev1.TolerationOpExists && (t.Key == "" || t.Key == key) &&
			(t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
}

// selects reports whether the pod's node selector and required affinity allow the node.
func selects(pod *corev1.PodSpec, node *allocator.Node) bool {
	if !labels.SelectorFromValidatedSet(pod.NodeSelector).Matches(labels.Set(node.Labels)) {
		return false
	}
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil {
		return true
	}
	required := pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	return required == nil || slices.ContainsFunc(required.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return len(term.MatchExpressions)+len(term.MatchFields) > 0 &&
			meets(node.Labels, term.MatchExpressions) && meets(labels.Set{"metadata.name": node.Name}, term.MatchFields)
	})
}

var operators = map[corev1.NodeSelectorOperator]selection.Operator{
	corev1.NodeSelectorOpIn:           selection.In,
	corev1.NodeSelectorOpNotIn:        selection.NotIn,
	corev1.NodeSelectorOpExists:       selection.Exists,
	corev1.NodeSelectorOpDoesNotExist: selection.DoesNotExist,
	corev1.NodeSelectorOpGt:           selection.GreaterThan,
	corev1.NodeSelectorOpLt:           selection.LessThan,
}

func meets(set labels.Set, requirements []corev1.NodeSelectorRequirement) bool {
	for _, r := range requirements {
		// The API server has validated it, and a node's name may be too long for a label value.
		requirement, _ := labels.NewRequirement(r.Key, operators[r.Operator], r.Values)
		if requirement == nil || !requirement.Matches(set) {
			return false
		}
	}
	return true
}
