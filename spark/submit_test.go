package spark_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/paddock/paddock"
	"github.com/paddock/paddock/internal/ivy"
	"github.com/paddock/paddock/spark"
)

func submit(t *testing.T, job spark.Job) spark.Submission {
	t.Helper()
	job.Namespace = "etl"
	s, err := spark.Submit(job, placement(t))
	require.NoError(t, err)
	return s
}

func cache(t *testing.T) ivy.Cache {
	t.Helper()
	c, ok := ivy.Find(placement(t))
	require.True(t, ok)
	return c
}

func assertPlaced(t *testing.T, pod corev1.PodSpec) {
	t.Helper()
	p := placement(t)
	assert.Subset(t, pod.NodeSelector, p.NodeSelector)
	assert.Subset(t, pod.Tolerations, p.Tolerations)
	assert.True(t, *pod.SecurityContext.RunAsNonRoot)
	require.NotEmpty(t, pod.Containers)
	for _, c := range pod.Containers {
		assert.Contains(t, c.VolumeMounts, corev1.VolumeMount{Name: "paddock-cache-ivy", MountPath: p.Caches[0].MountPath, SubPath: ".", ReadOnly: true})
		assert.False(t, *c.SecurityContext.AllowPrivilegeEscalation)
	}
}

func TestASubmissionHasAllThatSparkSubmitNeeds(t *testing.T) {
	s := submit(t, spark.Job{Version: "4.1.2", Dir: "/job", Conf: with(spark.Conf{
		keyImage:                  "registry.example.com/spark:{{SPARK_VERSION}}",
		"spark.jars.repositories": "https://me:hunter2@maven.example.com",
		"spark.kubernetes.node.selector." + paddock.ClusterKey: "copied-by-hand",
		"spark.kubernetes.node.selector.disk":                  "nvme",
	})})

	assert.Equal(t, []string{"--properties-file", "/job/spark-defaults.conf"}, s.Args)
	conf, err := spark.ReadConf(strings.NewReader(s.Files["spark-defaults.conf"]))
	require.NoError(t, err)
	assert.Equal(t, with(spark.Conf{
		"spark.master":                                       "k8s://https://kubernetes.default.svc",
		"spark.authenticate":                                 "true",
		"spark.submit.deployMode":                            "cluster",
		"spark.jars.ivy":                                     "/tmp/paddock-ivy",
		"spark.jars.ivySettings":                             cache(t).OfflineSettings(),
		"spark.kubernetes.namespace":                         "etl",
		"spark.kubernetes.node.selector.disk":                "nvme",
		"spark.kubernetes.driver.podTemplateFile":            "/job/driver.yaml",
		"spark.kubernetes.executor.podTemplateFile":          "/job/executor.yaml",
		"spark.kubernetes.driver.ownPersistentVolumeClaim":   "false",
		"spark.kubernetes.driver.reusePersistentVolumeClaim": "false",
		"spark.kubernetes.driver.pod.excludedFeatureSteps":   networkPolicyStep,
	}), conf)
	for _, name := range []string{"driver.yaml", "executor.yaml"} {
		var pod corev1.Pod
		require.NoError(t, yaml.UnmarshalStrict([]byte(s.Files[name]), &pod))
		assertPlaced(t, pod.Spec)
		assert.Equal(t, "tenant", pod.Spec.ServiceAccountName)
	}
}

func TestAnAccountThatTheConfNamesKeepsItsPullSecretsBesideThePlacements(t *testing.T) {
	p := placement(t)
	p.PullSecrets, p.AccountSecrets = []string{"registry"}, map[string][]string{"mine": {"of-mine"}}
	conf := with(spark.Conf{keyImage: "spark:4", "spark.kubernetes.authenticate.driver.serviceAccountName": "mine"})
	s, err := spark.Submit(spark.Job{Namespace: "etl", Version: "4.1.2", Dir: "/job", Conf: conf}, p)
	require.NoError(t, err)
	for _, name := range []string{"driver.yaml", "executor.yaml"} {
		var pod corev1.Pod
		require.NoError(t, yaml.UnmarshalStrict([]byte(s.Files[name]), &pod))
		assert.Equal(t, []corev1.LocalObjectReference{{Name: "of-mine"}, {Name: "registry"}}, pod.Spec.ImagePullSecrets, name)
	}
}

