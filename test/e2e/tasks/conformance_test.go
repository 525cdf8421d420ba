//go:build e2e

package tasks

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/check"
	"github.com/paddock/paddock/check/checktest"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/prepull"
	"github.com/paddock/paddock/prepull/prepulltest"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/warmup"
	"github.com/paddock/paddock/warmup/kubewarm"
	"github.com/paddock/paddock/warmup/warmuptest"
)

// The other tests that use the spare node are over before any parallel one goes on.
func TestTheWarmersKeepTheirContracts(t *testing.T) {
	t.Parallel()
	h := harness{f: setUp(t), node: spare, bare: labtest.Push(t, labtest.Image{Name: "bare:1"})}
	t.Run("images", func(t *testing.T) { prepulltest.Run(t, h) })
	t.Run("caches", func(t *testing.T) { warmuptest.RunWarmer(t, h) })
	t.Run("relay", func(t *testing.T) { warmuptest.RunRelay(t, relayHarness{h, labtest.AgentImage(t)}) })
}

func TestVolumesKeepTheContract(t *testing.T) {
	t.Parallel()
	warmuptest.RunVolumes(t, harness{})
}

func TestGroupsKeepTheContract(t *testing.T) {
	t.Parallel()
	checktest.RunGroupChecker(t, harness{})
}

func TestTheRepairerKeepsTheContract(t *testing.T) {
	t.Parallel()
	checktest.RunRepairer(t, harness{})
}

func TestTheCheckerKeepsTheContract(t *testing.T) {
	t.Parallel()
	checktest.RunChecker(t, harness{})
}

// This one is not parallel, because another test asserts that only its own conditions exist.
func TestTheReporterKeepsTheContract(t *testing.T) { checktest.RunReporter(t, harness{}) }

type harness struct {
	// f exposes volumes, and bare is an image with no shell.
	f    *fixture
	bare string
	// node is the one to claim.
	node string
}

func (harness) NewWarmer(t *testing.T) prepull.ImageWarmer       { return setUp(t).images }
func (h harness) NewCacheWarmer(t *testing.T) warmup.CacheWarmer { return setUpAt(t, h.f.site).caches }
func (harness) NewVolumes(t *testing.T) warmup.Volumes           { return setUp(t).volumes }
func (harness) NewChecker(t *testing.T) check.Checker            { return setUp(t).checker }
func (harness) NewReporter(t *testing.T) check.Reporter          { return setUp(t).reporter }
func (harness) Step()                                            {}
func (harness) Namespace(*testing.T) string                      { return tenant }
func (harness) Unclaim(t *testing.T, node paddock.NodeRef)       { label(t, node.Name, "") }
func (harness) Node(t *testing.T, name string) *corev1.Node      { return labtest.Node(t, name) }
func (harness) DeleteNode(t *testing.T, name string)             { labtest.Kubectl(t, "delete", "node", name) }

type relayHarness struct {
	harness
	agent string
}

func (h relayHarness) NewRelay(t *testing.T) (relay warmup.Relay) {
	connect(t, h.f.own, &requestLog{}, func(c *kube.Client) (err error) {
		relay, err = kubewarm.NewRelay(c, kubewarm.Options{CacheRoot: "/var/lib/" + h.f.root, AgentImage: h.agent})
		return err
	})
	return relay
}

func (h harness) Claim(t *testing.T, owner paddock.Owner) (paddock.NodeRef, string) {
	label(t, h.node, owner.Label())
	return refOf(t, h.node), tenant
}

func (h harness) Images() (present []string, missing string) {
	return []string{labtest.Busybox(), h.bare}, labtest.Registry() + "/missing:1"
}

func (h harness) as(t *testing.T, owner paddock.Owner) *fixture {
	f := *h.f
	f.T, f.owner = t, owner
	return &f
}

func (h harness) Expose(t *testing.T, v warmup.Volume) string {
	f := h.as(t, v.Owner)
	f.path = v.Path
	require.Equal(t, f.models(), v)
	return f.readyVolume().ClaimName
}

func (harness) Warmups() (filling, failing, endless warmup.Spec) {
	runs := func(text string) warmup.Spec {
		return warmup.Spec{Image: labtest.Busybox(), Command: []string{"sh", "-ec", text}, MountPath: "/cache"}
	}
	return runs("touch /cache/file"), runs("exit 1"), runs(labtest.Forever)
}

func (h harness) Empty(t *testing.T, node paddock.NodeRef, path string) {
	require.NoError(t, os.Remove(h.f.underRoot(node.Name, path, "file")))
}

func (harness) SetSource(t *testing.T, name, value string) {
	labtest.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: %[1]s, name: %[2]s}, stringData: {key: %[3]s}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %[1]s, name: %[2]s}, data: {key: %[3]s}}`, tenant, name, value))
}

func (harness) DeleteSource(t *testing.T, name string) {
	labtest.Kubectl(t, "delete", "-n", tenant, "secret/"+name, "configmap/"+name)
}

func (h harness) Cache(t *testing.T, node paddock.NodeRef, path string) (exists, filled bool) {
	entries, err := os.ReadDir(h.f.underRoot(node.Name, path))
	if os.IsNotExist(err) {
		return false, false
	}
	require.NoError(t, err)
	return true, len(entries) > 0
}

func (harness) DeleteClaim(t *testing.T, v warmup.Volume) {
	labtest.Kubectl(t, "delete", "pvc", "-n", v.Namespace, v.ClaimName, "--wait=false")
}

func (harness) IdleNode(t *testing.T) (paddock.NodeRef, map[string]string) {
	return refOf(t, idle), labtest.Node(t, idle).Labels
}

func (harness) Checks() (passing, failing, endless check.Definition) {
	runs := func(name, text string) check.Definition {
		return check.Definition{Name: name, Spec: check.Spec{Pod: podRunning(text)}}
	}
	return runs("passing", "true"), runs("failing", "exit 1"), runs("endless", labtest.Forever)
}

func (harness) Group(t *testing.T) []check.Peer { return peersOf(t, idle, claimed) }

func (harness) FailingOn(_ *testing.T, node paddock.NodeRef) check.Definition {
	return check.Definition{Name: "picky", Spec: check.Spec{Pod: podRunning(`[ "$NODE_NAME" != ` + node.Name + ` ]`)}}
}

func (harness) NewRepairer(t *testing.T) check.Repairer { return setUp(t).repairer }

func (harness) NodeToRepair(t *testing.T, isClaimed bool) (paddock.NodeRef, string) {
	name := sharedNode(isClaimed)
	return refOf(t, name), labtest.Node(t, name).Status.NodeInfo.BootID
}

func sharedNode(isClaimed bool) string {
	if isClaimed {
		return claimed
	}
	return idle
}

func (harness) Repairs() (passing, failing, endless check.Rung) {
	// The guard's own status must mean nothing special when a repair ends with it.
	return check.Rung{Pod: podRunning(`[ "$CHECK_NAME: $CHECK_MESSAGE" = "passing: it failed" ]`)},
		check.Rung{Pod: podRunning("exit 3")}, check.Rung{Pod: podRunning(labtest.Forever)}
}

func (harness) AddNode(t *testing.T, name string) {
	labtest.Apply(t, `{apiVersion: v1, kind: Node, metadata: {name: `+name+`, labels: {lab/simulated: "true"}}}`)
	t.Cleanup(func() { labtest.Kubectl(t, "delete", "node", name, "--ignore-not-found") })
	labtest.WaitNodeReady(t, name, true)
}
