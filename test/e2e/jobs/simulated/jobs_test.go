//go:build e2e

// Package simulated runs labelled jobs on simulated nodes, as a user who has only the role edit.
package simulated

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
)

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Simulated: 3, Build: []string{labtest.OperatorPackage}})
}

// start runs the operator over the whole pool, with its webhook. restart kills it, and runs it again.
func start(t *testing.T, name string, flags ...string) (team labtest.Team, restart func()) {
	t.Helper()
	labtest.AddToPool(t)
	flags = append(flags, labtest.InstallWebhook(t))
	operator := labtest.StartOperator(t, flags...)
	labtest.WaitWebhook(t)
	return labtest.NewTeam(t, name, ""), func() {
		operator.Kill()
		operator = labtest.StartOperator(t, flags...)
	}
}

// job returns the manifest of one that succeeds as soon as its pod has a node.
func job(name, queue, annotations, cpus string) string {
	return fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: %s, labels: {paddock.dev/queue: %q}, annotations: {%s}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "trainer:1", resources: {requests: {cpu: %q}}}]}}}
---`, name, queue, annotations, cpus)
}

// holder returns the manifest of a cluster that takes the whole pool.
func holder(team labtest.Team) string {
	return labtest.ClusterManifest(team.Name+"/holder", fmt.Sprintf("{queue: %s, nodes: {count: 3}}", team.Name))
}

func requireOnItsCluster(t *testing.T, team labtest.Team, pod *corev1.Pod) {
	t.Helper()
	cluster := paddock.Owner{Namespace: team.Name, Name: pod.Labels["paddock.dev/job-cluster"]}
	require.Equal(t, cluster.Label(), pod.Spec.NodeSelector[paddock.ClusterKey], pod.Name)
}

func TestEachFaultIsNamedOnTheJobWhichRunsOnceItIsMended(t *testing.T) {
	team, _ := start(t, "faults")
	labtest.ApplyQueue(t, "theirs", "{namespaces: [others]}")
	printed := team.Apply(t, job("no-queue", "fualts", "", "1")+job("not-ours", "theirs", "", "1")+job("huge", "faults", "", "64")+
		job("no-template", "faults", "paddock.dev/template: llm", "1")+job("no-unit", "faults", `paddock.dev/duration: "6"`, "1")+
		job("many", "faults", `paddock.dev/nodes: "4", paddock.dev/duraton: 1h`, "1"))
	for _, warning := range []string{`has no ClusterTemplate "llm"`, `paddock.dev/duration is "6"`, "paddock.dev/duraton means nothing"} {
		assert.Contains(t, printed, warning)
	}
	for name, want := range map[string]string{
		"no-queue":    `QueueRefused .* there is no queue "fualts"`,
		"not-ours":    `QueueRefused .* does not list the namespace "faults"`,
		"huge":        `PodDoesNotFit .* no node of the pool could hold`,
		"no-template": `TemplateNotFound .* has no ClusterTemplate "llm"`,
		"no-unit":     `InvalidAnnotation .* such as 90m, 6h or 2d`,
		"many":        `NotEnoughNodes `,
	} {
		team.WaitDescribed(t, "job/"+name, "Warning +"+want)
	}
	assert.Empty(t, team.Pods(t, "job-name"))

	t.Log("a user who forges the operator's write starts nothing")
	team.Kubectl(t, "patch", "job/not-ours", "-p", `{"metadata": {"annotations": {"paddock.dev/state": "Started"}}, "spec": {"suspend": false}}`)
	assert.Equal(t, "true", team.Kubectl(t, "get", "job/not-ours", "-o", "jsonpath={.spec.suspend}"))

	team.Kubectl(t, "delete", "job/huge")
	team.Kubectl(t, "label", "--overwrite", "job/no-queue", "job/not-ours", "paddock.dev/queue=faults")
	team.Kubectl(t, "annotate", "--overwrite", "job/no-unit", "job/many", "paddock.dev/duration=6h", "paddock.dev/nodes=1")
	team.Apply(t, "apiVersion: paddock.dev/v1alpha1\nkind: ClusterTemplate\nmetadata: {name: llm}\nspec: {duration: 1d}")
	for _, pod := range team.WaitPods(t, "job-name", corev1.PodSucceeded, 5) {
		requireOnItsCluster(t, team, &pod)
	}
	labtest.WaitCleanPool(t)

	const pod = `{metadata: {labels: {app: x}}, spec: {containers: [{name: main, image: "x:1"}]}}`
	const labelled = "metadata: {name: x, labels: {paddock.dev/queue: faults}}\n"
	for manifest, want := range map[string]string{
		"apiVersion: apps/v1\nkind: Deployment\n" + labelled + "spec: {selector: {matchLabels: {app: x}}, template: " + pod + "}": "a Deployment cannot be suspended",
		"apiVersion: v1\nkind: Pod\n" + labelled + `spec: {containers: [{name: main, image: "x:1"}]}`:                             "a Pod cannot be suspended",
		"apiVersion: paddock.dev/v1alpha1\nkind: ClusterTemplate\nmetadata: {name: x}\nspec: {nodes: {count: 9}}":                 `unknown field "spec.nodes.count"`,
	} {
		_, err := team.TryKubectl(t, manifest, "create", "-f", "-")
		assert.ErrorContains(t, err, want)
	}
}

func TestARayJobWaitsAndIsPlacedUnderKubeRayInstalledAfterTheOperator(t *testing.T) {
	team, _ := start(t, "ray")
	team.Apply(t, holder(team))
	labtest.WaitPhase(t, "ray/holder", "Ready")
	labtest.StartKubeRay(t)

	const pod = `{spec: {containers: [{name: ray, image: "ray:2", resources: {requests: {cpu: "20"}}}]}}`
	team.Apply(t, fmt.Sprintf(`
