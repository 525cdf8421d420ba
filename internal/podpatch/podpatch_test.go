package podpatch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func read(t *testing.T, text string) (func(*corev1.Pod), error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "patch.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	doc, err := Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(doc)
}

func pod(t *testing.T, text string) *corev1.Pod {
	t.Helper()
	parsed := &corev1.Pod{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), parsed))
	return parsed
}

func patched(t *testing.T, original, patch string) *corev1.Pod {
	t.Helper()
	mutate, err := read(t, patch)
	require.NoError(t, err)
	result := pod(t, original)
	mutate(result)
	return result
}

func TestOnePatchReachesEveryContainerAndKeepsTheRest(t *testing.T) {
	got := patched(t, `
metadata: {labels: {a: b}}
spec:
  securityContext: {runAsUser: 65532, runAsNonRoot: true}
  initContainers: [{name: paddock-init}]
  containers: [{name: paddock-image-0, image: a, resources: {limits: {cpu: 1}}}, {name: paddock-image-1, image: b}]`, `
apiVersion: v1
kind: Pod
metadata: {labels: {team: ml}}
spec:
  securityContext: {runAsUser: null}
  containers:
    - {name: "*", resources: {limits: {memory: 1Gi}}}
    - {name: proxy, image: proxy}`)
	assert.Equal(t, pod(t, `
metadata: {labels: {a: b, team: ml}}
spec:
  securityContext: {runAsNonRoot: true}
  initContainers: [{name: paddock-init, resources: {limits: {memory: 1Gi}}}]
  containers:
    - {name: proxy, image: proxy}
    - {name: paddock-image-0, image: a, resources: {limits: {cpu: 1, memory: 1Gi}}}
    - {name: paddock-image-1, image: b, resources: {limits: {memory: 1Gi}}}`), got)
}

func TestADirectiveReplacesInPlaceOfMerging(t *testing.T) {
	got := patched(t, `spec: {containers: [{name: paddock-task, resources: {limits: {cpu: 1}}}]}`,
		`spec: {containers: [{name: "*", resources: {$patch: replace, requests: {cpu: 2}}}]}`)
	assert.Equal(t, pod(t, `spec: {containers: [{name: paddock-task, resources: {requests: {cpu: 2}}}]}`), got)
}

func TestAContainerThatNeedsRootKeepsIt(t *testing.T) {
	got := patched(t, `spec: {containers: [{name: wipe, securityContext: {runAsUser: 0, capabilities: {add: [FOWNER]}}}, {name: warm}]}`,
		`spec: {containers: [{name: "*", securityContext: {runAsUser: 1000700000, capabilities: {add: [KILL]}, seLinuxOptions: {type: spc_t}}}]}`)
	assert.Equal(t, pod(t, `spec: {containers: [
  {name: wipe, securityContext: {runAsUser: 0, runAsNonRoot: false, capabilities: {add: [FOWNER]}, seLinuxOptions: {type: spc_t}}},
  {name: warm, securityContext: {runAsUser: 1000700000, capabilities: {add: [KILL]}, seLinuxOptions: {type: spc_t}}}]}`), got)
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const text = "metadata:\n  annotations:\n    team: équipe\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for name, saved := range map[string]string{
		"with a byte order mark": "\ufeff" + text,
		"on Windows":             strings.ReplaceAll(text, "\n", "\r\n"),
		"by PowerShell":          utf16,
		"between separators":     "# a comment\n---\n" + text + "---\n",
		"as JSON with tabs":      "{\n\t\"metadata\": {\"annotations\": {\"team\": \"équipe\"}}\n}",
	} {
		assert.Equal(t, pod(t, text), patched(t, "{}", saved), name)
	}
}

func TestABadPatchIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "it is empty",
		"spec: {}\n---\nspec: {}":             "2 documents",
		"spec: {}\nspec: {}":                  `"spec" was already given`,
		"spec: [":                             "line 1: did not find expected",
		"[{op: add, path: /spec}]":            "JSON patch",
		"kind: Service":                       "must be Pod",
		"spec: {priorityClass: high}":         `unknown field "spec.priorityClass"`,
		"spec: {PriorityClassName: null}":     `unknown field "spec.PriorityClassName"`,
		"spec: {hostNetwork: maybe}":          "spec.hostNetwork",
		"spec: {$patch: mend}":                "unknown patch type",
		"spec: {containers: null}":            "removes Paddock's containers",
		"spec: {nodeName: n1}":                "spec.nodeName",
		"spec: {volumes: null}":               "the volumes",
		"metadata: {namespace: mine}":         "metadata.namespace",
		"spec: {hostAliases: [{}]}":           "merge key: ip",
		"spec: {containers: [{name: main}]}":  `name it "*"`,
		"spec: {containers: [{image: a}]}":    `name it "*"`,
		"spec: {initContainers: [name: '*']}": "spec.containers",

		"spec: {containers: [name: '*', name: '*']}":                          "join them",
		"spec: {containers: [{name: '*', image: other}]}":                     "the image",
		"spec: {containers: [{name: '*', resource: {}}]}":                     `unknown field "spec.containers[0].resource"`,
		"spec: {containers: [{name: '*', resources: {limits: {cpu: lots}}}]}": "give a quantity",

		"spec: {volumes: [" + strings.Repeat("{},", 10_000) + "]}": "over 10,000 values",

		`spec: {containers: [{name: '*', resources: {limits: {cpu: "1e-999999999"}}}]}`: `"spec.containers[0].resources.limits[cpu]" is "1e-999999999"`,
		`spec: {volumes: [{name: a, emptyDir: {sizeLimit: "1e999999999"}}]}`:            "give a quantity",
		`spec: {Overhead: {cpu: "1e-999999999"}}`:                                       `unknown field "spec.Overhead"`,
	} {
		_, err := read(t, text)
		assert.ErrorContains(t, err, want, text)
		assert.ErrorContains(t, err, "patch.yaml", text)
	}
	_, err := Read(filepath.Join(t.TempDir(), "missing.yaml"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}
