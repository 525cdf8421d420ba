package kubeisolation

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock"
)

// All managers share the policies, and each repairs them to its own idea of
// them. So a change to their content needs a new version in their names.
const (
	policyName = "paddock-guard-v1"
	anchorName = "paddock-guard-anchor-v1"
	// policyLabel marks the policies and their bindings.
	policyLabel = "paddock.dev/guard-policy"
	// namespaceKey names the tenant's namespace in a guard's ConfigMap, whose other
	// keys are node names. No node has an underscore in its name.
	namespaceKey = "_namespace"
)

// A mirror pod may pass, whoever creates it: a kubelet never runs one.
const targetNode = `request.kind.kind == 'Binding' ? object.target.name :
  has(object.metadata.annotations) && 'kubernetes.io/config.mirror' in object.metadata.annotations ? '' :
  has(object.spec.nodeName) ? object.spec.nodeName : ''`

const (
	admitted = `variables.node == '' || !has(params.data) || !(variables.node in params.data) ||
  request.namespace == params.metadata.namespace || request.namespace.startsWith('` + systemPrefix + `') ||
  ('` + namespaceKey + `' in params.data && request.namespace == params.data['` + namespaceKey + `'])`
	denial = `'node "' + variables.node + '" is claimed by a cluster of another namespace; choose another node, ' +
  'or have an administrator label namespace "' + request.namespace + '" with ` + paddock.ExemptLabel + `=true'`
)

// guardPolicy spells out what the API server would default, so that it compares equal.
func guardPolicy() *admissionv1.ValidatingAdmissionPolicy {
	p := newPolicy(policyName, "", "pods", "pods/binding", "bindings")
	p.Spec.MatchConstraints.NamespaceSelector.MatchExpressions = []metav1.LabelSelectorRequirement{
		{Key: paddock.ExemptLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{"true"}},
	}
	p.Spec.Variables = []admissionv1.Variable{{Name: "node", Expression: targetNode}}
	p.Spec.Validations = []admissionv1.Validation{
		{Expression: admitted, MessageExpression: denial, Reason: ptr.To(metav1.StatusReasonForbidden)},
	}
	return p
}

// anchorPolicy matches no request. An API server that for one second has no bound
// policy with ConfigMap parameters stops watching ConfigMaps until it restarts
// (kubernetes/kubernetes#130887). Without the anchor, a guard whose policy or
// binding was deleted and repaired would enforce the old node lists for good.
func anchorPolicy() *admissionv1.ValidatingAdmissionPolicy {
	p := newPolicy(anchorName, "anchor.paddock.dev", "nothing")
	p.Spec.Validations = []admissionv1.Validation{{Expression: "true"}}
	return p
}

func newPolicy(name, group string, resources ...string) *admissionv1.ValidatingAdmissionPolicy {
	return &admissionv1.ValidatingAdmissionPolicy{
		ObjectMeta: policyMeta(name),
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			// No request can make the expressions fail. What can is an API server that
			// has not loaded its ConfigMaps, and Fail would then refuse even kube-system.
			FailurePolicy: ptr.To(admissionv1.Ignore),
			ParamKind:     &admissionv1.ParamKind{APIVersion: "v1", Kind: "ConfigMap"},
			MatchConstraints: &admissionv1.MatchResources{
				MatchPolicy:       ptr.To(admissionv1.Equivalent),
				NamespaceSelector: &metav1.LabelSelector{},
				ObjectSelector:    &metav1.LabelSelector{},
				ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{admissionv1.Create},
					Rule: admissionv1.Rule{
						APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: resources,
						Scope: ptr.To(admissionv1.NamespacedScope),
					},
				}}},
			},
		},
	}
}

// policyBinding applies a policy once for each guard in one of Paddock's
// namespaces. Each such namespace has a binding of its own.
func policyBinding(policy, namespace string) *admissionv1.ValidatingAdmissionPolicyBinding {
	return &admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: policyMeta(policy + "." + namespace),
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName:        policy,
			ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
			ParamRef: &admissionv1.ParamRef{
				Namespace: namespace,
				Selector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
					{Key: guardLabel, Operator: metav1.LabelSelectorOpExists},
				}},
				ParameterNotFoundAction: ptr.To(admissionv1.AllowAction),
			},
		},
	}
}

func policyMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{policyLabel: "true"}}
}
