//go:build e2e

package peers

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/test/labtest"
)

// The nodes. In the order of their names no two neighbours share a rack.
const n1, n2, n3, n4 = "sim-00001", "sim-00002", "sim-00003", "sim-00004"

var sharingFlags = []string{"--node-type=gpu", "--topology=rack"}

// labelNodes gives the nodes these values of a label, in their order, until the test ends.
func labelNodes(t *testing.T, key string, values ...string) {
	for i, node := range []string{n1, n2, n3, n4} {
		labtest.PatchNode(t, node, fmt.Sprintf(`{"metadata": {"labels": {%q: %q}}}`, key, values[i]))
		t.Cleanup(func() { labtest.PatchNode(t, node, fmt.Sprintf(`{"metadata": {"labels": {%q: null}}}`, key)) })
	}
}

func ready(t *testing.T, name, spec string) lifecycle.Status {
	t.Helper()
	labtest.ApplyCluster(t, name, spec)
	return labtest.WaitPhase(t, name, lifecycle.PhaseReady)
}

func waitPosition(t *testing.T, name string, position int32) {
	t.Helper()
	labtest.WaitCluster(t, name, fmt.Sprint("is number ", position), func(s lifecycle.Status) bool { return s.Queue != nil && s.Queue.Position == position })
}

func deleteClusters(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		labtest.DeleteCluster(t, name)
	}
}

// testPacking leaves no cluster. terms go into each spec.
func testPacking(t *testing.T, terms string) {
	labelNodes(t, "gpu", "h100", "h100", "h100", "h100")
	labelNodes(t, "rack", "a", "b", "a", "b")

	t.Log("a pair gets one rack, and a single node fills the rack that is begun")
	pair := ready(t, "pair", "{"+terms+"nodes: {count: 2}}")
	assert.Equal(t, []string{n1, n3}, pair.AssignedNodes)
	assert.Equal(t, []lifecycle.Span{{Label: "gpu", Count: 1, Value: "h100"}, {Label: "rack", Count: 1, Value: "a"}}, pair.Spans)
	deleteClusters(t, "pair")
	ready(t, "first", "{"+terms+"nodes: {names: ["+n4+"]}}")
	assert.Equal(t, []string{n2}, ready(t, "second", "{"+terms+"nodes: {count: 1}}").AssignedNodes)
	deleteClusters(t, "second")

	t.Log("a segment waits for a whole rack, where packing alone takes what there is")
	ready(t, "second", "{"+terms+"nodes: {names: ["+n3+"]}}")
	assert.Contains(t, ready(t, "pair", "{"+terms+"nodes: {count: 2}}").Spans, lifecycle.Span{Label: "rack", Count: 2})
	deleteClusters(t, "pair")
	labtest.ApplyCluster(t, "segment", "{"+terms+"nodes: {count: 2, segment: {key: rack, size: 2}}}")
	waitPosition(t, "segment", 1)
	deleteClusters(t, "first")
	assert.Equal(t, []string{n2, n4}, labtest.WaitPhase(t, "segment", lifecycle.PhaseReady).AssignedNodes)
	deleteClusters(t, "second", "segment")
}