apiVersion: ray.io/v1
kind: RayJob
metadata: {name: tune, labels: {paddock.dev/queue: ray}}
spec:
  entrypoint: python tune.py
  rayClusterSpec:
    headGroupSpec: {rayStartParams: {}, template: %[1]s}
    workerGroupSpecs: [{groupName: workers, replicas: 1, minReplicas: 1, maxReplicas: 1, rayStartParams: {}, template: %[1]s}]`, pod))
	team.WaitDescribed(t, "rayjob/tune", `(?s)Job Deployment Status: +Suspended.*Queued .* waits for 2 nodes`)
	assert.Empty(t, team.Pods(t, "ray.io/cluster"))

	runs := func() {
		t.Helper()
		for _, pod := range team.WaitPods(t, "ray.io/cluster", corev1.PodRunning, 2) {
			requireOnItsCluster(t, team, &pod)
		}
		assert.Len(t, strings.Fields(team.Kubectl(t, "get", "tenantclusters", "-o", "name")), 1, "its RayCluster has none of its own")
	}
	labtest.DeleteCluster(t, "ray/holder")
	runs()
	team.Kubectl(t, "patch", "rayjob/tune", "--type=merge", "-p", `{"spec": {"suspend": true}}`)
	labtest.WaitCleanPool(t)
	team.Kubectl(t, "patch", "rayjob/tune", "--type=merge", "-p", `{"spec": {"suspend": false}}`)
	runs()
	team.Kubectl(t, "delete", "rayjob/tune", "--wait=false")
	labtest.WaitCleanPool(t)
}

func TestPodsThatAreAppliedWithTheirClusterWaitWithItAndAreNeverRefused(t *testing.T) {
	team, _ := start(t, "early")
	team.Apply(t, holder(team))
	labtest.WaitPhase(t, "early/holder", "Ready")
	const pod = `{restartPolicy: Never, containers: [{name: main, image: "trainer:1"}]}`
	team.Apply(t, labtest.ClusterManifest("early/etl", "{queue: early, nodes: {count: 1}, scratch: [{name: work, mountPath: /work}]}")+`
