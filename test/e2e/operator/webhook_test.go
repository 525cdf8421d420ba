//go:build e2e

package operator

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

func labelled(namespace, cluster string) *corev1.Pod {
	pod := labtest.NewPod(namespace, "job", "cat /cache/runs")
	pod.Labels = map[string]string{labtest.PlaceLabel: cluster}
	return pod
}

// kubectlApply returns all that kubectl prints, with the API server's warnings.
func kubectlApply(t *testing.T, manifest string, flags ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "kubectl", append([]string{"apply", "--namespace", tenant, "-f", "-"}, flags...)...)
	cmd.Stdin = strings.NewReader(manifest)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestTheWebhookPlacesWhatHasTheLabel(t *testing.T) {
	serve := labtest.InstallWebhook(t)
	labtest.InstallKubeflow(t)
	dryRun := func(pod *corev1.Pod) error { return labtest.Client(t).Create(t.Context(), pod, client.DryRunAll) }

	t.Log("with no webhook to answer, Paddock's own pods run although they have the label")
	patch := t.TempDir() + "/patch.yaml"
	require.NoError(t, os.WriteFile(patch, []byte("metadata: {labels: {"+labtest.PlaceLabel+": etl}}"), 0o600))
	start(t, "--leader-elect", "--helper-pod-patch", patch)
	labtest.ApplyCluster(t, "etl", fmt.Sprintf("{namespace: %s, nodes: {count: 1}, prePull: {pullSecrets: [of-spec]}, warmups: [%s]}", tenant, warmup("true")))
	status := labtest.WaitPhase(t, "etl", lifecycle.PhaseReady)
	require.ErrorContains(t, dryRun(labelled(tenant, "etl")), "failed calling webhook")

	follower := labtest.StartOperator(t, "--leader-elect", serve)
	labtest.WaitWebhook(t)
	job := labelled(tenant, "etl")

	t.Run("a replica that does not lead places a pod", func(t *testing.T) {
		job.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "own"}}
		require.NoError(t, labtest.Client(t).Create(t.Context(), job))
		labtest.WaitPod(t, job, corev1.PodSucceeded)
		assert.Equal(t, 1, strings.Count(labtest.Logs(t, job), "\n"), "it reads the cache")
		assert.Equal(t, status.AssignedNodes[0], job.Spec.NodeName)
		assert.Equal(t, status.Placement.ServiceAccountName, job.Spec.ServiceAccountName)
		assert.Equal(t, []corev1.LocalObjectReference{{Name: "own"}, {Name: "of-spec"}}, job.Spec.ImagePullSecrets)
		assert.NotContains(t, follower.Log(t), "uccessfully acquired lease")

		again := labelled(tenant, "etl")
		again.Name, again.Spec = "again", *job.Spec.DeepCopy()
		require.NoError(t, dryRun(again))
		assert.Equal(t, job.Spec, again.Spec, "a second time changes nothing")
	})

	t.Run("another namespace's cluster looks like none", func(t *testing.T) {
		others, none := dryRun(labelled(outsider, "etl")), dryRun(labelled(outsider, "xyz"))
		require.ErrorContains(t, none, `namespace "outsider" has no such cluster`)
		assert.EqualError(t, others, strings.ReplaceAll(none.Error(), "xyz", "etl"))
	})

	t.Run("a pod that would not work is refused", func(t *testing.T) {
		pinned, daemon := labelled(tenant, "etl"), labelled(tenant, "etl")
		pinned.Spec.NodeName = "node-1"
		daemon.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "d", UID: "1", Controller: ptr.To(true)}}
		assert.ErrorContains(t, dryRun(pinned), "spec.nodeName")
		assert.ErrorContains(t, dryRun(daemon), "place it with paddockctl place")
	})

	const jobManifest = `{apiVersion: batch/v1, kind: Job, metadata: {name: j, labels: {paddock.dev/place: etl}},
		spec: {template: {metadata: {labels: {%s: etl}}, spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}`
	t.Run("a workload passes its label on to its pods, also after it is replaced", func(t *testing.T) {
		const seen = `-o=jsonpath={.spec.template.metadata.labels.paddock\.dev/place}`
		assert.Contains(t, kubectlApply(t, fmt.Sprintf(jobManifest, "team"), "--dry-run=server", seen), "etl")

		file := t.TempDir() + "/deployment.yaml"
		require.NoError(t, os.WriteFile(file, []byte(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: d, labels: {paddock.dev/place: etl}},
			spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`), 0o600))
		for _, verb := range []string{"create", "replace"} {
			assert.Contains(t, labtest.Kubectl(t, verb, "--namespace", tenant, "-f", file, seen), "etl", verb)
		}
		labtest.Kubectl(t, "delete", "--namespace", tenant, "-f", file)
	})

	app := func(args ...string) string {
		return labtest.Kubectl(t, append([]string{"--namespace", tenant, args[0], "sparkapplication", "app"}, args[1:]...)...)
	}
	t.Run("applying a Spark object again does not change it, and an edit is placed", func(t *testing.T) {
		const manifest = `{apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, metadata: {name: app, labels: {paddock.dev/place: etl}},
			spec: {type: Java, sparkVersion: 4.1.2, image: spark, mainApplicationFile: "local:///a.jar", executor: {},
				driver: {serviceAccount: spark, template: {spec: {containers: [name: %s]}}}}}`
		const seen = "-o=jsonpath={.metadata.generation} {.spec.driver.template.spec.containers[*].volumeMounts[*].mountPath}"
		assert.Contains(t, kubectlApply(t, fmt.Sprintf(manifest, "a")), `has no ServiceAccount "spark"; set spec.serviceAccountName`)
		kubectlApply(t, fmt.Sprintf(manifest, "a"))
		assert.Equal(t, "1 /cache", app("get", seen))
		kubectlApply(t, fmt.Sprintf(manifest, "b"))
		assert.Equal(t, "2 /cache", app("get", seen))
	})

	t.Run("what is placed goes on while the webhook is down", func(t *testing.T) {
		follower.Stop(t)
		executor := labelled(tenant, "etl")
		executor.Name, executor.Labels["spark-role"] = "executor", "executor"
		require.ErrorContains(t, dryRun(executor.DeepCopy()), "failed calling webhook")
		executor.Spec.NodeSelector = map[string]string{paddock.ClusterKey: "etl"}
		assert.NoError(t, dryRun(executor))
		kubectlApply(t, fmt.Sprintf(jobManifest, labtest.PlaceLabel), "--dry-run=server")

		labtest.Kubectl(t, "annotate", "pod", job.Name, "--namespace", tenant, "seen=true")
		app("annotate", "seen=true")
		app("label", labtest.PlaceLabel+"-")
		app("delete")
		remove(t, job)
	})
}
