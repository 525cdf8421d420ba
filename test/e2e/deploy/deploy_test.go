//go:build e2e

package deploy

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Nodes: 2, Build: []string{labtest.OperatorPackage}})
}

// overlay writes the kustomization that docs/operating.md shows, and returns its folder.
func overlay(t *testing.T) string {
	files := labtest.Program(t, "/operator", "operator")
	image := labtest.Push(t, labtest.Image{Name: "operator:1", Copy: files, User: "65532:65532", Entrypoint: []string{"/operator"}})

	dir := t.TempDir()
	base, err := filepath.Rel(dir, labtest.Path("examples/operator/config"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), fmt.Appendf(nil, `
resources: [%q]
images:
  - {name: paddock-operator, newName: %q, newTag: "1"}
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: "--helper-image=%s"}
`, base, strings.TrimSuffix(image, ":1"), labtest.Busybox()), 0o644))
	return dir
}

// addWebhook adds to an overlay the component that docs/operating.md shows.
func addWebhook(t *testing.T, overlay string) {
	component, err := filepath.Rel(overlay, labtest.Path("examples/operator/config/webhook"))
	require.NoError(t, err)
	file := filepath.Join(overlay, "kustomization.yaml")
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(file, fmt.Appendf(text, "components: [%q]\n", component), 0o644))
}

func TestTheManifestsInstallRunAndUninstallTheOperator(t *testing.T) {
	kubectl := func(args ...string) string {
		return labtest.Kubectl(t, append([]string{"--namespace", labtest.OperatorNamespace}, args...)...)
	}
	leader := func() string {
		pod, _, _ := strings.Cut(kubectl("get", "lease", "paddock-operator", "-o", "jsonpath={.spec.holderIdentity}"), "_")
		return pod
	}
	manifests := overlay(t)
	labtest.AddToPool(t, "node-2")
	before := labtest.Node(t, "node-2")
	audit := labtest.StartAudit(t, labtest.OperatorUser)
	labtest.Kubectl(t, "apply", "--server-side", "-k", manifests)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(kubectl("logs", "-l", "app.kubernetes.io/name=paddock-operator", "--tail=30"))
		}
	})
	kubectl("rollout", "status", "deployment/paddock-operator")

	labtest.ApplyCluster(t, "etl", fmt.Sprintf(
		`{nodes: {count: 1}, warmups: [{name: data, image: %q, command: [touch, /cache/warm], mountPath: /cache}]}`, labtest.Busybox()))
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	assert.Regexp(t, `etl +Ready +1 +paddock-etl`, labtest.Kubectl(t, "get", "vc"))
	assert.Contains(t, labtest.Kubectl(t, "get", "tickets"), "etl", "the manifests turn the queue on")
	first := leader()
	address := net.JoinHostPort(kubectl("get", "pod", first, "-o", "jsonpath={.status.podIP}"), "8080")
	assert.Contains(t, labtest.Run(t, "curl", "-fsS", "http://"+address+"/metrics"), "\npaddock_")

	t.Log("after an upgrade that adds the webhook another pod leads, and leaves the node as it is")
	claim := labtest.Node(t, "node-2").Annotations[paddock.ClaimAnnotation]
	addWebhook(t, manifests)
	labtest.Kubectl(t, "apply", "--server-side", "-k", manifests)
	kubectl("rollout", "status", "deployment/paddock-operator")
	kubectl("wait", "--for=delete", "--timeout", labtest.Patience.String(), "pod/"+first)
	labtest.PatchCluster(t, "etl", `{"deleteNamespace": true}`)
	labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	assert.NotEqual(t, first, leader())
	assert.Equal(t, claim, labtest.Node(t, "node-2").Annotations[paddock.ClaimAnnotation])

	labtest.WaitWebhook(t)
	pod := labtest.NewPod("paddock-etl", "job", "true")
	pod.Labels = map[string]string{labtest.PlaceLabel: "etl"}
	require.NoError(t, labtest.Client(t).Create(t.Context(), pod, client.DryRunAll))
	assert.Equal(t, "etl", pod.Spec.NodeSelector[paddock.ClusterKey])

	labtest.Kubectl(t, "delete", "virtualclusters,activechecks", "--all")
	audit.RequireAllowed(t)
	labtest.Kubectl(t, "delete", "-k", manifests)
	after := labtest.Node(t, "node-2")
	assert.Equal(t, before.Labels, after.Labels)
	assert.Empty(t, after.Spec.Taints)
	assert.NotContains(t, after.Annotations, paddock.ClaimAnnotation)
	assert.Empty(t, labtest.Kubectl(t, "get", "crd,pv,pods,mutatingwebhookconfigurations", "-A", "-o", "name"))
}

func TestTheComponentsGoTogetherAndTakeTheUsersNodeClaim(t *testing.T) {
	dir := t.TempDir()
	base, err := filepath.Rel(dir, labtest.Path("examples/operator/config"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nodeclaim.yaml"), []byte("kind: NodeClaim"), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), fmt.Appendf(nil, `
resources: [%[1]s]
components: [%[1]s/webhook, %[1]s/kueue, %[1]s/karpenter]
configMapGenerator:
  - {name: paddock-nodeclaim, namespace: paddock-system, files: [nodeclaim.yaml]}
`, base), 0o644))

	built := labtest.Kubectl(t, "kustomize", dir)
	assert.Regexp(t, `(?s)--queue=builtin.*--queue=kueue.*--karpenter-nodeclaim=/etc/karpenter/nodeclaim.yaml.*mountPath: /etc/karpenter\n`, built)
	assert.Regexp(t, `configMap:\s+name: paddock-nodeclaim-\w+`, built, "an edit of the NodeClaim restarts the operator")
	assert.Contains(t, built, "mountPath: /tmp", "the webhook keeps its volume")
}
