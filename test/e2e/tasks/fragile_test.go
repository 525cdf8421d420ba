//go:build e2e

package tasks

import (
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/test/labtest"
)

func TestOnANodeOfItsOwn(t *testing.T) {
	t.Parallel()
	t.Run("a repair reboots it once", rebootsOnce)
	t.Run("a group is inconclusive once it is down", abortsAGroup)
}

func rebootsOnce(t *testing.T) {
	f := setUp(t)
	label(t, fragile, "")
	require.NoError(t, os.MkdirAll(labtest.VarLib(fragile, "repairs"), 0o755))
	// No shell is on this image's path.
	image := labtest.Push(t, labtest.Image{
		Name: "reboot:1", Copy: map[string]string{"/tools/sh": "/bin/busybox"},
		Files: map[string]string{"/reboot": "echo ran >>/repairs/log; echo reset >/power; read -r never </repairs/never"},
	})
	labtest.Run(t, "mkfifo", labtest.VarLib(fragile, "repairs", "never"))
	bootID := func() string { return labtest.Node(t, fragile).Status.NodeInfo.BootID }
	r := check.RepairRequest{
		TaskRequest: f.request(fragile, "", check.RepairPrefix+"gpu"), Check: "gpu", BootID: bootID(),
		Rung: check.Rung{Reboots: true, Pod: &check.Pod{
			Image: image, Command: []string{"/tools/sh", "/reboot"}, Privileged: true,
			HostMounts: []check.HostMount{
				{HostPath: labtest.PowerSwitch, MountPath: "/power", Writable: true}, {HostPath: "/var/lib/repairs", MountPath: "/repairs", Writable: true},
			},
		}},
	}
	first := f.started(f.repairer, r.Key, f.repairer.Start(t.Context(), r))
	labtest.Eventually(t, "the node has rebooted", func() error { return unless(bootID() != r.BootID, "the old boot ID") })
	booted := bootID()
	// Whether the kubelet runs this pod again depends on how much of its status it had sent.
	t.Logf("after the reboot the pod is %+v", first.ends(paddock.TaskAborted))

	first.remove()
	again := f.started(f.repairer, r.Key, f.repairer.Start(t.Context(), r))
	assert.Equal(t, "Rebooted", again.ends(paddock.TaskAborted).Reason)
	assert.Equal(t, "ran\n", read(t, labtest.VarLib(fragile, "repairs", "log")))
	assert.Equal(t, booted, bootID())
	labtest.WaitNodeReady(t, fragile, true)
}

func abortsAGroup(t *testing.T) {
	f := setUp(t)
	g := f.group(podRunning(labtest.Forever), idle, fragile).whole().allRunning()
	labtest.StopKubelet(t, fragile)
	var woken atomic.Bool
	f.checker.Notify(func(e paddock.Event) {
		if e.Owner == f.owner.UID {
			woken.Store(true)
		}
	})
	// The node controller would take a day to say so in this lab.
	labtest.Kubectl(t, "patch", "node", fragile, "--subresource=status", "-p", `{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`)
	assert.Equal(t, "rank 1 on "+fragile+": its node is not ready", g.ends(paddock.TaskAborted).Message)
	labtest.Eventually(t, "the owner is woken", func() error { return unless(woken.Load(), "no event") })

	first := g.podOn(idle)
	require.NoError(t, f.checker.Remove(t.Context(), g.key))
	labtest.WaitGone(t, first)
	assert.Equal(t, paddock.TaskStopping, g.now().State, "its other rank may still run")
	labtest.StartKubelet(t, fragile)
	g.remove()
}
