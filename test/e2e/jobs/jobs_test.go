//go:build e2e

// Package jobs runs labelled jobs on real kubelets, as a user who has only the role edit.
package jobs

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/allocator"
	"github.com/paddock/paddock/test/labtest"
)

func TestMain(m *testing.M) {
	labtest.Main(m, labtest.Options{Nodes: 2, NodeGrace: 20 * time.Second, Build: []string{labtest.OperatorPackage}})
}

// start runs the operator over the whole pool, with its webhook.
func start(t *testing.T, name string, flags ...string) labtest.Team {
	t.Helper()
	labtest.AddToPool(t)
	audit := labtest.StartAudit(t, labtest.OperatorUser)
	labtest.StartOperator(t, append(flags, labtest.InstallWebhook(t))...)
	labtest.WaitWebhook(t)
	t.Cleanup(func() {
		audit.RequireAllowed(t)
		// After a failure, this frees the pool for the next test.
		labtest.Kubectl(t, "delete", "namespace", name, "--wait=false")
		labtest.WaitCleanPool(t)
	})
	return labtest.NewTeam(t, name, "")
}

// pod returns the template of a pod that runs a script. Two of them do not fit on one node.
func pod(t *testing.T, script string) string {
	cpus := labtest.Node(t, "node-1").Status.Allocatable.Cpu().MilliValue()
	return fmt.Sprintf(`{spec: {restartPolicy: Never, terminationGracePeriodSeconds: 1,
      containers: [{name: main, image: %q, command: [sh, -c, %q], resources: {requests: {cpu: %dm}}}]}}`, labtest.Busybox(), script, cpus*2/3)
}

// job returns a manifest. The annotations and the fields of its spec are in flow style.
func job(team labtest.Team, name, annotations, fields, pod string) string {
	return fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: %s, labels: {paddock.dev/queue: %s}, annotations: {%s}}
