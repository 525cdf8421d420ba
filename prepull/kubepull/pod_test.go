package kubepull

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/nodetask"
	"github.com/paddock/paddock/prepull"
)

func TestAPullHasOneContainerForEachImage(t *testing.T) {
	r := prepull.Request{Images: []string{"a:1", "b:latest"}, PullSecrets: []string{"registry"}}
	r.Owner.Name = "etl"
	pod, err := pullPod(r)
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"paddock.dev/images": `["a:1","b:latest"]`}, pod.Annotations)
	assert.Equal(t, map[string]string{paddock.ClusterKey: "etl"}, pod.Spec.NodeSelector)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "registry"}}, pod.Spec.ImagePullSecrets)
	require.Len(t, pod.Spec.Containers, 2)
	last := pod.Spec.Containers[1]
	assert.Equal(t, []string{"paddock-image-1", "b:latest", "IfNotPresent"}, []string{last.Name, last.Image, string(last.ImagePullPolicy)})

	_, err = pullPod(prepull.Request{})
	assert.ErrorContains(t, err, "at least one image")
}

func TestAPullIsDoneWhenEveryContainerProvesIt(t *testing.T) {
	// The first image is always there, so each case is about the second.
	second := func(status string) string {
		return `containerStatuses: [{name: proxy, state: {running: {}}}, {name: paddock-image-1, ` + status + `},
			{name: paddock-image-0, imageID: "example.com/a@sha256:aa", state: {terminated: {exitCode: 128, reason: StartError}}}]`
	}
	done := nodetask.Outcome{State: paddock.TaskDone, Digests: map[string]string{"a:1": "sha256:aa"}}
	says := func(state paddock.TaskState, reason, message string) nodetask.Outcome {
		return nodetask.Outcome{State: state, Reason: reason, Message: message}
	}
	for _, c := range []struct {
		name, status string
		want         nodetask.Outcome
	}{
		{"no status yet", "", says(paddock.TaskRunning, "", "the pod waits for its image, volumes or network")},
		{"still pulling", second("state: {waiting: {reason: ContainerCreating}}"), says(paddock.TaskRunning, "", "")},
		{"containerd", second(`imageID: "docker-pullable://b@sha256:bb", state: {terminated: {exitCode: 128, reason: StartError}}`),
			nodetask.Outcome{State: paddock.TaskDone, Digests: map[string]string{"a:1": "sha256:aa", "b:1": "sha256:bb"}}},
		{"an image that came from no registry", second(`imageID: "sha256:cc", state: {terminated: {exitCode: 128}}`), done},
		{"CRI-O", second("state: {waiting: {reason: CreateContainerError, message: 'open executable: Not a directory'}}"), done},
		{"evicted afterwards", "phase: Failed, reason: Evicted, " + second("state: {terminated: {exitCode: 128}}"), done},
		{"a full disk", second("state: {waiting: {reason: CreateContainerError, message: no space left}}"),
			says(paddock.TaskRunning, "CreateContainerError", `image "b:1": no space left`)},
		{"not in the registry", second("state: {waiting: {reason: ErrImagePull, message: 'b:1: not found'}}"),
			says(paddock.TaskRunning, "ErrImagePull", "b:1: not found")},
		{"a bad signature", second("state: {waiting: {reason: SignatureValidationFailed, message: unsigned}}"),
			says(paddock.TaskFailed, "SignatureValidationFailed", `image "b:1": unsigned`)},
		{"evicted meanwhile", "phase: Failed, reason: Evicted, message: m, " + second("state: {terminated: {exitCode: 137, reason: ContainerStatusUnknown}}"),
			says(paddock.TaskAborted, "Evicted", "m")},
		{"rejected", "phase: Failed, reason: OutOfpods, message: m", says(paddock.TaskAborted, "OutOfpods", "m")},
	} {
		t.Run(c.name, func(t *testing.T) {
			var pod corev1.Pod
			require.NoError(t, yaml.UnmarshalStrict([]byte(
				`{metadata: {annotations: {paddock.dev/images: '["a:1","b:1"]'}}, status: {`+c.status+`}}`), &pod))
			assert.Equal(t, c.want, judge(&pod))
		})
	}
	assert.Equal(t, paddock.TaskAborted, judge(&corev1.Pod{}).State, "a pod without its list of images")
}
