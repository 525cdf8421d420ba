package standalone

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/spark"
)

func confIn(t *testing.T, secret *corev1.Secret, file string) spark.Conf {
	t.Helper()
	conf, err := spark.ReadConf(bytes.NewReader(secret.Data[file]))
	require.NoError(t, err)
	return conf
}

func TestTheConfIsOnlyInTheSecretAndNoHashGivesItAway(t *testing.T) {
	w := newWorld()
	w.vc.Spec.Spark.Conf["spark.hadoop.fs.s3a.secret.key"] = "hunter2"
	w.vc.Spec.Spark.Conf[keyAuthSecret] = "hunter3"
	want, guess := desire(&w.vc, w.result.Status, nil), desire(&w.vc, w.result.Status, nil)

	visible, err := json.Marshal([]any{want.service, want.policy, want.sets, want.secret.ObjectMeta})
	require.NoError(t, err)
	assert.NotContains(t, string(visible), "hunter")
	for _, key := range []string{revisionAnnotation, hashAnnotation} {
		assert.NotEqual(t, want.sets[0].Spec.Template.Annotations[key], guess.sets[0].Spec.Template.Annotations[key], "a right guess has another %s", key)
	}
	assert.Equal(t, "hunter2", confIn(t, want.secret, driverFile)["spark.hadoop.fs.s3a.secret.key"])
	assert.Equal(t, "hunter3", confIn(t, want.secret, driverFile)[keyAuthSecret], "the conf's own secret wins")
}

func TestEachClusterHasASecretOfItsOwnAndNoWayAroundIt(t *testing.T) {
	secret := &newWorld().have.secrets[0]
	assert.NotEqual(t, secret.Data[secretKey], newWorld().have.secrets[0].Data[secretKey])
	for _, file := range []string{driverFile, daemonFile} {
		assert.Subset(t, confIn(t, secret, file), spark.Conf{
			"spark.authenticate": "true", keyAuthSecret: string(secret.Data[secretKey]),
			"spark.master.rest.enabled": "false", "spark.ui.killEnabled": "false",
		})
	}
}

func TestTheRESTPortOpensOnlyWithoutAuthentication(t *testing.T) {
	w := newWorld()
	w.vc.Spec.Spark.Conf["spark.master.rest.enabled"] = " True"
	assert.ErrorContains(t, w.vc.Cluster().Faults.ToAggregate(), "spec.spark.conf[spark.master.rest.enabled]")

	w.vc.Spec.Spark.Conf["spark.authenticate"] = "false"
	require.Empty(t, w.vc.Cluster().Faults)
	assert.NotContains(t, confIn(t, desire(&w.vc, w.result.Status, nil).secret, daemonFile), keyAuthSecret)
}

func TestAMasterOtherThanTheClustersOwnIsRefused(t *testing.T) {
	for url, own := range map[string]bool{
		"spark://etl-spark-master:7077":                               true,
		"spark://etl-spark-master.paddock-etl:7077":                   true,
		"spark://etl-spark-master.paddock-etl.svc:7077":               true,
		"spark://etl-spark-master.paddock-etl.svc.cluster.local:7077": true,

		"local[*]":                              false,
		"yarn":                                  false,
		"k8s://https://kubernetes.default.svc":  false,
		"spark://etl-spark:7077":                false,
		"spark://etl-spark-master":              false,
		"spark://etl-spark-master:7078":         false,
		"spark://etl-spark-master.other:7077":   false,
		"spark://etl-spark-master:7077,b:7077":  false,
		"spark://spark-master.example.com:7077": false,
	} {
		w := newWorld()
		w.vc.Spec.Spark.Conf["spark.master"] = url
		if err := w.vc.Cluster().Faults.ToAggregate(); own {
			assert.NoError(t, err, url)
		} else {
			assert.ErrorContains(t, err, "the standalone master is spark://etl-spark-master.paddock-etl.svc:7077", url)
		}
	}
}
