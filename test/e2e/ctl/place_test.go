//go:build e2e

package ctl

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/lifecycle/service"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/test/labtest"
)

// workloads has a Job that lacks a ServiceAccount and a Secret, beside objects that have no pods.
const workloads = `# It has no namespace.
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
---
apiVersion: batch/v1
kind: Job
metadata: {name: load}
spec:
  template:
    spec:
      serviceAccountName: loader # made by the platform
      restartPolicy: Never
      containers:
        - {name: main, image: a, envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: login}}]}
`

func TestAManifestIsPlacedOnAnotherServicesCluster(t *testing.T) {
	svc := open(t, service.Options{Manager: "trainer"})
	assert.Contains(t, fails(t, workloads, "place", "train", "-f", "-"), `found no cluster "train"`)
	status, err := svc.Acquire(deadline(t), request("train", "node-1"), nil)
	require.NoError(t, err)

	placed, warnings := start(t, workloads, "place", "train", "-f", "-", asAdmin).exits(t, 0)
	for _, want := range []string{
		`namespace "paddock-train" has no ServiceAccount "loader"; set spec.serviceAccountName`,
		`namespace "paddock-train" has no Secret "login"`,
	} {
		assert.Contains(t, warnings, want)
	}
	assert.NotContains(t, warnings, "settings")
	assert.NotContains(t, warnings, "cannot fit")
	_, warnings = start(t, strings.Replace(workloads, "image: a,", "image: a, resources: {limits: {cpu: 640}},", 1), "place", "train", "-f", "-", asAdmin).exits(t, 0)
	assert.Contains(t, warnings, `cannot fit any node that cluster "train" has now: it asks for 640 of cpu`)
	unplaced, _, _ := strings.Cut(workloads, "---")
	assert.True(t, strings.HasPrefix(placed, unplaced), placed)
	assert.Contains(t, placed, "loader # made by the platform")
	assert.Equal(t, placed, succeeds(t, placed, "place", "train", "-f", "-"), "placing again, as a user who may not read Secrets")

	file := filepath.Join(t.TempDir(), "placed.json")
	require.NoError(t, os.WriteFile(file, []byte(succeeds(t, workloads, "place", "train", "-f", "-", "-o", "json")), 0o600))
	created := labtest.Kubectl(t, "create", "--dry-run=server", "-f", file, "-o", "jsonpath={.kind}/{.metadata.namespace}{.spec.template.spec.nodeSelector} ")
	assert.Equal(t, `ClusterRole/ ConfigMap/paddock-train Job/`+status.Namespace+`{"`+paddock.ClusterKey+`":"train"}`, created)

	const unknown = "---\n{apiVersion: example.com/v1, kind: Batch, metadata: {name: b}, spec: {template: {spec: {containers: [image: a]}}}}"
	assert.Contains(t, fails(t, workloads+unknown, "place", "train", "-f", "-"), `Batch "b" of example.com/v1 has pods`)

	stdout, stderr := start(t, strings.Replace(workloads, "name: load", "name: load, namespace: default", 1), "place", "train", "-f", "-").exits(t, 1)
	assert.Contains(t, stderr, `Job "load": metadata.namespace is "default"`)
	assert.Empty(t, stdout)
	require.NoError(t, svc.Release(deadline(t), "train", nil))
}

// serveSpark stands in for Spark, so that a job can end in any way at once. The submitter of
// the returned image calls the server at $SUBMIT, which calls submit, and fails unless that returns true.
func serveSpark(t *testing.T, submit func(r *http.Request, how, submitter string) bool) (image, url string) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(labtest.Host(), "0"))
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !submit(r, path.Base(path.Dir(r.URL.Path)), path.Base(r.URL.Path)) {
			w.WriteHeader(http.StatusTeapot)
		}
	})}}
	server.Start()
	t.Cleanup(server.Close)
	// From version 4.2 a job has a NetworkPolicy.
	return labtest.Push(t, labtest.Image{Name: "spark:4.2.0", Shell: true, Files: map[string]string{
		"/bin/bash": "#!/bin/sh\nexec wget -q -O - \"$SUBMIT/$(hostname)\"\n",
	}}), server.URL
}

