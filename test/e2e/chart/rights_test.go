//go:build e2e

package chart

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/paddock/paddock/test/labtest"
)

// rights returns a line for each verb on each resource of each role.
func rights(t *testing.T, all manifests) sets.Set[string] {
	lines := sets.New[string]()
	for key, obj := range all {
		if obj.GetKind() != "Role" && obj.GetKind() != "ClusterRole" {
			continue
		}
		for _, rule := range get[rbacv1.Role](t, all, key).Rules {
			for _, resource := range rule.Resources {
				for _, verb := range rule.Verbs {
					lines.Insert(fmt.Sprint(key, " ", resource, " ", verb, " ", rule.APIGroups, rule.ResourceNames))
				}
			}
		}
	}
	return lines
}

func TestTheChartHasTheObjectsAndRightsOfTheManifests(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config, err := filepath.Rel(dir, labtest.Path("examples/operator/config"))
	require.NoError(t, err)
	overlay := fmt.Appendf(nil, "resources: [%q]\ncomponents: [%q]\n", config, config+"/webhook")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), overlay, 0o600))
	want := parse(t, labtest.Kubectl(t, "kustomize", dir))
	delete(want, "Namespace/"+labtest.OperatorNamespace)

	got := render(t, "--set", "store=inventory,webhook.enabled=true")
	assert.ElementsMatch(t, slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got)))
	assert.Equal(t, sets.List(rights(t, want)), sets.List(rights(t, got)))
}

func TestEachPartBringsItsOwnRightsAndNoOthers(t *testing.T) {
	t.Parallel()
	const cluster = "ClusterRole/paddock-operator "
	const webhook = "ClusterRole/paddock-webhook "
	least := rights(t, render(t, "--set", "guard=false,webhook.enabled=false"))
	for values, want := range map[string][]string{
		"queue=off":       nil,
		"queue=false":     nil, // what YAML makes of a bare off
		"store=inventory": {cluster + "nodeinventories"},
		"queue=kueue":     {cluster + "workloads", cluster + "workloads/status", cluster + "resourceflavors"},
		"webhook.enabled=true": {
			webhook + "mutatingwebhookconfigurations", "Role/paddock-webhook secrets", webhook + "workflowtemplates", webhook + "clusterworkflowtemplates",
		},
		"kinds[0].group=example.com,kinds[0].kind=Run,kinds[0].resource=runs,kinds[0].suspend=spec.hold,kinds[0].pods[0].template=spec.pod": {cluster + "runs"},
		"guard=true": {
			cluster + "validatingadmissionpolicies", cluster + "validatingadmissionpolicybindings", cluster + "configmaps",
		},
		"karpenter.max=1,karpenter.nodeClaim.kind=NodeClaim":                      {cluster + "nodeclaims"},
		"slurm.url=http://slurm:1,slurm.tokenSecret=slurm,monitoring.alerts=true": nil,
	} {
		added := sets.New[string]()
		for line := range rights(t, render(t, "--set", "guard=false,webhook.enabled=false", "--set", values)).Difference(least) {
			added.Insert(strings.Join(strings.Fields(line)[:2], " "))
		}
		assert.ElementsMatch(t, want, sets.List(added), values)
	}
}

func TestNothingIsLeftInTheUsualNamespaceIfTheReleaseHasAnother(t *testing.T) {
	t.Parallel()
	text, complaint := tryRender(t, everything, "--set", "installCRDs=true", "--namespace", "123")
	require.Empty(t, complaint)
	assert.NotContains(t, text, labtest.OperatorNamespace)
	assert.Equal(t, "123", get[rbacv1.ClusterRoleBinding](t, parse(t, text), "ClusterRoleBinding/paddock-operator").Subjects[0].Namespace)
}
