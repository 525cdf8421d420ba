//go:build e2e

package stranger

import (
	"context"
	"debug/buildinfo"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
)

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Simulated: 2, Before: [][]string{{"test/e2e/stranger/build", built("")}}})
}

func built(name string) string { return labtest.Path("bin/e2e/stranger", name) }

func training(cluster string) string {
	return "{apiVersion: ml.example.com/v1, kind: Training, metadata: {namespace: team, name: bert}, spec: {model: bert, cluster: " + cluster + "}}"
}

func install(t *testing.T) {
	t.Helper()
	crd := built("ml.example.com_trainings.yaml")
	labtest.Kubectl(t, "apply", "-f", crd)
	labtest.Kubectl(t, "wait", "--for", "condition=Established", "--timeout", labtest.Patience.String(), "-f", crd)
	labtest.Namespace(t, "team")
	labtest.Namespace(t, "paddock-system")
	labtest.AddToPool(t)
}

func TestTheEmbeddedSpecBringsItsValidationAlong(t *testing.T) {
	install(t)
	assert.ErrorContains(t, labtest.TryApply(t, training("{nodes: {count: -1}}")), "spec.cluster.nodes.count")
	assert.ErrorContains(t, labtest.TryApply(t, training("{nodes: {count: 1}, ttl: 2d}")), "spec.cluster.ttl")
}

func TestAStrangersOperatorWorksWithEachSupportedControllerRuntime(t *testing.T) {
	install(t)
	for program, version := range map[string]string{"trainer-oldest": "v0.23.3", "trainer-newest": "v0.25.3"} {
		t.Run(version, func(t *testing.T) {
			info, err := buildinfo.ReadFile(built(program))
			require.NoError(t, err)
			require.Contains(t, info.String(), "sigs.k8s.io/controller-runtime\t"+version+"\t")

			labtest.Start(t, built(program))
			labtest.Apply(t, training("{nodes: {count: 2}}"))
			obj := &unstructured.Unstructured{}
			obj.SetAPIVersion("ml.example.com/v1")
			obj.SetKind("Training")
			labtest.Eventually(t, "the training is Ready", func() error {
				require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKey{Namespace: "team", Name: "bert"}, obj))
				if phase, _, _ := unstructured.NestedString(obj.Object, "status", "phase"); phase != "Ready" {
					return fmt.Errorf("its status is %v", obj.Object["status"])
				}
				return nil
			})
			for _, node := range labtest.Nodes(t) {
				assert.Equal(t, "team_bert", node.Labels[paddock.ClusterKey])
			}

			require.NoError(t, labtest.Client(t).Delete(context.Background(), obj))
			labtest.WaitGone(t, obj)
			for _, node := range labtest.Nodes(t) {
				assert.Empty(t, node.Spec.Taints)
				assert.NotContains(t, node.Annotations, paddock.ClaimAnnotation)
			}
		})
	}
}

func TestTheExamplesInstallFromAGitURL(t *testing.T) {
	labtest.AddToPool(t)
	assert.Contains(t, labtest.Run(t, built("paddockctl"), "nodes"), "sim-00002")
	info, err := buildinfo.ReadFile(built("operator"))
	require.NoError(t, err)
	assert.Regexp(t, `^v0\.0\.0-\d{14}-`, info.Main.Version)
}
