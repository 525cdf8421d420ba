//go:build e2e

package operator

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// processRuns reports whether any process of the lab has the word in its command line.
func processRuns(t *testing.T, word string) bool {
	files, err := filepath.Glob("/proc/*/cmdline")
	require.NoError(t, err)
	for _, file := range files {
		if line, err := os.ReadFile(file); err == nil && bytes.Contains(line, []byte(word)) {
			return true
		}
	}
	return false
}

// deaf is a script that runs until it is killed.
const deaf = "while :; do sleep 1; done"

// runProcess returns once a pod of the cluster's has a process on the node, which processRuns finds as "runs-on-NODE".
func runProcess(t *testing.T, status lifecycle.Status, node, script string, grace int64) *corev1.Pod {
	t.Helper()
	pod := podOn(node, tenant, "on-"+node, script+" # runs-on-"+node)
	pod.Spec.TerminationGracePeriodSeconds = &grace
	status.Placement.Apply(&pod.Spec)
	labtest.Create(t, pod)
	labtest.WaitPod(t, pod, corev1.PodRunning)
	require.True(t, processRuns(t, "runs-on-"+node))
	return pod
}

func waitIdleAfterTheirProcesses(t *testing.T, nodes ...string) {
	t.Helper()
	labtest.Eventually(t, "each node is idle, and none before its process has ended", func() (err error) {
		for _, node := range nodes {
			if state := record(t, node).State; state != allocator.Idle {
				err = fmt.Errorf("%s is %s", node, state)
			} else {
				require.False(t, processRuns(t, "runs-on-"+node), node)
			}
		}
		return err
	})
}

func TestANodeWaitsForTheProcessOfAPodThatWasDeletedByForce(t *testing.T) {
	start(t)
	labtest.ApplyCluster(t, "etl", "{namespace: tenant, nodes: {count: 3}}")
	status := labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	// An hour's grace is longer than the test's patience, so only the first pod's may be waited out.
	terminating := runProcess(t, status, "node-1", deaf, 7)
	running := runProcess(t, status, "node-2", deaf, 3600)
	ordinary := runProcess(t, status, "node-3", labtest.Forever, 3600)
	cluster := beginDeletion(t, "etl")

	c := labtest.Client(t)
	require.NoError(t, errors.Join(c.Delete(t.Context(), terminating), c.Delete(t.Context(), ordinary)))
	for _, pod := range []*corev1.Pod{terminating, running} {
		require.NoError(t, c.Delete(t.Context(), pod, client.GracePeriodSeconds(0)))
	}
	waitIdleAfterTheirProcesses(t, "node-1", "node-2", "node-3")
	labtest.WaitGone(t, cluster)
}

func TestTheWaitForAPodThatWasDeletedByForceSurvivesARestart(t *testing.T) {
	operator := start(t)
	labtest.ApplyCluster(t, "etl", "{namespace: tenant, nodes: {names: [node-1, node-2]}}")
	status := labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	watched, unwatched := runProcess(t, status, "node-1", deaf, 15), runProcess(t, status, "node-2", deaf, 15)

	c, force := labtest.Client(t), client.GracePeriodSeconds(0)
	require.NoError(t, errors.Join(c.Delete(t.Context(), watched), c.Delete(t.Context(), unwatched)))
	labtest.Eventually(t, "the records of the open nodes have the pods", func() error {
		if len(record(t, "node-1").Stopping) == 0 || len(record(t, "node-2").Stopping) == 0 {
			return errors.New("not yet")
		}
		return nil
	})
	require.NoError(t, c.Delete(t.Context(), watched, force))
	operator.Kill()
	require.NoError(t, c.Delete(t.Context(), unwatched, force))
	labtest.StartOperator(t)

	cluster := beginDeletion(t, "etl")
	waitIdleAfterTheirProcesses(t, "node-1", "node-2")
	labtest.WaitGone(t, cluster)
}
