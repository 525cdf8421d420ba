//go:build e2e

package ctl

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle/service"
	"github.com/paddock/paddock/test/labtest"
)

func mark(t *testing.T, node string, r allocator.Record) {
	t.Helper()
	stored, err := allocator.Encode(r)
	require.NoError(t, err)
	labtest.Kubectl(t, "annotate", "node", node, paddock.ClaimAnnotation+"="+stored)
}

func TestOrphansAreNotReleasedWhileThereIsASignOfTheirManager(t *testing.T) {
	setUp(t)
	orphaned := func(manager string) []string { return []string{"release", "--orphaned", "--manager", manager, asAdmin} }

	labtest.Apply(t, fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: default, name: paddock-operator},
		spec: {holderIdentity: pod-1, leaseDurationSeconds: 3600, renewTime: %q}}`, time.Now().UTC().Format(metav1.RFC3339Micro)))
	assert.Contains(t, fails(t, "", orphaned("paddock-operator")...), "the operator is running")
	labtest.Kubectl(t, "delete", "lease", "paddock-operator")

	svc := open(t, service.Options{Manager: "trainer"})
	_, err := svc.Acquire(deadline(t), request("train", "node-1"), nil)
	require.NoError(t, err)
	assert.Contains(t, fails(t, "", orphaned("trainer")...), "configmap paddock-spec-train -n paddock-system still exists")
	require.NoError(t, svc.Release(deadline(t), "train", nil))

	labtest.Apply(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: runs.example.com}, spec: {
		group: example.com, scope: Namespaced, names: {kind: Run, plural: runs},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`)
	labtest.Eventually(t, "a Run can be made", func() error {
		return labtest.TryApply(t, "{apiVersion: example.com/v1, kind: Run, metadata: {namespace: default, name: r}}")
	})
	owner := paddock.Owner{Manager: "runner", Namespace: "default", Name: "r"}
	_, err = fmt.Sscan(labtest.Kubectl(t, "get", "runs.example.com", "r", "-o", "jsonpath={.metadata.uid}"), &owner.UID)
	require.NoError(t, err)
	mark(t, "node-1", allocator.Record{State: allocator.Open, Owner: owner, Namespace: "default", Claim: "c"})
	assert.Contains(t, fails(t, "", orphaned("runner")...), "runs.example.com r -n default still exists")
	labtest.Kubectl(t, "delete", "runs.example.com", "r")
	succeeds(t, "", orphaned("runner")...)
	assertNothingIsLeft(t)
}

func TestUnquarantineReturnsANodeThatPaddockctlCouldNotWipe(t *testing.T) {
	setUp(t)
	labtest.Namespace(t, "paddock-system")
	labtest.Run(t, "mkdir", "-p", labtest.VarLib("node-1", "paddock", "old", "data"))
	mark(t, "node-1", allocator.Record{
		State: allocator.Quarantined, Owner: paddock.Owner{Manager: "paddockctl"}, Claim: "c", Unwiped: "old", Reason: "WipeFailed", Message: "disk busy",
	})
	assert.Contains(t, succeeds(t, "", "nodes"), "WipeFailed: disk busy")
	assert.Equal(t, "node-1 is back in the pool\n", succeeds(t, "", "unquarantine", "node-1"))
	assertNothingIsLeft(t)
}
