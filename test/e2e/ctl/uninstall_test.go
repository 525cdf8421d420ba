//go:build e2e

package ctl

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

func waitState(t *testing.T, node string, want allocator.State) {
	t.Helper()
	labtest.Eventually(t, node+" is "+want.String(), func() error {
		if r := record(t, node); r.State != want {
			return fmt.Errorf("its record is %+v", r)
		}
		return nil
	})
}

// It ends with Paddock's namespace being deleted, so its file sorts last.
func TestAnOperatorsClustersAreLeftAloneUntilItIsUninstalled(t *testing.T) {
	setUp(t)
	operator := labtest.StartOperator(t)
	orphaned := []string{"release", "--orphaned", "--manager", "paddock-operator", asAdmin}
	labtest.Apply(t, fmt.Sprintf(`{apiVersion: paddock.dev/v1alpha1, kind: ActiveCheck, metadata: {name: disk}, spec: {
		pod: {image: %q, command: [sh, -c, "echo bad disk; exit 1"]}, reactions: {setCondition: true, quarantine: true}}}`, labtest.Busybox()))
	quarantine := func(node string) {
		labtest.ApplyCluster(t, "sick", "{nodes: {names: ["+node+"]}, checks: [disk]}")
		waitState(t, node, allocator.Quarantined)
		labtest.DeleteCluster(t, "sick")
	}
	labtest.ApplyCluster(t, "etl", "{nodes: {names: [node-1]}, "+keptWarmups()+", scratch: [{name: tmp, mountPath: /scratch}]}")
	labtest.ApplyCluster(t, "empty", "{nodes: {count: 0}}")
	quarantine("node-2")
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)

	var nodes []struct {
		Name, State string
		LastVerdict struct{ Check, Verdict, Message string }
	}
	require.NoError(t, json.Unmarshal([]byte(succeeds(t, "", "nodes", "-o", "json")), &nodes))
	require.Len(t, nodes, 3)
	assert.Equal(t, "Quarantined", nodes[1].State)
	assert.Equal(t, "Fail", nodes[1].LastVerdict.Verdict)
	assert.Contains(t, nodes[1].LastVerdict.Message, "bad disk")
	assert.Contains(t, fails(t, "", "unquarantine", "node-1"), "not quarantined")
	succeeds(t, "", "unquarantine", "node-2")
	waitState(t, "node-2", allocator.Idle)
	quarantine("node-3")

	const taken = `managed by "paddock-operator"`
	assert.Contains(t, fails(t, manifest("etl", "{nodes: {count: 1}}"), "up", "-f", "-"), taken)
	assert.Contains(t, fails(t, manifest("empty", "{nodes: {count: 1}}"), "up", "-f", "-", asAdmin), taken)
	assert.Contains(t, fails(t, "", "release", "etl"), taken)
	assert.Contains(t, fails(t, "", orphaned...), "virtualcluster etl still exists")

	operator.Kill()
	for line := range strings.Lines(fails(t, "", orphaned...)) {
		if strings.HasPrefix(line, "  kubectl ") {
			labtest.Run(t, "sh", "-c", line)
		}
	}
	_, hint := start(t, "", "release", "--orphaned", asAdmin).exits(t, 0)
	assert.Contains(t, hint, "--manager paddock-operator")
	assert.Equal(t, allocator.Open, record(t, "node-1").State, "no manager is taken to be gone unless it is named")
	kept := labtest.VarLib("node-1", "paddock", record(t, "node-1").Kept[0].Path, "f")
	require.FileExists(t, kept)

	labtest.Kubectl(t, "delete", "--wait=false", "namespace/paddock-system", "crd/virtualclusters.paddock.dev", "crd/activechecks.paddock.dev")
	assert.Equal(t, "paddock-operator has no orphans left\n", succeeds(t, "", orphaned...))
	require.FileExists(t, kept, "it belongs to its namespace, and not to the operator")
	succeeds(t, "", "purge", "--all", asAdmin)
	assertNothingIsLeft(t)
	assert.NotContains(t, labtest.Kubectl(t, "get", "namespace", "paddock-cleanup", "--ignore-not-found"), "Active")
}
