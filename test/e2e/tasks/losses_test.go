//go:build e2e

package tasks

import (
	"cmp"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/warmup"
)

// placedPod returns a workload, not yet created, that mounts the cache "models".
func (f *fixture) placedPod(node, script string) *corev1.Pod {
	pod := labtest.NewPod(f.tenant, "job-"+rand.String(8), script)
	pod.Spec.NodeName = node
	paddock.Placement{
		ServiceAccountName: f.account,
		Caches:             []paddock.Cache{{Name: "models", ClaimName: f.readyVolume().ClaimName, MountPath: "/cache"}},
	}.Apply(&pod.Spec)
	return pod
}

func (f *fixture) losses() []warmup.Loss {
	f.Helper()
	losses, err := f.volumes.Losses(f.Context(), f.owner)
	require.NoError(f, err)
	return losses
}

func TestAPodThatHangsOnAMissingDirectoryWakesTheOwner(t *testing.T) {
	t.Parallel()
	t.Run("in the owner's directory", func(t *testing.T) { findsALoss(t, "") })
	t.Run("kept", func(t *testing.T) { findsALoss(t, keptPath(string(uuid.NewUUID()), "models")) })
}

func findsALoss(t *testing.T, path string) {
	t.Parallel()
	f := setUpAt(t, newSite(t))
	f.path = path
	var woken atomic.Bool
	f.volumes.Notify(func(e paddock.Event) {
		if e == (paddock.Event{Owner: f.owner.UID, Node: claimed}) {
			woken.Store(true)
		}
	})
	dir := f.dir("models", 1000)
	dir.Path = cmp.Or(path, dir.Path)
	dir.Link = warmup.FillingLink(warmup.TenantOf(dir.Path), "models")
	f.dirs(claimed, dir).ends(paddock.TaskDone)
	job := f.placedPod(claimed, "true")
	f.requests.take()
	assert.Empty(t, f.losses())
	assert.Empty(t, f.requests.take(), "at rest")

	// This one hangs as well, for a cause of its own.
	bystander := f.restarted()
	bystander.owner.UID += "-2"
	require.NoError(t, os.MkdirAll(bystander.onDisk(claimed, "models"), 0o755))
	other := bystander.placedPod(claimed, "true")
	other.Spec.Volumes = append(other.Spec.Volumes, placeholder(claimed).Spec.Volumes...)
	other.Spec.Containers[0].VolumeMounts = append(other.Spec.Containers[0].VolumeMounts, placeholder(claimed).Spec.Containers[0].VolumeMounts...)
	labtest.Create(t, other)

	require.NoError(t, os.RemoveAll(f.underRoot(claimed, dir.Path)))
	began := time.Now().Truncate(time.Second)
	labtest.Create(t, job)
	labtest.Eventually(t, "the owner is woken", func() error { return unless(woken.Load(), "no event") })
	losses := f.losses()
	require.Len(t, losses, 1)
	assert.Equal(t, warmup.Loss{Node: claimed, Name: "models", Path: path, At: losses[0].At}, losses[0])
	assert.WithinRange(t, losses[0].At, began, time.Now())
	assert.Empty(t, bystander.losses())

	require.NoError(t, labtest.Client(t).Delete(t.Context(), job, client.GracePeriodSeconds(0)))
	labtest.Eventually(t, "no pod waits any more", func() error { return unless(len(f.losses()) == 0, f.losses()) })
}
