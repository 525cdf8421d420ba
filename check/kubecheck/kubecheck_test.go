package kubecheck

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/internal/kubecache"
)

func TestAChecksPodHasWhatItsDefinitionAsksFor(t *testing.T) {
	var def check.Pod
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
image: diag:1
command: [diag]
env: [{name: NODE_NAME, value: wrong}, {name: LEVEL, value: "2"}]
resources: {limits: {example.com/gpu: "8"}}
privileged: true
hostNetwork: true
hostMounts: [{hostPath: /sys, mountPath: /host/sys}, {hostPath: /scratch, mountPath: /scratch, writable: true}]
pullSecrets: [registry]`), &def))
	var want corev1.PodSpec
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
imagePullSecrets: [{name: registry}]
hostNetwork: true
dnsPolicy: ClusterFirstWithHostNet
volumes: [{name: host-0, hostPath: {path: /sys}}, {name: host-1, hostPath: {path: /scratch}}]
containers:
- name: paddock-task
  image: diag:1
  command: [diag]
  env: [{name: LEVEL, value: "2"}, {name: NODE_NAME, value: node-1}]
  resources: {limits: {example.com/gpu: "8"}}
  securityContext: {privileged: true}
  volumeMounts: [{name: host-0, mountPath: /host/sys, readOnly: true}, {name: host-1, mountPath: /scratch}]`), &want))
	assert.Equal(t, want, checkPod(&def, "node-1").Spec)
	assert.Equal(t, "wrong", def.Env[0].Value, "the definition is shared, and stays as it was")
}

func TestAChecksPodIsSmallAndUnprivilegedByDefault(t *testing.T) {
	c := checkPod(&check.Pod{Image: "diag:1"}, "node-1").Spec.Containers[0]
	assert.Nil(t, c.SecurityContext.Privileged)
	assert.False(t, *c.SecurityContext.AllowPrivilegeEscalation)
	assert.Equal(t, "512Mi", c.Resources.Limits.Memory().String())
}

func TestTorchrunIsToldOfTheWholeGroup(t *testing.T) {
	def := &check.Pod{Image: "torch:2", Env: []corev1.EnvVar{{Name: "MASTER_PORT", Value: "1234"}, {Name: "PET_NPROC_PER_NODE", Value: "8"}}}
	request := check.Request{Check: check.Definition{Spec: check.Spec{Pod: def}}, Peers: make([]check.Peer, 2)}
	assert.Subset(t, rankPod(request, 2, "10.0.0.7").Spec.Containers[0].Env, []corev1.EnvVar{
		{Name: "PET_NNODES", Value: "3"}, {Name: "PET_NODE_RANK", Value: "2"}, {Name: "PET_NPROC_PER_NODE", Value: "8"},
		{Name: "PET_MASTER_ADDR", Value: "10.0.0.7"}, {Name: "PET_MASTER_PORT", Value: "1234"}, {Name: "MASTER_PORT", Value: "1234"},
	})
}

func TestSharedMemoryGrowsUnlessTheCheckIsSmallOrBringsItsOwn(t *testing.T) {
	large := &corev1.ResourceRequirements{}
	for name, tc := range map[string]struct {
		def   check.Pod
		grows bool
	}{
		"default resources": {check.Pod{}, false},
		"its own resources": {check.Pod{Resources: large}, true},
		"the node's":        {check.Pod{Resources: large, HostMounts: []check.HostMount{{MountPath: "/dev/shm/"}}}, false},
		"all of /dev":       {check.Pod{Resources: large, HostMounts: []check.HostMount{{MountPath: "/dev"}}}, false},
	} {
		volumes := singlePod(&tc.def, "node-1").Spec.Volumes
		assert.Equal(t, tc.grows, len(volumes) > len(tc.def.HostMounts), name)
	}
}

func TestOnlyPaddocksConditionsAreRead(t *testing.T) {
	node := &kubecache.Node{AllConditions: []corev1.NodeCondition{
		{Type: "Ready", Status: "True"},
		{Type: "paddock.dev/gpu", Status: "False", Reason: "CheckFailed", Message: "too hot"},
		{Type: "paddock.dev/disk", Status: "True", Reason: "CheckFailed", Message: "edited"},
	}}
	node.NodeRef = paddock.NodeRef{Name: "node-1", UID: "n1"}
	assert.Equal(t, []check.Condition{{Node: node.NodeRef, Check: "gpu", Message: "too hot"}, {Node: node.NodeRef, Check: "disk"}}, conditionsOf(node))
}
