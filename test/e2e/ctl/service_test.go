//go:build e2e

package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/lifecycle/service"
	"github.com/paddock/paddock/test/labtest"
)

func open(t *testing.T, opts service.Options) *service.Service {
	t.Helper()
	setUp(t)
	svc, err := service.Open(deadline(t), labtest.ConfigFor(t, "default", "ctl"), opts)
	require.NoError(t, err)
	t.Cleanup(svc.Close)
	return svc
}

func request(name string, nodes ...string) service.Request {
	return service.Request{Name: name, Spec: lifecycle.Spec{Nodes: lifecycle.Nodes{Names: nodes}}}
}

func waitForNoClusters(t *testing.T, svc *service.Service) {
	t.Helper()
	labtest.Eventually(t, "the service has no clusters", func() error {
		if clusters, err := svc.Clusters(t.Context()); err != nil || len(clusters) > 0 {
			return errors.Join(err, fmt.Errorf("it has %+v", clusters))
		}
		return nil
	})
}

func waitForTaint(t *testing.T, node string) {
	t.Helper()
	labtest.Eventually(t, node+" has its taint back", func() error {
		if len(labtest.Node(t, node).Spec.Taints) == 0 {
			return errors.New("it has none")
		}
		return nil
	})
}

func TestARestartedServiceRepairsAndFinishesARelease(t *testing.T) {
	svc := open(t, service.Options{Manager: "trainer"})
	var phases []lifecycle.Phase
	status, err := svc.Acquire(deadline(t), request("train", "node-1"), func(r lifecycle.Result) { phases = append(phases, r.Status.Phase) })
	require.NoError(t, err)
	assert.Equal(t, lifecycle.PhaseReady, phases[len(phases)-1])
	job := labtest.NewPod(status.Namespace, "job", labtest.Forever)
	status.Placement.Apply(&job.Spec)
	labtest.Create(t, job)
	labtest.WaitPod(t, job, corev1.PodRunning)
	svc.Close()
	assert.ErrorContains(t, svc.Release(t.Context(), "train", nil), "closed")

	labtest.PatchNode(t, "node-1", `{"spec": {"taints": null}}`)
	svc = open(t, service.Options{Manager: "trainer"})
	waitForTaint(t, "node-1")
	labtest.PatchNode(t, "node-1", `{"spec": {"taints": null}}`)
	waitForTaint(t, "node-1")

	ctx, cancel := context.WithCancel(deadline(t))
	defer cancel()
	err = svc.Release(ctx, "train", func(r lifecycle.Result) {
		if slices.ContainsFunc(r.Status.Problems, func(p lifecycle.Problem) bool { return p.Step == "Drain" }) {
			cancel()
		}
	})
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorContains(t, err, "paddock-train/job")
	clusters, err := svc.Clusters(t.Context())
	require.NoError(t, err)
	require.Len(t, clusters, 1)
	assert.Equal(t, int64(2), clusters[0].Generation)
	assert.Equal(t, lifecycle.PhaseReleasing, clusters[0].Status.Phase)
	svc.Close()

	require.NoError(t, labtest.Client(t).Delete(t.Context(), job))
	waitForNoClusters(t, open(t, service.Options{Manager: "trainer"}))
	assertNothingIsLeft(t)
}

func TestAServiceRefusesWhatIsNotItsToDo(t *testing.T) {
	ours, theirs := open(t, service.Options{Manager: "ours"}), open(t, service.Options{Manager: "theirs"})
	_, err := theirs.Acquire(deadline(t), request("train", "node-1"), nil)
	require.NoError(t, err)

	elsewhere := open(t, service.Options{Manager: "ours", Engine: kubeengine.Options{Namespace: "default"}})
	for _, svc := range []*service.Service{ours, elsewhere} {
		_, err = svc.Acquire(deadline(t), request("train", "node-2"), nil)
		assert.ErrorContains(t, err, `managed by "theirs"`)
		assert.ErrorContains(t, svc.Release(deadline(t), "train", nil), `managed by "theirs"`)
	}
	assert.ErrorIs(t, ours.Release(deadline(t), "other", nil), service.ErrNotFound)
	for _, r := range []service.Request{request("no-nodes"), request("a/../b", "node-2")} {
		_, err = ours.Acquire(deadline(t), r, nil)
		assert.ErrorIs(t, err, service.ErrRefused)
	}
	waitForNoClusters(t, ours)

	paused := request("train", "node-1", "node-2")
	paused.Spec.Paused = true
	_, err = theirs.Acquire(deadline(t), paused, nil)
	require.NoError(t, err)
	assert.Equal(t, allocator.Idle, record(t, "node-2").State)
	assert.ErrorIs(t, theirs.Release(deadline(t), "train", nil), service.ErrRefused)

	expired := request("train", "node-1")
	expired.Spec.TTL = &metav1.Duration{Duration: time.Millisecond}
	_, err = theirs.Acquire(deadline(t), expired, nil)
	assert.ErrorContains(t, err, "outlived its ttl")
	require.NoError(t, theirs.Release(deadline(t), "train", nil))
	assertNothingIsLeft(t)
}

func TestAWaitEndsWhenAnotherProcessReleasesTheCluster(t *testing.T) {
	opts := service.Options{Manager: "trainer", OnDemand: true}
	first, second := open(t, opts), open(t, opts)
	released := false
	_, err := first.Acquire(deadline(t), request("train", "no-such-node"), func(lifecycle.Result) {
		if !released {
			released = assert.NoError(t, second.Release(deadline(t), "train", nil))
		}
	})
	assert.ErrorContains(t, err, "released by someone else")
	waitForNoClusters(t, first)
}
