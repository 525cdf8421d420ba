//go:build e2e

package operator

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

func TestAJobOutlastsExpiryAndDeletionUntilDrainAfter(t *testing.T) {
	start(t, "--stuck-timeout=1s")
	labtest.ApplyCluster(t, "night", `{deleteNamespace: true, nodes: {names: [node-1]}}`)
	s := labtest.WaitPhase(t, "night", lifecycle.PhaseReady)
	require.Equal(t, "paddock-night", s.Namespace)
	job := runJob(t, s, "node-1", "job")

	labtest.PatchCluster(t, "night", `{"ttl": "1s"}`)
	labtest.WaitProblem(t, "night", "the job", labtest.Mentions("node-1", "paddock-night/job"))
	cluster := beginDeletion(t, "night")
	labtest.WaitPhase(t, "night", lifecycle.PhaseReleasing)
	requireUntouched(t, job)
	namespace := &corev1.Namespace{}
	require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKey{Name: s.Namespace}, namespace))
	require.Nil(t, namespace.DeletionTimestamp)

	labtest.PatchCluster(t, "night", `{"drainAfter": "1s"}`)
	labtest.WaitGone(t, job)
	labtest.WaitGone(t, cluster)
	labtest.WaitGone(t, namespace)
}

func TestDrainHonoursABudgetAndForceDoesNot(t *testing.T) {
	start(t)
	labtest.ApplyCluster(t, "etl", `{namespace: tenant, scaleInPolicy: Drain, nodes: {names: [node-1, node-2]}}`)
	s := labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	free, guarded := runJob(t, s, "node-1", "free"), runJob(t, s, "node-2", "guarded")
	one := intstr.FromInt32(1)
	labtest.Create(t, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: "keep-one"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: &one, Selector: &metav1.LabelSelector{MatchLabels: guarded.Labels}},
	})

	labtest.PatchCluster(t, "etl", `{"desiredState": "Released"}`)
	labtest.WaitGone(t, free)
	labtest.WaitProblem(t, "etl", "the budget", labtest.Mentions("node-2", "guarded", "budget"))
	requireUntouched(t, guarded)

	labtest.PatchCluster(t, "etl", `{"scaleInPolicy": "Force"}`)
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReleased)
	requireEnded(t, guarded)
}

func TestForeignPodsFollowThePlatformsPolicy(t *testing.T) {
	for _, policy := range []string{"Wait", "Evict", "Ignore"} {
		t.Run(policy, func(t *testing.T) {
			start(t, "--foreign-pods", policy)
			squatter := runJob(t, lifecycle.Status{Namespace: outsider}, "node-1", "squatter")
			labtest.ApplyCluster(t, "etl", `{namespace: tenant, nodes: {names: [node-1]}}`)
			if policy == "Wait" {
				labtest.WaitProblem(t, "etl", "the foreign pod", labtest.Mentions("node-1", "outsider/squatter"))
				requireUntouched(t, squatter)
				require.Equal(t, allocator.Idle, record(t, "node-1").State, "an occupied node is not granted")
				remove(t, squatter)
			}
			labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
			if policy == "Ignore" {
				requireUntouched(t, squatter)
			} else {
				requireEnded(t, squatter)
			}
		})
	}
}

func TestANodeWantedBackDuringItsWipeStartsOver(t *testing.T) {
	start(t)
	labtest.ApplyCluster(t, "etl", `{namespace: tenant, warmups: [`+warmup("")+`],
    nodes: {count: 1, selector: {matchLabels: {kubernetes.io/hostname: node-1}}}}`)
	settle(t, "etl")
	first, version := record(t, "node-1").Claim, labtest.Cache(t, "node-1", "data")

	labtest.StopKubelet(t, "node-1") // holds the wipe up
	labtest.PatchCluster(t, "etl", `{"nodes": {"count": 0}}`)
	waitState(t, "node-1", allocator.Wiping)
	labtest.PatchCluster(t, "etl", `{"nodes": {"count": 1}}`)
	assert.Zero(t, labtest.WaitCluster(t, "etl", "has seen the edit", func(lifecycle.Status) bool { return true }).ReadyNodes)
	require.Equal(t, allocator.Wiping, record(t, "node-1").State)

	labtest.StartKubelet(t, "node-1")
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	assert.NotEqual(t, first, record(t, "node-1").Claim)
	assert.NoDirExists(t, version)
	assert.Equal(t, 1, runs(t, "node-1"), "the cache was wiped and filled anew")
}
