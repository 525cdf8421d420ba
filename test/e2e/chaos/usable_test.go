//go:build e2e

package chaos_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

func TestAQuarantinedNodeIsReplacedWithinAFullQuota(t *testing.T) {
	pool := newPool(t)
	labtest.ApplyQueue(t, queue.Default, "{max: 2}")
	startPublisher(t)
	labtest.Namespace(t, "jobs")
	labtest.ApplyCluster(t, "etl", "{namespace: jobs, "+simulated(2)+"}")
	lost := labtest.WaitPhase(t, "etl", lifecycle.PhaseReady).AssignedNodes[0]
	job := newJob("jobs", lost) // The cluster goes on holding the node.
	labtest.Create(t, job)

	succeeds(t, ctl(t, "quarantine", lost, "--reason", "a fan"))
	labtest.WaitCluster(t, "etl", "has a replacement", func(s lifecycle.Status) bool { return s.ReadyNodes == 2 && len(holdings(t)["etl"]) == 3 })
	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	labtest.DeleteCluster(t, "etl")
	succeeds(t, ctl(t, "unquarantine", lost))
	pool.requireClean(t)
}

func TestNodesWithForeignPodsAreOccupiedAndCostAWaiterNothing(t *testing.T) {
	pool := newPool(t)
	startPublisher(t, fmt.Sprintf("--pool=kubernetes.io/hostname in (%s,%s,%s)", sim(1), sim(2), sim(3)))
	for _, node := range []string{sim(1), sim(2)} {
		labtest.Namespace(t, "on-"+node)
		labtest.Create(t, newJob("on-"+node, node))
	}
	table := succeeds(t, ctl(t, "nodes"))
	assert.Regexp(t, sim(1)+` +Occupied .* occupied by pod on-`+sim(1)+"/job\n", table)
	assert.Regexp(t, sim(3)+` +Idle `, table)

	labtest.ApplyCluster(t, "etl", "{duration: 1h, nodes: {count: 2}}")
	labtest.WaitProblem(t, "etl", "the pods in its way", labtest.Mentions("2 occupied"))
	assert.Nil(t, labtest.WaitPhase(t, "etl", lifecycle.PhasePending).StartedAt)
	assert.Empty(t, holdings(t))

	require.NoError(t, labtest.Client(t).Delete(t.Context(), newJob("on-"+sim(2), sim(2))))
	assert.False(t, slices.Contains(labtest.WaitPhase(t, "etl", lifecycle.PhaseReady).AssignedNodes, sim(1)))
	labtest.DeleteCluster(t, "etl")
	pool.requireClean(t)
}