func TestASparkJobLeavesOnlyAFailedDriverHoweverItEnds(t *testing.T) {
	setUp(t)
	const namespace = "paddock-jobs"
	drivers := map[string]string{"succeeds": "echo one; echo two", "kept": "true", "fails": "echo sorry; exit 7", "runs": "echo running; " + labtest.Forever}
	drivers["waits"], drivers["resumed"] = "true", "echo once"
	var resumedDrivers atomic.Int32
	hanging := make(chan struct{})
	image, url := serveSpark(t, func(r *http.Request, how, submitter string) bool {
		if how == "hangs" {
			close(hanging)
			<-r.Context().Done()
		}
		driver := labtest.NewPod(namespace, how, drivers[how])
		driver.Labels = map[string]string{spark.SubmitterLabel: submitter, "spark-role": "driver"}
		switch how {
		case "waits":
			driver.Spec.NodeSelector = map[string]string{"no": "node"}
		case "resumed":
			resumedDrivers.Add(1)
		}
		return drivers[how] != "" && assert.NoError(t, labtest.Client(t).Create(r.Context(), driver))
	})
	application := filepath.Join(t.TempDir(), "pod.yaml")
	require.NoError(t, os.WriteFile(application, fmt.Appendf(nil, "{apiVersion: v1, kind: Pod, spec: {containers: [image: %q]}}", labtest.Busybox()), 0o600))
	up(t, manifest("jobs", fmt.Sprintf("{nodes: {count: 1}, spark: {conf: {spark.kubernetes.container.image: %q, spark.db.password: hunter2}}}", image)), asAdmin, "--for", application)
	assert.Contains(t, labtest.Kubectl(t, "get", "configmap", "paddock-spec-jobs", "--namespace", "paddock-system", "-o", "jsonpath={.data}"), labtest.Busybox())
	assert.NotContains(t, labtest.Kubectl(t, "get", "configmaps", "--all-namespaces", "-o", "yaml"), "hunter2")
	conf, err := os.ReadFile(strings.TrimSpace(succeeds(t, "", "spark", "conf", "jobs", "--dir", t.TempDir(), asAdmin)))
	require.NoError(t, err)
	assert.Contains(t, string(conf), "spark.db.password=hunter2\n")
	assert.Contains(t, fails(t, "", "spark", "conf", "jobs", "--dir", t.TempDir()), "read the credentials of the cluster's Spark conf")
	labtest.Kubectl(t, "create", "role", "credentials", "--namespace", "paddock-system", "--verb=get", "--resource=secrets", "--resource-name=paddock-spec-jobs")
	labtest.Kubectl(t, "create", "rolebinding", "credentials", "--namespace", "paddock-system", "--role=credentials", "--user="+user)
	submit := func(how string, flags ...string) *command {
		args := []string{"--", "--conf", "spark.kubernetes.driverEnv.SUBMIT=" + url + "/" + how, "local:///job.jar"}
		return start(t, "", slices.Concat([]string{asAdmin, "spark", "submit", "jobs"}, flags, args)...)
	}
	succeeding, failing, refused, running, hung := submit("succeeds"), submit("fails"), submit("refused"), submit("runs"), submit("hangs")
	kept, forbidden := submit("kept", "--keep"), submit("forbidden", asUser)

	killed := submit("resumed", "--id", "night:1")
	labtest.Eventually(t, "the job with an ID has a driver", func() error {
		if resumedDrivers.Load() == 0 {
			return errors.New(killed.stderr(t))
		}
		return nil
	})
	require.NoError(t, killed.Process.Kill())
	_ = killed.Wait()
	for range 2 {
		stdout, _ := submit("resumed", "--id", "night:1").exits(t, 0)
		assert.Equal(t, "once\n", stdout)
	}
	assert.EqualValues(t, 1, resumedDrivers.Load())
	// The timeout must not come before the driver does, so the job is there before the run that has it.
	waiting := submit("waits", "--id", "waits")
	waiting.waitFor(t, "pod waits waits")
	require.NoError(t, waiting.Process.Kill())
	_ = waiting.Wait()
	_, timedOut := submit("waits", "--id", "waits", "--timeout", "5s").exits(t, 1)
	assert.Regexp(t, `(?s)gave up after --timeout.*its driver and executors are gone`, timedOut)

	kept.exits(t, 0)
	stdout, _ := succeeding.exits(t, 0)
	assert.Equal(t, "one\ntwo\n", stdout)
	stdout, stderr := failing.exits(t, 7)
	assert.Equal(t, "sorry\n", stdout)
	assert.Contains(t, stderr, "kubectl delete pod --namespace paddock-jobs fails")
	_, stderr = refused.exits(t, 1)
	assert.Regexp(t, `(?s)418 I'm a teapot.*spark-submit started no driver`, stderr)
	_, stderr = forbidden.exits(t, 1)
	assert.Regexp(t, `create the submitter's Role: .*forbidden`, stderr)

	labtest.WaitPod(t, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "runs"}}, corev1.PodRunning)
	running.waitFor(t, "the driver is pod runs")
	select {
	case <-hanging:
	case <-deadline(t).Done():
		t.Fatal("the submitter that is to hang has not started")
	}
	for _, c := range []*command{running, hung} {
		require.NoError(t, c.Process.Signal(os.Interrupt))
	}
	_, stderr = running.exits(t, 130)
	assert.Contains(t, stderr, "the job is stopped: its driver and executors are gone")
	_, stderr = hung.exits(t, 130)
	assert.Contains(t, stderr, "the job is stopped, and no driver was started")
	labtest.Eventually(t, "only the failed driver and the kept one are left", func() error {
		const kinds = "pods,secrets,serviceaccounts,roles,rolebindings,networkpolicies"
		if left := labtest.Kubectl(t, "get", kinds, "--namespace", namespace, "--selector", spark.SubmitterLabel, "-o", "name"); left != "pod/fails\npod/kept" {
			return errors.New(left)
		}
		return nil
	})
	labtest.Kubectl(t, "delete", "pod", "--namespace", namespace, "fails", "kept")
	succeeds(t, "", "release", "jobs", asAdmin)
	labtest.WaitGone(t, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "paddock-system", Name: "paddock-spec-jobs"}})
}
