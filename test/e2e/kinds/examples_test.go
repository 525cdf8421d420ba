//go:build e2e

package kinds

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/workload"
)

var moreExamples = flag.String("examples", "", "further folders of manifests to place, with commas between them")

var ownNamespace = regexp.MustCompile(`(?m)^  (namespace: .*\n)`)

// moved returns a manifest with the namespace that its objects name replaced, as a user would replace it.
func moved(text, namespace string) string {
	for _, match := range ownNamespace.FindAllStringSubmatch(text, -1) {
		text = strings.ReplaceAll(text, " "+match[1], " namespace: "+namespace+"\n")
	}
	return text
}

func examplesIn(t *testing.T, dir string) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir+"/", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".yaml" && filepath.Base(path) != "kustomization.yaml" {
			paths = append(paths, path)
		}
		return err
	}))
	require.NotEmpty(t, paths, dir)
	return paths
}

// podsIn returns whatever looks like the spec of a pod, with no help from the table.
func podsIn(value any) (pods []map[string]any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			pods = append(pods, podsIn(item)...)
		}
	case map[string]any:
		if _, isPod := value["containers"].([]any); isPod {
			return []map[string]any{value}
		}
		var created any
		if manifest, isText := value["manifest"].(string); isText && yaml.Unmarshal([]byte(manifest), &created) == nil {
			return podsIn(created)
		}
		for _, item := range value {
			pods = append(pods, podsIn(item)...)
		}
	}
	return pods
}

func TestEveryExampleIsPlacedWhole(t *testing.T) {
	setUp(t)
	up(t, "examples", "{nodes: {count: 1}, scratch: [{name: work, mountPath: /paddock-work}]}")
	const namespace = "paddock-examples"
	// Some of KubeRay's jobs select this one.
	labtest.Apply(t, "{apiVersion: ray.io/v1, kind: RayCluster, metadata: {namespace: "+namespace+", name: ray-cluster-kuberay}, "+
		"spec: {headGroupSpec: {template: {spec: {containers: [{name: ray, image: ray}]}}}}}")
	t.Cleanup(func() { labtest.Kubectl(t, "delete", "rayclusters", "--all", "--namespace", namespace) }) // A later test starts KubeRay.
	labtest.Kubectl(t, "create", "--filename", labtest.Source("trainer", "examples/flux/flux-runtime.yaml"))

	// JobSet's module leaves its examples out. Give -examples the folder site/static/examples of a clone.
	dirs := []string{
		labtest.Source("kuberay", "config/samples"),
		labtest.Source("lws", "config/samples"), labtest.Source("lws", "docs/examples"), labtest.Source("trainer", "examples"),
		labtest.Source("mpi-operator", "examples"), labtest.Source("training-operator", "examples"),
	}
	for _, dir := range slices.Concat(dirs, strings.FieldsFunc(*moreExamples, func(r rune) bool { return r == ',' })) {
		workloads, accepted := 0, 0
		for _, path := range examplesIn(t, dir) {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			given := moved(string(text), namespace)
			placed, warnings, err := paddockctl(t, given, "place", "examples", "-f", "-")
			if !assert.NoError(t, err, path) {
				continue
			}
			assert.NotContains(t, warnings, "is not known", path)
			before, after := parseAll(t, given), parseAll(t, placed)
			require.Len(t, after, len(before), path)
			for i, obj := range after {
				if _, known := (workload.Kinds{}).Open(obj, nil); !known {
					assert.Empty(t, workload.Guess(obj), path)
					continue
				}
				workloads++
				before[i].SetNamespace(namespace)
				// An example may be for another version of its project.
				if store(t, before[i]) == nil && assert.NoError(t, store(t, obj), path) {
					accepted++
				}
				assertPlaced(t, obj, path)
			}
		}
		t.Logf("%s: %d workloads are placed, and the CRDs take %d", dir, workloads, accepted)
		assert.Positive(t, accepted, dir)
	}
}

// store makes an object what the API server would store. A field that its CRD lacks is an error.
func store(t *testing.T, obj *unstructured.Unstructured) error {
	t.Helper()
	stored := obj.DeepCopy()
	stored.SetName("example")
	if err := labtest.Client(t).Create(t.Context(), stored, client.DryRunAll, client.FieldValidation("Strict")); err != nil {
		if !meta.IsNoMatchError(err) {
			t.Log(err)
		}
		return err
	}
	stored.SetManagedFields(nil)
	obj.Object = stored.Object
	return nil
}

func assertPlaced(t *testing.T, obj *unstructured.Unstructured, path string) {
	t.Helper()
	pods := podsIn(obj.Object)
	assert.NotEmpty(t, pods, path)
	for _, pod := range pods {
		cluster, _, _ := unstructured.NestedString(pod, "nodeSelector", paddock.ClusterKey)
		assert.Equal(t, "examples", cluster, path)
		assert.Contains(t, fmt.Sprint(pod["tolerations"]), paddock.ClusterKey, path)
		containers, _ := pod["containers"].([]any)
		for _, container := range containers {
			assert.Contains(t, fmt.Sprint(container), "/paddock-work", path)
		}
	}
}
