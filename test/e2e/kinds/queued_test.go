//go:build e2e

package kinds

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/workload"
)

func startOperator(t *testing.T, name string, flags ...string) labtest.Team {
	t.Helper()
	setUp(t)
	labtest.StartOperator(t, append(flags, labtest.InstallWebhook(t))...)
	labtest.WaitWebhook(t)
	return labtest.NewTeam(t, name, "")
}

func queued(team labtest.Team, job string) string {
	return strings.Replace(job, "metadata: {", "metadata: {labels: {paddock.dev/queue: "+team.Name+"}, ", 1)
}

func stored(t *testing.T, team labtest.Team, job string) *workload.Workload {
	t.Helper()
	obj := parseAll(t, job)[0]
	require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKey{Namespace: team.Name, Name: obj.GetName()}, obj))
	return open(t, obj)
}

func TestAJobWhoseControllerCannotRunHereWaitsStartsAndGivesItsNodesBack(t *testing.T) {
	team := startOperator(t, "others")
	labtest.ApplyCluster(t, "others/holder", "{queue: others, nodes: {count: 4}}")
	labtest.WaitPhase(t, "others/holder", lifecycle.PhaseReady)
	kinds := []string{"PyTorchJob", "MPIJob", "TrainJob", "RayCluster"}
	for _, kind := range kinds {
		team.Apply(t, queued(team, jobs[kind]))
		team.WaitDescribed(t, strings.ToLower(kind), "Queued .* waits for 1 node")
		w := stored(t, team, jobs[kind])
		assert.True(t, w.Suspended(), kind)
		cluster := w.Object.GetAnnotations()["paddock.dev/job-cluster"]
		assert.Contains(t, fmt.Sprint(w.Object.Object["spec"]), "paddock.dev/job-cluster:"+cluster, kind)
	}

	labtest.DeleteCluster(t, "others/holder")
	for _, kind := range kinds {
		team.WaitDescribed(t, strings.ToLower(kind), "NodesReady")
		started := stored(t, team, jobs[kind])
		assert.False(t, started.Suspended(), kind)
		team.Apply(t, queued(team, jobs[kind]))
		assert.Equal(t, started.Object.Object["spec"], stored(t, team, jobs[kind]).Object.Object["spec"], "%s, applied again", kind)
		if ends[kind] == "" {
			team.Kubectl(t, "delete", strings.ToLower(kind), "--all")
		} else {
			end(t, stored(t, team, jobs[kind]))
		}
	}
	labtest.WaitCleanPool(t)
}

func TestTheClusterOfARayJobFollowsRaysAutoscaler(t *testing.T) {
	team := startOperator(t, "scales")
	labtest.StartKubeRay(t)
	const worker = "template: {spec: {containers: [{name: ray, image: a, resources: {requests: {cpu: 20}}}]}}"
	team.Apply(t, queued(team, manifest("ray.io/v1", "RayJob", "{entrypoint: 'true', submissionMode: InteractiveMode, rayClusterSpec: "+
		"{enableInTreeAutoscaling: true, headGroupSpec: {POD}, workerGroupSpecs: [{groupName: a, replicas: 0, maxReplicas: 3, "+worker+"}]}}")))
	head := team.WaitPods(t, "ray.io/node-type=head", corev1.PodRunning, 1)[0]

	t.Log("the test stands in for the autoscaler, which edits the RayCluster")
	team.Kubectl(t, "patch", "raycluster", head.Labels["ray.io/cluster"], "--type=json", "-p", `[{"op": "replace", "path": "/spec/workerGroupSpecs/0/replicas", "value": 3}]`)
	for _, pod := range team.WaitPods(t, "ray.io/node-type=worker", corev1.PodRunning, 3) {
		assert.Equal(t, head.Spec.NodeSelector, pod.Spec.NodeSelector)
	}
	assert.Equal(t, head.UID, team.Pods(t, "ray.io/node-type=head")[0].UID, "the job has run on")
	team.Kubectl(t, "delete", "rayjob", "--all", "--wait=false")
	labtest.WaitCleanPool(t)
}

func TestPaddockctlKnowsTheOperatorsKinds(t *testing.T) {
	startOperator(t, "published", "--kinds="+file(t, simulationKind))
	labtest.ApplyCluster(t, "published/etl", "{queue: published, nodes: {count: 1}}")
	labtest.WaitPhase(t, "published/etl", lifecycle.PhaseReady)
	placed, _, err := paddockctl(t, simulation, "place", "published/etl", "-f", "-")
	require.NoError(t, err)
	assert.Contains(t, placed, paddock.ClusterKey)
}
