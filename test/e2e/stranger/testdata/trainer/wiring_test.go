package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	fakeclient "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/paddock/paddock/fake"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
)

func TestATrainingGetsItsNodeAndKeepsItWhileAJobRuns(t *testing.T) {
	k := fake.New(fake.Options{})
	k.AddNode("gpu-1", nil)
	k.AddNamespace("team", false)
	engine, err := lifecycle.New(
		lifecycle.Backends{Store: k.Store(), Isolator: k.Isolator(), Drainer: k.Drainer(), Workspace: k.Workspace(), Images: k.Images()},
		lifecycle.Options{Manager: "trainer", Now: k.Now, NewID: k.NewID},
	)
	require.NoError(t, err)

	training := &Training{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "bert", UID: "1", Generation: 1}}
	training.Spec.Cluster = lifecycle.Spec{Nodes: lifecycle.Nodes{Names: []string{"gpu-1"}}, PrePull: prepull.Spec{Images: []string{"trainer:1"}}}
	key := client.ObjectKeyFromObject(training)
	objects := fakeclient.NewClientBuilder().WithScheme(newScheme()).WithObjects(training).WithStatusSubresource(training).Build()

	r := &reconciler{objects, engine.Reconcile}
	settle := func() error {
		for range 20 {
			_, err := r.Reconcile(t.Context(), ctrl.Request{NamespacedName: key})
			require.NoError(t, err)
			k.Step()
			k.Advance(time.Second)
		}
		return r.Get(t.Context(), key, training)
	}

	require.NoError(t, settle())
	assert.Equal(t, lifecycle.PhaseReady, training.Status.Phase)
	assert.Equal(t, []string{"trainer:1"}, k.Node("gpu-1").Images)

	_, err = k.AddPod(fake.Pod{Namespace: "team", Name: "job", Placement: training.Status.Placement})
	require.NoError(t, err)
	require.NoError(t, r.Delete(t.Context(), training))
	require.NoError(t, settle())
	assert.Equal(t, lifecycle.PhaseReleasing, training.Status.Phase)

	k.FinishPod("team", "job")
	assert.True(t, apierrors.IsNotFound(settle()))
	assert.Zero(t, k.Node("gpu-1").Fence)
}
