//go:build e2e

package spark_test

import (
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/test/labtest"
)

// One cluster serves the whole story, since each warm-up and job costs several JVMs.
func TestJobsRunFromWarmNodes(t *testing.T) {
	const name = "jobs"
	conf, operator := start(t, name)
	repo := serveRepository(t, 0)
	labtest.Create(t, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "ivy"},
		StringData: map[string]string{"settings.xml": repo.ivySettings()},
	})
	conf["spark.kubernetes.driver.secrets.ivy"] = "/etc/ivy"
	conf["spark.jars.ivySettings"] = "/etc/ivy/settings.xml"
	conf["spark.jars.repositories"] = "http://" + user + ":" + password + "@" + repo.address + "/private/"
	conf["spark.probe.echo"] = awkward
	assertNoPassword := func(t *testing.T) {
		t.Helper()
		assert.NotContains(t, labtest.Kubectl(t, "get", "virtualcluster", name, "-o", "jsonpath={.status}"), password)
		assert.NotContains(t, labtest.Kubectl(t, "get", "events,pods,configmaps", "-A", "-o", "yaml"), password)
		assert.NotContains(t, operator.Log(t), password)
		for _, pod := range pods(t, name) {
			assert.NotContains(t, logs(t, &pod), password, pod.Name)
		}
	}
	step := func(what string, f func(*testing.T)) {
		if !t.Run(what, f) {
			t.FailNow()
		}
	}

	step("a malformed coordinate is refused before anything runs", func(t *testing.T) {
		apply(t, name, []string{"node-1"}, edited(conf, keyPackages, "com.example:app"), "")
		problem := labtest.WaitProblem(t, name, "its spec", func(p lifecycle.Problem) bool { return p.Step == "Spec" })
		assert.Contains(t, problem.Message, `"com.example:app"`)
		assert.Empty(t, labtest.WaitPhase(t, name, lifecycle.PhaseFailed).AssignedNodes)
		assert.Empty(t, pods(t, name))
	})

	step("a missing package is named, and the password is not", func(t *testing.T) {
		apply(t, name, []string{"node-1"}, edited(conf, keyPackages, "com.example:app:1.0,com.example:typo:3.1"), "")
		labtest.WaitProblem(t, name, "the coordinate", func(p lifecycle.Problem) bool {
			return p.Node == "node-1" && p.Step == "Warmup/ivy" && strings.Contains(p.Message, "cannot resolve com.example:typo:3.1")
		})
		assert.True(t, slices.ContainsFunc(pods(t, name), func(pod corev1.Pod) bool {
			return strings.Contains(logs(t, &pod), "http://***@"+repo.address)
		}), "Ivy printed the URL, and it was redacted")
		assertNoPassword(t)
	})

	apply(t, name, []string{"node-1"}, conf, "")
	status := labtest.WaitPhase(t, name, lifecycle.PhaseReady)

	step("a driver waits until an added node is warm, and needs no webhook", func(t *testing.T) {
		waitForRequest, release := repo.hold(t)
		apply(t, name, []string{"node-1", "node-2"}, conf, "")
		submitAsKubeflow(t, status, conf, "remote", "node-2")
		waitForRequest()
		labtest.Eventually(t, "the scheduler turns the driver down", func() error {
			driver := getPod(t, name, "remote-driver")
			require.Empty(t, driver.Spec.NodeName, "the driver landed on a cold node")
			if !slices.ContainsFunc(driver.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable }) {
				return fmt.Errorf("its conditions are %v", driver.Status.Conditions)
			}
			return nil
		})
		release()
		labtest.WaitPhase(t, name, lifecycle.PhaseReady)
		cutOff(t, repo)
		assertJobRan(t, name, "remote", "node-2")
	})

	step("two jobs start at once on one node, with no repository or registry", func(t *testing.T) {
		cutOff(t, repo)
		for _, job := range []string{"first", "second"} {
			submitInPod(t, status, conf, job, "node-1")
		}
		for _, job := range []string{"first", "second"} {
			log := assertJobRan(t, name, job, "node-1")
			assert.Contains(t, log, "found com.example#dep;1.5 in node")
		}
		assertNoPassword(t)
	})
}

func edited(conf spark.Conf, key, value string) spark.Conf {
	conf = maps.Clone(conf)
	conf[key] = value
	return conf
}

func getPod(t testing.TB, namespace, name string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	require.NoError(t, client.IgnoreNotFound(labtest.Client(t).Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &pod)))
	return &pod
}

