//go:build e2e

// Package kinds tests the table of package workload against other projects' CRDs, examples and controllers, on simulated nodes.
package kinds

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/workload"
)

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Simulated: 4, Build: []string{"./examples/paddockctl", labtest.OperatorPackage}})
}

var setUpOnce sync.Once

func setUp(t *testing.T) {
	t.Helper()
	labtest.AddToPool(t)
	setUpOnce.Do(func() {
		labtest.InstallKinds(t)
		labtest.InstallKubeflow(t)
		runtimes, err := filepath.Glob(labtest.Source("trainer", "manifests/base/runtimes/*_distributed.yaml"))
		require.NoError(t, err)
		labtest.Kubectl(t, "create", "--filename="+strings.Join(runtimes, ","))
	})
}

// paddockctl returns what a command prints, and an error that has its messages unless it exits 0.
func paddockctl(t *testing.T, stdin string, args ...string) (stdout, stderr string, err error) {
	t.Helper()
	var out, messages bytes.Buffer
	cmd := exec.CommandContext(t.Context(), labtest.Binary("paddockctl"), append(args, "--timeout", labtest.Patience.String())...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &messages
	if err = cmd.Run(); err != nil {
		err = fmt.Errorf("%w: %s", err, &messages)
	}
	return out.String(), messages.String(), err
}

// up brings up a cluster of paddockctl until the test ends, and returns its messages.
func up(t *testing.T, name, spec string, flags ...string) (stderr string) {
	t.Helper()
	_, stderr, err := paddockctl(t, labtest.ClusterManifest(name, spec), append([]string{"up", "-f", "-"}, flags...)...)
	require.NoError(t, err)
	t.Cleanup(func() { labtest.Run(t, labtest.Binary("paddockctl"), "release", name, "--force", "--ignore-not-found") })
	return stderr
}

func parseAll(t *testing.T, text string) (objects []*unstructured.Unstructured) {
	t.Helper()
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text))
	for {
		obj := &unstructured.Unstructured{}
		err := decoder.Decode(obj)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		if obj.Object != nil {
			objects = append(objects, obj)
		}
	}
}

// open reads what the object names from the lab.
func open(t *testing.T, obj *unstructured.Unstructured) *workload.Workload {
	t.Helper()
	w, known := workload.Kinds{}.Open(obj, func(kind schema.GroupVersionKind, name string) (*unstructured.Unstructured, error) {
		named := &unstructured.Unstructured{}
		named.SetGroupVersionKind(kind)
		return named, labtest.Client(t).Get(t.Context(), client.ObjectKey{Namespace: obj.GetNamespace(), Name: name}, named)
	})
	require.True(t, known, obj.GetKind())
	return w
}
