//go:build e2e

package operator

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/test/labtest"
)

func TestAMissingImageIsReportedAndCostsNoNode(t *testing.T) {
	start(t)
	mistyped, late := labtest.Registry()+"/mistyped:1", labtest.Registry()+"/late:1"
	labtest.ApplyCluster(t, "etl", fmt.Sprintf(`{namespace: tenant, nodes: {count: 2, replaceAfter: 1s}, prePull: {images: [%q]}}`, mistyped))
	labtest.WaitProblem(t, "etl", "the registry's message", labtest.Mentions("PrePull", "mistyped", "not found"))
	held := labtest.WaitPhase(t, "etl", lifecycle.PhaseFailed).AssignedNodes
	require.Len(t, held, 2)
	claims := func() string {
		return fmt.Sprint(fence(t, "node-1"), fence(t, "node-2"), fence(t, "node-3"), record(t, held[0]).Claim, record(t, held[1]).Claim)
	}
	first := claims()
	labtest.Consistently(t, 2*quiet, "no node is replaced or quarantined", func() error { return same(first, claims()) })

	t.Log("it is Ready once the spec is mended")
	labtest.PatchCluster(t, "etl", fmt.Sprintf(`{"nodes": {"replaceAfter": null}, "prePull": {"images": [%q]}}`, labtest.Busybox()))
	assert.Equal(t, held, labtest.WaitPhase(t, "etl", lifecycle.PhaseReady).AssignedNodes)

	t.Log("or once the image is pushed")
	labtest.PatchCluster(t, "etl", fmt.Sprintf(`{"prePull": {"images": [%q]}}`, late))
	labtest.WaitProblem(t, "etl", "the registry's message", labtest.Mentions("PrePull", "late", "not found"))
	labtest.Push(t, labtest.Image{Name: "late:1"})
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
}

func TestARefreshPullsAMovedTagAgain(t *testing.T) {
	start(t)
	image := labtest.Push(t, labtest.Image{Name: "moving:1"})
	labtest.ApplyCluster(t, "etl", fmt.Sprintf(`{namespace: tenant, nodes: {names: [node-1]}, prePull: {images: [%q]}}`, image))
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	require.Equal(t, []string{labtest.Digest(t, image)}, record(t, "node-1").Steps[prepull.Step].Digests)

	labtest.Push(t, labtest.Image{Name: "moving:1"})
	labtest.PatchCluster(t, "etl", `{"nodes": {"names": ["node-1", "node-2"]}}`)
	labtest.WaitProblem(t, "etl", "that the nodes disagree", labtest.Mentions("Digest", image))

	labtest.PatchCluster(t, "etl", `{"prePull": {"refresh": "1"}}`)
	assert.Empty(t, settle(t, "etl").Problems)
	for _, node := range []string{"node-1", "node-2"} {
		assert.Equal(t, []string{labtest.Digest(t, image)}, record(t, node).Steps[prepull.Step].Digests, node)
	}
}

func TestARefusedHelperPodAndAFailedWarmupAreNamedAndRetried(t *testing.T) {
	start(t)
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: "no-pods"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}},
	}
	labtest.Create(t, quota)
	mirror := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: tenant, Name: "mirror"}, Data: map[string]string{"state": "down"}}
	labtest.Create(t, mirror)
	fetch := strings.Replace(warmup(`[ "$(cat /mirror/state)" = up ] || { echo the mirror is down; exit 3; }`),
		"{", "{files: [{configMap: mirror, mountPath: /mirror}], ignoreChanges: [mirror], ", 1)
	labtest.ApplyCluster(t, "etl", `{namespace: tenant, nodes: {names: [node-1]}, warmups: [`+fetch+`]}`)
	labtest.WaitProblem(t, "etl", "the quota", labtest.Mentions("node-1", "quota", "no-pods"))

	remove(t, quota)
	labtest.WaitProblem(t, "etl", "the command's output", labtest.Mentions("node-1", "Warmup/data", "the mirror is down"))
	mirror.Data["state"] = "up"
	require.NoError(t, labtest.Client(t).Update(t.Context(), mirror))
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	assert.Equal(t, 1, runs(t, "node-1"), "the attempt that succeeds starts in an empty directory")
}