func named(conf spark.Conf, job string) spark.Conf {
	return edited(edited(conf, "spark.kubernetes.driver.pod.name", job+"-driver"), "spark.kubernetes.executor.label.job", job)
}

// submitInPod creates what package spark returns, and nothing else.
func submitInPod(t testing.TB, status lifecycle.Status, conf spark.Conf, job, driverNode string) {
	t.Helper()
	submission, err := spark.Submit(spark.Job{
		Namespace: status.Namespace,
		Conf:      named(conf, job),
		Driver:    &corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelHostname: driverNode}}},
	}, status.Placement)
	require.NoError(t, err)
	submitter, err := submission.Submitter(job, "--class", "Probe", probeJar, "app.txt", "dep.txt")
	require.NoError(t, err)
	for _, obj := range submitter.Objects() {
		require.NoError(t, labtest.Client(t).Create(t.Context(), obj))
	}
}

// submitAsKubeflow places a SparkApplication and does with it what Kubeflow's operator does
// when its webhook is off: it runs spark-submit, away from the cache, with the conf and templates.
func submitAsKubeflow(t *testing.T, status lifecycle.Status, conf spark.Conf, job, driverNode string) {
	t.Helper()
	app := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, `{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication,
		spec: {deps: {packages: [%q]}, driver: {template: {spec: {nodeSelector: {%s: %s}}}}}}`,
		conf[keyPackages], corev1.LabelHostname, driverNode), &app.Object))
	conf = named(conf, job)
	delete(conf, keyPackages)
	require.NoError(t, unstructured.SetNestedStringMap(app.Object, conf, "spec", "sparkConf"))
	require.NoError(t, spark.Place(app, status.Placement, spark.PodOptions{}))

	conf, err := spark.ConfOf(app)
	require.NoError(t, err)
	dir := t.TempDir()
	write := func(name string, data []byte) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		return filepath.Join(dir, name)
	}
	for _, role := range []string{"driver", "executor"} {
		template, _, err := unstructured.NestedMap(app.Object, "spec", role, "template")
		require.NoError(t, err)
		data, err := yaml.Marshal(template)
		require.NoError(t, err)
		conf["spark.kubernetes."+role+".podTemplateFile"] = write(role+".yaml", data)
	}
	conf["spark.kubernetes.namespace"] = status.Namespace
	conf["spark.kubernetes.submission.waitAppCompletion"] = "false"

	home := labtest.Run(t, labtest.Path(sparkImageTool), "--home")
	labtest.Run(t, "env", "SPARK_HOME="+home, "SPARK_LOCAL_IP=127.0.0.1", "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1", home+"/bin/spark-submit",
		"--master", "k8s://"+labtest.Config(t).Host, "--deploy-mode", "cluster",
		"--properties-file", write("spark.conf", []byte(conf.Properties())), "--class", "Probe", probeJar, "app.txt", "dep.txt")
}

// waitForDriver returns the log of a job that has succeeded with both packages in both roles.
func waitForDriver(t testing.TB, namespace, job string) string {
	t.Helper()
	var driver *corev1.Pod
	labtest.EventuallyWithin(t, 3*labtest.Patience, "job "+job+" succeeds", func() error {
		driver = getPod(t, namespace, job+"-driver")
		require.NotEqual(t, corev1.PodFailed, driver.Status.Phase, "the driver")
		require.NotEqual(t, corev1.PodFailed, getPod(t, namespace, job).Status.Phase, "the submitter")
		if driver.Status.Phase != corev1.PodSucceeded {
			return fmt.Errorf("its driver is %q", driver.Status.Phase)
		}
		return nil
	})
	log := logs(t, driver)
	for _, line := range []string{"driver read app 1.0", "driver read dep 1.5", "executor read app 1.0", "executor read dep 1.5"} {
		assert.Contains(t, log, line)
	}
	return log
}

func assertJobRan(t *testing.T, namespace, job, driverNode string) string {
	t.Helper()
	log := waitForDriver(t, namespace, job)
	assert.Contains(t, log, "echo "+hex.EncodeToString([]byte(awkward))+".")
	assert.NotContains(t, log, "Forbidden", "the driver has all the rights that it uses")
	assert.Equal(t, driverNode, getPod(t, namespace, job+"-driver").Spec.NodeName)

	executors := pods(t, namespace, client.MatchingLabels{"job": job})
	require.NotEmpty(t, executors)
	for _, pod := range executors {
		assert.Contains(t, []string{"node-1", "node-2"}, pod.Spec.NodeName)
	}
	return log
}
