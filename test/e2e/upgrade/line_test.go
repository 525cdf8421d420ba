//go:build e2e

package upgrade_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/test/labtest"
)

// allSimulated asks for every simulated node, so that such clusters run one at a time.
const allSimulated = `nodes: {count: 3, selector: {matchLabels: {lab/simulated: "true"}}}`

// joinLine returns once a cluster waits, and the next one would be younger. Creation times are whole seconds.
func joinLine(t *testing.T, name, more string) {
	t.Helper()
	labtest.ApplyCluster(t, name, "{"+more+allSimulated+"}")
	second := time.Now().Unix()
	labtest.WaitProblem(t, name, "that it waits", labtest.Mentions(reason.NotEnoughNodes))
	labtest.Eventually(t, "a second has begun", func() error {
		if time.Now().Unix() == second {
			return errors.New("it has not")
		}
		return nil
	})
}

// lineUp leaves a holder and its waiters, and returns those in their order, which is not that of their names.
func (p platform) lineUp(t *testing.T) (waiters []string) {
	t.Helper()
	if p.queueOn {
		labtest.ApplyQueue(t, queue.Default, "{maxDuration: 6h}")
		labtest.ApplyCluster(t, "over", "{duration: 1s, "+allSimulated+"}")
		labtest.WaitPhase(t, "over", lifecycle.PhaseReleased)
		// It is the oldest, but is the last to ask for nodes.
		labtest.ApplyCluster(t, "late", "{nodes: {count: 0}}")
		labtest.WaitPhase(t, "late", lifecycle.PhaseReady)
	}
	labtest.ApplyCluster(t, "holder", "{"+allSimulated+"}")
	labtest.WaitPhase(t, "holder", lifecycle.PhaseReady)
	waiters = []string{"mike", "zulu", "alfa", "kilo"}
	for _, name := range waiters {
		joinLine(t, name, "")
	}
	if !p.queueOn {
		return waiters
	}
	joinLine(t, "late", "")
	joinLine(t, "urgent", "priority: 10, ")
	// Only the holder's ticket now knows of its six hours.
	labtest.ApplyQueue(t, queue.Default, "{maxDuration: 9h}")
	return slices.Concat([]string{"urgent"}, waiters, []string{"late"})
}

func ticketsInConfigMaps(t *testing.T) string {
	t.Helper()
	return labtest.Kubectl(t, "get", "configmaps", "--all-namespaces", "--selector=paddock.dev/ticket", "-o", "name")
}

func (p platform) handsOverTheLine(t *testing.T) {
	operator := p.runReleased(t)
	waiters := p.lineUp(t)
	operator.Stop(t)
	held := labtest.WaitPhase(t, "holder", lifecycle.PhaseReady)

	holder := "holder"
	// Each waiter needs all of the holder's nodes, so the first one's start shows that no other went before it.
	serveFirst := func() {
		labtest.DeleteCluster(t, holder)
		holder, waiters = waiters[0], waiters[1:]
		assert.Equal(t, held.AssignedNodes, labtest.WaitPhase(t, holder, lifecycle.PhaseReady).AssignedNodes, holder)
	}

	if !p.queueOn {
		t.Log("under the released CRDs and rights")
		operator = p.run(t, labtest.Binary("operator"))
		serveFirst()
		operator.Stop(t)
	}

	t.Log("under today's, with the queue on")
	installTodays(t)
	operator = run(t, labtest.Binary("operator"), builtinQueue)
	// An edit that asks for no work shows when the operator has been over a cluster. The last in line is edited first.
	const edit = `{"ttl": "200h"}`
	for _, name := range slices.Backward(waiters) {
		labtest.PatchCluster(t, name, edit)
	}
	for i, name := range waiters {
		labtest.WaitCluster(t, name, fmt.Sprint("waits at position ", i+1), func(s lifecycle.Status) bool {
			return s.Queue != nil && int(s.Queue.Position) == i+1
		})
	}
	labtest.PatchCluster(t, holder, edit)
	now := labtest.WaitPhase(t, holder, lifecycle.PhaseReady)
	assert.Equal(t, held.AssignedNodes, now.AssignedNodes)
	assert.Equal(t, held.EndsAt, now.EndsAt)
	if p.queueOn {
		require.NotNil(t, now.EndsAt)
		assert.Equal(t, 6*time.Hour, now.EndsAt.Sub(held.StartedAt.Time))
		labtest.PatchCluster(t, "over", edit)
		assert.Empty(t, labtest.WaitPhase(t, "over", lifecycle.PhaseReleased).AssignedNodes, "a cluster that has ended stays so")
	}

	for len(waiters) > 0 {
		serveFirst()
	}
	labtest.Kubectl(t, "delete", "virtualclusters,queues.paddock.dev", "--all")
	assert.Empty(t, labtest.Kubectl(t, "get", "tickets", "-o", "name"))
	assert.Empty(t, ticketsInConfigMaps(t))
	operator.Stop(t)
}
