package karpenter

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/kube"
)

func sample(t *testing.T) string {
	data, err := os.ReadFile("testdata/nodeclaim.yaml")
	require.NoError(t, err)
	return string(data)
}

func read(t *testing.T, content string) (*unstructured.Unstructured, error) {
	path := filepath.Join(t.TempDir(), "claim.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return ReadTemplate(path)
}

// copyOf returns, as YAML, the NodeClaim that is made from a file.
func copyOf(t *testing.T, content string) string {
	obj, err := read(t, content)
	require.NoError(t, err)
	template, err := newTemplate(obj)
	require.NoError(t, err)
	made, err := template.nodeClaim("m-1")
	require.NoError(t, err)
	text, err := yaml.Marshal(made)
	require.NoError(t, err)
	return string(text)
}

func TestACopyHasAllOfTheSpecAndNeverExpiresUnlessTold(t *testing.T) {
	named := strings.NewReplacer("metadata:\n", "metadata:\n  name: m-1\n", "gpu: 8", `gpu: "8"`).Replace(sample(t))
	assert.YAMLEq(t, named+"  expireAfter: Never", copyOf(t, sample(t)))

	const more = "  expireAfter: 720h\n  terminationGracePeriod: 1h\n"
	assert.YAMLEq(t, named+more, copyOf(t, sample(t)+more))
}

func TestAMachineIsOnDemandUnlessTheTemplateAsksForAnotherType(t *testing.T) {
	const given = "{key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}"
	requiring := func(capacityType string) string {
		return strings.Replace(sample(t), given, "{key: karpenter.sh/capacity-type, operator: In, values: ["+capacityType+"]}", 1)
	}
	silent := strings.Replace(sample(t), "    - "+given+"\n", "", 1)
	assert.Equal(t, copyOf(t, requiring("on-demand")), copyOf(t, silent))
	assert.NotContains(t, copyOf(t, requiring("spot")), "on-demand")

	labelled := strings.NewReplacer("  labels:\n", "  labels:\n    karpenter.sh/capacity-type: spot\n")
	assert.Equal(t, copyOf(t, labelled.Replace(requiring("spot"))), copyOf(t, labelled.Replace(silent)))
}

func TestATemplateReadsTheSameHoweverItWasSaved(t *testing.T) {
	clean := sample(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	asJSON, err := yaml.YAMLToJSON([]byte(clean))
	require.NoError(t, err)
	const stored = "metadata:\n  name: old\n  uid: u\n  resourceVersion: '7'\n  finalizers: [karpenter.sh/termination]\n  creationTimestamp: '2030-01-02T03:04:05Z'\n"
	for name, content := range map[string]string{
		"from Windows":        "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":              utf16,
		"JSON":                string(asJSON),
		"between separators":  "# GPUs\n---\n" + clean + "---\n",
		"as kubectl shows it": strings.Replace(clean, "metadata:\n", stored, 1) + "status: {nodeName: old}\n",
	} {
		assert.Equal(t, copyOf(t, clean), copyOf(t, content), name)
	}
}

func TestABadTemplateIsRefusedWithItsCause(t *testing.T) {
	clean := sample(t)
	with := func(old, text string) string { return strings.Replace(clean, old, text, 1) }
	for _, test := range []struct{ content, message string }{
		{"# nothing\n", "it is empty"},
		{clean + "---\n" + clean, "it holds 2 documents"},
		{"- a", "it is not one object"},
		{with("  taints:", "\ttaints:"), "is indented with a tab"},
		{clean + "  taints: []\n", `"taints" was already given`},
		{with("kind: NodeClaim", "kind: NodePool"), `it has the kind "NodePool"`},
		{with("karpenter.sh/v1", "karpenter.sh/v1beta1"), "must be a NodeClaim of karpenter.sh/v1"},
		{with("  taints:", "  taint:"), "spec.taint: Forbidden: a NodeClaim has no such field"},
		{with("pool: gpu", "pool: true"), "give text, in quotes"},
		{with("pool: gpu", "pool: a b"), "metadata.labels"},
		{with("gpu: 8", "gpu: eight"), "give a quantity"},
		{with("    name: gpu\n", ""), "spec.nodeClassRef: Required value"},
		{with("paddock.dev/pool", "karpenter.sh/nodepool"), "a NodePool would delete"},
		{with("karpenter.sh/capacity-type", "karpenter.sh/nodepool"), "spec.requirements[2]"},
	} {
		_, err := read(t, test.content)
		assert.ErrorContains(t, err, test.message)
		assert.ErrorContains(t, err, "claim.yaml")
	}
	_, err := ReadTemplate("testdata/absent.yaml")
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestNewNeedsAManagerAndATemplateWhichItLeavesAlone(t *testing.T) {
	c, err := kube.New(&rest.Config{}, kube.Options{})
	require.NoError(t, err)
	obj, err := read(t, sample(t))
	require.NoError(t, err)
	for message, opts := range map[string]Options{
		`manager is ""`:    {Template: obj},
		`manager is "a,b"`: {Manager: "a,b", Template: obj},
		"has no template":  {Manager: "m"},
		`the kind ""`:      {Manager: "m", Template: &unstructured.Unstructured{}},
	} {
		_, err := New(c, opts)
		assert.ErrorContains(t, err, message)
	}
	before := obj.DeepCopy()
	_, err = New(c, Options{Manager: "m", Template: obj})
	require.NoError(t, err)
	assert.Equal(t, before, obj)
}
