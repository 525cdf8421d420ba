//go:build e2e

package upgrade_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/test/labtest"
)

// handsOverKeptCaches has one version that a cluster is using, and one on an idle node.
func (p platform) handsOverKeptCaches(t *testing.T) {
	spec := func(node, says string) string {
		return fmt.Sprintf(`{namespace: red, nodes: {names: [%s]}, warmups: [%s]}`, node, warmup("model", says, "keep: 1h, files: [{configMap: list, mountPath: /in}],"))
	}
	const stamp = "$RANDOM$RANDOM"
	labtest.Namespace(t, "red")
	labtest.Apply(t, `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: red, name: list}, data: {models: one}}`)
	operator := p.runReleased(t)
	labtest.ApplyCluster(t, "ended", spec("node-2", stamp))
	onIdle := seenBy(t, labtest.WaitPhase(t, "ended", lifecycle.PhaseReady), "model")
	labtest.DeleteCluster(t, "ended")
	labtest.ApplyCluster(t, "live", spec("node-1", stamp))
	before := labtest.WaitPhase(t, "live", lifecycle.PhaseReady)
	inUse := seenBy(t, before, "model")
	operator.Stop(t)

	installTodays(t)
	operator = p.run(t, labtest.Binary("operator"))
	labtest.ApplyCluster(t, "next", spec("node-2", stamp))
	assert.Equal(t, onIdle, seenBy(t, labtest.WaitPhase(t, "next", lifecycle.PhaseReady), "model"), "no warm-up runs again")
	labtest.DeleteCluster(t, "next")
	assert.Equal(t, inUse, seenBy(t, labtest.WaitPhase(t, "live", lifecycle.PhaseReady), "model"), "no warm-up runs again")

	labtest.ApplyCluster(t, "live", spec("node-1", "edited"))
	after := labtest.WaitPhase(t, "live", lifecycle.PhaseReady)
	assert.Equal(t, before.Placement, after.Placement)
	assert.Equal(t, "edited\n", seenBy(t, after, "model"))
	labtest.DeleteCluster(t, "live")

	secret := labtest.VarLib("node-1", "paddock", labtest.Record(t, "node-1").Kept[0].Path, "runs")
	if !p.queueOn {
		t.Log("the released operator gives nobody a node whose record it cannot read")
		operator.Stop(t)
		record := labtest.Record(t, "node-1")
		operator = p.runReleased(t)
		labtest.ApplyCluster(t, "blue", "{nodes: {names: [node-1]}}")
		labtest.WaitProblem(t, "blue", "it cannot have the node", func(problem lifecycle.Problem) bool { return problem.Reason == reason.UnreadableRecord })
		operator.Stop(t)
		assert.Equal(t, record, labtest.Record(t, "node-1"))
		installTodays(t)
		assert.FileExists(t, secret)
		p.run(t, labtest.Binary("operator"))
	}

	t.Log("another namespace's cluster purges both caches, which leaves no record that a released operator could not read")
	labtest.ApplyCluster(t, "blue", "{nodes: {names: [node-1, node-2]}}")
	labtest.WaitPhase(t, "blue", lifecycle.PhaseReady)
	assert.NoFileExists(t, secret)
	labtest.DeleteCluster(t, "blue")
	assert.Zero(t, labtest.Record(t, "node-1"))
	assert.Zero(t, labtest.Record(t, "node-2"))
}