func TestTheUsersTemplateIsKept(t *testing.T) {
	own := &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"team": "data"}}, Spec: corev1.PodSpec{
		ServiceAccountName: "mine",
		Tolerations:        []corev1.Toleration{{Key: "gpu", Operator: corev1.TolerationOpExists}},
		SecurityContext:    &corev1.PodSecurityContext{RunAsUser: ptr.To[int64](1001)},
		Containers:         []corev1.Container{{Name: "main"}, {Name: "logs", Image: "logs:1"}},
	}}
	job := spark.Job{Conf: with(nil), Driver: own.DeepCopy()}

	var pod corev1.Pod
	require.NoError(t, yaml.UnmarshalStrict([]byte(submit(t, job).Files["driver.yaml"]), &pod))
	assertPlaced(t, pod.Spec)
	assert.Equal(t, own.Labels, pod.Labels)
	assert.Equal(t, "mine", pod.Spec.ServiceAccountName)
	assert.Subset(t, pod.Spec.Tolerations, own.Spec.Tolerations)
	assert.EqualValues(t, 1001, *pod.Spec.SecurityContext.RunAsUser)
	assert.Len(t, pod.Spec.Containers, 2)
	assert.Equal(t, spark.Job{Conf: with(nil), Driver: own}, job, "the input is unchanged")
}

func TestNoDefaultContradictsAPrivilegeThatThePodAsksFor(t *testing.T) {
	pod := corev1.PodSpec{
		InitContainers: []corev1.Container{{SecurityContext: &corev1.SecurityContext{RunAsUser: ptr.To[int64](0)}}},
		Containers: []corev1.Container{
			{SecurityContext: &corev1.SecurityContext{Privileged: ptr.To(true)}},
			{SecurityContext: &corev1.SecurityContext{Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"SYS_ADMIN"}}}},
		},
	}
	before := pod.DeepCopy()
	spark.PlacePod(&pod, paddock.Placement{}, spark.PodOptions{})

	assert.Nil(t, pod.SecurityContext.RunAsNonRoot)
	assert.Equal(t, before.InitContainers, pod.InitContainers)
	assert.Equal(t, before.Containers, pod.Containers)
}

func TestOtherPackagesStillResolve(t *testing.T) {
	other := with(spark.Conf{"spark.jars.packages": "com.example:app:1.0, com.example:more:2", "spark.jars.repositories": "https://me:hunter2@maven.example.com"})
	want := with(spark.Conf{
		"spark.jars.packages": "com.example:app:1.0,com.example:more:2", "spark.jars.repositories": "https://maven.example.com",
		"spark.jars.ivy": "/tmp/paddock-ivy",
	})

	remote := submit(t, spark.Job{Conf: other, Remote: true}).Conf
	assert.Subset(t, remote, want)
	assert.NotContains(t, remote, "spark.jars.ivySettings", "a remote submitter has no such file")

	want["spark.jars.ivySettings"] = cache(t).FallbackSettings()
	assert.Equal(t, want, other.WithCache(placement(t)))

	other["spark.jars.ivySettings"], want["spark.jars.ivySettings"] = "/etc/ivy.xml", "/etc/ivy.xml"
	assert.Equal(t, want, other.WithCache(placement(t)))
}

func TestAJobThatCannotRunIsRefused(t *testing.T) {
	for want, job := range map[string]spark.Job{
		"no namespace":           {Conf: with(nil)},
		"is relative":            {Namespace: "etl", Conf: with(nil), Dir: "job"},
		"need an image":          {Namespace: "etl"},
		"group:artifact:version": {Namespace: "etl", Conf: with(spark.Conf{"spark.jars.packages": "oops"})},
		`conf[spark.master]: Invalid value: "yarn"`: {Namespace: "etl", Conf: with(spark.Conf{"spark.master": "yarn"})},
		"give a k8s:// URL":                         {Namespace: "etl", Conf: with(spark.Conf{"spark.master": "local[*]"}), Remote: true},
		"executor template":                         {Namespace: "etl", Conf: with(spark.Conf{"spark.kubernetes.executor.podTemplateFile": "/mine.yaml"})},
	} {
		_, err := spark.Submit(job, placement(t))
		assert.ErrorContains(t, err, want)
	}
	_, err := spark.Submit(spark.Job{Namespace: "etl", Conf: with(nil)}, paddock.Placement{})
	assert.ErrorContains(t, err, "selects no nodes")
}

