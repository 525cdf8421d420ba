//go:build e2e

package ctl

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/test/labtest"
)

type outcome struct {
	Name, Phase, Namespace string
	Nodes                  []string
	Placement              paddock.Placement
}

func up(t *testing.T, manifest string, flags ...string) (o outcome) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(succeeds(t, manifest, append([]string{"up", "-f", "-"}, flags...)...)), &o))
	return o
}

func TestThreeNodesGoThroughUpEditAndRelease(t *testing.T) {
	setUp(t)
	image := labtest.Push(t, labtest.Image{Name: "app:1"})
	etl := func(count int, more string) string {
		return manifest("etl", fmt.Sprintf("{nodes: {count: %d}, prePull: {images: [%q]}, %s%s}", count, image, warmups("echo warm >>/cache/f"), more))
	}

	audit := labtest.StartAudit(t, user)
	plan := succeeds(t, etl(3, ""), "up", "-f", "-", "--dry-run")
	for _, node := range labtest.Nodes(t) {
		assert.Contains(t, plan, "etl: would claim "+node.Name)
	}
	assert.NotEmpty(t, audit.Requests(t))
	assert.Empty(t, audit.Writes(t))

	ready := up(t, etl(3, ""))
	assert.Equal(t, []string{"node-1", "node-2", "node-3"}, ready.Nodes)
	job := labtest.NewPod(ready.Namespace, "job", "cat /cache/f")
	ready.Placement.Apply(&job.Spec)
	require.NoError(t, labtest.Client(t).Create(t.Context(), job))
	labtest.WaitPod(t, job, corev1.PodSucceeded)
	assert.Equal(t, "warm\n", labtest.Logs(t, job))
	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	assert.Regexp(t, `node-2 +Open +etl +paddockctl +CacheDirs,PrePull,ShowCaches,Warmup/data +- +\d+[sm]`, succeeds(t, "", "nodes"))
	table, warnings := start(t, "", "clusters").exits(t, 0)
	assert.Regexp(t, `etl +paddockctl +Holding +default +0 +3 `, table)
	assert.Empty(t, warnings, "no resource of Paddock's is installed, so no right on one is needed")

	audit = labtest.StartAudit(t, user)
	assert.Equal(t, ready, up(t, etl(3, ""), "-o", "json"))
	assert.Contains(t, fails(t, etl(3, ", namespace: other"), "up", "-f", "-"), "spec.namespace")
	assert.Contains(t, fails(t, "", "release", "etl", "--cache-root", "/var/lib/other"), `the cache root "/var/lib/paddock"`)
	succeeds(t, "", "release", "--orphaned", asAdmin)
	assert.Empty(t, audit.Writes(t), "neither a repeat nor a refused edit writes")

	smaller := up(t, etl(2, ""))
	require.Len(t, smaller.Nodes, 2)
	for _, node := range smaller.Nodes {
		content, err := os.ReadFile(cacheFile(t, node, "f"))
		require.NoError(t, err)
		assert.Equal(t, "warm\n", string(content), "a node that stays is not warmed again")
	}

	assert.Equal(t, "etl is released\n", succeeds(t, "", "release", "etl"))
	assertNothingIsLeft(t)
	assert.Contains(t, fails(t, "", "release", "etl"), "no such cluster")
	assert.Empty(t, succeeds(t, "", "release", "etl", "--ignore-not-found"))
}

func TestCtrlCLosesNothing(t *testing.T) {
	setUp(t)
	slow := manifest("slow", "{nodes: {names: [node-1]}, "+warmups("echo run >>/cache/runs; until [ -e /cache/go ]; do sleep 0.1; done")+"}")
	start(t, slow, "up", "-f", "-").interruptAt(t, "slow: node-1 Preparing Warmup/data")
	claim, version := record(t, "node-1").Claim, labtest.VarLib("node-1", "paddock", record(t, "node-1").Kept[0].Path)
	require.NoError(t, os.WriteFile(filepath.Join(version, "go"), nil, 0o644))

	ready := up(t, slow)
	assert.Equal(t, claim, record(t, "node-1").Claim)
	assert.Equal(t, version, labtest.Cache(t, "node-1", "data"))
	runs, err := os.ReadFile(cacheFile(t, "node-1", "runs"))
	require.NoError(t, err)
	assert.Equal(t, "run\n", string(runs))

	job := labtest.NewPod(ready.Namespace, "job", labtest.Forever)
	ready.Placement.Apply(&job.Spec)
	labtest.Create(t, job)
	labtest.WaitPod(t, job, corev1.PodRunning)
	start(t, "", "release", "slow").interruptAt(t, "paddock-slow/job")
	assert.Equal(t, allocator.Draining, record(t, "node-1").State)
	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	succeeds(t, "", "release", "slow")
	assertNothingIsLeft(t)
}

