//go:build e2e

package tasks

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/warmup"
)

func (f *fixture) models() warmup.Volume {
	return warmup.Volume{Owner: f.owner, Namespace: f.tenant, Name: "models", Path: f.path}
}

// volume returns the owner's only volume, or the zero one.
func (f *fixture) volume() warmup.Volume {
	f.Helper()
	volumes, err := f.volumes.List(f.Context(), f.owner)
	require.NoError(f, err)
	require.LessOrEqual(f, len(volumes), 1)
	return append(volumes, warmup.Volume{})[0]
}

func (f *fixture) awaitVolume(want warmup.VolumeState) {
	f.Helper()
	labtest.Eventually(f, "the volume's state is "+string(want), func() error { return unless(f.volume().State == want, f.volume()) })
}

// readyVolume does for the cache "models" what the engine would.
func (f *fixture) readyVolume() (v warmup.Volume) {
	f.Helper()
	labtest.Eventually(f, "the volume is ready", func() error {
		if v = f.volume(); v.State == warmup.VolumeReady || v.State == warmup.VolumeBinding {
			return unless(v.State == warmup.VolumeReady, v)
		}
		if err := f.volumes.Ensure(f.Context(), f.models()); err != nil {
			return refusal(f.T, err)
		}
		require.Contains(f, []warmup.VolumeState{warmup.VolumeBinding, warmup.VolumeReady}, f.volume().State)
		return errors.New("it was only just made")
	})
	return v
}

func (f *fixture) parts() string {
	return labtest.Kubectl(f, "get", "pv,pvc", "-A", "-o", "jsonpath={.items[*].metadata.uid}", "-l", "paddock.dev/owner="+string(f.owner.UID))
}

func (f *fixture) disk() string {
	return labtest.Kubectl(f, "get", "pv", "-o", "name", "-l", "paddock.dev/owner="+string(f.owner.UID))
}

func TestAVolumeIsFoundByOwnershipAndRemoved(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	f.owner.Manager = "alone"
	var woken atomic.Bool
	f.volumes.Notify(func(e paddock.Event) {
		if e.Owner == f.owner.UID {
			woken.Store(true)
		}
	})
	v := f.readyVolume()
	assert.True(t, woken.Load())

	all, err := setUp(t).volumes.List(t.Context(), paddock.Owner{Manager: "alone"})
	require.NoError(t, err)
	assert.Equal(t, []warmup.Volume{{Owner: f.owner, Namespace: tenant, Name: "models", ClaimName: v.ClaimName, State: warmup.VolumeReady}}, all)

	require.NoError(t, f.volumes.Remove(t.Context(), v))
	assert.Contains(t, []warmup.VolumeState{warmup.VolumeRemoved, ""}, f.volume().State)
	f.awaitVolume("")
	assert.Empty(t, f.parts())
	assert.NoError(t, f.volumes.Remove(t.Context(), v))
}

func TestADeletedClaimIsMadeAgainOnceNoPodNamesIt(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	f.dirs(claimed, f.dir("models", 1000)).ends(paddock.TaskDone)
	holder := f.warm(claimed, script(1000, "echo kept >/cache/file"))
	holder.ends(paddock.TaskDone)
	before := f.volume()

	labtest.Kubectl(t, "delete", "pvc", "-n", tenant, before.ClaimName, "--wait=false")
	f.awaitVolume(warmup.VolumeBroken)
	// Whether a finished pod holds a claim differs between versions of Kubernetes.
	if err := f.volumes.Ensure(t.Context(), f.models()); err != nil {
		assert.Equal(t, "ClaimTerminating", refusal(t, err).Reason)
		assert.Contains(t, refusal(t, err).Message, " "+tenant+"/"+before.ClaimName+" is being deleted")
	}
	holder.remove()
	assert.Equal(t, before, f.readyVolume())
	f.warm(claimed, script(1000, "grep kept /cache/file")).ends(paddock.TaskDone)
}

func TestADamagedVolumeIsRepaired(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	want, disk := f.readyVolume(), f.disk()
	claim := "pvc/" + want.ClaimName
	for _, c := range []struct {
		kubectl  []string
		replaced bool
	}{
		{[]string{"label", claim, "paddock.dev/cache-"}, false},
		{[]string{"label", claim, "--overwrite", "paddock.dev/manager=other"}, false},
		{[]string{"annotate", claim, "--overwrite", "paddock.dev/cluster=junk"}, false},
		{[]string{"label", disk, "paddock.dev/owner-"}, false},
		{[]string{"delete", disk, "--wait=false"}, true},
		{[]string{"delete", claim, "--wait=false"}, true},
	} {
		before := f.parts()
		labtest.Kubectl(t, append(c.kubectl, "-n", tenant)...)
		f.awaitVolume(warmup.VolumeBroken)
		assert.Equal(t, want, f.readyVolume(), c.kubectl)
		assert.Equal(t, c.replaced, before != f.parts(), c.kubectl)
	}
}

func TestAnotherClaimOfTheSameNameIsLeftAlone(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	v := f.readyVolume()
	require.NoError(t, f.volumes.Remove(t.Context(), v))
	f.awaitVolume("")
	labtest.Apply(t, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: tenant, name: `+v.ClaimName+`},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)

	assert.Equal(t, "NameTaken", refusal(t, f.volumes.Ensure(t.Context(), v)).Reason)
	require.NoError(t, f.volumes.Remove(t.Context(), v))
	assert.Equal(t, v.ClaimName+" "+string(corev1.ClaimPending), labtest.Kubectl(t, "get", "pvc", "-n", tenant, v.ClaimName,
		"-o", "jsonpath={.metadata.name}{.metadata.deletionTimestamp} {.status.phase}"))
}

func TestTheLongestNamesGiveValidAndDistinctObjects(t *testing.T) {
	t.Parallel()
	f := setUp(t)
	long := strings.Repeat(strings.Repeat("n", 49)+".", 5)
	claims := map[string]bool{}
	for _, name := range []string{long + "one", long + "two", long + "two"} {
		f.owner = paddock.Owner{Manager: "tests", Namespace: tenant, Name: name, UID: uuid.NewUUID()}
		labtest.Apply(t, `{apiVersion: v1, kind: Node, metadata: {name: `+name+`, labels: {lab/simulated: "true"}}}`)
		v := warmup.Volume{Owner: f.owner, Namespace: tenant, Name: strings.Repeat("w", 40)}
		require.NoError(t, f.volumes.Ensure(t.Context(), v))
		f.awaitVolume(warmup.VolumeReady)
		claims[f.volume().ClaimName] = true

		f.pull(f.pullRequest(name, labtest.Busybox())).ends(paddock.TaskDone)
		f.dirs(name, f.dir(v.Name, 1)).ends(paddock.TaskDone)
		f.warm(name, script(1, "true")).ends(paddock.TaskDone)
		f.wipe(name).ends(paddock.TaskDone)
		f.check(name, "true").ends(paddock.TaskDone)
	}
	assert.Len(t, claims, 3)
}
