package spark_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock/paddock/spark"
)

// submitted is a submitter, and the conf that its spark-submit copies to a ConfigMap.
type submitted struct {
	spark.Submitter
	conf spark.Conf
}

func submitWith(t *testing.T, conf spark.Conf, args ...string) submitted {
	t.Helper()
	submitter, err := submit(t, spark.Job{Conf: with(conf)}).Submitter("load", args...)
	require.NoError(t, err)
	copied, err := spark.ReadConf(strings.NewReader(submitter.Secret.StringData["spark-defaults.conf"]))
	require.NoError(t, err)
	return submitted{submitter, copied}
}

// variable returns the value that a role's pods take from the submitter's Secret.
func (s submitted) variable(role, name string) string {
	key, _ := strings.CutPrefix(s.conf["spark.kubernetes."+role+".secretKeyRef."+name], "load:")
	return s.Secret.StringData[key]
}

func (s submitted) submitterHas(name string) bool {
	return slices.ContainsFunc(s.Pod.Spec.Containers[0].Env, func(v corev1.EnvVar) bool { return v.Name == name })
}

func TestCredentialsReachTheJobThroughNoConfigMapOrPod(t *testing.T) {
	s := submitWith(t, spark.Conf{
		"spark.hadoop.fs.s3a.secret.key":                   `hunter "2" \`,
		"spark.sql.catalog.db.url":                         "jdbc:postgresql://db/x?password=hunter3",
		"spark.kubernetes.driverEnv.AWS_SECRET_ACCESS_KEY": "hunter4",
		"spark.executorEnv.AWS_SECRET_ACCESS_KEY":          "hunter5",
	}, "app.jar")

	visible, err := json.Marshal([]any{s.conf, s.Pod})
	require.NoError(t, err)
	assert.NotContains(t, string(visible), "hunter")
	assert.Equal(t, `"-Dspark.hadoop.fs.s3a.secret.key=hunter \"2\" \\" "-Dspark.sql.catalog.db.url=jdbc:postgresql://db/x?password=hunter3"`,
		s.variable("driver", "SPARK_SUBMIT_OPTS"))
	assert.Equal(t, "hunter4", s.variable("driver", "AWS_SECRET_ACCESS_KEY"))
	assert.Equal(t, "hunter5", s.variable("executor", "AWS_SECRET_ACCESS_KEY"))
	assert.True(t, s.submitterHas("AWS_SECRET_ACCESS_KEY"))
	assert.False(t, s.submitterHas("SPARK_SUBMIT_OPTS"), "spark-submit would take the properties into the conf that it copies")
}

func TestASubmitterThatOpensFilesGetsHadoopsCredentialsToo(t *testing.T) {
	const key = "spark.hadoop.fs.s3a.secret.key"
	for _, s := range []submitted{
		submitWith(t, spark.Conf{key: "hunter2"}, "--jars", "s3a://b/*.jar", "app.jar"),
		submitWith(t, spark.Conf{key: "hunter2", "spark.files": "s3a://b/f"}, "app.jar"),
	} {
		assert.Equal(t, "${env.PADDOCK_CREDENTIAL_0}", s.conf[key])
		assert.Equal(t, "hunter2", s.variable("driver", "PADDOCK_CREDENTIAL_0"))
		assert.Equal(t, "hunter2", s.variable("executor", "PADDOCK_CREDENTIAL_0"))
		assert.True(t, s.submitterHas("PADDOCK_CREDENTIAL_0"))
	}
}

func TestACredentialIsToldFromASettingAboutOne(t *testing.T) {
	credentials := spark.Conf{
		"spark.hadoop.fs.s3a.bucket.file.secret.key":                  "x",
		"spark.hadoop.fs.azure.account.key.data.dfs.core.windows.net": "x",
		"spark.sql.catalog.lake.credential":                           "x",
		"spark.kubernetes.driverEnv.HF_TOKEN":                         "x",
		"spark.mongodb.read.connection.uri":                           "mongodb://me:x@db/",
	}
	conf := spark.Conf{
		"spark.hadoop.fs.s3a.aws.credentials.provider": "com.example.Provider",
		"spark.kubernetes.container.image.pullSecrets": "registry",
		"spark.kubernetes.driver.secretKeyRef.TOKEN":   "own:token",
		"spark.eventLog.dir":                           "abfss://logs@data.dfs.core.windows.net/",
	}
	maps.Copy(conf, credentials)
	assert.Equal(t, credentials, conf.Credentials())
}

func TestAJobIsAuthenticatedUnlessItSaysOtherwise(t *testing.T) {
	assert.Equal(t, "true", submit(t, spark.Job{Conf: with(nil), Remote: true}).Conf["spark.authenticate"])
	assert.Equal(t, "false", submit(t, spark.Job{Conf: with(spark.Conf{"spark.authenticate": "false"})}).Conf["spark.authenticate"])
}

func TestASettingThatWouldNotSurviveTheWayStaysInTheConf(t *testing.T) {
	for _, conf := range []spark.Conf{
		{"spark.kubernetes.driver.secrets.ivy": "/etc/ivy", "spark.kubernetes.executor.secretKeyRef.TOKEN": "own:token"},
		{"spark.driver.extraJavaOptions": "-Dpassword=x"},
		{"spark.executorEnv.TOKEN": "$(OTHER)"},
		{"spark.db.password": "é"},
		{"spark.db.password": "x", "spark.kubernetes.driverEnv.SPARK_SUBMIT_OPTS": "-Dmine"},
	} {
		s := submitWith(t, conf, "app.jar")
		assert.Subset(t, s.conf, conf)
		assert.Len(t, s.Secret.StringData, 3)
	}
}
