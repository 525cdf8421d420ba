package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clientscheme "k8s.io/client-go/kubernetes/scheme"

	inventory "github.com/paddock/paddock/allocator/inventory/v1alpha1"
	"github.com/paddock/paddock/allocator/provision/karpenter"
	queues "github.com/paddock/paddock/allocator/queue/v1alpha1"
	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/internal/podpatch"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/workload"
)

var repository = os.DirFS("../..")

func pagesOf(t *testing.T, files fs.FS) map[string]string {
	pages, err := Pages(files)
	require.NoError(t, err)
	require.Contains(t, pages, "README.md")
	return pages
}

var (
	fenced      = regexp.MustCompile("(?s)```.*?```")
	link        = regexp.MustCompile(`\]\(([^):]*)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// deadLinks returns the relative links that lead to no file, or to no heading of it.
func deadLinks(t *testing.T, files fs.FS) (dead []string) {
	anchors := map[string]bool{}
	pages := pagesOf(t, files)
	for name, text := range pages {
		pages[name] = fenced.ReplaceAllString(text, "")
		for _, title := range heading.FindAllStringSubmatch(pages[name], -1) {
			anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			anchors[name+"#"+anchor] = true
		}
	}
	for name, text := range pages {
		for _, found := range link.FindAllStringSubmatch(text, -1) {
			file, anchor, hasAnchor := strings.Cut(found[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := fs.Stat(files, target); err != nil || hasAnchor && !anchors[target+"#"+anchor] {
				dead = append(dead, name+": "+found[1])
			}
		}
	}
	return dead
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	assert.Empty(t, deadLinks(t, repository))
}

func TestADeadLinkIsFound(t *testing.T) {
	dead := deadLinks(t, fstest.MapFS{
		"README.md": {Data: []byte("[a](docs/a.md#a-nodes-life) [b](docs/b.md) [c](docs/a.md#comment) [d](https://example.com)")},
		"docs/a.md": {Data: []byte("## A node's life\n[up](../README.md) [here](#a-nodes-life)\n```sh\n# comment\n```\n")},
	})
	assert.Equal(t, []string{"README.md: docs/b.md", "README.md: docs/a.md#comment"}, dead)
}

// refusal returns what Paddock's own readers say against an example. Unknown fields are for the API server to find:
// it, Helm and kustomize have their say in test/e2e/chart.
func refusal(t *testing.T, example Example) error {
	file := filepath.Join(t.TempDir(), "example.yaml")
	require.NoError(t, os.WriteFile(file, []byte(example.Text), 0o600))
	var err error
	switch example.File {
	case "":
		for _, document := range example.Documents() {
			if err := refusalOfManifest(t, document); err != nil {
				return err
			}
		}
	case "kinds.yaml":
		_, err = workload.ReadConfig(file)
	case "nodeclaim.yaml":
		_, err = karpenter.ReadTemplate(file)
	case "patch.yaml":
		_, err = podpatch.Read(file)
	case "values.yaml", "kustomization.yaml":
	default:
		err = fmt.Errorf("no test reads a %s", example.File)
	}
	return err
}

func refusalOfManifest(t *testing.T, document string) error {
	if strings.HasPrefix(document, "apiVersion: kueue.x-k8s.io/") {
		return nil // The lab gives these to the real Kueue.
	}
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientscheme.AddToScheme, queues.AddToScheme, v1alpha1.AddToScheme, inventory.AddToScheme)
	require.NoError(t, kinds.AddToScheme(scheme))
	obj, _, err := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer().Decode([]byte(document), nil, nil)
	if err != nil {
		return err
	}
	if owner, ok := obj.(interface{ Cluster() lifecycle.Cluster }); ok {
		cluster := owner.Cluster()
		return append(cluster.Faults, cluster.Spec.Validate(field.NewPath("spec"))...).ToAggregate()
	}
	return nil
}

func TestEveryExampleIsAccepted(t *testing.T) {
	pages := pagesOf(t, repository)
	require.NotEmpty(t, Examples(pages["README.md"]))
	for name, text := range pages {
		for _, example := range Examples(text) {
			assert.NoError(t, refusal(t, example), "%s shows:\n%s", name, example.Text)
		}
	}
}

func TestABadExampleIsRefused(t *testing.T) {
	const cluster = "apiVersion: paddock.dev/v1alpha1\nkind: VirtualCluster\nmetadata: {name: etl}\n"
	for page, want := range map[string]string{
		"```yaml\nspec: {nodes: {count: 1}}\n```":                            "'Kind' is missing",
		"```yaml\n" + cluster + "spec: {nodes: {count: 1, names: [a]}}\n```": "spec.nodes",
		"N=-1\ncat <<EOF\n" + cluster + "spec: {nodes: {count: $N}}\nEOF\n":  "spec.nodes.count",
		"```yaml\n# kinds.yaml\n- {kind: Simulation, colour: red}\n```":      "colour",
		"```yaml\n# other.yaml\n{}\n```":                                     "no test reads",
	} {
		examples := Examples(page)
		require.Len(t, examples, 1, page)
		assert.ErrorContains(t, refusal(t, examples[0]), want)
	}
}
