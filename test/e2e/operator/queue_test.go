//go:build e2e

package operator

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/paddock/paddock/allocator/queue"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/reason"
	"github.com/paddock/paddock/test/labtest"
)

const builtinQueue = "--queue=builtin"

// waitInLine waits until a cluster holds nothing and has this position.
func waitInLine(t *testing.T, name string, position int32) lifecycle.Status {
	t.Helper()
	return labtest.WaitCluster(t, name, fmt.Sprint("waits at position ", position), func(s lifecycle.Status) bool {
		return s.Phase == lifecycle.PhasePending && s.Queue != nil && s.Queue.Position == position
	})
}

// protect gives a job from runJob a disruption budget that refuses its eviction.
func protect(t *testing.T, job *corev1.Pod) {
	t.Helper()
	labtest.Create(t, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: job.Namespace, Name: job.Name},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: ptr.To(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: job.Labels}},
	})
}

func TestAShortClusterPassesTheHeadAndALongOneDoesNot(t *testing.T) {
	start(t, builtinQueue)
	labtest.ApplyQueue(t, queue.Default, "{}")
	labtest.ApplyCluster(t, "holder", "{namespace: tenant, duration: 1h, nodes: {count: 2}}")
	holder := labtest.WaitPhase(t, "holder", lifecycle.PhaseReady)
	require.NotNil(t, holder.EndsAt)
	assert.Equal(t, time.Hour, holder.EndsAt.Sub(holder.StartedAt.Time))

	labtest.ApplyCluster(t, "head", "{duration: 2h, nodes: {count: 3}}")
	labtest.WaitProblem(t, "head", "what has become of the nodes", labtest.Mentions(reason.NotEnoughNodes, "3 match: 1 free, 2 held"))
	head := waitInLine(t, "head", 1).Queue
	assert.Equal(t, queue.WaitingForNodes, head.Reason)
	require.NotNil(t, head.EstimatedStart)
	assert.WithinRange(t, head.EstimatedStart.Time, holder.EndsAt.Time, holder.EndsAt.Add(2*time.Minute))

	labtest.ApplyCluster(t, "long", "{namespace: tenant, duration: 3h, nodes: {count: 1}}")
	labtest.WaitProblem(t, "long", "the reservation", labtest.Mentions("it is not its turn", "1 reserved"))
	waitInLine(t, "long", 2)

	labtest.ApplyCluster(t, "short", "{namespace: tenant, duration: 30m, nodes: {count: 1}}")
	short := labtest.WaitPhase(t, "short", lifecycle.PhaseReady)
	job := runJob(t, short, short.AssignedNodes[0], "backfilled")
	assert.Equal(t, head, waitInLine(t, "head", 1).Queue, "the backfill has cost the head nothing")
	assert.Empty(t, labtest.Kubectl(t, "get", "namespace", "paddock-head", "--ignore-not-found"))

	table := labtest.Kubectl(t, "get", "vc", "-o", "wide")
	assert.Regexp(t, `head +Pending +0 +paddock-head +NotEnoughNodes +1 +\w+ +`+head.EstimatedStart.UTC().Format(time.RFC3339), table)
	assert.Regexp(t, `holder +Ready +2 +tenant +`+holder.EndsAt.UTC().Format(time.RFC3339), table)

	t.Log("the nodes that come free are kept for the head, although each would do for the long one")
	labtest.DeleteCluster(t, "holder")
	remove(t, job)
	labtest.DeleteCluster(t, "short")
	labtest.WaitPhase(t, "head", lifecycle.PhaseReady)
	assert.Nil(t, waitInLine(t, "long", 1).StartedAt)
}

func TestAnUrgentClusterPreemptsOnlyOneThatConsents(t *testing.T) {
	start(t, builtinQueue, "--max-notice=15s")
	labtest.ApplyQueue(t, queue.Default, "{}")
	labtest.ApplyCluster(t, "steady", "{namespace: outsider, priority: -1, nodes: {names: [node-1, node-2]}}")
	steady := labtest.WaitPhase(t, "steady", lifecycle.PhaseReady)
	labtest.ApplyCluster(t, "victim", fmt.Sprintf("{namespace: tenant, preemptible: {notice: 1h}, nodes: {count: 1}, warmups: [%s]}", warmup("true")))
	bystander := runJob(t, steady, "node-1", "bystander")
	job := runJob(t, labtest.WaitPhase(t, "victim", lifecycle.PhaseReady), "node-3", "protected")
	protect(t, job)

	labtest.ApplyCluster(t, "urgent", "{priority: 10, nodes: {count: 1}}")
	notice := labtest.WaitCluster(t, "victim", "has notice", func(s lifecycle.Status) bool { return s.EndsAt != nil })
	assert.Contains(t, fmt.Sprint(notice.Problems), reason.Preempted)
	assert.Contains(t, fmt.Sprint(notice.Problems), "preemptible.notice is 15s")
	estimate := waitInLine(t, "urgent", 1).Queue.EstimatedStart
	require.NotNil(t, estimate)
	assert.WithinRange(t, estimate.Time, notice.EndsAt.Add(-time.Minute), notice.EndsAt.Add(2*time.Minute))

	assert.Equal(t, []string{"node-3"}, labtest.WaitPhase(t, "urgent", lifecycle.PhaseReady).AssignedNodes)
	assert.False(t, time.Now().Before(notice.EndsAt.Time), "the budget held until the notice was over")
	requireEnded(t, job)
	assert.Zero(t, runs(t, "node-3"), "the victim's cache is wiped")
	assert.Nil(t, waitInLine(t, "victim", 1).StartedAt)

	t.Log("the victim gets its turn again")
	labtest.DeleteCluster(t, "urgent")
	labtest.WaitPhase(t, "victim", lifecycle.PhaseReady)
	requireUntouched(t, bystander)
	remove(t, bystander)
}

func TestKubectlScalesAVirtualCluster(t *testing.T) {
	start(t)
	labtest.ApplyCluster(t, "etl", "{namespace: tenant, nodes: {count: 1}}")
	for _, count := range []int32{3, 0} {
		labtest.Kubectl(t, "scale", "vc/etl", fmt.Sprint("--replicas=", count))
		assert.Equal(t, count, labtest.WaitPhase(t, "etl", lifecycle.PhaseReady).ReadyNodes)
		assert.Equal(t, fmt.Sprintf("%d paddock.dev/place=etl", count),
			labtest.Kubectl(t, "get", "vc/etl", "--subresource=scale", "-o", "jsonpath={.status.replicas} {.status.selector}"))
	}
}
