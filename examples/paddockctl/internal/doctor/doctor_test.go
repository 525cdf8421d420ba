package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
)

func node(name string) allocator.Node {
	return allocator.Node{NodeRef: paddock.NodeRef{Name: name, UID: "u"}, InPool: true, Ready: true, Labels: map[string]string{"gpus": "8"}}
}

func TestAnEmptyPoolFails(t *testing.T) {
	outside := node("a")
	outside.InPool = false
	pool, err := labels.Parse(paddock.PoolLabel)
	require.NoError(t, err)
	findings := Pool([]allocator.Node{outside}, pool)
	require.Len(t, findings, 1)
	assert.Equal(t, Fail, findings[0].Level)
	assert.Contains(t, findings[0].Remedy, paddock.PoolLabel)

	findings = Pool(nil, labels.SelectorFromSet(labels.Set{"team": "ml"}))
	assert.Equal(t, []Finding{{Fail, "the pool is empty", `Label nodes so that they match --pool "team=ml"`}}, findings)
}

func TestNodesThatCannotBeClaimedAreNamed(t *testing.T) {
	nodes := []allocator.Node{node("a"), node("b"), node("c"), node("d"), node("e")}
	nodes[1].Cordoned = true
	nodes[2].Record = allocator.Record{State: allocator.Quarantined, Reason: "WipeFailed", Message: "disk"}
	nodes[3].Unreadable = "version 9"
	nodes[4].Record.State = allocator.Open
	assert.Equal(t, []Finding{
		{OK, "1 of the pool's 5 nodes are free", ""},
		{Warn, "node c is quarantined: WipeFailed: disk", "Once it is well: paddockctl unquarantine c"},
		{Warn, "node d is left alone: version 9", ""},
		{Warn, "NodeCordoned: b", ""},
	}, Pool(nodes, labels.Everything()))
}

func TestADaemonSetIsToldWhichTolerationsItLacks(t *testing.T) {
	const (
		cluster = "\n- {key: paddock.node-restriction.kubernetes.io/cluster, operator: Exists, effect: NoSchedule}"
		closed  = "\n- {key: paddock.dev/closed, operator: Exists, effect: NoSchedule}"
	)
	affinity := func(terms string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
	}
	for name, c := range map[string]struct{ namespace, pod, add string }{
		"no tolerations":        {pod: "{}", add: cluster + closed},
		"tolerates everything":  {pod: "tolerations: [{operator: Exists}]"},
		"tolerates NoSchedule":  {pod: "tolerations: [{operator: Exists, effect: NoSchedule}]"},
		"only NoExecute":        {pod: "tolerations: [{operator: Exists, effect: NoExecute}]", add: cluster + closed},
		"one of the two":        {pod: "tolerations: [{key: paddock.dev/closed, operator: Exists}]", add: cluster},
		"one value of three":    {pod: "tolerations: [{key: paddock.dev/closed, value: preparing}]", add: cluster + closed},
		"selects other nodes":   {pod: "nodeSelector: {os: windows}"},
		"selects the pool":      {pod: `nodeSelector: {gpus: "8"}`, add: cluster + closed},
		"affinity elsewhere":    {pod: affinity("{matchExpressions: [{key: gpus, operator: DoesNotExist}]}")},
		"second term matches":   {pod: affinity(`{}, {matchExpressions: [{key: gpus, operator: Gt, values: ["4"]}]}`), add: cluster + closed},
		"names another node":    {pod: affinity("{matchFields: [{key: metadata.name, operator: In, values: [z]}]}")},
		"placed on one cluster": {pod: "nodeSelector: {paddock.node-restriction.kubernetes.io/cluster: etl}"},
		"a tenant's":            {namespace: "etl", pod: "{}"},
	} {
		t.Run(name, func(t *testing.T) {
			var pod corev1.PodSpec
			require.NoError(t, yaml.UnmarshalStrict([]byte(c.pod), &pod))
			set := appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: pod}}}
			set.Namespace, set.Name = "logging", "agent"
			if c.namespace != "" {
				set.Namespace = c.namespace
			}
			claimed := node("a")
			claimed.Record.Namespace, claimed.Labels[paddock.ClusterKey] = "etl", "etl"

			want := Finding{OK, "no DaemonSet is kept off claimed nodes", ""}
			if c.add != "" {
				want = Finding{Fail, "DaemonSet logging/agent cannot start pods on claimed nodes", "Add to its spec.template.spec.tolerations:" + c.add}
			}
			assert.Equal(t, []Finding{want}, DaemonSets([]appsv1.DaemonSet{set}, []allocator.Node{claimed}, func(n string) bool { return n == "guarded" }))
		})
	}
}

func TestADaemonSetThatAGuardWouldRefuseIsNamed(t *testing.T) {
	var set appsv1.DaemonSet
	set.Namespace, set.Name = "logging", "agent"
	set.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	assert.Equal(t, []Finding{{
		Fail, "DaemonSet logging/agent cannot start pods on claimed nodes",
		"Let it pass the guard: kubectl label namespace logging paddock.dev/exempt=true",
	}}, DaemonSets([]appsv1.DaemonSet{set}, []allocator.Node{node("a")}, func(string) bool { return true }))
}

func TestMissingRightsAreListedByResource(t *testing.T) {
	rules := []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"nodes", "nodes/status"}, Verbs: []string{"list", "patch"}},
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list", "patch"}},
		{APIGroups: []string{""}, Resources: []string{"configmaps", "secrets"}, Verbs: []string{"list"}},
		{APIGroups: []string{"apps"}, Resources: []string{"deployments"}, ResourceNames: []string{"web"}, Verbs: []string{"get"}},
	}
	findings, err := Rights(rules, "own", func(a authorizationv1.ResourceAttributes) (bool, error) {
		return a.Verb == "list" && a.Subresource == "" && (a.Resource == "nodes" || a.Namespace == "own"), nil
	})
	require.NoError(t, err)
	assert.Equal(t, []Finding{{Fail, "you lack rights that Paddock needs", `Ask an administrator for:
- configmaps: list
- configmaps in own: patch
- deployments.apps named "web": get
- nodes: patch
- nodes/status: list, patch
- secrets: list`}}, findings)
}

func TestANamespaceThatRefusesHostPathsFails(t *testing.T) {
	for level, want := range map[string]Level{"": OK, "privileged": OK, "baseline": Fail, "restricted": Fail} {
		var namespace corev1.Namespace
		namespace.Labels = map[string]string{"pod-security.kubernetes.io/enforce": level}
		assert.Equal(t, want, Namespace(&namespace).Level, level)
	}
}
