package kubeisolation

import (
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// The first policy knows of no further exempt namespaces, cannot change, and reads
// every guard's ConfigMap. So a guard that has such namespaces keeps its nodes under
// keys that the first policy overlooks, and a second policy enforces those.
const (
	exemptingName = "paddock-guard-exempting-v1"
	// exemptKey holds a regular expression for the further exempt namespaces.
	exemptKey = "_exempt"
	// agentsKey repeats the part of it that is for the agents, which any manager may cut down.
	agentsKey = "_agents"
	// nodePrefix starts the keys of such a guard's nodes.
	nodePrefix = "node_"
)

const admittedOrExempt = `variables.node == '' || !has(params.data) || !(('` + nodePrefix + `' + variables.node) in params.data) ||
  request.namespace == params.metadata.namespace || request.namespace.startsWith('` + systemPrefix + `') ||
  request.namespace == params.data['` + namespaceKey + `'] || request.namespace.matches(params.data['` + exemptKey + `'])`

func exemptingPolicy() *admissionv1.ValidatingAdmissionPolicy {
	p := guardPolicy()
	p.Name, p.Spec.Validations[0].Expression = exemptingName, admittedOrExempt
	return p
}

// exemptions are the further exempt namespaces. Each is a regular expression, or empty for none.
type exemptions struct{ platform, agents string }

func (g *Guard) exemptions(agents []string) exemptions {
	e := exemptions{platform: g.exempt}
	if len(agents) > 0 {
		// No character of a namespace's name is special in a pattern.
		e.agents = "^(" + strings.Join(agents, "|") + ")$"
	}
	return e
}

func exemptionsOf(m *corev1.ConfigMap) exemptions {
	agents := m.Data[agentsKey]
	return exemptions{strings.TrimSuffix(strings.TrimSuffix(m.Data[exemptKey], agents), "|"), agents}
}

func (e exemptions) pattern() string { return strings.Trim(e.platform+"|"+e.agents, "|") }

// apply returns a guard's data as the second policy reads it. Without exemptions it is unchanged.
func (e exemptions) apply(data map[string]string) map[string]string {
	if e.pattern() == "" {
		return data
	}
	exempting := map[string]string{exemptKey: e.pattern()}
	if e.agents != "" {
		exempting[agentsKey] = e.agents
	}
	for key, value := range data {
		// A name that is too long for the prefix stays under the first policy, which is stricter.
		if isName(key) && len(nodePrefix+key) <= validation.DNS1123SubdomainMaxLength {
			key = nodePrefix + key
		}
		exempting[key] = value
	}
	return exempting
}