func TestForceEndsThePodsThatHoldUpARelease(t *testing.T) {
	setUp(t)
	busy := func(policy string) string {
		return manifest("busy", "{nodes: {names: [node-1]}, scaleInPolicy: "+policy+"}")
	}
	runJob := func() *corev1.Pod {
		ready := up(t, busy("BlockIfRunning"))
		job := labtest.NewPod(ready.Namespace, "job", labtest.Forever)
		ready.Placement.Apply(&job.Spec)
		labtest.Create(t, job)
		labtest.WaitPod(t, job, corev1.PodRunning)
		return job
	}

	job := runJob()
	start(t, "", "release", "busy").interruptAt(t, "paddock-busy/job")
	assert.Equal(t, "Ready", up(t, busy("Force")).Phase)
	labtest.WaitGone(t, job)

	job = runJob()
	succeeds(t, "", "release", "busy", "--force")
	labtest.WaitGone(t, job)

	job = runJob()
	labtest.Kubectl(t, "delete", "configmap", "-n", "paddock-system", "paddock-spec-busy")
	succeeds(t, "", "release", "--orphaned", "--force", asAdmin)
	labtest.WaitGone(t, job)
	assertNothingIsLeft(t)
}

func TestAStallPastTheTimeoutNamesItsCause(t *testing.T) {
	setUp(t)
	typo := manifest("typo", fmt.Sprintf("{nodes: {names: [node-2]}, prePull: {images: [%q]}}", labtest.Registry()+"/missing:1"))
	fine := manifest("fine", "{nodes: {names: [node-3]}}")
	// How many short runs it takes depends on the machine.
	labtest.Eventually(t, "up reports the registry's answer, and the other cluster's placement", func() error {
		stdout, stderr := start(t, typo+"---\n"+fine, "up", "-f", "-", "--timeout", "2s").exits(t, 1)
		if _, cause, _ := strings.Cut(stderr, "gave up after --timeout 2s"); !strings.Contains(cause, "not found") || !strings.Contains(stdout, "name: fine") {
			return errors.New(stderr)
		}
		assert.Regexp(t, `(?s)error: cluster "typo" .*node-2.*PrePull.*missing:1`, stderr)
		return nil
	})
	succeeds(t, "", "release", "typo")

	// A cluster whose ConfigMap was deleted is an orphan of paddockctl's own.
	labtest.Kubectl(t, "delete", "configmap", "-n", "paddock-system", "paddock-spec-fine")
	assert.Contains(t, fails(t, "", "release", "fine", "--ignore-not-found"), "release --orphaned")
	succeeds(t, "", "release", "--orphaned", asAdmin)
	assertNothingIsLeft(t)
}

func TestTheInventoryStoreAndTheGuardWorkToo(t *testing.T) {
	setUp(t)
	crd := labtest.Path("examples/operator/config/crd/paddock.dev_nodeinventories.yaml")
	labtest.Kubectl(t, "apply", "-f", crd)
	labtest.Kubectl(t, "wait", "--for", "condition=Established", "--timeout", labtest.Patience.String(), "-f", crd)
	labtest.Apply(t, `{apiVersion: paddock.dev/v1alpha1, kind: NodeInventory, metadata: {name: m1, labels: {paddock.dev/pool: lab}}, spec: {nodeName: node-1}}`)

	assert.Equal(t, []string{"node-1"}, up(t, manifest("inv", "{nodes: {count: 1}}"), asAdmin, "--store=inventory", "--guard").Nodes)
	assert.Regexp(t, `node-1 +Open +inv`, succeeds(t, "", "nodes", asAdmin, "--store=inventory"))
	assert.Contains(t, succeeds(t, "", "nodes"), "try --store")
	assert.Contains(t, fails(t, "", "release", "inv"), `the store "inventory"`)
	assert.Contains(t, fails(t, "", "release", "inv", asAdmin, "--store=inventory", "--guard=false"), "has a guard")
	succeeds(t, "", "release", "inv", asAdmin, "--store=inventory")
	assertNothingIsLeft(t)
}
