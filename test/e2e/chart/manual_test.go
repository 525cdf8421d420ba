//go:build e2e

package chart

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/test/labtest"
	"github.com/paddock/paddock/test/manual"
)

// dryRun returns the API server's objection to a manifest. Its namespace need not exist.
func dryRun(t *testing.T, document string) error {
	for _, obj := range parse(t, document) {
		if obj.GroupVersionKind().Group == "kueue.x-k8s.io" {
			continue // Package peers gives these to the real Kueue.
		}
		obj.SetNamespace("default")
		if err := labtest.Client(t).Create(t.Context(), obj, client.DryRunAll, client.FieldValidation("Strict")); err != nil {
			return err
		}
	}
	return nil
}

// This test is not parallel, since Helm refuses CRDs that it has not made.
func TestTheManualsExamplesAreAccepted(t *testing.T) {
	crds := labtest.Path("examples/operator/config/crd")
	labtest.Kubectl(t, "apply", "--server-side", "-f", crds)
	t.Cleanup(func() { labtest.Kubectl(t, "delete", "-f", crds) })
	labtest.Kubectl(t, "wait", "--for", "condition=Established", "-f", crds)
	labtest.Namespace(t, "default")

	pages, err := manual.Pages(os.DirFS(labtest.Path()))
	require.NoError(t, err)
	require.NotEmpty(t, manual.Examples(pages["README.md"]))
	for name, text := range pages {
		for _, example := range manual.Examples(text) {
			dir := t.TempDir()
			root, err := filepath.Rel(dir, labtest.Path())
			require.NoError(t, err)
			write := func(text string) string {
				file := filepath.Join(dir, example.File)
				require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
				return file
			}
			switch example.File {
			case "":
				assert.NoError(t, dryRun(t, example.Text), "%s shows:\n%s", name, example.Text)
			case "values.yaml":
				render(t, "--values", write(example.Text))
			case "kustomization.yaml":
				write(strings.ReplaceAll(example.Text, "../examples", root+"/examples"))
				labtest.Kubectl(t, "kustomize", dir)
			}
		}
	}

	const misspelt = "{apiVersion: paddock.dev/v1alpha1, kind: Queue, metadata: {name: a}, spec: {most: 1}}"
	assert.ErrorContains(t, dryRun(t, misspelt), `unknown field "spec.most"`)
}
