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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/test/labtest"
)

// One cluster serves the whole story, since each warm-up and job costs several JVMs.
func TestJobsRunFromWarmNodes(t *testing.T) {
	const name = "jobs"
	conf, operator := start(t, name, labtest.InstallWebhook(t), "--agent-image="+labtest.AgentImage(t))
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
	const scratch = "scratch: [{name: tmp, mountPath: /scratch}]"
	applyOn := func(t *testing.T, nodes []string, conf spark.Conf) {
		t.Helper()
		apply(t, name, nodes, conf, "", scratch)
	}
	step := func(what string, f func(*testing.T)) {
		if !t.Run(what, f) {
			t.FailNow()
		}
	}

	step("a malformed coordinate is refused before anything runs", func(t *testing.T) {
		applyOn(t, []string{"node-1"}, edited(conf, keyPackages, "com.example:app"))
		problem := labtest.WaitProblem(t, name, "its spec", func(p lifecycle.Problem) bool { return p.Step == "Spec" })
		assert.Contains(t, problem.Message, `"com.example:app"`)
		assert.Empty(t, labtest.WaitPhase(t, name, lifecycle.PhaseFailed).AssignedNodes)
		assert.Empty(t, pods(t, name))
	})

	step("a missing package is named, and the password is not", func(t *testing.T) {
		applyOn(t, []string{"node-1"}, edited(conf, keyPackages, "com.example:app:1.0,com.example:typo:3.1"))
		problem := labtest.WaitProblem(t, name, "the coordinate", func(p lifecycle.Problem) bool {
			return p.Node == "node-1" && p.Step == "Warmup/ivy" && strings.Contains(p.Message, "cannot resolve com.example:typo:3.1")
		})
		assert.NotContains(t, problem.Message, "login")
		assert.True(t, slices.ContainsFunc(pods(t, name), func(pod corev1.Pod) bool {
			return strings.Contains(logs(t, &pod), "http://***@"+repo.address)
		}), "Ivy printed the URL, and it was redacted")
		assertNoPassword(t)
	})

	step("a login that the repository refuses is named", func(t *testing.T) {
		repo.revoked.Store(true)
		defer repo.revoked.Store(false)
		applyOn(t, []string{"node-1"}, edited(conf, keyPackages, "com.example:extra:1.0"))
		problem := labtest.WaitProblem(t, name, "the login", labtest.Mentions("cannot resolve com.example:extra:1.0"))
		assert.Contains(t, problem.Message, labtest.Host()+` refuses the login of "reader" with HTTP 401`)
		assertNoPassword(t)
	})

	step("a damaged jar is named", func(t *testing.T) {
		repo.damaged.Store(true)
		defer repo.damaged.Store(false)
		applyOn(t, []string{"node-1"}, conf)
		problem := labtest.WaitProblem(t, name, "a damaged jar", func(p lifecycle.Problem) bool { return strings.Contains(p.Message, "damaged jar") })
		assert.Contains(t, problem.Message, "com.example_dep-1.5.jar")
		assert.Contains(t, problem.Message, "com.example_app-1.0.jar")
	})

	applyOn(t, []string{"node-1"}, conf)
	labtest.WaitPhase(t, name, lifecycle.PhaseReady)
	saved := saveConf(t, name, "saved")
	conf = edited(conf, keyPackages, "com.example:app:1.0,com.example:extra:1.0")
	loose := "http://" + repo.address + "/public/com/example/loose/1.0/loose-1.0.jar"
	conf["spark.submit.pyFiles"], conf["spark.archives"] = loose, strings.Replace(loose, "loose/1.0/loose", "extra/1.0/extra", 1)+"#unpacked"

	step("an executor waits until an added node is warm, and has the packages of a saved placement", func(t *testing.T) {
		waitForRequest, release := repo.hold(t)
		applyOn(t, []string{"node-1", "node-2"}, conf)
		waitForRequest()
		submitFromHere(t, saved)
		labtest.EventuallyWithin(t, 3*labtest.Patience, "the scheduler turns the executor down", func() error {
			for _, executor := range pods(t, name, client.MatchingLabels{"job": "saved"}) {
				require.Empty(t, executor.Spec.NodeName, "it landed on a cold node")
				if slices.ContainsFunc(executor.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable }) {
					return nil
				}
			}
			phase := getPod(t, name, "saved-driver").Status.Phase
			require.NotEqual(t, corev1.PodFailed, phase, "the driver")
			return fmt.Errorf("its driver is %q", phase)
		})
		release()
		assert.Contains(t, assertJobRan(t, name, "saved", "node-1"), "echo "+hex.EncodeToString([]byte(awkward))+".")
	})
	status := labtest.WaitPhase(t, name, lifecycle.PhaseReady)
	assert.Empty(t, status.Problems, "one node has copied both caches from the other")
	labtest.WaitWebhook(t)

	for _, webhook := range []bool{false, true} {
		step(fmt.Sprintf("Kubeflow's operator completes applications with no repository or registry, webhook %t", webhook), func(t *testing.T) {
			cutOff(t, repo)
			requests := repo.requests.Load()
			runOnKubeflow(t, status, conf, webhook)
			assert.Equal(t, requests, repo.requests.Load(), "the operator runs on this machine, which is not cut off")
		})
	}

	step("the namespace's next cluster is ready and runs a submitter's job with no repository or registry", func(t *testing.T) {
		keeping := func() lifecycle.Status {
			apply(t, name, []string{"node-1"}, conf, "keep: 1h, size: 10Mi", scratch)
			return labtest.WaitPhase(t, name, lifecycle.PhaseReady)
		}
		keeping()
		cutOff(t, repo)
		labtest.DeleteCluster(t, name)
		status := keeping()
		submitInPod(t, status, conf, "first", "node-1")
		log := assertJobRan(t, name, "first", "node-1")
		assert.Contains(t, log, "found com.example#dep;1.5 in node")
		assertUnpacked(t, name, "first")
		assert.Contains(t, log, "echo "+hex.EncodeToString([]byte(awkward))+".")
		assert.Equal(t, "networkpolicy.networking.k8s.io/first", labtest.Kubectl(t, "get", "networkpolicies", "-n", name, "-o", "name"))
		assert.NotEmpty(t, pods(t, name, client.MatchingLabels{"paddock.dev/spark-job": "first", "spark-role": "executor"}), "the policy selects them")
		assert.Contains(t, log, "Created local directory at /scratch/")
		assertNoPassword(t)
	})

	step("a killed submit attaches to its job, whose credentials are only in a Secret, and SIGTERM stops it", func(t *testing.T) {
		resumeAndStop(t, name)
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
		Version:   "4.2.0", // For its NetworkPolicy.
		Driver:    onNode(driverNode),
		Pods:      spark.PodOptions{RunAsUser: sparkUser},
	}, status.Placement)
	require.NoError(t, err)
	submitter, err := submission.Submitter(job, "--class", "Probe", probeJar, "app.txt", "dep.txt")
	require.NoError(t, err)
	for _, obj := range submitter.Objects() {
		require.NoError(t, labtest.Client(t).Create(t.Context(), obj))
	}
}

