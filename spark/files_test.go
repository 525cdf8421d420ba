package spark_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/spark"
	"github.com/paddock/paddock/warmup"
)

const (
	keyPyFiles, keyArchives = "spark.submit.pyFiles", "spark.archives"
	libURL, envURL          = "https://files.example.com/lib.zip", "https://files.example.com/v2/env.tar.gz"
)

var withFiles = spark.Conf{keyPyFiles: libURL + ", local:///opt/own.py", keyArchives: envURL + "#env"}

// filesPlacement returns one that has both caches, and the lists as they are with those.
func filesPlacement(t *testing.T) (p paddock.Placement, pyFiles, archives string) {
	t.Helper()
	w := needs(t, with(withFiles), spark.Options{}).Warmups[1]
	p = placement(t)
	p.Caches = append(p.Caches, paddock.Cache{Name: w.Name, ClaimName: "files", MountPath: w.MountPath})
	fetched := w.Command[len(w.Command)-4:]
	require.Equal(t, []string{libURL, envURL}, []string{fetched[0], fetched[2]})
	require.True(t, strings.HasSuffix(fetched[3], "/env.tar.gz"), "Spark unpacks by the file's name")
	return p, "file://" + fetched[1] + ",local:///opt/own.py", "file://" + fetched[3] + "#env"
}

func driverArgsIn(t *testing.T, template string) []string {
	t.Helper()
	var pod corev1.Pod
	require.NoError(t, yaml.UnmarshalStrict([]byte(template), &pod))
	return pod.Spec.Containers[0].Args
}

func TestPackagesAndFilesAreDownloadedOnceIfThatCanBe(t *testing.T) {
	warmups := needs(t, with(withFiles), spark.Options{}).Warmups
	require.Len(t, warmups, 2)
	for _, w := range warmups {
		assert.Equal(t, warmup.Auto, w.Fill, w.Name)
	}
	assert.Empty(t, needs(t, with(withFiles), spark.Options{SkipWarmup: true}).Warmups)
	for _, entry := range []string{
		"local:///opt/own.py", "s3a://bucket/lib.zip", "https://me:secret@example.com/lib.zip", libURL + "?signature=secret",
		"https://example.com/a%20b.zip", "https://example.com/..", "https://example.com/",
	} {
		assert.Len(t, needs(t, with(spark.Conf{keyPyFiles: entry}), spark.Options{}).Warmups, 1, entry)
	}
}

func TestOnlyTheDriverIsToldOfTheCachedFiles(t *testing.T) {
	p, pyFiles, archives := filesPlacement(t)
	options := []string{"--py-files", pyFiles, "--archives", archives, "--queue"}
	submitted := func(job spark.Job) spark.Submission {
		job.Namespace = "etl"
		s, err := spark.Submit(job, p)
		require.NoError(t, err)
		return s
	}
	s := submitted(spark.Job{Conf: with(withFiles)})
	assert.Equal(t, envURL+"#env", s.Conf[keyArchives])
	assert.Equal(t, append([]string{"driver"}, options...), driverArgsIn(t, s.Files["driver.yaml"]))

	packages := resolvingArgs(cache(t).OfflineSettings())
	remote := submitted(spark.Job{Conf: with(withFiles), Remote: true})
	assert.Equal(t, append(packages[:len(packages)-1], options...), driverArgsIn(t, remote.Files["driver.yaml"]))

	t.Log("A list on the command line wins.")
	submitter, err := s.Submitter("job", "--py-files=https://example.com/other.zip", "local:///app.py")
	require.NoError(t, err)
	assert.Empty(t, driverArgsIn(t, submitter.Secret.StringData["driver.yaml"]))

	t.Log("A list that the submitter may rewrite is left alone, and so are other URLs than the cluster's.")
	uploading := submitted(spark.Job{Conf: with(spark.Conf{keyPyFiles: libURL + ",mine.py", keyArchives: withFiles[keyArchives]})})
	assert.Equal(t, []string{"driver", "--archives", archives, "--queue"}, driverArgsIn(t, uploading.Files["driver.yaml"]))
	assert.Empty(t, driverArgsIn(t, submitted(spark.Job{Conf: with(spark.Conf{keyPyFiles: libURL})}).Files["driver.yaml"]))
}

func TestAConfGetsTheCachedFilesUnlessTheyWouldBeUploaded(t *testing.T) {
	p, pyFiles, archives := filesPlacement(t)
	for _, mode := range []spark.Conf{{"spark.master": "spark://master:7077"}, {"spark.submit.deployMode": "client"}} {
		mode[keyPyFiles], mode[keyArchives] = withFiles[keyPyFiles], withFiles[keyArchives]
		assert.Subset(t, mode.WithCache(p), spark.Conf{keyPyFiles: pyFiles, keyArchives: archives})
	}
	assert.Subset(t, withFiles.WithCache(p), withFiles)
}

func TestAnApplicationsFilesFollowItsPlacement(t *testing.T) {
	p, pyFiles, archives := filesPlacement(t)
	obj := edited(t, "kubeflow-application", `{deps: {packages: [com.example:app:1.0], pyFiles: ["`+libURL+`", "local:///opt/own.py"], archives: ["`+envURL+`#env"]}}`)
	args := func() []string { return podAt(t, obj, "spec.driver.template.spec").Containers[0].Args }
	packages := resolvingArgs(cache(t).OfflineSettings())
	for range 2 {
		require.NoError(t, spark.Place(obj, p, spark.PodOptions{}))
		assert.Equal(t, []string{"--py-files", pyFiles, "--archives", archives, "--queue"}, args()[len(packages)-1:])
	}
	require.NoError(t, spark.Place(obj, placement(t), spark.PodOptions{}))
	assert.Equal(t, packages, args())
	assert.Equal(t, []any{envURL + "#env"}, at(obj, "spec.deps.archives"))
}
