//go:build e2e

package warm

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/step"
	"github.com/paddock/paddock/test/labtest"
)

// halting is a warm-up that writes x, waits until the test lets it go on, and writes y. Both get the Secret's value.
func halting(name, nodes, more string) string {
	script := "cp /in/value /cache/x; until [ -e /cache/go ]; do sleep 0.1; done; cp /in/value /cache/y"
	return fmt.Sprintf(`{namespace: %s, nodes: {names: [%s]}, warmups: [{name: model, image: %q, mountPath: /cache, runAsUser: 1000, %s
		files: [{secret: input, mountPath: /in}], command: [sh, -ec, %q]}]}`, name, nodes, labtest.Busybox(), more, script)
}

func setUp(t *testing.T, namespace string) {
	t.Helper()
	labtest.AddToPool(t)
	labtest.StartOperator(t)
	labtest.Namespace(t, namespace)
	setInput(t, namespace, "one")
}

func setInput(t *testing.T, namespace, value string) {
	t.Helper()
	labtest.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: input}, stringData: {value: %s}}`, namespace, value))
}

func onDisk(t *testing.T, node, pattern string) []string {
	t.Helper()
	found, err := filepath.Glob(labtest.VarLib(node, "paddock", pattern))
	require.NoError(t, err)
	return found
}

// halfway waits until a warm-up on the node has written x, and returns the function that lets it go on.
func halfway(t *testing.T, node string) (goOn func()) {
	t.Helper()
	var dir string
	labtest.Eventually(t, "a warm-up on "+node+" is halfway", func() error {
		found := onDisk(t, node, "*/model.filling/x")
		if len(found) != 1 {
			return fmt.Errorf("there are %v", found)
		}
		dir = filepath.Dir(found[0])
		return nil
	})
	return func() { require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o644)) }
}

const readCache = "echo $(cat /cache/x)+$(cat /cache/y)"

func placed(status lifecycle.Status, node, script string) *corev1.Pod {
	pod := labtest.NewPod(status.Namespace, "job-"+rand.String(6), script)
	status.Placement.Apply(&pod.Spec)
	pod.Spec.NodeSelector[corev1.LabelHostname] = node
	return pod
}

// seenOn returns what a new pod finds in the cache.
func seenOn(t *testing.T, status lifecycle.Status, node string) string {
	t.Helper()
	pod := placed(status, node, readCache)
	labtest.Create(t, pod)
	labtest.WaitPod(t, pod, corev1.PodSucceeded)
	defer remove(t, pod)
	return strings.TrimSpace(labtest.Logs(t, pod))
}

func remove(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	require.NoError(t, labtest.Client(t).Delete(t.Context(), pod))
	labtest.WaitGone(t, pod)
}

func waitAt(t *testing.T, cluster, at string) {
	t.Helper()
	labtest.WaitCluster(t, cluster, "a node is at "+at, func(s lifecycle.Status) bool {
		for _, count := range s.Steps {
			if count.Step == at {
				return true
			}
		}
		return false
	})
}

func waitForVersions(t *testing.T, node string, want int) {
	t.Helper()
	labtest.Eventually(t, fmt.Sprintf("%s has %d versions", node, want), func() error {
		if found := onDisk(t, node, "*/model-*/x"); len(found) != want {
			return fmt.Errorf("there are %v", found)
		}
		return nil
	})
}

func TestAnEditedSecretGivesEveryNodeAWholeNewVersion(t *testing.T) {
	const name = "edited"
	setUp(t, name)
	labtest.ApplyCluster(t, name, halting(name, "node-1, node-2", ""))
	halfway(t, "node-1")()
	halfway(t, "node-2")()
	before := labtest.WaitPhase(t, name, lifecycle.PhaseReady)
	reader := placed(before, "node-1", "trap exit TERM; while :; do "+readCache+"; sleep 0.2; done")
	labtest.Create(t, reader)
	labtest.WaitPod(t, reader, corev1.PodRunning)

	setInput(t, name, "two")
	first, second := halfway(t, "node-1"), halfway(t, "node-2")
	first()
	waitAt(t, name, step.ShowCaches)
	for _, node := range []string{"node-1", "node-2"} {
		assert.Equal(t, "one+one", seenOn(t, before, node), "until all nodes have the new version")
	}
	second()
	after := labtest.WaitPhase(t, name, lifecycle.PhaseReady)
	assert.Equal(t, before.Placement, after.Placement)
	for _, node := range []string{"node-1", "node-2"} {
		assert.Equal(t, "two+two", seenOn(t, after, node))
	}

	waitForVersions(t, "node-2", 1)
	waitForVersions(t, "node-1", 2)
	for line := range strings.Lines(labtest.Logs(t, reader)) {
		require.Equal(t, "one+one\n", line, "a running container keeps its version")
	}
	remove(t, reader)
	waitForVersions(t, "node-1", 1)

	labtest.DeleteCluster(t, name)
	assert.Empty(t, onDisk(t, "node-1", "*"))
	assert.Empty(t, labtest.Kubectl(t, "get", "configmaps", "-n", labtest.OperatorNamespace, "--field-selector", "metadata.name=paddock-cache-sites", "-o", "name"))
}

func TestAContainerThatRestartsWaitsForACacheThatWasRemoved(t *testing.T) {
	const name, node = "removed", "node-1"
	setUp(t, name)
	labtest.ApplyCluster(t, name, halting(name, node, ""))
	halfway(t, node)()
	status := labtest.WaitPhase(t, name, lifecycle.PhaseReady)
	// It succeeds if it starts without the cache, and otherwise fails once the cache has gone.
	pod := placed(status, node, "trap exit TERM; [ -e /cache/y ] || exit 0; echo whole; while [ -e /cache/y ]; do sleep 0.1; done; exit 1")
	pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	labtest.Create(t, pod)
	labtest.WaitPod(t, pod, corev1.PodRunning)

	require.NoError(t, os.RemoveAll(onDisk(t, node, "*")[0]))
	labtest.WaitState(t, node, allocator.Preparing)
	goOn := halfway(t, node)
	late := placed(status, node, readCache)
	late.Spec.Tolerations = append(late.Spec.Tolerations, corev1.Toleration{Key: paddock.ClusterKey, Operator: corev1.TolerationOpExists})
	labtest.Create(t, late)
	labtest.Consistently(t, 2*time.Second, "neither container starts", func() error {
		require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(late), late))
		if pod.Status.ContainerStatuses[0].State.Waiting == nil || late.Status.Phase != corev1.PodPending {
			return fmt.Errorf("their statuses are %+v and %+v", pod.Status, late.Status)
		}
		return nil
	})

	goOn()
	labtest.WaitPod(t, late, corev1.PodSucceeded)
	assert.Equal(t, "one+one\n", labtest.Logs(t, late))
	labtest.Eventually(t, "the container runs again", func() error {
		require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		if c := pod.Status.ContainerStatuses[0]; c.State.Running == nil || labtest.Logs(t, pod) != "whole\n" {
			return fmt.Errorf("its status is %+v", c)
		}
		return nil
	})
	remove(t, pod)
	remove(t, late)
	labtest.DeleteCluster(t, name)
}

func TestAKeptCacheThatLostAFileIsFilledAgain(t *testing.T) {
	const name, node = "emptied", "node-1"
	setUp(t, name)
	labtest.ApplyCluster(t, name, halting(name, node, "keep: 1h,"))
	halfway(t, node)()
	labtest.WaitPhase(t, name, lifecycle.PhaseReady)
	labtest.DeleteCluster(t, name)
	require.NoError(t, os.Remove(onDisk(t, node, "*/model.current/y")[0]))

	labtest.ApplyCluster(t, name, halting(name, node, ""))
	halfway(t, node)()
	assert.Equal(t, "one+one", seenOn(t, labtest.WaitPhase(t, name, lifecycle.PhaseReady), node))
	labtest.DeleteCluster(t, name)
}

func TestANodeThatRegistersAgainIsSweptBeforeItOpens(t *testing.T) {
	const name, node = "vanished", "node-2"
	setUp(t, name)
	labtest.ApplyCluster(t, name, halting(name, node, ""))
	halfway(t, node)()
	labtest.WaitPhase(t, name, lifecycle.PhaseReady)
	labtest.StopKubelet(t, node)
	labtest.Kubectl(t, "delete", "node", node)
	labtest.DeleteCluster(t, name)
	require.NotEmpty(t, onDisk(t, node, "*/model.current/y"))

	labtest.ApplyCluster(t, "next", "{nodes: {names: ["+node+"]}}")
	labtest.StartKubelet(t, node)
	labtest.WaitNodeReady(t, node, true)
	labtest.AddToPool(t, node)
	labtest.WaitState(t, node, allocator.Open)
	assert.Empty(t, onDisk(t, node, "*"))
	labtest.DeleteCluster(t, "next")
}
