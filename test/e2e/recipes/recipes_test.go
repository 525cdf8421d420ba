//go:build e2e

// Package recipes runs the warm-ups that docs/warm.md shows, with the real pip and the real client of a model hub, and
// uses a copy of each result. It needs what test/lab/install puts in place, but no cluster: the origins are on loopback.
package recipes

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/examples/operator/api/v1alpha1"
	"github.com/paddock/paddock/warmup"
	"github.com/paddock/paddock/warmup/relay"
)

// pod stands in for a recipe's. Its paths lie under a directory of the test.
type pod struct {
	*testing.T
	warmup.Spec
	root string
}

func recipe(t *testing.T, name string) pod {
	page, err := os.ReadFile("../../../docs/warm.md")
	require.NoError(t, err)
	for _, block := range regexp.MustCompile("(?s)```yaml\n(apiVersion[^\n]*\nkind: TenantCluster.*?)```").FindAllSubmatch(page, -1) {
		var cluster v1alpha1.TenantCluster
		require.NoError(t, yaml.UnmarshalStrict(block[1], &cluster))
		if w := cluster.Spec.Warmups[0]; w.Name == name {
			require.Equal(t, warmup.Once, w.Fill)
			return pod{t, w, t.TempDir()}
		}
	}
	require.FailNow(t, "the page has no such recipe", name)
	return pod{}
}

var absolutePath = regexp.MustCompile(`(^|[ =])/`)

func (p pod) rooted(text string) string {
	return absolutePath.ReplaceAllString(text, "${1}"+p.root+"/")
}

func (p pod) run(env []string, command ...string) string {
	p.Helper()
	tools := cmp.Or(os.Getenv("LAB_TOOLS"), filepath.Join(os.Getenv("HOME"), ".cache/k8s-lab"))
	args := []string{"-i", "HOME=/nonexistent", "PATH=" + tools + "/python-hub-0.36.0/bin:/usr/bin:/bin"}
	for _, word := range append(env, command...) {
		args = append(args, p.rooted(word))
	}
	out, err := exec.CommandContext(p.Context(), "env", args...).CombinedOutput()
	require.NoError(p, err, "%s", out)
	return strings.TrimSpace(string(out))
}

// fillAndCopy runs the warm-up, and leaves only a copy of its result at the mount path.
func (p pod) fillAndCopy(env ...string) {
	cache, original := p.rooted(p.MountPath), filepath.Join(p.root, "original")
	require.NoError(p, os.Mkdir(cache, 0o755))
	for _, variable := range p.Env {
		env = append(env, variable.Name+"="+variable.Value)
	}
	p.run(env, p.Command...)
	require.NoError(p, os.Rename(cache, original))
	require.NoError(p, os.Mkdir(cache, 0o755))

	key := rand.Text()
	transfer := func(dir string) relay.Transfer {
		listener, err := new(net.ListenConfig).Listen(p.Context(), "tcp", "127.0.0.1:0")
		require.NoError(p, err)
		return relay.Transfer{Dir: dir, Key: key, Listener: listener, Patience: time.Minute}
	}
	holder, served := transfer(original), make(chan error, 1)
	ctx, stop := context.WithCancel(p.Context())
	defer stop()
	go func() { served <- relay.Serve(ctx, holder, nil) }()
	require.NoError(p, relay.Copy(ctx, transfer(cache), holder.Listener.Addr().String(), nil))
	stop()
	require.NoError(p, <-served)
	require.NoError(p, os.RemoveAll(original))
}

func TestACopiedEnvironmentRunsItsPackages(t *testing.T) {
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	for name, text := range map[string]string{
		"greet.py":                             "def main():\n    print('hello')\n",
		"greet-1.0.dist-info/METADATA":         "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
		"greet-1.0.dist-info/WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"greet-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
		"greet-1.0.dist-info/RECORD":           "",
	} {
		w, err := archive.Create(name)
		require.NoError(t, err)
		fmt.Fprint(w, text)
	}
	require.NoError(t, archive.Close())
	routes := http.NewServeMux()
	routes.HandleFunc("/simple/greet/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<html><a href="/greet-1.0-py3-none-any.whl">greet</a></html>`)
	})
	routes.HandleFunc("/greet-1.0-py3-none-any.whl", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(wheel.Bytes()) })
	index := httptest.NewServer(routes)
	defer index.Close()

	p := recipe(t, "env")
	require.NoError(t, os.Mkdir(p.rooted("/in"), 0o755))
	require.NoError(t, os.WriteFile(p.rooted("/in/requirements.txt"), []byte("greet==1.0\n"), 0o644))
	p.fillAndCopy("PIP_CONFIG_FILE=/none", "PIP_INDEX_URL="+index.URL+"/simple", "PIP_DISABLE_PIP_VERSION_CHECK=1")
	assert.Equal(t, "hello", p.run(nil, "/env/bin/greet"))
	assert.Equal(t, "hello", p.run(nil, "/env/bin/python", "-c", "import greet; greet.main()"))
}

func TestACopiedHubCacheServesItsModelOffline(t *testing.T) {
	const commit, weights = "0123456789abcdef0123456789abcdef01234567", "the weights"
	routes := http.NewServeMux()
	routes.HandleFunc("/api/models/example/model/revision/main", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"id": "example/model", "sha": %q, "siblings": [{"rfilename": "weights.bin"}]}`, commit)
	})
	routes.HandleFunc("/example/model/resolve/"+commit+"/weights.bin", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Repo-Commit", commit)
		w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(weights))))
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(weights))
	})
	hub := httptest.NewServer(routes)
	defer hub.Close()

	p := recipe(t, "model")
	p.fillAndCopy("HF_ENDPOINT=" + hub.URL)
	const read = "from huggingface_hub import hf_hub_download as get; print(open(get('example/model', 'weights.bin')).read())"
	assert.Equal(t, weights, p.run([]string{"HF_HOME=/models", "HF_HUB_OFFLINE=1", "HF_ENDPOINT=" + hub.URL}, "python", "-c", read))
}
