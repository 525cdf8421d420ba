package labtest

import (
	"cmp"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// tool returns the path of something that test/lab/install has built.
func tool(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("LAB_TOOLS"), filepath.Join(os.Getenv("HOME"), ".cache/k8s-lab")), name)
}

// InstallKubeflow applies the CRDs of Kubeflow's Spark operator.
func InstallKubeflow(t testing.TB) {
	t.Helper()
	InstallCRDs(t, tool("spark-operator-crds"))
}

// StartKubeflow runs Kubeflow's Spark operator for all namespaces, with or without its
// webhook, until the test ends. The lab needs test/lab/spark-image in [Options.Before].
func StartKubeflow(t testing.TB, webhook bool) {
	t.Helper()
	InstallKubeflow(t)
	Start(t, "env",
		"SPARK_HOME="+Run(t, Path("test/lab/spark-image"), "--home"), "HOME="+t.TempDir(),
		"SPARK_LOCAL_IP=127.0.0.1", "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
		"KUBERNETES_SERVICE_HOST="+Host(), "KUBERNETES_SERVICE_PORT=6443",
		tool("spark-operator"), "controller", "start", "--kubeconfig", os.Getenv("KUBECONFIG"), "--health-probe-bind-address", "0")
	if webhook {
		startKubeflowWebhook(t)
	}
}

func startKubeflowWebhook(t testing.TB) {
	t.Helper()
	// The operator looks for these names.
	const namespace, name = "spark-operator", "spark-operator-webhook"
	chain, key, err := cert.GenerateSelfSignedCertKey(Host(), nil, nil)
	require.NoError(t, err)
	Namespace(t, namespace)
	Create(t, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name + "-certs"},
		Data:       map[string][]byte{"ca.crt": chain, "tls.crt": chain, "tls.key": key},
	})
	Start(t, tool("spark-operator"), "webhook", "start", "--kubeconfig", os.Getenv("KUBECONFIG"), "--health-probe-bind-address", "0",
		"--enable-cert-manager", "--webhook-cert-dir", t.TempDir())

	at := func(path string) admissionv1.WebhookClientConfig {
		return admissionv1.WebhookClientConfig{URL: ptr.To("https://" + net.JoinHostPort(Host(), "9443") + path), CABundle: chain}
	}
	onCreate := func(group, version, resource string) []admissionv1.RuleWithOperations {
		return []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{version}, Resources: []string{resource}},
		}}
	}
	applications := onCreate("sparkoperator.k8s.io", "v1beta2", "sparkapplications")
	none, v1 := ptr.To(admissionv1.SideEffectClassNone), []string{"v1"}
	Create(t, &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}, Webhooks: []admissionv1.MutatingWebhook{{
		Name: "pods.sparkoperator.k8s.io", ClientConfig: at("/mutate--v1-pod"), Rules: onCreate("", "v1", "pods"),
		ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"sparkoperator.k8s.io/launched-by-spark-operator": "true"}},
		SideEffects:    none, AdmissionReviewVersions: v1,
	}, {
		Name: "applications.sparkoperator.k8s.io", ClientConfig: at("/mutate-sparkoperator-k8s-io-v1beta2-sparkapplication"), Rules: applications,
		SideEffects: none, AdmissionReviewVersions: v1,
	}}})
	Create(t, &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: name}, Webhooks: []admissionv1.ValidatingWebhook{{
		Name: "applications.sparkoperator.k8s.io", ClientConfig: at("/validate-sparkoperator-k8s-io-v1beta2-sparkapplication"), Rules: applications,
		SideEffects: none, AdmissionReviewVersions: v1,
	}}})

	Eventually(t, "Kubeflow's webhook fills in an application's defaults", func() error {
		app := &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication",
			"metadata": map[string]any{"namespace": namespace, "name": "probe"},
			"spec": map[string]any{
				"type": "Java", "sparkVersion": "4.1.2", "mainApplicationFile": "local:///probe.jar", "driver": map[string]any{}, "executor": map[string]any{},
			},
		}}
		if err := Client(t).Create(t.Context(), app, client.DryRunAll); err != nil {
			return err
		}
		if mode, _, _ := unstructured.NestedString(app.Object, "spec", "mode"); mode == "" {
			return errors.New("the API server does not call it yet")
		}
		return nil
	})
}
