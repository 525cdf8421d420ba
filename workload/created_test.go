package workload

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// labelCreated returns a step's manifest once the pods of each workload in it have a label.
func labelCreated(t *testing.T, action, manifest string) (string, error) {
	t.Helper()
	w := open(t, workflowHead+fmt.Sprintf("{templates: [resource: {action: %s, manifest: %q}]}", action, manifest))
	err := w.EditCreated(func(obj *unstructured.Unstructured) error {
		if created, known := (Kinds{}).Open(obj, nil); known {
			return created.Label("new", "yes")
		}
		return nil
	})
	return w.root().all("spec.templates.*")[0].text("resource.manifest"), err
}

func TestAnEditOfWhatAWorkflowCreatesKeepsItsVariablesAsTheyWereWritten(t *testing.T) {
	const given = `kind: Service
---
apiVersion: batch/v1
kind: Job # one for each shard
spec:
  parallelism: {{inputs.parameters.n}}
  template:
    metadata:
      labels:
        {{inputs.parameters.key}}: "{{inputs.parameters.n}}"
%s    spec:
      containers:
      - args: ['{{=sprig.trim("a")}}', on]
`
	edited, err := labelCreated(t, "create", fmt.Sprintf(given, ""))
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf(given, "        new: \"yes\"\n"), edited)
}

func TestAnEditOfOnePodInAWorkflowsManifestLeavesItsAliases(t *testing.T) {
	edited, err := labelCreated(t, "apply", "{apiVersion: v1, kind: Pod, metadata: {labels: &same {a: b}, annotations: *same}, spec: {}}")
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": "b", "new": "yes"}, parse(t, edited).GetLabels())
	assert.Equal(t, map[string]string{"a": "b"}, parse(t, edited).GetAnnotations())
}

func TestAManifestThatMakesNoPodIsLeftAsItWas(t *testing.T) {
	for _, c := range []struct{ action, manifest string }{
		{"delete", "{apiVersion: v1, kind: Pod, spec: {}}"},
		{"create", "kind:   ConfigMap"},
		{"create", "{{inputs.parameters.manifest}}"},
		{"create", "kind: ConfigMap\n{{inputs.parameters.more}}\ndata: {}"},
	} {
		edited, err := labelCreated(t, c.action, c.manifest)
		require.NoError(t, err)
		assert.Equal(t, c.manifest, edited)
	}
	_, err := labelCreated(t, "create", "kind: Pod\n{{inputs.parameters.more}}\nspec: {containers: []}")
	assert.ErrorContains(t, err, "it has pods, and cannot be read until the workflow runs")
}
