//go:build e2e

package operator

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
)

func TestAnExclusivePoolRefusesNoneOfAClustersOwnPods(t *testing.T) {
	// The clean-up starts an operator without the flag, which must open the nodes again.
	start(t).Kill()
	audit := labtest.StartAudit(t, labtest.OperatorUser)
	operator := labtest.StartOperator(t, "--exclusive")
	awaitClosed := func() {
		labtest.Eventually(t, "the node is idle and closed", func() error { return same(paddock.Fence{Closed: paddock.ClosedIdle}, fence(t, "node-1")) })
	}
	awaitClosed()
	requireUnschedulable(t, podOn("node-1", outsider, "stranger", "true"))

	labtest.ApplyCluster(t, "etl", `{namespace: tenant, nodes: {names: [node-1]}, warmups: [`+warmup("")+`]}`)
	remove(t, runJob(t, settle(t, "etl"), "node-1", "job"))
	labtest.DeleteCluster(t, "etl")
	awaitClosed()
	operator.Stop(t)
	for _, r := range audit.Requests(t) {
		assert.False(t, r.Denied, r)
	}
}
