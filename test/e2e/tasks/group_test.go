//go:build e2e

package tasks

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/test/labtest"
)

func peersOf(t *testing.T, nodes ...string) (peers []check.Peer) {
	for _, node := range nodes {
		peers = append(peers, check.Peer{Node: refOf(t, node)})
	}
	return peers
}

// groupRun is a check on a group that was started.
type groupRun struct {
	run
	request check.Request
}

// group starts rank 0 on the first node.
func (f *fixture) group(pod *check.Pod, nodes ...string) groupRun {
	f.Helper()
	r := check.Request{
		TaskRequest: f.request(nodes[0], "", "Check/fabric"), Peers: peersOf(f.T, nodes[1:]...),
		Check: check.Definition{Name: "fabric", Spec: check.Spec{Pod: pod}},
	}
	return groupRun{f.started(f.checker, r.Key, f.checker.Start(f.Context(), r)), r}
}

// whole starts the other ranks once the task asks for that.
func (g groupRun) whole() groupRun {
	g.Helper()
	task := g.await("is incomplete", func(t paddock.Task) bool { return t.Incomplete })
	assert.Contains(g, task.Message, "rank 1 on "+g.request.Peers[0].Node.Name)
	require.NoError(g, g.checker.Start(g.Context(), g.request))
	require.False(g, g.now().Incomplete)
	return g
}

func (g groupRun) allRunning() groupRun {
	g.Helper()
	g.await("has started everywhere", func(t paddock.Task) bool { return t.State == paddock.TaskRunning && t.Message == "" })
	return g
}

// podOn returns the pod of the owner's only group on a node.
func (g groupRun) podOn(node string) *corev1.Pod {
	g.Helper()
	var pods corev1.PodList
	require.NoError(g, labtest.Client(g).List(g.Context(), &pods, client.MatchingLabels{"paddock.dev/owner": string(g.owner.UID)}, client.MatchingFields{"spec.nodeName": node}))
	require.Len(g, pods.Items, 1)
	return &pods.Items[0]
}

// greeting has rank 0 listen on its address until each other rank has said who it is.
// A listener that is piped into grep would hang up at once, perhaps before the other has spoken.
const greeting = `if [ "$RANK" = 0 ]; then
	for rank in $(seq $((WORLD_SIZE - 1))); do nc -l -p "$MASTER_PORT" -e grep -q "hello $MASTER_ADDR" || exit 1; done
else
	for try in 1 2 3 4; do echo "hello $MASTER_ADDR" | nc -w 2 "$MASTER_ADDR" "$MASTER_PORT" && exit 0; sleep 1; done
	echo "rank $RANK of $WORLD_SIZE cannot reach rank 0"; exit 1
fi`

func TestOnlyThePairsOfANodeWhoseLinkIsCutFail(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	labtest.CutPeerLinks(t, spare)
	own, hosts := podRunning(greeting), podRunning(greeting)
	hosts.HostNetwork = true
	good := []groupRun{f.group(own, claimed, idle), f.group(hosts, claimed, idle)}
	bad := []groupRun{f.group(own, idle, spare), f.group(hosts, spare, idle)}
	for _, g := range slices.Concat(good, bad) {
		g.whole()
	}
	for _, g := range good {
		g.ends(paddock.TaskDone)
	}
	for _, g := range bad {
		assert.Equal(t, "rank 1 on "+g.request.Peers[0].Node.Name+" failed", strings.Split(g.ends(paddock.TaskFailed).Message, ":")[0])
		assert.Contains(t, g.now().Message, "rank 1 of 2 cannot reach rank 0")
	}
	for _, g := range slices.Concat(good, bad) {
		g.remove()
	}
}

func TestEachRankHasWhatTorchrunAndNCCLNeed(t *testing.T) {
	t.Parallel()
	const script = `set -ex
test "$PET_NNODES $PET_NODE_RANK $PET_MASTER_ADDR:$PET_MASTER_PORT" = "2 $RANK $MASTER_ADDR:$MASTER_PORT"
dd if=/dev/zero of=/dev/shm/buffer bs=1M count=80`
	g := setUp(t).group(podRunning(script), claimed, idle).whole()
	g.ends(paddock.TaskDone)
	g.remove()
}

func TestAPairCostsFourWritesAndNoRead(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	var woken atomic.Bool
	f.checker.Notify(func(e paddock.Event) {
		if e.Owner == f.owner.UID && e.Node == idle {
			woken.Store(true)
		}
	})
	g := f.group(podRunning("true"), simulated, idle).whole()
	assert.Equal(t, []string{idle}, g.ends(paddock.TaskDone).Peers)
	woken.Store(false)
	g.remove()
	assert.True(t, woken.Load(), "whoever waits for the peer's node")
	var verbs []string
	for _, line := range f.requests.take() {
		// On a busy machine a pod is slow enough for its warnings to be read.
		if line != "GET events" {
			verbs = append(verbs, strings.Fields(line)[0])
		}
	}
	assert.Equal(t, []string{"POST", "POST", "DELETE", "DELETE"}, verbs)
}

func TestARankThatIsDeletedMakesItsGroupInconclusiveAndIsNotStartedAgain(t *testing.T) {
	t.Parallel()
	for _, node := range []string{claimed, idle} {
		f := setUp(t)
		g := f.group(podRunning(stubborn), claimed, idle).whole().allRunning()
		pod := g.podOn(node)
		require.NoError(t, labtest.Client(t).Delete(t.Context(), pod))
		assert.Contains(t, g.ends(paddock.TaskAborted).Message, node+": somebody deleted the pod")
		labtest.WaitGone(t, pod)
		require.NoError(t, f.checker.Start(t.Context(), g.request))
		assert.Equal(t, "Deleted", g.ends(paddock.TaskAborted).Reason)
		assert.Equal(t, []string{idle}, g.now().Peers)
		g.remove()
	}
}

func TestARankThatIsCollectedAfterItsEndKeepsItsResult(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	gate := labtest.VarLib(idle, "gates", string(f.owner.UID))
	write(t, gate+"/closed", nil)
	pod := podRunning(`until [ -e /gate/open ]; do sleep 0.2; done`)
	pod.HostMounts = []check.HostMount{{HostPath: "/var/lib/gates/" + string(f.owner.UID), MountPath: "/gate"}}
	g := f.group(pod, idle, simulated).whole().allRunning()
	finished := g.podOn(simulated)
	require.NoError(t, labtest.Client(t).Delete(t.Context(), finished))
	labtest.WaitGone(t, finished)

	write(t, gate+"/open", nil)
	g.ends(paddock.TaskDone)
	restarted := run{f, f.restarted().checker, g.key}.now()
	assert.Equal(t, "NoResult", restarted.Reason, "a new process cannot know, and must not run the rank alone")
	g.remove()
}