---
{apiVersion: v1, kind: Pod, metadata: {name: bare, labels: {paddock.dev/place: etl}}, spec: `+pod+`}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: load, labels: {paddock.dev/place: etl}}, spec: {template: {spec: `+pod+`}}}`)
	team.WaitPods(t, labtest.PlaceLabel, corev1.PodPending, 2)
	labtest.WaitPhase(t, "early/etl", "Pending")

	labtest.DeleteCluster(t, "early/holder")
	for _, pod := range team.WaitPods(t, labtest.PlaceLabel, corev1.PodSucceeded, 2) {
		assert.Contains(t, fmt.Sprint(pod.Spec.Containers[0].VolumeMounts), "/work")
	}
	assert.NotContains(t, team.Kubectl(t, "get", "events"), "FailedCreate")
	team.Kubectl(t, "delete", "job/load", "pod/bare", "tenantcluster/etl")
	labtest.WaitCleanPool(t)
}

func definition(kind, version string) string {
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: %[2]s, plural: %[1]ss}
  versions: [{name: %[3]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`,
		strings.ToLower(kind), kind, version)
}

func TestAConfiguredKindIsServedWheneverItIsDefined(t *testing.T) {
	kinds := filepath.Join(t.TempDir(), "kinds.yaml")
	require.NoError(t, os.WriteFile(kinds, []byte(`
- {group: example.com, kind: Simulation, resource: simulations, suspend: spec.hold,
   pods: [{template: spec.pod}], ended: {field: status.phase, values: [Done]}}`), 0o600))
	team, restart := start(t, "custom", "--kinds", kinds, "--leader-elect=false")
	labtest.Kubectl(t, "patch", "mutatingwebhookconfiguration", "paddock-webhook", "--type=json", "-p",
		`[{"op": "add", "path": "/webhooks/0/rules/1/apiGroups/-", "value": "example.com"}]`)
	labtest.Kubectl(t, "create", "clusterrolebinding", "simulations", "--clusterrole=edit-jobs", "--user", labtest.OperatorUser)
	t.Cleanup(func() { labtest.Kubectl(t, "delete", "clusterrolebinding", "simulations") })

	// The group is first known by another version, as when several CRDs are applied together.
	labtest.Apply(t, definition("Sibling", "v1alpha1"))
	restart()
	labtest.WaitWebhook(t)

	for _, version := range []string{"v1", "v2"} {
		labtest.Apply(t, definition("Simulation", version))
		labtest.Eventually(t, "the kind is served", func() error {
			_, err := team.TryKubectl(t, `
apiVersion: example.com/`+version+`
kind: Simulation
metadata: {name: storm, labels: {paddock.dev/queue: custom}}
spec: {pod: {spec: {containers: [{name: main, image: "storm:1"}]}}}`, "create", "-f", "-")
			return err
		})
		team.WaitDescribed(t, "simulations."+version+".example.com/storm", `(?s)Hold: +false.*NodesReady`)
		labtest.Kubectl(t, "delete", "crd", "simulations.example.com")
		labtest.WaitCleanPool(t)
	}
}

func TestKillingTheOperatorStartsNoJobEarlyAndLeaksNoCluster(t *testing.T) {
	// With no Lease, the next operator need not wait for that of the last.
	team, restart := start(t, "kills", "--leader-elect=false")
	team.Apply(t, holder(team))
	labtest.WaitPhase(t, "kills/holder", "Ready")
	const count = 12
	var manifests string
	for i := range count + 1 {
		manifests += job(fmt.Sprint("job-", i), "kills", `paddock.dev/nodes: "2"`, "1")
	}
	team.Apply(t, manifests)
	restart()
	labtest.WaitWebhook(t)
	team.WaitDescribed(t, fmt.Sprint("job/job-", count), "Queued")
	assert.Empty(t, team.Pods(t, "job-name"))
	team.Kubectl(t, "delete", fmt.Sprint("job/job-", count), "--cascade=orphan", "--wait=false")
	team.Kubectl(t, "delete", "tenantcluster/holder", "--wait=false")

	random := rand.New(rand.NewPCG(1, 2))
	for range 6 {
		restart()
		labtest.WaitWebhook(t)
		time.Sleep(time.Duration(random.Int64N(int64(time.Second)))) // This chooses the moment of the next kill, and waits for nothing.
	}
	for _, pod := range team.WaitPods(t, "job-name", corev1.PodSucceeded, count) {
		requireOnItsCluster(t, team, &pod)
	}
	labtest.WaitCleanPool(t)
}
