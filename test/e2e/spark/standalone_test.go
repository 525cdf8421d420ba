//go:build e2e

package spark_test

import (
	"errors"
	"fmt"
	"html"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/test/labtest"
)

func TestAStandaloneClusterFollowsItsSpec(t *testing.T) {
	const name, master, worker = "shared", "shared-spark-master-0", "shared-spark-worker-0"
	// The API server fills in the probe and the port, which must not look like drift.
	oneWorker := fmt.Sprintf(`standalone: {workers: 1, masterTemplate: {metadata: {labels: {team: data}}}, workerTemplate: {spec: {containers: [
		{name: logs, image: %q, command: [sh, -c, %q], ports: [{containerPort: 9000}], livenessProbe: {exec: {command: ["true"]}}},
		{name: worker, env: [{name: SPARK_WORKER_CORES, value: "1"}]}]}}}`, labtest.Busybox(), labtest.Forever)
	conf, _ := start(t, name)
	repo := serveRepository(t, 0)
	conf["spark.kubernetes.driverEnv.DEFAULT_ARTIFACT_REPOSITORY"] = repo.publicURL()
	conf["spark.master.ui.title"] = "Before"
	conf["spark.local.dir"] = "/mnt/scratch"
	conf["spark.hadoop.fs.azure.account.key.data"] = password
	uids := func() []types.UID { return []types.UID{getPod(t, name, master).UID, getPod(t, name, worker).UID} }
	page := func(port int, path string) string {
		return html.UnescapeString(labtest.Kubectl(t, "get", "--raw", fmt.Sprintf("/api/v1/namespaces/%s/pods/%s:%d/proxy/%s", name, master, port, path)))
	}

	apply(t, name, []string{"node-1"}, conf, oneWorker)
	status, _ := waitSpark(t, name, "Running")
	assert.Contains(t, page(8080, ""), "Before")
	assert.Regexp(t, `"cores" ?: ?1,`, page(8080, "json/"))
	assert.Equal(t, "data", getPod(t, name, master).Labels["team"])
	first := uids()

	t.Log("A driver without the secret is turned away.")
	home := labtest.Run(t, labtest.Path(sparkImageTool), "--home")
	stranger := labtest.Start(t, "env", "SPARK_HOME="+home, "SPARK_LOCAL_IP="+labtest.Host(), "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1",
		home+"/bin/spark-submit", "--master", "spark://"+net.JoinHostPort(getPod(t, name, master).Status.PodIP, "7077"),
		"--conf", "spark.ui.enabled=false", "--class", "Probe", home+"/examples/jars/probe.jar", "dep.txt")
	waitForLog(t, stranger, "Expected SaslMessage")
	stranger.Kill()
	assert.NotContains(t, page(8080, "json/"), "probe")

	t.Log("An application runs on it. A job may list fewer packages than the cluster, or more.")
	app := startApplication(t, status, edited(conf, keyPackages, "com.example:app:1.0,com.example:extra:1.0"), repo)

	assert.Contains(t, labtest.Kubectl(t, "exec", "-n", name, worker, "--", "ls", "/mnt/scratch"), "spark-")
	assert.NotContains(t, page(8080, ""), "app/kill")

	t.Log("The conf and the secret are in nothing that view reads, and on no page.")
	secret := func() string {
		return labtest.Kubectl(t, "get", "secret", name+"-spark", "-n", name, "-o", "go-template={{base64decode .data.secret}}")
	}
	visible := labtest.Kubectl(t, "get", "pods,statefulsets,controllerrevisions,configmaps,services,networkpolicies,events", "-n", name, "-o", "yaml") +
		page(8080, "environment/") + logs(t, getPod(t, name, master)) + labtest.Kubectl(t, "logs", "-n", name, worker, "-c", "worker") + logs(t, app)
	assert.NotContains(t, visible, password)
	assert.NotContains(t, visible, secret())
	assert.JSONEq(t, `[{"from": [{"podSelector": {}}]}]`, labtest.Kubectl(t, "get", "networkpolicy", name+"-spark", "-n", name, "-o", "jsonpath={.spec.ingress}"))

	t.Log("An edit waits for its packages, and then for the application.")
	conf[keyPackages] = "com.example:extra:1.0"
	conf["spark.master.ui.title"] = "After"
	conf["spark.master.ui.port"] = "8090"
	conf["spark.driver.host"] = "driver.example.com"
	conf["spark.driver.bindAddress"] = "0.0.0.0"
	conf["spark.probe.echo"] = awkward
	waitForRequest, release := repo.hold(t)
	apply(t, name, []string{"node-1"}, conf, oneWorker)
	waitForRequest()
	waitSpark(t, name, "WaitingForNodes")
	release()
	_, waiting := waitSpark(t, name, "WaitingForApplications")
	assert.Contains(t, waiting.Message, "app-")
	assert.Equal(t, first, uids())

	t.Log("So does a move to another node.")
	apply(t, name, []string{"node-2"}, conf, oneWorker)
	labtest.WaitCluster(t, name, "waits to leave node-1", func(s lifecycle.Status) bool {
		c := meta.FindStatusCondition(s.Conditions, "SparkReady")
		return c != nil && c.Reason == "WaitingForApplications" && strings.Contains(c.Message, "nodes that leave")
	})
	assert.Equal(t, first, uids())
	assert.Equal(t, corev1.PodRunning, getPod(t, name, app.Name).Status.Phase)

	t.Log("Once the application has ended, both happen.")
	require.NoError(t, labtest.Client(t).Delete(t.Context(), app))
	status, _ = waitSpark(t, name, "Running")
	assert.Equal(t, []string{"node-2"}, status.AssignedNodes)
	assert.Contains(t, page(8090, ""), "After")
	environment := page(8090, "environment/")
	file, err := spark.ReadConf(strings.NewReader(labtest.Kubectl(t, "exec", "-n", name, master, "--", "cat", "/opt/spark/conf/daemon.conf")))
	require.NoError(t, err)
	for _, key := range []string{"spark.driver.host", "spark.driver.bindAddress", "spark.probe.echo"} {
		assert.Contains(t, environment, "<td>"+key+"</td><td>*********(redacted)</td>")
		assert.Equal(t, conf[key], file[key])
	}
	assert.Equal(t, "node-2", getPod(t, name, worker).Spec.NodeName)
	assert.Contains(t, labtest.Kubectl(t, "exec", "-n", name, worker, "--", "cat", "/opt/spark/conf/spark-defaults.conf"), "spark.master.ui.title=After")

	t.Log("A new secret restarts both, and the worker registers with it.")
	second := uids()
	labtest.Kubectl(t, "patch", "secret", name+"-spark", "-n", name, "-p", `{"stringData": {"secret": "another"}}`)
	labtest.Eventually(t, "both pods are replaced", func() error {
		if now := uids(); now[0] == second[0] || now[1] == second[1] {
			return errors.New("one is as it was")
		}
		return nil
	})
	waitSpark(t, name, "Running")
	assert.Contains(t, labtest.Kubectl(t, "exec", "-n", name, worker, "--", "cat", "/opt/spark/conf/daemon.conf"), "spark.authenticate.secret=another\n")

	t.Log("An idle cluster restarts where it is, and a conf that Spark dies of is reported.")
	apply(t, name, []string{"node-2"}, edited(conf, "spark.worker.timeout", "soon"), oneWorker)
	labtest.WaitCluster(t, name, "reports the master's exception", func(s lifecycle.Status) bool {
		c := meta.FindStatusCondition(s.Conditions, "SparkReady")
		return c != nil && c.Status == metav1.ConditionFalse && strings.Contains(c.Message, "soon")
	})

	t.Log("Neither that nor a refused conf holds up the release.")
	apply(t, name, []string{"node-2"}, edited(conf, keyPackages, "oops"), oneWorker)
	waitSpark(t, name, "SpecRefused")
	labtest.DeleteCluster(t, name)
	assert.Empty(t, labtest.Kubectl(t, "get", "statefulsets,services,secrets,networkpolicies", "-n", name, "-o", "name"))
}