func TestTheOperatorSharesThePool(t *testing.T) {
	labtest.InstallOperator(t)
	labtest.AddToPool(t)
	labtest.StartOperator(t, sharingFlags...)

	t.Run("by packing", func(t *testing.T) { testPacking(t, "") })

	t.Run("by type", func(t *testing.T) {
		labelNodes(t, "gpu", "h100", "h100", "h100", "a100")
		labtest.ApplyQueue(t, "typed", "{types: {h100: {max: 1}}}")
		const h100 = "{queue: typed, nodes: {count: 1, selector: {matchLabels: {gpu: h100}}}}"
		ready(t, "first", h100)
		labtest.ApplyCluster(t, "second", h100)
		labtest.WaitProblem(t, "second", "its quota", labtest.Mentions(reason.OverQuota, "h100"))
		assert.Equal(t, []string{n4}, ready(t, "any", "{queue: typed, nodes: {count: 1}}").AssignedNodes)
		deleteClusters(t, "first")
		labtest.WaitPhase(t, "second", lifecycle.PhaseReady)
		deleteClusters(t, "second", "any")
	})

	t.Run("by lending a type", func(t *testing.T) {
		labelNodes(t, "gpu", "h100", "h100", "a100", "a100")
		labtest.ApplyQueue(t, "owner", "{types: {h100: {guaranteed: 2}}}")
		labtest.ApplyQueue(t, "borrower", "{types: {h100: {guaranteed: 0, max: 2}}}")
		const h100 = "nodes: {count: 2, selector: {matchLabels: {gpu: h100}}}}"
		ready(t, "borrowed", "{queue: borrower, preemptible: {notice: 1s}, "+h100)
		assert.Equal(t, []string{n1, n2}, ready(t, "owned", "{queue: owner, "+h100).AssignedNodes)
		waitPosition(t, "borrowed", 1)
		deleteClusters(t, "borrowed", "owned")
	})

	t.Run("by use that is over", func(t *testing.T) {
		for _, name := range []string{"busy", "idle", "other"} {
			labtest.ApplyQueue(t, name, "{}")
		}
		// Five seconds of the whole pool outweigh about half a minute of waiting.
		labtest.ApplyCluster(t, "busy-1", "{queue: busy, duration: 5s, nodes: {count: 4}}")
		labtest.WaitPhase(t, "busy-1", lifecycle.PhaseReleased)
		deleteClusters(t, "busy-1")

		ready(t, "holder", "{queue: other, nodes: {count: 4}}")
		for i, waiter := range []struct{ name, queue string }{{"head", "other"}, {"busy-2", "busy"}} {
			labtest.ApplyCluster(t, waiter.name, "{queue: "+waiter.queue+", nodes: {count: 4}}")
			waitPosition(t, waiter.name, int32(i+1))
		}
		labtest.ApplyCluster(t, "idle-1", "{queue: idle, nodes: {count: 4}}")
		waitPosition(t, "idle-1", 2)
		deleteClusters(t, "idle-1", "busy-2", "head", "holder")
	})

	t.Run("by use that goes on", func(t *testing.T) {
		labtest.ApplyQueue(t, "heavy", "{}")
		labtest.ApplyQueue(t, "light", "{}")
		ready(t, "heavy-1", "{queue: heavy, nodes: {count: 4}}")
		for i, name := range []string{"heavy-2", "heavy-3"} {
			labtest.ApplyCluster(t, name, "{queue: heavy, nodes: {count: 4}}")
			waitPosition(t, name, int32(i+1))
		}
		labtest.ApplyCluster(t, "light-1", "{queue: light, nodes: {count: 4}}")
		labtest.WaitCluster(t, "light-1", "waits", func(s lifecycle.Status) bool { return s.Queue != nil })

		// The head keeps its promise. The light queue then passes a request that came before its own.
		deleteClusters(t, "heavy-1")
		labtest.WaitPhase(t, "heavy-2", lifecycle.PhaseReady)
		deleteClusters(t, "heavy-2")
		labtest.WaitPhase(t, "light-1", lifecycle.PhaseReady)
		deleteClusters(t, "heavy-3", "light-1")
	})
}

func TestPackingAndReservationsHoldWhenKueueDecides(t *testing.T) {
	labtest.StartKueue(t)
	labtest.GrantOperator(t, "kueue")
	labtest.AddToPool(t)
	addKueueQueue(t, labtest.OperatorNamespace, "packed", "pods", flavor{quota: 4})
	addKueueQueue(t, labtest.OperatorNamespace, "booked", "pods", flavor{quota: 4})
	audit := labtest.StartAudit(t, labtest.OperatorUser)
	labtest.StartOperator(t, append(sharingFlags, "--queue=kueue")...)

	t.Run("packing", func(t *testing.T) { testPacking(t, "queue: packed, preemptible: {}, ") })
	t.Run("a queue's reservation", func(t *testing.T) { testReservation(t, "booked", "packed", "preemptible: {}, ") })
	audit.RequireAllowed(t)
}
