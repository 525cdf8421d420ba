package labtest

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var (
	adminConfig = sync.OnceValues(func() (*rest.Config, error) {
		if Dir() == "" {
			return nil, errors.New("this test is outside the lab; call labtest.Main from TestMain")
		}
		config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(Dir(), "kubeconfig"))
		if err == nil {
			config.QPS = -1
		}
		return config, err
	})
	adminClient = sync.OnceValues(func() (client.WithWatch, error) {
		config, err := adminConfig()
		if err != nil {
			return nil, err
		}
		return client.NewWithWatch(config, client.Options{})
	})
)

// Config returns a copy of the administrator's connection, which has no rate limit.
func Config(t testing.TB) *rest.Config {
	t.Helper()
	config, err := adminConfig()
	require.NoError(t, err)
	return rest.CopyConfig(config)
}

// Client returns the administrator's uncached client, for built-in types and unstructured objects.
func Client(t testing.TB) client.WithWatch {
	t.Helper()
	c, err := adminClient()
	require.NoError(t, err)
	return c
}

// Clientset returns the administrator's clientset.
func Clientset(t testing.TB) *kubernetes.Clientset {
	t.Helper()
	c, err := kubernetes.NewForConfig(Config(t))
	require.NoError(t, err)
	return c
}

// ConfigFor returns a connection with the rights of a ServiceAccount that exists.
func ConfigFor(t testing.TB, namespace, name string) *rest.Config {
	t.Helper()
	day := int64(24 * 60 * 60)
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: &day}}
	request, err := Clientset(t).CoreV1().ServiceAccounts(namespace).CreateToken(context.Background(), name, request, metav1.CreateOptions{})
	require.NoError(t, err)
	config := Config(t)
	config.BearerToken = request.Status.Token
	return config
}

// Kubeconfig writes a connection to a file, and returns its path.
func Kubeconfig(t testing.TB, config *rest.Config) string {
	t.Helper()
	file, err := os.CreateTemp(Dir(), "kubeconfig-")
	require.NoError(t, err)
	require.NoError(t, file.Close())
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: config.Host, CertificateAuthority: config.CAFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {Token: config.BearerToken}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	}, file.Name()))
	return file.Name()
}

// Apply applies YAML documents on the server, as the administrator.
func Apply(t testing.TB, manifests string) {
	t.Helper()
	require.NoError(t, TryApply(t, manifests))
}

// TryApply is [Apply], but returns the API server's refusal.
func TryApply(t testing.TB, manifests string) error {
	t.Helper()
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		var obj unstructured.Unstructured
		err := decoder.Decode(&obj)
		if errors.Is(err, io.EOF) {
			return nil
		}
		require.NoError(t, err)
		if obj.Object == nil {
			continue
		}
		err = Client(t).Apply(context.Background(), client.ApplyConfigurationFromUnstructured(&obj), client.FieldOwner("labtest"), client.ForceOwnership)
		if err != nil {
			return err
		}
	}
}

// Namespace creates a namespace, unless it exists, and waits until it can take pods.
func Namespace(t testing.TB, name string) {
	t.Helper()
	createNamespace(t, name, nil)
}

// RestrictedNamespace is [Namespace] with Pod Security "restricted" enforced.
func RestrictedNamespace(t testing.TB, name string) {
	t.Helper()
	createNamespace(t, name, map[string]string{"pod-security.kubernetes.io/enforce": "restricted"})
}

func createNamespace(t testing.TB, name string, labels map[string]string) {
	t.Helper()
	c := Client(t)
	err := c.Create(context.Background(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	require.NoError(t, client.IgnoreAlreadyExists(err))
	Eventually(t, "namespace "+name+" has its ServiceAccount", func() error {
		return c.Get(context.Background(), client.ObjectKey{Namespace: name, Name: "default"}, &corev1.ServiceAccount{})
	})
}
