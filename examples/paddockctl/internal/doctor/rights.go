package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/paddock/paddock/lifecycle/kubeengine"
)

// Rights names what the rules ask for and the user may not do. namespace is Paddock's own.
func Rights(rules []rbacv1.PolicyRule, namespace string, allowed func(authorizationv1.ResourceAttributes) (bool, error)) ([]Finding, error) {
	missing := map[string][]string{}
	for _, rule := range rules {
		for _, action := range actionsOf(rule) {
			what := schema.GroupResource{Group: action.Group, Resource: action.Resource}.String()
			if action.Subresource != "" {
				what += "/" + action.Subresource
			}
			if action.Name != "" {
				what += fmt.Sprintf(" named %q", action.Name)
			} else if kubeengine.IsNamespaced(rule) {
				action.Namespace = namespace
				what += " in " + namespace
			}
			if ok, err := allowed(action); err != nil {
				return nil, err
			} else if !ok && !slices.Contains(missing[what], action.Verb) {
				missing[what] = append(missing[what], action.Verb)
			}
		}
	}
	if len(missing) == 0 {
		return []Finding{{OK, "you have the rights that Paddock needs", ""}}, nil
	}
	remedy := "Ask an administrator for:"
	for _, what := range slices.Sorted(maps.Keys(missing)) {
		remedy += fmt.Sprintf("\n- %s: %s", what, strings.Join(missing[what], ", "))
	}
	return []Finding{{Fail, "you lack rights that Paddock needs", remedy}}, nil
}

func actionsOf(rule rbacv1.PolicyRule) []authorizationv1.ResourceAttributes {
	names := rule.ResourceNames
	if len(names) == 0 {
		names = []string{""}
	}
	var actions []authorizationv1.ResourceAttributes
	for _, group := range rule.APIGroups {
		for _, resource := range rule.Resources {
			resource, subresource, _ := strings.Cut(resource, "/")
			for _, name := range names {
				for _, verb := range rule.Verbs {
					actions = append(actions, authorizationv1.ResourceAttributes{
						Group: group, Resource: resource, Subresource: subresource, Name: name, Verb: verb,
					})
				}
			}
		}
	}
	return actions
}

// Namespace says whether Paddock's own namespace admits the pods that prepare and wipe caches.
func Namespace(namespace *corev1.Namespace) Finding {
	switch level := namespace.Labels[enforceLabel]; {
	case namespace.DeletionTimestamp != nil:
		return Finding{Fail, "namespace " + namespace.Name + " is being deleted", "Wait until it is gone."}
	case level != "" && level != "privileged":
		return Finding{
			Fail, fmt.Sprintf("namespace %s enforces Pod Security %q, so caches cannot be prepared or wiped", namespace.Name, level),
			fmt.Sprintf("kubectl label namespace %s %s=privileged --overwrite", namespace.Name, enforceLabel),
		}
	}
	return Finding{OK, "namespace " + namespace.Name + " is usable", ""}
}
