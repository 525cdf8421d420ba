//go:build e2e

package warm

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// describe lists what a copy has to keep of the version that a node shows.
func describe(t *testing.T, node string) string {
	t.Helper()
	return labtest.Run(t, "sh", "-c", `cd "$0" && find . -printf '%p %M %U %n %l\n' | sort && sha256sum blobs/weights`, labtest.Cache(t, node, "model"))
}

func agentsObjects(t *testing.T) string {
	t.Helper()
	return labtest.Kubectl(t, "get", "secrets", "-n", labtest.OperatorNamespace, "-o", "name") +
		labtest.Kubectl(t, "get", "pods", "-n", labtest.OperatorNamespace, "-l", "paddock.dev/task=relay", "-o", "name")
}

func TestNodesFillACacheFromEachOther(t *testing.T) {
	weights := make([]byte, 12<<20)
	_, _ = rand.Read(weights)
	var downloads atomic.Int64
	origin := labtest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		downloads.Add(1)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(weights))
	}))
	spec := func(nodes, keep string) string {
		const script = "cd /model; mkdir blobs main; wget -qO blobs/weights $0; ln -s ../blobs/weights main; echo >run; chmod 750 run; ln run again"
		return fmt.Sprintf(`{namespace: shared, nodes: {names: [%s]}, warmups: [{name: model, fill: Once, keep: %s,
			image: %q, mountPath: /model, runAsUser: 1000, command: [sh, -ec, %q, %q]}]}`, nodes, keep, labtest.Busybox(), script, origin)
	}
	labtest.AddToPool(t)
	labtest.RestrictedNamespace(t, "shared")
	agent := "--agent-image=" + labtest.AgentImage(t)
	operator := labtest.StartOperator(t, agent)

	t.Log("Three nodes cost one download, though the operator is killed while they copy.")
	nodes := []string{"node-1", "node-2", "node-3"}
	var restores []func()
	for _, node := range nodes {
		restores = append(restores, labtest.ThrottleLink(t, node, "12mbit"))
	}
	labtest.ApplyCluster(t, "first", spec("node-1, node-2, node-3", "1h"))
	labtest.WaitCluster(t, "first", "the progress of a copy", func(s lifecycle.Status) bool {
		return slices.ContainsFunc(s.Steps, func(at lifecycle.StepCount) bool {
			return at.Copy != nil && at.Copy.TotalBytes > int64(len(weights)) && at.Copy.BytesPerSecond > 0
		})
	})
	operator.Kill()
	labtest.StartOperator(t, agent, "--leader-elect=false")
	for _, restore := range restores {
		restore()
	}
	assert.Empty(t, labtest.WaitPhase(t, "first", lifecycle.PhaseReady).Problems)
	want := describe(t, "node-1")
	require.Contains(t, want, "./run -rwxr-x--- 1000 2")
	assert.Equal(t, []string{want, want}, []string{describe(t, "node-2"), describe(t, "node-3")})
	assert.EqualValues(t, 1, downloads.Load())
	labtest.Eventually(t, "the agents and their key have gone", func() error {
		if left := agentsObjects(t); left != "" {
			return fmt.Errorf("there are %s", left)
		}
		return nil
	})

	t.Log("A later cluster copies from a node that is not its own. One that cannot reach that runs the command.")
	labtest.ApplyCluster(t, "first", spec("node-1, node-2, node-3", "1ms"))
	labtest.WaitPhase(t, "first", lifecycle.PhaseReady)
	labtest.ApplyCluster(t, "first", spec("node-1", "1ms"))
	labtest.WaitPhase(t, "first", lifecycle.PhaseReady)
	awaitNoCaches(t, "node-2", "node-3")
	labtest.CutPeerLinks(t, "node-3")
	labtest.ApplyCluster(t, "second", spec("node-2, node-3", "1ms"))
	problems := labtest.WaitPhase(t, "second", lifecycle.PhaseReady).Problems
	assert.Equal(t, []string{want, want}, []string{describe(t, "node-2"), describe(t, "node-3")})
	assert.EqualValues(t, 2, downloads.Load())
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0].String(), "NotCopied: 1 of 2 nodes could not copy the cache, and so run the command themselves; node-3 met PeerUnreachable")
	labtest.DeleteCluster(t, "first")
	labtest.DeleteCluster(t, "second")
	awaitNoCaches(t, nodes...)
}

func awaitNoCaches(t *testing.T, nodes ...string) {
	t.Helper()
	labtest.Eventually(t, "the nodes keep nothing", func() error {
		for _, node := range nodes {
			if kept := labtest.Record(t, node).Kept; len(kept) > 0 {
				return fmt.Errorf("%s keeps %+v", node, kept)
			}
		}
		return nil
	})
}
