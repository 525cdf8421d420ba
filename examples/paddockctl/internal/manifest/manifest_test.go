package manifest

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/warmup"
)

const (
	head  = "apiVersion: paddock.dev/v1alpha1\nkind: VirtualCluster\n"
	clean = head + `metadata:
  name: etl
spec:
  ttl: 12h
  nodes:
    count: 3
  warmups:
    - name: models
      image: tools:1
      mountPath: /cache
      command:
        - sh
        - |
          echo café # 1
            exit
`
	asJSON = `{"apiVersion": "paddock.dev/v1alpha1", "kind": "VirtualCluster", "metadata": {"name": "etl"},
	"spec": {"ttl": "12h", "nodes": {"count": 3},
	"warmups": [{"name": "models", "image": "tools:1", "mountPath": "\/cache", "command": ["sh", "echo caf\u00e9 # 1\n  exit\n"]}]}}`
)

func cluster(name string) Cluster {
	count := int32(3)
	return Cluster{Cluster: lifecycle.Cluster{Owner: paddock.Owner{Name: name}, Spec: lifecycle.Spec{
		TTL:     &metav1.Duration{Duration: 12 * time.Hour},
		Nodes:   lifecycle.Nodes{Count: &count},
		Warmups: []warmup.Spec{{Name: "models", Image: "tools:1", MountPath: "/cache", Command: []string{"sh", "echo café # 1\n  exit\n"}}},
	}}}
}

func read(text string) (Manifest, error) { return Read("f.yaml", strings.NewReader(text)) }

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	utf16 := func(text string, order unicode.Endianness, bom unicode.BOMPolicy) string {
		text, err := unicode.UTF16(order, bom).NewEncoder().String(text)
		require.NoError(t, err)
		return text
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, text := range map[string]string{
		"clean":             clean,
		"BOM":               "\ufeff" + clean,
		"CRLF":              crlf,
		"CR":                strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16 from a >":   utf16(crlf, unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 big-endian": utf16(clean, unicode.BigEndian, unicode.UseBOM),
		"comments":          "# etl\n\n" + strings.Replace(clean, "count: 3", "count: 3 # for now\n# more?", 1),
		"empty documents":   "---\n# nothing\n--- # here\n" + clean + "---\n",
		"days":              strings.Replace(clean, "12h", "0.5d", 1),
		"folded text":       strings.Replace(clean, "- |", "- >", 1),
		"an alias":          strings.NewReplacer("name: etl", "name: etl\n  labels: {a: &i tools:1}", "image: tools:1", "image: *i").Replace(clean),
		"from kubectl get":  strings.Replace(clean, "name: etl", "name: etl\n  uid: x\n  creationTimestamp: 2026-01-02T03:04:05Z", 1) + "status: {phase: Ready}",
		"JSON":              asJSON,
		"JSON with 3.0":     strings.Replace(asJSON, `"count": 3`, `"count": 3.0`, 1),
		"JSON with a BOM":   "\ufeff" + asJSON,
		"JSON in UTF-16":    utf16(asJSON, unicode.LittleEndian, unicode.UseBOM),
		"a List":            `{"apiVersion": "v1", "kind": "List", "items": [` + asJSON + `]}`,
	} {
		t.Run(name, func(t *testing.T) {
			m, err := read(text)
			require.NoError(t, err)
			assert.Equal(t, Manifest{Clusters: []Cluster{cluster("etl")}}, m)
		})
	}
}

func TestEveryClusterOfAFileIsRead(t *testing.T) {
	rename := strings.NewReplacer("etl", "ml").Replace
	for name, text := range map[string]string{
		"documents":        clean + "---\n" + rename(clean),
		"joined with cat":  "\ufeff---\n" + clean + "\ufeff---\n" + rename(clean),
		"a stream of JSON": asJSON + "\n" + rename(asJSON),
	} {
		m, err := read(text)
		require.NoError(t, err, name)
		assert.Equal(t, []Cluster{cluster("etl"), cluster("ml")}, m.Clusters, name)
	}
}

func TestOtherObjectsAreSkippedAndNamed(t *testing.T) {
	m, err := read("{apiVersion: v1, kind: Namespace, metadata: {name: etl}}\n---\n" + clean)
	require.NoError(t, err)
	assert.Equal(t, Manifest{Clusters: []Cluster{cluster("etl")}, Skipped: []string{`Namespace "etl"`}}, m)
}

func TestSparkSettingsBecomeImagesAndRights(t *testing.T) {
	m, err := read(clean + "  spark: {conf: {spark.kubernetes.container.image: 'spark:4'}}")
	require.NoError(t, err)
	assert.Equal(t, []string{"spark:4"}, m.Clusters[0].Spec.PrePull.Images)
	assert.NotEmpty(t, m.Clusters[0].Rules)
}