func onNode(node string) *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{Spec: corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelHostname: node}}}
}

// saveConf returns the path of the cluster's conf, with a driver on node-1 and an executor on node-2.
func saveConf(t *testing.T, cluster, job string) string {
	t.Helper()
	dir := t.TempDir()
	args := []string{"spark", "conf", cluster, "--dir", filepath.Join(dir, "saved"), "--"}
	conf := named(spark.Conf{"spark.kubernetes.submission.waitAppCompletion": "false"}, job)
	for role, node := range map[string]string{"driver": "node-1", "executor": "node-2"} {
		template := filepath.Join(dir, role+".yaml")
		require.NoError(t, os.WriteFile(template, []byte("spec: {nodeSelector: {kubernetes.io/hostname: "+node+"}}"), 0o600))
		conf["spark.kubernetes."+role+".podTemplateFile"] = template
	}
	for key, value := range conf {
		args = append(args, "--conf", key+"="+value)
	}
	return labtest.Run(t, labtest.Binary("paddockctl"), args...)
}

// submitFromHere runs spark-submit away from the cache.
func submitFromHere(t *testing.T, conf string) {
	t.Helper()
	home := labtest.Run(t, labtest.Path(sparkImageTool), "--home")
	command := []string{"SPARK_HOME=" + home, "SPARK_LOCAL_IP=127.0.0.1", "JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1", home + "/bin/spark-submit"}
	labtest.Run(t, "env", append(command, "--properties-file", conf, "--class", "Probe", probeJar, "app.txt", "dep.txt")...)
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
	assert.Contains(t, log, "authentication enabled")
	assert.NotContains(t, log, "Forbidden", "the driver has all the rights that it uses")
	assert.Equal(t, driverNode, getPod(t, namespace, job+"-driver").Spec.NodeName)

	executors := pods(t, namespace, client.MatchingLabels{"job": job})
	require.NotEmpty(t, executors)
	for _, pod := range executors {
		assert.Contains(t, []string{"node-1", "node-2"}, pod.Spec.NodeName)
	}
	return log
}

func assertUnpacked(t *testing.T, namespace, job string) {
	t.Helper()
	executor := pods(t, namespace, client.MatchingLabels{"job": job})[0]
	assert.Regexp(t, `Unpacking an archive spark://\S+/extra-1.0.jar#unpacked`, logs(t, &executor))
}
