//go:build e2e

package checks

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// report sets the condition GpuXid as an agent does that dates every report as a change.
func report(t *testing.T, node string, status corev1.ConditionStatus) {
	t.Helper()
	patch := fmt.Appendf(nil, `{"status": {"conditions": [{"type": "GpuXid", "status": %q, "lastTransitionTime": %q}]}}`, status, time.Now().UTC().Format(time.RFC3339))
	_, err := labtest.Clientset(t).CoreV1().Nodes().Patch(t.Context(), node, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	require.NoError(t, err)
}

func TestARenewedConditionLastsAndAnUnknownOneIsNeitherRepairedNorRecovered(t *testing.T) {
	const bad = "node-1"
	operator := start(t)
	require.NoError(t, tryCheck(t, "xid", fmt.Sprintf(`condition: {type: GpuXid, for: 5s}, required: true, recoverAfter: 1,
		reactions: {quarantine: true}, repair: [{pod: {image: %q, command: ["true"]}}]`, labtest.Busybox())))
	labtest.ApplyCluster(t, "train", `{nodes: {names: [node-1]}}`)
	status := labtest.WaitPhase(t, "train", lifecycle.PhaseReady)
	job := labtest.NewPod(status.Namespace, "job", labtest.Forever)
	status.Placement.Apply(&job.Spec)
	labtest.Create(t, job)
	labtest.WaitPod(t, job, corev1.PodRunning)

	renewUntil := func(what string, holds func(allocator.Record) bool) (record allocator.Record) {
		labtest.Eventually(t, what, func() error {
			report(t, bad, corev1.ConditionTrue)
			record = labtest.Record(t, bad)
			return unless(holds(record), record)
		})
		return record
	}
	seen := renewUntil("the fault is noted", func(r allocator.Record) bool { return len(r.Sightings) > 0 })
	operator.Kill()
	labtest.StartOperator(t)
	draining := renewUntil("the node drains", func(r allocator.Record) bool { return r.State == allocator.Draining })
	assert.Equal(t, seen.Sightings, draining.Sightings, "the restart has not set the clock back")

	report(t, bad, corev1.ConditionUnknown)
	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	unclear := func() error {
		r := labtest.Record(t, bad)
		return unless(r.State == allocator.Quarantined && r.Checks[0].Verdict == string(check.Inconclusive) && len(r.Repairs) == 0, r)
	}
	labtest.Eventually(t, "the node is set aside with no verdict and no repair", unclear)
	labtest.Consistently(t, 2*time.Second, "it stays so", unclear)

	report(t, bad, corev1.ConditionFalse)
	labtest.WaitState(t, bad, allocator.Open)
	assert.Empty(t, labtest.Record(t, bad).Repairs)
	finish(t)
}