func TestMistakesAreRefusedByName(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(clean, from, to, 1) }
	for _, c := range []struct{ text, want string }{
		{edit("ttl:", "tll:"), `f.yaml: "spec.tll" is not a known field`},
		{edit("    count", "  count"), `"spec.count" is not a known field; did you mean "spec.nodes.count"?`},
		{edit("mountPath", "mountpath"), `"spec.warmups[0].mountpath" is not a known field; did you mean "spec.warmups[].mountPath"?`},
		{clean + "paused: true", `"paused" is not a known field; did you mean "spec.paused"?`},
		{edit("12h", "2 days"), `"spec.ttl" is "2 days": give a duration such as 90s, 15m, 12h, 7d, 1w or 1d12h`},
		{edit("12h", "3600"), `"spec.ttl" is 3600: give a duration`},
		{clean + "      size: 140GB", `"spec.warmups[0].size" is "140GB": give a quantity such as 140Gi, with no B`},
		{clean + "      size: 1.5 TiB", `give a quantity such as 1.5Ti, with no B`},
		{clean + "      size: lots", `give a quantity such as 512Mi or 140Gi`},
		{clean + "      size: 140", `spec.warmups[0].size: Invalid value: "140": this is less than a megabyte; give a size with a unit`},
		{clean + "  spark: {size: 500m}", `spec.spark.size: Invalid value: "500m": this is less than a megabyte`},
		{clean + "      resources: {limits: {memory: 4g}}", `give a quantity such as 4Gi, with no B`},
		{edit("count: 3", "count: '3'"), `"spec.nodes.count" is "3": give a whole number`},
		{edit("count: 3", "count: 2.5"), `"spec.nodes.count" is 2.5: give a whole number`},
		{edit("count: 3", "count: -1"), `spec.nodes.count`},
		{edit("- sh", "- no"), `"spec.warmups[0].command[0]" is false: give text, in quotes`},
		{edit("count: 3", "names: node-1"), `"spec.nodes.names" is "node-1": give a list`},
		{clean + "  spark: {conf: {a: 1.10}}", `"spec.spark.conf[a]" is 1.1: give text, in quotes`},
		{clean + `      resources: {limits: {cpu: "1e-999999999"}}`, `"spec.warmups[0].resources.limits[cpu]" is "1e-999999999": give a quantity`},
		{clean + "  ttl: 1h", `line 18: "ttl" was already given on line 6`},
		{strings.Replace(asJSON, `"ttl"`, `"ttl": "1h", "ttl"`, 1), `duplicate field "spec.ttl"`},
		{clean + clean, `put --- between two objects`},
		{clean + "---\n" + edit("ttl", "tll"), `f.yaml, document 2: "spec.tll"`},
		{edit("    count", "\tcount"), "line 8 is indented with a tab"},
		{edit("apiVersion: ", "apiVersion:\u00a0"), "line 1 has a no-break space"},
		{"```yaml\n" + clean + "```\n", "line 1 is a Markdown fence"},
		{clean + "```\n", "line 18 is a Markdown fence"},
		{"// etl\n" + asJSON, "line 1 is a // comment"},
		{edit("é", "\xe9"), "line 16 is not UTF-8"},
		{strings.Join(strings.Split(head, ""), "\x00"), "line 1 is not UTF-8"},
		{clean + "---\n" + clean + "  ttl: 1h", `line 36: "ttl" was already given on line 24`},
		{clean + "---\n" + edit("    count", "\tcount"), "line 26 is indented with a tab"},
		{clean + "...\n" + clean, "did not find expected <document start>"},
		{"%YAML 1.1\n---\n" + clean, "line 1 is a directive"},
		{clean + "--- {a: b}", "put each --- on a line of its own"},
		{edit("name: etl", "name: ETL"), "metadata.name"},
		{edit("name: etl", "labels: {}"), "metadata.name: Required"},
		{edit("name: etl", "name: etl\n  namespace: a"), "the tenant's is spec.namespace"},
		{clean + "  checks: [gpu]", "spec.checks: Forbidden: only the operator"},
		{clean + "  spark: {standalone: {workers: 1}}", "spec.spark.standalone: Forbidden: only the operator"},
		{clean + "  spark: {conf: {spark.jars.packages: nonsense}}", "spec.spark.conf[spark.jars.packages]"},
		{edit("VirtualCluster", "ActiveCheck"), "only the operator runs an ActiveCheck"},
		{edit("VirtualCluster", "TenantCluster"), "only the operator runs a TenantCluster"},
		{edit("VirtualCluster", "Queue"), "holds no VirtualCluster"},
		{edit("VirtualCluster", "VirtualCluser"), `"kind" is "VirtualCluser"`},
		{edit("v1alpha1", "v2"), `"apiVersion" is "paddock.dev/v2"`},
		{"nodes: {count: 1}", "this is no Kubernetes object"},
		{"# empty", "f.yaml holds no VirtualCluster"},
		{"", "f.yaml holds no VirtualCluster"},
	} {
		_, err := read(c.text)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestATabInAScriptIsNotBlamedForAMistakeElsewhere(t *testing.T) {
	_, err := read(strings.NewReplacer("  exit", "\texit", "name: etl", "name: a: b").Replace(clean))
	assert.EqualError(t, err, "f.yaml: yaml: line 4: mapping values are not allowed in this context")
}
