//go:build e2e

package operator

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

func TestAClusterFromCreationToDeletion(t *testing.T) {
	operator := start(t)
	// Named "cat", the only program of these images is no shell.
	onlyCat := map[string]string{"/cat": "/bin/busybox"}
	public := labtest.Push(t, labtest.Image{Name: "no-shell:1", Copy: onlyCat})
	public = strings.TrimSuffix(public, ":1") + "@" + labtest.Digest(t, public)
	private := labtest.Push(t, labtest.Image{Name: "private:1", Copy: onlyCat, Private: true})
	labtest.PullSecret(t, tenant, "registry")
	labtest.Apply(t, `
apiVersion: v1
kind: Secret
metadata: {name: model, namespace: tenant}
stringData: {text: "it's $(warm)"}`)

	labtest.ApplyCluster(t, "etl", fmt.Sprintf(`
  namespace: tenant
  nodes: {count: 2}
  prePull: {images: [%q, %q], pullSecrets: [registry]}
  warmups:
    - name: data
      image: %q
      runAsUser: 1000
      mountPath: /cache
      env: [{name: TEXT, valueFrom: {secretKeyRef: {name: model, key: text}}}]
      command: [sh, -ec, 'id -u >>/cache/runs; until [ -e /cache/go-on ]; do sleep 0.2; done; echo "$TEXT" >/cache/model']`,
		public, private, labtest.Busybox()))

	// finishWarmup requires that a node is closed while its warm-up runs, and lets that end.
	finishWarmup := func(node string) {
		var started []string
		labtest.Eventually(t, "the warm-up runs on "+node, func() (err error) {
			started, err = filepath.Glob(labtest.VarLib(node, "paddock", "*", "data.filling", "runs"))
			require.NoError(t, err)
			return same(1, len(started))
		})
		require.Equal(t, paddock.Fence{Cluster: "etl", Closed: paddock.ClosedPreparing}, fence(t, node))
		require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(started[0]), "go-on"), nil, 0o644))
	}
	requireUsable := func(s lifecycle.Status, node string) {
		pod := podOn(node, tenant, "reader", "")
		first := &pod.Spec.Containers[0]
		first.Image, first.ImagePullPolicy, first.Command = public, corev1.PullNever, []string{"/cat", "/cache/model"}
		second := *first
		second.Name, second.Image = "private", private
		pod.Spec.InitContainers = []corev1.Container{second}
		pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "registry"}}
		s.Placement.Apply(&pod.Spec)
		labtest.Create(t, pod)
		labtest.WaitPod(t, pod, corev1.PodSucceeded)
		assert.Equal(t, "it's $(warm)\n", labtest.Logs(t, pod))
		remove(t, pod)
	}

	t.Log("it becomes Ready, for its tenant alone")
	s := labtest.WaitCluster(t, "etl", "has two nodes", func(s lifecycle.Status) bool { return len(s.AssignedNodes) == 2 })
	for _, node := range s.AssignedNodes {
		finishWarmup(node)
	}
	s = settle(t, "etl")
	require.EqualValues(t, 2, s.ReadyNodes)
	requireUsable(s, s.AssignedNodes[0])
	requireUnschedulable(t, podOn(s.AssignedNodes[1], outsider, "stranger", "true"))
	assert.Equal(t, "true", labtest.Node(t, s.AssignedNodes[0]).Annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"])

	t.Log("at rest nothing is written, not even after a crash")
	audit := labtest.StartAudit(t, labtest.OperatorUser)
	operator.Kill()
	operator = labtest.StartOperator(t)
	labtest.Eventually(t, "the operator works", func() error { return same(true, strings.Contains(operator.Log(t), "Starting workers")) })
	labtest.Consistently(t, 2*quiet, "nothing is written", func() error { return same("[]", fmt.Sprint(audit.Writes(t))) })

	t.Log("an added node alone is prepared, before it opens")
	added := "node-1"
	for _, node := range labtest.Nodes(t) {
		if record(t, node.Name).State == allocator.Idle {
			added = node.Name
		}
	}
	labtest.PatchCluster(t, "etl", `{"nodes": {"count": 3}}`)
	labtest.WaitPhase(t, "etl", lifecycle.PhaseScaling)
	finishWarmup(added)
	s = settle(t, "etl")
	require.Equal(t, []string{"node-1", "node-2", "node-3"}, s.AssignedNodes)
	requireUsable(s, added)
	for _, r := range audit.Writes(t) {
		assert.False(t, r.Resource == "nodes" && r.Name != added, "a node that was open got the write %v", r)
	}
	for _, node := range s.AssignedNodes {
		assert.Equal(t, 1, runs(t, node), node)
	}

	t.Log("a scale-in gives up the empty node, and waits for the job on a busy one")
	jobs := map[string]*corev1.Pod{"node-1": runJob(t, s, "node-1", "job-1"), "node-3": runJob(t, s, "node-3", "job-3")}
	labtest.PatchCluster(t, "etl", `{"nodes": {"count": 1}}`)
	waitState(t, "node-2", allocator.Idle)
	assert.Zero(t, runs(t, "node-2"), "its cache is wiped")
	blocked := labtest.WaitProblem(t, "etl", "the job", labtest.Mentions("Drain", "tenant/job-"))
	require.Contains(t, blocked.Message, jobs[blocked.Node].Name)
	require.Equal(t, paddock.Fence{Cluster: "etl", Closed: paddock.ClosedDraining}, fence(t, blocked.Node))
	requireUntouched(t, jobs[blocked.Node])
	remove(t, jobs[blocked.Node])
	delete(jobs, blocked.Node)
	s = settle(t, "etl")
	require.Len(t, s.AssignedNodes, 1)
	require.Contains(t, jobs, s.AssignedNodes[0])

	remove(t, jobs[s.AssignedNodes[0]])
	labtest.DeleteCluster(t, "etl")
	operator.Stop(t)
	assert.Contains(t, labtest.Kubectl(t, "get", "events", "-A", "--field-selector", "involvedObject.name=etl"), "Ready")
}
