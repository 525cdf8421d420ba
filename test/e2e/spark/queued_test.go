//go:build e2e

package spark_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

func TestALabelledApplicationWaitsItsTurnAndRunsOnItsCachedPackages(t *testing.T) {
	const name = "queued"
	conf, _ := start(t, name, labtest.InstallWebhook(t))
	repo := serveRepository(t, 0)
	labtest.StartKubeflow(t, true)
	labtest.WaitWebhook(t)
	team := labtest.NewTeam(t, name, "max: 1")
	labtest.ApplyCluster(t, name+"/holder", "{queue: queued, nodes: {count: 1}}")
	labtest.WaitPhase(t, name+"/holder", lifecycle.PhaseReady)

	conf["spark.kubernetes.driver.secrets.ivy"] = "/etc/ivy"
	conf["spark.jars.ivySettings"] = "/etc/ivy/settings.xml"
	conf["spark.jars.repositories"] = "http://" + user + ":" + password + "@" + repo.address + "/private/"
	app := application(t, name, "etl", inJava, conf)
	app.SetLabels(map[string]string{"paddock.dev/queue": name})
	manifest, err := yaml.Marshal(app.Object)
	require.NoError(t, err)
	team.Apply(t, fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {name: ivy}
stringData: {settings.xml: %q}
---
apiVersion: paddock.dev/v1alpha1
kind: ClusterTemplate
metadata: {name: default}
spec: {spark: {runAsUser: %d}, nodes: {tolerations: [{key: spark, value: dedicated}]}}
---
%s`, repo.ivySettings(), sparkUser, manifest))
	team.WaitDescribed(t, "sparkapplication/etl", `(?s)State: +SUSPENDED.*Queued .* waits for 1 node`)
	assert.Empty(t, pods(t, name))

	labtest.DeleteCluster(t, name+"/holder")
	team.WaitDescribed(t, "sparkapplication/etl", "NodesReady .* starts on node-2")
	cutOff(t, repo)
	requests := repo.requests.Load()
	waitUntilCompleted(t, app)
	assert.Contains(t, assertJobRan(t, name, "etl", "node-2"), "found com.example#dep;1.5 in node")
	assert.Equal(t, requests, repo.requests.Load(), "the operator runs on this machine, which is not cut off")
	labtest.WaitCleanPool(t)
}
