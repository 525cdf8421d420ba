package main

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// options are the engine's that need rights of their own, each with the chart's condition for it.
var options = []struct {
	when string
	kubeengine.Options
}{
	{`eq .Values.store "inventory"`, kubeengine.Options{Store: kubeengine.StoreInventory}},
	{`eq (include "paddock.queue" .) "kueue"`, kubeengine.Options{Queue: kubeengine.QueueKueue}},
	{`.Values.karpenter.nodeClaim`, kubeengine.Options{KarpenterNodeClaim: &unstructured.Unstructured{}}},
}

// right is a rule that the operator has under a condition.
type right struct {
	rbacv1.PolicyRule
	when string
	// namespaced confines it to Paddock's namespace.
	namespaced bool
}

func engineRights() (rights []right) {
	add := func(when string, rules []rbacv1.PolicyRule) {
		for _, rule := range rules {
			rights = append(rights, right{rule, when, kubeengine.IsNamespaced(rule)})
		}
	}
	// With an owner's kind, which the operator always gives, the engine writes Events. The chart always names an agent.
	least := kubeengine.Rules(kubeengine.Options{NoGuard: true, AgentImage: "agent", OwnerKind: schema.GroupVersionKind{Kind: "VirtualCluster"}})
	add(always, least)
	guarded := kubeengine.Rules(kubeengine.Options{})
	add(".Values.guard", without(guarded, least))
	for _, option := range options {
		add(option.when, without(kubeengine.Rules(option.Options), guarded))
	}
	return rights
}

func without(rules, others []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	return slices.DeleteFunc(slices.Clone(rules), func(rule rbacv1.PolicyRule) bool {
		return slices.ContainsFunc(others, func(other rbacv1.PolicyRule) bool { return reflect.DeepEqual(other, rule) })
	})
}

// ownRights reads controller-gen's roles. It merges resources that have the same verbs, so they are taken apart again.
func ownRights(roles io.Reader) (rights []right, err error) {
	for decoder := kubeyaml.NewYAMLToJSONDecoder(roles); ; {
		var role rbacv1.Role
		err := decoder.Decode(&role)
		if errors.Is(err, io.EOF) && len(rights) > 0 {
			return rights, nil
		} else if err != nil {
			return nil, fmt.Errorf("read controller-gen's roles from the standard input: %w", err)
		}
		for _, rule := range role.Rules {
			for _, resource := range rule.Resources {
				r := right{PolicyRule: rule, namespaced: role.Kind == "Role"}
				r.Resources = []string{resource}
				rights = append(rights, r)
			}
		}
	}
}

// configuredKinds are the rules for the kinds of job that the chart's values add.
const configuredKinds = `{{- range .Values.kinds }}
{{- if .suspend }}
- {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: [get, list, watch, patch]}
{{- end }}
{{- end }}
`

func rolesTemplate(ownRoles io.Reader) (string, error) {
	own, err := ownRights(ownRoles)
	if err != nil {
		return "", err
	}
	const head = "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: %s\nmetadata: {name: paddock-operator%s}\nrules:\n"
	cluster := fmt.Sprintf(head, "ClusterRole", "")
	namespace := fmt.Sprintf(head, "Role", ", namespace: {{ quote .Release.Namespace }}")
	for _, r := range slices.Concat(own, engineRights()) {
		rule, err := yaml.Marshal([]rbacv1.PolicyRule{r.PolicyRule})
		if err != nil {
			return "", err
		}
		if r.namespaced {
			namespace += onlyIf(r.when, string(rule))
		} else {
			cluster += onlyIf(r.when, string(rule))
		}
	}
	return cluster + configuredKinds + namespace, nil
}
