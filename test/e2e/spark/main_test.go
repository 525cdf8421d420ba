//go:build e2e

// Package spark_test runs real Spark on clusters of the example operator.
package spark_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/test/labtest"
)

const (
	sparkImageTool = "test/lab/spark-image"
	probeJar       = "local:///opt/spark/examples/jars/probe.jar"
	keyImage       = "spark.kubernetes.container.image"
	keyPackages    = "spark.jars.packages"
	keyExcludes    = "spark.jars.excludes"

	// sparkUser has no name in the image until its entry point adds one.
	sparkUser = 1234

	// awkward is what a shell, the kubelet or a properties file would each take for their own.
	awkward = "a b\t\"c\" 'd' $(HOME) `id` $HOME; \\n \\ # =: é😀\nspark.second=line"
)

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Nodes: 3, Build: []string{labtest.OperatorPackage, labtest.AgentPackage, "./examples/paddockctl"}, Before: [][]string{{sparkImageTool}}})
}

var image struct {
	sync.Once
	reference string
}

func sparkImage(t testing.TB) string {
	t.Helper()
	image.Do(func() { image.reference = labtest.Run(t, labtest.Path(sparkImageTool)) })
	return image.reference
}

// start runs the operator over a tainted pool, makes a restricted namespace for a cluster
// of the same name, and returns a conf for small jobs that use the repository's package "app".
func start(t testing.TB, name string, flags ...string) (spark.Conf, *labtest.Process) {
	t.Helper()
	labtest.AddToPool(t)
	labtest.Kubectl(t, "taint", "nodes", "--all", "--overwrite", "spark=dedicated:NoSchedule")
	labtest.RestrictedNamespace(t, name)
	operator := labtest.StartOperator(t, flags...)
	t.Cleanup(func() {
		if t.Failed() {
			for _, pod := range pods(t, name) {
				log := logs(t, &pod)
				t.Logf("%s:\n%s", pod.Name, log[max(0, len(log)-4000):])
			}
			labtest.PatchCluster(t, name, `{"scaleInPolicy": "Force"}`)
		}
		labtest.DeleteCluster(t, name)
	})
	return spark.Conf{
		keyImage:                   sparkImage(t),
		keyPackages:                "com.example:app:1.0",
		keyExcludes:                "com.example:unpublished",
		"spark.ui.enabled":         "false",
		"spark.driver.memory":      "512m",
		"spark.executor.memory":    "512m",
		"spark.executor.instances": "1",

		"spark.kubernetes.driver.request.cores":         "100m",
		"spark.kubernetes.executor.request.cores":       "100m",
		"spark.kubernetes.executor.deleteOnTermination": "false",
	}, operator
}

// apply writes a cluster with the given nodes. The settings are more of spec.spark, and the fields more of the spec, in YAML.
func apply(t testing.TB, name string, nodes []string, conf spark.Conf, settings string, fields ...string) {
	t.Helper()
	applyWith(t, name, "names: ["+strings.Join(nodes, ", ")+"]", conf, settings, fields...)
}

// applyWith is apply with any fields of spec.nodes.
func applyWith(t testing.TB, name, nodes string, conf spark.Conf, settings string, fields ...string) {
	t.Helper()
	values, err := json.Marshal(conf)
	require.NoError(t, err)
	labtest.ApplyCluster(t, name, fmt.Sprintf(`{namespace: %s, nodes: {%s, tolerations: [{key: spark, value: dedicated}]},
		spark: {conf: %s, runAsUser: %d, %s}, %s}`, name, nodes, values, sparkUser, settings, strings.Join(fields, ", ")))
}

func pods(t testing.TB, namespace string, opts ...client.ListOption) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	require.NoError(t, labtest.Client(t).List(context.Background(), &list, append(opts, client.InNamespace(namespace))...))
	return list.Items
}

// logs is empty for a pod that has not started, or has gone.
func logs(t testing.TB, pod *corev1.Pod) string {
	t.Helper()
	text, err := labtest.Clientset(t).CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(context.Background())
	if err != nil {
		return ""
	}
	return string(text)
}

// cutOff drops the nodes' packets to the registry and the repository until the test ends.
func cutOff(t testing.TB, repo *repository) {
	t.Helper()
	for _, address := range []string{labtest.Registry(), repo.address} {
		_, port, err := net.SplitHostPort(address)
		require.NoError(t, err)
		rule := []string{"INPUT", "!", "-i", "lo", "-p", "tcp", "--dport", port, "-j", "DROP"}
		labtest.Run(t, "iptables", append([]string{"-I"}, rule...)...)
		t.Cleanup(func() { labtest.Run(t, "iptables", append([]string{"-D"}, rule...)...) })
	}
}
