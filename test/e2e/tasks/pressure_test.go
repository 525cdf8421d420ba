//go:build e2e

package tasks

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/lifecycle/kubeengine"
	"github.com/paddock/paddock/lifecycle/service"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/warmup"
	"github.com/paddock/paddock/warmup/kubewarm"
)

func awaitDiskPressure(t *testing.T, want corev1.ConditionStatus) {
	t.Helper()
	labtest.Eventually(t, "DiskPressure is "+string(want), func() error {
		conditions := labtest.Node(t, small).Status.Conditions
		return unless(slices.ContainsFunc(conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeDiskPressure && c.Status == want
		}), conditions)
	})
}

// fill takes all the room on a directory's disk that a user other than root could.
func fill(t *testing.T, dir string) {
	t.Helper()
	var disk syscall.Statfs_t
	require.NoError(t, syscall.Statfs(dir, &disk))
	require.Less(t, disk.Blocks*uint64(disk.Bsize), uint64(1<<30), "this must be the node's own small disk")
	file, err := os.Create(filepath.Join(dir, "ballast"))
	require.NoError(t, err)
	require.NoError(t, syscall.Fallocate(int(file.Fd()), 0, 0, int64(disk.Bavail)*disk.Bsize))
	require.NoError(t, file.Close())
}

func TestACacheThatFillsTheDiskIsWipedAndItsNodeIsIdleAgain(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 2*labtest.Patience)
	defer cancel()
	helper := labtest.Push(t, labtest.Image{Name: "collected:1", Shell: true})
	assertSpareCachesAreNamedOnlyIfTheyMakeRoom(t, small)
	labtest.AddToPool(t, small)
	// With no pool pass, a node that went into quarantine would stay there.
	// The guard would refuse the warmers below, which run on that node from namespaces of their own.
	svc, err := service.Open(ctx, labtest.InstallOperator(t), service.Options{
		Manager: "pressure", Engine: kubeengine.Options{HelperImage: helper, ManualPool: true, NoGuard: true},
	})
	require.NoError(t, err)
	defer svc.Close()
	_, err = svc.Acquire(ctx, service.Request{Name: "greedy", Spec: lifecycle.Spec{
		Nodes:   lifecycle.Nodes{Names: []string{small}},
		Warmups: []warmup.Spec{{Name: "models", Image: labtest.Busybox(), Command: []string{"true"}, MountPath: "/cache"}},
	}}, nil)
	require.NoError(t, err)

	f := setUp(t)
	kept := warmup.Location{Root: f.caches.CacheRoot(), Path: keptPath(string(uuid.NewUUID()), "models")}
	require.NoError(t, os.MkdirAll(f.underRoot(small, kept.Path), 0o755))
	caches, err := filepath.Glob(labtest.VarLib(small, "paddock", "*", "models.current"))
	require.NoError(t, err)
	require.Len(t, caches, 1)
	fill(t, caches[0])
	awaitDiskPressure(t, corev1.ConditionTrue)
	labtest.Eventually(t, "the kubelet has collected the helper image", func() error {
		log := read(t, filepath.Join(labtest.Dir(), "log", small+"-containerd.log"))
		return unless(strings.Contains(log, "ImageDelete{Name:"+helper), "no ImageDelete")
	})
	assertAWipeThatMayNotBeCriticalNamesTheRemedy(t, helper)
	f.purge(small, labtest.Node(t, small).Labels[paddock.ClusterKey], nil, kept).ends(paddock.TaskDone)
	assert.NoDirExists(t, f.underRoot(small, kept.Path))

	require.NoError(t, svc.Release(ctx, "greedy", nil))
	assert.NoDirExists(t, filepath.Dir(caches[0]))
	awaitDiskPressure(t, corev1.ConditionFalse)
	labtest.Eventually(t, "the node is idle", func() error {
		node := labtest.Node(t, small)
		return unless(len(node.Spec.Taints) == 0 && node.Annotations[paddock.ClaimAnnotation] == "", node)
	})
}

// This warmer is alone on its client, so it learns of the pressure only from its first attempt.
func assertAWipeThatMayNotBeCriticalNamesTheRemedy(t *testing.T, helper string) {
	t.Helper()
	f := setUpAt(t, newSite(t))
	setQuota(t, f.own, `{hard: {pods: "0"}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [system-node-critical]}]}}`)
	connect(t, f.own, f.requests, func(c *kube.Client) (err error) {
		f.caches, err = kubewarm.New(c, kubewarm.Options{CacheRoot: "/var/lib/" + f.root, HelperImage: helper})
		return err
	})
	r := f.wipeRequest(small)
	assert.Equal(t, "Evicted", f.cache(r).ends(paddock.TaskAborted).Reason)
	r.Key.Attempt++
	assert.Regexp(t, "DiskPressure.*; let namespace "+f.own+" use the priority class system-node-critical, which was refused: .*quota",
		f.cache(r).ends(paddock.TaskAborted).Message)
}
