//go:build e2e

package upgrade_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/paddock/paddock/lifecycle"
	"github.com/paddock/paddock/test/labtest"
)

// busyMaster stands in for Spark. Its page lists an application until the file is written anew.
const busyMaster = `#!/bin/sh
mkdir /var/spark-work/json
echo '{"status": "ALIVE", "activeapps": [{"id": "app-1"}], "activedrivers": []}' >/var/spark-work/json/index.html
httpd -p 8080 -h /var/spark-work
` + labtest.Forever

// hidesTheReleasedOperatorsSparkConf needs no operator running.
func hidesTheReleasedOperatorsSparkConf(t *testing.T) {
	const name, master, key = "shared", "shared-spark-master-0", "hunter2"
	image := labtest.Push(t, labtest.Image{Name: "spark:1", Shell: true, Files: map[string]string{
		"/opt/spark/bin/spark-class": busyMaster,
		"/bin/bash":                  "#!/bin/sh\nshift 3\nexec \"$@\"\n",
	}})
	waitSpark := func(reason string) lifecycle.Status {
		return labtest.WaitCluster(t, name, "has SparkReady with the reason "+reason, func(s lifecycle.Status) bool {
			c := meta.FindStatusCondition(s.Conditions, "SparkReady")
			return c != nil && c.Reason == reason
		})
	}
	// The released operator asks the master with a right that today's has lost.
	labtest.Kubectl(t, "create", "clusterrole", "proxy", "--verb=get", "--resource=pods/proxy")
	labtest.Kubectl(t, "create", "clusterrolebinding", "proxy", "--clusterrole=proxy", "--user="+labtest.OperatorUser)
	operator := run(t, releases[len(releases)-1].path("operator"))
	labtest.ApplyCluster(t, name, fmt.Sprintf(`{nodes: {names: [node-1]}, scaleInPolicy: Force,
		spark: {standalone: {workers: 0}, conf: {spark.kubernetes.container.image: %q, spark.hadoop.fs.s3a.secret.key: %s}}}`, image, key))
	namespace := waitSpark("Running").Namespace
	operator.Stop(t)
	labtest.Kubectl(t, "delete", "clusterrolebinding", "proxy")
	visible := func(kinds string) string {
		return labtest.Kubectl(t, "get", kinds, "--namespace", namespace, "-o", "yaml")
	}
	assert.Contains(t, visible("controllerrevisions"), key)

	run(t, labtest.Binary("operator"))
	waitSpark("WaitingForApplications")
	labtest.Kubectl(t, "exec", "--namespace", namespace, master, "--", "sed", "-i", `s/{"id": "app-1"}//`, "/var/spark-work/json/index.html")
	labtest.Eventually(t, "the key is in nothing that view reads", func() error {
		if strings.Contains(visible("pods,statefulsets,controllerrevisions,configmaps,services,events"), key) {
			return errors.New("it is still there")
		}
		return nil
	})
	waitSpark("Running")
	conf := labtest.Kubectl(t, "exec", "--namespace", namespace, master, "--", "cat", "/opt/spark/conf/spark-defaults.conf")
	assert.Contains(t, conf, "spark.hadoop.fs.s3a.secret.key="+key)
	assert.Contains(t, conf, "spark.authenticate=true")
	labtest.DeleteCluster(t, name)
}
