package labtest

// This file has the other projects whose kinds are jobs.

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

const (
	jobSetCRDs  = "config/components/crd/bases"
	kubeRayCRDs = "config/crd/bases"
)

// Source returns the path of a file in the module of jobset, kuberay, trainer, training-operator, mpi-operator or lws.
func Source(project string, elem ...string) string {
	return filepath.Join(tool(project+"-source"), filepath.Join(elem...))
}

// InstallCRDs applies files or folders of CRDs, for the rest of the lab, and waits until their kinds are served.
func InstallCRDs(t testing.TB, paths ...string) {
	t.Helper()
	files := "--filename=" + strings.Join(paths, ",")
	// They are large, so kubectl is to read them only once.
	names := strings.Fields(Kubectl(t, "apply", "--server-side", "--validate=false", "--output=name", files))
	// kubectl gives up on a CRD that has no conditions yet.
	Eventually(t, "the kinds are served", func() error {
		_, err := output("kubectl", append([]string{"wait", "--for", "condition=Established"}, names...)...)
		return err
	})
}

// InstallKinds applies the CRDs of every project that has a [Source], and starts no controller. MPIJob is the MPI operator's.
func InstallKinds(t testing.TB) {
	t.Helper()
	paths := []string{
		Source("jobset", jobSetCRDs), Source("kuberay", kubeRayCRDs), Source("lws", "config/crd/bases"),
		Source("mpi-operator", "manifests/base/kubeflow.org_mpijobs.yaml"),
	}
	for _, kind := range []string{"trainjobs", "trainingruntimes", "clustertrainingruntimes"} {
		paths = append(paths, Source("trainer", "manifests/base/crds", "trainer.kubeflow.org_"+kind+".yaml"))
	}
	for _, kind := range []string{"pytorchjobs", "tfjobs", "jaxjobs", "paddlejobs", "xgboostjobs"} {
		paths = append(paths, Source("training-operator", "manifests/base/crds", "kubeflow.org_"+kind+".yaml"))
	}
	InstallCRDs(t, paths...)
}

// StartKubeRay runs KubeRay's operator until the test ends. As in its chart, it has no webhook.
func StartKubeRay(t testing.TB) {
	t.Helper()
	InstallCRDs(t, Source("kuberay", kubeRayCRDs))
	operator := Start(t, tool("ray-operator"), "--enable-leader-election=false", "--metrics-addr=0", "--health-probe-bind-address=0")
	operator.WaitLog(t, "Starting workers")
}

// StartJobSet runs JobSet's controller, with its stock webhooks, until the test ends.
func StartJobSet(t testing.TB) {
	t.Helper()
	InstallCRDs(t, Source("jobset", jobSetCRDs))
	const host, port = "127.0.0.1", "19444"
	chain, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
	require.NoError(t, err)
	dir := t.TempDir()
	config := fmt.Appendf(nil, `
apiVersion: config.jobset.x-k8s.io/v1alpha1
kind: Configuration
webhook: {host: %s, port: %s, certDir: %q}
internalCertManagement: {enable: false}`, host, port, dir)
	for name, data := range map[string][]byte{"tls.crt": chain, "tls.key": key, "config.yaml": config} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	Start(t, tool("jobset"), "--config", filepath.Join(dir, "config.yaml"),
		"--leader-elect=false", "--metrics-bind-address=0", "--health-probe-bind-address=0")

	stock := Kubectl(t, "kustomize", Source("jobset", "config/components/webhook"))
	for document := range strings.SplitSeq(stock, "\n---\n") {
		// The two kinds of configuration have the same fields, as far as JobSet uses them.
		var hooks admissionv1.MutatingWebhookConfiguration
		require.NoError(t, yaml.Unmarshal([]byte(document), &hooks))
		if len(hooks.Webhooks) == 0 {
			continue
		}
		hooks.Name = "jobset"
		for i := range hooks.Webhooks {
			at := &hooks.Webhooks[i].ClientConfig
			*at = admissionv1.WebhookClientConfig{URL: ptr.To("https://" + net.JoinHostPort(host, port) + *at.Service.Path), CABundle: chain}
		}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&hooks)
		require.NoError(t, err)
		Create(t, &unstructured.Unstructured{Object: fields})
	}
	waitForJobSetWebhook(t)
}

func waitForJobSetWebhook(t testing.TB) {
	t.Helper()
	Eventually(t, "JobSet's webhook fills in a set's defaults", func() error {
		probe := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(`{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {namespace: default, name: probe}, spec: {}}`), probe))
		if err := Client(t).Create(t.Context(), probe, client.DryRunAll); err != nil {
			return err
		}
		if _, filled, _ := unstructured.NestedMap(probe.Object, "spec", "successPolicy"); !filled {
			return errors.New("the API server does not call it yet")
		}
		return nil
	})
}