spec: {template: %s, %s}`, name, team.Name, annotations, pod, fields)
}

func template(name, spec string) string {
	return fmt.Sprintf("apiVersion: paddock.dev/v1alpha1\nkind: ClusterTemplate\nmetadata: {name: %s}\nspec: %s\n---", name, spec)
}

func waitFor(t *testing.T, team labtest.Team, object, condition string) {
	t.Helper()
	labtest.Eventually(t, object+" is "+condition, func() error {
		_, err := team.TryKubectl(t, "", "wait", object, "--for", "condition="+condition, "--timeout=5s")
		return err
	})
}

func TestAJobAndAJobSetOfOneNameEachWaitTheirTurnWithNoPodAndRunOnWarmNodes(t *testing.T) {
	labtest.StartJobSet(t)
	team := start(t, "turns")
	team.Apply(t, job(team, "first", `paddock.dev/nodes: "2", paddock.dev/duration: 1h`, "", pod(t, labtest.Forever)))
	team.WaitPods(t, "job-name=first", corev1.PodRunning, 1)

	reads := pod(t, "cat /model/weights")
	indexed := template("default", fmt.Sprintf(`{warmups: [{name: model, image: %q, mountPath: /model, command: [sh, -c, "sleep 2; echo warm >/model/weights"]}]}`,
		labtest.Busybox())) + job(team, "train", "paddock.dev/duration: 1h", "completionMode: Indexed, completions: 2, parallelism: 2, backoffLimit: 0, suspend: false", reads)
	set := fmt.Sprintf(`
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: train, labels: {paddock.dev/queue: turns}, annotations: {paddock.dev/duration: 1h}}
spec: {replicatedJobs: [{name: workers, replicas: 2, template: {spec: {completionMode: Indexed, backoffLimit: 0, template: %s}}}]}`, reads)
	team.Apply(t, indexed)
	team.WaitDescribed(t, "job/train", `Queued .* waits for 2 nodes in queue "turns", as number 1 in line, and should start at 2`)
	team.Apply(t, set)
	team.WaitDescribed(t, "jobset/train", `Queued .* waits for 2 nodes in queue "turns", as number 2 in line`)

	t.Log("to apply the manifests again starts neither, and takes nothing from them")
	team.Apply(t, indexed+"\n---"+set)
	labtest.Consistently(t, 2*time.Second, "only the first job has a pod", func() error {
		if pods := team.Pods(t, "job-name!=first"); len(pods) > 0 {
			return fmt.Errorf("there is %s", pods[0].Name)
		}
		return nil
	})

	team.Kubectl(t, "delete", "job/first", "--wait=false")
	waitFor(t, team, "job/train", "Complete")
	waitFor(t, team, "jobset/train", "Completed")
	for _, selector := range []string{"job-name=train", "jobset.sigs.k8s.io/jobset-name=train"} {
		for _, pod := range team.WaitPods(t, selector, corev1.PodSucceeded, 2) {
			assert.Equal(t, "warm\n", labtest.Logs(t, &pod), pod.Name)
			assert.Equal(t, "default", pod.Spec.ServiceAccountName)
		}
	}
	// kubectl puts the Events of one second in any order.
	for _, event := range []string{"Preparing ", "NodesReady .* starts on node-1, node-2, and may run until ", "NodesReleased .* is Complete"} {
		team.WaitDescribed(t, "job/train", event)
	}
	assert.NotContains(t, team.Kubectl(t, "get", "events"), "FailedCreate", "no pod was refused")
	labtest.WaitCleanPool(t)
}

func TestAJobThatIsPreemptedOrOutOfTimeIsSuspendedAndDoesNotFail(t *testing.T) {
	team := start(t, "notices")
	team.Apply(t, template("default", "{preemptible: {}}")+"\n"+template("urgent", "{priority: 1}")+
		job(team, "long", `paddock.dev/nodes: "2"`, "backoffLimit: 0", pod(t, labtest.Forever)))
	before := team.WaitPods(t, "job-name=long", corev1.PodRunning, 1)[0]

	team.Apply(t, job(team, "urgent", "paddock.dev/template: urgent", "", pod(t, "true")))
	team.WaitDescribed(t, "job/long", "Preempted .* waits again")
	waitFor(t, team, "job/urgent", "Complete")
	after := team.WaitPods(t, "job-name=long", corev1.PodRunning, 1)[0]
	assert.NotEqual(t, before.UID, after.UID)

	team.Kubectl(t, "annotate", "job/long", "paddock.dev/duration=1s")
	team.WaitDescribed(t, "job/long", "DurationOver .* stays suspended")
	labtest.WaitCleanPool(t)
	assert.Equal(t, "true Expired", team.Kubectl(t, "get", "job/long", "-o", `jsonpath={.spec.suspend} {.metadata.annotations.paddock\.dev/state}`))

	t.Log("its user resumes it with more time, and then suspends it")
	team.Kubectl(t, "patch", "job/long", "-p", `{"metadata": {"annotations": {"paddock.dev/duration": "1h"}}, "spec": {"suspend": false}}`)
	team.WaitPods(t, "job-name=long", corev1.PodRunning, 1)
	team.Kubectl(t, "patch", "job/long", "-p", `{"spec": {"suspend": true}}`)
	labtest.WaitCleanPool(t)
	assert.Empty(t, team.Kubectl(t, "get", "job/long", "-o", "jsonpath={.status.failed}"), "no pod counts as failed")
}

func TestAJobGoesOnWhenItsNodeDies(t *testing.T) {
	team := start(t, "deaths", "--stuck-timeout=10s")
	const policy = "backoffLimit: 0, podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}"
	team.Apply(t, template("default", "{nodes: {replaceAfter: 1s}}")+job(team, "train", "", policy, pod(t, labtest.Forever)))
	stranded := team.WaitPods(t, "job-name=train", corev1.PodRunning, 1)[0]
	dead := stranded.Spec.NodeName

	labtest.StopKubelet(t, dead)
	labtest.WaitPod(t, &stranded, corev1.PodFailed)
	assert.Equal(t, "PaddockNodeUnreachable", team.Kubectl(t, "get", "pod", stranded.Name, "-o", `jsonpath={.status.conditions[?(@.type=="DisruptionTarget")].reason}`))
	next := team.WaitPods(t, "job-name=train", corev1.PodRunning, 1)[0]
	require.NotEqual(t, dead, next.Spec.NodeName)
	team.WaitDescribed(t, "job/train", "Warning .*"+dead)
	labtest.WaitState(t, dead, allocator.Quarantined)

	labtest.StartKubelet(t, dead)
	labtest.WaitState(t, dead, allocator.Idle)
	team.Kubectl(t, "delete", "job/train")
	labtest.WaitCleanPool(t)
}