func TestAnUnquotedNumberOrBooleanIsRefusedByKey(t *testing.T) {
	labtest.InstallOperator(t)
	for key, value := range map[string]string{"spark.executor.instances": "2", "spark.ui.enabled": "true"} {
		err := labtest.TryApply(t, fmt.Sprintf(`{apiVersion: paddock.dev/v1alpha1, kind: VirtualCluster, metadata: {name: unquoted},
			spec: {nodes: {count: 0}, spark: {conf: {%s: %s}}}}`, key, value))
		assert.ErrorContains(t, err, key)
		assert.ErrorContains(t, err, "string")
	}
}

func waitSpark(t *testing.T, name, reason string) (status lifecycle.Status, condition *metav1.Condition) {
	t.Helper()
	status = labtest.WaitCluster(t, name, "has SparkReady with the reason "+reason, func(s lifecycle.Status) bool {
		condition = meta.FindStatusCondition(s.Conditions, "SparkReady")
		return condition != nil && condition.Reason == reason && condition.ObservedGeneration == s.ObservedGeneration
	})
	assert.Equal(t, reason == "Running", condition.Status == metav1.ConditionTrue)
	return status, condition
}

// startApplication returns the manual's driver, once it has run a task. It stays registered.
func startApplication(t *testing.T, status lifecycle.Status, conf spark.Conf, repo *repository) *corev1.Pod {
	t.Helper()
	manual, err := os.ReadFile(labtest.Path("docs/spark.md"))
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```yaml\n(apiVersion: v1\nkind: Pod\n.*?)```").FindStringSubmatch(string(manual))
	require.NotNil(t, block)
	conf = conf.WithCache(status.Placement)
	application := fmt.Sprintf("--packages, %q, --conf, spark.jars.ivySettings=%s, --conf, spark.probe.hold=true, --class, Probe, %q, dep.txt, extra.txt",
		conf[keyPackages], conf["spark.jars.ivySettings"], probeJar)
	manifest := strings.NewReplacer(
		"registry.example.com/spark:4.1.2", conf[keyImage], "etl-spark", status.Namespace+"-spark", `"local:///opt/load.py"`, application,
	).Replace(block[1])

	pod := &corev1.Pod{}
	require.NoError(t, yaml.UnmarshalStrict([]byte(manifest), pod))
	pod.Namespace = status.Namespace
	driver := &pod.Spec.Containers[0]
	driver.Env = append(driver.Env, corev1.EnvVar{Name: "DEFAULT_ARTIFACT_REPOSITORY", Value: repo.publicURL()})
	spark.PlacePod(&pod.Spec, status.Placement, spark.PodOptions{})
	require.NoError(t, labtest.Client(t).Create(t.Context(), pod))

	var log string
	labtest.Eventually(t, "the application has run a task", func() error {
		require.NoError(t, labtest.Client(t).Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		require.NotEqual(t, corev1.PodFailed, pod.Status.Phase)
		if log = logs(t, pod); !strings.Contains(log, "executor read extra 1.0") {
			return fmt.Errorf("it is %s", pod.Status.Phase)
		}
		return nil
	})
	for _, line := range []string{"executor read dep 1.5", "found com.example#dep;1.5 in node", "found com.example#extra;1.0 in mirror"} {
		assert.Contains(t, log, line)
	}
	return pod
}
