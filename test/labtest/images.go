package labtest

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Registry returns the address of the registry that needs no password.
func Registry() string { return os.Getenv("LAB_REGISTRY") }

// PrivateRegistry returns the address of the registry that needs a [PullSecret].
func PrivateRegistry() string { return os.Getenv("LAB_PRIVATE_REGISTRY") }

// Busybox returns the reference of an image that every lab has.
func Busybox() string { return Registry() + "/busybox:1" }

// Image describes a one-layer image.
type Image struct {
	// Name is NAME:TAG, without the registry.
	Name string
	// Private puts it in the [PrivateRegistry].
	Private bool
	// Shell adds busybox, with its commands on the PATH.
	Shell bool
	// Files maps paths in the image to their content.
	Files map[string]string
	// Copy maps paths in the image to files or folders of this machine.
	Copy map[string]string
	// Entrypoint and User are as in a Dockerfile.
	Entrypoint []string
	User       string
}

// Push pushes an image and returns its reference. No two pushes have the same digest.
func Push(t testing.TB, image Image) string {
	t.Helper()
	root := t.TempDir()
	place := func(path string) string {
		path = filepath.Join(root, path)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		return path
	}
	if image.Shell {
		Run(t, "cp", "-a", filepath.Join(Dir(), "busybox")+"/.", root)
	}
	for path, source := range image.Copy {
		Run(t, "cp", "-rL", source, place(path))
	}
	for path, content := range image.Files {
		require.NoError(t, os.WriteFile(place(path), []byte(content), 0o755))
	}
	require.NoError(t, os.WriteFile(place(".pushed-from"), []byte(root), 0o644))
	config, err := json.Marshal(map[string]any{"Env": []string{"PATH=/bin"}, "Entrypoint": image.Entrypoint, "User": image.User})
	require.NoError(t, err)
	args := []string{image.Name, root, string(config)}
	if image.Private {
		args = append([]string{"--private"}, args...)
	}
	return Run(t, Path("test/lab/push"), args...)
}

// AgentPackage belongs in [Options.Build] of a lab that calls [AgentImage].
const AgentPackage = "./examples/agent"

// AgentImage pushes one for the operator's --agent-image, and returns its reference.
func AgentImage(t testing.TB) string {
	t.Helper()
	return Push(t, Image{Name: "agent:1", Copy: Program(t, "/paddock-agent", "agent")})
}

// Program returns the [Image.Copy] that puts a [Binary] at a path. Unlike a Dockerfile's, it may be linked dynamically.
func Program(t testing.TB, path, name string) map[string]string {
	t.Helper()
	files := map[string]string{path: Binary(name)}
	for _, lib := range regexp.MustCompile(`/\S+`).FindAllString(Run(t, "sh", "-c", `ldd "$0" || true`, Binary(name)), -1) {
		files[lib] = lib
	}
	return files
}

// Digest returns "sha256:..." for a reference, with a tag, that [Push] returned.
func Digest(t testing.TB, reference string) string {
	t.Helper()
	registry, image, _ := strings.Cut(reference, "/")
	name, tag, _ := strings.Cut(image, ":")
	return Run(t, "curl", "-fsS", "-o", os.DevNull, "-w", "%header{docker-content-digest}", "--user", os.Getenv("LAB_PRIVATE_LOGIN"),
		"-H", "Accept: application/vnd.oci.image.manifest.v1+json", "http://"+registry+"/v2/"+name+"/manifests/"+tag)
}

// PullSecret creates a Secret that opens the [PrivateRegistry], unless it exists.
func PullSecret(t testing.TB, namespace, name string) {
	t.Helper()
	auths, err := json.Marshal(map[string]map[string]map[string][]byte{
		"auths": {PrivateRegistry(): {"auth": []byte(os.Getenv("LAB_PRIVATE_LOGIN"))}},
	})
	require.NoError(t, err)
	require.NoError(t, client.IgnoreAlreadyExists(Client(t).Create(context.Background(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Type:       corev1.SecretTypeDockerConfigJson,
		Data:       map[string][]byte{corev1.DockerConfigJsonKey: auths},
	})))
}
