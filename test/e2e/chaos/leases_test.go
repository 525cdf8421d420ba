//go:build e2e

package chaos_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// holders returns those of the Leases in Paddock's namespace that have one.
func holders(t *testing.T) []string {
	t.Helper()
	return strings.Fields(labtest.Kubectl(t, "get", "leases", "-n", labtest.OperatorNamespace, "-o", "jsonpath={.items[*].spec.holderIdentity}"))
}

func TestOfTwoOperatorsWithDefaultFlagsOneActs(t *testing.T) {
	const quota = 12
	pool := newPool(t)
	labtest.ApplyQueue(t, queue.Default, fmt.Sprintf("{max: %d}", quota))
	leader := startPublisher(t)
	// The second has an account of its own, so that its requests can be told apart.
	labtest.Kubectl(t, "create", "serviceaccount", "replica")
	labtest.Kubectl(t, "create", "clusterrolebinding", "replica", "--clusterrole=cluster-admin", "--serviceaccount=default:replica")
	audit := labtest.StartAudit(t, labtest.ServiceAccountUser("default", "replica"))
	replica := labtest.StartOperator(t, "--kubeconfig", labtest.Kubeconfig(t, labtest.ConfigFor(t, "default", "replica")))
	replica.WaitLog(t, "Attempting to acquire leader lease")

	const clusters, size = 6, 4
	for i := range clusters {
		labtest.ApplyCluster(t, fmt.Sprint("churn-", i), "{"+simulated(size)+"}")
	}
	serve := func() {
		t.Helper()
		labtest.Eventually(t, "the quota is used", func() error {
			held, ready := holdings(t), 0
			require.LessOrEqual(t, len(held), quota/size)
			for _, s := range statuses(t) {
				if s.Phase == lifecycle.PhaseReady {
					ready++
				}
			}
			if ready != quota/size {
				return fmt.Errorf("%d are ready", ready)
			}
			return nil
		})
		for name := range holdings(t) {
			labtest.DeleteCluster(t, name)
		}
	}
	serve()
	assert.Empty(t, audit.Writes(t))

	t.Log("the leader gives its Lease up as it ends, and the other goes on")
	leader.Stop(t)
	assert.NotContains(t, fmt.Sprint(holders(t)), fmt.Sprintf("_%d_", leader.PID()))
	serve()
	assert.NotEmpty(t, audit.Writes(t))
	replica.Stop(t)
	assert.Empty(t, holders(t))
	pool.requireClean(t)
}

func TestCommandsWithNoOperatorScheduleForEachOther(t *testing.T) {
	pool := newPool(t)
	// This one holds the pool's Lease, and has its grant, for as long as it runs.
	slow := ctlUp(t, "slow", fmt.Sprintf("nodes: {names: [node-1]}, prePull: {images: [%s/absent:1]}", labtest.Registry()))
	slow.WaitLog(t, "absent:1")
	succeeds(t, ctlUp(t, "second", simulated(2)))
	assert.Contains(t, fmt.Sprint(holders(t)), fmt.Sprintf("_%d_", slow.PID()))

	slow.Kill()
	succeeds(t, ctlUp(t, "third", simulated(2)))
	assert.Empty(t, holders(t))
	for _, name := range []string{"slow", "second", "third"} {
		succeeds(t, ctl(t, "release", name))
	}
	pool.requireClean(t)
}

func TestAReplicaOfAServiceThatWaitsForItsTurnStillAnswers(t *testing.T) {
	pool := newPool(t)
	leader := openService(t, labtest.Config(t))
	_, err := leader.Acquire(patient(t), onNodes("first", sim(1)), nil)
	require.NoError(t, err)

	replica := openService(t, labtest.Config(t))
	status, err := replica.Acquire(patient(t), onNodes("second", sim(2)), nil)
	require.NoError(t, err)
	assert.Equal(t, []string{sim(2)}, status.AssignedNodes)
	require.NoError(t, replica.Release(patient(t), "second", nil))
	assert.NotContains(t, holdings(t), "second")

	leader.Close()
	require.NoError(t, replica.Release(patient(t), "first", nil))
	pool.requireClean(t)
}
