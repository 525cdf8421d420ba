//go:build e2e

package chaos_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

const noLease = "--leader-elect=false"

// settled reports why the clusters are not at rest: each is ready with the nodes
// that it wants, or holds none and waits. The head of the line does not fit into those that are
// free, and says so. No cluster here has a duration, so none that would fit may pass it.
func settled(t *testing.T, sizes map[string]int) error {
	t.Helper()
	all, held, free := statuses(t), holdings(t), simulatedNodes
	for name, nodes := range held {
		if _, wanted := sizes[name]; !wanted {
			return fmt.Errorf("%s still holds %v", name, nodes)
		}
		free -= len(nodes)
	}
	var waiters, heads int
	for name, size := range sizes {
		s := all[name]
		ready := s.Phase == lifecycle.PhaseReady && len(held[name]) == size && slices.Equal(s.AssignedNodes, held[name])
		waiting := s.Phase == lifecycle.PhasePending && len(held[name]) == 0 && s.Queue != nil
		if waiting {
			waiters++
		}
		if waiting && s.Queue.Position == 1 {
			heads++
			waiting = size > free && len(s.Problems) == 1 && strings.HasPrefix(s.Problems[0].Message, fmt.Sprintf("short by %d:", size-free))
		}
		if !ready && !waiting {
			return fmt.Errorf("%s wants %d, holds %v with %d free, and has the status %+v", name, size, held[name], free, s)
		}
	}
	if heads != min(waiters, 1) {
		return fmt.Errorf("%d of %d waiters are first in line", heads, waiters)
	}
	return nil
}

func TestTwoReplicasWithNoLeaderAgreeAndComeToRest(t *testing.T) {
	pool := newPool(t)
	replicas := []*labtest.Process{labtest.StartOperator(t, noLease), labtest.StartOperator(t, noLease)}
	for _, sizes := range []map[string]int{{"a": 3, "b": 5, "c": 2}, {"a": 6, "b": 1, "c": 2}} {
		for name, size := range sizes {
			labtest.ApplyCluster(t, name, fmt.Sprintf("{%s, %s}", simulated(size), steps()))
		}
		labtest.Eventually(t, "each cluster has its nodes", func() error { return settled(t, sizes) })
	}
	// Two replicas that undid each other's writes would never be quiet for long.
	labtest.Eventually(t, "both are quiet for two seconds", func() error {
		audit := labtest.StartAudit(t, labtest.OperatorUser)
		<-time.After(2 * time.Second)
		if writes := audit.Writes(t); len(writes) > 0 {
			return fmt.Errorf("they wrote %v", writes)
		}
		return nil
	})
	for _, name := range []string{"a", "b", "c"} {
		labtest.DeleteCluster(t, name)
	}
	pool.requireClean(t)
	assert.False(t, slices.ContainsFunc(replicas, (*labtest.Process).Exited))
}

func TestTwentyClustersRacingForFiftyNodesAllGetTheirTurn(t *testing.T) {
	pool := newPool(t)
	t.Log("seed", *seed)
	random, sizes := rand.New(rand.NewPCG(*seed, 0)), map[string]int{}
	for i := range 20 {
		name := fmt.Sprint("racer-", i)
		sizes[name] = 3 + random.IntN(5)
		labtest.ApplyCluster(t, name, "{"+simulated(sizes[name])+"}")
	}
	// One scheduler grants no node twice, so it takes two to race.
	labtest.StartOperator(t, noLease)
	labtest.StartOperator(t, noLease)

	for round := 1; len(sizes) > 0; round++ {
		var served []string
		labtest.Eventually(t, "each cluster has all its nodes or none", func() error { return settled(t, sizes) })
		for name := range holdings(t) {
			served = append(served, name)
			delete(sizes, name)
			startDeleting(t, name)
		}
		t.Logf("round %d served %d clusters and left %d waiting", round, len(served), len(sizes))
	}
	labtest.Eventually(t, "all clusters are gone", func() error {
		if left := statuses(t); len(left) > 0 {
			return fmt.Errorf("these are left: %+v", left)
		}
		return nil
	})
	pool.requireClean(t)
}

func TestAPodBoundJustAfterItsNodeLookedEmptyHoldsTheNode(t *testing.T) {
	// A node with nothing to clean goes from Draining to Idle. A guarded one goes by way of Wiping.
	t.Run("as it closes", func(t *testing.T) { bindAPodAt(t, allocator.Draining, "--guard=false") })
	t.Run("as its wipe begins", func(t *testing.T) { bindAPodAt(t, allocator.Wiping) })
}

func bindAPodAt(t *testing.T, state allocator.State, flags ...string) {
	pool := newPool(t)
	labtest.Namespace(t, "late")
	node := sim(1)
	job := newJob("late", node)
	var p *proxy
	var late sync.Once
	var bound atomic.Bool
	// The operator has seen no pod and is writing the state. Its watch will not bring this one.
	p = newProxy(t, func(w write) {
		if strings.HasSuffix(w.path, "/nodes/"+node) && strings.Contains(w.body, string(state)) {
			late.Do(func() {
				p.podWatch.Lock()
				assert.NoError(t, labtest.Client(t).Create(t.Context(), job.DeepCopy()))
				bound.Store(true)
			})
		}
		w.forward()
	})
	resume := sync.OnceFunc(func() {
		if bound.Load() {
			p.podWatch.Unlock()
		}
	})
	defer resume()
	p.startOperator(t, flags...)
	labtest.ApplyCluster(t, "first", fmt.Sprintf("{namespace: late, nodes: {names: [%s]}}", node))
	labtest.WaitPhase(t, "first", lifecycle.PhaseReady)
	labtest.ApplyCluster(t, "next", fmt.Sprintf("{nodes: {names: [%s]}}", node))

	startDeleting(t, "first")
	labtest.WaitProblem(t, "first", "the late pod", func(p lifecycle.Problem) bool { return strings.Contains(p.Message, "late/job") })
	require.True(t, bound.Load())
	labtest.Consistently(t, time.Second, "the node is not passed on", func() error {
		if record(t, node).Owner.Name != "first" {
			return errors.New("it has left its cluster")
		}
		return nil
	})
	requireUntouched(t, job)

	resume()
	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	labtest.WaitPhase(t, "next", lifecycle.PhaseReady)
	labtest.DeleteCluster(t, "first")
	labtest.DeleteCluster(t, "next")
	pool.requireClean(t)
}