func TestEditsTakeEffect(t *testing.T) {
	start(t)
	labtest.ApplyCluster(t, "etl", `{namespace: tenant, nodes: {names: [node-1]}, warmups: [`+warmup("echo a >/cache/version")+`]}`)
	settle(t, "etl")

	t.Log("a changed warm-up runs again")
	labtest.PatchCluster(t, "etl", `{"warmups": [`+warmup("echo b >/cache/version")+`]}`)
	settle(t, "etl")
	assert.Equal(t, "b\n", cached(t, "node-1", "version"))
	assert.Equal(t, 1, runs(t, "node-1"))
	version := labtest.Cache(t, "node-1", "data")

	t.Log("an added image is pulled, and the warm-up does not run again")
	image := labtest.Push(t, labtest.Image{Name: "added:1"})
	labtest.PatchCluster(t, "etl", fmt.Sprintf(`{"prePull": {"images": [%q]}}`, image))
	settle(t, "etl")
	assert.Contains(t, record(t, "node-1").Steps[prepull.Step].Digests, labtest.Digest(t, image))
	assert.Equal(t, version, labtest.Cache(t, "node-1", "data"))
	pulls := helperPods(t)
	require.Len(t, pulls, 1)
	container := strings.TrimPrefix(pulls[0].Status.ContainerStatuses[0].ContainerID, "containerd://")
	assert.DirExists(t, labtest.VarLib("node-1", "containerd", "io.containerd.grpc.v1.cri", "containers", container),
		"the kubelet collects no image that a container has")

	t.Log("a paused cluster changes nothing, and catches up afterwards")
	before := poolMarks(t)
	labtest.PatchCluster(t, "etl", `{"paused": true, "desiredState": "Released"}`)
	labtest.WaitCluster(t, "etl", "has seen the edit", func(lifecycle.Status) bool { return true })
	labtest.Consistently(t, quiet, "the nodes are as they were", func() error { return marksDiffer(t, before) })
	labtest.PatchCluster(t, "etl", `{"paused": false}`)
	assert.Empty(t, labtest.WaitPhase(t, "etl", lifecycle.PhaseReleased).AssignedNodes)
	assert.Equal(t, allocator.Idle, record(t, "node-1").State)

	t.Log("a released cluster becomes active again")
	labtest.PatchCluster(t, "etl", `{"desiredState": "Active"}`)
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	assert.Equal(t, 1, runs(t, "node-1"))
}

func TestABadEditIsRefusedWholeAndChangesNothing(t *testing.T) {
	start(t)
	labtest.ApplyCluster(t, "etl", `{namespace: tenant, nodes: {names: [node-1]}}`)
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	before := poolMarks(t)

	labtest.PatchCluster(t, "etl", `{"namespace": "outsider"}`)
	labtest.WaitProblem(t, "etl", "the fixed namespace", labtest.Mentions("spec.namespace"))
	require.NoError(t, marksDiffer(t, before))

	labtest.PatchCluster(t, "etl", `{"namespace": "tenant", "nodes": {"count": 3}, "prePull": {"images": ["Not An Image"]}, "checks": ["unknown"],
		"warmups": [{"name": "a", "image": "i", "mountPath": "relative"}, {"name": "a", "image": "i", "mountPath": "/a"}]}`)
	problems := fmt.Sprint(labtest.WaitPhase(t, "etl", lifecycle.PhaseFailed).Problems)
	for _, path := range []string{"spec.nodes", "spec.prePull.images[0]", "spec.warmups[0].mountPath", "spec.warmups[1].name", "spec.checks[0]"} {
		assert.Contains(t, problems, path)
	}
	require.NoError(t, marksDiffer(t, before))
	labtest.DeleteCluster(t, "etl")
}

func TestTheSchemaRefusesWhatCouldNotBeRead(t *testing.T) {
	labtest.InstallOperator(t)
	for spec, path := range map[string]string{
		`VirtualCluster, spec: {nodes: {count: 5001}}`:                                           "spec.nodes.count",
		`VirtualCluster, spec: {nodes: {count: 7.000000000000001}}`:                              "spec.nodes.count",
		`VirtualCluster, spec: {nodes: {count: 1}, ttl: 2 days}`:                                 "spec.ttl",
		`VirtualCluster, spec: {nodes: {count: 1}, ttl: 9999999999h}`:                            "spec.ttl",
		`VirtualCluster, spec: {nodes: {count: 1}, scaleInPolicy: Never}`:                        "spec.scaleInPolicy",
		`VirtualCluster, spec: {nodes: {count: 1}, prePull: {timeout: "30"}}`:                    "spec.prePull.timeout",
		`VirtualCluster, spec: {}`:                                                               "spec.nodes",
		`VirtualCluster, spec: {nodes: {count: 1, minReady: 99999999999}}`:                       "spec.nodes.minReady",
		`VirtualCluster, spec: {nodes: {count: 1}, prePull: {parallelism: 99999999999}}`:         "spec.prePull.parallelism",
		`VirtualCluster, spec: {nodes: {count: 1}, spark: {standalone: {workers: 99999999999}}}`: "spec.spark.standalone.workers",
		`ActiveCheck, spec: {pod: {image: i}, recoverAfter: 99999999999}`:                        "spec.recoverAfter",
		`ActiveCheck, spec: {pod: {image: i, resources: {limits: {cpu: "1e1.5"}}}}`:              "spec.pod.resources.limits.cpu",
		`ActiveCheck, spec: {every: 1h}`:                                                         "exactly one of pod, slurm, custom and condition",
		`ActiveCheck, spec: {pod: {image: i}, every: hourly}`:                                    "spec.every",
		`ActiveCheck, spec: {pod: {image: i, resources: {limits: {cpu: two}}}}`:                  "spec.pod.resources.limits.cpu",
	} {
		err := labtest.TryApply(t, `{apiVersion: paddock.dev/v1alpha1, metadata: {name: bad}, kind: `+spec+`}`)
		assert.ErrorContains(t, err, path, spec)
	}
}
