//go:build e2e

package tasks

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
)

func TestATenantCannotGiveAVerdict(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	genuine := f.check(simulated, "true")
	genuine.ends(paddock.TaskDone)
	model := genuine.pod()
	require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(model), model))

	inTenant := genuine.key
	inTenant.Namespace = tenant
	for _, name := range []string{model.Name, "paddock-check-" + inTenant.Hash()} {
		copied := labtest.NewPod(tenant, name, "true")
		copied.Labels, copied.Annotations, copied.Spec.NodeName = model.Labels, model.Annotations, simulated
		labtest.Create(t, copied)
	}
	// A new cache lists them for certain.
	tasks, err := setUp(t).checker.Observe(t.Context(), f.owner)
	require.NoError(t, err)
	assert.Equal(t, []paddock.Task{genuine.now()}, tasks)
}

func TestOnlyAChangeToATaskIsAnnounced(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	pull := f.pull(f.pullRequest(simulated, labtest.Busybox()))
	pull.ends(paddock.TaskDone)

	watcher := setUp(t)
	var events atomic.Int32
	watcher.images.Notify(func(e paddock.Event) {
		if e == (paddock.Event{Owner: f.owner.UID, Node: simulated}) {
			events.Add(1)
		}
	})
	labtest.Kubectl(t, "label", "pod", "-n", tenant, pull.pod().Name, "team=ml")
	// The watch is in order, so it has brought the label once it has brought a later pod.
	later := watcher.pullRequest(simulated, labtest.Busybox())
	require.NoError(t, f.images.Start(t.Context(), later))
	run{watcher, watcher.images, later.Key}.await("is listed", func(t paddock.Task) bool { return t.State != "" })
	assert.Zero(t, events.Load())

	pull.remove()
	labtest.Eventually(t, "the removal is announced", func() error { return unless(events.Load() > 0, events.Load()) })
}
