package kubewarm

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/warmup"
)

const (
	tenantUID = "0b5e7c1a-3f42-4d6e-9a10-5c2f8e7d4b31"
	kept      = tenantUID + "/models-0123456789abcdef"
	filling   = tenantUID + "/models.filling"
)

func TestATrustedPodSeesOnlyCacheRoots(t *testing.T) {
	pod, err := options.pod(warmup.Request{Purge: []warmup.Location{{Root: "/old", Path: kept}, {Root: "/data", Path: tenantUID}, {Root: "/old", Path: kept}}})
	require.NoError(t, err)
	var seen []string
	for _, v := range pod.Spec.Volumes {
		seen = append(seen, v.HostPath.Path)
	}
	assert.Equal(t, []string{"/data", "/old"}, seen)
}

func TestNoPathLeadsOutOfTheRoot(t *testing.T) {
	for _, path := range []string{
		"", "/", ".", "..", "../etc", "a/..", "a/", "/a/b", "a/b/c", "-rf", "a/-rf", "a b", "a/b c", "*", "a/*", "a/b\n", "a/b\x00", "a/" + strings.Repeat("b", 64),
	} {
		for _, r := range []warmup.Request{
			{Purge: []warmup.Location{{Root: "/data", Path: path}}},
			{Purge: []warmup.Location{{Root: "/data", Path: kept}}, Keep: []string{path}},
			{Dirs: []warmup.Dir{{Path: path, Link: filling, User: 1}}},
			{Dirs: []warmup.Dir{{Path: kept, Link: path, User: 1}}},
			{Dirs: []warmup.Dir{{Path: kept, Link: filling, User: 1}}, Spare: []string{path}},
			{Show: []warmup.Dir{{Path: path, Link: filling}}},
			{Show: []warmup.Dir{{Path: kept, Link: path}}},
		} {
			_, err := options.pod(r)
			assert.ErrorAs(t, err, new(*paddock.RefusedError), "%+v", r)
		}
	}
}

func TestUnderAnotherRootOnlyAVersionIsDeleted(t *testing.T) {
	var bad []warmup.Location
	for _, path := range []string{"ssh/keys", tenantUID, tenantUID + "/volumes", kept + "/link", "u1/models-0123456789abcdef"} {
		bad = append(bad, warmup.Location{Root: "/etc", Path: path})
	}
	for _, root := range []string{
		"", "/", "data", "/data/", "/data/..", "//data", "/a\x00", "/a\n", "/" + strings.Repeat("a", maxRoot),
		"/data/u1/models", "/data/u1/models/link", "/old/" + kept, "/old/" + kept + "/link",
	} {
		bad = append(bad, warmup.Location{Root: root, Path: kept})
	}
	for _, at := range bad {
		_, err := options.pod(warmup.Request{Purge: []warmup.Location{{Root: "/data", Path: kept}, at}})
		assert.ErrorAs(t, err, new(*paddock.RefusedError), "%q", at)
	}
}

func TestOnlyPaddocksOwnPodCanSayThatThereIsNoRoom(t *testing.T) {
	own, err := options.pod(warmup.Request{Dirs: []warmup.Dir{{Path: kept, Link: filling, User: 1, Size: 1}}})
	require.NoError(t, err)
	for want, pod := range map[string]*corev1.Pod{warmup.ReasonNotEnoughDisk: own, "Error": {}} {
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{
			Name: "paddock-task", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 28, Reason: "Error"}},
		}}}
		assert.Equal(t, want, judge(pod).Reason)
	}
}

func TestTheStoredFormOfASiteStaysReadable(t *testing.T) {
	data := map[string]string{"node-1": tenantUID + " 35cc34371aa8fd36 1893456000"}
	want := warmup.Sites{"node-1": {Tenant: tenantUID, Claim: "35cc34371aa8fd36", Noted: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}}
	assert.Equal(t, want, decodeSites(&corev1.ConfigMap{Data: data}).sites)
	assert.Equal(t, data, encodeSites(want))
}

func TestASiteThatWasEditedByHandStillCounts(t *testing.T) {
	for _, value := range []string{"", "yes", "../etc claim 1"} {
		assert.Equal(t, unknown, decodeSites(&corev1.ConfigMap{Data: map[string]string{"node-1": value}}).sites["node-1"].Tenant, value)
	}
}

func TestTheHashOfASecretCannotBeMadeFromAGuess(t *testing.T) {
	with := func(uid types.UID) map[string]string {
		return secretHashes(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{UID: uid}, Data: map[string][]byte{"pin": []byte("1234")}}).byKey
	}
	for key, hash := range with("u1") {
		assert.NotEqual(t, with("guess")[key], hash, "key %q", key)
	}
}