func TestTheSubmitterIsPlacedAndItsArgumentsStayData(t *testing.T) {
	s := submit(t, spark.Job{Conf: with(spark.Conf{keyImage + ".pullSecrets": "registry"})})
	submitter, err := s.Submitter("load", "app.jar", "$(HOME) $$")
	require.NoError(t, err)

	pod := submitter.Pod.Spec
	assertPlaced(t, pod)
	assert.Equal(t, submitter.ServiceAccount.Name, pod.ServiceAccountName)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "registry"}}, pod.ImagePullSecrets)
	assert.Equal(t, []string{"--properties-file", "/etc/paddock-spark/spark-defaults.conf", "app.jar", "$$(HOME) $$$$"}, pod.Containers[0].Args)
	assert.Equal(t, map[string]string{"paddock.dev/spark-submitter": "load"}, submitter.Secret.Labels)

	_, err = s.Submitter("Load!")
	assert.ErrorContains(t, err, `"Load!"`)
	_, err = submit(t, spark.Job{Conf: with(spark.Conf{"spark.submit.deployMode": "client"})}).Submitter("load")
	assert.ErrorContains(t, err, "spark.submit.deployMode")
}

const networkPolicyStep = "org.apache.spark.deploy.k8s.features.NetworkPolicyFeatureStep"

func TestSparksNetworkPolicyIsReplacedAndNeedsNoRight(t *testing.T) {
	const keySteps = "spark.kubernetes.driver.pod.excludedFeatureSteps"
	for why, tc := range map[string]struct {
		job              spark.Job
		excluded, policy bool
	}{
		"an older Spark has none":       {spark.Job{Conf: with(nil)}, true, false},
		"the job gives the version":     {spark.Job{Conf: with(spark.Conf{keySteps: "Mine"}), Version: "4.2.0"}, true, true},
		"the image does":                {spark.Job{Conf: with(spark.Conf{keyImage: "apache/spark:4.10.0-java21"})}, true, true},
		"an application's tag does not": {spark.Job{Conf: with(spark.Conf{keyImage: "etl:7.3"})}, true, false},
		"the user wants none":           {spark.Job{Conf: with(spark.Conf{keySteps: networkPolicyStep}), Version: "4.2.0"}, true, false},
		"a remote submitter makes it":   {spark.Job{Conf: with(nil), Version: "4.2.0", Remote: true}, false, false},
	} {
		s := submit(t, tc.job)
		assert.Equal(t, tc.excluded, strings.Contains(s.Conf[keySteps], networkPolicyStep), why)
		assert.Contains(t, s.Conf[keySteps], tc.job.Conf[keySteps], why)
		for _, rule := range s.Rules {
			assert.NotContains(t, rule.Resources, "networkpolicies", why)
		}
		submitter, err := s.Submitter("load", "app.jar")
		require.NoError(t, err)
		require.Equal(t, tc.policy, submitter.NetworkPolicy != nil, why)
		if tc.policy {
			assert.Contains(t, submitter.Objects(), spark.Object(submitter.NetworkPolicy))
			assert.Equal(t, map[string]string{"paddock.dev/spark-job": "load", "spark-role": "executor"}, submitter.NetworkPolicy.Spec.PodSelector.MatchLabels)
			assert.Subset(t, submitter.Pod.Spec.Containers[0].Args,
				[]string{"spark.kubernetes.driver.label.paddock.dev/spark-job=load", "spark.kubernetes.executor.label.paddock.dev/spark-job=load"})
		}
	}
}
