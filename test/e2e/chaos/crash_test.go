//go:build e2e

package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// killer sends each operator SIGKILL at one of its first writes: either before
// the server gets the write, or after it and before the reply.
type killer struct {
	mu     sync.Mutex
	random *rand.Rand
	victim *labtest.Process
	fuse   int
	kills  int
}

const longestFuse = 6

func (k *killer) intercept(w write) {
	k.mu.Lock()
	k.fuse--
	victim, fatal := k.victim, k.fuse == 0
	lost := fatal && k.random.IntN(2) == 0
	k.mu.Unlock()
	if !lost {
		w.forward()
	}
	if fatal {
		victim.Kill()
	}
}

// until starts operators, one after the other's death, until check passes.
func (k *killer) until(t *testing.T, p *proxy, what string, check func() error) {
	t.Helper()
	before := k.kills
	labtest.Eventually(t, what, func() error {
		k.mu.Lock()
		if k.victim == nil || k.victim.Exited() {
			if k.victim != nil {
				require.LessOrEqual(t, k.fuse, 0, "the operator died by itself:\n%s", k.victim.Log(t))
				k.kills++
			}
			k.victim, k.fuse = p.startOperator(t), 1+k.random.IntN(longestFuse)
		}
		k.mu.Unlock()
		return check()
	})
	t.Logf("%d kills until %s", k.kills-before, what)
	assert.Greater(t, k.kills, before, what)
}

func TestAnOperatorKilledAtAnyWriteCarriesOn(t *testing.T) {
	pool := newPool(t)
	t.Log("seed", *seed)
	k := &killer{random: rand.New(rand.NewPCG(*seed, 0))}
	p := newProxy(t, k.intercept)
	for _, nodes := range [][]string{{"node-1", sim(1), sim(2)}, {"node-2", sim(2), sim(3)}} {
		labtest.ApplyCluster(t, "etl", fmt.Sprintf("{nodes: {names: [%s, %s, %s]}, %s}", nodes[0], nodes[1], nodes[2], steps()))
		k.until(t, p, fmt.Sprint("the cluster is ready on ", nodes), func() error {
			if status := statuses(t)["etl"]; status.Phase != lifecycle.PhaseReady {
				return fmt.Errorf("its status is %+v", status)
			}
			return nil
		})
		assert.Equal(t, map[string][]string{"etl": nodes}, holdings(t))
		for _, node := range realNodes {
			if slices.Contains(nodes, node) {
				assert.FileExists(t, filepath.Join(labtest.Cache(t, node, "data"), "warm"))
			} else {
				assert.Empty(t, caches(t, node))
			}
		}
	}
	startDeleting(t, "etl")
	k.until(t, p, "the cluster is gone", func() error {
		if status, exists := statuses(t)["etl"]; exists {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
	pool.requireClean(t)
}

func TestAnOperatorCatchesUpAfterTheAPIServerWasUnreachable(t *testing.T) {
	pool := newPool(t)
	link := labtest.NewAPILink(t)
	operator := labtest.StartOperator(t, "--kubeconfig", labtest.Kubeconfig(t, link.Route(labtest.InstallOperator(t))))
	for _, name := range []string{"edited", "deleted"} {
		labtest.ApplyCluster(t, name, "{"+simulated(2)+"}")
	}
	labtest.WaitPhase(t, "deleted", lifecycle.PhaseReady)
	kept := labtest.WaitPhase(t, "edited", lifecycle.PhaseReady).AssignedNodes
	labtest.ApplyCluster(t, "interrupted", fmt.Sprintf("{nodes: {names: [node-1]}, %s}", steps()))
	labtest.Eventually(t, "node-1 is claimed", func() error {
		if record(t, "node-1").State == allocator.Idle {
			return fmt.Errorf("the statuses are %+v", statuses(t))
		}
		return nil
	})

	link.Cut()
	labtest.ApplyCluster(t, "edited", "{"+simulated(4)+"}")
	startDeleting(t, "deleted")
	labtest.PatchNode(t, kept[0], `{"spec": {"taints": null}}`)
	labtest.Consistently(t, 5*time.Second, "the operator waits", func() error {
		if operator.Exited() || len(holdings(t)["edited"]) != 2 {
			return fmt.Errorf("exited is %v and the holdings are %v", operator.Exited(), holdings(t))
		}
		return nil
	})
	link.Restore()

	labtest.WaitPhase(t, "interrupted", lifecycle.PhaseReady)
	assert.FileExists(t, filepath.Join(labtest.Cache(t, "node-1", "data"), "warm"))
	grown := labtest.WaitPhase(t, "edited", lifecycle.PhaseReady).AssignedNodes
	assert.Len(t, grown, 4)
	assert.Subset(t, grown, kept)
	labtest.Eventually(t, "the fence is back", func() error {
		if fence := fenceOf(labtest.Node(t, kept[0])); fence.Cluster != "edited" {
			return fmt.Errorf("it is %+v", fence)
		}
		return nil
	})
	for _, name := range []string{"deleted", "edited", "interrupted"} {
		labtest.DeleteCluster(t, name)
	}
	pool.requireClean(t)
}

func TestANodeThatIsCutOffIsWipedBeforeItsNextTenant(t *testing.T) {
	pool := newPool(t)
	operator := labtest.StartOperator(t)
	labtest.ApplyCluster(t, "first", fmt.Sprintf("{nodes: {names: [node-1, node-2]}, %s}", steps()))
	namespace := labtest.WaitPhase(t, "first", lifecycle.PhaseReady).Namespace
	first := labtest.Kubectl(t, "get", "namespace", namespace, "-o", "jsonpath={.metadata.uid}")

	restore := labtest.CutLink(t, "node-2")
	startDeleting(t, "first")
	labtest.Eventually(t, "the other node is released", inState(t, "node-1", allocator.Idle))
	assert.Empty(t, caches(t, "node-1"))
	// Only now, so that no slow wipe on the healthy node can miss the short deadline.
	operator.Stop(t)
	operator = labtest.StartOperator(t, "--stuck-timeout", "3s")
	labtest.DeleteCluster(t, "first")
	require.NoError(t, inState(t, "node-2", allocator.Quarantined)())
	assert.Equal(t, []string{first}, caches(t, "node-2"))
	operator.Stop(t)

	labtest.StartOperator(t)
	labtest.ApplyCluster(t, "next", "{nodes: {names: [node-2]}}")
	labtest.WaitProblem(t, "next", "the quarantine", func(p lifecycle.Problem) bool { return p.Reason == "NodeQuarantined" })
	restore()
	labtest.WaitPhase(t, "next", lifecycle.PhaseReady)
	assert.Empty(t, caches(t, "node-2"))
	labtest.DeleteCluster(t, "next")
	pool.requireClean(t)
}
