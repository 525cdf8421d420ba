package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// printed sets spec.a.added in each object of the kind Edited, and returns the file.
func printed(t *testing.T, text string) string {
	t.Helper()
	f, err := ReadFile("f.yaml", strings.NewReader(text))
	require.NoError(t, err)
	for _, obj := range f.Objects {
		if obj.GetKind() == "Edited" {
			require.NoError(t, unstructured.SetNestedField(obj.Object, "yes", "spec", "a", "added"))
		}
	}
	out, err := f.YAML()
	require.NoError(t, err)

	again, err := ReadFile("output", strings.NewReader(string(out)))
	require.NoError(t, err)
	require.Equal(t, f.Documents(), again.Documents())
	return string(out)
}

func TestAnEditedObjectKeepsItsCommentsAndOrderAndAnyOtherItsText(t *testing.T) {
	const text = `# About it.
kind: Other # why
apiVersion: v1
data: &data
  version: 1.10
  mode: 0644
  on: 'x'
  script: |
    echo a
copy: *data
---
apiVersion: v1
kind: Edited
spec:
  # The first.
  z:
    - 1 # one
    - "2"
  a:
    big: 9007199254740993 # odd
`
	once := printed(t, text)
	assert.Equal(t, text+"    added: \"yes\"\n", once)
	assert.Equal(t, once, printed(t, once))
}

func TestAnEditedObjectKeepsTheCommentsAroundIt(t *testing.T) {
	const above, below = "# A licence.\n\n# About it.\napiVersion: v1\nkind: Edited\n", "\n# What follows.\n"
	assert.Equal(t, above+"spec:\n  a:\n    added: \"yes\"\n"+below, printed(t, above+"spec: {}\n"+below))
}

func TestAnObjectThatIsCommentedOutStays(t *testing.T) {
	assert.Contains(t, printed(t, "{apiVersion: v1, kind: A}\n---\n# kind: Later\n---\n{apiVersion: v1, kind: B}\n---\n"), "# kind: Later")
}

func TestAnEditReachesNoOtherPlaceThroughAnAnchor(t *testing.T) {
	const head = "apiVersion: v1\nkind: Edited # kept\nspec:\n"
	const a, b = "  a:\n    k: 1\n    added: \"yes\"\n", "  b:\n    k: 1\n"
	const sortedA = "  a:\n    added: \"yes\"\n    k: 1\n"
	for text, want := range map[string]string{
		"  a: &x {k: 1}\n  b: *x\n":       a + b,
		"  b: &x {k: 1}\n  a: *x\n":       b + sortedA,
		"  b: &x {k: 1}\n  a: {<<: *x}\n": b + sortedA,
	} {
		assert.Equal(t, head+want, printed(t, head+text))
	}
}

func TestTheItemsOfListsAreObjects(t *testing.T) {
	const text = `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "EditedList", "items": [{"spec": {}}]}]}`
	assert.YAMLEq(t, `{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: EditedList, items: [
  {apiVersion: v1, kind: Edited, spec: {a: {added: "yes"}}}]}]}`, printed(t, text))
}

func TestABundleOfSeveralMegabytesPassesThroughUnchanged(t *testing.T) {
	var crd strings.Builder
	crd.WriteString("apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nproperties:\n")
	for i := range 5000 {
		fmt.Fprintf(&crd, "    field%d:\n\n        description: >\n            %s\n        type: string\n", i, strings.Repeat("Some text, ", 12))
	}
	bundle := strings.Repeat(crd.String()+"---\n", 5)
	f, err := ReadFile("bundle.yaml", strings.NewReader(bundle+"{apiVersion: v1, kind: Last}\n"))
	require.NoError(t, err)
	out, err := f.YAML()
	require.NoError(t, err)
	assert.Greater(t, len(out), 5_000_000)
	assert.True(t, strings.HasPrefix(string(out), bundle))
}

func TestWhatIsNoObjectIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing": "f.yaml holds no object",
		"- a":       "f.yaml: this is no Kubernetes object",
		"{apiVersion: v1, kind: A}\n---\nkind: B":  "f.yaml, document 2: this is no Kubernetes object",
		"{apiVersion: v1, kind: List, items: [1]}": "items[0]: this is no Kubernetes object",
	} {
		_, err := ReadFile("f.yaml", strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestABadPodTemplateIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "holds no pod",
		"spec: {}\n---\nspec: {}": "only one pod",
		"spec: {nodeSelecter: 1}": `"spec.nodeSelecter" is not a known field`,
		`spec: {overhead: {cpu: "1e-999999999"}}`: "give a quantity",
	} {
		_, err := ReadPodTemplate("f.yaml", strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}
