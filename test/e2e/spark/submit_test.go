//go:build e2e

package spark_test

import (
	"encoding/hex"
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/paddock/paddock/test/labtest"
)

// resumeAndStop runs a job that never ends through paddockctl, which it kills, starts again and terminates.
func resumeAndStop(t *testing.T, cluster string) {
	t.Helper()
	// Spark's launcher would take these for its own.
	const credential = "password=" + password + " \"a\" 'b' \\n \\ $(HOME) ${x}\nspark.second=line"
	submit := func() *labtest.Process {
		return labtest.Start(t, labtest.Binary("paddockctl"), "spark", "submit", cluster, "--id", "night:1", "--",
			"--conf", "spark.kubernetes.driver.pod.name=held-driver", "--conf", "spark.kubernetes.executor.label.job=held",
			"--conf", "spark.probe.hold=true", "--conf", "spark.probe.echo="+credential, "--conf", "spark.executorEnv.TOKEN="+password,
			"--class", "Probe", probeJar, "app.txt")
	}
	first := submit()
	waitForLog(t, first, "the driver is pod held-driver")
	first.Kill()
	driver := getPod(t, cluster, "held-driver").UID

	second := submit()
	waitForLog(t, second, "executor read app 1.0")
	assert.Equal(t, driver, getPod(t, cluster, "held-driver").UID)
	assert.Contains(t, second.Log(t), "echo "+hex.EncodeToString([]byte(credential))+".")
	assert.NotContains(t, labtest.Kubectl(t, "get", "pods,configmaps,services", "-n", cluster, "-o", "yaml"), password)
	executors := pods(t, cluster, client.MatchingLabels{"job": "held"})
	require.NotEmpty(t, executors)
	assert.Equal(t, password, labtest.Kubectl(t, "exec", "-n", cluster, executors[0].Name, "--", "sh", "-c", "echo $TOKEN"))

	require.NoError(t, syscall.Kill(second.PID(), syscall.SIGTERM))
	waitForLog(t, second, "the job is stopped: its driver and executors are gone")
	assert.Empty(t, getPod(t, cluster, "held-driver").UID)
	assert.Empty(t, pods(t, cluster, client.MatchingLabels{"job": "held"}))
}

func waitForLog(t *testing.T, p *labtest.Process, text string) {
	t.Helper()
	labtest.EventuallyWithin(t, 3*labtest.Patience, "the program says "+text, func() error {
		exited, log := p.Exited(), p.Log(t)
		if strings.Contains(log, text) {
			return nil
		}
		require.False(t, exited, log)
		return errors.New("it has not")
	})
}
