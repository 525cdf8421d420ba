//go:build e2e

package peers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/allocator/provision"
	"github.com/paddock/paddock/allocator/provision/karpenter"
	"github.com/paddock/paddock/allocator/provision/provisiontest"
	"github.com/paddock/paddock/internal/conformance"
	"github.com/paddock/paddock/kube"
	"github.com/paddock/paddock/test/labtest"
)

// nodeClaim has a pool label of its own, so that an operator in this lab leaves its nodes alone.
const nodeClaim = `
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  labels: {example.com/pool: cloud, lab/simulated: "true"}
spec:
  nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
  requirements:
    - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
    - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
  taints: [{key: example.com/gpu, value: "true", effect: NoSchedule}]
`

var unlaunchable = strings.Replace(nodeClaim, "c-4x-amd64-linux", "no-such-type", 1)

type karpenterHarness struct {
	config *rest.Config

	opts karpenter.Options
}

// newKarpenter returns the harness of a new manager.
func newKarpenter(t *testing.T, template string) karpenterHarness {
	labtest.StartKarpenter(t)
	path := filepath.Join(t.TempDir(), "nodeclaim.yaml")
	require.NoError(t, os.WriteFile(path, []byte(template), 0o600))
	claim, err := karpenter.ReadTemplate(path)
	require.NoError(t, err)
	config := account(t, "", karpenter.Rules())
	return karpenterHarness{config, karpenter.Options{Manager: conformance.Name(), Template: claim}}
}

func (h karpenterHarness) NewProvisioner(t *testing.T) provision.Provisioner {
	return start(t, h.config, func(c *kube.Client) (*karpenter.Provisioner, error) { return karpenter.New(c, h.opts) })
}

func (karpenterHarness) Node(t *testing.T, name string) *corev1.Node {
	node := &corev1.Node{}
	err := labtest.Client(t).Get(t.Context(), client.ObjectKey{Name: name}, node)
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(t, err)
	return node
}

func (karpenterHarness) Step() {}

// awaitMachine waits until a provisioner has one machine, which satisfies ok.
func awaitMachine(t *testing.T, p provision.Provisioner, ok func(provision.Machine) bool) provision.Machine {
	t.Helper()
	read := func() ([]provision.Machine, error) { return p.Machines(t.Context()) }
	return conformance.Await(t, "the one machine is as expected", read, func(ms []provision.Machine) bool { return len(ms) == 1 && ok(ms[0]) })[0]
}

func joined(m provision.Machine) bool { return m.Node != "" && m.Message == "" }

func awaitNoMachine(t *testing.T, p provision.Provisioner) {
	t.Helper()
	read := func() ([]provision.Machine, error) { return p.Machines(t.Context()) }
	conformance.Await(t, "no machine is left", read, func(ms []provision.Machine) bool { return len(ms) == 0 })
}

func TestKarpenterConforms(t *testing.T) {
	t.Parallel()
	provisiontest.Run(t, newKarpenter(t, nodeClaim))
}

func TestAManagerSeesOnlyItsOwnNodeClaimsAndBuysEachOnce(t *testing.T) {
	t.Parallel()
	var link faults
	h, name := newKarpenter(t, nodeClaim), conformance.Name()
	h.config = link.route(h.config)
	mine, theirs := h.NewProvisioner(t), newKarpenter(t, nodeClaim).NewProvisioner(t)
	require.NoError(t, theirs.Create(t.Context(), conformance.Name()))
	link.next.Store(&fault{resource: "nodeclaims", lostReply: true})
	require.ErrorIs(t, mine.Create(t.Context(), name), errCut)
	require.NoError(t, mine.Create(t.Context(), name))

	m := awaitMachine(t, mine, joined)
	assert.NotEqual(t, m.Node, awaitMachine(t, theirs, joined).Node)
	assert.Equal(t, "Never", labtest.Kubectl(t, "get", "nodeclaim", name, "-o", "jsonpath={.spec.expireAfter}"))

	var refusal *paddock.RefusedError
	require.ErrorAs(t, theirs.Create(t.Context(), name), &refusal)
	assert.Contains(t, refusal.Message, name)
}

func TestAMachineThatDoesNotJoinHasKarpentersReason(t *testing.T) {
	t.Parallel()
	for message, template := range map[string]string{
		`not initialized (StartupTaintsExist): StartupTaint "example.com/driver:NoSchedule" still exists`: nodeClaim + "  startupTaints: [{key: example.com/driver, effect: NoSchedule}]",
		"not launched (LaunchFailed): translating nodeclaim to node, instance type not found":             unlaunchable,
	} {
		p := newKarpenter(t, template).NewProvisioner(t)
		require.NoError(t, p.Create(t.Context(), conformance.Name()))
		m := awaitMachine(t, p, func(m provision.Machine) bool { return strings.HasPrefix(m.Message, message) })
		require.NoError(t, p.Delete(t.Context(), m))
		if m.Node == "" {
			awaitNoMachine(t, p)
		}
	}
}

// Karpenter does what this test does, at once if the cloud has no capacity and otherwise after five minutes.
func TestAMachineThatIsDeletedBeforeItJoinsStaysListedWithItsReason(t *testing.T) {
	t.Parallel()
	p, name := newKarpenter(t, unlaunchable).NewProvisioner(t), conformance.Name()
	require.NoError(t, p.Create(t.Context(), name))
	failing := awaitMachine(t, p, func(m provision.Machine) bool { return m.Message != "" })
	labtest.Kubectl(t, "delete", "nodeclaim", name)

	m := awaitMachine(t, p, func(m provision.Machine) bool { return strings.Contains(m.Message, "was deleted") })
	assert.Contains(t, m.Message, failing.Message)
	assert.Equal(t, failing.UID, m.UID)
	assert.False(t, m.Deleting)

	await := conformance.Watch(t, p)
	require.NoError(t, p.Delete(t.Context(), m))
	await(func(e paddock.Event) bool { return e.Pool })
	awaitNoMachine(t, p)
}

func TestATemplateThatKarpenterRefusesIsARefusal(t *testing.T) {
	t.Parallel()
	p := newKarpenter(t, nodeClaim+"  expireAfter: tomorrow").NewProvisioner(t)
	var refusal *paddock.RefusedError
	require.ErrorAs(t, p.Create(t.Context(), "gpu-1"), &refusal)
	assert.Contains(t, refusal.Message, "spec.expireAfter")
}

func TestAMachineIsOnDemandAlthoughSpotIsCheaper(t *testing.T) {
	t.Parallel()
	const capacityType = "karpenter.sh/capacity-type"
	for want, template := range map[string]string{
		"on-demand": strings.Replace(nodeClaim, "    - {key: "+capacityType+", operator: In, values: [spot, on-demand]}\n", "", 1),
		"spot":      nodeClaim,
	} {
		p := newKarpenter(t, template).NewProvisioner(t)
		require.NoError(t, p.Create(t.Context(), conformance.Name()))
		assert.Equal(t, want, labtest.Node(t, awaitMachine(t, p, joined).Node).Labels[capacityType])
	}
}
